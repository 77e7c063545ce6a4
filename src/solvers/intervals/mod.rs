//! The exact optimum in one dimension: weighted k-means, whose cells are intervals.

mod buckets;
mod confine;
mod program;
mod run;
#[cfg(test)]
mod tests;

use rayon::prelude::*;

use self::buckets::{Buckets, Values};
use self::confine::Confinement;
use self::run::Run;
use crate::error::Result;
use crate::kernels::{Label, vectorized};
use crate::linalg::unit_scale;
use crate::require;
use crate::runtime::{CHUNK, Runtime};

/// Values are scaled to about 2^240, so that the squares of small gaps beside an outlier survive.
const HEADROOM: f64 = f64::from_bits((1023 + 240) << 52);
const MAX_BUCKETS: usize = 1 << 16;

/// Fewer cells than asked for come back only if there are fewer distinct values.
#[derive(Clone, Debug)]
pub struct Intervals {
    /// A value's label is the number of edges at or below it.
    pub edges: Vec<f64>,
    pub masses: Vec<f64>,
    pub means: Vec<f64>,
    /// The weighted sum of squares within cells.
    pub loss: f64,
    /// `Σ W mean²` over the cells, as a share of that over the values.
    pub retention: f64,
}

/// Cuts finite values with weights of zero or more into `bins` intervals, and writes their labels.
pub fn solve<L: From<Label> + Send>(
    values: &[f64],
    weights: Option<&[f64]>,
    bins: usize,
    labels: &mut [L],
    runtime: &Runtime,
) -> Result<Intervals> {
    let points = in_working_range(values, weights, runtime)?;
    // About bins² buckets stay open, whatever their number.
    let count = (64 * bins * bins)
        .max(4096)
        .min(values.len() / 4)
        .clamp(2, MAX_BUCKETS);
    let buckets = Buckets::new(points, count, runtime)?;
    require!(
        !buckets.runs.is_empty(),
        "weights are all zero; give some rows weight"
    );
    let mut confinement = Confinement::new(&buckets.runs, bins);
    confinement.tighten(&buckets.runs, runtime)?;
    let (sorted, places) = buckets.opened(points, confinement.open_runs(), runtime)?;
    confinement.renumber(&places);
    confinement.tighten(&sorted, runtime)?;
    let cells = confinement.cells(runtime)?;

    // Midway between means, a weightless row follows the nearest cell.
    let edge = |pair: &[Run]| {
        let middle = 0.5 * (pair[0].low + pair[1].low + (pair[0].offset + pair[1].offset));
        (middle / points.scale)
            .max((pair[0].high / points.scale).next_up())
            .min(pair[1].low / points.scale)
    };
    let edges: Vec<f64> = cells.windows(2).map(edge).collect();
    let loss = write_labels(points, &buckets, &cells, &edges, labels, runtime)?;
    let kept: f64 = cells
        .iter()
        .map(|cell| cell.weight * (cell.low + cell.offset).powi(2))
        .sum();
    Ok(Intervals {
        edges,
        retention: if loss > 0.0 {
            kept / (kept + loss)
        } else {
            1.0
        },
        masses: cells
            .iter()
            .map(|cell| cell.weight / points.weight_scale)
            .collect(),
        means: cells
            .iter()
            .map(|cell| (cell.low + cell.offset) / points.scale)
            .collect(),
        loss: loss / points.scale / points.weight_scale / points.scale,
    })
}

fn in_working_range<'a>(
    values: &'a [f64],
    weights: Option<&'a [f64]>,
    runtime: &Runtime,
) -> Result<Values<'a>> {
    // The bits of sizes order as the sizes do, and only the exponent matters.
    let exponent = |value: &f64| (value.abs().to_bits() >> 32) as u32;
    let part = |rows: std::ops::Range<usize>| {
        let values = &values[rows.clone()];
        vectorized(
            #[inline(always)]
            || match weights {
                None => (
                    values.iter().map(exponent).fold(0, u32::max),
                    exponent(&1.0),
                ),
                Some(weights) => values.iter().zip(&weights[rows]).fold(
                    (0, 0),
                    |top: (u32, u32), (value, weight)| {
                        (
                            top.0.max(if *weight > 0.0 { exponent(value) } else { 0 }),
                            top.1.max(exponent(weight)),
                        )
                    },
                ),
            },
        )
    };
    let top = runtime.fold_chunks(values.len(), (0, 0), part, |top, part| {
        (top.0.max(part.0), top.1.max(part.1))
    })?;
    let scale = |exponent: u32| unit_scale(f64::from_bits(u64::from(exponent) << 32 | 1));
    let largest_power = f64::from_bits(2046 << 52);
    Ok(Values {
        values,
        weights,
        scale: (scale(top.0) * HEADROOM).min(largest_power),
        weight_scale: scale(top.1),
    })
}

/// Returns the loss in working units.
fn write_labels<L: From<Label> + Send>(
    points: Values,
    buckets: &Buckets,
    cells: &[Run],
    edges: &[f64],
    labels: &mut [L],
    runtime: &Runtime,
) -> Result<f64> {
    // A row's label is at least that of the filled bucket before its own.
    let (mut lowest, mut label) = (vec![0 as Label; buckets.count + 1], 0);
    for (&(bucket, _), run) in buckets.filled.iter().zip(&buckets.runs) {
        label += cells[label..]
            .iter()
            .take_while(|cell| cell.high < run.high)
            .count();
        lowest[bucket + 1] = label as Label;
    }
    (1..lowest.len()).for_each(|bucket| lowest[bucket] = lowest[bucket].max(lowest[bucket - 1]));
    let losses = runtime.map(
        labels.par_chunks_mut(CHUNK).enumerate(),
        |(chunk, labels)| {
            let mut loss = 0.0;
            for (row, label) in (chunk * CHUNK..).zip(labels) {
                let mut cell = usize::from(lowest[usize::from(buckets.bucket_of[row])]);
                while edges
                    .get(cell)
                    .is_some_and(|&edge| edge <= points.values[row])
                {
                    cell += 1;
                }
                *label = (cell as Label).into();
                let (value, weight) = points.get(row);
                if weight > 0.0 {
                    loss += weight * (value - cells[cell].low - cells[cell].offset).powi(2);
                }
            }
            loss
        },
    )?;
    Ok(losses.iter().sum())
}
