//! Float enclosures of the distances and gains that the geometry is made of.

use num_bigint::BigInt;
use num_traits::One;

use super::ball::{Ball, UNDERFLOW};
use crate::exact::information::{ExactFactor, Whitening};
use crate::exact::number::{EPS, Wide};
use crate::exact::table::{Cell, ExactTable};

/// A row whose float position is worse than this, beside its own size, is placed in integers.
const WORST_FLOAT_POSITION: f64 = 1e-7;

/// A whitened position, within `error` of the true one.
#[derive(Default)]
pub struct FloatRow {
    coordinates: Vec<f64>,
    error: f64,
}

impl FloatRow {
    fn from_rounded(coordinates: Vec<f64>) -> Self {
        let error = 10.0 * EPS * coordinates.iter().map(|x| x.abs()).sum::<f64>() + UNDERFLOW;
        Self { coordinates, error }
    }
}

/// Rows and cells in coordinates where the binned information is the identity.
pub struct Filter<'a> {
    table: &'a ExactTable,
    whitening: Whitening<'a>,
    matrix: Vec<Vec<f64>>,
    origin: Vec<f64>,
    nuisance_rank: usize,
    centres: Vec<FloatRow>,
    cell_weights: Vec<Ball>,
    weight_range: Ball,
}

impl<'a> Filter<'a> {
    /// No cell may be empty. Positions are taken from the mean of `origin`.
    pub fn new(
        table: &'a ExactTable,
        factor: &'a ExactFactor,
        cells: &[Cell],
        origin: &'a Cell,
    ) -> Self {
        let whitening = factor.whitening(origin);
        let unit = Wide::of(&origin.weight);
        let weight = |weight: Wide| Ball::rounded((weight / unit).to_float(), 4);
        let centre =
            |cell: &Cell| FloatRow::from_rounded(whitening.position(&cell.slope, &cell.weight));
        let means = origin.slope.iter().zip(&table.scores);
        Self {
            table,
            matrix: whitening.matrix(table),
            origin: means
                .map(|(m, c)| (Wide::of(m) / unit).shifted(-c.bits).to_float())
                .collect(),
            nuisance_rank: factor.nuisance_rank(table.n_nuisance),
            centres: cells.iter().map(centre).collect(),
            cell_weights: cells
                .iter()
                .map(|cell| weight(Wide::of(&cell.weight)))
                .collect(),
            weight_range: weight(Wide::of(&table.weight_unit).shifted(table.weights.bits)),
            whitening,
        }
    }

    /// Writes the position of `row` to `point`. `scratch` is only working space.
    pub fn locate(&self, row: usize, point: &mut FloatRow, scratch: &mut Vec<(f64, f64)>) {
        scratch.clear();
        scratch.extend(
            self.table
                .scores
                .iter()
                .zip(&self.origin)
                .map(|(column, origin)| {
                    let score = column.fraction_of_range(row);
                    (score - origin, score.abs() + origin.abs() + UNDERFLOW / EPS)
                }),
        );
        point.coordinates.clear();
        let (mut size, mut size_before_cancellation) = (0.0, 0.0);
        for entries in &self.matrix {
            let mut coordinate = 0.0;
            for (entry, (offset, magnitude)) in entries.iter().zip(scratch.iter()) {
                coordinate += entry * offset;
                size_before_cancellation += entry.abs() * magnitude;
            }
            size += f64::abs(coordinate);
            point.coordinates.push(coordinate);
        }
        point.error = (scratch.len() + 16) as f64 * EPS * size_before_cancellation + UNDERFLOW;
        let accurate = point.error < WORST_FLOAT_POSITION * size;
        if !accurate {
            let score = self.table.score(row);
            *point = FloatRow::from_rounded(self.whitening.position(&score, &BigInt::one()));
        }
    }

    /// The squared distance to a cell's mean in the criterion's metric.
    #[inline]
    pub fn distance(&self, point: &FloatRow, cell: usize) -> Ball {
        self.block_distances(
            point,
            &self.centres[cell],
            self.nuisance_rank..point.coordinates.len(),
        )
    }

    /// The same in the metric `C⁻¹`. The two add up to the distance in `I⁻¹`.
    #[inline]
    pub fn nuisance_distance(&self, point: &FloatRow, cell: usize) -> Ball {
        self.block_distances(point, &self.centres[cell], 0..self.nuisance_rank)
    }

    #[inline]
    fn block_distances(&self, a: &FloatRow, b: &FloatRow, block: std::ops::Range<usize>) -> Ball {
        Ball::distance(
            &a.coordinates[block.clone()],
            &b.coordinates[block],
            a.error + b.error,
        )
    }

    #[inline]
    pub fn group_weight(&self, rows: &[u32]) -> Ball {
        let sum = rows
            .iter()
            .map(|row| self.table.weights.fraction_of_range(*row as usize))
            .sum();
        Ball::rounded(sum, rows.len() + 1) * self.weight_range
    }

    #[inline]
    pub fn cell_weight(&self, cell: usize) -> Ball {
        self.cell_weights[cell]
    }

    /// The coefficient α of a row that leaves `cell`.
    #[inline]
    pub fn leaving(&self, weight: Ball, cell: usize) -> Ball {
        weight * (self.cell_weights[cell] / (self.cell_weights[cell] - weight))
    }

    /// The coefficient β of a row that joins `cell`.
    #[inline]
    pub fn joining(&self, weight: Ball, cell: usize) -> Ball {
        weight * (self.cell_weights[cell] / (self.cell_weights[cell] + weight))
    }

    /// An upper bound on `new value / old value - 1` for a move, by the determinant lemma.
    ///
    /// Nuisance columns that the cells are blind to are left out, which can only raise the new
    /// value. A move that makes `C` singular has no bound from here.
    pub fn gain_bound(&self, point: &FloatRow, from: (usize, Ball), to: (usize, Ball)) -> f64 {
        let ((source, alpha), (target, beta)) = (from, to);
        let (a, b) = (&self.centres[source], &self.centres[target]);
        let change = |rank: usize| {
            let q_aa = self.block_distances(point, a, 0..rank);
            let q_bb = self.block_distances(point, b, 0..rank);
            let q_ab = (q_aa + q_bb - self.block_distances(a, b, 0..rank)) * Ball::new(0.5, 0.0);
            let (loss, rise) = (beta * q_bb, alpha * q_aa);
            rise - loss - rise * loss + (alpha * q_ab) * (beta * q_ab)
        };
        let nuisance = change(self.nuisance_rank);
        ((change(point.coordinates.len()) - nuisance) / (Ball::ONE + nuisance)).high()
    }
}
