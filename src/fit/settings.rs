//! What the caller asks of a fit, and how much effort the fit spends.

use crate::objective::Floors;
use crate::solvers::soft::Annealing;

#[derive(Clone, Copy, Debug)]
pub struct Settings {
    pub bins: usize,
    pub floors: Floors,
    pub seed: u64,
    /// Seeded starts in each search, and the most scans in any descent.
    pub starts: usize,
    pub max_scans: usize,
    /// The caller's own soft fit, which then is the only kind of rule on offer.
    pub soft: Option<Annealing>,
    /// Cut the variable that the chunks bring, and nothing else.
    pub along: bool,
    /// Whether the rows are a sample. The bins of a histogram cannot be drawn or held out.
    pub sampled: bool,
    /// Whether all rows may be drawn, should a part of them not do.
    pub in_memory: bool,
}

/// Gains and losses are in nats for each parameter of interest.
pub struct RuleOptions {
    /// A draw of this many rows or entries fixes a rule's boundaries to about 0.1% of retention.
    pub drawn_rows: usize,
    pub drawn_entries: usize,
    /// Enough for the default floors in a bin of a sixth of the average.
    pub drawn_rows_per_bin: usize,
    /// Five folds, or three from this many rows on, where a smaller training part loses nothing.
    pub many_rows: usize,
    /// A fold that keeps less than 1% has failed, and how badly says nothing more.
    pub worst_loss: f64,
    /// The share of the floors that a fold, or a draw, must meet: its sums are only estimates.
    pub leniency: f64,
    /// The steps in which default floors give way, when the rows cannot meet them.
    pub concessions: [f64; 6],
    /// From D to D_s, in steps short enough for each descent to start near its end.
    pub epsilons: [f64; 10],
    /// The ε of the search, from which the others descend. It suits a few thousand rows. Cells that
    /// suit D are a poor start for a profiled rule, and those of D_s are blind.
    pub first_epsilon: f64,
    /// New events cannot tell a rule from one that more scans than these would give.
    pub search_scans: usize,
    pub descent_scans: usize,
    /// A profiled search only has to arrange the cells, since they will be followed to another ε.
    pub rough_search_scans: usize,
    pub rough_search_rows: usize,
    /// Lloyd's iteration is not monotone here, so it ends after this many scans without that gain.
    pub idle_scans: usize,
    pub worth_a_scan: f64,
    /// The share of the means' last shift that a scan expects again.
    pub momentum: f64,
    /// A metric of C⁻¹ overcorrects C by as much again. Following it by 8/9 would damp that
    /// critically, and momentum calls for a little less.
    pub metric_response: f64,
    /// Intervals that can lose no more than this leave nothing for other rules to gain.
    pub near_bound: f64,
    /// A rule that loses this much on new rows may gain from a soft fit.
    pub noisy: f64,
    /// Up to this many rows times bins times sums, a soft fit costs less than the other candidates.
    pub cheap_soft_fit: usize,
    /// Past this, a soft fit costs much and has little to add.
    pub most_soft_bins: usize,
    /// A step that loses this much on the draw is too long.
    pub overshoot: f64,
    /// The gain that one step on the draw, and one pass over the table, must bring for another.
    pub worth_a_step: f64,
    pub worth_a_pass: f64,
    /// With the totals, the draw and the measurement, a table is read at most eight times.
    pub max_passes: usize,
    /// Of those, for turning intervals. Each turn is a Newton step, so few are needed.
    pub max_turns: usize,
    /// Repairs aim this far above the floors, since the draw only estimates the rows that move.
    pub margins: [f64; 3],
}

pub const OPTIONS: RuleOptions = RuleOptions {
    drawn_rows: 50_000,
    drawn_entries: 1_500_000,
    drawn_rows_per_bin: 64,
    many_rows: 10_000,
    worst_loss: 5.0,
    leniency: 0.9,
    concessions: [1.0, 0.7, 0.5, 0.25, 0.1, 0.0],
    epsilons: [1.0, 0.3, 0.1, 0.05, 0.025, 0.012, 0.005, 0.002, 0.0005, 0.0],
    first_epsilon: 0.025,
    search_scans: 12,
    descent_scans: 200,
    rough_search_scans: 3,
    rough_search_rows: 4000,
    idle_scans: 3,
    worth_a_scan: 3e-5,
    momentum: 0.4,
    metric_response: 0.8,
    near_bound: 4e-3,
    noisy: 2e-3,
    cheap_soft_fit: 3_000_000,
    most_soft_bins: 64,
    overshoot: 1e-3,
    worth_a_step: 1e-4,
    worth_a_pass: 3e-4,
    max_passes: 5,
    max_turns: 3,
    margins: [1.003, 1.02, 1.12],
};

impl Settings {
    /// The most rows that candidates are fitted on.
    pub fn draw_size(&self, columns: usize) -> usize {
        if !self.sampled {
            return usize::MAX;
        }
        let rows = OPTIONS.drawn_rows.min(OPTIONS.drawn_entries / columns);
        rows.max(OPTIONS.drawn_rows_per_bin * self.bins)
            .max(8 * columns)
    }
}
