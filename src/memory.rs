//! Running out of memory, without ending the process.
//!
//! Rust aborts when an allocation fails, and an allocator may not unwind. So ours hands back a
//! reserve and asks again, while every running job stops at its next check. If even that fails, the
//! thread waits for good, and its caller gives the job up along with the memory that it holds. Copies
//! of whole tables avoid that loss through [`with_capacity`].

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::{Cell, OnceCell};
use std::ptr::null_mut;
use std::sync::Arc;
use std::sync::atomic::{AtomicPtr, AtomicUsize, Ordering::AcqRel, Ordering::Relaxed};
use std::time::Duration;

use crate::error::{Error, Result};

/// Address space only: nothing ever touches it.
const RESERVE_LAYOUT: Layout = Layout::new::<[u8; 64 << 20]>();
static RESERVE: AtomicPtr<u8> = AtomicPtr::new(null_mut());
static SHORTAGES: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    /// Whether this thread is ready to hear that there is no memory.
    static ASKING: Cell<bool> = const { Cell::new(false) };
    /// On a pool's threads: how many of them wait for good.
    static STRANDED: OnceCell<Arc<AtomicUsize>> = const { OnceCell::new() };
}

/// How often this process has run out of memory.
pub fn shortages() -> usize {
    SHORTAGES.load(Relaxed)
}

pub fn with_capacity<T>(len: usize) -> Result<Vec<T>> {
    let mut values = Vec::new();
    ASKING.set(true);
    let granted = values.try_reserve_exact(len);
    ASKING.set(false);
    granted.map(|()| values).map_err(|_| Error::OutOfMemory)
}

/// Takes the reserve, if it has been spent and there is room.
pub fn keep_reserve() {
    if RESERVE.load(Relaxed).is_null() {
        // SAFETY: the layout is not empty.
        replace_reserve(unsafe { System.alloc(RESERVE_LAYOUT) });
    }
}

fn replace_reserve(block: *mut u8) {
    let old = RESERVE.swap(block, AcqRel);
    if !old.is_null() {
        // SAFETY: it came from `keep_reserve`, and the swap gave it to this thread alone.
        unsafe { System.dealloc(old, RESERVE_LAYOUT) };
    }
}

/// Marks this thread as one of a pool, whose caller watches `stranded`.
pub fn join_pool(stranded: Arc<AtomicUsize>) {
    STRANDED.with(|slot| slot.set(stranded)).ok();
}

/// Never returns on a thread of a pool.
pub fn strand() {
    let counted = STRANDED.try_with(|slot| slot.get().map(|count| count.fetch_add(1, AcqRel)));
    if let Ok(Some(_)) = counted {
        loop {
            std::thread::sleep(Duration::MAX);
        }
    }
}

/// The system's allocator, but for what happens when it fails.
pub struct Allocator;

#[inline]
fn insist(size: usize, ask: impl Fn() -> *mut u8) -> *mut u8 {
    let mut block = ask();
    if block.is_null() && !ASKING.get() {
        SHORTAGES.fetch_add(1, Relaxed);
        replace_reserve(null_mut());
        block = ask();
        if block.is_null() {
            strand();
        }
    }
    advise_huge_pages(block, size);
    block
}

/// As NumPy does. Faulting in small pages takes a quarter of a fit of ten million rows.
#[inline]
fn advise_huge_pages(block: *mut u8, size: usize) {
    const HUGE_PAGE: usize = 2 << 20;
    if size >= 2 * HUGE_PAGE && !block.is_null() {
        let skipped = block.align_offset(HUGE_PAGE);
        let _length = (size - skipped) / HUGE_PAGE * HUGE_PAGE;
        // SAFETY: the range lies within the block, and the advice changes none of its contents.
        #[cfg(target_os = "linux")]
        unsafe {
            libc::madvise(block.add(skipped).cast(), _length, libc::MADV_HUGEPAGE)
        };
    }
}

/// glibc serves blocks up to this size from a cache of each thread's, but only through `malloc`.
const CACHED: usize = 1024;

/// A plain block with room for a small over-aligned one, and for a byte that says where that starts.
fn enclosing(layout: Layout) -> Option<Layout> {
    let suits = (32..=128).contains(&layout.align()) && layout.size() <= CACHED - layout.align();
    suits.then(|| Layout::from_size_align(layout.size() + layout.align(), 1).ok())?
}

// SAFETY: every block lies within one of the system's, which goes back with the layout it came with.
unsafe impl GlobalAlloc for Allocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let outer = enclosing(layout);
        let block = insist(layout.size(), || unsafe {
            System.alloc(outer.unwrap_or(layout))
        });
        if outer.is_none() || block.is_null() {
            return block;
        }
        let skipped = layout.align() - (block.addr() & (layout.align() - 1));
        unsafe {
            block.add(skipped - 1).write(skipped as u8);
            block.add(skipped)
        }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        if layout.size() > CACHED {
            return insist(layout.size(), || unsafe { System.alloc_zeroed(layout) });
        }
        // Opaque, or the compiler would call calloc after all.
        let block = std::hint::black_box(unsafe { self.alloc(layout) });
        if !block.is_null() {
            unsafe { block.write_bytes(0, layout.size()) };
        }
        block
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        if layout.align() < 32 {
            // No advice: it would split the mapping, which could then not grow in place.
            return insist(0, || unsafe { System.realloc(block, layout, size) });
        }
        let moved = unsafe { self.alloc(Layout::from_size_align_unchecked(size, layout.align())) };
        if !moved.is_null() {
            unsafe {
                moved.copy_from_nonoverlapping(block, size.min(layout.size()));
                self.dealloc(block, layout);
            }
        }
        moved
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        match enclosing(layout) {
            Some(outer) => unsafe { System.dealloc(block.sub(block.sub(1).read().into()), outer) },
            None => unsafe { System.dealloc(block, layout) },
        }
    }
}
