//! Blocks in single precision, which halves the work wherever a bound can vouch for the answer.

use std::ops::{Deref, DerefMut};

use pulp::Simd;

use super::{BLOCK, Column};
use crate::linalg::{Matrix, dot};

/// One column of a block.
#[derive(Clone, Copy, Default)]
#[repr(C, align(64))]
pub struct Single(pub [f32; BLOCK]);

impl Single {
    #[inline(always)]
    pub(super) fn vectors<S: Simd>(&mut self) -> &mut [S::f32s] {
        &mut S::as_mut_simd_f32s(&mut self.0).0[..BLOCK / S::F32_LANES]
    }

    #[inline(always)]
    pub(super) fn round(&mut self, column: &Column) {
        // Reading it all first tells the compiler that the two do not overlap.
        let values = column.0;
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

/// Affine forms in single precision.
pub(super) struct SingleForms {
    /// Each form's number, offset and slope, two forms side by side: one alone would leave the
    /// multipliers waiting on their own results.
    pairs: Vec<[f32; 2]>,
    /// The length of the longest slope.
    pub steepest: f32,
}

/// For each row: its largest form, the next, and the number of the first.
pub(super) struct Leaders {
    pub best: Single,
    pub second: Single,
    pub winner: Single,
}

impl SingleForms {
    pub fn new(slopes: &Matrix, offset: impl Fn(usize) -> f64) -> Self {
        let entry = |form: usize, place: usize| match (form < slopes.height(), place) {
            (_, 0) => form as f32,
            (true, 1) => offset(form) as f32,
            (true, _) => slopes[form][place - 2] as f32,
            (false, 1) => f32::NEG_INFINITY,
            (false, _) => 0.0,
        };
        let mut pairs = Vec::with_capacity(slopes.height().div_ceil(2) * (slopes.width() + 2));
        for form in (0..slopes.height()).step_by(2) {
            pairs.extend(
                (0..slopes.width() + 2).map(|place| [entry(form, place), entry(form + 1, place)]),
            );
        }
        let steepest = slopes
            .rows()
            .map(|slope| dot(slope, slope))
            .fold(1e-30, f64::max)
            .sqrt() as f32;
        Self { pairs, steepest }
    }

    #[inline(always)]
    pub fn leaders<S: Simd>(&self, simd: S, rows: &mut [Single]) -> Leaders {
        let ([mut best, mut second], mut winner) =
            ([Single([f32::MIN; BLOCK]); 2], Single::default());
        for pair in self.pairs.chunks_exact(rows.len() + 2) {
            let mut sums = [Single([pair[1][0]; BLOCK]), Single([pair[1][1]; BLOCK])];
            for (slopes, column) in pair[2..].iter().zip(rows.iter_mut()) {
                for (sums, &slope) in sums.iter_mut().zip(slopes) {
                    for (sum, &mut value) in
                        sums.vectors::<S>().iter_mut().zip(column.vectors::<S>())
                    {
                        *sum = simd.mul_add_f32s(simd.splat_f32s(slope), value, *sum);
                    }
                }
            }
            let (best, second, winner) = (
                best.vectors::<S>(),
                second.vectors::<S>(),
                winner.vectors::<S>(),
            );
            for part in 0..BLOCK / S::F32_LANES {
                for (sums, number) in sums.iter_mut().zip(pair[0]) {
                    let sum = sums.vectors::<S>()[part];
                    let better = simd.greater_than_f32s(sum, best[part]);
                    winner[part] = simd.select_f32s(better, simd.splat_f32s(number), winner[part]);
                    second[part] = simd.max_f32s(second[part], simd.min_f32s(sum, best[part]));
                    best[part] = simd.max_f32s(best[part], sum);
                }
            }
        }
        Leaders {
            best,
            second,
            winner,
        }
    }
}
