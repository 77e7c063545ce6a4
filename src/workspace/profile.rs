//! The profile of one shared parameter, and where functions of it cross zero.

use super::model::BinnedModel;
use super::newton::Minimum;
use super::parameter::Parameter;
use super::search::Minimiser;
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

/// Fits whose losses differ by less are at the same minimum.
const SAME_LOSS: f64 = 1e-6;

/// How often the search for one crossing may change wells. Each change lowers the profile.
pub const MOST_WELLS: usize = 10;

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
        if !(slope.is_finite() && (inside..=reach).contains(&next)) {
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
    minimiser: Minimiser<'a>,
    interest: usize,
    bounds: Vec<Parameter>,
    fits: Vec<ConditionalFit>,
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
            minimiser: Minimiser::new(model, runtime),
            interest,
            bounds: model.parameters.clone(),
            fits: Vec::new(),
            converged: true,
        };
        profile.fit(best[interest], &[best])?;
        Ok(profile)
    }

    /// Fits from the first start that converges, or else keeps the lowest.
    fn fit(&mut self, value: f64, starts: &[&[f64]]) -> Result<&ConditionalFit> {
        self.bounds[self.interest] = self.bounds[self.interest].fixed_at(value);
        let mut best = self.minimiser.nearest_minimum(&self.bounds, starts[0])?;
        for start in &starts[1..] {
            if !best.converged {
                let other = self.minimiser.nearest_minimum(&self.bounds, start)?;
                if other.converged || other.loss < best.loss {
                    best = other;
                }
            }
        }
        Ok(self.keep(best))
    }

    fn keep(&mut self, best: Minimum) -> &ConditionalFit {
        // A value at which no start is possible is excluded outright.
        self.converged &= best.converged || best.loss.is_infinite();
        let (tangent, curvature) = best.tangent(self.interest);
        self.fits.push(ConditionalFit {
            loss: [best.loss, best.gradient[self.interest], curvature],
            x: best.x,
            tangent,
        });
        &self.fits[self.fits.len() - 1]
    }

    /// Looks for a lower well at the latest value than the one that was followed there: from its
    /// mirror images, and afresh from the minimum. If it finds one, that is followed from now on.
    pub fn find_lower_well(&mut self) -> Result<bool> {
        let (Some(latest), true) = (self.fits[1..].last(), self.minimiser.has_wells()) else {
            return Ok(false);
        };
        let followed = self.minimiser.minimise(&self.bounds, &latest.x)?;
        let mut afresh = self
            .minimiser
            .nearest_minimum(&self.bounds, &self.fits[0].x)?;
        if afresh.converged && (afresh.loss - latest.loss[0]).abs() > SAME_LOSS {
            afresh = self.minimiser.minimise(&self.bounds, &afresh.x)?;
        }
        let best = if afresh.beats(followed.loss) {
            afresh
        } else {
            followed
        };
        let is_lower = best.beats(latest.loss[0]);
        if is_lower {
            self.fits.truncate(1);
            self.keep(best);
        }
        Ok(is_lower)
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

    /// The shared parameters of the latest fit.
    pub fn latest(&self) -> &[f64] {
        &self.fits[self.fits.len() - 1].x
    }

    /// The value of the parameter at the minimum.
    pub fn estimate(&self) -> f64 {
        self.fits[0].x[self.interest]
    }

    /// The parameters of a fit that came out below the minimum, if any did.
    pub fn lower_point(&self) -> Option<&[f64]> {
        let is_lower = |fit: &&ConditionalFit| fit.loss[0] < self.fits[0].loss[0] - SAME_LOSS;
        self.fits.iter().find(is_lower).map(|fit| &fit.x[..])
    }

    /// The likelihood-ratio statistic `2 (loss − least loss)`, and its derivatives.
    pub fn statistic(&mut self, value: f64) -> Result<Jet> {
        self.follow(value)?;
        self.find_lower_well()?;
        self.follow(value)
    }

    /// The same in the well of the nearest fit, which is enough on the way to a crossing.
    pub fn follow(&mut self, value: f64) -> Result<Jet> {
        let (least, near) = (self.fits[0].loss[0], &self.fits[self.nearest(value)]);
        let shift = value - near.x[self.interest];
        let [loss, slope, bend] = if shift.abs() <= f64::EPSILON * value.abs() {
            near.loss
        } else {
            let (unmoved, mut moved) = (near.x.clone(), near.x.clone());
            add_scaled(&mut moved, shift, &near.tangent);
            self.fit(value, &[&moved, &unmoved, &self.minimiser.model.start()])?
                .loss
        };
        Ok([2.0 * (loss - least).max(0.0), 2.0 * slope, 2.0 * bend])
    }

    /// Where the statistic reaches `height²` on the way from the estimate to `end`, or else `end`.
    pub fn crossing(&mut self, height: f64, end: f64) -> Result<f64> {
        let mut found = self.follow_to(height, end)?;
        for _ in 0..MOST_WELLS {
            if !self.find_lower_well()? {
                break;
            }
            found = self.follow_to(height, end)?;
        }
        Ok(found)
    }

    fn follow_to(&mut self, height: f64, end: f64) -> Result<f64> {
        let anchor = self.estimate();
        let side = (end - anchor).signum();
        let latest = self.latest()[self.interest];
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
            let [statistic, slope, bend] = self.follow(value)?;
            let root = statistic.sqrt();
            let rise = slope / (2.0 * root);
            Ok([root - height, rise, (bend / 2.0 - rise * rise) / root])
        })
    }
}
