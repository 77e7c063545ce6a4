//! Bringing a rule from the draw to the whole table, whose sums a pass has just given.

use super::feasible::{most_bins, unmet};
use super::repair::repair;
use super::shape::blend;
use super::{Events, Settings, Shape};
use crate::error::Result;
use crate::linalg::{Affine, dot};
use crate::objective::Goal;
use crate::runtime::Runtime;
use crate::solvers::edges::{Cuts, cuts_at, unbinned_tilt};
use crate::sums::BinSums;

/// Proposals aim this far above the floors, since the draw only estimates the rows that move.
const MARGINS: [f64; 3] = [1.003, 1.02, 1.12];
/// A step that loses this much on the draw, in nats, is too long.
const OVERSHOOT: f64 = 1e-3;

/// Rules for the next pass to measure: a step towards the nearest-cell rule of `sums`, or, if
/// those fall short of the floors, repairs with growing margins.
pub fn refine(
    events: &Events,
    shape: &Shape,
    sums: &BinSums,
    goal: &Goal,
    step: f64,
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
        return repaired(MARGINS.map(|margin| (forms.clone(), margin)).into());
    };
    let target = matched(target, &forms, &drawn);
    let steps = repaired(
        [step, step / 4.0]
            .map(|step| (blend(&forms, &target, step), MARGINS[1]))
            .into(),
    )?;
    // The draw cannot tell what a step gains, but it can tell one that overshoots.
    let least = goal.value(sums) - OVERSHOOT * goal.interests() as f64;
    let is_safe = |shape: &Shape| goal.value(&events.tally(shape).merged(&correction)) > least;
    Ok(steps.into_iter().find(is_safe).into_iter().collect())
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
        crate::linalg::scale(target.matrix.entries_mut(), ratio);
        crate::linalg::scale(&mut target.offset, ratio);
    }
    target
}

/// The best intervals made of the small ones of `grid`, and their sums. Default floors that the
/// table cannot meet give way; the caller's own are refused.
pub fn cut_grid(
    grid: &Shape,
    small: &BinSums,
    goal: &Goal,
    settings: &Settings,
    runtime: &Runtime,
) -> Result<(Shape, BinSums)> {
    let Shape::Intervals { direction, edges } = grid else {
        return Err(unmet(settings, 0));
    };
    let (basis, bins, whole) = (goal.basis, settings.bins, small.joined(&[]));
    let weight_scale = basis.layout.units.weight_scale;
    let limits = |defaults| {
        settings
            .floors
            .limits(&whole.0[0], settings.marked, bins, weight_scale, defaults)
    };
    let tilt = unbinned_tilt(goal);
    for limits in [goal.limits, limits(0.5), limits(0.1), limits(0.0)] {
        let goal = Goal {
            basis,
            limits,
            epsilon: 0.0,
        };
        if let Some((cuts, _)) = Cuts::best(small, bins, &goal, &tilt, None, 64, runtime)? {
            let edges = cuts.at.iter().map(|&cut| edges[cut - 1]).collect();
            return Ok((
                Shape::Intervals {
                    direction: direction.clone(),
                    edges,
                },
                small.joined(&cuts.at),
            ));
        }
    }
    let goal = Goal {
        basis,
        limits: limits(0.0),
        epsilon: 0.0,
    };
    let met = |bins| Ok(cuts_at(small, bins, &goal, &tilt, runtime)?.is_some());
    Err(unmet(settings, most_bins(bins, met)?))
}

/// For one parameter of interest: how far, in nats, these bins fall short of what they would keep
/// if their direction were their own efficient score, and the grid turned to close that gap.
///
/// This is a Newton step on the tilted bound, whose curvature is about the unbinned information.
pub fn turn_grid(grid: &Shape, sums: &BinSums, goal: &Goal) -> Option<(f64, Shape)> {
    let (Shape::Intervals { direction, edges }, basis) = (grid, goal.basis) else {
        return None;
    };
    let (layout, factor) = (&basis.layout, goal.binned(sums)?.factor);
    let (first, information) = (layout.first_interest, factor.lower.transposed().gram());
    let mut mixture: Vec<f64> = layout
        .columns
        .iter()
        .map(|column| column.map_or(0.0, |column| direction[column]))
        .collect();
    if basis.model.fixed_total {
        mixture[0] = -dot(&information[0], &mixture) / information[0][0];
    }
    let pull = information.apply(&mixture);
    let gap = (dot(&mixture, &pull) / (mixture[first] * factor.pivot(first)).powi(2)).ln();
    for axis in basis.unbinned.inverse.rows().take(first) {
        crate::linalg::add_scaled(&mut mixture, -dot(axis, &pull), axis);
    }
    let mut direction = direction.clone();
    layout
        .named()
        .for_each(|(parameter, column)| direction[column] = mixture[parameter]);
    Some((
        gap,
        Shape::Intervals {
            direction,
            edges: edges.clone(),
        },
    ))
}
