//! The exchange solver: monotone moves of rows between cells.

mod criterion;
mod descent;
mod moves;
mod scan;
mod search;
mod starts;
pub mod summary;

pub use criterion::{Criterion, Evaluation};
pub use descent::{Budget, Fit, descend};
pub use scan::{Scan, nearest};
pub use search::{Effort, search};

/// A constant that the environment can override while the solver is being tuned.
#[macro_export]
macro_rules! tune {
    ($name:literal, $default:expr) => {{
        static VALUE: std::sync::LazyLock<f64> = std::sync::LazyLock::new(|| {
            std::env::var(concat!("SQ_", $name))
                .ok()
                .and_then(|text| text.parse().ok())
                .unwrap_or($default)
        });
        *VALUE
    }};
}
