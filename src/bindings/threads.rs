//! How many threads `n_jobs` stands for, within the limits that the process has set.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use pyo3::prelude::*;

use crate::support::affinity;
use crate::support::parallel::usable_cores;

/// The cores that the process may use, by its affinity and any quota.
static CORES: LazyLock<usize> = LazyLock::new(|| {
    if affinity::UNPINNED_CPUS.get().is_none() {
        return usable_cores();
    }
    // OpenMP has pinned this thread to one core. Count on a new thread, which can be unpinned without harm.
    let counter = std::thread::Builder::new().spawn(move || {
        affinity::widen();
        usable_cores()
    });
    counter.ok().and_then(|thread| thread.join().ok()).unwrap_or_else(usable_cores)
});

/// A user may ask for more threads than cores, but far more would only cost memory.
const MAX_THREADS_PER_CORE: usize = 4;

/// What `threadpoolctl` allows.
static LIMIT: AtomicUsize = AtomicUsize::new(usize::MAX);

/// A symbol by which threadpoolctl recognises this library, since other packages have a `_core` too.
#[allow(unsafe_code)]
#[unsafe(export_name = "quickwood_thread_pool")]
pub extern "C" fn mark_for_threadpoolctl() {}

/// The threads for `n_jobs`: as in joblib, but `None` is every usable core up to `OMP_NUM_THREADS`.
#[pyfunction]
pub(super) fn threads(n_jobs: Option<isize>) -> usize {
    let wanted = match n_jobs {
        None => CORES.min(openmp_limit().unwrap_or(usize::MAX)),
        Some(count @ 1..) => count.unsigned_abs().min(MAX_THREADS_PER_CORE * *CORES),
        Some(count) => (*CORES + 1).saturating_sub(count.unsigned_abs()).max(1),
    };
    wanted.min(LIMIT.load(Relaxed))
}

/// `n_jobs` for work whose threads wait for each other, and so gain nothing from outnumbering the cores.
pub(super) fn at_most_one_per_core(n_jobs: Option<isize>) -> Option<isize> {
    n_jobs.map(|count| count.min(*CORES as isize))
}

/// The outermost limit in `OMP_NUM_THREADS`, which joblib sets in its workers.
fn openmp_limit() -> Option<usize> {
    let limits = std::env::var("OMP_NUM_THREADS").ok()?;
    limits.split(',').next()?.trim().parse().ok().filter(|&limit| limit > 0)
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
