//! The exact geometry of one labelling: value, metric, misplaced rows and exchange stability.

mod ball;
mod filter;
mod peak;
mod scan;

use num_bigint::BigInt;
use rayon::prelude::*;

use self::peak::{Move, Peak};
use super::information::Symmetric;
use super::number::Exact;
use super::refusals::{require_enough_cells, require_identifiable};
use super::table::{Cell, ExactTable, RowClasses};
use crate::error::Result;
use crate::require;
use crate::runtime::Runtime;

/// What `certify_geometry` proves, in the user's units. Cells keep the caller's numbers.
pub struct Stability {
    pub value: Exact,
    pub unbinned_value: Exact,
    /// Row by row.
    pub information: Vec<Exact>,
    /// The weight of each cell, then its slope.
    pub cells: Vec<Vec<Exact>>,
    /// Nuisance columns that the other nuisances explain on every row.
    pub redundant_columns: Vec<usize>,
    /// Nuisance columns that the other nuisances explain in these cells only.
    pub blind_columns: Vec<usize>,
    /// The rows, the target cell and the new value of the best move, if any move gains.
    pub best_move: Option<(Vec<u32>, usize, Exact)>,
    /// Absent when the value is zero, for then there is no metric.
    pub placement: Option<Placement>,
}

pub struct Placement {
    /// Row by row.
    pub metric: Vec<Exact>,
    /// Each row that is strictly nearer to another cell than to its own, with its nearest cell.
    pub misplaced: Vec<(u32, u32)>,
    pub violating_moves: usize,
    /// The maxima over admissible moves of the proposition's left side, its right side, and their
    /// difference. All are zero if nothing can move.
    pub maxima: [Exact; 3],
}

/// A labelling with its empty cells taken out.
struct Labelling<'a> {
    table: &'a ExactTable,
    runtime: &'a Runtime,
    labels: &'a [u32],
    /// For each label, its place in `cells`.
    places: Vec<Option<usize>>,
    cells: Vec<Cell>,
    groups: RowClasses,
    /// Whether a cell holds two groups with weight, so that one of them may leave.
    divisible: Vec<bool>,
}

impl<'a> Labelling<'a> {
    fn new(
        table: &'a ExactTable,
        labels: &'a [u32],
        sums: &[Cell],
        runtime: &'a Runtime,
    ) -> Result<Self> {
        let mut cells = Vec::new();
        let mut place = |cell: &Cell| {
            cells.push(cell.clone());
            cells.len() - 1
        };
        let places: Vec<_> = sums
            .iter()
            .map(|cell| (!cell.is_empty()).then(|| place(cell)))
            .collect();
        let groups = table.groups(|row| labels[row] as usize, runtime)?;
        let mut counts = vec![0_usize; cells.len()];
        for rows in groups.iter().filter(|rows| table.has_weight(rows)) {
            runtime.check()?;
            counts[places[labels[rows[0] as usize] as usize].expect("the cell has weight")] += 1;
        }
        let divisible = counts.iter().map(|count| *count > 1).collect();
        Ok(Self {
            table,
            runtime,
            labels,
            places,
            cells,
            groups,
            divisible,
        })
    }

    #[inline]
    fn cell_of(&self, row: usize) -> Option<usize> {
        self.places[self.labels[row] as usize]
    }

    fn source(&self, candidate: Move) -> usize {
        self.cell_of(candidate.row)
            .expect("a row that moves has weight, and so has its cell")
    }

    /// Whether the group that starts at `row` may leave `cell`, and would change anything.
    #[inline]
    fn can_move(&self, row: usize, cell: usize) -> bool {
        self.divisible[cell] && self.table.has_weight(self.groups.led_by(row))
    }

    /// Rebuilt from the cell sums, so that it holds whatever the move does to the rank of `C`.
    fn value_after(&self, candidate: Move) -> Result<Exact> {
        let group = self.table.group_sums(self.groups.led_by(candidate.row));
        let mut cells = self.cells.clone();
        cells[self.source(candidate)].remove(&group);
        cells[candidate.target].add(&group);
        let information = Symmetric::binned(self.table, &cells, self.runtime)?;
        Ok(information
            .pivots(self.runtime)?
            .value(self.table.n_nuisance))
    }

