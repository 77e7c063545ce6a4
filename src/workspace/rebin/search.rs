//! The best binning for one hypothesis or several, and a ceiling on all others.
//!
//! Each hypothesis has a target, and a binning's *value* is its least worth over target. Any
//! weights on the hypotheses give a ceiling on that, so they descend along with the tilts: x lists
//! each hypothesis's tilt, then the logarithms of the weights.

use std::collections::HashMap;

use rayon::prelude::*;

use super::hypothesis::{Fitted, Hypothesis, Point};
use super::metric::Quadratic;
use super::strip::{BinRun, Strip};
use crate::error::Result;
use crate::runtime::Runtime;
use crate::solvers::cuts::{BARRED, Binning, Knapsack, Program};

pub struct RebinOptions {
    /// The most programs of a descent, for each of up to three hypotheses.
    pub programs: usize,
    /// The best binnings of the descent that are polished.
    pub starts: usize,
    /// Operations that the branch and bound may spend on each hypothesis: a few milliseconds.
    pub branch_work: usize,
    /// What one of its trials costs beside the arithmetic.
    pub trial_work: usize,
    /// Programs with fewer runs than this in all are not worth waking other threads for.
    parallel_runs: usize,
    /// A binning with a smaller share of the mixture is left out of its curvature.
    pub least_share: f64,
    /// The curvature in the weights' logarithms. Hypotheses that differ by this much in value
    /// change their weights by a factor e.
    pub weight_curvature: f64,
    /// No weight falls below the exponential of this, so that each can still come back.
    pub least_log_weight: f64,
}

pub const OPTIONS: RebinOptions = RebinOptions {
    programs: 40,
    starts: 5,
    branch_work: 12_000_000,
    trial_work: 3000,
    parallel_runs: 20_000,
    least_share: 1e-4,
    weight_curvature: 0.03,
    least_log_weight: -9.0,
};

/// Values closer than this share are equal, as far as the fits can tell.
pub const TIED: f64 = 1e-7;

/// A hypothesis, the stretch of its points, and the worth that counts as a value of one.
#[derive(Clone, Copy)]
pub struct Aim<'a> {
    pub hypothesis: &'a Hypothesis<'a>,
    pub stretch: f64,
    pub target: f64,
}

/// A binning, fitted under every hypothesis.
pub struct Standing {
    pub binning: Binning,
    pub fits: Vec<Fitted>,
    pub value: f64,
}

/// Each hypothesis at some x, with its weight over its target and the runs evaluated so far.
pub struct Site {
    pub x: Vec<f64>,
    pub points: Vec<Point>,
    pub shares: Vec<f64>,
    pub runs: Vec<HashMap<BinRun, Quadratic>>,
}

/// How far a search goes.
#[derive(Clone, Copy, PartialEq)]
pub enum Depth {
    /// Only as far as it takes to tell whether a value of one can be reached.
    Decide,
    /// The descent alone, with at most so many programs.
    Descend(usize),
    Full,
}

pub struct Search<'a> {
    pub strips: &'a [Strip],
    pub aims: Vec<Aim<'a>>,
    /// The most bins in all.
    pub budget: Option<usize>,
    pub runtime: &'a Runtime,
}

