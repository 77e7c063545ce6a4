//! The runs of small bins, in a fixed order, that meet the floors and keep the most information.

use super::ceiling::Descent;
use super::cuts::{BARRED, Knapsack, Program};
use super::tilt::{Tilting, tilted_bound};
use crate::error::Result;
use crate::linalg::{Matrix, add_scaled, dot, scale};
use crate::objective::{Goal, variance_share};
use crate::runtime::Runtime;
use crate::sums::BinSums;
use crate::sums::term::{MASS, MOMENTS, VARIANCE};

/// A run spans at most this many times the average number of small bins.
const WIDEST_RUN: usize = 64;
/// A rise of the value that is more than rounding.
const GAIN: f64 = 1e-12;

/// The tilt that gives the efficient score of the unbinned rows.
pub fn unbinned_tilt(goal: &Goal) -> Matrix {
    goal.basis
        .unbinned
        .efficient(goal.basis.layout.first_interest)
}

fn unbinned_objective(goal: &Goal) -> f64 {
    goal.basis
        .unbinned
        .log_det_from(goal.basis.layout.first_interest)
}

/// The program at one tilt, and the part of the trace that it leaves out.
fn program<'a>(
    small: &'a BinSums,
    bins: usize,
    goal: &Goal,
    tilt: &Matrix,
    runtime: &Runtime,
) -> Result<(Knapsack<'a>, f64)> {
    let (metric, share) = (goal.basis.layout.on_rows(tilt), variance_share(goal.basis));
    let prior = tilt.times_transposed(&goal.basis.prior_root);
    let mut constant = dot(prior.entries(), prior.entries());
    // Pulls are taken about the offset, so that scores far from zero do not cancel.
    let mut pulls = Matrix::zeros(0, tilt.height());
    for bin in small.0.rows() {
        let mut pull = metric.matrix.apply(&bin[MOMENTS..]);
        add_scaled(&mut pull, -share * bin[VARIANCE], &metric.offset);
        constant += (bin[MASS] + share * bin[VARIANCE]) * dot(&metric.offset, &metric.offset)
            + 2.0 * dot(&pull, &metric.offset);
        pulls.push(&pull);
    }
    let (count, limits) = (small.bins(), goal.limits);
    let worths = move |end: usize, worths: &mut [f64]| {
        // Adding up afresh, unlike differencing, keeps light bins beside heavy ones.
        let (mut run, mut pull) = ([0.0; MOMENTS], vec![0.0; pulls.width()]);
        for (worth, start) in worths.iter_mut().zip((0..end).rev()) {
            add_scaled(&mut run, 1.0, &small.0[start][..MOMENTS]);
            add_scaled(&mut pull, 1.0, &pulls[start]);
            *worth = if limits.admit(&run) {
                dot(&pull, &pull) / (run[MASS] + share * run[VARIANCE])
            } else {
                BARRED
            };
        }
    };
    let widest = (WIDEST_RUN * count / bins).clamp(1, (count + 1).saturating_sub(bins).max(1));
    let program = Program::new(count, Some(bins..=bins), widest, worths, runtime)?;
    Ok((Knapsack::new(vec![(program, 0)], 0), constant))
}

fn inner(ends: &[usize]) -> &[usize] {
    &ends[1..ends.len() - 1]
}

/// The first small bin of each run but the first, for the runs of the greatest worth at a tilt.
/// `None` if the floors cannot be met.
pub fn cuts_at(
    small: &BinSums,
    bins: usize,
    goal: &Goal,
    tilt: &Matrix,
    runtime: &Runtime,
) -> Result<Option<Vec<usize>>> {
    let binning = program(small, bins, goal, tilt, runtime)?.0.binning();
    Ok(binning.map(|binning| inner(&binning[0]).to_vec()))
}

/// Lowers the ceiling on `Goal::value`, and returns it with its tilt. `program` gives the sums of
/// the best bins at a tilt, and their value. Unless their order is fixed, they follow the tilt.
pub fn lower_ceiling(
    goal: &Goal,
    start: &Matrix,
    fixed_order: bool,
    mut program: impl FnMut(&Matrix) -> Result<Option<(BinSums, f64)>>,
) -> Result<Option<(Matrix, f64)>> {
    let (basis, shift) = (goal.basis, unbinned_objective(goal));
    let tilting = Tilting {
        unbinned: &basis.unbinned,
        prior: &basis.prior_root,
        interests: goal.interests(),
        fixed_order: fixed_order.then_some(&basis.sizes),
    };
    let root = |sums: BinSums| {
        let rows = sums.0.rows().map(|bin| {
            let mut slope = basis.layout.slope(bin[MASS], &bin[MOMENTS..]);
            let spread = bin[MASS] + variance_share(basis) * bin[VARIANCE];
            scale(&mut slope, spread.sqrt().recip());
            slope
        });
        Matrix::from_rows(basis.sizes.len(), rows)
    };
    let descent = Descent {
        programs: 16,
        ..Descent::default()
    };
    let found = tilting.descend(descent, start, |tilt| {
        Ok(program(tilt)?.map(|(sums, value)| (root(sums), value + shift)))
    })?;
    Ok(found.map(|(tilt, ceiling)| (tilt, ceiling - shift)))
}

#[derive(Clone, Debug)]
pub struct Cuts {
    pub at: Vec<usize>,
    pub value: f64,
}

impl Cuts {
    /// The best runs, and the tilt of the lowest ceiling. `trials` limits the branch and bound
    /// that closes the gap between the two. `known` are cuts to beat.
    pub fn best(
        small: &BinSums,
        bins: usize,
        goal: &Goal,
        start: &Matrix,
        known: Option<Vec<usize>>,
        trials: usize,
        runtime: &Runtime,
    ) -> Result<Option<(Self, Matrix)>> {
        let valued = |at: Vec<usize>| Self {
            value: runtime
                .check()
                .map_or(BARRED, |()| goal.value(&small.joined(&at))),
            at,
        };
        let mut best = known.map(valued);
        let lowest = lower_ceiling(goal, start, true, |tilt| {
            let Some(at) = cuts_at(small, bins, goal, tilt, runtime)? else {
                return Ok(None);
            };
            let sums = small.joined(&at);
            if best.as_ref().is_none_or(|best| best.at != at) {
                // At equal values the program knows better, since it works about the mean.
                let new = valued(at);
                best = best
                    .take()
                    .filter(|old| old.value > new.value + GAIN)
                    .or(Some(new));
            }
            Ok(best.as_ref().map(|best| (sums, best.value)))
        })?;
        let (Some((tilt, ceiling)), Some(best)) = (lowest, &mut best) else {
            return Ok(best.map(|best| (best, start.clone())));
        };
        if trials > 0 && ceiling > best.value + GAIN {
            let (knapsack, constant) = program(small, bins, goal, &tilt, runtime)?;
            let at_unit_trace = tilted_bound(&tilt, 1.0) - unbinned_objective(goal);
            let threshold = |value: f64| {
                ((value + GAIN - at_unit_trace) / tilt.height() as f64).exp() - constant
            };
            knapsack.branch(threshold(best.value), trials, |binning| {
                let new = valued(inner(&binning[0]).to_vec());
                if new.value > best.value + GAIN {
                    *best = new;
                }
                threshold(best.value)
            });
        }
        Ok(Some((best.clone(), tilt)))
    }
}
