//! One bin's loss as a function of its groups' yields, with its own factors profiled.
//!
//! The bin expects `ν = Σ_g y_g Γ_g`, where `Γ_g` is the product of the own factors on group `g`.

use super::expansion::Curvature;
use super::parameter::{Constraint, Parameter, poisson_loss};
use crate::linalg::Matrix;

/// Several factors in one bin are solved by iteration, until a round gains less than this.
const SETTLED: f64 = 1e-14;
const ROUNDING: f64 = 1e-14;
const MOST_ROUNDS: usize = 100;
const MOST_HALVINGS: usize = 30;

/// Scratch space for the bins of one channel, and the state of the last one solved.
pub struct BinCell<'a> {
    groups: &'a [Vec<usize>],
    /// The own factors.
    pub factors: Vec<f64>,
    /// The expectation `ν` with those factors.
    pub expected: f64,
    /// `∂ν/∂γ_k` for each factor, then `Γ_g` for each group.
    reach: Vec<f64>,
    /// The Hessian in the factors and the yields, with the gradient as a last column.
    system: Matrix,
    swept: Vec<bool>,
}

impl<'a> BinCell<'a> {
    /// `groups` lists the own factors on each group of samples.
    pub fn new(groups: &'a [Vec<usize>]) -> Self {
        let factors = groups.iter().flatten().max().map_or(0, |last| last + 1);
        let size = factors + groups.len();
        Self {
            groups,
            factors: vec![1.0; factors],
            expected: 0.0,
            reach: vec![0.0; size],
            system: Matrix::zeros(size, size + 1),
            swept: vec![false; factors],
        }
    }

    /// The product of a group's factors, but for two of them.
    #[inline]
    fn scale_without(&self, group: usize, left_out: [usize; 2]) -> f64 {
        let kept = self.groups[group].iter().filter(|k| !left_out.contains(k));
        kept.map(|&factor| self.factors[factor]).product()
    }

    #[inline]
    fn refresh(&mut self, yields: &[f64]) {
        let own = self.factors.len();
        self.reach[..own].fill(0.0);
        self.expected = 0.0;
        for (group, &amount) in yields.iter().enumerate() {
            self.reach[own + group] = self.scale_without(group, [usize::MAX; 2]);
            self.expected += amount * self.reach[own + group];
            for &factor in &self.groups[group] {
                self.reach[factor] += amount * self.scale_without(group, [factor; 2]);
            }
        }
    }

    /// The loss with `factors` as they stand.
    #[inline]
    pub fn loss(&mut self, yields: &[f64], count: f64, own: &[Parameter]) -> f64 {
        self.refresh(yields);
        let terms = own.iter().zip(&self.factors);
        let penalty: f64 = terms.map(|(own, &at)| own.constraint.loss(at)).sum();
        poisson_loss(count, self.expected) + penalty
    }

    /// Puts the factors at their starting values.
    #[inline]
    pub fn reset(&mut self, yields: &[f64], own: &[Parameter]) {
        for (factor, own) in self.factors.iter_mut().zip(own) {
            *factor = own.start;
        }
        self.refresh(yields);
    }

    /// `W + v`: the variance of the count about its expectation, own factors included. A slope `m`
    /// is worth `m² / (W + v)`. It is infinite under a free factor.
    pub fn variance(&mut self, yields: &[f64], own: &[Parameter]) -> f64 {
        self.reset(yields, own);
        let moving = own.iter().zip(&self.reach);
        let spread = moving.filter(|(own, reach)| !own.is_fixed() && **reach != 0.0);
        let variances = spread.map(|(own, reach)| {
            let constraint = own.constraint.centred_on(own.start);
            reach * reach / constraint.derivatives(own.start).1
        });
        self.expected + variances.sum::<f64>()
    }

    /// The least loss over the own factors.
    #[inline]
    pub fn profile(&mut self, yields: &[f64], count: f64, own: &[Parameter]) -> f64 {
        self.reset(yields, own);
        let mut loss = self.solve_each(yields, count, own);
        if own.len() > 1 {
            for _ in 0..MOST_ROUNDS {
                self.newton_step(yields, count, own, loss);
                let before = std::mem::replace(&mut loss, self.solve_each(yields, count, own));
                if !loss.is_finite() || before - loss <= SETTLED * (1.0 + loss.abs()) {
                    break;
                }
            }
        }
        loss
    }

    /// Solves for each factor in turn with the others held, and returns the loss.
    #[inline]
    fn solve_each(&mut self, yields: &[f64], count: f64, own: &[Parameter]) -> f64 {
        for (factor, own) in own.iter().enumerate() {
            if factor > 0 {
                self.refresh(yields);
            }
            let reach = self.reach[factor];
            let rest = self.expected - reach * self.factors[factor];
            self.factors[factor] = own.clamp(best_factor(own, count, reach, rest));
        }
        self.loss(yields, count, own)
    }

    fn newton_step(&mut self, yields: &[f64], count: f64, own: &[Parameter], loss: f64) {
        if !loss.is_finite() {
            return;
        }
        self.differentiate(yields, count, own, Curvature::Exact);
        let (start, last) = (self.factors.clone(), self.reach.len());
        for halvings in 0..MOST_HALVINGS {
            for factor in (0..own.len()).filter(|&factor| self.swept[factor]) {
                let step = self.system[factor][last] * 0.5f64.powi(halvings as i32);
                self.factors[factor] = own[factor].clamp(start[factor] - step);
            }
            if self.loss(yields, count, own) <= loss + SETTLED * (1.0 + loss.abs()) {
                return;
            }
        }
        self.factors = start;
        self.refresh(yields);
    }

