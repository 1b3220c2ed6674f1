//! Grows a booster's trees with the CART kernels: a regression tree on the gradients, with Newton steps in its leaves.

use std::sync::Arc;

use super::derivatives::{Derivatives, divergence};
use super::draft::{Draft, DraftNode};
use super::sampling::Bag;
use super::step::{Grower, Learn, Learner, Round, Setup};
use crate::data::{FeatureOptions, Features, Float, Matrix, Targets};
use crate::ensemble::Ensemble;
use crate::forest::{TreeSeries, merged_splits};
use crate::support::error::Result;
use crate::support::memory::{CollectFallibly, GrowFallibly, copied, filled, zeros};
use crate::support::parallel::Control;
use crate::support::team::Team;
use crate::train::LeafRows;
use crate::train::params::TreeParams;
use crate::tree::Tree;

/// A node whose mean Hessian is below this takes no step, since the quotient would be noise.
const MIN_MEAN_HESSIAN: f64 = 1e-150;

/// Ranks the rows of a matrix, and returns their learner with the size of its team.
pub(super) fn learner<T: Float>(
    matrix: Matrix<T>,
    options: &FeatureOptions,
    growth: &TreeParams,
    setup: Setup,
) -> Result<(Box<dyn Learn>, usize)> {
    let Setup { kept, rows, objective, control, .. } = setup;
    let n_features = matrix.shape()[1];
    let n_scores = objective.scores.len();
    let features = Features::new(matrix, options, control)?;
    let table = Arc::new(RankedTable { features, kept: copied(kept), params: growth.clone() });
    // The CART kernels share out one tree by themselves, and need the threads free for that.
    let team_size = control.threads().min(n_scores);
    let derivatives = |_| Derivatives::new(rows.len, objective.has_unit_hessians, [1.0; 2]);
    let derivatives = (0..n_scores).map(derivatives).collect_fallibly();
    let grower = |_| ExactGrower::new(Arc::clone(&table), options.weights);
    Ok((Box::new(Learner::new(derivatives, n_features, team_size, grower)), team_size))
}

/// What all the trees are grown from.
struct RankedTable {
    /// All the rows of the matrix, whatever their weight.
    features: Features,
    /// The number in `features` of each row that has any weight.
    kept: Vec<u32>,
    params: TreeParams,
}

struct ExactGrower {
    table: Arc<RankedTable>,
    series: TreeSeries,
    /// For each row of the matrix: its target, whether it is in the bag, and its leaf in the last tree.
    residuals: Vec<f64>,
    in_bag: Vec<u32>,
    leaves: Vec<u32>,
    /// The rows of the matrix that are kept but not in the bag.
    out_of_bag: Vec<u32>,
    /// If leaves are refitted, the kept rows of each node, of which only leaves have any.
    rows_of_leaf: Vec<Vec<u32>>,
}

impl ExactGrower {
    /// `weights` are those of all the rows of the matrix.
    fn new(table: Arc<RankedTable>, weights: Option<&[f64]>) -> Self {
        let n_rows = table.features.n_rows();
        Self {
            table,
            series: TreeSeries::new(weights),
            residuals: zeros(n_rows),
            in_bag: zeros(n_rows),
            leaves: zeros(n_rows),
            out_of_bag: Vec::new(),
            rows_of_leaf: Vec::new(),
        }
    }

    /// Sets `in_bag` and `out_of_bag`.
    fn mark_bag(&mut self, bag: Option<&Bag>) {
        let kept = &self.table.kept;
        self.out_of_bag.resize_fallibly(kept.len(), 0);
        let mut n_out = 0;
        for (index, &row) in kept.iter().enumerate() {
            let is_in_bag = bag.is_none_or(|bag| bag.holds(index));
            self.in_bag[row as usize] = is_in_bag.into();
            self.out_of_bag[n_out] = row;
            n_out += usize::from(!is_in_bag);
        }
        self.out_of_bag.truncate(n_out);
    }

