//! One model's worth of any binning at any point, and its least worth over all points.
//!
//! A point is given by its *tilt* u, whose entry for the parameter of interest is one. For sigma
//! the worth is `uᵀ I u`. For the other figures it is the deviance at `truth + stretch · u`, where
//! the stretch takes the signal strength from its true value to the one under test.

use std::sync::OnceLock;

use super::Figure;
use super::cell::{Members, RunCell};
use super::metric::{Metric, Quadratic};
use super::strip::{BinRun, Prefix, Strip};
use crate::linalg::{Matrix, add_scaled, dot, scale};
use crate::solvers::cuts::BARRED;
use crate::workspace::{BinnedModel, Channel, Parameter};

struct FitOptions {
    /// A step that promises less than this share of the worth is not taken.
    tolerance: f64,
    /// Asimov data have small residuals, so Gauss-Newton takes a handful of steps.
    most_steps: usize,
    most_halvings: i32,
    /// A parameter this near a bound is on it.
    touching: f64,
    /// A free nuisance is steered as if constrained with this share of its unbinned information.
    free_share: f64,
}

const OPTIONS: FitOptions = FitOptions {
    tolerance: 1e-8,
    most_steps: 40,
    most_halvings: 12,
    touching: 1e-10,
    free_share: 1e-10,
};

/// Stands for the worth of an impossible count in a program, where infinities would cancel.
const IMPOSSIBLE: f64 = 1e100;

/// With more runs than this, their weights are computed afresh to save memory.
const MOST_WEIGHTS: usize = 16_000_000;

/// Something for each member of each strip.
type ByMember<T> = Vec<Vec<T>>;

pub struct Hypothesis<'a> {
    figure: Figure,
    strips: &'a [Strip],
    members: Vec<Members>,
    interest: usize,
    /// The shared parameters, starting at their Asimov values and constrained about those.
    parameters: Vec<Parameter>,
    /// The width of each constraint; zero for a parameter that does not move.
    widths: Vec<f64>,
    /// The Jacobian at the truth: slots by groups and bins.
    slopes: ByMember<Matrix>,
    totals: ByMember<Matrix>,
    /// For sigma, where a strip is plain: `1 / (W + v)` by `BinRun::place`.
    weights: Vec<Vec<f64>>,
}

pub struct Point {
    pub tilt: Vec<f64>,
    stretch: f64,
    x: Vec<f64>,
    /// By group.
    yields: ByMember<Vec<Prefix>>,
    totals: OnceLock<ByMember<Matrix>>,
}

/// A binning at its least worth.
pub struct Fitted {
    pub point: Point,
    pub worth: f64,
}

/// A Jacobian's sums over the first bins: a row for each group and each number of bins.
fn summed(jacobian: &Matrix, groups: usize, bins: usize) -> Matrix {
    let mut totals = Matrix::zeros(groups * (bins + 1), jacobian.height());
    for (slot, slopes) in jacobian.rows().enumerate() {
        for (group, slopes) in slopes.chunks(bins).enumerate() {
            let mut total = 0.0;
            for (bin, slope) in slopes.iter().enumerate() {
                total += slope;
                totals[group * (bins + 1) + bin + 1][slot] = total;
            }
        }
    }
    totals
}

impl<'a> Hypothesis<'a> {
    pub fn new(model: &BinnedModel, interest: usize, figure: Figure, strips: &'a [Strip]) -> Self {
        let truth = figure.truth(model, interest);
        let centred = |(&given, &start): (&Parameter, &f64)| Parameter {
            start,
            constraint: given.constraint.centred_on(start),
            ..given
        };
        let mut this = Self {
            figure,
            strips,
            members: Vec::from_iter(
                strips
                    .iter()
                    .map(|strip| Members::new(model, &strip.channels, &truth)),
            ),
            interest,
            parameters: model.parameters.iter().zip(&truth).map(centred).collect(),
            widths: vec![],
            slopes: vec![],
            totals: vec![],
            weights: vec![vec![]; strips.len()],
        };
        // Nuisances of the signal have no effect at zero strength, so widths are taken at one.
        this.slopes = this.jacobians(&Figure::Sigma.truth(model, interest));
        this.widths = this.widths();
        if figure == Figure::Sigma {
            this.totals = this.summed(&this.slopes);
            this.weights = (0..strips.len()).map(|strip| this.weights(strip)).collect();
        }
        this
    }

