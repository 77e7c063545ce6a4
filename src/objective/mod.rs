//! What bins are worth, and the least that each must hold.

mod binned;
mod floors;
mod goal;

pub use binned::{Binned, variance_share};
pub use floors::{Floors, Limits};
pub use goal::Goal;
