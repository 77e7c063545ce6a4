//! Rules of nearest cells: from the exchange, and from the soft fit.

use ndarray::Array2;

use super::repair::{repair, settle};
use super::settings::{OPTIONS, Settings};
use super::shape::Shape;
use crate::error::{Error, Result};
use crate::linalg::{Affine, Matrix, add_scaled, blend, dot, scale};
use crate::objective::{Criterion, Evaluation, Goal};
use crate::rule::Rule;
use crate::runtime::Runtime;
use crate::solvers::events::Events;
use crate::solvers::exchange::{Effort, nearest, search};
use crate::solvers::soft::{Annealing, anneal};
use crate::sums::BinSums;
use crate::sums::term::MASS;
use crate::table::{Array, Basis, Model, Sample, Table, subsample};

/// A nearest-cell rule on whitened rows. Its metric follows from `whitening` and an ε.
#[derive(Clone)]
pub struct Centres {
    means: Matrix,
    whitening: Matrix,
}

/// Nearest-cell rules for a series of ε, each descending from the one before.
///
/// The exchange needs plain rows, so it sees the scores with the size of each weight.
pub struct Continuation {
    basis: Basis,
    table: Table,
}

impl Continuation {
    /// `None` if these rows are too few for the exchange.
    pub fn new(
        events: &Events,
        bins: usize,
        goal: &Goal,
        runtime: &Runtime,
    ) -> Result<Option<Self>> {
        let (units, width) = (&goal.basis.layout.units, events.points.dimension());
        let (mut scores, mut weights) = (Array2::zeros((events.len(), width)), vec![]);
        let mut point = vec![0.0; width];
        for (row, mut scores) in scores.rows_mut().into_iter().enumerate() {
            weights.push(events.points.read(row, &mut point));
            if let Ok(pull) = events
                .pulls
                .binary_search_by_key(&(row as u32), |&(row, _)| row)
            {
                add_scaled(&mut point, -1.0, &events.pulls[pull].1);
            }
            (0..width).for_each(|axis| scores[axis] = point[axis] + units.centre[axis]);
        }
        let net = events.total().0[0][MASS] / weights.iter().sum::<f64>();
        scale(&mut weights, net.max(1e-3));
        let prior = &goal.basis.model.prior_root;
        let model = Model {
            prior_root: Matrix::from_fn(prior.height(), width, |row, axis| {
                prior[row][axis] * goal.basis.layout.root_scale(axis)
            }),
            ..goal.basis.model.clone()
        };
        let sample = Sample::plain(Array::Double(scores.view()), Some(&weights));
        let basis = match Basis::of(&sample, &model, runtime) {
            Err(Error::Refused(_)) => return Ok(None),
            basis => basis?,
        };
        let table = Table::new(&sample, &basis, runtime)?;
        Ok((table.rows.len() >= bins).then_some(Self { basis, table }))
    }

    /// The cells of a search at `epsilon`, unless they cannot tell the parameters apart.
    pub fn search(
        &self,
        epsilon: f64,
        settings: &Settings,
        runtime: &Runtime,
    ) -> Result<Option<Centres>> {
        let &Settings {
            bins,
            seed,
            starts,
            max_scans,
            ..
        } = settings;
        let scans = if epsilon == 1.0 {
            OPTIONS.search_scans
        } else {
            OPTIONS.rough_search_scans
        };
        let effort = Effort {
            seed,
            restart: 0,
            starts,
            anneals: false,
            max_scans: max_scans.min(scans),
        };
        let criterion = Criterion::new(&self.table, epsilon);
        let size = OPTIONS
            .rough_search_rows
            .max(OPTIONS.drawn_rows_per_bin * bins);
        let is_rough = epsilon < 1.0 && self.table.rows.len() > 2 * size;
        let fewer = is_rough
            .then(|| subsample(&self.table.rows, size, seed, runtime))
            .transpose()?;
        let rows = fewer
            .as_ref()
            .filter(|rows| rows.len() >= 2 * bins)
            .unwrap_or(&self.table.rows);
        let fit = search(rows, &criterion, bins, effort, None, runtime)?;
        if !fit.value().is_finite() {
            return Ok(None);
        }
        let found = Centres {
            means: fit.cells.means(),
            whitening: fit.evaluation.factor.inverse,
        };
        self.follow(found, epsilon, settings, runtime).map(Some)
    }

