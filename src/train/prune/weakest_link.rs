//! Cost-complexity pruning: the whole nested sequence of subtrees, in one pass from the leaves up.

use std::collections::BinaryHeap;

use crate::support::memory::{GrowFallibly, filled};

/// One subtree of the sequence.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Stage {
    /// The least price of a leaf at which this is the best subtree.
    pub alpha: f64,
    /// The sum of its leaves' costs.
    pub cost: f64,
    /// The number of its leaves.
    pub leaves: usize,
}

/// When each node of a tree is pruned.
#[derive(Debug, Clone, PartialEq)]
pub struct WeakestLinks {
    /// For each node, the alpha from which it is no longer a split; minus infinity for a leaf.
    pub alphas: Vec<f64>,
    /// The whole tree, and then the tree after each link is cut, down to the root.
    pub stages: Vec<Stage>,
}

/// Splits that are pruned together: the bits of their alpha and of the cost that they save, and the leaves
/// that they add. The bits of numbers that are not negative sort as the numbers do.
type Link = (u64, u64, usize);

impl WeakestLinks {
    /// Prunes the tree in which each node would cost `costs[node]` as a leaf.
    pub fn new(parents: &[usize], costs: &[f64]) -> Self {
        let n = parents.len();
        let (mut heaps, mut children) = (filled(n, BinaryHeap::<Link>::new()), filled(n, (0, 0.0)));
        let (mut alphas, mut whole) =
            (filled(n, f64::NEG_INFINITY), Stage { alpha: 0.0, cost: 0.0, leaves: 0 });
        for node in (0..n).rev() {
            let (mut heap, (count, cost)) = (std::mem::take(&mut heaps[node]), children[node]);
            if count == 0 {
                (whole.cost, whole.leaves) = (whole.cost + costs[node], whole.leaves + 1);
            } else {
                // A link that would outlast this split is cut with it instead, which raises its alpha.
                let (mut saving, mut leaves) = (f64::max(costs[node] - cost, 0.0) + 0.0, count - 1);
                let alpha = |saving: f64, leaves: usize| saving / leaves.max(1) as f64;
                while let Some(&(top, more, added)) = heap.peek()
                    && f64::from_bits(top) >= alpha(saving, leaves)
                {
                    (saving, leaves) = (saving + f64::from_bits(more), leaves + added);
                    heap.pop();
                }
                alphas[node] = alpha(saving, leaves);
                heap.push((alphas[node].to_bits(), saving.to_bits(), leaves));
            }
            heaps[parents[node]].append(&mut heap);
            let (count, cost) = children[parents[node]];
            children[parents[node]] = (count + 1, cost + costs[node]);
        }
        (1..n).for_each(|node| alphas[node] = alphas[node].min(alphas[parents[node]]));
        let mut stages = vec![whole];
        for (alpha, saving, leaves) in heaps.swap_remove(0).into_sorted_vec() {
            whole = Stage {
                alpha: f64::from_bits(alpha),
                cost: whole.cost + f64::from_bits(saving),
                leaves: whole.leaves - leaves,
            };
            stages.push_fallibly(whole);
        }
        Self { alphas, stages }
    }
}
