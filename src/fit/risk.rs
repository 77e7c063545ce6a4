//! What noise in the regression on the nuisances costs a rule, and keeping far rows from causing it.

use super::shape::{Shape, projection};
use crate::kernels::{Column, squared_norms, transform};
use crate::linalg::{Affine, Matrix, add_scaled, dot};
use crate::objective::Binned;
use crate::solvers::events::Events;
use crate::sums::term::{MASS, MOMENTS};
use crate::table::Basis;

/// Bins that seem to leave the efficient score uncorrelated with the nuisances really leave a
/// covariance e, the sampling error, and so lose `|e|²` of their profiled information. This is the
/// covariance of e, in coordinates that whiten the binned information.
pub struct RegressionNoise(Matrix);

impl RegressionNoise {
    /// A row of slope g and weight w in a bin of mean μ adds `g μᵀ + μ gᵀ − w μ μᵀ`. The losses of
    /// several parameters of interest are averaged. What own derivatives add, the folds measure.
    pub fn of(events: &Events, shape: &Shape, binned: &Binned, basis: &Basis) -> Self {
        let (first, size) = (basis.layout.first_interest, basis.sizes.len());
        let mut covariance = Matrix::zeros(first, first);
        if first == 0 {
            return Self(covariance);
        }
        let whitening = basis.layout.on_rows(&binned.factor.inverse);
        let whitening = Matrix::from_fn(size, 1 + basis.mean.len(), |axis, term| match term {
            0 => whitening.offset[axis],
            _ => whitening.matrix[axis][term - 1],
        });
        let (whitening, means) = (
            Affine::linear(whitening),
            binned.means.times_transposed(&binned.factor.inverse),
        );
        let (labels, mut slopes) = (shape.labels(&events.points), Column::zeros(size));
        let mut own_scatter = 0.0;
        for interest in first..size {
            let unbinned = projection(&binned.factor.inverse[interest])
                .matrix
                .times(&basis.unbinned.lower);
            let unit = (size - first) as f64 * dot(&unbinned[0], &unbinned[0]);
            let mut sways = Matrix::zeros(events.len(), first);
            for (rows, terms, _) in events.by_scores().blocks(0..events.len()) {
                transform(&whitening, &terms[MASS..], &mut slopes);
                for (lane, row) in rows.enumerate() {
                    let mean = &means[usize::from(labels[row])];
                    let residual = slopes[interest][lane] - terms[MASS][lane] * mean[interest];
                    own_scatter += (residual * mean[interest]).powi(2) / unit;
                    for ((sway, slope), own) in sways[row].iter_mut().zip(&slopes).zip(mean) {
                        *sway = slope[lane] * mean[interest] + own * residual;
                    }
                }
            }
            add_scaled(
                covariance.entries_mut(),
                ((size - first) as f64).recip(),
                sways.gram().entries(),
            );
        }
        // A small far bin may show no scatter in the nuisances by luck. So credit each bin with as
        // much as its rows have in the efficient score, each relative to the data's information.
        let nuisances = Matrix::from_rows(size, binned.factor.inverse.rows().take(first));
        let unbinned = Matrix::from_fn(first, size, |axis, parameter| {
            basis.unbinned.lower[parameter][axis]
        });
        for (root, sign) in [(&unbinned, 1.0), (&basis.prior_root, -1.0)] {
            let information = root.times_transposed(&nuisances).gram();
            add_scaled(
                covariance.entries_mut(),
                sign * own_scatter,
                information.entries(),
            );
        }
        Self(covariance)
    }

    /// The mean and the variance of the loss in nats, for rows with this design effect.
    pub fn loss(&self, design_effect: f64) -> (f64, f64) {
        let trace: f64 = (0..self.0.width()).map(|axis| self.0[axis][axis]).sum();
        let (mean, spread) = (
            design_effect * trace,
            design_effect.powi(2) * dot(self.0.entries(), self.0.entries()),
        );
        (mean.ln_1p(), 2.0 * spread)
    }
}

/// The events with their farthest rows pulled in, if there are nuisances and enough rows.
///
/// A few rows far out in the nuisances would otherwise set the regression, and seem to measure the
/// nuisances for the bins. Their efficient scores stay as they are, and so do their places. One row
/// in a hundred is pulled, or half the root of their number, so that the bias falls with the noise.
pub fn pulled_in(events: &Events, basis: &Basis) -> Option<Events> {
    let (layout, rows) = (&basis.layout, events.len());
    let count = (rows / 100).min(rows.isqrt() / 2);
    if count == 0 || basis.model.nuisance.is_empty() {
        return None;
    }
    let nuisances = basis.unbinned.inverse.rows().take(layout.first_interest);
    let whitening = Affine::linear(
        layout
            .on_rows(&Matrix::from_rows(basis.sizes.len(), nuisances))
            .matrix,
    );
    let (mut whitened, mut far) = (
        Column::zeros(layout.first_interest),
        Vec::with_capacity(rows),
    );
    for (rows, points, _) in events.points.blocks(0..rows) {
        transform(&whitening, points, &mut whitened);
        far.extend(squared_norms(&whitened, &[]).0.into_iter().zip(rows));
    }
    let (far, &mut (limit, _), _) =
        far.select_nth_unstable_by(count, |left, right| right.0.total_cmp(&left.0));

    let (mut pulled, mut point) = (events.clone(), vec![0.0; basis.mean.len()]);
    far.sort_unstable_by_key(|&(_, row)| row);
    for &(square, row) in far
        .iter()
        .filter(|(square, _)| *square > limit && square.is_finite())
    {
        events.points.read(row, &mut point);
        let (whitened, share) = (
            whitening.matrix.apply(&point),
            1.0 - (limit / square).sqrt(),
        );
        let mut pull = vec![0.0; point.len()];
        for (parameter, column) in layout.named() {
            let shift = share * dot(&basis.unbinned.lower[parameter], &whitened);
            pull[column] = shift;
            for terms in [&mut pulled.terms].into_iter().chain(&mut pulled.smooth) {
                *terms.entry_mut(row, MOMENTS + column) -= shift * events.totals_of(row)[MASS];
            }
        }
        pulled.pulls.push((row as u32, pull));
    }
    Some(pulled)
}
