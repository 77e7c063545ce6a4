//! Significances and CLs limits by the asymptotic formulae of Cowan, Cranmer, Gross and Vitells
//! (arXiv:1007.1727), as pyhf applies them.

use std::f64::consts::{SQRT_2, TAU};

use super::errors::Uncertainties;
use super::model::BinnedModel;
use super::profile::{Jet, MOST_WELLS, Profile, crossing};
use super::search::Minimiser;
use crate::error::Result;
use crate::runtime::Runtime;

/// The fluctuations of the background, in standard deviations, at which expectations are given.
const BAND: [f64; 5] = [-2.0, -1.0, 0.0, 1.0, 2.0];

/// The log of the standard normal probability above `z`.
fn log_tail(z: f64) -> f64 {
    if z < 30.0 {
        return (libm::erfc(z / SQRT_2) / 2.0).ln();
    }
    // The probability would underflow, and Mills's series is exact to rounding.
    let t = (z * z).recip();
    let series = 1.0 - t * (1.0 - 3.0 * t * (1.0 - 5.0 * t * (1.0 - 7.0 * t)));
    -z * z / 2.0 + (series / (z * TAU.sqrt())).ln()
}

/// `log CLs` from `q̃` on the data and on the background-only Asimov data: equations 65 and 66.
fn log_cls(observed: f64, asimov: f64) -> f64 {
    let (root, asimov_root) = (observed.max(0.0).sqrt(), asimov.max(0.0).sqrt());
    if root.is_infinite() || asimov_root.is_infinite() {
        return f64::NEG_INFINITY;
    }
    if asimov_root == 0.0 {
        return 0.0;
    }
    let deficit = if root <= asimov_root {
        root - asimov_root
    } else {
        (observed - asimov) / (2.0 * asimov_root)
    };
    log_tail(deficit + asimov_root) - log_tail(deficit)
}

/// The limits expected at each fluctuation. `heights` are the roots of `q̃` that they have.
fn expected_limits(background: &mut Profile, heights: [f64; 5]) -> Result<[f64; 5]> {
    let mut limits = [0.0; 5];
    for (limit, height) in limits.iter_mut().zip(heights) {
        *limit = background.crossing(height, f64::INFINITY)?;
    }
    Ok(limits)
}

/// What the Asimov data at the starting values promise.
pub struct Sensitivity {
    pub sigma: f64,
    pub interval: [f64; 2],
    pub significance: f64,
    pub limits: [f64; 5],
    pub converged: bool,
}

impl Sensitivity {
    /// From the Fisher information at `x`, and infinite if nuisances can mimic the parameter.
    pub fn sigma(asimov: &BinnedModel, interest: usize, x: &[f64]) -> f64 {
        Uncertainties::of_one(asimov, x, interest)
    }

    pub fn of(
        model: &BinnedModel,
        interest: usize,
        truth: f64,
        heights: [f64; 5],
        runtime: &Runtime,
    ) -> Result<Self> {
        let (mut x, bounds) = (model.start(), model.parameters[interest]);
        x[interest] = truth;
        let with_signal = model.asimov(&x);
        let sigma = Self::sigma(&with_signal, interest, &x);
        let mut signal = Profile::new(&with_signal, interest, &x, runtime)?;
        let mut interval = [bounds.low.min(truth), bounds.high.max(truth)];
        for end in interval.iter_mut().filter(|end| **end != truth) {
            *end = signal.crossing(1.0, *end)?;
        }
        let mut significance = signal.statistic(0.0)?[0].sqrt();
        // Fits take a factor of zero for a tiny one, but events on no background rule zero out.
        if with_signal
            .loss_at(&with_signal.point(signal.latest()))
            .is_infinite()
        {
            significance = f64::INFINITY;
        }
        runtime.report(0.4);
        x[interest] = 0.0;
        let without_signal = model.asimov(&x);
        let mut background = Profile::new(&without_signal, interest, &x, runtime)?;
        Ok(Self {
            sigma,
            interval,
            significance,
            limits: expected_limits(&mut background, heights)?,
            converged: signal.converged && background.converged,
        })
    }
}

