//! Information matrices and their fraction-free elimination.
//!
//! `I = P + Σ m mᵀ / W` is the Schur complement of `-diag(W)` in an integer matrix. Held over the
//! denominator `Π W`, it is that matrix part-way through Bareiss's elimination. Carrying on from
//! there keeps every division exact and every entry a minor, with `Π W` in it once, not `d` times.

use num_bigint::BigInt;
use num_traits::{One, Signed, Zero};
use rayon::prelude::*;

use super::column::Accumulator;
use super::number::{Exact, Wide};
use super::table::{Cell, ExactTable};
use crate::error::Result;
use crate::runtime::Runtime;

/// A symmetric rational matrix over one positive denominator.
#[derive(Clone)]
pub struct Symmetric {
    /// Row `i` holds the entries in columns `0..=i`.
    lower: Vec<Vec<BigInt>>,
    denominator: BigInt,
}

impl Symmetric {
    fn from_fn(dim: usize, denominator: BigInt, entry: impl Fn(usize, usize) -> BigInt) -> Self {
        let lower = (0..dim)
            .map(|i| (0..=i).map(|j| entry(i, j)).collect())
            .collect();
        Self { lower, denominator }
    }

    pub fn prior(table: &ExactTable) -> Self {
        Self::from_fn(table.dim(), BigInt::one(), |i, j| {
            table.prior[i * table.dim() + j].clone()
        })
    }

    /// The information that these cells keep. Cells without weight count for nothing.
    pub fn binned(table: &ExactTable, cells: &[Cell], runtime: &Runtime) -> Result<Self> {
        let mut matrix = Self::prior(table);
        for cell in cells.iter().filter(|cell| !cell.is_empty()) {
            runtime.check()?;
            matrix.add_cell(cell, 1);
        }
        if table.fixed_total {
            matrix.add_cell(&Cell::sum(table.dim(), cells), -1);
        }
        Ok(matrix)
    }

    /// `P + Σ w s sᵀ`. `total` holds the sums over all rows.
    pub fn unbinned(table: &ExactTable, total: &Cell, runtime: &Runtime) -> Result<Self> {
        let pairs: Vec<_> = (0..table.dim())
            .flat_map(|i| (0..=i).map(move |j| (i, j)))
            .collect();
        let sum_of = |&(i, j): &(usize, usize)| {
            let mut sum = Accumulator::default();
            for row in 0..table.n_rows() {
                runtime.check()?;
                sum.add_triple_product([&table.weights, &table.scores[i], &table.scores[j]], row);
            }
            Ok(sum.total())
        };
        let sums: Vec<BigInt> = pairs.par_iter().map(sum_of).collect::<Result<_>>()?;
        let mut matrix = Self::from_fn(table.dim(), BigInt::one(), |i, j| {
            let sum = &sums[i * (i + 1) / 2 + j];
            sum * &table.weight_unit + &table.prior[i * table.dim() + j]
        });
        if table.fixed_total {
            matrix.add_cell(total, -1);
        }
        Ok(matrix)
    }

    /// Adds `sign × m mᵀ / W`.
    pub fn add_cell(&mut self, cell: &Cell, sign: i32) {
        for (entries, left) in self.lower.iter_mut().zip(&cell.slope) {
            let left = left * sign * &self.denominator;
            for (entry, right) in entries.iter_mut().zip(&cell.slope) {
                *entry = &*entry * &cell.weight + &left * right;
            }
        }
        self.denominator *= &cell.weight;
    }

    pub fn entry(&self, i: usize, j: usize) -> Exact {
        Exact::new(
            self.lower[i.max(j)][i.min(j)].clone(),
            self.denominator.clone(),
        )
    }

