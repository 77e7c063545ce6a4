//! Fitting each candidate to all drawn rows and to every fold, and choosing among them.

use rayon::prelude::*;

use super::folds::{Fold, FoldValues};
use super::settings::OPTIONS;
use super::shape::Shape;
use crate::error::Result;
use crate::objective::{Goal, Limits};
use crate::report::{Optimism, SamplingNoise};
use crate::runtime::Runtime;
use crate::solvers::events::Events;
use crate::sums::BinSums;

/// What a rule can be expected to keep on new rows. The greater standing wins, wherever rules meet.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub struct Standing {
    pub resolved: bool,
    validated: bool,
    worth: f64,
}

impl Standing {
    /// A value less its `gap` to held-out rows, for which the loss to noise stands in if there are
    /// none. Gaps are least sure for the rules that fit noise, so each pays its risk once more.
    pub fn new(value: f64, gap: Option<f64>, risk: f64, noise: SamplingNoise) -> Self {
        Self {
            resolved: noise.is_resolved(),
            validated: gap.is_some(),
            worth: value - gap.unwrap_or(risk) - risk,
        }
    }
}

pub struct Candidate {
    pub name: String,
    pub epsilon: f64,
    /// The fit to all rows, then to each fold's.
    pub shapes: Vec<Option<Shape>>,
    folds: Vec<Option<FoldValues>>,
    pub value: f64,
    pub noise: SamplingNoise,
    /// The hard value less the soft one.
    pub hardening_gap: Option<f64>,
}

impl Candidate {
    /// The mean values of the folds, or of all but one. Folds differ far more than candidates do,
    /// so only a full set can be compared.
    pub fn mean_values(&self, without: Option<usize>) -> Option<FoldValues> {
        let folds = (0..self.folds.len()).filter(|&fold| Some(fold) != without);
        let values: Vec<FoldValues> = folds.map(|fold| self.folds[fold]).collect::<Option<_>>()?;
        let mean = |part: fn(&FoldValues) -> f64| {
            values.iter().map(part).sum::<f64>() / values.len() as f64
        };
        (!values.is_empty()).then(|| FoldValues {
            train: mean(|fold| fold.train),
            held: mean(|fold| fold.held),
        })
    }

    /// What the candidate may lose on new rows.
    pub fn risk(&self, interests: usize) -> f64 {
        let measured = self
            .mean_values(None)
            .map_or(0.0, |mean| mean.train - mean.held);
        measured.max(self.noise.log_loss() * interests as f64)
    }

    fn standing(&self, without: Option<usize>, interests: usize) -> Standing {
        let means = self.mean_values(None).zip(self.mean_values(without));
        // A fit to all rows that came out worse than those of the folds counts for what it is.
        let value = means.map_or(self.value, |(all, _)| all.train.min(self.value));
        let gap = means.map(|(all, some)| all.train - some.held);
        Standing::new(value, gap, self.risk(interests), self.noise)
    }
}

/// A candidate as the caller is told of it.
#[derive(Clone, Debug)]
pub struct Entry {
    pub method: String,
    pub train_retention: f64,
    pub held_out_retention: f64,
    pub nuisance_to_noise: f64,
}

/// The winner of a contest.
#[derive(Clone)]
pub struct Choice {
    pub shape: Shape,
    pub epsilon: f64,
    pub resolved: bool,
    pub limits: Limits,
    /// Small intervals, for placing edges on a table that the rows only stand in for.
    pub grid: Option<Shape>,
    /// Whether no cells could improve on intervals of the efficient score.
    pub crowded: bool,
    pub optimism: Optimism,
    pub method: String,
    pub hardening_gap: Option<f64>,
    pub entries: Vec<Entry>,
}

pub struct Contest<'a> {
    pub events: &'a Events,
    pub folds: Vec<Fold>,
    pub goal: Goal<'a>,
    pub candidates: Vec<Candidate>,
    pub runtime: &'a Runtime,
}

