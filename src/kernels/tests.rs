//! Every instruction set against plain scalar code.

use proptest::prelude::*;

use super::assign::BestForm;
use super::screen::Screen;
use super::*;
use crate::linalg::{Affine, Matrix, argmax, dot, squared_distance};

fn matrix(height: usize, width: usize) -> impl Strategy<Value = Matrix> {
    prop::collection::vec(prop::collection::vec(-1.0..1.0, width), height)
        .prop_map(move |rows| Matrix::from_rows(width, rows))
}

fn rows_and_cells() -> impl Strategy<Value = (Matrix, Matrix)> {
    (1..7usize, 2..9usize)
        .prop_flat_map(|(width, cells)| (matrix(BLOCK, width), matrix(cells, width)))
}

fn block(rows: &Matrix) -> Vec<Column> {
    (0..rows.width())
        .map(|axis| Column::from_fn(|lane| rows[lane][axis]))
        .collect()
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn the_best_form_is_the_largest((rows, matrix) in rows_and_cells()) {
        let forms = Affine { offset: matrix.rows().map(|slope| -dot(slope, slope)).collect(), matrix };
        for (_, arch) in levels() {
            let mut labels = [0; BLOCK];
            let finite = arch.dispatch(BestForm { forms: &forms, rows: &block(&rows), labels: &mut labels });
            prop_assert!(finite);
            for (row, label) in rows.rows().zip(labels) {
                let values = forms.matrix.rows().zip(&forms.offset).map(|(slope, offset)| dot(slope, row) + offset);
                prop_assert_eq!(usize::from(label), argmax(values));
            }
        }
    }

    #[test]
    fn single_precision_never_changes_a_label((rows, mut matrix) in rows_and_cells(), gap in -12..0, size in -30..30) {
        let twin: Vec<f64> = matrix[0].iter().map(|slope| slope + 10f64.powi(gap)).collect();
        matrix.push(&twin);
        crate::linalg::scale(matrix.entries_mut(), 10f64.powi(size));
        let exact = Affine::nearest(matrix);
        let (mut expected, mut found) = ([0; BLOCK], [0; BLOCK]);
        best_form(&exact, &block(&rows), &mut expected);
        Forms::new(&exact).best(&block(&rows), &mut vec![Single::default(); rows.width()], &mut found);
        prop_assert_eq!(found, expected);
    }

    #[test]
    fn the_screen_weighs_both_distances((rows, centres) in rows_and_cells(), light: bool) {
        let cells = centres.height();
        let masses: Vec<f64> = (0..cells).map(|cell| (3.0 + cell as f64) * if light { 1e3 } else { 1.0 }).collect();
        let metric = Matrix::identity(rows.width());
        let targets = Targets::new(&metric, &centres, &masses, 1.0);
        let weights = Column::from_fn(|lane| 0.1 + lane as f64 / 16.0);
        let labels = std::array::from_fn(|lane| (lane % cells) as Label);
        let mut by_level = vec![];
        for (_, arch) in levels() {
            let (mut found, screener) = (Margins::default(), &mut Screener::new(&targets));
            arch.dispatch(Screen {
                screener, rows: &block(&rows), weights: &weights, labels: &labels, found: &mut found,
            });
            for lane in 0..BLOCK {
                let own = lane % cells;
                let cost = |cell: usize, weight: f64| {
                    squared_distance(&rows[lane], &centres[cell]) / (1.0 + weight / masses[cell])
                };
                let margin = |cell: usize| cost(cell, weights[lane]) / cost(own, -weights[lane]) - 1.0;
                let least = (0..cells).filter(|&cell| cell != own).map(margin).fold(f64::MAX, f64::min);
                let rival = margin(found.rivals[lane] as usize);
                prop_assert!(least >= 0.0 || found.least[lane] < 0.0);
                prop_assert!(rival < 0.0 || found.most[lane] >= 0.0);
                prop_assert!(least < 0.1 || found.least[lane] > 0.0);
                prop_assert!(light || rival > -0.01 || found.most[lane] < 0.0);
            }
            by_level.push((found.least.0, found.rivals.0));
        }
        prop_assert!(by_level.iter().all(|found| *found == by_level[0]));
    }

    #[test]
    fn a_transform_is_the_matrix_product((rows, matrix) in rows_and_cells()) {
        let mut output = Column::zeros(matrix.height());
        transform(&Affine::linear(matrix.clone()), &block(&rows), &mut output);
        for (lane, row) in rows.rows().enumerate() {
            for (column, expected) in output.iter().zip(matrix.apply(row)) {
                prop_assert!((column[lane] - expected).abs() < 1e-14);
            }
        }
    }

    #[test]
    fn absorbing_rows_adds_their_gram_matrix((rows, _) in rows_and_cells()) {
        let mut root = Matrix::zeros(rows.width(), rows.width());
        absorb(&mut root, &mut block(&rows));
        absorb(&mut root, &mut [block(&rows), block(&rows)].concat());
        for (found, once) in root.gram().entries().iter().zip(rows.gram().entries()) {
            prop_assert!((found - 3.0 * once).abs() < 1e-12);
        }
    }
}
