//! A histogram's contents without the noise of the simulation that filled it.
//!
//! The noise that a smoother takes out may not exceed what the stated errors allow, and wherever a
//! run of residuals does, its penalty gives way (Davies and Kovac, 2001). So peaks and steps stay,
//! and contents that show no noise are left as they are.

mod whittaker;

use self::whittaker::Whittaker;
use crate::linalg::{argmax, scale};

/// Third differences of a logarithm leave a Gaussian peak alone. Ratios take second differences.
type OfLogs = Whittaker<4>;
type OfRatios = Whittaker<3>;

struct SmootherOptions {
    /// Fewer filled bins cannot tell noise from shape.
    fewest_bins: usize,
    /// The shortest line of a grid that still has a third difference.
    shortest_line: usize,
    /// The variance of a logarithm's differences from one line of a grid to the next.
    line_steps: f64,
    /// The typical weight of an event is taken from this many bins on each side.
    reach: usize,
    /// A bin that expects fewer events than this counts for as much as one that expects this many.
    fewest_events: f64,
    /// Contents are exact if a third of their squared differences are below this share of their
    /// variance, as only 7% are by chance.
    quiet: f64,
    /// Counts below this are often equal by chance, so they are no sign of exactness.
    quiet_events: f64,
    /// Rounds of reweighting before residuals are judged. The log link settles in about three.
    settling: usize,
    /// Each round lets the differences at a misfit have `give` times more variance.
    rounds: usize,
    give: f64,
    /// Standard deviations beyond the largest of so many normal residuals that make a misfit.
    margin: f64,
    /// A false spike in a variation would pass for a measurement of its nuisance, and the noise
    /// that it is judged by is only estimated. So it takes about five standard deviations.
    variation_margin: f64,
    /// A nominal's noise misleads the cuts less than its bias does, so it keeps all the detail that
    /// the likelihood cannot rule out at two standard deviations.
    detail: f64,
    /// A variation states no errors. Its variance may be this many times the nominal's visible
    /// noise, as it is if it comes from a separate simulation of a seventh of the size.
    variation_noise: f64,
}

const OPTIONS: SmootherOptions = SmootherOptions {
    fewest_bins: 6,
    shortest_line: 4,
    line_steps: 1.0,
    reach: 4,
    fewest_events: 0.01,
    quiet: 0.0075,
    quiet_events: 3.0,
    settling: 3,
    rounds: 8,
    give: 16.0,
    margin: 0.5,
    variation_margin: 2.0,
    detail: 4.0,
    variation_noise: 8.0,
};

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

/// A template as a scaled Poisson count, whose logarithm is smoothed by reweighted least squares.
struct Counts {
    contents: Vec<f64>,
    variances: Vec<f64>,
    weights: Vec<f64>,
    filled: usize,
}

impl Counts {
    /// `None` for a template to be left alone: one that states no errors, has too few bins, or is
    /// clearly negative somewhere, as interference is.
    fn of(contents: Vec<f64>, variances: Vec<f64>) -> Option<Self> {
        let bins = || contents.iter().zip(&variances);
        let filled = bins()
            .filter(|&(&content, &variance)| content != 0.0 && variance > 0.0)
            .count();
        let is_negative = bins().any(|(content, variance)| *content < -3.0 * variance.sqrt());
        let is_usable =
            filled >= OPTIONS.fewest_bins && contents.iter().sum::<f64>() > 0.0 && !is_negative;
        is_usable.then(|| Self {
            weights: event_weights(&contents, &variances),
            contents,
            variances,
            filled,
        })
    }

    fn by_bin(&self, entry: impl Fn(usize) -> f64) -> Vec<f64> {
        (0..self.contents.len()).map(entry).collect()
    }

    /// The first guess: the contents, with half an event where there is none.
    fn start(&self) -> Vec<f64> {
        self.by_bin(|at| match self.contents[at] {
            content if content > 1e-6 * self.weights[at] => content,
            _ => self.weights[at] / 2.0,
        })
    }

    /// About a guess: the sizes that residuals are relative to, the logarithms, and their variances.
    fn linearised(&self, guess: &[f64]) -> [Vec<f64>; 3] {
        let sizes = self.by_bin(|at| guess[at].max(OPTIONS.fewest_events * self.weights[at]));
        let logs = self.by_bin(|at| guess[at].ln() + (self.contents[at] - guess[at]) / sizes[at]);
        let variances = self.by_bin(|at| self.weights[at] / sizes[at]);
        [sizes, logs, variances]
    }

    fn is_exact(&self, line: usize) -> bool {
        let [_, logs, variances] = self.linearised(&self.start());
        let counts = |at: usize| self.contents[at] >= OPTIONS.quiet_events * self.weights[at];
        let squares = OfLogs::new(variances, OfLogs::in_lines(logs.len(), line))
            .squared_differences(&logs, counts);
        3 * squares
            .iter()
            .filter(|&&square| square < OPTIONS.quiet)
            .count()
            > squares.len()
    }
}

/// The lines along which histograms are smooth: all of their bins in a row, or the rows or the
/// columns of a grid that was unrolled.
#[derive(Clone, Debug)]
pub struct Lines {
    /// The bins, line after line.
    order: Vec<usize>,
    length: usize,
}

