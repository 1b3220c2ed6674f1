//! One tree's nodes, as arrays.

use std::collections::HashMap;
use std::sync::Arc;

use numpy::IntoPyArray;
use pyo3::prelude::*;

use super::input::{Table, Vector, table};
use super::work::{run_alone, run_attached};
use crate::support::memory::{CollectFallibly, GrowFallibly, zeros};
use crate::tree::{Criterion, Levels, Rule, Tree};

#[pyclass(frozen, module = "quickwood._core")]
pub(super) struct Nodes(pub Arc<Tree>);

impl Nodes {
    fn column<'py, T: numpy::Element>(
        &self,
        py: Python<'py>,
        cell: impl Fn(usize) -> T,
    ) -> PyResult<Vector<'py, T>> {
        Ok(run_attached(|| Ok((0..self.0.n_nodes()).map(cell).collect_fallibly()))?.into_pyarray(py))
    }
}

#[pymethods]
impl Nodes {
    fn __len__(&self) -> usize {
        self.0.n_nodes()
    }

    /// The name of the measure in `stats`.
    fn impurity_name(&self) -> &'static str {
        match self.0.criterion() {
            Criterion::Gini => "gini",
            Criterion::Entropy | Criterion::GainRatio => "entropy",
            Criterion::SquaredError => "squared_error",
            Criterion::AbsoluteError => "absolute_error",
            Criterion::Poisson => "poisson",
        }
    }

    fn depth(&self) -> usize {
        self.0.depth()
    }

    /// Each node's left child if `side` is 0, and otherwise its right; -1 at a leaf.
    fn children<'py>(&self, py: Python<'py>, side: usize) -> PyResult<Vector<'py, isize>> {
        self.column(py, |node| self.0.children(node).map_or(-1, |children| children[side.min(1)] as isize))
    }

    /// -2 at a leaf.
    fn features<'py>(&self, py: Python<'py>) -> PyResult<Vector<'py, isize>> {
        self.column(py, |node| self.0.feature(node).map_or(-2, |feature| feature as isize))
    }

    /// -2 at a leaf, and NaN at a category split.
    fn thresholds<'py>(&self, py: Python<'py>) -> PyResult<Vector<'py, f64>> {
        self.column(py, |node| match self.0.rule(node) {
            Some(Rule::Threshold { threshold, .. }) => threshold,
            Some(Rule::Levels { .. }) => f64::NAN,
            None => -2.0,
        })
    }

    fn missing_left<'py>(&self, py: Python<'py>) -> PyResult<Vector<'py, u8>> {
        self.column(py, |node| self.0.goes_left(node, f64::NAN).into())
    }

    /// The codes of the levels that go left, by category split.
    fn left_levels(&self) -> HashMap<usize, Levels> {
        let levels =
            |node| if let Rule::Levels { left, .. } = self.0.rule(node)? { Some((node, left)) } else { None };
        (0..self.0.n_nodes()).filter_map(levels).collect()
    }

    /// Each node's rows, weight and impurity.
    fn stats<'py>(
        &self,
        py: Python<'py>,
    ) -> PyResult<(Vector<'py, u32>, Vector<'py, f64>, Vector<'py, f64>)> {
        let stats = run_alone(py, || Ok(self.0.node_stats()))?;
        let weights = self.column(py, |node| stats.weights[node] * self.0.weight_unit())?;
        Ok((stats.rows.into_pyarray(py), weights, stats.impurities.into_pyarray(py)))
    }

    /// Each node's channels.
    fn values<'py>(&self, py: Python<'py>) -> PyResult<Table<'py, f64>> {
        Ok(table(py, run_alone(py, || self.0.node_values())?, self.0.shape().outputs.channels()))
    }

    /// The channels that each node has: its range in the other two arrays, their numbers, and their values.
    fn sparse_values<'py>(
        &self,
        py: Python<'py>,
    ) -> PyResult<(Table<'py, usize>, Vector<'py, u32>, Vector<'py, f64>)> {
        let (mut channels, mut values) = (Vec::new(), Vec::new());
        let ranges = run_alone(py, || {
            let mut ranges = zeros(2 * self.0.n_nodes());
            self.0.summaries(|node, summary| {
                ranges[2 * node] = channels.len();
                channels.extend_fallibly(summary.values.iter().map(|&(channel, _)| channel));
                values.extend_fallibly(summary.values.iter().map(|&(_, value)| value));
                ranges[2 * node + 1] = channels.len();
            });
            Ok(ranges)
        })?;
        Ok((table(py, ranges, 2), channels.into_pyarray(py), values.into_pyarray(py)))
    }

    fn impurity_decreases<'py>(&self, py: Python<'py>) -> PyResult<Vector<'py, f64>> {
        Ok(run_alone(py, || Ok(self.0.impurity_decreases()))?.into_pyarray(py))
    }

    /// The alphas of cost-complexity pruning, and the tree's weighted impurity at each.
    fn pruning_path<'py>(&self, py: Python<'py>) -> PyResult<[Vector<'py, f64>; 2]> {
        let columns = run_alone(py, || {
            let stages = self.0.weakest_links().stages;
            let alphas = stages.iter().map(|stage| stage.alpha).collect_fallibly();
            Ok([alphas, stages.iter().map(|stage| stage.cost).collect_fallibly()])
        })?;
        Ok(columns.map(|column| column.into_pyarray(py)))
    }
}
