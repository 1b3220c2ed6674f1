//! Hands ONNX's tree operators to Python, which puts them in a graph.

use numpy::IntoPyArray;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use super::input::{Array2, array2};
use crate::ensemble::onnx::TreeOperator;

/// An operator's attributes by their names in ONNX, and its table of leaves with a column for each channel.
pub(super) type Operator<'py> = (Bound<'py, PyDict>, Option<Array2<'py, f64>>);

/// Hands over the arrays without a copy.
pub(super) fn to_python(py: Python, operator: TreeOperator, channels: usize) -> PyResult<Operator> {
    let attributes = PyDict::new(py);
    attributes.set_item("n_targets", operator.n_targets)?;
    macro_rules! set_arrays {
        ($($name:ident),+) => { $(attributes.set_item(stringify!($name), operator.$name.into_pyarray(py))?;)+ };
    }
    set_arrays!(tree_roots, nodes_featureids, nodes_modes, nodes_splits, nodes_missing_value_tracks_true);
    set_arrays!(nodes_truenodeids, nodes_trueleafs, nodes_falsenodeids, nodes_falseleafs);
    set_arrays!(leaf_targetids, leaf_weights);
    if !operator.membership_values.is_empty() {
        set_arrays!(membership_values);
    }
    Ok((attributes, operator.leaf_table.map(|table| array2(py, table, channels))))
}
