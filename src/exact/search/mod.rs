//! The global optimum by branch and bound.
//!
//! A `projection` bounds the criterion by a k-means loss, and `bounds` limit the loss of the rows that
//! a branch has yet to place. The `tree` skips a branch only when floats with a proved error bound
//! rule it out. Every labelling that survives is valued and ranked exactly among
//! the `incumbents`.

mod bounds;
mod embedding;
mod incumbents;
mod order;
mod points;
mod projection;
mod tree;

use std::sync::Mutex;
use std::time::Instant;

use self::bounds::LossBounds;
use self::embedding::Embedding;
use self::incumbents::{Incumbent, Incumbents, Ranking};
use self::order::spread_out;
pub use self::points::Points;
use self::points::Rounding;
use self::projection::Projection;
use self::tree::{Ties, Tree};
use super::geometry::nearest_cell;
use super::information::Symmetric;
use super::number::Exact;
use super::refusals::{require_enough_cells, require_identifiable};
use super::table::{Cell, ExactTable, RowClasses};
use crate::error::Result;
use crate::kernels::Label;
use crate::require;
use crate::runtime::Runtime;

/// Where the search starts. It decides the speed, and no proof depends on it.
#[derive(Default)]
pub struct Guess {
    /// Promising labels for the points, the best first.
    pub labellings: Vec<Vec<Label>>,
    /// The entries of a [`Projection`] whose bound seems low.
    pub projection: Vec<f64>,
}

/// What the caller asks of the search.
pub struct ProofRequest<'a> {
    pub n_cells: usize,
    /// How many of the best partitions to find.
    pub places: usize,
    pub max_distinct_rows: usize,
    pub seconds: f64,
    /// Guesses at the best labels of some points, whose unbinned information is the identity.
    pub guess: &'a dyn Fn(&Points) -> Result<Guess>,
}

/// What `certify_partition` proves, in the user's units.
pub struct ProvedOptimum {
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

/// The time that a stage may take. It passes by the clock or by Ctrl-C, and for good.
#[derive(Clone, Copy)]
struct Deadline<'a> {
    runtime: &'a Runtime,
    started: Instant,
    total_seconds: f64,
    share: f64,
}

