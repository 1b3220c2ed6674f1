//! Borrows NumPy arrays as matrices and targets, and hands results back as arrays.
#![allow(unsafe_code)]

use numpy::{
    Element, PyArray1, PyArray2, PyArrayMethods, PyReadonlyArray1, PyReadonlyArray2, PyUntypedArrayMethods,
};
use pyo3::prelude::*;

use super::work::run_attached;
use crate::data::{Compressed, Dense, Float, Matrix, Targets};
use crate::support::error::{Result, ensure};
use crate::support::memory::CollectFallibly;

/// A sparse matrix: its shape, whether it is CSR rather than CSC, and SciPy's `indptr`, `indices` and `data`.
type SparseParts<'py, T> =
    ([usize; 2], bool, PyReadonlyArray1<'py, usize>, PyReadonlyArray1<'py, u32>, PyReadonlyArray1<'py, T>);

/// The arrays that hold a matrix of one float type.
pub(super) enum MatrixArrays<'py, T: Element> {
    Dense(PyReadonlyArray2<'py, T>),
    Sparse(SparseParts<'py, T>),
}

/// A two-dimensional float array, or the parts of a sparse one.
pub(super) enum Input<'py> {
    F32(MatrixArrays<'py, f32>),
    F64(MatrixArrays<'py, f64>),
}

impl<'py> FromPyObject<'_, 'py> for Input<'py> {
    type Error = PyErr;

    // A derived extraction would build an exception for each form that fails, which costs more than a prediction.
    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        if let Ok(array) = object.cast::<PyArray2<f32>>() {
            Ok(Self::F32(MatrixArrays::Dense(array.try_readonly()?)))
        } else if let Ok(array) = object.cast::<PyArray2<f64>>() {
            Ok(Self::F64(MatrixArrays::Dense(array.try_readonly()?)))
        } else if let Ok(parts) = object.extract() {
            Ok(Self::F32(MatrixArrays::Sparse(parts)))
        } else {
            Ok(Self::F64(MatrixArrays::Sparse(object.extract()?)))
        }
    }
}

impl<T: Float + Element> MatrixArrays<'_, T> {
    pub fn matrix(&self) -> PyResult<Matrix<'_, T>> {
        Ok(match self {
            Self::Dense(array) => Matrix::Dense(dense(array)?),
            Self::Sparse((shape, by_row, starts, indices, values)) => Matrix::Sparse(Compressed::new(
                *shape,
                *by_row,
                starts.as_slice()?,
                indices.as_slice()?,
                values.as_slice()?,
            )?),
        })
    }
}

/// A view of an array with any strides, which may be negative.
fn dense<'a, T: Float + Element>(array: &'a PyReadonlyArray2<T>) -> Result<Dense<'a, T>> {
    let shape = [array.shape()[0], array.shape()[1]];
    if shape.contains(&0) {
        return Dense::new(&[], 0, shape, [0, 0]);
    }
    let cell_bytes = size_of::<T>() as isize;
    // NumPy leaves the stride of an axis of length one arbitrary.
    let byte_strides = [0, 1].map(|axis| if shape[axis] == 1 { cell_bytes } else { array.strides()[axis] });
    ensure!(
        array.data().is_aligned() && byte_strides.iter().all(|bytes| bytes % cell_bytes == 0),
        Data,
        "X is not aligned"
    );
    let strides = byte_strides.map(|bytes| bytes / cell_bytes);
    // The distance, in cells, from the first index of each axis to the last.
    let extents = [0, 1].map(|axis| (shape[axis] as isize - 1) * strides[axis]);
    // With negative strides, this many cells lie before the cell (0, 0) in memory.
    let before = (extents[0].min(0) + extents[1].min(0)).unsigned_abs();
    let len = extents[0].unsigned_abs() + extents[1].unsigned_abs() + 1;
    // SAFETY: from an array's lowest cell to its highest is one aligned allocation, which the borrow keeps
    // alive, and any bits are a float. No safe view spans strided cells, and a copy would double the memory.
    let cells = unsafe { std::slice::from_raw_parts(array.data().sub(before), len) };
    Dense::new(cells, before, shape, strides)
}

/// Evaluates an expression with an [`Input`] as a [`Matrix`] of either float type.
macro_rules! with_matrix {
    ($input:expr, $matrix:ident => $body:expr) => {
        match &$input {
            $crate::bindings::input::Input::F32(arrays) => {
                let $matrix = arrays.matrix()?;
                $body
            }
            $crate::bindings::input::Input::F64(arrays) => {
                let $matrix = arrays.matrix()?;
                $body
            }
        }
    };
}
pub(super) use with_matrix;

/// The targets: numbers, or class codes with the number of classes of each output.
#[derive(FromPyObject)]
pub(super) enum TargetArrays<'py> {
    Numbers(PyReadonlyArray2<'py, f64>),
    Classes(PyReadonlyArray2<'py, u32>, Vec<u32>),
}

impl TargetArrays<'_> {
    pub fn targets(&self) -> PyResult<Targets> {
        match self {
            Self::Numbers(array) => {
                let values = array.as_slice()?;
                run_attached(|| Targets::numbers(values, array.shape()[1]))
            }
            Self::Classes(array, counts) => {
                let labels = array.as_slice()?;
                run_attached(|| Targets::classes(labels, counts))
            }
        }
    }
}

/// A copy of an array, which other Python threads cannot change.
pub(super) fn owned<T: Element + Copy>(array: &PyReadonlyArray1<T>) -> PyResult<Vec<T>> {
    run_attached(|| Ok(array.as_array().iter().copied().collect_fallibly()))
}

/// A one-dimensional NumPy array.
pub(super) type Array1<'py, T> = Bound<'py, PyArray1<T>>;
/// A two-dimensional NumPy array.
pub(super) type Array2<'py, T> = Bound<'py, PyArray2<T>>;

/// Hands rows of `width` cells to NumPy without a copy.
pub(super) fn array2<T: Element>(py: Python, cells: Vec<T>, width: usize) -> Array2<T> {
    let array = numpy::ndarray::Array2::from_shape_vec([cells.len() / width, width], cells);
    PyArray2::from_owned_array(py, array.expect("the cells make whole rows"))
}
