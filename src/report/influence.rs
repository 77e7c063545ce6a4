//! How each row sways a report, and the intervals that follow by the delta method.

use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::kernels::{BLOCK, Column, Label, squared_norms, transform, vectorized};
use crate::linalg::{Affine, Matrix, add_scaled, dot, scale};
use crate::objective::{Binned, variance_share};
use crate::runtime::{Runtime, pieces};
use crate::sums::load_derivatives;
use crate::table::{Basis, Sample, uniform};

const NORMAL_95: f64 = 1.959963984540054;
/// Groups of rows are pooled at random, which leaves a standard error good to 3%.
const POOLS: usize = 512;
/// A sample lacks, one time in twenty, rows of which it should have this many: `−ln 0.05`.
const UNSEEN_ROWS: f64 = 3.0;
/// In a tail of index α, what lies beyond a value is on average `α / (α − 1)` times as large. This
/// is for α = 4/3, a little heavier than the squares of Student's t with three degrees of freedom.
const BEYOND: f64 = 4.0;
/// Rows that all lie within this many standard deviations show no tail.
const OUTLYING: f64 = 3.0;

/// The share by which sigma² on new rows exceeds that on the rows of a fit, and its variance.
#[derive(Clone, Copy, Debug, Default)]
pub struct Optimism {
    pub excess: f64,
    pub variance: f64,
}

impl Optimism {
    /// For a table with this share of the sampling variance.
    pub fn scaled(self, share: f64) -> Self {
        Self {
            excess: share * self.excess,
            variance: share * share * self.variance,
        }
    }

    /// With a further loss in nats, of this variance.
    pub fn and(self, loss: f64, variance: f64) -> Self {
        let growth = loss.exp();
        let total = (1.0 + self.excess) * growth;
        Self {
            excess: total - 1.0,
            variance: self.variance * growth * growth + variance * total * total,
        }
    }
}

/// The first-order sway of rows on the log of the retention, and then of each sigma.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Influence {
    /// Sums over rows of each sway, and of its square.
    powers: Matrix,
    /// The most that one row lowers the retention.
    worst: f64,
    /// For rows in groups: each pool's sways, and then its number of rows.
    pools: Matrix,
}

impl Influence {
    fn empty(figures: usize, grouped: bool) -> Self {
        Self {
            powers: Matrix::zeros(2, figures),
            worst: 0.0,
            pools: Matrix::zeros(POOLS * usize::from(grouped), figures + 1),
        }
    }

    pub fn merged(mut self, other: &Self) -> Self {
        add_scaled(self.powers.entries_mut(), 1.0, other.powers.entries());
        add_scaled(self.pools.entries_mut(), 1.0, other.pools.entries());
        self.worst = self.worst.max(other.worst);
        self
    }

    /// For each figure: how far its 95% interval reaches down and up, on the log scale.
    ///
    /// Far rows add to the unbinned information and little to the bins', and a sample that has too
    /// few of them also understates its variance. So the retention's lower end allows for some
    /// rows beyond the worst.
    pub fn intervals(&self, rows: f64, optimism: Optimism) -> Vec<[f64; 2]> {
        let figures = self.powers.width();
        let by_pools = |figure: usize| {
            let mean = self.powers[0][figure] / rows;
            self.pools
                .rows()
                .map(move |pool| pool[figure] - mean * pool[figures])
        };
        let variance = |figure: usize| match self.pools.height() {
            0 => (self.powers[1][figure] - self.powers[0][figure].powi(2) / rows).max(0.0),
            _ => by_pools(figure).map(|sway| sway * sway).sum(),
        };
        let (loss, doubt) = (
            optimism.excess.ln_1p(),
            optimism.variance / (1.0 + optimism.excess).powi(2),
        );
        // Towards less information, and towards more. A fit's loss is not negative.
        let reach = |variance: f64| {
            let both = NORMAL_95 * (variance + doubt).sqrt();
            [both, both.min(loss.max(0.0) + NORMAL_95 * variance.sqrt())]
        };
        let worst = by_pools(0).fold(self.worst, |worst, sway| worst.max(-sway));
        let has_tail = worst > OUTLYING * (variance(0) / rows).sqrt();
        let worst = if has_tail { BEYOND * worst } else { 0.0 };
        let unseen = UNSEEN_ROWS * worst;
        let retention = [
            unseen + reach(variance(0) + unseen * worst)[0],
            reach(variance(0))[1],
        ];
        let sigma = |figure: usize| {
            let [less, more] = reach(4.0 * variance(figure));
            [more / 2.0, less / 2.0]
        };
        [retention]
            .into_iter()
            .chain((1..figures).map(sigma))
            .collect()
    }

