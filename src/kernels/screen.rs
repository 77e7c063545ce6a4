//! Which rows of a block could gain by moving.
//!
//! The criterion is concave, so a move from a to b can gain only if `α d_a > β d_b`, where `d` is
//! the squared distance in its gradient, `α = w / (1 − w/W_a)` and `β = w / (1 + w/W_b)`. The
//! distances are taken in single precision, and each margin comes with a bound on that rounding.

use pulp::{Simd, WithSimd};

use super::single::{Leaders, Single, SingleForms, squared_lengths};
use super::{BLOCK, Column, DOMINANT, LEVEL, Label};
use crate::linalg::{Matrix, dot};

/// Rows lighter than this share of every cell have α and β close enough to skip them.
const LIGHT: f64 = 1e-3;
/// A block with more undecided rows than this is screened again in full.
const UNDECIDED: f32 = 3.0;

/// The cells as the screen sees them.
pub struct Targets<'a> {
    metric: &'a Matrix,
    /// For each cell: its number, `1/W`, and its centre.
    cells: Vec<f32>,
    forms: Option<SingleForms>,
    lightest: f64,
}

impl<'a> Targets<'a> {
    /// `metric` is a root of the gradient, lower triangular from its last column, and `centres`
    /// are the cells' means under it. `typical` is a row's weight, and only steers the method.
    pub fn new(metric: &'a Matrix, centres: &Matrix, masses: &[f64], typical: f64) -> Self {
        let mut cells = Vec::with_capacity(masses.len() * (centres.width() + 2));
        for (cell, centre) in centres.rows().enumerate() {
            cells.extend([cell as f32, masses[cell].recip().min(1e30) as f32]);
            cells.extend(centre.iter().map(|&value| value as f32));
        }
        let lightest = masses.iter().copied().fold(f64::INFINITY, f64::min);
        let offset = |cell: usize| -0.5 * dot(&centres[cell], &centres[cell]);
        let forms = (typical < LIGHT * lightest && masses.len() > 1)
            .then(|| SingleForms::new(centres, offset));
        Self {
            metric,
            cells,
            forms,
            lightest,
        }
    }
}

/// Each row's best other cell, or its own where that is unknown, and its margin
/// `β d_b / (α d_a) − 1`. A row can gain only if `least` is negative, and surely passes the screen
/// if `most` is. One that holds all but about `DOMINANT` of its cell's weight is left out.
#[derive(Default)]
pub struct Margins {
    pub least: Single,
    pub most: Single,
    pub rivals: Single,
}

/// Screens one block after another.
pub struct Screener<'a> {
    targets: &'a Targets<'a>,
    projected: Vec<Single>,
    /// How many more blocks in a row the quick screen may fail on before it is given up.
    credit: u8,
}

impl<'a> Screener<'a> {
    const CREDIT: u8 = 3;

    pub fn new(targets: &'a Targets) -> Self {
        Self {
            targets,
            projected: vec![Single::default(); targets.metric.height()],
            credit: Self::CREDIT,
        }
    }

    pub fn screen(
        &mut self,
        rows: &[Column],
        weights: &Column,
        labels: &[Label; BLOCK],
        found: &mut Margins,
    ) {
        LEVEL.1.dispatch(Screen {
            screener: self,
            rows,
            weights,
            labels,
            found,
        });
    }
}

pub(super) struct Screen<'a, 'b> {
    pub screener: &'a mut Screener<'b>,
    pub rows: &'a [Column],
    pub weights: &'a Column,
    pub labels: &'a [Label; BLOCK],
    pub found: &'a mut Margins,
}

impl WithSimd for Screen<'_, '_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Self {
            screener:
                Screener {
                    targets,
                    projected,
                    credit,
                },
            rows,
            weights,
            labels,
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
            result.round(&sum);
        }
        let lengths = squared_lengths(simd, projected);
        let mut block = Block {
            projected,
            lengths,
            own: Single::default(),
            weights: Single::default(),
        };
        block.weights.round(weights);
        for (own, &label) in block.own.iter_mut().zip(labels) {
            *own = label.into();
        }
        if let Some(forms) = targets.forms.as_ref().filter(|_| *credit > 0) {
            if block.screen_light(simd, forms, targets.lightest, found) <= UNDECIDED {
                *credit = Screener::CREDIT;
                return;
            }
            *credit -= 1;
        }
        block.screen_in_full(simd, &targets.cells, found);
    }
}

/// Rows in coordinates where the metric is Euclidean.
struct Block<'a> {
    projected: &'a mut [Single],
    lengths: Single,
    own: Single,
    weights: Single,
}

