//! What some bins are worth: `I = P + Σ m mᵀ / (W + v)`, and how each row sways it.

use crate::error::Result;
use crate::kernels::{BLOCK, Column, Label, squared_norms, transform, vectorized};
use crate::linalg::{Affine, Matrix, add_scaled, dot, scale};
use crate::linalg::{Factor, RANK_TOLERANCE};
use crate::require;
use crate::runtime::{Runtime, pieces};
use crate::sums::{BinSums, load_derivatives, term};
use crate::table::{Basis, Sample};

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

    /// Sums over rows of the first-order sway of each on the log of the retention and then of each
    /// sigma, in the first row, and of its square, in the second. They add across chunks.
    ///
    /// A row adds `2 gᵀG μ − (w + w²) μᵀG μ` to a criterion of gradient G, the square only under
    /// `mc_uncertainty`.
    pub fn influence(
        &self,
        basis: &Basis,
        sample: &Sample,
        labels: &[Label],
        runtime: &Runtime,
    ) -> Result<Matrix> {
        let (layout, first, count) = (
            &basis.layout,
            basis.layout.first_interest,
            basis.model.interest.len(),
        );
        let efficient = self.factor.efficient(first);
        let (binned, unbinned) = (
            layout.on_rows(&efficient),
            layout.on_rows(&basis.unbinned.efficient(first)),
        );
        let centres = efficient.times_transposed(&self.means);
        // Sigma j responds along column j of the whitening map.
        let mut axes = Matrix::from_fn(count, count, |parameter, axis| {
            efficient[axis][first + parameter]
        });
        for parameter in 0..count {
            let length = dot(&axes[parameter], &axes[parameter]).sqrt();
            scale(&mut axes[parameter], length.max(f64::MIN_POSITIVE).recip());
        }
        let (axes, slopes) = (Affine::linear(axes), Affine::linear(binned.matrix.clone()));
        let variance_share = variance_share(basis);

        let part = |chunk| {
            let mut block = Column::zeros(sample.width());
            let [mut pull, mut mean, mut first_spare, mut second_spare] =
                [(); 4].map(|()| Column::zeros(count));
            let mut sums = vec![[Column::default(); 2]; count + 1];
            for rows in pieces(chunk, BLOCK) {
                let weights = layout.units.load(sample, rows.clone(), &mut block);
                transform(&unbinned, &block, &mut first_spare);
                let full = squared_norms(&first_spare, &[]);
                for (column, centre) in mean.iter_mut().zip(centres.rows()) {
                    for (value, &label) in column.iter_mut().zip(&labels[rows.clone()]) {
                        *value = centre[usize::from(label)];
                    }
                }
                let mut factors = weights;
                if let Some(derivatives) = &sample.derivatives {
                    load_derivatives(
                        derivatives,
                        &layout.units,
                        rows.clone(),
                        &weights,
                        &mut block,
                    );
                    factors = Column::from_fn(|lane| f64::from(lane < rows.len()));
                }
                transform(&slopes, &block, &mut pull);
                vectorized(
                    #[inline(always)]
                    || {
                        let mut sway = Column::from_fn(|lane| -weights[lane] * full[lane]);
                        for ((pull, mean), offset) in pull.iter_mut().zip(&mean).zip(&binned.offset)
                        {
                            for lane in 0..BLOCK {
                                let weight = weights[lane];
                                let slope = factors[lane] * pull[lane] + weight * offset;
                                pull[lane] = 2.0 * slope
                                    - weight * (1.0 + variance_share * weight) * mean[lane];
                                sway[lane] += pull[lane] * mean[lane];
                            }
                        }
                        accumulate(&mut sums[0], &sway, &Column([1.0 / count as f64; BLOCK]));
                        transform(&axes, &pull, &mut first_spare);
                        transform(&axes, &mean, &mut second_spare);
                        for ((sums, pull), mean) in
                            sums[1..].iter_mut().zip(&first_spare).zip(&second_spare)
                        {
                            accumulate(sums, pull, &Column::from_fn(|lane| -0.5 * mean[lane]));
                        }
                    },
                );
            }
            Matrix::from_fn(2, count + 1, |power, quantity| {
                sums[quantity][power].total()
            })
        };
        runtime.fold_chunks(
            sample.rows(),
            Matrix::zeros(2, count + 1),
            part,
            |mut total, part| {
                add_scaled(total.entries_mut(), 1.0, part.entries());
                total
            },
        )
    }
}

/// What `Σ w²` counts for beside `Σ w`, in working units.
pub fn variance_share(basis: &Basis) -> f64 {
    f64::from(basis.model.mc_uncertainty) / basis.layout.units.weight_scale
}

#[inline(always)]
fn accumulate([sum, squares]: &mut [Column; 2], left: &Column, right: &Column) {
    for lane in 0..BLOCK {
        let term = left[lane] * right[lane];
        sum[lane] += term;
        squares[lane] += term * term;
    }
}
