//! The best way to join a row of small bins into a few runs that meet the floors.
//!
//! For any regression β, and any scale, `log det S` is bounded by a sum over the runs, which a
//! dynamic program maximises. Signed weights and floors spoil the Monge property that the exact
//! interval solver needs, so this one is quadratic in the number of small bins.

use crate::error::Result;
use crate::kernels::vectorized;
use crate::linalg::{Factor, RANK_TOLERANCE};
use crate::linalg::{Matrix, add_scaled, argmax, dot, scale};
use crate::objective::Goal;
use crate::objective::variance_share;
use crate::runtime::Runtime;
use crate::sums::BinSums;
use crate::sums::term::{MASS, MOMENTS, VARIANCE};

/// A run spans at most this many times the average number of small bins.
const WIDEST_RUN: usize = 64;
const MAX_TILTS: usize = 16;
/// A gap or a fall in the bound, per parameter of interest, that is not worth another program.
const CLOSE: f64 = 1e-5;
const GAIN: f64 = 1e-12;

/// One program: the best runs when the criterion is linear, with the gradient at `anchor`.
pub struct Program {
    /// `costs[end][k]`: the worth of the run of `k + 1` small bins that ends with `end`.
    costs: Matrix,
    /// `best[k][end]`: the most that `k` runs over the first `end` small bins are worth.
    best: Matrix,
    /// What the sum over runs leaves out, and what turns it into a bound.
    constant: f64,
    shift: f64,
    interests: f64,
}

impl Program {
    pub fn new(
        small: &BinSums,
        bins: usize,
        goal: &Goal,
        anchor: &Factor,
        runtime: &Runtime,
    ) -> Result<Self> {
        let (metric, share, count) = (
            goal.metric(anchor),
            variance_share(goal.basis),
            small.bins(),
        );
        let prior = goal.basis.prior_root.times(
            &anchor
                .efficient(goal.basis.layout.first_interest)
                .transposed(),
        );
        let mut constant = dot(prior.entries(), prior.entries());
        let (mut totals, mut pulls) = (vec![], Matrix::zeros(0, metric.offset.len()));
        for bin in small.0.rows() {
            let mut pull = metric.matrix.apply(&bin[MOMENTS..]);
            add_scaled(&mut pull, -share * bin[VARIANCE], &metric.offset);
            constant += (bin[MASS] + share * bin[VARIANCE]) * dot(&metric.offset, &metric.offset)
                + 2.0 * dot(&pull, &metric.offset);
            totals.push(std::array::from_fn::<f64, MOMENTS, _>(|term| bin[term]));
            pulls.push(&pull);
        }
        let widest = (WIDEST_RUN * count / bins).clamp(1, (count + 1).saturating_sub(bins).max(1));
        let mut costs = Matrix::from_fn(count, widest, |_, _| f64::NEG_INFINITY);
        let mut pull = vec![0.0; pulls.width()];
        for end in 0..count {
            runtime.check()?;
            // Adding up afresh, unlike differencing, keeps light bins beside heavy ones.
            let mut run = [0.0; MOMENTS];
            pull.fill(0.0);
            for (cost, start) in costs[end].iter_mut().zip((0..=end).rev()) {
                (0..MOMENTS).for_each(|term| run[term] += totals[start][term]);
                add_scaled(&mut pull, 1.0, &pulls[start]);
                if goal.limits.admit(&run) {
                    *cost = dot(&pull, &pull) / (run[MASS] + share * run[VARIANCE]);
                }
            }
        }
        // Each row is stored backwards, so that a step reads both operands in rising order.
        let mut best = Matrix::from_fn(bins + 1, count + 1, |_, _| f64::NEG_INFINITY);
        best[0][count] = 0.0;
        for runs in 1..=bins {
            runtime.check()?;
            for end in runs..=(count + runs).saturating_sub(bins) {
                let reach = widest.min(end + 1 - runs);
                best[runs][count - end] = largest_sum(
                    &costs[end - 1][..reach],
                    &best[runs - 1][count - end + 1..][..reach],
                );
            }
        }
        Ok(Self {
            costs,
            best,
            constant,
            shift: goal.value_of(anchor),
            interests: goal.interests() as f64,
        })
    }

    fn bound_of(&self, worth: f64) -> f64 {
        self.shift + self.interests * ((self.constant + worth).max(0.0) / self.interests).ln()
    }

    /// No runs have a higher value than this.
    pub fn bound(&self) -> f64 {
        self.bound_of(self.best[self.best.height() - 1][0])
    }

    /// For each length of the last of `runs` runs up to `end`: its worth, and the best total.
    fn options(&self, runs: usize, end: usize) -> impl Iterator<Item = (f64, f64)> {
        let earlier = &self.best[runs - 1][self.costs.height() - end + 1..];
        self.costs[end - 1]
            .iter()
            .zip(earlier)
            .map(|(&cost, earlier)| (cost, cost + earlier))
    }

    /// The first small bin of each run but the first; `None` if the floors cannot be met.
    pub fn cuts(&self) -> Option<Vec<usize>> {
        let (bins, mut end) = (self.best.height() - 1, self.costs.height());
        self.best[bins][0].is_finite().then_some(())?;
        let mut cuts = vec![0; bins - 1];
        for runs in (2..=bins).rev() {
            end -= 1 + argmax(self.options(runs, end).map(|(_, total)| total));
            cuts[runs - 2] = end;
        }
        Some(cuts)
    }

