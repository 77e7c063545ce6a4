//! What one run of fine bins is worth, with the factors of that bin alone profiled.
//!
//! Interpolations are linear in the templates, so at any point a run's yields are sums of those of
//! its fine bins. For sigma the "yields" are their slopes along the tilt, and the worth is
//! `slope² / (W + v)`. For the other figures it is the deviance of the run's Asimov count.

use super::strip::{BinRun, Prefix};
use crate::linalg::{Matrix, add_scaled, dot};
use crate::workspace::cell::best_factor;
use crate::workspace::parameter::poisson_loss;
use crate::workspace::{BinCell, BinnedModel, Channel, Parameter};

/// Shared factors are solved by iteration. Stopping early leaves a worth too high, which is safe.
const MOST_ROUNDS: usize = 50;
/// A shared factor is kept above this, since it moves by shares of itself.
const LEAST_FACTOR: f64 = 1e-9;
const SETTLED: f64 = 1e-13;

/// The start of a per-bin factor in a merged bin, where those of the fine bins differ: their mean,
/// weighted by the yields that they scale, as `Workspace.merged` writes it.
struct MeanStart {
    /// The weights, and the weights times the starts.
    sums: Option<[Prefix; 2]>,
    is_fixed: bool,
}

impl MeanStart {
    fn new(parameters: &[Parameter], nominal: &[f64]) -> Self {
        let weights = Vec::from_iter(nominal.iter().map(|size| size.abs().max(1e-100)));
        let starts = Vec::from_iter(
            weights
                .iter()
                .zip(parameters)
                .map(|(weight, one)| weight * one.start),
        );
        let is_plain = parameters.iter().all(|one| one.start == 1.0);
        Self {
            sums: (!is_plain).then(|| [Prefix::of(&weights), Prefix::of(&starts)]),
            is_fixed: parameters.iter().all(Parameter::is_fixed),
        }
    }

    #[inline]
    fn merged(&self, mut parameter: Parameter, run: BinRun) -> Parameter {
        if let Some([weights, starts]) = &self.sums {
            let mean = starts.sum(run.start, run.end) / weights.sum(run.start, run.end);
            parameter.start = if mean.is_finite() {
                mean
            } else {
                parameter.start
            };
            if self.is_fixed || parameter.is_fixed() {
                parameter = parameter.fixed_at(parameter.start);
            }
        }
        parameter
    }
}

/// A channel of a strip. The factors that it shares bin by bin are taken out of its templates and
/// left to the cell, so its groups are split by them too.
pub struct Member {
    pub channel: Channel,
    /// The strip's shared factors on each group.
    shared: Vec<Vec<usize>>,
    /// Each group's Asimov yields.
    truth: Vec<Prefix>,
    /// The nominal and the variance of each own factor.
    own: Vec<([Prefix; 2], MeanStart)>,
}

/// The channels of a strip under one hypothesis.
pub struct Members {
    pub members: Vec<Member>,
    /// Whether there is one channel, with no shared factor and every own factor starting at one.
    pub is_plain: bool,
    /// Each shared factor, with the widest of its bounds.
    factors: Vec<(Parameter, MeanStart)>,
}

