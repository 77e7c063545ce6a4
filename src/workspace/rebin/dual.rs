//! A search as the descent of the ceiling sees it. The best binnings met on the way are kept.

use std::collections::{BTreeMap, HashMap};

use super::metric::Quadratic;
use super::search::{Aim, Depth, OPTIONS, Search, Site, Standing};
use super::strip::BinRun;
use crate::error::Result;
use crate::linalg::scale;
use crate::solvers::ceiling::{Dual, Tangent};
use crate::solvers::cuts::Binning;

pub struct SearchDual<'a> {
    search: &'a Search<'a>,
    /// The lowest x and the last one tried, the latest in use last.
    sites: Vec<Site>,
    /// The best binnings so far, in falling order.
    pub leaders: Vec<Standing>,
    tried: Vec<Binning>,
    /// What worths are divided by, to be near one.
    pub unit: Option<f64>,
    depth: Depth,
}

impl<'a> SearchDual<'a> {
    /// `known` are binnings to beat.
    pub fn new(search: &'a Search<'a>, x: &[f64], known: &[Binning], depth: Depth) -> Self {
        let mut dual = Self {
            search,
            sites: vec![search.site(x)],
            leaders: vec![],
            tried: vec![],
            unit: None,
            depth,
        };
        known.iter().for_each(|binning| dual.offer(binning));
        dual
    }

    fn site(&mut self, x: &[f64]) -> &mut Site {
        let known = self.sites.iter().position(|site| site.x == x);
        let site = known.map_or_else(|| self.search.site(x), |place| self.sites.remove(place));
        self.sites.drain(..self.sites.len().saturating_sub(1));
        self.sites.push(site);
        let last = self.sites.len() - 1;
        &mut self.sites[last]
    }

    /// The site at `x`, with the runs of these binnings evaluated.
    fn evaluated<'b>(
        &mut self,
        x: &[f64],
        binnings: impl Iterator<Item = &'b Binning> + Clone,
    ) -> &Site {
        let (search, site) = (self.search, self.site(x));
        for ((aim, point), runs) in search.aims.iter().zip(&site.points).zip(&mut site.runs) {
            let mut cells = aim.hypothesis.cells();
            for run in binnings.clone().flat_map(|binning| BinRun::all(binning)) {
                runs.entry(run)
                    .or_insert_with(|| aim.hypothesis.quadratic(point, &mut cells, run));
            }
        }
        site
    }

    fn offer(&mut self, binning: &Binning) {
        if self.tried.contains(binning) {
            return;
        }
        self.tried.push(binning.clone());
        let room = if matches!(self.depth, Depth::Descend(_)) {
            1
        } else {
            OPTIONS.starts
        };
        let hope = self
            .leaders
            .get(room - 1)
            .map_or(f64::NEG_INFINITY, |last| last.value);
        let starts = &self.sites[self.sites.len() - 1].points;
        if let Some(standing) = self.search.stand(binning, starts, hope) {
            let place = self
                .leaders
                .partition_point(|leader| leader.value >= standing.value);
            self.leaders.insert(place, standing);
            self.leaders.truncate(room);
        }
    }
}

