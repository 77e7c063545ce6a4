//! What bins are worth, and the least that each must hold.
//!
//! There is one [`Objective`]. [`Criterion`] applies it to sums of whitened rows, and [`Goal`] to
//! the [`Binned`] information of any sample.

mod binned;
mod criterion;
mod floors;
mod goal;

pub use binned::{Binned, variance_share};
pub use criterion::{Criterion, Evaluation};
pub use floors::{FLOORS, Floors, Limits};
pub use goal::Goal;

use crate::linalg::{Matrix, scale};

/// `log det I − (1 − ε) log det C`, where C is the block of the first `nuisances` parameters.
///
/// ε = 1 is D, and ε = 0 is profiled D_s.
#[derive(Clone, Copy, Debug)]
pub struct Objective {
    pub nuisances: usize,
    pub epsilon: f64,
}

impl Objective {
    /// The first parameter whose pivot counts.
    fn first(self) -> usize {
        if self.epsilon > 0.0 {
            0
        } else {
            self.nuisances
        }
    }

    /// The value, from the pivots of a triangular factor of I.
    pub fn value(self, pivots: impl Iterator<Item = f64>) -> f64 {
        let share = |axis: usize| {
            if axis < self.nuisances {
                self.epsilon
            } else {
                1.0
            }
        };
        let counted = pivots.enumerate().skip(self.first());
        counted
            .map(|(axis, pivot)| 2.0 * share(axis) * pivot.ln())
            .sum()
    }

    /// A root of the gradient `Lᵀ S⁻¹ L + ε C⁻¹`, from the inverse of that factor.
    pub fn metric(self, inverse: &Matrix) -> Matrix {
        let mut metric = Matrix::from_rows(inverse.width(), inverse.rows().skip(self.first()));
        for axis in self.first()..self.nuisances {
            scale(&mut metric[axis], self.epsilon.sqrt());
        }
        metric
    }
}
