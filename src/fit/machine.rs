//! The fit of one rule, as a machine that asks for a pass and absorbs its sums.
//!
//! ```text
//! draw rows, and hold a contest of rules on them
//! unless the draw is the whole table:
//!     turn intervals on all rows, which can vouch for a regression that the draw cannot
//!     unless they are near their bound: refine the contest's best cells on all rows
//!     take the rule of the best merit
//! measure it on all rows
//! ```

use std::mem::{replace, take};
use std::sync::Arc;

use super::candidates::{Field, choose};
use super::contest::Contender;
use super::drawn::StandIn;
use super::feasible::too_few_bins;
use super::frame::Frame;
use super::measure::Measurement;
use super::pass::{Binning, Pass, PassSums};
use super::refine::{Found, Refining, Turning};
use super::settings::{OPTIONS, Settings};
use super::shape::Shape;
use crate::error::{Error, Result};
use crate::objective::Goal;
use crate::report::Optimism;
use crate::runtime::Runtime;
use crate::sums::BinSums;

pub struct RuleFit {
    frame: Arc<Frame>,
    settings: Settings,
    stage: Stage,
    draw_size: usize,
    draw: Option<Arc<StandIn>>,
    /// Passes spent on refining, and the rules that they have brought to all rows.
    passes: usize,
    rivals: Vec<Found>,
}

enum Stage {
    Drawing,
    Turning(Turning),
    Refining(Refining),
    Measuring(FittedRule),
}

/// A rule, with the record of its choice.
pub struct FittedRule {
    pub measurement: Measurement,
    pub optimism: Optimism,
    pub method: String,
    pub entries: Vec<Contender>,
    pub hardening_gap: Option<f64>,
    /// Whether rows with equal scores were taken for copies of one event.
    pub copies: bool,
}

impl RuleFit {
    /// `earlier` is a fit to the same table and seed, whose draw may serve again.
    pub fn new(
        frame: Arc<Frame>,
        settings: Settings,
        earlier: Option<&Self>,
        runtime: &Runtime,
    ) -> Result<Self> {
        let draw_size = settings
            .draw_size(frame.basis.mean.len())
            .min(frame.totals.rows);
        let draw = earlier
            .filter(|fit| fit.draw_size == draw_size)
            .and_then(|fit| fit.draw.clone());
        let mut fit = Self {
            frame,
            settings,
            stage: Stage::Drawing,
            draw_size,
            draw,
            passes: 0,
            rivals: vec![],
        };
        if let Some(draw) = fit.draw.clone() {
            let next = fit.begin(&draw, runtime);
            fit.advance(next)?;
        }
        Ok(fit)
    }

    pub fn next_pass(&self) -> Option<Pass> {
        let frame = self.frame.clone();
        match &self.stage {
            Stage::Drawing => Some(Pass::Draw {
                frame,
                size: self.draw_size,
                seed: self.settings.seed,
            }),
            Stage::Turning(turning) => Some(Pass::Try(frame, vec![turning.grid.clone()])),
            Stage::Refining(refinement) => Some(Pass::Try(frame, refinement.proposals.clone())),
            Stage::Measuring(fitted) => fitted.measurement.next_pass(),
        }
    }

    pub fn absorb(&mut self, found: &PassSums, runtime: &Runtime) -> Result<()> {
        let next = match (
            replace(&mut self.stage, Stage::Drawing),
            found,
            self.draw.clone(),
        ) {
            (Stage::Drawing, PassSums::Drawn(rows), _) => {
                let whole = self.draw_size == self.frame.totals.rows;
                let draw = Arc::new(StandIn::new(
                    rows,
                    whole,
                    &self.frame,
                    &self.settings,
                    runtime,
                )?);
                self.draw = Some(draw.clone());
                self.begin(&draw, runtime)
            }
            (Stage::Turning(turning), PassSums::Tallied(sums), Some(draw)) => {
                self.turn(turning, &sums[0], &draw, runtime)
            }
            (Stage::Refining(refinement), PassSums::Tallied(sums), Some(draw)) => {
                self.refine(refinement, sums, &draw, runtime)
            }
            (Stage::Measuring(mut fitted), ..) => {
                fitted.measurement.absorb(found);
                Ok(Stage::Measuring(fitted))
            }
            _ => unreachable!("no such pass was asked for"),
        };
        self.advance(next)
    }

    /// The rule, once no pass is left.
    pub fn fitted(&self) -> &FittedRule {
        match &self.stage {
            Stage::Measuring(fitted) => fitted,
            _ => unreachable!("the rule follows the last pass"),
        }
    }

