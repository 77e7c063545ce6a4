//! Parallel loops, the stop flag and progress.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use rayon::prelude::*;

use crate::error::{Error, Result};
use crate::memory;

/// Rows per parallel task. It is fixed, and results are combined in order, so that no sum depends
/// on the number of threads.
pub const CHUNK: usize = 8192;
const WAVE: usize = 128;

/// What a running job shares with the thread that waits for it.
pub struct Runtime {
    stopped: AtomicBool,
    fraction: AtomicU64,
    /// The process's shortages of memory before this job.
    shortages: usize,
}

impl Default for Runtime {
    fn default() -> Self {
        Self {
            stopped: AtomicBool::new(false),
            fraction: AtomicU64::new(0),
            shortages: memory::shortages(),
        }
    }
}

impl Runtime {
    pub fn stop(&self) {
        self.stopped.store(true, Relaxed);
    }

    pub fn check(&self) -> Result<()> {
        if self.stopped.load(Relaxed) {
            return Err(Error::Interrupted);
        }
        if memory::shortages() != self.shortages {
            return Err(Error::OutOfMemory);
        }
        Ok(())
    }

    /// Records the share of the job that is done. It never goes back.
    pub fn report(&self, fraction: f64) {
        self.fraction
            .fetch_max(fraction.clamp(0.0, 1.0).abs().to_bits(), Relaxed);
    }

    pub fn fraction(&self) -> f64 {
        f64::from_bits(self.fraction.load(Relaxed))
    }

    /// Runs `task` on every item in parallel, and returns the results in order.
    pub fn map<I: IndexedParallelIterator, T: Send>(
        &self,
        items: impl IntoParallelIterator<Iter = I>,
        task: impl Fn(I::Item) -> T + Sync,
    ) -> Result<Vec<T>> {
        let mut results = Vec::new();
        items
            .into_par_iter()
            .map(|item| self.check().ok().map(|()| task(item)))
            .collect_into_vec(&mut results);
        self.check()?;
        Ok(results.into_iter().flatten().collect())
    }

    /// Runs `task` on `0..rows` in pieces of `CHUNK`.
    pub fn map_chunks<T: Send>(
        &self,
        rows: usize,
        task: impl Fn(Range<usize>) -> T + Sync,
    ) -> Result<Vec<T>> {
        self.map(0..rows.div_ceil(CHUNK), |chunk| {
            task(chunk * CHUNK..rows.min((chunk + 1) * CHUNK))
        })
    }

    /// Merges the results of `map_chunks` in order, holding only a wave of them at a time.
    pub fn fold_chunks<T: Send>(
        &self,
        rows: usize,
        mut total: T,
        task: impl Fn(Range<usize>) -> T + Sync,
        merge: impl Fn(T, &T) -> T,
    ) -> Result<T> {
        for wave in pieces(0..rows, WAVE * CHUNK) {
            let shifted = |rows: Range<usize>| task(wave.start + rows.start..wave.start + rows.end);
            for part in self.map_chunks(wave.len(), shifted)? {
                self.check()?;
                total = merge(total, &part);
            }
        }
        Ok(total)
    }
}

/// Cuts a range into pieces of at most `size`.
pub fn pieces(range: Range<usize>, size: usize) -> impl Iterator<Item = Range<usize>> {
    let end = range.end;
    range
        .step_by(size)
        .map(move |start| start..end.min(start + size))
}
