//! Sums of piecewise linear functions of a few features each, and the sums that fit them.

use std::ops::Range;

use rayon::prelude::*;

use crate::error::Result;
use crate::kernels::{BLOCK, Bundle, Column, Corner, interpolate, whole, widest};
use crate::linalg::Matrix;
use crate::runtime::{CHUNK, Runtime, pieces};
use crate::table::Array;

/// An even grid over the places of some features: each feature, with its two or more nodes.
/// Without any, it is the constant.
pub type Term = Vec<(usize, usize)>;

pub fn n_nodes(terms: &[Term]) -> usize {
    let of_term = |term: &Term| term.iter().map(|&(_, size)| size).product::<usize>();
    terms.iter().map(of_term).sum()
}

/// Finds the corners of every term. Nodes are numbered term by term, the last feature fastest.
#[inline(always)]
fn locate(terms: &[Term], places: &[Column], corners: &mut Vec<Corner>) {
    corners.resize(
        terms.iter().map(|term| 1 << term.len()).sum(),
        Corner::default(),
    );
    let (mut first_node, mut rest) = (0, &mut corners[..]);
    for term in terms {
        let own;
        (own, rest) = rest.split_at_mut(1 << term.len());
        own[0] = Corner {
            weights: Column([1.0; BLOCK]),
            nodes: [first_node; BLOCK],
        };
        let mut stride = 1;
        for (done, &(feature, size)) in term.iter().rev().enumerate() {
            let (place, n_cells) = (&places[feature], (size - 1) as f64);
            let (mut shares, mut steps) = (Column::default(), [0; BLOCK]);
            for lane in 0..BLOCK {
                let cell = (place[lane] * n_cells).floor().max(0.0).min(n_cells - 1.0);
                shares[lane] = place[lane].mul_add(n_cells, -cell);
                steps[lane] = whole(cell) * stride;
            }
            for lower in 0..1 << done {
                own[lower + (1 << done)] = split(&mut own[lower], &shares, &steps, stride);
            }
            stride *= size as u32;
        }
        first_node += stride;
    }
}

/// Moves a corner to the lower side of its cell along one more feature, and returns the upper one.
#[inline(always)]
fn split(corner: &mut Corner, shares: &Column, steps: &[u32; BLOCK], stride: u32) -> Corner {
    let (mut lower, mut upper) = (*corner, *corner);
    for lane in 0..BLOCK {
        upper.weights[lane] *= shares[lane];
        lower.weights[lane] *= 1.0 - shares[lane];
    }
    for (lane, step) in steps.iter().enumerate() {
        lower.nodes[lane] += step;
        upper.nodes[lane] += step + stride;
    }
    *corner = lower;
    upper
}

/// Runs `work` on the corners of each block of some rows.
#[inline(always)]
fn for_blocks(
    terms: &[Term],
    places: &Array,
    rows: Range<usize>,
    mut work: impl FnMut(Range<usize>, &[Corner]),
) {
    let (mut block, mut corners) = (Column::zeros(places.shape().1), vec![]);
    for rows in pieces(rows, BLOCK) {
        places.load(rows.clone(), &mut block);
        locate(terms, &block, &mut corners);
        work(rows, &corners);
    }
}

/// Several functions on the same terms.
pub struct Splines {
    terms: Vec<Term>,
    width: usize,
    /// For each bundle of outputs, their values at every node.
    bundles: Vec<Vec<Bundle>>,
}

impl Splines {
    /// `values` has a row for each node and a column for each function.
    pub fn new(terms: Vec<Term>, values: &Matrix) -> Self {
        assert_eq!(n_nodes(&terms), values.height());
        assert!(terms.iter().flatten().all(|&(_, size)| size >= 2));
        let bundle = |first: usize| {
            let padded =
                |row: &[f64]| std::array::from_fn(|k| row.get(first + k).copied().unwrap_or(0.0));
            values.rows().map(padded).map(Bundle).collect()
        };
        Self {
            terms,
            width: values.width(),
            bundles: (0..values.width())
                .step_by(Bundle::WIDTH)
                .map(bundle)
                .collect(),
        }
    }

    pub fn width(&self) -> usize {
        self.width
    }

    /// Writes each function at a block of places. `corners` is scratch.
    pub(super) fn at(&self, places: &[Column], corners: &mut Vec<Corner>, outputs: &mut [Column]) {
        widest(
            #[inline(always)]
            || locate(&self.terms, places, corners),
        );
        for (table, outputs) in self.bundles.iter().zip(outputs.chunks_mut(Bundle::WIDTH)) {
            // SAFETY: `locate` keeps every node within its term, and the table has all terms' nodes.
            unsafe { interpolate(table, corners, outputs) };
        }
    }

