//! From the features of events to their scores, and to their bins.
//!
//! The C++ header repeats every operation here in the same order, so that its bits agree.

pub mod splines;

use std::f64::consts::{LN_2, LOG2_E};

use rayon::prelude::*;

use crate::error::Result;
use crate::kernels::{BLOCK, Column, Forms, Label, Single, vectorized};
use crate::linalg::Affine;
use crate::require;
use crate::runtime::{CHUNK, Runtime};
use crate::table::Array;
use splines::{Corner, Splines, fill_rows, whole};

/// The last power in the series of the exponential. What it leaves out is below rounding.
const DEGREE: usize = 12;

/// A feature's place from 0 to 1: linear between rising knots, and level beyond them.
pub struct Axis {
    pub knots: Vec<f64>,
    pub places: Vec<f64>,
}

impl Axis {
    /// Replaces values by their places, and says whether all were finite.
    #[inline(always)]
    fn place(&self, values: &mut Column) -> bool {
        let Self { knots, places } = self;
        let last = knots.len() - 1;
        let finite = values.iter().fold(true, |all, x| all & x.is_finite());
        let inside = Column::from_fn(|lane| values[lane].max(knots[0]).min(knots[last]));
        // Counting the knots below has no branch to miss, as a search has.
        let mut cells = [0u64; BLOCK];
        for &knot in &knots[1..last] {
            for lane in 0..BLOCK {
                cells[lane] += u64::from(inside[lane] >= knot);
            }
        }
        let [mut left, mut right, mut low, mut high] = [Column::default(); 4];
        let (knots, places) = (&knots[..=last], &places[..=last]);
        for lane in 0..BLOCK {
            let cell = cells[lane] as usize;
            (right[lane], left[lane]) = (knots[cell + 1], knots[cell]);
            (high[lane], low[lane]) = (places[cell + 1], places[cell]);
        }
        for lane in 0..BLOCK {
            let share = (inside[lane] - left[lane]) / (right[lane] - left[lane]);
            values[lane] = share.mul_add(high[lane] - low[lane], low[lane]);
        }
        finite
    }
}

fn place_block(axes: &[Axis], block: &mut [Column]) -> bool {
    vectorized(
        #[inline(always)]
        || {
            let mut finite = true;
            for (axis, column) in axes.iter().zip(block) {
                finite &= axis.place(column);
            }
            finite
        },
    )
}

/// Writes the places of finite features, row by row.
pub fn places(axes: &[Axis], features: &Array, found: &mut [f64], runtime: &Runtime) -> Result<()> {
    fill_rows(features, found, axes.len(), runtime, || {
        |block: &mut [Column], places: &mut [Column]| {
            place_block(axes, block);
            places.copy_from_slice(block);
        }
    })
}

/// `exp(x)` for `x ≤ 0`. No two system libraries agree on its last bit, so we bring our own.
#[inline(always)]
fn exp(mut x: Column) -> Column {
    let (mut series, mut scales) = (Column([1.0; BLOCK]), Column::default());
    for lane in 0..BLOCK {
        let bounded = x[lane].max(-700.0);
        let halvings = -bounded.mul_add(LOG2_E, 0.5).floor();
        x[lane] = halvings.mul_add(LN_2, bounded);
        scales[lane] = f64::from_bits(1023u64.wrapping_sub(whole(halvings)) << 52);
    }
    for power in (1..DEGREE + 1).rev() {
        let inverse = 1.0 / power as f64;
        for lane in 0..BLOCK {
            series[lane] = series[lane].mul_add(x[lane] * inverse, 1.0);
        }
    }
    for lane in 0..BLOCK {
        series[lane] *= scales[lane];
    }
    series
}

/// Scores as an average over processes: `Σ_p softmax(log_yields)_p means_p`.
pub struct FeatureMap {
    pub axes: Vec<Axis>,
    /// One function for each process.
    pub log_yields: Splines,
    /// For each process in turn, one function for each score.
    pub means: Splines,
}

