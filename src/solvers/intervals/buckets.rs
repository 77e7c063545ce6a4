//! A histogram that stands in for a sort: only buckets that a cut may enter are ever ordered.

use rayon::prelude::*;

use super::group::Run;
use crate::error::Result;
use crate::kernels::vectorized;
use crate::runtime::{CHUNK, Runtime};

/// Partial histograms; fixed, so that sums do not depend on the threads.
const SLABS: usize = 4;
const QUANTILE_SAMPLE: usize = 128;

/// Values with weights, and the powers of two that bring both into working range.
#[derive(Clone, Copy)]
pub struct Points<'a> {
    pub values: &'a [f64],
    pub weights: Option<&'a [f64]>,
    pub scale: f64,
    pub weight_scale: f64,
}

impl Points<'_> {
    #[inline(always)]
    pub fn get(&self, row: usize) -> (f64, f64) {
        let weight = self
            .weights
            .map_or(1.0, |weights| weights[row] * self.weight_scale);
        (self.values[row] * self.scale, weight)
    }
}

#[derive(Clone, Copy)]
struct Tally {
    rows: usize,
    weight: f64,
    anchor: f64,
    moment: f64,
    low: f64,
    high: f64,
}

const EMPTY: Tally = Tally {
    rows: 0,
    weight: 0.0,
    anchor: 0.0,
    moment: 0.0,
    low: f64::INFINITY,
    high: f64::NEG_INFINITY,
};

impl Tally {
    #[inline(always)]
    fn add(&mut self, other: Self) {
        self.anchor = if self.rows == 0 {
            other.anchor
        } else {
            self.anchor
        };
        self.rows += other.rows;
        self.weight += other.weight;
        self.moment += other.moment + other.weight * (other.anchor - self.anchor);
        self.low = if other.low < self.low {
            other.low
        } else {
            self.low
        };
        self.high = if other.high > self.high {
            other.high
        } else {
            self.high
        };
    }
}

pub struct Buckets {
    pub bucket_of: Vec<u16>,
    pub count: usize,
    /// The buckets that carry weight, ascending: their numbers with their rows, and their runs.
    pub filled: Vec<(usize, usize)>,
    pub runs: Vec<Run>,
}

impl Buckets {
    pub fn new(points: Points, count: usize, runtime: &Runtime) -> Result<Self> {
        let rows = points.values.len();
        let (centre, width) = centre_and_width(points.values);
        let mut bucket_of = vec![0u16; rows];
        let slab = rows.div_ceil(SLABS).max(8 * CHUNK);
        let slabs = runtime.map(
            bucket_of.par_chunks_mut(slab).enumerate(),
            |(index, buckets)| {
                let mut tallies = vec![EMPTY; count];
                for (piece, buckets) in buckets
                    .chunks_mut(CHUNK)
                    .enumerate()
                    .take_while(|_| runtime.check().is_ok())
                {
                    let start = index * slab + piece * CHUNK;
                    locate(&points.values[start..], centre, width, count, buckets);
                    for (row, &bucket) in (start..).zip(buckets.iter()) {
                        let (value, weight) = points.get(row);
                        if weight > 0.0 {
                            tallies[usize::from(bucket)].add(Tally {
                                rows: 1,
                                weight,
                                anchor: value,
                                moment: -0.0,
                                low: value,
                                high: value,
                            });
                        }
                    }
                }
                tallies
            },
        )?;
        runtime.check()?;
        let (mut filled, mut runs) = (vec![], vec![]);
        for bucket in 0..count {
            let mut total = EMPTY;
            slabs.iter().for_each(|tallies| total.add(tallies[bucket]));
            let Tally {
                rows,
                weight,
                anchor,
                moment,
                low,
                high,
            } = total;
            if rows > 0 {
                filled.push((bucket, rows));
                runs.push(Run {
                    weight,
                    low,
                    high,
                    offset: (anchor - low + moment / weight).clamp(0.0, high - low),
                });
            }
        }
        Ok(Self {
            bucket_of,
            count,
            filled,
            runs,
        })
    }

    /// The runs in order, with those that are `open` broken into their distinct values.
    pub fn opened(
        &self,
        points: Points,
        open: impl Fn(usize) -> bool,
        runtime: &Runtime,
    ) -> Result<Vec<Run>> {
        let (mut next, mut sizes, mut total) = (vec![u32::MAX; self.count], vec![], 0);
        for (place, (&(bucket, rows), run)) in self.filled.iter().zip(&self.runs).enumerate() {
            let size = if run.low < run.high && open(place) {
                rows
            } else {
                0
            };
            if size > 0 {
                next[bucket] = total as u32;
            }
            total += size;
            sizes.push(size);
        }
        let mut gathered = vec![(0.0, 0.0); total];
        for (chunk, buckets) in self.bucket_of.chunks(CHUNK).enumerate() {
            runtime.check()?;
            for (row, &bucket) in (chunk * CHUNK..).zip(buckets) {
                let place = &mut next[usize::from(bucket)];
                if *place != u32::MAX && points.get(row).1 > 0.0 {
                    gathered[*place as usize] = points.get(row);
                    *place += 1;
                }
            }
        }
        let mut rest = gathered.as_mut_slice();
        let mut parts: Vec<&mut [(f64, f64)]> = sizes
            .iter()
            .filter_map(|&size| rest.split_off_mut(..size))
            .collect();
        let per_task = (parts.len() * CHUNK / total.max(1)).max(1);
        runtime.map(parts.par_chunks_mut(per_task), |parts| {
            parts
                .iter_mut()
                .for_each(|part| part.sort_unstable_by(|left, right| left.0.total_cmp(&right.0)));
        })?;
        let mut runs = Vec::with_capacity(total + parts.len());
        for (part, &whole) in parts.iter().zip(&self.runs) {
            if part.is_empty() {
                runs.push(whole);
            }
            for equal in part.chunk_by(|left, right| left.0 == right.0) {
                runs.push(Run::point(
                    equal[0].0,
                    equal.iter().map(|point| point.1).sum(),
                ));
            }
        }
        Ok(runs)
    }
}

/// Any centre and positive width are correct; these spread the rows well over the buckets.
fn centre_and_width(values: &[f64]) -> (f64, f64) {
    let mut sample: Vec<f64> = values
        .iter()
        .step_by((values.len() / QUANTILE_SAMPLE).max(1) | 1)
        .copied()
        .collect();
    sample.sort_unstable_by(f64::total_cmp);
    sample.dedup();
    let sixteenth = |share: usize| sample[sample.len() * share / 16];
    let width = 0.5 * sixteenth(15) - 0.5 * sixteenth(1);
    (sixteenth(8), if width > 1e-300 { width } else { 1.0 })
}

/// Each step is monotone in floats too, so a larger value never gets a lower bucket.
fn locate(values: &[f64], centre: f64, width: f64, count: usize, buckets: &mut [u16]) {
    // Adding this leaves the nearest whole number in the low bits.
    const SHIFT: f64 = 4_503_599_627_370_496.0;
    let (half, inverse) = (0.5 * (count - 1) as f64, width.recip());
    vectorized(
        #[inline(always)]
        || {
            for (bucket, value) in buckets.iter_mut().zip(values) {
                let offset = (value - centre) * inverse;
                let squashed = (half - half / (1.0 + offset.abs())).copysign(offset);
                *bucket = (half + squashed + SHIFT).to_bits() as u16;
            }
        },
    );
}