impl Dual for SearchDual<'_> {
    type Binning = Binning;

    fn program(&mut self, x: &[f64]) -> Result<Option<Binning>> {
        let search = self.search;
        // How many programs are still to come is not known, so each takes a share of what is left.
        search
            .runtime
            .report(0.02 + 0.98 * search.runtime.fraction());
        let binning = search.knapsack(self.site(x))?.binning();
        binning.iter().for_each(|binning| self.offer(binning));
        Ok(binning)
    }

    fn attained(&self) -> f64 {
        let value = self.leaders.first().map_or(0.0, |best| best.value);
        let decisive = if value >= 1.0 {
            f64::INFINITY
        } else {
            1.0 - 1e-4
        };
        (if self.depth == Depth::Decide {
            decisive
        } else {
            value
        }) / self.unit.unwrap_or(1.0)
    }

    fn tangents(&mut self, x: &[f64], binnings: &[Binning]) -> Vec<Tangent> {
        let (aims, site) = (&self.search.aims, self.evaluated(x, binnings.iter()));
        let penalties = Vec::from_iter(
            aims.iter()
                .zip(&site.points)
                .map(|(aim, point)| aim.hypothesis.penalty(point)),
        );
        let tangent = |binning: &Binning| {
            let (mut gradient, mut parts) = (vec![], vec![]);
            for ((penalty, runs), share) in penalties.iter().zip(&site.runs).zip(&site.shares) {
                let (mut worth, mut pull) = penalty.clone();
                for run in BinRun::all(binning).map(|run| &runs[&run]) {
                    worth += run.worth;
                    run.add_pull(1.0, &mut pull);
                }
                gradient.extend(pull.iter().map(|pull| 2.0 * share * pull));
                parts.push(share * worth);
            }
            let worth: f64 = parts.iter().sum();
            let weights = site
                .shares
                .iter()
                .zip(aims)
                .map(|(share, aim)| share * aim.target);
            gradient.extend(
                parts
                    .iter()
                    .zip(weights)
                    .map(|(part, weight)| part - weight * worth),
            );
            Tangent { worth, gradient }
        };
        let mut tangents: Vec<Tangent> = binnings.iter().map(tangent).collect();
        let leader = self.leaders.first().map_or(0.0, |best| best.value);
        let unit = *self
            .unit
            .get_or_insert(leader.max(1e-3 * tangents[0].worth).max(f64::MIN_POSITIVE));
        for tangent in &mut tangents {
            tangent.worth /= unit;
            scale(&mut tangent.gradient, unit.recip());
        }
        tangents
    }

    fn steps(
        &mut self,
        x: &[f64],
        mixture: &[(f64, &Binning)],
        gradients: &[&[f64]],
    ) -> Vec<Vec<f64>> {
        let mixture = Vec::from_iter(mixture.iter().filter(|part| part.0 > OPTIONS.least_share));
        let (total, mut runs) = (
            mixture.iter().map(|part| part.0).sum::<f64>(),
            BTreeMap::new(),
        );
        for (share, binning) in &mixture {
            BinRun::all(binning).for_each(|run| *runs.entry(run).or_insert(0.0) += share / total);
        }
        let (search, unit) = (self.search, self.unit.unwrap_or(1.0));
        let site = self.evaluated(x, mixture.iter().map(|part| part.1));
        let metric = |((aim, point), known): ((&Aim, _), &HashMap<BinRun, Quadratic>)| {
            let mixture = Vec::from_iter(runs.iter().map(|(run, &share)| (share, &known[run])));
            aim.hypothesis.metric(point, &mixture).0
        };
        let metrics = Vec::from_iter(
            search
                .aims
                .iter()
                .zip(&site.points)
                .zip(&site.runs)
                .map(metric),
        );
        let step = |gradient: &&[f64]| {
            let ((tilts, logs), mut step) = (search.split(gradient), vec![]);
            for ((metric, tilt), share) in metrics.iter().zip(tilts).zip(&site.shares) {
                step.extend(
                    metric
                        .solve(tilt)
                        .iter()
                        .map(|entry| entry * unit / (2.0 * share)),
                );
            }
            for ((slope, share), aim) in logs.iter().zip(&site.shares).zip(&search.aims) {
                step.push(slope / (share * aim.target * OPTIONS.weight_curvature));
            }
            step
        };
        gradients.iter().map(step).collect()
    }

    fn confine(&self, mut x: &mut [f64]) {
        for aim in &self.search.aims {
            let tilt = x
                .split_off_mut(..aim.hypothesis.parameters())
                .unwrap_or_default();
            aim.hypothesis.confine(tilt, aim.stretch);
        }
        let highest = x.iter().copied().fold(f64::NEG_INFINITY, f64::max);
        x.iter_mut()
            .for_each(|log| *log = log.max(highest + OPTIONS.least_log_weight).min(500.0));
    }
}
