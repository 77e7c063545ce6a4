//! The exchange against rebuilding the cells for every move.

use proptest::prelude::*;

use super::gain::{RankOne, Verdict};
use super::{Budget, Effort, descend, search};
use crate::kernels::Label;
use crate::linalg::Matrix;
use crate::objective::{Criterion, Objective};
use crate::runtime::Runtime;
use crate::sums::BinSums;
use crate::table::Rows;

#[derive(Debug)]
struct Case {
    rows: Rows,
    labels: Vec<Label>,
    bins: usize,
    criterion: Criterion,
}

/// Every cell starts with at least two rows. A weak prior keeps all labels regular.
fn cases() -> impl Strategy<Value = Case> {
    let shapes = (
        1..11usize,
        2..7usize,
        prop::sample::select(vec![0.0, 0.1, 1.0]),
    );
    shapes.prop_flat_map(|(width, bins, epsilon)| {
        let row = (prop::collection::vec(-1.0..1.0, width), -3.0..1.0f64);
        (prop::collection::vec(row, 2 * bins..70), 0..width).prop_map(move |(points, nuisances)| {
            let mut rows = Rows::new(width);
            points
                .iter()
                .for_each(|(point, weight)| rows.push(point, weight.exp()));
            let plain =
                Criterion::with_known(Objective { nuisances, epsilon }, Matrix::zeros(0, width));
            Case {
                labels: (0..rows.len()).map(|row| (row % bins) as Label).collect(),
                criterion: plain.with_prior(Matrix::identity(width), 0.01),
                rows,
                bins,
            }
        })
    })
}

impl Case {
    fn sums(&self, labels: &[Label]) -> BinSums {
        BinSums::of_rows(&self.rows, labels, self.bins, &Runtime::default()).unwrap()
    }

    fn value(&self, labels: &[Label]) -> f64 {
        self.criterion.evaluate(&self.sums(labels)).value
    }

    /// The labels after each move that leaves no cell empty, with its row.
    fn moves(&self, labels: &[Label]) -> Vec<(usize, Vec<Label>)> {
        let sums = self.sums(labels);
        let free = (0..labels.len()).filter(|&row| sums.count(labels[row].into()) > 1);
        let moved = |row: usize| {
            let cells = (0..self.bins as Label).filter(move |&cell| cell != labels[row]);
            cells.map(move |cell| (row, [&labels[..row], &[cell], &labels[row + 1..]].concat()))
        };
        free.flat_map(moved).collect()
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn a_gain_and_its_update_are_those_of_a_rebuild(case in cases()) {
        let (cells, width) = (case.sums(&case.labels), case.rows.dimension());
        let before = case.criterion.evaluate(&cells);
        for (row, labels) in case.moves(&case.labels) {
            let (point, weight): (Vec<f64>, _) = (case.rows.point(row).collect(), case.rows.weight(row));
            let (mut leaving, mut joining, mut inverse) = (RankOne::new(width), RankOne::new(width), before.factor.inverse.clone());
            leaving.set(&point, -weight, &cells, case.labels[row].into(), &inverse);
            joining.set(&point, weight, &cells, labels[row].into(), &inverse);
            let after = case.criterion.evaluate(&case.sums(&labels));
            match RankOne::judge(&leaving, &joining, case.criterion.objective, 1.0) {
                Verdict::Gains => prop_assert!(after.value > before.value - 1e-11),
                Verdict::Loses => prop_assert!(after.value < before.value + 1e-9),
                Verdict::Unsure => prop_assert!(false, "the prior keeps every move moderate"),
            }
            RankOne::apply(&mut leaving, &mut joining, &mut inverse);
            for (updated, rebuilt) in inverse.entries().iter().zip(after.factor.inverse.entries()) {
                prop_assert!((updated - rebuilt).abs() < 1e-8, "{updated} against {rebuilt}");
            }
        }
    }

    #[test]
    fn a_descent_rises_until_no_move_gains(case in cases()) {
        let budget = Budget { max_scans: usize::MAX, min_gain: 0.0 };
        let fit = descend(&case.rows, case.labels.clone(), case.bins, &case.criterion, budget, &Runtime::default()).unwrap();
        prop_assert!(fit.is_stable() && fit.history.is_sorted());
        prop_assert!((fit.history[0] - case.value(&case.labels)).abs() < 1e-10);
        prop_assert!((fit.value() - case.value(&fit.labels)).abs() < 1e-9);
        for (_, labels) in case.moves(&fit.labels) {
            prop_assert!(case.value(&labels) < fit.value() + 1e-9);
        }
    }

    #[test]
    fn a_search_never_loses_to_the_fit_that_it_was_given(case in cases()) {
        let (effort, runtime) = (Effort { seed: 0, restart: 0, starts: 1, anneals: true, max_scans: 1000 }, &Runtime::default());
        let known = descend(&case.rows, case.labels.clone(), case.bins, &case.criterion, effort.to_stability(), runtime).unwrap();
        let least = known.value();
        let fit = search(&case.rows, &case.criterion, case.bins, effort, Some(known), runtime).unwrap();
        prop_assert!(fit.is_stable() && case.value(&fit.labels) > least - 1e-9);
    }
}
