//! Cross-validation: what a rule is worth on rows that had no part in its fit.

use super::{Events, Shape};
use crate::error::Result;
use crate::linalg::dot;
use crate::objective::Goal;
use crate::runtime::Runtime;
use crate::sums::term::VARIANCE;
use crate::table::uniform;

/// From this many rows on, fewer folds lose nothing.
const MANY_ROWS: usize = 10_000;
/// The most that a fold can lose, in nats for each parameter of interest.
const WORST_LOSS: f64 = 5.0;

pub struct Fold {
    pub train: Events,
    held: Events,
    share: f64,
}

/// A fold's log determinant, relative to the unbinned one, on its own rows and on new ones.
#[derive(Clone, Copy, Debug)]
pub struct Marks {
    pub train: f64,
    pub held: f64,
}

impl Fold {
    /// Both parts of each fold are scaled to the whole table, so that priors and floors apply.
    pub fn split(events: &Events, seed: u64, runtime: &Runtime) -> Result<Vec<Self>> {
        let rows = events.len();
        let count = if rows >= MANY_ROWS { 3 } else { 5.min(rows) };
        if count < 2 {
            return Ok(vec![]);
        }
        // Every run of `count` rows gives one to each fold, which keeps a sorted table balanced.
        let fold_of = |row: u32| {
            (row as usize + (count as f64 * uniform(!seed, u64::from(row) / count as u64)) as usize)
                % count
        };
        let folds = runtime.map(0..count, |fold| {
            let (held, train): (Vec<u32>, Vec<u32>) =
                (0..rows as u32).partition(|&row| fold_of(row) == fold);
            let share = held.len() as f64 / rows as f64;
            Ok(Self {
                train: events.subset(&train, (1.0 - share).recip(), runtime)?,
                held: events.subset(&held, share.recip(), runtime)?,
                share,
            })
        })?;
        folds.into_iter().collect()
    }

    /// The criterion of the held-out sums alone would be badly biased: on a small fold, noise
    /// passes for information and for correlation with nuisances. So it is linearised a share λ
    /// of the way from the training sums. With `(1 − λ)² = 1 − share` the two parts' noise
    /// cancels to second order, and the estimate is unbiased for the population's value.
    pub fn marks(&self, shape: &Shape, goal: &Goal) -> Option<Marks> {
        let sums = self.train.tally(shape);
        let train = Some(goal.value(&sums)).filter(|value| value.is_finite())?;
        let mut change = self.held.tally(shape).plus(-1.0, &sums);
        // The rows that a rule is fitted to also fill its templates, so their `Σ w²` stays.
        (0..change.bins()).for_each(|bin| change.0[bin][VARIANCE] = 0.0);
        let rest = (1.0 - self.share).sqrt();
        let between = sums.plus(1.0 - rest, &change);
        let held = goal.binned(&between).map_or(f64::NEG_INFINITY, |binned| {
            let gradient = goal.gradient(&between, &binned.factor);
            goal.value_of(&binned.factor) + rest * dot(gradient.entries(), change.0.entries())
        });
        let reach = WORST_LOSS * goal.interests() as f64;
        Some(Marks {
            train,
            held: held.max(train - reach).min(train + reach),
        })
    }
}
