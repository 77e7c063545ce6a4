//! Finding identical rows.

use super::{Array, Sample};
use crate::error::Result;
use crate::kernels::{BLOCK, Column};
use crate::runtime::{Runtime, pieces};

/// Rows that a shard aims at, so that its hash table stays in cache.
const SHARD_ROWS: usize = 8192;
const SEED: u64 = 0x243f_6a88_85a3_08d3;
const MAX_SHARDS: usize = 1024;
/// The group of rows that weigh nothing and repeat no row that does.
pub const WEIGHTLESS: u32 = u32::MAX;

/// Groups of identical rows that carry weight, in order of first appearance.
pub struct Groups {
    pub group_of: Vec<u32>,
    pub first_rows: Vec<u32>,
    pub weights: Vec<f64>,
}

impl Groups {
    /// `None` when every row is distinct and carries weight.
    pub fn of(sample: &Sample, weight_scale: f64, runtime: &Runtime) -> Result<Option<Self>> {
        let weight = |row: usize| sample.weight(row) * weight_scale;
        let repeats = repeats(&sample.scores, runtime)?;
        if repeats.iter().all(Vec::is_empty)
            && (sample.weights.is_none() || (0..sample.rows()).all(|row| weight(row) > 0.0))
        {
            return Ok(None);
        }
        let mut group_of: Vec<u32> = (0..sample.rows() as u32).collect();
        for shard in repeats {
            runtime.check()?;
            shard
                .into_iter()
                .for_each(|(row, first)| group_of[row as usize] = first);
        }
        let mut weights = vec![0.0; sample.rows()];
        for (row, &first) in group_of.iter().enumerate() {
            weights[first as usize] += weight(row);
        }
        let mut first_rows = vec![];
        for row in 0..sample.rows() {
            let first = group_of[row] as usize;
            group_of[row] = if first < row {
                group_of[first]
            } else if weights[row] > 0.0 {
                weights[first_rows.len()] = weights[row];
                first_rows.push(row as u32);
                first_rows.len() as u32 - 1
            } else {
                WEIGHTLESS
            };
        }
        weights.truncate(first_rows.len());
        weights.shrink_to_fit();
        Ok(Some(Self {
            group_of,
            first_rows,
            weights,
        }))
    }
}

/// The hashes and numbers of a chunk's rows, ordered by shard.
struct Sharded {
    entries: Vec<(u32, u32)>,
    starts: Vec<u32>,
}

/// Every row that repeats an earlier one, with the first of them.
fn repeats(scores: &Array, runtime: &Runtime) -> Result<Vec<Vec<(u32, u32)>>> {
    let (rows, width) = scores.shape();
    let shards = (rows / SHARD_ROWS).next_power_of_two().min(MAX_SHARDS);
    let chunks = runtime.map_chunks(rows, |rows| {
        let hashes = row_hashes(scores, rows.clone());
        let shard_of = |hash: u64| (hash >> 32) as usize & (shards - 1);
        let mut starts = vec![0; shards + 1];
        hashes.iter().for_each(|&hash| starts[shard_of(hash)] += 1);
        (0..shards).for_each(|shard| starts[shard + 1] += starts[shard]);
        let mut entries = vec![(0, 0); rows.len()];
        for (row, hash) in rows.zip(hashes).rev() {
            let place = &mut starts[shard_of(hash)];
            *place -= 1;
            entries[*place as usize] = (hash as u32, row as u32);
        }
        Sharded { entries, starts }
    })?;
    let same = |left: u32, right: u32| {
        (0..width).all(|axis| scores.get(left as usize, axis) == scores.get(right as usize, axis))
    };
    runtime.map(0..shards, |shard| {
        let parts = chunks.iter().map(|chunk| {
            &chunk.entries[chunk.starts[shard] as usize..chunk.starts[shard + 1] as usize]
        });
        let mask = (3 * parts.clone().map(<[_]>::len).sum::<usize>()).next_power_of_two() - 1;
        // A slot holds a hash and one more than its row, so that zero is free.
        let mut slots = vec![(0u32, 0u32); mask + 1];
        let mut repeats = vec![];
        for &(hash, row) in parts.take_while(|_| runtime.check().is_ok()).flatten() {
            let mut slot = hash as usize & mask;
            while slots[slot].1 != 0 && !(slots[slot].0 == hash && same(slots[slot].1 - 1, row)) {
                slot = (slot + 1) & mask;
            }
            match slots[slot].1 {
                0 => slots[slot] = (hash, row + 1),
                first => repeats.push((row, first - 1)),
            }
        }
        repeats
    })
}

pub fn row_hashes(scores: &Array, rows: std::ops::Range<usize>) -> Vec<u64> {
    let mut block = Column::zeros(scores.shape().1);
    let mut hashes = Vec::with_capacity(rows.len() + BLOCK);
    for rows in pieces(rows.clone(), BLOCK) {
        scores.load(rows, &mut block);
        let mut states = [SEED; BLOCK];
        for column in &block {
            for (state, value) in states.iter_mut().zip(column.iter()) {
                // Adding zero makes -0.0 and 0.0 the same bits.
                *state = mix(*state ^ (value + 0.0).to_bits());
            }
        }
        hashes.extend(states.map(mix));
    }
    hashes.truncate(rows.len());
    hashes
}

/// Tells tables apart, whatever the order of their rows.
pub fn fingerprint(sample: &Sample, runtime: &Runtime) -> Result<u64> {
    let part = |rows: std::ops::Range<usize>| {
        let weighted = rows.clone().zip(row_hashes(&sample.scores, rows));
        weighted
            .map(|(row, hash)| mix(hash ^ (sample.weight(row) + 0.0).to_bits()))
            .fold(0, u64::wrapping_add)
    };
    runtime.fold_chunks(sample.rows(), 0, part, |sum, part| sum.wrapping_add(*part))
}

#[inline(always)]
fn mix(bits: u64) -> u64 {
    let product = u128::from(bits) * 0x9e37_79b9_7f4a_7c15;
    product as u64 ^ (product >> 64) as u64
}
