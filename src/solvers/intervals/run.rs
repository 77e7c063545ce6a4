//! Neighbouring values, summed free of cancellation.

/// Neighbouring values. The mean is `low + offset`, so that a distant origin costs no digits.
#[derive(Clone, Copy, Debug, Default)]
pub struct Run {
    pub weight: f64,
    pub low: f64,
    pub high: f64,
    pub offset: f64,
}

/// A value and its weight.
pub type Weighted = (f64, f64);

/// What runs are joined from.
pub trait Item {
    fn run(&self) -> Run;
}

impl Item for Run {
    fn run(&self) -> Run {
        *self
    }
}

impl Item for Weighted {
    fn run(&self) -> Run {
        Run::point(self.0, self.1)
    }
}

impl Run {
    pub fn point(value: f64, weight: f64) -> Self {
        Self {
            weight,
            low: value,
            high: value,
            offset: 0.0,
        }
    }

    /// Joins runs that are in ascending order.
    pub fn joined(runs: &[impl Item]) -> Self {
        let (low, high) = (runs[0].run().low, runs[runs.len() - 1].run().high);
        let (mut weight, mut moment) = (0.0, 0.0);
        for run in runs.iter().map(Item::run) {
            weight += run.weight;
            moment += run.weight * (run.low - low + run.offset);
        }
        Self {
            weight,
            low,
            high,
            offset: (moment / weight).min(high - low),
        }
    }

    /// How far the other mean lies above this one.
    #[inline(always)]
    pub fn gap(&self, other: &Self) -> f64 {
        (other.low - self.low) + (other.offset - self.offset)
    }

    /// More than the sum of squares that the run can hide.
    pub fn spread(&self) -> f64 {
        self.weight * (self.high - self.low) * (self.high - self.low)
    }
}
