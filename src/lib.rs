//! The numerical core of scorequant. Python reaches it through the `python` feature.

pub mod cells;
pub mod error;
pub mod factor;
pub mod kernels;
pub mod matrix;
pub mod report;
pub mod rule;
pub mod runtime;
pub mod table;

#[cfg(feature = "python")]
mod python;
