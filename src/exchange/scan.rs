//! One pass that compares every row with every cell.

use rayon::prelude::*;

use crate::cells::Cells;
use crate::error::Result;
use crate::kernels::{BLOCK, Column, Label, Targets, best_form, screen, transform};
use crate::matrix::{Affine, Matrix};
use crate::rule::nearest_forms;
use crate::runtime::Runtime;
use crate::table::Rows;

const MARGIN_SAMPLE: usize = 256;

/// Blocks in a parallel task: about fifty microseconds of work. No sum depends on it.
fn blocks_per_task(bins: usize, dimension: usize) -> usize {
    (8192 / ((bins + dimension) * (dimension + 3))).max(1)
}

pub struct Scan {
    pub metric: Affine,
    pub targets: Targets,
    /// The only rows whose move can gain, each with its best other cell.
    pub suspects: Vec<(u32, Label)>,
    margins: Vec<[f32; BLOCK]>,
    len: usize,
}

impl Scan {
    pub fn new(
        rows: &Rows,
        labels: &[Label],
        cells: &Cells,
        metric: Matrix,
        runtime: &Runtime,
    ) -> Result<Self> {
        let targets = Targets {
            centres: cells.means().times(&metric.transposed()),
            inverse_masses: cells.masses.iter().map(|mass| mass.recip()).collect(),
        };
        let metric = Affine::linear(metric);
        let mut margins = vec![[0.0; BLOCK]; rows.len().div_ceil(BLOCK)];
        let size = blocks_per_task(cells.bins(), rows.dimension());
        let parts = runtime.map(
            margins.par_chunks_mut(size).enumerate(),
            |(task, margins)| {
                let mut projected = Column::zeros(metric.offset.len());
                let (mut own, mut rivals, mut suspects) = ([0; BLOCK], [0; BLOCK], vec![]);
                for (margins, (range, columns, weights)) in margins
                    .iter_mut()
                    .zip(rows.blocks(task * size * BLOCK..rows.len()))
                {
                    match labels[range.start..].first_chunk() {
                        Some(whole) => own = *whole,
                        None => own[..range.len()].copy_from_slice(&labels[range.clone()]),
                    }
                    transform(&metric, columns, &mut projected);
                    screen(&targets, &projected, weights, &own, &mut rivals, margins);
                    margins[range.len()..].fill(f32::INFINITY);
                    suspects.extend(
                        lanes_below(margins, 0.0)
                            .map(|lane| ((range.start + lane) as u32, rivals[lane])),
                    );
                }
                suspects
            },
        )?;
        Ok(Self {
            metric,
            targets,
            suspects: parts.concat(),
            margins,
            len: rows.len(),
        })
    }

    /// About `count` rows with the smallest margins, the suspects among them.
    pub fn closest(&self, count: usize) -> Vec<u32> {
        let margins = &self.margins.as_flattened()[..self.len];
        let mut sample: Vec<f32> = margins
            .iter()
            .step_by((self.len / MARGIN_SAMPLE) | 1)
            .copied()
            .collect();
        let rank = sample.len() * count / self.len;
        let limit = sample
            .select_nth_unstable_by(rank, f32::total_cmp)
            .1
            .max(0.0);
        let mut rows = Vec::with_capacity(count + count / 4);
        for (block, margins) in self.margins.iter().enumerate() {
            rows.extend(lanes_below(margins, limit).map(|lane| (block * BLOCK + lane) as u32));
        }
        rows
    }
}

#[inline(always)]
fn lanes_below(margins: &[f32; BLOCK], limit: f32) -> impl Iterator<Item = usize> {
    let mut bits = crate::kernels::below(margins, limit);
    (0..bits.count_ones()).map(move |_| {
        let lane = bits.trailing_zeros();
        bits &= bits - 1;
        lane as usize
    })
}

/// Labels each row with the nearest of some points, in the metric with this root.
pub fn nearest(
    rows: &Rows,
    points: &Matrix,
    metric: &Matrix,
    runtime: &Runtime,
) -> Result<Vec<Label>> {
    let projected = nearest_forms(points.times(&metric.transposed()));
    let forms = Affine {
        matrix: projected.matrix.times(metric),
        offset: projected.offset,
    };
    let mut labels = vec![[0; BLOCK]; rows.len().div_ceil(BLOCK)];
    let size = 4 * blocks_per_task(points.height(), rows.dimension());
    runtime.map(labels.par_chunks_mut(size).enumerate(), |(task, labels)| {
        for (labels, (_, columns, _)) in labels
            .iter_mut()
            .zip(rows.blocks(task * size * BLOCK..rows.len()))
        {
            best_form(&forms, columns, labels);
        }
    })?;
    let mut labels = labels.into_flattened();
    labels.truncate(rows.len());
    Ok(labels)
}