/// CLs values or limits on the observed data, and those expected of the fitted background.
pub struct Exclusion {
    pub observed: f64,
    pub expected: [f64; 5],
    /// The shared parameters of the fits to the data: free, without signal, and at the answer.
    pub fits: [Vec<f64>; 3],
    pub converged: bool,
}

/// `q̃` is one-sided: a value below the estimate is not disfavoured.
fn one_sided(data: &mut Profile, value: f64) -> Result<Jet> {
    if value <= data.estimate() {
        return Ok([0.0; 3]);
    }
    data.follow(value)
}

fn observed_limit(
    data: &mut Profile,
    background: &mut Profile,
    size: f64,
    guess: f64,
) -> Result<f64> {
    let anchor = data.estimate();
    crossing(anchor, guess, f64::INFINITY, |value| {
        let jets = [one_sided(data, value)?, background.follow(value)?];
        // The root of −log CLs is nearly straight. Its derivatives need no further fits.
        let height = |[q, asimov]: [f64; 2]| (-log_cls(q, asimov)).sqrt() - (-size.ln()).sqrt();
        let (here, step) = (height(jets.map(|jet| jet[0])), 1e-4 * (value - anchor));
        let [below, above] = [-step, step].map(|shift| {
            height(jets.map(|[q, slope, bend]| q + shift * (slope + shift * bend / 2.0)))
        });
        let bend = (above - 2.0 * here + below) / (step * step);
        Ok([here, (above - below) / (2.0 * step), bend])
    })
}

impl Exclusion {
    /// Gives `figures` the profiles of the data and of the background-only Asimov data. It starts
    /// over whenever the profile finds a better minimum than the fit did.
    fn with_profiles(
        model: &BinnedModel,
        interest: usize,
        runtime: &Runtime,
        figures: impl Fn(&mut Profile, &mut Profile) -> Result<(f64, [f64; 5])>,
    ) -> Result<Self> {
        let mut bounds = model.parameters.clone();
        (bounds[interest].low, bounds[interest].high) = (0.0, f64::INFINITY);
        let (minimiser, mut start) = (Minimiser::new(model, runtime), model.start());
        loop {
            let best = minimiser.minimise(&bounds, &start)?;
            let mut data = Profile::new(model, interest, &best.x, runtime)?;
            data.statistic(0.0)?;
            let null = data.parameters(0.0).to_vec();
            let asimov = model.asimov_at(&model.point(&null));
            runtime.report(0.3);
            let mut background = Profile::new(&asimov, interest, &null, runtime)?;
            let (observed, expected) = figures(&mut data, &mut background)?;
            if let Some(lower) = data.lower_point().filter(|_| best.converged) {
                start = lower.to_vec();
                continue;
            }
            let converged = best.converged && data.converged && background.converged;
            return Ok(Self {
                observed,
                expected,
                converged: converged && null[interest] == 0.0,
                fits: [best.x, null, data.latest().to_vec()],
            });
        }
    }

    pub fn cls(model: &BinnedModel, interest: usize, at: f64, runtime: &Runtime) -> Result<Self> {
        Self::with_profiles(model, interest, runtime, |data, background| {
            let asimov = background.statistic(at)?[0];
            data.statistic(at.max(data.estimate()))?;
            let expected = BAND.map(|n| (log_tail(asimov.sqrt() - n) - log_tail(-n)).exp());
            Ok((log_cls(one_sided(data, at)?[0], asimov).exp(), expected))
        })
    }

    /// The values at which CLs falls to `size`.
    pub fn limits(
        model: &BinnedModel,
        interest: usize,
        size: f64,
        heights: [f64; 5],
        runtime: &Runtime,
    ) -> Result<Self> {
        Self::with_profiles(model, interest, runtime, |data, background| {
            let expected = expected_limits(background, heights)?;
            runtime.report(0.7);
            if expected[2].is_infinite() {
                return Ok((f64::INFINITY, expected));
            }
            let mut observed = data.estimate() + 0.9 * expected[2];
            for _ in 0..MOST_WELLS {
                observed = observed_limit(data, background, size, observed)?;
                if observed.is_infinite()
                    || !(data.find_lower_well()? | background.find_lower_well()?)
                {
                    break;
                }
            }
            Ok((observed, expected))
        })
    }
}
