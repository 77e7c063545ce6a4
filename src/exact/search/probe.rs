//! The projection that turns the criterion into a k-means problem.
//!
//! In coordinates where the unbinned information is the identity, a labelling with within-cell
//! scatter `W` keeps `I = 1 - W`. Take any `p × d` matrix `L = [B, A]` with `A` lower triangular.
//! The Schur complement is a minimum over regressions, so `A S Aᵀ ≤ L I Lᵀ`; and a determinant is
//! at most that of the mean eigenvalue. So the share of the unbinned determinant that is kept is
//!
//! ```text
//! det S ≤ ((|L|² - loss) / p)^p / det(A)²,      loss = tr(L W Lᵀ).
//! ```
//!
//! This holds for every `L`. Floats only choose one; its entries then count by their binary value.

use num_bigint::BigInt;

use super::points::{Points, dot};
use crate::exact::column::Column;
use crate::exact::number::Exact;

#[derive(Clone)]
pub struct Probe {
    dim: usize,
    n_nuisance: usize,
    /// `L`, row by row. The diagonal of `A` is positive.
    pub entries: Vec<f64>,
}

/// The exact constants of a probe's bound.
pub struct Ceiling {
    n_interest: usize,
    /// `|L|²`.
    norm: Exact,
    /// `det(A)²`.
    pub volume: Exact,
}

impl Probe {
    /// The whitened efficient score of the unbinned table.
    pub fn untilted(points: &Points) -> Self {
        let Points {
            dim, n_nuisance, ..
        } = *points;
        Self {
            dim,
            n_nuisance,
            entries: unit_rows(n_nuisance..dim, dim),
        }
    }

    fn n_interest(&self) -> usize {
        self.dim - self.n_nuisance
    }

    fn diagonal(&self) -> impl Iterator<Item = f64> {
        self.entries
            .chunks(self.dim)
            .enumerate()
            .map(|(i, row)| row[self.n_nuisance + i])
    }

    /// The square matrix that keeps the nuisance coordinates and puts the probe's after them.
    pub fn completed(&self) -> Vec<f64> {
        [
            unit_rows(0..self.n_nuisance, self.dim),
            self.entries.clone(),
        ]
        .concat()
    }

    /// The logarithm of the bound at a given loss, in floats.
    pub fn log_bound(&self, loss: f64) -> f64 {
        let p = self.n_interest() as f64;
        let mean = (dot(&self.entries, &self.entries) - loss) / p;
        p * mean.ln() - 2.0 * self.diagonal().map(f64::ln).sum::<f64>()
    }

    /// A step against the gradient of `log_bound` at a labelling's `information`, of the length
    /// that would lower it by `drop` if it were linear.
    pub fn tilted(&self, information: &[f64], drop: f64) -> Option<Self> {
        let p = self.n_interest() as f64;
        let product = |row| {
            information
                .chunks(self.dim)
                .map(move |column| dot(row, column))
        };
        let mut gradient: Vec<f64> = self.entries.chunks(self.dim).flat_map(product).collect();
        let trace = dot(&gradient, &self.entries);
        for ((i, row), pivot) in gradient
            .chunks_mut(self.dim)
            .enumerate()
            .zip(self.diagonal())
        {
            row.iter_mut().for_each(|entry| *entry *= 2.0 * p / trace);
            row[self.n_nuisance + i] -= 2.0 / pivot;
            row[self.n_nuisance + i + 1..].fill(0.0);
        }
        let length = dot(&gradient, &gradient).sqrt();
        let step = (drop / length).min(0.25) / length;
        let mut entries: Vec<f64> = self
            .entries
            .iter()
            .zip(&gradient)
            .map(|(entry, slope)| entry - step * slope)
            .collect();
        // The bound does not depend on the scale. Fixing it keeps every later product in range.
        let scale = (p / dot(&entries, &entries)).sqrt();
        entries.iter_mut().for_each(|entry| *entry *= scale);
        let tilted = Self { entries, ..*self };
        let usable = tilted.diagonal().all(|pivot| pivot > 1e-3);
        (usable && scale.is_finite()).then_some(tilted)
    }

    pub fn ceiling(&self) -> Ceiling {
        let entries = Column::from_floats(self.entries.clone()).expect("a probe is finite");
        let squares = (0..entries.len()).map(|entry| entries.integer(entry).pow(2));
        let pivots = self.diagonal().map(Exact::from_float);
        Ceiling {
            n_interest: self.n_interest(),
            norm: &Exact::integer(squares.sum::<BigInt>()) / &entries.scale.pow(2),
            volume: pivots.fold(Exact::integer(1), |product, pivot| &product * &pivot.pow(2)),
        }
    }
}

fn unit_rows(rows: std::ops::Range<usize>, dim: usize) -> Vec<f64> {
    rows.flat_map(|i| (0..dim).map(move |j| f64::from(i == j)))
        .collect()
}

impl Ceiling {
    /// The largest share that a labelling with at least this loss can keep.
    pub fn share_at(&self, loss: f64) -> Exact {
        let kept = (&self.norm - &Exact::from_float(loss)).max(Exact::integer(0));
        let mean = &kept / &Exact::integer(self.n_interest);
        (&mean.pow(self.n_interest) / &self.volume).min(Exact::integer(1))
    }

    /// A loss beyond which a labelling keeps strictly less than `share`.
    pub fn loss_at(&self, share: &Exact) -> f64 {
        if !share.is_positive() {
            return f64::INFINITY;
        }
        // When nearly everything is kept, the loss is a small difference and needs more bits.
        let lost = (&Exact::integer(1) - share)
            .approximate()
            .clamp(1e-300, 1.0);
        let bits = 64 + (-lost.log2()) as usize;
        let mean = (share * &self.volume).root_below(self.n_interest, bits);
        (&self.norm - &(&mean * &Exact::integer(self.n_interest))).float_above()
    }
}