impl Members {
    pub fn new(model: &BinnedModel, channels: &[usize], truth: &[f64]) -> Self {
        let (mut factors, mut sizes): (Vec<Vec<usize>>, Vec<Vec<f64>>) = (vec![], vec![]);
        let mut member = |&index: &usize| {
            let (given, mut kinds) = (&model.channels[index], vec![]);
            let mut channel = given.clone();
            if given
                .templates
                .iter()
                .all(|template| template.bin_factors.is_empty())
            {
                kinds.extend((0..given.groups.len()).map(|group| (group, vec![])));
            } else {
                let mut templates = given.templates.to_vec();
                for template in &mut templates {
                    let shared = template.bin_factors.drain(..).map(|slots| {
                        place_of(
                            &mut factors,
                            slots.iter().map(|&slot| given.parameters[slot]).collect(),
                        )
                    });
                    let shared: Vec<usize> = shared.collect();
                    sizes.resize(factors.len(), vec![0.0; given.bins()]);
                    shared
                        .iter()
                        .for_each(|&factor| add_scaled(&mut sizes[factor], 1.0, &template.nominal));
                    template.group = place_of(&mut kinds, (template.group, shared));
                }
                channel.templates = templates.into();
                channel.groups = kinds
                    .iter()
                    .map(|kind| given.groups[kind.0].clone())
                    .collect();
            }
            Member {
                shared: kinds.into_iter().map(|kind| kind.1).collect(),
                truth: channel.yields(truth).rows().map(Prefix::of).collect(),
                own: Vec::from_iter(channel.own.iter().map(|own| {
                    (
                        [Prefix::of(&own.nominal), Prefix::of(&own.variance)],
                        MeanStart::new(&own.parameters, &own.nominal),
                    )
                })),
                channel,
            }
        };
        let members: Vec<Member> = channels.iter().map(&mut member).collect();
        let starts_at_one = members[0]
            .own
            .iter()
            .all(|(_, starts)| starts.sums.is_none());
        let factor = |(indices, sizes): (&Vec<usize>, &Vec<f64>)| {
            let parameters = Vec::from_iter(indices.iter().map(|&index| model.parameters[index]));
            let widen = |wide: Parameter, one: &Parameter| Parameter {
                low: wide.low.min(one.low).max(LEAST_FACTOR),
                high: wide.high.max(one.high),
                ..wide
            };
            (
                parameters.iter().fold(parameters[0], widen),
                MeanStart::new(&parameters, sizes),
            )
        };
        Self {
            is_plain: members.len() == 1 && factors.is_empty() && starts_at_one,
            members,
            factors: factors.iter().zip(&sizes).map(factor).collect(),
        }
    }

    /// `RunCell::deviance` in closed form, for the usual run: a plain one of several fine bins,
    /// with at most one own factor.
    #[inline]
    pub fn plain_deviance(&self, run: BinRun, yields: &[Prefix]) -> Option<f64> {
        let (member, sum) = (&self.members[0], |sums: &Prefix| {
            sums.sum(run.start, run.end)
        });
        (self.is_plain && member.own.len() < 2 && run.end - run.start > 1).then_some(())?;
        let count =
            Some(member.truth.iter().map(sum).sum::<f64>()).filter(|count| *count >= 0.0)?;
        let (mut rest, mut reach) = (0.0, 0.0);
        for (factors, yields) in member.channel.groups.iter().zip(yields) {
            *(if factors.is_empty() {
                &mut rest
            } else {
                &mut reach
            }) += sum(yields);
        }
        let Some(([nominal, variance], _)) = member.own.first() else {
            return Some(2.0 * poisson_loss(count, rest));
        };
        let own = member.channel.own[0].parameter(sum(nominal), sum(variance));
        let factor = own.clamp(best_factor(&own, count, reach, rest));
        Some(2.0 * (poisson_loss(count, rest + reach * factor) + own.constraint.loss(factor)))
    }
}

fn place_of<T: PartialEq>(list: &mut Vec<T>, entry: T) -> usize {
    list.iter()
        .position(|known| *known == entry)
        .unwrap_or_else(|| {
            list.push(entry);
            list.len() - 1
        })
}

/// One channel's bin of the run last solved.
struct MemberBin<'a> {
    member: &'a Member,
    cell: BinCell<'a>,
    own: Vec<Parameter>,
    /// Yields by group, times the shared factors.
    yields: Vec<f64>,
    count: f64,
    /// `W + v` of the Asimov count.
    variance: f64,
    /// One over the standard deviation by which the bin's residual is counted.
    precision: f64,
}

impl MemberBin<'_> {
    #[inline]
    fn load(&mut self, yields: &[Prefix], run: BinRun, factors: &[f64]) {
        for ((amount, prefix), shared) in
            self.yields.iter_mut().zip(yields).zip(&self.member.shared)
        {
            let scale: f64 = shared.iter().map(|&factor| factors[factor]).product();
            *amount = scale * prefix.sum(run.start, run.end);
        }
    }

    /// Takes the run's Asimov data.
    #[inline]
    fn observe(&mut self, run: BinRun, factors: &[f64]) {
        self.own.clear();
        for (factor, (sums, starts)) in self.member.channel.own.iter().zip(&self.member.own) {
            let mut own = match run.end - run.start {
                1 => factor.parameters[run.start],
                _ => starts.merged(
                    factor.parameter(
                        sums[0].sum(run.start, run.end),
                        sums[1].sum(run.start, run.end),
                    ),
                    run,
                ),
            };
            own.constraint = own.constraint.centred_on(own.start);
            self.own.push(own);
        }
        self.load(&self.member.truth, run, factors);
        self.variance = self.cell.variance(&self.yields, &self.own);
        self.count = self.cell.expected;
    }

    /// The product of a group's own factors.
    #[inline]
    fn own_scale(&self, group: usize) -> f64 {
        let factors = self.member.channel.groups[group].iter();
        factors.map(|&factor| self.cell.factors[factor]).product()
    }

    /// The scaled expectation of the groups that `counts` picks by their shared factors.
    #[inline]
    fn part(&self, counts: impl Fn(&[usize]) -> bool) -> f64 {
        let groups = (0..self.yields.len()).filter(|&group| counts(&self.member.shared[group]));
        self.precision
            * groups
                .map(|group| self.own_scale(group) * self.yields[group])
                .sum::<f64>()
    }
}

