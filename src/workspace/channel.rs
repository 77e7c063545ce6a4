//! One channel: its templates, its data, and its share of the loss.

use std::ops::Range;
use std::sync::Arc;

use super::cell::BinCell;
use super::cholesky::add_lower_product;
use super::expansion::{Curvature, Expansion};
use super::parameter::{OwnFactor, Parameter, merge};
use super::template::{Morphed, Template, VANISHING};
use crate::linalg::{Matrix, add_scaled, dot};
use crate::runtime::pieces;

/// Bins whose Jacobian is held at one time, which bounds memory and keeps it in cache.
const BLOCK: usize = 128;

#[derive(Clone, Debug)]
pub struct Channel {
    /// The shared parameter in each slot, ascending.
    pub parameters: Vec<usize>,
    pub templates: Arc<[Template]>,
    /// The own factors on each group of templates.
    pub groups: Vec<Vec<usize>>,
    pub own: Vec<OwnFactor>,
    pub counts: Vec<f64>,
    /// How many times each bin's loss counts.
    pub weights: Vec<f64>,
}

/// What a cell needs to know of one bin.
pub struct BinInputs<'a> {
    pub index: usize,
    pub yields: &'a [f64],
    pub count: f64,
    pub own: &'a [Parameter],
}

impl Channel {
    pub fn bins(&self) -> usize {
        self.counts.len()
    }

    pub fn blocks(&self) -> impl Iterator<Item = Range<usize>> + use<> {
        pieces(0..self.bins(), BLOCK)
    }

    /// The channel whose bins are these ranges of bins. They may overlap or leave gaps.
    pub fn merged(&self, cells: &[Range<usize>]) -> Self {
        Self {
            parameters: self.parameters.clone(),
            templates: self.templates.iter().map(|t| t.merged(cells)).collect(),
            groups: self.groups.clone(),
            own: self.own.iter().map(|own| own.merged(cells)).collect(),
            counts: merge(&self.counts, cells).collect(),
            weights: vec![1.0; cells.len()],
        }
    }

    /// This channel's slots of the shared parameters.
    pub fn slots(&self, x: &[f64]) -> Vec<f64> {
        self.parameters.iter().map(|&index| x[index]).collect()
    }

    fn morph<'a>(&'a self, slots: &'a [f64], bins: Range<usize>) -> Vec<Morphed<'a>> {
        let morph = |template: &'a Template| template.at(slots, bins.clone());
        self.templates.iter().map(morph).collect()
    }

    fn group_yields(&self, morphed: &[Morphed]) -> Matrix {
        let mut yields = Matrix::zeros(self.groups.len(), morphed[0].yields.len());
        for one in morphed {
            add_scaled(&mut yields[one.template.group], 1.0, &one.yields);
        }
        yields
    }

    fn group_jacobian(&self, morphed: &[Morphed]) -> Matrix {
        let width = self.groups.len() * morphed[0].yields.len();
        let mut jacobian = Matrix::zeros(self.parameters.len(), width);
        morphed.iter().for_each(|m| m.add_jacobian(&mut jacobian));
        jacobian
    }

    /// Yields before the own factors, groups by bins. They add when bins merge.
    pub fn yields(&self, x: &[f64]) -> Matrix {
        self.group_yields(&self.morph(&self.slots(x), 0..self.bins()))
    }

    /// Their derivatives: a row for each slot, holding these bins of each group in turn.
    pub fn jacobian(&self, x: &[f64], bins: Range<usize>) -> Matrix {
        self.group_jacobian(&self.morph(&self.slots(x), bins))
    }

    /// Each template's yields, given the own factors as factors by bins.
    pub fn template_yields(&self, x: &[f64], own: &[f64]) -> Matrix {
        let (slots, bins) = (self.slots(x), self.bins());
        let morphed = self.morph(&slots, 0..bins);
        Matrix::from_fn(morphed.len(), bins, |template, bin| {
            let factors = self.groups[morphed[template].template.group].iter();
            let scale: f64 = factors.map(|factor| own[factor * bins + bin]).product();
            let amount = scale * morphed[template].yields[bin];
            amount * f64::from(amount.abs() > VANISHING.sqrt())
        })
    }

    /// Visits the bins from `first` on that `yields` covers, but for those of no weight.
    pub fn visit(&self, yields: &Matrix, first: usize, mut visit: impl FnMut(BinInputs)) {
        let mut amounts = vec![0.0; self.groups.len()];
        let mut own = Vec::with_capacity(self.own.len());
        for index in (first..first + yields.width()).filter(|&bin| self.weights[bin] != 0.0) {
            for (group, amount) in amounts.iter_mut().enumerate() {
                *amount = yields[group][index - first];
            }
            own.clear();
            own.extend(self.own.iter().map(|factor| factor.parameters[index]));
            visit(BinInputs {
                index,
                yields: &amounts,
                count: self.counts[index],
                own: &own,
            });
        }
    }