    /// A row adds `2 gᵀG μ − (w + w²) μᵀG μ` to a criterion of gradient G, the square only under
    /// `mc_uncertainty`.
    pub fn of(
        bins: &Binned,
        basis: &Basis,
        sample: &Sample,
        labels: &[Label],
        runtime: &Runtime,
    ) -> Result<Self> {
        let (layout, first, count) = (
            &basis.layout,
            basis.layout.first_interest,
            basis.model.interest.len(),
        );
        let efficient = bins.factor.efficient(first);
        let (binned, unbinned) = (
            layout.on_rows(&efficient),
            layout.on_rows(&basis.unbinned.efficient(first)),
        );
        let centres = efficient.times_transposed(&bins.means);
        // Sigma j responds along column j of the whitening map.
        let mut axes = Matrix::from_fn(count, count, |parameter, axis| {
            efficient[axis][first + parameter]
        });
        for parameter in 0..count {
            let length = dot(&axes[parameter], &axes[parameter]).sqrt();
            scale(&mut axes[parameter], length.max(f64::MIN_POSITIVE).recip());
        }
        let (axes, slopes) = (Affine::linear(axes), Affine::linear(binned.matrix.clone()));
        let variance_share = variance_share(basis);

        let empty = || Self::empty(count + 1, sample.groups.is_some());
        let part = |chunk| {
            let (mut found, mut sways, mut worst) =
                (empty(), Column::zeros(count + 1), Column::default());
            let mut block = Column::zeros(sample.width());
            let [mut pull, mut mean, mut first_spare, mut second_spare] =
                [(); 4].map(|()| Column::zeros(count));
            let mut sums = vec![[Column::default(); 2]; count + 1];
            for rows in pieces(chunk, BLOCK) {
                let weights = layout.units.load(sample, rows.clone(), &mut block);
                transform(&unbinned, &block, &mut first_spare);
                let full = squared_norms(&first_spare, &[]);
                for (column, centre) in mean.iter_mut().zip(centres.rows()) {
                    for (value, &label) in column.iter_mut().zip(&labels[rows.clone()]) {
                        *value = centre[usize::from(label)];
                    }
                }
                let mut factors = weights;
                if let Some(derivatives) = &sample.derivatives {
                    load_derivatives(
                        derivatives,
                        &layout.units,
                        rows.clone(),
                        &weights,
                        &mut block,
                    );
                    factors = Column::from_fn(|lane| f64::from(lane < rows.len()));
                }
                transform(&slopes, &block, &mut pull);
                vectorized(
                    #[inline(always)]
                    || {
                        let mut sway = Column::from_fn(|lane| -weights[lane] * full[lane]);
                        for ((pull, mean), offset) in pull.iter_mut().zip(&mean).zip(&binned.offset)
                        {
                            for lane in 0..BLOCK {
                                let weight = weights[lane];
                                let slope = factors[lane] * pull[lane] + weight * offset;
                                pull[lane] = 2.0 * slope
                                    - weight * (1.0 + variance_share * weight) * mean[lane];
                                sway[lane] += pull[lane] * mean[lane];
                            }
                        }
                        sways[0] = Column::from_fn(|lane| sway[lane] / count as f64);
                        transform(&axes, &pull, &mut first_spare);
                        transform(&axes, &mean, &mut second_spare);
                        for ((sway, pull), mean) in
                            sways[1..].iter_mut().zip(&first_spare).zip(&second_spare)
                        {
                            *sway = Column::from_fn(|lane| -0.5 * pull[lane] * mean[lane]);
                        }
                        for ([sum, squares], sway) in sums.iter_mut().zip(&sways) {
                            for lane in 0..BLOCK {
                                sum[lane] += sway[lane];
                                squares[lane] += sway[lane] * sway[lane];
                            }
                        }
                        worst = Column::from_fn(|lane| worst[lane].max(-sways[0][lane]));
                    },
                );
                for (lane, &group) in sample
                    .groups
                    .iter()
                    .flat_map(|all| &all[rows.clone()])
                    .enumerate()
                {
                    let pool = &mut found.pools[(POOLS as f64 * uniform(group, 0)) as usize];
                    sways
                        .iter()
                        .zip(&mut *pool)
                        .for_each(|(sway, sum)| *sum += sway[lane]);
                    pool[count + 1] += 1.0;
                }
            }
            found.powers =
                Matrix::from_fn(2, count + 1, |power, figure| sums[figure][power].total());
            found.worst = worst.iter().fold(0.0, |worst, &lane| lane.max(worst));
            found
        };
        runtime.fold_chunks(sample.rows(), empty(), part, Self::merged)
    }
}
