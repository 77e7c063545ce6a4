//! The dynamic program over ordered atoms, with each cut held to a window.
//!
//! A cell's sum of squares is joined from two parts that are summed outward from a place inside it.
//! Prefix sums would be simpler, but an outlier or a heavy weight wipes out their differences.

use std::ops::Range;

use super::run::Run;
use crate::error::Result;
use crate::kernels::vectorized;
use crate::runtime::Runtime;

/// The first and last place that a cut can take. Place `i` is just before run or atom `i`.
pub type Window = (usize, usize);

const LANES: usize = 4;

/// The parts that reach from one place over none, one, two and more atoms.
#[derive(Default)]
struct Parts {
    losses: Vec<f64>,
    /// From each part's mean to a point that both sides share.
    distances: Vec<f64>,
    inverse_weights: Vec<f64>,
}

impl Parts {
    /// `gap` leads from the shared point to the first atom.
    #[inline(always)]
    fn fill<'a>(&mut self, atoms: impl ExactSizeIterator<Item = &'a Run>, gap: f64) {
        let (len, mut atoms) = (atoms.len() + 1, atoms.peekable());
        for values in [
            &mut self.losses,
            &mut self.distances,
            &mut self.inverse_weights,
        ] {
            values.resize(values.len().max(len + LANES), 1.0);
        }
        (self.losses[0], self.distances[0], self.inverse_weights[0]) = (0.0, 0.0, f64::INFINITY);
        self.losses[len..len + LANES].fill(f64::INFINITY);
        let Some(&first) = atoms.peek() else { return };
        let (mut weight, mut moment, mut mean, mut loss) = (0.0, 0.0, 0.0, 0.0);
        let slots = self.losses[1..]
            .iter_mut()
            .zip(&mut self.distances[1..])
            .zip(&mut self.inverse_weights[1..]);
        for (atom, ((least, distance), inverse_weight)) in atoms.zip(slots) {
            let (value, inverse) = (first.gap(atom).abs(), (weight + atom.weight).recip());
            loss += atom.weight * (weight * inverse) * (value - mean) * (value - mean);
            (weight, moment) = (weight + atom.weight, moment + atom.weight * value);
            mean = moment * inverse;
            (*least, *distance, *inverse_weight) = (loss, gap + mean, inverse);
        }
    }

    /// Of some parts, the one whose loss is least when it is joined with another, and that loss.
    /// It may look at a few more.
    #[inline(always)]
    fn cheapest(&self, parts: Range<usize>, distance: f64, inverse_weight: f64) -> (usize, f64) {
        let parts = parts.start..parts.start + parts.len().next_multiple_of(LANES);
        let (mut least, mut best) = ([f64::INFINITY; LANES], [0; LANES]);
        let losses = self.losses[parts.clone()].as_chunks::<LANES>().0;
        let distances = self.distances[parts.clone()].as_chunks::<LANES>().0;
        let inverses = self.inverse_weights[parts.clone()].as_chunks::<LANES>().0;
        for (step, ((losses, distances), inverses)) in
            losses.iter().zip(distances).zip(inverses).enumerate()
        {
            for lane in 0..LANES {
                let gap = distances[lane] + distance;
                let total = losses[lane] + gap * gap / (inverses[lane] + inverse_weight);
                best[lane] = if total < least[lane] {
                    step * LANES + lane
                } else {
                    best[lane]
                };
                least[lane] = if total < least[lane] {
                    total
                } else {
                    least[lane]
                };
            }
        }
        let lower = |left: (usize, f64), right: (usize, f64)| {
            std::hint::select_unpredictable(right.1 < left.1, right, left)
        };
        let lane = |lane: usize| (best[lane], least[lane]);
        let (best, least) = lower(lower(lane(0), lane(1)), lower(lane(2), lane(3)));
        (parts.start + best, least)
    }
}

/// One layer of the program: a cell from a source, where the cut before it lies, to each place.
#[derive(Default)]
struct Layer<'a> {
    atoms: &'a [Run],
    left: Parts,
    right: Parts,
    choices: Vec<usize>,
}

