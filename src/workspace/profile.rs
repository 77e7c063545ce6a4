//! The profile of one shared parameter, and where functions of it cross zero.

use super::model::BinnedModel;
use super::newton::{Minimum, minimise};
use super::parameter::Parameter;
use crate::error::Result;
use crate::linalg::add_scaled;
use crate::runtime::Runtime;

struct CrossingOptions {
    /// A Halley step below this share of the way from the anchor is the last. Its error is cubic.
    last_step: f64,
    /// The same for a plain Newton or bisection step.
    resolution: f64,
    /// How much farther from the anchor each trial may go, until one passes the crossing.
    growth: f64,
    /// A crossing that this many trials have not passed is taken not to exist.
    most_outward: usize,
    most_trials: usize,
}

const OPTIONS: CrossingOptions = CrossingOptions {
    last_step: 2e-3,
    resolution: 1e-7,
    growth: 10.0,
    most_outward: 25,
    most_trials: 100,
};

/// A value and its first two derivatives.
pub type Jet = [f64; 3];

/// Where a function that is negative at `anchor` first reaches zero on the way to `end`, starting
/// at `guess`. It returns `end` if the function stays negative.
pub fn crossing(
    anchor: f64,
    guess: f64,
    end: f64,
    mut function: impl FnMut(f64) -> Result<Jet>,
) -> Result<f64> {
    let (side, farthest) = ((end - anchor).signum(), (end - anchor).abs());
    let (mut inside, mut outside) = (0.0, f64::INFINITY);
    let mut distance = (guess - anchor).abs().min(farthest);
    for trial in 0..OPTIONS.most_trials {
        let [value, slope, bend] = function(anchor + side * distance)?;
        if value < 0.0 {
            inside = distance;
        } else {
            outside = distance;
        }
        if inside >= farthest || outside.is_infinite() && trial >= OPTIONS.most_outward {
            return Ok(end);
        }
        let correction = 1.0 - value * bend / (2.0 * slope * slope);
        let is_halley = (0.5..2.0).contains(&correction);
        let mut next = distance - side * value / slope / if is_halley { correction } else { 1.0 };
        let reach = outside.min(OPTIONS.growth * distance).min(farthest);
        let mut tolerance = OPTIONS.resolution;
        if !(inside..=reach).contains(&next) {
            next = reach.min((inside + outside) / 2.0);
        } else if (correction - 1.0).abs() < OPTIONS.last_step {
            tolerance = OPTIONS.last_step;
        }
        let step = (next - std::mem::replace(&mut distance, next)).abs();
        if step <= tolerance * distance {
            break;
        }
    }
    Ok(anchor + side * distance)
}

struct ConditionalFit {
    x: Vec<f64>,
    tangent: Vec<f64>,
    loss: Jet,
}

/// Fits with one parameter fixed, each started from the nearest one before it.
pub struct Profile<'a> {
    model: &'a BinnedModel,
    interest: usize,
    bounds: Vec<Parameter>,
    fits: Vec<ConditionalFit>,
    runtime: &'a Runtime,
    /// Whether every fit so far has.
    pub converged: bool,
}

impl<'a> Profile<'a> {
    /// `best` is the minimum from which the statistic is counted.
    pub fn new(
        model: &'a BinnedModel,
        interest: usize,
        best: &[f64],
        runtime: &'a Runtime,
    ) -> Result<Self> {
        let mut profile = Self {
            model,
            interest,
            bounds: model.parameters.clone(),
            fits: Vec::new(),
            runtime,
            converged: true,
        };
        profile.fit(best[interest], &[best])?;
        Ok(profile)
    }

    /// Fits from the first start that converges, or else keeps the lowest.
    fn fit(&mut self, value: f64, starts: &[&[f64]]) -> Result<&ConditionalFit> {
        self.bounds[self.interest] = self.bounds[self.interest].fixed_at(value);
        let mut best: Minimum = minimise(self.model, &self.bounds, starts[0], self.runtime)?;
        for start in &starts[1..] {
            if !best.converged {
                let other = minimise(self.model, &self.bounds, start, self.runtime)?;
                if other.converged || other.loss < best.loss {
                    best = other;
                }
            }
        }
        // A value at which no start is possible is excluded outright.
        self.converged &= best.converged || best.loss.is_infinite();
        let (tangent, curvature) = best.tangent(self.interest);
        self.fits.push(ConditionalFit {
            loss: [best.loss, best.gradient[self.interest], curvature],
            x: best.x,
            tangent,
        });
        Ok(&self.fits[self.fits.len() - 1])
    }

    fn nearest(&self, value: f64) -> usize {
        let distance = |&place: &usize| (self.fits[place].x[self.interest] - value).abs();
        let usable = (1..self.fits.len()).filter(|&place| self.fits[place].loss[0].is_finite());
        let closer = |a: &usize, b: &usize| distance(a).total_cmp(&distance(b));
        usable.chain([0]).min_by(closer).unwrap_or(0)
    }

    /// The shared parameters of the fit nearest to this value.
    pub fn parameters(&self, value: f64) -> &[f64] {
        &self.fits[self.nearest(value)].x
    }

    /// The value of the parameter at the minimum.
    pub fn estimate(&self) -> f64 {
        self.fits[0].x[self.interest]
    }

    /// The parameters of a fit that came out below the minimum, if any did.
    pub fn lower_point(&self) -> Option<&[f64]> {
        let is_lower = |fit: &&ConditionalFit| fit.loss[0] < self.fits[0].loss[0] - 1e-6;
        self.fits.iter().find(is_lower).map(|fit| &fit.x[..])
    }

    /// The likelihood-ratio statistic `2 (loss − least loss)`, and its derivatives.
    pub fn statistic(&mut self, value: f64) -> Result<Jet> {
        let (least, near) = (self.fits[0].loss[0], &self.fits[self.nearest(value)]);
        let shift = value - near.x[self.interest];
        let [loss, slope, bend] = if shift.abs() <= f64::EPSILON * value.abs() {
            near.loss
        } else {
            let (unmoved, mut moved) = (near.x.clone(), near.x.clone());
            add_scaled(&mut moved, shift, &near.tangent);
            self.fit(value, &[&moved, &unmoved, &self.model.start()])?
                .loss
        };
        Ok([2.0 * (loss - least).max(0.0), 2.0 * slope, 2.0 * bend])
    }

    /// Where the statistic reaches `height²` on the way from the estimate to `end`, or else `end`.
    pub fn crossing(&mut self, height: f64, end: f64) -> Result<f64> {
        let anchor = self.estimate();
        let side = (end - anchor).signum();
        let latest = self.fits[self.fits.len() - 1].x[self.interest];
        let [_, slope, bend] = self.fits[0].loss;
        let (slope, square) = (side * slope, height * height);
        let parabolic = square / (slope + (slope * slope + bend * square).sqrt());
        let guess = match () {
            () if side * (latest - anchor) > 0.0 => latest,
            () if parabolic.is_finite() && parabolic > 0.0 => anchor + side * parabolic,
            () => anchor + side,
        };
        // The statistic's root is nearly straight.
        crossing(anchor, guess, end, |value| {
            let [statistic, slope, bend] = self.statistic(value)?;
            let root = statistic.sqrt();
            let rise = slope / (2.0 * root);
            Ok([root - height, rise, (bend / 2.0 - rise * rise) / root])
        })
    }
}
