//! Moving one cut at a time, across strips too, for as long as that gains.
//!
//! A binning's least worth is at most its worth at any point, so only moves that gain at the
//! present fit's point can gain at all. Those are ranked by an update of the curvature, which is
//! exact for sigma, and the best are fitted.

use std::collections::HashMap;

use super::cell::RunCell;
use super::hypothesis::{Fitted, Hypothesis};
use super::metric::{Metric, Quadratic, RowChange, refit_loss};
use super::search::{Search, Standing, TIED};
use super::strip::BinRun;
use crate::error::Result;
use crate::solvers::cuts::Binning;

struct PolishOptions {
    /// Moves ranked in a round, those that gain most at the present point.
    ranked: usize,
    /// Single moves fitted before giving up, since a deviance's ranking is only approximate.
    fitted: usize,
    /// A move is fitted if its ranking falls short of a gain by less than this share of its loss.
    doubt: f64,
    most_rounds: usize,
}

const OPTIONS: PolishOptions = PolishOptions {
    ranked: 2000,
    fitted: 4,
    doubt: 0.2,
    most_rounds: 30,
};

/// A change of the one cut, or none, within a span.
#[derive(Clone, Copy)]
struct Edit {
    span: BinRun,
    old: Option<usize>,
    new: Option<usize>,
}

impl Edit {
    fn runs(&self, cut: Option<usize>) -> impl Iterator<Item = BinRun> + use<> {
        let (span, middle) = (self.span, cut.unwrap_or(self.span.end));
        let second = cut.map(|start| BinRun { start, ..span });
        std::iter::once(BinRun {
            end: middle,
            ..span
        })
        .chain(second)
    }

    fn overlaps(&self, other: &Self) -> bool {
        let (own, other) = (self.span, other.span);
        own.strip == other.strip && own.start < other.end && other.start < own.end
    }

    fn apply(&self, binning: &mut Binning) {
        let ends = &mut binning[self.span.strip];
        ends.retain(|&end| Some(end) != self.old);
        if let Some(cut) = self.new {
            ends.insert(ends.partition_point(|&end| end < cut), cut);
        }
    }
}

/// Every way to split a run, or to shift or remove a cut, that the floors allow.
fn edits(search: &Search, binning: &Binning) -> Vec<Edit> {
    let mut found = vec![];
    for (strip, ends) in binning
        .iter()
        .enumerate()
        .filter(|entry| !search.strips[entry.0].kept)
    {
        let whole = ends.windows(2).map(|run| (run[0], None, run[1]));
        for (start, old, end) in whole.chain(
            ends.windows(3)
                .map(|pair| (pair[0], Some(pair[1]), pair[2])),
        ) {
            let span = BinRun { strip, start, end };
            let cuts = (start + 1..end).map(Some).chain([None]);
            let edits = cuts
                .filter(|&new| new != old)
                .map(|new| Edit { span, old, new });
            found.extend(edits.filter(|edit| {
                edit.runs(edit.new)
                    .all(|run| search.strips[strip].admits(run))
            }));
        }
    }
    found
}

/// Whether the edits leave the binning within the budget and each strip's own limit.
fn affords(search: &Search, binning: &Binning, bins: usize, edits: &[&Edit]) -> bool {
    let change = |edit: &Edit| isize::from(edit.new.is_some()) - isize::from(edit.old.is_some());
    let cost = edits
        .iter()
        .map(|edit| change(edit) * search.strips[edit.span.strip].channels.len() as isize);
    let is_within = |edit: &&Edit| {
        let own = edits
            .iter()
            .filter(|other| other.span.strip == edit.span.strip);
        let runs = || {
            (binning[edit.span.strip].len() - 1)
                .saturating_add_signed(own.map(|other| change(other)).sum())
        };
        search.strips[edit.span.strip]
            .most
            .is_none_or(|most| runs() <= most)
    };
    search
        .budget
        .is_none_or(|budget| bins.saturating_add_signed(cost.sum()) <= budget)
        && edits.iter().all(is_within)
}

/// One hypothesis about its fit of the present binning.
struct Neighbourhood<'a> {
    hypothesis: &'a Hypothesis<'a>,
    fit: &'a Fitted,
    cells: Vec<RunCell<'a>>,
    metric: Metric,
    /// With `Metric::solve` of each row.
    known: HashMap<BinRun, (Quadratic, Vec<Vec<f64>>)>,
}

impl<'a> Neighbourhood<'a> {
    fn new(hypothesis: &'a Hypothesis<'a>, fit: &'a Fitted, binning: &Binning) -> Self {
        let mut cells = hypothesis.cells();
        let runs = Vec::from_iter(
            BinRun::all(binning).map(|run| hypothesis.quadratic(&fit.point, &mut cells, run)),
        );
        Self {
            metric: hypothesis
                .metric(
                    &fit.point,
                    &Vec::from_iter(runs.iter().map(|run| (1.0, run))),
                )
                .0,
            known: HashMap::new(),
            hypothesis,
            fit,
            cells,
        }
    }

    fn gain(&mut self, edit: &Edit) -> f64 {
        let mut worth = |cut| -> f64 {
            let runs = edit.runs(cut);
            runs.map(|run| {
                self.hypothesis
                    .run_worth(&self.fit.point, &mut self.cells, run)
            })
            .sum()
        };
        worth(edit.new) - worth(edit.old)
    }

