//! The largest of some affine forms, where each row's present cell has a handicap.

use pulp::{Simd, WithSimd};

use super::single::{Panel, Single};
use super::{BLOCK, LEVEL};
use crate::linalg::Affine;

/// It rounds freely, so it only serves searches whose outcome is checked.
pub struct RestlessForms(Panel);

impl RestlessForms {
    pub fn new(forms: &Affine, handicaps: &[f64]) -> Self {
        Self(Panel::new(&forms.matrix, |cell| {
            [forms.offset[cell], handicaps[cell]]
        }))
    }

    /// Each row's best cell, and a negative number for each row whose `own` cell is another.
    pub fn best(&self, rows: &[Single], own: &mut Single) -> [Single; 2] {
        LEVEL.1.dispatch(Reassign {
            forms: &self.0,
            rows,
            own,
        })
    }
}

struct Reassign<'a> {
    forms: &'a Panel,
    rows: &'a [Single],
    own: &'a mut Single,
}

impl WithSimd for Reassign<'_> {
    type Output = [Single; 2];

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> Self::Output {
        let [mut winners, mut moved] = [Single::default(); 2];
        for pair in 0..BLOCK / S::F32_LANES / 2 {
            let own = self.own.pairs::<S>()[pair];
            let (mut best, mut winner) = ([simd.splat_f32s(f32::MIN); 2], own);
            self.forms.sweep(
                simd,
                self.rows,
                pair,
                #[inline(always)]
                |sum, slope, value| simd.mul_add_f32s(slope, value, sum),
                #[inline(always)]
                |part, number, handicap, sum| {
                    let home = simd.equal_f32s(own[part], number);
                    let sum = simd.select_f32s(home, simd.sub_f32s(sum, handicap), sum);
                    let better = simd.greater_than_f32s(sum, best[part]);
                    winner[part] = simd.select_f32s(better, number, winner[part]);
                    best[part] = simd.max_f32s(sum, best[part]);
                },
            );
            winners.pairs::<S>()[pair] = winner;
            for part in 0..2 {
                let stays = simd.equal_f32s(own[part], winner[part]);
                moved.pairs::<S>()[pair][part] =
                    simd.select_f32s(stays, simd.splat_f32s(0.0), simd.splat_f32s(-1.0));
            }
        }
        [winners, moved]
    }
}
