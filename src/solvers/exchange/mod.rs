//! The exchange solver: monotone moves of rows between cells.

mod basins;
mod criterion;
mod descent;
mod moves;
mod scan;
mod search;
mod starts;
pub mod summary;
mod tether;

pub use criterion::{Criterion, Evaluation};
pub use descent::{Budget, Fit, descend};
pub use scan::{Scan, nearest};
pub use search::{Effort, TINY_TABLE, search};
pub use tether::ease_boundaries;