    /// Floors with no slack, or a rare row that a bin needs, can defeat a draw. Then take all rows.
    fn advance(&mut self, next: Result<Stage>) -> Result<()> {
        let rows = self.frame.totals.rows;
        match next {
            Err(Error::Refused(_)) if self.settings.in_memory && self.draw_size < rows => {
                (self.stage, self.draw_size, self.rivals) = (Stage::Drawing, rows, vec![]);
            }
            next => self.stage = next?,
        }
        Ok(())
    }

    fn begin(&mut self, draw: &StandIn, runtime: &Runtime) -> Result<Stage> {
        let model = &self.frame.basis.model;
        let one_score = model.interest.len() == 1 && self.settings.soft.is_none();
        if !draw.whole && one_score && !self.settings.along {
            let choice = choose(draw, &self.frame, &self.settings, Field::Intervals, runtime)?;
            // Without a prior, what the draw cannot see is too faint to be worth a pass.
            if let Some(choice) = choice
                .filter(|choice| choice.appraisal.is_resolved() || model.prior_root.height() > 0)
            {
                return Ok(Stage::Turning(Turning::new(choice, OPTIONS.max_turns)));
            }
            return self.open_contest(Field::Cells, draw, runtime);
        }
        self.open_contest(Field::All, draw, runtime)
    }

    fn open_contest(&mut self, field: Field, draw: &StandIn, runtime: &Runtime) -> Result<Stage> {
        let choice = choose(draw, &self.frame, &self.settings, field, runtime)?;
        let choice = choice.ok_or_else(|| too_few_bins(draw, &self.frame, &self.settings))?;
        match &choice.shape {
            shape if draw.whole => {
                self.rivals.push(Found {
                    shape: shape.clone(),
                    sums: draw.events.tally(shape),
                    appraisal: choice.appraisal,
                    choice: Arc::new(choice),
                });
            }
            Shape::Cells(_) => return Ok(Stage::Refining(Refining::new(choice))),
            Shape::Intervals { .. } if self.rivals.is_empty() => {
                return Ok(Stage::Turning(Turning::new(choice, 1)));
            }
            Shape::Intervals { .. } => {}
        }
        Ok(self.finish(draw))
    }

    fn turn(
        &mut self,
        mut turning: Turning,
        small: &BinSums,
        draw: &StandIn,
        runtime: &Runtime,
    ) -> Result<Stage> {
        self.passes += 1;
        if turning.absorb(small, draw, &self.frame, &self.settings, runtime)? {
            return Ok(Stage::Turning(turning));
        }
        let settled = turning.is_settled();
        self.rivals.extend(turning.tried);
        if settled {
            Ok(self.finish(draw))
        } else {
            self.open_contest(Field::Cells, draw, runtime)
        }
    }

    fn refine(
        &mut self,
        mut refinement: Refining,
        sums: &[BinSums],
        draw: &StandIn,
        runtime: &Runtime,
    ) -> Result<Stage> {
        self.passes += 1;
        // Intervals can always meet the floors, so keep a pass for them.
        let last = self.passes + usize::from(self.rivals.is_empty()) >= OPTIONS.max_passes;
        if refinement.absorb(sums, last, draw, &self.frame.basis, runtime)? {
            return Ok(Stage::Refining(refinement));
        }
        self.rivals
            .extend(refinement.found(draw, &self.frame.basis));
        if self.rivals.is_empty() {
            return Ok(Stage::Turning(refinement.fall_back()));
        }
        Ok(self.finish(draw))
    }

    fn finish(&mut self, draw: &StandIn) -> Stage {
        let basis = &self.frame.basis;
        let rivals = take(&mut self.rivals).into_iter();
        let best = rivals.reduce(|best, next| {
            if next.appraisal.merit() > best.appraisal.merit() {
                next
            } else {
                best
            }
        });
        let Found {
            mut shape,
            mut sums,
            choice,
            ..
        } = best.expect("a rule has been found");
        if let Shape::Cells(_) = shape {
            let order = Goal::plain(basis).order(&sums);
            (shape, sums) = (shape.reordered(&order), sums.reordered(&order));
        }
        let binning = match shape {
            Shape::Intervals { edges, .. } if self.settings.along => Binning::Edges(edges),
            shape => Binning::Rule(shape.rule(&basis.layout.units)),
        };
        Stage::Measuring(FittedRule {
            measurement: Measurement::new(self.frame.clone(), binning).after_fit(sums, draw.copies),
            optimism: choice.optimism.scaled(draw.noise_share),
            method: choice.method.clone(),
            entries: choice.entries.clone(),
            hardening_gap: choice.hardening_gap,
            copies: draw.copies,
        })
    }
}
