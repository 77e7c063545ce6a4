//! Lower bounds on the k-means loss of subsets of the points.
//!
//! The loss of a labelling is at least the sum of its losses on disjoint subsets of the rows, and
//! each of those is at least that subset's own optimum.

use std::sync::Mutex;

use rayon::prelude::*;

use super::order::spread_out;
use super::points::{Points, Rounding, distance, joining, per_weight};
use super::tree::{Pruning, Ties, Tree};
use super::{Deadline, Label};
use crate::exact::number::SharedFloat;

/// Rows in the smallest blocks of a bound along one axis.
const LINE_BLOCK: usize = 128;

/// The least loss of points on a line, by dynamic programming over intervals.
fn least_on_line(points: &Points, n_cells: usize, deadline: &Deadline) -> Option<f64> {
    let (n, values) = (points.len(), &points.coordinates);
    let mut order: Vec<usize> = (0..n).collect();
    order.sort_by(|a, b| values[*a].total_cmp(&values[*b]));
    // `best[k][end]` is the least loss of the first `end` points in up to `k` intervals.
    let mut best = vec![vec![f64::INFINITY; n + 1]; n_cells + 1];
    best.iter_mut().for_each(|row| row[0] = 0.0);
    // The weight, sum and loss of the interval from each start to the current end.
    let (mut weights, mut sums, mut losses) = (vec![0.0; n], vec![0.0; n], vec![0.0; n]);
    for (last, &row) in order.iter().enumerate() {
        if last % 64 == 63 && deadline.has_passed() {
            return None;
        }
        let (value, weight) = (values[row], points.weights[row]);
        for ((total, sum), loss) in weights[..=last].iter_mut().zip(&mut sums).zip(&mut losses) {
            let offset = value - *sum * per_weight(*total);
            *loss += joining(weight, *total) * (offset * offset);
            *total += weight;
            *sum += weight * value;
        }
        for k in 1..=n_cells {
            let totals = best[k - 1][..=last]
                .iter()
                .zip(&losses)
                .map(|(before, loss)| before + loss);
            best[k][last + 1] = totals.fold(f64::INFINITY, f64::min);
        }
    }
    Some(best[n_cells][n])
}

/// Gives the first point its cheapest cell, and returns the loss of all the `labels`.
fn place_first(points: &Points, labels: &mut [Label], n_cells: usize) -> f64 {
    let (mut weights, mut means) = (vec![0.0; n_cells], vec![vec![0.0; points.dim]; n_cells]);
    let mut loss = 0.0;
    for row in (0..points.len()).rev() {
        let (point, weight) = (points.at(row), points.weights[row]);
        let cost = |cell: usize| joining(weight, weights[cell]) * distance(point, &means[cell]);
        if row == 0 {
            labels[0] = (0..n_cells)
                .min_by(|a, b| cost(*a).total_cmp(&cost(*b)))
                .unwrap_or(0) as Label;
        }
        let cell = usize::from(labels[row]);
        loss += cost(cell);
        weights[cell] += weight;
        for (mean, value) in means[cell].iter_mut().zip(point) {
            *mean += weight * per_weight(weights[cell]) * (value - *mean);
        }
    }
    loss
}

/// The search for the least loss.
struct LeastLoss {
    limit: SharedFloat,
    labels: Mutex<Vec<Label>>,
}

impl Pruning for LeastLoss {
    type Trail = ();

    fn trail(&self) {}

    #[inline]
    fn limit(&self) -> f64 {
        self.limit.get()
    }

    #[inline]
    fn admits(&self, (): &mut (), _: usize, _: f64, _: impl ExactSizeIterator<Item = f64>) -> bool {
        true
    }

    fn reach(&self, labels: &[Label], loss: f64) -> bool {
        let mut best = self.labels.lock().expect("no holder of the lock panics");
        if loss <= self.limit.get() {
            best.copy_from_slice(labels);
            self.limit.set(just_below(loss));
        }
        true
    }
}

/// A limit that skips ties, which are of no use to a bound.
fn just_below(loss: f64) -> f64 {
    loss * (1.0 - 1e-14) - f64::MIN_POSITIVE
}

