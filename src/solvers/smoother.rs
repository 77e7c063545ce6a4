//! A histogram's contents without the noise of the simulation that filled it.
//!
//! This is Whittaker's smoother: least squares with a penalty on differences, whose weight, and the
//! size of the noise, maximise the marginal likelihood. The noise may not exceed what the stated
//! errors allow, and wherever a run of residuals does, the penalty gives way (Davies and Kovac,
//! 2001). So peaks and steps stay, and contents that show no noise are left as they are.

use crate::kernels::{BLOCK, Column, vectorized};
use crate::linalg::{argmax, scale};

/// Second differences: without data, a log density or a ratio goes on straight.
const STENCIL: [f64; ORDER + 1] = [1.0, -2.0, 1.0];
const ORDER: usize = 2;

struct SmootherOptions {
    /// Fewer filled bins cannot tell noise from shape.
    fewest_bins: usize,
    /// The typical weight of an event is taken from this many bins on each side.
    reach: usize,
    /// A bin that expects fewer events than this counts for as much as one that expects this many.
    fewest_events: f64,
    /// Rounds of reweighting before residuals are judged. The log link settles in about three.
    settling: usize,
    /// Each round lets the differences at a misfit have `give` times more variance.
    rounds: usize,
    give: f64,
    /// Standard deviations beyond the largest of so many normal residuals that make a misfit.
    margin: f64,
    /// A variation states no errors. Its variance may be this many times the nominal's visible
    /// noise, as it is if it comes from a separate simulation of a seventh of the size.
    variation_noise: f64,
}

const OPTIONS: SmootherOptions = SmootherOptions {
    fewest_bins: 6,
    reach: 4,
    fewest_events: 0.01,
    settling: 3,
    rounds: 8,
    give: 16.0,
    margin: 0.5,
    variation_noise: 8.0,
};

/// The differences `D z` of noisy values have covariance `s² (D V Dᵀ + τ · slack)`. This is its
/// banded `L Λ Lᵀ` for a ladder of τ, one to a lane.
#[derive(Clone)]
struct Whittaker {
    variances: Vec<f64>,
    slack: Vec<f64>,
    /// For each difference: `1 / Λ`, then the entries of L from the diagonal leftwards.
    rows: Vec<[Column; ORDER + 1]>,
    log_det: Column,
}

