//! Quick, unchecked sweeps that carry labels a long way before the exact descent.
//!
//! A sweep sends every row to its nearest mean, in single precision, with the means aimed ahead of
//! their drift. While the sweeps are hot, a row's own cell has a handicap. Rows near a boundary
//! then cross it back and forth, which smooths over the many shallow optima.

use rayon::prelude::*;

use super::options::Schedule;
use crate::error::Result;
use crate::kernels::{BLOCK, Label, RestlessForms, Single, places_below, vectorized};
use crate::linalg::{Affine, Factor, add_scaled, blend};
use crate::objective::{Criterion, Objective};
use crate::runtime::{CHUNK, Runtime};
use crate::sums::BinSums;
use crate::table::Rows;

/// Blocks that are assigned before their moves are made.
const TILE: usize = 16;

/// Rows in single precision: each block's columns, then its weights.
pub struct Annealer<'a> {
    rows: &'a Rows,
    blocks: Vec<Single>,
}

impl<'a> Annealer<'a> {
    pub fn new(rows: &'a Rows, runtime: &Runtime) -> Result<Self> {
        let width = rows.dimension() + 1;
        let mut blocks = Single::zeros(rows.len().div_ceil(BLOCK) * width)?;
        runtime.map(
            blocks.par_chunks_mut(CHUNK / BLOCK * width).enumerate(),
            |(chunk, blocks)| {
                let sources = rows.blocks(chunk * CHUNK..rows.len());
                for (block, (_, columns, weights)) in blocks.chunks_exact_mut(width).zip(sources) {
                    for (single, column) in block.iter_mut().zip(columns.iter().chain([weights])) {
                        single.round(column);
                    }
                }
            },
        )?;
        Ok(Self { rows, blocks })
    }

    /// The labels after the sweeps, or as they came if those went astray.
    pub fn anneal(
        &self,
        mut labels: Vec<Label>,
        bins: usize,
        criterion: &Criterion,
        schedule: Schedule,
        runtime: &Runtime,
    ) -> Result<Vec<Label>> {
        let mut cells = BinSums::of_rows(self.rows, &labels, bins, runtime)?;
        let mut current = Single::zeros(labels.len().div_ceil(BLOCK))?;
        for (block, labels) in current.iter_mut().zip(labels.chunks(BLOCK)) {
            block
                .iter_mut()
                .zip(labels)
                .for_each(|(cell, &label)| *cell = label.into());
        }
        let start = criterion.evaluate(&cells).value;
        let (mut trail, mut average) = (cells.means(), criterion.information(&cells));
        // The less the cells need see of the nuisances, the more their metric swings.
        let response = match criterion.objective {
            Objective { nuisances: 0, .. } => schedule.response,
            Objective { epsilon, .. } => schedule.response * epsilon,
        };
        let mut spacings = vec![];
        for sweep in 0..schedule.hot_sweeps + schedule.cold_sweeps {
            let mut information = criterion.information(&cells);
            blend(&mut average, schedule.averaging, &information);
            blend(&mut information, 1.0 - response, &average);
            let Some(factor) = Factor::of_gram(information, |diagonal| 1e-9 * diagonal) else {
                break;
            };
            let (metric, means) = (criterion.metric(&factor.inverse), cells.means());
            blend(&mut trail, 1.0 + schedule.momentum, &means);
            let centres = std::mem::replace(&mut trail, means).times_transposed(&metric);
            if sweep % 8 == 0 {
                spacings = centres.spacings();
            }
            // Even when cold, a row's pull on its own mean is discounted, as in the exact exchange.
            let scatter = criterion.scatter(&cells, &metric);
            let heat = schedule.heat * (1.0 - sweep as f64 / schedule.hot_sweeps as f64).max(0.0);
            let handicap = |(cell, spacing): (usize, &f64)| {
                (scatter / cells.count(cell) as f64 + heat * spacing).min(0.2 * spacing)
            };
            let handicaps: Vec<f64> = spacings.iter().enumerate().map(handicap).collect();
            let mut forms = Affine::nearest(centres);
            forms.matrix = forms.matrix.times(&metric);
            let forms = RestlessForms::new(&forms, &handicaps);
            let moved = self.sweep(&forms, &mut current, &mut cells, runtime)?;
            if heat == 0.0 && moved as f64 <= schedule.calm * labels.len() as f64 {
                break;
            }
        }
        // The exact descent makes up for a loss of a per cent.
        if criterion.evaluate(&cells).value > start - 0.01 * criterion.interests() as f64 {
            for (labels, block) in labels.chunks_mut(BLOCK).zip(&current) {
                labels
                    .iter_mut()
                    .zip(block.iter())
                    .for_each(|(label, &cell)| *label = cell as Label);
            }
        }
        Ok(labels)
    }

    /// Moves every row to its best cell, and says how many that were.
    fn sweep(
        &self,
        forms: &RestlessForms,
        labels: &mut [Single],
        cells: &mut BinSums,
        runtime: &Runtime,
    ) -> Result<usize> {
        let (len, dimension, bins) = (self.rows.len(), self.rows.dimension(), cells.bins());
        // Tasks of about fifty microseconds, yet long beside the merging of their sums.
        let tasks = ((len * bins * (dimension + 4)) >> 22).min(len / (32 * bins));
        let size = labels.len().div_ceil(1 << tasks.max(1).ilog2());
        let parts = runtime.map(labels.par_chunks_mut(size).enumerate(), |(task, labels)| {
            let (mut change, mut moved) = (BinSums::empty(bins, dimension), 0);
            let ([mut before, mut moves], mut places) = ([[Single::default(); TILE]; 2], vec![]);
            for (tile, labels) in labels.chunks_mut(TILE).enumerate() {
                let first = task * size + tile * TILE;
                let blocks = &self.blocks[first * (dimension + 1)..];
                for (place, (own, block)) in labels
                    .iter_mut()
                    .zip(blocks.chunks(dimension + 1))
                    .enumerate()
                {
                    before[place] = *own;
                    [*own, moves[place]] = forms.best(&block[..dimension], own);
                }
                places.clear();
                vectorized(
                    #[inline(always)]
                    || places_below(&moves[..labels.len()], 0.0, 0, &mut places),
                );
                for place in places
                    .iter()
                    .map(|&place| place as usize)
                    .take_while(|place| first * BLOCK + place < len)
                {
                    let (block, lane) = (place / BLOCK, place % BLOCK);
                    let columns = &blocks[block * (dimension + 1)..][..=dimension];
                    let (from, to) = (before[block][lane] as Label, labels[block][lane] as Label);
                    let point = columns.iter().map(|column| f64::from(column[lane]));
                    change.relocate(
                        point,
                        columns[dimension][lane].into(),
                        from.into(),
                        to.into(),
                    );
                    moved += 1;
                }
            }
            (change, moved)
        })?;
        for (change, _) in &parts {
            add_scaled(cells.0.entries_mut(), 1.0, change.0.entries());
        }
        Ok(parts.iter().map(|part| part.1).sum())
    }
}