impl Deadline<'_> {
    fn has_passed(&self) -> bool {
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

/// Finds the best partitions of the distinct rows.
pub fn certify_partition(
    table: &ExactTable,
    request: &ProofRequest,
    runtime: &Runtime,
) -> Result<ProvedOptimum> {
    let ProofRequest {
        n_cells,
        places,
        max_distinct_rows,
        seconds,
        guess,
    } = *request;
    require!(
        n_cells > 0 && places > 0 && seconds >= 0.0,
        "the search has nothing to do"
    );
    let deadline = Deadline {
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
    let embedding = Embedding::new(table, &unbinned, (&rows, &atoms), &total, n_cells, runtime)?;
    let entries = Mutex::default();
    let incumbents = Incumbents {
        table,
        runtime,
        atoms: &atoms,
        n_cells,
        places,
        entries,
    };
    let unproved_bound = search(
        &incumbents,
        &embedding,
        guess(&embedding.points)?,
        &deadline,
    )?;
    runtime.check()?;

    let entries = std::mem::take(
        &mut *incumbents
            .entries
            .lock()
            .expect("no holder of the lock panics"),
    );
    let publish = |entry: &Incumbent| {
        Ok((
            table.value_in_user_units(&entry.value),
            label_rows(&incumbents, &groups, entry)?,
        ))
    };
    let ranking: Vec<_> = entries.iter().map(publish).collect::<Result<_>>()?;
    let cells = table.cell_sums(|row| ranking[0].1[row].into(), n_cells, runtime)?;
    Ok(ProvedOptimum {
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

/// Finds the incumbents. Returns nothing if they are proved, and otherwise a bound on every labelling.
fn search(
    incumbents: &Incumbents,
    embedding: &Embedding,
    guess: Guess,
    deadline: &Deadline,
) -> Result<Option<Exact>> {
    let (Embedding { points, reference }, n_cells) = (embedding, incumbents.n_cells);
    let mut guesses = guess.labellings.into_iter().filter(|labels| {
        let used = by_first_appearance(labels)
            .into_iter()
            .max()
            .map(usize::from);
        labels.len() == points.len() && used == Some(n_cells - 1)
    });
    let in_turn = || {
        (0..points.len())
            .map(|row| (row % n_cells) as Label)
            .collect()
    };
    incumbents.offer(&guesses.next().unwrap_or_else(in_turn), |_| ())?;
    let seeding = deadline.until(0.4);
    for labels in guesses.take_while(|_| !seeding.has_passed()) {
        incumbents.offer(&labels, |_| ())?;
    }
    // Nothing beats the unbinned table, and the labellings that tie with it can be countless.
    if incumbents.places == 1 && incumbents.value_at(0).as_ref() == Some(reference) {
        return Ok(None);
    }

    let projection = Projection::new(points, guess.projection);
    let projected = points.transform(&projection.entries, 0);
    let rounding = Rounding::of(points, &projection.entries);
    let insurance = LossBounds {
        n_cells,
        rounding,
        deadline: &deadline.until(0.6),
    };
    let mut least_loss = insurance.of_table(&projected);
    if let Some(order) = spread_out(&projected, deadline) {
        let bounds = LossBounds {
            n_cells,
            rounding,
            deadline,
        }
        .of_suffixes(&projected, &order);
        least_loss = least_loss.max(bounds[0]);
        let pruning = Ranking::new(
            incumbents,
            (points, reference),
            &projection,
            (&order, &bounds),
            deadline,
        );
        let points = points
            .in_pieces(&order)
            .transform(&projection.completed(), points.n_nuisance);
        let ties = Ties::new(&order);
        let tree = Tree {
            points: &points,
            ties,
            bounds: &bounds,
            n_cells,
            pruning: &pruning,
            deadline,
        };
        if tree.search() {
            return Ok(None);
        }
    }
    Ok(Some(&projection.ceiling().share_at(least_loss) * reference))
}

/// Spreads an entry's labels over all rows. A weightless row goes with its copies if one of them
/// has weight, and otherwise to the nearest cell.
fn label_rows(
    incumbents: &Incumbents,
    groups: &RowClasses,
    entry: &Incumbent,
) -> Result<Vec<Label>> {
    let Incumbents { table, runtime, .. } = *incumbents;
    let mut geometry = None;
    if groups.iter().any(|rows| !table.has_weight(rows)) {
        let cells = incumbents.cells(&entry.labels);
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

#[cfg(test)]
mod tests {
    use num_rational::BigRational;
    use num_traits::Zero;

    use super::*;
    use crate::exact::IntegerColumn;

    #[test]
    fn no_guess_changes_what_is_proved() {
        let column = |values: [f64; 6]| IntegerColumn::from_floats(values.to_vec()).unwrap();
        let scores = [
            [-3.0, -2.0, 0.0, 1.0, 2.0, 2.0],
            [1.0, -2.0, 3.0, -1.0, -3.0, 2.0],
        ];
        let (prior, titles) = (vec![BigRational::zero(); 4], vec![String::new(); 2]);
        let table = ExactTable::new(
            scores.map(column).into(),
            column([1.0; 6]),
            &prior,
            0,
            false,
            titles,
        )
        .unwrap();
        let labellings = [
            vec![],
            vec![0; 6],
            vec![0, 1, 2, 3, 4, 5],
            vec![9, 1, 2, 2, 2, 2],
            vec![0, 1, 2],
        ];
        let projections = [
            vec![],
            vec![f64::NAN; 4],
            vec![1.0; 4],
            vec![1.0, 0.0, -9.0, 0.1],
            vec![-1.0, 0.0, 0.0, 1.0],
        ];
        for (labels, projection) in labellings.into_iter().zip(projections) {
            let guess = &|_: &Points| {
                Ok(Guess {
                    labellings: vec![labels.clone()],
                    projection: projection.clone(),
                })
            };
            let request = ProofRequest {
                n_cells: 3,
                places: 1,
                max_distinct_rows: 9,
                seconds: 60.0,
                guess,
            };
            let found = certify_partition(&table, &request, &Runtime::default()).unwrap();
            assert!(found.proved);
            assert_eq!(found.ranking[0].1, [0, 0, 1, 2, 2, 1]);
        }
    }
}
