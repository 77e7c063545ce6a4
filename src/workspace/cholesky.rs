//! The dense algebra of a Newton step, from faer.

use faer::linalg::matmul::triangular::{BlockStructure, matmul};
use faer::linalg::solvers::{DenseSolveCore, Llt, Solve};
use faer::{Accum, Mat, MatMut, Par, Side};

use crate::linalg::Matrix;

/// The share of each diagonal entry that is added to it. It outweighs rounding, so that directions
/// in which the loss is flat can be factorised, and is too small to move a result.
pub const RIDGE: f64 = 1e-12;

/// Adds the lower triangle of `left · rightᵀ`.
pub fn add_lower_product(lower: &mut Matrix, left: &Matrix, right: &Matrix) {
    let size = lower.height();
    // By columns, which faer prefers, this is the upper triangle of the transpose.
    matmul(
        MatMut::from_column_major_slice_mut(lower.entries_mut(), size, size),
        BlockStructure::TriangularUpper,
        Accum::Add,
        right.view(),
        BlockStructure::Rectangular,
        left.view().transpose(),
        BlockStructure::Rectangular,
        1.0,
        Par::Seq,
    );
}

/// The factor of a symmetric matrix's block on some of its indices.
pub struct Cholesky {
    pub indices: Vec<usize>,
    size: usize,
    factor: Llt<f64>,
}

impl Cholesky {
    /// `None` unless the block, with `ridge` times its diagonal added, is positive definite.
    pub fn of(matrix: &Matrix, indices: Vec<usize>, ridge: f64) -> Option<Self> {
        let mut block = Mat::zeros(indices.len(), indices.len());
        for (place, &index) in indices.iter().enumerate() {
            let (row, column) = (&matrix[index], &mut block.col_as_slice_mut(place)[place..]);
            for (entry, &other) in column.iter_mut().zip(&indices[place..]) {
                *entry = row[other];
            }
            // A parameter with no curvature at all goes to its bound if it has a slope.
            column[0] += ridge * column[0].abs().max(RIDGE);
        }
        Some(Self {
            factor: block.llt(Side::Lower).ok()?,
            size: matrix.height(),
            indices,
        })
    }

    /// Solves on the block. The result is zero elsewhere.
    pub fn solve(&self, right: &[f64]) -> Vec<f64> {
        let mut column = Mat::from_fn(self.indices.len(), 1, |row, _| right[self.indices[row]]);
        self.factor.solve_in_place(&mut column);
        let mut solution = vec![0.0; self.size];
        for (&index, &value) in self.indices.iter().zip(column.col_as_slice(0)) {
            solution[index] = value;
        }
        solution
    }

    /// The block's inverse, and zero elsewhere.
    pub fn inverse(&self) -> Matrix {
        let (block, mut inverse) = (self.factor.inverse(), Matrix::zeros(self.size, self.size));
        for (place, &row) in self.indices.iter().enumerate() {
            for (&column, &value) in self.indices.iter().zip(block.col_as_slice(place)) {
                inverse[row][column] = value;
            }
        }
        inverse
    }
}

/// The direction of most negative curvature on a block, in units that give it a unit diagonal.
pub fn downward_direction(matrix: &Matrix, indices: &[usize]) -> Option<Vec<f64>> {
    let unit = |index: usize| matrix[index][index].abs().max(1.0).sqrt().recip();
    let block = Mat::from_fn(indices.len(), indices.len(), |row, column| {
        let (row, column) = (indices[row], indices[column]);
        matrix[row][column] * unit(row) * unit(column)
    });
    let eigen = block.self_adjoint_eigen(Side::Lower).ok()?;
    let mut direction = vec![0.0; matrix.height()];
    for (place, &index) in indices.iter().enumerate() {
        direction[index] = eigen.U()[(place, 0)] * unit(index);
    }
    (*eigen.S().column_vector().iter().next()? < 0.0).then_some(direction)
}
