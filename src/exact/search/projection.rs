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
use crate::exact::column::IntegerColumn;
use crate::exact::number::Exact;

pub struct Projection {
    dim: usize,
    n_nuisance: usize,
    /// `L`, row by row. The diagonal of `A` is positive.
    pub entries: Vec<f64>,
}

/// The exact constants of a projection's bound.
pub struct TraceBound {
    n_interest: usize,
    /// `|L|²`.
    norm: Exact,
    /// `det(A)²`.
    pub volume: Exact,
}

impl Projection {
    /// The suggested `L` at a fixed scale, which keeps every later product in range. If it is not
    /// of the right form, the whitened efficient score of the unbinned table stands in.
    pub fn new(points: &Points, mut entries: Vec<f64>) -> Self {
        let Points {
            dim, n_nuisance, ..
        } = *points;
        let scale = ((dim - n_nuisance) as f64 / dot(&entries, &entries)).sqrt();
        entries.iter_mut().for_each(|entry| *entry *= scale);
        let triangular = |(row, axis): (&[f64], usize)| {
            row[axis] > 1e-3 && row[axis + 1..].iter().all(|entry| *entry == 0.0)
        };
        let usable = entries.len() == (dim - n_nuisance) * dim
            && dot(&entries, &entries).is_finite()
            && entries.chunks(dim).zip(n_nuisance..).all(triangular);
        if !usable {
            entries = unit_rows(n_nuisance..dim, dim);
        }
        Self {
            dim,
            n_nuisance,
            entries,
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

    /// The square matrix that keeps the nuisance coordinates and puts the projection's after them.
    pub fn completed(&self) -> Vec<f64> {
        [
            unit_rows(0..self.n_nuisance, self.dim),
            self.entries.clone(),
        ]
        .concat()
    }

    pub fn ceiling(&self) -> TraceBound {
        let entries =
            IntegerColumn::from_floats(self.entries.clone()).expect("a projection is finite");
        let squares = (0..entries.len()).map(|entry| entries.integer(entry).pow(2));
        let pivots = self.diagonal().map(Exact::from_float);
        TraceBound {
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

impl TraceBound {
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
