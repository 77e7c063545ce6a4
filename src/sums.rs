//! The one additive summary of bins, for any sample, signed weights and own derivatives included.

use std::ops::Range;

use crate::error::Result;
use crate::kernels::{BLOCK, Column, Label, in_turn, vectorized};
use crate::linalg::{Matrix, add_scaled, scale};
use crate::runtime::{Runtime, pieces};
use crate::table::{Array, Rows, Sample, Units};

/// Where each sum stands in a bin's row. The ones that a sample may lack come first.
pub mod term {
    /// `Σ w²` of the rows at hand. It exceeds `VARIANCE` if they stand in for a larger table.
    pub const NOISE: usize = 0;
    /// `Σ w h` over the background, with h the heaviest weight near each row. Only a draw has it.
    pub const HEAVIEST: usize = 1;
    pub const BACKGROUND: usize = 2;
    pub const BACKGROUND_VARIANCE: usize = 3;
    pub const COUNT: usize = 4;
    pub const VARIANCE: usize = 5;
    pub const MASS: usize = 6;
    /// From here on: `Σ w x`, or own derivatives less the centre's share.
    pub const MOMENTS: usize = 7;
}
use term::*;

/// Sums in working units, one row for each bin. They add across chunks.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct BinSums(pub Matrix);

/// Loads a block's own derivatives as the counterpart of `w x`.
pub fn load_derivatives(
    derivatives: &Array,
    units: &Units,
    rows: Range<usize>,
    weights: &Column,
    block: &mut [Column],
) {
    derivatives.load(rows, block);
    for ((column, scale), centre) in in_turn(block).zip(&units.scales).zip(&units.centre) {
        for lane in 0..BLOCK {
            column[lane] = column[lane] * units.weight_scale * scale - weights[lane] * centre;
        }
    }
}

/// Loads scores in working units, weightless rows included.
pub fn load_points(scores: &Array, units: &Units, rows: Range<usize>, block: &mut [Column]) {
    scores.load(rows, block);
    vectorized(
        #[inline(always)]
        || {
            for ((column, &scale), &centre) in in_turn(block).zip(&units.scales).zip(&units.centre)
            {
                for lane in 0..BLOCK {
                    column[lane] = column[lane] * scale - centre;
                }
            }
        },
    );
}

/// Loads what each row of a block adds to the sums of its bin. Spare lanes are arbitrary.
pub fn load_terms(sample: &Sample, units: &Units, rows: Range<usize>, block: &mut [Column]) {
    if sample.derivatives.is_none() {
        load_points(&sample.scores, units, rows.clone(), &mut block[MOMENTS..]);
    }
    weigh_points(sample, units, rows, block);
}

/// Turns a block that has points in the place of the moments into terms.
fn weigh_points(sample: &Sample, units: &Units, rows: Range<usize>, block: &mut [Column]) {
    let (totals, moments) = block.split_at_mut(MOMENTS);
    let mut weights = sample.load_weights(rows.clone());
    vectorized(
        #[inline(always)]
        || {
            for lane in 0..BLOCK {
                weights[lane] *= units.weight_scale;
                totals[VARIANCE][lane] = weights[lane] * weights[lane];
            }
            (totals[COUNT], totals[MASS]) = (Column([1.0; BLOCK]), weights);
            for column in in_turn(moments) {
                // A weightless row may lie past the range of floats in working units.
                for lane in 0..BLOCK {
                    column[lane] = if weights[lane] == 0.0 {
                        0.0
                    } else {
                        column[lane] * weights[lane]
                    };
                }
            }
        },
    );
    if let Some(derivatives) = &sample.derivatives {
        load_derivatives(derivatives, units, rows.clone(), &weights, moments);
    }
    for (lane, variance) in sample
        .variances
        .iter()
        .flat_map(|all| &all[rows.clone()])
        .enumerate()
    {
        totals[VARIANCE][lane] = variance * units.weight_scale * units.weight_scale;
    }
    if let Some(mask) = sample.background {
        for (lane, &marked) in mask[rows].iter().enumerate() {
            totals[BACKGROUND][lane] = f64::from(marked) * weights[lane];
            totals[BACKGROUND_VARIANCE][lane] = f64::from(marked) * totals[VARIANCE][lane];
        }
    }
}

impl BinSums {
    pub fn empty(bins: usize, width: usize) -> Self {
        Self(Matrix::zeros(bins, MOMENTS + width))
    }

