//! Good labels and a good probe, by local search in floats. No proof depends on anything here.

use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

use super::floors::best_intervals;
use super::points::{Points, distance, joining, per_weight};
use super::probe::Probe;
use super::{Budget, Label};

const MAX_PASSES: usize = 200;
const MIN_ROUNDS: usize = 8;
const MAX_ROUNDS: usize = 64;
/// A gap below this share of the loss no longer slows the search.
const CLOSED_GAP: f64 = 1e-3;
/// Up to this many points on a line, the best intervals are cheaper than several local searches.
const MAX_INTERVAL_POINTS: usize = 2048;
/// Keeps the float criterion finite where the cells are blind to a direction.
const RIDGE: f64 = 1e-11;

/// Eliminates the lower triangle of a square matrix, leaving the pivots on its diagonal. Returns
/// false, part-way, if one is not positive.
#[inline(always)]
pub fn eliminate(matrix: &mut [f64], dim: usize) -> bool {
    for k in 0..dim {
        let pivot = matrix[k * dim + k];
        if pivot <= 0.0 {
            return false;
        }
        for i in k + 1..dim {
            let multiplier = matrix[i * dim + k] / pivot;
            for j in k + 1..=i {
                matrix[i * dim + j] -= multiplier * matrix[j * dim + k];
            }
        }
    }
    true
}

/// A labelling under local search.
pub struct Cells<'a> {
    points: &'a Points,
    labels: &'a mut [Label],
    counts: Vec<usize>,
    weights: Vec<f64>,
    means: Vec<f64>,
}

impl<'a> Cells<'a> {
    pub fn new(points: &'a Points, labels: &'a mut [Label], n_cells: usize) -> Self {
        let (counts, weights) = (vec![0; n_cells], vec![0.0; n_cells]);
        let mut cells = Self {
            points,
            labels,
            counts,
            weights,
            means: vec![0.0; n_cells * points.dim],
        };
        cells.rebuild();
        for empty in 0..n_cells {
            if cells.counts[empty] == 0 {
                let spare = |row: &usize| cells.counts[cells.cell_of(*row)] > 1;
                let row = (0..points.len())
                    .find(spare)
                    .expect("no fewer points than cells");
                cells.relocate(row, empty);
            }
        }
        cells
    }

    fn cell_of(&self, row: usize) -> usize {
        self.labels[row].into()
    }

    #[inline]
    fn mean(&self, cell: usize) -> &[f64] {
        &self.means[cell * self.points.dim..][..self.points.dim]
    }

    fn add(&mut self, row: usize, cell: usize, weight: f64) {
        self.weights[cell] = (self.weights[cell] + weight).max(0.0);
        let share = weight * per_weight(self.weights[cell]);
        let mean = &mut self.means[cell * self.points.dim..];
        mean.iter_mut()
            .zip(self.points.at(row))
            .for_each(|(mean, x)| *mean += share * (x - *mean));
    }

    fn rebuild(&mut self) {
        self.counts.fill(0);
        self.weights.fill(0.0);
        self.means.fill(0.0);
        for row in 0..self.labels.len() {
            let cell = self.cell_of(row);
            self.counts[cell] += 1;
            self.add(row, cell, self.points.weights[row]);
        }
    }

    fn relocate(&mut self, row: usize, target: usize) {
        let (source, weight) = (self.cell_of(row), self.points.weights[row]);
        self.labels[row] = target as Label;
        if self.weights[source] - weight < 1e-3 * weight {
            return self.rebuild();
        }
        self.counts[source] -= 1;
        self.counts[target] += 1;
        self.add(row, source, -weight);
        self.add(row, target, weight);
    }

    /// The factor by which a row's leaving lowers the scatter, if it may leave.
    fn leaving(&self, row: usize) -> Option<f64> {
        let (cell, weight) = (self.cell_of(row), self.points.weights[row]);
        let rest = self.weights[cell] - weight;
        (self.counts[cell] > 1 && rest > 1e-12 * weight).then(|| weight * self.weights[cell] / rest)
    }

    fn loss(&self) -> f64 {
        let gap = |row| distance(self.points.at(row), self.mean(self.cell_of(row)));
        (0..self.labels.len())
            .map(|row| self.points.weights[row] * gap(row))
            .sum()
    }

