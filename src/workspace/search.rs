//! The least loss, where one descent may not find it.
//!
//! Two things defeat Newton's method on real models. A variation whose sides lie the same way makes
//! a second well at about minus the first. And a count near zero makes a wall so sharp that steps
//! along it are tiny.

use super::model::BinnedModel;
use super::newton::{Minimum, descend};
use super::parameter::Parameter;
use crate::error::Result;
use crate::runtime::Runtime;

struct SearchOptions {
    /// A parameter whose even effect is below this share of its odd one, in χ², has one well.
    lopsided: f64,
    /// Nor does one whose even effect has a χ² below this: its constraint outweighs it.
    negligible: f64,
    /// A mirror image is tried if its loss is below this share of what a single well predicts.
    promising: f64,
    /// Nor is one that a single well would put less than this above: it is in the same well.
    apart: f64,
    /// Walls are softened by raising small counts to this, then sharpened by `sharpening` a time.
    softest: f64,
    sharpening: f64,
    sharpest: f64,
}

const OPTIONS: SearchOptions = SearchOptions {
    lopsided: 0.1,
    negligible: 0.01,
    promising: 0.5,
    apart: 0.02,
    softest: 0.1,
    sharpening: 10.0,
    sharpest: 1e-10,
};

/// What is known of a model's hazards, for any number of fits to it.
pub struct Minimiser<'a> {
    pub model: &'a BinnedModel,
    runtime: &'a Runtime,
    lopsided: Vec<usize>,
    least_count: f64,
}

impl<'a> Minimiser<'a> {
    pub fn new(model: &'a BinnedModel, runtime: &'a Runtime) -> Self {
        let (mut effects, mut least_count) = (vec![[0.0; 2]; model.parameters.len()], 1f64);
        for channel in &model.channels {
            let precisions = Vec::from_iter(channel.counts.iter().map(|n| n.max(1.0).recip()));
            for template in channel.templates.iter() {
                for (slot, [odd, even]) in template.effects(&precisions) {
                    let total = &mut effects[channel.parameters[slot]];
                    *total = [total[0] + odd, total[1] + even];
                }
            }
            let counts = channel.counts.iter().filter(|&&count| count > 0.0);
            least_count = counts.fold(least_count, |least, &count| least.min(count));
        }
        let is_lopsided = |&index: &usize| {
            let [odd, even] = effects[index];
            even > OPTIONS.negligible && even > OPTIONS.lopsided * odd
        };
        Self {
            model,
            runtime,
            lopsided: (0..effects.len()).filter(is_lopsided).collect(),
            least_count: least_count.max(OPTIONS.sharpest),
        }
    }

    /// Whether any parameter may have two wells.
    pub fn has_wells(&self) -> bool {
        !self.lopsided.is_empty()
    }

    /// Minimises from `start` within `bounds`, which stand in for the model's own.
    pub fn minimise(&self, bounds: &[Parameter], start: &[f64]) -> Result<Minimum> {
        let mut best = self.nearest_minimum(bounds, start)?;
        'search: while best.converged {
            for &index in self.lopsided.iter().filter(|&&i| !bounds[i].is_fixed()) {
                let mut mirrored = best.x.clone();
                mirrored[index] = bounds[index].clamp(-best.x[index]);
                let rise = best.curvature(index) * (mirrored[index] - best.x[index]).powi(2) / 2.0;
                if rise > OPTIONS.apart
                    && self.model.loss(&mirrored) - best.loss < OPTIONS.promising * rise
                {
                    let other = descend(
                        self.model,
                        bounds,
                        &mirrored,
                        self.least_count,
                        self.runtime,
                    )?;
                    if other.beats(best.loss) {
                        best = other;
                        continue 'search;
                    }
                }
            }
            break;
        }
        Ok(best)
    }

    /// Descends, and if walls stop that, follows the central path as an interior-point method does.
    pub fn nearest_minimum(&self, bounds: &[Parameter], start: &[f64]) -> Result<Minimum> {
        let direct = descend(self.model, bounds, start, self.least_count, self.runtime)?;
        if direct.converged || direct.loss.is_infinite() {
            return Ok(direct);
        }
        let (mut floor, mut x) = (OPTIONS.softest, start.to_vec());
        while floor > self.least_count {
            let mut softened = self.model.clone();
            let counts = softened.channels.iter_mut().flat_map(|one| &mut one.counts);
            counts.filter(|n| **n > 0.0).for_each(|n| *n = n.max(floor));
            x = descend(&softened, bounds, &x, floor, self.runtime)?.x;
            floor /= OPTIONS.sharpening;
        }
        let from = if self.model.loss(&x) < direct.loss {
            &x
        } else {
            &direct.x
        };
        descend(self.model, bounds, from, self.least_count, self.runtime)
    }
}