    pub fn of(
        sample: &Sample,
        units: &Units,
        labels: &[Label],
        bins: usize,
        runtime: &Runtime,
    ) -> Result<Self> {
        let given = |rows: Range<usize>, _: &[Column], found: &mut [Label]| {
            found.copy_from_slice(&labels[rows])
        };
        Self::assigned(sample, units, given, bins, runtime)
    }

    /// The counts, masses and moments of whitened rows. Their other terms stay zero.
    pub fn of_rows(rows: &Rows, labels: &[Label], bins: usize, runtime: &Runtime) -> Result<Self> {
        let empty = || Self::empty(bins, rows.dimension());
        let part = |chunk| {
            let mut sums = empty();
            for (range, columns, weights) in rows.blocks(chunk) {
                for (lane, &label) in labels[range].iter().enumerate().take(BLOCK) {
                    let point = columns.iter().map(|column| &column[lane]);
                    sums.add(point, weights[lane], label.into());
                }
            }
            sums
        };
        runtime.fold_chunks(rows.len(), empty(), part, Self::merged)
    }

    /// Adds a whitened row.
    #[inline(always)]
    pub fn add<'a>(&mut self, point: impl IntoIterator<Item = &'a f64>, weight: f64, bin: usize) {
        let (totals, moments) = self.0[bin].split_at_mut(MOMENTS);
        totals[COUNT] += 1.0;
        totals[MASS] += weight;
        for (sum, value) in moments.iter_mut().zip(point) {
            *sum += weight * value;
        }
    }

    /// Moves a whitened row from one bin to another.
    #[inline(always)]
    pub fn relocate(
        &mut self,
        point: impl IntoIterator<Item = f64>,
        weight: f64,
        from: usize,
        to: usize,
    ) {
        let [from, to] = self.0.two_rows(from, to);
        let ((from, from_moments), (to, to_moments)) =
            (from.split_at_mut(MOMENTS), to.split_at_mut(MOMENTS));
        (from[COUNT], to[COUNT]) = (from[COUNT] - 1.0, to[COUNT] + 1.0);
        (from[MASS], to[MASS]) = (from[MASS] - weight, to[MASS] + weight);
        for ((from, to), value) in from_moments.iter_mut().zip(to_moments).zip(point) {
            (*from, *to) = (*from - weight * value, *to + weight * value);
        }
    }

    /// Assigns and adds up in one pass. `assign` labels some rows, given their points.
    pub fn assigned(
        sample: &Sample,
        units: &Units,
        assign: impl Fn(Range<usize>, &[Column], &mut [Label]) + Sync,
        bins: usize,
        runtime: &Runtime,
    ) -> Result<Self> {
        let empty = || Self::empty(bins, sample.width());
        let first = if sample.background.is_some() {
            BACKGROUND
        } else {
            COUNT
        };
        let part = |chunk| {
            let (mut sums, mut block) = (empty(), Column::zeros(MOMENTS + sample.width()));
            for rows in pieces(chunk, BLOCK) {
                let labels = &mut [0; BLOCK][..rows.len()];
                load_points(&sample.scores, units, rows.clone(), &mut block[MOMENTS..]);
                assign(rows.clone(), &block[MOMENTS..], labels);
                weigh_points(sample, units, rows, &mut block);
                sums.add_block(first, &block, labels);
            }
            (0..bins).for_each(|bin| sums.0[bin][NOISE] = sums.0[bin][VARIANCE]);
            sums
        };
        runtime.fold_chunks(sample.rows(), empty(), part, Self::merged)
    }

    /// Adds the terms from `first` on, of as many rows of a block as there are labels.
    #[inline]
    pub fn add_block(&mut self, first: usize, terms: &[Column], labels: &[Label]) {
        for (lane, &label) in labels.iter().enumerate().take(BLOCK) {
            for (sum, column) in self.0[usize::from(label)][first..]
                .iter_mut()
                .zip(&terms[first..])
            {
                *sum += column[lane];
            }
        }
    }

    pub fn merged(self, other: &Self) -> Self {
        self.plus(1.0, other)
    }

    pub fn plus(mut self, factor: f64, other: &Self) -> Self {
        add_scaled(self.0.entries_mut(), factor, other.0.entries());
        self
    }

    /// The sums of runs of bins. Each cut is the first bin of a new run.
    pub fn joined(&self, cuts: &[usize]) -> Self {
        let (mut joined, mut run) = (Matrix::zeros(cuts.len() + 1, self.0.width()), 0);
        for (bin, sums) in self.0.rows().enumerate() {
            run += usize::from(cuts.get(run) == Some(&bin));
            add_scaled(&mut joined[run], 1.0, sums);
        }
        Self(joined)
    }

    /// The same sums with bin `order[i]` numbered `i`.
    pub fn reordered(&self, order: &[usize]) -> Self {
        Self(Matrix::from_rows(
            self.0.width(),
            order.iter().map(|&bin| &self.0[bin]),
        ))
    }

    pub fn bins(&self) -> usize {
        self.0.height()
    }

    /// One term of every bin.
    pub fn column(&self, term: usize) -> impl Iterator<Item = f64> {
        self.0.rows().map(move |sums| sums[term])
    }

    #[inline]
    pub fn count(&self, bin: usize) -> usize {
        self.0[bin][COUNT] as usize
    }

    #[inline]
    pub fn mass(&self, bin: usize) -> f64 {
        self.0[bin][MASS]
    }

    pub fn masses(&self) -> Vec<f64> {
        self.column(MASS).collect()
    }

    /// Each bin's mean; zero for an empty one.
    pub fn means(&self) -> Matrix {
        let mut means = Matrix::zeros(self.bins(), self.0.width() - MOMENTS);
        for bin in (0..self.bins()).filter(|&bin| self.mass(bin) != 0.0) {
            means[bin].copy_from_slice(self.moment(bin));
            scale(&mut means[bin], self.mass(bin).recip());
        }
        means
    }

    /// What `Layout::slope` needs beside the mass.
    #[inline]
    pub fn moment(&self, bin: usize) -> &[f64] {
        &self.0[bin][MOMENTS..]
    }

    /// `Σ w²`.
    pub fn variance(&self, bin: usize) -> f64 {
        self.0[bin][VARIANCE]
    }
}

