//! The dynamic program, on ever finer nodes within ever narrower windows.
//!
//! For fixed centres the between-cell sum is convex in each value, so moving a node's weight to its
//! two ends, with its mean kept, can only raise it. The program on those atoms therefore bounds
//! every partition that cuts at a given place, and places whose bound is worse than a known
//! partition are dropped. Both bounds are off only to second order, so few places survive.

use std::ops::Range;

use super::group::{Group, Ranges, Run};
use crate::error::Result;
use crate::linalg::argmax;
use crate::runtime::Runtime;

/// Spread goes as the cube of a node's width, so this makes nodes three times narrower.
const REFINEMENT: f64 = 27.0;
/// With fewer nodes for each bin, the bounds are too loose to drop anything.
const NODES_PER_BIN: usize = 6;
const ROUNDING: f64 = 1e-11;

/// The first and last place that a cut can take. Place `i` is just before run or atom `i`.
pub type Window = (usize, usize);

pub struct Confinement {
    pub windows: Vec<Window>,
    /// The optimal cuts, if every run within a window is a single value.
    pub cuts: Vec<usize>,
}

struct Node {
    items: Range<usize>,
    run: Run,
    /// Whether a cut may fall inside.
    open: bool,
}

/// Narrows down where `bins − 1` optimal cuts of ascending runs can fall.
pub fn confine(runs: &[Run], bins: usize, runtime: &Runtime) -> Result<Confinement> {
    let mut found = Confinement {
        windows: vec![(0, runs.len()); bins - 1],
        cuts: vec![0; bins - 1],
    };
    let mut nodes = vec![Node {
        items: 0..runs.len(),
        run: Run::joined(runs),
        open: bins > 1,
    }];
    let mut wanted = NODES_PER_BIN * bins;
    while let Some(widest) = widest_divisible(&nodes) {
        runtime.check()?;
        // The first step can go straight to the wanted size.
        let step = if nodes.len() == 1 {
            (wanted as f64).powi(3) / 8.0
        } else {
            REFINEMENT
        };
        nodes = refine(runs, nodes, widest / step.max(REFINEMENT));
        if nodes.len() >= wanted || widest_divisible(&nodes).is_none() {
            wanted = 0;
            found = narrow(&nodes, &found.windows, runtime)?;
            nodes = close(nodes, &found.windows);
        }
    }
    Ok(found)
}

/// The largest spread among open nodes of several runs, if dividing them would tighten the bound.
fn widest_divisible(nodes: &[Node]) -> Option<f64> {
    let widest = |divisible: bool| {
        let open = nodes
            .iter()
            .filter(|node| node.open && (node.items.len() > 1) == divisible);
        open.map(|node| node.run.spread()).reduce(f64::max)
    };
    widest(true).filter(|&spread| spread * REFINEMENT >= widest(false).unwrap_or(0.0))
}

fn refine(runs: &[Run], nodes: Vec<Node>, limit: f64) -> Vec<Node> {
    fn halve(
        runs: &[Run],
        items: Range<usize>,
        mean_weight: f64,
        limit: f64,
        nodes: &mut Vec<Node>,
    ) {
        let (low, high) = (runs[items.start].low, runs[items.end - 1].high);
        if items.len() == 1
            || mean_weight * items.len() as f64 * (high - low) * (high - low) < limit
        {
            return nodes.push(Node {
                run: Run::joined(&runs[items.clone()]),
                items,
                open: true,
            });
        }
        let below = runs[items.clone()].partition_point(|run| run.low < 0.5 * (low + high));
        let middle = items.start + below.clamp(1, items.len() - 1);
        halve(runs, items.start..middle, mean_weight, limit, nodes);
        halve(runs, middle..items.end, mean_weight, limit, nodes);
    }

    let mut finer = Vec::with_capacity(3 * nodes.len());
    for node in nodes {
        if node.open && node.run.spread() >= limit {
            let mean_weight = (node.run.weight / node.items.len() as f64).max(f64::MIN_POSITIVE);
            halve(runs, node.items, mean_weight, limit, &mut finer);
        } else {
            finer.push(node);
        }
    }
    finer
}

/// Whether some window holds both places. Windows ascend at both ends.
pub fn within(windows: &[Window], first: usize, last: usize) -> bool {
    let window = windows.get(windows.partition_point(|window| window.1 < last));
    window.is_some_and(|window| window.0 <= first)
}

/// Marks the nodes that no cut can enter, and joins those that no cut can part.
fn close(nodes: Vec<Node>, windows: &[Window]) -> Vec<Node> {
    let mut closed: Vec<Node> = Vec::with_capacity(nodes.len());
    for mut node in nodes {
        node.open = within(windows, node.items.start, node.items.end);
        match closed.last_mut() {
            Some(last) if !node.open && !within(windows, node.items.start, node.items.start) => {
                last.run = Run::joined(&[last.run, node.run]);
                last.items.end = node.items.end;
            }
            _ => closed.push(node),
        }
    }
    closed
}