    /// Sets `leaves`. Growth has placed the rows in the bag, and the others are divided by one split after another.
    fn place_rows(&mut self, tree: &Tree, leaf_rows: &LeafRows) {
        let mut ranges = filled(tree.n_nodes(), 0..self.out_of_bag.len());
        for node in 0..tree.n_nodes() {
            let range = ranges[node].clone();
            let rows = &mut self.out_of_bag[range.clone()];
            let Some(([left, right], feature)) = tree.children(node).zip(tree.feature(node)) else {
                rows.iter()
                    .chain(leaf_rows.of_node(node))
                    .for_each(|&row| self.leaves[row as usize] = node as u32);
                continue;
            };
            let column = self.table.features.column(feature);
            let mut n_left = 0;
            for index in 0..rows.len() {
                let goes_left = tree.goes_left(node, column.value(column.rank(rows[index] as usize)));
                // A row that goes right only changes places with another such row, so this needs no branch.
                rows.swap(n_left, index);
                n_left += usize::from(goes_left);
            }
            ranges[left] = range.start..range.start + n_left;
            ranges[right] = range.start + n_left..range.end;
        }
    }

    /// The leaf of each kept row in turn.
    fn kept_leaves(&self) -> impl Iterator<Item = usize> {
        self.table.kept.iter().map(|&row| self.leaves[row as usize] as usize)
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
        let table = Arc::clone(&self.table);
        let RankedTable { features, kept, params } = &*table;
        let Derivatives { values: stored, has_hessians, units, .. } = derivatives;
        let gradients = stored.iter().step_by(1 + usize::from(*has_hessians));
        kept.iter()
            .zip(gradients)
            .for_each(|(&row, gradient)| self.residuals[row as usize] = -gradient * units[0]);
        let targets = Targets::numbers(&self.residuals, 1).map_err(|_| divergence())?;
        self.mark_bag(round.bag);
        let (tree, leaf_rows) =
            self.series.fit(features, &targets, &self.in_bag, params, key as u32, round.control)?;
        self.place_rows(&tree, &leaf_rows);

        // With Hessians of 1, the tree's own means are the Newton steps.
        let mut values = tree.node_values()?;
        let stats = tree.node_stats();
        if *has_hessians {
            let mut curvatures: Vec<f64> = zeros(tree.n_nodes());
            let weights = &round.rows.weights;
            for (row, leaf) in self.kept_leaves().enumerate() {
                curvatures[leaf] +=
                    weights.of(row) * f64::from(self.in_bag[kept[row] as usize]) * stored[2 * row + 1];
            }
            for node in (0..tree.n_nodes()).rev() {
                if let Some([left, right]) = tree.children(node) {
                    curvatures[node] = curvatures[left] + curvatures[right];
                }
                let mean_hessian =
                    curvatures[node] * units[1] / (stats.weights[node] * (tree.weight_unit() / weights.unit));
                values[node] =
                    if mean_hessian > MIN_MEAN_HESSIAN { values[node] / mean_hessian } else { 0.0 };
            }
        }
        if round.objective.scores[0].formula.refits_leaves() {
            let mut rows_of_leaf = stats.rows.iter().map(|_| Vec::new()).collect_fallibly();
            (0..).zip(self.kept_leaves()).for_each(|(row, leaf)| rows_of_leaf[leaf].push_fallibly(row));
            self.rows_of_leaf = rows_of_leaf;
        }
        let node = |node: usize| DraftNode {
            split: tree.rule(node).zip(tree.children(node)),
            rows: stats.rows[node],
            weight: stats.weights[node] * tree.weight_unit(),
            impurity: stats.impurities[node],
            value: values[node],
        };
        Ok(Draft { nodes: (0..tree.n_nodes()).map(node).collect_fallibly() })
    }

    fn list_rows(&self, leaf: usize, rows: &mut Vec<u32>) {
        rows.extend_fallibly(self.rows_of_leaf[leaf].iter().copied());
    }

    fn add_values(&mut self, draft: &Draft, sums: &mut [f64], _: &mut Team) {
        sums.iter_mut().zip(self.kept_leaves()).for_each(|(sum, leaf)| *sum += draft.nodes[leaf].value);
    }

    fn merged_splits(&self, ensemble: &Ensemble, control: Control) -> Result<Vec<(usize, f64)>> {
        merged_splits(ensemble, &self.table.features, control)
    }
}
