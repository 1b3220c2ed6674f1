//! A fitted forest. A single tree is a forest of one.

use std::collections::HashSet;
use std::sync::OnceLock;

use numpy::{IntoPyArray, PyReadonlyArray1, PyReadonlyArray2};
use pyo3::exceptions::PyIndexError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyType};

use super::input::{Input, Table, Vector, table, with_matrix};
use super::tree::Nodes;
use super::work::{run, run_alone, run_attached, run_bounded, run_here};
use crate::data::{Float, Matrix};
use crate::ensemble::Voting;
use crate::forest::{Bag, BaggedTree, Forest, Sampler};
use crate::format::EncodedForest;
use crate::support::error::Error;
use crate::support::memory::CollectFallibly;

/// The trees, and the features that they split, once something has asked.
#[pyclass(frozen, module = "quickwood._core")]
pub(super) struct Model(pub Forest, OnceLock<HashSet<usize>>);

impl From<Forest> for Model {
    fn from(forest: Forest) -> Self {
        Self(forest, OnceLock::new())
    }
}

pub(super) fn voting(is_hard: bool) -> Voting {
    if is_hard { Voting::Hard } else { Voting::Soft }
}

impl Model {
    /// The most steps that it takes to predict a matrix. A leaf may have a value in every channel.
    pub fn steps<T: Float>(&self, matrix: &Matrix<T>) -> usize {
        let [n_rows, width] = matrix.shape();
        n_rows.saturating_mul(
            self.0.ensemble().total_depth()
                + width / 4
                + self.0.ensemble().n_trees() * self.0.shape().outputs.channels() / 4
                + self.0.shape().outputs.channels(),
        )
    }

    pub fn encode(&self, py: Python) -> PyResult<EncodedForest<'_>> {
        run(py, None, 20 * self.0.ensemble().n_nodes(), |control| EncodedForest::new(&self.0, control))
    }

    fn member(&self, index: usize) -> PyResult<BaggedTree> {
        let member = self.0.ensemble().members().get(index);
        let member = member.ok_or_else(|| PyIndexError::new_err(format!("there is no tree {index}")))?;
        Ok(BaggedTree { tree: member.tree.clone(), origin: self.0.origins()[index].clone() })
    }
}

#[pymethods]
impl Model {
    /// The model that `__reduce__` encoded.
    #[new]
    fn new(py: Python, data: &[u8]) -> PyResult<Self> {
        run(py, None, 5 * data.len(), |control| Forest::from_bytes(data, control)).map(Self::from)
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<(Bound<'py, PyType>, (Bound<'py, PyBytes>,))> {
        let encoded = self.encode(py)?;
        let data = PyBytes::new_with(py, encoded.size(), |mut rest| {
            let mut fill = |part: &[u8]| {
                rest.split_off_mut(..part.len()).expect("the size was measured").copy_from_slice(part);
                Ok(())
            };
            run_here(py, None, encoded.size(), |control| encoded.write(&mut fill, control))
        })?;
        Ok((py.get_type::<Self>(), (data,)))
    }

    /// Whether any tree splits this column.
    fn uses(&self, feature: usize) -> bool {
        self.1.get_or_init(|| self.0.ensemble().split_features()).contains(&feature)
    }

    /// Whether the model holds the weight, class or group of each training row.
    fn holds_rows(&self) -> bool {
        self.0.origins().iter().flatten().any(|origin| origin.bagging.holds_rows())
    }

    /// The same trees, without what would tell which rows they drew.
    fn without_origins(&self) -> PyResult<Self> {
        let members = self.0.trees().map(|bagged| BaggedTree { origin: None, ..bagged });
        run_attached(|| Forest::new(members.collect_fallibly())).map(Self::from)
    }

    /// The numbers of features and outputs, and of each output's classes if it has any.
    fn shape(&self) -> (usize, usize, Vec<u32>) {
        let shape = self.0.shape();
        let classes = if let crate::data::Outputs::Classes(classes) = &shape.outputs {
            classes.clone()
        } else {
            vec![]
        };
        (shape.n_features, shape.outputs.count(), classes)
    }

    /// Fails if a split names a level beyond these counts, which are by column.
    fn check_levels(&self, py: Python, counts: std::collections::BTreeMap<usize, usize>) -> PyResult<()> {
        run(py, None, self.0.ensemble().n_nodes(), |control| self.0.ensemble().check_levels(&counts, control))
    }

    /// The forest of all these models' trees, in order.
    #[staticmethod]
    fn join(models: Vec<PyRef<Self>>) -> PyResult<Self> {
        run_attached(|| Forest::join(models.iter().map(|model| &model.0))).map(Self::from)
    }

