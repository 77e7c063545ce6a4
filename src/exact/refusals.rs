//! Problems on which no labelling can have a positive determinant.

use num_bigint::BigInt;
use num_traits::{One, Zero};

use super::information::{ExactFactor, Symmetric};
use super::number::Wide;
use super::table::{Cell, ExactTable};
use crate::error::{Error, Result};
use crate::runtime::Runtime;

/// A mean this small beside the mean size of its column is what float centring leaves behind.
const CENTRING_RESIDUE: f64 = 1e-13;

/// Refuses a table whose unbinned information leaves a parameter of interest undetermined.
pub fn require_identifiable(table: &ExactTable, unbinned: &ExactFactor) -> Result<()> {
    if !unbinned.semidefinite {
        return Err(Error::Refused(
            "prior is not positive semidefinite when its entries are read exactly, and the data do \
             not make up for it. Build it from Fractions, or add a little to its diagonal."
                .into(),
        ));
    }
    let Some(&column) = unbinned
        .dependent
        .iter()
        .find(|column| **column >= table.n_nuisance)
    else {
        return Ok(());
    };
    let constant = if table.fixed_total {
        " and a constant"
    } else {
        ""
    };
    Err(Error::Refused(format!(
        "data: {} is not identifiable, since it is zero or a linear combination of other \
         columns{constant}. Drop it or one of those, or constrain them with a prior.",
        table.names[column]
    )))
}

/// Refuses too few cells for the determinant to be anything but zero, or rounding residue.
pub fn require_enough_cells(
    table: &ExactTable,
    total: &Cell,
    n_cells: usize,
    argument: &str,
    runtime: &Runtime,
) -> Result<()> {
    if n_cells > table.dim() {
        return Ok(());
    }
    let prior_rank = Symmetric::prior(table).pivots(runtime)?.rank();
    // With a fixed total, or a total slope that the prior already covers, one cell adds no rank.
    let mut with_mean = Symmetric::prior(table);
    with_mean.add_cell(&without_residue(table, total), 1);
    let centred = table.fixed_total || with_mean.pivots(runtime)?.rank() == prior_rank;
    // Free nuisances set no such count: cells can be exactly blind to them.
    let free = (table.dim() - table.n_nuisance).saturating_sub(prior_rank);
    let needed = free + usize::from(centred && free > 0);
    if n_cells >= needed {
        return Ok(());
    }
    let scores = if needed > free {
        "centred scores"
    } else {
        "scores"
    };
    Err(Error::Refused(format!(
        "{argument}: {n_cells} cells cannot determine {free} free parameters from {scores}. The \
         number of cells must be {needed} or more, or a prior given."
    )))
}

/// The total slope, with zero for each column of floats that is centred up to rounding.
fn without_residue(table: &ExactTable, total: &Cell) -> Cell {
    let weight_range = Wide::of(&table.weight_unit).shifted(table.weights.bits);
    let slope = table
        .scores
        .iter()
        .zip(&total.slope)
        .map(|(column, slope)| {
            let size =
                |row| table.weights.fraction_of_range(row) * column.fraction_of_range(row).abs();
            let size: f64 = (0..table.n_rows()).map(size).sum();
            let sum = (Wide::of(slope) / weight_range)
                .shifted(-column.bits)
                .to_float();
            let rounded = column.may_be_rounded() || table.weights.may_be_rounded();
            match rounded && sum.abs() < CENTRING_RESIDUE * size {
                true => BigInt::zero(),
                false => slope.clone(),
            }
        });
    Cell {
        weight: BigInt::one(),
        slope: slope.collect(),
    }
}
