//! `Nodes`: one tree's nodes as arrays, with scikit-learn's conventions.

use std::collections::HashMap;
use std::sync::Arc;

use numpy::IntoPyArray;
use pyo3::exceptions::PyIndexError;
use pyo3::prelude::*;

use super::input::{Array1, Array2, array2};
use super::work::{run_alone, run_attached};
use crate::support::memory::{CollectFallibly, GrowFallibly, zeros};
use crate::tree::{Criterion, LeafKind, Levels, Rule, Tree};

/// A leaf's children: scikit-learn's `TREE_LEAF`.
const NO_CHILD: isize = -1;
/// A leaf's feature and threshold: scikit-learn's `TREE_UNDEFINED`.
const UNDEFINED: i8 = -2;

/// A view of one tree.
#[pyclass(frozen, module = "quickwood._core")]
pub(super) struct Nodes {
    tree: Arc<Tree>,
}

impl From<Arc<Tree>> for Nodes {
    fn from(tree: Arc<Tree>) -> Self {
        Self { tree }
    }
}

impl Nodes {
    /// An array with a cell for each node.
    fn column<'py, T: numpy::Element>(
        &self,
        py: Python<'py>,
        cell: impl Fn(usize) -> T,
    ) -> PyResult<Array1<'py, T>> {
        Ok(run_attached(|| Ok((0..self.tree.n_nodes()).map(cell).collect_fallibly()))?.into_pyarray(py))
    }
}

#[pymethods]
impl Nodes {
    fn __len__(&self) -> usize {
        self.tree.n_nodes()
    }

    /// The name of the impurity in `stats`. A tree of scores has none: its figures only record the gains.
    fn impurity_name(&self) -> Option<&'static str> {
        match self.tree.criterion() {
            _ if self.tree.shape().leaf_kind == LeafKind::Scores => None,
            Criterion::GainRatio => Some(Criterion::Entropy.name()),
            criterion => Some(criterion.name()),
        }
    }

    /// The most splits on a path from the root.
    fn depth(&self) -> usize {
        self.tree.depth()
    }

    /// Each node's depth. The root's is 0.
    fn depths<'py>(&self, py: Python<'py>) -> PyResult<Array1<'py, u32>> {
        Ok(run_alone(py, || Ok(self.tree.subtree_depths(0)))?.into_pyarray(py))
    }

    /// The number of leaves and the depth of the subtree that has this node as its root.
    fn subtree_size(&self, node: usize) -> PyResult<(usize, u32)> {
        if node >= self.tree.n_nodes() {
            return Err(PyIndexError::new_err(format!("there is no node {node}")));
        }
        let depths = run_attached(|| Ok(self.tree.subtree_depths(node)))?;
        Ok((depths.len().div_ceil(2), depths.into_iter().fold(0, u32::max)))
    }

    /// Each node's left child if `side` is 0, and otherwise its right child. -1 at a leaf.
    fn children<'py>(&self, py: Python<'py>, side: usize) -> PyResult<Array1<'py, isize>> {
        self.column(py, |node| self.tree.children(node).map_or(NO_CHILD, |pair| pair[side.min(1)] as isize))
    }

    /// The column that each node tests. -2 at a leaf.
    fn features<'py>(&self, py: Python<'py>) -> PyResult<Array1<'py, isize>> {
        self.column(py, |node| self.tree.feature(node).map_or(UNDEFINED.into(), |feature| feature as isize))
    }

    /// The highest value that each node sends left. -2 at a leaf, and NaN at a category split.
    fn thresholds<'py>(&self, py: Python<'py>) -> PyResult<Array1<'py, f64>> {
        self.column(py, |node| match self.tree.rule(node) {
            Some(Rule::Threshold { threshold, .. }) => threshold,
            Some(Rule::Levels { .. }) => f64::NAN,
            None => UNDEFINED.into(),
        })
    }

    /// -1 at a leaf, 0 at a threshold and 1 at a category split.
    fn split_kinds<'py>(&self, py: Python<'py>) -> PyResult<Array1<'py, i8>> {
        self.column(py, |node| match self.tree.rule(node) {
            None => -1,
            Some(Rule::Threshold { .. }) => 0,
            Some(Rule::Levels { .. }) => 1,
        })
    }

    /// 1 where missing values go left.
    fn missing_left<'py>(&self, py: Python<'py>) -> PyResult<Array1<'py, u8>> {
        self.column(py, |node| self.tree.goes_left(node, f64::NAN).into())
    }

    /// For each category split, the codes of the levels that go left.
    fn left_levels(&self) -> HashMap<usize, Levels> {
        let left_levels = |node| match self.tree.rule(node)? {
            Rule::Levels { left, .. } => Some((node, left)),
            Rule::Threshold { .. } => None,
        };
        (0..self.tree.n_nodes()).filter_map(left_levels).collect()
    }

    /// Each node's number of rows, weight and impurity.
    fn stats<'py>(
        &self,
        py: Python<'py>,
    ) -> PyResult<(Array1<'py, u32>, Array1<'py, f64>, Array1<'py, f64>)> {
        let stats = run_alone(py, || Ok(self.tree.node_stats()))?;
        let weights = self.column(py, |node| stats.weights[node] * self.tree.weight_unit())?;
        Ok((stats.rows.into_pyarray(py), weights, stats.impurities.into_pyarray(py)))
    }

    /// Each node's prediction, with a column for each channel.
    fn values<'py>(&self, py: Python<'py>) -> PyResult<Array2<'py, f64>> {
        let values = run_alone(py, || self.tree.node_values())?;
        Ok(array2(py, values, self.tree.shape().outputs.channels()))
    }

    /// `values` without its zeros: each node's start and end in the other two arrays, the channels, and the values.
    fn sparse_values<'py>(
        &self,
        py: Python<'py>,
    ) -> PyResult<(Array2<'py, usize>, Array1<'py, u32>, Array1<'py, f64>)> {
        let mut channels = Vec::new();
        let mut values = Vec::new();
        let ranges = run_alone(py, || {
            let mut ranges = zeros(2 * self.tree.n_nodes());
            self.tree.summaries(|node, summary| {
                ranges[2 * node] = channels.len();
                channels.extend_fallibly(summary.values.iter().map(|&(channel, _)| channel));
                values.extend_fallibly(summary.values.iter().map(|&(_, value)| value));
                ranges[2 * node + 1] = channels.len();
            });
            Ok(ranges)
        })?;
        Ok((array2(py, ranges, 2), channels.into_pyarray(py), values.into_pyarray(py)))
    }

    /// The decrease in weighted impurity that each feature's splits bring.
    fn impurity_decreases<'py>(&self, py: Python<'py>) -> PyResult<Array1<'py, f64>> {
        Ok(run_alone(py, || Ok(self.tree.impurity_decreases()))?.into_pyarray(py))
    }

    /// The alphas of cost-complexity pruning, and the tree's weighted impurity at each.
    fn pruning_path<'py>(&self, py: Python<'py>) -> PyResult<[Array1<'py, f64>; 2]> {
        let columns = run_alone(py, || {
            let stages = self.tree.weakest_links().stages;
            let alphas = stages.iter().map(|stage| stage.alpha).collect_fallibly();
            let costs = stages.iter().map(|stage| stage.cost).collect_fallibly();
            Ok([alphas, costs])
        })?;
        Ok(columns.map(|column| column.into_pyarray(py)))
    }
}
