//! From searches at fixed targets to the figures themselves.
//!
//! A *cost* is a figure of which less is better: sigma, one over the significance, or the limit.
//! Each hypothesis has a reference cost, and a binning's *ratio* is its worst cost over reference.
//! A search aimed at some ratio gives a value of one or more to the binnings that reach it.

use super::Figure;
use super::hypothesis::Hypothesis;
use super::search::{Aim, Depth, Search};
use super::stages::Searched;
use super::strip::{BinRun, Strip};
use crate::error::{Error, Result};
use crate::runtime::Runtime;
use crate::solvers::cuts::Binning;

struct OptimumOptions {
    /// Programs spent on finding about where the limit is, before the search proper.
    rough_programs: usize,
    /// Programs spent on a bound for cuts that were chosen on other templates.
    bound_programs: usize,
    /// The best cuts depend a little on the strength under test, so a limit is searched again if
    /// it falls by more than this share.
    moved: f64,
    most_searches: usize,
    /// A value this near one, in its logarithm, has met its aim.
    met: f64,
    /// A ceiling this near one gives its bound with no further program.
    near: f64,
    /// A limit's value grows as a power of the aim: two, or less under a signal's own uncertainty.
    least_power: f64,
    most_secants: usize,
    /// Bins whose nuisances leave less than this share of their worth measure only rounding.
    blind: f64,
}

const OPTIONS: OptimumOptions = OptimumOptions {
    rough_programs: 5,
    bound_programs: 20,
    moved: 2e-3,
    most_searches: 4,
    met: 1e-6,
    near: 3e-5,
    least_power: 0.1,
    most_secants: 40,
    blind: 1e-13,
};

#[derive(Clone)]
pub struct Optimum {
    pub binning: Binning,
    pub ratio: f64,
    /// No binning has a lower ratio.
    pub bound: f64,
}

pub struct Optimiser<'a> {
    figure: Figure,
    strips: &'a [Strip],
    /// Each with its reference cost.
    hypotheses: Vec<(&'a Hypothesis<'a>, f64)>,
    runtime: &'a Runtime,
    /// Where the last search ended. A tilt suits any aim, so the next one starts there.
    x: Vec<f64>,
}

impl<'a> Optimiser<'a> {
    pub fn new(
        figure: Figure,
        strips: &'a [Strip],
        hypotheses: Vec<(&'a Hypothesis<'a>, f64)>,
        runtime: &'a Runtime,
    ) -> Self {
        let tilts = hypotheses
            .iter()
            .flat_map(|(hypothesis, _)| hypothesis.upright());
        Self {
            x: tilts.chain(vec![0.0; hypotheses.len()]).collect(),
            figure,
            strips,
            hypotheses,
            runtime,
        }
    }