    /// Offers every row a move until none is taken.
    fn sweep(&mut self, budget: &Budget, mut target_of: impl FnMut(&Self, usize) -> Option<usize>) {
        for _ in 0..MAX_PASSES {
            let mut moved = false;
            for row in 0..self.labels.len() {
                if (row % 64 == 63 || self.points.dim > 8) && budget.is_spent() {
                    return;
                }
                if let Some(target) = target_of(self, row) {
                    self.relocate(row, target);
                    moved = true;
                }
            }
            if !moved {
                return;
            }
        }
    }

    /// Lowers the k-means loss by single moves, and returns it.
    pub fn descend(&mut self, budget: &Budget) -> f64 {
        self.sweep(budget, |cells, row| {
            let (point, source) = (cells.points.at(row), cells.cell_of(row));
            let mut best = (
                None,
                0.999_999 * cells.leaving(row)? * distance(point, cells.mean(source)),
            );
            for target in (0..cells.counts.len()).filter(|target| *target != source) {
                let factor = joining(cells.points.weights[row], cells.weights[target]);
                let cost = factor * distance(point, cells.mean(target));
                if cost < best.1 {
                    best = (Some(target), cost);
                }
            }
            best.0
        });
        self.loss()
    }

    fn add_outer(&self, matrix: &mut [f64], factor: f64, row: usize, cell: usize) {
        let offset = || {
            self.points
                .at(row)
                .iter()
                .zip(self.mean(cell))
                .map(|(x, mean)| x - mean)
        };
        for (entries, left) in matrix.chunks_mut(self.points.dim).zip(offset()) {
            entries
                .iter_mut()
                .zip(offset())
                .for_each(|(entry, right)| *entry += factor * left * right);
        }
    }

    fn information(&self) -> Vec<f64> {
        let dim = self.points.dim;
        let mut matrix = vec![0.0; dim * dim];
        matrix
            .iter_mut()
            .step_by(dim + 1)
            .for_each(|entry| *entry = 1.0 + RIDGE);
        for row in 0..self.labels.len() {
            self.add_outer(
                &mut matrix,
                -self.points.weights[row],
                row,
                self.cell_of(row),
            );
        }
        matrix
    }

    /// The share of the unbinned determinant that `information` keeps. Overwrites it.
    fn share(&self, information: &mut [f64]) -> f64 {
        let Points {
            dim, n_nuisance, ..
        } = *self.points;
        match eliminate(information, dim) {
            true => information
                .iter()
                .step_by(dim + 1)
                .skip(n_nuisance)
                .product(),
            false => 0.0,
        }
    }

    fn apply_move(&self, information: &mut [f64], row: usize, leaving: f64, target: usize) {
        self.add_outer(information, leaving, row, self.cell_of(row));
        let factor = joining(self.points.weights[row], self.weights[target]);
        self.add_outer(information, -factor, row, target);
    }

    /// The share after each move of `row`, with its target.
    fn moves(
        &self,
        row: usize,
        information: &[f64],
        trial: &mut [f64],
        mut visit: impl FnMut(f64, usize),
    ) {
        let Some(leaving) = self.leaving(row) else {
            return;
        };
        for target in (0..self.counts.len()).filter(|target| *target != self.cell_of(row)) {
            trial.copy_from_slice(information);
            self.apply_move(trial, row, leaving, target);
            visit(self.share(trial), target);
        }
    }

    /// Raises the criterion itself by single moves, and returns its share.
    fn ascend(&mut self, budget: &Budget) -> f64 {
        let mut information = self.information();
        let mut trial = information.clone();
        let mut share = self.share(&mut trial);
        self.sweep(budget, |cells, row| {
            let mut best = None;
            cells.moves(row, &information, &mut trial, |after, target| {
                if after > share * (1.0 + 1e-12) {
                    (share, best) = (after, Some(target));
                }
            });
            cells.apply_move(&mut information, row, cells.leaving(row)?, best?);
            best
        });
        self.share(&mut self.information())
    }
}

/// The labellings one move away from `labels`, the most promising `count` of them.
pub fn neighbours(
    points: &Points,
    labels: &[Label],
    n_cells: usize,
    count: usize,
    budget: &Budget,
) -> Vec<Vec<Label>> {
    let mut own = labels.to_vec();
    let cells = Cells::new(points, &mut own, n_cells);
    let (information, mut moves) = (cells.information(), Vec::new());
    let mut trial = information.clone();
    for row in (0..points.len()).take_while(|_| count > 0 && !budget.is_spent()) {
        cells.moves(row, &information, &mut trial, |share, target| {
            moves.push((share, row, target))
        });
    }
    moves.sort_by(|a, b| b.0.total_cmp(&a.0));
    let moved = |&(_, row, target): &(f64, usize, usize)| {
        [&labels[..row], &[target as Label], &labels[row + 1..]].concat()
    };
    moves.iter().take(count).map(moved).collect()
}

