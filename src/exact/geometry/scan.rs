//! One pass over all rows and cells. Floats dismiss what they provably can; rationals do the rest.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use num_bigint::BigInt;
use rayon::prelude::*;

use super::ball::Ball;
use super::filter::{Filter, FloatRow};
use super::peak::{Move, Peak, Shortlist};
use super::{Labelling, gaining, nearest_cell};
use crate::error::Result;
use crate::exact::information::{ExactFactor, Symmetric};
use crate::exact::number::Exact;

/// Pairs of a row and a cell in one block, whose candidates are settled together.
const BLOCK_PAIRS: usize = 1 << 15;

/// The findings, in integer units and with cells numbered as in the `Labelling`.
pub struct Findings {
    pub misplaced: Vec<(u32, u32)>,
    pub violating_moves: usize,
    pub maxima: [Exact; 3],
    pub best_move: Option<Move>,
}

struct MoveCheck<'a> {
    labelling: &'a Labelling<'a>,
    filter: Filter<'a>,
    inverse: &'a Symmetric,
    metric: &'a Symmetric,
    value: Exact,
    /// Cells, lightest first.
    by_weight: Vec<usize>,
    /// The filter's distances are the exact ones times this.
    distance_unit: Exact,
}

/// What one block of rows has found so far.
struct RowBatch<'a> {
    violation: Shortlist<'a>,
    bound: Shortlist<'a>,
    residual: Shortlist<'a>,
    gain: Shortlist<'a>,
    misplaced: Vec<(u32, u32)>,
    violating_moves: usize,
}

/// One row, measured against every cell.
#[derive(Default)]
struct Measured {
    row: usize,
    source: usize,
    point: FloatRow,
    distances: Vec<Ball>,
    /// The cells strictly nearer than the row's own.
    nearer: Vec<usize>,
}

pub fn scan(
    labelling: &Labelling,
    factor: &ExactFactor,
    inverse: &Symmetric,
    metric: &Symmetric,
) -> Result<Findings> {
    let (table, cells) = (labelling.table, &labelling.cells);
    let mut by_weight: Vec<usize> = (0..cells.len()).collect();
    by_weight.sort_by_key(|cell| &cells[*cell].weight);
    let heaviest = &cells[by_weight[cells.len() - 1]];
    let scan = MoveCheck {
        labelling,
        filter: Filter::new(table, factor, cells, heaviest),
        inverse,
        metric,
        value: factor.value(table.n_nuisance),
        by_weight,
        distance_unit: Exact::integer(heaviest.weight.clone()),
    };

    let peaks = [0.0, 0.0, f64::NEG_INFINITY, 0.0].map(Peak::above);
    let (block_rows, done) = ((BLOCK_PAIRS / cells.len()).max(1), AtomicUsize::new(0));
    let scan_block = |start: usize| {
        let rows = start..table.n_rows().min(start + block_rows);
        let done = done.fetch_add(rows.len(), Relaxed);
        labelling
            .runtime
            .report(done as f64 / table.n_rows() as f64);
        scan.block(rows, &peaks)
    };
    let starts = (0..table.n_rows()).into_par_iter().step_by(block_rows);
    let blocks: Vec<_> = starts.map(scan_block).collect::<Result<_>>()?;

    let [violation, bound, residual, gain] = peaks;
    let maximum = |peak: Peak| {
        peak.into_best()
            .map_or(Exact::integer(0), |(best, _)| &best / &scan.distance_unit)
    };
    Ok(Findings {
        violating_moves: blocks.iter().map(|block| block.1).sum(),
        misplaced: blocks.into_iter().flat_map(|block| block.0).collect(),
        maxima: [violation, bound, residual].map(maximum),
        best_move: gaining(gain),
    })
}

