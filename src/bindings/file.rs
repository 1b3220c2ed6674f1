//! Writes and reads the sections of a model file, and checks its description.

use numpy::PyReadonlyArray1;
use pyo3::prelude::*;
use pyo3::types::PyBytes;
use serde::de::IgnoredAny;

use super::model::{Model, voting};
use super::work::{run_alone, run_here};
use crate::format::Sink;
use crate::format::container::{EncodedFile, OpenedFile, Section};
use crate::format::description::Description;
use crate::support::error::{Error, Result};
use crate::support::memory::with_capacity;
use crate::support::parallel::Control;

/// Python is handed this many bytes at a time: enough that its calls cost nothing, and little to hold in memory.
const CHUNK_BYTES: usize = 1 << 20;

/// A copy as Python's `bytes`. `PyBytes::new` would panic if memory were short.
pub(super) fn python_bytes<'py>(py: Python<'py>, data: &[u8]) -> PyResult<Bound<'py, PyBytes>> {
    PyBytes::new_with(py, data.len(), |bytes| {
        bytes.copy_from_slice(data);
        Ok(())
    })
}

/// The `size` bytes that `write` gives its sink, written straight into Python's `bytes`.
pub(super) fn gather_bytes<'py>(
    py: Python<'py>,
    size: usize,
    write: impl FnOnce(Sink, Control) -> Result<()> + Send,
) -> PyResult<Bound<'py, PyBytes>> {
    PyBytes::new_with(py, size, |mut rest| {
        let mut fill = |part: &[u8]| {
            rest.split_off_mut(..part.len()).expect("the size was measured").copy_from_slice(part);
            Ok(())
        };
        run_here(py, None, size, |control| write(&mut fill, control))
    })
}

/// A section as Python gives it.
#[derive(FromPyObject)]
pub(super) enum PythonSection<'py> {
    Trees(Bound<'py, Model>),
    Bytes(Bound<'py, PyBytes>),
    Array(PyReadonlyArray1<'py, u8>),
}

fn encode_file<'a>(py: Python, sections: &'a [PythonSection], votes_hard: bool) -> PyResult<EncodedFile<'a>> {
    let encode = |section: &'a PythonSection| {
        Ok(match section {
            PythonSection::Bytes(bytes) => Section::Bytes(bytes.as_bytes()),
            PythonSection::Array(array) => Section::Bytes(array.as_slice()?),
            PythonSection::Trees(model) => Section::Ensemble(model.get().encode(py, voting(votes_hard))?),
        })
    };
    Ok(EncodedFile::new(sections.iter().map(encode).collect::<PyResult<_>>()?))
}

/// Calls `write` with one chunk after another of the file that holds these sections.
#[pyfunction]
#[pyo3(signature = (sections, write, *, votes_hard = false))]
pub(super) fn write_file(
    py: Python,
    sections: Vec<PythonSection>,
    write: Py<PyAny>,
    votes_hard: bool,
) -> PyResult<()> {
    let file = encode_file(py, &sections, votes_hard)?;
    // An exception from Python stops the work as `Cancelled`, and is then raised in its place.
    let mut raised = None;
    let mut flush = |chunk: &mut Vec<u8>| {
        let written = Python::attach(|py| {
            py.check_signals()?;
            write.call1(py, (python_bytes(py, chunk)?,)).map(drop)
        });
        chunk.clear();
        raised = written.err();
        if raised.is_some() { Err(Error::Cancelled) } else { Ok(()) }
    };
    let result = run_here(py, None, file.size(), |control| {
        let mut chunk = with_capacity(CHUNK_BYTES);
        let mut buffered = |mut bytes: &[u8]| {
            while let Some(part) = bytes.split_off(..CHUNK_BYTES - chunk.len()) {
                chunk.extend_from_slice(part);
                flush(&mut chunk)?;
            }
            chunk.extend_from_slice(bytes);
            Ok(())
        };
        file.write(&mut buffered, control)?;
        flush(&mut chunk)
    });
    raised.map_or(result, Err)
}

/// The format's version and the sections of a file, once its signature and checksum are checked.
#[pyfunction]
pub(super) fn read_file<'py>(py: Python<'py>, data: &[u8]) -> PyResult<(u32, Vec<Bound<'py, PyBytes>>)> {
    let file = run_alone(py, || OpenedFile::from_bytes(data))?;
    let sections = file.sections.into_iter().map(|section| python_bytes(py, section));
    Ok((file.version, sections.collect::<PyResult<_>>()?))
}

/// Raises ValueError unless this JSON is a description in the current format.
#[pyfunction]
pub(super) fn check_description(py: Python, json: &[u8]) -> PyResult<()> {
    run_alone(py, || Description::<IgnoredAny>::from_json(json).map(drop))
}
