//! Newton's method on the shared parameters, with their bounds as an active set.

use super::cholesky::{Cholesky, RIDGE, downward_direction};
use super::expansion::{Curvature, Expansion};
use super::model::BinnedModel;
use super::parameter::Parameter;
use crate::error::Result;
use crate::linalg::{add_scaled, dot};
use crate::runtime::Runtime;

struct NewtonOptions {
    /// A step that promises less than this is the last. It leaves an error of about its square.
    tolerance: f64,
    /// Near a count `n` the loss is quadratic only for steps that promise less than this share of
    /// `n` (Nesterov and Nemirovski's self-concordance), so such a count lowers the tolerance.
    quadratic: f64,
    /// What a step may promise and fail to gain, by rounding, in a fit that has converged.
    rounding: f64,
    /// Gauss-Newton steps that promise less than this are creeping off a saddle.
    creeping: f64,
    /// The share of its promise that a step must keep (Armijo).
    sufficient: f64,
    /// Regular fits take under ten steps, and those that need many more have met a wall.
    most_steps: usize,
    most_halvings: usize,
    /// Each bound met within one step costs a factorisation.
    most_bounds: usize,
    /// Where the Hessian is indefinite: ever smaller shares of what it adds to Gauss-Newton's, then
    /// ever larger ridges against rounding.
    blends: [(f64, f64); 7],
}

const OPTIONS: NewtonOptions = NewtonOptions {
    tolerance: 1e-8,
    quadratic: 0.02,
    rounding: 1e-6,
    creeping: 1e-3,
    sufficient: 1e-4,
    most_steps: 60,
    most_halvings: 60,
    most_bounds: 30,
    blends: [
        (0.7, RIDGE),
        (0.3, RIDGE),
        (0.05, RIDGE),
        (0.0, RIDGE),
        (0.0, 1e-8),
        (0.0, 1e-3),
        (0.0, 2.0),
    ],
};

pub struct Minimum {
    pub x: Vec<f64>,
    pub loss: f64,
    /// The gradient at `x`. It vanishes but for parameters that are fixed or on a bound.
    pub gradient: Vec<f64>,
    /// The derivatives before the last step, and their factor on the parameters that could move.
    pub last: Option<(Expansion, Cholesky)>,
    pub converged: bool,
    pub steps: usize,
}

/// The parameters that are not fixed, nor pressed against a bound.
fn movable(bounds: &[Parameter], x: &[f64], gradient: &[f64]) -> Vec<usize> {
    let can_move = |&index: &usize| {
        let (own, at, slope) = (&bounds[index], x[index], gradient[index]);
        !(own.is_fixed() || at <= own.low && slope > 0.0 || at >= own.high && slope < 0.0)
    };
    (0..x.len()).filter(can_move).collect()
}

/// Descends the quadratic model, holding each parameter that meets a bound on the way. Returns the
/// end, the model's gradient there and the last factor; `None` if the model is not convex.
fn newton_step(
    bounds: &[Parameter],
    x: &[f64],
    local: &Expansion,
    ridge: f64,
) -> Option<(Vec<f64>, Vec<f64>, Cholesky)> {
    let (mut end, mut gradient) = (x.to_vec(), local.gradient.clone());
    let mut factor = Cholesky::of(&local.hessian, movable(bounds, x, &gradient), ridge)?;
    for _ in 0..OPTIONS.most_bounds {
        let rise = factor.solve(&gradient);
        let wall = |i: usize| [bounds[i].high, bounds[i].low][usize::from(rise[i] > 0.0)];
        let room = Vec::from_iter((0..x.len()).map(|i| ((end[i] - wall(i)) / rise[i]).abs()));
        let length = room.iter().fold(1.0, |least, &room| room.min(least));
        let mut free = factor.indices.clone();
        for &index in &factor.indices {
            end[index] -= length * rise[index];
            add_scaled(&mut gradient, -length * rise[index], &local.hessian[index]);
            if room[index] <= length {
                end[index] = wall(index);
                free.retain(|&other| other != index);
            }
        }
        if length == 1.0 {
            break;
        }
        factor = Cholesky::of(&local.hessian, free, ridge)?;
    }
    Some((end, gradient, factor))
}

/// The first of ever shorter steps towards `end` that lowers the loss enough.
fn line_search(
    model: &BinnedModel,
    bounds: &[Parameter],
    (x, end): (&[f64], &[f64]),
    loss: f64,
    promise: f64,
) -> Option<(Vec<f64>, f64)> {
    (0..OPTIONS.most_halvings).find_map(|halvings| {
        let length = 0.5f64.powi(halvings as i32);
        let along = |i: usize| bounds[i].clamp(end[i] + (1.0 - length) * (x[i] - end[i]));
        let trial = Vec::from_iter((0..x.len()).map(along));
        let reached = model.loss(&trial);
        (reached < loss - OPTIONS.sufficient * length * promise).then_some((trial, reached))
    })
}

