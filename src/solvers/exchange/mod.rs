//! The exchange solver: monotone moves of rows between cells.

mod anneal;
mod basins;
mod descent;
mod gain;
mod moves;
mod options;
mod proximal;
mod scan;
mod search;
mod starts;
mod summary;
#[cfg(test)]
mod tests;

pub use descent::{Budget, Fit, descend};
pub use proximal::ease_boundaries;
pub use scan::{Scan, nearest};
pub use search::{Effort, TINY_TABLE, search};
pub use starts::seeded;
