//! Interval rules: rows sorted along one direction, gathered into small bins, and cut.

use super::shape::{Shape, projection};
use crate::error::Result;
use crate::kernels::{Column, Label, transform};
use crate::linalg::{Matrix, add_scaled, dot};
use crate::objective::{Goal, Limits};
use crate::runtime::Runtime;
use crate::solvers::edges::{Cuts, cuts_at, lower_ceiling, unbinned_tilt};
use crate::solvers::events::{Events, sum_by};
use crate::sums::BinSums;
use crate::sums::term::MOMENTS;
use crate::table::{Rows, uniform};

/// Values closer than this share of their size may be put in either order by rounding.
const TIED: f64 = 1e-14;
/// Near the ends, the number of rows beyond a small bin grows by this factor.
const TAIL_GROWTH: f64 = 1.3;
const MAX_ZOOMS: usize = 6;

/// A place is a number of rows from the low end at which a cut can fall.
pub struct Line<'a> {
    events: &'a Events,
    direction: Vec<f64>,
    sorted: Vec<(f64, u32)>,
    places: Vec<usize>,
}

/// How many small bins to try for a first solution, and for a close look at it.
fn resolution(bins: usize) -> usize {
    (12 * bins).clamp(96, 768.max(2 * bins))
}

impl<'a> Line<'a> {
    pub fn new(events: &'a Events, direction: Vec<f64>, bins: usize) -> Self {
        let (along, mut values) = (projection(&direction), [Column::default()]);
        let mut sorted = Vec::with_capacity(events.len());
        for (rows, block, _) in events.points.blocks(0..events.len()) {
            transform(&along, block, &mut values);
            sorted.extend(values[0].iter().copied().zip(rows.map(|row| row as u32)));
        }
        sorted.sort_unstable_by(|left, right| left.0.total_cmp(&right.0));
        // With one column there is no sum to round, and a rule's offsets are exact up to two cuts.
        let tied = if direction.len() == 1 {
            0.0
        } else {
            TIED * bins as f64
        };
        let apart = |low: f64, high: f64| high - low > tied * (low.abs() + high.abs());
        let places = (1..sorted.len())
            .filter(|&place| apart(sorted[place - 1].0, sorted[place].0))
            .collect();
        Self {
            events,
            direction,
            sorted,
            places,
        }
    }

    /// A line near the first efficient score, along which distinct rows have distinct values.
    pub fn generic(events: &'a Events, goal: &Goal, bins: usize) -> Self {
        let layout = &goal.basis.layout;
        let whitening = layout.on_rows(&goal.basis.unbinned.inverse).matrix;
        let mut direction = whitening[layout.first_interest].to_vec();
        for (axis, row) in whitening.rows().enumerate() {
            add_scaled(&mut direction, 1e-3 * (0.5 + uniform(0, axis as u64)), row);
        }
        Self::new(events, direction, bins)
    }

    /// The first place that has at least `rows` rows below it.
    fn snap(&self, rows: usize) -> Option<usize> {
        self.places
            .get(self.places.partition_point(|&place| place < rows))
            .copied()
    }

    /// About `count` places: dense where rows spread, where they crowd, and towards the ends. It
    /// holds cuts that meet the floors if taking as few rows as possible from one end finds any.
    pub fn grid(&self, count: usize, bins: usize, limits: &Limits) -> Vec<usize> {
        let rows = self.sorted.len();
        if self.places.len() <= 2 * count {
            return self.places.clone();
        }
        let mut wanted: Vec<usize> = (1..count / 3)
            .map(|step| step * rows / (count / 3))
            .collect();
        let mut tail = 1.0;
        while tail < (rows / 8) as f64 {
            wanted.extend([tail as usize, rows - tail as usize]);
            tail = (tail * TAIL_GROWTH).ceil();
        }
        // The best bins of a density f have widths in proportion to its power −1/3.
        let stride = (rows / (8 * count)).max(1);
        let worth = |part: &[(f64, u32)], next: f64| {
            let mass: f64 = part
                .iter()
                .map(|&(_, row)| self.events.points.weight(row as usize))
                .sum();
            mass.cbrt() * (next - part[0].0).cbrt().powi(2)
        };
        let parts = || self.sorted.chunks(stride);
        let worths: Vec<f64> = parts()
            .zip(parts().skip(1))
            .map(|(part, next)| worth(part, next[0].0))
            .collect();
        let (step, mut since) = (worths.iter().sum::<f64>() / (2 * count / 3) as f64, 0.0);
        for (part, worth) in worths.iter().enumerate() {
            since += worth;
            if since >= step {
                wanted.push((part + 1) * stride);
                since = 0.0;
            }
        }
        wanted.extend(self.greedy(bins, limits, self.places.iter().copied(), 0));
        wanted.extend(self.greedy(bins, limits, self.places.iter().rev().copied(), rows));
        sorted_set(
            wanted
                .into_iter()
                .filter_map(|rows| self.snap(rows))
                .collect(),
        )
    }

