//! The global search: many starts on a small summary, and fewer on each larger table.

use rand::SeedableRng;
use rand::rngs::ChaCha8Rng;
use rayon::prelude::*;

use super::starts::{Jumps, seeded};
use super::summary::{aggregate, subsample};
use super::{Budget, Criterion, Fit, descend, nearest};
use crate::error::Result;
use crate::kernels::Label;
use crate::matrix::Matrix;
use crate::runtime::Runtime;
use crate::table::Rows;
use crate::tune;

/// Rounds in which the regression is held near its last value.
const TETHERED_ROUNDS: usize = 6;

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
        Budget {
            max_scans: self.max_scans,
            min_gain: 0.0,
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
    known: Option<Fit>,
    runtime: &Runtime,
) -> Result<Fit> {
    let search = Search {
        criterion,
        bins,
        effort,
        runtime,
    };
    let levels = search.coarser_tables(rows)?;
    let tables: Vec<&Rows> = levels.iter().rev().chain([rows]).collect();
    let (mut fits, rival) = match known {
        Some(known) if !levels.is_empty() => (search.explore(tables[0], None)?, Some(known)),
        known => (search.explore(tables[0], known)?, None),
    };
    for (level, &table) in tables.iter().enumerate().skip(1) {
        runtime.report(
            0.1 + 0.4 * (table.len() as f64 / rows.len() as f64).sqrt()
                - 0.2 * f64::from(level + 1 == tables.len()),
        );
        let room = (tune!("ROOM", 20000.0) + rows.len() as f64 * tune!("ROOMSHARE", 0.7)) as usize
            / table.len();
        fits.truncate(room.clamp(1, tune!("PROMOTE", 6.0) as usize));
        let last = level + 1 == tables.len() && fits.len() == 1;
        let budget = if last {
            effort.to_stability()
        } else {
            search.rough(tune!("MIDGAIN", 1e-4))
        };
        fits = search.ranked(
            runtime
                .map(&fits, |fit| search.promote(table, fit, budget))?
                .into_iter()
                .collect::<Result<_>>()?,
        );
    }
    let best = search.finish(rows, fits.swap_remove(0))?;
    Ok(rival
        .filter(|rival| rival.value() >= best.value())
        .unwrap_or(best))
}