    fn by_member<T>(&self, entry: impl Fn(usize, usize, &Channel) -> T) -> ByMember<T> {
        let strip = |(strip, members): (usize, &Members)| {
            let members = members.members.iter().enumerate();
            members
                .map(|(place, member)| entry(strip, place, &member.channel))
                .collect()
        };
        self.members.iter().enumerate().map(strip).collect()
    }

    fn jacobians(&self, x: &[f64]) -> ByMember<Matrix> {
        self.by_member(|_, _, channel| channel.jacobian(x, 0..channel.bins()))
    }

    fn summed(&self, jacobians: &ByMember<Matrix>) -> ByMember<Matrix> {
        self.by_member(|strip, member, channel| {
            summed(
                &jacobians[strip][member],
                channel.groups.len(),
                channel.bins(),
            )
        })
    }

    fn widths(&self) -> Vec<f64> {
        let mut information = vec![0.0; self.parameters.len()];
        let x = Vec::from_iter(self.parameters.iter().map(|parameter| parameter.start));
        for (members, slopes) in self.members.iter().zip(&self.slopes) {
            for (member, slopes) in members.members.iter().zip(slopes) {
                let size = |values: &[f64]| values.iter().map(|value| value.abs()).sum::<f64>();
                let total = size(member.channel.yields(&x).entries()).max(1.0);
                for (&parameter, slopes) in member.channel.parameters.iter().zip(slopes.rows()) {
                    information[parameter] += size(slopes).powi(2) / total;
                }
            }
        }
        let width = |(index, parameter): (usize, &Parameter)| {
            let precision = match parameter.constraint.derivatives(parameter.start).1 {
                0.0 => OPTIONS.free_share * information[index],
                precision => precision,
            };
            let moves = index != self.interest && !parameter.is_fixed() && precision > 0.0;
            if moves { precision.sqrt().recip() } else { 0.0 }
        };
        self.parameters.iter().enumerate().map(width).collect()
    }

    fn weights(&self, strip: usize) -> Vec<f64> {
        let runs: usize = self.strips.iter().map(|strip| strip.admitted.len()).sum();
        if runs > MOST_WEIGHTS || !self.members[strip].is_plain {
            return vec![];
        }
        let mut cell = RunCell::new(&self.members[strip]);
        let runs = (1..).flat_map(|end| {
            (0..end)
                .rev()
                .map(move |start| BinRun { strip, start, end })
        });
        let weight = |(&admitted, run)| if admitted { cell.weight(run) } else { BARRED };
        self.strips[strip]
            .admitted
            .iter()
            .zip(runs)
            .map(weight)
            .collect()
    }

    pub fn parameters(&self) -> usize {
        self.parameters.len()
    }

    /// About how many operations it takes to move to a new point.
    pub fn size(&self) -> usize {
        self.slopes
            .iter()
            .flatten()
            .map(|slopes| slopes.entries().len())
            .sum()
    }

    /// The tilt that leaves the nuisances at their true values.
    pub fn upright(&self) -> Vec<f64> {
        (0..self.parameters())
            .map(|index| f64::from(index == self.interest))
            .collect()
    }

    /// The Fisher information knows no bounds, but a fit does.
    pub fn confine(&self, tilt: &mut [f64], stretch: f64) {
        for (index, parameter) in self.parameters.iter().enumerate() {
            let x = parameter.start + stretch * tilt[index];
            if self.figure != Figure::Sigma && index != self.interest && parameter.clamp(x) != x {
                tilt[index] = (parameter.clamp(x) - parameter.start) / stretch;
            }
        }
    }