impl Contest<'_> {
    /// Runs `fit` on all rows and on each fold, each with its own state.
    pub fn run<S: Send, T: Send>(
        &self,
        states: &mut [S],
        epsilon: f64,
        fit: impl Fn(&Events, &Goal, &mut S) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let goal = self.goal.with_epsilon(epsilon);
        let lenient = Goal {
            limits: goal.limits.scaled(OPTIONS.leniency),
            ..goal
        };
        let results = self.runtime.map(
            states.par_iter_mut().enumerate().with_max_len(1),
            |(part, state)| match part {
                0 => fit(self.events, &goal, state),
                fold => fit(&self.folds[fold - 1].train, &lenient, state),
            },
        )?;
        results.into_iter().collect()
    }

    pub fn each<T: Send>(
        &self,
        fit: impl Fn(&Events, &Goal) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let states = &mut vec![(); self.folds.len() + 1];
        self.run(states, 0.0, |events, goal, ()| fit(events, goal))
    }

    /// Judges the fits of one candidate. Returns it, if it is valid, with what came with its fit
    /// to all rows.
    pub fn enter<T>(
        &mut self,
        name: impl Into<String>,
        epsilon: f64,
        fits: Vec<Option<(Shape, T)>>,
    ) -> Result<Option<(&mut Candidate, T)>> {
        let (shapes, extras): (Vec<_>, Vec<_>) = fits.into_iter().map(Option::unzip).unzip();
        let judged = shapes[0]
            .as_ref()
            .and_then(|shape| judge(&self.events.tally(shape), &self.goal));
        let Some((value, noise)) = judged else {
            return Ok(None);
        };
        let folds = self.folds.par_iter().zip(&shapes[1..]);
        let folds = self.runtime.map(folds, |(fold, shape)| {
            fold.values(shape.as_ref()?, &self.goal)
        })?;
        self.candidates.push(Candidate {
            name: name.into(),
            epsilon,
            shapes,
            folds,
            value,
            noise,
            hardening_gap: None,
        });
        Ok(self
            .candidates
            .last_mut()
            .zip(extras.into_iter().next().flatten()))
    }

    /// The candidate of the best standing. An earlier one is simpler, and wins a tie.
    pub fn best(&self, without: Option<usize>) -> Option<usize> {
        let standing = |(place, candidate): (usize, &Candidate)| {
            let mut standing = candidate.standing(without, self.goal.interests());
            standing.worth -= 1e-9 * place as f64;
            (standing, place)
        };
        let standings = self.candidates.iter().enumerate().map(standing);
        let best = standings.reduce(|best, next| if next.0 > best.0 { next } else { best });
        best.map(|(_, place)| place)
    }

    /// Each fold judges the candidate that the other folds choose, so choosing flatters nothing.
    fn optimism(&self, chosen: &Candidate) -> Optimism {
        let gap = |fold: usize| {
            let held = self.candidates[self.best(Some(fold))?].folds[fold]?.held;
            Some((chosen.folds[fold]?.train - held) / self.goal.interests() as f64)
        };
        let gaps: Vec<f64> = (0..self.folds.len()).filter_map(gap).collect();
        Optimism::of_folds(&gaps, chosen.noise)
    }

    /// `limits` are those for the whole table.
    pub fn winner(&self, limits: Limits, crowded: bool) -> Option<Choice> {
        let chosen = &self.candidates[self.best(None)?];
        let retention = |value: f64| (value / self.goal.interests() as f64).exp();
        let entry = |candidate: &Candidate| Entry {
            method: candidate.name.clone(),
            train_retention: retention(candidate.value),
            held_out_retention: candidate
                .mean_values(None)
                .map_or(f64::NAN, |mean| retention(mean.held)),
            nuisance_to_noise: candidate.noise.ratio,
        };
        Some(Choice {
            shape: chosen.shapes[0].clone()?,
            epsilon: chosen.epsilon,
            resolved: chosen.noise.is_resolved(),
            limits,
            grid: None,
            crowded,
            optimism: self.optimism(chosen),
            method: chosen.name.clone(),
            hardening_gap: chosen.hardening_gap,
            entries: self.candidates.iter().map(entry).collect(),
        })
    }
}

/// The profiled value of some sums and their noise, unless they cannot tell the parameters apart.
pub fn judge(sums: &BinSums, goal: &Goal) -> Option<(f64, SamplingNoise)> {
    let binned = goal.binned(sums)?;
    let value = goal.with_epsilon(0.0).value_of(&binned.factor);
    value
        .is_finite()
        .then(|| (value, SamplingNoise::of(goal.basis, sums, &binned)))
}
