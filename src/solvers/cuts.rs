//! The best way to join rows of small bins into runs, when each run has a worth of its own.
//!
//! A dynamic program solves each row, and a knapsack shares a budget of bins among the rows. Signed
//! weights and floors spoil the Monge property that the exact interval solver needs, so the program
//! is quadratic in the number of small bins.

use std::ops::RangeInclusive;
use std::sync::OnceLock;

use crate::error::Result;
use crate::kernels::vectorized;
use crate::linalg::{Matrix, argmax};
use crate::runtime::Runtime;

/// The worth of a run that a floor forbids.
pub const BARRED: f64 = f64::NEG_INFINITY;

/// For each row, where its runs begin and end: from 0 to the number of its small bins.
pub type Binning = Vec<Vec<usize>>;

/// Given `end`, writes the worth of the run `end - 1 - k..end` at each `k` of the slice.
type Worths<'a> = Box<dyn Fn(usize, &mut [f64]) + Send + Sync + 'a>;

/// The best runs of one row.
pub struct Program<'a> {
    worths: Worths<'a>,
    /// Only the ends that a search walks back through are kept, so memory is not quadratic.
    kept: Vec<OnceLock<Vec<f64>>>,
    widest: usize,
    /// The numbers of runs allowed. With any number allowed, all share layer 0.
    layers: RangeInclusive<usize>,
    /// `best[layer][count - end]`: the most that so many runs over `0..end` are worth. Stored
    /// backwards, so that a step reads both operands in rising order.
    best: Matrix,
}

impl<'a> Program<'a> {
    /// Joins `count` small bins into runs of at most `widest`. `None` allows any number of runs.
    pub fn new(
        count: usize,
        runs: Option<RangeInclusive<usize>>,
        widest: usize,
        worths: impl Fn(usize, &mut [f64]) + Send + Sync + 'a,
        runtime: &Runtime,
    ) -> Result<Self> {
        let layers = runs.unwrap_or(0..=0);
        let (fewest, most) = (*layers.start(), *layers.end());
        let mut best = Matrix::from_fn(most + 1, count + 1, |_, _| BARRED);
        best[0][count] = 0.0;
        let mut row = vec![BARRED; widest.min(count)];
        for end in 1..=count {
            runtime.check()?;
            let row = &mut row[..widest.min(end)];
            worths(end, row);
            let lowest = (fewest + end).saturating_sub(count).max(most.min(1));
            for layer in lowest..=most.min(end) {
                let before = layer.saturating_sub(1);
                let reach = row.len().min(end - before);
                best[layer][count - end] =
                    largest_sum(&row[..reach], &best[before][count - end + 1..][..reach]);
            }
        }
        Ok(Self {
            worths: Box::new(worths),
            kept: vec![OnceLock::new(); count],
            widest,
            layers,
            best,
        })
    }

    pub fn count(&self) -> usize {
        self.kept.len()
    }

    fn ending_at(&self, end: usize) -> &[f64] {
        self.kept[end - 1].get_or_init(|| {
            let mut row = vec![BARRED; self.widest.min(end)];
            (self.worths)(end, &mut row);
            row
        })
    }

    /// For each start of the last run up to `end`: that start, the run's worth, and the best total.
    fn last_runs(&self, layer: usize, end: usize) -> impl Iterator<Item = (usize, f64, f64)> {
        let earlier = &self.best[layer.saturating_sub(1)][self.count() - end + 1..];
        let pairs = self.ending_at(end).iter().zip(earlier);
        (0..end)
            .rev()
            .zip(pairs)
            .map(|(start, (&worth, earlier))| (start, worth, worth + earlier))
    }

    fn ends(&self, mut layer: usize) -> Vec<usize> {
        let (mut ends, mut end) = (vec![self.count()], self.count());
        while end > 0 {
            end -= 1 + argmax(self.last_runs(layer, end).map(|(.., total)| total));
            layer = layer.saturating_sub(1);
            ends.push(end);
        }
        ends.reverse();
        ends
    }
}

fn largest_sum(left: &[f64], right: &[f64]) -> f64 {
    vectorized(
        #[inline(always)]
        || {
            let larger = |best: f64, sum: f64| if sum > best { sum } else { best };
            let ((lefts, left), (rights, right)) = (left.as_chunks::<8>(), right.as_chunks::<8>());
            let mut best = [f64::NEG_INFINITY; 8];
            for (left, right) in lefts.iter().zip(rights) {
                (0..8).for_each(|lane| best[lane] = larger(best[lane], left[lane] + right[lane]));
            }
            left.iter()
                .zip(right)
                .map(|(left, right)| left + right)
                .chain(best)
                .fold(f64::NEG_INFINITY, larger)
        },
    )
}

