//! Reduced-error pruning (Quinlan, 1987).
//!
//! Rows that the tree was not trained on are sent down it. Then, from the leaves up, a split becomes a leaf
//! unless the subtree below it has a lower loss on those rows. The result is the smallest of the subtrees
//! that have the lowest loss.

use super::losses::Losses;
use crate::support::memory::filled;

/// A subtree must beat a leaf by more than this share of its loss. When both make the same predictions, their
/// losses are the same terms added in different orders, and that rounding must not keep a useless split.
const LOSS_TOLERANCE: f64 = 1e-12;

/// For each node, whether it is a leaf after pruning. The nodes below such a leaf are to be dropped.
pub(super) fn reduced_error_leaves(losses: &Losses) -> Vec<bool> {
    let n_nodes = losses.parents.len();
    let mut is_leaf = filled(n_nodes, false);
    // The loss of each node's children, once they are pruned. It stays `None` for a node without children.
    let mut subtree_losses: Vec<Option<f64>> = filled(n_nodes, None);
    for node in (0..n_nodes).rev() {
        let leaf_loss = losses.of_node(node).sum;
        let kept_subtree_loss = match subtree_losses[node] {
            Some(subtree_loss) if leaf_loss <= subtree_loss * (1.0 + LOSS_TOLERANCE) => None,
            subtree_loss => subtree_loss,
        };
        is_leaf[node] = kept_subtree_loss.is_none();
        *subtree_losses[losses.parents[node]].get_or_insert(0.0) += kept_subtree_loss.unwrap_or(leaf_loss);
    }
    is_leaf
}