    /// Cuts as soon as the floors allow, walking from one end.
    fn greedy(
        &self,
        bins: usize,
        limits: &Limits,
        places: impl Iterator<Item = usize>,
        mut last: usize,
    ) -> Vec<usize> {
        let mut run = [0.0; MOMENTS];
        let closes = |&place: &usize| {
            for &(_, row) in &self.sorted[last.min(place)..last.max(place)] {
                add_scaled(&mut run, 1.0, &self.events.totals_of(row as usize));
            }
            last = place;
            let full = limits.admit(&run);
            if full {
                run.fill(0.0);
            }
            full
        };
        places.filter(closes).take(bins - 1).collect()
    }

    fn sums(&self, terms: &Rows, places: &[usize]) -> BinSums {
        let (mut labels, mut bin) = (vec![0; self.sorted.len()], 0);
        for (rank, &(_, row)) in self.sorted.iter().enumerate() {
            bin += usize::from(places.get(bin) == Some(&rank));
            labels[row as usize] = bin as Label;
        }
        sum_by(terms, &labels, places.len() + 1)
    }

    pub fn shape(&self, places: &[usize]) -> Shape {
        let edge = |&place: &usize| {
            let (low, high) = (self.sorted[place - 1].0, self.sorted[place].0);
            Some(0.5 * low + 0.5 * high)
                .filter(|&middle| middle < high)
                .unwrap_or(low)
        };
        Shape::Intervals {
            direction: self.direction.clone(),
            edges: places.iter().map(edge).collect(),
        }
    }

    /// Where the edges of intervals along this line fall.
    pub fn places_of(&self, shape: &Shape) -> Vec<usize> {
        let Shape::Intervals { edges, .. } = shape else {
            return vec![];
        };
        edges
            .iter()
            .map(|&edge| self.sorted.partition_point(|&(value, _)| value <= edge))
            .collect()
    }

    /// One program: its cuts as places, and their sums.
    pub fn probe(
        &self,
        terms: &Rows,
        bins: usize,
        goal: &Goal,
        tilt: &Matrix,
        runtime: &Runtime,
    ) -> Result<Option<(Vec<usize>, BinSums)>> {
        let grid = self.grid(resolution(bins), bins, &goal.limits);
        let small = self.sums(terms, &grid);
        Ok(cuts_at(&small, bins, goal, tilt, runtime)?.map(|cuts| {
            (
                cuts.iter().map(|&cut| grid[cut - 1]).collect(),
                small.joined(&cuts),
            )
        }))
    }

    /// The best cuts: first on a grid, then on ever finer ones about the cuts so far.
    pub fn cut(
        &self,
        terms: &Rows,
        bins: usize,
        goal: &Goal,
        tilt: &Matrix,
        effort: CutEffort,
        runtime: &Runtime,
    ) -> Result<Option<Vec<usize>>> {
        let count = resolution(bins).max(effort.grid);
        let (mut grid, mut tilt, mut places) =
            (self.grid(count, bins, &goal.limits), tilt.clone(), None);
        for _ in 0..MAX_ZOOMS {
            let position = |place: &usize| grid.partition_point(|other| other <= place);
            let known = places
                .as_ref()
                .map(|places: &Vec<usize>| places.iter().map(position).collect());
            let small = self.sums(terms, &grid);
            let cuts = match effort.trials {
                0 => cuts_at(&small, bins, goal, &tilt, runtime)?,
                trials => Cuts::best(&small, bins, goal, &tilt, known, trials, runtime)?.map(
                    |(cuts, tightest)| {
                        tilt = tightest;
                        cuts.at
                    },
                ),
            };
            let Some(cuts) = cuts else {
                return Ok(None);
            };
            let found: Vec<usize> = cuts.iter().map(|&cut| grid[cut - 1]).collect();
            let mut finer = found.clone();
            for &cut in &cuts {
                let ends = [
                    cut.checked_sub(3).map_or(0, |low| grid[low]),
                    *grid.get(cut + 1).unwrap_or(&usize::MAX),
                ];
                let [low, high] = ends.map(|end| self.places.partition_point(|&place| place < end));
                finer.extend(
                    self.places[low..high]
                        .iter()
                        .step_by((high - low).div_ceil((count / bins).max(2))),
                );
            }
            let settled = grid.len() == self.places.len()
                || finer.iter().all(|place| grid.binary_search(place).is_ok());
            (grid, places) = (sorted_set(finer), Some(found));
            if settled {
                break;
            }
        }
        Ok(places)
    }
}

