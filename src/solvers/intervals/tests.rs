//! The interval program against enumeration, and against a plain program on longer lines.

use proptest::prelude::*;

use super::solve;
use crate::runtime::Runtime;

type WeightedLine = Vec<(f64, f64)>;

/// Smooth, tied or heavy-tailed values, with weights over several orders of magnitude.
fn lines(len: std::ops::Range<usize>) -> impl Strategy<Value = WeightedLine> {
    let points = prop::collection::vec((-1.0..1.0f64, -4.0..4.0f64), len);
    (points, 0..4).prop_map(|(points, kind)| {
        let value = |draw: f64| {
            [
                draw,
                (9.0 * draw).round(),
                (1.57 * draw).tan(),
                1e6 + draw.powi(5),
            ][kind as usize]
        };
        points
            .into_iter()
            .map(|(draw, weight)| (value(draw), weight.exp()))
            .collect()
    })
}

fn scatter(cell: &[(f64, f64)]) -> f64 {
    let sum = |term: &dyn Fn(f64) -> f64| -> f64 {
        cell.iter()
            .map(|(value, weight)| weight * term(value - cell[0].0))
            .sum()
    };
    let mean = sum(&|offset| offset) / sum(&|_| 1.0);
    sum(&|offset| (offset - mean).powi(2))
}

/// The loss of the program's labels, summed afresh.
fn solved(line: &WeightedLine, bins: usize) -> f64 {
    let (values, weights): (Vec<f64>, Vec<f64>) = line.iter().copied().unzip();
    let mut labels = vec![0u16; line.len()];
    let found = solve(
        &values,
        Some(&weights),
        bins,
        &mut labels,
        &Runtime::default(),
    )
    .unwrap();
    let cell = |bin: u16| -> WeightedLine {
        (0..line.len())
            .filter(|&row| labels[row] == bin)
            .map(|row| line[row])
            .collect()
    };
    let loss = (0..found.masses.len())
        .map(|bin| scatter(&cell(bin as u16)))
        .sum::<f64>();
    assert!((found.loss - loss).abs() <= 1e-9 * loss);
    loss
}

fn sorted(mut line: WeightedLine) -> WeightedLine {
    line.sort_by(|left, right| left.0.total_cmp(&right.0));
    line
}

fn enumerated(line: &[(f64, f64)], bins: usize) -> f64 {
    let ends = (1..line.len()).filter(|_| bins > 1);
    let splits = ends.map(|end| scatter(&line[..end]) + enumerated(&line[end..], bins - 1));
    splits.fold(scatter(line), f64::min)
}

/// Tries every start for every end.
fn programmed(line: &[(f64, f64)], bins: usize) -> f64 {
    let mut least = vec![vec![0.0; bins + 1]];
    for end in 1..=line.len() {
        let (mut best, mut mass, mut mean, mut loss) =
            (vec![f64::INFINITY; bins + 1], 0.0, 0.0, 0.0);
        for (start, &(value, weight)) in line[..end].iter().enumerate().rev() {
            let gap = value - line[end - 1].0 - mean;
            loss += weight * mass / (mass + weight) * gap * gap;
            mass += weight;
            mean += weight / mass * gap;
            (1..=bins)
                .for_each(|cells| best[cells] = best[cells].min(least[start][cells - 1] + loss));
        }
        least.push(best);
    }
    least[line.len()][bins]
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 96, rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn no_cuts_of_a_short_line_are_better(line in lines(1..13), bins in 1..7usize) {
        prop_assert!(solved(&line, bins) <= enumerated(&sorted(line), bins) * (1.0 + 1e-10));
    }

    #[test]
    fn narrowing_the_windows_keeps_the_optimum(line in lines(50..700), bins in 2..25usize) {
        prop_assert!(solved(&line, bins) <= programmed(&sorted(line), bins) * (1.0 + 1e-10));
    }
}
