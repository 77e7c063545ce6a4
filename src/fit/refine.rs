//! Bringing a rule from the draw to the whole table, one pass at a time.

use std::sync::Arc;

use super::contest::{Appraisal, Choice};
use super::drawn::StandIn;
use super::feasible::{conceding_limits, unmet};
use super::frame::Frame;
use super::repair::repair;
use super::settings::{OPTIONS, Settings};
use super::shape::{Shape, blend};
use crate::error::{Error, Result};
use crate::linalg::{Affine, add_scaled, dot, scale};
use crate::objective::Goal;
use crate::runtime::Runtime;
use crate::solvers::edges::{Cuts, cuts_at, unbinned_tilt};
use crate::solvers::events::Events;
use crate::sums::BinSums;
use crate::table::Basis;

/// A rule with its sums on all rows.
pub struct Found {
    pub shape: Shape,
    pub sums: BinSums,
    pub choice: Arc<Choice>,
    pub appraisal: Appraisal,
}

impl Found {
    fn new(
        shape: Shape,
        sums: BinSums,
        choice: Arc<Choice>,
        draw: &StandIn,
        basis: &Basis,
    ) -> Self {
        let appraisal = Appraisal::of(&shape, Some(&sums), draw, &Goal::plain(basis));
        Self {
            shape,
            sums,
            choice,
            appraisal: appraisal.unwrap_or(Appraisal::BLIND),
        }
    }
}

/// Cuts a fine histogram of all rows, and turns it towards the efficient score.
pub struct Turning {
    pub grid: Shape,
    pub tried: Vec<Found>,
    choice: Arc<Choice>,
    turns: usize,
    /// The least that a better rule than one of those tried might gain.
    doubt: f64,
}

impl Turning {
    /// A single turn only places the edges, for a rule that has won already.
    pub fn new(choice: Choice, turns: usize) -> Self {
        Self {
            grid: choice.grid.clone().expect("a part of a table has a grid"),
            tried: vec![],
            doubt: if turns == 1 || choice.crowded {
                0.0
            } else {
                f64::INFINITY
            },
            choice: Arc::new(choice),
            turns,
        }
    }

    pub fn is_settled(&self) -> bool {
        self.doubt < OPTIONS.near_bound
    }

    /// Takes the sums of the grid, and says whether a turned one is worth a pass.
    pub fn absorb(
        &mut self,
        small: &BinSums,
        draw: &StandIn,
        frame: &Frame,
        settings: &Settings,
        runtime: &Runtime,
    ) -> Result<bool> {
        let small = draw.completed(&self.grid, small.clone());
        let found = match self.cut(&small, draw, frame, settings, runtime) {
            Err(Error::Refused(_)) if !self.tried.is_empty() => return Ok(false),
            found => found?,
        };
        let (resolved, loss) = (found.appraisal.is_resolved(), found.appraisal.noise_loss);
        let turned = (self.turns > 1).then(|| turn(&self.grid, &found.sums, &frame.basis));
        self.tried.push(found);
        let Some((gap, grid)) = turned.flatten() else {
            return Ok(false);
        };
        if resolved {
            self.doubt = self.doubt.min(gap + loss);
        }
        self.grid = grid;
        Ok(self.tried.len() < self.turns
            && gap > OPTIONS.worth_a_pass
            && (resolved || self.choice.crowded))
    }

    /// The best intervals made of the grid's small ones.
    fn cut(
        &self,
        small: &BinSums,
        draw: &StandIn,
        frame: &Frame,
        settings: &Settings,
        runtime: &Runtime,
    ) -> Result<Found> {
        let Shape::Intervals { direction, edges } = &self.grid else {
            unreachable!("a grid is made of intervals");
        };
        let (basis, mut goal) = (&frame.basis, Goal::plain(&frame.basis));
        let tilt = unbinned_tilt(&goal);
        let lower = conceding_limits(&small.joined(&[]), frame, settings);
        for limits in [self.choice.limits].into_iter().chain(lower) {
            goal.limits = limits;
            if let Some((cuts, _)) =
                Cuts::best(small, settings.bins, &goal, &tilt, None, 64, runtime)?
            {
                let edges = cuts.at.iter().map(|&cut| edges[cut - 1]).collect();
                let shape = Shape::Intervals {
                    direction: direction.clone(),
                    edges,
                };
                return Ok(Found::new(
                    shape,
                    small.joined(&cuts.at),
                    self.choice.clone(),
                    draw,
                    basis,
                ));
            }
        }
        let met = |bins| Ok(cuts_at(small, bins, &goal, &tilt, runtime)?.is_some());
        Err(unmet(frame, settings, met))
    }
}

/// For one parameter of interest: how far, in nats, these bins fall short of what they would keep
/// if their direction were their own efficient score, and the grid turned to close that gap.
///
/// This is a Newton step on the tilted bound, whose curvature is about the unbinned information.
fn turn(grid: &Shape, sums: &BinSums, basis: &Basis) -> Option<(f64, Shape)> {
    let Shape::Intervals {
        mut direction,
        edges,
    } = grid.clone()
    else {
        return None;
    };
    let (layout, factor) = (&basis.layout, Goal::plain(basis).binned(sums)?.factor);
    let (first, information) = (layout.first_interest, factor.lower.transposed().gram());
    let slope = |column: &Option<usize>| column.map_or(0.0, |column| direction[column]);
    let mut mixture: Vec<f64> = layout.columns.iter().map(slope).collect();
    if basis.model.fixed_total {
        mixture[0] = -dot(&information[0], &mixture) / information[0][0];
    }
    let pull = information.apply(&mixture);
    let gap = (dot(&mixture, &pull) / (mixture[first] * factor.pivot(first)).powi(2)).ln();
    for axis in basis.unbinned.inverse.rows().take(first) {
        add_scaled(&mut mixture, -dot(axis, &pull), axis);
    }
    for (parameter, column) in layout.named() {
        direction[column] = mixture[parameter];
    }
    Some((gap, Shape::Intervals { direction, edges }))
}

