//! Limited-memory BFGS with backtracking, for a value that may be `-inf` in places.

use crate::error::Result;
use crate::linalg::{add_scaled, dot, scale};

const MEMORY: usize = 8;
const MAX_BACKTRACKS: usize = 12;
/// The first step, as a share of the point's length.
const FIRST_STEP: f64 = 0.02;

/// Climbs until two steps in a row gain less than `tolerance`.
pub fn ascend(
    point: &mut Vec<f64>,
    max_steps: usize,
    tolerance: f64,
    evaluate: impl Fn(&[f64]) -> Result<(f64, Vec<f64>)>,
) -> Result<()> {
    let (mut value, mut gradient) = evaluate(point)?;
    let (mut history, mut stalls): (Vec<(Vec<f64>, Vec<f64>)>, _) = (vec![], 0);
    for _ in 0..max_steps {
        let mut step = gradient.clone();
        let mut shares = vec![];
        for (moved, bent) in history.iter().rev() {
            shares.push(dot(moved, &step) / dot(moved, bent));
            add_scaled(&mut step, -shares[shares.len() - 1], bent);
        }
        let first = FIRST_STEP * (dot(point, point) / dot(&gradient, &gradient)).sqrt();
        scale(
            &mut step,
            history
                .last()
                .map_or(first, |(moved, bent)| dot(moved, bent) / dot(bent, bent)),
        );
        for ((moved, bent), share) in history.iter().zip(shares.iter().rev()) {
            let back = share - dot(bent, &step) / dot(moved, bent);
            add_scaled(&mut step, back, moved);
        }
        let mut found = None;
        for _ in 0..MAX_BACKTRACKS {
            let expected = dot(&step, &gradient);
            if !(expected > 0.0 && expected.is_finite() && value.is_finite()) {
                break;
            }
            let mut next = point.clone();
            add_scaled(&mut next, 1.0, &step);
            let (higher, slope) = evaluate(&next)?;
            if higher > value + 1e-4 * expected {
                found = Some((next, higher, slope));
                break;
            }
            scale(&mut step, 0.3);
        }
        let Some((next, higher, slope)) = found else {
            break;
        };
        add_scaled(&mut gradient, -1.0, &slope);
        if dot(&step, &gradient) > 0.0 {
            history.drain(..history.len().saturating_sub(MEMORY - 1));
            history.push((step, gradient));
        }
        stalls = if higher - value < tolerance {
            stalls + 1
        } else {
            0
        };
        (*point, value, gradient) = (next, higher, slope);
        if stalls == 2 {
            break;
        }
    }
    Ok(())
}
