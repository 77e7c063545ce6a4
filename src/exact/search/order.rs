//! The order in which the search places the rows. It decides the speed, never the answer.
//!
//! Every suffix of the order is searched in turn, and is quick only if its first few rows are
//! already costly to label badly. So every run of rows should be a small likeness of the table.

use super::Deadline;
use super::points::{Points, distance, dot};

/// Slightly below one, which brings the outer rows forward.
const PULL: f64 = 0.96;
/// No piece has more than this many times the mean row's share of the scatter.
const LARGEST_PIECE: f64 = 2.0;

/// A piece with its summed distances to the pieces placed, and to the others.
struct Waiting {
    row: usize,
    urgency: f64,
    to_placed: f64,
    to_waiting: f64,
}

/// Row numbers for `Points::in_pieces`, by herding: each next piece is far from those placed and
/// near to those still waiting. Heavy rows come early, since light ones cost little wherever they go.
pub fn spread_out(points: &Points, deadline: &Deadline) -> Option<Vec<usize>> {
    let pieces = pieces(points);
    let gap = |a: usize, b: usize| distance(points.at(a), points.at(b)).sqrt();
    let mut waiting: Vec<Waiting> = Vec::new();
    for &row in &pieces {
        if waiting.len() % 16 == 15 && deadline.has_passed() {
            return None;
        }
        let to_waiting = pieces.iter().map(|other| gap(row, *other)).sum();
        waiting.push(Waiting {
            row,
            urgency: points.weights[row].sqrt(),
            to_placed: 0.0,
            to_waiting,
        });
    }
    let mut order = Vec::new();
    while !waiting.is_empty() {
        if order.len() % 16 == 15 && deadline.has_passed() {
            return None;
        }
        let pull = match order.len() {
            0 => -1.0,
            placed => PULL * (placed + 1) as f64 / waiting.len() as f64,
        };
        let merit = |piece: &Waiting| piece.to_placed - pull * piece.to_waiting;
        let least = waiting.iter().map(merit).fold(f64::INFINITY, f64::min);
        let most = waiting.iter().map(merit).fold(least, f64::max);
        let baseline = least - 0.1 * (most - least);
        let claims = waiting
            .iter()
            .map(|piece| piece.urgency * (merit(piece) - baseline));
        let (place, _) = claims.enumerate().max_by(|a, b| a.1.total_cmp(&b.1))?;
        let chosen = waiting.swap_remove(place).row;
        for piece in &mut waiting {
            let gap = gap(piece.row, chosen);
            piece.to_placed += gap;
            piece.to_waiting -= gap;
        }
        order.push(chosen);
    }
    Some(order)
}

/// Each row at least once. An outlier is cut into several pieces, so that every run of rows gets
/// its share: without that, heavy tails are slower by orders of magnitude.
fn pieces(points: &Points) -> Vec<usize> {
    let scatter = |row: usize| points.weights[row] * dot(points.at(row), points.at(row));
    let mean = (0..points.len()).map(scatter).sum::<f64>() / points.len() as f64;
    let largest = LARGEST_PIECE * mean + f64::MIN_POSITIVE;
    let count = |row: usize| ((scatter(row) / largest).ceil() as usize).max(1);
    (0..points.len())
        .flat_map(|row| std::iter::repeat_n(row, count(row)))
        .collect()
}
