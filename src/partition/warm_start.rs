//! The float solver's answer, as the first guess of the exact search.

use rand::SeedableRng;
use rand::rngs::ChaCha8Rng;

use crate::error::Result;
use crate::exact::{Guess, Points};
use crate::kernels::Label;
use crate::linalg::{Factor, Matrix, blend, dot, root_of, squared_distance};
use crate::objective::{Criterion, Objective};
use crate::runtime::Runtime;
use crate::solvers::exchange::{Effort, Fit, TINY_TABLE, descend, search, seeded};
use crate::sums::BinSums;
use crate::table::Rows;

struct WarmStart {
    effort: Effort,
    /// Rounds in the unbinned metric, to meet the rival optima, and in all, to balance among them.
    plain_rounds: usize,
    most_rounds: usize,
    /// Rows times cells times rounds. No search past this size ends, whatever its start.
    most_work: usize,
    /// A gap below this share of the loss no longer slows the search.
    closed_gap: f64,
}

const WARM_START: WarmStart = WarmStart {
    effort: Effort {
        seed: 0,
        restart: 0,
        starts: 8,
        anneals: true,
        max_scans: 50,
    },
    plain_rounds: 4,
    most_rounds: 48,
    most_work: 1 << 20,
    closed_gap: 1e-3,
};

/// Good labels, `runners_up` of their neighbours, and a metric in which k-means bounds them well.
///
/// The lowest bound is at the metric of the best mixture of labellings, which Frank-Wolfe steps
/// approach. Each step needs the best k-means labels in the present metric.
pub fn first_guess(
    points: &Points,
    bins: usize,
    runners_up: usize,
    runtime: &Runtime,
) -> Result<Guess> {
    let WarmStart {
        effort,
        plain_rounds,
        most_rounds,
        most_work,
        closed_gap,
    } = WARM_START;
    let (rows, criterion) = (as_rows(points), criterion_of(points));
    let polish = |labels| {
        descend(
            &rows,
            labels,
            bins,
            &criterion,
            effort.to_stability(),
            runtime,
        )
    };
    let mut fits = vec![];
    if rows.len() > TINY_TABLE {
        fits.push(search(&rows, &criterion, bins, effort, None, runtime)?);
    }
    // Under an overwhelming prior the criterion is the trace, which is k-means.
    let identity = Matrix::identity(criterion.interests());
    let trace = Criterion::with_known(
        Objective {
            nuisances: 0,
            epsilon: 1.0,
        },
        Matrix::zeros(0, identity.width()),
    )
    .with_prior(identity.clone(), 1e3);
    let (mut random, mut mixture) = (ChaCha8Rng::seed_from_u64(0), Matrix::identity(points.dim));
    let (mut known, mut lowest, mut projection) =
        (Vec::<(Vec<Label>, Matrix)>::new(), f64::INFINITY, vec![]);
    let rounds = most_rounds
        .min(rows.len())
        .min(most_work / (rows.len() * bins));
    for round in 0..rounds {
        let Some(factor) = Factor::of_gram(mixture.clone(), |_| 1e-9) else {
            break;
        };
        let metric = criterion.metric(&factor.inverse);
        let projected = as_rows(&points.transform(metric.entries(), 0));
        let k_means = |labels| {
            descend(
                &projected,
                labels,
                bins,
                &trace,
                effort.to_stability(),
                runtime,
            )
        };
        let gradient = metric.gram();
        let kept = |information: &Matrix| dot(gradient.entries(), information.entries());
        let mut starts = vec![seeded(&projected, bins, &identity, &mut random, runtime)?];
        starts.extend(best_by(&known, |known| kept(&known.1)).map(|known| known.0.clone()));
        for start in starts {
            let labels = k_means(start)?.labels;
            let information =
                criterion.information(&BinSums::of_rows(&rows, &labels, bins, runtime)?);
            if known
                .iter()
                .all(|known| squared_distance(known.1.entries(), information.entries()) > 1e-24)
            {
                let fit = polish(labels.clone())?;
                known.extend([
                    (labels, information),
                    (fit.labels.clone(), criterion.information(&fit.cells)),
                ]);
                fits.push(fit);
            }
        }
        let (Some((_, information)), Some(best)) = (
            best_by(&known, |known| kept(&known.1)),
            best_by(&fits, Fit::value),
        ) else {
            break;
        };
        let interests = identity.width() as f64;
        let bound = interests * (kept(information) / interests).ln()
            + factor.log_det_from(points.n_nuisance);
        // The first rounds know too few labellings for their bounds to be trusted.
        if bound < lowest || round < plain_rounds {
            (lowest, projection) = (bound, metric.entries().to_vec());
        }
        if round >= plain_rounds
            && bound - best.value()
                <= closed_gap * (kept(&Matrix::identity(points.dim)) - kept(information))
        {
            break;
        }
        if round + 1 >= plain_rounds {
            blend(
                &mut mixture,
                ((round + 2 - plain_rounds) as f64).recip(),
                information,
            );
        }
    }
    let Some(best) = best_by(&fits, Fit::value) else {
        return Ok(Guess::default());
    };
    // Where floats cannot tell the criterion from one, k-means still ranks labellings.
    let mut labellings = vec![best.labels.clone()];
    labellings.extend(known.into_iter().next().map(|known| known.0));
    labellings.extend(neighbours(&rows, best, &criterion, runners_up, runtime)?);
    Ok(Guess {
        labellings,
        projection,
    })
}