    fn aimed(&self, ratio: f64, budget: Option<usize>) -> Search<'a> {
        let aim = |&(hypothesis, reference): &(&'a Hypothesis<'a>, f64)| {
            let cost = ratio * reference;
            let (stretch, target) = match self.figure {
                Figure::Sigma => (1.0, cost.powi(-2)),
                Figure::Significance => (-1.0, cost.powi(-2)),
                Figure::Limit => (cost, Figure::LIMIT_HEIGHT.powi(2)),
            };
            Aim {
                hypothesis,
                stretch,
                target,
            }
        };
        Search {
            strips: self.strips,
            aims: self.hypotheses.iter().map(aim).collect(),
            budget,
            runtime: self.runtime,
        }
    }

    fn search(
        &mut self,
        ratio: f64,
        budget: Option<usize>,
        known: &[Binning],
        depth: Depth,
    ) -> Result<Searched> {
        let found = self.aimed(ratio, budget).run(&self.x, known, depth)?.ok_or_else(|| {
            Error::Refused("the model's yields or their variations are too large for floats; check its templates".into())
        })?;
        self.x.clone_from(&found.x);
        Ok(found)
    }

    /// The aim at which a value becomes one, given its value at `ratio`, by secants of logarithms.
    /// Only a limit needs any: the other values go as the square of the aim.
    fn met_at(
        &self,
        mut ratio: f64,
        mut value: f64,
        mut value_at: impl FnMut(f64) -> Result<f64>,
    ) -> Result<f64> {
        if self.figure != Figure::Limit {
            return Ok(ratio / value.sqrt());
        }
        let (mut low, mut high, mut power) = (0.0f64, f64::INFINITY, 2.0);
        for _ in 0..OPTIONS.most_secants {
            if value.ln().abs() < OPTIONS.met {
                return Ok(ratio / value.max(1.0).powf(f64::min(power, 1.0).recip()));
            }
            *(if value < 1.0 { &mut low } else { &mut high }) = ratio;
            let mut next = ratio * (-value.ln() / power).clamp(-2.0, 2.0).exp();
            // A free nuisance that meets its bound puts a kink in the value.
            if next <= low || next >= high {
                next = (low * high).sqrt();
            }
            let before = std::mem::replace(&mut value, value_at(next)?);
            power = ((value / before).ln() / (next / ratio).ln()).max(OPTIONS.least_power);
            (ratio, power) = (
                next,
                if power.is_finite() {
                    power
                } else {
                    OPTIONS.least_power
                },
            );
        }
        Ok(if value < 1.0 { ratio } else { low })
    }

    /// A binning's ratio, starting from a guess.
    pub fn ratio_of(&self, binning: &Binning, guess: f64) -> Result<f64> {
        let value_at = |ratio| {
            let search = self.aimed(ratio, None);
            let standing = search.stand(binning, &search.site(&self.x).points, 0.0);
            self.runtime
                .check()
                .map(|()| standing.map_or(0.0, |standing| standing.value))
        };
        self.met_at(guess, value_at(guess)?, value_at)
    }

    pub fn is_blind(&self, found: &Optimum) -> bool {
        let runs = Vec::from_iter(BinRun::all(&found.binning));
        let keeps_some = |aim: &Aim| {
            let point = aim.hypothesis.at(&aim.hypothesis.upright(), aim.stretch);
            let unprofiled = aim
                .hypothesis
                .worth(&point, &mut aim.hypothesis.cells(), &runs);
            aim.target > OPTIONS.blind * unprofiled || unprofiled.is_infinite()
        };
        !(found.ratio.is_normal() && self.aimed(found.ratio, None).aims.iter().all(keeps_some))
    }

    /// The bound that follows from a ceiling at `ratio`.
    fn bound(&self, ratio: f64, budget: Option<usize>, ceiling: f64) -> Result<f64> {
        // So near the aim, the ceiling itself says more than one program at a nearby aim would.
        if self.figure == Figure::Limit && ceiling.ln().abs() < OPTIONS.near {
            return Ok(ratio / ceiling.max(1.0).powf(OPTIONS.least_power.recip()));
        }
        let ceiling_at = |ratio| {
            Ok(self
                .aimed(ratio, budget)
                .ceilings(&self.x)?
                .pop()
                .unwrap_or(0.0))
        };
        self.met_at(ratio, ceiling, ceiling_at)
    }

    pub fn best(&mut self, budget: Option<usize>, known: &[Binning]) -> Result<Optimum> {
        let (mut aim, mut known) = (1.0, known.to_vec());
        if self.figure == Figure::Limit {
            let rough = self
                .search(aim, budget, &known, Depth::Descend(OPTIONS.rough_programs))?
                .best;
            aim = self.ratio_of(&rough.binning, rough.value.sqrt().recip().clamp(0.1, 10.0))?;
            known.push(rough.binning);
        }
        let mut searches = 0;
        loop {
            let Searched { best, ceiling, .. } = self.search(aim, budget, &known, Depth::Full)?;
            let ratio = match self.figure {
                Figure::Limit => self.ratio_of(&best.binning, aim)?,
                _ => aim / best.value.sqrt(),
            };
            searches += 1;
            // A proof holds only at the strength under test, so it is worth repeating at the limit.
            let is_proved = ceiling <= best.value * (1.0 + OPTIONS.met);
            let moved = if is_proved {
                10.0 * OPTIONS.met
            } else {
                OPTIONS.moved
            };
            if self.figure != Figure::Limit
                || (ratio / aim - 1.0).abs() <= moved
                || searches == OPTIONS.most_searches
            {
                let bound = self.bound(aim, budget, ceiling)?.min(ratio);
                return Ok(Optimum {
                    binning: best.binning,
                    ratio,
                    bound,
                });
            }
            (aim, known) = (ratio, vec![best.binning]);
        }
    }

    /// The ratio of cuts that were chosen elsewhere, with a bound on all others.
    pub fn judge(&mut self, budget: Option<usize>, binning: Binning) -> Result<Optimum> {
        let (ratio, known) = (self.ratio_of(&binning, 1.0)?, [binning]);
        let aim = if ratio.is_normal() { ratio } else { 1.0 };
        let found = self.search(
            aim,
            budget,
            &known,
            Depth::Descend(OPTIONS.bound_programs * self.hypotheses.len().min(3)),
        )?;
        let [binning] = known;
        let bound = self.bound(aim, budget, found.ceiling)?.min(ratio);
        Ok(Optimum {
            binning,
            ratio,
            bound,
        })
    }

    /// The best binning of the fewest bins that come within `tolerance` of `unlimited`.
    pub fn fewest(&mut self, unlimited: Optimum, tolerance: f64) -> Result<Optimum> {
        let aim = unlimited.ratio * (1.0 + tolerance);
        let mut enough = unlimited.binning;
        let mut high = self.aimed(aim, None).bins(&enough);
        let (mut low, mut stride) = (self.strips.iter().map(Strip::fewest_bins).sum::<usize>(), 0);
        while low < high {
            // The ceilings at the last tilt rule out most budgets, and the next is often enough.
            let ceilings = self
                .aimed(aim, Some(high.min(2 * low + 8)))
                .ceilings(&self.x)?;
            low = low.max(
                ceilings
                    .iter()
                    .take_while(|&&ceiling| ceiling < 1.0 - OPTIONS.met)
                    .count(),
            );
            if low >= ceilings.len().min(high) {
                continue;
            }
            let budget = (low + stride / 2).min((low + high) / 2);
            let best = self.search(aim, Some(budget), &[], Depth::Decide)?.best;
            if best.value >= 1.0 - OPTIONS.met {
                (high, enough) = (budget, best.binning);
            } else {
                (low, stride) = (budget + 1, 2 * stride + 1);
            }
        }
        Ok(Optimum {
            bound: unlimited.bound,
            ..self.best(Some(high), &[enough])?
        })
    }
}
