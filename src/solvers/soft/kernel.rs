//! Bin sums when each row is shared among cells by a softmax of affine forms, and their gradient.

use crate::error::Result;
use crate::kernels::{BLOCK, Column, in_turn, transform, widest};
use crate::linalg::{Affine, Matrix};
use crate::runtime::Runtime;
use crate::solvers::events::Events;
use crate::sums::BinSums;

/// The series of `e^x`, highest power first.
const TAYLOR: [f64; 11] = {
    let (mut terms, mut order) = ([1.0; 11], 1);
    while order < 11 {
        terms[10 - order] = terms[11 - order] / order as f64;
        order += 1;
    }
    terms
};

/// `e^x` for `x ≤ 0`, in operations that vectorise. It stops short of subnormal numbers.
#[inline(always)]
fn exp(x: f64) -> f64 {
    const ROUNDER: f64 = 1.5 * (1u64 << 52) as f64;
    let x = if x > -200.0 { x } else { -200.0 };
    let shifted = x.mul_add(std::f64::consts::LOG2_E, ROUNDER);
    let rest = (ROUNDER - shifted).mul_add(std::f64::consts::LN_2, x);
    let mut series = TAYLOR[0];
    let mut order = 1;
    while order < TAYLOR.len() {
        series = series.mul_add(rest, TAYLOR[order]);
        order += 1;
    }
    series * f64::from_bits(shifted.to_bits().wrapping_add(1023) << 52)
}

/// Each row's share in each cell. Lanes from `rows` on get none.
fn shares(forms: &Affine, points: &[Column], rows: usize, shares: &mut [Column]) {
    transform(forms, points, shares);
    widest(
        #[inline(always)]
        || {
            let (mut top, mut total) = (shares[0], Column::default());
            for cell in in_turn(shares) {
                for lane in 0..BLOCK {
                    top[lane] = if cell[lane] > top[lane] {
                        cell[lane]
                    } else {
                        top[lane]
                    };
                }
            }
            for cell in in_turn(shares) {
                for lane in 0..BLOCK {
                    cell[lane] = exp(cell[lane] - top[lane]);
                    total[lane] += cell[lane];
                }
            }
            for lane in 0..BLOCK {
                total[lane] = if lane < rows { 1.0 / total[lane] } else { 0.0 };
            }
            for cell in in_turn(shares) {
                for lane in 0..BLOCK {
                    cell[lane] *= total[lane];
                }
            }
        },
    );
}

/// Sums over rows of the product of each of some columns with each of some others.
struct Products {
    /// Eight running sums for each product, which fill one vector.
    sums: Vec<[f64; 8]>,
    width: usize,
}

impl Products {
    fn new(height: usize, width: usize) -> Self {
        Self {
            sums: vec![[0.0; 8]; height * width],
            width,
        }
    }

    fn add(&mut self, left: &[Column], right: &[Column]) {
        widest(
            #[inline(always)]
            || {
                for (sums, left) in self.sums.chunks_exact_mut(self.width).zip(left) {
                    for (sum, right) in sums.iter_mut().zip(right) {
                        let (mut lanes, right) = (*sum, std::hint::black_box(right));
                        for lane in 0..BLOCK {
                            lanes[lane % 8] = left[lane].mul_add(right[lane], lanes[lane % 8]);
                        }
                        *sum = lanes;
                    }
                }
            },
        );
    }

    fn total(&self) -> BinSums {
        BinSums(Matrix::from_fn(
            self.sums.len() / self.width,
            self.width,
            |row, column| self.sums[row * self.width + column].iter().sum(),
        ))
    }
}

pub fn soft_sums(events: &Events, forms: &Affine, runtime: &Runtime) -> Result<BinSums> {
    let (bins, width) = (forms.offset.len(), events.terms.dimension());
    let part = |chunk: std::ops::Range<usize>| {
        let (mut sums, mut cells) = (Products::new(bins, width), Column::zeros(bins));
        for ((rows, points, _), (_, terms, _)) in events
            .points
            .blocks(chunk.clone())
            .zip(events.terms.blocks(chunk))
        {
            shares(forms, points, rows.len(), &mut cells);
            sums.add(&cells, terms);
        }
        sums.total()
    };
    runtime.fold_chunks(
        events.len(),
        BinSums(Matrix::zeros(bins, width)),
        part,
        BinSums::merged,
    )
}

/// Turns a gradient by the sums into one by the forms: each cell's slopes, then its offset.
pub fn pull_back(
    events: &Events,
    forms: &Affine,
    by_sums: Matrix,
    runtime: &Runtime,
) -> Result<Matrix> {
    let (bins, width, worth) = (
        forms.offset.len(),
        events.points.dimension() + 1,
        Affine::linear(by_sums),
    );
    let part = |chunk: std::ops::Range<usize>| {
        let (mut cells, mut gains) = (Column::zeros(bins), Column::zeros(bins));
        let (mut gradient, mut inputs) = (
            Products::new(bins, width),
            vec![Column([1.0; BLOCK]); width],
        );
        for ((rows, points, _), (_, terms, _)) in events
            .points
            .blocks(chunk.clone())
            .zip(events.terms.blocks(chunk))
        {
            shares(forms, points, rows.len(), &mut cells);
            transform(&worth, terms, &mut gains);
            widest(
                #[inline(always)]
                || {
                    let mut mean = Column::default();
                    for (cell, gain) in cells.iter().zip(&gains) {
                        for lane in 0..BLOCK {
                            mean[lane] = cell[lane].mul_add(gain[lane], mean[lane]);
                        }
                    }
                    for (cell, gain) in cells.iter().zip(in_turn(&mut gains)) {
                        for lane in 0..BLOCK {
                            gain[lane] = cell[lane] * (gain[lane] - mean[lane]);
                        }
                    }
                },
            );
            inputs[..width - 1].copy_from_slice(points);
            gradient.add(&gains, &inputs);
        }
        gradient.total()
    };
    Ok(runtime
        .fold_chunks(
            events.len(),
            BinSums(Matrix::zeros(bins, width)),
            part,
            BinSums::merged,
        )?
        .0)
}

#[cfg(test)]
mod tests {
    #[test]
    fn exp_matches_the_library() {
        for step in 0..20_000 {
            let x = -f64::from(step) / 100.0;
            assert!((super::exp(x) / x.exp() - 1.0).abs() < 1e-12, "{x}");
        }
    }
}
