//! What the unbinned table amounts to. Both summaries merge across chunks.

use std::ops::Range;

use super::Sample;
use crate::error::Result;
use crate::kernels::{BLOCK, Column, absorb, in_turn, vectorized};
use crate::linalg::{Matrix, unit_scale};
use crate::require;
use crate::runtime::{Runtime, pieces};

/// How large the rows that carry weight are, and where they lie.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct Extent {
    pub largest: Vec<f64>,
    pub centre: Vec<f64>,
    pub heaviest: f64,
    /// The sum of absolute weights.
    pub mass: f64,
}

impl Extent {
    pub fn empty(width: usize) -> Self {
        Self {
            largest: vec![0.0; width],
            centre: vec![0.0; width],
            heaviest: 0.0,
            mass: 0.0,
        }
    }

    pub fn of(sample: &Sample, runtime: &Runtime) -> Result<Self> {
        let part = |rows| Self::of_rows(sample, rows);
        runtime.fold_chunks(
            sample.rows(),
            Self::empty(sample.width()),
            part,
            Self::merged,
        )
    }

    fn of_rows(sample: &Sample, rows: Range<usize>) -> Self {
        let width = sample.width();
        let (mut block, mut largest, mut centre) = (
            Column::zeros(width),
            Column::zeros(width),
            Column::zeros(width),
        );
        let (heaviest, mass) = sample.weights.map_or((1.0, rows.len() as f64), |weights| {
            let sizes = weights[rows.clone()].iter().map(|weight| weight.abs());
            sizes.fold((0.0, 0.0), |(top, sum), size| {
                (if size > top { size } else { top }, sum + size)
            })
        });
        // Shares of the total keep the mean from overflowing.
        let normaliser = mass.max(f64::MIN_POSITIVE).recip();
        for rows in pieces(rows, BLOCK) {
            sample.scores.load(rows.clone(), &mut block);
            let weights = sample.load_weights(rows);
            vectorized(
                #[inline(always)]
                || {
                    for ((column, largest), centre) in
                        in_turn(&mut block).zip(&mut largest).zip(&mut centre)
                    {
                        for lane in 0..BLOCK {
                            let size = if weights[lane] == 0.0 {
                                0.0
                            } else {
                                column[lane].abs()
                            };
                            largest[lane] = if size > largest[lane] {
                                size
                            } else {
                                largest[lane]
                            };
                            centre[lane] += weights[lane].abs() * normaliser * column[lane];
                        }
                    }
                },
            );
        }
        Self {
            largest: largest
                .iter()
                .map(|column| column.into_iter().fold(0.0, f64::max))
                .collect(),
            centre: centre.into_iter().map(Column::total).collect(),
            heaviest,
            mass,
        }
    }

    pub fn merged(mut self, other: &Self) -> Self {
        self.mass += other.mass;
        self.heaviest = self.heaviest.max(other.heaviest);
        let share = other.mass / self.mass.max(f64::MIN_POSITIVE);
        for axis in 0..self.centre.len() {
            self.largest[axis] = self.largest[axis].max(other.largest[axis]);
            self.centre[axis] = (1.0 - share) * self.centre[axis] + share * other.centre[axis];
        }
        self
    }
}

/// Working units: `x = s·scale − centre` and `w·weight_scale`. The scales are powers of two.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct Units {
    pub scales: Vec<f64>,
    pub centre: Vec<f64>,
    pub weight_scale: f64,
}

impl Units {
    pub fn new(extent: &Extent, prior_root: &Matrix) -> Result<Self> {
        require!(
            extent.mass > 0.0,
            "weights are all zero; give some rows weight"
        );
        require!(
            extent.mass.is_finite() && extent.heaviest > 1e-300,
            "weights add up to more than 1e308 or all lie below 1e-300; change their unit"
        );
        let weight_scale = unit_scale(extent.heaviest);
        let scale = |axis: usize| {
            let prior = prior_root
                .rows()
                .map(|row| row[axis].abs() * weight_scale.sqrt());
            unit_scale(prior.fold(extent.largest[axis], f64::max))
        };
        let scales: Vec<f64> = (0..extent.centre.len()).map(scale).collect();
        let centre = extent
            .centre
            .iter()
            .zip(&scales)
            .map(|(centre, scale)| centre * scale)
            .collect();
        Ok(Self {
            scales,
            centre,
            weight_scale,
        })
    }

