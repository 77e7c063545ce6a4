//! The global optimum by branch and bound.
//!
//! A `probe` bounds the criterion by a k-means loss, and `floors` bound the loss of the rows that
//! a branch has yet to place. The `tree` skips a branch only when floats with a proved error bound
//! rule it out. Every labelling that survives is valued and ranked exactly on the `board`.

mod board;
mod floors;
mod guess;
mod order;
mod picture;
mod points;
mod probe;
mod tree;

use std::sync::Mutex;
use std::time::Instant;

use self::board::{Board, Contest, Entry};
use self::floors::Floors;
use self::order::spread_out;
use self::picture::Picture;
use self::points::Rounding;
use self::tree::{Ties, Tree};
use super::geometry::nearest_cell;
use super::information::Symmetric;
use super::number::Exact;
use super::refusals::{require_enough_cells, require_identifiable};
use super::table::{Cell, Groups, Table};
use crate::error::Result;
use crate::require;
use crate::runtime::Runtime;

type Label = u16;

/// What `certify_partition` proves, in the user's units.
pub struct Optimum {
    pub proved: bool,
    /// The best labellings, best first, each with one label for every row of the table.
    pub ranking: Vec<(Exact, Vec<Label>)>,
    /// The weight of each cell of the best labelling, then its slope.
    pub cells: Vec<Vec<Exact>>,
    pub upper_bound: Exact,
    pub unbinned_value: Exact,
    /// Those with weight.
    pub n_distinct_rows: usize,
    pub redundant_columns: Vec<usize>,
}

/// The time that a stage may take. Once spent, by the clock or by Ctrl-C, it stays spent.
#[derive(Clone, Copy)]
struct Budget<'a> {
    runtime: &'a Runtime,
    started: Instant,
    total_seconds: f64,
    share: f64,
}

impl Budget<'_> {
    fn is_spent(&self) -> bool {
        let elapsed = self.started.elapsed().as_secs_f64();
        self.runtime
            .report(elapsed / self.total_seconds.max(f64::MIN_POSITIVE));
        self.runtime.check().is_err() || elapsed >= self.share * self.total_seconds
    }

    /// The same clock, stopped at a share of the whole time.
    fn until(&self, share: f64) -> Self {
        Self { share, ..*self }
    }
}

/// Finds the `places` best partitions of the distinct rows into `n_cells` cells.
pub fn certify_partition(
    table: &Table,
    n_cells: usize,
    places: usize,
    max_distinct_rows: usize,
    seconds: f64,
    runtime: &Runtime,
) -> Result<Optimum> {
    require!(
        n_cells > 0 && places > 0 && seconds >= 0.0,
        "the search has nothing to do"
    );
    let budget = Budget {
        runtime,
        started: Instant::now(),
        total_seconds: seconds,
        share: 1.0,
    };
    let groups = table.groups(|_| 0, runtime)?;
    let weighty: Vec<&[u32]> = groups
        .iter()
        .filter(|rows| table.has_weight(rows))
        .collect();
    let n_distinct_rows = weighty.len();
    require!(
        n_cells <= n_distinct_rows,
        "n_bins is {n_cells}, but data has only {n_distinct_rows} distinct rows with weight, and \
         identical rows share a cell. Lower n_bins."
    );
    require!(
        n_distinct_rows <= max_distinct_rows,
        "data has {n_distinct_rows} distinct rows, past the limit of {max_distinct_rows} for a \
         global search. Use optimize_partition, and check it with certify_geometry."
    );
    let atoms = runtime.map(&weighty, |rows| table.group_sums(rows))?;
    let total = Cell::sum(table.dim(), &atoms);
    let unbinned = Symmetric::unbinned(table, &total, runtime)?.factor(runtime)?;
    require_identifiable(table, &unbinned)?;
    require_enough_cells(table, &total, n_cells, "n_bins", runtime)?;

    let rows: Vec<usize> = weighty.iter().map(|rows| rows[0] as usize).collect();
    let picture = Picture::new(table, &unbinned, (&rows, &atoms), &total, n_cells, runtime)?;
    let entries = Mutex::default();
    let board = Board {
        table,
        runtime,
        atoms: &atoms,
        n_cells,
        places,
        entries,
    };
    let unproved_bound = search(&board, &picture, &budget)?;
    runtime.check()?;

    let entries = std::mem::take(&mut *board.entries.lock().expect("no holder of the lock panics"));
    let publish = |entry: &Entry| {
        Ok((
            table.value_in_user_units(&entry.value),
            label_rows(&board, &groups, entry)?,
        ))
    };
    let ranking: Vec<_> = entries.iter().map(publish).collect::<Result<_>>()?;
    let cells = table.cell_sums(|row| ranking[0].1[row].into(), n_cells, runtime)?;
    Ok(Optimum {
        proved: unproved_bound.is_none(),
        upper_bound: table
            .value_in_user_units(unproved_bound.as_ref().unwrap_or(&entries[0].value)),
        ranking,
        cells: cells
            .iter()
            .map(|cell| table.cell_in_user_units(cell))
            .collect(),
        unbinned_value: table.value_in_user_units(&unbinned.value(table.n_nuisance)),
        n_distinct_rows,
        redundant_columns: unbinned.dependent,
    })
}