#[cfg(test)]
mod tests {
    use ndarray::{Array2, s};
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

        /// Small whole numbers add exactly, so the order cannot matter.
        #[test]
        fn any_chunks_merge_to_the_sums_of_the_rows(
            rows in prop::collection::vec((-9..9i32, -9..9i32, -2..5i32, 0..4u16, any::<bool>()), 1..200),
            ends in prop::collection::vec(0.0..1.0f64, 0..6),
        ) {
            let scores = Array2::from_shape_fn((rows.len(), 2), |(row, axis)| f64::from([rows[row].0, rows[row].1][axis]));
            let weights: Vec<f64> = rows.iter().map(|row| row.2.into()).collect();
            let (labels, marks): (Vec<Label>, Vec<bool>) = rows.iter().map(|row| (row.3, row.4)).unzip();
            let units = Units { scales: vec![1.0; 2], centre: vec![0.0; 2], weight_scale: 1.0 };
            let sums_of = |chunk: Range<usize>| {
                let scores = Array::Double(scores.slice(s![chunk.clone(), ..]));
                let sample = Sample { background: Some(&marks[chunk.clone()]), ..Sample::plain(scores, Some(&weights[chunk.clone()])) };
                BinSums::of(&sample, &units, &labels[chunk], 4, &Runtime::default()).unwrap()
            };
            let mut ends: Vec<usize> = ends.iter().chain(&[0.0, 1.0]).map(|end| (end * rows.len() as f64) as usize).collect();
            ends.sort_unstable();
            let chunks = ends.windows(2).rev().map(|ends| sums_of(ends[0]..ends[1]));
            let merged = chunks.fold(BinSums::empty(4, 2), |total, chunk| total.merged(&chunk));
            prop_assert_eq!(&merged.0, &sums_of(0..rows.len()).0);
            for bin in 0..4 {
                let members = rows.iter().filter(|row| usize::from(row.3) == bin);
                let terms = members.map(|&(x, y, w, _, marked)| [1, w, w * w, w * i32::from(marked), w * x, w * y]);
                let expected = terms.fold([0.0; 6], |sum, terms| std::array::from_fn(|term| sum[term] + f64::from(terms[term])));
                let found = [COUNT, MASS, VARIANCE, BACKGROUND, MOMENTS, MOMENTS + 1].map(|term| merged.0[bin][term]);
                prop_assert_eq!(found, expected);
            }
        }
    }
}
