//! Which kinds of rule enter the contest, and when.

use super::cells::{Continuation, soft_cells};
use super::contest::{Candidate, Choice, Contest};
use super::drawn::StandIn;
use super::feasible::{feasible_intervals, feasible_limits, require_enough_bins};
use super::folds::Fold;
use super::line::{CutEffort, Line, efficient_intervals, sorted_set};
use super::pass::Frame;
use super::repair::settle;
use super::settings::{OPTIONS, Settings};
use super::shape::Shape;
use crate::error::Result;
use crate::objective::Goal;
use crate::runtime::Runtime;
use crate::solvers::edges::unbinned_tilt;
use crate::solvers::soft::Annealing;

#[derive(Clone, Copy, PartialEq)]
pub enum Field {
    /// Only intervals of the efficient score.
    Intervals,
    All,
}

/// The best rule of the field on the draw, if any tells the parameters apart.
pub fn choose(
    draw: &StandIn,
    frame: &Frame,
    settings: &Settings,
    field: Field,
    runtime: &Runtime,
) -> Result<Option<Choice>> {
    require_enough_bins(draw, frame, settings)?;
    let (events, bins, mut goal) = (&draw.events, settings.bins, Goal::plain(&frame.basis));
    let line = if settings.along {
        Line::new(events, vec![1.0], bins)
    } else {
        Line::generic(events, &goal, bins)
    };
    let limits = feasible_limits(&line, draw, frame, settings, runtime)?;
    goal.limits = limits;
    if !draw.whole && feasible_intervals(&line, events, bins, &goal, runtime)?.is_none() {
        goal.limits = limits.scaled(OPTIONS.leniency);
    }
    let folds = if settings.sampled {
        Fold::split(draw, settings.seed, runtime)?
    } else {
        vec![]
    };
    let mut contest = Contest {
        events,
        folds,
        goal,
        candidates: vec![],
        runtime,
    };
    let crowded = !settings.along && goal.is_crowded(bins);
    match field {
        _ if settings.along => contest.cut_variable(bins)?,
        Field::Intervals => _ = contest.intervals(bins)?,
        Field::All => contest.every_kind(settings, crowded)?,
    }
    let Some(mut choice) = contest.winner(limits, crowded) else {
        return Ok(None);
    };
    choice.grid = (!draw.whole).then(|| {
        let line = match &choice.shape {
            Shape::Intervals { direction, .. } if !settings.along => {
                &Line::new(events, direction.clone(), bins)
            }
            _ => &line,
        };
        let mut places = line.grid((8 * bins).clamp(512, 2048.max(2 * bins)), bins, &limits);
        places.extend(line.places_of(&choice.shape));
        line.shape(&sorted_set(places))
    });
    Ok(Some(choice))
}

