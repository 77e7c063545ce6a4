//! Descents for cells that are nearly blind to a profiled nuisance.
//!
//! Their regression swings with every move, so exact steps crawl. A proximal term that holds it near
//! its last value, ever more loosely, lets ordinary steps do the bulk of the work.

use super::moves::State;
use super::options::PROXIMAL;
use super::{Budget, descend};
use crate::error::Result;
use crate::kernels::Label;
use crate::linalg::Matrix;
use crate::objective::Criterion;
use crate::runtime::Runtime;
use crate::table::Rows;

/// With `strength·|β − tilt|²` added under the minimum that defines S. `tilt` is nuisances by
/// interests.
fn with_proximal_term(criterion: &Criterion, tilt: &Matrix, strength: f64) -> Criterion {
    let nuisances = tilt.height();
    let entry = |row: usize, column: usize| match column.checked_sub(nuisances) {
        Some(interest) => tilt[row][interest],
        None => f64::from(row == column),
    };
    criterion.with_prior(
        Matrix::from_fn(nuisances, criterion.dimension(), entry),
        strength,
    )
}

/// Whether the proximal term, which adds `held_back` to the value, is worth less than a fraction of a row.
fn is_slack(held_back: f64, rows: usize) -> bool {
    held_back < (0.3 / rows as f64).min(1e-5)
}

/// Improves labels whose boundaries may have far to go. Other criteria are left as they are.
pub fn ease(
    rows: &Rows,
    mut labels: Vec<Label>,
    bins: usize,
    criterion: &Criterion,
    mut tilt: Matrix,
    max_scans: usize,
    runtime: &Runtime,
) -> Result<Vec<Label>> {
    let budget = Budget {
        max_scans,
        min_gain: 1e-4,
    };
    for round in 0..PROXIMAL.rounds * i32::from(criterion.is_profiled()) {
        let held = with_proximal_term(criterion, &tilt, PROXIMAL.slackening.powi(round));
        let fit = descend(rows, labels, bins, &held, budget, runtime)?;
        let held_back = fit.value() - criterion.evaluate(&fit.cells).value;
        (labels, tilt) = (fit.labels, criterion.tilt(&fit.evaluation.factor));
        if is_slack(held_back, rows.len()) {
            break;
        }
    }
    Ok(labels)
}

/// The same for labels that are already optimal at `tilt`, so that only a thin band of rows moves.
pub fn ease_boundaries(
    rows: &Rows,
    mut labels: Vec<Label>,
    bins: usize,
    criterion: &Criterion,
    tilt: &Matrix,
    runtime: &Runtime,
) -> Result<Vec<Label>> {
    let firm = with_proximal_term(criterion, tilt, 1.0);
    let mut state = State::new(rows, &mut labels, bins, &firm, runtime)?;
    let (scan, _) = state.step(rows, &mut labels, &mut None)?;
    let picked = scan.closest(
        (rows.len() / PROXIMAL.band_share).max(PROXIMAL.smallest_band),
        runtime,
    )?;
    let (mut cells, mut tilt) = (state.cells, criterion.tilt(&state.evaluation.factor));
    rows.with_some(&picked, &mut labels, runtime, |band, labels| {
        for round in 1..PROXIMAL.rounds {
            let held = with_proximal_term(criterion, &tilt, PROXIMAL.slackening.powi(round));
            let mut state = State::at(cells, &held, runtime);
            state.settle(band, labels, 0)?;
            (cells, tilt) = (state.cells, criterion.tilt(&state.evaluation.factor));
            if is_slack(
                state.evaluation.value - criterion.evaluate(&cells).value,
                rows.len(),
            ) {
                break;
            }
        }
        State::at(cells, criterion, runtime).settle(band, labels, 0)
    })?;
    Ok(labels)
}
