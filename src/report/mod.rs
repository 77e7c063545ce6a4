//! The information report for any labels, in the caller's columns and units.

mod influence;
mod noise;

pub use influence::{Influence, Optimism};
pub use noise::{RESOLVED_NUISANCES, nuisance_to_noise};

use crate::error::Result;
use crate::kernels::Label;
use crate::linalg::Factor;
use crate::linalg::Matrix;
use crate::objective::Binned;
use crate::runtime::Runtime;
use crate::sums::{BinSums, term};
use crate::table::{Basis, Layout, Sample};

/// One information matrix and what follows from it.
#[derive(Clone, Debug)]
pub struct Information {
    pub matrix: Matrix,
    pub schur: Matrix,
    pub objective: f64,
    /// Every column's uncertainty; infinite where it is not identifiable.
    pub sigmas: Vec<f64>,
    pub correlation: Matrix,
    /// `L = [1, −B C⁺]`, on the caller's columns.
    pub efficient: Matrix,
    /// The criterion's gradient, `Lᵀ S⁻¹ L`.
    pub metric: Matrix,
}

impl Information {
    pub fn new(layout: &Layout, factor: &Factor, sizes: &[f64]) -> Self {
        let (size, width, first) = (
            layout.columns.len(),
            layout.units.scales.len(),
            layout.first_interest,
        );
        let mut parameter_of = vec![0; width];
        layout
            .named()
            .for_each(|(parameter, column)| parameter_of[column] = parameter);
        let interest: Vec<usize> = layout.columns[first..].iter().flatten().copied().collect();
        let root = |from: usize, columns: &[usize]| {
            Matrix::from_fn(size - from, columns.len(), |axis, place| {
                factor.lower[parameter_of[columns[place]]][from + axis]
                    / layout.root_scale(columns[place])
            })
        };
        let whitening = Matrix::from_fn(size - first, width, |axis, column| {
            factor.inverse[first + axis][parameter_of[column]] * layout.root_scale(column)
        });
        let covariance = factor.inverse.gram();
        let deviation = |parameter: usize| {
            let involved = |blind: &Vec<f64>| {
                let terms: f64 = blind
                    .iter()
                    .zip(sizes)
                    .map(|(share, size)| share.abs() * size)
                    .sum();
                blind[parameter] != 0.0 && blind[parameter].abs() * sizes[parameter] >= 1e-6 * terms
            };
            // A parameter of interest with all pivots in place is identifiable whatever rounding says.
            let regular = parameter >= first && factor.log_det_from(first).is_finite();
            if !regular && factor.blind.iter().any(involved) {
                f64::INFINITY
            } else {
                covariance[parameter][parameter].sqrt()
            }
        };
        let deviations: Vec<f64> = parameter_of
            .iter()
            .map(|&parameter| deviation(parameter))
            .collect();
        let schur_root = root(first, &interest);
        Self {
            matrix: root(size - width, &(0..width).collect::<Vec<_>>()).gram(),
            schur: schur_root.gram(),
            objective: factor.log_det_from(first) + layout.log_det_shift(),
            sigmas: (0..width)
                .map(|column| deviations[column] * layout.root_scale(column).max(f64::MIN_POSITIVE))
                .collect(),
            correlation: Matrix::from_fn(width, width, |row, column| {
                covariance[parameter_of[row]][parameter_of[column]]
                    / (deviations[row] * deviations[column])
            }),
            efficient: schur_root.transposed().times(&whitening),
            metric: whitening.gram(),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Report {
    pub counts: Vec<usize>,
    pub yields: Vec<f64>,
    /// The root of `Σ w²`, which unlike that sum cannot overflow.
    pub yield_errors: Vec<f64>,
    pub slopes: Matrix,
    /// Each bin's background yield and its error.
    pub background: Option<Matrix>,
    pub binned: Information,
    pub unbinned: Information,
    pub retention: f64,
    /// How far the interval of the retention, and then of each sigma, reaches down and up in logs.
    pub log_intervals: Vec<[f64; 2]>,
    /// Its squared singular values are the retentions by direction.
    pub relative_root: Matrix,
    pub nuisance_to_noise: f64,
    /// Nuisance columns that add no direction.
    pub redundant: Vec<usize>,
}

impl Report {
    pub fn of(
        sample: &Sample,
        basis: &Basis,
        labels: &[Label],
        bins: usize,
        runtime: &Runtime,
    ) -> Result<Self> {
        let sums = BinSums::of(sample, &basis.layout.units, labels, bins, runtime)?;
        let binned = Binned::new(basis, &sums)?;
        let influence = Influence::of(&binned, basis, sample, labels, runtime)?;
        Ok(Self::new(
            basis,
            &sums,
            sample.background.is_some(),
            binned,
            &influence,
            None,
        ))
    }

    /// `marked` says whether the rows came with a background mask. With the `optimism` of a fit
    /// to them, the profiled information is that to expect of new rows.
    pub fn new(
        basis: &Basis,
        sums: &BinSums,
        marked: bool,
        binned: Binned,
        influence: &Influence,
        optimism: Option<Optimism>,
    ) -> Self {
        let mut optimism = optimism.unwrap_or_default();
        // A fit flatters itself, unless floors have made it seek out an excess of background.
        if !marked {
            optimism.excess = optimism.excess.max(0.0);
        }
        let binned = &binned.discounted(basis, (1.0 + optimism.excess).recip());
        let Basis {
            layout, unbinned, ..
        } = basis;
        let (units, first) = (&layout.units, layout.first_interest);
        let masses: Vec<f64> = sums.column(term::MASS).collect();
        let rows: f64 = sums.column(term::COUNT).sum();
        let relative = unbinned.inverse.times(&binned.factor.lower);
        let interest = relative.height() - first;
        Self {
            counts: sums
                .column(term::COUNT)
                .map(|count| count as usize)
                .collect(),
            yields: masses
                .iter()
                .map(|mass| mass / units.weight_scale)
                .collect(),
            yield_errors: (0..sums.bins())
                .map(|bin| sums.variance(bin).sqrt() / units.weight_scale)
                .collect(),
            slopes: Matrix::from_fn(sums.bins(), units.scales.len(), |bin, column| {
                (sums.moment(bin)[column] + units.centre[column] * masses[bin])
                    / units.weight_scale
                    / units.scales[column]
            }),
            background: marked.then(|| {
                Matrix::from_rows(
                    2,
                    sums.0.rows().map(|sums| {
                        [
                            sums[term::BACKGROUND],
                            sums[term::BACKGROUND_VARIANCE].sqrt(),
                        ]
                        .map(|value| value / units.weight_scale)
                    }),
                )
            }),
            binned: Information::new(layout, &binned.factor, &binned.sizes),
            unbinned: Information::new(layout, unbinned, &basis.sizes),
            retention: binned.retention(basis),
            log_intervals: influence.intervals(rows, optimism),
            relative_root: Matrix::from_fn(interest, interest, |row, column| {
                relative[first + row][first + column]
            }),
            nuisance_to_noise: nuisance_to_noise(basis, sums, binned),
            redundant: layout
                .named()
                .filter(|&(parameter, _)| unbinned.pivot(parameter) == 0.0)
                .map(|(_, column)| column)
                .collect(),
        }
    }
}
