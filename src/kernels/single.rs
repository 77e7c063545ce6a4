//! Blocks in single precision, which halves the work wherever a bound can vouch for the answer.

use std::ops::{Deref, DerefMut};

use pulp::Simd;
use rayon::prelude::*;

use super::{BLOCK, Column};
use crate::error::Result;
use crate::linalg::{Matrix, dot};
use crate::memory::with_capacity;
use crate::runtime::CHUNK;

/// One column of a block.
#[derive(Clone, Copy, Default)]
#[repr(C, align(64))]
pub struct Single(pub [f32; BLOCK]);

impl Single {
    /// Zeros, whose pages each thread touches first for its own share.
    pub fn zeros(count: usize) -> Result<Vec<Self>> {
        if count < CHUNK {
            return Ok(vec![Self::default(); count]);
        }
        let mut zeros = with_capacity(count)?;
        zeros.par_extend(rayon::iter::repeat_n(Self::default(), count).with_min_len(CHUNK));
        Ok(zeros)
    }

    #[inline(always)]
    pub(super) fn vectors<S: Simd>(&mut self) -> &mut [S::f32s] {
        &mut S::as_mut_simd_f32s(&mut self.0).0[..BLOCK / S::F32_LANES]
    }

    #[inline(always)]
    pub(super) fn pairs<S: Simd>(&mut self) -> &mut [Pair<S>] {
        self.vectors::<S>().as_chunks_mut().0
    }

    #[inline(always)]
    pub fn round(&mut self, column: &Column) {
        // Opaque, so that a loop over columns is not run across them, by gathers.
        let values = std::hint::black_box(column).0;
        for lane in 0..BLOCK {
            self[lane] = values[lane] as f32;
        }
    }
}

impl Deref for Single {
    type Target = [f32; BLOCK];

    #[inline(always)]
    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl DerefMut for Single {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.0
    }
}

/// Each row's squared length.
#[inline(always)]
pub(super) fn squared_lengths<S: Simd>(simd: S, columns: &mut [Single]) -> Single {
    let mut sums = Single::default();
    for column in columns {
        for (sum, &mut value) in sums.vectors::<S>().iter_mut().zip(column.vectors::<S>()) {
            *sum = simd.mul_add_f32s(value, value, *sum);
        }
    }
    sums
}

/// Two vectors of rows and `WAYS` cells keep the multipliers busy, and still fit the registers.
pub(super) type Pair<S> = [<S as Simd>::f32s; 2];
const WAYS: usize = 4;

/// A point or slope for each cell, in single precision.
pub(super) struct Panel {
    /// `WAYS` cells side by side: their numbers, first terms and notes, then their coordinates.
    entries: Vec<[f32; WAYS]>,
    /// The length of the longest point.
    pub longest: f32,
}

/// For each row: its largest form, the next, and the number of the first.
#[derive(Default)]
pub(super) struct Leaders {
    pub best: Single,
    pub second: Single,
    pub winner: Single,
}

impl Panel {
    /// `header` gives the first term of a cell's sums, and a note that is handed on with them.
    pub fn new(points: &Matrix, header: impl Fn(usize) -> [f64; 2]) -> Self {
        let width = points.width() + 3;
        let mut entries = vec![[-1.0; WAYS]; points.height().div_ceil(WAYS) * width];
        for (cell, point) in points.rows().enumerate() {
            let ([first, note], group) = (header(cell), &mut entries[cell / WAYS * width..]);
            for (entry, &value) in group
                .iter_mut()
                .zip([cell as f64, first, note].iter().chain(point))
            {
                entry[cell % WAYS] = value as f32;
            }
        }
        let longest = points
            .rows()
            .map(|point| dot(point, point))
            .fold(1e-30, f64::max);
        Self {
            entries,
            longest: longest.sqrt() as f32,
        }
    }

    /// Sums `term(sum, coordinate, value)` over the columns, for one pair of vectors of rows and
    /// each cell in turn. `visit` gets the vector's place in the pair, and the cell's number, note
    /// and sum.
    #[inline(always)]
    pub fn sweep<S: Simd>(
        &self,
        simd: S,
        rows: &[Single],
        pair: usize,
        term: impl Fn(S::f32s, S::f32s, S::f32s) -> S::f32s,
        mut visit: impl FnMut(usize, S::f32s, S::f32s, S::f32s),
    ) {
        let mut rest = &self.entries[..];
        while let Some(([numbers, firsts, notes], later)) = rest.split_first_chunk() {
            let mut sums = [[simd.splat_f32s(0.0); 2]; WAYS];
            for way in 0..WAYS {
                sums[way] = [simd.splat_f32s(firsts[way]); 2];
            }
            for (coordinates, column) in later.iter().zip(rows) {
                let values: Pair<S> = S::as_simd_f32s(&column.0).0.as_chunks().0[pair];
                for way in 0..WAYS {
                    let coordinate = simd.splat_f32s(coordinates[way]);
                    for part in 0..2 {
                        sums[way][part] = term(sums[way][part], coordinate, values[part]);
                    }
                }
            }
            for way in 0..WAYS {
                if numbers[way] >= 0.0 {
                    let (number, note) =
                        (simd.splat_f32s(numbers[way]), simd.splat_f32s(notes[way]));
                    visit(0, number, note, sums[way][0]);
                    visit(1, number, note, sums[way][1]);
                }
            }
            rest = &later[rows.len()..];
        }
    }

    /// With the points as the slopes of affine forms, and the first terms as their offsets.
    #[inline(always)]
    pub fn leaders<S: Simd>(&self, simd: S, rows: &[Single]) -> Leaders {
        let mut leaders = Leaders::default();
        for pair in 0..BLOCK / S::F32_LANES / 2 {
            let [mut best, mut second] = [[simd.splat_f32s(f32::MIN); 2]; 2];
            let mut winner = [simd.splat_f32s(0.0); 2];
            self.sweep(
                simd,
                rows,
                pair,
                #[inline(always)]
                |sum, slope, value| simd.mul_add_f32s(slope, value, sum),
                #[inline(always)]
                |part, number, _, sum| {
                    let better = simd.greater_than_f32s(sum, best[part]);
                    winner[part] = simd.select_f32s(better, number, winner[part]);
                    second[part] = simd.max_f32s(second[part], simd.min_f32s(sum, best[part]));
                    best[part] = simd.max_f32s(best[part], sum);
                },
            );
            leaders.best.pairs::<S>()[pair] = best;
            leaders.second.pairs::<S>()[pair] = second;
            leaders.winner.pairs::<S>()[pair] = winner;
        }
        leaders
    }
}
