//! The CPUs that worker threads run on.
//!
//! A new thread inherits its creator's CPUs. Under `OMP_PROC_BIND`, OpenMP pins the main thread to one as soon as
//! it is loaded, so every worker would share that one.

use std::sync::OnceLock;

/// The CPUs that the process had before it was pinned, if it was.
pub(crate) static UNPINNED_CPUS: OnceLock<Vec<usize>> = OnceLock::new();

/// Lets the calling thread run on all of those.
pub(crate) fn widen() {
    #[cfg(target_os = "linux")]
    if let Some(cpus) = UNPINNED_CPUS.get() {
        use rustix::thread::{CpuSet, sched_setaffinity};
        let mut set = CpuSet::new();
        cpus.iter().filter(|&&cpu| cpu < CpuSet::MAX_CPU).for_each(|&cpu| set.set(cpu));
        // A thread that may not move still does its work.
        let _ = sched_setaffinity(None, &set);
    }
}
