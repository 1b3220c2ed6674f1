//! Renumbers a model's levels and classes.

use std::collections::HashMap;

use pyo3::prelude::*;

use super::model::Model;
use super::work::run;
use crate::data::Outputs;
use crate::ensemble::Alignment;

/// A model that predicts the same from new codes.
///
/// `levels` has the `(old, new)` codes of each column that changes. `classes` has the new number of classes
/// of each output, and the new channel of each old one.
#[pyfunction]
pub(super) fn align(
    py: Python,
    model: &Model,
    levels: HashMap<usize, Vec<(u32, u32)>>,
    classes: Option<(Vec<u32>, Vec<u32>)>,
    n_jobs: Option<isize>,
) -> PyResult<Model> {
    let old = &model.0.shape().outputs;
    let (outputs, channels) = match classes {
        Some((counts, channels)) => (Outputs::Classes(counts), channels),
        None => (old.clone(), (0..old.channels() as u32).collect()),
    };
    let alignment = Alignment { levels, outputs, channels };
    run(py, n_jobs, 100 * model.0.ensemble().n_nodes(), |control| model.0.aligned(alignment, control))
        .map(Model::from)
}
