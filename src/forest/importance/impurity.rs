//! One tree's decreases in impurity, judged by its out-of-bag rows (MDI-oob).
//!
//! Each step of a row from a parent to a child earns the split's feature `(child - parent) . (y - root)`, where the
//! nodes stand for their values, and `y` is one-hot for classes. Over the bag, that sums to the usual decrease in Gini
//! impurity or variance. Over other rows, a split on noise earns nothing on average.
//!
//! Taking `y` from the root's value makes its offset irrelevant. Taking it from the parent's would bring back a bias
//! towards noise.
//!
//! No row's steps need be listed. Let a node's *residuals* be the weighted sum of `y - root` over its rows, and its
//! *score* be `(node - root) . residuals`. A split then earns its children's scores, less its own.

use super::walk::{BATCH_ROWS, OutOfBagRows};
use crate::data::Float;
use crate::ensemble::ByLeaf;
use crate::support::error::Result;
use crate::support::memory::{with_capacity, zeros};

/// For each feature, what its splits earn.
pub(super) fn importances<T: Float>(rows: &OutOfBagRows<T>) -> Result<Vec<f64>> {
    let tree = rows.tree;
    let channels = rows.targets.outputs().channels();
    let mut leaves_and_positions = with_capacity(rows.rows.len());
    for start in (0..rows.rows.len()).step_by(BATCH_ROWS) {
        leaves_and_positions.extend(rows.walk_batch(start)?.iter().map(|walk| (walk.node, walk.position)));
    }
    let positions_by_leaf = ByLeaf::new(tree.n_nodes(), &leaves_and_positions);
    let mut root = zeros(channels);
    tree.summaries(|node, summary| {
        if node == 0 {
            summary.write_values(&mut root);
        }
    });

    // Two stacks, with the residuals and the score of each node that awaits its parent.
    let mut residuals = Vec::<f64>::new();
    let mut scores = Vec::<f64>::new();
    let mut values = zeros(channels);
    let mut decreases = zeros(tree.shape().n_features);
    tree.summaries(|node, summary| {
        let feature = tree.feature(node);
        let mut childrens_scores = 0.0;
        if feature.is_some() {
            // The sum of the children's residuals takes their place.
            let left = residuals.len() - channels;
            let right = left - channels;
            (0..channels).for_each(|channel| residuals[right + channel] += residuals[left + channel]);
            residuals.truncate(left);
            childrens_scores = scores.drain(scores.len() - 2..).sum();
        } else {
            let start = residuals.len();
            residuals.resize(start + channels, 0.0);
            sum_residuals(rows, positions_by_leaf.rows(node), &root, &mut residuals[start..]);
        }
        values.fill(0.0);
        summary.write_values(&mut values);
        let terms = residuals[residuals.len() - channels..].iter().zip(&values).zip(&root);
        let score = terms.map(|((residual, value), root)| residual * (value - root)).sum();
        scores.push(score);
        if let Some(feature) = feature {
            decreases[feature] += childrens_scores - score;
        }
    });
    Ok(decreases)
}

/// Sets `sums` to the weighted sum of `y - root` over the rows at these positions.
fn sum_residuals<T: Float>(rows: &OutOfBagRows<T>, positions: &[u32], root: &[f64], sums: &mut [f64]) {
    let weighted_targets = positions.iter().map(|&position| {
        (rows.weights[position as usize], rows.targets.row(rows.rows[position as usize] as usize))
    });
    if rows.tree.criterion().is_for_classes() {
        let total: f64 = weighted_targets.clone().map(|(weight, _)| weight).sum();
        sums.iter_mut().zip(root).for_each(|(sum, root)| *sum = -total * root);
        for (weight, classes) in weighted_targets {
            classes.iter().for_each(|&class| sums[class as usize] += weight);
        }
    } else {
        for (output, (sum, root)) in sums.iter_mut().zip(root).enumerate() {
            *sum = weighted_targets.clone().map(|(weight, y)| weight * (y[output] - root)).sum();
        }
    }
}
