//! The objective of any bin sums, and its gradient.

use super::Limits;
use crate::linalg::Factor;
use crate::linalg::{Affine, Matrix, add_scaled, dot, scale};
use crate::objective::{Binned, Objective, variance_share};
use crate::sums::BinSums;
use crate::sums::term::{MASS, MOMENTS, VARIANCE};
use crate::table::Basis;

#[derive(Clone, Copy)]
pub struct Goal<'a> {
    pub basis: &'a Basis,
    pub limits: Limits,
    pub epsilon: f64,
}

impl<'a> Goal<'a> {
    /// The profiled objective, with no floors.
    pub fn plain(basis: &'a Basis) -> Self {
        Self {
            basis,
            limits: Limits::default(),
            epsilon: 0.0,
        }
    }

    pub fn with_epsilon(self, epsilon: f64) -> Self {
        Self { epsilon, ..self }
    }

    fn objective(&self) -> Objective {
        Objective {
            nuisances: self.basis.layout.first_interest,
            epsilon: self.epsilon,
        }
    }

    pub fn interests(&self) -> usize {
        self.basis.model.interest.len()
    }

    /// Whether the data outweigh the prior in far more nuisance directions than there are bins.
    /// No cells can then measure them, and the prior has to.
    pub fn is_crowded(&self, bins: usize) -> bool {
        let (known, unbinned) = (self.basis.known_root().gram(), &self.basis.unbinned);
        let nuisances =
            (0..self.basis.layout.first_interest).filter(|&axis| unbinned.pivot(axis) > 0.0);
        nuisances.map(|axis| 1.0 - known[axis][axis]).sum::<f64>() > 1.5 * bins as f64
    }

    /// `None` if a yield is not positive.
    pub fn binned(&self, sums: &BinSums) -> Option<Binned> {
        Binned::new(self.basis, sums).ok()
    }

    /// Relative to the unbinned information, so at ε = 0 it is `interests` log retentions.
    pub fn value_of(&self, factor: &Factor) -> f64 {
        let relative = |axis: usize| match self.basis.unbinned.pivot(axis) {
            0.0 => 1.0,
            unbinned => factor.pivot(axis) / unbinned,
        };
        self.objective()
            .value((0..factor.lower.width()).map(relative))
    }

    pub fn value(&self, sums: &BinSums) -> f64 {
        self.binned(sums)
            .map_or(f64::NEG_INFINITY, |binned| self.value_of(&binned.factor))
    }

    /// A root of the gradient with respect to I, as a map of a row's `x`.
    pub fn metric(&self, factor: &Factor) -> Affine {
        self.basis
            .layout
            .on_rows(&self.objective().metric(&factor.inverse))
    }

    /// A bin's `W + v`, and its `m / (W + v)` under `metric`, less the metric's offset. Without
    /// that offset, scores far from zero do not cancel.
    fn centre(&self, metric: &Affine, bin: &[f64]) -> (f64, Vec<f64>) {
        let variance = variance_share(self.basis) * bin[VARIANCE];
        let (spread, mut centre) = (bin[MASS] + variance, metric.matrix.apply(&bin[MOMENTS..]));
        add_scaled(&mut centre, -variance, &metric.offset);
        scale(&mut centre, if spread > 0.0 { spread.recip() } else { 0.0 });
        (spread, centre)
    }

    /// The derivative of the value by each sum. `factor` is that of these sums.
    pub fn gradient(&self, sums: &BinSums, factor: &Factor) -> Matrix {
        let metric = self.metric(factor);
        let mut gradient = Matrix::zeros(sums.bins(), sums.0.width());
        for (bin, terms) in sums.0.rows().enumerate() {
            let (_, mut centre) = self.centre(&metric, terms);
            gradient[bin][MASS] = dot(&metric.offset, &metric.offset) - dot(&centre, &centre);
            add_scaled(&mut centre, 1.0, &metric.offset);
            gradient[bin][VARIANCE] = -variance_share(self.basis) * dot(&centre, &centre);
            for (value, axis) in centre.iter().zip(metric.matrix.rows()) {
                add_scaled(&mut gradient[bin][MOMENTS..], 2.0 * value, axis);
            }
        }
        gradient
    }

    /// The rule that sends each row where, to first order, it adds most.
    pub fn nearest(&self, sums: &BinSums) -> Option<Affine> {
        let metric = self.metric(&self.binned(sums)?.factor);
        let (mut centres, mut offset) = (Matrix::zeros(0, metric.offset.len()), vec![]);
        for bin in sums.0.rows() {
            let (spread, mut centre) = self.centre(&metric, bin);
            centres.push(&centre);
            let near = dot(&centre, &centre);
            add_scaled(&mut centre, 1.0, &metric.offset);
            let excess = if spread > 0.0 {
                spread / bin[MASS] - 1.0
            } else {
                0.0
            };
            offset.push(-0.5 * (near + excess * dot(&centre, &centre)));
        }
        Some(Affine {
            matrix: centres.times(&metric.matrix),
            offset,
        })
    }

    /// The bins by rising mean of the first efficient score.
    pub fn order(&self, sums: &BinSums) -> Vec<usize> {
        let metric = self.with_epsilon(0.0).metric(&self.basis.unbinned);
        let means: Vec<f64> = sums
            .0
            .rows()
            .map(|bin| dot(&metric.matrix[0], &bin[MOMENTS..]) / bin[MASS])
            .collect();
        let mut order: Vec<usize> = (0..means.len()).collect();
        order.sort_by(|&left, &right| means[left].total_cmp(&means[right]));
        order
    }
}
