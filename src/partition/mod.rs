//! The main job: the best labels for the rows at hand, with everything that is said about them.

mod bound;
pub mod geometry;
mod warm_start;

pub use bound::efficient_score_bound;
pub use warm_start::first_guess;

use rayon::prelude::*;

use crate::error::Result;
use crate::kernels::Label;
use crate::linalg::{Matrix, argmax, dot};
use crate::objective::Criterion;
use crate::partition::geometry::Geometry;
use crate::report::Report;
use crate::require;
use crate::rule::Rule;
use crate::runtime::{CHUNK, Runtime};
use crate::solvers::exchange::{Effort, Fit, TINY_TABLE, descend, ease_boundaries, search};
use crate::solvers::slices::{Slicer, Tilted, tilted};
use crate::sums::BinSums;
use crate::table::{Basis, CENTRED, Model, Rows, Sample, Table};

/// A fit this near its ceiling needs no search.
const GOOD_GAP: f64 = 1e-3;
/// Intervals this many rows' worth below their ceiling descend under a proximal term.
const FAR_ROWS: f64 = 0.5;

#[derive(Clone, Copy, Debug)]
pub struct Config {
    pub seed: u64,
    pub initializer_restarts: usize,
    pub solver_restarts: u32,
    pub max_scans: usize,
}

pub struct Partition {
    /// For the caller's rows, numbered by first appearance.
    pub labels: Vec<Label>,
    pub report: Report,
    /// Strictly rising, and ending with the report's objective.
    pub history: Vec<f64>,
    pub scans: usize,
    pub moves: usize,
    pub stable: bool,
    pub ceiling: Option<f64>,
    pub geometry: Geometry,
    /// The nearest-mean rule, if it reproduces every label of a D partition.
    pub rule: Option<Rule>,
}

pub fn optimize(
    sample: &Sample,
    model: &Model,
    bins: usize,
    config: Config,
    initial: Option<&[Label]>,
    runtime: &Runtime,
) -> Result<Partition> {
    let basis = Basis::of(sample, model, runtime)?;
    let profiled = !model.nuisance.is_empty();
    let fewest = basis.fewest_bins();
    let too_few = || {
        format!(
            "n_bins is {bins}, too few to tell the parameters apart: it must be {} or more{}; \
             raise it, or constrain parameters with a prior",
            fewest.max(bins + 1),
            if fewest > basis.model.titles.len() {
                " (d + 1, since the scores are centred)"
            } else {
                ""
            }
        )
    };
    require!(bins >= fewest || profiled, "{}", too_few());
    let table = distinct_table(sample, &basis, bins, runtime)?;
    let criterion = Criterion::new(&table, 0.0);
    runtime.report(0.05);

    let start = exact_start(&table, &criterion, bins, runtime)?;
    let ceiling = start
        .as_ref()
        .filter(|_| model.interest.len() == 1)
        .map(|start| rounded_outward(start.ceiling, &basis));
    // With too few bins, only cells that are exactly blind to a nuisance keep anything.
    let usable = |value: f64| {
        value
            > if bins < fewest {
                CENTRED.ln()
            } else {
                f64::NEG_INFINITY
            }
    };
    let hopeful =
        table.rows.len() <= TINY_TABLE || start.as_ref().is_some_and(|start| usable(start.value));
    require!(bins >= fewest || hopeful, "{}", too_few());
    let initial = initial.map(|labels| table.merge_labels(labels));
    let fit = solve(
        &table.rows,
        &criterion,
        bins,
        config,
        initial,
        start,
        runtime,
    )?;
    require!(usable(fit.value()), "{}", too_few());
    runtime.report(0.9);

    let mut geometry = Geometry::of(&table.rows, &fit, &criterion, profiled, runtime)?;
    let weight_scale = basis.layout.units.weight_scale;
    for distance in [
        &mut geometry.maximum_violation,
        &mut geometry.maximum_bound,
        &mut geometry.maximum_residual,
    ] {
        *distance *= weight_scale;
    }
    let (stable, fit_value) = (fit.is_stable(), fit.value());
    let rule = Rule::nearest(
        &table,
        &basis,
        &criterion.metric(&fit.evaluation.factor.inverse),
        &fit.cells.means(),
    );
    let mut labels = table.spread_labels(fit.labels, || rule.labels(&sample.scores, runtime))?;
    drop(table);
    let rule = rule.reordered(&number_by_first_appearance(&mut labels, bins));
    let compiles = stable && !profiled && rule.labels(&sample.scores, runtime)? == labels;

    let report = Report::of(sample, &basis, &labels, bins, runtime)?;
    require!(report.binned.objective.is_finite(), "{}", too_few());
    let (objective, shift) = (report.binned.objective, basis.unbinned_objective());
    // The solver and the report reach the value by different routes.
    require!(
        (fit_value + shift - objective).abs() < 1e-3 && report.retention < 1.001,
        "the weights and scores span too many orders of magnitude for floats to resolve; \
         check the largest of them, or use certify_partition, which is exact"
    );
    let mut history: Vec<f64> = fit.history[..fit.history.len() - 1]
        .iter()
        .map(|value| value + shift)
        .collect();
    history.retain(|value| *value < objective);
    history.dedup_by(|later, earlier| later <= earlier);
    history.push(objective);
    Ok(Partition {
        labels,
        report,
        history,
        scans: fit.scans,
        moves: fit.moves,
        stable,
        ceiling,
        geometry,
        rule: compiles.then_some(rule),
    })
}

