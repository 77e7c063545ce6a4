//! The rows that a rule is fitted to: where each lies, and what it adds to its bin.

use crate::error::Result;
use crate::kernels::{BLOCK, Column, Label};
use crate::runtime::{Runtime, pieces};
use crate::sums::term::{MASS, MOMENTS, NOISE, VARIANCE};
use crate::sums::{BinSums, load_points, load_terms};
use crate::table::{Rows, Sample, Units};

#[derive(Clone)]
pub struct Events {
    /// What rules read, with the size of each row's weight.
    pub points: Rows,
    /// The terms of [`BinSums`], scaled up to the whole table.
    pub terms: Rows,
    /// With own derivatives: the terms that the scores would give, which are less noisy.
    pub smooth: Option<Rows>,
    /// The rows whose terms are those of a point nearer the centre, in order, and by how much.
    pub pulls: Vec<(u32, Vec<f64>)>,
}

impl Events {
    /// Rules read `values` if there are any, and else the scores.
    pub fn new(
        sample: &Sample,
        values: Option<&[f64]>,
        inflation: &[f64],
        units: &Units,
        runtime: &Runtime,
    ) -> Result<Self> {
        let smooth = Sample {
            derivatives: None,
            ..*sample
        };
        let width = if values.is_some() { 1 } else { sample.width() };
        let points = build(width, sample.rows(), runtime, |rows, block| {
            match values {
                Some(values) => block[0][..rows.len()].copy_from_slice(&values[rows.clone()]),
                None => load_points(&sample.scores, units, rows.clone(), block),
            }
            for (lane, row) in rows.enumerate() {
                block[width][lane] = sample.weight(row).abs() * units.weight_scale * inflation[row];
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
            smooth: sample
                .derivatives
                .filter(|_| values.is_none())
                .map(|_| terms(&smooth))
                .transpose()?,
            pulls: vec![],
        })
    }

    /// Replaces one term of every row, given the row and its old value.
    pub fn set_term(&mut self, term: usize, value: impl Fn(usize, f64) -> f64) {
        for terms in [&mut self.terms].into_iter().chain(&mut self.smooth) {
            for row in 0..terms.len() {
                let entry = terms.entry_mut(row, term);
                *entry = value(row, *entry);
            }
        }
    }

    /// The terms that the scores give.
    pub fn by_scores(&self) -> &Rows {
        self.smooth.as_ref().unwrap_or(&self.terms)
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

    /// Some of the rows in their order, scaled up by `factor`.
    pub fn subset(&self, picked: &[u32], factor: f64, runtime: &Runtime) -> Result<Self> {
        let scaled = |terms: &Rows| {
            build(terms.dimension(), picked.len(), runtime, |places, block| {
                let mut sources = [(&[][..], 0); BLOCK];
                for (source, &row) in sources.iter_mut().zip(&picked[places.clone()]) {
                    *source = (block_of(terms, row as usize), row as usize % BLOCK);
                }
                for (term, column) in block[..terms.dimension()].iter_mut().enumerate() {
                    for (value, (source, lane)) in column.iter_mut().zip(&sources[..places.len()]) {
                        *value = factor * source[term][*lane];
                    }
                }
            })
        };
        let weight = |place: usize| factor * self.points.weight(picked[place] as usize);
        let kept = |(row, pull): &(u32, Vec<f64>)| {
            Some((picked.binary_search(row).ok()? as u32, pull.clone()))
        };
        Ok(Self {
            points: self.points.gather(picked, weight, runtime)?,
            terms: scaled(&self.terms)?,
            smooth: self.smooth.as_ref().map(scaled).transpose()?,
            pulls: self.pulls.iter().filter_map(kept).collect(),
        })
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