    /// Lloyd's iteration at `epsilon`, with a metric that is held back.
    ///
    /// Cells that barely see a nuisance have a regression that swings with every move. But turning
    /// the rule by δβ changes their covariance with the nuisances by the *unbinned* information
    /// times δβ, here the identity. So Newton's step is `C (β̂ − β)`, and not the whole way to β̂.
    pub fn follow(
        &self,
        mut centres: Centres,
        epsilon: f64,
        settings: &Settings,
        runtime: &Runtime,
    ) -> Result<Centres> {
        let (rows, criterion) = (&self.table.rows, Criterion::new(&self.table, epsilon));
        let nuisances = criterion.objective.nuisances;
        let worthwhile = OPTIONS.worth_a_scan * criterion.interests() as f64;
        let (mut best, mut highest, mut idle) = (centres.clone(), f64::NEG_INFINITY, 0);
        let mut earlier = centres.means.clone();
        for _ in 0..settings.max_scans.min(OPTIONS.descent_scans) {
            let labels = nearest(
                rows,
                &centres.means,
                &criterion.metric(&centres.whitening),
                runtime,
            )?;
            let cells = BinSums::of_rows(rows, &labels, settings.bins, runtime)?;
            let Evaluation { value, factor, .. } = criterion.evaluate(&cells);
            if (0..settings.bins).any(|cell| cells.count(cell) == 0) || !value.is_finite() {
                break;
            }
            idle = if value > highest + worthwhile {
                0
            } else {
                idle + 1
            };
            if value > highest {
                (best, highest) = (centres.clone(), value);
            }
            if idle == OPTIONS.idle_scans {
                break;
            }
            centres.means = std::mem::replace(&mut earlier, cells.means());
            blend(&mut centres.means, 1.0 + OPTIONS.momentum, &earlier);
            let seen = factor.lower.times_transposed(&factor.lower);
            for (axis, target) in factor.inverse.rows().enumerate() {
                let mut change = target.to_vec();
                add_scaled(&mut change, -1.0, &centres.whitening[axis]);
                if axis < nuisances {
                    scale(&mut change, OPTIONS.metric_response);
                } else {
                    let turn = seen.apply(&change[..nuisances]);
                    change[..nuisances].copy_from_slice(&turn[..nuisances]);
                }
                add_scaled(&mut centres.whitening[axis], 1.0, &change);
            }
        }
        Ok(best)
    }

    /// The rule of some centres at `goal.epsilon`, and whether the floors had to change it.
    pub fn rule(
        &self,
        centres: &Centres,
        events: &Events,
        goal: &Goal,
        runtime: &Runtime,
    ) -> Result<Option<(Shape, bool)>> {
        let metric = Criterion::new(&self.table, goal.epsilon).metric(&centres.whitening);
        let rule = Rule::nearest(&self.table, &self.basis, &metric, &centres.means);
        let mut shift = goal.basis.layout.units.centre.clone();
        add_scaled(&mut shift, -1.0, &rule.origin);
        // The exchange's own working units scale its metric, which blending must not mix.
        let weight_scale = self.basis.layout.units.weight_scale;
        let mut matrix = rule.forms.matrix.times(&rule.projection);
        scale(matrix.entries_mut(), weight_scale);
        let offset = matrix
            .rows()
            .zip(&rule.forms.offset)
            .map(|(slope, offset)| weight_scale * offset + dot(slope, &shift))
            .collect();
        let shape = Shape::Cells(Affine { matrix, offset });
        if goal.limits.admit_all(&events.tally(&shape)) {
            return Ok(Some((shape, false)));
        }
        Ok(settle(events, shape.forms(), goal, runtime)?.map(|forms| (Shape::Cells(forms), true)))
    }
}

/// An annealed soft fit from `start`, hardened, with its last soft value.
pub fn soft_cells(
    events: &Events,
    start: &Shape,
    goal: &Goal,
    annealing: Annealing,
    runtime: &Runtime,
) -> Result<Option<(Shape, f64)>> {
    let (forms, value) = anneal(events, start.forms(), goal, annealing, runtime)?;
    let shape = repair(events, forms, &goal.limits, None, runtime)?.map(Shape::Cells);
    Ok(shape
        .filter(|shape| goal.limits.admit_all(&events.tally(shape)))
        .map(|shape| (shape, value)))
}
