//! Holding the cuts to ever narrower windows, on ever finer nodes.
//!
//! For fixed centres the between-cell sum is convex in each value, so moving a node's weight to its
//! two ends, with its mean kept, can only raise it. The program on those atoms therefore bounds
//! every partition that cuts at a given place, and places whose bound is worse than a known
//! partition are dropped. Both bounds are off only to second order, so few places survive.

use std::ops::Range;

use super::program::{Window, best_cuts, least_losses};
use super::run::{Item, Run};
use crate::error::Result;
use crate::runtime::Runtime;

/// These decide the speed, never the answer.
struct NodeOptions {
    /// Spread goes as the cube of a node's width, so 27 makes nodes three times narrower.
    spread_ratio: f64,
    /// With fewer nodes for each bin, the bounds are too loose to drop anything.
    nodes_per_bin: usize,
    /// A smaller program ends before a second thread has woken.
    fewest_parallel_states: usize,
}

const NODES: NodeOptions = NodeOptions {
    spread_ratio: 27.0,
    nodes_per_bin: 3,
    fewest_parallel_states: 4000,
};
/// Rounding moves a loss by less than this share.
const ROUNDING: f64 = 1e-11;

struct Node {
    items: Range<usize>,
    run: Run,
    /// Whether a cut may fall inside.
    open: bool,
}

/// Where the optimal cuts of ascending runs can fall.
pub struct Confinement {
    nodes: Vec<Node>,
    windows: Vec<Window>,
}

/// The nodes as the program sees them.
struct Relaxation {
    atoms: Vec<Run>,
    /// Each place between atoms stands for a window of places between runs.
    places: Vec<Window>,
    windows: Vec<Window>,
    /// The scatter that moving weight to the ends of the nodes has added, and its limit.
    added_loss: f64,
    spread: f64,
}

impl Confinement {
    pub fn new(runs: &[Run], bins: usize) -> Self {
        Self {
            nodes: vec![Node {
                items: 0..runs.len(),
                run: Run::joined(runs),
                open: bins > 1,
            }],
            windows: vec![(0, runs.len()); bins - 1],
        }
    }

    /// Whether a cut may fall inside each run.
    pub fn open_runs(&self) -> impl Iterator<Item = bool> {
        self.nodes
            .iter()
            .flat_map(|node| node.items.clone().map(|_| node.open))
    }

    /// Follows the runs as they are broken up: what was place `i` is now `places[i]`.
    pub fn renumber(&mut self, places: &[usize]) {
        for Node { items, .. } in &mut self.nodes {
            *items = places[items.start]..places[items.end];
        }
        for window in &mut self.windows {
            *window = (places[window.0], places[window.1]);
        }
    }

    /// Narrows the windows as far as these runs allow.
    pub fn tighten(&mut self, runs: &[impl Item], runtime: &Runtime) -> Result<()> {
        let NodeOptions {
            spread_ratio,
            nodes_per_bin,
            ..
        } = NODES;
        let wanted = nodes_per_bin * (self.windows.len() + 1);
        // The first step can go straight to the wanted size.
        let mut ratio = if self.nodes.len() == 1 {
            (wanted as f64).powi(3) / 8.0
        } else {
            0.0
        };
        let mut loose = self.nodes.len() == 1;
        while let Some(widest) = self.widest_divisible() {
            let (limit, mut finer) = (
                widest / ratio.max(spread_ratio),
                Vec::with_capacity(4 * self.nodes.len()),
            );
            for node in std::mem::take(&mut self.nodes) {
                runtime.check()?;
                divide(node, runs, limit, &mut finer);
            }
            (self.nodes, ratio) = (finer, 0.0);
            loose &= self.nodes.len() < wanted;
            if !loose && self.nodes.iter().any(Node::is_vague) {
                self.narrow(runtime)?;
            }
        }
        Ok(())
    }

