//! The whole model with its data, as a function of the shared parameters.

use super::channel::Channel;
use super::expansion::{Curvature, Expansion};
use super::parameter::{Parameter, poisson_loss, poisson_peak};
use crate::linalg::Matrix;

/// A *point* lists the shared parameters, then each channel's own factors, bin by bin.
#[derive(Clone, Debug)]
pub struct BinnedModel {
    /// The shared parameters.
    pub parameters: Vec<Parameter>,
    pub channels: Vec<Channel>,
}

impl BinnedModel {
    /// The shared parameters' starting values.
    pub fn start(&self) -> Vec<f64> {
        self.parameters.iter().map(|shared| shared.start).collect()
    }

    /// The parameters of a point, in order.
    pub fn all_parameters(&self) -> impl Iterator<Item = &Parameter> {
        let own = self.channels.iter().flat_map(Channel::own_parameters);
        self.parameters.iter().chain(own)
    }

    pub fn all_parameters_mut(&mut self) -> impl Iterator<Item = &mut Parameter> {
        let factors = self.channels.iter_mut().flat_map(|one| &mut one.own);
        let own = factors.flat_map(|factor| &mut factor.parameters);
        self.parameters.iter_mut().chain(own)
    }

    /// The point with these shared parameters and the own factors at their best.
    pub fn point(&self, x: &[f64]) -> Vec<f64> {
        let own = self.channels.iter().flat_map(|one| one.own_factors(x));
        x.iter().copied().chain(own).collect()
    }

    /// Each channel with its own factors in a point.
    pub fn split<'a>(&'a self, point: &'a [f64]) -> impl Iterator<Item = (&'a Channel, &'a [f64])> {
        let mut end = self.parameters.len();
        self.channels.iter().map(move |channel| {
            let start = end;
            end += channel.own.len() * channel.bins();
            (channel, &point[start..end])
        })
    }

    /// The model with one entry of its points fixed.
    pub fn holding(&self, index: usize, value: f64) -> Self {
        let mut model = self.clone();
        if let Some(parameter) = model.all_parameters_mut().nth(index) {
            *parameter = parameter.fixed_at(value);
        }
        model
    }

    /// The model with the Asimov data of these shared parameters, the own factors at their starts.
    pub fn asimov(&self, x: &[f64]) -> Self {
        let own = self.channels.iter().flat_map(Channel::own_starts);
        self.asimov_at(&Vec::from_iter(x.iter().copied().chain(own)))
    }

    /// The model with the Asimov data of a point, auxiliary data included.
    pub fn asimov_at(&self, point: &[f64]) -> Self {
        let mut model = self.clone();
        for (parameter, &value) in model.parameters.iter_mut().zip(point) {
            parameter.constraint = parameter.constraint.centred_on(value);
        }
        for (channel, (_, own)) in model.channels.iter_mut().zip(self.split(point)) {
            channel.set_asimov(point, own);
        }
        model
    }

    /// The shared parameters' constraint terms.
    pub fn penalty(&self, x: &[f64]) -> f64 {
        let terms = self.parameters.iter().zip(x);
        terms.map(|(one, &at)| one.constraint.loss(at)).sum()
    }

    /// The loss with the own factors profiled. It is infinite where a count is impossible.
    pub fn loss(&self, x: &[f64]) -> f64 {
        self.penalty(x) + self.channels.iter().map(|one| one.loss(x)).sum::<f64>()
    }

    /// The loss at a point, with nothing profiled.
    pub fn loss_at(&self, point: &[f64]) -> f64 {
        let terms = self.all_parameters().zip(point);
        let mut loss: f64 = terms.map(|(one, &at)| one.constraint.loss(at)).sum();
        for (channel, own) in self.split(point) {
            let yields = channel.template_yields(point, own);
            for (bin, (&count, weight)) in channel.counts.iter().zip(&channel.weights).enumerate() {
                loss += weight * poisson_loss(count, yields.rows().map(|row| row[bin]).sum());
            }
        }
        loss
    }

    /// The log likelihood of a perfect fit, from which losses are counted.
    pub fn peak(&self) -> f64 {
        let counts = self.channels.iter().flat_map(|channel| &channel.counts);
        let constraints = self.all_parameters().map(|one| one.constraint.peak());
        counts.copied().map(poisson_peak).chain(constraints).sum()
    }

    pub fn expand(&self, x: &[f64], kind: Curvature) -> Expansion {
        let mut total = Expansion {
            loss: self.penalty(x),
            gradient: vec![0.0; x.len()],
            hessian: Matrix::zeros(x.len(), x.len()),
        };
        for channel in &self.channels {
            channel.expand(x, kind, &mut total);
        }
        for (row, parameter) in self.parameters.iter().enumerate() {
            let (slope, curvature) = parameter.constraint.derivatives(x[row]);
            total.gradient[row] += slope;
            total.hessian[row][row] += curvature;
            for column in 0..row {
                total.hessian[column][row] = total.hessian[row][column];
            }
        }
        total
    }
}