impl Lines {
    /// The likeliest lines of some histograms with the same bins, given with their variances.
    pub fn of<'a>(bins: usize, histograms: impl Iterator<Item = (&'a [f64], &'a [f64])>) -> Self {
        let counts = histograms
            .filter_map(|(contents, variances)| Counts::of(contents.to_vec(), variances.to_vec()));
        let linear = Vec::from_iter(counts.map(|counts| counts.linearised(&counts.start())));
        let mut all = vec![Self {
            order: (0..bins).collect(),
            length: bins,
        }];
        for length in (OPTIONS.shortest_line..bins)
            .filter(|length| bins.is_multiple_of(*length) && !linear.is_empty())
        {
            let by_column = (0..bins).map(|at| at % length * (bins / length) + at / length);
            all.extend(
                [(0..bins).collect(), by_column.collect()].map(|order| Self { order, length }),
            );
        }
        let likelihood = |lines: &Self| -> f64 {
            let deviance = |[_, logs, variances]: &[Vec<f64>; 3]| {
                OfLogs::deviance(
                    &lines.gather(logs),
                    lines.gather(variances),
                    lines.length,
                    OPTIONS.line_steps,
                )
            };
            -linear.iter().map(deviance).sum::<f64>()
        };
        all.swap_remove(argmax(all.iter().map(likelihood)))
    }

    fn gather(&self, values: &[f64]) -> Vec<f64> {
        self.order.iter().map(|&bin| values[bin]).collect()
    }

    fn scatter(&self, values: impl Iterator<Item = f64>) -> Vec<f64> {
        let mut by_bin = vec![0.0; self.order.len()];
        self.order
            .iter()
            .zip(values)
            .for_each(|(&bin, value)| by_bin[bin] = value);
        by_bin
    }
}

/// A smoothed template, with the total that it had.
pub struct Denoised<'a> {
    lines: &'a Lines,
    counts: Counts,
    smooth: Vec<f64>,
    /// What a shift is divided by to make it a smooth ratio.
    sizes: Vec<f64>,
    /// The mean square of the residuals, in units of the stated errors.
    visible_noise: f64,
    ratios: OfRatios,
}

impl<'a> Denoised<'a> {
    /// `None` if the template is to be left as it is.
    pub fn of(contents: &[f64], variances: &[f64], lines: &'a Lines) -> Option<Self> {
        let counts = Counts::of(lines.gather(contents), lines.gather(variances));
        let counts = counts.filter(|counts| !counts.is_exact(lines.length))?;
        let (bins, total) = (contents.len(), contents.iter().sum::<f64>());
        let (mut smooth, mut slack, mut round) =
            (counts.start(), OfLogs::in_lines(bins, lines.length), 0);
        loop {
            let [sizes, logs, variances] = counts.linearised(&smooth);
            let smoother = OfLogs::new(variances, slack.clone());
            let (fitted, _) = smoother.fit(&logs, 1.0, OPTIONS.detail);
            smooth = counts.by_bin(|at| fitted[at].exp().min(2.0 * total).max(1e-30 * total));
            round += 1;
            if round < OPTIONS.settling {
                continue;
            }
            let assumed = |at: usize| counts.weights[at] * sizes[at];
            // A bin with one heavy event says so by its own error.
            let looser = smoother.loosened(&logs, &fitted, OPTIONS.margin, |at| {
                (counts.variances[at] / assumed(at)).max(1.0)
            });
            if let Some(looser) = looser.filter(|_| round < OPTIONS.settling + OPTIONS.rounds) {
                slack = looser;
                continue;
            }
            let factor = total / smooth.iter().sum::<f64>();
            scale(&mut smooth, factor);
            let squares =
                (0..bins).map(|at| (counts.contents[at] - smooth[at]).powi(2) / assumed(at));
            return Some(Self {
                visible_noise: (squares.sum::<f64>() / counts.filled as f64).min(1.0),
                ratios: OfRatios::new(smoother.variances, OfRatios::in_lines(bins, lines.length)),
                lines,
                counts,
                smooth,
                sizes,
            });
        }
    }

    /// The smooth contents, each times a factor.
    fn times(&self, factors: &[f64]) -> Vec<f64> {
        self.lines.scatter(
            self.smooth
                .iter()
                .zip(factors)
                .map(|(content, factor)| content * factor),
        )
    }

    pub fn contents(&self) -> Vec<f64> {
        self.lines.scatter(self.smooth.iter().copied())
    }

    /// The variances that such a simulation has on average.
    pub fn variances(&self) -> Vec<f64> {
        self.times(&self.counts.weights)
    }

    /// A variation less the nominal, with its ratio to the nominal smoothed. One that leaves most
    /// bins as they are, such as the uncertainty of a single bin, has no noise to remove.
    pub fn shift(&self, shift: &[f64]) -> Vec<f64> {
        if 2 * shift.iter().filter(|&&change| change != 0.0).count() <= self.counts.filled {
            return shift.to_vec();
        }
        let ratios = self
            .counts
            .by_bin(|at| shift[self.lines.order[at]] / self.sizes[at]);
        let (most_noise, mut loose) = (OPTIONS.variation_noise * self.visible_noise, None);
        let mut round = 0;
        loop {
            let smoother: &OfRatios = loose.as_ref().unwrap_or(&self.ratios);
            let (smooth, noise) = smoother.fit(&ratios, most_noise, 0.0);
            round += 1;
            match smoother
                .loosened(&ratios, &smooth, OPTIONS.variation_margin, |_| noise)
                .filter(|_| round <= OPTIONS.rounds)
            {
                Some(slack) => loose = Some(OfRatios::new(smoother.variances.clone(), slack)),
                None => return self.times(&smooth),
            }
        }
    }
}
