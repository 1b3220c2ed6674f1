//! Grows a booster's trees with the CART kernels: a regression tree on the gradients, with Newton steps in its leaves.

use std::sync::Arc;

use super::derivatives::{Derivatives, divergence};
use super::draft::{Draft, DraftNode};
use super::step::{Grower, Round};
use crate::data::{Features, Targets};
use crate::ensemble::Ensemble;
use crate::forest::merged_splits;
use crate::support::error::Result;
use crate::support::memory::{CollectFallibly, GrowFallibly, zeros};
use crate::support::parallel::Control;
use crate::support::team::Team;
use crate::train::LeafRows;
use crate::train::params::TreeParams;
use crate::tree::Tree;

/// A node whose mean Hessian is below this takes no step, since the quotient would be noise.
const MIN_MEAN_HESSIAN: f64 = 1e-150;

/// What all the trees are grown from.
pub(super) struct RankedTable {
    /// All the rows of the matrix, whatever their weight.
    pub features: Features,
    /// The number in `features` of each row that has any weight.
    pub kept: Vec<u32>,
    pub params: TreeParams,
}

pub(super) struct ExactGrower {
    table: Arc<RankedTable>,
    /// The leaf of the last tree that each kept row is in.
    leaf_of_row: Vec<u32>,
    /// If leaves are refitted, the rows of each node, of which only leaves have any.
    rows_of_leaf: Vec<Vec<u32>>,
}

impl ExactGrower {
    pub fn new(table: Arc<RankedTable>) -> Self {
        Self { table, leaf_of_row: Vec::new(), rows_of_leaf: Vec::new() }
    }

    /// A number for each row of the matrix: `value` of its number among the kept rows, or else zero.
    fn spread(&self, value: impl Fn(usize) -> f64) -> Vec<f64> {
        let mut values = zeros(self.table.features.n_rows());
        self.table.kept.iter().enumerate().for_each(|(index, &row)| values[row as usize] = value(index));
        values
    }

    /// Sets `leaf_of_row`. Growth has placed the rows in the bag, and the others are sent down the tree.
    fn place_rows(&mut self, tree: &Tree, leaf_rows: &LeafRows, round: Round) {
        let RankedTable { features, kept, .. } = &*self.table;
        let mut leaves: Vec<u32> = zeros(features.n_rows());
        for leaf in tree.leaves() {
            leaf_rows.of_node(leaf).iter().for_each(|&row| leaves[row as usize] = leaf as u32);
        }
        let walk = |row: usize| {
            let value = |feature| features.column(feature).value(features.column(feature).rank(row));
            tree.path(value).last().unwrap_or_default() as u32
        };
        self.leaf_of_row.clear();
        self.leaf_of_row.extend_fallibly(kept.iter().enumerate().map(|(index, &row)| {
            if round.bag.is_none_or(|bag| bag.holds(index)) {
                leaves[row as usize]
            } else {
                walk(row as usize)
            }
        }));
    }
}

impl Grower for ExactGrower {
    type Float = f64;

    fn grow(
        &mut self,
        round: Round,
        derivatives: &Derivatives<f64>,
        key: u64,
        _: &mut Team,
    ) -> Result<Draft> {
        let RankedTable { features, kept, params } = &*self.table;
        let Derivatives { values: stored, has_hessians, units, .. } = derivatives;
        let weights = &round.rows.weights;
        let multiple = |row: usize| weights.of(row) * f64::from(round.bag.is_none_or(|bag| bag.holds(row)));
        let are_all_equal =
            weights.multiples.is_none() && round.bag.is_none() && kept.len() == features.n_rows();
        let (tree, leaf_rows) = Tree::fit_with_leaf_rows(
            features,
            &Targets::numbers(&self.spread(|row| -stored[row << usize::from(*has_hessians)] * units[0]), 1)
                .map_err(|_| divergence())?,
            (!are_all_equal).then(|| self.spread(multiple)).as_deref(),
            params,
            key as u32,
            round.control,
        )?;
        self.place_rows(&tree, &leaf_rows, round);

        // With Hessians of 1, the tree's own means are the Newton steps.
        let mut values = tree.node_values()?;
        let stats = tree.node_stats();
        if *has_hessians {
            let mut curvatures: Vec<f64> = zeros(tree.n_nodes());
            for (row, &leaf) in self.leaf_of_row.iter().enumerate() {
                curvatures[leaf as usize] += multiple(row) * stored[2 * row + 1];
            }
            for node in (0..tree.n_nodes()).rev() {
                if let Some([left, right]) = tree.children(node) {
                    curvatures[node] = curvatures[left] + curvatures[right];
                }
                let mean_hessian = curvatures[node] * units[1] / (stats.weights[node] * tree.weight_unit());
                values[node] =
                    if mean_hessian > MIN_MEAN_HESSIAN { values[node] / mean_hessian } else { 0.0 };
            }
        }
        if round.objective.scores[0].formula.refits_leaves() {
            self.rows_of_leaf = stats.rows.iter().map(|_| Vec::new()).collect_fallibly();
            (0..)
                .zip(&self.leaf_of_row)
                .for_each(|(row, &leaf)| self.rows_of_leaf[leaf as usize].push_fallibly(row));
        }
        let node = |node: usize| DraftNode {
            split: tree.rule(node).zip(tree.children(node)),
            rows: stats.rows[node],
            weight: stats.weights[node] * tree.weight_unit() * weights.unit,
            impurity: stats.impurities[node],
            value: values[node],
        };
        Ok(Draft { nodes: (0..tree.n_nodes()).map(node).collect_fallibly() })
    }

    fn list_rows(&self, leaf: usize, rows: &mut Vec<u32>) {
        rows.extend_fallibly(self.rows_of_leaf[leaf].iter().copied());
    }

    fn add_values(&mut self, draft: &Draft, sums: &mut [f64], _: &mut Team) {
        sums.iter_mut()
            .zip(&self.leaf_of_row)
            .for_each(|(sum, &leaf)| *sum += draft.nodes[leaf as usize].value);
    }

    fn merged_splits(&self, ensemble: &Ensemble, control: Control) -> Result<Vec<(usize, f64)>> {
        merged_splits(ensemble, &self.table.features, control)
    }
}
