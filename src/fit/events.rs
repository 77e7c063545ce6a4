//! The drawn rows: where each lies, and what it adds to its bin.

use super::Shape;
use crate::error::Result;
use crate::kernels::{BLOCK, Column, Label};
use crate::runtime::{Runtime, pieces};
use crate::sums::term::{BACKGROUND, BACKGROUND_VARIANCE, MASS, MOMENTS, NOISE, VARIANCE};
use crate::sums::{BinSums, load_points, load_terms};
use crate::table::{Rows, Sample, Units};

pub struct Events {
    /// What rules read, with the size of each row's weight.
    pub points: Rows,
    /// The terms of [`BinSums`], scaled up to the whole table.
    pub terms: Rows,
    /// With own derivatives: the terms that the scores would give, which are less noisy.
    pub smooth: Option<Rows>,
}

impl Events {
    pub fn new(
        sample: &Sample,
        inflation: &[f64],
        units: &Units,
        runtime: &Runtime,
    ) -> Result<Self> {
        let smooth = Sample {
            derivatives: None,
            ..*sample
        };
        let points = build(sample.width(), sample.rows(), runtime, |rows, block| {
            load_points(&sample.scores, units, rows.clone(), block);
            for (lane, row) in rows.enumerate() {
                block[sample.width()][lane] =
                    sample.weight(row).abs() * units.weight_scale * inflation[row];
            }
        })?;
        let terms = |sample: &Sample| {
            build(
                MOMENTS + sample.width(),
                sample.rows(),
                runtime,
                |rows, block| {
                    let (terms, _) = block.split_at_mut(MOMENTS + sample.width());
                    load_terms(sample, units, rows.clone(), terms);
                    let factors =
                        Column::from_fn(|lane| *inflation[rows.clone()].get(lane).unwrap_or(&0.0));
                    terms[NOISE] = Column::from_fn(|lane| terms[VARIANCE][lane] * factors[lane]);
                    for column in terms {
                        (0..BLOCK).for_each(|lane| column[lane] *= factors[lane]);
                    }
                },
            )
        };
        Ok(Self {
            points,
            terms: terms(sample)?,
            smooth: sample.derivatives.map(|_| terms(&smooth)).transpose()?,
        })
    }

    /// Rows that are routed by one variable of the caller's. Those of a histogram bring their own
    /// `Σ w²`.
    pub fn along(
        values: &[f64],
        sample: &Sample,
        variances: Option<&[f64]>,
        units: &Units,
        runtime: &Runtime,
    ) -> Result<Self> {
        let points = build(1, values.len(), runtime, |rows, block| {
            block[1] = Column(
                sample
                    .load_weights(rows.clone())
                    .map(|weight| weight.abs() * units.weight_scale),
            );
            block[0][..rows.len()].copy_from_slice(&values[rows]);
        })?;
        let terms = build(
            MOMENTS + sample.width(),
            values.len(),
            runtime,
            |rows, block| {
                load_terms(
                    sample,
                    units,
                    rows.clone(),
                    &mut block[..MOMENTS + sample.width()],
                );
                for (lane, variance) in variances
                    .map_or(&[][..], |all| &all[rows])
                    .iter()
                    .enumerate()
                {
                    block[VARIANCE][lane] = variance * units.weight_scale * units.weight_scale;
                    block[BACKGROUND_VARIANCE][lane] =
                        f64::from(block[BACKGROUND][lane] != 0.0) * block[VARIANCE][lane];
                }
                block[NOISE] = block[VARIANCE];
            },
        )?;
        Ok(Self {
            points,
            terms,
            smooth: None,
        })
    }

    pub fn len(&self) -> usize {
        self.points.len()
    }

    pub fn is_empty(&self) -> bool {
        self.points.is_empty()
    }

    pub fn is_signed(&self) -> bool {
        self.terms
            .blocks(0..self.len())
            .any(|(_, terms, _)| terms[MASS].iter().any(|&weight| weight < 0.0))
    }

    /// Some of the rows, scaled up by `factor`.
    pub fn subset(&self, picked: &[u32], factor: f64, runtime: &Runtime) -> Result<Self> {
        let scaled = |terms: &Rows| {
            let width = terms.dimension();
            build(width, picked.len(), runtime, |places, block| {
                for (lane, &row) in picked[places].iter().enumerate() {
                    let source = block_of(terms, row as usize);
                    for (column, source) in block.iter_mut().zip(source) {
                        column[lane % BLOCK] = factor * source[row as usize % BLOCK];
                    }
                }
            })
        };
        let weight = |place: usize| factor * self.points.weight(picked[place] as usize);
        Ok(Self {
            points: self.points.gather(picked, weight, runtime)?,
            terms: scaled(&self.terms)?,
            smooth: self.smooth.as_ref().map(scaled).transpose()?,
        })
    }

    pub fn tally(&self, shape: &Shape) -> BinSums {
        sum_by(&self.terms, &shape.labels(&self.points), shape.bins())
    }

    pub fn total(&self) -> BinSums {
        sum_by(&self.terms, &vec![0; self.len()], 1)
    }

    /// The terms of one row that floors look at.
    pub fn totals_of(&self, row: usize) -> [f64; MOMENTS] {
        let block = block_of(&self.terms, row);
        std::array::from_fn(|term| block[term][row % BLOCK])
    }
}

pub fn sum_by(terms: &Rows, labels: &[Label], bins: usize) -> BinSums {
    let mut sums = BinSums::empty(bins, terms.dimension() - MOMENTS);
    for (rows, block, _) in terms.blocks(0..terms.len()) {
        sums.add_block(0, block, &labels[rows]);
    }
    sums
}

#[inline]
fn block_of(rows: &Rows, row: usize) -> &[Column] {
    rows.blocks(row..row + 1)
        .next()
        .map_or(&[], |(_, columns, _)| columns)
}

/// Builds rows block by block. `fill` sees the columns and then the weights, all zero.
fn build(
    dimension: usize,
    len: usize,
    runtime: &Runtime,
    fill: impl Fn(std::ops::Range<usize>, &mut [Column]) + Sync,
) -> Result<Rows> {
    Rows::build(dimension, len, runtime, |rows, blocks| {
        for (rows, block) in pieces(rows, BLOCK).zip(blocks.chunks_exact_mut(dimension + 1)) {
            fill(rows, block);
        }
    })
}
