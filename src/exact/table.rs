//! The problem in integers: rows, their groups of identical rows, and cell sums.

use num_bigint::BigInt;
use num_integer::Integer;
use num_rational::BigRational;
use num_traits::{One, Zero};
use rayon::prelude::*;

use super::column::{Accumulator, IntegerColumn};
use super::number::Exact;
use crate::error::Result;
use crate::require;
use crate::runtime::Runtime;

/// Rows summed by one task. Integer sums are the same in any order.
const SUM_CHUNK: usize = 1 << 15;

/// A score table and its criterion. The nuisance columns come first; D has none.
pub struct ExactTable {
    pub(super) scores: Vec<IntegerColumn>,
    pub(super) weights: IntegerColumn,
    /// A further factor on every weight, which makes the prior integral.
    pub(super) weight_unit: BigInt,
    /// Symmetric, row by row.
    pub(super) prior: Vec<BigInt>,
    pub(super) n_nuisance: usize,
    pub(super) fixed_total: bool,
    /// How messages call each column.
    pub(super) names: Vec<String>,
}

/// The sums of `w` and of `w s` over some rows.
#[derive(Clone)]
pub struct Cell {
    pub weight: BigInt,
    pub slope: Vec<BigInt>,
}

impl Cell {
    pub fn empty(dim: usize) -> Self {
        Self {
            weight: BigInt::zero(),
            slope: vec![BigInt::zero(); dim],
        }
    }

    pub fn sum<'a>(dim: usize, cells: impl IntoIterator<Item = &'a Cell>) -> Self {
        let mut total = Self::empty(dim);
        cells.into_iter().for_each(|cell| total.add(cell));
        total
    }

    pub fn add(&mut self, other: &Cell) {
        self.weight += &other.weight;
        self.slope
            .iter_mut()
            .zip(&other.slope)
            .for_each(|(own, other)| *own += other);
    }

    pub fn remove(&mut self, other: &Cell) {
        self.weight -= &other.weight;
        self.slope
            .iter_mut()
            .zip(&other.slope)
            .for_each(|(own, other)| *own -= other);
    }

    pub fn is_empty(&self) -> bool {
        self.weight.is_zero()
    }

    /// `score` minus the cell's mean, times the cell's weight.
    pub fn offset(&self, score: &[BigInt]) -> Vec<BigInt> {
        score
            .iter()
            .zip(&self.slope)
            .map(|(score, slope)| score * &self.weight - slope)
            .collect()
    }
}

/// The classes of identical rows, in order of first appearance.
pub struct RowClasses {
    /// Row numbers, class by class, ascending within a class.
    rows: Vec<u32>,
    /// For the first row of each class, its range in `rows`; empty for every other row.
    spans: Vec<(u32, u32)>,
}

impl RowClasses {
    /// The whole class if `row` is its first row, and nothing otherwise.
    #[inline]
    pub fn led_by(&self, row: usize) -> &[u32] {
        let (start, end) = self.spans[row];
        &self.rows[start as usize..end as usize]
    }

    pub fn iter(&self) -> impl Iterator<Item = &[u32]> {
        (0..self.spans.len())
            .map(|row| self.led_by(row))
            .filter(|rows| !rows.is_empty())
    }
}

impl ExactTable {
    /// The prior is in the user's units. Only its lower triangle is read.
    pub fn new(
        scores: Vec<IntegerColumn>,
        weights: IntegerColumn,
        prior: &[BigRational],
        n_nuisance: usize,
        fixed_total: bool,
        names: Vec<String>,
    ) -> Result<Self> {
        let dim = scores.len();
        require!(
            n_nuisance < dim
                && (prior.len(), names.len()) == (dim * dim, dim)
                && scores.iter().all(|column| column.len() == weights.len()),
            "the scores, weights and prior do not fit together"
        );
        require!(
            weights.bits > 0 && !weights.has_negative(),
            "weights must not be negative or all zero; give some row a positive weight"
        );
        let scaled = |(entry, value): (usize, &BigRational)| {
            if value.is_zero() {
                return BigRational::zero();
            }
            let unit = &(&scores[entry / dim].scale * &scores[entry % dim].scale) * &weights.scale;
            value * BigRational::from(unit.into_parts())
        };
        let prior: Vec<BigRational> = prior.iter().enumerate().map(scaled).collect();
        let weight_unit = prior
            .iter()
            .fold(BigInt::one(), |unit, entry| unit.lcm(entry.denom()));
        let prior = prior
            .iter()
            .map(|p| p.numer() * (&weight_unit / p.denom()))
            .collect();
        Ok(Self {
            scores,
            weights,
            weight_unit,
            prior,
            n_nuisance,
            fixed_total,
            names,
        })
    }

    pub(super) fn dim(&self) -> usize {
        self.scores.len()
    }

    pub(super) fn n_rows(&self) -> usize {
        self.weights.len()
    }

    pub(super) fn score(&self, row: usize) -> Vec<BigInt> {
        self.scores
            .iter()
            .map(|column| column.integer(row))
            .collect()
    }

