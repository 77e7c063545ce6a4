//! The curvature of some runs' worth in the nuisances.
//!
//! In units of the constraints' widths it is `1 + RᵀR`, where R has a row for each bin. A few bins
//! under many nuisances are solved through `1 + R Rᵀ` by Woodbury's identity, so that no step is
//! cubic in the nuisances.

use crate::linalg::{Matrix, add_scaled, dot};
use crate::workspace::Cholesky;

/// A run's worth near a point: it changes as `|residuals + rows · step|²` does.
#[derive(Clone)]
pub struct Quadratic {
    pub worth: f64,
    pub residuals: Vec<f64>,
    pub rows: Matrix,
}

impl Quadratic {
    /// Adds `share` of half the gradient.
    pub fn add_pull(&self, share: f64, pull: &mut [f64]) {
        for (residual, row) in self.residuals.iter().zip(self.rows.rows()) {
            add_scaled(pull, share * residual, row);
        }
    }
}

pub struct Metric {
    widths: Vec<f64>,
    root: Matrix,
    /// Of the smaller of the two matrices. `None` if a derivative is not finite.
    factor: Option<Cholesky>,
}

impl Metric {
    pub fn new(widths: Vec<f64>, mixture: &[(f64, &Quadratic)]) -> Self {
        let mut root = Matrix::zeros(0, widths.len());
        for (share, run) in mixture {
            for row in run.rows.rows() {
                root.push(row);
                let (last, weight) = (root.height() - 1, share.sqrt());
                root[last]
                    .iter_mut()
                    .zip(&widths)
                    .for_each(|(entry, width)| *entry *= weight * width);
            }
        }
        let mut product = match root.height() < root.width() {
            true => root.times_transposed(&root),
            false => root.gram(),
        };
        (0..product.height()).for_each(|index| product[index][index] += 1.0);
        let factor = Cholesky::of(
            &product,
            (0..product.height()).collect(),
            8.0 * f64::EPSILON,
        );
        Self {
            widths,
            root,
            factor,
        }
    }

    /// The inverse of half the curvature, times a vector.
    pub fn solve(&self, right: &[f64]) -> Vec<f64> {
        let scaled =
            |values: &[f64]| Vec::from_iter(values.iter().zip(&self.widths).map(|(a, b)| a * b));
        let mut solution = scaled(right);
        match &self.factor {
            None => solution.fill(0.0),
            Some(factor) if self.root.height() < self.root.width() => {
                let weights = factor.solve(&self.root.apply(&solution));
                for (weight, row) in weights.iter().zip(self.root.rows()) {
                    add_scaled(&mut solution, -weight, row);
                }
            }
            Some(factor) => solution = factor.solve(&solution),
        }
        scaled(&solution)
    }
}

/// One row of a run that a move adds (`sign` 1) or removes (−1), with `Metric::solve` of that row.
pub struct RowChange<'a> {
    pub sign: f64,
    pub residual: f64,
    pub row: &'a [f64],
    pub solved: &'a [f64],
}

/// How far a new fit lowers the worth after a move from a minimum, by one Sherman-Morrison update
/// for each row. Additions must come first, or the curvature may pass through zero.
pub fn refit_loss(changes: &[RowChange]) -> f64 {
    let size = changes.len();
    let mut overlaps = Matrix::zeros(size, size);
    for (row, change) in changes.iter().enumerate() {
        for (column, other) in changes[..=row].iter().enumerate() {
            overlaps[row][column] = dot(change.row, other.solved);
            overlaps[column][row] = overlaps[row][column];
        }
    }
    for (index, change) in changes.iter().enumerate() {
        let column = overlaps[index].to_vec();
        let pivot = change.sign * (1.0 + change.sign * column[index]).max(1e-12);
        (0..size).for_each(|row| add_scaled(&mut overlaps[row], -column[row] / pivot, &column));
    }
    let pulls = Vec::from_iter(changes.iter().map(|change| change.sign * change.residual));
    dot(&pulls, &overlaps.apply(&pulls)).max(0.0)
}
