//! Whittaker's smoother: least squares with a penalty on differences, whose weight, and the size of
//! the noise, maximise the marginal likelihood.

use super::OPTIONS;
use crate::kernels::{BLOCK, Column, vectorized};
use crate::linalg::{argmax, dot};

/// The slack of a difference that is not penalised at all.
const FREE: f64 = f64::INFINITY;

/// The differences `D z` of noisy values have covariance `s² (D V Dᵀ + τ · slack)`. This is its
/// banded `L Λ Lᵀ` for a ladder of τ, one to a lane. A difference has `TERMS` terms.
pub struct Whittaker<const TERMS: usize> {
    pub variances: Vec<f64>,
    slack: Vec<f64>,
    /// For each difference: `1 / Λ`, then the entries of L from the diagonal leftwards.
    rows: Vec<[Column; TERMS]>,
    log_det: Column,
}

impl<const TERMS: usize> Whittaker<TERMS> {
    const ORDER: usize = TERMS - 1;
    const STENCIL: [f64; 4] = match TERMS {
        3 => [1.0, -2.0, 1.0, 0.0],
        _ => [1.0, -3.0, 3.0, -1.0],
    };

    /// The slack of values that lie in lines of some length, each smooth by itself.
    pub fn in_lines(count: usize, line: usize) -> Vec<f64> {
        let slack = |at: usize| {
            if at % line + Self::ORDER < line {
                1.0
            } else {
                FREE
            }
        };
        (0..count - Self::ORDER).map(slack).collect()
    }

    pub fn new(variances: Vec<f64>, slack: Vec<f64>) -> Self {
        Self::with_steps(variances, slack, None)
    }

    /// The marginal deviance, at `s² = 1`, if the steps between lines have this variance.
    pub fn deviance(values: &[f64], variances: Vec<f64>, line: usize, steps: f64) -> f64 {
        let this = Self::with_steps(variances, Self::in_lines(values.len(), line), Some(steps));
        let (_, squares) = this.solve(values);
        (0..BLOCK)
            .map(|lane| squares[lane] + this.log_det[lane])
            .fold(f64::INFINITY, f64::min)
    }

    /// The squares of the penalised differences over their variances, where `counts` all terms.
    pub fn squared_differences(&self, values: &[f64], counts: impl Fn(usize) -> bool) -> Vec<f64> {
        let square = |at: usize| {
            let variance: f64 = (0..TERMS)
                .map(|k| Self::STENCIL[k].powi(2) * self.variances[at + k])
                .sum();
            dot(&Self::STENCIL[..TERMS], &values[at..]).powi(2) / variance
        };
        let counted = |&at: &usize| self.slack[at] < FREE && (at..at + TERMS).all(&counts);
        (0..self.slack.len()).filter(counted).map(square).collect()
    }

    fn with_steps(variances: Vec<f64>, slack: Vec<f64>, steps: Option<f64>) -> Self {
        let count = variances.len() as f64;
        let typical = count
            / variances
                .iter()
                .map(|variance| variance.recip())
                .sum::<f64>();
        // From a polynomial through all the values to a curve through each.
        let (low, high) = (0.01 * (4.0 / count).powi(2 * Self::ORDER as i32), 1e4);
        let rung = (high / low).powf(1.0 / (BLOCK - 1) as f64);
        let ladder = Column::from_fn(|lane| typical * low * rung.powi(lane as i32));
        let steps = steps.unwrap_or(1e14 * typical);
        let mut rows: Vec<[Column; TERMS]> = Vec::with_capacity(slack.len());
        let (mut log_det, mut product) = (Column::default(), Column([1.0; BLOCK]));
        vectorized(
            #[inline(always)]
            || {
                for (at, slack) in slack.iter().enumerate() {
                    let covariance = |back: usize| -> f64 {
                        let term = |k: usize| {
                            Self::STENCIL[k] * Self::STENCIL[k + back] * variances[at + k]
                        };
                        (0..=Self::ORDER - back).map(term).sum()
                    };
                    let mut row = [Column::default(); TERMS];
                    let (mut scaled, mut pivot) = (row, Column([covariance(0); BLOCK]));
                    for back in (1..=Self::ORDER.min(at)).rev() {
                        let (earlier, mut entry) = (&rows[at - back], [covariance(back); BLOCK]);
                        for further in back + 1..=Self::ORDER {
                            for lane in 0..BLOCK {
                                entry[lane] -=
                                    scaled[further][lane] * earlier[further - back][lane];
                            }
                        }
                        for lane in 0..BLOCK {
                            row[back][lane] = entry[lane] * earlier[0][lane];
                            pivot[lane] -= entry[lane] * row[back][lane];
                        }
                        scaled[back] = Column(entry);
                    }
                    for lane in 0..BLOCK {
                        let pivot = pivot[lane].max(0.0)
                            + if *slack < FREE {
                                ladder[lane] * slack
                            } else {
                                steps
                            };
                        row[0][lane] = pivot.recip();
                        product[lane] *= pivot / typical;
                    }
                    rows.push(row);
                    // A product of twelve pivots stays within the range of floats.
                    if rows.len().is_multiple_of(12) || rows.len() + Self::ORDER == variances.len()
                    {
                        log_det = Column::from_fn(|lane| log_det[lane] + product[lane].ln());
                        product = Column([1.0; BLOCK]);
                    }
                }
            },
        );
        Self {
            variances,
            slack,
            rows,
            log_det,
        }
    }

