//! The ceiling on the profiled information of any bins.
//!
//! A tilt X has a row for each of the k parameters of interest, which mixes it with the parameters
//! before it. For one parameter it is `[−β, 1]`. Whatever X is,
//!
//! ```text
//! log det S  ≤  k log(tr(X I Xᵀ) / k) − 2 Σ log X_ii
//! ```
//!
//! with equality at the rows that whiten the efficient score, and the trace adds up over bins.

use super::ceiling::{Descent, Dual, Tangent};
use crate::error::Result;
use crate::linalg::{Factor, Matrix, RANK_TOLERANCE, add_scaled, dot, scale};

/// An information `priorᵀ prior + rootᵀ root`, where the bins give the root.
pub struct Tilting<'a> {
    pub unbinned: &'a Factor,
    pub prior: &'a Matrix,
    pub interests: usize,
    /// Bins that follow the tilt give the ceiling the unbinned curvature, and a step is quadratic
    /// in the parameters. Bins of a fixed order have their own, and these sizes to factor it by.
    pub fixed_order: Option<&'a [f64]>,
}

/// The right side above, given the trace.
pub fn tilted_bound(tilt: &Matrix, trace: f64) -> f64 {
    let (count, first) = (tilt.height(), tilt.width() - tilt.height());
    let diagonal: f64 = (0..count)
        .map(|row| tilt[row][first + row].abs().ln())
        .sum();
    count as f64 * (trace.max(0.0) / count as f64).ln() - 2.0 * diagonal
}

impl Tilting<'_> {
    /// The best tilt met, and its ceiling on `log det S`. `program` gives the root of the best bins
    /// at a tilt and their `log det S`, or `None` if the floors cannot be met.
    pub fn descend(
        &self,
        descent: Descent,
        start: &Matrix,
        program: impl FnMut(&Matrix) -> Result<Option<(Matrix, f64)>>,
    ) -> Result<Option<(Matrix, f64)>> {
        let mut dual = TiltDual {
            tilting: self,
            program,
            attained: f64::NEG_INFINITY,
        };
        let found = descent.run(&mut dual, start.entries().to_vec())?;
        Ok(found.map(|found| (self.tilt(&found.x), found.worth)))
    }

    fn tilt(&self, x: &[f64]) -> Matrix {
        let width = self.unbinned.lower.width();
        Matrix::from_rows(width, x.chunks(width))
    }

    fn mixed(&self, mixture: &[(f64, &Matrix)], sizes: &[f64]) -> Factor {
        let (unbinned, binned) = (
            self.unbinned.lower.transposed(),
            mixture.iter().map(|part| part.0).sum::<f64>(),
        );
        let known = [((1.0 - binned).max(0.0), &unbinned), (binned, self.prior)];
        let mut root = Matrix::zeros(0, sizes.len());
        for (share, part) in known.iter().chain(mixture) {
            for row in part.rows() {
                root.push(
                    &row.iter()
                        .map(|entry| entry * share.sqrt())
                        .collect::<Vec<_>>(),
                );
            }
        }
        Factor::of_root(&root, sizes, RANK_TOLERANCE)
    }
}

struct TiltDual<'a, P> {
    tilting: &'a Tilting<'a>,
    program: P,
    attained: f64,
}

/// `tr(X rootᵀ root Xᵀ)`. Adds half its gradient to `pull`.
fn trace(tilt: &Matrix, root: &Matrix, pull: &mut Matrix) -> f64 {
    let mut trace = 0.0;
    for (row, mixture) in tilt.rows().enumerate() {
        for terms in root.rows() {
            let along = dot(mixture, terms);
            trace += along * along;
            add_scaled(&mut pull[row], along, terms);
        }
    }
    trace
}

impl<P: FnMut(&Matrix) -> Result<Option<(Matrix, f64)>>> Dual for TiltDual<'_, P> {
    type Binning = Matrix;

    fn program(&mut self, x: &[f64]) -> Result<Option<Matrix>> {
        Ok((self.program)(&self.tilting.tilt(x))?.map(|(root, value)| {
            self.attained = self.attained.max(value);
            root
        }))
    }

    fn attained(&self) -> f64 {
        self.attained
    }

    fn tangents(&mut self, x: &[f64], roots: &[Matrix]) -> Vec<Tangent> {
        let (tilt, count) = (self.tilting.tilt(x), self.tilting.interests);
        let mut prior_pull = Matrix::zeros(count, tilt.width());
        let prior_trace = trace(&tilt, self.tilting.prior, &mut prior_pull);
        let tangent = |root| {
            let mut pull = prior_pull.clone();
            let total = prior_trace + trace(&tilt, root, &mut pull);
            scale(pull.entries_mut(), 2.0 * count as f64 / total);
            for (row, own) in (tilt.width() - count..tilt.width()).enumerate() {
                pull[row][own] -= 2.0 / tilt[row][own];
            }
            Tangent {
                worth: tilted_bound(&tilt, total),
                gradient: pull.entries().to_vec(),
            }
        };
        roots.iter().map(tangent).collect()
    }

    fn steps(
        &mut self,
        x: &[f64],
        mixture: &[(f64, &Matrix)],
        gradients: &[&[f64]],
    ) -> Vec<Vec<f64>> {
        let (tilting, tilt) = (self.tilting, self.tilting.tilt(x));
        let (count, width) = (tilt.height(), tilt.width());
        let mixed = tilting
            .fixed_order
            .map(|sizes| tilting.mixed(mixture, sizes));
        let factor = mixed.as_ref().unwrap_or(tilting.unbinned);
        let whitened = tilt.times(&factor.lower);
        let length = dot(whitened.entries(), whitened.entries()) / (2 * count) as f64;
        // The logarithm doubles the curvature along a row's own parameter. A lone row keeps its scale.
        let own_share = if count > 1 { 0.5 } else { 0.0 };
        let step = |gradient: &&[f64]| {
            let mut step = vec![0.0; x.len()];
            let rows = step.chunks_mut(width).zip(gradient.chunks(width));
            for ((step, gradient), own) in rows.zip(width - count..) {
                for (axis, direction) in factor.inverse.rows().enumerate().take(own + 1) {
                    let share = if axis == own { own_share } else { 1.0 };
                    add_scaled(step, share * length * dot(direction, gradient), direction);
                }
            }
            step
        };
        gradients.iter().map(step).collect()
    }
}
