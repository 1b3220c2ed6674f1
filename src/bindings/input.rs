//! Borrows NumPy arrays as matrices, and hands tables back.
#![allow(unsafe_code)]

use numpy::{
    Element, PyArray1, PyArray2, PyArrayMethods, PyReadonlyArray1, PyReadonlyArray2, PyUntypedArrayMethods,
};
use pyo3::prelude::*;

use crate::data::{Compressed, Dense, Float, Matrix};
use crate::support::error::{Result, ensure};

/// The shape, whether it is by row, and the starts, indices and values.
type SparseParts<'py, T> =
    ([usize; 2], bool, PyReadonlyArray1<'py, usize>, PyReadonlyArray1<'py, u32>, PyReadonlyArray1<'py, T>);

pub(super) enum Cells<'py, T: Element> {
    Dense(PyReadonlyArray2<'py, T>),
    Sparse(SparseParts<'py, T>),
}

/// A two-dimensional float array, or the parts of a sparse one.
pub(super) enum Input<'py> {
    F32(Cells<'py, f32>),
    F64(Cells<'py, f64>),
}

impl<'py> FromPyObject<'_, 'py> for Input<'py> {
    type Error = PyErr;

    // A derived extraction would build an exception for each form that fails, which costs more than a prediction.
    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        if let Ok(array) = object.cast::<PyArray2<f32>>() {
            Ok(Self::F32(Cells::Dense(array.try_readonly()?)))
        } else if let Ok(array) = object.cast::<PyArray2<f64>>() {
            Ok(Self::F64(Cells::Dense(array.try_readonly()?)))
        } else if let Ok(parts) = object.extract() {
            Ok(Self::F32(Cells::Sparse(parts)))
        } else {
            Ok(Self::F64(Cells::Sparse(object.extract()?)))
        }
    }
}

impl<T: Float + Element> Cells<'_, T> {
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

fn dense<'a, T: Float + Element>(array: &'a PyReadonlyArray2<T>) -> Result<Dense<'a, T>> {
    let (shape, size) = ([array.shape()[0], array.shape()[1]], size_of::<T>() as isize);
    if shape.contains(&0) {
        return Dense::new(&[], 0, shape, [0, 0]);
    }
    // NumPy leaves the stride of an axis of length one arbitrary.
    let bytes = [0, 1].map(|axis| if shape[axis] == 1 { size } else { array.strides()[axis] });
    ensure!(
        array.data().is_aligned() && bytes.iter().all(|bytes| bytes % size == 0),
        Data,
        "X is not aligned"
    );
    let strides = bytes.map(|bytes| bytes / size);
    let reach = [0, 1].map(|axis| (shape[axis] as isize - 1) * strides[axis]);
    let before = (reach[0].min(0) + reach[1].min(0)).unsigned_abs();
    let len = reach[0].unsigned_abs() + reach[1].unsigned_abs() + 1;
    // SAFETY: from an array's lowest cell to its highest is one aligned allocation, which the borrow keeps
    // alive, and any bits are a float. No safe view spans strided cells, and a copy would double the memory.
    let cells = unsafe { std::slice::from_raw_parts(array.data().sub(before), len) };
    Dense::new(cells, before, shape, strides)
}

/// Evaluates an expression with an [`Input`] as a [`Matrix`] of either float type.
macro_rules! with_matrix {
    ($input:expr, $matrix:ident => $body:expr) => {
        match &$input {
            $crate::bindings::input::Input::F32(cells) => {
                let $matrix = cells.matrix()?;
                $body
            }
            $crate::bindings::input::Input::F64(cells) => {
                let $matrix = cells.matrix()?;
                $body
            }
        }
    };
}
pub(super) use with_matrix;

pub(super) type Vector<'py, T> = Bound<'py, PyArray1<T>>;
pub(super) type Table<'py, T> = Bound<'py, PyArray2<T>>;

/// Hands rows of `width` cells to NumPy without a copy.
pub(super) fn table<T: Element>(py: Python, cells: Vec<T>, width: usize) -> Table<T> {
    let array = numpy::ndarray::Array2::from_shape_vec([cells.len() / width, width], cells);
    PyArray2::from_owned_array(py, array.expect("the cells make whole rows"))
}