/// The best runs of several rows under one budget.
pub struct Knapsack<'a> {
    /// Each row's program, and what one of its runs takes from the budget.
    rows: Vec<(Program<'a>, usize)>,
    /// `best[rows][budget]`: the most that the first rows are worth within a budget.
    best: Matrix,
}

impl<'a> Knapsack<'a> {
    pub fn new(rows: Vec<(Program<'a>, usize)>, budget: usize) -> Self {
        let best = Matrix::zeros(rows.len() + 1, budget + 1);
        let mut knapsack = Self { rows, best };
        for row in 0..knapsack.rows.len() {
            for budget in 0..=budget {
                let totals = knapsack.shares(row, budget).map(|(.., total)| total);
                knapsack.best[row + 1][budget] = totals.fold(BARRED, f64::max);
            }
        }
        knapsack
    }

    /// For each layer of a row: that layer, the budget left to the rows before, and the best total.
    fn shares(&self, row: usize, budget: usize) -> impl Iterator<Item = (usize, usize, f64)> {
        let (program, price) = &self.rows[row];
        program.layers.clone().map_while(move |layer| {
            let left = budget.checked_sub(layer * price)?;
            Some((layer, left, program.best[layer][0] + self.best[row][left]))
        })
    }

    /// The most that any binning is worth, for every budget up to the given one.
    pub fn worths(&self) -> &[f64] {
        &self.best[self.rows.len()]
    }

    /// `None` if the floors cannot be met.
    pub fn binning(&self) -> Option<Binning> {
        let mut budget = self.best.width() - 1;
        (self.worths()[budget] > BARRED).then_some(())?;
        let mut binning = vec![vec![]; self.rows.len()];
        for (row, (program, price)) in self.rows.iter().enumerate().rev() {
            let layer =
                program.layers.start() + argmax(self.shares(row, budget).map(|(.., total)| total));
            binning[row] = program.ends(layer);
            budget -= layer * price;
        }
        Some(binning)
    }

    /// Shows `visit` each binning that is worth more than `threshold`, the most promising first,
    /// and takes its answer for the new threshold. Says whether `trials` were enough for all.
    pub fn branch(
        &self,
        threshold: f64,
        trials: usize,
        mut visit: impl FnMut(&Binning) -> f64,
    ) -> bool {
        let mut branch = Branch {
            knapsack: self,
            binning: vec![vec![]; self.rows.len()],
            threshold,
            trials,
            visit: &mut visit,
        };
        branch.share(self.rows.len(), self.best.width() - 1, 0.0);
        branch.trials > 0
    }
}

/// A depth-first search from the last run of the last row. `worth` is that of the runs chosen.
struct Branch<'a> {
    knapsack: &'a Knapsack<'a>,
    binning: Binning,
    threshold: f64,
    trials: usize,
    visit: &'a mut dyn FnMut(&Binning) -> f64,
}

