//! The model's parameters in working units, and the unbinned information about them.

use super::{Extent, Moments, Sample, Units};
use crate::error::{Error, Result};
use crate::linalg::{Affine, Matrix};
use crate::linalg::{Factor, RANK_TOLERANCE};
use crate::require;
use crate::runtime::Runtime;

/// Scores count as centred when their mean is below this many standard deviations.
pub const CENTRED: f64 = 1e-6;

/// A criterion resolved against a table's columns. Under D every column is of interest.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct Model {
    pub interest: Vec<usize>,
    pub nuisance: Vec<usize>,
    /// `prior_rootᵀ prior_root` is the prior information.
    pub prior_root: Matrix,
    pub fixed_total: bool,
    pub mc_uncertainty: bool,
    /// How messages name each column.
    pub titles: Vec<String>,
}

impl Model {
    /// A model with no constraints and unnamed columns.
    pub fn free(width: usize, interest: Vec<usize>) -> Self {
        Self {
            nuisance: (0..width)
                .filter(|column| !interest.contains(column))
                .collect(),
            interest,
            prior_root: Matrix::zeros(0, width),
            fixed_total: false,
            mc_uncertainty: false,
            titles: (0..width)
                .map(|column| format!("column {column}"))
                .collect(),
        }
    }
}

/// Parameters are ordered: the free normalisation of `fixed_total`, nuisances, then interest.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct Layout {
    pub units: Units,
    /// Each parameter's column; the normalisation has none.
    pub columns: Vec<Option<usize>>,
    pub first_interest: usize,
}

impl Layout {
    /// The slopes by parameter of some rows, from their `Σ w` and `Σ w x`.
    pub fn slope(&self, mass: f64, moment: &[f64]) -> Vec<f64> {
        // A free normalisation absorbs the centre.
        let uncentred = if self.columns[0].is_none() { 0.0 } else { mass };
        let slope = |column: usize| moment[column] + self.units.centre[column] * uncentred;
        self.columns
            .iter()
            .map(|column| column.map_or(mass, slope))
            .collect()
    }

    /// A linear map of a row's score by parameter, as a map of its `x`.
    pub fn on_rows(&self, map: &Matrix) -> Affine {
        let width = self.units.scales.len();
        let mut matrix = Matrix::zeros(map.height(), width);
        for (parameter, column) in self.named() {
            (0..map.height()).for_each(|row| matrix[row][column] = map[row][parameter]);
        }
        Affine {
            matrix,
            offset: map.apply(&self.slope(1.0, &vec![0.0; width])),
        }
    }

    /// The parameters that have a column, with that column.
    pub fn named(&self) -> impl Iterator<Item = (usize, usize)> + Clone {
        let numbered = self.columns.iter().enumerate();
        numbered.filter_map(|(parameter, column)| Some((parameter, (*column)?)))
    }

    /// Information about `column` in working units, over that in the caller's, is this squared.
    pub fn root_scale(&self, column: usize) -> f64 {
        self.units.scales[column] * self.units.weight_scale.sqrt()
    }

    /// What turns a log determinant over the parameters of interest into the caller's units.
    pub fn log_det_shift(&self) -> f64 {
        let shift =
            |&column: &usize| -2.0 * self.units.scales[column].ln() - self.units.weight_scale.ln();
        self.columns[self.first_interest..]
            .iter()
            .flatten()
            .map(shift)
            .sum()
    }
}

/// The unbinned information `P + Σ w s sᵀ`, factored.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct Basis {
    pub model: Model,
    pub layout: Layout,
    pub unbinned: Factor,
    /// The length of each column of `√|w|·S` and the prior's root: what rounding is relative to.
    pub sizes: Vec<f64>,
    pub prior_root: Matrix,
    /// `Σ |w|`, and the mean of `x` under it.
    pub mass: f64,
    pub mean: Vec<f64>,
}

impl Basis {
    pub fn of(sample: &Sample, model: &Model, runtime: &Runtime) -> Result<Self> {
        let units = Units::new(&Extent::of(sample, runtime)?, &model.prior_root)?;
        let moments = Moments::of(sample, &units, runtime)?;
        runtime.check()?;
        Self::new(model, units, &moments)
    }