    pub fn at(&self, tilt: &[f64], stretch: f64) -> Point {
        let mut tilt = tilt.to_vec();
        self.confine(&mut tilt, stretch);
        let moved = |(parameter, tilt): (&Parameter, &f64)| parameter.start + stretch * tilt;
        let x: Vec<f64> = self.parameters.iter().zip(&tilt).map(moved).collect();
        let yields = self.by_member(|strip, member, channel| {
            if self.figure != Figure::Sigma {
                return channel.yields(&x).rows().map(Prefix::of).collect();
            }
            let slopes = &self.slopes[strip][member];
            let mut along = vec![0.0; slopes.width()];
            for (&parameter, slopes) in channel.parameters.iter().zip(slopes.rows()) {
                add_scaled(&mut along, tilt[parameter], slopes);
            }
            along.chunks(channel.bins()).map(Prefix::of).collect()
        });
        Point {
            tilt,
            stretch,
            x,
            yields,
            totals: OnceLock::new(),
        }
    }

    /// The constraints' share of the worth, and half its gradient in the tilt.
    pub fn penalty(&self, point: &Point) -> (f64, Vec<f64>) {
        let term = |(index, parameter): (usize, &Parameter)| {
            let (constraint, x, tilt) = (parameter.constraint, point.x[index], point.tilt[index]);
            if self.figure == Figure::Sigma {
                let pull = constraint.derivatives(parameter.start).1 * tilt;
                return (pull * tilt, pull);
            }
            (
                2.0 * constraint.loss(x),
                point.stretch * constraint.derivatives(x).0,
            )
        };
        let (terms, pulls): (Vec<f64>, _) = self.parameters.iter().enumerate().map(term).unzip();
        (terms.iter().sum(), pulls)
    }

