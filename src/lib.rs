//! The numerical core of scorequant. Python reaches it through the `python` feature.

pub mod error;
pub mod runtime;

#[cfg(feature = "python")]
mod python;
