//! Table look-ups for the map from features to scores.

use std::f64::consts::{LN_2, LOG2_E};

use pulp::{Simd, WithSimd};

use super::{BLOCK, Column, LEVEL, widest};

/// Rows whose sums are in flight: enough to hide latency, few enough to stay in registers.
const IN_FLIGHT: usize = 8;
/// The last power in the series of the exponential. What it leaves out is below rounding.
const DEGREE: u8 = 12;

/// The values of several functions at one node: a cache line.
#[derive(Clone, Copy, Default)]
#[repr(C, align(64))]
pub struct Bundle(pub [f64; Bundle::WIDTH]);

impl Bundle {
    pub const WIDTH: usize = 8;
}

/// For each row of a block: one corner of its cell in one term, and that corner's weight.
#[derive(Clone, Copy, Default)]
pub struct Corner {
    pub weights: Column,
    pub nodes: [u32; BLOCK],
}

/// A small whole number as an integer. Added to 2⁵² it lands in the low bits, and that vectorises.
#[inline(always)]
pub fn whole(value: f64) -> u32 {
    (value + 4_503_599_627_370_496.0).to_bits() as u32
}

/// Writes each row's weighted sum of the table at its corners, for a bundle's first functions.
///
/// # Safety
/// Every node must be within the table.
pub unsafe fn interpolate(table: &[Bundle], corners: &[Corner], outputs: &mut [Column]) {
    struct Interpolate<'a>(&'a [Bundle], &'a [Corner], &'a mut [Column]);

    impl WithSimd for Interpolate<'_> {
        type Output = ();

        #[inline(always)]
        fn with_simd<S: Simd>(self, simd: S) {
            let Self(table, corners, outputs) = self;
            let mut found = [Bundle::default(); BLOCK];
            for part in 0..outputs.len().min(Bundle::WIDTH).div_ceil(S::F64_LANES) {
                for (group, found) in found.chunks_exact_mut(IN_FLIGHT).enumerate() {
                    let mut sums = [simd.splat_f64s(0.0); IN_FLIGHT];
                    for corner in corners {
                        let nodes: &[u32; IN_FLIGHT] = &corner.nodes.as_chunks().0[group];
                        let weights: &[f64; IN_FLIGHT] = &corner.weights.as_chunks().0[group];
                        for lane in 0..IN_FLIGHT {
                            // SAFETY: the caller's promise.
                            let bundle = unsafe { table.get_unchecked(nodes[lane] as usize) };
                            let values = S::as_simd_f64s(&bundle.0).0[part];
                            let weight = simd.splat_f64s(weights[lane]);
                            sums[lane] = simd.mul_add_f64s(weight, values, sums[lane]);
                        }
                    }
                    for (found, sum) in found.iter_mut().zip(sums) {
                        S::as_mut_simd_f64s(&mut found.0).0[part] = sum;
                    }
                }
            }
            for (function, output) in outputs.iter_mut().enumerate().take(Bundle::WIDTH) {
                for (entry, bundle) in output.iter_mut().zip(&found) {
                    *entry = bundle.0[function];
                }
            }
        }
    }
    LEVEL.1.dispatch(Interpolate(table, corners, outputs));
}

/// Replaces `x` by `exp(x − top)`, for `x ≤ top`. No two system libraries agree on the last bit.
fn exponentiate(x: &mut Column, top: &Column) {
    widest(
        #[inline(always)]
        || {
            let (mut series, mut rest) = ([1.0f64; BLOCK], [0.0; BLOCK]);
            for lane in 0..BLOCK {
                let power = (x[lane] - top[lane]).max(-700.0);
                let halvings = -power.mul_add(LOG2_E, 0.5).floor();
                rest[lane] = halvings.mul_add(LN_2, power);
                x[lane] = f64::from_bits(1023u64.wrapping_sub(whole(halvings).into()) << 52);
            }
            for power in (1..DEGREE + 1).rev() {
                let inverse = 1.0 / f64::from(power);
                for lane in 0..BLOCK {
                    series[lane] = series[lane].mul_add(rest[lane] * inverse, 1.0);
                }
            }
            for lane in 0..BLOCK {
                x[lane] *= series[lane];
            }
        },
    );
}

/// Writes `Σ_p softmax(logs)_p means_p`, where `means` holds each `p`'s columns in turn. It
/// overwrites `logs`.
pub fn softmax_average(logs: &mut [Column], means: &[Column], averages: &mut [Column]) {
    struct Average<'a>(&'a mut [Column], &'a [Column], &'a mut [Column]);

    #[inline(always)]
    fn vectors<S: Simd>(column: &Column) -> &[S::f64s] {
        S::as_simd_f64s(&column.0).0
    }

    impl WithSimd for Average<'_> {
        type Output = ();

        #[inline(always)]
        fn with_simd<S: Simd>(self, simd: S) {
            let Self(shares, means, averages) = self;
            let (mut top, width) = (shares[0], averages.len());
            for log in &shares[1..] {
                for (top, &log) in S::as_mut_simd_f64s(&mut top.0)
                    .0
                    .iter_mut()
                    .zip(vectors::<S>(log))
                {
                    *top = simd.max_f64s(*top, log);
                }
            }
            shares.iter_mut().for_each(|log| exponentiate(log, &top));
            for (output, average) in averages.iter_mut().enumerate() {
                for (part, average) in S::as_mut_simd_f64s(&mut average.0).0.iter_mut().enumerate()
                {
                    let (mut sum, mut total) = (simd.splat_f64s(0.0), simd.splat_f64s(0.0));
                    for (process, share) in shares.iter().enumerate() {
                        let share = vectors::<S>(share)[part];
                        let mean = vectors::<S>(&means[process * width + output])[part];
                        sum = simd.mul_add_f64s(share, mean, sum);
                        total = simd.add_f64s(total, share);
                    }
                    *average = simd.div_f64s(sum, total);
                }
            }
        }
    }
    LEVEL.1.dispatch(Average(logs, means, averages));
}
