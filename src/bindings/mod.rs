//! The Python module `quickwood._core`: the only code that names pyo3 or numpy.

mod boosting;
mod classic;
mod explain;
mod file;
mod input;
mod model;
mod onnx;
mod threads;
mod training;
mod tree;
mod work;

use pyo3::exceptions::{PyKeyboardInterrupt, PyMemoryError, PyValueError};
use pyo3::prelude::*;

use crate::support::error::Error;

impl From<Error> for PyErr {
    fn from(error: Error) -> Self {
        match error {
            Error::Parameter { name, problem } => {
                PyValueError::new_err(format!("{} {problem}", python_name(name)))
            }
            Error::Data(message) | Error::Model(message) | Error::File(message) => {
                PyValueError::new_err(message)
            }
            Error::OutOfMemory(message) => PyMemoryError::new_err(message),
            Error::Cancelled => PyKeyboardInterrupt::new_err(()),
        }
    }
}

/// The Python parameter that sets one of the crate's options.
fn python_name(option: &str) -> &str {
    match option {
        "n_trees" => "n_estimators",
        "monotonic" => "monotonic_cst",
        "interactions" => "interaction_cst",
        "patience" => "n_iter_no_change",
        "tolerance" => "tol",
        "folds" => "cv",
        "k" => "top_k",
        "levels" => "quantiles",
        same => same,
    }
}

#[pymodule]
fn _core(module: &Bound<PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add("MAX_FREE_LEVELS", crate::data::MAX_FREE_LEVELS)?;
    module.add("FORMAT_VERSION", crate::format::FORMAT_VERSION)?;
    module.add("cpu", crate::support::cpu::Cpu::default().name())?;
    module.add_function(wrap_pyfunction!(model::align, module)?)?;
    module.add_class::<boosting::Booster>()?;
    module.add_function(wrap_pyfunction!(boosting::hold_out, module)?)?;
    module.add_function(wrap_pyfunction!(boosting::has_stalled, module)?)?;
    module.add_class::<classic::Multiway>()?;
    module.add_class::<explain::Explainer>()?;
    module.add_class::<model::Model>()?;
    module.add_class::<training::Training>()?;
    module.add_class::<tree::Nodes>()?;
    module.add_function(wrap_pyfunction!(file::write_file, module)?)?;
    module.add_function(wrap_pyfunction!(file::read_file, module)?)?;
    module.add_function(wrap_pyfunction!(file::check_description, module)?)?;
    module.add_function(wrap_pyfunction!(threads::threads, module)?)?;
    module.add_function(wrap_pyfunction!(threads::limit_threads, module)?)?;
    module.add_function(wrap_pyfunction!(threads::unpin_workers, module)?)?;
    Ok(())
}