    /// Writes each function at every row, row by row.
    pub fn evaluate(&self, places: &Array, found: &mut [f64], runtime: &Runtime) -> Result<()> {
        fill_rows(places, found, self.width, runtime, || {
            let mut corners = vec![];
            move |block: &mut [Column], outputs: &mut [Column]| {
                self.at(block, &mut corners, outputs)
            }
        })
    }
}

/// Fills `found`, of `width` numbers a row, with a function of blocks that `start` gives each task.
pub(super) fn fill_rows<F: FnMut(&mut [Column], &mut [Column])>(
    inputs: &Array,
    found: &mut [f64],
    width: usize,
    runtime: &Runtime,
    start: impl Fn() -> F + Sync,
) -> Result<()> {
    let chunks = found.par_chunks_mut(CHUNK * width).enumerate();
    runtime.map(chunks, |(chunk, found)| {
        let (mut block, mut outputs) = (Column::zeros(inputs.shape().1), Column::zeros(width));
        let mut function = start();
        for (index, found) in found.chunks_mut(BLOCK * width).enumerate() {
            let first = chunk * CHUNK + index * BLOCK;
            inputs.load(first..first + found.len() / width, &mut block);
            function(&mut block, &mut outputs);
            for (lane, row) in found.chunks_exact_mut(width).enumerate() {
                for (entry, output) in row.iter_mut().zip(&outputs) {
                    *entry = output[lane];
                }
            }
        }
    })?;
    Ok(())
}

/// `Bᵀ values` over a batch of rows, where `B` holds each one's weight at every node. `values`
/// lies row by row.
pub fn moments(
    terms: &[Term],
    places: &Array,
    values: &[f64],
    width: usize,
    batch: Range<usize>,
    runtime: &Runtime,
) -> Result<Matrix> {
    let zeros = || Matrix::zeros(n_nodes(terms), width);
    let of_chunk = |rows: Range<usize>| {
        let rows = batch.start + rows.start..batch.start + rows.end;
        let mut sums = zeros();
        widest(
            #[inline(always)]
            || {
                for_blocks(
                    terms,
                    places,
                    rows,
                    #[inline(always)]
                    |rows, corners| {
                        scatter(
                            corners,
                            &values[rows.start * width..],
                            rows.len(),
                            &mut sums,
                        )
                    },
                );
            },
        );
        sums
    };
    runtime.fold_chunks(batch.len(), zeros(), of_chunk, |mut total, part| {
        let pairs = total.entries_mut().iter_mut().zip(part.entries());
        pairs.for_each(|(total, part)| *total += part);
        total
    })
}

#[inline(always)]
fn scatter(corners: &[Corner], values: &[f64], n_rows: usize, sums: &mut Matrix) {
    let width = sums.width();
    for (lane, row) in values.chunks_exact(width).take(n_rows).enumerate() {
        for corner in corners {
            let (node, weight) = (corner.nodes[lane] as usize, corner.weights[lane]);
            if let [value] = row {
                sums.entries_mut()[node] += weight * value;
                continue;
            }
            for (sum, value) in sums[node].iter_mut().zip(row) {
                *sum += weight * value;
            }
        }
    }
}

/// `Bᵀ diag(weights) B`. Each task sums one term against those after it, which stays in cache.
pub fn gram(terms: &[Term], places: &Array, weights: &[f64], runtime: &Runtime) -> Result<Matrix> {
    let strips = runtime.map(0..terms.len(), |first| {
        let terms = &terms[first..];
        let mut strip = Matrix::zeros(n_nodes(&terms[..1]), n_nodes(terms));
        for rows in pieces(0..weights.len(), CHUNK).take_while(|_| runtime.check().is_ok()) {
            widest(
                #[inline(always)]
                || {
                    for_blocks(
                        terms,
                        places,
                        rows,
                        #[inline(always)]
                        |rows, corners| {
                            cross(corners, 1 << terms[0].len(), &weights[rows], &mut strip)
                        },
                    );
                },
            );
        }
        strip
    })?;
    runtime.check()?;
    let size = n_nodes(terms);
    let mut gram = Matrix::zeros(size, size);
    for strip in &strips {
        let first = size - strip.width();
        for (row, sums) in (first..).zip(strip.rows()) {
            for (column, &sum) in (first..).zip(sums) {
                (gram[row][column], gram[column][row]) = (sum, sum);
            }
        }
    }
    Ok(gram)
}

#[inline(always)]
fn cross(corners: &[Corner], n_own: usize, weights: &[f64], strip: &mut Matrix) {
    for (lane, weight) in weights.iter().enumerate().take(BLOCK) {
        for own in &corners[..n_own] {
            let (sums, weight) = (
                &mut strip[own.nodes[lane] as usize],
                weight * own.weights[lane],
            );
            for other in corners {
                sums[other.nodes[lane] as usize] += weight * other.weights[lane];
            }
        }
    }
}
