//! The descent of the ceiling.
//!
//! A binning's value is the least, over x, of a worth that adds up over its bins. At any x a
//! program finds the binning of the greatest worth, so that worth is a ceiling on every value:
//!
//! ```text
//! max over binnings of min over x  ≤  min over x of max over binnings
//! ```
//!
//! The right side is lowered by a fully corrective Frank-Wolfe method, which is also a proximal
//! bundle method: find the mixture of the binnings met so far whose Newton step gains least, take
//! that step, and run the program there.

use crate::error::Result;
use crate::linalg::{Matrix, add_scaled, argmax, dot};

/// A binning's worth at some x, and its gradient there.
#[derive(Clone, Debug)]
pub struct Tangent {
    pub worth: f64,
    pub gradient: Vec<f64>,
}

/// A problem in this form. Worths are scaled so that a change of 0.01 is about one per cent.
pub trait Dual {
    type Binning: PartialEq;

    /// The binning of the greatest worth at `x`; `None` if the floors cannot be met.
    fn program(&mut self, x: &[f64]) -> Result<Option<Self::Binning>>;

    /// The greatest value that a binning is known to have.
    fn attained(&self) -> f64;

    fn tangents(&mut self, x: &[f64], binnings: &[Self::Binning]) -> Vec<Tangent>;

    /// The inverse curvature of a mixture at `x`, times each gradient. The shares add up to less
    /// than one, and the rest is for a curvature that is known beforehand.
    fn steps(
        &mut self,
        x: &[f64],
        mixture: &[(f64, &Self::Binning)],
        gradients: &[&[f64]],
    ) -> Vec<Vec<f64>>;

    /// Moves `x` to where it is allowed.
    fn confine(&self, _x: &mut [f64]) {}
}

#[derive(Clone, Copy, Debug)]
pub struct Descent {
    pub programs: usize,
    /// A fall of the ceiling that is not worth another program.
    pub fall: f64,
    /// A gap between the ceiling and an attained value that counts as closed.
    pub gap: f64,
    /// The share of the curvature that each step renews. A binning that spoiled one step then
    /// damps the next few, though its weight in the mixture is small.
    pub pace: f64,
}

impl Default for Descent {
    fn default() -> Self {
        Self {
            programs: 24,
            fall: 1e-5,
            gap: 1e-5,
            pace: 0.6,
        }
    }
}

pub struct Ceiling<B> {
    pub x: Vec<f64>,
    pub worth: f64,
    /// Every binning met on the way, in order.
    pub binnings: Vec<B>,
}

/// Planes under the ceiling: whose each is, and its height and gradient at the lowest x.
type Planes = Vec<(usize, Tangent)>;

impl Descent {
    /// `None` if the floors cannot be met.
    pub fn run<D: Dual>(&self, dual: &mut D, x: Vec<f64>) -> Result<Option<Ceiling<D::Binning>>> {
        let Some(first) = dual.program(&x)? else {
            return Ok(None);
        };
        let binnings = vec![first];
        let mut planes: Planes = dual
            .tangents(&x, &binnings)
            .into_iter()
            .enumerate()
            .collect();
        let worth = planes[0].1.worth;
        let mut lowest = Ceiling { x, worth, binnings };
        let (mut shares, mut length) = (vec![self.pace], 1.0);
        for _ in 1..self.programs {
            if !lowest.worth.is_finite() || lowest.worth - dual.attained() <= self.gap {
                break;
            }
            let mut step = Step::new(dual, &lowest, &planes, &shares, length);
            if step.fall <= self.fall {
                // Damping may hide a fall, so look once more with next to none.
                blend(&mut shares, 0.999, &step.weights);
                step = Step::new(dual, &lowest, &planes, &shares, length);
            }
            if step.fall.is_nan() || step.fall <= self.fall {
                break;
            }
            let Some(binning) = dual.program(&step.x)? else {
                break;
            };
            let known = lowest.binnings.iter().position(|known| *known == binning);
            let newest = known.unwrap_or(lowest.binnings.len());
            lowest.binnings.extend(known.is_none().then_some(binning));
            shares.resize(lowest.binnings.len(), 0.0);
            let mut target: Vec<f64> = step.weights.iter().map(|weight| weight / 2.0).collect();
            target.resize(shares.len(), 0.0);
            target[newest] += 0.5;

            let mut tangent = dual
                .tangents(&step.x, &lowest.binnings[newest..=newest])
                .remove(0);
            if !tangent.worth.is_finite() {
                length /= 4.0;
                continue;
            }
            blend(&mut shares, self.pace, &target);
            if tangent.worth < lowest.worth {
                // With no curvature at all, the fall would be twice the promise.
                let is_flat = lowest.worth - tangent.worth > 1.5 * step.fall;
                length *= if is_flat || length < 1.0 { 2.0 } else { 1.0 };
                (lowest.x, lowest.worth) = (step.x, tangent.worth);
                let tangents = dual.tangents(&lowest.x, &lowest.binnings);
                planes = tangents.into_iter().enumerate().collect();
                planes.retain(|(_, plane)| plane.worth.is_finite());
            } else {
                tangent.worth +=
                    dot(&tangent.gradient, &lowest.x) - dot(&tangent.gradient, &step.x);
                // Where the worth is not convex a plane can pass above the ceiling.
                tangent.worth = lowest.worth - (lowest.worth - tangent.worth).abs();
                planes.push((newest, tangent));
                length = length.min(1.0).max(length / 2.0);
            }
        }
        Ok(Some(lowest))
    }
}

