//! What the first pass has found, and every later one needs.

use serde::{Deserialize, Serialize};

use crate::table::{Basis, Totals};

#[derive(Debug, Serialize, Deserialize)]
pub struct Frame {
    pub totals: Totals,
    pub basis: Basis,
    /// Whether the rows come with a background mask.
    pub marked: bool,
    /// The number of bins that the caller's labels use.
    pub labelled_bins: usize,
}
