//! Triangular factors of an information matrix, with the columns kept in their order.
//!
//! Nuisances come first, so the trailing pivots are those of the Schur complement. Libraries
//! reveal rank by reordering columns, which would lose that split.

use crate::linalg::{Matrix, add_scaled, dot, scale};

/// A column adds no direction when what is left of it, after regression on those before it, is
/// below this share of the terms of that regression.
pub const RANK_TOLERANCE: f64 = 2e-13;

/// `lower·lowerᵀ` is the matrix, and `inverse` whitens it. A column that adds no direction has a
/// zero pivot and a zero row in `inverse`.
#[derive(Clone, Debug)]
pub struct Factor {
    pub lower: Matrix,
    pub inverse: Matrix,
    /// Combinations of the columns that the matrix cannot see.
    pub blind: Vec<Vec<f64>>,
}

impl Factor {
    /// Factors `rootᵀ root` by modified Gram-Schmidt, which does not square the condition number.
    /// What is left of a column is judged against `sizes`.
    pub fn of_root(root: &Matrix, sizes: &[f64], tolerance: f64) -> Self {
        let size = root.width();
        let mut columns = root.transposed();
        let mut factor = Self {
            lower: Matrix::zeros(size, size),
            inverse: Matrix::identity(size),
            blind: vec![],
        };
        for column in 0..size {
            let mut residual = columns[column].to_vec();
            let mut mixture = factor.inverse[column].to_vec();
            for earlier in 0..column {
                let overlap = dot(&columns[earlier], &residual);
                factor.lower[column][earlier] = overlap;
                add_scaled(&mut residual, -overlap, &columns[earlier]);
                add_scaled(&mut mixture, -overlap, &factor.inverse[earlier]);
            }
            let pivot = dot(&residual, &residual).sqrt();
            let terms: f64 = mixture
                .iter()
                .zip(sizes)
                .map(|(share, size)| share.abs() * size)
                .sum();
            let normaliser = if pivot > tolerance * terms {
                factor.lower[column][column] = pivot;
                pivot.recip()
            } else {
                factor.blind.push(mixture.clone());
                0.0
            };
            scale(&mut residual, normaliser);
            scale(&mut mixture, normaliser);
            columns[column].copy_from_slice(&residual);
            factor.inverse[column].copy_from_slice(&mixture);
        }
        factor
    }

    /// The Cholesky factor from a lower triangle, unless a squared pivot is `floor` or less.
    pub fn of_gram(mut lower: Matrix, floor: impl Fn(f64) -> f64) -> Option<Self> {
        let size = lower.width();
        let mut inverse = Matrix::identity(size);
        for row in 0..size {
            let (solved, rest) = inverse.entries_mut().split_at_mut(row * size);
            for (column, earlier) in solved.chunks_exact(size).enumerate() {
                let entry = (lower[row][column] - dot(&lower[row][..column], &lower[column]))
                    * earlier[column];
                lower[row][column] = entry;
                add_scaled(rest, -entry, &earlier[..=column]);
            }
            let square = lower[row][row] - dot(&lower[row][..row], &lower[row]);
            if square.is_nan() || square <= floor(lower[row][row]) {
                return None;
            }
            lower[row][row] = square.sqrt();
            lower[row][row + 1..].fill(0.0);
            scale(&mut rest[..=row], lower[row][row].recip());
        }
        Some(Self {
            lower,
            inverse,
            blind: vec![],
        })
    }

    pub fn pivot(&self, column: usize) -> f64 {
        self.lower[column][column]
    }

    pub fn rank(&self) -> usize {
        self.lower.width() - self.blind.len()
    }

    /// The log determinant of the Schur complement of the columns from `first` on.
    pub fn log_det_from(&self, first: usize) -> f64 {
        (first..self.lower.width())
            .map(|column| 2.0 * self.pivot(column).ln())
            .sum()
    }

    /// The rows of `inverse` from `first` on. They whiten the efficient score of those columns.
    pub fn efficient(&self, first: usize) -> Matrix {
        Matrix::from_rows(self.inverse.width(), self.inverse.rows().skip(first))
    }
}
