//! The cuts of a workspace's fine bins that serve one figure best, with a bound on all others.
//!
//! Each figure is the least, over the nuisances, of a worth that adds up over bins (`cell`,
//! `hypothesis`). So a program in each strip of channels gives both cuts and a ceiling, which
//! `search` lowers and `optimum` turns into the figure.

mod cell;
mod dual;
mod hypothesis;
mod metric;
mod optimum;
mod polish;
mod search;
mod stages;
mod strip;

use rayon::prelude::*;

use self::hypothesis::Hypothesis;
use self::optimum::{Optimiser, Optimum};
pub use self::strip::Strip;
use super::{BinnedModel, Profile, Sensitivity, Template};
use crate::error::Result;
use crate::linalg::Matrix;
use crate::objective::Floors;
use crate::require;
use crate::runtime::Runtime;
use crate::solvers::smoother::{Denoised, Lines};

/// What the bins are for. All are expected figures, from Asimov data at the starting values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Figure {
    Sigma,
    Significance,
    Limit,
}

impl Figure {
    /// The root of `q̃` on background-only Asimov data at the median 95% CLs limit.
    const LIMIT_HEIGHT: f64 = 1.959963984540054;

    /// The shared parameters of the Asimov data.
    fn truth(self, model: &BinnedModel, interest: usize) -> Vec<f64> {
        let mut x = model.start();
        x[interest] = f64::from(self != Self::Limit);
        x
    }

    /// Turns a figure into one of which less is better, or back.
    fn cost(self, figure: f64) -> f64 {
        if self == Self::Significance {
            figure.recip()
        } else {
            figure
        }
    }

    /// The figure as `Sensitivity` gives it.
    pub fn of(self, model: &BinnedModel, interest: usize, runtime: &Runtime) -> Result<f64> {
        let x = self.truth(model, interest);
        let asimov = model.asimov(&x);
        let profile = || Profile::new(&asimov, interest, &x, runtime);
        Ok(match self {
            Self::Sigma => Sensitivity::sigma(&asimov, interest, &x),
            Self::Significance => profile()?.statistic(0.0)?[0].sqrt(),
            Self::Limit => profile()?.crossing(Self::LIMIT_HEIGHT, f64::INFINITY)?,
        })
    }
}

pub struct Request {
    pub figure: Figure,
    pub floors: Floors,
    /// The most bins over all channels.
    pub budget: Option<usize>,
    /// By channel: the most bins that it may have, and whether it is left alone.
    pub most_by_channel: Vec<Option<usize>>,
    pub keep: Vec<bool>,
    /// Asks for the fewest bins that come within this share of the best.
    pub tolerance: Option<f64>,
    pub denoise: bool,
}

/// The figures of one hypothesis.
pub struct Figures {
    pub original: f64,
    /// With the cuts that were found, on the smoothed templates; `None` if none were smoothed.
    pub denoised: Option<f64>,
    /// With the cuts that it would have been given alone, and what no cuts can beat.
    pub alone: f64,
    pub bound: f64,
}

pub struct Rebinned {
    /// By channel: the edges that stay, and whether it is too small for the floors.
    pub cuts: Vec<Vec<usize>>,
    pub too_small: Vec<bool>,
    pub figures: Vec<Figures>,
    /// No cuts have a lower worst ratio to the figures `alone`.
    pub least_ratio: f64,
}

/// The model with every template that states errors smoothed; `None` if none is.
fn denoised(model: &BinnedModel, runtime: &Runtime) -> Result<Option<BinnedModel>> {
    let smooth = |given: &Template, lines: &Lines| {
        let smooth = Denoised::of(&given.nominal, &given.variance, lines)?;
        let shifts = |shifts: &Matrix| {
            Matrix::from_rows(
                shifts.width(),
                shifts.rows().map(|shift| smooth.shift(shift)),
            )
        };
        Some(Template {
            odd: shifts(&given.odd),
            even: shifts(&given.even),
            nominal: smooth.contents(),
            variance: smooth.variances(),
            scalings: given.scalings.clone(),
            shapes: given.shapes.clone(),
            bin_factors: given.bin_factors.clone(),
            group: given.group,
        })
    };
    let (mut result, mut any) = (model.clone(), false);
    for channel in &mut result.channels {
        let histograms = channel
            .templates
            .iter()
            .map(|one| (&one.nominal[..], &one.variance[..]));
        let lines = Lines::of(channel.bins(), histograms);
        let smoothed = runtime.map(channel.templates.par_iter(), |one| smooth(one, &lines))?;
        any |= smoothed.iter().any(Option::is_some);
        let pairs = smoothed.into_iter().zip(channel.templates.iter());
        channel.templates = pairs
            .map(|(smooth, given)| smooth.unwrap_or_else(|| given.clone()))
            .collect();
    }
    Ok(any.then_some(result))
}

