//! A rule for new rows: project, then take the largest of some affine forms.

use rayon::prelude::*;

use crate::error::Result;
use crate::kernels::{BLOCK, Column, Forms, Label, Single, in_turn, transform, widest};
use crate::linalg::{Affine, Matrix, argmax, unit_scale};
use crate::require;
use crate::runtime::{CHUNK, Runtime, pieces};
use crate::table::{Array, Basis, Table};

/// A row `s` goes to the first largest entry of `forms(projection·(s − origin))`.
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Rule {
    pub origin: Vec<f64>,
    pub projection: Matrix,
    pub forms: Affine,
}

impl Rule {
    /// The rule for the caller's rows that picks the nearest of some points of a table, in the
    /// metric with this root.
    pub fn nearest(table: &Table, basis: &Basis, metric: &Matrix, points: &Matrix) -> Self {
        let (units, means) = (&basis.layout.units, table.unwhitened(basis, points));
        let projection = metric.times(&table.whitening.matrix);
        // Affine forms cancel far from their origin, so put it where cells are most crowded.
        let spacings = means.times_transposed(&projection).spacings();
        let anchor = &means[argmax(spacings.iter().map(|spacing| -spacing))];
        let scaled: Vec<f64> = anchor
            .iter()
            .zip(&units.centre)
            .map(|(mean, centre)| mean + centre)
            .collect();
        let offsets = Matrix::from_fn(means.height(), means.width(), |cell, axis| {
            means[cell][axis] - (scaled[axis] - units.centre[axis])
        });
        Self {
            origin: scaled
                .iter()
                .zip(&units.scales)
                .map(|(value, scale)| value / scale)
                .collect(),
            projection: Matrix::from_fn(projection.height(), projection.width(), |row, axis| {
                projection[row][axis] * units.scales[axis]
            }),
            forms: Affine::nearest(offsets.times_transposed(&projection)),
        }
    }

    /// The same rule with cell `order[i]` numbered `i`.
    pub fn reordered(mut self, order: &[usize]) -> Self {
        let Affine { matrix, offset } = &self.forms;
        self.forms = Affine {
            matrix: Matrix::from_rows(matrix.width(), order.iter().map(|&cell| &matrix[cell])),
            offset: order.iter().map(|&cell| offset[cell]).collect(),
        };
        self
    }

    pub fn labels(&self, scores: &Array, runtime: &Runtime) -> Result<Vec<Label>> {
        let mut labels = vec![0; scores.shape().0];
        self.predict(scores, &mut labels, runtime)?;
        Ok(labels)
    }

    /// Writes every row's label. It refuses rows that are not finite.
    pub fn predict<L: From<Label> + Send>(
        &self,
        scores: &Array,
        labels: &mut [L],
        runtime: &Runtime,
    ) -> Result<()> {
        let projection = Affine::linear(self.projection.clone());
        let forms = Forms::new(&self.forms);
        let finite = runtime.map(
            labels.par_chunks_mut(CHUNK).enumerate(),
            |(chunk, labels)| {
                let mut block = Column::zeros(self.origin.len());
                let mut projected = Column::zeros(self.projection.height());
                let (mut found, mut scratch) =
                    ([0; BLOCK], vec![Single::default(); projected.len()]);
                let rows = pieces(chunk * CHUNK..chunk * CHUNK + labels.len(), BLOCK);
                for (rows, labels) in rows.zip(labels.chunks_mut(BLOCK)) {
                    scores.load(rows.clone(), &mut block);
                    let mut ordinary = self.centre(&mut block);
                    transform(&projection, &block, &mut projected);
                    ordinary &= forms.best(&projected, &mut scratch, &mut found);
                    if !ordinary {
                        for (row, label) in rows.zip(&mut found) {
                            *label = self.label_with_care(scores, row, *label)?;
                        }
                    }
                    labels
                        .iter_mut()
                        .zip(found)
                        .for_each(|(label, found)| *label = found.into());
                }
                Some(())
            },
        )?;
        require!(
            finite.iter().all(Option::is_some),
            "data has a value that is not finite; fix or remove that row"
        );
        Ok(())
    }

    /// Subtracts the origin, and says whether everything stayed finite.
    fn centre(&self, block: &mut [Column]) -> bool {
        widest(
            #[inline(always)]
            || {
                // Zero times a value is zero only if that is finite.
                let mut zeros = Column::default();
                for (column, origin) in in_turn(block).zip(&self.origin) {
                    *column = Column::from_fn(|lane| column[lane] - origin);
                    zeros = Column::from_fn(|lane| zeros[lane] + 0.0 * column[lane]);
                }
                std::hint::black_box(zeros).total() == 0.0
            },
        )
    }

    /// A row so far out that the forms overflow gets the label of the far end of its ray.
    fn label_with_care(&self, scores: &Array, row: usize, found: Label) -> Option<Label> {
        let halves = self
            .origin
            .iter()
            .enumerate()
            .map(|(axis, origin)| 0.5 * scores.get(row, axis) - 0.5 * origin);
        let mut point: Vec<f64> = halves.collect();
        point.iter().all(|value| value.is_finite()).then_some(())?;
        let forms = |point: &[f64]| self.forms.matrix.apply(&self.projection.apply(point));
        if forms(&point).iter().all(|value| value.abs() < 1e300)
            && point.iter().all(|value| value.abs() < 8e307)
        {
            return Some(found);
        }
        let shrink = unit_scale(point.iter().fold(0.0, |size, value| value.abs().max(size)));
        crate::linalg::scale(&mut point, shrink);
        let values = forms(&point).into_iter().zip(&self.forms.offset);
        Some(argmax(values.map(|(value, offset)| value + 0.5 * shrink * offset)) as Label)
    }
}
