//! Whether any rule can meet the floors, and what to say if none can.

use super::candidates::feasible_intervals;
use super::line::Line;
use super::{Events, Settings};
use crate::error::{Error, Result};
use crate::objective::{Goal, Limits};
use crate::runtime::Runtime;
use crate::table::Basis;

/// The share of the floors that a fold, or a draw, must meet: its sums are only estimates.
pub const LENIENCY: f64 = 0.9;

/// The limits to fit under. Default floors give way until some intervals meet them.
pub fn feasible_limits(
    line: &Line,
    events: &Events,
    basis: &Basis,
    settings: &Settings,
    runtime: &Runtime,
) -> Result<Limits> {
    let (whole, weight_scale) = (events.total(), basis.layout.units.weight_scale);
    let limits = |bins, defaults| {
        settings
            .floors
            .limits(&whole.0[0], settings.marked, bins, weight_scale, defaults)
    };
    let met = |bins, limits: Limits| -> Result<bool> {
        let limits = limits.scaled(if settings.whole { 1.0 } else { LENIENCY });
        Ok(feasible_intervals(
            line,
            events,
            bins,
            &Goal {
                basis,
                limits,
                epsilon: 0.0,
            },
            runtime,
        )?
        .is_some())
    };
    for defaults in [1.0, 0.7, 0.5, 0.25, 0.1, 0.0] {
        if met(settings.bins, limits(settings.bins, defaults))? {
            return Ok(limits(settings.bins, defaults));
        }
    }
    let strict =
        |bins| limits(bins, 0.0).scaled(if settings.whole { 1.0 } else { 1.05 / LENIENCY });
    Err(unmet(
        settings,
        most_bins(settings.bins, |bins| met(bins, strict(bins)))?,
    ))
}

/// The largest number below `bins` that `met` accepts, by bisection; zero if there is none.
pub fn most_bins(bins: usize, met: impl Fn(usize) -> Result<bool>) -> Result<usize> {
    let (mut low, mut high) = (0, bins);
    while high - low > 1 {
        let middle = (low + high) / 2;
        *(if met(middle)? { &mut low } else { &mut high }) = middle;
    }
    Ok(low)
}

pub fn unmet(settings: &Settings, most: usize) -> Error {
    let bins = settings.bins;
    let positive = if settings.marked {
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
