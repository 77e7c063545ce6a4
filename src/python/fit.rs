//! The passes and the decisions of a fit.

use numpy::{PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;

use super::convert::{Record, SampleArgument, narrow_labels, record, rule_record};
use super::report::report_record;
use super::run;
use crate::error::Result;
use crate::fit::{self, Choice, Events, Settings, Shape};
use crate::linalg::Matrix;
use crate::objective::Binned;
use crate::objective::{Goal, Limits};
use crate::report::{Report, SamplingNoise};
use crate::rule::Rule;
use crate::sums::BinSums;
use crate::table::{Basis, Model};
use crate::table::{Draw, Totals};

type Call<'py> = Bound<'py, PyAny>;

/// A table's totals and the model, from which every process derives the same working units.
#[derive(FromPyObject)]
struct Frame(Totals, Model);

impl Frame {
    fn basis(&self) -> Result<Basis> {
        self.0.basis(&self.1)
    }
}

#[pyfunction]
fn totals(py: Python<'_>, sample: SampleArgument<'_>, call: &Call<'_>) -> PyResult<Totals> {
    let sample = sample.view()?;
    run(py, call, |runtime| Totals::of(&sample, runtime))
}

#[pyfunction]
fn merge_totals(left: Totals, right: Totals) -> Result<Totals> {
    left.merged(&right)
}

/// Refuses a table that cannot measure the model's parameters.
#[pyfunction]
fn check_frame(py: Python<'_>, frame: Frame) -> Result<()> {
    py.detach(|| frame.basis().map(drop))
}

type Vector<'py, T> = Bound<'py, PyArray1<T>>;

/// The chunk's drawn rows, and how many rows each stands for.
#[pyfunction]
fn draw<'py>(
    py: Python<'py>,
    sample: SampleArgument<'py>,
    start: u64,
    frame: Frame,
    size: usize,
    seed: u64,
    call: &Call<'py>,
) -> PyResult<(Vector<'py, i64>, Vector<'py, f64>)> {
    let sample = sample.view()?;
    let draw = run(py, call, |runtime| {
        Draw::of(
            &sample,
            start,
            &frame.0,
            &frame.basis()?,
            size,
            seed,
            runtime,
        )
    })?;
    Ok((
        PyArray1::from_iter(py, draw.rows.iter().map(|&row| row as i64)),
        PyArray1::from_vec(py, draw.inflation),
    ))
}

fn choice_record<'py>(
    py: Python<'py>,
    choice: Choice,
    sums: &BinSums,
    interests: usize,
) -> PyResult<Record<'py>> {
    let retention = |value: f64| (value / interests as f64).exp();
    let candidates: Vec<_> = (choice.candidates.iter())
        .map(|one| {
            (
                &one.name,
                retention(one.value),
                one.held_value().map_or(f64::NAN, retention),
                one.noise.ratio,
            )
        })
        .collect();
    let chosen = &choice.candidates[choice.chosen];
    Ok(record! { py;
        "shape" => choice.shape,
        "sums" => &sums.0,
        "limits" => choice.limits,
        "grid" => choice.grid,
        "optimism" => choice.optimism,
        "method" => &chosen.name,
        "epsilon" => chosen.epsilon,
        "crowded" => choice.crowded,
        "hardening_gap" => chosen.hardening_gap,
        "candidates" => candidates,
    })
}

#[pyfunction]
fn choose<'py>(
    py: Python<'py>,
    drawn: SampleArgument<'py>,
    inflation: PyReadonlyArray1<'py, f64>,
    frame: Frame,
    settings: Settings,
    call: &Call<'py>,
) -> PyResult<Record<'py>> {
    let (drawn, inflation) = (drawn.view()?, inflation.as_slice()?);
    let (sums, choice) = run(py, call, |runtime| {
        let basis = frame.basis()?;
        let events = Events::new(&drawn, inflation, &basis.layout.units, runtime)?;
        let choice = fit::choose(&events, &basis, settings, runtime)?;
        Ok((events.tally(&choice.shape), choice))
    })?;
    choice_record(py, choice, &sums, frame.1.interest.len())
}