/// Finds one set of cuts for models with the same bins, each with its parameter of interest.
pub fn rebin(
    models: &[(&BinnedModel, usize)],
    request: &Request,
    runtime: &Runtime,
) -> Result<Rebinned> {
    let (figure, strips) = (request.figure, &Strip::all(models, request, runtime)?);
    let fewest: usize = strips.iter().map(Strip::fewest_bins).sum();
    require!(
        request.budget.is_none_or(|budget| budget >= fewest),
        "n_bins is {}, but every channel needs a bin and those in keep need all of theirs; ask for \
         {fewest} or more",
        request.budget.unwrap_or(0)
    );
    let most: usize = strips
        .iter()
        .map(|strip| strip.most_runs * strip.channels.len())
        .sum();
    let budget = request.budget.filter(|&budget| budget < most);

    // Each hypothesis as given, and smoothed if that changes anything.
    let prepared = runtime.map(models, |&(model, interest)| -> Result<_> {
        let hypothesis = |model| Hypothesis::new(model, interest, figure, strips);
        let smooth = denoised(model, runtime)?
            .map(|model| Hypothesis::new(&model, interest, figure, strips));
        Ok((
            hypothesis(model),
            smooth,
            figure.of(model, interest, runtime)?,
        ))
    })?;
    let prepared: Vec<_> = prepared.into_iter().collect::<Result<_>>()?;
    let optimiser = |hypotheses| Optimiser::new(figure, strips, hypotheses, runtime);

    let (mut figures, mut alone, mut given, mut chosen_on) = (vec![], vec![], vec![], vec![]);
    for (raw, smooth, original) in &prepared {
        require!(
            figure.cost(*original) < f64::INFINITY,
            "even the model's own bins say nothing of its parameter of interest; check that it \
             scales a signal, and that no free parameter can take its place"
        );
        let smooth = smooth.as_ref().filter(|_| request.denoise);
        let unit = Some(figure.cost(*original))
            .filter(|cost| cost.is_normal())
            .unwrap_or(1.0);
        let mut own = optimiser(vec![(smooth.unwrap_or(raw), unit)]);
        let best = own.best(budget, &[])?;
        require!(
            !own.is_blind(&best),
            "no such bins can tell the parameter of interest from the nuisances; raise n_bins, \
             lower the floors, or constrain the free parameters"
        );
        let judged = match smooth {
            Some(_) => optimiser(vec![(raw, unit)]).judge(budget, best.binning.clone())?,
            None => best.clone(),
        };
        figures.push(Figures {
            original: *original,
            denoised: None,
            alone: figure.cost(unit * judged.ratio),
            bound: figure.cost(unit * judged.bound),
        });
        given.push((raw, unit * judged.ratio));
        chosen_on.push((smooth.unwrap_or(raw), unit * best.ratio));
        alone.push((own, best, judged.bound / judged.ratio));
    }

    let (mut joint, mut best, mut least_ratio) = if let [_] = models {
        alone.remove(0)
    } else {
        let mut joint = optimiser(chosen_on);
        let best = joint.best(
            budget,
            &Vec::from_iter(alone.into_iter().map(|own| own.1.binning)),
        )?;
        let least_ratio = best.bound;
        (joint, best, least_ratio)
    };
    if let Some(tolerance) = request.tolerance {
        best = joint.fewest(best, tolerance)?;
    }
    let Optimum { binning, .. } = best;
    if models.len() > 1 && request.denoise && prepared.iter().any(|(_, smooth, _)| smooth.is_some())
    {
        least_ratio = optimiser(given).judge(budget, binning.clone())?.bound;
    }
    for (figures, (_, smooth, _)) in figures.iter_mut().zip(&prepared) {
        if let Some(smooth) = smooth {
            let unit = figure.cost(figures.alone);
            let ratio = optimiser(vec![(smooth, unit)]).ratio_of(&binning, 1.0)?;
            figures.denoised = Some(figure.cost(unit * ratio));
        }
    }

    let channels = request.keep.len();
    let (mut cuts, mut too_small) = (vec![vec![]; channels], vec![false; channels]);
    for (strip, ends) in strips.iter().zip(&binning) {
        for &channel in &strip.channels {
            (cuts[channel], too_small[channel]) = (ends.clone(), strip.too_small);
        }
    }
    Ok(Rebinned {
        cuts,
        too_small,
        figures,
        least_ratio,
    })
}