/// Labels from k-means++ seeds.
fn seeded_labels(points: &Points, n_cells: usize, random: &mut ChaCha8Rng) -> Vec<Label> {
    let mut labels = vec![0; points.len()];
    let mut costs = points.weights.clone();
    for cell in 0..n_cells {
        let mut remaining = random.random::<f64>() * costs.iter().sum::<f64>();
        let drawn = costs.iter().position(|cost| {
            remaining -= cost;
            remaining < 0.0
        });
        let seed = points.at(drawn.unwrap_or(cell));
        for (row, (label, cost)) in labels.iter_mut().zip(&mut costs).enumerate() {
            let to_seed = points.weights[row] * distance(points.at(row), seed);
            if cell == 0 || to_seed < *cost {
                (*label, *cost) = (cell as Label, to_seed);
            }
        }
    }
    labels
}

/// The least k-means loss to be found from fresh seeds or from the `known` labellings.
fn least_loss(
    points: &Points,
    n_cells: usize,
    known: &[Vec<Label>],
    fresh: &[Label],
    budget: &Budget,
) -> (Vec<Label>, f64) {
    let on_short_line = points.dim == 1 && points.len() <= MAX_INTERVAL_POINTS;
    if let Some(best) = on_short_line
        .then(|| best_intervals(points, n_cells, budget))
        .flatten()
    {
        return best;
    }
    let known = known
        .iter()
        .map(Vec::as_slice)
        .take_while(|_| !budget.is_spent());
    let priced = std::iter::once(fresh).chain(known).map(|labels| {
        let mut labels = labels.to_vec();
        let loss = Cells::new(points, &mut labels, n_cells).loss();
        (labels, loss)
    });
    let (mut labels, _) = priced
        .min_by(|a, b| a.1.total_cmp(&b.1))
        .expect("there is a fresh one");
    let loss = Cells::new(points, &mut labels, n_cells).descend(budget);
    (labels, loss)
}

/// Returns labellings worth an exact look, and the probe whose bound seems lowest.
///
/// The probe descends its bound by subgradient steps aimed at the best value met so far, as in
/// Held and Karp's method. Each k-means optimum on the way also starts an exchange.
pub fn guess(points: &Points, n_cells: usize, budget: &Budget) -> (Vec<Vec<Label>>, Probe) {
    let mut random = ChaCha8Rng::seed_from_u64(0);
    let mut probe = Probe::untilted(points);
    let (mut best_probe, mut lowest_bound) = (probe.clone(), f64::INFINITY);
    let (mut best_labels, mut best_share) = (None, 0.0);
    let (mut known, mut least_of_first) = (Vec::new(), (f64::INFINITY, Vec::new()));
    let mut boldness = 1.0;
    for round in 0..MAX_ROUNDS.min(points.len()) {
        let projected = points.transform(&probe.entries, 0);
        let mut fresh = seeded_labels(&projected, n_cells, &mut random);
        Cells::new(&projected, &mut fresh, n_cells).descend(budget);
        let (mut labels, loss) = least_loss(&projected, n_cells, &known, &fresh, budget);
        let information = Cells::new(points, &mut labels, n_cells).information();
        // Where floats cannot tell the criterion from one, the loss still ranks labellings.
        if round == 0 || loss < least_of_first.0 {
            least_of_first = (loss, labels.clone());
        }
        let is_new = !known.contains(&labels);
        for mut start in is_new.then(|| labels.clone()).into_iter().chain([fresh]) {
            let share = Cells::new(points, &mut start, n_cells).ascend(budget);
            if share > best_share {
                known.push(start.clone());
                (best_labels, best_share) = (Some(start), share);
            }
        }
        known.extend(is_new.then_some(labels));

        let bound = probe.log_bound(loss);
        // The first rounds know too few labellings for their bounds to be trusted.
        if bound < lowest_bound || round < 4 {
            (best_probe, lowest_bound) = (probe.clone(), bound);
        } else {
            boldness *= 0.85;
        }
        let gap = bound - best_share.ln();
        if round >= 3 && gap > 1e-9 {
            probe = probe.tilted(&information, boldness * gap).unwrap_or(probe);
        }
        if (round >= MIN_ROUNDS && gap <= CLOSED_GAP * loss) || budget.is_spent() {
            break;
        }
    }
    (
        best_labels.into_iter().chain([least_of_first.1]).collect(),
        best_probe,
    )
}
