//! The `scorequant._core` module: conversion only.

mod convert;
mod exact;
mod features;
mod fit;
mod partition;
mod passes;
mod pool;
mod rebin;
mod report;
mod workspace;

use pyo3::exceptions::{PyKeyboardInterrupt, PyMemoryError};
use pyo3::prelude::*;

use self::pool::run;
use crate::error::Error;

pyo3::import_exception!(scorequant._base.errors, ScoreQuantError);

impl From<Error> for PyErr {
    fn from(error: Error) -> Self {
        match error {
            Error::Interrupted => PyKeyboardInterrupt::new_err(()),
            Error::OutOfMemory => PyMemoryError::new_err(error.to_string()),
            refusal => ScoreQuantError::new_err(refusal.to_string()),
        }
    }
}

#[pyfunction]
fn available_threads() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

#[pyfunction]
fn simd_level() -> &'static str {
    crate::kernels::LEVEL.0
}

#[pyfunction]
fn simd_levels() -> Vec<&'static str> {
    crate::kernels::levels()
        .into_iter()
        .map(|(name, _)| name)
        .collect()
}

#[pymodule]
fn _core(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add_function(wrap_pyfunction!(available_threads, module)?)?;
    module.add_function(wrap_pyfunction!(simd_level, module)?)?;
    module.add_function(wrap_pyfunction!(simd_levels, module)?)?;
    features::register(module)?;
    fit::register(module)?;
    passes::register(module)?;
    partition::register(module)?;
    rebin::register(module)?;
    report::register(module)?;
    exact::register(module)?;
    workspace::register(module)?;
    Ok(())
}