    /// The squared distance, in this metric, from `score` to the mean of `cell`, times the
    /// metric's denominator. Comparisons and differences are much cheaper without that.
    pub fn scaled_distance(&self, score: &[BigInt], cell: &Cell) -> Exact {
        let offset = cell.offset(score);
        let mut form = BigInt::zero();
        for (i, entries) in self.lower.iter().enumerate() {
            form += (dot(&entries[..i], &offset) * 2 + &entries[i] * &offset[i]) * &offset[i];
        }
        Exact::new(form, cell.weight.pow(2))
    }

    pub fn unscale(&self, scaled: &Exact) -> Exact {
        scaled / &Exact::integer(self.denominator.clone())
    }

    /// The pivots alone, which give the rank and the criterion's value.
    pub fn pivots(self, runtime: &Runtime) -> Result<ExactFactor> {
        self.eliminate(false, runtime)
    }

    /// The pivots with the row operations, which also give inverses and a whitening.
    pub fn factor(self, runtime: &Runtime) -> Result<ExactFactor> {
        self.eliminate(true, runtime)
    }

    /// In a positive semidefinite matrix a zero pivot has a zero row, and is passed over. That
    /// leaves the same Schur complement as any generalised inverse, and needs no tolerance.
    fn eliminate(self, record_rows: bool, runtime: &Runtime) -> Result<ExactFactor> {
        let Self {
            mut lower,
            denominator,
        } = self;
        let dim = lower.len();
        let mut operations = Self::from_fn(
            if record_rows { dim } else { 0 },
            BigInt::one(),
            |i, j| match i == j {
                true => denominator.clone(),
                false => BigInt::zero(),
            },
        )
        .lower;
        let mut factor = ExactFactor {
            dim,
            steps: Vec::new(),
            dependent: Vec::new(),
            semidefinite: true,
        };
        let mut previous = denominator;
        for k in 0..dim {
            let column: Vec<BigInt> = lower[k..].iter().map(|row| row[k].clone()).collect();
            let pivot = &column[0];
            if !pivot.is_positive() {
                factor.semidefinite &= column.iter().all(BigInt::is_zero);
                factor.dependent.push(k);
                continue;
            }
            let row = operations
                .get_mut(k)
                .map(std::mem::take)
                .unwrap_or_default();
            let reduce = |entries: &mut [BigInt], left: &BigInt, rights: &[BigInt]| -> Result<()> {
                for (j, entry) in entries.iter_mut().enumerate() {
                    runtime.check()?;
                    let cross = rights.get(j).map(|right| left * right).unwrap_or_default();
                    *entry = (&*entry * pivot - cross) / &previous;
                }
                Ok(())
            };
            for i in k + 1..dim {
                reduce(&mut lower[i][k + 1..], &column[i - k], &column[1..])?;
                if record_rows {
                    reduce(&mut operations[i], &column[i - k], &row)?;
                }
            }
            let previous = std::mem::replace(&mut previous, pivot.clone());
            factor.steps.push(Elimination {
                column: k,
                previous,
                pivot: pivot.clone(),
                row,
            });
        }
        Ok(factor)
    }
}

fn dot(left: &[BigInt], right: &[BigInt]) -> BigInt {
    left.iter()
        .zip(right)
        .map(|(left, right)| left * right)
        .sum()
}

/// One term of `I⁻¹ = Σ row rowᵀ / (previous × pivot)`.
struct Elimination {
    column: usize,
    previous: BigInt,
    pivot: BigInt,
    row: Vec<BigInt>,
}

pub struct ExactFactor {
    dim: usize,
    steps: Vec<Elimination>,
    /// The columns that earlier columns explain completely.
    pub dependent: Vec<usize>,
    /// False only for a prior that rounding has left slightly indefinite.
    pub semidefinite: bool,
}

impl ExactFactor {
    pub fn rank(&self) -> usize {
        self.steps.len()
    }

    pub fn nuisance_rank(&self, n_nuisance: usize) -> usize {
        self.steps.partition_point(|step| step.column < n_nuisance)
    }

