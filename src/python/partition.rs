//! Partitions, intervals and the efficient-score bound.

use numpy::{PyArray1, PyArrayMethods, PyReadonlyArray1};
use pyo3::prelude::*;

use super::convert::{
    Record, SampleArgument, empty, narrow_labels, record, rule_record, widen_labels, with_labels,
};
use super::report::report_record;
use crate::partition::{self, Config};
use crate::solvers::intervals;
use crate::table::{Basis, Model, fingerprint};

/// From a `scorequant.DExchangeConfig`.
impl<'py> FromPyObject<'_, 'py> for Config {
    type Error = PyErr;

    fn extract(config: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        Ok(Self {
            seed: config.getattr("seed")?.extract()?,
            initializer_restarts: config.getattr("initializer_restarts")?.extract()?,
            solver_restarts: config.getattr("solver_restarts")?.extract()?,
            max_scans: config.getattr("max_scans")?.extract()?,
        })
    }
}

#[pyfunction]
fn optimize_partition<'py>(
    py: Python<'py>,
    sample: SampleArgument<'py>,
    model: Model,
    bins: usize,
    config: Config,
    initial: Option<PyReadonlyArray1<'py, i64>>,
    call: &Bound<'py, PyAny>,
) -> PyResult<Record<'py>> {
    let (sample, initial) = (
        sample.view()?,
        initial
            .as_ref()
            .map(PyReadonlyArray1::as_slice)
            .transpose()?,
    );
    let (labels, (found, fingerprint)) =
        with_labels(py, call, sample.rows(), |runtime, labels| {
            let initial = initial
                .map(|labels| narrow_labels(labels, bins))
                .transpose()?;
            let found =
                partition::optimize(&sample, &model, bins, config, initial.as_deref(), runtime)?;
            widen_labels(&found.labels, labels);
            // Only a result with a ceiling can be compared with a bound.
            let fingerprint = found
                .ceiling
                .map(|_| fingerprint(&sample, runtime))
                .transpose()?;
            Ok((found, fingerprint))
        })?;
    Ok(record! { py;
        "labels" => labels,
        "report" => report_record(py, &found.report)?,
        "history" => PyArray1::from_slice(py, &found.history),
        "scans" => found.scans,
        "moves" => found.moves,
        "stable" => found.stable,
        "ceiling" => found.ceiling,
        "violating_moves" => found.geometry.violating_moves,
        "maximum_violation" => found.geometry.maximum_violation,
        "maximum_bound" => found.geometry.maximum_bound,
        "maximum_residual" => found.geometry.maximum_residual,
        "rule" => found.rule.map(|rule| rule_record(py, &rule)).transpose()?,
        "fingerprint" => fingerprint,
    })
}

#[pyfunction]
fn efficient_score_bound<'py>(
    py: Python<'py>,
    sample: SampleArgument<'py>,
    model: Model,
    bins: usize,
    call: &Bound<'py, PyAny>,
) -> PyResult<Record<'py>> {
    let sample = sample.view()?;
    let efficient = empty::<f64>(py, sample.rows())?;
    let mut borrow = efficient.readwrite();
    let scores = borrow.as_slice_mut()?;
    let (labels, (bound, unbinned, fingerprint)) =
        with_labels(py, call, sample.rows(), |runtime, labels| {
            let basis = Basis::of(&sample, &model, runtime)?;
            let bound =
                partition::efficient_score_bound(&sample, &basis, bins, scores, labels, runtime)?;
            Ok((
                bound,
                basis.unbinned_objective(),
                fingerprint(&sample, runtime)?,
            ))
        })?;
    Ok(record! { py;
        "labels" => labels,
        "bound" => bound,
        "unbinned" => unbinned,
        "efficient" => &efficient,
        "fingerprint" => fingerprint,
    })
}

#[pyfunction]
fn interval_partition<'py>(
    py: Python<'py>,
    values: PyReadonlyArray1<'py, f64>,
    weights: Option<PyReadonlyArray1<'py, f64>>,
    bins: usize,
    call: &Bound<'py, PyAny>,
) -> PyResult<Record<'py>> {
    let (values, weights) = (
        values.as_slice()?,
        weights
            .as_ref()
            .map(PyReadonlyArray1::as_slice)
            .transpose()?,
    );
    let (labels, found) = with_labels(py, call, values.len(), |runtime, labels| {
        intervals::solve(values, weights, bins, labels, runtime)
    })?;
    Ok(record! { py;
        "labels" => labels,
        "edges" => PyArray1::from_vec(py, found.edges),
        "cell_weights" => PyArray1::from_vec(py, found.masses),
        "cell_means" => PyArray1::from_vec(py, found.means),
        "within_sum_of_squares" => found.loss,
        "retention" => found.retention,
    })
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(optimize_partition, module)?)?;
    module.add_function(wrap_pyfunction!(efficient_score_bound, module)?)?;
    module.add_function(wrap_pyfunction!(interval_partition, module)?)
}