fn distinct_table(sample: &Sample, basis: &Basis, bins: usize, runtime: &Runtime) -> Result<Table> {
    let table = Table::new(sample, basis, runtime)?;
    let distinct = table.rows.len();
    require!(
        bins <= distinct,
        "n_bins is {bins}, but data has only {distinct} distinct rows that carry weight, and \
         identical rows share a bin; use at most {distinct} bins"
    );
    Ok(table)
}

/// A whitened ceiling in the caller's units, raised by more than rounding can have lowered it.
pub fn rounded_outward(ceiling: f64, basis: &Basis) -> f64 {
    let shift = basis.unbinned_objective();
    let magnified = basis.condition() * (-0.5 * ceiling).exp().min(1e12);
    ceiling
        + shift
        + 1e-11
        + 64.0 * f64::EPSILON * (magnified + shift.abs() + basis.layout.log_det_shift().abs())
}

/// Labels from the interval program, with a ceiling, where the problem is one-dimensional at heart.
fn exact_start(
    table: &Table,
    criterion: &Criterion,
    bins: usize,
    runtime: &Runtime,
) -> Result<Option<Tilted>> {
    if criterion.interests() == 1 {
        return tilted(&table.rows, criterion, bins, runtime).map(Some);
    }
    // Rows on a line: every criterion rises with the between-cell sum along it.
    let (known, size) = (table.known_root.gram(), table.rows.dimension());
    let scatter = Matrix::from_fn(size, size, |row, column| {
        f64::from(row == column) - known[row][column]
    });
    let diagonal = (0..size).map(|axis| scatter[axis][axis]);
    let trace: f64 = diagonal.clone().sum();
    if trace < 1e-3 || dot(scatter.entries(), scatter.entries()) < (1.0 - 1e-11) * trace * trace {
        return Ok(None);
    }
    let (labels, _) = Slicer::new(&table.rows, bins).slice(&scatter[argmax(diagonal)], runtime)?;
    let cells = BinSums::of_rows(&table.rows, &labels, bins, runtime)?;
    let value = criterion.evaluate(&cells).value;
    Ok(Some(Tilted {
        ceiling: value,
        tilt: vec![],
        labels,
        value,
    }))
}

/// The best of the restarts. The caller's labels replace the first one's start.
fn solve(
    rows: &Rows,
    criterion: &Criterion,
    bins: usize,
    config: Config,
    mut initial: Option<Vec<Label>>,
    mut start: Option<Tilted>,
    runtime: &Runtime,
) -> Result<Fit> {
    // Even the optimum falls short of the ceiling by about one row's share.
    let slack = if rows.len() <= TINY_TABLE {
        1e-10
    } else {
        GOOD_GAP.max(2.0 / rows.len() as f64)
    };
    let mut restart = |restart: u32| {
        let effort = Effort {
            seed: config.seed,
            restart,
            starts: config.initializer_restarts,
            anneals: true,
            max_scans: config.max_scans,
        };
        let polish = |labels| {
            descend(
                rows,
                labels,
                bins,
                criterion,
                effort.to_stability(),
                runtime,
            )
        };
        if let Some(labels) = initial.take() {
            return polish(labels);
        }
        let Some(Tilted {
            ceiling,
            tilt,
            labels,
            value,
        }) = start.take()
        else {
            return search(rows, criterion, bins, effort, None, runtime);
        };
        let fit = if criterion.is_profiled() && (ceiling - value) * rows.len() as f64 > FAR_ROWS {
            let tilt = Matrix::from_rows(1, tilt.chunks(1));
            polish(ease_boundaries(
                rows, labels, bins, criterion, &tilt, runtime,
            )?)?
        } else {
            polish(labels)?
        };
        if ceiling - fit.value() <= slack {
            return Ok(fit);
        }
        search(rows, criterion, bins, effort, Some(fit), runtime)
    };
    let mut best = restart(0)?;
    for index in 1..config.solver_restarts {
        let fit = restart(index)?;
        if fit.beats(&best) {
            best = fit;
        }
    }
    Ok(best)
}

/// Renumbers labels that use every cell, and returns the old number of each new one.
fn number_by_first_appearance(labels: &mut [Label], bins: usize) -> Vec<usize> {
    let (mut numbers, mut order) = (vec![Label::MAX; bins], Vec::with_capacity(bins));
    for &label in labels.iter() {
        if numbers[usize::from(label)] == Label::MAX {
            numbers[usize::from(label)] = order.len() as Label;
            order.push(usize::from(label));
            if order.len() == bins {
                break;
            }
        }
    }
    labels
        .par_iter_mut()
        .with_min_len(4 * CHUNK)
        .for_each(|label| *label = numbers[usize::from(*label)]);
    order
}
