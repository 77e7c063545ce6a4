//! Sums of squares of neighbouring values, free of cancellation.

/// Neighbouring values. The mean is `low + offset`, so that a distant origin costs no digits.
#[derive(Clone, Copy, Debug, Default)]
pub struct Run {
    pub weight: f64,
    pub low: f64,
    pub high: f64,
    pub offset: f64,
}

impl Run {
    pub fn point(value: f64, weight: f64) -> Self {
        Self {
            weight,
            low: value,
            high: value,
            offset: 0.0,
        }
    }

    /// Joins runs that are in ascending order.
    pub fn joined(runs: &[Self]) -> Self {
        let (low, high) = (runs[0].low, runs[runs.len() - 1].high);
        let (mut weight, mut moment) = (0.0, 0.0);
        for run in runs {
            weight += run.weight;
            moment += run.weight * (run.low - low + run.offset);
        }
        Self {
            weight,
            low,
            high,
            offset: (moment / weight).min(high - low),
        }
    }

    /// More than the sum of squares that the run can hide.
    pub fn spread(&self) -> f64 {
        self.weight * (self.high - self.low) * (self.high - self.low)
    }
}

/// Values with their weighted sum of squares about their mean, `low + offset`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Group {
    pub weight: f64,
    pub low: f64,
    pub offset: f64,
    pub loss: f64,
}

impl Group {
    pub fn atom(weight: f64, low: f64, offset: f64) -> Self {
        Self {
            weight: weight.max(f64::MIN_POSITIVE),
            low,
            offset,
            loss: 0.0,
        }
    }

    /// How far the other mean lies above this one.
    #[inline(always)]
    pub fn gap(&self, other: &Self) -> f64 {
        (other.low - self.low) + (other.offset - self.offset)
    }

    #[inline(always)]
    pub fn then(&self, next: &Self) -> Self {
        let (weight, gap) = (self.weight + next.weight, self.gap(next));
        let shift = next.weight / weight * gap;
        Self {
            weight,
            low: self.low,
            offset: self.offset + shift,
            loss: self.loss + next.loss + self.weight * shift * gap,
        }
    }
}

/// The group of any range of atoms in one merge (a disjoint sparse table). Prefix sums would be
/// smaller, but an outlier or a heavy weight wipes out their differences.
pub struct Ranges {
    len: usize,
    /// At level `k`, each atom's group up to the nearest odd multiple of `2^k`.
    levels: Vec<Group>,
}

impl Ranges {
    pub fn new(atoms: &[Group]) -> Self {
        let len = atoms.len();
        let mut levels = atoms.repeat(len.next_power_of_two().ilog2().max(1) as usize);
        for (level, groups) in levels.chunks_exact_mut(len).enumerate().skip(1) {
            for span in groups
                .chunks_mut(2 << level)
                .filter(|span| span.len() > 1 << level)
            {
                let (left, right) = span.split_at_mut(1 << level);
                for step in 1..left.len() {
                    let place = left.len() - 1 - step;
                    left[place] = left[place].then(&left[place + 1]);
                    if step < right.len() {
                        right[step] = right[step - 1].then(&right[step]);
                    }
                }
            }
        }
        Self { len, levels }
    }

    /// The atoms `start..end`; nothing if there are none.
    #[inline(always)]
    pub fn group(&self, start: usize, end: usize) -> Group {
        if end <= start + 1 {
            return if end > start {
                self.levels[start]
            } else {
                Group::default()
            };
        }
        let level = (start ^ (end - 1)).ilog2() as usize * self.len;
        self.levels[level + start].then(&self.levels[level + end - 1])
    }
}
