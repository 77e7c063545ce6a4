//! The stages of one search: descend, polish, branch.

use super::dual::SearchDual;
use super::polish::polish;
use super::search::{Aim, Depth, OPTIONS, Search, Site, Standing, TIED};
use super::strip::BinRun;
use crate::error::Result;
use crate::solvers::ceiling::Descent;
use crate::solvers::cuts::Binning;

pub struct Searched {
    pub best: Standing,
    pub ceiling: f64,
    /// Where the descent ended.
    pub x: Vec<f64>,
}

impl Search<'_> {
    /// Descends from `x`, polishes the best binnings met, and branches to close the gap. `None` if
    /// no binning has a worth that can be computed.
    pub fn run(&self, x: &[f64], known: &[Binning], depth: Depth) -> Result<Option<Searched>> {
        let mut dual = SearchDual::new(self, x, known, depth);
        let programs = match depth {
            Depth::Descend(programs) => programs,
            _ => OPTIONS.programs * self.aims.len().min(3),
        };
        let descent = Descent {
            programs,
            fall: 5e-5,
            ..Descent::default()
        };
        let Some(lowest) = descent.run(&mut dual, x.to_vec())? else {
            return Ok(None);
        };
        let mut ceiling = lowest.worth * dual.unit.unwrap_or(1.0);
        let is_settled = |value: f64, gap: f64| match depth {
            Depth::Decide => value >= 1.0 || ceiling < 1.0,
            Depth::Descend(_) => true,
            Depth::Full => ceiling <= value * (1.0 + gap),
        };
        let mut leaders = dual.leaders.into_iter();
        let Some(mut best) = leaders.next() else {
            return Ok(None);
        };
        let mut visited = vec![];
        if !is_settled(best.value, descent.fall) {
            best = polish(self, best, &mut visited)?;
        }
        for start in leaders {
            if !is_settled(best.value, 20.0 * descent.fall) {
                let polished = polish(self, start, &mut visited)?;
                best = if polished.value > best.value {
                    polished
                } else {
                    best
                };
            }
        }
        if !is_settled(best.value, TIED) && self.branch(&self.site(&lowest.x), &mut best)? {
            ceiling = best.value * (1.0 + TIED);
        }
        Ok(Some(Searched {
            ceiling: ceiling.max(best.value),
            best,
            x: lowest.x,
        }))
    }

    /// Tries the binnings whose worth at the site beats `best`, and says whether it tried them all.
    fn branch(&self, site: &Site, best: &mut Standing) -> Result<bool> {
        let bins = BinRun::all(&best.binning).count();
        let work = |aim: &Aim| {
            let parameters = aim.hypothesis.parameters();
            OPTIONS.trial_work
                + aim.hypothesis.size()
                + bins * parameters * bins.min(parameters) / 4
        };
        let trials =
            self.aims.len() * OPTIONS.branch_work / self.aims.iter().map(work).max().unwrap_or(1);
        let penalty = self.penalty(site);
        let threshold = |best: &Standing| best.value * (1.0 + TIED) - penalty;
        let finished = self
            .knapsack(site)?
            .branch(threshold(best), trials, |binning| {
                if let Some(better) = self.challenge(binning, best) {
                    *best = better;
                }
                threshold(best)
            });
        self.runtime.check().map(|()| finished)
    }
}