/// How hard [`Line::cut`] looks.
#[derive(Clone, Copy)]
pub struct CutEffort {
    pub grid: usize,
    /// Of the branch and bound. With none, the tilt stays as it is given.
    pub trials: usize,
}

impl CutEffort {
    /// As many trials of the branch and bound as take about a tenth of a second.
    pub fn careful(parameters: usize, bins: usize) -> Self {
        let work = parameters.pow(2) * (bins + parameters) + 4096;
        Self {
            grid: 192,
            trials: 200_000_000 / work,
        }
    }
}

pub fn sorted_set(mut places: Vec<usize>) -> Vec<usize> {
    places.sort_unstable();
    places.dedup();
    places
}

/// Own derivatives can show that the scores are off by a linear map. If they do so beyond doubt,
/// this turns `direction` to follow the regression of the derivatives on the scores.
fn calibrate(direction: &mut [f64], events: &Events, smooth: &Rows, goal: &Goal) {
    let (basis, along, rows) = (goal.basis, projection(direction), 0..events.len());
    let (mut own, mut implied) = ([Column::default()], [Column::default()]);
    let (mut residuals, mut total, mut moment) = (vec![], 0.0, vec![0.0; direction.len()]);
    let blocks = events
        .terms
        .blocks(rows.clone())
        .zip(smooth.blocks(rows.clone()));
    for (((_, terms, _), (_, smooth, _)), (_, points, _)) in
        blocks.zip(events.points.blocks(rows.clone()))
    {
        transform(&along, &terms[MOMENTS..], &mut own);
        transform(&along, &smooth[MOMENTS..], &mut implied);
        let residual = Column::from_fn(|lane| own[0][lane] - implied[0][lane]);
        moment
            .iter_mut()
            .zip(points)
            .for_each(|(sum, column)| *sum += dot(&residual.0, &column.0));
        total += residual.total();
        residuals.push(residual);
    }
    let whitened = basis
        .unbinned
        .inverse
        .apply(&basis.layout.slope(total, &moment));
    let fitted = basis
        .layout
        .on_rows(&projection(&whitened).matrix.times(&basis.unbinned.inverse));
    let mut variance = 0.0;
    for ((_, points, _), residual) in events.points.blocks(rows).zip(residuals) {
        transform(&fitted, points, &mut own);
        variance += Column::from_fn(|lane| (own[0][lane] * residual[lane]).powi(2)).total();
    }
    // Under right scores this ratio is about χ² with a degree of freedom for each column.
    let freedom = direction.len() as f64;
    if dot(&whitened, &whitened).powi(2) > variance * (freedom + 6.0 * (2.0 * freedom).sqrt()) {
        add_scaled(direction, 1.0, &fitted.matrix[0]);
    }
}

/// Intervals of the efficient score of one parameter, at the best regression met, with their gap
/// to the lowest ceiling. `smooth` places them by the scores alone, where there are own derivatives.
pub fn efficient_intervals(
    events: &Events,
    smooth: bool,
    bins: usize,
    goal: &Goal,
    runtime: &Runtime,
) -> Result<Option<(Shape, f64)>> {
    let terms = if smooth {
        events.by_scores()
    } else {
        &events.terms
    };
    let (mut best, mut best_value) = (None, f64::NEG_INFINITY);
    let lowest = lower_ceiling(goal, &unbinned_tilt(goal), false, |tilt| {
        let mut direction = goal.basis.layout.on_rows(tilt).matrix[0].to_vec();
        if let Some(implied) = events.smooth.as_ref().filter(|_| !smooth) {
            calibrate(&mut direction, events, implied, goal);
        }
        let line = Line::new(events, direction, bins);
        let Some((places, sums)) = line.probe(terms, bins, goal, tilt, runtime)? else {
            return Ok(None);
        };
        let value = goal.value(&sums);
        if best.is_none() || value > best_value {
            (best_value, best) = (value, Some((line, places, tilt.clone())));
        }
        Ok(Some((sums, value)))
    })?;
    let (Some((_, ceiling)), Some((line, places, tilt))) = (lowest, best) else {
        return Ok(None);
    };
    let closer = line.cut(
        terms,
        bins,
        goal,
        &tilt,
        CutEffort { grid: 0, trials: 0 },
        runtime,
    )?;
    let closer =
        closer.filter(|closer| goal.value(&line.sums(terms, closer)) >= best_value - 1e-12);
    Ok(Some((
        line.shape(&closer.unwrap_or(places)),
        ceiling - best_value,
    )))
}