/// What one task needs to map blocks.
struct Mapper<'a> {
    map: &'a FeatureMap,
    corners: [Vec<Corner>; 2],
    log_yields: Vec<Column>,
    means: Vec<Column>,
}

impl Mapper<'_> {
    /// Overwrites the features, and says whether all were finite.
    fn score(&mut self, features: &mut [Column], scores: &mut [Column]) -> bool {
        let Self {
            map,
            corners,
            log_yields,
            means,
        } = self;
        let finite = place_block(&map.axes, features);
        map.log_yields.at(features, &mut corners[0], log_yields);
        map.means.at(features, &mut corners[1], means);
        vectorized(
            #[inline(always)]
            || average(log_yields, means, scores),
        );
        finite
    }
}

#[inline(always)]
fn average(log_yields: &[Column], means: &[Column], scores: &mut [Column]) {
    let (mut largest, mut total) = (log_yields[0], Column::default());
    for log_yield in log_yields {
        for lane in 0..BLOCK {
            largest[lane] = largest[lane].max(log_yield[lane]);
        }
    }
    scores.fill(Column::default());
    for (log_yield, means) in log_yields.iter().zip(means.chunks_exact(scores.len())) {
        let share = exp(Column::from_fn(|lane| log_yield[lane] - largest[lane]));
        for lane in 0..BLOCK {
            total[lane] += share[lane];
        }
        for (score, mean) in scores.iter_mut().zip(means) {
            for lane in 0..BLOCK {
                score[lane] = share[lane].mul_add(mean[lane], score[lane]);
            }
        }
    }
    for score in scores {
        for lane in 0..BLOCK {
            score[lane] /= total[lane];
        }
    }
}

impl FeatureMap {
    pub fn n_scores(&self) -> usize {
        self.means.width() / self.log_yields.width()
    }

    fn mapper(&self) -> Mapper<'_> {
        Mapper {
            map: self,
            corners: Default::default(),
            log_yields: Column::zeros(self.log_yields.width()),
            means: Column::zeros(self.means.width()),
        }
    }

    /// Writes the scores of finite features, row by row.
    pub fn scores(&self, features: &Array, found: &mut [f64], runtime: &Runtime) -> Result<()> {
        fill_rows(features, found, self.n_scores(), runtime, || {
            let mut mapper = self.mapper();
            move |block: &mut [Column], scores: &mut [Column]| {
                mapper.score(block, scores);
            }
        })
    }

    /// Writes the first largest of `forms` at every row's scores. It refuses rows that are not
    /// finite.
    pub fn predict<L: From<Label> + Send>(
        &self,
        forms: &Affine,
        features: &Array,
        labels: &mut [L],
        runtime: &Runtime,
    ) -> Result<()> {
        let forms = Forms::new(forms);
        let chunks = labels.par_chunks_mut(CHUNK).enumerate();
        let finite = runtime.map(chunks, |(chunk, labels)| {
            let (mut mapper, mut finite) = (self.mapper(), true);
            let mut block = Column::zeros(self.axes.len());
            let mut scores = Column::zeros(self.n_scores());
            let (mut found, mut scratch) = ([0; BLOCK], vec![Single::default(); scores.len()]);
            for (index, labels) in labels.chunks_mut(BLOCK).enumerate() {
                let first = chunk * CHUNK + index * BLOCK;
                features.load(first..first + labels.len(), &mut block);
                finite &= mapper.score(&mut block, &mut scores);
                finite &= forms.best(&scores, &mut scratch, &mut found);
                for (label, found) in labels.iter_mut().zip(found) {
                    *label = found.into();
                }
            }
            finite
        })?;
        require!(
            finite.iter().all(|&finite| finite),
            "features has a value that is not finite, or the rule overflows; fix or remove that row"
        );
        Ok(())
    }
}
