//! The largest of some affine forms, in single precision wherever that settles it.

use pulp::{Simd, WithSimd};

use super::single::{Leaders, Panel, Single, squared_lengths};
use super::{BLOCK, Column, LEVEL, Label, best_form};
use crate::linalg::Affine;

pub struct Forms<'a> {
    exact: &'a Affine,
    single: Panel,
    /// Rounding moves the gap between two forms by less than `per_length·|y| + fixed`.
    per_length: f32,
    fixed: f32,
}

impl<'a> Forms<'a> {
    pub fn new(exact: &'a Affine) -> Self {
        let Affine { matrix, offset } = exact;
        let single = Panel::new(matrix, |cell| [offset[cell], 0.0]);
        let rounding = (matrix.width() + 4) as f32 * f32::EPSILON;
        let steepest = single.longest;
        let highest = offset
            .iter()
            .map(|offset| offset.abs())
            .fold(1e-15, f64::max) as f32;
        Self {
            exact,
            single,
            per_length: rounding * steepest,
            fixed: rounding * (highest + 1e-15 * steepest),
        }
    }

    /// Just what `best_form` gives. `scratch` has a column for each of `rows`.
    pub fn best(
        &self,
        rows: &[Column],
        scratch: &mut [Single],
        labels: &mut [Label; BLOCK],
    ) -> bool {
        LEVEL.1.dispatch(ClearBest {
            forms: self,
            rows,
            scratch,
            labels,
        }) || best_form(self.exact, rows, labels)
    }
}

/// Says whether every row's best form leads by more than rounding.
struct ClearBest<'a> {
    forms: &'a Forms<'a>,
    rows: &'a [Column],
    scratch: &'a mut [Single],
    labels: &'a mut [Label; BLOCK],
}

impl WithSimd for ClearBest<'_> {
    type Output = bool;

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> bool {
        let Self {
            forms,
            rows,
            scratch,
            labels,
        } = self;
        for (single, column) in scratch.iter_mut().zip(rows) {
            single.round(column);
        }
        let Leaders {
            mut best,
            mut second,
            winner,
        } = forms.single.leaders(simd, scratch);
        let mut doubts = squared_lengths(simd, scratch);
        for (part, doubt) in doubts.vectors::<S>().iter_mut().enumerate() {
            let (per_length, fixed) = (
                simd.splat_f32s(forms.per_length),
                simd.splat_f32s(forms.fixed),
            );
            let rounding = simd.mul_add_f32s(per_length, simd.sqrt_f32s(*doubt), fixed);
            let lead = simd.sub_f32s(best.vectors::<S>()[part], second.vectors::<S>()[part]);
            // Below this, no sum can have overflowed.
            let in_range = simd.less_than_f32s(rounding, simd.splat_f32s(1e30));
            let clear = simd.and_m32s(simd.greater_than_f32s(lead, rounding), in_range);
            *doubt = simd.select_f32s(clear, simd.splat_f32s(0.0), simd.splat_f32s(1.0));
        }
        let mut any_doubt = 0;
        for lane in 0..BLOCK {
            // A whole number added to 2²³ lands in the low bits.
            labels[lane] = (winner[lane] + 8_388_608.0).to_bits() as Label;
            any_doubt |= doubts[lane].to_bits();
        }
        any_doubt == 0
    }
}
