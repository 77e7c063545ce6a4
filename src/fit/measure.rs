//! The report of some bins on a whole table: one pass for their sums, and one for the intervals.

use std::sync::Arc;

use super::frame::Frame;
use super::pass::{Binning, Pass, PassSums};
use crate::error::Result;
use crate::objective::Binned;
use crate::report::{Influence, Optimism, Report};
use crate::sums::BinSums;
use crate::sums::term::MASS;

pub struct Measurement {
    frame: Arc<Frame>,
    binning: Binning,
    copies: bool,
    sums: Option<BinSums>,
    influence: Option<Influence>,
}

impl Measurement {
    pub fn new(frame: Arc<Frame>, binning: Binning) -> Self {
        Self {
            frame,
            binning,
            copies: false,
            sums: None,
            influence: None,
        }
    }

    /// For a fit, which knows the sums already, and whether equal rows are one event.
    pub(super) fn after_fit(self, sums: BinSums, copies: bool) -> Self {
        Self {
            sums: Some(sums),
            copies,
            ..self
        }
    }

    pub fn binning(&self) -> &Binning {
        &self.binning
    }

    pub fn next_pass(&self) -> Option<Pass> {
        let (frame, binning, copies) = (self.frame.clone(), self.binning.clone(), self.copies);
        match (self.sums.clone(), &self.influence) {
            (None, _) => Some(Pass::Tally(frame, binning)),
            (Some(sums), None) => Some(Pass::Measure {
                frame,
                binning,
                sums,
                copies,
            }),
            (Some(_), Some(_)) => None,
        }
    }

    pub fn absorb(&mut self, found: &PassSums) {
        let counted = match found {
            PassSums::Tallied(sums) => sums.first(),
            PassSums::Measured(influence, sums) => {
                self.influence = Some(influence.clone());
                sums.as_ref()
            }
            _ => unreachable!("no such pass was asked for"),
        };
        if let Some(mut sums) = counted.cloned() {
            // Negative weights can empty a rule's bin on other rows. It then counts for nothing.
            for bin in 0..sums.bins() {
                if matches!(self.binning, Binning::Rule(_)) && sums.mass(bin) <= 0.0 {
                    sums.0[bin][MASS..].fill(0.0);
                }
            }
            self.sums = Some(sums);
        }
    }

    /// The report on these rows or, given the `optimism` of a fit to them, on new ones.
    pub fn report(&self, optimism: Option<Optimism>) -> Result<Report> {
        let (Some(sums), Some(influence)) = (&self.sums, &self.influence) else {
            unreachable!("a report follows the last pass");
        };
        let Frame { basis, marked, .. } = &*self.frame;
        Ok(Report::new(
            basis,
            sums,
            *marked,
            Binned::new(basis, sums)?,
            influence,
            optimism,
        ))
    }
}
