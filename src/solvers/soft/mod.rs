//! The soft fit: rows are shared among cells by a softmax, whose temperature falls in stages.
//!
//! Unlike the exchange it takes the whole model: signed weights, own derivatives, the simulation's
//! own uncertainty and, as a penalty, floors.

mod ascent;
mod kernel;
#[cfg(test)]
mod tests;

use crate::error::Result;
use crate::kernels::{Column, transform};
use crate::linalg::{Affine, Matrix, add_scaled, dot, scale};
use crate::objective::Goal;
use crate::runtime::Runtime;
use crate::solvers::events::Events;

/// What a bin pays, in nats, for the squared log of its shortfall from a floor.
const FLOOR_PRICE: f64 = 0.3;
const TOLERANCE: f64 = 2e-5;

/// Temperatures are in units of the typical margin between a row's best and second-best cell.
#[derive(Clone, Copy, Debug)]
pub struct Annealing {
    pub first: f64,
    pub last: f64,
    /// Steps of the optimiser at each temperature.
    pub max_steps: usize,
}

impl Annealing {
    /// What a default fit spends on improving its best hard rule.
    pub const POLISH: Self = Self {
        first: 0.3,
        last: 0.08,
        max_steps: 25,
    };

    fn temperatures(self) -> impl Iterator<Item = f64> {
        let halvings = (self.first / self.last).log2().round().max(1.0);
        (0..=halvings as usize)
            .map(move |stage| self.first * (self.last / self.first).powf(stage as f64 / halvings))
    }
}

/// The criterion as a function of each cell's slopes and offset on whitened rows.
///
/// Scaling all forms up would sharpen the softmax, so they are held to a fixed spread of slopes.
struct Problem<'a> {
    events: &'a Events,
    goal: &'a Goal<'a>,
    whitening: Matrix,
    sharpness: f64,
    runtime: &'a Runtime,
}

impl<'a> Problem<'a> {
    fn new(events: &'a Events, goal: &'a Goal, runtime: &'a Runtime) -> Self {
        let mut whitening = goal
            .basis
            .layout
            .on_rows(&goal.basis.unbinned.inverse)
            .matrix;
        scale(whitening.entries_mut(), goal.basis.mass.sqrt());
        Self {
            events,
            goal,
            whitening,
            sharpness: 1.0,
            runtime,
        }
    }

    /// The parameters of some forms, less their mean, which no softmax sees.
    fn parameters(&self, forms: &Affine) -> Vec<f64> {
        let (basis, size) = (self.goal.basis, self.whitening.height());
        let mut cells = Matrix::zeros(forms.offset.len(), size + 1);
        let mut mean = vec![0.0; size + 1];
        for (cell, slopes) in forms.matrix.rows().enumerate() {
            for (parameter, column) in basis.layout.named() {
                add_scaled(
                    &mut cells[cell],
                    slopes[column] / basis.mass.sqrt(),
                    &basis.unbinned.lower[parameter],
                );
            }
            cells[cell][0] *= f64::from(!basis.model.fixed_total);
            cells[cell][size] = forms.offset[cell];
            add_scaled(&mut mean, (forms.offset.len() as f64).recip(), &cells[cell]);
        }
        (0..cells.height()).for_each(|cell| add_scaled(&mut cells[cell], -1.0, &mean));
        cells.entries().to_vec()
    }