/// The best intervals of `values`. Rows with `variances` are a histogram's bins, not a sample.
#[pyfunction]
fn choose_edges<'py>(
    py: Python<'py>,
    sample: SampleArgument<'py>,
    values: PyReadonlyArray1<'py, f64>,
    variances: Option<PyReadonlyArray1<'py, f64>>,
    frame: Frame,
    settings: Settings,
    call: &Call<'py>,
) -> PyResult<Record<'py>> {
    let (sample, values) = (sample.view()?, values.as_slice()?);
    let variances = variances
        .as_ref()
        .map(PyReadonlyArray1::as_slice)
        .transpose()?;
    let settings = Settings {
        along: true,
        validate: variances.is_none(),
        ..settings
    };
    let (sums, choice) = run(py, call, |runtime| {
        let basis = frame.basis()?;
        let events = Events::along(values, &sample, variances, &basis.layout.units, runtime)?;
        let choice = fit::choose(&events, &basis, settings, runtime)?;
        Ok((events.tally(&choice.shape), choice))
    })?;
    choice_record(py, choice, &sums, frame.1.interest.len())
}

fn matrices<'py>(py: Python<'py>, sums: &[BinSums]) -> PyResult<Bound<'py, PyAny>> {
    sums.iter()
        .map(|sums| &sums.0)
        .collect::<Vec<_>>()
        .into_pyobject(py)
}

/// A chunk's bin sums under each of some rules.
#[pyfunction]
fn tally<'py>(
    py: Python<'py>,
    sample: SampleArgument<'py>,
    frame: Frame,
    shapes: Vec<Shape>,
    call: &Call<'py>,
) -> PyResult<Bound<'py, PyAny>> {
    let sample = sample.view()?;
    let sums: Vec<BinSums> = run(py, call, |runtime| {
        let units = frame.basis()?.layout.units;
        shapes
            .iter()
            .map(|shape| shape.tally(&sample, &units, runtime))
            .collect()
    })?;
    matrices(py, &sums)
}

/// Whether some sums meet the floors and see the nuisances; then, for each parameter of interest,
/// their value and their expected loss to noise in the regression.
#[pyfunction]
fn judge(
    frame: Frame,
    limits: Limits,
    epsilon: f64,
    sums: Matrix,
) -> Result<(bool, bool, f64, f64)> {
    let (basis, sums) = (&frame.basis()?, BinSums(sums));
    let goal = Goal {
        basis,
        limits,
        epsilon,
    };
    let Some(binned) = goal.binned(&sums) else {
        return Ok((false, false, f64::NEG_INFINITY, 0.0));
    };
    let noise = SamplingNoise::of(basis, &sums, &binned);
    let value = goal.value_of(&binned.factor) / goal.interests() as f64;
    Ok((
        limits.admit_all(&sums),
        noise.is_resolved(),
        value,
        noise.loss.min(1e6).ln_1p(),
    ))
}

#[pyfunction]
fn turn_grid(frame: Frame, grid: Shape, sums: Matrix) -> Result<Option<(f64, Shape)>> {
    let goal = Goal {
        basis: &frame.basis()?,
        limits: Limits::default(),
        epsilon: 0.0,
    };
    Ok(fit::turn_grid(&grid, &BinSums(sums), &goal))
}

#[pyfunction]
fn refine<'py>(
    py: Python<'py>,
    drawn: SampleArgument<'py>,
    inflation: PyReadonlyArray1<'py, f64>,
    frame: Frame,
    aim: (Limits, f64, f64),
    current: (Shape, Matrix),
    call: &Call<'py>,
) -> PyResult<Vec<Shape>> {
    let ((limits, epsilon, step), (shape, sums)) = (aim, current);
    let (drawn, inflation) = (drawn.view()?, inflation.as_slice()?);
    run(py, call, |runtime| {
        let basis = &frame.basis()?;
        let events = Events::new(&drawn, inflation, &basis.layout.units, runtime)?;
        fit::refine(
            &events,
            &shape,
            &BinSums(sums),
            &Goal {
                basis,
                limits,
                epsilon,
            },
            step,
            runtime,
        )
    })
}

#[pyfunction]
fn cut_grid<'py>(
    py: Python<'py>,
    frame: Frame,
    limits: Limits,
    settings: Settings,
    grid: Shape,
    small: Matrix,
    call: &Call<'py>,
) -> PyResult<(Shape, Bound<'py, PyAny>)> {
    let (shape, sums) = run(py, call, |runtime| {
        let goal = Goal {
            basis: &frame.basis()?,
            limits,
            epsilon: 0.0,
        };
        fit::cut_grid(&grid, &BinSums(small), &goal, &settings, runtime)
    })?;
    Ok((shape, (&sums.0).into_pyobject(py)?.into_any()))
}