impl Block<'_> {
    /// Compares only the two nearest cells, with α and β at their worst. Counts undecided rows.
    #[inline(always)]
    fn screen_light<S: Simd>(
        &mut self,
        simd: S,
        forms: &SingleForms,
        lightest: f64,
        found: &mut Margins,
    ) -> f32 {
        let Leaders {
            mut best,
            mut second,
            winner,
        } = forms.leaders(simd, self.projected);
        let [zero, one, minus_one, minus_two] = [
            simd.splat_f32s(0.0),
            simd.splat_f32s(1.0),
            simd.splat_f32s(-1.0),
            simd.splat_f32s(-2.0),
        ];
        // Rounding moves a squared distance by less than a few ε times (|y| + |c|)².
        let precision = (self.projected.len() + 6) as f32 * f32::EPSILON;
        let floor = simd.splat_f32s(precision * forms.steepest * forms.steepest);
        let per_weight = simd.splat_f32s((-2.0 / lightest).max(-1e30) as f32);
        found.rivals = winner;
        let mut undecided = zero;
        for part in 0..BLOCK / S::F32_LANES {
            let length = self.lengths.vectors::<S>()[part];
            let rounding = simd.mul_add_f32s(simd.splat_f32s(precision), length, floor);
            let near = simd.add_f32s(
                simd.mul_add_f32s(minus_two, best.vectors::<S>()[part], length),
                rounding,
            );
            let next = simd.sub_f32s(
                simd.mul_add_f32s(minus_two, second.vectors::<S>()[part], length),
                rounding,
            );
            let discount = simd.max_f32s(
                simd.mul_add_f32s(self.weights.vectors::<S>()[part], per_weight, one),
                zero,
            );
            let margin = simd.div_f32s(
                simd.sub_f32s(simd.mul_f32s(next, discount), near),
                simd.max_f32s(near, rounding),
            );
            let home = simd.equal_f32s(
                self.own.vectors::<S>()[part],
                found.rivals.vectors::<S>()[part],
            );
            let clear = simd.greater_than_f32s(margin, zero);
            found.least.vectors::<S>()[part] =
                simd.select_f32s(simd.and_m32s(home, clear), margin, minus_one);
            found.most.vectors::<S>()[part] = simd.select_f32s(
                home,
                one,
                simd.select_f32s(simd.greater_than_f32s(next, near), minus_one, one),
            );
            undecided = simd.add_f32s(undecided, simd.select_f32s(clear, zero, one));
        }
        simd.reduce_sum_f32s(undecided)
    }

    #[inline(always)]
    fn screen_in_full<S: Simd>(&mut self, simd: S, cells: &[f32], found: &mut Margins) {
        let (own, weights) = (self.own.vectors::<S>(), self.weights.vectors::<S>());
        let [mut stay, mut home_growth, mut rival] = [Single::default(); 3];
        let mut leave = Single([f32::INFINITY; BLOCK]);
        let (stay, home_growth) = (stay.vectors::<S>(), home_growth.vectors::<S>());
        let (leave, rival) = (leave.vectors::<S>(), rival.vectors::<S>());
        let (one, infinity) = (simd.splat_f32s(1.0), simd.splat_f32s(f32::INFINITY));
        for cell in cells.chunks_exact(self.projected.len() + 2) {
            let mut distances = Single::default();
            for (column, &centre) in self.projected.iter_mut().zip(&cell[2..]) {
                for (sum, &mut value) in distances
                    .vectors::<S>()
                    .iter_mut()
                    .zip(column.vectors::<S>())
                {
                    let offset = simd.sub_f32s(simd.splat_f32s(centre), value);
                    *sum = simd.mul_add_f32s(offset, offset, *sum);
                }
            }
            let (number, inverse_mass) = (simd.splat_f32s(cell[0]), simd.splat_f32s(cell[1]));
            for (part, &mut distance) in distances.vectors::<S>().iter_mut().enumerate() {
                let home = simd.equal_f32s(own[part], number);
                let growth = simd.mul_add_f32s(weights[part], inverse_mass, one);
                stay[part] = simd.select_f32s(home, distance, stay[part]);
                home_growth[part] = simd.select_f32s(home, growth, home_growth[part]);
                let cost = simd.select_f32s(home, infinity, simd.div_f32s(distance, growth));
                rival[part] =
                    simd.select_f32s(simd.less_than_f32s(cost, leave[part]), number, rival[part]);
                leave[part] = simd.min_f32s(cost, leave[part]);
            }
        }

        // Rounding the coordinates y moves a squared distance d by at most about 2 ε √d |y|.
        let summing = simd.splat_f32s((self.projected.len() + 16) as f32 * f32::EPSILON);
        for (part, &mut length) in self.lengths.vectors::<S>().iter_mut().enumerate() {
            let rest = simd.sub_f32s(simd.splat_f32s(2.0), home_growth[part]);
            let inverse = simd.div_f32s(one, simd.add_f32s(stay[part], simd.splat_f32s(1e-36)));
            let ratio = simd.mul_f32s(leave[part], inverse);
            let reach = simd
                .sqrt_f32s(simd.mul_f32s(simd.add_f32s(length, simd.splat_f32s(1e-22)), inverse));
            let reach = simd.mul_add_f32s(simd.splat_f32s(0.5), ratio, reach);
            let rounding = simd.mul_add_f32s(simd.splat_f32s(6.0 * f32::EPSILON), reach, summing);
            let margin = simd.sub_f32s(simd.mul_f32s(ratio, rest), one);
            let free = simd.greater_than_f32s(rest, simd.splat_f32s(0.5 * DOMINANT as f32));
            found.least.vectors::<S>()[part] =
                simd.select_f32s(free, simd.sub_f32s(margin, rounding), infinity);
            found.most.vectors::<S>()[part] = simd.add_f32s(margin, rounding);
        }
        found.rivals.vectors::<S>().copy_from_slice(rival);
    }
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