    /// The optimal cells, once every open node is a single value, and so a single atom.
    pub fn cells(&self, runtime: &Runtime) -> Result<Vec<Run>> {
        let Relaxation { atoms, windows, .. } = self.relaxed();
        let mut cuts = best_cuts(&atoms, &windows, &least_losses(&atoms, &windows, runtime)?);
        cuts.truncate(atoms.len() - 1);
        cuts.push(atoms.len());
        let mut start = 0;
        let cell = |(cell, &cut): (usize, &usize)| {
            // A cell is empty only if there are too few values, or losses tie at zero by underflow.
            let end = cut.clamp(start + 1, atoms.len() + cell + 1 - cuts.len());
            Run::joined(&atoms[std::mem::replace(&mut start, end)..end])
        };
        Ok(cuts.iter().enumerate().map(cell).collect())
    }

    /// The largest spread among open nodes of several runs, if dividing them would tighten the bound.
    fn widest_divisible(&self) -> Option<f64> {
        let mut widest = [-1.0; 2];
        for node in self.nodes.iter().filter(|node| node.open) {
            let widest = &mut widest[usize::from(node.items.len() > 1)];
            *widest = node.run.spread().max(*widest);
        }
        let [whole, divisible] = widest;
        (divisible * NODES.spread_ratio >= whole.max(0.0)).then_some(divisible)
    }

    fn relaxed(&self) -> Relaxation {
        let size = 2 * self.nodes.len() + 1;
        let (mut atoms, mut places) = (Vec::with_capacity(size), Vec::with_capacity(size));
        let atom = |weight: f64, value| Run::point(value, weight.max(f64::MIN_POSITIVE));
        let (mut added_loss, mut spread, mut carried) = (0.0, 0.0, 0.0);
        places.push((0, 0));
        for (index, node @ Node { items, run, .. }) in self.nodes.iter().enumerate() {
            if !node.is_vague() {
                atoms.push(Run {
                    weight: (run.weight + carried).max(f64::MIN_POSITIVE),
                    ..*run
                });
                places.push((items.end, items.end));
                carried = 0.0;
                continue;
            }
            // Where the next node follows closely, the two share an end, which halves the atoms.
            let close = |next: &&Node| next.open && next.run.low - run.high < run.high - run.low;
            let shared = self
                .nodes
                .get(index + 1)
                .filter(close)
                .map(|next| next.run.low);
            let width = shared.unwrap_or(run.high) - run.low;
            let (share, reach) = (
                (run.offset / width).clamp(0.0, 1.0),
                run.weight * width * width,
            );
            (added_loss, spread) = (added_loss + reach * share * (1.0 - share), spread + reach);
            atoms.push(atom(run.weight * (1.0 - share) + carried, run.low));
            places.push((items.start, items.end));
            carried = run.weight * share;
            if shared.is_none() {
                atoms.push(atom(std::mem::take(&mut carried), run.high));
                places.push((items.end, items.end));
            }
        }
        let touching = |&(first, last): &Window| {
            let end = places.partition_point(|place| place.0 <= last);
            (places.partition_point(|place| place.1 < first), end - 1)
        };
        let windows = self.windows.iter().map(touching).collect();
        Relaxation {
            atoms,
            places,
            windows,
            added_loss,
            spread,
        }
    }

