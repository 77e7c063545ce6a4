//! Adding up rows by cell.

use crate::error::Result;
use crate::kernels::{BLOCK, Column, Label};
use crate::linalg::{Matrix, add_scaled};
use crate::runtime::Runtime;
use crate::table::Rows;

/// For each cell: its number of rows, `Σ w`, and `Σ w·column` for every column.
#[derive(Clone, Debug, PartialEq)]
pub struct Cells {
    pub counts: Vec<usize>,
    pub masses: Vec<f64>,
    pub moments: Matrix,
}

impl Cells {
    pub fn empty(bins: usize, width: usize) -> Self {
        Self {
            counts: vec![0; bins],
            masses: vec![0.0; bins],
            moments: Matrix::zeros(bins, width),
        }
    }

    pub fn of(rows: &Rows, labels: &[Label], bins: usize, runtime: &Runtime) -> Result<Self> {
        let empty = || Self::empty(bins, rows.dimension());
        let part = |chunk| {
            let mut cells = empty();
            for (range, columns, weights) in rows.blocks(chunk) {
                cells.add_block(columns, weights, &labels[range]);
            }
            cells
        };
        runtime.fold_chunks(rows.len(), empty(), part, Self::merged)
    }

    pub fn bins(&self) -> usize {
        self.masses.len()
    }

    /// Adds as many rows of a block as there are labels.
    pub fn add_block(&mut self, columns: &[Column], weights: &Column, labels: &[Label]) {
        for (lane, &label) in labels.iter().enumerate().take(BLOCK) {
            let (cell, weight) = (usize::from(label), weights[lane]);
            self.counts[cell] += 1;
            self.masses[cell] += weight;
            for (sum, column) in self.moments[cell].iter_mut().zip(columns) {
                *sum += weight * column[lane];
            }
        }
    }

    pub fn merged(mut self, other: &Self) -> Self {
        self.counts
            .iter_mut()
            .zip(&other.counts)
            .for_each(|(count, more)| *count += more);
        add_scaled(&mut self.masses, 1.0, &other.masses);
        add_scaled(self.moments.entries_mut(), 1.0, other.moments.entries());
        self
    }

    #[inline]
    pub fn add(&mut self, point: &[f64], weight: f64, cell: usize) {
        self.counts[cell] += 1;
        self.masses[cell] += weight;
        add_scaled(&mut self.moments[cell], weight, point);
    }

    #[inline]
    pub fn relocate(&mut self, point: &[f64], weight: f64, from: usize, to: usize) {
        self.add(point, weight, to);
        self.counts[from] -= 1;
        self.masses[from] -= weight;
        add_scaled(&mut self.moments[from], -weight, point);
    }

    /// Each cell's mean; zero for an empty one.
    pub fn means(&self) -> Matrix {
        let mut means = self.moments.clone();
        for (cell, &mass) in self
            .masses
            .iter()
            .enumerate()
            .filter(|(_, mass)| **mass != 0.0)
        {
            crate::linalg::scale(&mut means[cell], mass.recip());
        }
        means
    }
}
