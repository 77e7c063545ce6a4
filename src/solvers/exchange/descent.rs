//! From any labels to exchange-stable ones.

use super::moves::State;
use super::options::DESCENT;
use super::scan::{Scan, Suspect};
use crate::error::Result;
use crate::kernels::{DOMINANT, Label, squared_norms};
use crate::linalg::Matrix;
use crate::objective::{Criterion, Evaluation};
use crate::runtime::Runtime;
use crate::sums::BinSums;
use crate::table::Rows;

/// When a descent ends, short of stability.
#[derive(Clone, Copy, Debug)]
pub struct Budget {
    /// Passes over all rows.
    pub max_scans: usize,
    /// The rise in log retention that a pass must bring for another to follow.
    pub min_gain: f64,
}

#[derive(Clone, Debug)]
pub struct Fit {
    pub labels: Vec<Label>,
    pub cells: BinSums,
    pub evaluation: Evaluation,
    /// The value at the start and after each pass that moved rows.
    pub history: Vec<f64>,
    pub scans: usize,
    pub moves: usize,
    /// If a pass over all rows found no move that gains: the rows that it could not screen out.
    pub suspects: Option<Vec<Suspect>>,
}

impl Fit {
    /// Whether this is better by more than rounding.
    pub fn beats(&self, other: &Self) -> bool {
        self.value() > other.value() + 1e-10
    }

    pub fn is_stable(&self) -> bool {
        self.suspects.is_some()
    }

    pub fn value(&self) -> f64 {
        self.evaluation.value
    }
}

/// Raises the criterion from these labels. There must be at least as many rows as bins.
///
/// The value stays `-inf` if no labels that separate the parameters were found.
pub fn descend(
    rows: &Rows,
    mut labels: Vec<Label>,
    bins: usize,
    criterion: &Criterion,
    budget: Budget,
    runtime: &Runtime,
) -> Result<Fit> {
    let mut state = State::new(rows, &mut labels, bins, criterion, runtime)?;
    if state.evaluation.value == f64::NEG_INFINITY {
        // Under a weak constraint on every parameter, no labels are singular.
        let ridge = criterion.with_prior(Matrix::identity(rows.dimension()), 1e-4);
        let mut escape = State::at(state.cells, &ridge, runtime);
        escape.settle(rows, &mut labels, 0)?;
        state = State::at(escape.cells, criterion, runtime);
    }

    let (mut history, mut scans, mut suspects) = (vec![state.evaluation.value], 0, None);
    let (mut trail, mut record) = (None, (history[0], 0));
    let least_gain = budget.min_gain * criterion.interests() as f64;
    while scans < budget.max_scans && state.evaluation.value.is_finite() {
        let before = state.evaluation.value;
        scans += 1;
        let (scan, moved) = state.step(rows, &mut labels, &mut trail)?;
        if moved > 0 {
            state.zoom(rows, &mut labels, scan, moved, &mut trail)?;
        } else if state.move_dominant(rows, &mut labels)? == 0 {
            suspects = Some(scan.suspects);
            break;
        }
        // Running sums lose the light rows once much heavier ones have passed through.
        let masses = state.cells.masses().into_iter();
        let lightest = masses.clone().fold(f64::INFINITY, f64::min);
        if lightest * (rows.len() as f64) < 1e3 * DOMINANT * masses.sum::<f64>() {
            state.cells = BinSums::of_rows(rows, &labels, bins, runtime)?;
            state.evaluation = criterion.evaluate(&state.cells);
        }
        history.push(state.evaluation.value);
        if state.evaluation.value > record.0 + 1e-13 {
            record = (state.evaluation.value, scans);
        } else if scans > record.1 + DESCENT.idle_scans {
            state.caution *= 4.0;
        }
        if least_gain > 0.0 && state.evaluation.value - before < least_gain {
            break;
        }
    }
    let State {
        cells,
        evaluation,
        moves,
        ..
    } = state;
    Ok(Fit {
        labels,
        cells,
        evaluation,
        history,
        scans,
        moves,
        suspects,
    })
}

impl<'a> State<'a> {
    pub(super) fn new(
        rows: &Rows,
        labels: &mut [Label],
        bins: usize,
        criterion: &'a Criterion,
        runtime: &'a Runtime,
    ) -> Result<Self> {
        Ok(Self::at(
            fill_empty_cells(rows, labels, bins, runtime)?,
            criterion,
            runtime,
        ))
    }

    pub(super) fn at(cells: BinSums, criterion: &'a Criterion, runtime: &'a Runtime) -> Self {
        Self {
            criterion,
            runtime,
            evaluation: criterion.evaluate(&cells),
            cells,
            moves: 0,
            caution: 1.0,
        }
    }

    /// Late passes move only rows near a boundary, so work on those alone for a while.
    fn zoom(
        &mut self,
        rows: &Rows,
        labels: &mut [Label],
        scan: Scan,
        moved: usize,
        trail: &mut Option<Matrix>,
    ) -> Result<()> {
        let count = (rows.len() / DESCENT.shrink)
            .max(DESCENT.rows_per_move * moved)
            .max(2 * scan.suspects.len());
        if rows.len() < DESCENT.smallest_parent || count > rows.len() / 4 {
            return Ok(());
        }
        let picked = scan.closest(count, self.runtime)?;
        drop(scan);
        *trail = None;
        if picked.len() > rows.len() * 3 / 4 {
            return Ok(());
        }
        rows.with_some(&picked, labels, self.runtime, |near, labels| {
            self.settle(near, labels, moved / 6)
        })
    }

    /// Steps until a pass moves no more than `goal` rows.
    pub(super) fn settle(&mut self, rows: &Rows, labels: &mut [Label], goal: usize) -> Result<()> {
        let mut trail = None;
        for _ in 0..DESCENT.inner_scans {
            let (scan, moved) = self.step(rows, labels, &mut trail)?;
            if moved <= goal {
                break;
            }
            self.zoom(rows, labels, scan, moved, &mut trail)?;
        }
        Ok(())
    }
}

/// Sums the cells, after giving each empty one a row far from its mean. Splitting loses nothing.
fn fill_empty_cells(
    rows: &Rows,
    labels: &mut [Label],
    bins: usize,
    runtime: &Runtime,
) -> Result<BinSums> {
    let cells = BinSums::of_rows(rows, labels, bins, runtime)?;
    let empty: Vec<usize> = (0..bins).filter(|&cell| cells.count(cell) == 0).collect();
    if empty.is_empty() {
        return Ok(cells);
    }
    let means = cells.means();
    let mut losses = Vec::with_capacity(rows.len());
    for (range, columns, weights) in rows.blocks(0..rows.len()) {
        let norms = squared_norms(
            &crate::kernels::residuals(columns, &means, &labels[range.clone()]),
            &[],
        );
        losses.extend(
            range
                .enumerate()
                .map(|(lane, row)| (-weights[lane] * norms[lane], row)),
        );
    }
    // Each cell in use holds back at most one row.
    losses.select_nth_unstable_by(bins - 1, |left, right| left.0.total_cmp(&right.0));
    losses[..bins].sort_by(|left, right| left.0.total_cmp(&right.0));
    let mut empty = empty.into_iter();
    let mut counts: Vec<usize> = (0..bins).map(|cell| cells.count(cell)).collect();
    for &(_, row) in &losses[..bins] {
        let count = &mut counts[usize::from(labels[row])];
        if *count > 1
            && let Some(cell) = empty.next()
        {
            *count -= 1;
            labels[row] = cell as Label;
        }
    }
    BinSums::of_rows(rows, labels, bins, runtime)
}
