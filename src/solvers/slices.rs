//! The ceiling for one parameter of interest, over all partitions of some rows.
//!
//! At any tilt the best cells are intervals of the tilted score. In whitened coordinates the tilt
//! β = 0 is the unbinned regression.

use rayon::prelude::*;

use super::ceiling::Descent;
use super::tilt::Tilting;
use crate::error::Result;
use crate::kernels::{BLOCK, Column, Label, transform};
use crate::linalg::{Affine, Factor, Matrix};
use crate::objective::Criterion;
use crate::runtime::{CHUNK, Runtime};
use crate::solvers::intervals;
use crate::sums::BinSums;
use crate::table::Rows;

/// The optimal intervals along any direction of some rows.
pub struct Slicer<'a> {
    rows: &'a Rows,
    values: Vec<f64>,
    weights: Vec<f64>,
    bins: usize,
}

impl<'a> Slicer<'a> {
    pub fn new(rows: &'a Rows, bins: usize) -> Self {
        let mut weights = vec![0.0; rows.len()];
        weights
            .par_chunks_mut(CHUNK)
            .enumerate()
            .for_each(|(chunk, weights)| {
                for (weights, (.., block)) in weights
                    .chunks_mut(BLOCK)
                    .zip(rows.blocks(chunk * CHUNK..rows.len()))
                {
                    weights.copy_from_slice(&block[..weights.len()]);
                }
            });
        Self {
            rows,
            values: vec![0.0; rows.len()],
            weights,
            bins,
        }
    }

    /// Cells are left empty if the rows take fewer distinct values along `direction`.
    pub fn slice(
        &mut self,
        direction: &[f64],
        runtime: &Runtime,
    ) -> Result<(Vec<Label>, intervals::Intervals)> {
        let (rows, map) = (
            self.rows,
            Affine::linear(Matrix::from_rows(direction.len(), [direction])),
        );
        runtime.map(
            self.values.par_chunks_mut(CHUNK).enumerate(),
            |(chunk, values)| {
                let mut projected = [Column::default()];
                for (values, (_, columns, _)) in values
                    .chunks_mut(BLOCK)
                    .zip(rows.blocks(chunk * CHUNK..rows.len()))
                {
                    transform(&map, columns, &mut projected);
                    values.copy_from_slice(&projected[0][..values.len()]);
                }
            },
        )?;
        let mut labels = vec![0; rows.len()];
        let intervals = intervals::solve(
            &self.values,
            Some(&self.weights),
            self.bins,
            &mut labels,
            runtime,
        )?;
        Ok((labels, intervals))
    }
}

/// The lowest ceiling and the best labels met on the way down.
pub struct Tilted {
    pub ceiling: f64,
    pub tilt: Vec<f64>,
    pub labels: Vec<Label>,
    /// The criterion at those labels.
    pub value: f64,
}

/// The ceiling is on the criterion, before any allowance for rounding.
pub fn tilted(
    rows: &Rows,
    criterion: &Criterion,
    bins: usize,
    runtime: &Runtime,
) -> Result<Tilted> {
    let size = rows.dimension();
    let unbinned = Factor {
        lower: Matrix::identity(size),
        inverse: Matrix::identity(size),
        blind: vec![],
    };
    let tilting = Tilting {
        unbinned: &unbinned,
        prior: &Matrix::zeros(0, size),
        interests: 1,
        fixed_order: None,
    };
    let descent = Descent {
        // The criterion cannot tell tilts apart that move less than a row.
        fall: (0.01 / rows.len() as f64).min(1e-4),
        gap: 1e-6,
        ..Descent::default()
    };
    let (mut slicer, start) = (Slicer::new(rows, bins), unbinned.efficient(size - 1));
    let (mut labels, mut value) = (vec![], f64::NEG_INFINITY);
    let lowest = tilting.descend(descent, &start, |tilt| {
        let (new, _) = slicer.slice(&tilt[0], runtime)?;
        let cells = BinSums::of_rows(rows, &new, bins, runtime)?;
        let new_value = criterion.evaluate(&cells).value;
        if labels.is_empty() || new_value > value {
            (labels, value) = (new, new_value);
        }
        Ok(Some((criterion.root(&cells), value)))
    })?;
    let (tilt, ceiling) = lowest.unwrap_or((start, 0.0));
    Ok(Tilted {
        ceiling,
        tilt: tilt[0][..size - 1].iter().map(|share| -share).collect(),
        labels,
        value,
    })
}
