//! The cell sums of any sample, signed weights and own derivatives included.

use crate::cells::Cells;
use crate::error::Result;
use crate::kernels::{BLOCK, Column, Label};
use crate::matrix::Matrix;
use crate::runtime::{Runtime, pieces};
use crate::table::{Sample, Units};

/// Sums in working units. They add across chunks.
#[derive(Clone, Debug)]
pub struct BinSums {
    /// The moments are `Σ w x`, then `Σ w²`, then, given a mask, the background's `Σ w` and `Σ w²`.
    pub cells: Cells,
    /// With own derivatives: their sums, less the centre's share, in place of `Σ w x`.
    pub derivatives: Option<Cells>,
    pub width: usize,
}

/// Loads a block's own derivatives as the counterpart of `w x`.
pub fn load_derivatives(
    derivatives: &crate::table::Array,
    units: &Units,
    rows: std::ops::Range<usize>,
    weights: &Column,
    block: &mut [Column],
) {
    derivatives.load(rows, block);
    for ((column, scale), centre) in block.iter_mut().zip(&units.scales).zip(&units.centre) {
        for lane in 0..BLOCK {
            column[lane] = column[lane] * units.weight_scale * scale - weights[lane] * centre;
        }
    }
}

impl BinSums {
    pub fn of(
        sample: &Sample,
        units: &Units,
        labels: &[Label],
        bins: usize,
        runtime: &Runtime,
    ) -> Result<Self> {
        let width = sample.width();
        let terms = width + if sample.background.is_some() { 3 } else { 1 };
        let empty = || Self {
            cells: Cells::empty(bins, terms),
            derivatives: sample.derivatives.map(|_| Cells::empty(bins, width)),
            width,
        };
        let part = |chunk| {
            let (mut sums, mut block) = (empty(), Column::zeros(terms));
            for rows in pieces(chunk, BLOCK) {
                let labels = &labels[rows.clone()];
                let weights = units.load(sample, rows.clone(), &mut block);
                block[width] = weights;
                if let Some(mask) = sample.background {
                    let mask = &mask[rows.clone()];
                    block[width + 1] =
                        Column::from_fn(|lane| f64::from(mask.get(lane) == Some(&true)));
                    block[width + 2] =
                        Column::from_fn(|lane| block[width + 1][lane] * weights[lane]);
                }
                sums.cells.add_block(&block, &weights, labels);
                if let Some((derivatives, cells)) =
                    sample.derivatives.as_ref().zip(sums.derivatives.as_mut())
                {
                    load_derivatives(derivatives, units, rows, &weights, &mut block);
                    cells.add_block(&block, &Column([1.0; BLOCK]), labels);
                }
            }
            sums
        };
        runtime.fold_chunks(sample.rows(), empty(), part, Self::merged)
    }

    pub fn merged(self, other: &Self) -> Self {
        let derivatives = self.derivatives.zip(other.derivatives.as_ref());
        Self {
            cells: self.cells.merged(&other.cells),
            derivatives: derivatives.map(|(own, more)| own.merged(more)),
            width: self.width,
        }
    }

    pub fn bins(&self) -> usize {
        self.cells.bins()
    }

    /// What `Layout::slope` needs beside the mass.
    pub fn moment(&self, bin: usize) -> &[f64] {
        &self.derivatives.as_ref().unwrap_or(&self.cells).moments[bin][..self.width]
    }

    /// `Σ w²`.
    pub fn variance(&self, bin: usize) -> f64 {
        self.cells.moments[bin][self.width]
    }

    /// Each bin's background `Σ w` and `Σ w²`, if the sample has a mask.
    pub fn background(&self) -> Option<Matrix> {
        let moments = &self.cells.moments;
        (moments.width() > self.width + 1)
            .then(|| Matrix::from_rows(2, moments.rows().map(|row| &row[self.width + 1..])))
    }
}
