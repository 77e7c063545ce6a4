//! Which rows of a block could gain by moving.
//!
//! The criterion is concave, so a move from a to b can gain only if `α d_a > β d_b`, where `d` is
//! the squared distance in its gradient, `α = w / (1 − w/W_a)` and `β = w / (1 + w/W_b)`. The
//! distances are taken in single precision, and each margin comes with a bound on that rounding.

use pulp::{Simd, WithSimd};

use super::single::{Leaders, Panel, Single, squared_lengths};
use super::{BLOCK, Column, DOMINANT, LEVEL, Label};
use crate::linalg::{Matrix, dot};

/// Rows lighter than this share of every cell have α and β close enough to skip them.
const LIGHT: f64 = 1e-3;
/// A block with more undecided rows than this is screened again in full.
const UNDECIDED: f32 = 3.0;

/// The cells as the screen sees them.
pub struct Targets<'a> {
    metric: &'a Matrix,
    /// Each cell's centre, with `1/W` as its note.
    cells: Panel,
    forms: Option<Panel>,
    lightest: f64,
}

impl<'a> Targets<'a> {
    /// `metric` is a root of the gradient, lower triangular from its last column, and `centres`
    /// are the cells' means under it. `typical` is a row's weight, and only steers the method.
    pub fn new(metric: &'a Matrix, centres: &Matrix, masses: &[f64], typical: f64) -> Self {
        let cells = Panel::new(centres, |cell| [0.0, masses[cell].recip().min(1e30)]);
        let lightest = masses.iter().copied().fold(f64::INFINITY, f64::min);
        let offset = |cell: usize| -0.5 * dot(&centres[cell], &centres[cell]);
        let forms = (typical < LIGHT * lightest && masses.len() > 1)
            .then(|| Panel::new(centres, |cell| [offset(cell), 0.0]));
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
#[derive(Clone, Copy, Default)]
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
        let mut block = Projected {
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
struct Projected<'a> {
    projected: &'a mut [Single],
    lengths: Single,
    own: Single,
    weights: Single,
}

impl Projected<'_> {
    /// Compares only the two nearest cells, with α and β at their worst. Counts undecided rows.
    #[inline(always)]
    fn screen_light<S: Simd>(
        &mut self,
        simd: S,
        forms: &Panel,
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
        let floor = simd.splat_f32s(precision * forms.longest * forms.longest);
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
    fn screen_in_full<S: Simd>(&mut self, simd: S, cells: &Panel, found: &mut Margins) {
        let [mut stay, mut home_growth, mut leave] = [Single::default(); 3];
        let (one, infinity) = (simd.splat_f32s(1.0), simd.splat_f32s(f32::INFINITY));
        for pair in 0..BLOCK / S::F32_LANES / 2 {
            let (own, weights) = (self.own.pairs::<S>()[pair], self.weights.pairs::<S>()[pair]);
            let [mut at_home, mut grown, mut rival] = [[simd.splat_f32s(0.0); 2]; 3];
            let mut least = [infinity; 2];
            cells.sweep(
                simd,
                self.projected,
                pair,
                #[inline(always)]
                |sum, centre, value| {
                    let offset = simd.sub_f32s(centre, value);
                    simd.mul_add_f32s(offset, offset, sum)
                },
                #[inline(always)]
                |part, number, inverse_mass, distance| {
                    let home = simd.equal_f32s(own[part], number);
                    let growth = simd.mul_add_f32s(weights[part], inverse_mass, one);
                    at_home[part] = simd.select_f32s(home, distance, at_home[part]);
                    grown[part] = simd.select_f32s(home, growth, grown[part]);
                    let cost = simd.select_f32s(home, infinity, simd.div_f32s(distance, growth));
                    rival[part] = simd.select_f32s(
                        simd.less_than_f32s(cost, least[part]),
                        number,
                        rival[part],
                    );
                    least[part] = simd.min_f32s(cost, least[part]);
                },
            );
            (stay.pairs::<S>()[pair], home_growth.pairs::<S>()[pair]) = (at_home, grown);
            (leave.pairs::<S>()[pair], found.rivals.pairs::<S>()[pair]) = (least, rival);
        }
        let (stay, leave) = (stay.vectors::<S>(), leave.vectors::<S>());
        let home_growth = home_growth.vectors::<S>();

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
    }
}

/// Appends the place of each margin below `limit`, counted from `first`.
///
/// It writes four places at a time, whether or not there are so many: a loop that ran once for
/// each would end at random, which the processor cannot foresee.
#[inline(always)]
pub fn places_below(margins: &[Single], limit: f32, first: usize, places: &mut Vec<u32>) {
    for (block, margins) in margins.iter().enumerate() {
        let mut bits = lanes_below(margins, limit);
        let (start, end) = (
            (first + block * BLOCK) as u32,
            places.len() + bits.count_ones() as usize,
        );
        loop {
            places.extend([(); 4].map(|()| {
                let lane = bits.trailing_zeros();
                bits &= bits.wrapping_sub(1);
                start + lane
            }));
            if bits == 0 {
                break;
            }
        }
        places.truncate(end);
    }
}

/// One bit for each margin below `limit`.
#[inline(always)]
fn lanes_below(margins: &Single, limit: f32) -> u32 {
    let four = |margins: &[f32; 4]| {
        // SAFETY: every x86-64 has SSE, and the load is of four floats.
        #[cfg(target_arch = "x86_64")]
        unsafe {
            use std::arch::x86_64::{_mm_cmplt_ps, _mm_loadu_ps, _mm_movemask_ps, _mm_set1_ps};
            _mm_movemask_ps(_mm_cmplt_ps(
                _mm_loadu_ps(margins.as_ptr()),
                _mm_set1_ps(limit),
            )) as u32
        }
        #[cfg(not(target_arch = "x86_64"))]
        (0..4).fold(0, |bits, lane| {
            bits | u32::from(margins[lane] < limit) << lane
        })
    };
    let fours = margins.as_chunks().0.iter().enumerate();
    fours.fold(0, |bits, (place, margins)| {
        bits | four(margins) << (4 * place)
    })
}