    fn __len__(&self) -> usize {
        self.0.ensemble().n_trees()
    }

    /// One tree, as a model.
    fn __getitem__(&self, index: usize) -> PyResult<Self> {
        Ok(Forest::new(vec![self.member(index)?])?.into())
    }

    /// A view of one tree's nodes.
    fn nodes(&self, index: usize) -> PyResult<Nodes> {
        Ok(Nodes(self.member(index)?.tree))
    }

    /// One tree's own seed, if it is known.
    fn seed(&self, index: usize) -> PyResult<Option<u32>> {
        Ok(self.member(index)?.origin.as_ref().map(|origin| origin.seed))
    }

    /// How often one tree drew each training row.
    fn in_bag<'py>(&self, py: Python<'py>, index: usize) -> PyResult<Vector<'py, u32>> {
        let origin = self.member(index)?.origin;
        let origin =
            origin.ok_or_else(|| Error::Model(format!("the rows of tree {index} are not known: it was pruned, added by hand, merged from other rows, \
                 grown on a Dask collection, or saved with training_data=False")))?;
        let mut bag = Bag::default();
        run_alone(py, || Sampler::new(&origin.bagging).map(|sampler| sampler.draw(origin.seed, &mut bag)))?;
        Ok(bag.counts.into_pyarray(py))
    }

    fn predict<'py>(
        &self,
        py: Python<'py>,
        x: Input,
        is_hard: bool,
        n_jobs: Option<isize>,
    ) -> PyResult<Table<'py, f64>> {
        let means = with_matrix!(x, x => run_bounded(py, n_jobs, self.steps(&x), |control| self.0.predict(x, voting(is_hard), control))?);
        Ok(table(py, means, self.0.shape().outputs.channels()))
    }

    /// Each row's class in each output, in turn, in the type that NumPy indexes by.
    fn predict_classes<'py>(
        &self,
        py: Python<'py>,
        x: Input,
        is_hard: bool,
        n_jobs: Option<isize>,
    ) -> PyResult<Vector<'py, isize>> {
        let classes = with_matrix!(x, x => run_bounded(py, n_jobs, self.steps(&x), |control| {
            let classes = self.0.predict_classes(x, voting(is_hard), control)?;
            Ok(classes.into_iter().map(|class| class as isize).collect_fallibly())
        })?);
        Ok(classes.into_pyarray(py))
    }

    fn apply<'py>(&self, py: Python<'py>, x: Input, n_jobs: Option<isize>) -> PyResult<Table<'py, u32>> {
        let leaves = with_matrix!(x, x => run_bounded(py, n_jobs, self.steps(&x), |control| self.0.ensemble().apply(x, control))?);
        Ok(table(py, leaves, self.0.ensemble().n_trees()))
    }

    fn decision_paths<'py>(
        &self,
        py: Python<'py>,
        x: Input,
        n_jobs: Option<isize>,
    ) -> PyResult<[Vector<'py, usize>; 2]> {
        let (starts, nodes) = with_matrix!(x, x => run(py, n_jobs, self.steps(&x), |control| self.0.ensemble().decision_paths(x, control))?);
        Ok([starts.into_pyarray(py), nodes.into_pyarray(py)])
    }

    fn feature_importances<'py>(&self, py: Python<'py>, n_jobs: Option<isize>) -> PyResult<Vector<'py, f64>> {
        Ok(run(py, n_jobs, 30 * self.0.ensemble().n_nodes(), |control| {
            self.0.ensemble().feature_importances(control)
        })?
        .into_pyarray(py))
    }

    /// The first tree, pruned at `alpha`.
    fn pruned(&self, py: Python, alpha: f64) -> PyResult<Self> {
        Ok(Forest::from(run_alone(py, || self.0.tree(0).pruned(alpha))?).into())
    }

    /// The first tree, pruned to a number of leaves.
    fn pruned_to(&self, py: Python, leaves: usize) -> PyResult<Self> {
        Ok(Forest::from(run_alone(py, || self.0.tree(0).pruned_to(leaves))?).into())
    }

    /// The first tree, pruned against validation rows.
    fn pruned_against(
        &self,
        py: Python,
        x: Input,
        y: PyReadonlyArray2<f64>,
        weights: PyReadonlyArray1<f64>,
    ) -> PyResult<Self> {
        let y = (y.as_slice()?, weights.as_slice()?);
        let tree = with_matrix!(x, x => run(py, Some(1), self.steps(&x), |control| self.0.tree(0).pruned_against(x, y, control))?);
        Ok(Forest::from(tree).into())
    }
}
