//! `log det I − (1 − ε) log det C`: its value, its gradient, and the exact gain of a move.
//!
//! ε = 1 is D, and ε = 0 is profiled D_s.

use crate::cells::Cells;
use crate::linalg::{Factor, RANK_TOLERANCE};
use crate::linalg::{Matrix, add_scaled, dot, scale};
use crate::table::Table;

/// Below this share of its diagonal, a squared pivot is too inexact for the determinant lemma.
const WELL_POSED: f64 = 1e-7;
const BLIND: f64 = 0.1;
/// A gain counts when it exceeds this share of the row's own terms.
const GAIN_TOLERANCE: f64 = 1e-12;
/// The same for a gain that is the difference of two values.
pub const VALUE_TOLERANCE: f64 = 1e-12;

#[derive(Clone, Debug)]
pub struct Criterion {
    known_root: Matrix,
    known: Matrix,
    nuisances: usize,
    epsilon: f64,
}

/// The criterion at some cells.
#[derive(Clone, Debug)]
pub struct Evaluation {
    pub value: f64,
    pub factor: Factor,
    /// Whether gains must come from the cell sums, because the information is nearly singular.
    pub delicate: bool,
}

/// A move changes I by `α u_a u_aᵀ − β u_b u_bᵀ`. This is one of the two terms.
#[derive(Clone)]
pub struct Term {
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

impl Term {
    pub fn new(dimension: usize) -> Self {
        Self {
            coefficient: 0.0,
            offset: vec![0.0; dimension],
            whitened: vec![0.0; dimension],
            noise: 0.0,
        }
    }

    /// For a row that joins a cell with this weight, which is negative if it leaves.
    #[inline]
    pub fn set(
        &mut self,
        point: &[f64],
        weight: f64,
        cells: &Cells,
        cell: usize,
        inverse: &Matrix,
    ) {
        let mass = cells.masses[cell];
        self.coefficient = -weight * (mass / (mass + weight));
        let (inverse_mass, mut size) = (mass.recip(), 0.0);
        for (axis, ((offset, value), moment)) in self
            .offset
            .iter_mut()
            .zip(point)
            .zip(&cells.moments[cell])
            .enumerate()
        {
            *offset = value - moment * inverse_mass;
            size += (value * inverse[axis][axis]).abs();
        }
        self.noise = 8.0 * f64::EPSILON * size;
        self.whiten(inverse);
    }

    #[inline]
    fn whiten(&mut self, inverse: &Matrix) {
        for (axis, value) in self.whitened.iter_mut().enumerate() {
            *value = dot(&inverse[axis][..=axis], &self.offset);
        }
    }

    /// Adds this term to the matrix that `inverse` whitens, in O(d²).
    fn update(&mut self, inverse: &mut Matrix) {
        let (mut ratio, sum) = (1.0, &mut self.offset);
        sum.fill(0.0);
        for (axis, &value) in self.whitened.iter().enumerate() {
            let (pull, next) = (
                self.coefficient * value / ratio,
                ratio + self.coefficient * value * value,
            );
            let shrink = (ratio / next).sqrt();
            for (entry, sum) in inverse[axis][..=axis].iter_mut().zip(sum.iter_mut()) {
                (*entry, *sum) = ((*entry - pull * *sum) * shrink, *sum + value * *entry);
            }
            ratio = next;
        }
    }

    /// Carries `inverse` through a move, the positive term first. It spends both terms.
    pub fn apply(leaving: &mut Self, joining: &mut Self, inverse: &mut Matrix) {
        leaving.update(inverse);
        joining.whiten(inverse);
        joining.update(inverse);
    }
}

impl Criterion {
    pub fn new(table: &Table, epsilon: f64) -> Self {
        let nuisances = if epsilon == 1.0 { 0 } else { table.nuisances };
        Self {
            known: table.known_root.gram(),
            known_root: table.known_root.clone(),
            nuisances,
            epsilon,
        }
    }

    /// Whether the nuisances are profiled in full, so that cells may turn blind to them.
    pub fn is_profiled(&self) -> bool {
        self.nuisances > 0 && self.epsilon == 0.0
    }

    /// Whether the cells see a profiled nuisance so little that any batch overturns the regression.
    pub fn is_blind(&self, factor: &Factor) -> bool {
        self.is_profiled() && (0..self.nuisances).any(|axis| factor.pivot(axis) < BLIND)
    }

    pub fn dimension(&self) -> usize {
        self.known.width()
    }

    /// The number of parameters of interest. A value over this is a log retention.
    pub fn interests(&self) -> usize {
        self.dimension() - self.nuisances
    }