impl MoveCheck<'_> {
    /// Returns the block's misplaced rows and its count of violating moves.
    fn block(&self, rows: Range<usize>, peaks: &[Peak; 4]) -> Result<(Vec<(u32, u32)>, usize)> {
        let [violation, bound, residual, gain] = peaks.each_ref().map(Peak::shortlist);
        let mut block = RowBatch {
            violation,
            bound,
            residual,
            gain,
            misplaced: Vec::new(),
            violating_moves: 0,
        };
        let (mut measured, mut scratch) = (Measured::default(), Vec::new());
        for row in rows {
            self.labelling.runtime.check()?;
            let group = self.labelling.groups.led_by(row);
            let Some(source) = self.labelling.cell_of(row).filter(|_| !group.is_empty()) else {
                continue;
            };
            (measured.row, measured.source) = (row, source);
            self.filter.locate(row, &mut measured.point, &mut scratch);
            self.measure(&mut measured)?;
            if let Some(nearest) = self.nearest(&measured) {
                block
                    .misplaced
                    .extend(group.iter().map(|row| (*row, nearest as u32)));
            }
            if self.by_weight.len() > 1 && self.labelling.can_move(row, source) {
                let weight = self.filter.group_weight(group);
                self.consider_proposition(&measured, weight, &mut block);
                self.consider_gains(&measured, weight, &peaks[3], &mut block.gain);
            }
        }
        let checked = |value: Exact| self.labelling.runtime.check().map(|()| value);
        block
            .violation
            .settle(|candidate| checked(self.violation(candidate)))?;
        block
            .bound
            .settle(|candidate| checked(self.bound(candidate)))?;
        block
            .residual
            .settle(|c| checked(&self.violation(c) - &self.bound(c)))?;
        block.gain.settle(|candidate| {
            Ok(&(&self.labelling.value_after(candidate)? / &self.value) - &Exact::integer(1))
        })?;
        Ok((block.misplaced, block.violating_moves))
    }

    fn measure(&self, measured: &mut Measured) -> Result<()> {
        let Measured {
            row,
            source,
            point,
            distances,
            nearer,
        } = measured;
        distances.clear();
        distances.extend((0..self.by_weight.len()).map(|cell| self.filter.distance(point, cell)));
        nearer.clear();
        let own = distances[*source];
        for (target, distance) in distances.iter().enumerate() {
            if distance.low() > own.high() || target == *source {
                continue;
            }
            self.labelling.runtime.check()?;
            if distance.high() < own.low() || self.excess(Move { row: *row, target }).is_positive()
            {
                nearer.push(target);
            }
        }
        Ok(())
    }

    /// The nearest cell, if that is not the row's own.
    fn nearest(
        &self,
        Measured {
            row,
            distances,
            nearer,
            ..
        }: &Measured,
    ) -> Option<usize> {
        let reach = nearer
            .iter()
            .map(|cell| distances[*cell].high())
            .reduce(f64::min)?;
        let mut close = nearer
            .iter()
            .copied()
            .filter(|cell| distances[*cell].low() <= reach);
        if close.clone().count() == 1 {
            return close.next();
        }
        nearest_cell(
            self.metric,
            &self.labelling.table.score(*row),
            &self.labelling.cells,
            close,
        )
    }

    /// The right side falls as the target's weight rises. So it peaks at the lightest target, and
    /// of the moves that violate nothing, the heaviest target has the largest residual.
    fn consider_proposition(&self, measured: &Measured, weight: Ball, block: &mut RowBatch) {
        let Measured {
            row,
            source,
            point,
            distances,
            nearer,
        } = measured;
        let own = distances[*source];
        let leverage = weight * (own + self.filter.nuisance_distance(point, *source));
        let at_source = leverage / self.filter.cell_weight(*source);
        let bound = |target: usize| at_source + leverage / self.filter.cell_weight(target);
        let to = |target: usize| Move { row: *row, target };

        let mut others = self.by_weight.iter().copied().filter(|cell| cell != source);
        let lightest = others.next().expect("there are two cells");
        let heaviest = others.next_back().unwrap_or(lightest);
        block.bound.consider(bound(lightest).high(), to(lightest));
        if !nearer.contains(&heaviest) {
            block
                .residual
                .consider(-bound(heaviest).low(), to(heaviest));
        }
        for &target in nearer {
            let violation = own - distances[target];
            block.violation.consider(violation.high(), to(target));
            block
                .residual
                .consider((violation - bound(target)).high(), to(target));
        }
        block.violating_moves += nearer.len();
    }

    /// By concavity a move multiplies the value by at most `exp(α s_aa - β s_bb)`, whatever it does
    /// to the rank of `C`. Few moves pass that test, and only those get the sharp bound.
    fn consider_gains(
        &self,
        measured: &Measured,
        weight: Ball,
        peak: &Peak,
        gains: &mut Shortlist,
    ) {
        let Measured {
            row,
            source,
            point,
            distances,
            ..
        } = measured;
        let alpha = self.filter.leaving(weight, *source);
        let rise = alpha * distances[*source];
        // β is smallest for the lightest cell.
        let break_even = (rise / self.filter.joining(weight, self.by_weight[0])).high();
        for (target, distance) in distances.iter().enumerate() {
            if distance.low() > break_even || target == *source {
                continue;
            }
            let beta = self.filter.joining(weight, target);
            let exponent = (rise - beta * *distance).high();
            // Up to 1, exp(x) - 1 is at most x + x².
            let first_order = match exponent {
                ..=0.0 => continue,
                ..=1.0 => Ball::rounded(exponent + exponent * exponent, 2).high(),
                _ => f64::INFINITY,
            };
            if peak.may_reach(first_order) {
                let sharp = self
                    .filter
                    .gain_bound(point, (*source, alpha), (target, beta));
                gains.consider(sharp.min(first_order), Move { row: *row, target });
            }
        }
    }

    /// `s_aa - s_bb`, times the metric's denominator.
    fn excess(&self, candidate: Move) -> Exact {
        let score = self.labelling.table.score(candidate.row);
        let distance = |cell| {
            self.metric
                .scaled_distance(&score, &self.labelling.cells[cell])
        };
        &distance(self.labelling.source(candidate)) - &distance(candidate.target)
    }

    /// The proposition's left side, `[s_aa - s_bb]₊`, in the filter's units.
    fn violation(&self, candidate: Move) -> Exact {
        match self.excess(candidate) {
            excess if excess.is_positive() => &self.metric.unscale(&excess) * &self.distance_unit,
            _ => Exact::integer(0),
        }
    }

    /// The proposition's right side, `w q_aa (1/W_a + 1/W_b)`, in the filter's units.
    fn bound(&self, candidate: Move) -> Exact {
        let Labelling {
            table,
            cells,
            groups,
            ..
        } = self.labelling;
        let (a, b) = (
            &cells[self.labelling.source(candidate)],
            &cells[candidate.target],
        );
        let weight: BigInt = table.group_sums(groups.led_by(candidate.row)).weight;
        let share = Exact::new(weight * (&a.weight + &b.weight), &a.weight * &b.weight);
        let q_aa = self.inverse.scaled_distance(&table.score(candidate.row), a);
        &(&self.inverse.unscale(&q_aa) * &share) * &self.distance_unit
    }
}
