//! The exchange solver: monotone moves of rows between cells.

mod basins;
mod descent;
mod gain;
mod moves;
mod proximal;
mod scan;
mod search;
mod starts;
mod summary;

pub use descent::{Budget, Fit, descend};
pub use proximal::ease_boundaries;
pub use scan::{Scan, nearest};
pub use search::{Effort, TINY_TABLE, search};