    fn refit_loss(&mut self, edits: &[&Edit]) -> f64 {
        let added = edits
            .iter()
            .flat_map(|edit| edit.runs(edit.new))
            .map(|run| (1.0, run));
        let removed = edits
            .iter()
            .flat_map(|edit| edit.runs(edit.old))
            .map(|run| (-1.0, run));
        let runs = Vec::from_iter(added.chain(removed));
        for &(_, run) in &runs {
            self.known.entry(run).or_insert_with(|| {
                let terms = self
                    .hypothesis
                    .quadratic(&self.fit.point, &mut self.cells, run);
                let solved = terms
                    .rows
                    .rows()
                    .map(|row| self.metric.solve(row))
                    .collect();
                (terms, solved)
            });
        }
        let changes = runs.iter().flat_map(|&(sign, run)| {
            let (terms, solved) = &self.known[&run];
            let rows = terms.rows.rows().zip(solved).zip(&terms.residuals);
            rows.map(move |((row, solved), &residual)| RowChange {
                sign,
                residual,
                row,
                solved,
            })
        });
        refit_loss(&Vec::from_iter(changes))
    }
}

/// The moves that may gain, the best first, each with whether it is expected to. A move is one
/// edit, or the removal of a cut with a split elsewhere.
fn ranked_moves<'e>(
    search: &Search,
    from: &Standing,
    edits: &'e [Edit],
) -> Vec<(Vec<&'e Edit>, bool)> {
    let fits = search.aims.iter().zip(&from.fits);
    let mut near = Vec::from_iter(
        fits.map(|(aim, fit)| Neighbourhood::new(aim.hypothesis, fit, &from.binning)),
    );
    let gains = Vec::from_iter(
        near.iter_mut()
            .map(|near| Vec::from_iter(edits.iter().map(|edit| near.gain(edit)))),
    );
    let worth = |index: usize, chosen: &[usize]| {
        from.fits[index].worth + chosen.iter().map(|&edit| gains[index][edit]).sum::<f64>()
    };
    let (hope, bins) = (from.value * (1.0 + TIED), search.bins(&from.binning));
    let mut moves = vec![];
    let mut consider = |chosen: &[usize]| {
        let values = search
            .aims
            .iter()
            .enumerate()
            .map(|(index, aim)| worth(index, chosen) / aim.target);
        let value = values.fold(f64::INFINITY, f64::min);
        if value > hope {
            let parts = Vec::from_iter(chosen.iter().map(|&edit| &edits[edit]));
            let is_apart = parts[1..].iter().all(|part| !part.overlaps(parts[0]));
            if is_apart && affords(search, &from.binning, bins, &parts) {
                moves.push((value, chosen.to_vec(), parts));
            }
        }
    };
    let splits = Vec::from_iter((0..edits.len()).filter(|&edit| edits[edit].old.is_none()));
    for (index, edit) in edits.iter().enumerate() {
        consider(&[index]);
        if edit.new.is_none() {
            splits.iter().for_each(|&split| consider(&[index, split]));
        }
    }
    moves.sort_by(|left, right| right.0.total_cmp(&left.0));
    moves.truncate(OPTIONS.ranked);

    let mut ranked = vec![];
    for (_, chosen, parts) in moves {
        let (mut expected, mut at_best) = (f64::INFINITY, f64::INFINITY);
        for (index, (near, aim)) in near.iter_mut().zip(&search.aims).enumerate() {
            let (worth, loss) = (
                worth(index, &chosen) / aim.target,
                near.refit_loss(&parts) / aim.target,
            );
            expected = expected.min(worth - loss);
            at_best = at_best.min(worth - (1.0 - OPTIONS.doubt) * loss);
        }
        ranked.extend((at_best > hope).then_some((expected, parts)));
    }
    ranked.sort_by(|left, right| right.0.total_cmp(&left.0));
    ranked
        .into_iter()
        .map(|(expected, parts)| (parts, expected > hope))
        .collect()
}

/// `visited` holds the binnings that earlier polishing has passed through, where this one stops.
pub fn polish(search: &Search, mut best: Standing, visited: &mut Vec<Binning>) -> Result<Standing> {
    for _ in 0..OPTIONS.most_rounds {
        search.runtime.check()?;
        if visited.contains(&best.binning) {
            break;
        }
        visited.push(best.binning.clone());
        let (edits, bins) = (edits(search, &best.binning), search.bins(&best.binning));
        let moves = ranked_moves(search, &best, &edits);
        // Moves far apart hardly affect each other, so all are first tried at once.
        let mut together: Vec<&Edit> = vec![];
        for (parts, _) in moves.iter().filter(|entry| entry.1) {
            let is_apart = parts
                .iter()
                .all(|part| together.iter().all(|other| !part.overlaps(other)));
            if is_apart
                && affords(
                    search,
                    &best.binning,
                    bins,
                    &[&together[..], parts].concat(),
                )
            {
                together.extend(parts);
            }
        }
        let singly = moves.iter().map(|entry| &entry.0).take(OPTIONS.fitted);
        let mut trials = Some(&together)
            .filter(|edits| edits.len() > 4)
            .into_iter()
            .chain(singly);
        let better = trials.find_map(|edits| {
            let mut binning = best.binning.clone();
            edits.iter().for_each(|edit| edit.apply(&mut binning));
            search.challenge(&binning, &best)
        });
        let Some(better) = better else { break };
        best = better;
    }
    Ok(best)
}
