//! The best labellings so far, in exact arithmetic, and the float tests that they allow.

use std::sync::Mutex;

use super::points::{Points, Rounding, dot};
use super::projection::{Projection, TraceBound};
use super::tree::Pruning;
use super::{Deadline, Label, by_first_appearance};
use crate::error::Result;
use crate::exact::information::Symmetric;
use crate::exact::number::{EPS, Exact, SharedFloat};
use crate::exact::table::{Cell, ExactTable};
use crate::runtime::Runtime;

/// A product of pivots that underflows on the way ends far below this, so no bar below it is used.
const LOWEST_BAR: f64 = 1e-200;

pub struct Incumbent {
    pub value: Exact,
    /// One for each distinct row, numbered by first appearance.
    pub labels: Vec<Label>,
}

/// Holds the `places` best labellings. Of equal values, the labels that sort first rank higher,
/// and no test ever skips a tie, so the outcome does not depend on the order of arrival.
pub struct Incumbents<'a> {
    pub table: &'a ExactTable,
    pub runtime: &'a Runtime,
    /// The sums over each distinct row's copies.
    pub atoms: &'a [Cell],
    pub n_cells: usize,
    pub places: usize,
    pub entries: Mutex<Vec<Incumbent>>,
}

impl Incumbents<'_> {
    pub fn cells(&self, labels: &[Label]) -> Vec<Cell> {
        let mut cells = vec![Cell::empty(self.table.dim()); self.n_cells];
        self.atoms
            .iter()
            .zip(labels)
            .for_each(|(atom, label)| cells[usize::from(*label)].add(atom));
        cells
    }

    /// Enters a labelling if it earns a place. If all places are then taken, `on_change` gets
    /// the value of the last.
    pub fn offer(&self, labels: &[Label], on_change: impl FnOnce(&Exact)) -> Result<()> {
        let labels = by_first_appearance(labels);
        let information = Symmetric::binned(self.table, &self.cells(&labels), self.runtime)?;
        let value = information
            .pivots(self.runtime)?
            .value(self.table.n_nuisance);
        let mut entries = self.entries.lock().expect("no holder of the lock panics");
        let rank = |held: &Incumbent| {
            value
                .cmp(&held.value)
                .then_with(|| held.labels.cmp(&labels))
        };
        if let Err(place) = entries.binary_search_by(rank)
            && place < self.places
        {
            entries.insert(place, Incumbent { value, labels });
            entries.truncate(self.places);
            entries
                .get(self.places - 1)
                .map(|last| &last.value)
                .map(on_change);
        }
        Ok(())
    }

    /// The value at a place, counted from zero, if that is taken.
    pub fn value_at(&self, place: usize) -> Option<Exact> {
        let entries = self.entries.lock().expect("no holder of the lock panics");
        entries.get(place).map(|entry| entry.value.clone())
    }
}

/// The search for everything that could earn a place among the incumbents.
///
/// It works in the coordinates of the completed projection. Beside the projection's test on the loss, it
/// keeps `M`, the unbinned information less the scatter so far. Every completion has `I ≤ M`, so its
/// pivots are at most those of `M`; and they sum to at most its trace, which is at most that of `M`
/// less the bound. The largest product under both limits bounds the determinant.
pub struct Ranking<'a> {
    incumbents: &'a Incumbents<'a>,
    deadline: &'a Deadline<'a>,
    /// The distinct row at each depth.
    order: &'a [usize],
    bounds: &'a [f64],
    /// The value that a share of one stands for.
    reference: &'a Exact,
    ceiling: TraceBound,
    rounding: Rounding,
    dim: usize,
    n_nuisance: usize,
    /// `M` at the root, raised by more than all later rounding can lower it.
    root: Vec<f64>,
    limit: SharedFloat,
    /// A product of pivots below this is certainly below the last incumbent.
    bar: SharedFloat,
}

