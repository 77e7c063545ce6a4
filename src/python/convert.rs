//! Python's samples, models and rules as the core's types, and matrices as arrays.

use ndarray::Array2;
use numpy::{
    Element, IntoPyArray, PyArray1, PyArray2, PyArrayMethods, PyReadonlyArray1, PyReadonlyArray2,
};
use pyo3::prelude::*;
use pyo3::types::PyDict;
use rayon::prelude::*;

use crate::error::Result;
use crate::kernels::Label;
use crate::linalg::{Affine, Matrix};
use crate::require;
use crate::rule::Rule;
use crate::runtime::{CHUNK, Runtime};
use crate::table::{Array, Model, Sample};

impl<'py> IntoPyObject<'py> for &Matrix {
    type Target = PyArray2<f64>;
    type Output = Bound<'py, PyArray2<f64>>;
    type Error = PyErr;

    fn into_pyobject(self, py: Python<'py>) -> PyResult<Self::Output> {
        let shape = (self.height(), self.width());
        Ok(Array2::from_shape_fn(shape, |(row, column)| self[row][column]).into_pyarray(py))
    }
}

impl<'py> FromPyObject<'_, 'py> for Matrix {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let array: PyReadonlyArray2<f64> = object.extract()?;
        let view = array.as_array();
        Ok(Self::from_fn(view.nrows(), view.ncols(), |row, column| {
            view[(row, column)]
        }))
    }
}

/// Builds a dictionary from `key => value` pairs.
macro_rules! record {
    ($py:expr; $($key:literal => $value:expr),+ $(,)?) => {{
        let record = pyo3::types::PyDict::new($py);
        $(record.set_item(pyo3::intern!($py, $key), $value)?;)+
        record
    }};
}
pub(super) use record;

pub type Record<'py> = Bound<'py, PyDict>;

#[derive(FromPyObject)]
pub enum ArrayArgument<'py> {
    Double(PyReadonlyArray2<'py, f64>),
    Single(PyReadonlyArray2<'py, f32>),
}

impl ArrayArgument<'_> {
    pub fn view(&self) -> Array<'_> {
        match self {
            Self::Double(array) => Array::Double(array.as_array()),
            Self::Single(array) => Array::Single(array.as_array()),
        }
    }
}

/// A `scorequant.ScoreSample`.
#[derive(FromPyObject)]
pub struct SampleArgument<'py> {
    scores: ArrayArgument<'py>,
    weights: Option<PyReadonlyArray1<'py, f64>>,
    derivatives: Option<ArrayArgument<'py>>,
    background: Option<PyReadonlyArray1<'py, bool>>,
    groups: Option<PyReadonlyArray1<'py, u64>>,
}

impl SampleArgument<'_> {
    pub fn view(&self) -> PyResult<Sample<'_>> {
        Ok(Sample {
            scores: self.scores.view(),
            weights: slice_of(&self.weights)?,
            derivatives: self.derivatives.as_ref().map(ArrayArgument::view),
            background: slice_of(&self.background)?,
            groups: slice_of(&self.groups)?,
            variances: None,
        })
    }
}

pub fn slice_of<'a, T: numpy::Element>(
    array: &'a Option<PyReadonlyArray1<'_, T>>,
) -> PyResult<Option<&'a [T]>> {
    Ok(array.as_ref().map(PyReadonlyArray1::as_slice).transpose()?)
}

/// From a `scorequant.criteria.Model`.
impl<'py> FromPyObject<'_, 'py> for Model {
    type Error = PyErr;

    fn extract(model: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        Ok(Self {
            interest: model.getattr("interest")?.extract()?,
            nuisance: model.getattr("nuisance")?.extract()?,
            prior_root: model.getattr("prior_root")?.extract()?,
            fixed_total: model.getattr("fixed_total")?.extract()?,
            mc_uncertainty: model.getattr("mc_uncertainty")?.extract()?,
            titles: model.getattr("titles")?.extract()?,
        })
    }
}

/// From a `scorequant.Quantizer`.
impl<'py> FromPyObject<'_, 'py> for Rule {
    type Error = PyErr;

    fn extract(rule: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let vector = |name| -> PyResult<Vec<f64>> {
            Ok(rule.getattr(name)?.cast::<PyArray1<f64>>()?.to_vec()?)
        };
        Ok(Self {
            origin: vector("origin")?,
            projection: rule.getattr("projection")?.extract()?,
            forms: Affine {
                matrix: rule.getattr("slopes")?.extract()?,
                offset: vector("offsets")?,
            },
        })
    }
}

/// The arrays that `scorequant.Quantizer` is built from.
pub fn rule_record<'py>(py: Python<'py>, rule: &Rule) -> PyResult<Record<'py>> {
    Ok(record! { py;
        "origin" => PyArray1::from_slice(py, &rule.origin),
        "projection" => &rule.projection,
        "slopes" => &rule.forms.matrix,
        "offsets" => PyArray1::from_slice(py, &rule.forms.offset),
    })
}

/// Python's labels as the core's.
pub fn narrow_labels(labels: &[i64], bins: usize) -> Result<Vec<Label>> {
    let valid = labels
        .iter()
        .fold(true, |valid, &label| valid & ((label as usize) < bins));
    require!(valid, "labels must be below the number of bins, {bins}");
    Ok(labels.iter().map(|&label| label as Label).collect())
}

/// `numpy.empty`, called through Python since the binding panics where NumPy raises `MemoryError`.
pub fn empty<T: Element>(py: Python<'_>, len: usize) -> PyResult<Bound<'_, PyArray1<T>>> {
    Ok(py
        .import("numpy")?
        .call_method1("empty", (len, T::get_dtype(py)))?
        .cast_into()?)
}

/// Runs a job that fills a new label array.
pub fn with_labels<'py, T: Send>(
    py: Python<'py>,
    call: &Bound<'_, PyAny>,
    rows: usize,
    job: impl FnOnce(&Runtime, &mut [i64]) -> Result<T> + Send,
) -> PyResult<(Bound<'py, PyArray1<i64>>, T)> {
    let array = empty(py, rows)?;
    let mut borrow = array.readwrite();
    let labels = borrow.as_slice_mut()?;
    let result = super::run(py, call, |runtime| job(runtime, labels))?;
    Ok((array, result))
}

/// The core's labels as Python's.
pub fn widen_labels(labels: &[Label], wide: &mut [i64]) {
    wide.par_iter_mut()
        .zip(labels)
        .with_min_len(4 * CHUNK)
        .for_each(|(wide, &label)| *wide = label.into());
}
