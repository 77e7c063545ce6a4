//! Cross-validation: what a rule is worth on rows that had no part in its fit.

use super::settings::OPTIONS;
use super::shape::Shape;
use crate::error::Result;
use crate::kernels::Label;
use crate::linalg::dot;
use crate::objective::Goal;
use crate::runtime::Runtime;
use crate::solvers::events::{Events, sum_by};
use crate::sums::BinSums;
use crate::sums::term::VARIANCE;
use crate::table::uniform;

pub struct Fold {
    pub train: Events,
    /// 1 for each row that is held out, and 0 for the others.
    held: Vec<Label>,
    share: f64,
}

/// A fold's log retention on its own rows and on new ones.
#[derive(Clone, Copy, Debug)]
pub struct FoldValues {
    pub train: f64,
    pub held: f64,
}

impl Fold {
    /// Rows of one event share a fold. Both parts of each fold are scaled to the whole table, so
    /// that priors and floors apply.
    pub fn split(
        events: &Events,
        event_of: &[u32],
        seed: u64,
        runtime: &Runtime,
    ) -> Result<Vec<Self>> {
        let rows = events.len();
        let independent = event_of.iter().max().map_or(0, |&last| last as usize + 1);
        let count = if independent >= OPTIONS.many_rows {
            3
        } else {
            5.min(independent)
        };
        if count < 2 {
            return Ok(vec![]);
        }
        // Every run of `count` events gives one to each fold, which keeps a sorted table balanced.
        let fold_of = |&event: &u32| {
            let shift = count as f64 * uniform(!seed, u64::from(event) / count as u64);
            (event as usize + shift as usize) % count
        };
        let fold_of: Vec<usize> = event_of.iter().map(fold_of).collect();
        let folds = runtime.map(0..count, |fold| {
            let held: Vec<Label> = fold_of.iter().map(|&own| (own == fold).into()).collect();
            let train: Vec<u32> = (0..rows as u32)
                .filter(|&row| held[row as usize] == 0)
                .collect();
            let share = 1.0 - train.len() as f64 / rows as f64;
            Ok(Self {
                train: events.subset(&train, (1.0 - share).recip(), runtime)?,
                held,
                share,
            })
        })?;
        folds.into_iter().collect()
    }

    /// The criterion of the held-out sums alone would be badly biased: on a small fold, noise
    /// passes for information and for correlation with nuisances. So it is linearised a share λ
    /// of the way from the training sums. With `(1 − λ)² = 1 − share` the two parts' noise
    /// cancels to second order, and the estimate is unbiased for the population's value.
    pub fn values(&self, events: &Events, shape: &Shape, goal: &Goal) -> Option<FoldValues> {
        let (bins, mut labels) = (shape.bins(), shape.labels(&events.points));
        labels
            .iter_mut()
            .zip(&self.held)
            .for_each(|(label, held)| *label += held * bins as Label);
        let both = sum_by(&events.terms, &labels, 2 * bins);
        let part = |first: usize, share: f64| {
            let sums = both.reordered(&(first..first + bins).collect::<Vec<_>>());
            BinSums::empty(bins, goal.basis.mean.len()).plus(share.recip(), &sums)
        };
        let sums = part(0, 1.0 - self.share);
        let train = Some(goal.value(&sums)).filter(|value| value.is_finite())?;
        let mut change = part(bins, self.share).plus(-1.0, &sums);
        // The rows that a rule is fitted to also fill its templates, so their `Σ w²` stays.
        (0..change.bins()).for_each(|bin| change.0[bin][VARIANCE] = 0.0);
        let rest = (1.0 - self.share).sqrt();
        let between = sums.plus(1.0 - rest, &change);
        let held = goal.binned(&between).map_or(f64::NEG_INFINITY, |binned| {
            let gradient = goal.gradient(&between, &binned.factor);
            goal.value_of(&binned.factor) + rest * dot(gradient.entries(), change.0.entries())
        });
        let (train, held) = (
            train / goal.interests() as f64,
            held / goal.interests() as f64,
        );
        Some(FoldValues {
            train,
            held: held
                .max(train - OPTIONS.worst_loss)
                .min(train + OPTIONS.worst_loss),
        })
    }
}