fn narrow(nodes: &[Node], windows: &[Window], runtime: &Runtime) -> Result<Confinement> {
    // Each place between atoms stands for a window of places between runs.
    let (mut atoms, mut places) = (
        Vec::with_capacity(2 * nodes.len()),
        Vec::with_capacity(2 * nodes.len() + 1),
    );
    let (mut added_loss, mut spread) = (0.0, 0.0);
    for Node { items, run, open } in nodes {
        places.push((items.start, items.start));
        if *open && run.high > run.low {
            let share = (run.offset / (run.high - run.low)).clamp(0.0, 1.0);
            atoms.push(Group::atom(run.weight * (1.0 - share), run.low, 0.0));
            atoms.push(Group::atom(run.weight * share, run.high, 0.0));
            places.push((items.start, items.end));
            added_loss += run.spread() * share * (1.0 - share);
            spread += run.spread();
        } else {
            atoms.push(Group::atom(run.weight, run.low, run.offset));
        }
    }
    let (count, end) = (atoms.len(), nodes[nodes.len() - 1].items.end);
    places.push((end, end));
    let place = |item: usize| places.partition_point(|place| *place < (item, item));
    let forward: Vec<Window> = windows
        .iter()
        .map(|&(first, last)| (place(first), place(last)))
        .collect();
    let backward: Vec<Window> = forward
        .iter()
        .rev()
        .map(|&(first, last)| (count - last, count - first))
        .collect();

    let ranges = Ranges::new(&atoms);
    let loss = |start, end| ranges.group(start, end).loss;
    let before = least_losses(&forward, loss, runtime)?;

    let (mut cuts, mut centres, mut next) = (vec![0; windows.len()], vec![], count);
    for (cut, &(first, last)) in forward.iter().enumerate().rev() {
        let totals =
            (first..=last.min(next)).map(|place| -before[cut][place - first] - loss(place, next));
        let best = first + argmax(totals);
        centres.push(ranges.group(best, next));
        (cuts[cut], next) = (places[best].0, best);
    }
    if spread == 0.0 && nodes.iter().all(|node| !node.open || node.items.len() == 1) {
        return Ok(Confinement {
            windows: cuts.iter().map(|&cut| (cut, cut)).collect(),
            cuts,
        });
    }
    centres.push(ranges.group(0, next));
    centres.retain(|centre| centre.weight > 0.0);
    let known =
        (added_loss + loss_at_nearest(nodes, centres)) * (1.0 + ROUNDING) + ROUNDING * spread;

    let after = least_losses(
        &backward,
        |start, end| loss(count - end, count - start),
        runtime,
    )?;
    let survivors = forward.iter().zip(before.iter().zip(after.iter().rev()));
    let mut windows: Vec<Window> = survivors
        .map(|(&(first, last), (before, after))| {
            let survives = |&place: &usize| before[place - first] + after[last - place] <= known;
            let low = (first..=last).find(survives).unwrap_or(first);
            (
                places[low].0,
                places[(low..=last).rfind(survives).unwrap_or(last)].1,
            )
        })
        .collect();
    for cut in 1..windows.len() {
        let mirror = windows.len() - 1 - cut;
        windows[cut].1 = windows[cut].1.max(windows[cut - 1].1);
        windows[mirror].0 = windows[mirror].0.min(windows[mirror + 1].0);
    }
    Ok(Confinement { windows, cuts })
}

/// The loss when each whole node goes to the nearest of some descending centres.
fn loss_at_nearest(nodes: &[Node], mut centres: Vec<Group>) -> f64 {
    let losses = nodes.iter().map(|Node { run, .. }| {
        let mean = Group::atom(run.weight, run.low, run.offset);
        while matches!(&centres[..], [.., next, current] if mean.gap(next).abs() <= mean.gap(current).abs()) {
            centres.pop();
        }
        run.weight * mean.gap(&centres[centres.len() - 1]).powi(2)
    });
    losses.sum()
}

/// For each cut and each place in its window, the least loss of the cells before it.
fn least_losses(
    windows: &[Window],
    loss: impl Fn(usize, usize) -> f64,
    runtime: &Runtime,
) -> Result<Vec<Vec<f64>>> {
    let mut layers: Vec<Vec<f64>> = Vec::with_capacity(windows.len());
    let (mut sources, mut choices) = ((0, 0), vec![]);
    for &(first, last) in windows {
        runtime.check()?;
        let previous = layers.last().map_or(&[0.0][..], Vec::as_slice);
        let size = last - first + 1;
        let mut layer = vec![0.0; size];
        // The loss is Monge, so the best source never falls as the place rises: each pass solves
        // the places midway between solved ones, between their sources.
        choices.resize(size, 0);
        let mut step = 1 << size.ilog2();
        while step > 0 {
            for index in (step - 1..size).step_by(2 * step) {
                let low = if index < step {
                    sources.0
                } else {
                    choices[index - step]
                };
                let high = choices
                    .get(index + step)
                    .copied()
                    .unwrap_or(sources.1)
                    .min(first + index);
                let (mut least, mut choice) = (f64::INFINITY, low);
                for (source, before) in
                    (low..).zip(&previous[low - sources.0..=high.max(low) - sources.0])
                {
                    let total = before + loss(source, first + index);
                    choice = if total < least { source } else { choice };
                    least = if total < least { total } else { least };
                }
                (layer[index], choices[index]) = (least, choice);
            }
            step /= 2;
        }
        layers.push(layer);
        sources = (first, last);
    }
    Ok(layers)
}