impl Search<'_> {
    fn rough(&self, min_gain: f64) -> Budget {
        Budget {
            max_scans: self.effort.max_scans,
            min_gain,
        }
    }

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

    /// Ever smaller stand-ins for the rows; none if they are few already.
    fn coarser_tables(&self, rows: &Rows) -> Result<Vec<Rows>> {
        let summary = (tune!("SUMMARY", 24.0) as usize * self.bins).max(96);
        let (mut levels, mut random) = (Vec::<Rows>::new(), self.effort.random(0));
        loop {
            let finer = levels.last().unwrap_or(rows);
            let size = finer.len() / tune!("RATIO", 6.0) as usize;
            let sampled = size >= tune!("SAMPLED", 8.0) as usize * summary;
            let coarser = match sampled {
                true => subsample(finer, size, &mut random, self.runtime)?,
                false if finer.len() as f64 > tune!("DIRECT", 3.0) * summary as f64 => {
                    aggregate(finer, summary, self.runtime)?
                }
                false => return Ok(levels),
            };
            // A few rows can hold nearly all the weight.
            if coarser.len() < 2 * self.bins {
                return Ok(levels);
            }
            levels.push(coarser);
        }
    }

    /// The best few fits, best first, no two of them alike.
    fn ranked(&self, mut fits: Vec<Fit>) -> Vec<Fit> {
        fits.sort_by(|left, right| right.value().total_cmp(&left.value()));
        let mut kept: Vec<(Fit, Outline)> = vec![];
        for fit in fits {
            if kept.len() < tune!("PROMOTE", 6.0) as usize && !kept.iter().any(|(_, outline)| outline.matches(&fit)) {
                let outline = Outline::new(&fit, self.criterion);
                kept.push((fit, outline));
            }
        }
        kept.into_iter().map(|(fit, _)| fit).collect()
    }

    /// Local optima from seeded starts, and from jumps out of the best of them.
    fn explore(&self, rows: &Rows, known: Option<Fit>) -> Result<Vec<Fit>> {
        let Self {
            criterion,
            bins,
            effort,
            runtime,
        } = *self;
        let identity = Matrix::identity(rows.dimension());
        let metrics = [criterion.metric(&identity), identity];
        let budget = self.rough(tune!("LOWGAIN", 2e-4));
        let mut fits: Vec<Fit> = known.into_iter().collect();
        for starts in crate::runtime::pieces(0..effort.starts, 64) {
            let found = runtime.map(starts, |start| {
                let metric = &metrics[usize::from(start % 4 == 3)];
                self.descend(
                    rows,
                    seeded(rows, bins, metric, &mut effort.random(1 + start), runtime)?,
                    budget,
                )
            })?;
            fits.extend(found.into_iter().collect::<Result<Vec<_>>>()?);
            fits = self.ranked(fits);
        }
        let chains = fits.len().min(tune!("CHAINS", 2.0) as usize);
        let improved = runtime.map(fits[..chains].par_iter().enumerate(), |(chain, fit)| {
            self.jump(
                rows,
                fit,
                budget,
                &mut effort.random(1 + effort.starts + chain),
            )
        })?;
        for chain in improved {
            fits.extend(chain?);
        }
        Ok(self.ranked(fits))
    }

    /// Jumps from the best fit so far, until that has long failed to pay. Returns the best few.
    fn jump(
        &self,
        rows: &Rows,
        start: &Fit,
        budget: Budget,
        random: &mut ChaCha8Rng,
    ) -> Result<Vec<Fit>> {
        let patience =
            (tune!("PATIENCE", 1.0) * self.bins.min(32) as f64) as usize + 512 / rows.len();
        let worthwhile = tune!("WORTH", 5e-4) * self.criterion.interests() as f64;
        let (mut fits, mut jumps, mut failures) = (
            vec![start.clone()],
            Jumps::new(rows, start, self.criterion),
            0,
        );
        while failures < patience && self.bins > 1 {
            let fit = self.descend(rows, jumps.next(rows, random, self.runtime)?, budget)?;
            let gain = fit.value() - fits[0].value();
            failures = if gain > worthwhile { 0 } else { failures + 1 };
            if gain > 1e-11 {
                jumps = Jumps::new(rows, &fit, self.criterion);
            }
            fits.push(fit);
            fits.sort_by(|left, right| right.value().total_cmp(&left.value()));
            fits.truncate(32);
        }
        Ok(fits)
    }

    /// Carries a fit to a larger table by its nearest-cell rule.
    fn promote(&self, rows: &Rows, fit: &Fit, budget: Budget) -> Result<Fit> {
        let Self {
            criterion,
            bins,
            runtime,
            ..
        } = *self;
        let mut factor = fit.evaluation.factor.clone();
        let mut labels = nearest(
            rows,
            &fit.cells.means(),
            &criterion.metric(&factor.inverse),
            runtime,
        )?;
        // Cells that are nearly blind to a nuisance make the regression swing with every batch.
        // Holding it back (the method of multipliers) lets batches do the bulk of the work.
        for _ in 0..TETHERED_ROUNDS * usize::from(criterion.is_profiled()) {
            let tilt = criterion.tilt(&factor);
            let tethered = descend(
                rows,
                labels,
                bins,
                &criterion.tethered(&tilt),
                self.rough(1e-4),
                runtime,
            )?;
            let settled = tethered.value() - criterion.evaluate(&tethered.cells).value < 1e-4;
            (labels, factor) = (tethered.labels, tethered.evaluation.factor);
            if settled {
                break;
            }
        }
        self.descend(rows, labels, budget)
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

/// Where a fit's cells lie, to tell whether another fit is in the same basin.
struct Outline {
    metric: Matrix,
    centres: Matrix,
    masses: Vec<f64>,
    reach: f64,
}

impl Outline {
    fn new(fit: &Fit, criterion: &Criterion) -> Self {
        let metric = criterion.metric(&fit.evaluation.factor.inverse);
        let (centres, masses) = (fit.cells.means().times_transposed(&metric), fit.cells.masses.clone());
        let spacing = |cell: usize| {
            let others = centres.rows().enumerate().filter(|&(other, _)| other != cell);
            masses[cell] * least_distance(&centres[cell], others.map(|(_, centre)| centre))
        };
        let reach = tune!("ALIKE", 0.01) * (0..masses.len()).map(spacing).sum::<f64>();
        Self { metric, centres, masses, reach }
    }

    fn matches(&self, fit: &Fit) -> bool {
        let (others, mut shift) = (fit.cells.means().times_transposed(&self.metric), 0.0);
        self.centres.rows().zip(&self.masses).all(|(centre, mass)| {
            shift += mass * least_distance(centre, others.rows());
            shift <= self.reach
        })
    }
}

fn least_distance<'a>(point: &[f64], others: impl Iterator<Item = &'a [f64]>) -> f64 {
    others.map(|other| crate::matrix::squared_distance(point, other)).fold(f64::MAX, f64::min)
}
