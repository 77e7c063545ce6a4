//! The least that every bin must hold.

use crate::sums::BinSums;
use crate::sums::term::*;

pub struct DefaultFloors {
    /// A bin with fewer effective rows knows its yield to worse than a third.
    pub effective_rows: f64,
    /// A bin's background, in units of the heaviest weight near it. With less, one heavy row that
    /// the simulation happens to lack would be a large part of the bin.
    pub heaviest_rows: f64,
    /// On a tiny table each default is at most this share of the average bin.
    pub tiny_share: f64,
}

pub const FLOORS: DefaultFloors = DefaultFloors {
    effective_rows: 10.0,
    heaviest_rows: 4.0,
    tiny_share: 1.0 / 3.0,
};
/// A sum of signed weights with fewer effective rows than this is rounding.
const CANCELLED: f64 = 1e-18;
/// Sums in another order may fall short of a floor by this share.
const ROUNDING: f64 = 1e-13;

/// The caller's floors, in the caller's units.
#[derive(Clone, Copy, Debug, Default)]
pub struct Floors {
    pub rows: Option<f64>,
    pub total: Option<f64>,
    pub background: Option<f64>,
    pub effective_rows: Option<f64>,
}

/// Floors in working units, defaults included. A yield must always be positive.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Limits {
    pub rows: f64,
    pub total: f64,
    pub background: f64,
    pub effective_rows: f64,
    /// The background is free to vanish only if this is zero.
    pub effective_background: f64,
    /// The yield, and the background, over the heaviest weight nearby. One of the two is zero.
    pub heaviest_rows: f64,
    pub heaviest_background: f64,
}

#[inline]
fn effective(mass: f64, variance: f64) -> f64 {
    if mass > 0.0 {
        mass * mass / variance
    } else {
        0.0
    }
}

impl Floors {
    /// The limits, with this share of the defaults. `whole` is the table as one bin.
    pub fn limits(
        &self,
        whole: &[f64],
        marked: bool,
        bins: usize,
        weight_scale: f64,
        defaults: f64,
    ) -> Limits {
        let at_most =
            |most: f64, rows: f64| defaults * most.min(FLOORS.tiny_share * rows / bins as f64);
        let default = |rows: f64| at_most(FLOORS.effective_rows, rows);
        let against_holes = |applies: bool, sum: usize| {
            let applies = applies && self.effective_rows != Some(0.0) && whole[HEAVIEST] > 0.0;
            f64::from(applies)
                * at_most(FLOORS.heaviest_rows, effective(whole[sum], whole[HEAVIEST]))
        };
        let least = |mass: usize, variance: usize| {
            self.effective_rows
                .unwrap_or_else(|| default(effective(whole[mass], whole[variance])))
        };
        let waived =
            !marked || self.background == Some(0.0) && self.effective_rows.unwrap_or(0.0) == 0.0;
        Limits {
            // One heavy row makes every count of effective rows small, but not that of rows.
            rows: self.rows.unwrap_or(if self.effective_rows.is_none() {
                default(whole[COUNT]).floor()
            } else {
                0.0
            }),
            total: self.total.unwrap_or(0.0) * weight_scale,
            background: self.background.unwrap_or(0.0) * weight_scale,
            effective_rows: least(MASS, VARIANCE),
            heaviest_rows: against_holes(!marked, MASS),
            heaviest_background: against_holes(!waived, BACKGROUND),
            effective_background: if waived {
                0.0
            } else {
                least(BACKGROUND, BACKGROUND_VARIANCE).max(CANCELLED)
            },
        }
    }

    pub fn is_empty(&self) -> bool {
        [self.rows, self.total, self.background, self.effective_rows]
            .iter()
            .all(|floor| floor.unwrap_or(0.0) == 0.0)
    }
}

impl Limits {
    pub fn scaled(&self, factor: f64) -> Self {
        Self {
            rows: factor * self.rows,
            total: factor * self.total,
            background: factor * self.background,
            effective_rows: factor * self.effective_rows,
            effective_background: factor * self.effective_background,
            ..self.with_hole_share(factor)
        }
    }

    pub fn with_hole_share(&self, share: f64) -> Self {
        Self {
            heaviest_rows: share * self.heaviest_rows,
            heaviest_background: share * self.heaviest_background,
            ..*self
        }
    }

    /// Each floor as (its value, a sum, the variance to judge that sum by if it counts effective
    /// rows). The last keeps a bin from resting on a few rows of a draw that stand for many.
    #[inline]
    fn each(&self) -> [(f64, usize, Option<usize>); 8] {
        [
            (self.rows, COUNT, None),
            (self.total, MASS, None),
            (self.background, BACKGROUND, None),
            (self.heaviest_rows, MASS, Some(HEAVIEST)),
            (self.heaviest_background, BACKGROUND, Some(HEAVIEST)),
            (self.effective_rows.max(CANCELLED), MASS, Some(VARIANCE)),
            (
                self.effective_background,
                BACKGROUND,
                Some(BACKGROUND_VARIANCE),
            ),
            (
                self.effective_rows.min(FLOORS.effective_rows),
                MASS,
                Some(NOISE),
            ),
        ]
    }

    #[inline]
    pub fn admit(&self, bin: &[f64]) -> bool {
        self.each().iter().all(|&(floor, sum, variance)| {
            let (floor, sum) = (floor * (1.0 - ROUNDING), bin[sum]);
            floor == 0.0
                || sum > 0.0
                    && variance.map_or(sum >= floor, |variance| sum * sum >= floor * bin[variance])
        })
    }

    pub fn admit_all(&self, sums: &BinSums) -> bool {
        sums.0.rows().all(|bin| self.admit(bin))
    }

    /// The sum of the squared logs of a bin's shortfalls. Adds `factor` times its gradient.
    pub fn shortfall(&self, bin: &[f64], factor: f64, gradient: &mut [f64]) -> f64 {
        let mut total = 0.0;
        for (floor, sum, variance) in self.each().into_iter().filter(|(floor, ..)| *floor > 0.0) {
            let held = variance.map_or(bin[sum].max(0.0), |variance| {
                effective(bin[sum], bin[variance])
            });
            if held < floor {
                let short = (floor / held).ln();
                total += short * short;
                let pull = 2.0 * factor * short;
                gradient[sum] -= pull * if variance.is_some() { 2.0 } else { 1.0 } / bin[sum];
                variance.inspect(|&variance| gradient[variance] += pull / bin[variance]);
            }
        }
        total
    }
}
