//! Rules for new events, for any sample and criterion.
//!
//! A table is read in chunks, of which one in memory is the simplest case. One pass gives its
//! `Totals`, and one a `Draw` of bounded size. [`choose`] fits candidate rules on the draw and
//! picks one on held-out rows. A few rounds of [`Shape::tally`] and [`refine`] then bring the
//! rule to all rows.

mod candidates;
mod events;
mod feasible;
mod folds;
mod line;
mod refine;
mod repair;
mod select;
mod shape;

pub use events::Events;
pub use refine::{cut_grid, refine, turn_grid};
pub use select::{Choice, Settings, choose};
pub use shape::Shape;
