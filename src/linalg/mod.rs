//! Small dense matrices and their factors.

mod factor;
mod matrix;

pub use factor::*;
pub use matrix::*;
