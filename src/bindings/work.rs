//! Runs work without the GIL, on the threads that `n_jobs` asks for, while listening for Ctrl-C.

use std::sync::LazyLock;

use pyo3::prelude::*;

use crate::{Control, Result};

/// Work of fewer steps, of about a nanosecond each, ends before another thread could make use of the GIL.
const FEWEST_DETACHED_STEPS: usize = 10_000;
/// Work of fewer steps ends before sleeping threads would wake.
const FEWEST_SHARED_STEPS: usize = 100_000;
/// Work that cannot take more steps than this is over too soon to need interrupting.
const FEWEST_SUPERVISED_STEPS: usize = 30_000_000;

/// The threads for `n_jobs`: as in joblib, but `None` is every usable core up to `OMP_NUM_THREADS`.
fn threads(n_jobs: Option<isize>) -> usize {
    static CORES: LazyLock<usize> =
        LazyLock::new(|| std::thread::available_parallelism().map_or(1, Into::into));
    let cap = || {
        std::env::var("OMP_NUM_THREADS").ok()?.split(',').next()?.trim().parse().ok().filter(|&cap| cap > 0)
    };
    match n_jobs {
        None => CORES.min(cap().unwrap_or(usize::MAX)),
        // Threads far beyond the cores would only cost memory.
        Some(count @ 1..) => count.unsigned_abs().min(4 * *CORES),
        Some(count) => (*CORES + 1).saturating_sub(count.unsigned_abs()).max(1),
    }
}

/// Does work of at most this many steps.
pub(super) fn run_bounded<T: Send>(
    py: Python,
    n_jobs: Option<isize>,
    steps: usize,
    work: impl FnOnce(Control) -> Result<T> + Send,
) -> PyResult<T> {
    match steps {
        ..FEWEST_DETACHED_STEPS => Ok(work(Control::SERIAL)?),
        FEWEST_SHARED_STEPS..FEWEST_SUPERVISED_STEPS => {
            let threads = threads(n_jobs);
            Ok(py.detach(|| crate::run(threads, work))?)
        }
        _ => run(py, n_jobs, steps, work),
    }
}

/// Does work that usually takes about this many steps. It may take far more, as when a tree is one long chain.
pub(super) fn run<T: Send>(
    py: Python,
    n_jobs: Option<isize>,
    steps: usize,
    work: impl FnOnce(Control) -> Result<T> + Send,
) -> PyResult<T> {
    run_reporting(py, n_jobs, steps, None, work)
}

/// Like [`run`], calling `progress` now and then with the number of trees grown.
pub(super) fn run_reporting<T: Send>(
    py: Python,
    n_jobs: Option<isize>,
    steps: usize,
    progress: Option<Py<PyAny>>,
    work: impl FnOnce(Control) -> Result<T> + Send,
) -> PyResult<T> {
    if steps < FEWEST_SHARED_STEPS {
        return Ok(py.detach(|| work(Control::SERIAL))?);
    }
    let mut raised = None;
    let supervisor = |trees: usize| {
        let poll = |py: Python| {
            py.check_signals()?;
            progress.iter().try_for_each(|progress| progress.call1(py, (trees,)).map(drop))
        };
        raised = Python::try_attach(poll).and_then(PyResult::err);
        raised.is_none()
    };
    let threads = threads(n_jobs);
    let result = py.detach(|| crate::run_supervised(threads, work, supervisor));
    raised.map_or_else(|| Ok(result?), Err)
}
