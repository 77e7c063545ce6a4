//! What some bins are worth: `I = P + Σ m mᵀ / (W + v)`.

use crate::error::Result;
use crate::linalg::{Factor, RANK_TOLERANCE};
use crate::linalg::{Matrix, add_scaled, scale};
use crate::require;
use crate::sums::{BinSums, term};
use crate::table::Basis;

#[derive(Clone, Debug)]
pub struct Binned {
    pub factor: Factor,
    /// `m / (W + v)` for each bin, by parameter.
    pub means: Matrix,
    pub sizes: Vec<f64>,
}

impl Binned {
    pub fn new(basis: &Basis, sums: &BinSums) -> Result<Self> {
        let (layout, size) = (&basis.layout, basis.sizes.len());
        let (mut root, mut means) = (basis.prior_root.clone(), Matrix::zeros(sums.bins(), size));
        for (bin, mass) in sums.column(term::MASS).enumerate() {
            let mut slope = layout.slope(mass, sums.moment(bin));
            if mass == 0.0 && slope.iter().all(|&slope| slope == 0.0) {
                continue;
            }
            require!(
                mass > 0.0,
                "bin {bin} has a yield of {:e}, which no Poisson fit can take; merge it with another bin",
                mass / layout.units.weight_scale
            );
            let spread = mass + variance_share(basis) * sums.variance(bin);
            add_scaled(&mut means[bin], spread.recip(), &slope);
            scale(&mut slope, spread.sqrt().recip());
            root.push(&slope);
        }
        // Own derivatives can be larger than the scores.
        let lengths = root.column_lengths().into_iter().zip(&basis.sizes);
        let sizes: Vec<f64> = lengths.map(|(length, size)| length.max(*size)).collect();
        require!(
            sizes.iter().all(|size| size.is_finite()),
            "derivatives dwarf weights times scores by more than floats can hold; check their units"
        );
        Ok(Self {
            factor: Factor::of_root(&root, &sizes, RANK_TOLERANCE),
            means,
            sizes,
        })
    }

    /// The log determinant of the profiled information, in the caller's units.
    pub fn objective(&self, basis: &Basis) -> f64 {
        self.factor.log_det_from(basis.layout.first_interest) + basis.layout.log_det_shift()
    }

    pub fn retention(&self, basis: &Basis) -> f64 {
        let first = basis.layout.first_interest;
        let lost = self.factor.log_det_from(first) - basis.unbinned.log_det_from(first);
        (lost / basis.model.interest.len() as f64).exp()
    }

    /// The same bins with `share` of the profiled information.
    pub fn discounted(mut self, basis: &Basis, share: f64) -> Self {
        let first = basis.layout.first_interest;
        for parameter in first..self.sizes.len() {
            scale(&mut self.factor.lower[parameter][first..], share.sqrt());
            scale(&mut self.factor.inverse[parameter], share.sqrt().recip());
        }
        self
    }
}

/// What `Σ w²` counts for beside `Σ w`, in working units.
pub fn variance_share(basis: &Basis) -> f64 {
    f64::from(basis.model.mc_uncertainty) / basis.layout.units.weight_scale
}
