//! The extension's allocator: the system's, with some address space held back for when that runs out.
//!
//! Small allocations, such as an `Arc` or an error's text, cannot be made fallibly. When one fails, the cushion
//! is given back to the system and the allocation is tried again. All work then stops at its next check, and
//! Python sees `MemoryError`. The cushion is never written to, so it takes no real memory.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::{IS_LOW, MAY_FAIL, attempt};

/// More would cover larger ordinary allocations, and leave less under a cap on the address space.
const FULL_BYTES: usize = 64 << 20;
/// Enough to unwind and report an error, when memory is too short for the full cushion.
const MIN_BYTES: usize = 2 << 20;

static CUSHION: Mutex<Vec<u8>> = Mutex::new(Vec::new());
static IS_FULL: AtomicBool = AtomicBool::new(false);

/// Holds back as much of a cushion as there is room for. Work may start again if there is any.
#[inline]
pub(crate) fn restore() {
    if IS_FULL.load(Relaxed) {
        return;
    }
    // Nothing is allocated under the lock, since a failed allocation takes it.
    for bytes in [FULL_BYTES, MIN_BYTES] {
        let mut fresh = Vec::new();
        if attempt(|| fresh.try_reserve_exact(bytes)).is_some() {
            if let Ok(mut cushion) = CUSHION.lock() {
                *cushion = fresh;
                IS_FULL.store(bytes == FULL_BYTES, Relaxed);
                IS_LOW.store(false, Relaxed);
            }
            return;
        }
    }
}

/// The block that `allocate` gives, if need be at the second try.
#[inline(always)]
fn cushioned(allocate: impl Fn() -> *mut u8) -> *mut u8 {
    #[cold]
    fn release() -> bool {
        let is_needed = !MAY_FAIL.get();
        if is_needed && let Ok(mut cushion) = CUSHION.lock() {
            IS_LOW.store(true, Relaxed);
            IS_FULL.store(false, Relaxed);
            *cushion = Vec::new();
        }
        is_needed
    }
    let block = allocate();
    if block.is_null() && release() { allocate() } else { block }
}

struct Cushioned;

#[global_allocator]
static ALLOCATOR: Cushioned = Cushioned;

// SAFETY: each method passes its arguments on to the system's allocator, under the same contract. A failed call
// changes nothing, so it may be repeated. Nothing here unwinds.
unsafe impl GlobalAlloc for Cushioned {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as above.
        cushioned(|| unsafe { System.alloc(layout) })
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as above.
        cushioned(|| unsafe { System.alloc_zeroed(layout) })
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
        // SAFETY: as above.
        cushioned(|| unsafe { System.realloc(block, layout, new_size) })
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe { System.dealloc(block, layout) }
    }
}
