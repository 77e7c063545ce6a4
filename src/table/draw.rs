//! A weighted sample of bounded size that stands in for a table.

use std::ops::Range;

use super::{Array, Basis, Rows, Sample, Totals};
use crate::error::Result;
use crate::kernels::{BLOCK, Column, squared_norms, transform};
use crate::linalg::{Affine, dot, scale};
use crate::runtime::{Runtime, pieces};

/// Rows of a chunk, and how many rows of the table each stands for.
#[derive(Default)]
pub struct Draw {
    pub rows: Vec<usize>,
    pub inflation: Vec<f64>,
}

/// A number in [0, 1) that depends on nothing but the seed and a row's place (SplitMix64).
#[inline]
pub fn uniform(seed: u64, place: u64) -> f64 {
    let mix = |mut bits: u64| {
        bits = (bits ^ bits >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        bits = (bits ^ bits >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        bits ^ bits >> 31
    };
    let bits = mix(mix(seed).wrapping_add((place + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15)));
    (bits >> 11) as f64 / (1u64 << 53) as f64
}

impl Draw {
    /// Takes each row by a random number of its own, so the draw does not depend on how the table
    /// is chunked. `start` is the place in the table of the first of `len` rows.
    fn by_chance(
        len: usize,
        start: u64,
        seed: u64,
        chances: impl Fn(Range<usize>) -> Vec<f64> + Sync,
        runtime: &Runtime,
    ) -> Result<Self> {
        let part = |rows: Range<usize>| {
            let (chances, mut taken, mut count) = (chances(rows.clone()), vec![0; rows.len()], 0);
            // Without a branch, which would be a coin toss.
            for (row, &chance) in rows.clone().zip(&chances) {
                taken[count] = row;
                count += usize::from(uniform(seed, start + row as u64) < chance);
            }
            let inflation = |row: &usize| chances[row - rows.start].recip().max(1.0);
            Self {
                rows: taken[..count].to_vec(),
                inflation: taken[..count].iter().map(inflation).collect(),
            }
        };
        runtime.fold_chunks(len, Self::default(), part, |mut draw, more| {
            draw.rows.extend(&more.rows);
            draw.inflation.extend(&more.inflation);
            draw
        })
    }

    /// About `size` rows of a table, of which `sample` is a chunk.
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
            axes.for_each(|axis| scale(&mut whitening.matrix[axis], normaliser));
        }
        let derived: Vec<usize> = (basis.model.interest.iter().copied())
            .filter(|&column| totals.derivative_sizes[column] > 0.0)
            .collect();
        let shares =
            3 + usize::from(!basis.model.nuisance.is_empty()) + usize::from(!derived.is_empty());
        let quota = size as f64 / shares as f64;
        let (per_mass, per_row) = (basis.mass.recip(), (totals.rows as f64).recip());

        let chances = |chunk: Range<usize>| {
            let (mut block, mut whitened) =
                (Column::zeros(width), Column::zeros(information.len()));
            let mut chances = Vec::with_capacity(chunk.len() + BLOCK);
            for rows in pieces(chunk.clone(), BLOCK) {
                if totals.rows <= size {
                    chances.extend([1.0; BLOCK]);
                    continue;
                }
                let weights = layout.units.load(sample, rows, &mut block);
                transform(&whitening, &block, &mut whitened);
                let leverage = squared_norms(&whitened, &[]);
                let share =
                    |lane: usize| per_row + weights[lane].abs() * (per_mass + leverage[lane]);
                chances.extend((0..BLOCK).map(|lane| quota * share(lane)));
            }
            for (row, chance) in chunk.zip(&mut chances) {
                if let Some(derivatives) = &sample.derivatives {
                    let share = |&axis: &usize| {
                        derivatives.get(row, axis).abs() / totals.derivative_sizes[axis]
                    };
                    *chance += quota * derived.iter().map(share).sum::<f64>()
                        / derived.len().max(1) as f64;
                }
                *chance *= f64::from(counts(sample, row));
            }
            chances
        };
        Self::by_chance(sample.rows(), start, seed, chances, runtime)
    }
}

/// About `size` whitened rows, drawn half by weight and half by leverage, reweighted and centred.
/// A uniform draw would miss the tails, where the information is.
pub fn subsample(rows: &Rows, size: usize, seed: u64, runtime: &Runtime) -> Result<Rows> {
    let totals = |chunk| {
        rows.blocks(chunk)
            .fold([0.0; 2], |[mass, leverage], (_, columns, weights)| {
                [
                    mass + weights.total(),
                    leverage + dot(&weights.0, &squared_norms(columns, &[]).0),
                ]
            })
    };
    let totals = runtime.fold_chunks(rows.len(), [0.0; 2], totals, |sum, part| {
        [sum[0] + part[0], sum[1] + part[1]]
    })?;
    let [per_mass, per_leverage] = totals.map(|total| 0.5 * size as f64 / total.max(1e-30));
    let chances = |chunk: Range<usize>| {
        let mut chances = Vec::with_capacity(chunk.len() + BLOCK);
        for (_, columns, weights) in rows.blocks(chunk) {
            let norms = squared_norms(columns, &[]);
            chances.extend(
                (0..BLOCK).map(|lane| weights[lane] * (per_mass + per_leverage * norms[lane])),
            );
        }
        chances
    };
    let draw = Draw::by_chance(rows.len(), 0, seed, chances, runtime)?;
    let picked: Vec<u32> = draw.rows.iter().map(|&row| row as u32).collect();
    let weight = |place: usize| rows.weight(draw.rows[place]) * draw.inflation[place];
    Ok(rows.gather(&picked, weight, runtime)?.centred())
}

/// A weightless row still counts if its weight has a derivative, as a signal's has at zero.
fn counts(sample: &Sample, row: usize) -> bool {
    let moves =
        |derivatives: &Array| (0..sample.width()).any(|axis| derivatives.get(row, axis) != 0.0);
    sample.weight(row) != 0.0 || sample.derivatives.as_ref().is_some_and(moves)
}