impl Search<'_> {
    /// A vector like x, split into the tilts and the weights' logarithms.
    pub fn split<'x>(&self, mut x: &'x [f64]) -> (Vec<&'x [f64]>, &'x [f64]) {
        let mut take = |aim: &Aim| {
            x.split_off(..aim.hypothesis.parameters())
                .unwrap_or_default()
        };
        (self.aims.iter().map(&mut take).collect(), x)
    }

    pub fn site(&self, x: &[f64]) -> Site {
        let (tilts, logs) = self.split(x);
        let total: f64 = logs.iter().map(|log| log.exp()).sum();
        let aims = self.aims.iter();
        Site {
            x: x.to_vec(),
            points: Vec::from_iter(
                aims.clone()
                    .zip(tilts)
                    .map(|(aim, tilt)| aim.hypothesis.at(tilt, aim.stretch)),
            ),
            shares: aims
                .zip(logs)
                .map(|(aim, log)| log.exp() / total / aim.target)
                .collect(),
            runs: vec![HashMap::new(); logs.len()],
        }
    }

    /// The bins of all channels.
    pub fn bins(&self, binning: &Binning) -> usize {
        let strips = self.strips.iter().zip(binning);
        strips
            .map(|(strip, ends)| strip.channels.len() * (ends.len() - 1))
            .sum()
    }

    /// The bins that kept strips take from the budget.
    fn kept_bins(&self) -> usize {
        self.strips
            .iter()
            .filter(|strip| strip.kept)
            .map(Strip::fewest_bins)
            .sum()
    }

    pub fn knapsack<'s>(&'s self, site: &'s Site) -> Result<Knapsack<'s>> {
        let fewest: usize = self.strips.iter().map(Strip::fewest_bins).sum();
        let program = |(index, strip): (usize, &'s Strip)| {
            let worths = move |end: usize, worths: &mut [f64]| {
                strip.bar(end, worths);
                for ((aim, point), &share) in self.aims.iter().zip(&site.points).zip(&site.shares) {
                    aim.hypothesis.add_worths(point, index, end, share, worths);
                }
            };
            if strip.kept {
                return Ok((Program::new(strip.bins, None, 1, worths, self.runtime)?, 0));
            }
            let price = self.budget.map_or(0, |_| strip.channels.len());
            let affordable = self.budget.map(|budget| 1 + (budget - fewest) / price);
            let most = affordable.into_iter().chain(strip.most).min();
            let runs = most.map(|most| 1..=most.min(strip.most_runs));
            Ok((
                Program::new(strip.bins, runs, strip.bins, worths, self.runtime)?,
                price,
            ))
        };
        let runs: usize = self.strips.iter().map(|strip| strip.admitted.len()).sum();
        let grain = if runs < OPTIONS.parallel_runs {
            self.strips.len()
        } else {
            1
        };
        let programs = self
            .strips
            .par_iter()
            .enumerate()
            .with_min_len(grain)
            .map(program);
        let budget = self.budget.map_or(0, |budget| budget - self.kept_bins());
        Ok(Knapsack::new(programs.collect::<Result<_>>()?, budget))
    }

    pub fn penalty(&self, site: &Site) -> f64 {
        let parts = self.aims.iter().zip(&site.points).zip(&site.shares);
        parts
            .map(|((aim, point), share)| share * aim.hypothesis.penalty(point).0)
            .sum()
    }

    /// The ceiling at `x` for every budget up to this search's.
    pub fn ceilings(&self, x: &[f64]) -> Result<Vec<f64>> {
        let site = self.site(x);
        let (knapsack, penalty) = (self.knapsack(&site)?, self.penalty(&site));
        let too_few = std::iter::repeat_n(BARRED, self.budget.map_or(0, |_| self.kept_bins()));
        Ok(too_few
            .chain(knapsack.worths().iter().map(|worth| worth + penalty))
            .collect())
    }

    /// Fits a binning from a point of each hypothesis, unless its value is `hope` or less.
    pub fn stand<'p>(
        &self,
        binning: &Binning,
        starts: impl IntoIterator<Item = &'p Point>,
        hope: f64,
    ) -> Option<Standing> {
        let runs: Vec<BinRun> = BinRun::all(binning).collect();
        let fit = |(aim, start): (&Aim, _)| aim.hypothesis.fit(&runs, start, hope * aim.target);
        let fits: Vec<Fitted> = self
            .aims
            .iter()
            .zip(starts)
            .map(fit)
            .collect::<Option<_>>()?;
        let values = fits
            .iter()
            .zip(&self.aims)
            .map(|(fit, aim)| fit.worth / aim.target);
        Some(Standing {
            binning: binning.clone(),
            value: values.fold(f64::INFINITY, f64::min),
            fits,
        })
    }

    /// The binning as the new best, if it beats `best`.
    pub fn challenge(&self, binning: &Binning, best: &Standing) -> Option<Standing> {
        let starts = best.fits.iter().map(|fit| &fit.point);
        self.stand(binning, starts, best.value * (1.0 + TIED))
    }
}
