//! Standard errors and covariances at a minimum.

use super::cell::BinCell;
use super::channel::Channel;
use super::cholesky::{Cholesky, RIDGE};
use super::expansion::Curvature;
use super::model::BinnedModel;
use super::parameter::{Constraint, Parameter};
use crate::linalg::{Matrix, add_scaled, dot};

/// Infinite if it is the ridge or rounding, and not the model, that keeps the variance finite.
fn standard_error(variance: f64, curvature: f64) -> f64 {
    if variance * curvature.max(RIDGE) * RIDGE > 1e-3 {
        f64::INFINITY
    } else {
        variance.sqrt()
    }
}

/// The inverse of the observed information, with the parameters on a bound held.
pub struct Uncertainties {
    /// Of the shared parameters.
    pub covariance: Matrix,
    /// For each entry of a point: zero if it is held, and infinite if the loss is flat in it.
    pub errors: Vec<f64>,
}

/// Visits each bin's cell, with the own factors' derivatives in the channel's slots.
fn visit_responses(channel: &Channel, x: &[f64], mut visit: impl FnMut(usize, &BinCell, &Matrix)) {
    if channel.own.is_empty() {
        return;
    }
    let (yields, mut cell) = (channel.yields(x), BinCell::new(&channel.groups));
    let mut responses = Matrix::zeros(channel.own.len(), channel.parameters.len());
    for bins in channel.blocks() {
        let jacobian = channel.jacobian(x, bins.clone()).transposed();
        let block = Matrix::from_rows(bins.len(), yields.rows().map(|row| &row[bins.clone()]));
        channel.visit(&block, bins.start, |bin| {
            cell.profile(bin.yields, bin.count, bin.own);
            cell.differentiate(bin.yields, bin.count, bin.own, Curvature::Exact);
            responses.entries_mut().fill(0.0);
            for factor in 0..channel.own.len() {
                for group in 0..channel.groups.len() {
                    let slopes = &jacobian[group * bins.len() + bin.index - bins.start];
                    add_scaled(&mut responses[factor], cell.response(factor, group), slopes);
                }
            }
            visit(bin.index, &cell, &responses);
        });
    }
}

/// The curvatures by which to judge flatness. A free own factor can absorb a shared parameter's
/// whole curvature, so they are taken with such factors held.
fn curvatures(model: &BinnedModel, x: &[f64], hessian: &Matrix) -> Vec<f64> {
    let diagonal = |matrix: &Matrix| Vec::from_iter((0..x.len()).map(|index| matrix[index][index]));
    let is_free = |own: &Parameter| own.constraint == Constraint::Free;
    if !model.all_parameters().skip(x.len()).any(is_free) {
        return diagonal(hessian);
    }
    let (mut held, point) = (model.clone(), model.point(x));
    for (parameter, &value) in held.all_parameters_mut().zip(&point).skip(x.len()) {
        *parameter = parameter.fixed_at(value);
    }
    diagonal(&held.expand(x, Curvature::GaussNewton).hessian)
}

impl Uncertainties {
    /// One standard error on Asimov data at their own `x`, where no bound holds a parameter.
    pub fn of_one(asimov: &BinnedModel, x: &[f64], index: usize) -> f64 {
        let information = asimov.expand(x, Curvature::GaussNewton).hessian;
        let free =
            (0..x.len()).filter(|&other| other == index || !asimov.parameters[other].is_fixed());
        let unit = Vec::from_iter((0..x.len()).map(|other| f64::from(other == index)));
        let factor = Cholesky::of(&information, free.collect(), RIDGE);
        let variance = factor.map_or(f64::INFINITY, |factor| factor.solve(&unit)[index]);
        standard_error(variance, curvatures(asimov, x, &information)[index])
    }

    /// `None` where the loss curves downwards.
    pub fn at(model: &BinnedModel, x: &[f64]) -> Option<Self> {
        let hessian = model.expand(x, Curvature::Exact).hessian;
        let inside = (0..x.len()).filter(|&index| model.parameters[index].is_inside(x[index]));
        let covariance = Cholesky::of(&hessian, inside.collect(), RIDGE)?.inverse();
        let curvatures = curvatures(model, x, &hessian);
        let error = |index: usize| standard_error(covariance[index][index], curvatures[index]);
        let mut errors = Vec::from_iter((0..x.len()).map(error));
        for channel in model.channels.iter().filter(|one| !one.own.is_empty()) {
            let (first, slots) = (errors.len(), &channel.parameters);
            errors.resize(first + channel.own.len() * channel.bins(), 0.0);
            let block = Matrix::from_fn(slots.len(), slots.len(), |row, column| {
                covariance[slots[row]][slots[column]]
            });
            visit_responses(channel, x, |bin, cell, responses| {
                for factor in 0..channel.own.len() {
                    let response = &responses[factor];
                    let term = |slot: usize| {
                        let below = dot(&block[slot][..slot], response);
                        response[slot] * (2.0 * below + block[slot][slot] * response[slot])
                    };
                    let induced: f64 = (0..slots.len()).map(term).sum();
                    let alone = cell.covariance(factor, factor);
                    if alone > 0.0 {
                        errors[first + factor * channel.bins() + bin] =
                            standard_error(alone + induced, alone.recip());
                    }
                }
            });
        }
        Some(Self { covariance, errors })
    }

    /// The covariance of a whole point is `R Σ Rᵀ`, where `R` is the point's derivative in the
    /// shared parameters, plus that of each bin's own factors at fixed yields.
    pub fn full_covariance(&self, model: &BinnedModel, x: &[f64]) -> Matrix {
        let size = self.errors.len();
        let mut derivative = Matrix::from_fn(size, x.len(), |row, column| f64::from(row == column));
        let (mut within, mut first) = (Vec::new(), x.len());
        for channel in &model.channels {
            visit_responses(channel, x, |bin, cell, responses| {
                let place = |factor: usize| first + factor * channel.bins() + bin;
                for factor in 0..channel.own.len() {
                    for (&shared, &response) in channel.parameters.iter().zip(&responses[factor]) {
                        derivative[place(factor)][shared] = response;
                    }
                    let pair =
                        |other| (place(factor), place(other), cell.covariance(factor, other));
                    within.extend((0..channel.own.len()).map(pair));
                }
            });
            first += channel.own.len() * channel.bins();
        }
        let mut full = derivative
            .times(&self.covariance)
            .times_transposed(&derivative);
        for (row, column, covariance) in within {
            full[row][column] += covariance;
        }
        full
    }
}
