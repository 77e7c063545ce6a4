//! The numerical core of scorequant. Python reaches it through the `python` feature.

pub mod error;
pub mod exact;
pub mod features;
pub mod fit;
pub mod kernels;
pub mod linalg;
pub mod memory;
pub mod objective;
pub mod partition;
pub mod report;
pub mod rule;
pub mod runtime;
pub mod solvers;
pub mod sums;
pub mod table;
pub mod workspace;

#[cfg(feature = "python")]
mod python;