    pub fn new(model: &Model, units: Units, moments: &Moments) -> Result<Self> {
        let named = model
            .nuisance
            .iter()
            .chain(&model.interest)
            .copied()
            .map(Some);
        let columns: Vec<_> = model
            .fixed_total
            .then_some(None)
            .into_iter()
            .chain(named)
            .collect();
        let size = columns.len();
        let layout = Layout {
            units,
            first_interest: size - model.interest.len(),
            columns,
        };
        let prior_root = Matrix::from_fn(model.prior_root.height(), size, |row, parameter| {
            let scaled = |column: usize| {
                model.prior_root[row][column]
                    * layout.units.weight_scale.sqrt()
                    * layout.units.scales[column]
            };
            layout.columns[parameter].map_or(0.0, scaled)
        });
        require!(
            prior_root.entries().iter().all(|entry| entry.is_finite()),
            "prior outweighs the data by more than floats can hold; check its units"
        );
        let by_parameter = |root: &Matrix| {
            Matrix::from_rows(size, root.rows().map(|row| layout.slope(row[0], &row[1..])))
        };
        let root = Matrix::from_rows(
            size,
            by_parameter(&moments.root).rows().chain(prior_root.rows()),
        );
        // Centring removes a column's mean, but not the rounding that came with it.
        let centred = |column: usize| layout.units.centre[column].abs() * moments.root[0][0];
        let lengths = root.column_lengths().into_iter().zip(&layout.columns);
        let sizes: Vec<f64> = lengths
            .map(|(length, column)| length.max(column.map_or(0.0, centred)))
            .collect();
        // With some room, so that a direction kept here is not lost once bins have weakened it.
        let mut unbinned = Factor::of_root(&root, &sizes, 5.0 * RANK_TOLERANCE);
        for (parameter, column) in layout
            .named()
            .filter(|&(parameter, _)| parameter >= layout.first_interest)
        {
            require!(
                unbinned.pivot(parameter) > 0.0,
                "{} is not identifiable: it is zero or a linear combination of other free columns{}; \
                 remove one of them, or constrain one with a prior",
                model.titles[column],
                if model.fixed_total {
                    " and a constant"
                } else {
                    ""
                }
            );
        }
        if moments.negative_root[0][0] > 0.0 {
            unbinned = without_negatives(unbinned, &by_parameter(&moments.negative_root))?;
        }
        let (length, moment) = (moments.root[0][0], &moments.root[0][1..]);
        let mean = moment.iter().map(|moment| moment / length).collect();
        Ok(Self {
            model: model.clone(),
            layout,
            unbinned,
            sizes,
            prior_root,
            mass: length * length,
            mean,
        })
    }

    /// The log determinant of the unbinned, profiled information in the caller's units.
    pub fn unbinned_objective(&self) -> f64 {
        self.unbinned.log_det_from(self.layout.first_interest) + self.layout.log_det_shift()
    }

    /// The rows whose Gram matrix is the information that needs no bins, whitened: the prior's,
    /// and last the total yield's.
    pub fn known_root(&self) -> Matrix {
        let moment: Vec<f64> = self
            .mean
            .iter()
            .map(|mean| mean * self.mass.sqrt())
            .collect();
        let total = self.layout.slope(self.mass.sqrt(), &moment);
        let mut root = self.prior_root.clone();
        root.push(&total);
        root.times_transposed(&self.unbinned.inverse)
    }

    /// Each bin after the first adds one to the rank that the prior and the total yield give.
    pub fn fewest_bins(&self) -> usize {
        let known = self.known_root();
        let sizes = vec![1.0; known.width()];
        let prior = Matrix::from_rows(known.width(), known.rows().take(known.height() - 1));
        let prior_rank = Factor::of_root(&prior, &sizes, RANK_TOLERANCE).rank()
            + usize::from(self.model.fixed_total);
        let rank = Factor::of_root(&known, &sizes, CENTRED)
            .rank()
            .max(prior_rank);
        (self.unbinned.rank() + 1).saturating_sub(rank).max(1)
    }

    /// How much whitening magnifies rounding in the rows.
    pub fn condition(&self) -> f64 {
        let growth = |row: &[f64]| {
            row.iter()
                .zip(&self.sizes)
                .map(|(entry, size)| entry.abs() * size)
                .sum()
        };
        self.unbinned.inverse.rows().map(growth).fold(1.0, f64::max)
    }
}

/// Turns the factor for absolute weights into the one for signed weights.
fn without_negatives(absolute: Factor, negative_root: &Matrix) -> Result<Factor> {
    let negative = negative_root.times_transposed(&absolute.inverse).gram();
    let size = negative.width();
    let signed = Matrix::from_fn(size, size, |row, column| {
        f64::from(row == column) - 2.0 * negative[row][column]
    });
    let signed = Factor::of_gram(signed, |_| 1e-12).ok_or_else(|| {
        Error::Refused(
            "negative weights cancel the positive ones in some direction, so the unbinned information \
             is not positive; use more events, or constrain that direction with a prior"
                .into(),
        )
    })?;
    Ok(Factor {
        lower: absolute.lower.times(&signed.lower),
        inverse: signed.inverse.times(&absolute.inverse),
        blind: absolute.blind,
    })
}
