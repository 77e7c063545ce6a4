//! Judging candidate rules on the draw, and choosing among them.

use super::drawn::StandIn;
use super::folds::FoldValues;
use super::settings::OPTIONS;
use super::shape::Shape;
use crate::error::Result;
use crate::objective::{Goal, Limits};
use crate::report::{Optimism, RESOLVED_NUISANCES, nuisance_to_noise};
use crate::runtime::Runtime;
use crate::solvers::events::{Events, sum_by};
use crate::sums::BinSums;

/// What a rule can be expected to keep on new rows. The greater merit wins, wherever rules meet.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub struct Merit {
    resolved: bool,
    validated: bool,
    worth: f64,
}

/// What a rule keeps on the rows at hand, and what their noise may cost it. Values are in nats for
/// each parameter of interest.
#[derive(Clone, Copy, Debug)]
pub struct Appraisal {
    pub value: f64,
    /// The same by the scores, where own derivatives are too noisy to tell near rules apart.
    by_scores: f64,
    pub nuisance_to_noise: f64,
    pub noise_loss: f64,
    noise_variance: f64,
}

impl Appraisal {
    pub const BLIND: Self = Self {
        value: f64::NEG_INFINITY,
        by_scores: f64::NEG_INFINITY,
        nuisance_to_noise: 0.0,
        noise_loss: 0.0,
        noise_variance: 0.0,
    };

    /// `None` if the rule cannot tell the parameters apart. `table` is its sums on all rows, if a
    /// pass has given them.
    pub fn of(shape: &Shape, table: Option<&BinSums>, draw: &StandIn, goal: &Goal) -> Option<Self> {
        let goal = goal.with_epsilon(0.0);
        let (sums, tempered, share) = match table {
            Some(sums) => (sums, sums, draw.noise_share),
            None => (
                &draw.events.tally(shape),
                &draw.tempered().tally(shape),
                1.0,
            ),
        };
        let value =
            Some(goal.value(sums) / goal.interests() as f64).filter(|value| value.is_finite())?;
        let binned = goal.binned(tempered)?;
        let (noise_loss, noise_variance) = draw.noise_loss(shape, &binned, goal.basis, share);
        let by_scores = draw
            .events
            .smooth
            .as_ref()
            .filter(|_| table.is_none())
            .map_or(value, |terms| {
                let sums = sum_by(terms, &shape.labels(&draw.events.points), shape.bins());
                goal.value(&sums) / goal.interests() as f64
            });
        Some(Self {
            value,
            by_scores,
            nuisance_to_noise: nuisance_to_noise(goal.basis, tempered, &binned),
            noise_loss,
            noise_variance,
        })
    }

    pub fn is_resolved(&self) -> bool {
        self.nuisance_to_noise >= RESOLVED_NUISANCES
    }

    /// The value less its `gap` to held-out rows, for which the loss to noise stands in if there
    /// are none. Gaps are least sure for the rules that fit noise, so each pays its `risk` again.
    fn merit_with(&self, gap: Option<f64>, risk: f64) -> Merit {
        Merit {
            resolved: self.is_resolved(),
            validated: gap.is_some(),
            worth: gap.map_or(self.by_scores - risk, |gap| self.value - gap) - risk,
        }
    }

    /// With each step down in ε the gain about halves and the loss doubles, so another can pay only
    /// if the last gained twice what it risked.
    pub fn promises_more_than(&self, before: &Self) -> bool {
        self.by_scores - before.by_scores > 4.0 * (self.noise_loss - before.noise_loss)
    }

    pub fn merit(&self) -> Merit {
        self.merit_with(None, self.noise_loss)
    }
}

pub struct Candidate {
    pub name: String,
    pub epsilon: f64,
    pub shape: Shape,
    pub appraisal: Appraisal,
    /// Each fold's own fit and its values, once the candidate is validated.
    pub folds: Vec<Option<(Shape, FoldValues)>>,
    /// The hard value less the soft one.
    pub hardening_gap: Option<f64>,
}

impl Candidate {
    fn fold_values(&self, fold: usize) -> Option<FoldValues> {
        Some(self.folds.get(fold)?.as_ref()?.1)
    }

    /// The mean values of the folds, or of all but one. Folds differ far more than candidates do,
    /// so only a full set can be compared.
    fn mean_values(&self, without: Option<usize>) -> Option<FoldValues> {
        let folds = (0..self.folds.len()).filter(|&fold| Some(fold) != without);
        let values: Vec<FoldValues> = folds
            .map(|fold| self.fold_values(fold))
            .collect::<Option<_>>()?;
        let mean = |part: fn(&FoldValues) -> f64| {
            values.iter().map(part).sum::<f64>() / values.len() as f64
        };
        (!values.is_empty()).then(|| FoldValues {
            train: mean(|fold| fold.train),
            held: mean(|fold| fold.held),
        })
    }

    /// What the candidate may lose on new rows.
    pub fn risk(&self) -> f64 {
        let measured = self
            .mean_values(None)
            .map_or(0.0, |mean| mean.train - mean.held);
        measured.abs().max(self.appraisal.noise_loss)
    }

