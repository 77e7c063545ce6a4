use ndarray::Array2;
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

use super::Problem;
use crate::linalg::Matrix;
use crate::objective::{Goal, Limits};
use crate::runtime::Runtime;
use crate::solvers::events::Events;
use crate::table::{Array, Basis, Model, Sample};

/// Every option of the model on and off, under D, D_s and a blend, with floors that bite.
#[test]
fn the_gradient_matches_finite_differences() {
    let (rows, width, bins, runtime) = (150, 3, 5, Runtime::default());
    for case in 0..96u32 {
        let on = |bit: u32| case >> bit & 1 == 1;
        let mut random = ChaCha8Rng::seed_from_u64(case.into());
        let scores = Array2::from_shape_simple_fn((rows, width), || random.random_range(-1.0..2.0));
        let weights: Vec<f64> = (0..rows).map(|_| random.random_range(-0.2..3.0)).collect();
        let own = Array2::from_shape_fn((rows, width), |(row, axis)| {
            weights[row] * scores[(row, axis)] + random.random_range(-0.5..0.5)
        });
        let mask: Vec<bool> = (0..rows).map(|row| row % 3 > 0).collect();
        let sample = Sample {
            derivatives: on(0).then_some(Array::Double(own.view())),
            background: Some(&mask),
            ..Sample::plain(Array::Double(scores.view()), Some(&weights))
        };
        let (interest, epsilon) =
            [(vec![0, 1, 2], 0.0), (vec![1], 0.0), (vec![2, 0], 0.1)][case as usize / 32].clone();
        let model = Model {
            prior_root: Matrix::from_rows(width, on(1).then_some([2.0, 0.0, 1.0])),
            fixed_total: on(2),
            mc_uncertainty: on(3),
            ..Model::free(width, interest)
        };
        let basis = Basis::of(&sample, &model, &runtime).unwrap();
        let events = Events::new(
            &sample,
            None,
            &vec![1.0; rows],
            &basis.layout.units,
            &runtime,
        )
        .unwrap();
        let floors = Limits {
            rows: 30.0,
            total: 40.0,
            background: 30.0,
            effective_rows: 25.0,
            effective_background: 20.0,
            ..Limits::default()
        };
        let goal = Goal {
            basis: &basis,
            limits: floors.scaled(f64::from(on(4))),
            epsilon,
        };
        let problem = Problem {
            sharpness: 6.0,
            ..Problem::new(&events, &goal, &runtime)
        };
        let point: Vec<f64> = (0..bins * (problem.whitening.height() + 1))
            .map(|_| random.random_range(-1.0..1.0))
            .collect();
        let (value, gradient) = problem.evaluate(&point).unwrap();
        assert!(value.is_finite(), "case {case}");
        for (axis, slope) in gradient.iter().enumerate() {
            let at = |step: f64| {
                let mut moved = point.clone();
                moved[axis] += step;
                problem.evaluate(&moved).unwrap().0
            };
            let numerical = (at(1e-5) - at(-1e-5)) / 2e-5;
            assert!(
                (numerical - slope).abs() < 1e-5 * (1.0 + slope.abs()),
                "case {case}, axis {axis}: {slope} against {numerical}"
            );
        }
    }
}
