//! Whether bins measure the nuisances, or only the sampling noise of the rows that fill them.

use super::sums::term::{MASS, NOISE};
use super::{BinSums, Binned};
use crate::matrix::{Matrix, argmax, dot, scale};
use crate::table::Basis;

/// A nuisance block this many times its sampling noise counts as measured.
pub const RESOLVED_NUISANCES: f64 = 5.0;
const POWER_STEPS: usize = 40;

#[derive(Clone, Copy, Debug)]
pub struct SamplingNoise {
    /// The binned nuisance block over what noise alone would put there, in its weakest direction.
    pub ratio: f64,
    /// The expected share of the profiled information that noise in the regression costs.
    pub loss: f64,
}

impl SamplingNoise {
    pub fn of(basis: &Basis, sums: &BinSums, binned: &Binned) -> Self {
        let (unbinned, factor) = (&basis.unbinned, &binned.factor);
        let nuisances =
            || (0..basis.layout.first_interest).filter(|&axis| unbinned.pivot(axis) > 0.0);
        if nuisances().any(|axis| factor.pivot(axis) == 0.0) {
            return Self {
                ratio: 0.0,
                loss: f64::INFINITY,
            };
        }
        // A bin's slope has a variance of about `Σ w²` times the scores' covariance.
        let mass: f64 = sums.column(MASS).sum();
        let filled = sums.0.rows().filter(|sums| sums[MASS] > 0.0);
        let shares: Vec<f64> = filled.map(|sums| sums[NOISE] / sums[MASS] / mass).collect();
        let mut known = basis.known_root();
        let total = known.height() - 1;
        scale(&mut known[total], (mass / basis.mass).sqrt());
        let whitening =
            Matrix::from_rows(known.width(), nuisances().map(|axis| &factor.inverse[axis]));
        let loadings = whitening.times(&unbinned.lower).transposed();
        let (all, known) = (loadings.gram(), known.times(&loadings).gram());
        let size = all.width();
        let covariance = Matrix::from_fn(size, size, |row, column| {
            all[row][column] - known[row][column]
        });
        let noise: f64 = shares.iter().sum();
        let worst = noise * largest_eigenvalue(&covariance);
        let trace: f64 = (0..size).map(|axis| covariance[axis][axis]).sum();
        Self {
            ratio: if worst > 1e-12 {
                worst.recip()
            } else {
                f64::INFINITY
            },
            loss: (trace * noise / shares.len() as f64).max(0.0),
        }
    }

    pub fn is_resolved(&self) -> bool {
        self.ratio >= RESOLVED_NUISANCES
    }
}

/// Of a symmetric matrix that is positive semidefinite but for rounding.
fn largest_eigenvalue(matrix: &Matrix) -> f64 {
    if matrix.height() == 0 {
        return 0.0;
    }
    let mut vector = matrix[argmax(matrix.rows().map(|row| dot(row, row)))].to_vec();
    let mut length = 0.0;
    for _ in 0..POWER_STEPS {
        length = dot(&vector, &vector).sqrt();
        scale(&mut vector, length.max(f64::MIN_POSITIVE).recip());
        vector = matrix.apply(&vector);
    }
    length
}
