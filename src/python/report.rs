//! Reports and predictions.

use numpy::PyArray1;
use pyo3::prelude::*;

use super::convert::{ArrayArgument, Record, record, with_labels};
use crate::report::{Information, Report};
use crate::rule::Rule;

fn information_record<'py>(py: Python<'py>, information: &Information) -> PyResult<Record<'py>> {
    Ok(record! { py;
        "matrix" => &information.matrix,
        "schur" => &information.schur,
        "objective" => information.objective,
        "sigmas" => PyArray1::from_slice(py, &information.sigmas),
        "correlation" => &information.correlation,
        "efficient" => &information.efficient,
        "metric" => &information.metric,
    })
}

/// What `scorequant.report.information.build_report` reads.
pub fn report_record<'py>(py: Python<'py>, report: &Report) -> PyResult<Record<'py>> {
    Ok(record! { py;
        "counts" => PyArray1::from_iter(py, report.counts.iter().map(|&count| count as i64)),
        "yields" => PyArray1::from_slice(py, &report.yields),
        "yield_errors" => PyArray1::from_slice(py, &report.yield_errors),
        "slopes" => &report.slopes,
        "background" => &report.background,
        "binned" => information_record(py, &report.binned)?,
        "unbinned" => information_record(py, &report.unbinned)?,
        "retention" => report.retention,
        "log_intervals" => &report.log_intervals,
        "relative_root" => &report.relative_root,
        "nuisance_to_noise" => report.nuisance_to_noise,
        "redundant" => &report.redundant,
    })
}

#[pyfunction]
fn predict<'py>(
    py: Python<'py>,
    rule: Rule,
    scores: ArrayArgument<'py>,
    call: &Bound<'py, PyAny>,
) -> PyResult<Bound<'py, PyArray1<i64>>> {
    let scores = scores.view();
    let job = |runtime: &_, labels: &mut [i64]| rule.predict(&scores, labels, runtime);
    Ok(with_labels(py, call, scores.shape().0, job)?.0)
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("RESOLVED_NUISANCES", crate::report::RESOLVED_NUISANCES)?;
    module.add_function(wrap_pyfunction!(predict, module)?)
}