    #[inline]
    pub(super) fn has_weight(&self, rows: &[u32]) -> bool {
        rows.iter().any(|row| !self.weights.is_zero(*row as usize))
    }

    /// The sums over a group of identical rows.
    pub(super) fn group_sums(&self, rows: &[u32]) -> Cell {
        let mut weight = Accumulator::default();
        rows.iter()
            .for_each(|row| weight.add(&self.weights, *row as usize));
        let weight = weight.total() * &self.weight_unit;
        let slope = self
            .score(rows[0] as usize)
            .iter()
            .map(|score| score * &weight)
            .collect();
        Cell { weight, slope }
    }

    pub(super) fn cell_sums(
        &self,
        label_of: impl Fn(usize) -> usize + Sync,
        n_cells: usize,
        runtime: &Runtime,
    ) -> Result<Vec<Cell>> {
        let width = self.dim() + 1;
        let chunk_sums = |start: usize| {
            let mut sums = vec![Accumulator::default(); n_cells * width];
            for row in start..self.n_rows().min(start + SUM_CHUNK) {
                runtime.check()?;
                let sums = &mut sums[label_of(row) * width..][..width];
                sums[0].add(&self.weights, row);
                for (sum, column) in sums[1..].iter_mut().zip(&self.scores) {
                    sum.add_product(&self.weights, column, row);
                }
            }
            let total = |sum: &Accumulator| sum.total() * &self.weight_unit;
            let cell = |sums: &[Accumulator]| Cell {
                weight: total(&sums[0]),
                slope: sums[1..].iter().map(total).collect(),
            };
            Ok(sums.chunks(width).map(cell).collect())
        };
        (0..self.n_rows())
            .into_par_iter()
            .step_by(SUM_CHUNK)
            .map(chunk_sums)
            .try_reduce(
                || vec![Cell::empty(self.dim()); n_cells],
                |mut cells, more: Vec<Cell>| {
                    cells
                        .iter_mut()
                        .zip(&more)
                        .for_each(|(cell, more)| cell.add(more));
                    Ok(cells)
                },
            )
    }

    /// Gathers rows with identical scores and the same label.
    pub(super) fn groups(
        &self,
        label_of: impl Fn(usize) -> usize + Sync,
        runtime: &Runtime,
    ) -> Result<RowClasses> {
        let hash = |row: usize| {
            self.scores
                .iter()
                .fold(label_of(row) as u64, |hash, column| {
                    let mixed = hash ^ column.fraction_of_range(row).to_bits();
                    (mixed ^ mixed >> 32).wrapping_mul(0x9e37_79b9_7f4a_7c15)
                })
        };
        let compare = |a: u32, b: u32| {
            let (a, b) = (a as usize, b as usize);
            let mut columns = self.scores.iter().map(|column| column.compare(a, b));
            columns
                .find(|order| order.is_ne())
                .unwrap_or(label_of(a).cmp(&label_of(b)))
        };
        // The top half of a key is a hash and the bottom half its row, so one integer sort brings
        // identical rows together. Rows that merely share a hash are then told apart exactly.
        let key = |row| runtime.check().map(|()| hash(row) >> 32 << 32 | row as u64);
        let mut keys: Vec<u64> = (0..self.n_rows())
            .into_par_iter()
            .map(key)
            .collect::<Result<_>>()?;
        keys.par_sort_unstable();
        let mut rows: Vec<u32> = keys.iter().map(|key| *key as u32).collect();
        let mut spans = vec![(0, 0); rows.len()];
        let mut start = 0;
        for run in keys.chunk_by(|a, b| a >> 32 == b >> 32) {
            runtime.check()?;
            let run = &mut rows[start as usize..][..run.len()];
            run.sort_by(|a, b| compare(*a, *b));
            for class in run.chunk_by(|a, b| compare(*a, *b).is_eq()) {
                spans[class[0] as usize] = (start, start + class.len() as u32);
                start += class.len() as u32;
            }
        }
        Ok(RowClasses { rows, spans })
    }

    /// The integer weight that a weight of one has become.
    pub(super) fn weight_scale(&self) -> Exact {
        &self.weights.scale * &Exact::integer(self.weight_unit.clone())
    }

    /// A cell's weight, then its slope, taken from integer units back to the user's.
    pub(super) fn cell_in_user_units(&self, cell: &Cell) -> Vec<Exact> {
        let weighed = |sum: &BigInt| &Exact::integer(sum.clone()) / &self.weight_scale();
        let slope = cell
            .slope
            .iter()
            .zip(&self.scores)
            .map(|(m, c)| &weighed(m) / &c.scale);
        std::iter::once(weighed(&cell.weight))
            .chain(slope)
            .collect()
    }

    /// A determinant of the interest block, taken from integer units back to the user's.
    pub(super) fn value_in_user_units(&self, value: &Exact) -> Exact {
        let interest = self.scores[self.n_nuisance..].iter();
        interest.fold(value.clone(), |value, column| {
            &value / &(&column.scale.pow(2) * &self.weight_scale())
        })
    }
}
