//! From the features of events to their scores, and to their bins.
//!
//! The C++ header repeats every operation here in the same order, so that its bits agree.

pub mod splines;

use rayon::prelude::*;

use crate::error::Result;
use crate::kernels::{BLOCK, Column, Corner, Forms, Label, Single, softmax_average, widest};
use crate::linalg::Affine;
use crate::require;
use crate::runtime::{CHUNK, Runtime};
use crate::table::Array;
use splines::{Splines, fill_rows};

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
    widest(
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
        softmax_average(log_yields, means, scores);
        finite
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
