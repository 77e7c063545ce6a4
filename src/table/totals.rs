//! What one pass learns of a chunk, before the units of the whole table are known.

use super::{Basis, Extent, Model, Moments, Sample, Units};
use crate::error::Result;
use crate::linalg::Matrix;
use crate::runtime::Runtime;

#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct Totals {
    pub rows: usize,
    pub extent: Extent,
    /// In the units that `extent` gives without a prior.
    pub moments: Moments,
    /// For each column of own derivatives, the sum of their sizes.
    pub derivative_sizes: Vec<f64>,
}

fn own_units(extent: &Extent) -> Result<Units> {
    Units::new(extent, &Matrix::zeros(0, extent.centre.len()))
}

impl Totals {
    pub fn of(sample: &Sample, runtime: &Runtime) -> Result<Self> {
        let (extent, width) = (Extent::of(sample, runtime)?, sample.width());
        let moments = match extent.mass == 0.0 {
            true => Moments::empty(width),
            false => Moments::of(sample, &own_units(&extent)?, runtime)?,
        };
        let mut derivative_sizes = vec![0.0; width];
        if let Some(derivatives) = &sample.derivatives {
            let part = |rows: std::ops::Range<usize>| {
                let mut sizes = vec![0.0; width];
                for row in rows {
                    (0..width).for_each(|axis| sizes[axis] += derivatives.get(row, axis).abs());
                }
                sizes
            };
            derivative_sizes =
                runtime.fold_chunks(sample.rows(), derivative_sizes, part, |total, part| {
                    added(total, part)
                })?;
        }
        runtime.check()?;
        Ok(Self {
            rows: sample.rows(),
            extent,
            moments,
            derivative_sizes,
        })
    }

    pub fn merged(self, other: &Self) -> Result<Self> {
        let extent = self.extent.clone().merged(&other.extent);
        let moments = match extent.mass == 0.0 {
            true => self.moments,
            false => {
                let units = own_units(&extent)?;
                self.moments_in(&units)?.merged(&other.moments_in(&units)?)
            }
        };
        Ok(Self {
            rows: self.rows + other.rows,
            extent,
            moments,
            derivative_sizes: added(self.derivative_sizes, &other.derivative_sizes),
        })
    }

    pub fn basis(&self, model: &Model) -> Result<Basis> {
        let units = Units::new(&self.extent, &model.prior_root)?;
        let moments = self.moments_in(&units)?;
        Basis::new(model, units, &moments)
    }

    /// A change of units is a triangular map of `[1, x]`, so the roots stay triangular.
    pub fn moments_in(&self, units: &Units) -> Result<Moments> {
        if self.extent.mass == 0.0 {
            return Ok(self.moments.clone());
        }
        let own = own_units(&self.extent)?;
        let factor = units.weight_scale.sqrt() / own.weight_scale.sqrt();
        let convert = |root: &Matrix| {
            Matrix::from_fn(root.height(), root.width(), |row, column| {
                let Some(axis) = column.checked_sub(1) else {
                    return factor * root[row][0];
                };
                // The scale of a column of zeros is arbitrary.
                let ratio = match self.extent.largest[axis] > 0.0 {
                    true => units.scales[axis] / own.scales[axis],
                    false => 0.0,
                };
                let shift = own.centre[axis] * ratio - units.centre[axis];
                factor * (root[row][column] * ratio + root[row][0] * shift)
            })
        };
        Ok(Moments {
            root: convert(&self.moments.root),
            negative_root: convert(&self.moments.negative_root),
        })
    }
}

fn added(mut total: Vec<f64>, part: &[f64]) -> Vec<f64> {
    crate::linalg::add_scaled(&mut total, 1.0, part);
    total
}
