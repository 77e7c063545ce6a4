//! Whether rows with equal scores are copies of one event, or independent events that share values.
//!
//! No test can always tell. Ties count as copies, which is cautious, unless they bear a mark of a
//! discrete law that copying does not leave.

use std::collections::{HashMap, HashSet};

use crate::table::Array;

struct TieOptions {
    /// Ties that raise a variance by less than this, as those of rounding do, change no figure.
    harmless: f64,
    /// No simulation has as few events as this.
    few_values: usize,
    /// Counts vary by their mean under resampling, and by a few times it under uneven copying.
    most_dispersion: f64,
}

const TIES: TieOptions = TieOptions {
    harmless: 0.1,
    few_values: 32,
    most_dispersion: 10.0,
};

/// `value_of` numbers the distinct drawn rows by first appearance.
pub fn are_copies(value_of: &[u32], inflation: &[f64], scores: &Array) -> bool {
    // For each value: a row that has it, how many drawn rows do, and how many of the table.
    let (mut values, mut pairs) = (Vec::<(usize, usize, f64)>::new(), 0.0);
    for (row, (&value, inflation)) in value_of.iter().zip(inflation).enumerate() {
        if value as usize == values.len() {
            values.push((row, 0, 0.0));
        }
        let (_, drawn, rows) = &mut values[value as usize];
        pairs += 2.0 * *rows * inflation;
        (*drawn, *rows) = (*drawn + 1, *rows + inflation);
    }
    let rows: f64 = inflation.iter().sum();
    if pairs <= TIES.harmless * rows || values.len() <= TIES.few_values {
        return false;
    }

    let mut frequencies = HashMap::new();
    for &(_, drawn, _) in values.iter().filter(|&&(_, drawn, _)| drawn > 1) {
        *frequencies.entry(drawn).or_insert(0) += 1;
    }
    let evenly_repeated = frequencies.values().any(|&alike| 2 * alike > values.len());
    let dispersion = 1.0 + pairs / rows - rows / values.len() as f64;
    let levels = |axis| {
        let entries = values
            .iter()
            .map(|&(row, ..)| scores.get(row, axis).to_bits());
        entries.collect::<HashSet<_>>().len()
    };
    let varying: Vec<usize> = (0..scores.shape().1)
        .map(levels)
        .filter(|&levels| levels > 1)
        .collect();
    let coarse = varying.iter().filter(|&&levels| 2 * levels <= values.len());
    let on_lattice = 2 * coarse.count() >= varying.len();
    evenly_repeated || !(on_lattice || dispersion > TIES.most_dispersion)
}
