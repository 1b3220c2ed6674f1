//! Cost-complexity pruning (Breiman, Friedman, Olshen and Stone, 1984).
//!
//! Let each leaf cost `alpha`, on top of its error. A subtree is then worth keeping while
//! `alpha < saving / extra leaves`, where the saving is the error that the subtree removes, compared with a
//! single leaf. As alpha rises, the subtree with the lowest such ratio, the "weakest link", is cut first. The
//! result is a nested sequence of trees, from the whole tree down to its root.
//!
//! The textbook method searches the tree again after each cut. Here one pass from the leaves up finds the
//! whole sequence: each node keeps the links of its subtree in a heap, with the strongest on top.
//!
//! For example, a root of cost 10 has children of cost 6 and 3, and the first child has two leaves that cost
//! 1 each. The child's split saves 4 for one extra leaf, so by itself it would last until alpha is 4. The
//! root's split saves only 1. But the root cannot be cut without the child, so the two become one link, which
//! saves 5 for two extra leaves and is cut when alpha is 2.5.

use std::collections::BinaryHeap;

use crate::support::memory::{GrowFallibly, filled};

/// One tree of the pruning sequence.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Stage {
    /// The lowest alpha at which this is the best subtree.
    pub alpha: f64,
    /// The sum of its leaves' costs.
    pub cost: f64,
    /// The number of its leaves.
    pub leaves: usize,
}

/// The cost-complexity pruning sequence of a tree.
#[derive(Debug, Clone, PartialEq)]
pub struct WeakestLinks {
    /// For each node, the lowest alpha at which it is no longer a split. It is minus infinity for a leaf, and
    /// is never above the parent's.
    pub alphas: Vec<f64>,
    /// The whole tree, and then the tree after each link is cut, down to the root alone.
    pub stages: Vec<Stage>,
}

/// A float that can be a key of a heap. The bits of non-negative floats sort as the floats do.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct NonNegative(u64);

impl NonNegative {
    /// Takes a negative value as zero. A saving can be slightly negative through rounding.
    pub fn new(value: f64) -> Self {
        // Adding zero turns -0.0, whose sign bit would sort it last, into 0.0.
        Self((value.max(0.0) + 0.0).to_bits())
    }

    fn get(self) -> f64 {
        f64::from_bits(self.0)
    }
}

/// Splits that are pruned together. Links are ordered by their fields, so by alpha first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Link {
    /// The alpha at which the splits are cut.
    alpha: NonNegative,
    /// The cost that they remove from the tree.
    saving: NonNegative,
    /// The number of leaves that they add to the tree.
    extra_leaves: usize,
}

impl Link {
    fn new(saving: f64, extra_leaves: usize) -> Self {
        let saving = NonNegative::new(saving);
        let alpha = NonNegative::new(saving.get() / extra_leaves.max(1) as f64);
        Self { alpha, saving, extra_leaves }
    }

    fn joined_with(self, other: Self) -> Self {
        Self::new(self.saving.get() + other.saving.get(), self.extra_leaves + other.extra_leaves)
    }
}

/// What the children of a node have passed up to it.
#[derive(Debug, Clone, Default)]
struct Children {
    count: usize,
    /// The sum of their costs as leaves.
    cost: f64,
    /// The links of their subtrees.
    links: BinaryHeap<Link>,
}

impl WeakestLinks {
    /// The sequence for the tree in which each node would cost `costs[node]` as a leaf.
    pub fn new(parents: &[usize], costs: &[f64]) -> Self {
        let n_nodes = parents.len();
        debug_assert_eq!(costs.len(), n_nodes);
        debug_assert!(parents[0] == 0 && (1..n_nodes).all(|node| parents[node] < node));

        let mut children_of = filled(n_nodes, Children::default());
        let mut alphas = filled(n_nodes, f64::NEG_INFINITY);
        let mut unpruned = Stage { alpha: 0.0, cost: 0.0, leaves: 0 };
        for node in (0..n_nodes).rev() {
            let mut children = std::mem::take(&mut children_of[node]);
            if children.count == 0 {
                unpruned.cost += costs[node];
                unpruned.leaves += 1;
            } else {
                let mut link = Link::new(costs[node] - children.cost, children.count - 1);
                // A link below cannot outlast this split. It is cut with it instead, which raises its alpha.
                while let Some(&strongest) = children.links.peek()
                    && strongest.alpha >= link.alpha
                {
                    link = link.joined_with(strongest);
                    children.links.pop();
                }
                alphas[node] = link.alpha.get();
                children.links.push(link);
            }
            // The root is its own parent, so the links of the whole tree end up in entry 0.
            let siblings = &mut children_of[parents[node]];
            siblings.count += 1;
            siblings.cost += costs[node];
            siblings.links.append(&mut children.links);
        }
        // A split is gone as soon as any split above it is.
        for node in 1..n_nodes {
            alphas[node] = alphas[node].min(alphas[parents[node]]);
        }
        Self { alphas, stages: stages(unpruned, children_of.swap_remove(0).links) }
    }
}

/// The unpruned tree, followed by what is left after each link is cut, weakest first.
fn stages(unpruned: Stage, links: BinaryHeap<Link>) -> Vec<Stage> {
    let mut stages = vec![unpruned];
    let mut stage = unpruned;
    for link in links.into_sorted_vec() {
        stage.alpha = link.alpha.get();
        stage.cost += link.saving.get();
        stage.leaves -= link.extra_leaves;
        stages.push_fallibly(stage);
    }
    stages
}

#[cfg(test)]
mod tests {
    use super::{Stage, WeakestLinks};

    #[test]
    fn a_strong_split_is_cut_together_with_its_weak_parent() {
        // This is the example at the top of the file.
        let links = WeakestLinks::new(&[0, 0, 1, 1, 0], &[10.0, 6.0, 1.0, 1.0, 3.0]);
        assert_eq!(links.alphas[..2], [2.5, 2.5]);
        let unpruned = Stage { alpha: 0.0, cost: 5.0, leaves: 3 };
        let root_alone = Stage { alpha: 2.5, cost: 10.0, leaves: 1 };
        assert_eq!(links.stages, [unpruned, root_alone]);
    }
}
