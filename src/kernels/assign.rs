//! The largest of some affine forms, for every row of a block.

use pulp::{Simd, WithSimd};

use super::{BLOCK, Column, LEVEL, Label};
use crate::linalg::Affine;

/// Vectors in flight: enough to hide latency, few enough to stay in registers.
const GROUP: usize = 4;

#[inline(always)]
fn load<S: Simd>(column: &Column, group: usize) -> [S::f64s; GROUP] {
    S::as_simd_f64s(&column.0).0.as_chunks().0[group]
}

#[inline(always)]
fn store<S: Simd>(column: &mut Column, group: usize, values: [S::f64s; GROUP]) {
    S::as_mut_simd_f64s(&mut column.0).0.as_chunks_mut().0[group] = values;
}

#[inline(always)]
fn write_labels(cells: &Column, labels: &mut [Label; BLOCK]) {
    for lane in 0..BLOCK {
        labels[lane] = cells[lane].to_bits() as Label;
    }
}

/// A cell's number in the low bits of a float, so that it can be selected beside its distance.
#[inline(always)]
fn tag(cell: usize) -> f64 {
    f64::from_bits(1f64.to_bits() | cell as u64)
}

pub(super) struct BestForm<'a> {
    pub forms: &'a Affine,
    pub rows: &'a [Column],
    pub labels: &'a mut [Label; BLOCK],
}

impl WithSimd for BestForm<'_> {
    type Output = bool;

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> bool {
        let (mut cells, mut values) = (Column::default(), Column::default());
        let slopes = self
            .forms
            .matrix
            .entries()
            .chunks_exact(self.forms.matrix.width());
        for group in 0..BLOCK / (GROUP * S::F64_LANES) {
            let mut best = [simd.splat_f64s(f64::NEG_INFINITY); GROUP];
            let mut winner = [simd.splat_f64s(tag(0)); GROUP];
            for (cell, (slope, &offset)) in slopes.clone().zip(&self.forms.offset).enumerate() {
                let mut sum = [simd.splat_f64s(offset); GROUP];
                for (&factor, column) in slope.iter().zip(self.rows) {
                    let (factor, column) = (simd.splat_f64s(factor), load::<S>(column, group));
                    for part in 0..GROUP {
                        sum[part] = simd.mul_add_f64s(factor, column[part], sum[part]);
                    }
                }
                let cell = simd.splat_f64s(tag(cell));
                for part in 0..GROUP {
                    let better = simd.greater_than_f64s(sum[part], best[part]);
                    winner[part] = simd.select_f64s(better, cell, winner[part]);
                    best[part] = simd.max_f64s(sum[part], best[part]);
                }
            }
            store::<S>(&mut cells, group, winner);
            store::<S>(&mut values, group, best);
        }
        write_labels(&cells, self.labels);
        values
            .iter()
            .fold(true, |finite, value| finite & value.is_finite())
    }
}

/// Labels each row with the first of the largest affine forms. False if one was not finite.
pub fn best_form(forms: &Affine, rows: &[Column], labels: &mut [Label; BLOCK]) -> bool {
    LEVEL.1.dispatch(BestForm {
        forms,
        rows,
        labels,
    })
}
