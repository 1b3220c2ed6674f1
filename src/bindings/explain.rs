//! `Explainer`: the out-of-bag figures, SHAP values, quantiles and proximities of a fitted model.

use numpy::{IntoPyArray, PyReadonlyArray1, PyReadonlyArray2};
use pyo3::prelude::*;

use super::input::{Array1, Array2, Input, TargetArrays, array2, with_matrix};
use super::model::{Model, voting};
use super::work::{run, run_attached};
use crate::ensemble::{Ensemble, Neighbours, Voting};
use crate::forest::{Importance, LeafTargets};
use crate::support::memory::copied;

/// The questions that can be asked of a model, beyond its predictions.
#[pyclass(frozen, module = "quickwood._core")]
pub(super) struct Explainer {
    model: Py<Model>,
    voting: Voting,
    n_jobs: Option<isize>,
}

/// The fields of a [`LeafTargets`], as attributes of a Python object.
#[derive(FromPyObject)]
struct LeafTargetArrays<'py> {
    values: PyReadonlyArray1<'py, f64>,
    starts: PyReadonlyArray1<'py, u32>,
    entries: PyReadonlyArray2<'py, u32>,
}

impl LeafTargetArrays<'_> {
    fn borrow(&self) -> PyResult<LeafTargets<'_>> {
        Ok(LeafTargets {
            values: self.values.as_slice()?.into(),
            starts: self.starts.as_slice()?.into(),
            entries: self.entries.as_slice()?.as_chunks().0.into(),
        })
    }
}

/// The `values`, `starts` and `entries` of a [`LeafTargets`].
type LeafTargetFields<'py> = (Array1<'py, f64>, Array1<'py, u32>, Array2<'py, u32>);
/// The `rows`, `starts` and `leaves` of a [`HeldOut`](crate::forest::HeldOut).
type HeldOutFields<'py> = [Array1<'py, u32>; 3];

#[pymethods]
impl Explainer {
    #[new]
    fn new(model: Py<Model>, is_hard: bool, n_jobs: Option<isize>) -> Self {
        Self { model, voting: voting(is_hard), n_jobs }
    }

