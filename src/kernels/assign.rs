//! Comparing every row of a block with every cell.

use pulp::{Simd, WithSimd};

use super::{BLOCK, Column, LEVEL, Label};
use crate::matrix::{Affine, Matrix};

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

/// The cells as the screen sees them, in coordinates where the criterion's metric is Euclidean.
pub struct Targets {
    pub centres: Matrix,
    pub inverse_masses: Vec<f64>,
}

pub(super) struct Screen<'a> {
    pub targets: &'a Targets,
    pub rows: &'a [Column],
    pub weights: &'a Column,
    pub labels: &'a [Label; BLOCK],
    pub rivals: &'a mut [Label; BLOCK],
    pub margins: &'a mut [f32; BLOCK],
}

impl WithSimd for Screen<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Targets {
            centres,
            inverse_masses,
        } = self.targets;
        let width = centres.width();
        let last = inverse_masses.len() - 1;
        let (entries, inverse_masses) = (centres.entries(), &inverse_masses[..=last]);
        let (mut stay, mut share) = (Column::default(), Column::default());
        let own: [usize; BLOCK] =
            std::array::from_fn(|lane| usize::from(self.labels[lane]).min(last));
        assert!(centres.height() > last && self.rows.len() == width);
        for (axis, column) in self.rows.iter().enumerate() {
            for lane in 0..BLOCK {
                // SAFETY: the cell is at most `last` and the axis below `width`, as asserted.
                let offset =
                    column[lane] - unsafe { entries.get_unchecked(own[lane] * width + axis) };
                stay[lane] = offset.mul_add(offset, stay[lane]);
            }
        }
        for lane in 0..BLOCK {
            share[lane] = inverse_masses[own[lane]];
        }
        let (mut discount, mut tags) = (Column::default(), Column::default());
        for lane in 0..BLOCK {
            let rest = 1.0 - self.weights[lane] * share[lane];
            stay[lane] = if rest > super::DOMINANT {
                stay[lane] / rest
            } else {
                0.0
            };
            discount[lane] = -stay[lane] * self.weights[lane];
            tags[lane] = tag(own[lane]);
        }

        let (mut cells, mut leave) = (Column::default(), Column::default());
        let infinity = simd.splat_f64s(f64::INFINITY);
        for group in 0..BLOCK / (GROUP * S::F64_LANES) {
            let mut best = [infinity; GROUP];
            let mut winner = load::<S>(&tags, group);
            for (cell, (centre, &inverse_mass)) in
                entries.chunks_exact(width).zip(inverse_masses).enumerate()
            {
                let (cell, inverse_mass) =
                    (simd.splat_f64s(tag(cell)), simd.splat_f64s(inverse_mass));
                let (mut sum, tags) = (load::<S>(&discount, group), load::<S>(&tags, group));
                for part in 0..GROUP {
                    let start = simd.mul_f64s(sum[part], inverse_mass);
                    sum[part] =
                        simd.select_f64s(simd.equal_f64s(tags[part], cell), infinity, start);
                }
                for (&centre, column) in centre.iter().zip(self.rows) {
                    let (centre, column) = (simd.splat_f64s(centre), load::<S>(column, group));
                    for part in 0..GROUP {
                        let offset = simd.sub_f64s(centre, column[part]);
                        sum[part] = simd.mul_add_f64s(offset, offset, sum[part]);
                    }
                }
                for part in 0..GROUP {
                    let better = simd.less_than_f64s(sum[part], best[part]);
                    winner[part] = simd.select_f64s(better, cell, winner[part]);
                    best[part] = simd.min_f64s(sum[part], best[part]);
                }
            }
            store::<S>(&mut cells, group, winner);
            store::<S>(&mut leave, group, best);
        }
        write_labels(&cells, self.rivals);
        for lane in 0..BLOCK {
            let margin = (leave[lane] - stay[lane]) / (stay[lane] + f64::MIN_POSITIVE);
            self.margins[lane] = margin as f32;
        }
    }
}

/// Finds each row's best other cell and its relative margin against moving there.
///
/// The criterion is concave, so a move can gain only if `α d_a > β d_b`. With `t = α d_a / w` that
/// reads `d_b − t w / W_b < t`, and the margin is negative just then. A row that holds all but
/// `DOMINANT` of its cell's weight gets no negative margin.
pub fn screen(
    targets: &Targets,
    rows: &[Column],
    weights: &Column,
    labels: &[Label; BLOCK],
    rivals: &mut [Label; BLOCK],
    margins: &mut [f32; BLOCK],
) {
    LEVEL.1.dispatch(Screen {
        targets,
        rows,
        weights,
        labels,
        rivals,
        margins,
    });
}

/// One bit for each margin below `limit`.
#[inline(always)]
pub fn below(margins: &[f32; BLOCK], limit: f32) -> u32 {
    let flags = margins.map(|margin| u8::from(margin < limit));
    // The product gathers the low bit of each of eight bytes in its top byte.
    let gather = |bytes: &[u8; 8]| {
        (u64::from_le_bytes(*bytes).wrapping_mul(0x0102_0408_1020_4080) >> 56) as u32
    };
    flags
        .as_chunks()
        .0
        .iter()
        .rev()
        .fold(0, |bits, bytes| bits << 8 | gather(bytes))
}
