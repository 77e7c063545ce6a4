//! Triangular factors of an information matrix, with the columns kept in their order.
//!
//! Nuisances come first, so the trailing pivots are those of the Schur complement. Pivoting would
//! lose that split, so a column that adds no direction is left out where it stands.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::cholesky::llt::factor::{cholesky_in_place, cholesky_in_place_scratch};
use faer::linalg::qr::no_pivoting::factor::{
    qr_in_place, qr_in_place_scratch, recommended_block_size,
};
use faer::linalg::triangular_inverse::invert_lower_triangular;
use faer::{Par, Side, Spec};

use super::{Matrix, add_scaled, dot};

/// A column adds no direction when what is left of it, after regression on those before it, is
/// below this share of the terms of that regression.
pub const RANK_TOLERANCE: f64 = 2e-13;

/// `lower·lowerᵀ` is the matrix, and `inverse` whitens it. A column that adds no direction has a
/// zero pivot and a zero row in `inverse`.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct Factor {
    pub lower: Matrix,
    pub inverse: Matrix,
    /// Combinations of the columns that the matrix cannot see.
    pub blind: Vec<Vec<f64>>,
}

impl Factor {
    /// Factors `rootᵀ root` by QR, which does not square the condition number. What is left of a
    /// column is judged against `sizes`.
    pub fn of_root(root: &Matrix, sizes: &[f64], tolerance: f64) -> Self {
        // faer itself passes over a column of which less is left than this.
        let tolerance = tolerance.max(16.0 * f64::EPSILON * root.height() as f64);
        let (mut kept, mut dropped): (Vec<usize>, Vec<usize>) =
            ((0..sizes.len()).collect(), vec![]);
        loop {
            let order = [&kept[..], &dropped].concat();
            let lower = lower_by_qr(root, &order);
            let least = |place: usize| tolerance * sizes[order[place]];
            let solid = (0..kept.len()).take_while(|&place| lower[place][place] > least(place));
            let inverse = inverted(&lower, solid.count());
            let terms = |row: &[f64]| -> f64 {
                let terms = row.iter().zip(&kept);
                terms
                    .map(|(share, &column)| share.abs() * sizes[column])
                    .sum()
            };
            let rank = inverse
                .rows()
                .take_while(|row| tolerance * terms(row) < 1.0)
                .count();
            if rank == kept.len() {
                return Self::in_place_of(&order, lower, inverse);
            }
            // With the first column that fails go all that the columns before it explain.
            for (place, column) in (rank..).zip(kept.split_off(rank)) {
                let rest = &lower[place][rank..];
                match place > rank && dot(rest, rest).sqrt() > least(place) {
                    true => kept.push(column),
                    false => dropped.push(column),
                }
            }
            dropped.sort_unstable();
        }
    }

    /// From the factor of the columns in `order`, where those that add no direction come last.
    fn in_place_of(order: &[usize], lower: Matrix, inverse: Matrix) -> Self {
        let (size, rank) = (order.len(), inverse.height());
        if rank == size {
            return Self {
                lower,
                inverse,
                blind: vec![],
            };
        }
        let zeros = Matrix::zeros(size, size);
        let mut factor = Self {
            lower: zeros.clone(),
            inverse: zeros,
            blind: vec![],
        };
        for (place, &column) in order.iter().enumerate() {
            for (other, &earlier) in order[..rank].iter().enumerate() {
                if earlier <= column {
                    factor.lower[column][earlier] = lower[place][other];
                }
                if place < rank {
                    factor.inverse[column][earlier] = inverse[place][other];
                }
            }
        }
        for &column in &order[rank..] {
            let mut mixture = vec![0.0; size];
            mixture[column] = 1.0;
            for (overlap, axis) in factor.lower[column].iter().zip(factor.inverse.rows()) {
                add_scaled(&mut mixture, -overlap, axis);
            }
            factor.blind.push(mixture);
        }
        factor
    }