    /// `L⁻¹ D z`, and its squares weighted by `1 / Λ`.
    fn solve(&self, values: &[f64]) -> (Vec<Column>, Column) {
        let (mut solved, mut squares) = (Vec::<Column>::new(), Column::default());
        vectorized(
            #[inline(always)]
            || {
                solved.reserve(self.rows.len());
                for (at, row) in self.rows.iter().enumerate() {
                    let difference = (0..=Self::ORDER)
                        .map(|k| Self::STENCIL[k] * values[at + k])
                        .sum();
                    let mut entry = Column([difference; BLOCK]);
                    for back in 1..=Self::ORDER.min(at) {
                        let earlier = &solved[at - back];
                        (0..BLOCK).for_each(|lane| entry[lane] -= row[back][lane] * earlier[lane]);
                    }
                    (0..BLOCK).for_each(|lane| squares[lane] += entry[lane].powi(2) * row[0][lane]);
                    solved.push(entry);
                }
            },
        );
        (solved, squares)
    }

    /// The smooth values, and the `s²`, up to `most_noise`, that goes with them. They are the
    /// least smooth whose marginal deviance is within `detail` of the best.
    pub fn fit(&self, values: &[f64], most_noise: f64, detail: f64) -> (Vec<f64>, f64) {
        let (solved, squares) = self.solve(values);
        let count = self.slack.iter().filter(|&&slack| slack < FREE).count() as f64;
        let noise = |lane: usize| {
            (squares[lane] / count)
                .min(most_noise)
                .max(f64::MIN_POSITIVE)
        };
        let misfit = Column::from_fn(|lane| {
            count * noise(lane).ln() + squares[lane] / noise(lane) + self.log_det[lane]
        });
        let mut lane = argmax(misfit.iter().map(|misfit| -misfit));
        let least = misfit[lane];
        while lane + 1 < BLOCK && misfit[lane + 1] < least + detail {
            lane += 1;
        }
        let (mut smooth, mut pulls) = (values.to_vec(), vec![0.0; self.rows.len()]);
        for at in (0..self.rows.len()).rev() {
            let later = (1..=Self::ORDER.min(self.rows.len() - 1 - at))
                .map(|back| self.rows[at + back][back][lane] * pulls[at + back]);
            pulls[at] = solved[at][lane] * self.rows[at][0][lane] - later.sum::<f64>();
            (0..=Self::ORDER).for_each(|k| {
                smooth[at + k] -= self.variances[at + k] * Self::STENCIL[k] * pulls[at]
            });
        }
        (smooth, noise(lane))
    }

    /// The slack with more give at the shortest runs of residuals that are too large, if any are.
    /// `noise` gives the variance of a value over the one that the fit assumed.
    pub fn loosened(
        &self,
        values: &[f64],
        smooth: &[f64],
        margin: f64,
        noise: impl Fn(usize) -> f64,
    ) -> Option<Vec<f64>> {
        let (count, mut sums) = (values.len(), vec![(0.0, 0.0); values.len() + 1]);
        for (at, variance) in self.variances.iter().enumerate() {
            let (pull, spread) = sums[at];
            sums[at + 1] = (
                pull + (values[at] - smooth[at]) / variance,
                spread + noise(at) / variance,
            );
        }
        let largest = ((2.0 * (count as f64).ln()).sqrt() + margin).powi(2);
        (0..count.ilog2()).find_map(|level| {
            let (width, mut slack) = (1 << level, None);
            for (start, (low, high)) in sums.iter().zip(&sums[width..]).enumerate() {
                if (high.0 - low.0).powi(2) > largest * (high.1 - low.1) {
                    let slack = slack.get_or_insert_with(|| self.slack.clone());
                    for at in start.saturating_sub(Self::ORDER)..slack.len().min(start + width) {
                        slack[at] = OPTIONS.give * self.slack[at];
                    }
                }
            }
            slack
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// The fit solves `V⁻¹ (z − f) = Dᵀ D f / τ` for some τ. So summing the weighted residuals as
    /// often as D differences gives a multiple of `D f`, and then zeros.
    fn is_penalised_least_squares<const TERMS: usize>(values: &[f64], variances: &[f64]) -> bool {
        let (count, stencil) = (values.len() + 1 - TERMS, Whittaker::<TERMS>::STENCIL);
        let whittaker = Whittaker::<TERMS>::new(variances.to_vec(), vec![1.0; count]);
        let (smooth, _) = whittaker.fit(values, 1.0, 0.0);
        let mut sums =
            Vec::from_iter((0..values.len()).map(|at| (values[at] - smooth[at]) / variances[at]));
        for _ in 1..TERMS {
            (1..sums.len()).for_each(|at| sums[at] += sums[at - 1]);
        }
        let bends = Vec::from_iter(smooth.windows(TERMS).map(|part| dot(part, &stencil)));
        let at = argmax(sums.iter().map(|sum| sum.abs()));
        let roughness = bends[at] / sums[at];
        sums[count..].iter().all(|sum| sum.abs() < 1e-6)
            && bends
                .iter()
                .zip(&sums)
                .all(|(bend, sum)| (bend - roughness * sum).abs() < 1e-6)
    }

    proptest! {
        #[test]
        fn fits_penalised_least_squares(points in prop::collection::vec((-1.0..1.0, 0.01..1.0), 6..40)) {
            let (values, variances): (Vec<f64>, Vec<f64>) = points.into_iter().unzip();
            prop_assert!(is_penalised_least_squares::<3>(&values, &variances));
            prop_assert!(is_penalised_least_squares::<4>(&values, &variances));
        }
    }
}
