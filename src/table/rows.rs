//! Weighted rows in the layout that the kernels read.

use std::ops::Range;

use rayon::prelude::*;

use crate::error::Result;
use crate::kernels::{BLOCK, Column, Label, prefetch};
use crate::memory::with_capacity;
use crate::runtime::{CHUNK, Runtime, pieces};

/// Each block holds `dimension` columns and then the weights. Spare lanes weigh nothing.
#[derive(Clone, Debug)]
pub struct Rows {
    dimension: usize,
    len: usize,
    columns: Vec<Column>,
}

impl Rows {
    pub fn new(dimension: usize) -> Self {
        Self {
            dimension,
            len: 0,
            columns: vec![],
        }
    }

    /// Builds `len` rows in parallel. `fill` writes the blocks of a range of them.
    pub fn build(
        dimension: usize,
        len: usize,
        runtime: &Runtime,
        fill: impl Fn(Range<usize>, &mut [Column]) + Sync,
    ) -> Result<Self> {
        let (width, per_chunk) = (dimension + 1, CHUNK / BLOCK * (dimension + 1));
        let count = len.div_ceil(BLOCK) * width;
        let mut columns = with_capacity(count)?;
        // Each thread touches its own pages first, and fills them while they are in its cache.
        let chunks = columns.spare_capacity_mut()[..count].par_chunks_mut(per_chunk);
        runtime.map(chunks.enumerate(), |(chunk, blocks)| {
            blocks.fill(std::mem::MaybeUninit::new(Column::default()));
            // SAFETY: every column has just been written.
            let blocks = unsafe { &mut *(std::ptr::from_mut(blocks) as *mut [Column]) };
            fill(chunk * CHUNK..len.min((chunk + 1) * CHUNK), blocks);
        })?;
        // SAFETY: `map` succeeds only after every chunk has run.
        unsafe { columns.set_len(count) };
        Ok(Self {
            dimension,
            len,
            columns,
        })
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn dimension(&self) -> usize {
        self.dimension
    }

    pub fn push(&mut self, point: &[f64], weight: f64) {
        if self.len.is_multiple_of(BLOCK) {
            self.columns.extend(Column::zeros(self.dimension + 1));
        }
        let block = self
            .columns
            .iter_mut()
            .skip(self.len / BLOCK * (self.dimension + 1));
        for (column, &value) in block.zip(point.iter().chain([&weight])) {
            column[self.len % BLOCK] = value;
        }
        self.len += 1;
    }

    #[inline(always)]
    fn block_of(&self, row: usize) -> &[Column] {
        &self.columns[row / BLOCK * (self.dimension + 1)..][..=self.dimension]
    }

    /// The blocks of a range that starts on a block: their rows, columns and weights.
    #[inline(always)]
    pub fn blocks(
        &self,
        rows: Range<usize>,
    ) -> impl Iterator<Item = (Range<usize>, &[Column], &Column)> {
        pieces(rows, BLOCK).map(|rows| {
            let block = self.block_of(rows.start);
            prefetch(
                block.as_ptr().wrapping_add(2 * block.len()),
                size_of_val(block),
            );
            let (columns, weights) = block.split_at(self.dimension);
            (rows, columns, &weights[0])
        })
    }

    #[inline(always)]
    pub fn weight(&self, row: usize) -> f64 {
        self.block_of(row)[self.dimension][row % BLOCK]
    }

    pub fn entry_mut(&mut self, row: usize, axis: usize) -> &mut f64 {
        &mut self.columns[row / BLOCK * (self.dimension + 1) + axis][row % BLOCK]
    }

    #[inline(always)]
    pub fn point(&self, row: usize) -> impl Iterator<Item = f64> {
        self.block_of(row)[..self.dimension]
            .iter()
            .map(move |column| column[row % BLOCK])
    }

    /// Copies a row into `point` and returns its weight.
    #[inline(always)]
    pub fn read(&self, row: usize, point: &mut [f64]) -> f64 {
        let block = self.block_of(row);
        point
            .iter_mut()
            .zip(block)
            .for_each(|(value, column)| *value = column[row % BLOCK]);
        block[self.dimension][row % BLOCK]
    }

    /// The same rows, moved so that their mean is zero.
    pub fn centred(mut self) -> Self {
        let width = self.dimension + 1;
        let total = |columns: &[Column], term: &dyn Fn(&[Column]) -> Column| -> f64 {
            columns
                .chunks_exact(width)
                .map(|block| term(block).total())
                .sum()
        };
        let mass = total(&self.columns, &|block| block[width - 1]);
        for axis in 0..self.dimension {
            let mean = total(&self.columns, &|block| {
                Column::from_fn(|lane| block[axis][lane] * block[width - 1][lane])
            }) / mass;
            for block in self.columns.chunks_exact_mut(width) {
                block[axis].iter_mut().for_each(|value| *value -= mean);
            }
        }
        self
    }

    /// Runs `work` on a copy of some rows and their labels, and takes the labels back.
    pub fn with_some(
        &self,
        picked: &[u32],
        labels: &mut [Label],
        runtime: &Runtime,
        work: impl FnOnce(&Self, &mut [Label]) -> Result<()>,
    ) -> Result<()> {
        if picked.is_empty() {
            return Ok(());
        }
        let some = self.gather(picked, |place| self.weight(picked[place] as usize), runtime)?;
        let mut theirs: Vec<Label> = picked
            .par_iter()
            .with_min_len(CHUNK)
            .map(|&row| labels[row as usize])
            .collect();
        work(&some, &mut theirs)?;
        for (&row, label) in picked.iter().zip(theirs) {
            labels[row as usize] = label;
        }
        Ok(())
    }

    /// Copies some rows, each with a weight of the caller's choice.
    pub fn gather(
        &self,
        picked: &[u32],
        weight: impl Fn(usize) -> f64 + Sync,
        runtime: &Runtime,
    ) -> Result<Self> {
        Self::build(self.dimension, picked.len(), runtime, |places, blocks| {
            for (places, block) in
                pieces(places, BLOCK).zip(blocks.chunks_exact_mut(self.dimension + 1))
            {
                let (columns, weights) = block.split_at_mut(self.dimension);
                for (lane, place) in places.enumerate() {
                    let row = picked[place] as usize;
                    if let Some(&later) = picked.get(place + BLOCK) {
                        for column in self.block_of(later as usize) {
                            prefetch(&column[later as usize % BLOCK], 1);
                        }
                    }
                    for (column, source) in columns.iter_mut().zip(self.block_of(row)) {
                        column[lane % BLOCK] = source[row % BLOCK];
                    }
                    weights[0][lane % BLOCK] = weight(place);
                }
            }
        })
    }
}
