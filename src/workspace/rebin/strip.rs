//! Channels that are cut alike, and the runs of their bins that meet the floors.

use super::{Figure, Request};
use crate::error::Result;
use crate::linalg::add_scaled;
use crate::objective::Floors;
use crate::runtime::Runtime;
use crate::solvers::cuts::BARRED;
use crate::workspace::{BinnedModel, Channel};

/// By default a bin rests on this many effective simulated events, and expects this many events.
const DEFAULT_EFFECTIVE_EVENTS: f64 = 10.0;
const DEFAULT_YIELD: f64 = 1.0;
/// Sums in another order may fall short of a floor by this share.
const ROUNDING: f64 = 1e-13;

/// Running totals in twice the precision of a float, so that a difference of two keeps a light bin
/// beside a heavy one.
#[derive(Clone, Debug)]
pub struct Prefix(Vec<[f64; 2]>);

impl Prefix {
    pub fn of(values: &[f64]) -> Self {
        let mut totals = Vec::with_capacity(values.len() + 1);
        totals.push([0.0; 2]);
        for (at, value) in values.iter().enumerate() {
            let [high, low] = totals[at];
            let sum = high + value;
            let part = sum - high;
            totals.push([sum, low + (high - (sum - part)) + (value - part)]);
        }
        Self(totals)
    }

    #[inline]
    pub fn sum(&self, start: usize, end: usize) -> f64 {
        (self.0[end][0] - self.0[start][0]) + (self.0[end][1] - self.0[start][1])
    }
}

/// A run of the fine bins of one strip.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct BinRun {
    pub strip: usize,
    pub start: usize,
    pub end: usize,
}

impl BinRun {
    pub fn all(binning: &[Vec<usize>]) -> impl Iterator<Item = Self> {
        binning.iter().enumerate().flat_map(|(strip, ends)| {
            ends.windows(2).map(move |pair| Self {
                strip,
                start: pair[0],
                end: pair[1],
            })
        })
    }

    /// The place in a table of all runs by their end, the shortest first.
    #[inline]
    pub fn place(&self) -> usize {
        self.end * (self.end + 1) / 2 - 1 - self.start
    }
}

/// What one channel expects in each fine bin at a signal strength of one, and at zero.
struct Contents {
    total: [Prefix; 2],
    background: [Prefix; 2],
}

impl Contents {
    fn of(model: &BinnedModel, channel: &Channel, interest: usize) -> Self {
        let [total, background] = [1.0, 0.0].map(|strength| {
            let mut x = model.start();
            x[interest] = strength;
            let mut sums = [vec![0.0; channel.bins()], vec![0.0; channel.bins()]];
            let yields = channel.template_yields(&x, &channel.own_starts());
            let size = |values: &[f64]| values.iter().map(|value| value.abs()).sum::<f64>();
            for (yields, template) in yields.rows().zip(channel.templates.iter()) {
                let scale = size(yields) / size(&template.nominal).max(f64::MIN_POSITIVE);
                add_scaled(&mut sums[0], 1.0, yields);
                add_scaled(&mut sums[1], scale * scale, &template.variance);
            }
            sums.map(|sums| Prefix::of(&sums))
        });
        Self { total, background }
    }

    #[inline]
    fn admit(&self, floors: &Floors, figure: Figure, start: usize, end: usize) -> bool {
        let meets = |held: f64, floor: f64| held >= floor * (1.0 - ROUNDING);
        let is_simulated = |[yields, variance]: &[Prefix; 2]| {
            let floor = floors.effective_rows.unwrap_or(DEFAULT_EFFECTIVE_EVENTS);
            meets(
                yields.sum(start, end).powi(2),
                floor * variance.sum(start, end),
            )
        };
        let (total, background) = (
            self.total[0].sum(start, end),
            self.background[0].sum(start, end),
        );
        let is_search = figure != Figure::Sigma;
        let default = |applies: bool| f64::from(applies) * DEFAULT_YIELD;
        let least_background = floors.background.unwrap_or(default(is_search));
        let counts_background = is_search || least_background > 0.0;
        total > 0.0
            && meets((end - start) as f64, floors.rows.unwrap_or(0.0))
            && meets(total, floors.total.unwrap_or(default(!is_search)))
            && (is_search || is_simulated(&self.total))
            && (!counts_background || meets(background, least_background) && is_simulated(&self.background))
            // One event on no background would be a discovery of infinite significance.
            && (figure != Figure::Significance || background > 0.0)
    }
}