/// The rule with its bins in rising order, and the sums in that order.
#[pyfunction]
fn finish<'py>(py: Python<'py>, frame: Frame, shape: Shape, sums: Matrix) -> PyResult<Record<'py>> {
    let (basis, sums) = (&frame.basis()?, BinSums(sums));
    let order = match shape {
        Shape::Cells(_) => Goal {
            basis,
            limits: Limits::default(),
            epsilon: 0.0,
        }
        .order(&sums),
        Shape::Intervals { .. } => (0..sums.bins()).collect(),
    };
    Ok(record! { py;
        "rule" => rule_record(py, &shape.reordered(&order).rule(&basis.layout.units))?,
        "sums" => &Matrix::from_rows(sums.0.width(), order.iter().map(|&bin| &sums.0[bin])),
    })
}

#[derive(FromPyObject)]
enum Bins<'py> {
    Labels(PyReadonlyArray1<'py, i64>),
    Rule(Rule),
}

/// A chunk's bin sums and, given those of the whole table, its rows' influence on the report.
#[pyfunction]
fn measure<'py>(
    py: Python<'py>,
    sample: SampleArgument<'py>,
    frame: Frame,
    bins: Bins<'py>,
    count: usize,
    whole: Option<Matrix>,
    call: &Call<'py>,
) -> PyResult<Bound<'py, PyAny>> {
    let sample = sample.view()?;
    let bins = match &bins {
        Bins::Labels(labels) => Ok(labels.as_slice()?),
        Bins::Rule(rule) => Err(rule),
    };
    let parts = run(py, call, |runtime| {
        let basis = frame.basis()?;
        let labels = bins.map_or_else(
            |rule| rule.labels(&sample.scores, runtime),
            |labels| narrow_labels(labels, count),
        )?;
        let mut parts = vec![BinSums::of(
            &sample,
            &basis.layout.units,
            &labels,
            count,
            runtime,
        )?];
        if let Some(whole) = whole {
            parts.push(BinSums(
                Binned::new(&basis, &BinSums(whole))?
                    .influence(&basis, &sample, &labels, runtime)?,
            ));
        }
        Ok(parts)
    })?;
    matrices(py, &parts)
}

/// The report of a table's sums, with a share of their profiled information.
#[pyfunction]
fn assemble(
    py: Python<'_>,
    frame: Frame,
    sums: Matrix,
    marked: bool,
    influence: Matrix,
    share: f64,
) -> PyResult<Record<'_>> {
    let report = py.detach(|| -> Result<_> {
        let (basis, sums) = (frame.basis()?, BinSums(sums));
        let binned = Binned::new(&basis, &sums)?.discounted(&basis, share);
        Ok(Report::new(&basis, &sums, marked, &binned, &influence))
    })?;
    report_record(py, &report)
}

/// The tilted ceiling on retention, for one parameter of interest and each number of bins.
#[pyfunction]
fn ceilings(
    py: Python<'_>,
    sample: SampleArgument<'_>,
    model: Model,
    bins: Vec<usize>,
    call: &Call<'_>,
) -> PyResult<Vec<f64>> {
    let sample = sample.view()?;
    run(py, call, |runtime| {
        let basis = Basis::of(&sample, &model, runtime)?;
        let table = crate::table::Table::new(&sample, &basis, runtime)?;
        let criterion = crate::objective::Criterion::new(&table, 0.0);
        let ceiling = |&bins: &usize| {
            let found = crate::solvers::slices::tilted(
                &table.rows,
                &criterion,
                bins.min(table.rows.len()),
                runtime,
            )?;
            Ok((crate::partition::rounded_outward(found.ceiling, &basis)
                - basis.unbinned_objective())
            .exp()
            .min(1.0))
        };
        bins.iter().map(ceiling).collect()
    })
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(totals, module)?)?;
    module.add_function(wrap_pyfunction!(merge_totals, module)?)?;
    module.add("MASS", crate::sums::term::MASS)?;
    module.add_function(wrap_pyfunction!(check_frame, module)?)?;
    module.add_function(wrap_pyfunction!(draw, module)?)?;
    module.add_function(wrap_pyfunction!(choose, module)?)?;
    module.add_function(wrap_pyfunction!(choose_edges, module)?)?;
    module.add_function(wrap_pyfunction!(tally, module)?)?;
    module.add_function(wrap_pyfunction!(judge, module)?)?;
    module.add_function(wrap_pyfunction!(refine, module)?)?;
    module.add_function(wrap_pyfunction!(cut_grid, module)?)?;
    module.add_function(wrap_pyfunction!(turn_grid, module)?)?;
    module.add_function(wrap_pyfunction!(finish, module)?)?;
    module.add_function(wrap_pyfunction!(measure, module)?)?;
    module.add_function(wrap_pyfunction!(assemble, module)?)?;
    module.add_function(wrap_pyfunction!(ceilings, module)?)
}
