use std::sync::Arc;

use ndarray::{Array2, s};
use proptest::prelude::*;
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

use super::{Binning, Chunk, Frame, Measurement, Pass, PassSums, RuleFit, Settings};
use crate::kernels::Label;
use crate::objective::Floors;
use crate::report::Report;
use crate::runtime::Runtime;
use crate::table::{Array, Model, Sample};

/// Skewed, weighted rows in groups of two, with labels, read in chunks that end at `ends`.
struct Chunked {
    scores: Array2<f64>,
    weights: Vec<f64>,
    groups: Vec<u64>,
    labels: Vec<Label>,
    ends: Vec<usize>,
}

impl Chunked {
    fn new(seed: u64, rows: usize, mut ends: Vec<usize>) -> Self {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        ends.iter_mut().for_each(|end| *end %= rows);
        ends.extend([0, rows]);
        ends.sort_unstable();
        Self {
            scores: Array2::from_shape_simple_fn((rows, 3), || {
                random.random_range(-1.0..1.5f64).exp() - 1.0
            }),
            weights: (0..rows).map(|_| random.random_range(0.5..2.0)).collect(),
            groups: (0..rows as u64).map(|row| row / 2).collect(),
            labels: (0..rows).map(|row| (row % 5) as Label).collect(),
            ends,
        }
    }

    fn run(&self, pass: &Pass) -> PassSums {
        let run = |ends: &[usize]| {
            let rows = ends[0]..ends[1];
            let scores = Array::Double(self.scores.slice(s![rows.clone(), ..]));
            let sample = Sample {
                groups: Some(&self.groups[rows.clone()]),
                ..Sample::plain(scores, Some(&self.weights[rows.clone()]))
            };
            let chunk = Chunk {
                sample,
                start: rows.start as u64,
                labels: &self.labels[rows],
                values: None,
            };
            pass.run(&chunk, &Runtime::default()).unwrap()
        };
        self.ends
            .windows(2)
            .map(run)
            .reduce(|sums, more| sums.merged(&more).unwrap())
            .unwrap()
    }

    fn frame(&self, interest: Vec<usize>) -> Arc<Frame> {
        Arc::new(
            self.run(&Pass::Survey)
                .frame(&Model::free(3, interest))
                .unwrap(),
        )
    }

    fn report(&self, frame: Arc<Frame>, binning: Binning) -> Report {
        let mut measurement = Measurement::new(frame, binning);
        while let Some(pass) = measurement.next_pass() {
            measurement.absorb(&self.run(&pass));
        }
        measurement.report(None).unwrap()
    }
}

fn close(left: f64, right: f64) -> bool {
    (left - right).abs() <= 1e-7 * right.abs()
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 24,
        rng_seed: proptest::test_runner::RngSeed::Fixed(0),
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_report_is_the_same_in_any_chunks(seed: u64, ends in prop::collection::vec(0..999usize, 1..6)) {
        let [whole, cut] = [vec![], ends].map(|ends| {
            let table = Chunked::new(seed, 200, ends);
            table.report(table.frame(vec![1]), Binning::Labels)
        });
        prop_assert_eq!(&cut.counts, &whole.counts);
        prop_assert!(close(cut.retention, whole.retention) && whole.retention <= 1.0);
        let reaches = cut.log_intervals.iter().flatten().zip(whole.log_intervals.iter().flatten());
        prop_assert!(reaches.into_iter().all(|(&cut, &whole)| close(cut, whole)));
    }

    /// The large tables outgrow the draw, so they take the passes that refine.
    #[test]
    fn a_rule_meets_its_floors_and_is_reported_as_it_bins(
        seed: u64,
        rows in prop::sample::select(vec![150, 300, 400, 500, 600, 700, 800, 55_000]),
        interests in 1..=3usize,
        bins in 4..7usize,
        share in 0.0..0.8f64,
        ends in prop::collection::vec(0..99_999usize, 0..3),
    ) {
        let (table, runtime) = (Chunked::new(seed, rows, ends), &Runtime::default());
        let (frame, least) = (table.frame((0..interests).collect()), (share * (rows / bins) as f64).floor());
        let floors = Floors { rows: Some(least), ..Floors::default() };
        let settings = Settings { bins, floors, seed, starts: 2, max_scans: 50, soft: None, along: false, sampled: true, in_memory: false };
        let (mut fit, mut passes) = (RuleFit::new(frame.clone(), settings, None, runtime).unwrap(), 1);
        while let Some(pass) = fit.next_pass() {
            fit.absorb(&table.run(&pass), runtime).unwrap();
            passes += 1;
        }
        let fitted = fit.fitted();
        let train = fitted.measurement.report(None).unwrap();
        let afresh = table.report(frame, fitted.measurement.binning().clone());
        prop_assert!(passes <= 8);
        prop_assert_eq!(&train.counts, &afresh.counts);
        prop_assert!(close(train.retention, afresh.retention));
        prop_assert!(train.counts.len() == bins && train.counts.iter().all(|&count| count as f64 >= least.max(1.0)));
        prop_assert!(fitted.measurement.report(Some(fitted.optimism)).unwrap().retention <= train.retention);
    }
}
