//! The sections of a model file.

use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::PyBytes;

use crate::format::container;

/// The file that holds these sections.
#[pyfunction]
pub(super) fn pack(py: Python<'_>, sections: Vec<PyBackedBytes>) -> Bound<'_, PyBytes> {
    let sections: Vec<&[u8]> = sections.iter().map(AsRef::as_ref).collect();
    PyBytes::new(py, &py.detach(|| container::pack(&sections)))
}

/// The sections of a file, once its signature, version and checksum are checked.
#[pyfunction]
pub(super) fn unpack<'py>(py: Python<'py>, data: &[u8]) -> PyResult<Vec<Bound<'py, PyBytes>>> {
    Ok(py.detach(|| container::unpack(data))?.into_iter().map(|section| PyBytes::new(py, section)).collect())
}