/// Scratch space for the runs of one strip, and the state of the last one solved.
pub struct RunCell<'a> {
    members: &'a Members,
    bins: Vec<MemberBin<'a>>,
    factors: Vec<f64>,
    /// For each shared factor, the change of each member's residual with a share of it.
    pulls: Matrix,
    /// A fit has bounds, which the Fisher information does not know.
    is_bounded: bool,
    /// Near the point, the worth changes as the sum of the squares of these, one for each member.
    pub residuals: Vec<f64>,
}

impl<'a> RunCell<'a> {
    pub fn new(members: &'a Members) -> Self {
        let bin = |member: &'a Member| MemberBin {
            member,
            cell: BinCell::new(&member.channel.groups),
            own: vec![],
            yields: vec![0.0; member.truth.len()],
            count: 0.0,
            variance: 0.0,
            precision: 0.0,
        };
        Self {
            members,
            bins: members.members.iter().map(bin).collect(),
            factors: vec![1.0; members.factors.len()],
            pulls: Matrix::zeros(members.factors.len(), members.members.len()),
            is_bounded: false,
            residuals: vec![0.0; members.members.len()],
        }
    }

    #[inline]
    fn observe(&mut self, run: BinRun) {
        for (factor, (parameter, starts)) in self.factors.iter_mut().zip(&self.members.factors) {
            *factor = starts.merged(*parameter, run).start;
        }
        self.bins
            .iter_mut()
            .for_each(|bin| bin.observe(run, &self.factors));
    }

    /// `1 / (W + v)` of a run of one channel.
    #[inline]
    pub fn weight(&mut self, run: BinRun) -> f64 {
        self.observe(run);
        if self.bins[0].count > 0.0 {
            self.bins[0].variance.recip()
        } else {
            0.0
        }
    }

    #[inline]
    fn set_pulls(&mut self) {
        for (factor, (_, starts)) in self.members.factors.iter().enumerate() {
            let moves = !starts.is_fixed;
            for (pull, bin) in self.pulls[factor].iter_mut().zip(&self.bins) {
                *pull = bin.part(|shared| moves && shared.contains(&factor));
            }
        }
    }

    /// Unit vectors that span the pulls: what the shared factors can absorb of the residuals.
    fn absorbed(&self) -> Vec<Vec<f64>> {
        let mut basis: Vec<Vec<f64>> = vec![];
        for (factor, pull) in self.pulls.rows().enumerate() {
            if self.is_bounded
                && !self.members.factors[factor]
                    .0
                    .is_inside(self.factors[factor])
            {
                continue;
            }
            let mut rest = pull.to_vec();
            basis
                .iter()
                .for_each(|axis| add_scaled(&mut rest, -dot(axis, pull), axis));
            let length = dot(&rest, &rest).sqrt();
            if length > 1e-7 * dot(pull, pull).sqrt() {
                basis.push(rest.iter().map(|entry| entry / length).collect());
            }
        }
        basis
    }

    /// The information along the tilt whose `slopes` these are, by member and group.
    #[inline]
    pub fn information(&mut self, run: BinRun, slopes: &[Vec<Prefix>]) -> f64 {
        self.observe(run);
        for bin in &mut self.bins {
            bin.precision = if bin.count > 0.0 {
                bin.variance.sqrt().recip()
            } else {
                0.0
            };
        }
        self.set_pulls();
        for ((residual, bin), slopes) in self.residuals.iter_mut().zip(&mut self.bins).zip(slopes) {
            bin.load(slopes, run, &self.factors);
            *residual = bin.part(|_| true);
        }
        for axis in self.absorbed() {
            let along = dot(&axis, &self.residuals);
            add_scaled(&mut self.residuals, -along, &axis);
        }
        dot(&self.residuals, &self.residuals)
    }

    /// The deviance at the point whose `yields` these are. A bin that expects less than nothing
    /// has no Asimov count, and is left out.
    #[inline]
    pub fn deviance(&mut self, run: BinRun, yields: &[Vec<Prefix>]) -> f64 {
        self.observe(run);
        self.is_bounded = true;
        let (mut least, mut best) = (f64::INFINITY, self.factors.clone());
        for _ in 0..MOST_ROUNDS {
            let mut loss = 0.0;
            for (bin, yields) in self
                .bins
                .iter_mut()
                .zip(yields)
                .filter(|bin| bin.0.count >= 0.0)
            {
                bin.load(yields, run, &self.factors);
                loss += bin.cell.profile(&bin.yields, bin.count, &bin.own);
            }
            if self.factors.is_empty() || (least - loss).abs() < SETTLED * (1.0 + least.min(loss)) {
                return 2.0 * loss;
            }
            if loss >= least {
                // Go halfway back or, if no count has been possible yet, upwards.
                for ((factor, best), (bounds, _)) in self
                    .factors
                    .iter_mut()
                    .zip(&best)
                    .zip(&self.members.factors)
                {
                    *factor = bounds.clamp(if least.is_finite() {
                        (*factor + best) / 2.0
                    } else {
                        2.0 * *factor
                    });
                }
                continue;
            }
            least = loss;
            best.clone_from(&self.factors);
            self.linearise();
            for (factor, pull) in self
                .pulls
                .rows()
                .enumerate()
                .filter(|pull| dot(pull.1, pull.1) > 0.0)
            {
                let step = (-dot(pull, &self.residuals) / dot(pull, pull)).clamp(-0.9, 9.0);
                let moved = self.members.factors[factor]
                    .0
                    .clamp(self.factors[factor] * (1.0 + step));
                add_scaled(
                    &mut self.residuals,
                    moved / self.factors[factor] - 1.0,
                    pull,
                );
                self.factors[factor] = moved;
            }
        }
        2.0 * least
    }

    /// Sets the residuals of a Gauss-Newton step, after `deviance`.
    pub fn linearise(&mut self) {
        for (residual, bin) in self.residuals.iter_mut().zip(&mut self.bins) {
            let (expected, count) = (bin.cell.expected, bin.count);
            (*residual, bin.precision) = (0.0, 0.0);
            if count >= 0.0 && expected > 0.0 {
                // The curvature only steers, so it is kept finite where the count says nothing.
                let mut own = bin.own.iter().zip(&bin.cell.factors);
                let gives = own.all(|(own, &at)| own.is_fixed() || own.is_inside(at));
                let own = f64::from(gives) * (bin.variance - count).min(1e9 * expected);
                bin.precision = (expected * expected / count.max(0.1 * expected) + own)
                    .sqrt()
                    .recip();
                *residual = (1.0 - count / expected) / bin.precision;
            }
        }
        self.set_pulls();
    }

    /// The residuals' derivatives in all the shared parameters, a row for each member. `totals`
    /// holds each member's Jacobian, summed along the bins.
    pub fn derivatives(&self, run: BinRun, totals: &[Matrix], parameters: usize) -> Matrix {
        let mut rows = Matrix::zeros(self.bins.len(), parameters);
        for (index, (bin, totals)) in self.bins.iter().zip(totals).enumerate() {
            let (row, channel) = (&mut rows[index], &bin.member.channel);
            for (group, shared) in bin.member.shared.iter().enumerate() {
                let scale: f64 = shared.iter().map(|&factor| self.factors[factor]).product();
                let (scale, first) = (
                    bin.precision * scale * bin.own_scale(group),
                    group * (channel.bins() + 1),
                );
                let changes = totals[first + run.end]
                    .iter()
                    .zip(&totals[first + run.start]);
                for (&parameter, (high, low)) in channel.parameters.iter().zip(changes) {
                    row[parameter] += scale * (high - low);
                }
            }
        }
        for axis in self.absorbed() {
            let along = Matrix::from_rows(axis.len(), [&axis]).times(&rows);
            (0..axis.len())
                .for_each(|member| add_scaled(&mut rows[member], -axis[member], &along[0]));
        }
        rows
    }
}