fn best_by<T>(items: &[T], value: impl Fn(&T) -> f64) -> Option<&T> {
    items
        .iter()
        .max_by(|left, right| value(left).total_cmp(&value(right)))
}

fn as_rows(points: &Points) -> Rows {
    let mut rows = Rows::new(points.dim);
    for (row, weight) in points.weights.iter().enumerate() {
        rows.push(points.at(row), weight.max(1e-30));
    }
    rows
}

/// What the points' own information lacks of the identity needs no bins.
fn criterion_of(points: &Points) -> Criterion {
    let root = Matrix::from_fn(points.len(), points.dim, |row, axis| {
        points.weights[row].sqrt() * points.at(row)[axis]
    });
    let own = root.gram();
    let known = Matrix::from_fn(points.dim, points.dim, |row, axis| {
        f64::from(row == axis) - own[row][axis]
    });
    Criterion::with_known(
        Objective {
            nuisances: points.n_nuisance,
            epsilon: 0.0,
        },
        root_of(&known),
    )
}

/// The `count` labellings one move away from a fit that lose least, to first order.
fn neighbours(
    rows: &Rows,
    fit: &Fit,
    criterion: &Criterion,
    count: usize,
    runtime: &Runtime,
) -> Result<Vec<Vec<Label>>> {
    let metric = criterion.metric(&fit.evaluation.factor.inverse);
    let (centres, mut point) = (
        fit.cells.means().times_transposed(&metric),
        vec![0.0; rows.dimension()],
    );
    let keep_cheapest = |moves: &mut Vec<(f64, usize, Label)>| {
        moves.sort_by(|left, right| left.0.total_cmp(&right.0));
        moves.truncate(count);
    };
    let mut moves = vec![];
    for row in
        (0..rows.len()).filter(|&row| count > 0 && fit.cells.count(fit.labels[row].into()) > 1)
    {
        runtime.check()?;
        let (weight, own) = (rows.read(row, &mut point), usize::from(fit.labels[row]));
        let projected = metric.apply(&point);
        let cost = |cell: usize, sign: f64| {
            weight * squared_distance(&projected, &centres[cell])
                / (1.0 + sign * weight / fit.cells.mass(cell))
        };
        let (stay, others) = (
            cost(own, -1.0),
            (0..centres.height()).filter(|&cell| cell != own),
        );
        moves.extend(others.map(|cell| (cost(cell, 1.0) - stay, row, cell as Label)));
        if moves.len() > 4 * count {
            keep_cheapest(&mut moves);
        }
    }
    keep_cheapest(&mut moves);
    let moved = |(_, row, cell): (f64, usize, Label)| {
        [&fit.labels[..row], &[cell], &fit.labels[row + 1..]].concat()
    };
    Ok(moves.into_iter().map(moved).collect())
}
