//! The ceiling at the unbinned regression, which needs no copy of the table.

use rayon::prelude::*;

use super::{distinct_table, rounded_outward};
use crate::error::Result;
use crate::kernels::{BLOCK, Column, Label, transform};
use crate::linalg::{Affine, dot};
use crate::runtime::{CHUNK, Runtime, pieces};
use crate::solvers::intervals;
use crate::sums::load_points;
use crate::table::{Basis, Sample};

/// Writes each row's efficient score and its optimal interval, and returns their ceiling.
pub fn efficient_score_bound<L: From<Label> + Send>(
    sample: &Sample,
    basis: &Basis,
    bins: usize,
    scores: &mut [f64],
    labels: &mut [L],
    runtime: &Runtime,
) -> Result<f64> {
    let (layout, interest) = (&basis.layout, basis.layout.first_interest);
    let Affine { matrix, offset } = layout.on_rows(&basis.unbinned.efficient(interest));
    // Whitened and centred, so that a distant origin costs no digits.
    let mean = dot(&matrix[0], &basis.mean);
    let centring = Affine {
        matrix,
        offset: vec![-mean],
    };
    runtime.map(
        scores.par_chunks_mut(CHUNK).enumerate(),
        |(chunk, scores)| {
            let (mut block, mut values) = (Column::zeros(sample.width()), [Column::default()]);
            let rows = pieces(chunk * CHUNK..sample.rows(), BLOCK);
            for (scores, rows) in scores.chunks_mut(BLOCK).zip(rows) {
                load_points(&sample.scores, &layout.units, rows, &mut block);
                transform(&centring, &block, &mut values);
                // A weightless row may lie past the range of floats.
                for (score, value) in scores.iter_mut().zip(values[0].0) {
                    *score = if value.is_nan() {
                        0.0
                    } else {
                        value.clamp(f64::MIN, f64::MAX)
                    };
                }
            }
        },
    )?;
    let cells = intervals::solve(scores, sample.weights, bins, labels, runtime)?;
    if cells.masses.len() < bins {
        distinct_table(sample, basis, bins, runtime)?;
    }
    let unit = basis.unbinned.pivot(interest) / layout.units.scales[basis.model.interest[0]];
    runtime.map(scores.par_chunks_mut(CHUNK), |scores| {
        scores
            .iter_mut()
            .for_each(|score| *score = (*score + (mean + offset[0])) * unit);
    })?;

    let known: f64 = basis
        .known_root()
        .rows()
        .map(|row| row[interest].powi(2))
        .sum();
    let between = cells
        .masses
        .iter()
        .zip(&cells.means)
        .map(|(mass, mean)| mass * layout.units.weight_scale * mean * mean);
    Ok(rounded_outward((known + between.sum::<f64>()).ln(), basis))
}
