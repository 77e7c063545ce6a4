//! Whether bins measure the nuisances, or only the sampling noise of the rows that fill them.

use crate::linalg::{Factor, RANK_TOLERANCE};
use crate::linalg::{Matrix, eigenvalues, scale};
use crate::objective::Binned;
use crate::sums::BinSums;
use crate::sums::term::{MASS, NOISE};
use crate::table::Basis;

/// A nuisance block this many times its sampling noise counts as measured.
pub const RESOLVED_NUISANCES: f64 = 5.0;
/// A prior is set against the noise of at most this many bins.
const PRIOR_BINS: f64 = 4.0;

#[derive(Clone, Copy, Debug)]
pub struct SamplingNoise {
    /// The binned nuisance block over what noise alone would put there, in its weakest direction.
    pub ratio: f64,
    /// The expected share of the profiled information that noise in the regression costs.
    pub loss: f64,
}

impl SamplingNoise {
    pub const BLIND: Self = Self {
        ratio: 0.0,
        loss: f64::INFINITY,
    };

    pub fn of(basis: &Basis, sums: &BinSums, binned: &Binned) -> Self {
        let (unbinned, factor) = (&basis.unbinned, &binned.factor);
        let nuisances =
            || (0..basis.layout.first_interest).filter(|&axis| unbinned.pivot(axis) > 0.0);
        if nuisances().any(|axis| factor.pivot(axis) == 0.0) {
            return Self::BLIND;
        }
        // A bin's slope has a variance of about `Σ w²` times the scores' covariance.
        let mass: f64 = sums.column(MASS).sum();
        let filled = sums.0.rows().filter(|sums| sums[MASS] > 0.0);
        let shares: Vec<f64> = filled.map(|sums| sums[NOISE] / sums[MASS] / mass).collect();
        let mut known = basis.known_root();
        let total = known.height() - 1;
        scale(&mut known[total], (mass / basis.mass).sqrt());
        // What noise alone puts in an average bin, in coordinates that whiten a nuisance block.
        let per_bin = shares.iter().sum::<f64>() / shares.len() as f64;
        let noise_against = |block: &Factor| {
            let whitening =
                Matrix::from_rows(known.width(), nuisances().map(|axis| &block.inverse[axis]));
            let loadings = whitening.times(&unbinned.lower).transposed();
            let (all, known) = (loadings.gram(), known.times(&loadings).gram());
            Matrix::from_fn(all.width(), all.width(), |row, column| {
                per_bin * (all[row][column] - known[row][column])
            })
        };
        let noise = noise_against(factor);
        let loss: f64 = (0..noise.width()).map(|axis| noise[axis][axis]).sum();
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
        let largest = eigenvalues(&noise_against(&trusted)).pop().unwrap_or(0.0);
        let worst = shares.len() as f64 * largest;
        Self {
            ratio: if worst > 1e-12 {
                worst.recip()
            } else {
                f64::INFINITY
            },
            loss: loss.max(0.0),
        }
    }

    /// The loss in nats.
    pub fn log_loss(&self) -> f64 {
        self.loss.min(10.0).ln_1p()
    }

    pub fn is_resolved(&self) -> bool {
        self.ratio >= RESOLVED_NUISANCES
    }
}

/// By how much a fit flatters the log retention on its own rows, and how well that is known.
#[derive(Clone, Copy, Debug, Default)]
pub struct Optimism {
    pub loss: f64,
    pub variance: f64,
}

impl Optimism {
    pub fn of_folds(gaps: &[f64], noise: SamplingNoise) -> Self {
        let folds = gaps.len() as f64;
        if folds < 2.0 {
            return Self {
                loss: 0.0,
                variance: 100.0,
            };
        }
        let loss = (gaps.iter().sum::<f64>() / folds * (1.0 - 1.0 / folds)).max(0.0);
        Self {
            loss,
            variance: 2.0 * noise.log_loss().powi(2),
        }
    }

    /// For a table with this share of the sampling variance.
    pub fn scaled(self, share: f64) -> Self {
        Self {
            loss: share * self.loss,
            variance: share * share * self.variance,
        }
    }
}