    /// Drops the places whose bound is worse than a known partition.
    fn narrow(&mut self, runtime: &Runtime) -> Result<()> {
        let Relaxation {
            atoms,
            places,
            windows,
            added_loss,
            spread,
        } = self.relaxed();
        let forward = || -> Result<_> {
            let before = least_losses(&atoms, &windows, runtime)?;
            let known = self.loss_at_nearest(&atoms, &best_cuts(&atoms, &windows, &before));
            Ok((
                before,
                (added_loss + known) * (1.0 + ROUNDING) + ROUNDING * spread,
            ))
        };
        let backward = || {
            let mirrored = |&(first, last): &Window| (atoms.len() - last, atoms.len() - first);
            let windows: Vec<Window> = windows.iter().rev().map(mirrored).collect();
            least_losses(
                &atoms.iter().rev().copied().collect::<Vec<_>>(),
                &windows,
                runtime,
            )
        };
        let states: usize = windows.iter().map(|(first, last)| last - first).sum();
        let (before, after) = match states < NODES.fewest_parallel_states {
            true => (forward(), backward()),
            false => rayon::join(forward, backward),
        };
        let ((before, known), after) = (before?, after?);
        let losses = before.iter().zip(after.iter().rev());
        for ((window, &(first, last)), (before, after)) in
            self.windows.iter_mut().zip(&windows).zip(losses)
        {
            let survives = |&place: &usize| before[place - first] + after[last - place] <= known;
            let low = (first..=last).find(survives).unwrap_or(first);
            let high = (low..=last).rfind(survives).unwrap_or(last);
            *window = (places[low].0.max(window.0), places[high].1.min(window.1));
        }
        let windows = &mut self.windows;
        for cut in 1..windows.len() {
            let mirror = windows.len() - 1 - cut;
            windows[cut].1 = windows[cut].1.max(windows[cut - 1].1);
            windows[mirror].0 = windows[mirror].0.min(windows[mirror + 1].0);
        }
        self.close();
        Ok(())
    }

    /// Marks the nodes that no cut can enter, and joins those that no cut can part.
    fn close(&mut self) {
        let mut windows = &self.windows[..];
        let mut holds = |first: usize, last: usize| {
            while windows.first().is_some_and(|window| window.1 < last) {
                windows = &windows[1..];
            }
            windows.first().is_some_and(|window| window.0 <= first)
        };
        self.nodes[0].open = holds(0, self.nodes[0].items.end);
        self.nodes.dedup_by(|node, last| {
            let parted = holds(node.items.start, node.items.start);
            node.open = holds(node.items.start, node.items.end);
            if !parted {
                (last.run, last.items.end) = (Run::joined(&[last.run, node.run]), node.items.end);
            }
            !parted
        });
    }

    /// The loss when each whole node goes to the nearest mean of some cells of atoms.
    fn loss_at_nearest(&self, atoms: &[Run], cuts: &[usize]) -> f64 {
        let ends = [&[0], cuts, &[atoms.len()]].concat();
        let cells = ends
            .windows(2)
            .map(|ends| &atoms[ends[0]..ends[1]])
            .filter(|cell| !cell.is_empty());
        let centres: Vec<Run> = cells.map(Run::joined).collect();
        let mut centres = &centres[..];
        let losses = self.nodes.iter().map(|Node { run, .. }| {
            while matches!(centres, [current, next, ..] if run.gap(next).abs() <= run.gap(current).abs()) {
                centres = &centres[1..];
            }
            run.weight * run.gap(&centres[0]).powi(2)
        });
        losses.sum()
    }
}

impl Node {
    /// Whether a cut may fall between its values.
    fn is_vague(&self) -> bool {
        self.open && self.run.high > self.run.low
    }
}

/// Cuts an open node into even parts, until each is one run or has less spread than `limit`.
fn divide(node: Node, runs: &[impl Item], limit: f64, nodes: &mut Vec<Node>) {
    let (spread, Range { start, end }) = (node.run.spread(), node.items);
    if !node.open || end - start == 1 || spread < limit {
        return nodes.push(Node {
            items: start..end,
            ..node
        });
    }
    let parts = (2 + usize::from(spread > 8.0 * limit) + usize::from(spread > 27.0 * limit))
        .min(end - start);
    let mut first = start;
    for part in 1..=parts {
        let items = first..start + (end - start) * part / parts;
        first = items.end;
        divide(
            Node {
                run: Run::joined(&runs[items.clone()]),
                items,
                open: true,
            },
            runs,
            limit,
            nodes,
        );
    }
}
