//! The steps of the exchange. Each one raises the criterion or changes nothing.

use super::gain::{RankOne, Verdict};
use super::options::DESCENT;
use super::scan::{Scan, Suspect};
use crate::error::Result;
use crate::kernels::{DOMINANT, Label, vectorized};
use crate::linalg::{Matrix, blend, squared_distance};
use crate::objective::{Criterion, Evaluation};
use crate::runtime::Runtime;
use crate::sums::BinSums;
use crate::sums::term::COUNT;
use crate::table::Rows;

/// A difference of two values counts as a gain when it exceeds this.
const VALUE_TOLERANCE: f64 = 1e-12;

/// The cells of all rows, and the criterion there. Steps may see only some of the rows.
pub struct State<'a> {
    pub criterion: &'a Criterion,
    pub runtime: &'a Runtime,
    pub cells: BinSums,
    pub evaluation: Evaluation,
    pub moves: usize,
    /// A factor on every tolerance.
    pub caution: f64,
}

/// A row cannot leave a cell empty, nor so light that running sums lose what is left.
fn can_leave(cells: &BinSums, cell: usize, weight: f64) -> bool {
    cells.0[cell][COUNT] > 1.0 && weight < (1.0 - DOMINANT) * cells.mass(cell)
}

impl State<'_> {
    fn scan(&self, rows: &Rows, labels: &[Label], means: &Matrix) -> Result<Scan> {
        let metric = self.criterion.metric(&self.evaluation.factor.inverse);
        Scan::new(
            rows,
            labels,
            &self.cells.masses(),
            means,
            metric,
            self.runtime,
        )
    }

    /// Scans, moves suspects and says how many. None move only if no single move of these rows
    /// gains. `trail` holds the means before the last batch: where the criterion is flat they
    /// drift steadily, and a batch aimed ahead of them saves many passes.
    pub fn step(
        &mut self,
        rows: &Rows,
        labels: &mut [Label],
        trail: &mut Option<Matrix>,
    ) -> Result<(Scan, usize)> {
        let means = self.cells.means();
        let mut aimed = None;
        if let Some(mut ahead) = trail.take() {
            blend(&mut ahead, 1.0 + DESCENT.momentum, &means);
            let scan = self.scan(rows, labels, &ahead)?;
            let moved = self.batch(rows, labels, &scan);
            aimed = (moved > 0).then_some((scan, moved));
        }
        let (scan, mut moved) = match aimed {
            Some(aimed) => aimed,
            None => {
                let scan = self.scan(rows, labels, &means)?;
                let moved = self.batch(rows, labels, &scan);
                (scan, moved)
            }
        };
        *trail = (2 * moved >= self.cells.bins()).then_some(means);
        if moved == 0 {
            moved = vectorized(
                #[inline(always)]
                || self.singles(rows, labels, &scan),
            )?;
        }
        self.moves += moved;
        Ok((scan, moved))
    }

    /// Whether the cells see a profiled nuisance so little that any batch overturns the regression.
    fn is_blind(&self) -> bool {
        let barely_seen = |axis| self.evaluation.factor.pivot(axis) < DESCENT.blind_pivot;
        self.criterion.is_profiled() && (0..self.criterion.objective.nuisances).any(barely_seen)
    }

    /// Takes these cells if they are better.
    fn adopt(&mut self, cells: BinSums) -> bool {
        let evaluation = self.criterion.evaluate(&cells);
        let noise = if evaluation.delicate || self.evaluation.delicate {
            1e3
        } else {
            1.0
        };
        let better =
            evaluation.value > self.evaluation.value + self.caution * noise * VALUE_TOLERANCE;
        if better {
            (self.cells, self.evaluation) = (cells, evaluation);
        }
        better
    }

    /// Moves all suspects at once. That can lower the criterion, so it is checked.
    fn batch(&mut self, rows: &Rows, labels: &mut [Label], scan: &Scan) -> usize {
        if scan.suspects.len() < DESCENT.smallest_batch || self.is_blind() {
            return 0;
        }
        let (mut cells, mut moves) = (self.cells.clone(), Vec::with_capacity(scan.suspects.len()));
        for &Suspect { row, rival, clear } in &scan.suspects {
            let (row, weight) = (row as usize, rows.weight(row as usize));
            if clear && rival != labels[row] && can_leave(&cells, labels[row].into(), weight) {
                cells.relocate(rows.point(row), weight, labels[row].into(), rival.into());
                moves.push((row, rival));
            }
        }
        if !self.adopt(cells) {
            return 0;
        }
        moves.iter().for_each(|&(row, rival)| labels[row] = rival);
        moves.len()
    }

    /// Moves suspects one by one, each only for an exact gain.
    #[inline(always)]
    fn singles(&mut self, rows: &Rows, labels: &mut [Label], scan: &Scan) -> Result<usize> {
        let mut point = vec![0.0; rows.dimension()];
        let mut terms = [RankOne::new(point.len()), RankOne::new(point.len())];
        // Once moves have made the list stale, a fresh scan is cheaper than going on.
        let (mut failures, patience) = (0, 64 + rows.len() / DESCENT.rows_per_trial);
        let (mut moved, mut stale, masses) = (0, false, self.cells.masses());
        for &Suspect { row, rival, .. } in &scan.suspects {
            self.runtime.check()?;
            let (weight, own) = (
                rows.read(row as usize, &mut point),
                usize::from(labels[row as usize]),
            );
            if !can_leave(&self.cells, own, weight) {
                continue;
            }
            // After any move another scan follows, so the other cells can wait for it.
            let thorough = moved == 0;
            failures += 1;
            if !thorough && failures > patience {
                break;
            }
            terms[0].set(
                &point,
                -weight,
                &self.cells,
                own,
                &self.evaluation.factor.inverse,
            );
            // The rival first, and the other cells only if that fails.
            let (rival, mut others) = (usize::from(rival), None);
            let mut next = (rival != own).then_some(rival);
            while let Some(target) = next.take().or_else(|| {
                let targets =
                    || other_targets(scan, &masses, &point, weight, own, rival).into_iter();
                (thorough || rival == own).then(|| others.get_or_insert_with(targets).next())?
            }) {
                if self.try_move(&point, weight, (own, target), &mut terms, &mut stale) {
                    labels[row as usize] = target as Label;
                    (moved, failures) = (moved + 1, 0);
                    break;
                }
            }
        }
        if stale {
            self.evaluation = self.criterion.evaluate(&self.cells);
        }
        Ok(moved)
    }

    /// `stale` tracks whether only the evaluation's inverse is up to date.
    #[inline(always)]
    fn try_move(
        &mut self,
        point: &[f64],
        weight: f64,
        (own, target): (usize, usize),
        [leaving, joining]: &mut [RankOne; 2],
        stale: &mut bool,
    ) -> bool {
        let inverse = &mut self.evaluation.factor.inverse;
        joining.set(point, weight, &self.cells, target, inverse);
        match if self.evaluation.delicate {
            Verdict::Unsure
        } else {
            RankOne::judge(leaving, joining, self.criterion.objective, self.caution)
        } {
            Verdict::Loses => false,
            Verdict::Gains => {
                RankOne::apply(leaving, joining, inverse);
                self.cells
                    .relocate(point.iter().copied(), weight, own, target);
                *stale = true;
                true
            }
            Verdict::Unsure => {
                if std::mem::take(stale) {
                    self.evaluation = self.criterion.evaluate(&self.cells);
                }
                let mut cells = self.cells.clone();
                cells.relocate(point.iter().copied(), weight, own, target);
                self.adopt(cells)
            }
        }
    }

    /// Tries the rows that outweigh all the rest of their cell, which is summed afresh for them.
    pub fn move_dominant(&mut self, rows: &Rows, labels: &mut [Label]) -> Result<usize> {
        let (bins, mut point) = (self.cells.bins(), vec![0.0; rows.dimension()]);
        let lightest = (0..bins)
            .filter(|&cell| self.cells.count(cell) > 1)
            .map(|cell| self.cells.mass(cell))
            .fold(f64::INFINITY, f64::min);
        let heavy = self.runtime.map_chunks(rows.len(), |chunk| {
            let blocks = rows
                .blocks(chunk)
                .filter(|(_, _, weights)| weights.total() > 0.5 * lightest);
            blocks.map(|(range, ..)| range).collect::<Vec<_>>()
        })?;
        for row in heavy.into_iter().flatten().flatten() {
            let (own, weight) = (usize::from(labels[row]), rows.weight(row));
            if self.cells.count(own) == 1 || weight < (1.0 - 2.0 * DOMINANT) * self.cells.mass(own)
            {
                continue;
            }
            rows.read(row, &mut point);
            let other = (own + 1) % bins;
            labels[row] = other as Label;
            let mut without = self.cells.clone();
            let fresh = BinSums::of_rows(rows, labels, bins, self.runtime)?;
            without.0[own].copy_from_slice(&fresh.0[own]);
            for target in (0..bins).filter(|&target| target != own) {
                self.runtime.check()?;
                let mut cells = without.clone();
                cells.add(&point, weight, target);
                if self.adopt(cells) {
                    labels[row] = target as Label;
                    self.moves += 1;
                    return Ok(1);
                }
            }
            labels[row] = own as Label;
        }
        Ok(0)
    }
}

/// The cells besides the rival that pass the screen for this row.
fn other_targets(
    scan: &Scan,
    masses: &[f64],
    point: &[f64],
    weight: f64,
    own: usize,
    rival: usize,
) -> Vec<usize> {
    let projected = scan.metric.apply(point);
    let cost = |cell: usize, weight: f64| {
        squared_distance(&projected, &scan.centres[cell]) / (1.0 + weight / masses[cell])
    };
    let stay = cost(own, -weight);
    (0..scan.centres.height())
        .filter(|&cell| cell != own && cell != rival && cost(cell, weight) < stay)
        .collect()
}
