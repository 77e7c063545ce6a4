//! Depth-first search through every partition of some points into a given number of cells.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use rayon::Scope;

use super::points::{Points, distance, joining, per_weight};
use super::{Deadline, Label};

/// Float operations after which a task hands its open branches to the pool and looks at the clock.
const TASK_WORK: usize = 1 << 19;

/// What a search is for: what it may skip, and what it does with a complete labelling.
pub trait Pruning: Sync {
    /// Whatever it keeps for each depth of the current branch.
    type Trail;

    fn trail(&self) -> Self::Trail;

    /// A branch is skipped when its loss and the bound on the rest add up to more than this.
    fn limit(&self) -> f64;

    /// Whether to go on after row `depth` has added `factor × offset offsetᵀ` to the scatter.
    fn admits(
        &self,
        trail: &mut Self::Trail,
        depth: usize,
        factor: f64,
        offset: impl ExactSizeIterator<Item = f64>,
    ) -> bool;

    /// Returns false to give up the whole search.
    fn reach(&self, labels: &[Label], loss: f64) -> bool;
}

/// Which points are pieces of one row, and so must share a cell.
pub struct Ties {
    /// For each point, the first piece of its row.
    first_piece: Vec<usize>,
    /// For each point, how many rows have their first piece there or later.
    rows_ahead: Vec<usize>,
}

impl Ties {
    /// `rows` holds the row of each point.
    pub fn new(rows: &[usize]) -> Self {
        let mut firsts = HashMap::new();
        let first_piece: Vec<usize> = rows
            .iter()
            .enumerate()
            .map(|(point, row)| *firsts.entry(row).or_insert(point))
            .collect();
        let mut rows_ahead = vec![firsts.len()];
        for (point, first) in first_piece.iter().enumerate() {
            rows_ahead.push(rows_ahead[point] - usize::from(*first == point));
        }
        Self {
            first_piece,
            rows_ahead,
        }
    }

    pub fn n_rows(&self) -> usize {
        self.rows_ahead[0]
    }
}

pub struct Tree<'a, G> {
    pub points: &'a Points,
    pub ties: Ties,
    /// `bounds[i]` is a lower bound on the loss of the rows from `i` on. The last entry is zero.
    pub bounds: &'a [f64],
    /// No more than there are distinct rows. Every cell gets one.
    pub n_cells: usize,
    pub pruning: &'a G,
    pub deadline: &'a Deadline<'a>,
}

/// Row `depth` in `cell`, below the current labels of the rows before it.
#[derive(Clone, Copy)]
struct Placing {
    depth: u32,
    cell: Label,
    loss: f64,
}

impl<G: Pruning> Tree<'_, G> {
    /// Returns whether every branch was visited or ruled out.
    pub fn search(&self) -> bool {
        let abandoned = AtomicBool::new(false);
        rayon::in_place_scope(|scope| self.task(vec![0], scope, &abandoned));
        !abandoned.into_inner()
    }

    fn task<'s>(&'s self, path: Vec<Label>, scope: &Scope<'s>, abandoned: &'s AtomicBool) {
        let open = match self.points.dim {
            _ if self.deadline.has_passed() => None,
            1 => Walk::<G, 1>::new(self).run(&path),
            2 => Walk::<G, 2>::new(self).run(&path),
            3 => Walk::<G, 3>::new(self).run(&path),
            4 => Walk::<G, 4>::new(self).run(&path),
            _ => Walk::<G, ANY_DIMENSION>::new(self).run(&path),
        };
        abandoned.fetch_or(open.is_none(), Relaxed);
        // This thread goes on with the deepest branch, while others steal the shallowest.
        for path in open.into_iter().flatten() {
            scope.spawn(move |scope| self.task(path, scope, abandoned));
        }
    }
}

const ANY_DIMENSION: usize = 0;

/// The state of one task. A fixed `DIM` lets the compiler unroll the loops over coordinates.
struct Walk<'a, G: Pruning, const DIM: usize> {
    tree: &'a Tree<'a, G>,
    trail: G::Trail,
    labels: Vec<Label>,
    /// Record `i + 1` is the weight, sum and mean of row `i`'s cell just after it joined. Record 0
    /// is an empty cell. Nothing is ever subtracted, so going back up adds no rounding.
    records: Vec<f64>,
    /// The record of each cell, and the record that each row's cell had before it.
    current: Vec<usize>,
    replaced: Vec<usize>,
    n_open: usize,
    pending: Vec<Placing>,
}

impl<'a, G: Pruning, const DIM: usize> Walk<'a, G, DIM> {
    fn new(tree: &'a Tree<'a, G>) -> Self {
        let n_rows = tree.points.len();
        Self {
            tree,
            trail: tree.pruning.trail(),
            labels: Vec::with_capacity(n_rows),
            records: vec![0.0; (n_rows + 1) * (2 * tree.points.dim + 1)],
            current: vec![0; tree.n_cells],
            replaced: vec![0; n_rows],
            n_open: 0,
            pending: Vec::new(),
        }
    }

