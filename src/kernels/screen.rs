//! Which rows of a block could gain by moving.
//!
//! The criterion is concave, so a move from a to b can gain only if `α d_a > β d_b`, where `d` is
//! the squared distance in its gradient, `α = w / (1 − w/W_a)` and `β = w / (1 + w/W_b)`. The
//! distances are taken in single precision, and each margin comes with a bound on that rounding.

use std::ops::{Deref, DerefMut};

use pulp::{Simd, WithSimd};

use super::{BLOCK, Column, DOMINANT, LEVEL, Label};
use crate::matrix::Matrix;

/// One column of a block in single precision.
#[derive(Clone, Copy, Default)]
#[repr(C, align(64))]
pub struct Single(pub [f32; BLOCK]);

impl Single {
    #[inline(always)]
    fn vectors<S: Simd>(&mut self) -> &mut [S::f32s] {
        &mut S::as_mut_simd_f32s(&mut self.0).0[..BLOCK / S::F32_LANES]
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

/// The cells as the screen sees them.
pub struct Targets<'a> {
    metric: &'a Matrix,
    /// For each cell: its number, `1/W`, and its centre.
    cells: Vec<f32>,
}

impl<'a> Targets<'a> {
    /// `metric` is a root of the gradient, lower triangular from its last column, and `centres`
    /// are the cells' means under it.
    pub fn new(metric: &'a Matrix, centres: &Matrix, masses: &[f64]) -> Self {
        let mut cells = Vec::with_capacity(masses.len() * (centres.width() + 2));
        for (cell, centre) in centres.rows().enumerate() {
            cells.extend([cell as f32, masses[cell].recip().min(1e30) as f32]);
            cells.extend(centre.iter().map(|&value| value as f32));
        }
        Self { metric, cells }
    }
}

/// Each row's best other cell, and the range of `β d_b / (α d_a) − 1` for it.
///
/// A row that holds all but about `DOMINANT` of its cell's weight is never `least` below zero.
/// A margin is NaN only when it is far too large for a float.
#[derive(Default)]
pub struct Margins {
    pub least: Single,
    pub most: Single,
    pub rivals: Single,
}

pub(super) struct Screen<'a> {
    pub targets: &'a Targets<'a>,
    pub rows: &'a [Column],
    pub weights: &'a Column,
    pub labels: &'a [Label; BLOCK],
    pub projected: &'a mut [Single],
    pub found: &'a mut Margins,
}

