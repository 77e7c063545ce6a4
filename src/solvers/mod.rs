//! The searches for bins. Each takes prepared rows or sums, and knows nothing of the job.

pub mod ceiling;
pub mod cuts;
pub mod edges;
pub mod events;
pub mod exchange;
pub mod intervals;
pub mod slices;
pub mod smoother;
pub mod soft;
pub mod tilt;