impl Whittaker {
    fn new(variances: Vec<f64>, slack: Vec<f64>) -> Self {
        let count = variances.len() as f64;
        let typical = count
            / variances
                .iter()
                .map(|variance| variance.recip())
                .sum::<f64>();
        // From a polynomial through all the values to a curve through each.
        let (low, high) = (0.01 * (4.0 / count).powi(2 * ORDER as i32), 1e4);
        let rung = (high / low).powf(1.0 / (BLOCK - 1) as f64);
        let ladder = Column::from_fn(|lane| typical * low * rung.powi(lane as i32));
        let mut rows: Vec<[Column; ORDER + 1]> = Vec::with_capacity(slack.len());
        let (mut log_det, mut product) = (Column::default(), Column([1.0; BLOCK]));
        vectorized(
            #[inline(always)]
            || {
                for (at, slack) in slack.iter().enumerate() {
                    let covariance = |back: usize| -> f64 {
                        let term = |k: usize| STENCIL[k] * STENCIL[k + back] * variances[at + k];
                        (0..=ORDER - back).map(term).sum()
                    };
                    let mut row = [Column::default(); ORDER + 1];
                    let (mut scaled, mut pivot) = (row, Column([covariance(0); BLOCK]));
                    for back in (1..=ORDER.min(at)).rev() {
                        let (earlier, mut entry) = (&rows[at - back], [covariance(back); BLOCK]);
                        for further in back + 1..=ORDER {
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
                        let pivot = pivot[lane].max(0.0) + ladder[lane] * slack;
                        row[0][lane] = pivot.recip();
                        product[lane] *= pivot / typical;
                    }
                    rows.push(row);
                    // A product of twelve pivots stays within the range of floats.
                    if rows.len() % 12 == 0 || rows.len() + ORDER == variances.len() {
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

    /// The smooth values, and the `s²`, up to `most_noise`, that goes with them.
    fn fit(&self, values: &[f64], most_noise: f64) -> (Vec<f64>, f64) {
        let (mut solved, mut squares) = (Vec::<Column>::new(), Column::default());
        vectorized(
            #[inline(always)]
            || {
                solved.reserve(self.rows.len());
                for (at, row) in self.rows.iter().enumerate() {
                    let difference = (0..=ORDER).map(|k| STENCIL[k] * values[at + k]).sum();
                    let mut entry = Column([difference; BLOCK]);
                    for back in 1..=ORDER.min(at) {
                        let earlier = &solved[at - back];
                        (0..BLOCK).for_each(|lane| entry[lane] -= row[back][lane] * earlier[lane]);
                    }
                    (0..BLOCK).for_each(|lane| squares[lane] += entry[lane].powi(2) * row[0][lane]);
                    solved.push(entry);
                }
            },
        );
        let count = self.rows.len() as f64;
        let noise = |lane: usize| {
            (squares[lane] / count)
                .min(most_noise)
                .max(f64::MIN_POSITIVE)
        };
        let lane = argmax((0..BLOCK).map(|lane| {
            -(count * noise(lane).ln() + squares[lane] / noise(lane) + self.log_det[lane])
        }));
        let (mut smooth, mut pulls) = (values.to_vec(), vec![0.0; self.rows.len()]);
        for at in (0..self.rows.len()).rev() {
            let later = (1..=ORDER.min(self.rows.len() - 1 - at))
                .map(|back| self.rows[at + back][back][lane] * pulls[at + back]);
            pulls[at] = solved[at][lane] * self.rows[at][0][lane] - later.sum::<f64>();
            (0..=ORDER)
                .for_each(|k| smooth[at + k] -= self.variances[at + k] * STENCIL[k] * pulls[at]);
        }
        (smooth, noise(lane))
    }

    /// The slack with more give at the shortest runs of residuals that are too large, if any are.
    /// `noise` gives the variance of a value over the one that the fit assumed.
    fn loosened(
        &self,
        values: &[f64],
        smooth: &[f64],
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
        let largest = ((2.0 * (count as f64).ln()).sqrt() + OPTIONS.margin).powi(2);
        (0..count.ilog2()).find_map(|level| {
            let (width, mut slack) = (1 << level, None);
            for (start, (low, high)) in sums.iter().zip(&sums[width..]).enumerate() {
                if (high.0 - low.0).powi(2) > largest * (high.1 - low.1) {
                    let slack = slack.get_or_insert_with(|| self.slack.clone());
                    for at in start.saturating_sub(ORDER)..slack.len().min(start + width) {
                        slack[at] = OPTIONS.give * self.slack[at];
                    }
                }
            }
            slack
        })
    }
}

/// The typical weight of an event in each bin: the variance over the yield, of the bins about it.
fn event_weights(contents: &[f64], variances: &[f64]) -> Vec<f64> {
    let within = |at: usize, reach: usize| {
        let near = at.saturating_sub(reach)..contents.len().min(at + reach + 1);
        let stated = near.filter(|&bin| variances[bin] > 0.0);
        let add =
            |sums: (f64, f64), bin: usize| (sums.0 + variances[bin], sums.1 + contents[bin].abs());
        let (variance, total) = stated.fold((0.0, 0.0), add);
        (total > 0.0).then_some(variance / total)
    };
    let overall = within(0, contents.len()).unwrap_or(1.0);
    (0..contents.len())
        .map(|at| within(at, OPTIONS.reach).unwrap_or(overall))
        .collect()
}

/// A template whose logarithm was smoothed, as a scaled Poisson count, keeping its total.
pub struct Denoised {
    pub contents: Vec<f64>,
    pub variances: Vec<f64>,
    /// What a shift is divided by to make it a smooth ratio.
    sizes: Vec<f64>,
    filled: usize,
    /// The mean square of the residuals, in units of the stated errors.
    visible_noise: f64,
    whittaker: Whittaker,
}

impl Denoised {
    /// `None` for a template to be left alone: one that states no errors, has too few bins, or is
    /// clearly negative somewhere, as interference is.
    pub fn of(contents: &[f64], variances: &[f64]) -> Option<Self> {
        let (count, total) = (contents.len(), contents.iter().sum::<f64>());
        let bins = || contents.iter().zip(variances);
        let filled = bins()
            .filter(|&(&content, &variance)| content != 0.0 && variance > 0.0)
            .count();
        let is_negative = bins().any(|(content, variance)| *content < -3.0 * variance.sqrt());
        (filled >= OPTIONS.fewest_bins && total > 0.0 && !is_negative).then_some(())?;

        let weights = event_weights(contents, variances);
        let by_bin = |entry: &dyn Fn(usize) -> f64| (0..count).map(entry).collect::<Vec<f64>>();
        let mut smooth = by_bin(&|at| {
            if contents[at] > 0.0 {
                contents[at]
            } else {
                weights[at] / 2.0
            }
        });
        let (mut slack, mut round) = (vec![1.0; count - ORDER], 0);
        loop {
            let sizes = by_bin(&|at| smooth[at].max(OPTIONS.fewest_events * weights[at]));
            let logs = by_bin(&|at| smooth[at].ln() + (contents[at] - smooth[at]) / sizes[at]);
            let whittaker = Whittaker::new(by_bin(&|at| weights[at] / sizes[at]), slack.clone());
            let (fitted, _) = whittaker.fit(&logs, 1.0);
            smooth = by_bin(&|at| fitted[at].exp().min(2.0 * total).max(1e-30 * total));
            round += 1;
            if round < OPTIONS.settling {
                continue;
            }
            // A bin with one heavy event says so by its own error.
            let noise = |at: usize| (variances[at] / (weights[at] * sizes[at])).max(1.0);
            let looser = whittaker.loosened(&logs, &fitted, noise);
            if let Some(looser) = looser.filter(|_| round < OPTIONS.settling + OPTIONS.rounds) {
                slack = looser;
                continue;
            }
            let factor = total / smooth.iter().sum::<f64>();
            scale(&mut smooth, factor);
            let squares = (0..count)
                .map(|at| (contents[at] - smooth[at]).powi(2) / (weights[at] * sizes[at]));
            return Some(Self {
                variances: by_bin(&|at| weights[at] * smooth[at]),
                visible_noise: (squares.sum::<f64>() / filled as f64).min(1.0),
                contents: smooth,
                sizes,
                filled,
                whittaker,
            });
        }
    }

    /// A variation less the nominal, with its ratio to the nominal smoothed. One that leaves most
    /// bins as they are, such as the uncertainty of a single bin, has no noise to remove.
    pub fn shift(&self, shift: &[f64]) -> Vec<f64> {
        if 2 * shift.iter().filter(|&&change| change != 0.0).count() <= self.filled {
            return shift.to_vec();
        }
        let ratios: Vec<f64> = shift
            .iter()
            .zip(&self.sizes)
            .map(|(change, size)| change / size)
            .collect();
        let (most_noise, mut loose) = (OPTIONS.variation_noise * self.visible_noise, None);
        let mut smooth = vec![];
        for _ in 0..=OPTIONS.rounds {
            let (whittaker, noise): (&Whittaker, f64);
            whittaker = loose.as_ref().unwrap_or(&self.whittaker);
            (smooth, noise) = whittaker.fit(&ratios, most_noise);
            match whittaker.loosened(&ratios, &smooth, |_| noise) {
                Some(slack) => loose = Some(Whittaker::new(whittaker.variances.clone(), slack)),
                None => break,
            }
        }
        smooth
            .iter()
            .zip(&self.contents)
            .map(|(ratio, content)| ratio * content)
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        /// The fit solves `V⁻¹ (z − f) = Dᵀ (D f) / τ` for one τ, so its residuals have no trend.
        #[test]
        fn residuals_are_orthogonal_to_lines(
            points in prop::collection::vec((-1.0..1.0f64, 0.01..1.0f64), 6..40)
        ) {
            let (values, variances): (Vec<f64>, Vec<f64>) = points.into_iter().unzip();
            let slack = vec![1.0; values.len() - ORDER];
            let (smooth, _) = Whittaker::new(variances.clone(), slack).fit(&values, 1.0);
            let pulls: Vec<f64> = (0..values.len()).map(|at| (values[at] - smooth[at]) / variances[at]).collect();
            let mut sums = pulls.clone();
            for _ in 0..ORDER {
                (1..sums.len()).for_each(|at| sums[at] += sums[at - 1]);
            }
            prop_assert!(sums[values.len() - ORDER..].iter().all(|sum| sum.abs() < 1e-6));
            let bends: Vec<f64> = smooth.windows(ORDER + 1).map(|part| crate::linalg::dot(part, &STENCIL)).collect();
            let at = argmax(sums.iter().map(|sum| sum.abs()));
            let roughness = bends[at] / sums[at];
            prop_assert!(bends.iter().zip(&sums).all(|(bend, sum)| (bend - roughness * sum).abs() < 1e-6));
        }
    }
}
