//! The objective of the sums of whitened rows, as the exchange and the ceiling see it.

use super::Objective;
use crate::linalg::{Factor, Matrix, RANK_TOLERANCE, add_scaled, dot, scale};
use crate::sums::BinSums;
use crate::table::Table;

/// Below this share of its diagonal, a squared pivot is too inexact for the determinant lemma.
const WELL_POSED: f64 = 1e-7;

#[derive(Clone, Debug)]
pub struct Criterion {
    pub objective: Objective,
    /// The information that needs no bins, and its root.
    known: Matrix,
    known_root: Matrix,
}

/// The criterion at some cells.
#[derive(Clone, Debug)]
pub struct Evaluation {
    pub value: f64,
    pub factor: Factor,
    /// Whether gains must come from the cell sums, because the information is nearly singular.
    pub delicate: bool,
}

impl Criterion {
    pub fn new(table: &Table, epsilon: f64) -> Self {
        let nuisances = if epsilon == 1.0 { 0 } else { table.nuisances };
        Self::with_known(Objective { nuisances, epsilon }, table.known_root.clone())
    }

    pub fn with_known(objective: Objective, known_root: Matrix) -> Self {
        Self {
            objective,
            known: known_root.gram(),
            known_root,
        }
    }

    /// Whether the nuisances are profiled in full, so that cells may turn blind to them.
    pub fn is_profiled(&self) -> bool {
        self.objective.nuisances > 0 && self.objective.epsilon == 0.0
    }

    pub fn dimension(&self) -> usize {
        self.known.width()
    }

    /// The number of parameters of interest. A value over this is a log retention.
    pub fn interests(&self) -> usize {
        self.dimension() - self.objective.nuisances
    }

    /// With `strength·rootᵀ root` added to the prior.
    pub fn with_prior(&self, mut root: Matrix, strength: f64) -> Self {
        scale(root.entries_mut(), strength.sqrt());
        self.known_root.rows().for_each(|row| root.push(row));
        Self::with_known(self.objective, root)
    }

    /// The regression `C⁺ Bᵀ`, nuisances by interests.
    pub fn tilt(&self, factor: &Factor) -> Matrix {
        let nuisances = self.objective.nuisances;
        Matrix::from_fn(nuisances, self.interests(), |nuisance, interest| {
            let lower = &factor.lower[nuisances + interest];
            (nuisance..nuisances)
                .map(|axis| lower[axis] * factor.inverse[axis][nuisance])
                .sum()
        })
    }

    /// The rows whose Gram matrix is I.
    pub fn root(&self, cells: &BinSums) -> Matrix {
        let filled = filled_columns(cells).transposed();
        Matrix::from_rows(
            self.dimension(),
            self.known_root.rows().chain(filled.rows()),
        )
    }

    pub fn information(&self, cells: &BinSums) -> Matrix {
        let columns = filled_columns(cells);
        let mut information = columns.times_transposed(&columns);
        add_scaled(information.entries_mut(), 1.0, self.known.entries());
        information
    }

    pub fn evaluate(&self, cells: &BinSums) -> Evaluation {
        let information = self.information(cells);
        let regular = Factor::of_gram(information, |diagonal| (WELL_POSED * diagonal).max(1e-18));
        let delicate = regular.is_none();
        let factor = regular.unwrap_or_else(|| {
            Factor::of_root(
                &self.root(cells),
                &vec![1.0; self.dimension()],
                RANK_TOLERANCE,
            )
        });
        let value = self
            .objective
            .value((0..self.dimension()).map(|axis| factor.pivot(axis)));
        Evaluation {
            value,
            factor,
            delicate,
        }
    }

    /// The mean squared distance of a row from its cell's mean, in the metric with this root.
    pub fn scatter(&self, cells: &BinSums, metric: &Matrix) -> f64 {
        let kept = self.root(cells).times_transposed(metric);
        let lost = dot(metric.entries(), metric.entries()) - dot(kept.entries(), kept.entries());
        lost.max(0.0) / cells.masses().iter().sum::<f64>()
    }

    /// A root of the gradient, from a factor's inverse.
    pub fn metric(&self, inverse: &Matrix) -> Matrix {
        self.objective.metric(inverse)
    }
}

/// Each cell's `m / √W` as a column; zero for an empty one.
fn filled_columns(cells: &BinSums) -> Matrix {
    let mut columns = Matrix::zeros(cells.moment(0).len(), cells.bins());
    for cell in (0..cells.bins()).filter(|&cell| cells.count(cell) > 0) {
        let normaliser = cells.mass(cell).sqrt().recip();
        for (axis, moment) in cells.moment(cell).iter().enumerate() {
            columns[axis][cell] = moment * normaliser;
        }
    }
    columns
}
