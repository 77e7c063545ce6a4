//! Whether any rule can meet the floors and tell the parameters apart, and what to say if none can.

use super::drawn::StandIn;
use super::frame::Frame;
use super::line::Line;
use super::settings::{OPTIONS, Settings};
use super::shape::{Shape, projection};
use crate::error::{Error, Result};
use crate::linalg::{Factor, RANK_TOLERANCE, dot};
use crate::objective::{Goal, Limits};
use crate::runtime::Runtime;
use crate::solvers::edges::unbinned_tilt;
use crate::solvers::events::Events;
use crate::sums::BinSums;
use crate::sums::term::{MASS, MOMENTS};
use crate::table::Basis;

/// Intervals that meet the floors, if any do. Every other candidate can fall back on them.
pub fn feasible_intervals(
    line: &Line,
    events: &Events,
    bins: usize,
    goal: &Goal,
    runtime: &Runtime,
) -> Result<Option<Shape>> {
    let found = line.probe(&events.terms, bins, goal, &unbinned_tilt(goal), runtime)?;
    Ok(found.map(|(places, ..)| line.shape(&places)))
}

/// Ever lower limits for a table that adds up to `whole`. The default against holes gives way
/// first, and then the others; the caller's own floors never do.
pub fn conceding_limits(whole: &BinSums, frame: &Frame, settings: &Settings) -> Vec<Limits> {
    let weight_scale = frame.basis.layout.units.weight_scale;
    let limits = |holes, others| {
        let limits = settings.floors.limits(
            &whole.0[0],
            frame.marked,
            settings.bins,
            weight_scale,
            others,
        );
        limits.with_hole_share(holes)
    };
    let holes = OPTIONS.concessions.map(|share| limits(share, 1.0));
    let mut all = [holes, OPTIONS.concessions.map(|share| limits(0.0, share))].concat();
    all.dedup();
    all
}

/// The limits to fit under: the first that some intervals meet.
pub fn feasible_limits(
    line: &Line,
    draw: &StandIn,
    frame: &Frame,
    settings: &Settings,
    runtime: &Runtime,
) -> Result<Limits> {
    let met = |bins, limits: Limits| -> Result<bool> {
        let goal = Goal {
            limits,
            ..Goal::plain(&frame.basis)
        };
        Ok(feasible_intervals(line, &draw.events, bins, &goal, runtime)?.is_some())
    };
    // A draw only estimates the table, so it is given the benefit of the doubt, and advises safely.
    let (lenient, safe) = if draw.whole {
        (1.0, 1.0)
    } else {
        (OPTIONS.leniency, 1.05)
    };
    let mut lowest = Limits::default();
    for limits in conceding_limits(&draw.events.total(), frame, settings) {
        if met(settings.bins, limits.scaled(lenient))? {
            return Ok(limits);
        }
        lowest = limits;
    }
    Err(unmet(frame, settings, |bins| {
        met(bins, lowest.scaled(safe))
    }))
}

/// The refusal of floors, with the most bins that `met` accepts, found by bisection.
pub fn unmet(frame: &Frame, settings: &Settings, met: impl Fn(usize) -> Result<bool>) -> Error {
    let (bins, mut most, mut high) = (settings.bins, 0, settings.bins);
    while high - most > 1 {
        let middle = (most + high) / 2;
        match met(middle) {
            Ok(true) => most = middle,
            Ok(false) => high = middle,
            Err(error) => return error,
        }
    }
    let positive = if frame.marked {
        "a positive yield and background"
    } else {
        "a positive yield"
    };
    Error::Refused(match (settings.floors.is_empty(), most) {
        (true, 0) => format!(
            "data as a whole lacks {positive}, which every bin needs; check the weights and any background mask"
        ),
        (false, 0) => format!(
            "floors cannot be met by even one bin that holds all rows (n_bins is {bins}); lower the floors"
        ),
        (true, _) => format!(
            "n_bins is {bins}, but the distinct rows of data can give only {most} bins {positive}, and identical rows share a bin; use n_bins={most} or fewer"
        ),
        (false, _) => format!(
            "floors cannot be met with n_bins={bins}; use n_bins={most} or fewer, or lower the floors"
        ),
    })
}

/// Refuses bins that could tell the parameters apart only by the sample's noise, or not at all.
///
/// Still fewer may do where nuisances can be profiled without being told apart, so those are tried.
pub fn require_enough_bins(draw: &StandIn, frame: &Frame, settings: &Settings) -> Result<()> {
    let basis = &frame.basis;
    let refused = settings.bins <= basis.sizes.len()
        && match basis.fewest_bins() {
            fewest if settings.bins < fewest => basis.model.nuisance.is_empty(),
            fewest => settings.bins == fewest && total_is_noise(draw, basis, settings),
        };
    if refused {
        Err(too_few_bins(draw, frame, settings))
    } else {
        Ok(())
    }
}

pub fn too_few_bins(draw: &StandIn, frame: &Frame, settings: &Settings) -> Error {
    let (basis, bins) = (&frame.basis, settings.bins);
    let fewest = basis.fewest_bins() + usize::from(total_is_noise(draw, basis, settings));
    let why = if fewest > basis.model.titles.len() {
        " (d + 1, since the scores are centred)"
    } else {
        ""
    };
    Error::Refused(format!(
        "n_bins is {bins}, and no rule with so few bins tells the parameters apart: it must be {} or more{why}; \
         raise it, or constrain parameters with a prior",
        fewest.max(bins + 1),
    ))
}

/// Whether the total yield seems to measure a direction that no prior does, but only by as much as
/// scores of mean zero would: a χ² below its 99.99% point.
fn total_is_noise(draw: &StandIn, basis: &Basis, settings: &Settings) -> bool {
    let known = basis.known_root();
    let factor = Factor::of_root(
        &known.transposed(),
        &vec![1.0; known.height()],
        RANK_TOLERANCE,
    );
    let total = known.height() - 1;
    if basis.model.fixed_total
        || !settings.sampled
        || basis.fewest_bins() + factor.rank() != basis.unbinned.rank() + 1
        || factor.pivot(total) == 0.0
    {
        return false;
    }
    let direction = projection(&factor.inverse[total]).matrix.times(&known);
    let along = basis
        .layout
        .on_rows(&direction.times(&basis.unbinned.inverse));
    let slope =
        |terms: &[f64]| dot(&along.matrix[0], &terms[MOMENTS..]) + along.offset[0] * terms[MASS];
    let (whole, mut terms) = (
        draw.events.total(),
        vec![0.0; draw.events.terms.dimension()],
    );
    let sum = slope(&whole.0[0]);
    let square = |row: usize| {
        draw.events.terms.read(row, &mut terms);
        (slope(&terms) - sum * terms[MASS] / whole.mass(0)).powi(2)
    };
    let variance = draw.design_effect * (0..draw.events.len()).map(square).sum::<f64>();
    // Wilson and Hilferty's cube root.
    let freedom = (basis.unbinned.rank() + 1 - factor.rank()) as f64;
    let spread = 2.0 / (9.0 * freedom);
    sum * sum < variance * freedom * (1.0 - spread + 3.72 * spread.sqrt()).powi(3)
}
