//! The distinct rows as float points, in coordinates where the unbinned information is the identity.

use num_bigint::BigInt;
use num_rational::BigRational;
use num_traits::{One, Zero};
use rayon::prelude::*;

use super::points::{Points, dot};
use crate::error::Result;
use crate::exact::column::IntegerColumn;
use crate::exact::information::{ExactFactor, Symmetric};
use crate::exact::number::{Exact, Wide};
use crate::exact::table::{Cell, ExactTable};
use crate::runtime::Runtime;

/// Below this share of the total weight, a row's products with others could underflow.
const LIGHTEST_POINT: f64 = 1e-120;
/// No row's scatter exceeds the number of columns, unless an indefinite prior cancels the data.
/// Leaving such a row out keeps every later float finite.
const LARGEST_SCATTER: f64 = 1e6;

/// A labelling whose points have within-cell scatter `W` is worth `reference × det S(1 - W)`.
pub struct Embedding {
    pub points: Points,
    pub reference: Exact,
}

impl Embedding {
    /// `rows` holds one row of the table for each of the `atoms`, whose sum is `total`.
    pub fn new(
        table: &ExactTable,
        unbinned: &ExactFactor,
        (rows, atoms): (&[usize], &[Cell]),
        total: &Cell,
        n_cells: usize,
        runtime: &Runtime,
    ) -> Result<Self> {
        let spends_a_cell_on_the_mean = n_cells == table.dim()
            && n_cells > 1
            && table.n_nuisance == 0
            && table.prior.iter().all(BigInt::is_zero);
        match total.slope.iter().position(|slope| !slope.is_zero()) {
            Some(axis) if spends_a_cell_on_the_mean && !table.fixed_total => {
                Self::across_the_mean(table, (rows, atoms), total, axis, runtime)
            }
            _ => Self::whitened(table, unbinned, (rows, atoms), total, runtime),
        }
    }

    fn whitened(
        table: &ExactTable,
        unbinned: &ExactFactor,
        (rows, atoms): (&[usize], &[Cell]),
        total: &Cell,
        runtime: &Runtime,
    ) -> Result<Self> {
        let whitening = unbinned.whitening(total);
        let point = |(row, atom): (&usize, &Cell)| {
            let weight = (Wide::of(&atom.weight) / Wide::of(&total.weight)).to_float();
            let position = whitening.position(&table.score(*row), &BigInt::one());
            match weight > LIGHTEST_POINT && weight * dot(&position, &position) < LARGEST_SCATTER {
                true => (weight, position),
                false => (0.0, vec![0.0; position.len()]),
            }
        };
        let found = runtime.map(rows.par_iter().zip(atoms), point)?;
        let (weights, positions): (Vec<f64>, Vec<Vec<f64>>) = found.into_iter().unzip();
        let points = Points {
            dim: unbinned.rank(),
            n_nuisance: unbinned.nuisance_rank(table.n_nuisance),
            weights,
            coordinates: positions.concat(),
        };
        Ok(Self {
            points,
            reference: unbinned.value(table.n_nuisance),
        })
    }

    /// With as many cells as columns and no prior, `I = M Mᵀ / W + B`, where `M` is the total slope
    /// and `B` is singular. The determinant is then a constant times that of `B` on the columns
    /// `M_k s_j - M_j s_k`. It is tiny if the scores are nearly centred, and no bound on the whole
    /// table could see it; on those columns it is an ordinary problem in one dimension fewer.
    fn across_the_mean(
        table: &ExactTable,
        (rows, atoms): (&[usize], &[Cell]),
        total: &Cell,
        axis: usize,
        runtime: &Runtime,
    ) -> Result<Self> {
        let (mean, dim) = (&total.slope, table.dim() - 1);
        let column = |values| IntegerColumn::from_integers(values, BigInt::one());
        let across = |j: usize| {
            let (own, pivot) = (&table.scores[j], &table.scores[axis]);
            let entry =
                |row: &usize| &mean[axis] * own.integer(*row) - &mean[j] * pivot.integer(*row);
            runtime.map(rows, entry).and_then(column)
        };
        let scores = (0..=dim)
            .filter(|j| *j != axis)
            .map(across)
            .collect::<Result<_>>()?;
        let weights = column(atoms.iter().map(|atom| atom.weight.clone()).collect())?;
        let no_prior = vec![BigRational::zero(); dim * dim];
        let reduced = ExactTable::new(
            scores,
            weights,
            &no_prior,
            0,
            false,
            table.names[1..].to_vec(),
        )?;

        let centred = Cell {
            weight: total.weight.clone(),
            ..Cell::empty(dim)
        };
        let unbinned = Symmetric::unbinned(&reduced, &centred, runtime)?.factor(runtime)?;
        let rows: Vec<usize> = (0..atoms.len()).collect();
        let embedding = Self::whitened(&reduced, &unbinned, (&rows, atoms), &centred, runtime)?;
        let square = mean[axis].pow(2);
        let constant = Exact::new(square.clone(), square.pow(dim as u32) * &total.weight);
        Ok(Self {
            reference: &embedding.reference * &constant,
            ..embedding
        })
    }
}