    fn cells<'p>(
        &self,
        parameters: &'p [f64],
    ) -> impl Iterator<Item = (&'p f64, &'p [f64])> + Clone + use<'p> {
        parameters
            .chunks_exact(self.whitening.height() + 1)
            .filter_map(<[f64]>::split_last)
    }

    fn spread(&self, parameters: &[f64]) -> f64 {
        self.cells(parameters)
            .map(|(_, slopes)| dot(slopes, slopes))
            .sum::<f64>()
            .sqrt()
            .max(f64::MIN_POSITIVE)
    }

    fn forms(&self, parameters: &[f64]) -> Affine {
        let (factor, cells) = (
            self.sharpness / self.spread(parameters),
            self.cells(parameters),
        );
        let mut matrix = Matrix::from_rows(
            self.whitening.height(),
            cells.clone().map(|(_, slopes)| slopes),
        )
        .times(&self.whitening);
        scale(matrix.entries_mut(), factor);
        Affine {
            matrix,
            offset: cells.map(|(offset, _)| factor * offset).collect(),
        }
    }

    fn evaluate(&self, parameters: &[f64]) -> Result<(f64, Vec<f64>)> {
        let (goal, forms) = (self.goal, self.forms(parameters));
        let sums = kernel::soft_sums(self.events, &forms, self.runtime)?;
        let Some(binned) = goal.binned(&sums) else {
            return Ok((f64::NEG_INFINITY, vec![0.0; parameters.len()]));
        };
        let (mut value, mut by_sums) = (
            goal.value_of(&binned.factor),
            goal.gradient(&sums, &binned.factor),
        );
        for (bin, terms) in sums.0.rows().enumerate() {
            value -= FLOOR_PRICE
                * goal
                    .limits
                    .shortfall(terms, -FLOOR_PRICE, &mut by_sums[bin]);
        }
        let by_forms = kernel::pull_back(self.events, &forms, by_sums, self.runtime)?;
        let mut gradient = vec![];
        for cell in by_forms.rows() {
            gradient.extend(self.whitening.apply(cell));
            gradient.extend(cell.last());
        }
        let spread = self.spread(parameters);
        let outward = dot(&gradient, parameters) / (spread * spread);
        for (pulls, (_, slopes)) in gradient
            .chunks_exact_mut(self.whitening.height() + 1)
            .zip(self.cells(parameters))
        {
            add_scaled(pulls, -outward, slopes);
        }
        scale(&mut gradient, self.sharpness / spread);
        Ok((value, gradient))
    }

    /// The median, over cells, of the median margin of their rows.
    fn typical_margin(&self, forms: &Affine) -> f64 {
        let bins = forms.offset.len();
        let (mut values, mut margins) = (Column::zeros(bins), vec![vec![]; bins]);
        for (rows, points, _) in self.events.points.blocks(0..self.events.len()) {
            transform(forms, points, &mut values);
            for lane in 0..rows.len() {
                let own = crate::linalg::argmax(values.iter().map(|cell| cell[lane]));
                let others = (0..bins)
                    .filter(|&cell| cell != own)
                    .map(|cell| values[cell][lane]);
                margins[own].push(values[own][lane] - others.fold(f64::NEG_INFINITY, f64::max));
            }
        }
        let median = |mut values: Vec<f64>| {
            let middle = values.len().checked_sub(1)? / 2;
            Some(*values.select_nth_unstable_by(middle, f64::total_cmp).1)
        };
        median(margins.into_iter().filter_map(median).collect()).unwrap_or(0.0)
    }
}

/// The forms after annealing, and the profiled value of their soft sums at the last temperature.
pub fn anneal(
    events: &Events,
    start: Affine,
    goal: &Goal,
    annealing: Annealing,
    runtime: &Runtime,
) -> Result<(Affine, f64)> {
    let mut problem = Problem::new(events, goal, runtime);
    let mut parameters = problem.parameters(&start);
    let margin = problem.typical_margin(&problem.forms(&parameters));
    let mut forms = start;
    if margin.is_normal() {
        for temperature in annealing.temperatures() {
            problem.sharpness = (temperature * margin).recip();
            let tolerance = TOLERANCE * goal.interests() as f64;
            ascent::ascend(&mut parameters, annealing.max_steps, tolerance, |point| {
                problem.evaluate(point)
            })?;
        }
        forms = problem.forms(&parameters);
    }
    let value = goal
        .with_epsilon(0.0)
        .value(&kernel::soft_sums(events, &forms, runtime)?);
    Ok((forms, value))
}
