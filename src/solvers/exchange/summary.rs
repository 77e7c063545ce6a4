//! Small weighted tables that stand in for a large one.

use rand::RngExt;
use rand::rngs::ChaCha8Rng;

use super::options::SEARCH;
use crate::error::Result;
use crate::linalg::{add_scaled, argmax, scale};
use crate::runtime::Runtime;
use crate::table::{Rows, subsample};

/// Ever smaller stand-ins for the rows: samples, then a summary. None if the rows are few already.
pub fn coarser_tables(
    rows: &Rows,
    bins: usize,
    random: &mut ChaCha8Rng,
    runtime: &Runtime,
) -> Result<Vec<Rows>> {
    let summary = (SEARCH.summary_per_bin * bins).max(96);
    let mut levels: Vec<Rows> = vec![];
    loop {
        let finer = levels.last().unwrap_or(rows);
        let coarser = if finer.len() / SEARCH.thinning >= 8 * summary {
            subsample(
                finer,
                finer.len() / SEARCH.thinning,
                random.random(),
                runtime,
            )?
        } else if finer.len() > 3 * summary {
            aggregate(finer, summary, runtime)?
        } else {
            return Ok(levels);
        };
        // A few rows can hold nearly all the weight.
        if coarser.len() < 2 * bins {
            return Ok(levels);
        }
        levels.push(coarser);
    }
}

/// A box of rows: their place in the working copy, their sums, and where it would be cut.
struct Leaf {
    rows: std::ops::Range<usize>,
    mean: Vec<f64>,
    weight: f64,
    axis: usize,
    loss: f64,
}

impl Leaf {
    /// `points` holds each row's coordinates and then its weight.
    fn new(points: &[f64], dimension: usize, rows: std::ops::Range<usize>) -> Self {
        let members = points[rows.start * (dimension + 1)..rows.end * (dimension + 1)]
            .chunks_exact(dimension + 1);
        let origin = &points[rows.start * (dimension + 1)..][..dimension];
        let (mut mean, mut squares, mut weight) = (vec![0.0; dimension], vec![0.0; dimension], 0.0);
        for point in members {
            weight += point[dimension];
            for axis in 0..dimension {
                let offset = point[axis] - origin[axis];
                mean[axis] += point[dimension] * offset;
                squares[axis] += point[dimension] * offset * offset;
            }
        }
        squares
            .iter_mut()
            .zip(&mean)
            .for_each(|(square, sum)| *square -= sum * sum / weight);
        scale(&mut mean, weight.recip());
        add_scaled(&mut mean, 1.0, origin);
        Self {
            rows,
            mean,
            weight,
            // Whitened axes tie; single precision keeps rounding from deciding.
            axis: argmax(squares.iter().map(|&square| (square as f32).into())),
            loss: squares.iter().sum(),
        }
    }
}

/// At most `size` means of nearby rows, from halving the box with the largest scatter again and
/// again. Any partition of them is a partition of the rows, with the same value.
pub fn aggregate(rows: &Rows, size: usize, runtime: &Runtime) -> Result<Rows> {
    let (dimension, width) = (rows.dimension(), rows.dimension() + 1);
    let mut points = vec![0.0; rows.len() * width];
    for (row, point) in points.chunks_exact_mut(width).enumerate() {
        point[dimension] = rows.read(row, point);
    }
    let mut spare = points.clone();
    let mut leaves = vec![Leaf::new(&points, dimension, 0..rows.len())];
    let mut queue = std::collections::BinaryHeap::from([(u64::MAX, 0)]);
    while leaves.len() < size
        && let Some((_, index)) = queue.pop()
    {
        runtime.check()?;
        let Leaf {
            rows,
            axis,
            mean,
            weight,
            loss,
        } = &leaves[index];
        let cut = mean[*axis] + 1e-7 * (loss / weight).sqrt();
        let (range, span) = (rows.clone(), rows.start * width..rows.end * width);
        let (mut low, mut high) = (range.start, range.end);
        for point in points[span.clone()].chunks_exact(width) {
            let below = point[*axis] < cut;
            high -= usize::from(!below);
            let place = if below { low } else { high };
            spare[place * width..][..width]
                .iter_mut()
                .zip(point)
                .for_each(|(to, from)| *to = *from);
            low += usize::from(below);
        }
        if low == range.start || low == range.end {
            continue;
        }
        points[span.clone()].copy_from_slice(&spare[span]);
        leaves[index] = Leaf::new(&points, dimension, range.start..low);
        leaves.push(Leaf::new(&points, dimension, low..range.end));
        for index in [index, leaves.len() - 1] {
            // The bits of positive floats order as the floats do.
            queue.extend(
                (leaves[index].loss > 0.0).then_some((leaves[index].loss.to_bits() >> 30, index)),
            );
        }
    }
    let mut summary = Rows::new(dimension);
    leaves
        .iter()
        .for_each(|leaf| summary.push(&leaf.mean, leaf.weight));
    Ok(summary)
}
