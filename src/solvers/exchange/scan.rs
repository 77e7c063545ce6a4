//! One pass that compares every row with every cell.

use rayon::prelude::*;

use crate::error::Result;
use crate::kernels::{
    BLOCK, Label, Margins, Screener, Single, Targets, best_form, places_below, vectorized,
};
use crate::linalg::{Affine, Matrix};
use crate::runtime::Runtime;
use crate::table::Rows;

/// Margins from which a quantile is read.
const MARGIN_SAMPLE: usize = 256;
/// Blocks that are screened before their suspects are listed.
const TILE: usize = 8;

/// Blocks in a parallel task: about fifty microseconds of work. No sum depends on it.
fn blocks_per_task(bins: usize, dimension: usize) -> usize {
    (24576 / ((bins + dimension) * (dimension + 4))).max(1)
}

/// A row whose move may gain.
#[derive(Clone, Copy, Debug)]
pub struct Suspect {
    pub row: u32,
    /// Its best other cell, or its own if that is not known.
    pub rival: Label,
    /// Whether it passes the screen by more than rounding.
    pub clear: bool,
}

pub struct Scan {
    pub metric: Matrix,
    pub centres: Matrix,
    /// No other row's move can gain.
    pub suspects: Vec<Suspect>,
    margins: Vec<Single>,
    len: usize,
}

impl Scan {
    /// `means` are those of the cells, or a guess at where they are heading.
    pub fn new(
        rows: &Rows,
        labels: &[Label],
        masses: &[f64],
        means: &Matrix,
        metric: Matrix,
        runtime: &Runtime,
    ) -> Result<Self> {
        let centres = means.times_transposed(&metric);
        let targets = Targets::new(&metric, &centres, masses, rows.weight(rows.len() / 2));
        let mut margins = Single::zeros(rows.len().div_ceil(BLOCK))?;
        let size = blocks_per_task(masses.len(), rows.dimension());
        let mut parts = runtime.map(
            margins.par_chunks_mut(size).enumerate(),
            |(task, margins)| {
                let (mut screener, mut own) = (Screener::new(&targets), [0; BLOCK]);
                let (mut found, mut places) = ([Margins::default(); TILE], Vec::with_capacity(64));
                let mut suspects = Vec::with_capacity(64);
                for (tile, margins) in margins.chunks_mut(TILE).enumerate() {
                    let first = (task * size + tile * TILE) * BLOCK;
                    let blocks = margins
                        .iter_mut()
                        .zip(&mut found)
                        .zip(rows.blocks(first..rows.len()));
                    for ((margins, found), (range, columns, weights)) in blocks {
                        match labels[range.start..].first_chunk() {
                            Some(whole) => own = *whole,
                            None => own[..range.len()].copy_from_slice(&labels[range.clone()]),
                        }
                        screener.screen(columns, weights, &own, found);
                        if range.len() < BLOCK {
                            found.least[range.len()..].fill(f32::INFINITY);
                        }
                        *margins = found.least;
                    }
                    places.clear();
                    vectorized(
                        #[inline(always)]
                        || places_below(margins, 0.0, 0, &mut places),
                    );
                    suspects.extend(places.iter().map(|&place| {
                        let (found, lane) =
                            (&found[place as usize / BLOCK], place as usize % BLOCK);
                        Suspect {
                            row: first as u32 + place,
                            rival: found.rivals[lane] as Label,
                            clear: found.most[lane] < 0.0,
                        }
                    }));
                }
                suspects
            },
        )?;
        let suspects = if parts.len() == 1 {
            parts.remove(0)
        } else {
            parts.concat()
        };
        Ok(Self {
            metric,
            centres,
            suspects,
            margins,
            len: rows.len(),
        })
    }

    /// About `count` rows with the smallest margins, the suspects among them.
    pub fn closest(&self, count: usize, runtime: &Runtime) -> Result<Vec<u32>> {
        let places = (0..self.len).step_by((self.len / MARGIN_SAMPLE) | 1);
        let mut sample: Vec<f32> = places
            .map(|row| self.margins[row / BLOCK][row % BLOCK])
            .collect();
        if count >= self.len {
            return Ok((0..self.len as u32).collect());
        }
        let rank = sample.len() * count / self.len;
        let limit = sample
            .select_nth_unstable_by(rank, f32::total_cmp)
            .1
            .max(0.0);
        let parts = runtime.map_chunks(self.len, |chunk| {
            let mut rows = Vec::with_capacity(chunk.len() / 3);
            let margins = &self.margins[chunk.start / BLOCK..chunk.end.div_ceil(BLOCK)];
            vectorized(
                #[inline(always)]
                || places_below(margins, limit, chunk.start, &mut rows),
            );
            rows
        })?;
        Ok(parts.concat())
    }
}

/// Labels each row with the nearest of some points, in the metric with this root.
pub fn nearest(
    rows: &Rows,
    points: &Matrix,
    metric: &Matrix,
    runtime: &Runtime,
) -> Result<Vec<Label>> {
    let mut projected = Affine::nearest(points.times_transposed(metric));
    // Rows on a lattice tie exactly; rounding, which depends on the units, must not decide.
    for (cell, offset) in projected.offset.iter_mut().enumerate() {
        *offset *= 1.0 + 1e-12 * cell as f64;
    }
    let forms = Affine {
        matrix: projected.matrix.times(metric),
        offset: projected.offset,
    };
    let mut labels = vec![[0; BLOCK]; rows.len().div_ceil(BLOCK)];
    let size = 2 * blocks_per_task(points.height(), rows.dimension());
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
