//! The global search: many starts on a small summary, and fewer on each larger table.

use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use rayon::prelude::*;

use super::basins::{best_distinct, sort_best_first};
use super::proximal::ease;
use super::starts::{Jumps, seeded};
use super::summary::coarser_tables;
use super::{Budget, Fit, descend, nearest};
use crate::error::Result;
use crate::kernels::Label;
use crate::linalg::Matrix;
use crate::objective::Criterion;
use crate::runtime::{Runtime, pieces};
use crate::table::Rows;

/// Up to this many rows, a search for the very optimum costs next to nothing.
pub const TINY_TABLE: usize = 64;
/// Rows times starts from arbitrary labels, on a tiny table.
const ARBITRARY_ROWS: usize = 3072;
/// Fits that jumps start from, and fits that go on to a larger table.
const CHAINS: usize = 2;
const PROMOTED: usize = 8;
/// Rows times fits that a level may take, beyond a share of the whole table.
const ROOM: usize = 40_000;
/// Gains in log retention that end a descent on the summary, and on a larger table.
const SUMMARY_GAIN: f64 = 2e-4;
const LEVEL_GAIN: f64 = 3e-5;
/// The gain in log retention that makes a jump a success.
const WORTHWHILE: f64 = 5e-4;

#[derive(Clone, Copy, Debug)]
pub struct Effort {
    pub seed: u64,
    /// Which independent search this is.
    pub restart: u32,
    /// Seeded starts on the summary.
    pub starts: usize,
    /// Passes over all rows in any one descent.
    pub max_scans: usize,
}

impl Effort {
    fn random(&self, stream: usize) -> ChaCha8Rng {
        let mut random = ChaCha8Rng::seed_from_u64(self.seed);
        random.set_stream(u64::from(self.restart) << 32 | stream as u64);
        random
    }

    pub fn to_stability(&self) -> Budget {
        self.until_gain_below(0.0)
    }

    fn until_gain_below(&self, min_gain: f64) -> Budget {
        Budget {
            max_scans: self.max_scans,
            min_gain,
        }
    }
}

struct Search<'a> {
    criterion: &'a Criterion,
    bins: usize,
    effort: Effort,
    runtime: &'a Runtime,
}

/// The best labels found, exchange-stable unless the scans ran out. `known` is a fit to beat.
pub fn search(
    rows: &Rows,
    criterion: &Criterion,
    bins: usize,
    effort: Effort,
    mut known: Option<Fit>,
    runtime: &Runtime,
) -> Result<Fit> {
    let search = Search {
        criterion,
        bins,
        effort,
        runtime,
    };
    let mut levels = coarser_tables(rows, bins, &mut effort.random(0), runtime)?;
    let mut fits = match levels.pop() {
        None => search.explore(rows, known.take())?,
        Some(summary) => {
            let mut fits = search.explore(&summary, None)?;
            while let Some(table) = levels.pop() {
                fits.truncate(((ROOM + rows.len() / 2) / table.len()).max(1));
                fits = search.promote(&table, &fits, effort.until_gain_below(LEVEL_GAIN))?;
                runtime.report(0.5 / (1 + levels.len()) as f64);
            }
            fits.truncate(ROOM / rows.len() + 1);
            let min_gain = if fits.len() > 1 { LEVEL_GAIN } else { 0.0 };
            search.promote(rows, &fits, effort.until_gain_below(min_gain))?
        }
    };
    let best = search.finish(rows, fits.swap_remove(0))?;
    Ok(known.filter(|known| !best.beats(known)).unwrap_or(best))
}