    fn with_prior(&self, root: &Matrix) -> Self {
        let known_root =
            Matrix::from_rows(self.dimension(), self.known_root.rows().chain(root.rows()));
        Self {
            known: known_root.gram(),
            known_root,
            ..*self
        }
    }

    /// With a weak constraint on every parameter, under which no labels are singular.
    pub fn with_ridge(&self) -> Self {
        let mut root = Matrix::identity(self.dimension());
        scale(root.entries_mut(), 0.01);
        self.with_prior(&root)
    }

    /// With `strength·|β − tilt|²` added under the minimum that defines S. `tilt` is nuisances by interests.
    pub fn tethered(&self, tilt: &Matrix, strength: f64) -> Self {
        let entry = |row: usize, column: usize| match column.checked_sub(self.nuisances) {
            Some(interest) => tilt[row][interest],
            None => f64::from(row == column),
        };
        let mut root = Matrix::from_fn(self.nuisances, self.dimension(), entry);
        scale(root.entries_mut(), strength.sqrt());
        self.with_prior(&root)
    }

    /// The regression `C⁺ Bᵀ`, nuisances by interests.
    pub fn tilt(&self, factor: &Factor) -> Matrix {
        Matrix::from_fn(self.nuisances, self.interests(), |nuisance, interest| {
            let lower = &factor.lower[self.nuisances + interest];
            (nuisance..self.nuisances)
                .map(|axis| lower[axis] * factor.inverse[axis][nuisance])
                .sum()
        })
    }

    /// The rows whose Gram matrix is I.
    pub fn root(&self, cells: &Cells) -> Matrix {
        let mut root = self.known_root.clone();
        for (cell, mass) in cells
            .masses
            .iter()
            .enumerate()
            .filter(|&(cell, _)| cells.counts[cell] > 0)
        {
            root.push(&cells.moments[cell]);
            let last = root.height() - 1;
            scale(&mut root[last], mass.sqrt().recip());
        }
        root
    }

    pub fn evaluate(&self, cells: &Cells) -> Evaluation {
        let mut information = self.known.clone();
        for (cell, moment) in cells
            .moments
            .rows()
            .enumerate()
            .filter(|&(cell, _)| cells.counts[cell] > 0)
        {
            let inverse_mass = cells.masses[cell].recip();
            for (axis, value) in moment.iter().enumerate() {
                add_scaled(
                    &mut information[axis][..=axis],
                    value * inverse_mass,
                    moment,
                );
            }
        }
        let regular = Factor::of_gram(information, |diagonal| (WELL_POSED * diagonal).max(1e-18));
        let delicate = regular.is_none();
        let factor = regular.unwrap_or_else(|| {
            Factor::of_root(
                &self.root(cells),
                &vec![1.0; self.dimension()],
                RANK_TOLERANCE,
            )
        });
        let mut value = factor.log_det_from(self.nuisances);
        if self.epsilon > 0.0 {
            value += self.epsilon
                * (0..self.nuisances)
                    .map(|axis| 2.0 * factor.pivot(axis).ln())
                    .sum::<f64>();
        }
        Evaluation {
            value,
            factor,
            delicate,
        }
    }

    /// A root of the gradient `Lᵀ S⁻¹ L + ε C⁻¹`, from a factor's inverse.
    pub fn metric(&self, inverse: &Matrix) -> Matrix {
        if self.is_profiled() {
            return Matrix::from_rows(inverse.width(), inverse.rows().skip(self.nuisances));
        }
        let mut metric = inverse.clone();
        (0..self.nuisances).for_each(|axis| scale(&mut metric[axis], self.epsilon.sqrt()));
        metric
    }

    /// Each determinant changes by the factor `1 + α q_aa − β q_bb − αβ (q_aa q_bb − q_ab²)`.
    #[inline]
    pub fn judge(&self, leaving: &Term, joining: &Term, caution: f64) -> Verdict {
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
            products(0..self.nuisances),
            products(self.nuisances..self.dimension()),
        );
        let full: [f64; 3] = std::array::from_fn(|term| nuisance[term] + interest[term]);
        let gain = match change(nuisance) {
            0.0 => change(full),
            change if !(1e-4..1e4).contains(&(1.0 + change)) => return Verdict::Unsure,
            nuisance if self.epsilon == 0.0 => (change(full) - nuisance) / (1.0 + nuisance),
            nuisance => change(full).ln_1p() - (1.0 - self.epsilon) * nuisance.ln_1p(),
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
