//! Pruning, for trees with any number of children.
//!
//! A tree is given as each node's parent. The root is node 0, and a parent comes before its children.

use crate::support::memory::filled;

mod binary;
mod cross_validation;
mod weakest_link;

pub use cross_validation::{Fold, Losses, PruningTable, Row};
pub use weakest_link::{Stage, WeakestLinks};

/// Reduced-error pruning: the nodes whose loss as a leaf is no worse than their best pruned subtree's.
pub fn reduced_error(parents: &[usize], losses: &[f64]) -> Vec<bool> {
    let (mut below, mut collapses) = (filled(parents.len(), None), filled(parents.len(), false));
    for node in (0..parents.len()).rev() {
        collapses[node] = below[node].is_none_or(|below: f64| losses[node] <= below * (1.0 + 1e-12));
        let loss = below[node].filter(|_| !collapses[node]).unwrap_or(losses[node]);
        *below[parents[node]].get_or_insert(0.0) += loss;
    }
    collapses
}