impl Search<'_> {
    fn descend(&self, rows: &Rows, labels: Vec<Label>, budget: Budget) -> Result<Fit> {
        descend(
            rows,
            labels,
            self.bins,
            self.criterion,
            budget,
            self.runtime,
        )
    }

    fn best(&self, mut fits: Vec<Fit>, more: Vec<Result<Fit>>) -> Result<Vec<Fit>> {
        for fit in more {
            fits.push(fit?);
        }
        Ok(best_distinct(fits, PROMOTED, self.criterion))
    }

    /// Local optima from fresh starts, and from jumps out of the best of them.
    fn explore(&self, rows: &Rows, known: Option<Fit>) -> Result<Vec<Fit>> {
        let arbitrary = match rows.len() {
            len @ ..=TINY_TABLE => (ARBITRARY_ROWS / len).min(1 << len.min(12)),
            _ => 0,
        };
        let mut fits: Vec<Fit> = known.into_iter().collect();
        for starts in pieces(0..self.effort.starts + arbitrary, 64) {
            fits = self.best(
                fits,
                self.runtime.map(starts, |start| self.start(rows, start))?,
            )?;
        }
        let chains = fits.par_iter().take(CHAINS).enumerate();
        for found in self
            .runtime
            .map(chains, |(chain, fit)| self.jump(rows, fit, chain))?
        {
            fits.extend(found?);
        }
        self.best(fits, vec![])
    }

    fn start(&self, rows: &Rows, start: usize) -> Result<Fit> {
        let Self {
            criterion,
            bins,
            effort,
            runtime,
        } = *self;
        let (mut random, budget) = (
            effort.random(1 + CHAINS + start),
            effort.until_gain_below(SUMMARY_GAIN),
        );
        let identity = Matrix::identity(rows.dimension());
        // A profiled optimum need not follow the efficient score, nor on a tiny table any geometry.
        if start >= effort.starts {
            let labels = (0..rows.len()).map(|_| random.random_range(0..bins as Label));
            self.descend(rows, labels.collect(), budget)
        } else if start % 4 == 3 {
            self.descend(
                rows,
                seeded(rows, bins, &identity, &mut random, runtime)?,
                budget,
            )
        } else {
            let labels = seeded(
                rows,
                bins,
                &criterion.metric(&identity),
                &mut random,
                runtime,
            )?;
            let tilt = Matrix::zeros(
                rows.dimension() - criterion.interests(),
                criterion.interests(),
            );
            self.descend_eased(rows, labels, tilt, budget)
        }
    }

    /// Jumps from the best fit so far, until that has long failed to pay.
    fn jump(&self, rows: &Rows, start: &Fit, chain: usize) -> Result<Vec<Fit>> {
        let (mut random, budget) = (
            self.effort.random(1 + chain),
            self.effort.until_gain_below(SUMMARY_GAIN),
        );
        // Each success shows a rugged landscape, and buys more patience.
        let patience = |successes: usize| {
            self.bins.min(32) * (3 + successes.min(9)) / 4 + (512 / rows.len()).min(32)
        };
        let (mut fits, mut jumps) = (vec![start.clone()], Jumps::new(rows, start, self.criterion));
        let (mut successes, mut failures) = (0, 0);
        while failures < patience(successes) && self.bins > 1 {
            let fit = self.descend(rows, jumps.next(rows, &mut random, self.runtime)?, budget)?;
            failures += 1;
            if fit.value() - fits[0].value() > WORTHWHILE * self.criterion.interests() as f64 {
                (successes, failures) = (successes + 1, 0);
            }
            if fit.beats(&fits[0]) {
                jumps = Jumps::new(rows, &fit, self.criterion);
            }
            fits.push(fit);
            sort_best_first(&mut fits);
            fits.truncate(4 * PROMOTED);
        }
        Ok(fits)
    }

    /// Carries fits to a larger table by their nearest-cell rules.
    fn promote(&self, rows: &Rows, fits: &[Fit], budget: Budget) -> Result<Vec<Fit>> {
        let promoted = self.runtime.map(fits, |fit| {
            let factor = &fit.evaluation.factor;
            let labels = nearest(
                rows,
                &fit.cells.means(),
                &self.criterion.metric(&factor.inverse),
                self.runtime,
            )?;
            self.descend_eased(rows, labels, self.criterion.tilt(factor), budget)
        })?;
        self.best(vec![], promoted)
    }

    fn descend_eased(
        &self,
        rows: &Rows,
        labels: Vec<Label>,
        tilt: Matrix,
        budget: Budget,
    ) -> Result<Fit> {
        let Self {
            criterion,
            bins,
            runtime,
            ..
        } = *self;
        self.descend(
            rows,
            ease(
                rows,
                labels,
                bins,
                criterion,
                tilt,
                budget.max_scans,
                runtime,
            )?,
            budget,
        )
    }

    /// Continues a rough fit to stability, within what is left of its scans.
    fn finish(&self, rows: &Rows, rough: Fit) -> Result<Fit> {
        if rough.is_stable() || rough.scans >= self.effort.max_scans {
            return Ok(rough);
        }
        let budget = Budget {
            max_scans: self.effort.max_scans - rough.scans,
            min_gain: 0.0,
        };
        let fit = self.descend(rows, rough.labels, budget)?;
        Ok(Fit {
            history: [&rough.history, &fit.history[1..]].concat(),
            scans: rough.scans + fit.scans,
            moves: rough.moves + fit.moves,
            ..fit
        })
    }
}