    /// Tries runs whose bound beats `found`, the most promising first, until `budget` are tried.
    fn branch(
        &self,
        cuts: &mut [usize],
        runs: usize,
        worth: f64,
        budget: &mut usize,
        found: &mut Cuts,
        value: &impl Fn(&[usize]) -> f64,
    ) {
        let end = cuts.get(runs - 1).copied().unwrap_or(self.costs.height());
        if runs == 1 {
            *budget = budget.saturating_sub(1);
            return found.offer(cuts, value(cuts));
        }
        let hopeful = |total: f64, found: &Cuts| {
            total.is_finite() && self.bound_of(worth + total) > found.value + GAIN
        };
        let mut options: Vec<_> = self
            .options(runs, end)
            .enumerate()
            .filter(|(_, (_, total))| hopeful(*total, found))
            .collect();
        // Rounding can make every promising branch a dead end, so those are paid for too.
        *budget = budget.saturating_sub(usize::from(options.is_empty()));
        options.sort_by(|left, right| right.1.1.total_cmp(&left.1.1));
        for (length, (cost, total)) in options {
            if *budget == 0 || !hopeful(total, found) {
                return;
            }
            cuts[runs - 2] = end - 1 - length;
            self.branch(cuts, runs - 1, worth + cost, budget, found, value);
        }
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

/// A descent on the bound. The anchor drifts from the unbinned information towards a mixture of
/// the programs' own, more slowly each time that the bound rises.
pub struct Tilt {
    pub anchor: Factor,
    pub bound: f64,
    pace: f64,
    steps: usize,
    stalls: usize,
}

impl Tilt {
    pub fn new(anchor: Factor) -> Self {
        Self {
            anchor,
            bound: f64::INFINITY,
            pace: 0.6,
            steps: 0,
            stalls: 0,
        }
    }

    /// Takes in a program's bound and runs, and says whether another is worth solving.
    pub fn advance(&mut self, goal: &Goal, bound: f64, sums: &BinSums, best: f64) -> bool {
        let close = CLOSE * goal.interests() as f64;
        if bound > self.bound {
            self.pace *= 0.5;
        }
        self.stalls = if bound < self.bound - close {
            0
        } else {
            self.stalls + 1
        };
        (self.bound, self.steps) = (self.bound.min(bound), self.steps + 1);
        let open = self.bound - best > close && self.stalls < 3 && self.steps < MAX_TILTS;
        let Some(binned) = goal.binned(sums).filter(|_| open) else {
            return false;
        };
        let (mut old, mut new) = (
            self.anchor.lower.transposed(),
            binned.factor.lower.transposed(),
        );
        scale(old.entries_mut(), (1.0 - self.pace).sqrt());
        scale(new.entries_mut(), self.pace.sqrt());
        let root = Matrix::from_rows(old.width(), old.rows().chain(new.rows()));
        self.anchor = Factor::of_root(&root, &binned.sizes, RANK_TOLERANCE);
        goal.value_of(&self.anchor).is_finite()
    }
}

#[derive(Clone, Debug)]
pub struct Cuts {
    pub at: Vec<usize>,
    pub value: f64,
}

impl Cuts {
    fn offer(&mut self, at: &[usize], value: f64) {
        if value > self.value + GAIN {
            *self = Self {
                at: at.to_vec(),
                value,
            };
        }
    }

    /// The best runs, and the anchor of the lowest bound. `trials` limits the branch and bound
    /// that closes the gap between the two. `known` are cuts to beat.
    pub fn best(
        small: &BinSums,
        bins: usize,
        goal: &Goal,
        anchor: &Factor,
        known: Option<Vec<usize>>,
        mut trials: usize,
        runtime: &Runtime,
    ) -> Result<Option<(Self, Factor)>> {
        let value = |cuts: &[usize]| {
            runtime
                .check()
                .map_or(f64::NEG_INFINITY, |()| goal.value(&small.joined(cuts)))
        };
        let mut found = known.map(|at| Self {
            value: value(&at),
            at,
        });
        let (mut tilt, mut tightest) = (Tilt::new(anchor.clone()), None);
        loop {
            let program = Program::new(small, bins, goal, &tilt.anchor, runtime)?;
            let Some(at) = program.cuts() else {
                return Ok(found.map(|found| (found, anchor.clone())));
            };
            let (sums, bound) = (small.joined(&at), program.bound());
            let mut new = Self {
                value: goal.value(&sums),
                at,
            };
            // At equal values the program knows better, since it works about the mean.
            found.inspect(|old| new.offer(&old.at, old.value));
            if tightest.is_none() || bound < tilt.bound {
                tightest = Some((program, tilt.anchor.clone()));
            }
            if tilt.advance(goal, bound, &sums, new.value) {
                found = Some(new);
                continue;
            }
            return Ok(tightest.map(|(program, anchor)| {
                program.branch(
                    &mut vec![0; bins - 1],
                    bins,
                    0.0,
                    &mut trials,
                    &mut new,
                    &value,
                );
                (new, anchor)
            }));
        }
    }
}
