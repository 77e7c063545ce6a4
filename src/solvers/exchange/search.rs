//! The global search: many starts on a small summary, and fewer on each larger table.

use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use rayon::prelude::*;

use super::anneal::Annealer;
use super::basins::{best_distinct, sort_best_first};
use super::options::{SEARCH, Schedule};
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

#[derive(Clone, Copy, Debug)]
pub struct Effort {
    pub seed: u64,
    /// Which independent search this is.
    pub restart: u32,
    /// Seeded starts on the summary.
    pub starts: usize,
    /// Whether to anneal the best fits, which finds optima a little deeper on these very rows.
    pub anneals: bool,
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

struct Multistart<'a> {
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
    let mut samples = coarser_tables(rows, bins, &mut effort.random(0), runtime)?;
    let summary = samples.pop();
    let tables: Vec<&Rows> = samples.iter().rev().chain([rows]).collect();
    let annealed = tables
        .iter()
        .rposition(|table| table.len() <= SEARCH.most_annealed_rows)
        .unwrap_or(0);
    // Sweeps cannot follow a regression that swings with every move.
    let sweeps =
        !criterion.is_profiled() && rows.len() * rows.dimension() >= SEARCH.fewest_annealed_entries;
    let search = Multistart {
        criterion,
        bins,
        effort: Effort {
            anneals: effort.anneals && sweeps,
            ..effort
        },
        runtime,
    };
    // In many dimensions exact moves are slow, and annealing does their work.
    let wide = sweeps && rows.dimension() > SEARCH.widest_exact;
    let start = known.take_if(|_| summary.is_none());
    let mut fits = search.explore(summary.as_ref().unwrap_or(rows), start)?;
    for (level, &table) in tables
        .iter()
        .enumerate()
        .skip(if wide { annealed } else { 0 })
    {
        let last = level + 1 == tables.len();
        // Past the annealed level the fits are well ranked, and one is enough.
        let share = if last {
            1
        } else if level > annealed && search.anneals(&fits[0]) {
            SEARCH.thinning
        } else {
            2
        };
        let room = (SEARCH.room + rows.len() / share) / table.len();
        let hot = level == annealed && (wide || search.anneals(&fits[0]));
        if summary.is_some() && !(wide && hot) {
            let schedule = (sweeps && level > annealed).then(|| Schedule::cold(table.dimension()));
            let jobs: Vec<_> = fits
                .iter()
                .take(room.max(1))
                .map(|fit| (fit, schedule))
                .collect();
            let min_gain = if last && jobs.len() == 1 {
                0.0
            } else {
                SEARCH.level_gain
            };
            fits = search.promote(table, &jobs, effort.until_gain_below(min_gain))?;
        }
        if hot && wide && summary.is_some() {
            fits = search.anneal(table, &fits)?;
        } else if hot && search.disagree(&mut fits) {
            fits = search.best(fits);
            fits.extend(search.anneal(table, &fits)?);
        }
        fits = search.best(fits);
        runtime.report(0.5 / (tables.len() - level) as f64);
    }
    let best = search.finish(rows, fits.swap_remove(0))?;
    Ok(known.filter(|known| !best.beats(known)).unwrap_or(best))
}

