//! Keeping the best fits that differ in more than a few rows.

use super::Fit;
use super::options::SEARCH;
use crate::linalg::{Matrix, dot, squared_distance};
use crate::objective::Criterion;

/// Sorts the best first. Values that differ only by rounding keep their order, so that a change of
/// units does not change the search.
pub fn sort_best_first(fits: &mut [Fit]) {
    fits.sort_by_key(|fit| (-fit.value() * 1e10).round() as i64);
}

/// At most `count` fits, best first, no two of them alike.
pub fn best_distinct(mut fits: Vec<Fit>, count: usize, criterion: &Criterion) -> Vec<Fit> {
    sort_best_first(&mut fits);
    let mut outlines: Vec<Outline> = vec![];
    fits.retain(|fit| {
        let new = outlines.len() < count && !outlines.iter().any(|outline| outline.matches(fit));
        outlines.extend(new.then(|| Outline::new(fit, criterion)));
        new
    });
    fits
}

/// Where a fit's cells lie.
struct Outline {
    metric: Matrix,
    centres: Matrix,
    masses: Vec<f64>,
    reach: f64,
}

impl Outline {
    fn new(fit: &Fit, criterion: &Criterion) -> Self {
        let metric = criterion.metric(&fit.evaluation.factor.inverse);
        let (centres, masses) = (
            fit.cells.means().times_transposed(&metric),
            fit.cells.masses(),
        );
        let reach = SEARCH.alike * dot(&masses, &centres.spacings());
        Self {
            metric,
            centres,
            masses,
            reach,
        }
    }

    fn matches(&self, fit: &Fit) -> bool {
        let (others, mut shift) = (fit.cells.means().times_transposed(&self.metric), 0.0);
        self.centres.rows().zip(&self.masses).all(|(centre, mass)| {
            let distances = others.rows().map(|other| squared_distance(centre, other));
            shift += mass * distances.fold(f64::MAX, f64::min);
            shift <= self.reach
        })
    }
}
