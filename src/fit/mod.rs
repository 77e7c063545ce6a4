//! Rules for new events, for any sample and criterion.
//!
//! A table is read in chunks, of which one in memory is the simplest case. [`RuleFit`] and
//! [`Measurement`] never see it: they ask for a [`Pass`], and absorb what it adds up.

mod candidates;
mod cells;
mod contest;
mod copies;
mod drawn;
mod feasible;
mod folds;
mod frame;
mod line;
mod machine;
mod measure;
mod pass;
mod refine;
mod repair;
mod risk;
mod settings;
mod shape;
#[cfg(test)]
mod tests;

pub use frame::Frame;
pub use machine::{FittedRule, RuleFit};
pub use measure::Measurement;
pub use pass::{Binning, Chunk, Pass, PassSums};
pub use settings::Settings;
