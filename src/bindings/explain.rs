//! Out-of-bag figures, SHAP values, quantiles and proximities of a fitted model.

use numpy::{IntoPyArray, PyReadonlyArray1, PyReadonlyArray2};
use pyo3::prelude::*;

use super::input::{Input, Table, Vector, table, with_matrix};
use super::model::{Model, voting};
use super::training::Outcomes;
use super::work::{run, run_attached};
use crate::ensemble::Neighbours;
use crate::forest::{Importance, LeafTargets};
use crate::support::memory::copied;

/// The questions that can be asked of a model, beyond its predictions.
#[pyclass(frozen, module = "quickwood._core")]
pub(super) struct Explainer {
    model: Py<Model>,
    is_hard: bool,
    n_jobs: Option<isize>,
}

/// The fields of a [`LeafTargets`].
#[derive(FromPyObject)]
struct Tables<'py> {
    values: PyReadonlyArray1<'py, f64>,
    starts: PyReadonlyArray1<'py, u32>,
    entries: PyReadonlyArray2<'py, u32>,
}

impl Tables<'_> {
    fn borrow(&self) -> PyResult<LeafTargets<'_>> {
        Ok(LeafTargets {
            values: self.values.as_slice()?.into(),
            starts: self.starts.as_slice()?.into(),
            entries: self.entries.as_slice()?.as_chunks().0.into(),
        })
    }
}

