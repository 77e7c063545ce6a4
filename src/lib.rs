//! The numerical core of scorequant. Python reaches it through the `python` feature.

pub mod cells;
pub mod error;
pub mod exact;
pub mod exchange;
pub mod factor;
pub mod fit;
pub mod geometry;
pub mod interval;
pub mod kernels;
pub mod matrix;
pub mod partition;
pub mod report;
pub mod rule;
pub mod runtime;
pub mod soft;
pub mod table;
pub mod tilt;

#[cfg(feature = "python")]
mod python;
