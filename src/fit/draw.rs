//! A weighted sample of bounded size that stands in for a table.

use super::Totals;
use crate::error::Result;
use crate::kernels::{BLOCK, Column, squared_norms, transform};
use crate::linalg::{Affine, dot};
use crate::runtime::{Runtime, pieces};
use crate::table::{Basis, Sample};

/// Rows of a chunk, and how many rows of the table each stands for.
#[derive(Default)]
pub struct Draw {
    pub rows: Vec<usize>,
    pub inflation: Vec<f64>,
}

/// A number in [0, 1) that depends on nothing but the seed and a row's place (SplitMix64).
pub fn lot(seed: u64, place: u64) -> f64 {
    let mix = |mut bits: u64| {
        bits = (bits ^ bits >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        bits = (bits ^ bits >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        bits ^ bits >> 31
    };
    let bits = mix(mix(seed).wrapping_add((place + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15)));
    (bits >> 11) as f64 / (1u64 << 53) as f64
}

impl Draw {
    /// Takes each row by its own lot, so the draw does not depend on how the table is chunked.
    ///
    /// A row's chance is an even blend of its shares of the rows, the weight, the information
    /// about interest and about nuisances, and the own derivatives. Rare rows that matter are
    /// then all there. `start` is the chunk's place in the table.
    pub fn of(
        sample: &Sample,
        start: u64,
        totals: &Totals,
        basis: &Basis,
        size: usize,
        seed: u64,
        runtime: &Runtime,
    ) -> Result<Self> {
        let (layout, width) = (&basis.layout, sample.width());
        let first = layout.first_interest;
        let mut whitening = Affine::linear(layout.on_rows(&basis.unbinned.inverse).matrix);
        let root = totals.moments_in(&layout.units)?.root;
        let information: Vec<f64> = (whitening.matrix.rows())
            .map(|axis| root.rows().map(|row| dot(&row[1..], axis).powi(2)).sum())
            .collect();
        for (axes, count) in [(0..first, first), (first..information.len(), 1)] {
            let total: f64 = information[axes.clone()].iter().sum();
            let normaliser = if count > 0 && total > 0.0 {
                total.sqrt().recip()
            } else {
                0.0
            };
            axes.for_each(|axis| crate::linalg::scale(&mut whitening.matrix[axis], normaliser));
        }
        let derived: Vec<usize> = (basis.model.interest.iter().copied())
            .filter(|&column| totals.derivative_sizes[column] > 0.0)
            .collect();
        let shares =
            3 + usize::from(!basis.model.nuisance.is_empty()) + usize::from(!derived.is_empty());
        let quota = size as f64 / shares as f64;

        let part = |chunk| {
            let (mut draw, mut block) = (Self::default(), Column::zeros(width));
            let mut whitened = Column::zeros(information.len());
            for rows in pieces(chunk, BLOCK) {
                let mut chances = Column([1.0; BLOCK]);
                if totals.rows > size {
                    let weights = layout.units.load(sample, rows.clone(), &mut block);
                    transform(&whitening, &block, &mut whitened);
                    let leverage = squared_norms(&whitened, &[]);
                    let (per_mass, per_row) = (basis.mass.recip(), (totals.rows as f64).recip());
                    chances = Column::from_fn(|lane| {
                        quota * (per_row + weights[lane].abs() * (per_mass + leverage[lane]))
                    });
                }
                for (row, mut chance) in rows.zip(chances.0) {
                    if let Some(derivatives) = &sample.derivatives {
                        let share = |&axis: &usize| {
                            derivatives.get(row, axis).abs() / totals.derivative_sizes[axis]
                        };
                        chance += quota * derived.iter().map(share).sum::<f64>()
                            / derived.len().max(1) as f64;
                    }
                    if lot(seed, start + row as u64) < chance && counts(sample, row) {
                        draw.rows.push(row);
                        draw.inflation.push(chance.recip().max(1.0));
                    }
                }
            }
            draw
        };
        runtime.fold_chunks(sample.rows(), Self::default(), part, |mut draw, more| {
            draw.rows.extend(&more.rows);
            draw.inflation.extend(&more.inflation);
            draw
        })
    }
}

/// A weightless row still counts if its weight has a derivative, as a signal's has at zero.
fn counts(sample: &Sample, row: usize) -> bool {
    let moves = |derivatives: &crate::table::Array| {
        (0..sample.width()).any(|axis| derivatives.get(row, axis) != 0.0)
    };
    sample.weight(row) != 0.0 || sample.derivatives.as_ref().is_some_and(moves)
}
