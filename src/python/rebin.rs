//! Rebinning a workspace, and smoothing a template.

use numpy::PyArray1;
use pyo3::prelude::*;

use super::convert::{Record, record};
use super::run;
use super::workspace::BinnedLikelihood;
use crate::linalg::Matrix;
use crate::objective::Floors;
use crate::solvers::smoother::{Denoised, Lines};
use crate::workspace::BinnedModel;
use crate::workspace::rebin::{Figure, Request, Strip};

/// Each hypothesis's likelihood, with the place of its parameter of interest.
type Hypotheses<'py> = Vec<(Bound<'py, BinnedLikelihood>, usize)>;

fn models<'a>(hypotheses: &'a Hypotheses) -> Vec<(&'a BinnedModel, usize)> {
    Vec::from_iter(
        hypotheses
            .iter()
            .map(|(core, interest)| (&core.get().model, *interest)),
    )
}

/// From a `scorequant.binning.rebin.Request`.
impl<'py> FromPyObject<'_, 'py> for Request {
    type Error = PyErr;

    fn extract(request: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let floors = request.getattr("floors")?;
        Ok(Self {
            figure: match request.getattr("goal")?.extract::<String>()?.as_str() {
                "significance" => Figure::Significance,
                "limit" => Figure::Limit,
                _ => Figure::Sigma,
            },
            floors: Floors {
                rows: floors.getattr("rows")?.extract()?,
                total: floors.getattr("total")?.extract()?,
                background: floors.getattr("background")?.extract()?,
                effective_rows: floors.getattr("effective_rows")?.extract()?,
            },
            budget: request.getattr("budget")?.extract()?,
            most_by_channel: request.getattr("most_by_channel")?.extract()?,
            keep: request.getattr("keep")?.extract()?,
            tolerance: request.getattr("tolerance")?.extract()?,
            denoise: request.getattr("denoise")?.extract()?,
        })
    }
}

#[pyfunction]
fn rebin<'py>(
    hypotheses: Hypotheses<'py>,
    request: Request,
    call: &Bound<'py, PyAny>,
) -> PyResult<Record<'py>> {
    let models = models(&hypotheses);
    let found = run(call.py(), call, |runtime| {
        crate::workspace::rebin::rebin(&models, &request, runtime)
    })?;
    let figures = || found.figures.iter();
    Ok(record! { call.py();
        "cuts" => &found.cuts,
        "too_small" => &found.too_small,
        "original" => Vec::from_iter(figures().map(|one| one.original)),
        "denoised" => Vec::from_iter(figures().map(|one| one.denoised)),
        "alone" => Vec::from_iter(figures().map(|one| one.alone)),
        "bound" => Vec::from_iter(figures().map(|one| one.bound)),
        "least_ratio" => found.least_ratio,
    })
}

/// The goal's figure for each hypothesis as it stands.
#[pyfunction]
fn rebin_figures(
    hypotheses: Hypotheses,
    request: Request,
    call: &Bound<'_, PyAny>,
) -> PyResult<Vec<f64>> {
    let models = models(&hypotheses);
    run(call.py(), call, |runtime| {
        let figures = runtime.map(models, |(model, interest)| {
            request.figure.of(model, interest, runtime)
        })?;
        figures.into_iter().collect()
    })
}

/// The channels that are cut alike, and which runs of their bins meet the floors.
#[pyfunction]
fn rebin_strips<'py>(
    hypotheses: Hypotheses<'py>,
    request: Request,
    call: &Bound<'py, PyAny>,
) -> PyResult<Vec<Record<'py>>> {
    let (py, models) = (call.py(), models(&hypotheses));
    let strips = run(py, call, |runtime| Strip::all(&models, &request, runtime))?;
    let describe = |strip: Strip| {
        Ok(record! { py;
            "channels" => strip.channels,
            "kept" => strip.kept,
            "most" => strip.most_runs.min(strip.most.unwrap_or(usize::MAX)),
            "admitted" => PyArray1::from_vec(py, strip.admitted),
        })
    };
    strips.into_iter().map(describe).collect()
}

/// Templates with the same bins, without their noise. Each has rows for its contents, their
/// variances and then its shifts, and comes back as it is if it is to be left alone.
#[pyfunction]
fn denoise(py: Python<'_>, templates: Vec<Matrix>) -> PyResult<Bound<'_, PyAny>> {
    let smoothed = py.detach(|| {
        let bins = templates.first().map_or(0, Matrix::width);
        let lines = Lines::of(bins, templates.iter().map(|rows| (&rows[0], &rows[1])));
        let smooth = |rows: &Matrix| {
            let smooth = Denoised::of(&rows[0], &rows[1], &lines)?;
            let shifts = rows.rows().skip(2).map(|shift| smooth.shift(shift));
            Some(Matrix::from_rows(
                bins,
                [smooth.contents(), smooth.variances()]
                    .into_iter()
                    .chain(shifts),
            ))
        };
        Vec::from_iter(
            templates
                .iter()
                .map(|rows| smooth(rows).unwrap_or_else(|| rows.clone())),
        )
    });
    Vec::from_iter(&smoothed).into_pyobject(py)
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(denoise, module)?)?;
    module.add_function(wrap_pyfunction!(rebin, module)?)?;
    module.add_function(wrap_pyfunction!(rebin_figures, module)?)?;
    module.add_function(wrap_pyfunction!(rebin_strips, module)?)
}