    /// The out-of-bag predictions for the training rows, and their error after each tree.
    fn assess<'py>(
        &self,
        py: Python<'py>,
        x: Input,
        y: TargetArrays,
        weights: Option<PyReadonlyArray1<f64>>,
    ) -> PyResult<(Array2<'py, f64>, Array1<'py, f64>)> {
        let model = self.model.get();
        let targets = y.targets()?;
        let weights = weights.as_ref().map(|weights| weights.as_slice()).transpose()?;
        let assessment = with_matrix!(x, x => run(py, self.n_jobs, model.prediction_steps(&x), |control| {
            model.forest()?.assess(x, &targets, weights, self.voting, control)
        })?);
        Ok((array2(py, assessment.means, targets.outputs().channels()), assessment.curve.into_pyarray(py)))
    }

    /// The rows' weights, with those of their classes, when the first tree was grown.
    fn training_weights<'py>(&self, py: Python<'py>) -> PyResult<Option<Array1<'py, f64>>> {
        let origin = self.model.get().origins().first().and_then(Option::as_ref);
        let weights = origin.and_then(|origin| origin.bagging.weights.as_deref());
        Ok(run_attached(|| Ok(weights.map(copied)))?.map(|weights| weights.into_pyarray(py)))
    }

    /// Each feature's out-of-bag importance, and the standard error of that.
    fn importances<'py>(
        &self,
        py: Python<'py>,
        x: Input,
        y: TargetArrays,
        by_impurity: bool,
    ) -> PyResult<[Array1<'py, f64>; 2]> {
        let model = self.model.get();
        let targets = y.targets()?;
        let kind = if by_impurity { Importance::Impurity } else { Importance::Permutation };
        let importances = with_matrix!(x, x => {
            let steps = model.prediction_steps(&x).saturating_mul(5);
            run(py, self.n_jobs, steps, |control| model.forest()?.oob_importances(x, &targets, kind, control))?
        });
        Ok([importances.means.into_pyarray(py), importances.std_errors.into_pyarray(py)])
    }

    /// The mean raw score of each channel, from which SHAP values are measured.
    fn expected_values<'py>(&self, py: Python<'py>) -> PyResult<Array1<'py, f64>> {
        let steps = self.model.get().node_steps(10);
        Ok(run(py, self.n_jobs, steps, |control| self.ensemble().expected_values(control))?.into_pyarray(py))
    }

    /// A row for each row and feature, with a column for each channel.
    fn shap_values<'py>(&self, py: Python<'py>, x: Input) -> PyResult<Array2<'py, f64>> {
        let ensemble = self.ensemble();
        let values = with_matrix!(x, x => {
            let steps = self.model.get().node_steps(50 + 5 * x.shape()[0]);
            run(py, self.n_jobs, steps, |control| ensemble.shap_values(x, control))?
        });
        Ok(array2(py, values, ensemble.shape().outputs.channels()))
    }

    /// Tabulates the training targets by leaf.
    fn leaf_targets<'py>(
        &self,
        py: Python<'py>,
        x: Input,
        y: TargetArrays,
    ) -> PyResult<(LeafTargetFields<'py>, HeldOutFields<'py>)> {
        let model = self.model.get();
        let targets = y.targets()?;
        let (tables, held_out) = with_matrix!(x, x => {
            let steps = model.prediction_steps(&x).saturating_mul(2);
            run(py, self.n_jobs, steps, |control| LeafTargets::new(model.forest()?, x, &targets, control))?
        });
        let values = tables.values.into_owned().into_pyarray(py);
        let starts = tables.starts.into_owned().into_pyarray(py);
        let entries = array2(py, tables.entries.into_owned().into_flattened(), 2);
        let held_out = [held_out.rows, held_out.starts, held_out.leaves].map(|field| field.into_pyarray(py));
        Ok(((values, starts, entries), held_out))
    }

    /// The quantiles of each row of `x`, with a column for each of `levels`.
    fn quantiles<'py>(
        &self,
        py: Python<'py>,
        tables: LeafTargetArrays,
        x: Input,
        levels: Vec<f64>,
    ) -> PyResult<Array2<'py, f64>> {
        let model = self.model.get();
        let tables = tables.borrow()?;
        let quantiles = with_matrix!(x, x => {
            let steps = model.prediction_steps(&x).saturating_mul(2 + levels.len());
            run(py, self.n_jobs, steps, |control| tables.quantiles(model.forest()?, x, &levels, control))?
        });
        Ok(array2(py, quantiles, levels.len()))
    }

    /// The quantiles of held-out rows, whose leaves are already known.
    fn quantiles_of<'py>(
        &self,
        py: Python<'py>,
        tables: LeafTargetArrays,
        starts: PyReadonlyArray1<u32>,
        leaves: PyReadonlyArray1<u32>,
        levels: Vec<f64>,
    ) -> PyResult<Array2<'py, f64>> {
        let tables = tables.borrow()?;
        let starts = starts.as_slice()?;
        let leaves = leaves.as_slice()?;
        let quantiles = run(py, self.n_jobs, 50 * leaves.len(), |control| {
            tables.quantiles_of(starts, leaves, &levels, control)
        })?;
        Ok(array2(py, quantiles, levels.len()))
    }

    /// For each row of `x` in turn, its proximity to each row of `y`.
    fn proximity<'py>(&self, py: Python<'py>, x: Input, y: Input) -> PyResult<Array1<'py, f64>> {
        let neighbours = self.index_rows(py, y)?;
        let proximities = with_matrix!(x, x => {
            let steps = self.comparison_steps(x.shape()[0], &neighbours);
            run(py, self.n_jobs, steps, |control| neighbours.all(x, control))?
        });
        Ok(proximities.into_pyarray(py))
    }

    /// For each row of `x`, the `k` nearest rows of `y` and their proximities.
    fn nearest<'py>(
        &self,
        py: Python<'py>,
        x: Input,
        y: Input,
        k: usize,
    ) -> PyResult<(Array2<'py, u32>, Array2<'py, f64>)> {
        let neighbours = self.index_rows(py, y)?;
        let (rows, proximities) = with_matrix!(x, x => {
            let steps = self.comparison_steps(x.shape()[0], &neighbours);
            run(py, self.n_jobs, steps, |control| neighbours.nearest(x, k, control))?
        });
        Ok((array2(py, rows, k), array2(py, proximities, k)))
    }
}

impl Explainer {
    fn ensemble(&self) -> &Ensemble {
        self.model.get().ensemble_with(self.voting)
    }

    fn index_rows(&self, py: Python, rows: Input) -> PyResult<Neighbours<'_>> {
        let model = self.model.get();
        with_matrix!(rows, rows => {
            let steps = model.prediction_steps(&rows).saturating_add(model.node_steps(1));
            run(py, self.n_jobs, steps, |control| Neighbours::new(model.ensemble(), rows, control))
        })
    }

    /// In each tree, a query walks to its leaf, and at worst meets every indexed row there.
    fn comparison_steps(&self, n_queries: usize, neighbours: &Neighbours) -> usize {
        let n_trees = self.model.get().ensemble().n_trees();
        n_queries.saturating_mul(20 + neighbours.n_rows()).saturating_mul(n_trees)
    }
}
