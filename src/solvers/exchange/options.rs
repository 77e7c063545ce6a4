//! The exchange's tuning. It decides how good an optimum is found, and how soon; the labels end
//! stable whatever it says.

pub struct MultistartOptions {
    /// Rows of the summary for each bin: enough to place a cell, few enough for many starts.
    pub summary_per_bin: usize,
    /// Each sample is this many times smaller than the last.
    pub thinning: usize,
    /// Rows times starts from arbitrary labels, on a tiny table.
    pub arbitrary_rows: usize,
    /// Fits that jumps start from. Two keep two threads busy.
    pub chains: usize,
    /// The second annealing is hot enough to rearrange the cells, and the first too mild to.
    pub heats: [f64; 2],
    /// Two values that differ by less than this, in log retention, are one optimum.
    pub agreement: f64,
    /// Annealing finds most of what the later jumps would, so they get this share of the patience.
    pub patience_before_annealing: f64,
    /// In more dimensions than this, sweeps take the place of the first exact passes.
    pub widest_exact: usize,
    /// Fits that go on to a larger table, since the summary ranks them only roughly.
    pub promoted: usize,
    /// Fits are alike when their means differ by less than this share of the squared cell spacing.
    pub alike: f64,
    /// Rows times fits that a level may take, beyond a share of the whole table.
    pub room: usize,
    /// Up to this many cells compete to be merged away in a jump.
    pub tournament: usize,
    /// The gain in log retention that makes a jump a success.
    pub worthwhile: f64,
    /// In more dimensions than this, a small gain on the summary says little about the rows.
    pub faithful_dimensions: f64,
    /// Gains in log retention that end a descent on the summary, and on a larger table.
    pub summary_gain: f64,
    pub level_gain: f64,
    /// The entries of the smallest table that is annealed, and the rows of the largest. Many starts
    /// do better below, and above the shallow optima differ too little to matter.
    pub fewest_annealed_entries: usize,
    pub most_annealed_rows: usize,
    /// Shallow optima differ by a small share of what the cells lose, so past this they hardly do.
    pub most_annealed_retention: f64,
}

pub const SEARCH: MultistartOptions = MultistartOptions {
    summary_per_bin: 24,
    thinning: 6,
    arbitrary_rows: 3072,
    chains: 2,
    heats: [1.0, 1.8],
    agreement: 2e-5,
    patience_before_annealing: 0.6,
    widest_exact: 8,
    promoted: 8,
    alike: 0.02,
    room: 40_000,
    tournament: 4,
    worthwhile: 5e-4,
    faithful_dimensions: 6.0,
    summary_gain: 2e-4,
    level_gain: 3e-5,
    fewest_annealed_entries: 4000,
    most_annealed_rows: 60_000,
    most_annealed_retention: 0.75,
};

pub struct DescentOptions {
    /// The share of the means' last shift that a batch expects again.
    pub momentum: f64,
    /// Fewer suspects than this are not worth a batch.
    pub smallest_batch: usize,
    /// A profiled nuisance with a whitened pivot below this is so faint that no batch holds.
    pub blind_pivot: f64,
    /// Rows that a scan covers in the time of a few exact gains.
    pub rows_per_trial: usize,
    /// The active set is this much smaller than its parent, unless the moves need more rows.
    pub shrink: usize,
    pub rows_per_move: usize,
    /// Fewer rows than this are scanned whole, which is cheaper than picking some.
    pub smallest_parent: usize,
    /// After this many scans of an active set, the boundaries have left it.
    pub inner_scans: usize,
    /// This many passes without a rise are trading rows on rounding alone.
    pub idle_scans: usize,
}

pub const DESCENT: DescentOptions = DescentOptions {
    momentum: 0.9,
    smallest_batch: 4,
    blind_pivot: 0.1,
    rows_per_trial: 100,
    shrink: 6,
    rows_per_move: 30,
    smallest_parent: 512,
    inner_scans: 24,
    idle_scans: 50,
};

pub struct ProximalOptions {
    /// The proximal term weakens by this factor in each round, to 10⁻⁷ in the last.
    pub slackening: f64,
    pub rounds: i32,
    /// The band along the boundaries holds one in this many rows, and no fewer than this.
    pub band_share: usize,
    pub smallest_band: usize,
}

pub const PROXIMAL: ProximalOptions = ProximalOptions {
    slackening: 0.3,
    rounds: 14,
    band_share: 24,
    smallest_band: 2048,
};

#[derive(Clone, Copy)]
pub struct Schedule {
    /// Sweeps over which the handicap falls from `heat` times the squared spacing of the cells.
    pub hot_sweeps: usize,
    pub heat: f64,
    /// The most sweeps that follow. They end once the share of rows that move is `calm`, where an
    /// active set becomes cheaper.
    pub cold_sweeps: usize,
    pub calm: f64,
    /// The share of the means' last shift that a sweep expects again.
    pub momentum: f64,
    /// The share of the present information in its running average, and in the metric. A metric
    /// that followed the cells at once would overshoot.
    pub averaging: f64,
    pub response: f64,
}

impl Schedule {
    /// Leaves shallow optima. More dimensions have more of them, and bear less momentum; fuller
    /// cells make them shallower.
    pub fn hot(dimension: usize, rows_per_cell: usize, heat: f64) -> Self {
        Self {
            hot_sweeps: (60 + 3 * dimension).min(160),
            heat: heat * (0.11 / (rows_per_cell as f64).powf(0.25)).min(0.03),
            cold_sweeps: 10,
            calm: 0.002,
            momentum: 0.68 + 0.5 / dimension.max(4) as f64,
            averaging: 0.05,
            response: 0.5,
        }
    }

    /// Follows the slow drift of the cells on a large table.
    pub fn cold(dimension: usize) -> Self {
        Self {
            hot_sweeps: 0,
            cold_sweeps: 100,
            momentum: (0.98 - 0.01 * dimension as f64).max(0.7),
            ..Self::hot(dimension, 1, 0.0)
        }
    }
}
