//! The drawn rows: as they travel from the chunks, and as they stand in for the table.

use std::collections::{HashMap, VecDeque};

use ndarray::ArrayView2;
use serde::{Deserialize, Serialize};

use super::copies::are_copies;
use super::folds::Fold;
use super::frame::Frame;
use super::risk::{RegressionNoise, pulled_in};
use super::settings::Settings;
use super::shape::Shape;
use crate::error::Result;
use crate::linalg::{Matrix, add_scaled, dot};
use crate::objective::{Binned, FLOORS, Goal};
use crate::runtime::Runtime;
use crate::solvers::events::Events;
use crate::sums::BinSums;
use crate::sums::term::{HEAVIEST, MOMENTS, NOISE, VARIANCE};
use crate::table::{Array, Basis, Draw, Sample, row_hashes};

/// The parts of a sample, by rows. Those that it lacks are `None`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DrawnRows {
    /// How many rows of the table each stands for.
    inflation: Vec<f64>,
    scores: Vec<f64>,
    weights: Option<Vec<f64>>,
    derivatives: Option<Vec<f64>>,
    variances: Option<Vec<f64>>,
    background: Option<Vec<bool>>,
    groups: Option<Vec<u64>>,
    values: Option<Vec<f64>>,
}

impl DrawnRows {
    pub fn new(sample: &Sample, values: Option<&[f64]>, draw: Draw) -> Self {
        fn pick<T: Copy>(part: Option<&[T]>, rows: &[usize]) -> Option<Vec<T>> {
            part.map(|part| rows.iter().map(|&row| part[row]).collect())
        }
        let Draw { rows, inflation } = draw;
        let entries = |array: &Array| {
            let entries_of = |&row: &usize| (0..sample.width()).map(move |axis| (row, axis));
            rows.iter()
                .flat_map(entries_of)
                .map(|(row, axis)| array.get(row, axis))
                .collect()
        };
        Self {
            inflation,
            scores: entries(&sample.scores),
            weights: pick(sample.weights, &rows),
            derivatives: sample.derivatives.as_ref().map(entries),
            variances: pick(sample.variances, &rows),
            background: pick(sample.background, &rows),
            groups: pick(sample.groups, &rows),
            values: pick(values, &rows),
        }
    }

    pub fn merged(mut self, other: &Self) -> Self {
        fn join<T: Copy>(part: &mut Option<Vec<T>>, more: &Option<Vec<T>>) {
            part.iter_mut()
                .zip(more)
                .for_each(|(part, more)| part.extend(more));
        }
        self.inflation.extend(&other.inflation);
        self.scores.extend(&other.scores);
        join(&mut self.weights, &other.weights);
        join(&mut self.derivatives, &other.derivatives);
        join(&mut self.variances, &other.variances);
        join(&mut self.background, &other.background);
        join(&mut self.groups, &other.groups);
        join(&mut self.values, &other.values);
        self
    }

    fn sample<'a>(&'a self, width: usize) -> Sample<'a> {
        let array = |entries: &'a [f64]| {
            let view = ArrayView2::from_shape((self.inflation.len(), width), entries);
            Array::Double(view.expect("every row has each column"))
        };
        Sample {
            scores: array(&self.scores),
            weights: self.weights.as_deref(),
            derivatives: self.derivatives.as_deref().map(array),
            variances: self.variances.as_deref(),
            background: self.background.as_deref(),
            groups: self.groups.as_deref(),
        }
    }
}

/// The draw in working units, with what it shows of the table's noise.
pub struct StandIn {
    pub events: Events,
    pulled: Option<Events>,
    pub folds: Vec<Fold>,
    pub whole: bool,
    pub copies: bool,
    /// By how much rows that belong together raise the variance of a sum over the draw, and over
    /// the table (Kish's design effect).
    pub design_effect: f64,
    table_design_effect: f64,
    /// The table's sampling variance over the draw's. A fit flatters itself in proportion.
    pub noise_share: f64,
}

impl StandIn {
    pub fn new(
        rows: &DrawnRows,
        whole: bool,
        frame: &Frame,
        settings: &Settings,
        runtime: &Runtime,
    ) -> Result<Self> {
        let basis = &frame.basis;
        let (sample, inflation) = (rows.sample(basis.mean.len()), &rows.inflation);
        let mut events = Events::new(
            &sample,
            rows.values.as_deref(),
            inflation,
            &basis.layout.units,
            runtime,
        )?;

        let by_scores = || numbered(&row_hashes(&sample.scores, 0..sample.rows()));
        let tied = (settings.sampled && sample.groups.is_none()).then(by_scores);
        let copied = tied.filter(|tied| are_copies(tied, inflation, &sample.scores));
        let copies = copied.is_some();
        let grouped = copied.or(sample.groups.map(numbered));
        let [design_effect, table_design_effect] = match &grouped {
            Some(event_of) => design_effects(&events, event_of, inflation, basis),
            None => [1.0; 2],
        };
        events.set_term(NOISE, |_, noise| design_effect * noise);
        if settings.sampled && sample.weights.is_some() {
            let heaviest = heaviest_nearby(&events, &sample, inflation, basis, settings.along);
            events.set_term(HEAVIEST, |row, _| heaviest[row]);
        }
        let total = events.total();
        let noise_share = table_design_effect * total.0[0][VARIANCE] / total.0[0][NOISE];
        let pulled = (settings.sampled && !settings.along)
            .then(|| pulled_in(&events, basis))
            .flatten();
        let event_of = grouped.unwrap_or_else(|| (0..events.len() as u32).collect());
        let split = || {
            Fold::split(
                pulled.as_ref().unwrap_or(&events),
                &event_of,
                settings.seed,
                runtime,
            )
        };
        Ok(Self {
            folds: if settings.sampled { split()? } else { vec![] },
            pulled,
            events,
            whole,
            copies,
            design_effect,
            table_design_effect,
            noise_share: noise_share.min(1.0),
        })
    }

