//! What Python can ask of a [`Model`].

use std::collections::{BTreeMap, HashMap};

use numpy::{IntoPyArray, PyReadonlyArray1, PyReadonlyArray2, PyUntypedArrayMethods};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyType};

use super::{Model, scores, voting};
use crate::bindings::file::gather_bytes;
use crate::bindings::input::{Array1, Array2, Input, array2, with_matrix};
use crate::bindings::onnx;
use crate::bindings::tree::Nodes;
use crate::bindings::work::{run, run_alone, run_attached, run_bounded};
use crate::data::Outputs;
use crate::ensemble::Link;
use crate::forest::{Bag, BaggedTree, Forest, Sampler};
use crate::format::rounds::{has_rounds, score_channels};
use crate::format::{DecodedEnsemble, check_levels};
use crate::support::error::{Error, Result};
use crate::support::memory::CollectFallibly;
use crate::tree::LeafKind;

#[pymethods]
impl Model {
    /// The model that `__reduce__` encoded. Pickles name this constructor, so it must keep reading old encodings.
    #[new]
    fn new(py: Python, data: &[u8]) -> PyResult<Self> {
        run(py, None, 5 * data.len(), |control| {
            let decoded = DecodedEnsemble::from_bytes(data, control)?;
            Ok(if decoded.origins.is_some() {
                decoded.into_forest()?.into()
            } else {
                decoded.ensemble.into()
            })
        })
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<(Bound<'py, PyType>, (Bound<'py, PyBytes>,))> {
        let encoded = self.encode(py, self.ensemble().head().voting)?;
        let data = gather_bytes(py, encoded.size(), |sink, control| encoded.write(sink, control))?;
        Ok((py.get_type::<Self>(), (data,)))
    }

    /// The number of trees.
    fn __len__(&self) -> usize {
        self.ensemble().n_trees()
    }

    /// One tree, as a model.
    fn __getitem__(&self, index: usize) -> PyResult<Self> {
        Ok(Forest::new(vec![self.bagged_tree(index)?])?.into())
    }

    /// A view of one tree's nodes.
    fn nodes(&self, index: usize) -> PyResult<Nodes> {
        Ok(Nodes::from(self.bagged_tree(index)?.tree))
    }

    /// The number of nodes in all the trees.
    fn n_nodes(&self) -> usize {
        self.ensemble().n_nodes()
    }

    /// The number of features, the number of outputs, and each output's number of classes if it has any.
    fn shape(&self) -> (usize, usize, Vec<u32>) {
        let shape = self.ensemble().shape();
        let class_counts = match &shape.outputs {
            Outputs::Classes(counts) => counts.clone(),
            Outputs::Numbers(_) => Vec::new(),
        };
        (shape.n_features, shape.outputs.count(), class_counts)
    }

    /// The bias, the divisor and the name of the link in `prediction = link(bias + sum / divisor)`.
    fn head(&self) -> (Vec<f64>, f64, &'static str) {
        let head = self.ensemble().head();
        let link = match head.link {
            Link::Identity => "identity",
            Link::Exp => "exp",
            Link::Softmax => "softmax",
        };
        (head.bias.clone(), head.divisor, link)
    }

    /// Whether any tree splits this column.
    fn uses(&self, feature: usize) -> bool {
        self.split_features.get_or_init(|| self.ensemble().split_features()).contains(&feature)
    }

    /// Whether any leaf holds more than one class of an output, so that hard and soft voting can differ.
    fn has_impure_leaves(&self) -> bool {
        self.ensemble().members().iter().any(|member| member.tree.has_impure_leaves())
    }

    /// Fails if a split names a level beyond these counts, which are by column.
    fn check_levels(&self, py: Python, counts: BTreeMap<usize, usize>) -> PyResult<()> {
        run(py, None, self.node_steps(1), |control| check_levels(self.ensemble(), &counts, control))
    }

    /// Whether the model is a tree or a mean of trees, and not some other ensemble.
    fn is_forest(&self) -> bool {
        self.as_forest().is_some()
    }

    /// Whether the model holds the weight, class or group of each training row.
    fn holds_rows(&self) -> bool {
        self.origins().iter().flatten().any(|origin| origin.bagging.holds_rows())
    }

    /// The same trees, without what would tell which rows they drew.
    fn without_origins(&self) -> PyResult<Self> {
        let Some(forest) = self.as_forest() else { return Ok(self.ensemble().clone().into()) };
        let trees = forest.trees().map(|bagged| BaggedTree { origin: None, ..bagged });
        run_attached(|| Forest::new(trees.collect_fallibly())).map(Self::from)
    }