impl WithSimd for Screen<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Self {
            targets,
            rows,
            weights,
            labels,
            projected,
            found,
        } = self;
        let skipped = rows.len() - projected.len();
        for (axis, result) in projected.iter_mut().enumerate() {
            let mut sum = Column::default();
            for (&factor, column) in targets.metric[axis][..=skipped + axis].iter().zip(rows) {
                let terms = S::as_simd_f64s(&column.0).0;
                for (sum, &term) in S::as_mut_simd_f64s(&mut sum.0).0.iter_mut().zip(terms) {
                    *sum = simd.mul_add_f64s(simd.splat_f64s(factor), term, *sum);
                }
            }
            for lane in 0..BLOCK {
                result[lane] = sum[lane] as f32;
            }
        }
        // The outputs serve as scratch until the end.
        let Margins {
            least: own,
            most: weight,
            rivals,
        } = found;
        for lane in 0..BLOCK {
            own[lane] = labels[lane].into();
        }
        for lane in 0..BLOCK {
            weight[lane] = weights[lane] as f32;
        }
        let (own, weight) = (own.vectors::<S>(), weight.vectors::<S>());

        let [mut stay, mut home_growth] = [Single::default(); 2];
        let (mut leave, mut rival) = (Single([f32::INFINITY; BLOCK]), Single::default());
        let (stay, home_growth) = (stay.vectors::<S>(), home_growth.vectors::<S>());
        let (leave, rival) = (leave.vectors::<S>(), rival.vectors::<S>());
        let (one, infinity) = (simd.splat_f32s(1.0), simd.splat_f32s(f32::INFINITY));
        for cell in targets.cells.chunks_exact(projected.len() + 2) {
            let mut distances = squared_distances(simd, projected, cell[2..].iter().copied());
            let (number, inverse_mass) = (simd.splat_f32s(cell[0]), simd.splat_f32s(cell[1]));
            for (part, &mut distance) in distances.vectors::<S>().iter_mut().enumerate() {
                let home = simd.equal_f32s(own[part], number);
                let growth = simd.mul_add_f32s(weight[part], inverse_mass, one);
                stay[part] = simd.select_f32s(home, distance, stay[part]);
                home_growth[part] = simd.select_f32s(home, growth, home_growth[part]);
                let cost = simd.select_f32s(home, infinity, simd.div_f32s(distance, growth));
                rival[part] =
                    simd.select_f32s(simd.less_than_f32s(cost, leave[part]), number, rival[part]);
                leave[part] = simd.min_f32s(cost, leave[part]);
            }
        }

        // Rounding the coordinates y moves a squared distance d by at most about 2 ε √d |y|.
        let mut lengths = squared_distances(simd, projected, std::iter::repeat(0.0));
        let summing = simd.splat_f32s((projected.len() + 16) as f32 * f32::EPSILON);
        for (part, &mut length) in lengths.vectors::<S>().iter_mut().enumerate() {
            let rest = simd.sub_f32s(simd.splat_f32s(2.0), home_growth[part]);
            let inverse = simd.div_f32s(one, simd.add_f32s(stay[part], simd.splat_f32s(1e-36)));
            let ratio = simd.mul_f32s(leave[part], inverse);
            let reach = simd
                .sqrt_f32s(simd.mul_f32s(simd.add_f32s(length, simd.splat_f32s(1e-22)), inverse));
            let reach = simd.mul_add_f32s(simd.splat_f32s(0.5), ratio, reach);
            let rounding = simd.mul_add_f32s(simd.splat_f32s(6.0 * f32::EPSILON), reach, summing);
            let margin = simd.sub_f32s(simd.mul_f32s(ratio, rest), one);
            let free = simd.greater_than_f32s(rest, simd.splat_f32s(0.5 * DOMINANT as f32));
            own[part] = simd.select_f32s(free, simd.sub_f32s(margin, rounding), infinity);
            weight[part] = simd.add_f32s(margin, rounding);
        }
        rivals.vectors::<S>().copy_from_slice(rival);
    }
}

#[inline(always)]
fn squared_distances<S: Simd>(
    simd: S,
    columns: &mut [Single],
    centre: impl Iterator<Item = f32>,
) -> Single {
    let mut sums = Single::default();
    for (column, centre) in columns.iter_mut().zip(centre) {
        for (sum, &mut value) in sums.vectors::<S>().iter_mut().zip(column.vectors::<S>()) {
            let offset = simd.sub_f32s(simd.splat_f32s(centre), value);
            *sum = simd.mul_add_f32s(offset, offset, *sum);
        }
    }
    sums
}

/// Screens a block. `projected` is scratch space, one column for each row of the metric.
pub fn screen(
    targets: &Targets,
    rows: &[Column],
    weights: &Column,
    labels: &[Label; BLOCK],
    projected: &mut [Single],
    found: &mut Margins,
) {
    LEVEL.1.dispatch(Screen {
        targets,
        rows,
        weights,
        labels,
        projected,
        found,
    });
}

/// One bit for each margin below `limit`.
#[inline(always)]
pub fn below(margins: &[f32; BLOCK], limit: f32) -> u32 {
    let mut flags = [0u8; BLOCK];
    for lane in 0..BLOCK {
        flags[lane] = u8::from(margins[lane] < limit);
    }
    // The product gathers the low bit of each of eight bytes in its top byte.
    let gather = |bytes: &[u8; 8]| {
        (u64::from_le_bytes(*bytes).wrapping_mul(0x0102_0408_1020_4080) >> 56) as u32
    };
    // Opaque, so that the comparisons above stay one vector loop.
    let words = std::hint::black_box(&flags).as_chunks().0;
    words
        .iter()
        .rev()
        .fold(0, |bits, bytes| bits << 8 | gather(bytes))
}
