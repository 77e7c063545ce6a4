//! Fitting every candidate on every fold and on all rows, and choosing among them.

use rayon::prelude::*;

use super::candidates::{Ladder, SECOND_SEARCH, feasible_intervals, generic_direction, soft_cells};
use super::feasible::{LENIENCY, feasible_limits};
use super::folds::{Fold, Marks};
use super::line::{self, Line, efficient_intervals, sorted_set};
use super::{Events, Shape};
use crate::error::{Error, Result};
use crate::linalg::argmax;
use crate::objective::{Floors, Goal, Limits};
use crate::partition::fewest_bins;
use crate::report::SamplingNoise;
use crate::require;
use crate::runtime::Runtime;
use crate::solvers::edges::unbinned_tilt;
use crate::solvers::exchange::Effort;
use crate::solvers::soft::Annealing;
use crate::table::Basis;

const EPSILONS: [f64; 10] = [
    1.0,
    0.3,
    0.1,
    0.05,
    SECOND_SEARCH,
    0.012,
    0.005,
    0.002,
    0.0005,
    0.0,
];
/// Intervals this near their bound, in nats, leave nothing for other rules to gain.
const NEAR_BOUND: f64 = 4e-3;
/// If D's cells see the nuisances this well, the first rungs below it cannot win.
const FAR_ABOVE_NOISE: f64 = 200.0;
/// A rule that loses this much on new rows, in nats, may gain from a soft fit.
const NOISY: f64 = 2e-3;
/// Rows times bins times sums, up to which a soft fit is worth a try.
const CHEAP_SOFT_FIT: usize = 3_000_000;
/// Past this, a soft fit costs much and has little to add.
const MOST_SOFT_BINS: usize = 64;
/// Small bins for the pass that places an interval rule's edges on all rows.
const GRID: usize = 512;

#[derive(Clone, Copy, Debug)]
pub struct Settings {
    pub bins: usize,
    pub floors: Floors,
    /// Whether the rows came with a background mask.
    pub marked: bool,
    /// Whether the rows are the whole table.
    pub whole: bool,
    pub seed: u64,
    pub starts: usize,
    /// The caller's own soft fit, which then is the only kind of rule on offer.
    pub soft: Option<Annealing>,
    /// Cut the one variable that the events lie along, and nothing else.
    pub along: bool,
    pub validate: bool,
    /// Try only intervals of the efficient score, if there are any.
    pub intervals_only: bool,
}

pub struct Candidate {
    pub name: String,
    pub epsilon: f64,
    /// The fit to all rows, then to each fold's.
    shapes: Vec<Option<Shape>>,
    marks: Vec<Option<Marks>>,
    pub value: f64,
    pub noise: SamplingNoise,
    /// The hard value less the soft one.
    pub hardening_gap: Option<f64>,
}

pub struct Choice {
    pub shape: Shape,
    pub limits: Limits,
    /// Small intervals, for placing edges on a table that the rows only stand in for.
    pub grid: Option<Shape>,
    pub candidates: Vec<Candidate>,
    pub chosen: usize,
    /// Whether no cells could improve on intervals of the efficient score.
    pub crowded: bool,
    /// For each fold that could be fitted: by how much the log retention flatters the rule.
    pub optimism: Vec<f64>,
}

impl Candidate {
    /// The mean marks of the folds, or of all but one. Folds differ far more than candidates do,
    /// so only a full set can be compared.
    fn mean_marks(&self, without: Option<usize>) -> Option<Marks> {
        let folds = (0..self.marks.len()).filter(|&fold| Some(fold) != without);
        let marks: Vec<Marks> = folds.map(|fold| self.marks[fold]).collect::<Option<_>>()?;
        let mean =
            |part: fn(&Marks) -> f64| marks.iter().map(part).sum::<f64>() / marks.len() as f64;
        (!marks.is_empty()).then(|| Marks {
            train: mean(|marks| marks.train),
            held: mean(|marks| marks.held),
        })
    }

    pub fn held_value(&self) -> Option<f64> {
        self.mean_marks(None).map(|marks| marks.held)
    }

    /// What the candidate is expected to lose on new rows.
    fn risk(&self, interests: usize) -> f64 {
        let measured = self
            .mean_marks(None)
            .map_or(0.0, |marks| marks.train - marks.held);
        measured.max(self.noise.loss.min(10.0).ln_1p() * interests as f64)
    }