    /// The rows that rules are fitted to. They are judged on the real ones.
    pub fn tempered(&self) -> &Events {
        self.pulled.as_ref().unwrap_or(&self.events)
    }

    /// The mean and variance of what a rule with this information loses to the draw's noise, or to
    /// a `share` of it.
    pub fn noise_loss(
        &self,
        shape: &Shape,
        binned: &Binned,
        basis: &Basis,
        share: f64,
    ) -> (f64, f64) {
        RegressionNoise::of(&self.events, shape, binned, basis).loss(share * self.design_effect)
    }

    /// A pass's sums, with the terms that only the draw can give.
    pub fn completed(&self, shape: &Shape, mut sums: BinSums) -> BinSums {
        for (bin, drawn) in self.events.tally(shape).0.rows().enumerate() {
            sums.0[bin][NOISE] *= self.table_design_effect;
            sums.0[bin][HEAVIEST] = drawn[HEAVIEST];
        }
        sums
    }
}

fn numbered(keys: &[u64]) -> Vec<u32> {
    let mut numbers = HashMap::with_capacity(keys.len());
    let number = |&key: &u64| {
        let next = numbers.len() as u32;
        *numbers.entry(key).or_insert(next)
    };
    keys.iter().map(number).collect()
}

/// The variance of the whitened slopes by events over that by rows, in the draw and in the table.
fn design_effects(events: &Events, event_of: &[u32], inflation: &[f64], basis: &Basis) -> [f64; 2] {
    let whitening = basis.layout.on_rows(&basis.unbinned.inverse).matrix;
    let count = event_of.iter().max().map_or(0, |&last| last as usize + 1);
    let mut by_event = Matrix::zeros(count, whitening.height());
    let (mut terms, mut squares) = (vec![0.0; events.terms.dimension()], [0.0; 2]);
    for (row, &event) in event_of.iter().enumerate() {
        events.terms.read(row, &mut terms);
        let slope = whitening.apply(&terms[MOMENTS..]);
        add_scaled(
            &mut squares,
            dot(&slope, &slope),
            &[1.0, inflation[row].recip()],
        );
        add_scaled(&mut by_event[event as usize], 1.0, &slope);
    }
    let between = dot(by_event.entries(), by_event.entries()) - squares[0];
    squares.map(|squares| 1.0 + (between / squares).max(0.0))
}

/// For each background row, or each row if none is marked: its yield times the heaviest weight in
/// its neighbourhood.
///
/// Beyond its last row, a process still has about that row's weight of yield which the simulation
/// does not show. So a row counts as near until a few times its weight has been passed, along the
/// efficient score. Where samples are sliced, and the next slice is dense, that is no distance.
fn heaviest_nearby(
    events: &Events,
    sample: &Sample,
    inflation: &[f64],
    basis: &Basis,
    along: bool,
) -> Vec<f64> {
    let efficient = Goal::plain(basis).metric(&basis.unbinned).matrix;
    let mut point = vec![0.0; events.points.dimension()];
    let mut place = |row: usize| {
        events.points.read(row, &mut point);
        match efficient.height() {
            _ if along => point[0],
            1 => dot(&efficient[0], &point),
            _ => efficient.rows().map(|axis| dot(axis, &point).powi(2)).sum(),
        }
    };
    let counted = (0..events.len()).filter(|&row| sample.background.is_none_or(|mask| mask[row]));
    let mut order: Vec<(f64, usize)> = counted.map(|row| (place(row), row)).collect();
    order.sort_unstable_by(|left, right| left.0.total_cmp(&right.0));

    let mut heaviest = vec![0f64; events.len()];
    for _ in ["upwards", "downwards"] {
        // The weights within reach, heaviest first, each with the yield at which its reach ends.
        let (mut near, mut passed) = (VecDeque::<(f64, f64)>::new(), 0.0);
        for &(_, row) in &order {
            let held = events.points.weight(row);
            let weight = held / inflation[row];
            while near.front().is_some_and(|&(_, end)| end < passed) {
                near.pop_front();
            }
            while near.back().is_some_and(|&(other, _)| other <= weight) {
                near.pop_back();
            }
            passed += held;
            let end = passed + FLOORS.heaviest_rows * weight;
            if near.back().is_none_or(|&(_, other)| other < end) {
                near.push_back((weight, end));
            }
            heaviest[row] = heaviest[row].max(held * near[0].0);
        }
        order.reverse();
    }
    heaviest
}