    /// `det S`, the determinant left after profiling out the first `n_nuisance` columns.
    pub fn value(&self, n_nuisance: usize) -> Exact {
        match &self.steps[self.nuisance_rank(n_nuisance)..] {
            steps if self.semidefinite && steps.len() == self.dim - n_nuisance => Exact::new(
                steps[steps.len() - 1].pivot.clone(),
                steps[0].previous.clone(),
            ),
            _ => Exact::integer(0),
        }
    }

    /// `I⁻¹`, and the criterion's gradient `I⁻¹ - C⁻¹`. Both are zero on dependent columns.
    pub fn metrics(&self, n_nuisance: usize, runtime: &Runtime) -> Result<(Symmetric, Symmetric)> {
        let mut inverse = Symmetric::from_fn(self.dim, BigInt::one(), |_, _| BigInt::zero());
        let mut nuisance = inverse.clone();
        for step in &self.steps {
            for (entries, left) in inverse.lower.iter_mut().zip(&step.row) {
                for (entry, right) in entries.iter_mut().zip(&step.row) {
                    runtime.check()?;
                    *entry = (&*entry * &step.pivot + left * right) / &step.previous;
                }
            }
            inverse.denominator = step.pivot.clone();
            if step.column < n_nuisance {
                nuisance = inverse.clone();
            }
        }
        let denominator = &inverse.denominator * &nuisance.denominator;
        let mut gradient = Symmetric {
            lower: inverse.lower.clone(),
            denominator,
        };
        for (entry, less) in gradient
            .lower
            .iter_mut()
            .flatten()
            .zip(nuisance.lower.iter().flatten())
        {
            runtime.check()?;
            *entry = &*entry * &nuisance.denominator - less * &inverse.denominator;
        }
        Ok((inverse, gradient))
    }

    /// Coordinates in which this matrix is the identity, with weights counted in units of
    /// `origin.weight` and positions from the mean of `origin`.
    pub fn whitening<'a>(&'a self, origin: &'a Cell) -> Whitening<'a> {
        let unit = Wide::of(&origin.weight);
        let norm =
            |step: &Elimination| (unit / (Wide::of(&step.previous) * Wide::of(&step.pivot))).sqrt();
        Whitening {
            steps: &self.steps,
            norms: self.steps.iter().map(norm).collect(),
            origin,
        }
    }
}

/// The map is triangular, so the leading coordinates whiten the nuisance block and the others are
/// the whitened efficient score. Every float that it returns is within `8 EPS` of the true real
/// number, or has overflowed or underflowed: all cancellation happens in integers.
pub struct Whitening<'a> {
    steps: &'a [Elimination],
    norms: Vec<Wide>,
    origin: &'a Cell,
}

impl Whitening<'_> {
    /// The position of `numerators / denominator`.
    pub fn position(&self, numerators: &[BigInt], denominator: &BigInt) -> Vec<f64> {
        let pairs = numerators.iter().zip(&self.origin.slope);
        let offset: Vec<BigInt> = pairs
            .map(|(own, origin)| own * &self.origin.weight - origin * denominator)
            .collect();
        let denominator = Wide::of(&(denominator * &self.origin.weight));
        let coordinate = |(step, norm): (&Elimination, &Wide)| {
            (Wide::of(&dot(&step.row, &offset)) * *norm / denominator).to_float()
        };
        self.steps.iter().zip(&self.norms).map(coordinate).collect()
    }

    /// The linear part of the map, for columns measured as fractions of their range.
    pub fn matrix(&self, table: &ExactTable) -> Vec<Vec<f64>> {
        let row = |(step, norm): (&Elimination, &Wide)| {
            let entries = step.row.iter().zip(&table.scores);
            entries
                .map(|(t, column)| (Wide::of(t) * *norm).shifted(column.bits).to_float())
                .collect()
        };
        self.steps.iter().zip(&self.norms).map(row).collect()
    }
}
