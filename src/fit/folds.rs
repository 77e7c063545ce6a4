//! Cross-validation: what a rule is worth on rows that had no part in its fit.

use super::drawn::StandIn;
use super::settings::OPTIONS;
use super::shape::Shape;
use crate::error::Result;
use crate::linalg::dot;
use crate::objective::Goal;
use crate::runtime::Runtime;
use crate::solvers::events::Events;
use crate::sums::term::VARIANCE;
use crate::table::uniform;

pub struct Fold {
    pub train: Events,
    held: Events,
    share: f64,
}

/// A fold's log determinant, relative to the unbinned one, on its own rows and on new ones.
#[derive(Clone, Copy, Debug)]
pub struct FoldValues {
    pub train: f64,
    pub held: f64,
}

impl Fold {
    /// Rows of one event share a fold. Both parts of each fold are scaled to the whole table, so
    /// that priors and floors apply.
    pub fn split(draw: &StandIn, seed: u64, runtime: &Runtime) -> Result<Vec<Self>> {
        let rows = draw.events.len();
        let events = draw
            .event_of
            .iter()
            .max()
            .map_or(0, |&last| last as usize + 1);
        let count = if events >= OPTIONS.many_rows {
            3
        } else {
            5.min(events)
        };
        if count < 2 {
            return Ok(vec![]);
        }
        // Every run of `count` events gives one to each fold, which keeps a sorted table balanced.
        let fold_of = |&event: &u32| {
            let shift = count as f64 * uniform(!seed, u64::from(event) / count as u64);
            (event as usize + shift as usize) % count
        };
        let fold_of: Vec<usize> = draw.event_of.iter().map(fold_of).collect();
        let folds = runtime.map(0..count, |fold| {
            let (held, train): (Vec<u32>, Vec<u32>) =
                (0..rows as u32).partition(|&row| fold_of[row as usize] == fold);
            let share = held.len() as f64 / rows as f64;
            Ok(Self {
                train: draw.events.subset(&train, (1.0 - share).recip(), runtime)?,
                held: draw.events.subset(&held, share.recip(), runtime)?,
                share,
            })
        })?;
        folds.into_iter().collect()
    }

    /// The criterion of the held-out sums alone would be badly biased: on a small fold, noise
    /// passes for information and for correlation with nuisances. So it is linearised a share λ
    /// of the way from the training sums. With `(1 − λ)² = 1 − share` the two parts' noise
    /// cancels to second order, and the estimate is unbiased for the population's value.
    pub fn values(&self, shape: &Shape, goal: &Goal) -> Option<FoldValues> {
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
        let reach = OPTIONS.worst_loss * goal.interests() as f64;
        Some(FoldValues {
            train,
            held: held.max(train - reach).min(train + reach),
        })
    }
}
