//! Running a job on threads of its own, while the caller stays awake.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Acquire};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use pyo3::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::error::{Error, Result};
use crate::memory;
use crate::runtime::Runtime;

#[global_allocator]
static ALLOCATOR: memory::Allocator = memory::Allocator;

const POLL: Duration = Duration::from_millis(50);

/// Each calling thread has its own, so that concurrent callers never queue behind each other.
struct Pool {
    threads: Option<ThreadPool>,
    process: u32,
    /// The threads that have run out of memory, and wait for good.
    stranded: Arc<AtomicUsize>,
}

thread_local! {
    static IDLE_POOL: Cell<Option<Pool>> = const { Cell::new(None) };
}

impl Drop for Pool {
    fn drop(&mut self) {
        // A forked child has the pool's locks but not its threads, so it must not touch them.
        if self.process != std::process::id() {
            std::mem::forget(self.threads.take());
        }
    }
}

impl Pool {
    fn take(count: usize) -> Result<Self> {
        let process = std::process::id();
        let fits =
            |pool: &Self| pool.process == process && pool.threads().current_num_threads() == count;
        if let Some(idle) = IDLE_POOL.take().filter(fits) {
            return Ok(idle);
        }
        let stranded = Arc::<AtomicUsize>::default();
        let shared = stranded.clone();
        let builder = ThreadPoolBuilder::new()
            .num_threads(count)
            .start_handler(move |_| memory::join_pool(shared.clone()));
        let refusal = |cause| {
            Error::Refused(format!(
                "could not start {count} threads ({cause}); lower n_threads"
            ))
        };
        Ok(Self {
            threads: Some(builder.build().map_err(refusal)?),
            process,
            stranded,
        })
    }

    fn threads(&self) -> &ThreadPool {
        self.threads.as_ref().expect("only dropping takes them")
    }

    /// Whether all threads have stopped for good. Once one has, the others are told to.
    fn is_lost(&self) -> bool {
        let stranded = self.stranded.load(Acquire);
        if stranded > 0 {
            self.threads().spawn_broadcast(|_| memory::strand());
        }
        stranded == self.threads().current_num_threads()
    }
}

/// Runs `job` in a private pool without the GIL, while this thread watches for Ctrl-C and shows
/// progress. `call` is a `scorequant._base.threads.Call`.
pub fn run<T: Send>(
    py: Python<'_>,
    call: &Bound<'_, PyAny>,
    job: impl FnOnce(&Runtime) -> Result<T> + Send,
) -> PyResult<T> {
    let count: usize = call.getattr("n_threads")?.extract()?;
    let (call, runtime) = (call.as_unbound(), &Runtime::default());
    let poll = |py: Python<'_>| {
        py.check_signals()?;
        call.call_method1(py, "update", (runtime.fraction(),))
    };
    py.detach(|| {
        let (pool, (sender, receiver)) = (Pool::take(count.max(1))?, channel());
        memory::keep_reserve();
        let task: Box<dyn FnOnce() + Send + '_> = Box::new(move || {
            if let Ok(result) = catch_unwind(AssertUnwindSafe(|| job(runtime))) {
                sender.send(result).ok();
            }
        });
        // SAFETY: what the job borrows outlives its use. The loop below ends only when the job has,
        // or when no thread is left to run it. A scope could not be left in that case.
        let task: Box<dyn FnOnce() + Send> = unsafe { std::mem::transmute(task) };
        pool.threads().spawn(task);
        let mut interrupt = None;
        let result = loop {
            match receiver.recv_timeout(POLL) {
                Ok(result) => break result,
                Err(RecvTimeoutError::Disconnected) => {
                    break Err(Error::Refused(
                        "internal error in scorequant; please report it with the input".into(),
                    ));
                }
                Err(_) if pool.is_lost() => break Err(Error::OutOfMemory),
                Err(_) if interrupt.is_none() => {
                    interrupt = Python::attach(poll).inspect_err(|_| runtime.stop()).err()
                }
                Err(_) => {}
            }
        };
        IDLE_POOL.set((pool.stranded.load(Acquire) == 0).then_some(pool));
        interrupt.map_or_else(|| Ok(result?), Err)
    })
}
