//! The exact gain of moving one row, by the determinant lemma.

use crate::linalg::{Matrix, dot};
use crate::objective::Objective;
use crate::sums::BinSums;

/// A gain counts when it exceeds this share of the row's own terms.
const GAIN_TOLERANCE: f64 = 1e-12;

/// A move changes I by `α u_a u_aᵀ − β u_b u_bᵀ`. This is one of the two terms.
#[derive(Clone)]
pub struct RankOne {
    coefficient: f64,
    offset: Vec<f64>,
    whitened: Vec<f64>,
    /// How far rounding in the row and the mean can move `whitened`.
    noise: f64,
}

/// What the determinant lemma says of a move.
#[derive(PartialEq)]
pub enum Verdict {
    Gains,
    Loses,
    /// The nuisance block changes by too large a factor to tell.
    Unsure,
}

/// A row of a triangle is zero past its diagonal, so it can be read in whole vectors.
#[inline(always)]
fn padded(row: usize, triangle: &Matrix) -> usize {
    if row | 7 < triangle.width() {
        (row | 7) + 1
    } else {
        row + 1
    }
}

impl RankOne {
    pub fn new(dimension: usize) -> Self {
        Self {
            coefficient: 0.0,
            offset: vec![0.0; dimension],
            whitened: vec![0.0; dimension],
            noise: 0.0,
        }
    }

    /// For a row that joins a cell with this weight, which is negative if it leaves.
    #[inline(always)]
    pub fn set(
        &mut self,
        point: &[f64],
        weight: f64,
        cells: &BinSums,
        cell: usize,
        inverse: &Matrix,
    ) {
        let mass = cells.mass(cell);
        self.coefficient = -weight * (mass / (mass + weight));
        let (inverse_mass, mut size) = (mass.recip(), 0.0);
        for (axis, ((offset, value), moment)) in self
            .offset
            .iter_mut()
            .zip(point)
            .zip(cells.moment(cell))
            .enumerate()
        {
            *offset = value - moment * inverse_mass;
            size += (value * inverse[axis][axis]).abs();
        }
        self.noise = 8.0 * f64::EPSILON * size;
        self.whiten(inverse);
    }

    #[inline(always)]
    fn whiten(&mut self, inverse: &Matrix) {
        for (axis, value) in self.whitened.iter_mut().enumerate() {
            *value = dot(&inverse[axis], &self.offset[..padded(axis, inverse)]);
        }
    }

    /// Adds this term to the matrix that `inverse` whitens, in O(d²).
    #[inline(always)]
    fn update(&mut self, inverse: &mut Matrix) {
        let (mut ratio, sum) = (1.0, &mut self.offset);
        sum.fill(0.0);
        for (axis, &value) in self.whitened.iter().enumerate() {
            let (pull, next) = (
                self.coefficient * value / ratio,
                ratio + self.coefficient * value * value,
            );
            let (shrink, len) = ((ratio / next).sqrt(), padded(axis, inverse));
            for (entry, sum) in inverse[axis].iter_mut().zip(&mut sum[..len]) {
                (*entry, *sum) = ((*entry - pull * *sum) * shrink, *sum + value * *entry);
            }
            ratio = next;
        }
    }

    /// Carries `inverse` through a move, the positive term first. It spends both terms.
    #[inline(always)]
    pub fn apply(leaving: &mut Self, joining: &mut Self, inverse: &mut Matrix) {
        leaving.update(inverse);
        joining.whiten(inverse);
        joining.update(inverse);
    }

    /// Each determinant changes by the factor `1 + α q_aa − β q_bb − αβ (q_aa q_bb − q_ab²)`.
    #[inline(always)]
    pub fn judge(leaving: &Self, joining: &Self, objective: Objective, caution: f64) -> Verdict {
        let Objective { nuisances, epsilon } = objective;
        let (alpha, beta) = (leaving.coefficient, -joining.coefficient);
        let products = |axes: std::ops::Range<usize>| {
            let (own, other) = (&leaving.whitened[axes.clone()], &joining.whitened[axes]);
            [
                alpha * dot(own, own),
                beta * dot(other, other),
                dot(own, other),
            ]
        };
        let change = |[own, other, cross]: [f64; 3]| {
            own - other - own * other + alpha * cross * beta * cross
        };
        let (nuisance, interest) = (
            products(0..nuisances),
            products(nuisances..leaving.whitened.len()),
        );
        let full: [f64; 3] = std::array::from_fn(|term| nuisance[term] + interest[term]);
        let gain = match change(nuisance) {
            0.0 => change(full),
            change if !(1e-4..1e4).contains(&(1.0 + change)) => return Verdict::Unsure,
            nuisance if epsilon == 0.0 => (change(full) - nuisance) / (1.0 + nuisance),
            nuisance => change(full).ln_1p() - (1.0 - epsilon) * nuisance.ln_1p(),
        };
        if gain <= 0.0 {
            return Verdict::Loses;
        }
        let noise = leaving.noise * ((alpha * full[0]).sqrt() + (beta * full[1]).sqrt());
        if gain > caution * (GAIN_TOLERANCE * (full[0] + full[1]) + noise) {
            Verdict::Gains
        } else {
            Verdict::Loses
        }
    }
}