    /// The loss with the own factors profiled.
    pub fn loss(&self, x: &[f64]) -> f64 {
        let (mut cell, mut loss) = (BinCell::new(&self.groups), 0.0);
        self.visit(&self.yields(x), 0, |bin| {
            loss += self.weights[bin.index] * cell.profile(bin.yields, bin.count, bin.own);
        });
        loss
    }

    /// The best own factors, factors by bins.
    pub fn own_factors(&self, x: &[f64]) -> Vec<f64> {
        let mut values = self.own_starts();
        let mut cell = BinCell::new(&self.groups);
        self.visit(&self.yields(x), 0, |bin| {
            cell.profile(bin.yields, bin.count, bin.own);
            for (factor, &value) in cell.factors.iter().enumerate() {
                values[factor * self.bins() + bin.index] = value;
            }
        });
        values
    }

    pub fn own_parameters(&self) -> impl Iterator<Item = &Parameter> {
        self.own.iter().flat_map(|factor| &factor.parameters)
    }

    pub fn own_starts(&self) -> Vec<f64> {
        self.own_parameters().map(|own| own.start).collect()
    }

    /// Makes the data what these parameters lead one to expect. A bin that expects less than
    /// nothing has no such data, and gets no weight.
    pub fn set_asimov(&mut self, x: &[f64], own: &[f64]) {
        self.counts.fill(0.0);
        for yields in self.template_yields(x, own).rows() {
            add_scaled(&mut self.counts, 1.0, yields);
        }
        for (count, weight) in self.counts.iter_mut().zip(&mut self.weights) {
            if *count < 0.0 {
                (*count, *weight) = (0.0, 0.0);
            }
        }
        let parameters = self.own.iter_mut().flat_map(|own| &mut own.parameters);
        for (parameter, &value) in parameters.zip(own) {
            parameter.constraint = parameter.constraint.centred_on(value);
        }
    }

    /// Adds the profiled loss and its derivatives. With `G` the groups' Jacobian and `C` the cells'
    /// curvature, the Gauss-Newton Hessian is `Gᵀ C G`.
    pub fn expand(&self, x: &[f64], kind: Curvature, total: &mut Expansion) {
        let (slots, groups) = (self.slots(x), self.groups.len());
        let mut lower = Matrix::zeros(slots.len(), slots.len());
        let mut cell = BinCell::new(&self.groups);
        for bins in self.blocks() {
            let (morphed, width) = (self.morph(&slots, bins.clone()), bins.len());
            let mut slopes = Matrix::zeros(groups, width);
            let mut curvatures = Matrix::zeros(groups * groups, width);
            self.visit(&self.group_yields(&morphed), bins.start, |bin| {
                let (weight, place) = (self.weights[bin.index], bin.index - bins.start);
                total.loss += weight * cell.profile(bin.yields, bin.count, bin.own);
                cell.differentiate(bin.yields, bin.count, bin.own, kind);
                for group in 0..groups {
                    slopes[group][place] = weight * cell.slope(group);
                    for (other, curvature) in cell.curvature(group).iter().enumerate() {
                        curvatures[group * groups + other][place] = weight * curvature;
                    }
                }
            });
            let jacobian = self.group_jacobian(&morphed);
            let mut curved = Matrix::zeros(slots.len(), groups * width);
            for (slot, row) in jacobian.rows().enumerate() {
                total.gradient[self.parameters[slot]] += dot(row, slopes.entries());
                for (pair, curvature) in curvatures.rows().enumerate() {
                    let terms = curvature.iter().zip(&row[pair % groups * width..]);
                    let target = &mut curved[slot][pair / groups * width..];
                    for (entry, (curvature, slope)) in target.iter_mut().zip(terms) {
                        *entry += curvature * slope;
                    }
                }
            }
            add_lower_product(&mut lower, &curved, &jacobian);
            if kind == Curvature::Exact {
                for one in &morphed {
                    one.add_bends(&slopes[one.template.group], &mut lower);
                }
            }
        }
        for (slot, &row) in self.parameters.iter().enumerate() {
            let target = &mut total.hessian[row];
            for (&column, entry) in self.parameters.iter().zip(&lower[slot][..=slot]) {
                target[column] += entry;
            }
        }
    }
}