/// The fields of a [`LeafTargets`], and those of its held-out rows.
type Tabulated<'py> = ((Vector<'py, f64>, Vector<'py, u32>, Table<'py, u32>), [Vector<'py, u32>; 3]);

#[pymethods]
impl Explainer {
    #[new]
    fn new(model: Py<Model>, is_hard: bool, n_jobs: Option<isize>) -> Self {
        Self { model, is_hard, n_jobs }
    }

    /// The out-of-bag predictions for the training rows, and their error after each tree.
    fn assess<'py>(
        &self,
        py: Python<'py>,
        x: Input,
        y: Outcomes,
        weights: Option<PyReadonlyArray1<f64>>,
    ) -> PyResult<(Table<'py, f64>, Vector<'py, f64>)> {
        let (model, targets) = (self.model.get(), y.targets()?);
        let weights = weights.as_ref().map(|weights| weights.as_slice()).transpose()?;
        let found = with_matrix!(x, x => run(py, self.n_jobs, model.steps(&x), |control| {
            model.0.assess((x, &targets), weights, voting(self.is_hard), control)
        })?);
        Ok((table(py, found.means, targets.outputs().channels()), found.curve.into_pyarray(py)))
    }

    /// The rows' weights, with those of their classes, when the first tree was grown.
    fn training_weights<'py>(&self, py: Python<'py>) -> PyResult<Option<Vector<'py, f64>>> {
        let origin = self.model.get().0.origins()[0].as_ref();
        let weights = origin.and_then(|origin| origin.bagging.weights.as_deref());
        Ok(run_attached(|| Ok(weights.map(copied)))?.map(|weights| weights.into_pyarray(py)))
    }

    /// The means and their standard errors.
    fn importances<'py>(
        &self,
        py: Python<'py>,
        x: Input,
        y: Outcomes,
        by_impurity: bool,
    ) -> PyResult<[Vector<'py, f64>; 2]> {
        let (model, targets) = (self.model.get(), y.targets()?);
        let kind = if by_impurity { Importance::Impurity } else { Importance::Permutation };
        let found = with_matrix!(x, x => run(py, self.n_jobs, model.steps(&x).saturating_mul(5), |control| {
            model.0.oob_importances((x, &targets), kind, control)
        })?);
        Ok([found.means.into_pyarray(py), found.std_errors.into_pyarray(py)])
    }

    fn expected_values<'py>(&self, py: Python<'py>) -> PyResult<Vector<'py, f64>> {
        let ensemble = self.model.get().0.ensemble().with_voting(voting(self.is_hard));
        let work = |control: crate::support::parallel::Control| ensemble.expected_values(control);
        Ok(run(py, self.n_jobs, 10 * ensemble.n_nodes(), work)?.into_pyarray(py))
    }

    /// A row for each row and feature, with a column for each channel.
    fn shap_values<'py>(&self, py: Python<'py>, x: Input) -> PyResult<Table<'py, f64>> {
        let ensemble = self.model.get().0.ensemble().with_voting(voting(self.is_hard));
        let values = with_matrix!(x, x => {
            let steps = ensemble.n_nodes().saturating_mul(50 + 5 * x.shape()[0]);
            run(py, self.n_jobs, steps, |control| ensemble.shap_values(x, control))?
        });
        Ok(table(py, values, ensemble.shape().outputs.channels()))
    }

    /// Tabulates the training targets by leaf.
    fn leaf_targets<'py>(&self, py: Python<'py>, x: Input, y: Outcomes) -> PyResult<Tabulated<'py>> {
        let (model, targets) = (self.model.get(), y.targets()?);
        let (found, held) = with_matrix!(x, x => run(py, self.n_jobs, model.steps(&x).saturating_mul(2), |control| {
            LeafTargets::new(&model.0, (x, &targets), control)
        })?);
        let (values, starts) = (found.values.into_owned(), found.starts.into_owned());
        let entries = table(py, found.entries.into_owned().into_flattened(), 2);
        let held = [held.rows, held.starts, held.leaves].map(|part| part.into_pyarray(py));
        Ok(((values.into_pyarray(py), starts.into_pyarray(py), entries), held))
    }

    fn quantiles<'py>(
        &self,
        py: Python<'py>,
        tables: Tables,
        x: Input,
        levels: Vec<f64>,
    ) -> PyResult<Table<'py, f64>> {
        let (model, tables) = (self.model.get(), tables.borrow()?);
        let found = with_matrix!(x, x => run(py, self.n_jobs, model.steps(&x).saturating_mul(2 + levels.len()), |control| {
            tables.quantiles(&model.0, x, &levels, control)
        })?);
        Ok(table(py, found, levels.len()))
    }

    /// The quantiles of held-out rows.
    fn quantiles_of<'py>(
        &self,
        py: Python<'py>,
        tables: Tables,
        starts: PyReadonlyArray1<u32>,
        leaves: PyReadonlyArray1<u32>,
        levels: Vec<f64>,
    ) -> PyResult<Table<'py, f64>> {
        let (tables, starts, leaves) = (tables.borrow()?, starts.as_slice()?, leaves.as_slice()?);
        let found = run(py, self.n_jobs, 50 * leaves.len(), |control| {
            tables.quantiles_of(starts, leaves, &levels, control)
        })?;
        Ok(table(py, found, levels.len()))
    }

    /// The proximity of each row of `x` to each of `y`.
    fn proximity<'py>(&self, py: Python<'py>, x: Input, y: Input) -> PyResult<Vector<'py, f64>> {
        let (neighbours, n_rows) = self.index(py, &y)?;
        let shares = with_matrix!(x, x => {
            run(py, self.n_jobs, self.pair_steps(x.shape()[0], n_rows), |control| neighbours.all(x, control))?
        });
        Ok(shares.into_pyarray(py))
    }

    /// For each row of `x`, the `k` nearest rows of `y` and their proximities.
    fn nearest<'py>(
        &self,
        py: Python<'py>,
        x: Input,
        y: Input,
        k: usize,
    ) -> PyResult<(Table<'py, u32>, Table<'py, f64>)> {
        let (neighbours, n_rows) = self.index(py, &y)?;
        let (rows, shares) = with_matrix!(x, x => {
            run(py, self.n_jobs, self.pair_steps(x.shape()[0], n_rows), |control| neighbours.nearest(x, k, control))?
        });
        Ok((table(py, rows, k), table(py, shares, k)))
    }
}

impl Explainer {
    /// The rows of `y` by leaf, and their number.
    fn index(&self, py: Python, y: &Input) -> PyResult<(Neighbours<'_>, usize)> {
        let model = self.model.get();
        with_matrix!(*y, y => {
            let steps = model.steps(&y).saturating_add(model.0.ensemble().n_nodes());
            Ok((run(py, self.n_jobs, steps, |control| Neighbours::new(model.0.ensemble(), y, control))?, y.shape()[0]))
        })
    }

    fn pair_steps(&self, x_rows: usize, y_rows: usize) -> usize {
        x_rows.saturating_mul(y_rows + 20).saturating_mul(self.model.get().0.ensemble().n_trees())
    }
}
