//! Parameters and their constraint terms.

use std::f64::consts::TAU;
use std::ops::Range;

/// The loss of a Poisson count. As in pyhf, an empty bin's is its expectation, even if negative.
#[inline]
pub fn poisson_loss(count: f64, expected: f64) -> f64 {
    if count == 0.0 {
        expected
    } else if expected > 0.5 * count {
        let excess = expected - count;
        excess - count * (excess / count).ln_1p()
    } else if expected > 0.0 {
        expected - count - count * (expected / count).ln()
    } else {
        f64::INFINITY
    }
}

/// The log probability of a count that equals its expectation.
pub fn poisson_peak(count: f64) -> f64 {
    let power = if count > 0.0 { count * count.ln() } else { 0.0 };
    power - count - libm::lgamma(count + 1.0)
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Constraint {
    Free,
    Gaussian {
        centre: f64,
        sigma: f64,
    },
    /// An auxiliary `count`, whose expectation is `rate` times the parameter.
    Poisson {
        count: f64,
        rate: f64,
    },
}

impl Constraint {
    #[inline]
    pub fn loss(self, value: f64) -> f64 {
        match self {
            Self::Free => 0.0,
            Self::Gaussian { centre, sigma } => 0.5 * ((value - centre) / sigma).powi(2),
            Self::Poisson { count, rate } => poisson_loss(count, rate * value),
        }
    }

    /// The first two derivatives of the loss.
    #[inline]
    pub fn derivatives(self, value: f64) -> (f64, f64) {
        match self {
            Self::Free => (0.0, 0.0),
            Self::Gaussian { centre, sigma } => {
                let precision = (sigma * sigma).recip();
                ((value - centre) * precision, precision)
            }
            Self::Poisson { count, rate } => (rate - count / value, count / (value * value)),
        }
    }

    /// The log likelihood where the loss is zero.
    pub fn peak(self) -> f64 {
        match self {
            Self::Free => 0.0,
            Self::Gaussian { sigma, .. } => -(sigma * TAU.sqrt()).ln(),
            Self::Poisson { count, .. } => poisson_peak(count),
        }
    }

    /// The same constraint with the auxiliary data that `value` leads one to expect.
    pub fn centred_on(mut self, value: f64) -> Self {
        match &mut self {
            Self::Free => {}
            Self::Gaussian { centre, .. } => *centre = value,
            Self::Poisson { count, rate } => *count = *rate * value,
        }
        self
    }
}

/// A parameter is fixed when its bounds coincide.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Parameter {
    pub start: f64,
    pub low: f64,
    pub high: f64,
    pub constraint: Constraint,
}

impl Parameter {
    pub fn is_fixed(&self) -> bool {
        self.low == self.high
    }

    #[inline]
    pub fn is_inside(&self, value: f64) -> bool {
        self.low < value && value < self.high
    }

    #[inline]
    pub fn clamp(&self, value: f64) -> f64 {
        value.max(self.low).min(self.high)
    }

    pub fn fixed_at(mut self, value: f64) -> Self {
        (self.start, self.low, self.high) = (value, value, value);
        self
    }
}

/// A modifier with one parameter in each bin of one channel: `staterror`, `shapesys`, or a
/// `shapefactor` that no other channel shares.
#[derive(Clone, Debug)]
pub struct OwnFactor {
    pub parameters: Vec<Parameter>,
    /// The nominal yield that the factor scales in each bin. It adds when bins merge.
    pub nominal: Vec<f64>,
    /// The variance of that yield, which adds too.
    pub variance: Vec<f64>,
    /// The bounds, and the kind of constraint, of a bin made by merging.
    pub pattern: Parameter,
}

impl OwnFactor {
    /// The parameter of a bin with these sums. As in pyhf, one with no uncertainty is fixed.
    #[inline]
    pub fn parameter(&self, nominal: f64, variance: f64) -> Parameter {
        let mut parameter = self.pattern;
        let rate = nominal * nominal / variance;
        parameter.constraint = match parameter.constraint {
            Constraint::Free => return parameter,
            _ if nominal <= 0.0 || variance <= 0.0 => {
                parameter = parameter.fixed_at(1.0);
                Constraint::Free
            }
            Constraint::Gaussian { .. } => Constraint::Gaussian {
                centre: 1.0,
                sigma: rate.sqrt().recip(),
            },
            Constraint::Poisson { .. } => Constraint::Poisson { count: rate, rate },
        };
        parameter
    }

    pub fn merged(&self, cells: &[Range<usize>]) -> Self {
        let nominal: Vec<f64> = merge(&self.nominal, cells).collect();
        let variance: Vec<f64> = merge(&self.variance, cells).collect();
        let parameter = |(cell, bins): (usize, &Range<usize>)| match bins.len() {
            1 => self.parameters[bins.start],
            _ => self.parameter(nominal[cell], variance[cell]),
        };
        Self {
            parameters: cells.iter().enumerate().map(parameter).collect(),
            nominal,
            variance,
            pattern: self.pattern,
        }
    }
}

/// The sum of the values in each cell.
pub fn merge<'a>(values: &'a [f64], cells: &'a [Range<usize>]) -> impl Iterator<Item = f64> + 'a {
    cells.iter().map(|bins| values[bins.clone()].iter().sum())
}
