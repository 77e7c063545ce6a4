//! The map from features to scores, and the sums that fit it.

use numpy::{PyArray1, PyArray2, PyArrayMethods, PyReadonlyArray1, PyReadonlyArray2};
use pyo3::prelude::*;

use super::convert::{ArrayArgument, with_labels};
use super::run;
use crate::error::Result;
use crate::features::splines::{self, Splines, Term};
use crate::features::{self, Axis, FeatureMap};
use crate::linalg::{Affine, Matrix};
use crate::runtime::Runtime;

type Table<'py> = Bound<'py, PyArray2<f64>>;

impl<'py> FromPyObject<'_, 'py> for Axis {
    type Error = PyErr;

    fn extract(axis: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        Ok(Self {
            knots: axis.getattr("knots")?.extract()?,
            places: axis.getattr("places")?.extract()?,
        })
    }
}

impl<'py> FromPyObject<'_, 'py> for Splines {
    type Error = PyErr;

    fn extract(splines: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let (terms, values): (Vec<Term>, Matrix) = splines.extract()?;
        Ok(Self::new(terms, &values))
    }
}

impl<'py> FromPyObject<'_, 'py> for FeatureMap {
    type Error = PyErr;

    fn extract(map: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        Ok(Self {
            axes: map.getattr("axes")?.extract()?,
            log_yields: map.getattr("log_yields")?.extract()?,
            means: map.getattr("means")?.extract()?,
        })
    }
}

/// Runs a job that fills a new array, row by row.
fn with_table<'py>(
    call: &Bound<'py, PyAny>,
    shape: [usize; 2],
    job: impl FnOnce(&mut [f64], &Runtime) -> Result<()> + Send,
) -> PyResult<Table<'py>> {
    // NumPy raises a MemoryError where Rust would abort.
    let numpy = call.py().import("numpy")?;
    let table: Table = numpy.call_method1("empty", (shape,))?.cast_into()?;
    let mut borrow = table.readwrite();
    let entries = borrow.as_slice_mut()?;
    run(call.py(), call, |runtime| job(entries, runtime))?;
    Ok(table)
}

#[pyfunction]
fn feature_places<'py>(
    axes: Vec<Axis>,
    features: ArrayArgument<'py>,
    call: &Bound<'py, PyAny>,
) -> PyResult<Table<'py>> {
    let features = features.view();
    with_table(call, features.shape().into(), |found, runtime| {
        features::places(&axes, &features, found, runtime)
    })
}

#[pyfunction]
fn feature_scores<'py>(
    map: FeatureMap,
    features: ArrayArgument<'py>,
    call: &Bound<'py, PyAny>,
) -> PyResult<Table<'py>> {
    let features = features.view();
    with_table(
        call,
        [features.shape().0, map.n_scores()],
        |found, runtime| map.scores(&features, found, runtime),
    )
}

#[pyfunction]
fn feature_labels<'py>(
    map: FeatureMap,
    matrix: Matrix,
    offset: Vec<f64>,
    features: ArrayArgument<'py>,
    call: &Bound<'py, PyAny>,
) -> PyResult<Bound<'py, PyArray1<i64>>> {
    let (forms, features) = (Affine { matrix, offset }, features.view());
    let job = |runtime: &_, labels: &mut [i64]| map.predict(&forms, &features, labels, runtime);
    Ok(with_labels(call.py(), call, features.shape().0, job)?.0)
}

#[pyfunction]
fn spline_values<'py>(
    splines: Splines,
    places: ArrayArgument<'py>,
    call: &Bound<'py, PyAny>,
) -> PyResult<Table<'py>> {
    let places = places.view();
    with_table(
        call,
        [places.shape().0, splines.width()],
        |found, runtime| splines.evaluate(&places, found, runtime),
    )
}

/// The moments of each batch of rows between two `bounds`, one batch below another.
#[pyfunction]
#[pyo3(signature = (terms, places, values, call, bounds = None))]
fn spline_moments<'py>(
    terms: Vec<Term>,
    places: ArrayArgument<'py>,
    values: PyReadonlyArray2<'py, f64>,
    call: &Bound<'py, PyAny>,
    bounds: Option<Vec<usize>>,
) -> PyResult<Table<'py>> {
    let (places, values) = (places.view(), values.as_array());
    let bounds = bounds.unwrap_or(vec![0, values.nrows()]);
    let stacked = run(call.py(), call, |runtime| {
        let (width, values) = (values.ncols(), values.as_standard_layout());
        let values = values.as_slice().expect("the layout is standard");
        let batches = runtime.map(1..bounds.len(), |end| {
            let batch = bounds[end - 1]..bounds[end];
            splines::moments(&terms, &places, values, width, batch, runtime)
        })?;
        let batches: Vec<Matrix> = batches.into_iter().collect::<Result<_>>()?;
        Ok(Matrix::from_rows(
            width,
            batches.iter().flat_map(Matrix::rows),
        ))
    })?;
    (&stacked).into_pyobject(call.py())
}

#[pyfunction]
fn spline_gram<'py>(
    terms: Vec<Term>,
    places: ArrayArgument<'py>,
    weights: PyReadonlyArray1<'py, f64>,
    call: &Bound<'py, PyAny>,
) -> PyResult<Table<'py>> {
    let (places, weights) = (places.view(), weights.as_slice()?);
    let job = |runtime: &_| splines::gram(&terms, &places, weights, runtime);
    (&run(call.py(), call, job)?).into_pyobject(call.py())
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(feature_places, module)?)?;
    module.add_function(wrap_pyfunction!(feature_scores, module)?)?;
    module.add_function(wrap_pyfunction!(feature_labels, module)?)?;
    module.add_function(wrap_pyfunction!(spline_values, module)?)?;
    module.add_function(wrap_pyfunction!(spline_moments, module)?)?;
    module.add_function(wrap_pyfunction!(spline_gram, module)?)
}