impl Layer<'_> {
    /// Writes the least loss at the places from `first` on. `before` has the least loss at the
    /// sources from `low` on.
    ///
    /// The loss is Monge, so the best source never falls as the place rises.
    fn solve(&mut self, low: usize, before: &[f64], first: usize, least: &mut [f64]) {
        if least.is_empty() {
            return;
        }
        let before = &before[..before.len().min(first + least.len() - low)];
        if low + before.len() - 1 <= first {
            self.solve_apart(low, before, first, least);
            return;
        }
        let (earlier, later) = least.split_at_mut(least.len() / 2);
        let middle = first + earlier.len();
        let choice = self.solve_apart(
            low,
            &before[..before.len().min(middle + 1 - low)],
            middle,
            &mut later[..1],
        );
        self.solve(low, &before[..=choice - low], first, earlier);
        self.solve(choice, &before[choice - low..], middle + 1, &mut later[1..]);
    }

    /// The same where no source lies past a place. Returns the best source of the first place.
    fn solve_apart(
        &mut self,
        low: usize,
        before: &[f64],
        first: usize,
        least: &mut [f64],
    ) -> usize {
        let Self {
            atoms,
            left,
            right,
            choices,
        } = self;
        let (high, size) = (low + before.len() - 1, least.len());
        let gap = atoms
            .get(high.wrapping_sub(1))
            .zip(atoms.get(high))
            .map_or(0.0, |(last, next)| last.gap(next).abs());
        vectorized(
            #[inline(always)]
            || {
                left.fill(atoms[low..high].iter().rev(), gap);
                right.fill(atoms[high..first + size - 1].iter(), 0.0);
                for (loss, before) in left.losses.iter_mut().zip(before.iter().rev()) {
                    *loss += before;
                }
                // Each pass solves the places midway between solved ones, between their choices.
                choices.resize(size, 0);
                let mut step = 1 << size.ilog2();
                while step > 0 {
                    let mut index = step - 1;
                    while index < size {
                        let longest = if index < step {
                            high - low
                        } else {
                            choices[index - step]
                        };
                        let shortest = choices
                            .get(index + step)
                            .map_or(0, |&choice| choice.min(longest));
                        let part = first + index - high;
                        let (choice, loss) = left.cheapest(
                            shortest..longest + 1,
                            right.distances[part],
                            right.inverse_weights[part],
                        );
                        (choices[index], least[index]) = (choice, loss + right.losses[part]);
                        index += 2 * step;
                    }
                    step /= 2;
                }
            },
        );
        high - choices[0]
    }
}

/// For each cut and each place in its window, the least loss of the cells before it. Windows
/// ascend at both ends.
pub fn least_losses(atoms: &[Run], windows: &[Window], runtime: &Runtime) -> Result<Vec<Vec<f64>>> {
    let (mut program, mut low) = (
        Layer {
            atoms,
            ..Layer::default()
        },
        0,
    );
    let mut layers: Vec<Vec<f64>> = Vec::with_capacity(windows.len());
    for &(first, last) in windows {
        runtime.check()?;
        let mut layer = vec![0.0; last - first + 1];
        program.solve(
            low,
            layers.last().map_or(&[0.0], Vec::as_slice),
            first,
            &mut layer,
        );
        layers.push(layer);
        low = first;
    }
    Ok(layers)
}

/// The cuts of the best partition, from its `least_losses`.
pub fn best_cuts(atoms: &[Run], windows: &[Window], layers: &[Vec<f64>]) -> Vec<usize> {
    let (mut program, mut next) = (
        Layer {
            atoms,
            ..Layer::default()
        },
        atoms.len(),
    );
    let mut cuts = vec![0; windows.len()];
    for (cut, &(first, last)) in windows.iter().enumerate().rev() {
        next = program.solve_apart(
            first,
            &layers[cut][..=last.min(next) - first],
            next,
            &mut [0.0],
        );
        cuts[cut] = next;
    }
    cuts
}
