//! How far a partition is from the nearest-mean rule of its own metric.

use crate::error::Result;
use crate::kernels::{BLOCK, Column, residuals, squared_norms, transform};
use crate::linalg::{Affine, Matrix, dot, squared_distance};
use crate::objective::Criterion;
use crate::runtime::Runtime;
use crate::solvers::exchange::{Fit, Scan};
use crate::table::Rows;

/// Taken over the admissible moves: those of rows that are not alone in their cell.
#[derive(Clone, Debug)]
pub struct Geometry {
    pub violating_moves: usize,
    pub maximum_violation: f64,
    /// The largest `w q_aa (1/W_a + 1/W_b)`, and the largest violation less its own bound.
    pub maximum_bound: f64,
    pub maximum_residual: f64,
}

/// Distances that agree to this share are a tie.
const TIE: f64 = 1e-11;

impl Geometry {
    /// The bound is measured only if `with_bound`.
    pub fn of(
        rows: &Rows,
        fit: &Fit,
        criterion: &Criterion,
        with_bound: bool,
        runtime: &Runtime,
    ) -> Result<Self> {
        let mut geometry = Self {
            violating_moves: 0,
            maximum_violation: 0.0,
            maximum_bound: 0.0,
            maximum_residual: 0.0,
        };
        let (cells, inverse) = (&fit.cells, &fit.evaluation.factor.inverse);
        let means = cells.means();
        if with_bound {
            (geometry.maximum_bound, geometry.maximum_residual) =
                bound_range(rows, fit, &means, runtime)?;
        }
        // A row nearer to another mean always passes the screen.
        let suspects = match &fit.suspects {
            Some(suspects) => suspects,
            None => {
                &Scan::new(
                    rows,
                    &fit.labels,
                    &cells.masses(),
                    &means,
                    criterion.metric(inverse),
                    runtime,
                )?
                .suspects
            }
        };
        let metric = criterion.metric(inverse);
        let (centres, mut point) = (means.times_transposed(&metric), vec![0.0; rows.dimension()]);
        for row in suspects.iter().map(|suspect| suspect.row) {
            runtime.check()?;
            let (weight, own) = (
                rows.read(row as usize, &mut point),
                usize::from(fit.labels[row as usize]),
            );
            let projected = metric.apply(&point);
            point
                .iter_mut()
                .zip(&means[own])
                .for_each(|(value, mean)| *value -= mean);
            let leverage = weight
                * inverse
                    .rows()
                    .map(|axis| dot(axis, &point).powi(2))
                    .sum::<f64>();
            let stay = squared_distance(&projected, &centres[own]);
            for (other, centre) in centres.rows().enumerate() {
                let violation = stay - squared_distance(&projected, centre);
                if violation > TIE * stay {
                    let bound = leverage * (cells.mass(own).recip() + cells.mass(other).recip());
                    geometry.violating_moves += 1;
                    geometry.maximum_violation = geometry.maximum_violation.max(violation);
                    geometry.maximum_residual = geometry.maximum_residual.max(violation - bound);
                }
            }
        }
        Ok(geometry)
    }
}

/// The largest bound and minus the smallest; zero if no move is admissible.
fn bound_range(rows: &Rows, fit: &Fit, means: &Matrix, runtime: &Runtime) -> Result<(f64, f64)> {
    let (cells, whitening) = (
        &fit.cells,
        Affine::linear(fit.evaluation.factor.inverse.clone()),
    );
    let widen =
        |range: (f64, f64), other: &(f64, f64)| (range.0.max(other.0), range.1.min(other.1));
    let none = (0.0, f64::INFINITY);
    let factors: Vec<Option<(f64, f64)>> = (0..cells.bins())
        .map(|own| {
            let others = (0..cells.bins()).filter(|&other| other != own && cells.count(own) > 1);
            let factors = others.map(|other| cells.mass(own).recip() + cells.mass(other).recip());
            factors
                .map(|factor| (factor, factor))
                .reduce(|range, other| widen(range, &other))
        })
        .collect();
    let part = |chunk| {
        let (mut whitened, mut range) = (Column::zeros(rows.dimension()), none);
        for (block, columns, weights) in rows.blocks(chunk) {
            let labels = &fit.labels[block];
            transform(
                &whitening,
                &residuals(columns, means, labels),
                &mut whitened,
            );
            let distances = squared_norms(&whitened, &[]);
            for (lane, &label) in labels.iter().enumerate().take(BLOCK) {
                if let Some((largest, smallest)) = factors[usize::from(label)] {
                    let leverage = weights[lane] * distances[lane];
                    range = widen(range, &(leverage * largest, leverage * smallest));
                }
            }
        }
        range
    };
    let (largest, smallest) = runtime.fold_chunks(rows.len(), none, part, widen)?;
    Ok((largest, if smallest.is_finite() { -smallest } else { 0.0 }))
}