    /// Held-out values are noisiest for the candidates that fit noise, so each pays its risk once
    /// more. It also pays if its fit to all rows came out worse than those of the folds.
    fn worth(&self, without: Option<usize>, interests: usize) -> Option<f64> {
        let mishap = (self.mean_marks(None)?.train - self.value).max(0.0);
        Some(self.mean_marks(without)?.held - self.risk(interests) - mishap)
    }
}

struct Contest<'a> {
    events: &'a Events,
    folds: Vec<Fold>,
    goal: Goal<'a>,
    settings: Settings,
    candidates: Vec<Candidate>,
    runtime: &'a Runtime,
}

impl<'a> Contest<'a> {
    /// Runs `fit` on all rows and on each fold, each with its own state.
    fn run<S: Send, T: Send>(
        &self,
        states: &mut [S],
        epsilon: f64,
        fit: impl Fn(&Events, &Goal, &mut S) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let goal = self.goal.with_epsilon(epsilon);
        let lenient = Goal {
            limits: goal.limits.scaled(LENIENCY),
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

    fn each<T: Send>(&self, fit: impl Fn(&Events, &Goal) -> Result<T> + Sync) -> Result<Vec<T>> {
        self.run(
            &mut vec![(); self.folds.len() + 1],
            0.0,
            |events, goal, ()| fit(events, goal),
        )
    }

    /// Marks the fits of one candidate, and returns what came with the fit to all rows.
    fn enter<T>(
        &mut self,
        name: String,
        epsilon: f64,
        fits: Vec<Option<(Shape, T)>>,
    ) -> Result<Option<T>> {
        let (shapes, extras): (Vec<_>, Vec<_>) = fits.into_iter().map(Option::unzip).unzip();
        let Some(sums) = shapes[0].as_ref().map(|shape| self.events.tally(shape)) else {
            return Ok(None);
        };
        let Some(binned) = self.goal.binned(&sums) else {
            return Ok(None);
        };
        let value = self.goal.value_of(&binned.factor);
        if !value.is_finite() {
            return Ok(None);
        }
        let marks = self
            .runtime
            .map(self.folds.par_iter().zip(&shapes[1..]), |(fold, shape)| {
                fold.marks(shape.as_ref()?, &self.goal)
            })?;
        let noise = SamplingNoise::of(self.goal.basis, &sums, &binned);
        self.candidates.push(Candidate {
            name,
            epsilon,
            shapes,
            marks,
            value,
            noise,
            hardening_gap: None,
        });
        Ok(extras.into_iter().next().flatten())
    }

    /// The candidate that does best on held-out rows, among those that see the nuisances.
    fn best(&self, without: Option<usize>) -> Option<usize> {
        let interests = self.goal.interests();
        let standing = |candidate: &Candidate| {
            let worth = candidate.worth(without, interests);
            let unchecked = || candidate.value - candidate.risk(interests);
            (
                candidate.noise.is_resolved(),
                worth.is_some(),
                worth.unwrap_or_else(unchecked),
            )
        };
        let standings: Vec<_> = self.candidates.iter().map(standing).collect();
        let class = standings
            .iter()
            .map(|&(resolved, held, _)| (resolved, held))
            .max()?;
        // An earlier candidate is simpler, and wins a tie.
        Some(argmax(standings.iter().enumerate().map(
            |(place, &(resolved, held, worth))| {
                if (resolved, held) == class {
                    worth - 1e-9 * place as f64
                } else {
                    f64::NEG_INFINITY
                }
            },
        )))
    }

    /// Returns whether no other rule can do much better.
    fn intervals(&mut self) -> Result<bool> {
        let (bins, runtime, mut settled) = (self.settings.bins, self.runtime, false);
        for smooth in [true, false]
            .into_iter()
            .skip(usize::from(self.events.smooth.is_none()))
        {
            let fits =
                self.each(|events, goal| efficient_intervals(events, smooth, bins, goal, runtime))?;
            let name = if smooth {
                "intervals placed by the scores"
            } else {
                "intervals"
            };
            if let (Some(bound), Some(last)) =
                (self.enter(name.into(), 0.0, fits)?, self.candidates.last())
            {
                settled =
                    last.noise.is_resolved() && bound - last.value + last.noise.loss < NEAR_BOUND;
            }
        }
        Ok(settled)
    }

    /// Returns whether floors changed a rule.
    fn ladder(&mut self) -> Result<bool> {
        let (
            Settings {
                bins, seed, starts, ..
            },
            runtime,
        ) = (self.settings, self.runtime);
        let effort = Effort {
            seed,
            restart: 0,
            starts,
            max_scans: 12,
        };
        let mut ladders = self.each(|events, goal| Ladder::new(events, bins, goal, runtime))?;
        let rungs = match (
            self.goal.basis.model.nuisance.is_empty(),
            self.goal.is_crowded(bins),
        ) {
            (true, _) => &EPSILONS[..1],
            (false, true) => &EPSILONS[EPSILONS.len() - 2..],
            (false, false) => &EPSILONS[..],
        };
        let (mut bound, mut highest, mut falls) = (false, f64::NEG_INFINITY, 0);
        for &epsilon in rungs {
            let clear =
                |last: &Candidate| last.epsilon == 1.0 && last.noise.ratio > FAR_ABOVE_NOISE;
            if epsilon > SECOND_SEARCH && self.candidates.last().is_some_and(clear) {
                continue;
            }
            let fits = self.run(&mut ladders, epsilon, |events, goal, ladder| match ladder {
                Some(ladder) => ladder.step(events, bins, goal, effort, runtime),
                None => Ok(None),
            })?;
            let name = if rungs.len() == 1 {
                "nearest cell".into()
            } else {
                format!("nearest cell, epsilon {epsilon}")
            };
            if let (Some(changed), Some(last)) =
                (self.enter(name, epsilon, fits)?, self.candidates.last())
            {
                bound |= changed;
                let held = last.held_value().unwrap_or(last.value);
                (highest, falls) = (
                    highest.max(held),
                    if held > highest { 0 } else { falls + 1 },
                );
                if !last.noise.is_resolved() || falls == 3 {
                    break;
                }
            }
        }
        Ok(bound)
    }

    /// A soft fit from one of the candidates. Returns whether it gave a rule.
    fn soften(&mut self, start: usize, annealing: Annealing) -> Result<bool> {
        let Candidate {
            epsilon,
            shapes,
            name,
            ..
        } = &self.candidates[start];
        let (epsilon, name, runtime) = (*epsilon, format!("soft fit from {name}"), self.runtime);
        let fits = self.run(
            &mut shapes.clone(),
            epsilon,
            |events, goal, shape| match shape {
                Some(shape) => soft_cells(events, shape, goal, annealing, runtime),
                None => Ok(None),
            },
        )?;
        let (Some(soft), Some(last)) =
            (self.enter(name, epsilon, fits)?, self.candidates.last_mut())
        else {
            return Ok(false);
        };
        last.hardening_gap = Some(last.value - soft);
        Ok(true)
    }

    fn cut_variable(&mut self) -> Result<()> {
        let (bins, runtime) = (self.settings.bins, self.runtime);
        let work = self.goal.basis.sizes.len().pow(2) * (bins + self.goal.basis.sizes.len()) + 4096;
        let effort = line::Effort {
            grid: 192,
            trials: 200_000_000 / work,
        };
        let fits = self.each(|events, goal| {
            let line = Line::new(events, vec![1.0], bins);
            let effort = if std::ptr::eq(events, self.events) {
                effort
            } else {
                line::Effort {
                    grid: 0,
                    trials: effort.trials / 100,
                }
            };
            let places = line.cut(
                &events.terms,
                bins,
                goal,
                &unbinned_tilt(goal),
                effort,
                runtime,
            )?;
            Ok(places.map(|places| (line.shape(&places), ())))
        })?;
        self.enter("intervals".into(), 0.0, fits).map(drop)
    }

    fn fit_all(&mut self) -> Result<()> {
        let (Settings { bins, soft, .. }, runtime) = (self.settings, self.runtime);
        let (model, flat) = (&self.goal.basis.model, self.events.points.dimension() == 1);
        let near_bound = self.goal.interests() == 1 && self.intervals()?;
        let found = !self.candidates.is_empty();
        if found && self.settings.intervals_only {
            return Ok(());
        }
        let crowded = self.goal.is_crowded(bins);
        let settled = near_bound || flat || found && crowded;
        let bound = !settled && self.ladder()?;
        let blind = self
            .candidates
            .iter()
            .all(|candidate| !candidate.noise.is_resolved());
        if self.candidates.is_empty() || blind && !crowded {
            // Floors too tight for any nearest-cell rule: work outwards from intervals.
            let fits = self.each(|events, goal| {
                let line = Line::new(events, generic_direction(goal), bins);
                let Some(shape) = feasible_intervals(&line, events, bins, goal, runtime)? else {
                    return Ok(None);
                };
                let goal = goal.with_epsilon(1.0);
                let forms = goal.nearest(&events.tally(&shape));
                let settled = forms
                    .map(|forms| super::repair::settle(events, forms, &goal, runtime))
                    .transpose()?;
                Ok(Some((settled.flatten().map_or(shape, Shape::Cells), ())))
            })?;
            self.enter("cells grown from intervals".into(), 1.0, fits)?;
        }
        let Some(start) = self.best(None) else {
            return Ok(());
        };
        let (interests, own_derivatives) = (self.goal.interests(), self.events.smooth.is_some());
        let unlike_exchange =
            own_derivatives || bound || model.mc_uncertainty || self.events.is_signed();
        // Soft boundaries also follow the noise of a small table less than hard ones do.
        let noisy = self.candidates[start].risk(interests) > NOISY * interests as f64;
        let cheap = self.events.len() * bins * self.events.terms.dimension() <= CHEAP_SOFT_FIT;
        let may_help = own_derivatives || !settled && (unlike_exchange || noisy);
        let is_needed = interests > 1 && unlike_exchange;
        let helps =
            (cheap && may_help || is_needed) && !flat && (2..=MOST_SOFT_BINS).contains(&bins);
        if let Some(annealing) = soft {
            if self.soften(start, annealing)? {
                self.candidates.drain(..self.candidates.len() - 1);
            }
        } else if helps {
            self.soften(start, Annealing::POLISH)?;
        }
        Ok(())
    }

    /// Each fold judges the candidate that the other folds choose, so choosing flatters nothing.
    fn optimism(&self, chosen: usize) -> Vec<f64> {
        let gap = |fold: usize| {
            let held = self.candidates[self.best(Some(fold))?].marks[fold]?.held;
            Some((self.candidates[chosen].marks[fold]?.train - held) / self.goal.interests() as f64)
        };
        (0..self.folds.len()).filter_map(gap).collect()
    }
}

pub fn choose(
    events: &Events,
    basis: &Basis,
    settings: Settings,
    runtime: &Runtime,
) -> Result<Choice> {
    let Settings { bins, along, .. } = settings;
    let fewest = fewest_bins(basis);
    let too_few = || {
        format!(
            "n_bins is {bins}, and no rule with so few bins tells the parameters apart: it must be {} or more{}; \
             raise it, or constrain parameters with a prior",
            fewest.max(bins + 1),
            if fewest > basis.model.titles.len() {
                " (d + 1, since the scores are centred)"
            } else {
                ""
            }
        )
    };
    require!(
        bins >= fewest || !basis.model.nuisance.is_empty(),
        "{}",
        too_few()
    );
    let mut goal = Goal {
        basis,
        limits: Limits::default(),
        epsilon: 0.0,
    };
    let line = Line::new(
        events,
        if along {
            vec![1.0]
        } else {
            generic_direction(&goal)
        },
        bins,
    );
    let limits = feasible_limits(&line, events, basis, &settings, runtime)?;
    goal.limits = limits;
    if !settings.whole && feasible_intervals(&line, events, bins, &goal, runtime)?.is_none() {
        goal.limits = limits.scaled(LENIENCY);
    }
    let folds = if settings.validate {
        Fold::split(events, settings.seed, runtime)?
    } else {
        vec![]
    };
    let mut contest = Contest {
        events,
        folds,
        goal,
        settings,
        candidates: vec![],
        runtime,
    };
    if along {
        contest.cut_variable()?
    } else {
        contest.fit_all()?
    }
    let chosen = contest.best(None);
    let Some((chosen, shape)) =
        chosen.and_then(|chosen| Some((chosen, contest.candidates[chosen].shapes[0].clone()?)))
    else {
        return Err(Error::Refused(too_few()));
    };
    let grid = (!settings.whole).then(|| {
        let line = match &shape {
            Shape::Intervals { direction, .. } => &Line::new(events, direction.clone(), bins),
            Shape::Cells(_) => &line,
        };
        let mut places = line.grid(GRID.max(2 * bins), bins, &limits);
        places.extend(line.places_of(&shape));
        line.shape(&sorted_set(places))
    });
    Ok(Choice {
        shape: shape.clone().reordered(&goal.order(&events.tally(&shape))),
        limits,
        grid,
        optimism: contest.optimism(chosen),
        candidates: contest.candidates,
        chosen,
        crowded: goal.is_crowded(bins),
    })
}
