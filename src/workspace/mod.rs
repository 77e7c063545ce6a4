//! The HistFactory likelihood and its fits.
//!
//! A *loss* is half a deviance: minus the log likelihood, counted from a perfect fit. Parameters
//! that act on one bin alone are profiled inside that bin's [`BinCell`], so Newton's method sees
//! only the shared ones.

mod cell;
mod channel;
mod cholesky;
mod errors;
mod expansion;
mod limits;
mod model;
mod newton;
mod parameter;
mod profile;
pub mod rebin;
mod search;
mod template;

pub use cell::BinCell;
pub use channel::{BinInputs, Channel};
pub use cholesky::Cholesky;
pub use errors::Uncertainties;
pub use expansion::{Curvature, Expansion};
pub use limits::{Exclusion, Sensitivity};
pub use model::BinnedModel;
pub use newton::Minimum;
pub use parameter::{Constraint, OwnFactor, Parameter};
pub use profile::Profile;
pub use search::Minimiser;
pub use template::{Scaling, Template};
