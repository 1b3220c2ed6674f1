//! One tree's permutation importances, for all features in one pass.
//!
//! Shuffling a feature changes a row's leaf only if the new value turns the row off its own path. So each row is
//! walked once with its own values. Each split on its path is then tried with the shuffled value of that split's
//! feature, and only the *detours* that result are walked. The cost follows the depth of the tree, not the number of
//! features.

use std::hint::select_unpredictable;

use super::walk::{BATCH_ROWS, OutOfBagRows, Walk};
use crate::data::Float;
use crate::ensemble::Voting;
use crate::support::error::Result;
use crate::support::memory::{CollectFallibly, filled, zeros};
use crate::tree::Tree;

/// A split on a row's path, and the walk that would start at its other child if the feature were shuffled.
#[derive(Clone, Copy)]
struct PathFork {
    split: u32,
    detour: Walk,
}

/// For each feature, the increase in the tree's mean loss when that feature is shuffled among the rows.
pub(super) fn importances<T: Float>(mut rows: OutOfBagRows<T>) -> Result<Vec<f64>> {
    let tree = rows.tree;
    let n_rows = rows.rows.len();
    // As in a node, feature `f` has the slot `f + 1`.
    let n_slots = tree.shape().n_features + 1;
    // The rows are in a random order, so rotating them by a random amount is a random permutation.
    let rotations: Vec<_> = (0..n_slots).map(|_| rows.rng.below(n_rows)).collect_fallibly();
    let mut last_diverted = filled(n_slots, u32::MAX);
    let mut increases = zeros(n_slots);
    let mut forks = Vec::new();
    let mut own_losses = [0.0; BATCH_ROWS];
    for start in (0..n_rows).step_by(BATCH_ROWS) {
        let walks = rows.walk_batch(start)?;
        walks.iter().for_each(|walk| own_losses[walk.position as usize - start] = loss(&rows, walk));
        forks.clear();
        walks.into_iter().for_each(|walk| push_forks(tree, walk, &mut forks));
        // The reads of other rows are the slow part, and overlap best in a loop of their own.
        for PathFork { detour, .. } in &mut forks {
            let rotated = detour.position as usize + rotations[detour.replaced_slot as usize];
            // This is `rotated % n_rows`, without a division or a branch.
            let donor = rows.rows[rotated.min(rotated.wrapping_sub(n_rows))];
            detour.replacement = rows.matrix.get(donor as usize, detour.replaced_slot as usize - 1);
        }
        for detour in rows.finish(taken_detours(tree, &forks, &mut last_diverted))? {
            let position = detour.position as usize;
            increases[detour.replaced_slot as usize] +=
                rows.weights[position] * (loss(&rows, &detour) - own_losses[position - start]);
        }
    }
    Ok(increases.split_off(1))
}

/// Adds a fork for each split from the root to a finished walk's leaf.
#[inline]
fn push_forks(tree: &Tree, walk: Walk, forks: &mut Vec<PathFork>) {
    let leaf = walk.node as usize;
    let mut node = 0;
    while node != leaf {
        let replaced_slot = tree.nodes[node].slot() as u32;
        let left = node + 1;
        let right = node + tree.nodes[node].jump();
        // A left subtree's nodes all come before the right child.
        let taken = select_unpredictable(leaf < right, left, right);
        let other = left + right - taken;
        forks.push(PathFork {
            split: node as u32,
            detour: Walk { node: other as u32, replaced_slot, ..walk },
        });
        node = taken;
    }
}

/// For each row and feature, the first detour that the shuffled value takes. The row never reaches the later ones.
///
/// A row's forks are together, from the root down. So it is enough that `last_diverted` has, for each slot, the
/// position of the last row that took a detour there.
#[inline]
fn taken_detours(tree: &Tree, forks: &[PathFork], last_diverted: &mut [u32]) -> Vec<Walk> {
    let mut detours = vec![Walk::default(); forks.len()];
    let mut len = 0;
    for &PathFork { split, detour } in forks {
        let last = &mut last_diverted[detour.replaced_slot as usize];
        let is_taken = tree.goes_left(split as usize, detour.replacement) == (detour.node == split + 1);
        let is_first = is_taken & (*last != detour.position);
        *last = select_unpredictable(is_taken, detour.position, *last);
        detours[len] = detour;
        len += usize::from(is_first);
    }
    detours.truncate(len);
    detours
}

/// A finished walk's squared error, summed over the outputs. For classes, it is minus the number of outputs that are
/// right: only differences are used, so that serves for the number that are wrong.
#[inline]
fn loss<T: Float>(rows: &OutOfBagRows<T>, walk: &Walk) -> f64 {
    let truth = rows.targets.row(walk.row as usize);
    let mut loss = 0.0;
    let mut next_output = 0;
    if rows.tree.criterion().is_for_classes() {
        Voting::Hard.cast(rows.tree, walk.node as usize, |channel, _| {
            loss -= f64::from(truth[next_output] == channel as f64);
            next_output += 1;
        });
        return loss;
    }
    // The outputs that a leaf leaves out are predicted as zero.
    let squares = |values: &[f64]| values.iter().map(|value| value * value).sum::<f64>();
    rows.tree.leaf_values(walk.node as usize, |output, value| {
        loss += squares(&truth[next_output..output]) + squares(&[truth[output] - value]);
        next_output = output + 1;
    });
    loss + squares(&truth[next_output..])
}