/// One channel, or several that share a factor in each bin and must therefore keep the same edges.
#[derive(Clone, Debug)]
pub struct Strip {
    pub channels: Vec<usize>,
    pub bins: usize,
    /// The most runs that it may have, if it has a limit of its own.
    pub most: Option<usize>,
    /// No more runs than this can meet the floors.
    pub most_runs: usize,
    /// A strip is kept as it is on request. One that is too small for the floors becomes one bin.
    pub kept: bool,
    pub too_small: bool,
    /// By `BinRun::place`. Empty if the strip has only one binning.
    pub admitted: Vec<bool>,
}

impl Strip {
    /// Links the channels, and notes which runs meet the floors under every hypothesis.
    pub fn all(
        models: &[(&BinnedModel, usize)],
        request: &Request,
        runtime: &Runtime,
    ) -> Result<Vec<Self>> {
        let mut leaders: Vec<usize> = (0..models[0].0.channels.len()).collect();
        for (model, _) in models {
            let mut holders = vec![None; model.parameters.len()];
            for (index, channel) in model.channels.iter().enumerate() {
                for slots in channel
                    .templates
                    .iter()
                    .flat_map(|template| &template.bin_factors)
                {
                    let holder = *holders[channel.parameters[slots[0]]].get_or_insert(index);
                    let (old, new) = (leaders[index], leaders[holder]);
                    leaders
                        .iter_mut()
                        .filter(|leader| **leader == old)
                        .for_each(|leader| *leader = new);
                }
            }
        }
        let members =
            |leader| Vec::from_iter((0..leaders.len()).filter(|&index| leaders[index] == leader));
        let strip = |channels: Vec<usize>| {
            let bins = models[0].0.channels[channels[0]].bins();
            let mut contents = vec![];
            for &(model, interest) in models {
                let of = |&index: &usize| Contents::of(model, &model.channels[index], interest);
                contents.extend(channels.iter().map(of));
            }
            let admit = |start, end| {
                contents
                    .iter()
                    .all(|one| one.admit(&request.floors, request.figure, start, end))
            };
            let kept = channels.iter().any(|&index| request.keep[index]);
            // Runs that meet the floors still do when joined, so if the whole fails, all binnings do.
            let too_small = !kept && !admit(0, bins);
            let ends = (1..=bins).filter(|_| !kept && !too_small);
            let mut most_runs = vec![0; bins + 1];
            let mut admitted = Vec::new();
            for end in ends.take_while(|_| runtime.check().is_ok()) {
                admitted.extend((0..end).rev().map(|start| admit(start, end)));
                let shortest = admitted[admitted.len() - end..]
                    .iter()
                    .position(|&admitted| admitted);
                most_runs[end] = shortest
                    .map_or(0, |length| 1 + most_runs[end - 1 - length])
                    .max(most_runs[end - 1]);
            }
            Self {
                most_runs: if kept { bins } else { most_runs[bins].max(1) },
                admitted,
                most: channels
                    .iter()
                    .filter_map(|&index| request.most_by_channel[index])
                    .min(),
                channels,
                bins,
                kept,
                too_small,
            }
        };
        let linked = (0..leaders.len())
            .map(members)
            .filter(|channels| !channels.is_empty());
        let strips = runtime.map(Vec::from_iter(linked), strip)?;
        runtime.check().map(|()| strips)
    }

    #[inline]
    pub fn admits(&self, run: BinRun) -> bool {
        match (self.kept, self.too_small) {
            (true, _) => run.end - run.start == 1,
            (_, true) => run.end - run.start == self.bins,
            _ => self.admitted[run.place()],
        }
    }

    /// Sets the worth of each run that ends at `end`, shortest first, to zero or to `BARRED`.
    pub fn bar(&self, end: usize, worths: &mut [f64]) {
        for (worth, start) in worths.iter_mut().zip((0..end).rev()) {
            *worth = if self.admits(BinRun {
                strip: 0,
                start,
                end,
            }) {
                0.0
            } else {
                BARRED
            };
        }
    }

    /// The fewest bins that it takes from a budget.
    pub fn fewest_bins(&self) -> usize {
        self.channels.len() * if self.kept { self.bins } else { 1 }
    }
}
