//! Linear algebra across the rows of a block.

use super::{BLOCK, Column, widest};
use crate::linalg::{Affine, Matrix};

/// Maps every row of `input` into `output`.
pub fn transform(map: &Affine, input: &[Column], output: &mut [Column]) {
    widest(
        #[inline(always)]
        || {
            for (row, (result, &offset)) in output.iter_mut().zip(&map.offset).enumerate() {
                let mut sum = [offset; BLOCK];
                // Most maps are triangular.
                for (&factor, column) in map.matrix[row].iter().zip(input) {
                    if factor != 0.0 {
                        for lane in 0..BLOCK {
                            sum[lane] = factor.mul_add(column[lane], sum[lane]);
                        }
                    }
                }
                result.0 = sum;
            }
        },
    );
}

/// Each row's squared distance from `point`, or from the origin if that is empty.
pub fn squared_norms(columns: &[Column], point: &[f64]) -> Column {
    widest(
        #[inline(always)]
        || {
            let mut sum = Column::default();
            for (axis, column) in columns.iter().enumerate() {
                let centre = point.get(axis).copied().unwrap_or(0.0);
                for lane in 0..BLOCK {
                    let offset = column[lane] - centre;
                    sum[lane] = offset.mul_add(offset, sum[lane]);
                }
            }
            sum
        },
    )
}

/// Folds the rows of some blocks, which it overwrites, into the upper-triangular `root`, by
/// Householder reflections: `rootᵀ root` grows by their Gram matrix.
pub fn absorb(root: &mut Matrix, blocks: &mut [Column]) {
    #[inline(always)]
    fn overlap(blocks: &[Column], width: usize, left: usize, right: usize) -> f64 {
        let mut sum = Column::default();
        for block in blocks.chunks_exact(width) {
            let (left, right) = (&block[left], &block[right]);
            for lane in 0..BLOCK {
                sum[lane] = left[lane].mul_add(right[lane], sum[lane]);
            }
        }
        // Seeing the total, the compiler would run the loop above two lanes at a time.
        std::hint::black_box(sum).total()
    }

    let width = root.width();
    widest(
        #[inline(always)]
        || {
            for pivot in 0..width {
                let below = overlap(blocks, width, pivot, pivot);
                if below < 1e-290 {
                    continue;
                }
                let row = &mut root[pivot];
                let length = row[pivot].mul_add(row[pivot], below).sqrt();
                let head = row[pivot] + length;
                let normaliser = (length * head).recip();
                row[pivot] = length;
                for (later, entry) in row.iter_mut().enumerate().skip(pivot + 1) {
                    let share = (head * *entry + overlap(blocks, width, pivot, later)) * normaliser;
                    *entry = share * head - *entry;
                    for block in blocks.chunks_exact_mut(width) {
                        let (done, rest) = block.split_at_mut(later);
                        let (reflector, column) = (done[pivot], &mut rest[0]);
                        for lane in 0..BLOCK {
                            column[lane] = (-share).mul_add(reflector[lane], column[lane]);
                        }
                    }
                }
            }
        },
    );
}

/// Each row less the point that its label picks. Lanes past the labels keep their values.
pub fn residuals(columns: &[Column], points: &Matrix, labels: &[super::Label]) -> Vec<Column> {
    let mut residuals = columns.to_vec();
    for (lane, &label) in labels.iter().enumerate().take(BLOCK) {
        for (column, centre) in residuals.iter_mut().zip(&points[usize::from(label)]) {
            column[lane] -= centre;
        }
    }
    residuals
}

/// Spreads `BLOCK` rows that follow each other in memory over the columns of a block, of which there
/// are at most eight.
pub fn deinterleave<T: Copy + Into<f64>>(rows: &[T], block: &mut [Column]) {
    /// At a known width the compiler shuffles whole vectors.
    #[inline(always)]
    fn fixed<T: Copy + Into<f64>, const WIDTH: usize>(rows: &[T], block: &mut [Column]) {
        let rows = &rows.as_chunks::<WIDTH>().0[..BLOCK];
        let block = &mut block[..WIDTH];
        for (lane, row) in rows.iter().enumerate() {
            for axis in 0..WIDTH {
                block[axis].0[lane] = row[axis].into();
            }
        }
    }

    widest(
        #[inline(always)]
        || match block.len() {
            1 => fixed::<T, 1>(rows, block),
            2 => fixed::<T, 2>(rows, block),
            3 => fixed::<T, 3>(rows, block),
            4 => fixed::<T, 4>(rows, block),
            5 => fixed::<T, 5>(rows, block),
            6 => fixed::<T, 6>(rows, block),
            7 => fixed::<T, 7>(rows, block),
            _ => fixed::<T, 8>(rows, block),
        },
    );
}