    /// Prepares `slope`, `curvature`, `response` and `covariance`, after `profile`.
    #[inline]
    pub fn differentiate(
        &mut self,
        yields: &[f64],
        count: f64,
        own: &[Parameter],
        kind: Curvature,
    ) {
        let (factors, size) = (own.len(), self.reach.len());
        let (residual, weight) = if count > 0.0 {
            let ratio = count / self.expected;
            (difference(1.0, ratio), ratio / self.expected)
        } else {
            (1.0, 0.0)
        };
        for row in 0..size {
            let (entries, scaled) = (&mut self.system[row], weight * self.reach[row]);
            for (entry, reach) in entries.iter_mut().zip(&self.reach) {
                *entry = scaled * reach;
            }
            entries[size] = residual * self.reach[row];
        }
        if kind == Curvature::Exact {
            for (group, members) in self.groups.iter().enumerate() {
                for &k in members {
                    let cross = residual * self.scale_without(group, [k; 2]);
                    self.system[k][factors + group] += cross;
                    self.system[factors + group][k] += cross;
                    for &l in members.iter().filter(|&&l| l != k) {
                        self.system[k][l] +=
                            residual * yields[group] * self.scale_without(group, [k, l]);
                    }
                }
            }
        }
        for (k, own) in own.iter().enumerate() {
            let (slope, curvature) = own.constraint.derivatives(self.factors[k]);
            self.system[k][size] += slope;
            self.system[k][k] += curvature;
        }
        for (k, own) in own.iter().enumerate() {
            self.swept[k] = own.is_inside(self.factors[k]) && self.system[k][k] > 0.0;
            if self.swept[k] {
                sweep(&mut self.system, k);
            }
        }
    }

    /// The derivative of the profiled loss in a group's yield.
    #[inline]
    pub fn slope(&self, group: usize) -> f64 {
        self.system[self.factors.len() + group][self.reach.len()]
    }

    /// Its second derivatives in this group's yield and each group's.
    #[inline]
    pub fn curvature(&self, group: usize) -> &[f64] {
        &self.system[self.factors.len() + group][self.factors.len()..self.reach.len()]
    }

    /// How the best value of a factor moves with a group's yield.
    pub fn response(&self, factor: usize, group: usize) -> f64 {
        -self.system[factor][self.factors.len() + group] * f64::from(self.swept[factor])
    }

    /// The covariance of two factors at fixed yields.
    pub fn covariance(&self, first: usize, second: usize) -> f64 {
        self.system[first][second] * f64::from(self.swept[first] && self.swept[second])
    }
}

/// `a − b`, or zero where only rounding is left. A free factor absorbs all that the shared
/// parameters do to its bin, and their curvature must then not come out negative.
#[inline]
fn difference(a: f64, b: f64) -> f64 {
    if (a - b).abs() > ROUNDING * a.abs() {
        a - b
    } else {
        0.0
    }
}

/// Goodnight's sweep: the swept block holds its inverse, its rows the solutions, and the rest the
/// Schur complement.
#[inline]
fn sweep(system: &mut Matrix, pivot: usize) {
    let (height, width) = (system.height(), system.width());
    let inverse = system[pivot][pivot].recip();
    system[pivot][pivot] = 1.0;
    system[pivot].iter_mut().for_each(|entry| *entry *= inverse);
    for row in (0..height).filter(|&row| row != pivot) {
        let multiple = std::mem::take(&mut system[row][pivot]);
        for column in 0..width {
            let taken = multiple * system[pivot][column];
            system[row][column] = difference(system[row][column], taken);
        }
    }
}

/// The root at which `a x² + b x + c` rises, in whichever form does not cancel.
#[inline]
fn rising_root(a: f64, b: f64, c: f64) -> f64 {
    let root = (b * b - 4.0 * a * c).max(0.0).sqrt();
    if b > 0.0 {
        -2.0 * c / (b + root)
    } else {
        (root - b) / (2.0 * a)
    }
}

/// The factor, before bounds, that minimises the loss of a bin expecting `rest + reach · γ`
/// (Conway, arXiv:1103.0354).
#[inline]
pub fn best_factor(own: &Parameter, count: f64, reach: f64, rest: f64) -> f64 {
    match own.constraint {
        Constraint::Free if reach == 0.0 => own.start,
        Constraint::Free if count == 0.0 => -reach * f64::INFINITY,
        Constraint::Free => (count - rest) / reach,
        Constraint::Gaussian { centre, sigma } => {
            let give = reach * sigma * sigma;
            if count == 0.0 || reach == 0.0 {
                return centre - give;
            }
            let linear = reach * (give - centre) - rest;
            let expected = rising_root(1.0, linear, -count * reach * give);
            if reach.abs() > 1e-3 * rest.abs() {
                (expected - rest) / reach
            } else {
                centre - give * (1.0 - count / expected)
            }
        }
        Constraint::Poisson { count: aux, rate } => {
            let cost = reach + rate;
            if count == 0.0 || reach == 0.0 {
                return aux / cost.max(0.0);
            }
            rising_root(
                cost * reach,
                cost * rest - (count + aux) * reach,
                -aux * rest,
            )
        }
    }
}