    /// The forest of all these forests' trees, in order.
    #[staticmethod]
    fn join(models: Vec<PyRef<Self>>) -> PyResult<Self> {
        let forests = models.iter().map(|model| model.forest()).collect::<Result<Vec<_>>>()?;
        run_attached(|| Forest::join(forests)).map(Self::from)
    }

    /// One tree's own seed, if it is known.
    fn seed(&self, index: usize) -> PyResult<Option<u32>> {
        Ok(self.bagged_tree(index)?.origin.map(|origin| origin.seed))
    }

    /// How often one tree drew each training row.
    fn in_bag<'py>(&self, py: Python<'py>, index: usize) -> PyResult<Array1<'py, u32>> {
        let origin = self.bagged_tree(index)?.origin.ok_or_else(|| {
            Error::Model(format!(
                "the rows of tree {index} are not known: it was pruned, added by hand, merged from other rows, \
                 grown on a Dask collection, or saved with training_data=False"
            ))
        })?;
        let mut bag = Bag::default();
        run_alone(py, || Sampler::new(&origin.bagging).map(|sampler| sampler.draw(origin.seed, &mut bag)))?;
        Ok(bag.counts.into_pyarray(py))
    }

    /// The predicted numbers or class probabilities, with a column for each channel.
    fn predict<'py>(
        &self,
        py: Python<'py>,
        x: Input,
        is_hard: bool,
        n_jobs: Option<isize>,
    ) -> PyResult<Array2<'py, f64>> {
        let ensemble = self.ensemble_with(voting(is_hard));
        let predictions = with_matrix!(x, x => {
            run_bounded(py, n_jobs, self.prediction_steps(&x), |control| ensemble.predict(x, control))?
        });
        Ok(array2(py, predictions, ensemble.shape().outputs.channels()))
    }

    /// For each row in turn, its class in each output, in the integer type that NumPy indexes by.
    fn predict_classes<'py>(
        &self,
        py: Python<'py>,
        x: Input,
        is_hard: bool,
        n_jobs: Option<isize>,
    ) -> PyResult<Array1<'py, isize>> {
        let ensemble = self.ensemble_with(voting(is_hard));
        let classes = with_matrix!(x, x => run_bounded(py, n_jobs, self.prediction_steps(&x), |control| {
            let classes = ensemble.predict_classes(x, control)?;
            Ok(classes.into_iter().map(|class| class as isize).collect_fallibly())
        })?);
        Ok(classes.into_pyarray(py))
    }

    /// Whether the model is a booster: a sum of whole rounds of trees.
    fn is_booster(&self) -> bool {
        has_rounds(self.ensemble())
    }

    /// A booster's number of scores, which is its number of trees in each round.
    fn n_scores(&self) -> usize {
        score_channels(self.ensemble().shape()).len()
    }

    /// A booster's bias for each score.
    fn bias(&self) -> Vec<f64> {
        let bias = &self.ensemble().head().bias;
        let channels = score_channels(self.ensemble().shape());
        channels.map(|channel| bias.get(channel).copied().unwrap_or(0.0)).collect()
    }

    /// A booster's predictions before the link, with a column for each score.
    fn raw_scores<'py>(
        &self,
        py: Python<'py>,
        x: Input,
        n_jobs: Option<isize>,
    ) -> PyResult<Array2<'py, f64>> {
        let ensemble = self.ensemble();
        let raw_scores = with_matrix!(x, x => run_bounded(py, n_jobs, self.prediction_steps(&x), |control| {
            Ok(scores::channels_to_scores(ensemble.raw_scores(x, control)?, ensemble.shape()))
        })?);
        Ok(array2(py, raw_scores, self.n_scores()))
    }

    /// `raw_scores` without the bias.
    fn tree_sums<'py>(&self, py: Python<'py>, x: Input, n_jobs: Option<isize>) -> PyResult<Array2<'py, f64>> {
        self.round_sums(py, x, 0, self.ensemble().n_trees() / self.n_scores(), n_jobs)
    }

    /// `tree_sums` for the rounds from `first_round` up to, but not including, `end_round`.
    fn round_sums<'py>(
        &self,
        py: Python<'py>,
        x: Input,
        first_round: usize,
        end_round: usize,
        n_jobs: Option<isize>,
    ) -> PyResult<Array2<'py, f64>> {
        let rounds = run_attached(|| scores::sum_of_rounds(self.ensemble(), first_round..end_round))?;
        Self::from(rounds).raw_scores(py, x, n_jobs)
    }

    /// What `predict` gives for rows that have these raw scores.
    fn link<'py>(&self, py: Python<'py>, scores: PyReadonlyArray2<f64>) -> PyResult<Array2<'py, f64>> {
        if scores.shape()[1] != self.n_scores() {
            return Err(PyValueError::new_err(format!("each row needs {} scores", self.n_scores())));
        }
        let scores = run_attached(|| Ok(scores.as_array().iter().copied().collect_fallibly()))?;
        let predictions = run_alone(py, || scores::predictions_from(&scores, self.ensemble()))?;
        Ok(array2(py, predictions, self.ensemble().shape().outputs.channels()))
    }

    /// One of a booster's trees as a regression tree, with its values multiplied by `scale`.
    ///
    /// Unless it `has_impurities`, it stays a tree of scores, for which no export shows any.
    fn member(&self, index: usize, scale: f64, has_impurities: bool) -> PyResult<Self> {
        let tree = self.bagged_tree(index)?.tree;
        let leaf_kind = if has_impurities { LeafKind::Means } else { LeafKind::Scores };
        run_attached(|| scores::rescaled(&tree, scale, leaf_kind)).map(Self::from)
    }

    /// Each row's leaf, with a column for each tree.
    fn apply<'py>(&self, py: Python<'py>, x: Input, n_jobs: Option<isize>) -> PyResult<Array2<'py, u32>> {
        let ensemble = self.ensemble();
        let leaves = with_matrix!(x, x => {
            run_bounded(py, n_jobs, self.prediction_steps(&x), |control| ensemble.apply(x, control))?
        });
        Ok(array2(py, leaves, ensemble.n_trees()))
    }

    /// The nodes that each row passes, as the `indptr` and `indices` of a CSR matrix.
    fn decision_paths<'py>(
        &self,
        py: Python<'py>,
        x: Input,
        n_jobs: Option<isize>,
    ) -> PyResult<[Array1<'py, usize>; 2]> {
        let (starts, nodes) = with_matrix!(x, x => {
            run(py, n_jobs, self.prediction_steps(&x), |control| self.ensemble().decision_paths(x, control))?
        });
        Ok([starts.into_pyarray(py), nodes.into_pyarray(py)])
    }

    /// Each feature's share of the decrease in impurity.
    fn feature_importances<'py>(&self, py: Python<'py>, n_jobs: Option<isize>) -> PyResult<Array1<'py, f64>> {
        let shares =
            run(py, n_jobs, self.node_steps(30), |control| self.ensemble().feature_importances(control))?;
        Ok(shares.into_pyarray(py))
    }

    /// The mean raw scores with `features` fixed at each row of `grid`, with a column for each channel.
    fn partial_dependence<'py>(
        &self,
        py: Python<'py>,
        grid: Input,
        features: Vec<usize>,
        n_jobs: Option<isize>,
    ) -> PyResult<Array2<'py, f64>> {
        let ensemble = self.ensemble();
        let means = with_matrix!(grid, grid => {
            let steps = self.node_steps(20 + grid.shape()[0] / 10);
            run(py, n_jobs, steps, |control| ensemble.partial_dependence(grid, &features, control))?
        });
        Ok(array2(py, means, ensemble.shape().outputs.channels()))
    }

    /// The ONNX operators that add up the trees: the attributes of each, and its table of leaves if it has one.
    /// `first_codes` gives, for each column that holds levels, the number that its first level has in the graph.
    fn onnx_operators<'py>(
        &self,
        py: Python<'py>,
        is_hard: bool,
        first_codes: HashMap<usize, u32>,
    ) -> PyResult<Vec<onnx::Operator<'py>>> {
        let ensemble = self.ensemble_with(voting(is_hard));
        let operators =
            run(py, None, self.node_steps(30), |control| ensemble.onnx_operators(&first_codes, control))?;
        let channels = ensemble.shape().outputs.channels();
        operators.into_iter().map(|operator| onnx::to_python(py, operator, channels)).collect()
    }

    /// The first tree, pruned at `alpha`.
    fn pruned(&self, py: Python, alpha: f64) -> PyResult<Self> {
        run_alone(py, || self.first_tree().pruned(alpha)).map(Self::from)
    }

    /// The first tree, pruned to a number of leaves.
    fn pruned_to(&self, py: Python, leaves: usize) -> PyResult<Self> {
        run_alone(py, || self.first_tree().pruned_to(leaves)).map(Self::from)
    }

    /// The first tree, pruned against validation rows.
    fn pruned_against(
        &self,
        py: Python,
        x: Input,
        y: PyReadonlyArray2<f64>,
        weights: PyReadonlyArray1<f64>,
    ) -> PyResult<Self> {
        let targets = y.as_slice()?;
        let weights = weights.as_slice()?;
        let tree = with_matrix!(x, x => run(py, Some(1), self.prediction_steps(&x), |control| {
            self.first_tree().pruned_against(x, targets, weights, control)
        })?);
        Ok(tree.into())
    }
}