    fn merit(&self, without: Option<usize>) -> Merit {
        // A fit to all rows that came out worse than those of the folds counts for what it is.
        let gap = |(all, some): (FoldValues, FoldValues)| {
            (all.train.max(self.appraisal.value) - some.held).max(0.0)
        };
        let means = self.mean_values(None).zip(self.mean_values(without));
        self.appraisal.merit_with(means.map(gap), self.risk())
    }
}

/// A candidate as the caller is told of it.
#[derive(Clone, Debug)]
pub struct Contender {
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
    pub appraisal: Appraisal,
    pub limits: Limits,
    /// Small intervals, for placing edges on a table that the rows only stand in for.
    pub grid: Option<Shape>,
    /// Whether no cells could improve on intervals of the efficient score.
    pub crowded: bool,
    pub optimism: Optimism,
    pub method: String,
    pub hardening_gap: Option<f64>,
    pub entries: Vec<Contender>,
}

pub struct Contest<'a> {
    pub draw: &'a StandIn,
    pub goal: Goal<'a>,
    pub candidates: Vec<Candidate>,
    pub runtime: &'a Runtime,
}

impl Contest<'_> {
    /// Adds a fit to all rows, if it is valid, and returns its number.
    pub fn enter(&mut self, name: impl Into<String>, epsilon: f64, shape: Shape) -> Option<usize> {
        let appraisal = Appraisal::of(&shape, None, self.draw, &self.goal)?;
        self.candidates.push(Candidate {
            name: name.into(),
            epsilon,
            shape,
            appraisal,
            folds: vec![],
            hardening_gap: None,
        });
        Some(self.candidates.len() - 1)
    }

    /// What a candidate's `fit`, given each fold's number and rows, keeps on the rows held out.
    pub fn cross_validate(
        &self,
        epsilon: f64,
        fit: impl Fn(usize, &Events, &Goal) -> Result<Option<Shape>> + Sync,
    ) -> Result<Vec<Option<(Shape, FoldValues)>>> {
        let lenient = Goal {
            limits: self.goal.limits.scaled(OPTIONS.leniency),
            epsilon,
            ..self.goal
        };
        let results = self.runtime.map(0..self.draw.folds.len(), |number| {
            let fold = &self.draw.folds[number];
            let judged = |shape| {
                fold.values(&self.draw.events, &shape, &self.goal)
                    .map(|values| (shape, values))
            };
            Ok(fit(number, &fold.train, &lenient)?.and_then(judged))
        })?;
        results.into_iter().collect()
    }

    /// The candidate of the best merit. An earlier one is simpler, and wins a tie.
    pub fn best(&self, without: Option<usize>) -> Option<usize> {
        let merit = |(place, candidate): (usize, &Candidate)| {
            let mut merit = candidate.merit(without);
            merit.worth -= 1e-9 * place as f64;
            (merit, place)
        };
        let merits = self.candidates.iter().enumerate().map(merit);
        let best = merits.reduce(|best, next| if next.0 > best.0 { next } else { best });
        best.map(|(_, place)| place)
    }

    /// The mean gap from training to held-out rows. Each fold judges the candidate that the other
    /// folds choose, so choosing flatters nothing.
    fn optimism(&self, chosen: &Candidate) -> Optimism {
        let gaps = |fold: usize| {
            let held = self.candidates[self.best(Some(fold))?]
                .fold_values(fold)?
                .held;
            let gap = chosen.fold_values(fold)?.train - held;
            // The chosen rule shows how much of a gap is only the luck of the split.
            let luck =
                self.draw.folds[fold].values(&self.draw.events, &chosen.shape, &self.goal)?;
            Some((gap, gap - (luck.train - luck.held)))
        };
        let (gaps, steady): (Vec<f64>, Vec<f64>) =
            (0..self.draw.folds.len()).filter_map(gaps).unzip();
        let folds = gaps.len() as f64;
        if folds < 2.0 {
            return Optimism {
                excess: 0.0,
                variance: OPTIONS.worst_loss.powi(2),
            };
        }
        // Optimism falls as one over the number of rows, of which a fold has fewer.
        let scale = (1.0 - 1.0 / folds) / folds;
        let mean = steady.iter().sum::<f64>() / folds;
        let scatter: f64 = steady.iter().map(|gap| (gap - mean).powi(2)).sum();
        Optimism {
            excess: (scale * gaps.iter().sum::<f64>()).max(-0.5),
            // Any two folds train on each other's rows, which doubles the variance of their mean.
            variance: chosen.appraisal.noise_variance
                + 2.0 * scale * scale * scatter * folds / (folds - 1.0),
        }
    }

    /// `limits` are those for the whole table.
    pub fn winner(&self, limits: Limits, crowded: bool) -> Option<Choice> {
        let chosen = &self.candidates[self.best(None)?];
        let entry = |candidate: &Candidate| Contender {
            method: candidate.name.clone(),
            train_retention: candidate.appraisal.value.exp(),
            held_out_retention: candidate
                .mean_values(None)
                .map_or(f64::NAN, |mean| mean.held.exp()),
            nuisance_to_noise: candidate.appraisal.nuisance_to_noise,
        };
        Some(Choice {
            shape: chosen.shape.clone(),
            epsilon: chosen.epsilon,
            appraisal: chosen.appraisal,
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
