//! The exact maximum of a quantity over all moves, from few exact evaluations.

use std::sync::Mutex;

use crate::error::Result;
use crate::exact::number::{Exact, SharedFloat};

/// The group of identical rows that starts at `row`, and the cell that it would go to.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Move {
    pub row: usize,
    pub target: usize,
}

pub struct Peak {
    /// A move whose upper bound is below this cannot be the maximum, nor tie with it.
    bar: SharedFloat,
    best: Mutex<Option<(Exact, Move)>>,
}

impl Peak {
    /// Moves certainly below `bound` are of no interest.
    pub fn above(bound: f64) -> Self {
        Self {
            bar: SharedFloat::new(bound),
            best: Mutex::new(None),
        }
    }

    #[inline]
    pub fn may_reach(&self, upper_bound: f64) -> bool {
        upper_bound >= self.bar.get()
    }

    pub fn shortlist(&self) -> Shortlist<'_> {
        Shortlist {
            peak: self,
            candidates: Vec::new(),
        }
    }

    /// The maximum and the first move that attains it, whatever the order of evaluation.
    pub fn into_best(self) -> Option<(Exact, Move)> {
        self.best
            .into_inner()
            .expect("no holder of the lock panics")
    }

    fn offer(&self, value: Exact, candidate: Move) {
        let mut best = self.best.lock().expect("no holder of the lock panics");
        let beats = |(held, first): &(Exact, Move)| value.cmp(held).then(first.cmp(&candidate));
        if best.as_ref().is_none_or(|held| beats(held).is_gt()) {
            self.bar.set(value.float_below().max(self.bar.get()));
            *best = Some((value, candidate));
        }
    }
}

/// The candidates of one block of rows.
pub struct Shortlist<'a> {
    peak: &'a Peak,
    candidates: Vec<(f64, Move)>,
}

impl Shortlist<'_> {
    #[inline]
    pub fn consider(&mut self, upper_bound: f64, candidate: Move) {
        if self.peak.may_reach(upper_bound) {
            self.candidates.push((upper_bound, candidate));
        }
    }

    /// Evaluates the most promising moves first, until no other can matter.
    pub fn settle(mut self, evaluate: impl Fn(Move) -> Result<Exact>) -> Result<()> {
        self.candidates.sort_unstable_by(|a, b| b.0.total_cmp(&a.0));
        for (upper_bound, candidate) in self.candidates {
            if !self.peak.may_reach(upper_bound) {
                break;
            }
            self.peak.offer(evaluate(candidate)?, candidate);
        }
        Ok(())
    }
}
