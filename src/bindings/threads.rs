//! How many threads `n_jobs` stands for, within the limits that the process has set.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use pyo3::prelude::*;

use crate::support::affinity;

/// The cores that the process may use, by its affinity and any quota.
static CORES: LazyLock<usize> = LazyLock::new(|| {
    let count = || std::thread::available_parallelism().map_or(1, Into::into);
    let count_unpinned = move || {
        affinity::widen();
        count()
    };
    let counter =
        affinity::UNPINNED_CPUS.get().and_then(|_| std::thread::Builder::new().spawn(count_unpinned).ok());
    counter.and_then(|thread| thread.join().ok()).unwrap_or_else(count)
});

/// What `threadpoolctl` allows.
static LIMIT: AtomicUsize = AtomicUsize::new(usize::MAX);

/// threadpoolctl knows a library by its symbols, and other packages have a `_core` too.
#[allow(unsafe_code)]
#[unsafe(export_name = "quickwood_thread_pool")]
pub extern "C" fn mark_for_threadpoolctl() {}

/// The threads for `n_jobs`: as in joblib, but `None` is every usable core up to `OMP_NUM_THREADS`.
#[pyfunction]
pub(super) fn threads(n_jobs: Option<isize>) -> usize {
    let cap = || {
        std::env::var("OMP_NUM_THREADS").ok()?.split(',').next()?.trim().parse().ok().filter(|&cap| cap > 0)
    };
    let wanted = match n_jobs {
        None => CORES.min(cap().unwrap_or(usize::MAX)),
        // Threads far beyond the cores would only cost memory.
        Some(count @ 1..) => count.unsigned_abs().min(4 * *CORES),
        Some(count) => (*CORES + 1).saturating_sub(count.unsigned_abs()).max(1),
    };
    wanted.min(LIMIT.load(Relaxed))
}

/// Caps the threads of all later work. A limit of every core, or more, is none.
#[pyfunction]
pub(super) fn limit_threads(limit: usize) {
    LIMIT.store(if limit < *CORES { limit.max(1) } else { usize::MAX }, Relaxed);
}

/// Names the CPUs that the process had before OpenMP pinned its main thread. Call it before any work.
#[pyfunction]
pub(super) fn unpin_workers(cpus: Vec<usize>) {
    affinity::UNPINNED_CPUS.get_or_init(|| cpus);
}