impl<'a> Ranking<'a> {
    pub fn new(
        incumbents: &'a Incumbents<'a>,
        (whitened, reference): (&Points, &'a Exact),
        projection: &Projection,
        (order, bounds): (&'a [usize], &'a [f64]),
        deadline: &'a Deadline<'a>,
    ) -> Self {
        let Points {
            dim, n_nuisance, ..
        } = *whitened;
        let matrix = projection.completed();
        let products = |left| matrix.chunks(dim).map(move |right| dot(left, right));
        let mut root: Vec<f64> = matrix.chunks(dim).flat_map(products).collect();
        // The scatter `AᵀA` errs no more than its trace can. Forming the root, subtracting from it
        // and eliminating (Higham's backward error) each err in proportion to the trace.
        let scatter = Rounding::of(whitened, &matrix);
        let operations = (order.len() + 4 * dim + 16) as f64;
        let margin = 2.0 * scatter.error(scatter.size)
            + 2.0 * operations * EPS * (dot(&matrix, &matrix) + scatter.size);
        root.iter_mut()
            .step_by(dim + 1)
            .for_each(|entry| *entry += margin);
        let ranking = Self {
            incumbents,
            deadline,
            order,
            bounds,
            reference,
            ceiling: projection.ceiling(),
            rounding: Rounding::of(whitened, &projection.entries),
            dim,
            n_nuisance,
            root,
            limit: SharedFloat::new(f64::INFINITY),
            bar: SharedFloat::new(0.0),
        };
        if let Some(last) = incumbents.value_at(incumbents.places - 1) {
            ranking.raise_to(&last);
        }
        ranking
    }

    fn raise_to(&self, value: &Exact) {
        let share = value / self.reference;
        self.limit
            .set(self.rounding.above(self.ceiling.loss_at(&share)));
        // The last factor covers the rounding of the product that is compared with this.
        let bar = (&share * &self.ceiling.volume).float_below() * (1.0 - 1e-9);
        self.bar.set(if bar > LOWEST_BAR { bar } else { 0.0 });
    }

    #[inline(always)]
    fn admits_in(&self, dim: usize, trail: &mut Trail, depth: usize, factor: f64) -> bool {
        let (before, after) = trail.matrices[depth * dim * dim..].split_at_mut(dim * dim);
        let (work, offset) = (&mut trail.work[..dim * dim], &trail.offset[..dim]);
        let mut trace = -self.bounds[depth + 1];
        for i in 0..dim {
            for j in 0..=i {
                after[i * dim + j] = before[i * dim + j] - factor * offset[i] * offset[j];
                work[i * dim + j] = after[i * dim + j];
            }
            trace += if i < self.n_nuisance {
                0.0
            } else {
                work[i * dim + i]
            };
        }
        let pivots = |work: &[f64], i: usize| work[i * dim + i];
        let bound = match eliminate(work, dim) {
            true => largest_product((self.n_nuisance..dim).map(|i| pivots(work, i)), trace),
            false => 0.0,
        };
        let hopeless = bound < self.bar.get();
        !hopeless
    }
}

/// Eliminates the lower triangle of a square matrix, leaving the pivots on its diagonal. Returns
/// false, part-way, if one is not positive.
#[inline(always)]
fn eliminate(matrix: &mut [f64], dim: usize) -> bool {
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

/// The largest product of non-negative numbers that stay under `caps` and sum to at most `total`.
#[inline(always)]
fn largest_product(caps: impl ExactSizeIterator<Item = f64> + Clone, total: f64) -> f64 {
    let (count, total) = (caps.len(), total.max(0.0));
    let (mut level, mut n_capped) = (total / count as f64, 0);
    loop {
        let capped = caps.clone().filter(|cap| *cap < level);
        let (now_capped, used) = capped.fold((0, 0.0), |(n, used), cap| (n + 1, used + cap));
        if now_capped <= n_capped || now_capped == count {
            return caps.map(|cap| cap.min(level)).product();
        }
        (level, n_capped) = ((total - used) / (count - now_capped) as f64, now_capped);
    }
}

pub struct Trail {
    /// `M` above each row, and below the last.
    matrices: Vec<f64>,
    work: Vec<f64>,
    offset: Vec<f64>,
}

impl Pruning for Ranking<'_> {
    type Trail = Trail;

    fn trail(&self) -> Trail {
        let mut matrices = vec![0.0; self.root.len() * (self.order.len() + 1)];
        matrices[..self.root.len()].copy_from_slice(&self.root);
        Trail {
            matrices,
            work: self.root.clone(),
            offset: vec![0.0; self.dim],
        }
    }

    #[inline]
    fn limit(&self) -> f64 {
        self.limit.get()
    }

    #[inline(always)]
    fn admits(
        &self,
        trail: &mut Trail,
        depth: usize,
        factor: f64,
        offset: impl ExactSizeIterator<Item = f64>,
    ) -> bool {
        let dim = offset.len();
        trail.offset[..dim]
            .iter_mut()
            .zip(offset)
            .for_each(|(slot, x)| *slot = x);
        self.admits_in(dim, trail, depth, factor)
    }

    fn reach(&self, labels: &[Label], _: f64) -> bool {
        let mut by_row = vec![0; self.incumbents.atoms.len()];
        self.order
            .iter()
            .zip(labels)
            .for_each(|(row, label)| by_row[*row] = *label);
        self.incumbents
            .offer(&by_row, |last| self.raise_to(last))
            .is_ok()
            && !self.deadline.has_passed()
    }
}
