//! What each pass does with a chunk of a table, and how the chunks' sums merge.

use std::borrow::Cow;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::drawn::DrawnRows;
use super::frame::Frame;
use super::shape::{Shape, label_values};
use crate::error::Result;
use crate::kernels::Label;
use crate::objective::Binned;
use crate::report::Influence;
use crate::require;
use crate::rule::Rule;
use crate::runtime::Runtime;
use crate::sums::BinSums;
use crate::table::{Draw, Model, Sample, Totals, row_hashes};

/// Some rows of a table, with what the caller gave to route them by.
#[derive(Clone, Copy)]
pub struct Chunk<'a> {
    pub sample: Sample<'a>,
    /// The place of the first row in the table.
    pub start: u64,
    pub labels: &'a [Label],
    pub values: Option<&'a [f64]>,
}

/// A way to put each row of a chunk into a bin.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Binning {
    Labels,
    Rule(Rule),
    /// A row's bin is the number of these below its value.
    Edges(Vec<f64>),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Pass {
    Survey,
    Draw {
        frame: Arc<Frame>,
        size: usize,
        seed: u64,
    },
    /// The bin sums under each of some shapes, which read the chunk's values if it has any.
    Try(Arc<Frame>, Vec<Shape>),
    Tally(Arc<Frame>, Binning),
    /// How each row sways the report of the table's `sums`.
    Measure {
        frame: Arc<Frame>,
        binning: Binning,
        sums: BinSums,
        /// Whether rows with equal scores are one event.
        copies: bool,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum PassSums {
    Surveyed {
        totals: Totals,
        marked: bool,
        labelled_bins: usize,
    },
    Drawn(DrawnRows),
    Tallied(Vec<BinSums>),
    /// A rule may round a row differently from the shape that it was made of, so it counts afresh.
    Measured(Influence, Option<BinSums>),
}

impl Binning {
    fn bins(&self, frame: &Frame) -> usize {
        match self {
            Self::Labels => frame.labelled_bins,
            Self::Rule(rule) => rule.forms.offset.len(),
            Self::Edges(edges) => edges.len() + 1,
        }
    }

    fn labels<'a>(&self, chunk: &Chunk<'a>, runtime: &Runtime) -> Result<Cow<'a, [Label]>> {
        Ok(match self {
            Self::Labels => chunk.labels.into(),
            Self::Rule(rule) => rule.labels(&chunk.sample.scores, runtime)?.into(),
            Self::Edges(edges) => {
                let values = chunk.values.unwrap_or_default();
                let mut labels = vec![0; values.len()];
                label_values(edges, values, &mut labels);
                labels.into()
            }
        })
    }
}

impl Pass {
    pub fn run(&self, chunk: &Chunk, runtime: &Runtime) -> Result<PassSums> {
        let sample = &chunk.sample;
        Ok(match self {
            Self::Survey => PassSums::Surveyed {
                totals: Totals::of(sample, runtime)?,
                marked: sample.background.is_some(),
                labelled_bins: chunk
                    .labels
                    .iter()
                    .max()
                    .map_or(0, |&last| usize::from(last) + 1),
            },
            Self::Draw { frame, size, seed } => {
                let Frame { totals, basis, .. } = &**frame;
                let draw = Draw::of(sample, chunk.start, totals, basis, *size, *seed, runtime)?;
                PassSums::Drawn(DrawnRows::new(sample, chunk.values, draw))
            }
            Self::Try(frame, shapes) => {
                let units = &frame.basis.layout.units;
                let tally = |shape: &Shape| shape.tally(sample, chunk.values, units, runtime);
                PassSums::Tallied(shapes.iter().map(tally).collect::<Result<_>>()?)
            }
            Self::Tally(frame, binning) => {
                let (labels, units) = (binning.labels(chunk, runtime)?, &frame.basis.layout.units);
                PassSums::Tallied(vec![BinSums::of(
                    sample,
                    units,
                    &labels,
                    binning.bins(frame),
                    runtime,
                )?])
            }
            Self::Measure {
                frame,
                binning,
                sums,
                copies,
            } => {
                let (basis, labels) = (&frame.basis, binning.labels(chunk, runtime)?);
                let events = copies.then(|| row_hashes(&sample.scores, 0..sample.rows()));
                let grouped = Sample {
                    groups: events.as_deref().or(sample.groups),
                    ..sample.reborrow()
                };
                let recount = matches!(binning, Binning::Rule(_)).then(|| {
                    BinSums::of(sample, &basis.layout.units, &labels, sums.bins(), runtime)
                });
                PassSums::Measured(
                    Influence::of(
                        &Binned::new(basis, sums)?,
                        basis,
                        &grouped,
                        &labels,
                        runtime,
                    )?,
                    recount.transpose()?,
                )
            }
        })
    }
}

impl PassSums {
    /// Refuses a table whose survey shows that it cannot measure the model's parameters.
    pub fn frame(&self, model: &Model) -> Result<Frame> {
        let &Self::Surveyed {
            ref totals,
            marked,
            labelled_bins,
        } = self
        else {
            unreachable!("a frame follows the survey");
        };
        require!(totals.rows > 0, "data has no rows; pass at least one event");
        Ok(Frame {
            basis: totals.basis(model)?,
            totals: totals.clone(),
            marked,
            labelled_bins,
        })
    }

    /// The sums of two chunks together, `self` being the earlier.
    pub fn merged(self, other: &Self) -> Result<Self> {
        Ok(match (self, other) {
            (
                Self::Surveyed {
                    totals,
                    marked,
                    labelled_bins,
                },
                Self::Surveyed {
                    totals: more,
                    labelled_bins: bins,
                    ..
                },
            ) => Self::Surveyed {
                totals: totals.merged(more)?,
                marked,
                labelled_bins: labelled_bins.max(*bins),
            },
            (Self::Drawn(rows), Self::Drawn(more)) => Self::Drawn(rows.merged(more)),
            (Self::Tallied(sums), Self::Tallied(more)) => Self::Tallied(
                sums.into_iter()
                    .zip(more)
                    .map(|(sums, more)| sums.merged(more))
                    .collect(),
            ),
            (Self::Measured(influence, sums), Self::Measured(more, more_sums)) => Self::Measured(
                influence.merged(more),
                sums.zip(more_sums.as_ref())
                    .map(|(sums, more)| sums.merged(more)),
            ),
            _ => unreachable!("all chunks run the same pass"),
        })
    }
}