    /// With a value of zero there is no metric to filter by, so every move is evaluated.
    fn best_move_from_zero(&self) -> Result<Option<Move>> {
        let peak = Peak::above(0.0);
        (0..self.table.n_rows())
            .into_par_iter()
            .try_for_each(|row| {
                let mut moves = peak.shortlist();
                if let Some(source) = self.cell_of(row).filter(|cell| self.can_move(row, *cell)) {
                    for target in (0..self.cells.len()).filter(|target| *target != source) {
                        moves.consider(f64::INFINITY, Move { row, target });
                    }
                }
                moves.settle(|candidate| self.value_after(candidate))
            })?;
        Ok(gaining(peak))
    }
}

fn gaining(peak: Peak) -> Option<Move> {
    peak.into_best()
        .filter(|(gain, _)| gain.is_positive())
        .map(|(_, candidate)| candidate)
}

/// The cell whose mean is nearest to `score`, the first if several are.
pub(super) fn nearest_cell(
    metric: &Symmetric,
    score: &[BigInt],
    cells: &[Cell],
    among: impl Iterator<Item = usize>,
) -> Option<usize> {
    among.min_by_key(|cell| metric.scaled_distance(score, &cells[*cell]))
}

pub fn certify_geometry(
    table: &ExactTable,
    labels: &[u32],
    n_cells: usize,
    runtime: &Runtime,
) -> Result<Stability> {
    require!(
        labels.len() == table.n_rows() && labels.iter().all(|label| (*label as usize) < n_cells),
        "labels must give each row one of the cells"
    );
    let sums = table.cell_sums(|row| labels[row] as usize, n_cells, runtime)?;
    let total = Cell::sum(table.dim(), &sums);
    let labelling = Labelling::new(table, labels, &sums, runtime)?;
    let unbinned = Symmetric::unbinned(table, &total, runtime)?.pivots(runtime)?;
    require_identifiable(table, &unbinned)?;
    require_enough_cells(table, &total, labelling.cells.len(), "labels", runtime)?;
    let information = Symmetric::binned(table, &sums, runtime)?;
    let factor = information.clone().factor(runtime)?;
    let value = factor.value(table.n_nuisance);

    let redundant_columns = unbinned.dependent.clone();
    let is_blind =
        |column: &usize| *column < table.n_nuisance && !redundant_columns.contains(column);
    let blind_columns = factor.dependent.iter().copied().filter(is_blind).collect();

    let label_of: Vec<usize> = (0..n_cells)
        .filter(|label| !sums[*label].is_empty())
        .collect();
    let weight_scale = table.weight_scale();
    let dim = table.dim();
    let entries = || (0..dim * dim).map(|entry| (entry / dim, entry % dim));
    let unit =
        |i: usize, j: usize| &(&table.scores[i].scale * &table.scores[j].scale) * &weight_scale;
    let (best_move, placement) = if value.is_positive() {
        let (inverse, metric) = factor.metrics(table.n_nuisance, runtime)?;
        let found = scan::scan(&labelling, &factor, &inverse, &metric)?;
        let relabel = |(row, cell): &(u32, u32)| (*row, label_of[*cell as usize] as u32);
        let placement = Placement {
            metric: entries()
                .map(|(i, j)| &metric.entry(i, j) * &unit(i, j))
                .collect(),
            misplaced: found.misplaced.iter().map(relabel).collect(),
            violating_moves: found.violating_moves,
            maxima: found.maxima.map(|maximum| &maximum * &weight_scale),
        };
        (found.best_move, Some(placement))
    } else {
        (labelling.best_move_from_zero()?, None)
    };

    let describe_move = |best: Move| {
        let value = table.value_in_user_units(&labelling.value_after(best)?);
        Ok((
            labelling.groups.led_by(best.row).to_vec(),
            label_of[best.target],
            value,
        ))
    };
    Ok(Stability {
        value: table.value_in_user_units(&value),
        unbinned_value: table.value_in_user_units(&unbinned.value(table.n_nuisance)),
        information: entries()
            .map(|(i, j)| &information.entry(i, j) / &unit(i, j))
            .collect(),
        cells: sums
            .iter()
            .map(|cell| table.cell_in_user_units(cell))
            .collect(),
        redundant_columns,
        blind_columns,
        best_move: best_move.map(describe_move).transpose()?,
        placement,
    })
}
