//! The caller's arrays, read in place.

use std::ops::Range;

use ndarray::ArrayView2;

use crate::kernels::{BLOCK, Column, deinterleave, prefetch};

/// Rows by columns, in any memory order.
#[derive(Clone, Copy)]
pub enum Array<'a> {
    Double(ArrayView2<'a, f64>),
    Single(ArrayView2<'a, f32>),
}

impl Array<'_> {
    pub fn shape(&self) -> (usize, usize) {
        match self {
            Self::Double(view) => view.dim(),
            Self::Single(view) => view.dim(),
        }
    }

    #[inline(always)]
    pub fn get(&self, row: usize, column: usize) -> f64 {
        match self {
            Self::Double(view) => view[(row, column)],
            Self::Single(view) => view[(row, column)].into(),
        }
    }

    /// Copies one to `BLOCK` rows into a block. Spare lanes repeat the first row.
    pub fn load(&self, rows: Range<usize>, block: &mut [Column]) {
        fn copy<T: Copy + Into<f64>>(
            view: &ArrayView2<T>,
            rows: Range<usize>,
            block: &mut [Column],
        ) {
            assert!(!rows.is_empty() && rows.end <= view.nrows());
            // Each column asks for its share of the block after next, in either memory order.
            let (by_row, by_column) = (view.strides()[0], view.strides()[1]);
            let ahead = view
                .as_ptr()
                .wrapping_offset((rows.start + 2 * BLOCK) as isize * by_row);
            let share = if by_column == 1 {
                BLOCK as isize
            } else {
                by_column
            };
            // Shuffles pay only while a row is shorter than a vector.
            let width = view.ncols();
            let short = width <= 8 && width * size_of::<T>() < 64;
            if let Some(all) = view.as_slice().filter(|_| short && rows.len() == BLOCK) {
                prefetch(ahead, BLOCK * width * size_of::<T>());
                return deinterleave(&all[rows.start * width..], &mut block[..width]);
            }
            for (axis, column) in block[..width].iter_mut().enumerate() {
                prefetch(
                    ahead.wrapping_offset(axis as isize * share),
                    BLOCK * size_of::<T>(),
                );
                // SAFETY: the lane is within `rows`, which is within the view, as is the axis.
                let read = |lane: usize| unsafe { (*view.uget((rows.start + lane, axis))).into() };
                *column = if rows.len() == BLOCK {
                    Column::from_fn(read)
                } else {
                    Column::from_fn(|lane| read(if lane < rows.len() { lane } else { 0 }))
                };
            }
        }
        match self {
            Self::Double(view) => copy(view, rows, block),
            Self::Single(view) => copy(view, rows, block),
        }
    }
}

/// Finite scores with what goes with their rows. All parts have the same number of rows.
#[derive(Clone, Copy)]
pub struct Sample<'a> {
    pub scores: Array<'a>,
    pub weights: Option<&'a [f64]>,
    pub derivatives: Option<Array<'a>>,
    pub background: Option<&'a [bool]>,
    /// Rows with the same key are not independent.
    pub groups: Option<&'a [u64]>,
    /// Each row's `Σ w²`, where rows are the bins of a histogram.
    pub variances: Option<&'a [f64]>,
}

impl<'a> Sample<'a> {
    pub fn plain(scores: Array<'a>, weights: Option<&'a [f64]>) -> Self {
        Self {
            scores,
            weights,
            derivatives: None,
            background: None,
            groups: None,
            variances: None,
        }
    }

    /// The same sample for a shorter time, so that it can be joined with other parts.
    pub fn reborrow<'b>(self) -> Sample<'b>
    where
        'a: 'b,
    {
        let shorter = |array: Array<'a>| match array {
            Array::Double(view) => Array::Double(view.reborrow()),
            Array::Single(view) => Array::Single(view.reborrow()),
        };
        Sample {
            scores: shorter(self.scores),
            derivatives: self.derivatives.map(shorter),
            weights: self.weights,
            background: self.background,
            groups: self.groups,
            variances: self.variances,
        }
    }

    pub fn rows(&self) -> usize {
        self.scores.shape().0
    }

    pub fn width(&self) -> usize {
        self.scores.shape().1
    }

    #[inline(always)]
    pub fn weight(&self, row: usize) -> f64 {
        self.weights.map_or(1.0, |weights| weights[row])
    }

    /// The weights of a block's rows. Spare lanes weigh nothing.
    #[inline(always)]
    pub fn load_weights(&self, rows: Range<usize>) -> Column {
        let mut column = Column::default();
        match self.weights {
            Some(weights) => column[..rows.len()].copy_from_slice(&weights[rows]),
            None => column[..rows.len()].fill(1.0),
        }
        column
    }
}