/// Fills the board. Returns nothing if it is proved, and otherwise a bound on every labelling.
fn search(board: &Board, picture: &Picture, budget: &Budget) -> Result<Option<Exact>> {
    let (Picture { points, reference }, n_cells) = (picture, board.n_cells);
    let (guesses, probe) = guess::guess(points, n_cells, &budget.until(0.3));
    for labels in &guesses {
        board.offer(labels, |_| ())?;
    }
    // Nothing beats the unbinned table, and the labellings that tie with it can be countless.
    if board.places == 1 && board.value_at(0).as_ref() == Some(reference) {
        return Ok(None);
    }
    let seeding = budget.until(0.4);
    let neighbours = guess::neighbours(points, &guesses[0], n_cells, board.places - 1, &seeding);
    for labels in neighbours.iter().take_while(|_| !seeding.is_spent()) {
        board.offer(labels, |_| ())?;
    }

    let projected = points.transform(&probe.entries, 0);
    let rounding = Rounding::of(points, &probe.entries);
    let insurance = Floors {
        n_cells,
        rounding,
        budget: &budget.until(0.6),
    };
    let mut least_loss = insurance.of_table(&projected);
    if let Some(order) = spread_out(&projected, budget) {
        let floors = Floors {
            n_cells,
            rounding,
            budget,
        }
        .of_suffixes(&projected, &order);
        least_loss = least_loss.max(floors[0]);
        let goal = Contest::new(
            board,
            (points, reference),
            &probe,
            (&order, &floors),
            budget,
        );
        let points = points
            .in_pieces(&order)
            .transform(&probe.completed(), points.n_nuisance);
        let ties = Ties::new(&order);
        let tree = Tree {
            points: &points,
            ties,
            floors: &floors,
            n_cells,
            goal: &goal,
            budget,
        };
        if tree.search() {
            return Ok(None);
        }
    }
    Ok(Some(&probe.ceiling().share_at(least_loss) * reference))
}

/// Spreads an entry's labels over all rows. A weightless row goes with its copies if one of them
/// has weight, and otherwise to the nearest cell.
fn label_rows(board: &Board, groups: &Groups, entry: &Entry) -> Result<Vec<Label>> {
    let Board { table, runtime, .. } = *board;
    let mut geometry = None;
    if groups.iter().any(|rows| !table.has_weight(rows)) {
        let cells = board.cells(&entry.labels);
        let factor = Symmetric::binned(table, &cells, runtime)?.factor(runtime)?;
        geometry = Some((factor.metrics(table.n_nuisance, runtime)?.1, cells));
    }
    let (mut labels, mut own_labels) = (vec![0; table.n_rows()], entry.labels.iter());
    for rows in groups.iter() {
        runtime.check()?;
        let label = match &geometry {
            Some((metric, cells)) if !table.has_weight(rows) => {
                let score = table.score(rows[0] as usize);
                nearest_cell(metric, &score, cells, 0..cells.len()).map(|cell| cell as Label)
            }
            _ => own_labels.next().copied(),
        };
        rows.iter()
            .for_each(|row| labels[*row as usize] = label.expect("there is a cell"));
    }
    Ok(by_first_appearance(&labels))
}

fn by_first_appearance(labels: &[Label]) -> Vec<Label> {
    let mut renamed = vec![None; labels.iter().max().map_or(0, |last| usize::from(*last) + 1)];
    let mut fresh = 0..;
    let mut rename = |label: &Label| {
        *renamed[usize::from(*label)].get_or_insert_with(|| fresh.next().expect("an open range"))
    };
    labels.iter().map(&mut rename).collect()
}
