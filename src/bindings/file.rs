//! The sections of a model file.

use numpy::PyReadonlyArray1;
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use super::model::Model;
use super::work::{run_alone, run_here};
use crate::format::{EncodedForest, Sink, container};
use crate::support::error::Error;
use crate::support::parallel::Control;

/// Python is handed this many bytes at a time: enough that its calls cost nothing.
const CHUNK_BYTES: usize = 1 << 20;

/// A copy as Python's `bytes`. `PyBytes::new` would panic if memory were short.
pub(super) fn python_bytes<'py>(py: Python<'py>, data: &[u8]) -> PyResult<Bound<'py, PyBytes>> {
    PyBytes::new_with(py, data.len(), |bytes| {
        bytes.copy_from_slice(data);
        Ok(())
    })
}

#[derive(FromPyObject)]
pub(super) enum Section<'py> {
    Forest(Bound<'py, Model>),
    Bytes(Bound<'py, PyBytes>),
    Array(PyReadonlyArray1<'py, u8>),
}

enum Contents<'a> {
    Forest(EncodedForest<'a>),
    Bytes(&'a [u8]),
}

impl Contents<'_> {
    fn size(&self) -> usize {
        match self {
            Self::Forest(forest) => forest.size(),
            Self::Bytes(bytes) => bytes.len(),
        }
    }

    fn write(&self, sink: Sink, control: Control) -> crate::support::error::Result<()> {
        match self {
            Self::Forest(forest) => forest.write(sink, control),
            Self::Bytes(bytes) => sink(bytes),
        }
    }
}

/// Calls `write` with one chunk after another of the file that holds these sections.
#[pyfunction]
pub(super) fn write_file(py: Python, sections: Vec<Section>, write: Py<PyAny>) -> PyResult<()> {
    let mut contents = Vec::new();
    for section in &sections {
        contents.push(match section {
            Section::Bytes(bytes) => Contents::Bytes(bytes.as_bytes()),
            Section::Array(array) => Contents::Bytes(array.as_slice()?),
            Section::Forest(model) => Contents::Forest(model.get().encode(py)?),
        });
    }
    let lengths: Vec<_> = contents.iter().map(Contents::size).collect();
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
    let result = run_here(py, None, lengths.iter().sum(), |control| {
        let mut chunk = crate::support::memory::with_capacity(CHUNK_BYTES);
        let mut buffered = |mut bytes: &[u8]| {
            while let Some(part) = bytes.split_off(..CHUNK_BYTES - chunk.len()) {
                chunk.extend_from_slice(part);
                flush(&mut chunk)?;
            }
            chunk.extend_from_slice(bytes);
            Ok(())
        };
        let sections = |sink: Sink| contents.iter().try_for_each(|section| section.write(sink, control));
        container::pack(&lengths, sections, &mut buffered)?;
        flush(&mut chunk)
    });
    raised.map_or(result, Err)
}

/// The whole file that holds these sections: the inverse of [`unpack`].
#[pyfunction]
pub(super) fn pack<'py>(py: Python<'py>, sections: Vec<Section>) -> PyResult<Bound<'py, PyAny>> {
    let file = py.import("io")?.call_method0("BytesIO")?;
    write_file(py, sections, file.getattr("write")?.unbind())?;
    file.call_method0("getvalue")
}

/// The sections of a file, once its signature, version and checksum are checked.
#[pyfunction]
pub(super) fn unpack<'py>(py: Python<'py>, data: &[u8]) -> PyResult<Vec<Bound<'py, PyBytes>>> {
    let sections = run_alone(py, || container::unpack(data))?;
    sections.into_iter().map(|section| python_bytes(py, section)).collect()
}
