//! Proofs in rational arithmetic.
//!
//! Floats appear only as filters with proved error bounds, and as the caller's guesses. No
//! arithmetic is shared with the float solver, so that each is an independent check of the other.

mod column;
mod geometry;
mod information;
mod number;
mod refusals;
mod search;
mod table;

pub use column::IntegerColumn;
pub use geometry::{Stability, certify_geometry};
pub use number::Exact;
pub use search::{Guess, Points, ProofRequest, ProvedOptimum, certify_partition};
pub use table::ExactTable;