pub struct LossBounds<'a> {
    pub n_cells: usize,
    pub rounding: Rounding,
    pub deadline: &'a Deadline<'a>,
}

impl LossBounds<'_> {
    /// For each `i`, a bound for the pieces from `order[i]` on. It is weaker, but holds, if time
    /// runs out.
    pub fn of_suffixes(&self, points: &Points, order: &[usize]) -> Vec<f64> {
        let points = points.in_pieces(order);
        let mut bounds = vec![0.0; points.len() + 1];
        let n_unknown = points.len().saturating_sub(self.n_cells);
        let suffix = |start: usize| points.select(&(start..points.len()).collect::<Vec<_>>());
        if points.dim == 1 {
            let solve = |start| (!self.deadline.has_passed()).then(|| self.on_line(&suffix(start)));
            let unknown = bounds[..n_unknown].par_iter_mut().enumerate();
            unknown.for_each(|(start, bound)| *bound = solve(start).unwrap_or(0.0));
        } else {
            // Shortest first: each suffix is searched with the bounds of those inside it, starting
            // from the best labels of the last one.
            let mut labels: Vec<Label> = (0..self.n_cells as Label).collect();
            for start in (0..n_unknown).rev() {
                let points = suffix(start);
                labels.insert(0, 0);
                let loss = place_first(&points, &mut labels, self.n_cells);
                let pruning = LeastLoss {
                    limit: SharedFloat::new(just_below(loss)),
                    labels: Mutex::new(labels),
                };
                let Self {
                    n_cells, deadline, ..
                } = *self;
                let (ties, inner) = (Ties::new(&order[start..]), &bounds[start..]);
                let n_cells = n_cells.min(ties.n_rows());
                let tree = Tree {
                    points: &points,
                    ties,
                    bounds: inner,
                    n_cells,
                    pruning: &pruning,
                    deadline,
                };
                if !tree.search() {
                    break;
                }
                bounds[start] = self.rounding.below(pruning.limit.get());
                labels = pruning
                    .labels
                    .into_inner()
                    .expect("no holder of the lock panics");
            }
        }
        for start in (0..n_unknown).rev() {
            bounds[start] = bounds[start].max(bounds[start + 1]);
        }
        bounds
    }

    /// A bound for all rows that tightens for as long as the deadline lasts, at a cost well below
    /// that of the search. It is what remains if the search runs out of time.
    pub fn of_table(&self, points: &Points) -> f64 {
        // The loss is a sum over the axes, and each axis alone is easy.
        let axes = (0..points.dim).map(|axis| self.of_blocks(&points.along(axis), LINE_BLOCK));
        let mut bound = self.rounding.below(axes.sum());
        let (mut size, growth, largest) = match points.dim {
            1 => (4 * LINE_BLOCK, 4.0, 4 * points.len()),
            _ => (2 * self.n_cells + 4, 1.5, points.len() / 3),
        };
        while size < largest && !self.deadline.has_passed() {
            bound = bound.max(self.of_blocks(points, size));
            size = (size as f64 * growth) as usize;
        }
        bound
    }

    fn of_blocks(&self, points: &Points, size: usize) -> f64 {
        let n_blocks = points.len().div_ceil(size);
        let block_floor = |block: usize| {
            // Every block samples the whole table, however that is sorted.
            let rows: Vec<usize> = (block..points.len()).step_by(n_blocks).collect();
            let block = points.select(&rows);
            if block.dim == 1 {
                return self.on_line(&block);
            }
            let order = spread_out(&block, self.deadline);
            order.map_or(0.0, |order| self.of_suffixes(&block, &order)[0])
        };
        let blocks = (0..n_blocks)
            .into_par_iter()
            .filter(|_| !self.deadline.has_passed());
        self.rounding.below(blocks.map(block_floor).sum())
    }

    fn on_line(&self, points: &Points) -> f64 {
        let best = least_on_line(points, self.n_cells, self.deadline);
        best.map_or(0.0, |loss| self.rounding.below(loss))
    }
}