impl Multistart<'_> {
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

    fn best(&self, fits: Vec<Fit>) -> Vec<Fit> {
        best_distinct(fits, SEARCH.promoted, self.criterion)
    }

    /// Local optima from fresh starts, and from jumps out of the best of them.
    fn explore(&self, rows: &Rows, known: Option<Fit>) -> Result<Vec<Fit>> {
        let arbitrary = match rows.len() {
            len @ ..=TINY_TABLE => (SEARCH.arbitrary_rows / len).min(1 << len.min(12)),
            _ => 0,
        };
        let mut fits: Vec<Fit> = known.into_iter().collect();
        for starts in pieces(0..self.effort.starts + arbitrary, 64) {
            for fit in self.runtime.map(starts, |start| self.start(rows, start))? {
                fits.push(fit?);
            }
            fits = self.best(fits);
        }
        let chains = fits.par_iter().take(SEARCH.chains).enumerate();
        for found in self
            .runtime
            .map(chains, |(chain, fit)| self.jump(rows, fit, chain))?
        {
            fits.extend(found?);
        }
        Ok(self.best(fits))
    }

    fn start(&self, rows: &Rows, start: usize) -> Result<Fit> {
        let Self {
            criterion,
            bins,
            effort,
            runtime,
        } = *self;
        let (mut random, budget) = (
            effort.random(1 + SEARCH.chains + start),
            effort.until_gain_below(SEARCH.summary_gain),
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
            self.effort.until_gain_below(SEARCH.summary_gain),
        );
        // Each success shows a rugged landscape, and buys more patience.
        let trust = (SEARCH.faithful_dimensions / rows.dimension() as f64).min(1.0);
        let (share, worth) = (
            trust
                * if self.anneals(start) {
                    SEARCH.patience_before_annealing
                } else {
                    1.0
                },
            SEARCH.worthwhile / trust.powi(2),
        );
        let patience = |successes: usize| {
            ((self.bins.min(32) * (3 + successes.min(9)) / 4) as f64 * share) as usize
                + (512 / rows.len()).min(32)
        };
        let (mut fits, mut jumps) = (vec![start.clone()], Jumps::new(rows, start, self.criterion));
        let (mut successes, mut failures) = (0, 0);
        while failures < patience(successes) && self.bins > 1 {
            let fit = self.descend(rows, jumps.next(rows, &mut random, self.runtime)?, budget)?;
            failures += 1;
            if fit.value() - fits[0].value() > worth * self.criterion.interests() as f64 {
                (successes, failures) = (successes + 1, 0);
            }
            if fit.beats(&fits[0]) {
                jumps = Jumps::new(rows, &fit, self.criterion);
            }
            fits.push(fit);
            sort_best_first(&mut fits);
            fits.truncate(4 * SEARCH.promoted);
        }
        Ok(fits)
    }

    fn anneals(&self, fit: &Fit) -> bool {
        let retention = (fit.value() / self.criterion.interests() as f64).exp();
        self.effort.anneals && retention < SEARCH.most_annealed_retention
    }

    /// Whether the two best of some fits that were found apart are different optima.
    fn disagree(&self, fits: &mut [Fit]) -> bool {
        sort_best_first(fits);
        let agreement = SEARCH.agreement * self.criterion.interests() as f64;
        matches!(fits, [best, second, ..] if best.value() - second.value() >= agreement)
    }

    /// One annealed fit for each of the heats, from the first of some fits.
    fn anneal(&self, rows: &Rows, fits: &[Fit]) -> Result<Vec<Fit>> {
        let hot = |heat| {
            Some(Schedule::hot(
                rows.dimension(),
                rows.len() / self.bins,
                heat,
            ))
        };
        let jobs: Vec<_> = fits.iter().cycle().zip(SEARCH.heats.map(hot)).collect();
        self.promote(rows, &jobs, self.effort.until_gain_below(SEARCH.level_gain))
    }

    /// Carries fits to a larger table by their nearest-cell rules, and any sweeps.
    fn promote(
        &self,
        rows: &Rows,
        jobs: &[(&Fit, Option<Schedule>)],
        budget: Budget,
    ) -> Result<Vec<Fit>> {
        let Self {
            criterion,
            bins,
            runtime,
            ..
        } = *self;
        let swept = jobs.iter().any(|job| job.1.is_some());
        let annealer = swept.then(|| Annealer::new(rows, runtime)).transpose()?;
        let starts = runtime.map(jobs, |&(fit, schedule)| {
            let metric = criterion.metric(&fit.evaluation.factor.inverse);
            let labels = nearest(rows, &fit.cells.means(), &metric, runtime)?;
            match annealer.as_ref().zip(schedule) {
                Some((annealer, schedule)) => {
                    annealer.anneal(labels, bins, criterion, schedule, runtime)
                }
                None => Ok(labels),
            }
        })?;
        drop(annealer);
        let fits = runtime.map(starts.into_par_iter().zip(jobs), |(labels, (fit, _))| {
            self.descend_eased(
                rows,
                labels?,
                criterion.tilt(&fit.evaluation.factor),
                budget,
            )
        })?;
        fits.into_iter().collect()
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
