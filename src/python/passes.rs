//! Passes and their sums, which are opaque to Python and can be pickled for Dask's workers.

use std::sync::Arc;

use numpy::PyReadonlyArray1;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::convert::{SampleArgument, narrow_labels, slice_of};
use super::run;
use crate::fit::{Chunk, Frame, Pass, PassSums};
use crate::kernels::Label;
use crate::table::{Model, Sample, Totals};

/// A `scorequant.data.table.Chunk`.
#[derive(FromPyObject)]
struct ChunkArgument<'py> {
    sample: SampleArgument<'py>,
    start: u64,
    labels: Option<PyReadonlyArray1<'py, i64>>,
    values: Option<PyReadonlyArray1<'py, f64>>,
    variances: Option<PyReadonlyArray1<'py, f64>>,
}

fn encoded(value: &impl serde::Serialize) -> PyResult<(Vec<u8>,)> {
    let bytes = postcard::to_allocvec(value);
    Ok((bytes.map_err(|error| PyValueError::new_err(error.to_string()))?,))
}

fn decoded<T: serde::de::DeserializeOwned>(bytes: &[u8]) -> PyResult<T> {
    postcard::from_bytes(bytes).map_err(|error| PyValueError::new_err(error.to_string()))
}

#[pyclass(name = "Pass", module = "scorequant._core", frozen)]
pub struct PyPass(pub Pass);

#[pymethods]
impl PyPass {
    #[new]
    fn unpickled(bytes: &[u8]) -> PyResult<Self> {
        decoded(bytes).map(Self)
    }

    fn __getnewargs__(&self) -> PyResult<(Vec<u8>,)> {
        encoded(&self.0)
    }

    #[staticmethod]
    fn survey() -> Self {
        Self(Pass::Survey)
    }

    fn __call__(
        &self,
        py: Python<'_>,
        chunk: ChunkArgument<'_>,
        call: &Bound<'_, PyAny>,
    ) -> PyResult<PyPassSums> {
        let sample = Sample {
            variances: slice_of(&chunk.variances)?,
            ..chunk.sample.view()?.reborrow()
        };
        let (start, labels, values) = (
            chunk.start,
            slice_of(&chunk.labels)?,
            slice_of(&chunk.values)?,
        );
        run(py, call, |runtime| {
            let labels = &narrow_labels(labels.unwrap_or_default(), Label::MAX.into())?;
            self.0
                .run(
                    &Chunk {
                        sample: sample.reborrow(),
                        start,
                        labels,
                        values,
                    },
                    runtime,
                )
                .map(PyPassSums)
        })
    }
}

#[pyclass(name = "PassSums", module = "scorequant._core", frozen)]
pub struct PyPassSums(pub PassSums);

#[pymethods]
impl PyPassSums {
    #[new]
    fn unpickled(bytes: &[u8]) -> PyResult<Self> {
        decoded(bytes).map(Self)
    }

    fn __getnewargs__(&self) -> PyResult<(Vec<u8>,)> {
        encoded(&self.0)
    }

    /// The sums of these rows and of the next ones.
    fn __add__(&self, other: &Self) -> PyResult<Self> {
        Ok(Self(self.0.clone().merged(&other.0)?))
    }
}

#[pyclass(name = "Frame", frozen)]
pub struct PyFrame(pub Arc<Frame>);

#[pymethods]
impl PyFrame {
    #[new]
    fn new(
        py: Python<'_>,
        survey: &PyPassSums,
        model: Model,
        call: &Bound<'_, PyAny>,
    ) -> PyResult<Self> {
        run(py, call, |_| Ok(Self(Arc::new(survey.0.frame(&model)?))))
    }

    #[getter]
    fn n_rows(&self) -> usize {
        self.0.totals.rows
    }

    /// The weight of every row, if they are all alike.
    #[getter]
    fn common_weight(&self) -> Option<f64> {
        let Totals {
            rows,
            extent,
            moments,
            ..
        } = &self.0.totals;
        let alike = extent.mass >= (1.0 - 1e-9) * extent.heaviest * *rows as f64;
        (alike && moments.negative_root[0][0] == 0.0).then_some(extent.heaviest)
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<PyPass>()?;
    module.add_class::<PyPassSums>()?;
    module.add_class::<PyFrame>()
}