impl Contest<'_> {
    fn every_kind(&mut self, settings: &Settings, crowded: bool) -> Result<()> {
        let (events, bins, interests) = (self.events, settings.bins, self.goal.interests());
        let flat = events.points.dimension() == 1;
        let near_bound = interests == 1 && self.intervals(bins)?;
        let settled = near_bound || flat || crowded && !self.candidates.is_empty();
        let floors_bit = !settled && self.nearest_cells(settings, crowded)?;
        let blind = self
            .candidates
            .iter()
            .all(|candidate| !candidate.noise.is_resolved());
        if self.candidates.is_empty() || blind && !crowded {
            self.cells_from_intervals(bins)?;
        }
        let Some(start) = self.best(None) else {
            return Ok(());
        };
        if let Some(annealing) = settings.soft {
            if self.soften(start, annealing)? {
                self.candidates.drain(..self.candidates.len() - 1);
            }
            return Ok(());
        }

        let own_derivatives = events.smooth.is_some();
        let unlike_exchange = own_derivatives
            || floors_bit
            || self.goal.basis.model.mc_uncertainty
            || events.is_signed();
        // Soft boundaries also follow the noise of a small table less than hard ones do.
        let noisy = self.candidates[start].risk(interests) > OPTIONS.noisy * interests as f64;
        let cheap = events.len() * bins * events.terms.dimension() <= OPTIONS.cheap_soft_fit;
        let may_help = own_derivatives || !settled && (unlike_exchange || noisy);
        let is_needed = interests > 1 && unlike_exchange;
        if (cheap && may_help || is_needed) && !flat && (2..=OPTIONS.most_soft_bins).contains(&bins)
        {
            self.soften(start, Annealing::POLISH)?;
        }
        Ok(())
    }

    /// Returns whether no other rule can do much better.
    fn intervals(&mut self, bins: usize) -> Result<bool> {
        let (runtime, mut settled) = (self.runtime, false);
        let kinds = [
            ("intervals placed by the scores", true),
            ("intervals", false),
        ];
        for &(name, smooth) in &kinds[usize::from(self.events.smooth.is_none())..] {
            let fits =
                self.each(|events, goal| efficient_intervals(events, smooth, bins, goal, runtime))?;
            if let Some((Candidate { value, noise, .. }, bound)) = self.enter(name, 0.0, fits)? {
                settled = noise.is_resolved() && bound - *value + noise.loss < OPTIONS.near_bound;
            }
        }
        Ok(settled)
    }

    /// One candidate for each ε, until they go blind or keep getting worse. Returns whether floors
    /// changed any.
    fn nearest_cells(&mut self, settings: &Settings, crowded: bool) -> Result<bool> {
        let (runtime, all) = (self.runtime, &OPTIONS.epsilons);
        let epsilons = match (self.goal.basis.model.nuisance.is_empty(), crowded) {
            (true, _) => &all[..1],
            (false, true) => &all[all.len() - 2..],
            (false, false) => &all[..],
        };
        let mut paths =
            self.each(|events, goal| Continuation::new(events, settings.bins, goal, runtime))?;
        let (mut floors_bit, mut clear, mut highest, mut falls) =
            (false, false, f64::NEG_INFINITY, 0);
        for &epsilon in epsilons {
            if clear && epsilon > OPTIONS.second_search {
                continue;
            }
            let fits = self.run(&mut paths, epsilon, |events, goal, path| match path {
                Some(path) => path.step(events, settings, goal, runtime),
                None => Ok(None),
            })?;
            let name = match epsilons.len() {
                1 => "nearest cell".into(),
                _ => format!("nearest cell, epsilon {epsilon}"),
            };
            if let Some((last, changed)) = self.enter(name, epsilon, fits)? {
                floors_bit |= changed;
                clear = epsilon == 1.0 && last.noise.ratio > OPTIONS.far_above_noise;
                let held = last.mean_values(None).map_or(last.value, |mean| mean.held);
                falls = if held > highest { 0 } else { falls + 1 };
                highest = highest.max(held);
                if !last.noise.is_resolved() || falls == 3 {
                    break;
                }
            }
        }
        Ok(floors_bit)
    }

    /// For floors too tight for any nearest-cell rule: work outwards from intervals.
    fn cells_from_intervals(&mut self, bins: usize) -> Result<()> {
        let runtime = self.runtime;
        let fits = self.each(|events, goal| {
            let line = Line::generic(events, goal, bins);
            let Some(shape) = feasible_intervals(&line, events, bins, goal, runtime)? else {
                return Ok(None);
            };
            let goal = goal.with_epsilon(1.0);
            let forms = goal.nearest(&events.tally(&shape));
            let settled = forms
                .map(|forms| settle(events, forms, &goal, runtime))
                .transpose()?;
            Ok(Some((settled.flatten().map_or(shape, Shape::Cells), ())))
        })?;
        self.enter("cells grown from intervals", 1.0, fits)
            .map(drop)
    }

    /// A soft fit from one of the candidates. Returns whether it gave a rule.
    fn soften(&mut self, start: usize, annealing: Annealing) -> Result<bool> {
        let (start, runtime) = (&self.candidates[start], self.runtime);
        let (epsilon, name) = (start.epsilon, format!("soft fit from {}", start.name));
        let fits = self.run(
            &mut start.shapes.clone(),
            epsilon,
            |events, goal, shape| match shape {
                Some(shape) => soft_cells(events, shape, goal, annealing, runtime),
                None => Ok(None),
            },
        )?;
        let entered = self.enter(name, epsilon, fits)?;
        Ok(entered
            .map(|(last, soft)| last.hardening_gap = Some(last.value - soft))
            .is_some())
    }

    /// Only the fit to all rows is cut with care: the folds need not be exact to show its optimism.
    fn cut_variable(&mut self, bins: usize) -> Result<()> {
        let (runtime, parameters) = (self.runtime, self.goal.basis.sizes.len());
        let careful = CutEffort::careful(parameters, bins);
        let mut efforts = vec![
            CutEffort {
                grid: 0,
                trials: careful.trials / 100
            };
            self.folds.len() + 1
        ];
        efforts[0] = careful;
        let fits = self.run(&mut efforts, 0.0, |events, goal, &mut effort| {
            let line = Line::new(events, vec![1.0], bins);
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
        self.enter("intervals", 0.0, fits).map(drop)
    }
}
