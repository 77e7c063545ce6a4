//! A rule while it is being fitted. It reads rows in working units.

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::kernels::{BLOCK, Column, Label, best_form, transform};
use crate::linalg::{Affine, Matrix, add_scaled, scale};
use crate::rule::Rule;
use crate::runtime::{CHUNK, Runtime};
use crate::solvers::events::{Events, sum_by};
use crate::sums::BinSums;
use crate::table::{Rows, Sample, Units};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Shape {
    /// A row's bin is the number of edges below `direction·x`.
    Intervals {
        direction: Vec<f64>,
        edges: Vec<f64>,
    },
    /// A row's bin is the first largest form.
    Cells(Affine),
}

/// `direction·x` as the kernels take it.
pub fn projection(direction: &[f64]) -> Affine {
    Affine::linear(Matrix::from_rows(direction.len(), [direction]))
}

/// Lines that take over from each other at the edges. They are counted from the edge nearest
/// zero, so that a far edge does not round the near ones away.
fn lines(edges: &[f64]) -> Affine {
    let middle = edges.partition_point(|&edge| edge < 0.0);
    let mut offset = vec![0.0; edges.len() + 1];
    (middle..edges.len()).for_each(|bin| offset[bin + 1] = offset[bin] - edges[bin]);
    (0..middle)
        .rev()
        .for_each(|bin| offset[bin] = offset[bin + 1] + edges[bin]);
    Affine {
        matrix: Matrix::from_fn(offset.len(), 1, |bin, _| bin as f64 - middle as f64),
        offset,
    }
}

/// The forms a share `step` of the way from `from` to `to`.
pub fn blend(from: &Affine, to: &Affine, step: f64) -> Affine {
    let mut forms = from.clone();
    scale(forms.matrix.entries_mut(), 1.0 - step);
    scale(&mut forms.offset, 1.0 - step);
    add_scaled(forms.matrix.entries_mut(), step, to.matrix.entries());
    add_scaled(&mut forms.offset, step, &to.offset);
    forms
}

impl Shape {
    pub fn bins(&self) -> usize {
        match self {
            Self::Intervals { edges, .. } => edges.len() + 1,
            Self::Cells(forms) => forms.offset.len(),
        }
    }

    pub fn forms(&self) -> Affine {
        match self {
            Self::Cells(forms) => forms.clone(),
            Self::Intervals { direction, edges } => {
                let Affine { matrix, offset } = lines(edges);
                Affine {
                    matrix: matrix.times(&projection(direction).matrix),
                    offset,
                }
            }
        }
    }

    /// The same cells with cell `order[i]` numbered `i`. Intervals are in order already.
    pub fn reordered(self, order: &[usize]) -> Self {
        match self {
            Self::Cells(Affine { matrix, offset }) => Self::Cells(Affine {
                matrix: Matrix::from_rows(matrix.width(), order.iter().map(|&cell| &matrix[cell])),
                offset: order.iter().map(|&cell| offset[cell]).collect(),
            }),
            intervals => intervals,
        }
    }

    fn labeller(&self) -> impl Fn(&[Column], &mut [Label]) {
        let along = match self {
            Self::Intervals { direction, .. } => projection(direction),
            Self::Cells(_) => projection(&[]),
        };
        move |block, labels| {
            let mut found = [0; BLOCK];
            match self {
                Self::Cells(forms) => _ = best_form(forms, block, &mut found),
                Self::Intervals { edges, .. } => {
                    let mut values = [Column::default()];
                    transform(&along, block, &mut values);
                    found = count_below(edges, &values[0]);
                }
            }
            labels.copy_from_slice(&found[..labels.len()]);
        }
    }

    pub fn labels(&self, points: &Rows) -> Vec<Label> {
        let (mut labels, label) = (vec![0; points.len()], self.labeller());
        points
            .blocks(0..points.len())
            .for_each(|(rows, block, _)| label(block, &mut labels[rows]));
        labels
    }

    /// Assigns the rows of a chunk and adds them up. Intervals cut its `values`, if it has any.
    pub fn tally(
        &self,
        sample: &Sample,
        values: Option<&[f64]>,
        units: &Units,
        runtime: &Runtime,
    ) -> Result<BinSums> {
        let label = self.labeller();
        let assign = |rows: std::ops::Range<usize>, points: &[Column], labels: &mut [Label]| match (
            self, values,
        ) {
            (Self::Intervals { edges, .. }, Some(values)) => {
                label_block(edges, &values[rows], labels)
            }
            _ => label(points, labels),
        };
        BinSums::assigned(sample, units, assign, self.bins(), runtime)
    }

    /// The rule for the caller's rows, in the form that predicts fastest.
    pub fn rule(&self, units: &Units) -> Rule {
        let width = units.scales.len();
        let (projection, forms) = match self {
            Self::Intervals { direction, edges } => (projection(direction).matrix, lines(edges)),
            Self::Cells(forms) if self.bins() >= width => (Matrix::identity(width), forms.clone()),
            Self::Cells(Affine { matrix, offset }) => (
                matrix.clone(),
                Affine {
                    matrix: Matrix::identity(self.bins()),
                    offset: offset.clone(),
                },
            ),
        };
        Rule {
            origin: units
                .centre
                .iter()
                .zip(&units.scales)
                .map(|(centre, scale)| centre / scale)
                .collect(),
            projection: Matrix::from_fn(projection.height(), width, |row, axis| {
                projection[row][axis] * units.scales[axis]
            }),
            forms,
        }
    }
}

impl Events {
    pub fn tally(&self, shape: &Shape) -> BinSums {
        sum_by(&self.terms, &shape.labels(&self.points), shape.bins())
    }
}

/// The number of edges below each value.
pub fn label_values(edges: &[f64], values: &[f64], labels: &mut [Label]) {
    let blocks = values.par_chunks(BLOCK).zip(labels.par_chunks_mut(BLOCK));
    blocks
        .with_min_len(CHUNK / BLOCK)
        .for_each(|(values, labels)| label_block(edges, values, labels));
}

fn label_block(edges: &[f64], values: &[f64], labels: &mut [Label]) {
    let mut column = Column::default();
    column[..values.len()].copy_from_slice(values);
    labels.copy_from_slice(&count_below(edges, &column)[..values.len()]);
}

/// A binary search for all lanes in step, which hides the wait for each comparison.
fn count_below(edges: &[f64], values: &Column) -> [Label; BLOCK] {
    let (mut bases, mut size) = ([0; BLOCK], edges.len() + 1);
    while size > 1 {
        let half = size / 2;
        for (base, value) in bases.iter_mut().zip(values.iter()) {
            *base += half * usize::from(edges[*base + half - 1] < *value);
        }
        size -= half;
    }
    bases.map(|base| base as Label)
}
