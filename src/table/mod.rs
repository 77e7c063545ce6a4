//! From the caller's arrays to distinct, centred, whitened rows.

mod basis;
mod distinct;
mod draw;
mod moments;
mod rows;
mod sample;
mod totals;

pub use basis::{Basis, CENTRED, Layout, Model};
pub use distinct::{fingerprint, row_hashes};
pub use draw::{Draw, subsample, uniform};
pub use moments::{Extent, Moments, Units};
pub use rows::Rows;
pub use sample::{Array, Sample};
pub use totals::Totals;

use self::distinct::{Groups, WEIGHTLESS};
use crate::error::Result;
use crate::kernels::{BLOCK, Column, Label, transform};
use crate::linalg::{Affine, Matrix, dot};
use crate::runtime::{Runtime, pieces};

/// A sample with no negative weight, as the solvers see it.
///
/// The rows have mean zero, and `known_rootᵀ known_root + Σ w z zᵀ` is the identity. The first
/// `nuisances` coordinates span the nuisances; the others are the whitened efficient score.
pub struct Table {
    pub rows: Rows,
    pub known_root: Matrix,
    pub nuisances: usize,
    /// From a row in working units to its coordinates here.
    pub whitening: Affine,
    groups: Option<Groups>,
}

impl Table {
    pub fn new(sample: &Sample, basis: &Basis, runtime: &Runtime) -> Result<Self> {
        let Basis {
            layout, unbinned, ..
        } = basis;
        let kept: Vec<usize> = kept_parameters(basis).collect();
        let dimension = kept.len();
        let inverse = Matrix::from_rows(
            layout.columns.len(),
            kept.iter().map(|&parameter| &unbinned.inverse[parameter]),
        );
        let matrix = layout.on_rows(&inverse).matrix;
        let whitening = Affine {
            offset: matrix.rows().map(|row| -dot(row, &basis.mean)).collect(),
            matrix,
        };
        let known = basis.known_root();
        let informative = known.height() - usize::from(basis.model.fixed_total);
        let known_root =
            Matrix::from_fn(informative, dimension, |row, axis| known[row][kept[axis]]);

        let units = &layout.units;
        let groups = Groups::of(sample, units.weight_scale, runtime)?;
        let len = groups
            .as_ref()
            .map_or(sample.rows(), |groups| groups.first_rows.len());
        let rows = Rows::build(dimension, len, runtime, |rows, blocks| {
            let mut raw = Column::zeros(sample.width());
            for (rows, block) in pieces(rows, BLOCK).zip(blocks.chunks_exact_mut(dimension + 1)) {
                match &groups {
                    None => block[dimension] = units.load(sample, rows, &mut raw),
                    Some(groups) => {
                        for (axis, column) in raw.iter_mut().enumerate() {
                            for (value, &row) in
                                column.iter_mut().zip(&groups.first_rows[rows.clone()])
                            {
                                *value = sample.scores.get(row as usize, axis) * units.scales[axis]
                                    - units.centre[axis];
                            }
                        }
                        block[dimension][..rows.len()].copy_from_slice(&groups.weights[rows]);
                    }
                }
                transform(&whitening, &raw, block);
            }
        })?;
        Ok(Self {
            rows,
            known_root,
            nuisances: dimension - basis.model.interest.len(),
            whitening,
            groups,
        })
    }

    /// Points of this table as rows in working units.
    pub fn unwhitened(&self, basis: &Basis, points: &Matrix) -> Matrix {
        let Basis {
            layout, unbinned, ..
        } = basis;
        let mut means = Matrix::from_rows(basis.mean.len(), points.rows().map(|_| &basis.mean));
        for (parameter, column) in layout.named() {
            let loadings: Vec<f64> = kept_parameters(basis)
                .map(|kept| unbinned.lower[parameter][kept])
                .collect();
            for (cell, point) in points.rows().enumerate() {
                means[cell][column] += dot(&loadings, point);
            }
        }
        means
    }

    /// The caller's labels for the distinct rows. Identical rows follow the first of them.
    pub fn merge_labels(&self, labels: &[Label]) -> Vec<Label> {
        match &self.groups {
            None => labels.to_vec(),
            Some(groups) => groups
                .first_rows
                .iter()
                .map(|&row| labels[row as usize])
                .collect(),
        }
    }

    /// Labels for the caller's rows. `nearest` gives them all, and is asked only if some rows
    /// weigh nothing.
    pub fn spread_labels(
        &self,
        labels: Vec<Label>,
        nearest: impl FnOnce() -> Result<Vec<Label>>,
    ) -> Result<Vec<Label>> {
        let Some(Groups { group_of, .. }) = &self.groups else {
            return Ok(labels);
        };
        let mut spread = if group_of.contains(&WEIGHTLESS) {
            nearest()?
        } else {
            vec![0; group_of.len()]
        };
        for (label, &group) in spread.iter_mut().zip(group_of) {
            *label = *labels.get(group as usize).unwrap_or(label);
        }
        Ok(spread)
    }
}

/// The parameters behind a table's coordinates.
fn kept_parameters(basis: &Basis) -> impl Iterator<Item = usize> {
    let named = basis.layout.named().map(|(parameter, _)| parameter);
    named.filter(|&parameter| basis.unbinned.pivot(parameter) > 0.0)
}
