//! Whether bins measure the nuisances, or only the sampling noise of the rows that fill them.

use crate::linalg::{Factor, Matrix, RANK_TOLERANCE, eigenvalues, scale};
use crate::objective::Binned;
use crate::sums::BinSums;
use crate::sums::term::{MASS, NOISE};
use crate::table::Basis;

/// A nuisance block this many times its sampling noise counts as measured.
pub const RESOLVED_NUISANCES: f64 = 5.0;
/// A prior is set against the noise of at most this many bins.
const PRIOR_BINS: f64 = 4.0;

/// The binned nuisance block over what noise alone would put there, in its weakest direction.
pub fn nuisance_to_noise(basis: &Basis, sums: &BinSums, binned: &Binned) -> f64 {
    let (unbinned, factor) = (&basis.unbinned, &binned.factor);
    let nuisances = || (0..basis.layout.first_interest).filter(|&axis| unbinned.pivot(axis) > 0.0);
    if nuisances().any(|axis| factor.pivot(axis) == 0.0) {
        return 0.0;
    }
    // A bin's slope has a variance of about `Σ w²` times the scores' covariance.
    let mass: f64 = sums.column(MASS).sum();
    let filled = sums.0.rows().filter(|sums| sums[MASS] > 0.0);
    let shares: Vec<f64> = filled.map(|sums| sums[NOISE] / sums[MASS] / mass).collect();
    // More bins add noise that can pass for information, but they do not weaken a prior.
    let mut prior = basis.prior_root.clone();
    scale(
        prior.entries_mut(),
        (shares.len() as f64 / PRIOR_BINS - 1.0).max(0.0).sqrt(),
    );
    let root = Matrix::from_rows(
        prior.width(),
        factor.lower.transposed().rows().chain(prior.rows()),
    );
    let trusted = Factor::of_root(&root, &binned.sizes, RANK_TOLERANCE);

    let mut known = basis.known_root();
    let total = known.height() - 1;
    scale(&mut known[total], (mass / basis.mass).sqrt());
    let whitening = Matrix::from_rows(
        known.width(),
        nuisances().map(|axis| &trusted.inverse[axis]),
    );
    let loadings = whitening.times(&unbinned.lower).transposed();
    let (all, known) = (loadings.gram(), known.times(&loadings).gram());
    let covariance = Matrix::from_fn(all.width(), all.width(), |row, column| {
        all[row][column] - known[row][column]
    });
    let noise = shares.iter().sum::<f64>() * eigenvalues(&covariance).pop().unwrap_or(0.0);
    if noise > 1e-12 {
        noise.recip()
    } else {
        f64::INFINITY
    }
}
