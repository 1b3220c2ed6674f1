//! Counts what the search did on this thread, so that a test can assert that the path it forced really ran.
//!
//! Without debug assertions, nothing is counted and no code is left.

use std::cell::RefCell;

use fearless_simd::prelude::*;

use crate::train::params::Kernel;

/// How often each path of the split search ran.
#[doc(hidden)]
#[derive(Debug, Clone, Default)]
pub struct SearchCounts {
    by_kernel: [u64; 5],
    /// By vector width: 16, 32 and 64 bytes.
    nodes_by_width: [u64; 3],
    /// Batches whose histograms were filled straight from the columns.
    pub streamed_batches: u64,
    /// Features in which the Bound kernel sorted some buckets.
    pub refined_features: u64,
    /// Batches of random cuts that were scored together.
    pub random_batches: u64,
}

impl SearchCounts {
    /// How many times a kernel ran.
    pub fn of_kernel(&self, kernel: Kernel) -> u64 {
        self.by_kernel[kernel as usize]
    }

    /// How many nodes were searched by code that is compiled for vectors of this many bytes.
    pub fn nodes_with_vectors_of(&self, bytes: usize) -> u64 {
        self.nodes_by_width[bytes / 32]
    }
}

thread_local! {
    static COUNTS: RefCell<SearchCounts> = RefCell::default();
}

impl Kernel {
    /// For tests: what this thread's searches have done since the last call. It is all zeros without debug assertions.
    #[doc(hidden)]
    pub fn take_counts() -> SearchCounts {
        COUNTS.take()
    }
}

#[inline(always)]
pub(super) fn count(update: impl FnOnce(&mut SearchCounts)) {
    if cfg!(debug_assertions) {
        COUNTS.with_borrow_mut(update);
    }
}

#[inline(always)]
pub(super) fn count_kernel(kernel: Kernel) {
    count(|counts| counts.by_kernel[kernel as usize] += 1);
}

#[inline(always)]
pub fn count_node<S: Simd>() {
    count(|counts| counts.nodes_by_width[S::u8s::LEN / 32] += 1);
}