/// Moves cells towards the nearest-cell rule of their sums on all rows, and up to the floors.
pub struct Refining {
    pub proposals: Vec<Shape>,
    choice: Choice,
    /// The best cells so far and their sums, with their value if they meet the floors.
    best: Option<(Shape, BinSums, Option<f64>)>,
}

impl Refining {
    pub fn new(choice: Choice) -> Self {
        Self {
            proposals: vec![choice.shape.clone()],
            choice,
            best: None,
        }
    }

    /// Takes the sums of the proposals, and says whether there are new ones.
    pub fn absorb(
        &mut self,
        tallied: &[BinSums],
        last: bool,
        draw: &StandIn,
        basis: &Basis,
        runtime: &Runtime,
    ) -> Result<bool> {
        let goal = Goal {
            basis,
            limits: self.choice.limits,
            epsilon: self.choice.epsilon,
        };
        let before = self.value();
        for (shape, sums) in std::mem::take(&mut self.proposals).into_iter().zip(tallied) {
            let sums = draw.completed(&shape, sums.clone());
            let value = goal
                .limits
                .admit_all(&sums)
                .then(|| goal.value(&sums) / goal.interests() as f64);
            if self.value().is_none() || value > self.value() {
                self.best = Some((shape, sums, value));
            }
        }
        let stalled =
            before.is_some_and(|before| self.value() < Some(before + OPTIONS.worth_a_pass));
        if let Some((shape, sums, _)) = self.best.as_ref().filter(|_| !last && !stalled) {
            self.proposals = propose(&draw.events, shape, sums, &goal, runtime)?;
        }
        Ok(!self.proposals.is_empty())
    }

    fn value(&self) -> Option<f64> {
        self.best.as_ref().and_then(|&(.., value)| value)
    }

    /// The best cells that met the floors on all rows, if any did.
    pub fn found(&self, draw: &StandIn, basis: &Basis) -> Option<Found> {
        let (shape, sums, value) = self.best.clone()?;
        value.map(|_| Found::new(shape, sums, Arc::new(self.choice.clone()), draw, basis))
    }

    /// For cells that have to give way to intervals of the grid.
    pub fn fall_back(self) -> Turning {
        let choice = Choice {
            method: "intervals".into(),
            hardening_gap: None,
            ..self.choice
        };
        Turning::new(choice, 1)
    }
}

/// A step towards the nearest-cell rule of `sums`, or, if those fall short of the floors, repairs
/// with growing margins.
fn propose(
    events: &Events,
    shape: &Shape,
    sums: &BinSums,
    goal: &Goal,
    runtime: &Runtime,
) -> Result<Vec<Shape>> {
    let (forms, drawn) = (shape.forms(), events.tally(shape));
    let correction = sums.clone().plus(-1.0, &drawn);
    let repaired = |proposals: Vec<(Affine, f64)>| -> Result<Vec<Shape>> {
        let repair = |(forms, margin)| {
            repair(
                events,
                forms,
                &goal.limits.scaled(margin),
                Some(&correction),
                runtime,
            )
        };
        let found: Vec<_> = runtime
            .map(proposals, repair)?
            .into_iter()
            .collect::<Result<_>>()?;
        Ok(found.into_iter().flatten().map(Shape::Cells).collect())
    };
    let Some(target) = goal.nearest(sums).filter(|_| goal.limits.admit_all(sums)) else {
        return repaired(OPTIONS.margins.map(|margin| (forms.clone(), margin)).into());
    };
    let target = matched(target, &forms, &drawn);
    // Cells that barely see a nuisance overreact to a change in its regression.
    let step = if goal.epsilon > 0.0 {
        (10.0 * goal.epsilon).clamp(0.05, 1.0)
    } else {
        1.0
    };
    let steps = [step, step / 4.0].map(|step| (blend(&forms, &target, step), OPTIONS.margins[1]));
    // The draw cannot tell what a step gains, but it can tell one that overshoots.
    let least = goal.value(sums) - OPTIONS.overshoot * goal.interests() as f64;
    let is_safe = |shape: &Shape| goal.value(&events.tally(shape).merged(&correction)) > least;
    Ok(repaired(steps.into())?
        .into_iter()
        .find(is_safe)
        .into_iter()
        .collect())
}

/// `target` at the scale of `forms`. A rule is the same at any scale, but a blend is not.
fn matched(mut target: Affine, forms: &Affine, sums: &BinSums) -> Affine {
    let size = |forms: &Affine| {
        (0..sums.bins())
            .map(|bin| dot(&forms.matrix[bin], sums.moment(bin)))
            .sum::<f64>()
    };
    let ratio = size(forms) / size(&target);
    if ratio.is_normal() && ratio > 0.0 {
        scale(target.matrix.entries_mut(), ratio);
        scale(&mut target.offset, ratio);
    }
    target
}
