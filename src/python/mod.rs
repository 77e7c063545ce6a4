//! The `scorequant._core` module: conversion only.

#[cfg(target_os = "linux")]
mod allocator;
mod convert;
mod exact;
mod features;
mod fit;
mod partition;
mod passes;
mod rebin;
mod report;
mod workspace;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use pyo3::exceptions::PyKeyboardInterrupt;
use pyo3::prelude::*;

use crate::error::{Error, Result};
use crate::runtime::{Runtime, with_pool};

pyo3::import_exception!(scorequant._base.errors, ScoreQuantError);

const POLL: Duration = Duration::from_millis(50);

impl From<Error> for PyErr {
    fn from(error: Error) -> Self {
        match error {
            Error::Interrupted => PyKeyboardInterrupt::new_err(()),
            refusal => ScoreQuantError::new_err(refusal.to_string()),
        }
    }
}

/// Runs `job` in a private pool without the GIL, while this thread watches for Ctrl-C and shows
/// progress. `call` is a `scorequant._base.threads.Call`.
pub fn run<T: Send>(
    py: Python<'_>,
    call: &Bound<'_, PyAny>,
    job: impl FnOnce(&Runtime) -> Result<T> + Send,
) -> PyResult<T> {
    let threads: usize = call.getattr("n_threads")?.extract()?;
    let call = call.as_unbound();
    let runtime = &Runtime::default();
    let poll = |py: Python<'_>| {
        py.check_signals()?;
        call.call_method1(py, "update", (runtime.fraction(),))
    };
    py.detach(|| {
        with_pool(threads.max(1), |pool| {
            pool.in_place_scope(|scope| {
                let (sender, receiver) = channel();
                scope.spawn(move |_| {
                    if let Ok(result) = catch_unwind(AssertUnwindSafe(|| job(runtime))) {
                        // The receiver is gone only after an interrupt.
                        let _ = sender.send(result);
                    }
                });
                loop {
                    match receiver.recv_timeout(POLL) {
                        Ok(result) => return Ok(result?),
                        Err(RecvTimeoutError::Timeout) => {
                            Python::attach(poll).inspect_err(|_| runtime.stop())?;
                        }
                        Err(RecvTimeoutError::Disconnected) => {
                            return Err(ScoreQuantError::new_err(
                                "internal error in scorequant; please report it with the input",
                            ));
                        }
                    }
                }
            })
        })?
    })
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
