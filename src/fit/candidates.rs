//! Which kinds of rule enter the contest, and when.

use super::cells::{Continuation, soft_cells};
use super::contest::{Choice, Contest};
use super::drawn::StandIn;
use super::feasible::{feasible_intervals, feasible_limits, require_enough_bins};
use super::frame::Frame;
use super::line::{CutEffort, Line, efficient_intervals, sorted_set};
use super::repair::settle;
use super::settings::{OPTIONS, Settings};
use super::shape::Shape;
use crate::error::Result;
use crate::objective::Goal;
use crate::runtime::Runtime;
use crate::solvers::edges::unbinned_tilt;
use crate::solvers::events::Events;
use crate::solvers::soft::Annealing;

#[derive(Clone, Copy, PartialEq)]
pub enum Field {
    /// Only intervals of the efficient score.
    Intervals,
    /// The rest, once intervals have had their turn.
    Cells,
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
    let (events, bins, mut goal) = (draw.tempered(), settings.bins, Goal::plain(&frame.basis));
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
    let mut contest = Contest {
        draw,
        goal,
        candidates: vec![],
        runtime,
    };
    let crowded = !settings.along && goal.is_crowded(bins);
    match field {
        _ if settings.along => contest.cut_variable(bins)?,
        Field::Intervals => _ = contest.intervals(bins, frame.basis.prior_root.height() > 0)?,
        _ => contest.every_kind(field, settings, crowded)?,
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
    fn every_kind(&mut self, field: Field, settings: &Settings, crowded: bool) -> Result<()> {
        let (events, bins, interests) =
            (self.draw.tempered(), settings.bins, self.goal.interests());
        let flat = events.points.dimension() == 1;
        let near_bound = interests == 1 && field == Field::All && self.intervals(bins, crowded)?;
        let settled = near_bound || (flat || crowded) && !self.candidates.is_empty();
        let floors_bit = !settled && self.nearest_cells(settings, crowded)?;
        let blind = self
            .candidates
            .iter()
            .all(|candidate| !candidate.appraisal.is_resolved());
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
        let noisy = self.candidates[start].risk() > OPTIONS.noisy;
        let cheap = events.len() * bins * events.terms.dimension() <= OPTIONS.cheap_soft_fit;
        let may_help = own_derivatives || !settled && (unlike_exchange || noisy);
        let is_needed = interests > 1 && unlike_exchange;
        if (cheap && may_help || is_needed) && !flat && (2..=OPTIONS.most_soft_bins).contains(&bins)
        {
            self.soften(start, Annealing::POLISH)?;
        }
        Ok(())
    }

    /// Returns whether no other rule can do much better. Intervals that are blind to a nuisance are
    /// not worth validating, unless they `must_do`.
    fn intervals(&mut self, bins: usize, must_do: bool) -> Result<bool> {
        let (events, runtime, mut settled) = (self.draw.tempered(), self.runtime, false);
        let kinds = [
            ("intervals placed by the scores", true),
            ("intervals", false),
        ];
        for &(name, smooth) in &kinds[usize::from(events.smooth.is_none())..] {
            let fit = |events: &Events, goal: &Goal| {
                efficient_intervals(events, smooth, bins, goal, runtime)
            };
            let Some((shape, gap)) = fit(events, &self.goal)? else {
                continue;
            };
            let Some(entered) = self.enter(name, 0.0, shape) else {
                continue;
            };
            let appraisal = self.candidates[entered].appraisal;
            settled |= appraisal.is_resolved() && gap + appraisal.noise_loss < OPTIONS.near_bound;
            if appraisal.is_resolved() || must_do {
                self.candidates[entered].folds = self.cross_validate(0.0, |_, events, goal| {
                    Ok(fit(events, goal)?.map(|(shape, _)| shape))
                })?;
            }
        }
        Ok(settled)
    }

    /// Searches at one ε, and follows the cells down the scale, or else up it, while their merit
    /// rises. Only the best are validated. Returns whether floors changed them.
    fn nearest_cells(&mut self, settings: &Settings, crowded: bool) -> Result<bool> {
        let (events, runtime, all) = (self.draw.tempered(), self.runtime, &OPTIONS.epsilons);
        let scale = match (self.goal.basis.model.nuisance.is_empty(), crowded) {
            (true, _) => &all[..1],
            (false, true) => &all[all.len() - 2..],
            (false, false) => &all[..],
        };
        let first = scale
            .iter()
            .position(|&epsilon| epsilon == OPTIONS.first_epsilon)
            .unwrap_or(0);
        let Some(path) = Continuation::new(events, settings.bins, &self.goal, runtime)? else {
            return Ok(false);
        };
        let Some(searched) = path.search(scale[first], settings, runtime)? else {
            return Ok(false);
        };
        let upwards: Vec<f64> = scale[..=first].iter().rev().copied().collect();
        // The best candidate so far, the steps that led to it, and whether floors changed it.
        let mut best: Option<(usize, &[f64], bool)> = None;
        for (way, skipped) in [(&scale[first..], 0), (&upwards, 1)] {
            let mut fit = searched.clone();
            for (step, &epsilon) in way.iter().enumerate().skip(skipped) {
                if step > 0 {
                    fit = path.follow(fit, epsilon, settings, runtime)?;
                }
                let Some((shape, changed)) =
                    path.rule(&fit, events, &self.goal.with_epsilon(epsilon), runtime)?
                else {
                    continue;
                };
                let name = match scale.len() {
                    1 => "nearest cell".into(),
                    _ => format!("nearest cell, epsilon {epsilon}"),
                };
                let Some(entered) = self.enter(name, epsilon, shape) else {
                    continue;
                };
                let appraisal = |number: usize| self.candidates[number].appraisal;
                let (now, before) = (appraisal(entered), best.map(|(best, ..)| appraisal(best)));
                let rises = before.is_none_or(|before| now.merit() > before.merit());
                if rises {
                    best = Some((entered, &way[..=step], changed));
                }
                let goes_on = match skipped {
                    0 => {
                        now.is_resolved()
                            && rises
                            && before.is_none_or(|before| now.promises_more_than(&before))
                    }
                    // Only a larger ε can cure blind cells.
                    _ => rises || !now.is_resolved(),
                };
                if !goes_on {
                    break;
                }
            }
            if best.is_some_and(|(_, steps, _)| steps.len() > 1) {
                break;
            }
        }
        let Some((best, steps, changed)) = best else {
            return Ok(false);
        };
        self.candidates[best].folds =
            self.cross_validate(self.candidates[best].epsilon, |_, events, goal| {
                let Some(path) = Continuation::new(events, settings.bins, goal, runtime)? else {
                    return Ok(None);
                };
                let Some(mut fit) = path.search(steps[0], settings, runtime)? else {
                    return Ok(None);
                };
                for &epsilon in &steps[1..] {
                    fit = path.follow(fit, epsilon, settings, runtime)?;
                }
                Ok(path
                    .rule(&fit, events, goal, runtime)?
                    .map(|(shape, _)| shape))
            })?;
        Ok(changed)
    }

    /// For floors too tight for any nearest-cell rule: work outwards from intervals.
    fn cells_from_intervals(&mut self, bins: usize) -> Result<()> {
        let runtime = self.runtime;
        self.enter_validated("cells grown from intervals", 1.0, |_, events, goal| {
            let line = Line::generic(events, goal, bins);
            let Some(shape) =
                feasible_intervals(&line, events, bins, &goal.with_epsilon(0.0), runtime)?
            else {
                return Ok(None);
            };
            let forms = goal.nearest(&events.tally(&shape));
            let settled = forms
                .map(|forms| settle(events, forms, goal, runtime))
                .transpose()?;
            Ok(Some(settled.flatten().map_or(shape, Shape::Cells)))
        })
    }

    /// Only the fit to all rows is cut with care: the folds need not be exact to show its optimism.
    fn cut_variable(&mut self, bins: usize) -> Result<()> {
        let (runtime, careful) = (
            self.runtime,
            CutEffort::careful(self.goal.basis.sizes.len(), bins),
        );
        self.enter_validated("intervals", 0.0, |is_fold, events, goal| {
            let effort = if is_fold {
                CutEffort {
                    grid: 0,
                    trials: careful.trials / 100,
                }
            } else {
                careful
            };
            let line = Line::new(events, vec![1.0], bins);
            let places = line.cut(
                &events.terms,
                bins,
                goal,
                &unbinned_tilt(goal),
                effort,
                runtime,
            )?;
            Ok(places.map(|places| line.shape(&places)))
        })
    }

    /// Fits a candidate to all rows and, at the same time, to each fold.
    fn enter_validated(
        &mut self,
        name: &str,
        epsilon: f64,
        fit: impl Fn(bool, &Events, &Goal) -> Result<Option<Shape>> + Sync,
    ) -> Result<()> {
        let (shape, folds) = rayon::join(
            || {
                fit(
                    false,
                    self.draw.tempered(),
                    &self.goal.with_epsilon(epsilon),
                )
            },
            || self.cross_validate(epsilon, |_, events, goal| fit(true, events, goal)),
        );
        if let Some(entered) = shape?.and_then(|shape| self.enter(name, epsilon, shape)) {
            self.candidates[entered].folds = folds?;
        }
        Ok(())
    }

    /// A soft fit from one of the candidates. Returns whether it gave a rule.
    fn soften(&mut self, start: usize, annealing: Annealing) -> Result<bool> {
        let (start, events, runtime) =
            (&self.candidates[start], self.draw.tempered(), self.runtime);
        let (epsilon, name) = (start.epsilon, format!("soft fit from {}", start.name));
        let (whole, folds) = rayon::join(
            || {
                soft_cells(
                    events,
                    &start.shape,
                    &self.goal.with_epsilon(epsilon),
                    annealing,
                    runtime,
                )
            },
            || {
                self.cross_validate(epsilon, |fold, events, goal| match start.folds.get(fold) {
                    Some(Some((shape, _))) => {
                        Ok(soft_cells(events, shape, goal, annealing, runtime)?
                            .map(|(shape, _)| shape))
                    }
                    _ => Ok(None),
                })
            },
        );
        let Some((shape, soft)) = whole? else {
            return Ok(false);
        };
        let hard = self.goal.value(&events.tally(&shape));
        let Some(entered) = self.enter(name, epsilon, shape) else {
            return Ok(false);
        };
        self.candidates[entered].folds = folds?;
        self.candidates[entered].hardening_gap = Some(hard - soft);
        Ok(true)
    }
}
