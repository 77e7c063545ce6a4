//! Conversion for the exact mode. Rationals go back as unreduced `(numerator, denominator)` pairs.

use std::mem::take;

use num_bigint::BigInt;
use num_rational::BigRational;
use numpy::{IntoPyArray, PyReadonlyArray1};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use super::run;
use crate::error::Result;
use crate::exact::{self, Exact, ExactTable, IntegerColumn, ProofRequest};
use crate::partition::first_guess;
use crate::runtime::Runtime;

#[derive(FromPyObject)]
enum ColumnArgument<'py> {
    Floats(PyReadonlyArray1<'py, f64>),
    Integers(Vec<BigInt>, BigInt),
}

/// A `scorequant.certify._table.ExactTable`.
#[derive(FromPyObject)]
struct TableArgument<'py> {
    columns: Vec<ColumnArgument<'py>>,
    weights: ColumnArgument<'py>,
    prior: Vec<BigRational>,
    n_nuisance: usize,
    fixed_total: bool,
    titles: Vec<String>,
}

impl ColumnArgument<'_> {
    /// Reads the column later, on a thread of the pool.
    fn reader(&mut self) -> Box<dyn FnOnce() -> Result<IntegerColumn> + Send + '_> {
        match self {
            Self::Floats(values) => {
                let values = values.as_array();
                Box::new(move || IntegerColumn::from_floats(values.to_vec()))
            }
            Self::Integers(numerators, denominator) => {
                Box::new(|| IntegerColumn::from_integers(take(numerators), take(denominator)))
            }
        }
    }
}

impl TableArgument<'_> {
    fn reader(&mut self) -> impl FnOnce(&Runtime) -> Result<ExactTable> + Send {
        let Self {
            columns,
            weights,
            prior,
            n_nuisance,
            fixed_total,
            titles,
        } = self;
        let (columns, weights): (Vec<_>, _) = (
            columns.iter_mut().map(ColumnArgument::reader).collect(),
            weights.reader(),
        );
        move |runtime| {
            let columns = runtime
                .map(columns, |read| read())?
                .into_iter()
                .collect::<Result<_>>()?;
            ExactTable::new(
                columns,
                weights()?,
                prior,
                *n_nuisance,
                *fixed_total,
                take(titles),
            )
        }
    }
}

fn pairs(values: impl IntoIterator<Item = Exact>) -> Vec<(BigInt, BigInt)> {
    values.into_iter().map(Exact::into_parts).collect()
}

#[pyfunction]
fn certify_geometry<'py>(
    py: Python<'py>,
    mut table: TableArgument<'py>,
    labels: PyReadonlyArray1<'py, u32>,
    n_cells: u16,
    call: &Bound<'py, PyAny>,
) -> PyResult<Bound<'py, PyDict>> {
    let (table, labels) = (table.reader(), labels.as_array());
    let found = run(py, call, |runtime| {
        exact::certify_geometry(&table(runtime)?, &labels.to_vec(), n_cells.into(), runtime)
    })?;
    let fields = PyDict::new(py);
    fields.set_item("value", found.value.into_parts())?;
    fields.set_item("unbinned_value", found.unbinned_value.into_parts())?;
    fields.set_item("information", pairs(found.information))?;
    fields.set_item(
        "cells",
        found.cells.into_iter().map(pairs).collect::<Vec<_>>(),
    )?;
    fields.set_item("redundant", found.redundant_columns)?;
    fields.set_item("blind_columns", found.blind_columns)?;
    let best_move = found
        .best_move
        .map(|(rows, target, value)| (rows, target, value.into_parts()));
    fields.set_item("best_move", best_move)?;
    if let Some(placement) = found.placement {
        let (rows, nearest): (Vec<u32>, Vec<u32>) = placement.misplaced.into_iter().unzip();
        fields.set_item("metric", pairs(placement.metric))?;
        fields.set_item("misplaced_rows", rows.into_pyarray(py))?;
        fields.set_item("nearest_cells", nearest.into_pyarray(py))?;
        fields.set_item("violating_moves", placement.violating_moves)?;
        fields.set_item("maxima", pairs(placement.maxima))?;
    }
    Ok(fields)
}

#[pyfunction]
fn certify_partition<'py>(
    py: Python<'py>,
    mut table: TableArgument<'py>,
    n_cells: u16,
    places: usize,
    max_distinct_rows: usize,
    seconds: f64,
    call: &Bound<'py, PyAny>,
) -> PyResult<Bound<'py, PyDict>> {
    let table = table.reader();
    let found = run(py, call, |runtime| {
        let n_cells = n_cells.into();
        let guess = &|points: &_| first_guess(points, n_cells, places - 1, runtime);
        let request = ProofRequest {
            n_cells,
            places,
            max_distinct_rows,
            seconds,
            guess,
        };
        exact::certify_partition(&table(runtime)?, &request, runtime)
    })?;
    let ranking = found.ranking.into_iter();
    let ranking = ranking.map(|(value, labels)| (value.into_parts(), labels.into_pyarray(py)));
    let fields = PyDict::new(py);
    fields.set_item("proved", found.proved)?;
    fields.set_item("ranking", ranking.collect::<Vec<_>>())?;
    fields.set_item(
        "cells",
        found.cells.into_iter().map(pairs).collect::<Vec<_>>(),
    )?;
    fields.set_item("upper_bound", found.upper_bound.into_parts())?;
    fields.set_item("unbinned_value", found.unbinned_value.into_parts())?;
    fields.set_item("n_distinct_rows", found.n_distinct_rows)?;
    fields.set_item("redundant", found.redundant_columns)?;
    Ok(fields)
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(certify_geometry, module)?)?;
    module.add_function(wrap_pyfunction!(certify_partition, module)?)
}
