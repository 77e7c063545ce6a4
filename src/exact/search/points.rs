//! Weighted points in floats, and the proof of how far their scatter can be from the true one.

use crate::exact::number::EPS;

#[derive(Clone)]
pub struct Points {
    pub dim: usize,
    /// The leading coordinates, which belong to nuisances and count for nothing in the loss.
    pub n_nuisance: usize,
    /// At most one. Zero for a row beyond the range of floats: leaving it out only lowers the scatter.
    pub weights: Vec<f64>,
    pub coordinates: Vec<f64>,
}

impl Points {
    #[expect(clippy::len_without_is_empty, reason = "a search always has points")]
    pub fn len(&self) -> usize {
        self.weights.len()
    }

    #[inline]
    pub fn at(&self, row: usize) -> &[f64] {
        &self.coordinates[row * self.dim..][..self.dim]
    }

    pub fn select(&self, rows: &[usize]) -> Self {
        Self {
            weights: rows.iter().map(|row| self.weights[*row]).collect(),
            coordinates: rows.iter().flat_map(|row| self.at(*row)).copied().collect(),
            ..*self
        }
    }

    pub fn along(&self, axis: usize) -> Self {
        let coordinates = self
            .coordinates
            .iter()
            .skip(axis)
            .step_by(self.dim)
            .copied()
            .collect();
        Self {
            dim: 1,
            n_nuisance: 0,
            weights: self.weights.clone(),
            coordinates,
        }
    }

    /// The points in the order of `rows`. A row that comes several times shares out its weight, so
    /// that its pieces, kept in one cell, have the same scatter as the row.
    pub fn in_pieces(&self, rows: &[usize]) -> Self {
        let mut counts = vec![0.0; self.len()];
        rows.iter().for_each(|row| counts[*row] += 1.0);
        let weights = rows
            .iter()
            .map(|row| self.weights[*row] / counts[*row])
            .collect();
        Self {
            weights,
            ..self.select(rows)
        }
    }

    /// The points times a matrix, whose first `n_nuisance` rows are again the nuisances.
    pub fn transform(&self, matrix: &[f64], n_nuisance: usize) -> Self {
        let image = |row| {
            matrix
                .chunks(self.dim)
                .map(move |entries| dot(entries, self.at(row)))
        };
        Self {
            dim: matrix.len() / self.dim,
            n_nuisance,
            weights: self.weights.clone(),
            coordinates: (0..self.len()).flat_map(image).collect(),
        }
    }
}

#[inline]
pub fn dot(left: &[f64], right: &[f64]) -> f64 {
    left.iter()
        .zip(right)
        .map(|(left, right)| left * right)
        .sum()
}

#[inline]
pub fn distance(left: &[f64], right: &[f64]) -> f64 {
    left.iter()
        .zip(right)
        .map(|(left, right)| (left - right) * (left - right))
        .sum()
}

/// Division by a sum of weights, giving zero for none. Other sums are far too large to be changed.
#[inline]
pub fn per_weight(weight: f64) -> f64 {
    1.0 / (weight + f64::MIN_POSITIVE)
}

/// A point that joins a cell adds this times its squared distance from the mean to the scatter.
#[inline]
pub fn joining(weight: f64, cell_weight: f64) -> f64 {
    weight * cell_weight * per_weight(cell_weight + weight)
}

/// How far a loss summed point by point, from means kept as sum over weight, can be off.
///
/// The loss is `|A|²`, where row `i` of `A` is `√joining × (point - mean)`. With `Q = Σ w |a|²`,
/// where `a` is a point's size before any cancellation in its transformation:
///
/// - errors in the points change `|A|` by at most `(d + 10) EPS √Q`, since `|A|` is a seminorm of
///   the points that never exceeds their weighted norm;
/// - a mean is off by at most `(n + 8) EPS` times the cell's mean of `|a|`. By Cauchy-Schwarz, and
///   because `joining` is below the cell's weight, that changes each row by `(n + 8) EPS √Q`;
/// - all else is a relative error, from sums of positive terms.
///
/// So `|A|` is within `relative × |A| + absolute` of the truth. The error shrinks with the loss,
/// which keeps the search sharp when one row or weight dwarfs the rest.
#[derive(Clone, Copy)]
pub struct Rounding {
    relative: f64,
    absolute: f64,
    /// `Q`, which no loss exceeds.
    pub size: f64,
}

impl Rounding {
    /// For `points.transform(matrix)`, any subset of it, and either in up to three times as many
    /// pieces. Each coordinate of `points` must be good to `8 EPS`.
    pub fn of(points: &Points, matrix: &[f64]) -> Self {
        let magnitudes = |values: &[f64]| values.iter().map(|x| x.abs()).collect::<Vec<f64>>();
        let sizes = Points {
            coordinates: magnitudes(&points.coordinates),
            ..points.clone()
        };
        let sizes = sizes.transform(&magnitudes(matrix), 0);
        let size: f64 = (0..sizes.len())
            .map(|row| sizes.weights[row] * dot(sizes.at(row), sizes.at(row)))
            .sum();
        let (n, d) = (3.0 * points.len() as f64, points.dim as f64);
        // The factors of two cover second-order terms, and the last term covers underflow.
        Self {
            relative: 2.0 * (2.0 * n + d + 32.0) * EPS,
            absolute: 2.0 * (d + 10.0 + n.sqrt() * (n + 8.0)) * EPS * size.sqrt() + 1e-140,
            size,
        }
    }

    pub fn error(&self, loss: f64) -> f64 {
        2.0 * (self.relative * loss + self.absolute * loss.sqrt()) + self.absolute * self.absolute
    }

    /// A lower bound on every true loss whose computed value is `loss` or more.
    pub fn below(&self, loss: f64) -> f64 {
        (loss - self.error(loss)).max(0.0)
    }

    /// A computed loss beyond this belongs to a true loss beyond `loss`.
    pub fn above(&self, loss: f64) -> f64 {
        (loss.max(0.0).sqrt() + self.absolute).powi(2) * (1.0 + 4.0 * self.relative)
    }
}
