//! The ceiling for one parameter of interest.
//!
//! For any tilt β, S is at most `[−β, 1] I [−β, 1]ᵀ`, and the interval program finds the largest
//! such value V(β) over all partitions. V is convex, with subgradient `−2 (B − Cβ)` from the
//! program's own cells. In whitened coordinates β = 0 is the unbinned regression.

use rayon::prelude::*;

use crate::error::Result;
use crate::kernels::{BLOCK, Column, Label, transform};
use crate::linalg::{Affine, Matrix, add_scaled, dot};
use crate::objective::Criterion;
use crate::runtime::{CHUNK, Runtime};
use crate::solvers::intervals;
use crate::sums::BinSums;
use crate::table::Rows;

const MAX_PROGRAMS: usize = 24;
/// The search stops when the ceiling cannot fall by more than this.
const CLOSE: f64 = 1e-6;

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

/// The program's answer at one tilt.
pub struct Probe {
    pub tilt: Vec<f64>,
    pub labels: Vec<Label>,
    /// `log V`, before any allowance for rounding.
    pub ceiling: f64,
    /// The criterion at these labels.
    pub value: f64,
    /// Half the gradient of `log V`.
    slope: Vec<f64>,
}

impl Probe {
    pub fn new(
        slicer: &mut Slicer,
        criterion: &Criterion,
        tilt: Vec<f64>,
        runtime: &Runtime,
    ) -> Result<Self> {
        let direction: Vec<f64> = tilt.iter().map(|tilt| -tilt).chain([1.0]).collect();
        let (labels, _) = slicer.slice(&direction, runtime)?;
        let cells = BinSums::of_rows(slicer.rows, &labels, slicer.bins, runtime)?;
        let root = criterion.root(&cells);
        let along = root.apply(&direction);
        let bound = dot(&along, &along);
        let slope = root
            .transposed()
            .rows()
            .take(tilt.len())
            .map(|column| -dot(column, &along) / bound)
            .collect();
        Ok(Self {
            tilt,
            labels,
            ceiling: bound.ln(),
            value: criterion.evaluate(&cells).value,
            slope,
        })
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

/// Descends `log V` by BFGS, which copes with its kinks. Whitening makes the identity a fair
/// first guess at the curvature.
pub fn tilted(
    rows: &Rows,
    criterion: &Criterion,
    bins: usize,
    runtime: &Runtime,
) -> Result<Tilted> {
    let nuisances = rows.dimension() - 1;
    let mut slicer = Slicer::new(rows, bins);
    let mut lowest = Probe::new(&mut slicer, criterion, vec![0.0; nuisances], runtime)?;
    let (mut best_value, mut best_labels) = (lowest.value, std::mem::take(&mut lowest.labels));
    let (mut inverse_curvature, mut length) = (Matrix::identity(nuisances), 1.0);
    // The criterion cannot tell tilts apart that move less than a row.
    let resolution = (0.01 / rows.len() as f64).min(1e-4);
    for _ in 1..MAX_PROGRAMS {
        let mut step = inverse_curvature.apply(&lowest.slope);
        crate::linalg::scale(&mut step, -length);
        let expected = -dot(&step, &lowest.slope);
        if !(lowest.ceiling - best_value > CLOSE && expected > resolution) {
            break;
        }
        let mut tilt = lowest.tilt.clone();
        add_scaled(&mut tilt, 1.0, &step);
        let mut probe = Probe::new(&mut slicer, criterion, tilt, runtime)?;
        if probe.value > best_value {
            (best_value, best_labels) = (probe.value, std::mem::take(&mut probe.labels));
        }
        let mut change = probe.slope.clone();
        add_scaled(&mut change, -1.0, &lowest.slope);
        learn_curvature(&mut inverse_curvature, &step, &change);
        if probe.ceiling < lowest.ceiling {
            (lowest, length) = (probe, 1.0);
        } else {
            length *= 0.7;
        }
    }
    Ok(Tilted {
        ceiling: lowest.ceiling,
        tilt: lowest.tilt,
        labels: best_labels,
        value: best_value,
    })
}

fn learn_curvature(inverse: &mut Matrix, step: &[f64], change: &[f64]) {
    let overlap = dot(step, change);
    if overlap > 0.05 * dot(step, step) {
        let image = inverse.apply(change);
        let stretch = (1.0 + dot(change, &image) / overlap) / overlap;
        for row in 0..step.len() {
            add_scaled(
                &mut inverse[row],
                stretch * step[row] - image[row] / overlap,
                step,
            );
            add_scaled(&mut inverse[row], -step[row] / overlap, &image);
        }
    }
}
