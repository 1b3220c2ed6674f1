//! The loss that each node of a tree would have, as a leaf, on a set of rows.
//!
//! Each row is sent down the unpruned tree once, and is scored at every node on its path. The loss of any
//! pruned version of the tree is then a sum over that version's leaves, so no row has to be predicted again.

use std::ops::{AddAssign, SubAssign};

use super::weakest_link::WeakestLinks;
use crate::support::memory::filled;

/// A tree, with each node's loss as a leaf on some scored rows. These may be training rows or held-out rows.
#[derive(Debug, Clone)]
pub struct Losses {
    /// Each node's parent.
    pub parents: Vec<usize>,
    /// Each node's cost as a leaf on the training rows, per unit of their weight. This decides the order of
    /// pruning, whichever rows are scored.
    pub costs: Vec<f64>,
    /// For each node, the sums of `weight * loss` and of `weight * loss^2` over the scored rows that reach
    /// it.
    pub sums: Vec<[f64; 2]>,
    /// The total weight of the scored rows.
    pub weight: f64,
}

/// The weighted sums that give the mean and the variance of some rows' losses.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct LossSums {
    pub sum: f64,
    pub sum_of_squares: f64,
}

impl AddAssign for LossSums {
    fn add_assign(&mut self, other: Self) {
        self.sum += other.sum;
        self.sum_of_squares += other.sum_of_squares;
    }
}

impl SubAssign for LossSums {
    fn sub_assign(&mut self, other: Self) {
        self.sum -= other.sum;
        self.sum_of_squares -= other.sum_of_squares;
    }
}

impl Losses {
    /// A tree on which no row has been scored yet.
    pub(crate) fn new(parents: Vec<usize>, costs: Vec<f64>) -> Self {
        debug_assert_eq!(parents.len(), costs.len());
        Self { sums: filled(parents.len(), [0.0; 2]), parents, costs, weight: 0.0 }
    }

    /// Scores one row. `path` lists the nodes that it visits, and `loss_at` gives its loss at one of them.
    pub(crate) fn add_row(
        &mut self,
        weight: f64,
        path: impl Iterator<Item = usize>,
        loss_at: impl Fn(usize) -> f64,
    ) {
        self.weight += weight;
        for node in path {
            let loss = loss_at(node);
            let [sum, sum_of_squares] = &mut self.sums[node];
            *sum += weight * loss;
            *sum_of_squares += weight * loss * loss;
        }
    }

    /// The cost-complexity pruning sequence of the tree.
    pub(crate) fn weakest_links(&self) -> WeakestLinks {
        WeakestLinks::new(&self.parents, &self.costs)
    }

    pub(super) fn of_node(&self, node: usize) -> LossSums {
        let [sum, sum_of_squares] = self.sums[node];
        LossSums { sum, sum_of_squares }
    }

    /// The loss of the whole tree when it is pruned at each of `alphas`, which are in descending order.
    ///
    /// A node is a leaf for the alphas from its own up to, but not including, its parent's. That is one range
    /// of `alphas`. The node's loss is added where the range starts and subtracted where it ends, and a
    /// running sum then gives every total. So the time does not grow with nodes times alphas.
    pub(super) fn pruned_at(&self, links: &WeakestLinks, alphas: &[f64]) -> Vec<LossSums> {
        let n_alphas_that_prune = |node: usize| alphas.partition_point(|&alpha| alpha >= links.alphas[node]);
        let mut totals = filled(alphas.len() + 1, LossSums::default());
        for (node, &parent) in self.parents.iter().enumerate() {
            let start = if node == 0 { 0 } else { n_alphas_that_prune(parent) };
            let end = n_alphas_that_prune(node);
            if start < end {
                totals[start] += self.of_node(node);
                totals[end] -= self.of_node(node);
            }
        }
        totals.truncate(alphas.len());
        for index in 1..totals.len() {
            let previous = totals[index - 1];
            totals[index] += previous;
        }
        totals
    }
}
