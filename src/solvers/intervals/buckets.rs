//! A histogram that stands in for a sort: only buckets that a cut may enter are ever ordered.

use std::cmp::Ordering::Less;

use rayon::prelude::*;

use super::run::{Run, Weighted};
use crate::error::Result;
use crate::kernels::vectorized;
use crate::memory::with_capacity;
use crate::runtime::{CHUNK, Runtime};

/// Partial histograms; fixed, so that sums do not depend on the threads.
const SLABS: usize = 4;
const QUANTILE_SAMPLE: usize = 128;

/// Values with weights, and the powers of two that bring both into working range.
#[derive(Clone, Copy)]
pub struct Values<'a> {
    pub values: &'a [f64],
    pub weights: Option<&'a [f64]>,
    pub scale: f64,
    pub weight_scale: f64,
}

impl Values<'_> {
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
    pub fn new(points: Values, count: usize, runtime: &Runtime) -> Result<Self> {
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

    /// The distinct values of the `open` runs with their weights, ascending, and the new number of
    /// each old place between runs. Any other run stands as one value.
    pub fn opened(
        &self,
        points: Values,
        open: impl Iterator<Item = bool>,
        runtime: &Runtime,
    ) -> Result<(Vec<Weighted>, Vec<usize>)> {
        let (mut next, mut sizes, mut total) = (vec![u32::MAX; self.count], vec![], 0);
        for ((&(bucket, rows), run), open) in self.filled.iter().zip(&self.runs).zip(open) {
            let size = rows * usize::from(open && run.low < run.high);
            if size > 0 {
                next[bucket] = total as u32;
            }
            total += size.max(1);
            sizes.push(size.max(1));
        }
        let wanted = runtime.map_chunks(self.bucket_of.len(), |rows| {
            let (mut wanted, mut count) = ([0; CHUNK], 0);
            // Without a branch, which would be a coin toss.
            for (place, &bucket) in self.bucket_of[rows].iter().enumerate() {
                wanted[count % CHUNK] = place as u16;
                count += usize::from(next[usize::from(bucket)] != u32::MAX);
            }
            wanted[..count].to_vec()
        })?;
        let mut gathered = with_capacity(total)?;
        for (run, &size) in self.runs.iter().zip(&sizes) {
            runtime.check()?;
            gathered.resize(gathered.len() + size, (run.low, run.weight));
        }
        for (chunk, places) in wanted.into_iter().enumerate() {
            runtime.check()?;
            for row in places
                .into_iter()
                .map(|place| chunk * CHUNK + usize::from(place))
            {
                let (place, point) = (&mut next[usize::from(self.bucket_of[row])], points.get(row));
                if point.1 > 0.0 {
                    gathered[*place as usize] = point;
                    *place += 1;
                }
            }
        }
        let mut rest = gathered.as_mut_slice();
        let mut parts: Vec<&mut [Weighted]> = sizes
            .iter()
            .filter_map(|&size| rest.split_off_mut(..size))
            .collect();
        let per_task = (parts.len() * CHUNK / total.max(1)).max(1);
        runtime.map(parts.par_chunks_mut(per_task), |parts| {
            parts.iter_mut().for_each(|part| {
                part.sort_unstable_by(|left, right| {
                    if left.0 < right.0 {
                        Less
                    } else {
                        (left.0 > right.0).cmp(&false)
                    }
                })
            });
        })?;
        let (mut start, mut len, mut places) = (0, 0, vec![0]);
        for size in sizes {
            runtime.check()?;
            for place in start..start + size {
                if place > start && gathered[place].0 == gathered[len - 1].0 {
                    gathered[len - 1].1 += gathered[place].1;
                } else {
                    gathered[len] = gathered[place];
                    len += 1;
                }
            }
            start += size;
            places.push(len);
        }
        gathered.truncate(len);
        Ok((gathered, places))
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
