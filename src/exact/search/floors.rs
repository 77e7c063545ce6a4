//! Lower bounds on the k-means loss of subsets of the points.
//!
//! The loss of a labelling is at least the sum of its losses on disjoint subsets of the rows, and
//! each of those is at least that subset's own optimum.

use std::sync::Mutex;

use rayon::prelude::*;

use super::guess::Cells;
use super::order::spread_out;
use super::points::{Points, Rounding, joining, per_weight};
use super::tree::{Goal, Ties, Tree};
use super::{Budget, Label};
use crate::exact::number::SharedFloat;

/// Rows in the smallest blocks of a bound along one axis.
const LINE_BLOCK: usize = 128;

/// The best intervals of points on a line, by dynamic programming, with their loss.
pub fn best_intervals(
    points: &Points,
    n_cells: usize,
    budget: &Budget,
) -> Option<(Vec<Label>, f64)> {
    let (n, values) = (points.len(), &points.coordinates);
    let mut order: Vec<usize> = (0..n).collect();
    order.sort_by(|a, b| values[*a].total_cmp(&values[*b]));
    // `best[k][end]` is the least loss of the first `end` points in up to `k` intervals.
    let mut best = vec![vec![f64::INFINITY; n + 1]; n_cells + 1];
    best.iter_mut().for_each(|row| row[0] = 0.0);
    // The weight, sum and loss of the interval from each start to the current end.
    let (mut weights, mut sums, mut losses) = (vec![0.0; n], vec![0.0; n], vec![0.0; n]);
    let mut starts = vec![vec![0; n + 1]; n_cells + 1];
    for (last, &row) in order.iter().enumerate() {
        if last % 64 == 63 && budget.is_spent() {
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
            let least = totals
                .enumerate()
                .reduce(|a, b| if b.1 <= a.1 { b } else { a })?;
            (starts[k][last + 1], best[k][last + 1]) = least;
        }
    }
    let (mut labels, mut end) = (vec![0; n], n);
    for k in (1..=n_cells).rev() {
        order[starts[k][end]..end]
            .iter()
            .for_each(|row| labels[*row] = (k - 1) as Label);
        end = starts[k][end];
    }
    Some((labels, best[n_cells][n]))
}

/// The search for the least loss.
struct LeastLoss {
    limit: SharedFloat,
    labels: Mutex<Vec<Label>>,
}

impl Goal for LeastLoss {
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

pub struct Floors<'a> {
    pub n_cells: usize,
    pub rounding: Rounding,
    pub budget: &'a Budget<'a>,
}

impl Floors<'_> {
    /// For each `i`, a bound for the pieces from `order[i]` on. It is weaker, but holds, if time
    /// runs out.
    pub fn of_suffixes(&self, points: &Points, order: &[usize]) -> Vec<f64> {
        let points = points.in_pieces(order);
        let mut floors = vec![0.0; points.len() + 1];
        let n_unknown = points.len().saturating_sub(self.n_cells);
        let suffix = |start: usize| points.select(&(start..points.len()).collect::<Vec<_>>());
        if points.dim == 1 {
            let solve = |start| (!self.budget.is_spent()).then(|| self.on_line(&suffix(start)));
            let unknown = floors[..n_unknown].par_iter_mut().enumerate();
            unknown.for_each(|(start, floor)| *floor = solve(start).unwrap_or(0.0));
        } else {
            // Shortest first: each suffix is searched with the floors of those inside it, starting
            // from the best labels of the last one.
            let mut labels: Vec<Label> = (0..self.n_cells as Label).collect();
            for start in (0..n_unknown).rev() {
                let points = suffix(start);
                labels.insert(0, 0);
                let loss = Cells::new(&points, &mut labels, self.n_cells).descend(self.budget);
                let goal = LeastLoss {
                    limit: SharedFloat::new(just_below(loss)),
                    labels: Mutex::new(labels),
                };
                let Self {
                    n_cells, budget, ..
                } = *self;
                let (ties, inner) = (Ties::new(&order[start..]), &floors[start..]);
                let n_cells = n_cells.min(ties.n_rows());
                let tree = Tree {
                    points: &points,
                    ties,
                    floors: inner,
                    n_cells,
                    goal: &goal,
                    budget,
                };
                if !tree.search() {
                    break;
                }
                floors[start] = self.rounding.below(goal.limit.get());
                labels = goal
                    .labels
                    .into_inner()
                    .expect("no holder of the lock panics");
            }
        }
        for start in (0..n_unknown).rev() {
            floors[start] = floors[start].max(floors[start + 1]);
        }
        floors
    }

    /// A bound for all rows that tightens for as long as the budget lasts, at a cost well below
    /// that of the search. It is what remains if the search runs out of time.
    pub fn of_table(&self, points: &Points) -> f64 {
        // The loss is a sum over the axes, and each axis alone is easy.
        let axes = (0..points.dim).map(|axis| self.of_blocks(&points.along(axis), LINE_BLOCK));
        let mut floor = self.rounding.below(axes.sum());
        let (mut size, growth, largest) = match points.dim {
            1 => (4 * LINE_BLOCK, 4.0, 4 * points.len()),
            _ => (2 * self.n_cells + 4, 1.5, points.len() / 3),
        };
        while size < largest && !self.budget.is_spent() {
            floor = floor.max(self.of_blocks(points, size));
            size = (size as f64 * growth) as usize;
        }
        floor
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
            let order = spread_out(&block, self.budget);
            order.map_or(0.0, |order| self.of_suffixes(&block, &order)[0])
        };
        let blocks = (0..n_blocks)
            .into_par_iter()
            .filter(|_| !self.budget.is_spent());
        self.rounding.below(blocks.map(block_floor).sum())
    }

    fn on_line(&self, points: &Points) -> f64 {
        let best = best_intervals(points, self.n_cells, self.budget);
        best.map_or(0.0, |(_, loss)| self.rounding.below(loss))
    }
}
