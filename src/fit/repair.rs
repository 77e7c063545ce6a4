//! Making cells meet the floors. A floor's multiplier adds to a cell's offset.

use super::settings::OPTIONS;
use super::shape::{Shape, blend, projection};
use crate::error::Result;
use crate::kernels::{Column, Label, transform};
use crate::linalg::{Affine, Matrix, add_scaled, dot};
use crate::objective::{Goal, Limits};
use crate::runtime::Runtime;
use crate::solvers::events::{Events, sum_by};
use crate::sums::BinSums;
use crate::sums::term::MOMENTS;

/// Cells take rows from each other, so each may have to be raised many times.
const RAISES_PER_CELL: usize = 60;
const MAX_STEPS: usize = 16;
const SMALLEST_STEP: f64 = 0.005;

/// Raises the offset of each cell that falls short until it has taken enough rows.
///
/// `correction` is what the whole table is known to hold beyond these rows' estimate.
pub fn repair(
    events: &Events,
    mut forms: Affine,
    limits: &Limits,
    correction: Option<&BinSums>,
    runtime: &Runtime,
) -> Result<Option<Affine>> {
    let (bins, points) = (forms.offset.len(), &events.points);
    let mut labels = Shape::Cells(forms.clone()).labels(points);
    let sums = sum_by(&events.terms, &labels, bins);
    let sums = correction.into_iter().fold(sums, BinSums::merged);
    if limits.admit_all(&sums) {
        return Ok(Some(forms));
    }
    let mut held = Matrix::from_rows(MOMENTS, sums.0.rows().map(|bin| &bin[..MOMENTS]));
    let mut point = vec![0.0; points.dimension()];
    let mut bids: Vec<f64> = (labels.iter().map(|&label| usize::from(label)).enumerate())
        .map(|(row, cell)| {
            points.read(row, &mut point);
            dot(&forms.matrix[cell], &point) + forms.offset[cell]
        })
        .collect();
    let (mut margins, mut cell) = (Vec::with_capacity(labels.len()), 0);
    let mut reaches = vec![f64::INFINITY; bins];
    for _ in 0..RAISES_PER_CELL * bins {
        runtime.check()?;
        match (0..bins)
            .map(|step| (cell + step) % bins)
            .find(|&cell| !limits.admit(&held[cell]))
        {
            Some(short) => cell = short,
            None => return Ok(Some(forms)),
        }
        let (mut form, mut values) = (projection(&forms.matrix[cell]), [Column::default()]);
        form.offset[0] = forms.offset[cell];
        // A cell mostly needs rows about as near as the last time, so look among those first.
        let nearest = [reaches[cell], f64::INFINITY]
            .into_iter()
            .find_map(|reach| {
                margins.clear();
                for (rows, block, _) in points.blocks(0..labels.len()) {
                    transform(&form, block, &mut values);
                    let behind = bids[rows.clone()]
                        .iter()
                        .zip(&values[0].0)
                        .map(|(bid, value)| bid - value);
                    let near = behind.zip(rows).filter(|&(margin, row)| {
                        margin <= reach && usize::from(labels[row]) != cell
                    });
                    margins.extend(near);
                }
                nearest_rows(events, &mut margins, &held[cell], limits)
            });
        let Some((taken, raise)) = nearest else {
            return Ok(None);
        };
        reaches[cell] = 4.0 * margins[taken].0;
        forms.offset[cell] += raise;
        labels
            .iter()
            .zip(&mut bids)
            .filter(|(label, _)| usize::from(**label) == cell)
            .for_each(|(_, bid)| *bid += raise);
        for &(margin, row) in &margins[..taken] {
            let terms = events.totals_of(row);
            add_scaled(&mut held[usize::from(labels[row])], -1.0, &terms);
            add_scaled(&mut held[cell], 1.0, &terms);
            (labels[row], bids[row]) = (cell as Label, bids[row] + raise - margin);
        }
    }
    Ok(None)
}

/// How many of the nearest rows a cell needs, which it sorts to the front, and the raise that
/// takes just those.
fn nearest_rows(
    events: &Events,
    margins: &mut [(f64, usize)],
    held: &[f64],
    limits: &Limits,
) -> Option<(usize, f64)> {
    let by_margin = |left: &(f64, usize), right: &(f64, usize)| left.0.total_cmp(&right.0);
    let (mut held, mut sorted) = (held.to_vec(), 0);
    for taken in 1..margins.len() {
        if taken >= sorted {
            let rest = &mut margins[sorted..];
            let more = (3 * sorted + 32).min(rest.len());
            rest.select_nth_unstable_by(more - 1, by_margin);
            rest[..more].sort_unstable_by(by_margin);
            sorted += more;
        }
        let ((last, row), (next, _)) = (margins[taken - 1], margins[taken]);
        add_scaled(&mut held, 1.0, &events.totals_of(row));
        if next - last > 1e-12 * next.abs() && limits.admit(&held) {
            // Outbidding by nearly the whole gap ends a contest between neighbours soonest.
            return Some((taken, last + 0.9 * (next - last)));
        }
    }
    None
}

/// Guarded steps towards the nearest-cell rule, each repaired. `None` if the floors stay unmet.
pub fn settle(
    events: &Events,
    forms: Affine,
    goal: &Goal,
    runtime: &Runtime,
) -> Result<Option<Affine>> {
    let attempt = |forms: Affine| -> Result<_> {
        let repaired = repair(events, forms, &goal.limits, None, runtime)?;
        let tallied = repaired.map(|forms| (events.tally(&Shape::Cells(forms.clone())), forms));
        Ok(tallied
            .filter(|(sums, _)| goal.limits.admit_all(sums))
            .map(|(sums, forms)| (goal.value(&sums), sums, forms)))
    };
    let Some((mut value, mut sums, mut forms)) = attempt(forms)? else {
        return Ok(None);
    };
    let mut step = 1.0;
    for _ in 0..MAX_STEPS {
        let Some(target) = goal.nearest(&sums).filter(|_| step >= SMALLEST_STEP) else {
            break;
        };
        match attempt(blend(&forms, &target, step))? {
            Some(next) if next.0 > value => {
                let gain = next.0 - value;
                (value, sums, forms) = next;
                if gain < OPTIONS.worth_a_step * goal.interests() as f64 {
                    break;
                }
            }
            _ => step *= 0.3,
        }
    }
    Ok(Some(forms))
}