    #[inline(always)]
    fn dim(&self) -> usize {
        if DIM == ANY_DIMENSION {
            self.tree.points.dim
        } else {
            DIM
        }
    }

    /// Searches below `path` for a while. Returns the paths still open, or nothing to give up.
    fn run(mut self, path: &[Label]) -> Option<Vec<Vec<Label>>> {
        let Tree {
            points,
            bounds,
            n_cells,
            pruning,
            ..
        } = *self.tree;
        let node_work = self.dim() * (n_cells + self.dim() * self.dim() / 4) + 8;
        let mut allowance = TASK_WORK / node_work + 2 * points.len();
        self.pending.push(Placing {
            depth: 0,
            cell: 0,
            loss: 0.0,
        });
        while let Some(branch) = self.pending.pop() {
            let next = branch.depth as usize + 1;
            if branch.loss + bounds[next] > pruning.limit() || !self.enter(branch) {
                continue;
            }
            if next == points.len() {
                pruning.reach(&self.labels, branch.loss).then_some(())?;
            } else if let Some(&cell) = path.get(next) {
                self.pending
                    .push(self.branch(next, cell.into(), branch.loss));
            } else {
                self.expand(next, branch.loss);
            }
            allowance -= 1;
            if allowance == 0 {
                break;
            }
            if DIM == ANY_DIMENSION
                && allowance.is_multiple_of(256)
                && self.tree.deadline.has_passed()
            {
                return None;
            }
        }
        let path_to = |open: &Placing| [&self.labels[..open.depth as usize], &[open.cell]].concat();
        Some(self.pending.iter().map(path_to).collect())
    }

    #[inline(always)]
    fn branch(&self, depth: usize, cell: usize, loss: f64) -> Placing {
        let (dim, points) = (self.dim(), self.tree.points);
        let record = &self.records[self.current[cell] * (2 * dim + 1)..][..2 * dim + 1];
        let (point, mean) = (
            &points.coordinates[depth * dim..][..dim],
            &record[dim + 1..],
        );
        let gap = match points.n_nuisance {
            0 => distance(point, mean),
            skipped => distance(&point[skipped..], &mean[skipped..]),
        };
        let loss = loss + joining(points.weights[depth], record[0]) * gap;
        Placing {
            depth: depth as u32,
            cell: cell as Label,
            loss,
        }
    }

    /// Queues the cells that row `depth` may join, the cheapest on top. A row may open only the
    /// next unused cell, so that each partition is met once.
    #[inline(always)]
    fn expand(&mut self, depth: usize, loss: f64) {
        let Tree {
            ref ties,
            bounds,
            n_cells,
            pruning,
            ..
        } = *self.tree;
        let cells = match self.labels.get(ties.first_piece[depth]) {
            Some(&cell) => cell.into()..usize::from(cell) + 1,
            None if ties.rows_ahead[depth] == n_cells - self.n_open => self.n_open..self.n_open + 1,
            None => 0..n_cells.min(self.n_open + 1),
        };
        let (first, limit) = (self.pending.len(), pruning.limit());
        for cell in cells {
            let branch = self.branch(depth, cell, loss);
            if branch.loss + bounds[depth + 1] > limit {
                continue;
            }
            self.pending.push(branch);
            let mut place = self.pending.len() - 1;
            while place > first && self.pending[place - 1].loss < branch.loss {
                self.pending.swap(place - 1, place);
                place -= 1;
            }
        }
    }

    /// Goes back up to the branch's parent, then down the branch if the pruning admits it.
    #[inline(always)]
    fn enter(&mut self, branch: Placing) -> bool {
        let (depth, cell) = (branch.depth as usize, usize::from(branch.cell));
        for row in (depth..self.labels.len()).rev() {
            self.current[usize::from(self.labels[row])] = self.replaced[row];
            self.n_open -= usize::from(self.replaced[row] == 0);
        }
        self.labels.truncate(depth);

        let (dim, points) = (self.dim(), self.tree.points);
        let (point, weight) = (
            &points.coordinates[depth * dim..][..dim],
            points.weights[depth],
        );
        let stride = 2 * dim + 1;
        let (earlier, later) = self.records.split_at_mut((depth + 1) * stride);
        let (old, new) = (
            &earlier[self.current[cell] * stride..][..stride],
            &mut later[..stride],
        );
        let offset = point.iter().zip(&old[dim + 1..]).map(|(x, mean)| x - mean);
        if !self
            .tree
            .pruning
            .admits(&mut self.trail, depth, joining(weight, old[0]), offset)
        {
            return false;
        }
        new[0] = old[0] + weight;
        let share = per_weight(new[0]);
        for axis in 0..dim {
            new[1 + axis] = old[1 + axis] + weight * point[axis];
            new[1 + dim + axis] = new[1 + axis] * share;
        }
        self.replaced[depth] = std::mem::replace(&mut self.current[cell], depth + 1);
        self.n_open += usize::from(self.replaced[depth] == 0);
        self.labels.push(branch.cell);
        true
    }
}
