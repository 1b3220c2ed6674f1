//! Runs work without the GIL, on the threads that `n_jobs` asks for, while listening for Ctrl-C.
//!
//! Releasing the GIL, waking threads and supervising them each cost more than a small job does. So every caller
//! gives a rough size for its work in *steps*, of about a nanosecond each, and gets the lightest way to run it. The
//! estimate affects only speed and how soon Ctrl-C is heard, never a result.
//!
//! | Function | Releases the GIL | Uses threads | Hears Ctrl-C |
//! |---|---|---|---|
//! | [`run_attached`] | no | no | no |
//! | [`run_alone`] | yes | no | no |
//! | [`run_here`] | yes | unless small | no |
//! | [`run`], [`run_reporting`] | yes | unless small | unless small |
//! | [`run_bounded`] | unless tiny | unless small | if long |

use pyo3::prelude::*;

use super::threads::threads;
use crate::support::error::Result;
use crate::support::memory::{catch_exhaustion, cushion};
use crate::support::parallel::{self, Control, MIN_SHARED_STEPS};

/// Work of fewer steps ends before another thread could make use of the GIL.
const MIN_DETACHED_STEPS: usize = 10_000;
/// Work that cannot take more steps than this is over too soon to need interrupting.
const MIN_SUPERVISED_STEPS: usize = 30_000_000;

/// Does work that cannot take more than this many steps.
pub(super) fn run_bounded<T: Send>(
    py: Python,
    n_jobs: Option<isize>,
    steps: usize,
    work: impl FnOnce(Control) -> Result<T> + Send,
) -> PyResult<T> {
    match steps {
        ..MIN_DETACHED_STEPS => run_attached(|| work(Control::SERIAL)),
        MIN_DETACHED_STEPS..MIN_SUPERVISED_STEPS => run_here(py, n_jobs, steps, work),
        _ => run(py, n_jobs, steps, work),
    }
}

/// Does brief work without letting go of the GIL.
#[inline]
pub(super) fn run_attached<T>(work: impl FnOnce() -> Result<T>) -> PyResult<T> {
    cushion::restore();
    Ok(catch_exhaustion(work)?)
}

/// Does work on the calling thread alone.
pub(super) fn run_alone<T: Send>(py: Python, work: impl FnOnce() -> Result<T> + Send) -> PyResult<T> {
    run_here(py, None, 0, |_| work())
}

/// Starts work of about this many steps on the calling thread, which therefore does not listen for Ctrl-C.
pub(super) fn run_here<T: Send>(
    py: Python,
    n_jobs: Option<isize>,
    steps: usize,
    work: impl FnOnce(Control) -> Result<T> + Send,
) -> PyResult<T> {
    cushion::restore();
    let threads = if steps < MIN_SHARED_STEPS { 1 } else { threads(n_jobs) };
    Ok(py.detach(|| parallel::run(threads, work))?)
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
    if steps < MIN_SHARED_STEPS {
        return run_here(py, n_jobs, steps, work);
    }
    cushion::restore();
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
    let result = py.detach(|| parallel::run_supervised(threads, work, supervisor));
    raised.map_or_else(|| Ok(result?), Err)
}
