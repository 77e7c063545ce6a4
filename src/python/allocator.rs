//! Asks Linux for huge pages behind large blocks, as NumPy does. Faulting in small pages takes a
//! quarter of a fit of ten million rows.

use std::alloc::{GlobalAlloc, Layout, System};

const HUGE_PAGE: usize = 2 << 20;

struct HugePages;

#[global_allocator]
static ALLOCATOR: HugePages = HugePages;

fn advised(block: *mut u8, size: usize) -> *mut u8 {
    if size >= 2 * HUGE_PAGE && !block.is_null() {
        let skipped = block.align_offset(HUGE_PAGE);
        let length = (size - skipped) / HUGE_PAGE * HUGE_PAGE;
        // SAFETY: the range lies within the block, and the advice changes none of its contents.
        unsafe { libc::madvise(block.add(skipped).cast(), length, libc::MADV_HUGEPAGE) };
    }
    block
}

// SAFETY: every block comes from, and goes back to, the system's allocator.
unsafe impl GlobalAlloc for HugePages {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        advised(unsafe { System.alloc(layout) }, layout.size())
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        advised(unsafe { System.alloc_zeroed(layout) }, layout.size())
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        unsafe { System.realloc(block, layout, size) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        unsafe { System.dealloc(block, layout) }
    }
}
