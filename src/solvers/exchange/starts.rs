//! Labels to descend from.

use rand::RngExt;
use rand::rngs::ChaCha8Rng;

use super::options::SEARCH;
use super::{Fit, nearest};
use crate::error::Result;
use crate::kernels::{BLOCK, Column, Label, residuals, squared_norms, transform};
use crate::linalg::{Affine, Matrix, add_scaled, scale, squared_distance};
use crate::objective::Criterion;
use crate::runtime::Runtime;
use crate::table::Rows;

/// Draws a row with a chance proportional to its entry.
fn draw(chances: &[Column], rows: usize, random: &mut ChaCha8Rng) -> usize {
    let totals: Vec<f64> = chances.iter().map(|block| block.total()).collect();
    let mut rest = random.random::<f64>() * totals.iter().sum::<f64>();
    let mut spend = |chance: &f64| {
        let reached = rest < *chance;
        rest -= if reached { 0.0 } else { *chance };
        reached
    };
    let block = totals.iter().position(&mut spend);
    let row = block.and_then(|block| Some(block * BLOCK + chances[block].iter().position(spend)?));
    row.unwrap_or_else(|| random.random_range(0..rows))
}

/// k-means++ in the metric with this root.
pub fn seeded(
    rows: &Rows,
    bins: usize,
    metric: &Matrix,
    random: &mut ChaCha8Rng,
    runtime: &Runtime,
) -> Result<Vec<Label>> {
    let (map, rank) = (Affine::linear(metric.clone()), metric.height());
    let (mut projected, mut chances) = (Column::zeros(rows.len().div_ceil(BLOCK) * rank), vec![]);
    for ((_, columns, weights), block) in rows
        .blocks(0..rows.len())
        .zip(projected.chunks_exact_mut(rank))
    {
        transform(&map, columns, block);
        chances.push(*weights);
    }
    let (mut seeds, mut point) = (
        Matrix::zeros(0, rows.dimension()),
        vec![0.0; rows.dimension()],
    );
    for seed in 0..bins {
        runtime.check()?;
        rows.read(draw(&chances, rows.len(), random), &mut point);
        seeds.push(&point);
        let centre = metric.apply(&point);
        for (((_, _, weights), block), chances) in rows
            .blocks(0..rows.len())
            .zip(projected.chunks_exact(rank))
            .zip(&mut chances)
        {
            let distances = squared_norms(block, &centre);
            for lane in 0..BLOCK {
                let chance = weights[lane] * distances[lane];
                chances[lane] = if seed == 0 || chance < chances[lane] {
                    chance
                } else {
                    chances[lane]
                };
            }
        }
    }
    nearest(rows, &seeds, metric, runtime)
}

/// Jumps out of a local optimum: two cells merge, and the freed one starts again at a distant row.
pub struct Jumps {
    metric: Matrix,
    means: Matrix,
    masses: Vec<f64>,
    centres: Matrix,
    losses: Vec<Column>,
}

impl Jumps {
    pub fn new(rows: &Rows, fit: &Fit, criterion: &Criterion) -> Self {
        let (metric, means) = (
            criterion.metric(&fit.evaluation.factor.inverse),
            fit.cells.means(),
        );
        let (map, mut projected) = (
            Affine::linear(metric.clone()),
            Column::zeros(metric.height()),
        );
        let losses = rows.blocks(0..rows.len()).map(|(range, columns, weights)| {
            transform(
                &map,
                &residuals(columns, &means, &fit.labels[range]),
                &mut projected,
            );
            let distances = squared_norms(&projected, &[]);
            Column::from_fn(|lane| weights[lane] * distances[lane])
        });
        Self {
            losses: losses.collect(),
            centres: means.times_transposed(&metric),
            masses: fit.cells.masses(),
            metric,
            means,
        }
    }

    /// The first-order cost of a cell's cheapest merge, and its partner.
    fn cheapest_merge(&self, cell: usize) -> (f64, usize, usize) {
        let cost = |other: usize| {
            let distance = squared_distance(&self.centres[cell], &self.centres[other]);
            (
                distance / (self.masses[cell].recip() + self.masses[other].recip()),
                cell,
                other,
            )
        };
        let others = (0..self.masses.len())
            .filter(|&other| other != cell)
            .map(cost);
        others
            .min_by(|left, right| left.0.total_cmp(&right.0))
            .unwrap_or((0.0, cell, cell))
    }

    pub fn next(
        &self,
        rows: &Rows,
        random: &mut ChaCha8Rng,
        runtime: &Runtime,
    ) -> Result<Vec<Label>> {
        let entrants = random.random_range(1..=SEARCH.tournament);
        let merges =
            (0..entrants).map(|_| self.cheapest_merge(random.random_range(0..self.masses.len())));
        let (_, freed, partner) = merges
            .min_by(|left, right| left.0.total_cmp(&right.0))
            .unwrap_or_default();
        let mut means = self.means.clone();
        let share = self.masses[freed] / (self.masses[freed] + self.masses[partner]);
        scale(&mut means[partner], 1.0 - share);
        add_scaled(&mut means[partner], share, &self.means[freed]);
        rows.read(draw(&self.losses, rows.len(), random), &mut means[freed]);
        nearest(rows, &means, &self.metric, runtime)
    }
}