/// A lower point along the direction of most negative curvature, on whichever side is better.
fn leave_saddle(
    model: &BinnedModel,
    bounds: &[Parameter],
    x: &[f64],
    local: &Expansion,
) -> Option<(Vec<f64>, f64)> {
    let direction = downward_direction(&local.hessian, &movable(bounds, x, &local.gradient))?;
    let sides = [1.0, -1.0].into_iter().filter_map(|side| {
        let mut end = x.to_vec();
        add_scaled(&mut end, side, &direction);
        line_search(
            model,
            bounds,
            (x, &end),
            local.loss - OPTIONS.tolerance,
            0.0,
        )
    });
    sides.min_by(|a, b| a.1.total_cmp(&b.1))
}

/// Descends to a minimum. From a start of infinite loss it returns that start, not converged.
pub fn descend(
    model: &BinnedModel,
    bounds: &[Parameter],
    start: &[f64],
    least_count: f64,
    runtime: &Runtime,
) -> Result<Minimum> {
    let tolerance = OPTIONS.tolerance.min(OPTIONS.quadratic * least_count);
    let mut best = Minimum {
        x: Vec::from_iter(bounds.iter().zip(start).map(|(own, &at)| own.clamp(at))),
        loss: f64::INFINITY,
        gradient: vec![0.0; start.len()],
        last: None,
        converged: false,
        steps: 0,
    };
    while best.steps < OPTIONS.most_steps && !best.converged {
        runtime.check()?;
        best.steps += 1;
        let x = &best.x;
        let mut local = model.expand(x, Curvature::Exact);
        if !local.loss.is_finite() {
            break;
        }
        best.loss = local.loss;
        let (mut step, mut indefinite) = (newton_step(bounds, x, &local, RIDGE), None);
        if step.is_none() {
            let (exact, convex) = (local.clone(), model.expand(x, Curvature::GaussNewton));
            step = OPTIONS.blends.iter().find_map(|&(share, ridge)| {
                let pairs = exact.hessian.entries().iter().zip(convex.hessian.entries());
                for (entry, (exact, convex)) in local.hessian.entries_mut().iter_mut().zip(pairs) {
                    *entry = convex + share * (exact - convex);
                }
                newton_step(bounds, x, &local, ridge)
            });
            indefinite = Some(exact);
        }
        let Some((end, gradient, factor)) = step else {
            break;
        };
        let fall = |i: usize| (x[i] - end[i]) * (local.gradient[i] + gradient[i]) / 2.0;
        let promise: f64 = (0..x.len()).map(fall).sum();
        let escape = indefinite
            .filter(|_| promise < OPTIONS.creeping)
            .and_then(|exact| leave_saddle(model, bounds, x, &exact))
            .filter(|(_, loss)| best.loss - loss > promise);
        let next = if escape.is_some() {
            escape
        } else if promise < OPTIONS.tolerance {
            // Rounding would hide the gain from a line search.
            best.converged = promise < tolerance;
            let reached = model.loss(&end);
            (reached < best.loss + OPTIONS.tolerance).then_some((end, reached))
        } else {
            line_search(model, bounds, (x, &end), best.loss, promise)
        };
        (best.gradient, best.last) = (gradient, Some((local, factor)));
        let Some(next) = next else {
            best.converged = promise < OPTIONS.rounding;
            break;
        };
        (best.x, best.loss) = next;
    }
    Ok(best)
}

impl Minimum {
    /// Whether this is a minimum below `loss` by more than rounding.
    pub fn beats(&self, loss: f64) -> bool {
        self.converged && self.loss < loss - OPTIONS.rounding
    }

    /// The loss's second derivative in one parameter, with the others held.
    pub fn curvature(&self, index: usize) -> f64 {
        self.last
            .as_ref()
            .map_or(0.0, |(local, _)| local.hessian[index][index])
    }

    /// How the minimum moves with a parameter that is fixed, and the profile's curvature in it.
    pub fn tangent(&self, fixed: usize) -> (Vec<f64>, f64) {
        let Some((local, factor)) = &self.last else {
            return (vec![0.0; self.x.len()], f64::NAN);
        };
        let coupling = &local.hessian[fixed];
        let mut tangent = Vec::from_iter(factor.solve(coupling).iter().map(|value| -value));
        tangent[fixed] = 1.0;
        let curvature = dot(coupling, &tangent);
        (tangent, curvature)
    }
}