    pub fn cells(&self) -> Vec<RunCell<'_>> {
        self.members.iter().map(RunCell::new).collect()
    }

    /// `cell` must be that of the run's strip.
    #[inline]
    fn solve(&self, point: &Point, cell: &mut RunCell, run: BinRun) -> f64 {
        match self.figure {
            Figure::Sigma => cell.information(run, &point.yields[run.strip]),
            _ => cell.deviance(run, &point.yields[run.strip]),
        }
    }

    #[inline]
    fn plain_worth(&self, point: &Point, run: BinRun) -> Option<f64> {
        if self.figure != Figure::Sigma {
            return self.members[run.strip].plain_deviance(run, &point.yields[run.strip][0]);
        }
        let weight = self.weights[run.strip]
            .get(run.place())
            .filter(|weight| **weight > BARRED)?;
        let slope: f64 = point.yields[run.strip][0]
            .iter()
            .map(|sums| sums.sum(run.start, run.end))
            .sum();
        Some(weight * slope * slope)
    }

    #[inline]
    pub fn run_worth(&self, point: &Point, cells: &mut [RunCell], run: BinRun) -> f64 {
        self.plain_worth(point, run)
            .unwrap_or_else(|| self.solve(point, &mut cells[run.strip], run))
    }

    /// Adds `share` of the worth of each run that ends at `end`, shortest first, unless it is barred.
    pub fn add_worths(
        &self,
        point: &Point,
        strip: usize,
        end: usize,
        share: f64,
        worths: &mut [f64],
    ) {
        let mut cell = None;
        for (worth, start) in worths
            .iter_mut()
            .zip((0..end).rev())
            .filter(|entry| *entry.0 > BARRED)
        {
            let run = BinRun { strip, start, end };
            let own = self.plain_worth(point, run).unwrap_or_else(|| {
                self.solve(
                    point,
                    cell.get_or_insert_with(|| RunCell::new(&self.members[strip])),
                    run,
                )
            });
            *worth += share * own.min(IMPOSSIBLE);
        }
    }

    pub fn worth(&self, point: &Point, cells: &mut [RunCell], runs: &[BinRun]) -> f64 {
        let worths = runs.iter().map(|&run| self.run_worth(point, cells, run));
        self.penalty(point).0 + worths.sum::<f64>()
    }

    pub fn quadratic(&self, point: &Point, cells: &mut [RunCell], run: BinRun) -> Quadratic {
        let cell = &mut cells[run.strip];
        let worth = self.solve(point, cell, run);
        let totals = if self.figure == Figure::Sigma {
            &self.totals
        } else {
            cell.linearise();
            point
                .totals
                .get_or_init(|| self.summed(&self.jacobians(&point.x)))
        };
        let mut rows = cell.derivatives(run, &totals[run.strip], self.parameters());
        scale(rows.entries_mut(), point.stretch);
        Quadratic {
            worth,
            residuals: cell.residuals.clone(),
            rows,
        }
    }

    /// How many times `step` a nuisance's tilt can fall before it meets a bound.
    fn room(&self, point: &Point, index: usize, step: f64) -> f64 {
        let (parameter, fall) = (&self.parameters[index], point.stretch * step);
        let distance = point.x[index]
            - if fall > 0.0 {
                parameter.low
            } else {
                parameter.high
            };
        match self.figure {
            _ if fall == 0.0 => f64::INFINITY,
            Figure::Sigma => f64::INFINITY,
            _ if distance.abs() < OPTIONS.touching => 0.0,
            _ => distance / fall,
        }
    }

    /// The curvature of a mixture of runs, half its gradient, and the step that these give. A
    /// nuisance that the gradient or the step presses against a bound is held.
    pub fn metric(
        &self,
        point: &Point,
        mixture: &[(f64, &Quadratic)],
    ) -> (Metric, Vec<f64>, Vec<f64>) {
        let mut pull = self.penalty(point).1;
        mixture
            .iter()
            .for_each(|(share, run)| run.add_pull(*share, &mut pull));
        let hold = |widths: &mut [f64], direction: &[f64]| {
            let is_pressed = |&index: &usize| self.room(point, index, direction[index]) == 0.0;
            (0..widths.len())
                .filter(is_pressed)
                .map(|index| widths[index] = 0.0)
                .count()
        };
        let mut widths = self.widths.clone();
        scale(&mut widths, point.stretch.abs().recip());
        hold(&mut widths, &pull);
        loop {
            let metric = Metric::new(widths.clone(), mixture);
            let step = metric.solve(&pull);
            if hold(&mut widths, &step) == 0 {
                return (metric, pull, step);
            }
        }
    }

    /// Lowers the worth from `start` by Gauss-Newton steps, and gives up once it is below `hope`.
    /// However it ends, the worth is that of a point, and so is never below the true least.
    pub fn fit(&self, runs: &[BinRun], start: &Point, hope: f64) -> Option<Fitted> {
        let mut cells = self.cells();
        let (mut worth, mut reached) = (self.worth(start, &mut cells, runs), None);
        if !worth.is_finite() {
            let point = reached.insert(self.at(&self.upright(), start.stretch));
            worth = self.worth(point, &mut cells, runs);
        }
        for _ in 0..OPTIONS.most_steps {
            (worth > hope).then_some(())?;
            let point = reached.as_ref().unwrap_or(start);
            let terms = Vec::from_iter(
                runs.iter()
                    .map(|&run| self.quadratic(point, &mut cells, run)),
            );
            let (_, pull, step) =
                self.metric(point, &Vec::from_iter(terms.iter().map(|run| (1.0, run))));
            let promise = dot(&step, &pull);
            if promise.is_nan() || promise <= OPTIONS.tolerance * worth {
                break;
            }
            // A step that bounds have bent may not descend. One that stops at the first does.
            let room = (0..step.len())
                .map(|index| self.room(point, index, step[index]))
                .fold(1.0, f64::min);
            let shorter = (i32::from(room == 1.0)..OPTIONS.most_halvings)
                .map(|halvings| room * 0.5f64.powi(halvings));
            let lower = std::iter::once(1.0).chain(shorter).find_map(|length| {
                let mut tilt = point.tilt.clone();
                add_scaled(&mut tilt, -length, &step);
                let trial = self.at(&tilt, start.stretch);
                let trial_worth = self.worth(&trial, &mut cells, runs);
                (trial_worth < worth - 0.1 * length * promise).then_some((trial_worth, Some(trial)))
            });
            let Some(lower) = lower else { break };
            (worth, reached) = lower;
        }
        let point = reached.unwrap_or_else(|| self.at(&start.tilt, start.stretch));
        (worth > hope).then_some(Fitted {
            point,
            worth: worth.max(0.0),
        })
    }
}