fn blend(shares: &mut [f64], pace: f64, target: &[f64]) {
    for (share, target) in shares.iter_mut().zip(target) {
        *share += pace * (target - *share);
    }
}

struct Step {
    x: Vec<f64>,
    /// What the planes and the curvature promise.
    fall: f64,
    /// The mixture, by binning.
    weights: Vec<f64>,
}

impl Step {
    fn new<D: Dual>(
        dual: &mut D,
        from: &Ceiling<D::Binning>,
        planes: &Planes,
        shares: &[f64],
        length: f64,
    ) -> Self {
        let mixture: Vec<_> = shares.iter().copied().zip(&from.binnings).collect();
        let gradients: Vec<_> = planes
            .iter()
            .map(|(_, plane)| &plane.gradient[..])
            .collect();
        let steps = dual.steps(&from.x, &mixture, &gradients);
        let overlaps = Matrix::from_fn(planes.len(), planes.len(), |row, column| {
            length * dot(gradients[row], &steps[column])
        });
        let depths: Vec<f64> = planes
            .iter()
            .map(|(_, plane)| (from.worth - plane.worth).max(0.0))
            .collect();
        let (mixed, fall) = least_on_simplex(&overlaps, &depths);
        let (mut x, mut weights) = (from.x.clone(), vec![0.0; shares.len()]);
        for ((weight, (binning, _)), step) in mixed.iter().zip(planes).zip(&steps) {
            add_scaled(&mut x, -length * weight, step);
            weights[*binning] += weight;
        }
        dual.confine(&mut x);
        Self { x, fall, weights }
    }
}

/// The weights, adding up to one, with the least `wᵀ quadratic w / 2 + linear·w`, and that value.
/// Each move shifts weight between the pair that gains most (Fan, Chen and Lin, 2005).
fn least_on_simplex(quadratic: &Matrix, linear: &[f64]) -> (Vec<f64>, f64) {
    let size = linear.len();
    let first = argmax((0..size).map(|at| -linear[at] - quadratic[at][at] / 2.0));
    let (mut weights, mut slopes) = (vec![0.0; size], linear.to_vec());
    weights[first] = 1.0;
    add_scaled(&mut slopes, 1.0, &quadratic[first]);
    let mut value = linear[first] + quadratic[first][first] / 2.0;
    for _ in 0..64 * size {
        let to = argmax(slopes.iter().map(|slope| -slope));
        // No weights do better than this slope says.
        if dot(&weights, &slopes) - slopes[to] <= 1e-3 * value {
            break;
        }
        let shift = |from: usize| {
            let slope = slopes[from] - slopes[to];
            let curvature = quadratic[from][from] + quadratic[to][to] - 2.0 * quadratic[to][from];
            let amount = (slope / curvature.max(f64::MIN_POSITIVE)).min(weights[from]);
            (amount, amount * (slope - amount * curvature / 2.0))
        };
        let from = argmax((0..size).map(|from| {
            if weights[from] > 0.0 {
                shift(from).1
            } else {
                -1.0
            }
        }));
        let (amount, gain) = shift(from);
        weights[from] -= amount;
        weights[to] += amount;
        add_scaled(&mut slopes, amount, &quadratic[to]);
        add_scaled(&mut slopes, -amount, &quadratic[from]);
        value -= gain;
    }
    (weights, value)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// Each binning is a parabola `height + curvature (x − centre)² / 2`.
    struct Parabolas(Vec<[f64; 3]>);

    impl Parabolas {
        fn worth(&self, binning: usize, x: f64) -> f64 {
            let [height, curvature, centre] = self.0[binning];
            height + curvature * (x - centre).powi(2) / 2.0
        }

        fn highest(&self, x: f64) -> usize {
            argmax((0..self.0.len()).map(|binning| self.worth(binning, x)))
        }
    }

    impl Dual for Parabolas {
        type Binning = usize;

        fn program(&mut self, x: &[f64]) -> Result<Option<usize>> {
            Ok(Some(self.highest(x[0])))
        }

        fn attained(&self) -> f64 {
            f64::NEG_INFINITY
        }

        fn tangents(&mut self, x: &[f64], binnings: &[usize]) -> Vec<Tangent> {
            let tangent = |&binning: &usize| Tangent {
                worth: self.worth(binning, x[0]),
                gradient: vec![self.0[binning][1] * (x[0] - self.0[binning][2])],
            };
            binnings.iter().map(tangent).collect()
        }

        fn steps(
            &mut self,
            _: &[f64],
            mixture: &[(f64, &usize)],
            gradients: &[&[f64]],
        ) -> Vec<Vec<f64>> {
            let excess = mixture
                .iter()
                .map(|&(share, &binning)| share * (self.0[binning][1] - 1.0));
            let curvature = 1.0 + excess.sum::<f64>();
            gradients
                .iter()
                .map(|gradient| vec![gradient[0] / curvature])
                .collect()
        }
    }

    proptest! {
        #[test]
        fn reaches_the_lowest_ceiling(
            parabolas in prop::collection::vec([0.0..1.0, 0.01..10.0, -1.0..1.0], 1..8)
        ) {
            let mut dual = Parabolas(parabolas);
            let found = Descent::default().run(&mut dual, vec![0.0]).unwrap().unwrap();
            let ceiling = |x: f64| dual.worth(dual.highest(x), x);
            let scanned = (-2000..=2000).map(|step| ceiling(f64::from(step) / 2000.0));
            prop_assert_eq!(found.worth, ceiling(found.x[0]));
            prop_assert!(found.worth <= scanned.fold(f64::INFINITY, f64::min) + 1e-4);
        }
    }
}