    /// The Cholesky factor from a lower triangle, unless a squared pivot is at most the `floor` of
    /// its diagonal entry.
    pub fn of_gram(gram: Matrix, floor: impl Fn(f64) -> f64) -> Option<Self> {
        let size = gram.width();
        // faer is fastest on columns, which are the rows of the transpose.
        let mut upper = gram.transposed();
        let scratch = cholesky_in_place_scratch::<f64>(size, Par::Seq, Spec::default());
        cholesky_in_place(
            upper.view_mut().transpose_mut(),
            Default::default(),
            Par::Seq,
            MemStack::new(&mut MemBuffer::new(scratch)),
            Spec::default(),
        )
        .ok()?;
        let mut lower = gram;
        for row in 0..size {
            (upper[row][row].powi(2) > floor(lower[row][row])).then_some(())?;
            for (column, entry) in lower[row].iter_mut().enumerate() {
                *entry = if column <= row {
                    upper[column][row]
                } else {
                    0.0
                };
            }
        }
        let inverse = inverted(&lower, size);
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

/// `Rᵀ` from the QR factorisation of some columns of `root`, with no negative pivot.
fn lower_by_qr(root: &Matrix, order: &[usize]) -> Matrix {
    let (height, size) = (root.height(), order.len());
    let mut columns = Matrix::from_fn(size, height, |place, row| root[row][order[place]]);
    let block = recommended_block_size::<f64>(height, size);
    let scratch = qr_in_place_scratch::<f64>(height, size, block, Par::Seq, Spec::default());
    qr_in_place(
        columns.view_mut().transpose_mut(),
        Matrix::zeros(height.min(size), block)
            .view_mut()
            .transpose_mut(),
        Par::Seq,
        MemStack::new(&mut MemBuffer::new(scratch)),
        Spec::default(),
    );
    Matrix::from_fn(size, size, |place, axis| {
        match axis <= place && axis < height {
            true => columns[place][axis] * columns[axis][axis].signum(),
            false => 0.0,
        }
    })
}

/// The inverse of the leading `size` rows and columns of a lower triangle.
fn inverted(lower: &Matrix, size: usize) -> Matrix {
    let mut inverse = Matrix::zeros(size, size);
    invert_lower_triangular(
        inverse.view_mut(),
        lower.view().get(..size, ..size),
        Par::Seq,
    );
    inverse
}

/// The eigenvalues of a symmetric matrix, ascending. They are NaN if its entries are not finite.
pub fn eigenvalues(matrix: &Matrix) -> Vec<f64> {
    let values = matrix.view().self_adjoint_eigenvalues(Side::Lower);
    values.unwrap_or_else(|_| vec![f64::NAN; matrix.height()])
}

/// Rows whose Gram matrix is the positive part of a symmetric matrix.
pub fn root_of(matrix: &Matrix) -> Matrix {
    let (size, eigen) = (
        matrix.height(),
        matrix.view().self_adjoint_eigen(Side::Lower),
    );
    eigen.map_or(Matrix::zeros(0, size), |eigen| {
        Matrix::from_fn(size, size, |row, axis| {
            eigen.S()[row].max(0.0).sqrt() * eigen.U()[(axis, row)]
        })
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 96, rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn columns_that_add_no_direction_are_left_out_in_place(
            height in 0..80usize,
            kinds in prop::collection::vec(0..6u8, 1..70),
            entries in prop::collection::vec(-1.0..1.0f64, 80 * 70),
        ) {
            // Kind 0 is a zero column, and kind 1 the sum of the two before it.
            let mut root = Matrix::from_fn(height, kinds.len(), |row, column| entries[row * 70 + column]);
            for (column, &kind) in kinds.iter().enumerate().filter(|(_, kind)| **kind < 2) {
                for row in 0..height {
                    root[row][column] = f64::from(kind) * root[row][column.saturating_sub(2)..column].iter().sum::<f64>();
                }
            }
            let factor = Factor::of_root(&root, &root.column_lengths(), RANK_TOLERANCE);
            let fresh = (0..kinds.len()).filter(|&column| kinds[column] >= 2).take(height);
            prop_assert!(fresh.eq((0..kinds.len()).filter(|&column| factor.pivot(column) > 0.0)));
            let rebuilt = factor.lower.times_transposed(&factor.lower);
            prop_assert!(rebuilt.entries().iter().zip(root.gram().entries()).all(|(found, given)| (found - given).abs() < 1e-9));
            let whitened = root.times_transposed(&factor.inverse).gram();
            for column in 0..kinds.len() {
                prop_assert!((whitened[column][column] - f64::from(factor.pivot(column) > 0.0)).abs() < 1e-8);
            }
            prop_assert!(factor.blind.iter().flat_map(|mixture| root.apply(mixture)).all(|rest| rest.abs() < 1e-8));
        }
    }
}
