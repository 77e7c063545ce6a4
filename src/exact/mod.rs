//! Proofs in rational arithmetic.
//!
//! Floats appear only as filters with proved error bounds, and as guesses. Nothing is shared with
//! the float solver, so that each is an independent check of the other.

mod column;
mod geometry;
mod information;
mod number;
mod refusals;
mod search;
mod table;

pub use column::Column;
pub use geometry::{Geometry, certify_geometry};
pub use number::Exact;
pub use search::{Optimum, certify_partition};
pub use table::Table;
