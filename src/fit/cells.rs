//! Rules of nearest cells: from the exchange, and from the soft fit.

use ndarray::Array2;

use super::repair::{repair, settle};
use super::settings::{OPTIONS, Settings};
use super::shape::Shape;
use crate::error::{Error, Result};
use crate::kernels::Label;
use crate::linalg::{Affine, Matrix, add_scaled, dot};
use crate::objective::{Criterion, Goal};
use crate::rule::Rule;
use crate::runtime::Runtime;
use crate::solvers::events::Events;
use crate::solvers::exchange::{Budget, Effort, descend, nearest, search};
use crate::solvers::soft::{Annealing, anneal};
use crate::sums::BinSums;
use crate::sums::term::MASS;
use crate::table::{Array, Basis, Model, Sample, Table};

/// Nearest-cell rules for ever smaller ε, each descending from the one before.
///
/// The exchange needs plain rows, so it sees the scores with the size of each weight.
pub struct Continuation {
    basis: Basis,
    table: Table,
    labels: Option<Vec<Label>>,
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
            (0..width).for_each(|axis| scores[axis] = point[axis] + units.centre[axis]);
        }
        let net = events.total().0[0][MASS] / weights.iter().sum::<f64>();
        crate::linalg::scale(&mut weights, net.max(1e-3));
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
        Ok((table.rows.len() >= bins).then_some(Self {
            basis,
            table,
            labels: None,
        }))
    }

    /// The rule at `goal.epsilon`, and whether the floors had to change it.
    pub fn step(
        &mut self,
        events: &Events,
        settings: &Settings,
        goal: &Goal,
        runtime: &Runtime,
    ) -> Result<Option<(Shape, bool)>> {
        let (rows, criterion) = (&self.table.rows, Criterion::new(&self.table, goal.epsilon));
        let &Settings {
            bins,
            seed,
            starts,
            max_scans,
            ..
        } = settings;
        let effort = Effort {
            seed,
            restart: 0,
            starts,
            anneals: false,
            max_scans: max_scans.min(OPTIONS.search_scans),
        };
        // The less the cells see of the nuisances, the less each scan gains.
        let min_gain = OPTIONS.worth_a_step * (10.0 * goal.epsilon).clamp(0.01, 1.0);
        let budget = Budget {
            max_scans: max_scans.min(OPTIONS.descent_scans),
            min_gain,
        };
        let descent = self
            .labels
            .take()
            .map(|labels| descend(rows, labels, bins, &criterion, budget, runtime));
        let fit = match descent.transpose()? {
            Some(fit) if goal.epsilon != OPTIONS.second_search => fit,
            known => search(rows, &criterion, bins, effort, known, runtime)?,
        };
        if !fit.value().is_finite() {
            return Ok(None);
        }
        let metric = criterion.metric(&fit.evaluation.factor.inverse);
        let rule = Rule::nearest(&self.table, &self.basis, &metric, &fit.cells.means());
        let nearest = nearest(rows, &fit.cells.means(), &metric, runtime)?;
        let kept = criterion
            .evaluate(&BinSums::of_rows(rows, &nearest, bins, runtime)?)
            .value;
        let promised = fit.value();
        self.labels = Some(fit.labels);
        let mut shift = goal.basis.layout.units.centre.clone();
        add_scaled(&mut shift, -1.0, &rule.origin);
        // The exchange's own working units scale its metric, which blending must not mix.
        let scale = self.basis.layout.units.weight_scale;
        let mut matrix = rule.forms.matrix.times(&rule.projection);
        crate::linalg::scale(matrix.entries_mut(), scale);
        let offset = matrix
            .rows()
            .zip(&rule.forms.offset)
            .map(|(slope, offset)| scale * offset + dot(slope, &shift))
            .collect();
        let shape = Shape::Cells(Affine { matrix, offset });
        let sums = events.tally(&shape);
        let met = goal.limits.admit_all(&sums);
        // Labels short of stability give a rule whose regression is off, by much if C is small.
        let slipped = events.smooth.is_none() && kept < promised - OPTIONS.slip;
        if met && !slipped {
            return Ok(Some((shape, false)));
        }
        Ok(settle(events, shape.forms(), goal, runtime)?.map(|forms| (Shape::Cells(forms), !met)))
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