impl Branch<'_> {
    /// Follows each option whose total, its last entry, is above the threshold.
    fn follow<T>(
        &mut self,
        worth: f64,
        options: impl Iterator<Item = (usize, T, f64)>,
        mut take: impl FnMut(&mut Self, usize, T),
    ) {
        let mut options: Vec<_> = options
            .filter(|(.., total)| worth + total > self.threshold)
            .collect();
        // Rounding can make every promising branch a dead end, so those are paid for too.
        self.trials = self.trials.saturating_sub(usize::from(options.is_empty()));
        options.sort_by(|left, right| right.2.total_cmp(&left.2));
        for (choice, detail, total) in options {
            if self.trials > 0 && worth + total > self.threshold {
                take(self, choice, detail);
            }
        }
    }

    fn share(&mut self, rows: usize, budget: usize, worth: f64) {
        let Some(row) = rows.checked_sub(1) else {
            self.trials = self.trials.saturating_sub(1);
            self.threshold = (self.visit)(&self.binning);
            return;
        };
        let knapsack = self.knapsack;
        self.follow(worth, knapsack.shares(row, budget), |this, layer, left| {
            this.cut(row, layer, knapsack.rows[row].0.count(), left, worth);
        });
    }

    fn cut(&mut self, row: usize, layer: usize, end: usize, budget: usize, worth: f64) {
        let knapsack = self.knapsack;
        self.binning[row].insert(0, end);
        if end == 0 {
            self.share(row, budget, worth);
        } else {
            let runs = knapsack.rows[row].0.last_runs(layer, end);
            self.follow(
                worth + knapsack.best[row][budget],
                runs,
                |this, start, run| {
                    this.cut(row, layer.saturating_sub(1), start, budget, worth + run);
                },
            );
        }
        self.binning[row].remove(0);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// A row's run worths, whole so that sums are exact; its numbers of runs; its widest; its price.
    type Row = (Vec<Vec<f64>>, Option<RangeInclusive<usize>>, usize, usize);

    fn row() -> impl Strategy<Value = Row> {
        let worth = prop_oneof![1 => Just(BARRED), 5 => (-9..30).prop_map(f64::from)];
        let runs =
            prop::option::of((1..3usize, 0..4usize).prop_map(|(low, more)| low..=low + more));
        (1..6usize).prop_flat_map(move |count| {
            let worths = prop::collection::vec(prop::collection::vec(worth.clone(), count), count);
            (worths, runs.clone(), 2..8usize, 0..3usize)
        })
    }

    /// Every binning within the budget, with its worth.
    fn enumerate(rows: &[Row], budget: usize) -> Vec<(Binning, f64)> {
        let Some(((worths, runs, widest, price), before)) = rows.split_last() else {
            return vec![(vec![], 0.0)];
        };
        let (count, mut found) = (worths.len(), vec![]);
        for mask in 0..1 << (count - 1) {
            let kept = |&end: &usize| end == 0 || end == count || mask >> (end - 1) & 1 == 1;
            let ends: Vec<usize> = (0..=count).filter(kept).collect();
            let lengths = || ends.windows(2).map(|run| (run[1], run[1] - run[0]));
            let worth: f64 = lengths()
                .map(|(end, length)| worths[end - 1][length - 1])
                .sum();
            let cost = runs.as_ref().map_or(0, |_| price * (ends.len() - 1));
            let allowed = runs
                .as_ref()
                .is_none_or(|runs| runs.contains(&(ends.len() - 1)));
            if allowed && cost <= budget && worth > BARRED && lengths().all(|run| run.1 <= *widest)
            {
                for (mut binning, rest) in enumerate(before, budget - cost) {
                    binning.push(ends.clone());
                    found.push((binning, rest + worth));
                }
            }
        }
        found
    }

    fn solve(rows: &[Row], budget: usize) -> Knapsack<'_> {
        let programs = rows.iter().map(|(worths, runs, widest, price)| {
            let fill =
                |end: usize, row: &mut [f64]| row.copy_from_slice(&worths[end - 1][..row.len()]);
            let program = Program::new(
                worths.len(),
                runs.clone(),
                *widest,
                fill,
                &Runtime::default(),
            );
            (program.unwrap(), *price)
        });
        Knapsack::new(programs.collect(), budget)
    }

    proptest! {
        #[test]
        fn finds_the_best_at_every_budget(rows in prop::collection::vec(row(), 1..4), budget in 0..12usize) {
            let knapsack = solve(&rows, budget);
            for (budget, &worth) in knapsack.worths().iter().enumerate() {
                let best = enumerate(&rows, budget).iter().map(|found| found.1).fold(BARRED, f64::max);
                prop_assert_eq!(worth, best);
            }
            let all = enumerate(&rows, budget);
            match knapsack.binning() {
                Some(binning) => prop_assert!(all.contains(&(binning, knapsack.worths()[budget]))),
                None => prop_assert!(all.is_empty()),
            }
        }

        #[test]
        fn branches_to_every_binning_above_a_threshold(
            rows in prop::collection::vec(row(), 1..4), budget in 0..12usize, threshold in -20..80
        ) {
            let (threshold, mut seen) = (f64::from(threshold), vec![]);
            let knapsack = solve(&rows, budget);
            let finished = knapsack.branch(threshold, usize::MAX, |binning| {
                seen.push(binning.clone());
                threshold
            });
            prop_assert!(finished);
            let above = enumerate(&rows, budget).into_iter().filter(|found| found.1 > threshold);
            let mut above: Vec<_> = above.map(|found| found.0).collect();
            above.sort();
            seen.sort();
            prop_assert_eq!(&seen, &above);
            prop_assert!(above.is_empty() || !knapsack.branch(threshold, above.len() - 1, |_| threshold));
        }
    }
}