    /// Loads a block in working units and returns its weights. Weightless rows become zero.
    pub fn load(&self, sample: &Sample, rows: Range<usize>, block: &mut [Column]) -> Column {
        sample.scores.load(rows.clone(), block);
        let mut weights = sample.load_weights(rows);
        vectorized(
            #[inline(always)]
            || {
                for weight in weights.iter_mut() {
                    *weight *= self.weight_scale;
                }
                for ((column, &scale), &centre) in
                    in_turn(block).zip(&self.scales).zip(&self.centre)
                {
                    for lane in 0..BLOCK {
                        let value = column[lane] * scale - centre;
                        column[lane] = if weights[lane] == 0.0 { 0.0 } else { value };
                    }
                }
            },
        );
        weights
    }
}

/// Triangular roots of `Σ |w| [1, x]ᵀ[1, x]`, over all rows and over those of negative weight.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct Moments {
    pub root: Matrix,
    pub negative_root: Matrix,
}

/// Blocks folded into a root at once.
const TILE: usize = 8;

impl Moments {
    pub fn empty(width: usize) -> Self {
        let root = Matrix::zeros(width + 1, width + 1);
        Self {
            negative_root: root.clone(),
            root,
        }
    }

    pub fn of(sample: &Sample, units: &Units, runtime: &Runtime) -> Result<Self> {
        let part = |rows| Self::of_rows(sample, units, rows, runtime);
        runtime.fold_chunks(
            sample.rows(),
            Self::empty(sample.width()),
            part,
            Self::merged,
        )
    }

    fn of_rows(sample: &Sample, units: &Units, rows: Range<usize>, runtime: &Runtime) -> Self {
        let width = sample.width() + 1;
        let mut moments = Self::empty(sample.width());
        let mut tile = Column::zeros(TILE * width);
        let mut negatives = Matrix::zeros(0, width);
        for rows in pieces(rows, TILE * BLOCK).take_while(|_| runtime.check().is_ok()) {
            let tile = &mut tile[..rows.len().div_ceil(BLOCK) * width];
            for (rows, block) in pieces(rows, BLOCK).zip(tile.chunks_exact_mut(width)) {
                let weights = units.load(sample, rows, &mut block[1..]);
                let signed = vectorized(
                    #[inline(always)]
                    || {
                        let roots = Column::from_fn(|lane| weights[lane].abs().sqrt());
                        for column in in_turn(&mut block[1..]) {
                            for lane in 0..BLOCK {
                                column[lane] *= roots[lane];
                            }
                        }
                        block[0] = roots;
                        weights
                            .iter()
                            .fold(false, |signed, &weight| signed | (weight < 0.0))
                    },
                );
                for lane in (0..BLOCK * usize::from(signed)).filter(|&lane| weights[lane] < 0.0) {
                    negatives.push(&block.iter().map(|column| column[lane]).collect::<Vec<_>>());
                }
            }
            absorb(&mut moments.root, tile);
        }
        absorb_rows(&mut moments.negative_root, &negatives);
        moments
    }

    pub fn merged(mut self, other: &Self) -> Self {
        absorb_rows(&mut self.root, &other.root);
        absorb_rows(&mut self.negative_root, &other.negative_root);
        self
    }
}

fn absorb_rows(root: &mut Matrix, rows: &Matrix) {
    let width = root.width();
    for tile in pieces(0..rows.height(), TILE * BLOCK) {
        let mut blocks = Column::zeros(tile.len().div_ceil(BLOCK) * width);
        for (place, row) in tile.enumerate() {
            for (axis, &value) in rows[row].iter().enumerate() {
                blocks[place / BLOCK * width + axis][place % BLOCK] = value;
            }
        }
        absorb(root, &mut blocks);
    }
}
