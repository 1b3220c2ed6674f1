//! A set of trees that predict together, and how each was sampled.

mod align;
mod bagging;
mod fit;
mod out_of_bag;
mod precision;
mod sampler;
mod vote;
mod weights;

use std::collections::HashSet;
use std::sync::Arc;

pub use align::Alignment;
pub use bagging::{Bagging, ClassSampling, SampleSize, Sampling};
pub(crate) use out_of_bag::Drawn;
pub use out_of_bag::OutOfBag;
pub use sampler::{Bag, Sampler};
pub use vote::Voting;

use crate::error::ensure;
use crate::memory::{CollectFallibly, zeros};
use crate::{Control, Result, Shape, Tree};

/// All that is needed to draw a tree's rows again.
#[derive(Debug, Clone, PartialEq)]
pub struct Origin {
    /// The tree's own seed.
    pub seed: u32,
    /// How rows were drawn.
    pub bagging: Arc<Bagging>,
}

/// A tree of a forest.
#[derive(Debug, Clone, PartialEq)]
pub struct Member {
    /// The tree, which other forests may share.
    pub tree: Arc<Tree>,
    /// Where its rows came from, if that is known.
    pub origin: Option<Origin>,
}

/// One or more trees of the same shape.
#[derive(Debug, Clone, PartialEq)]
pub struct Forest {
    members: Vec<Member>,
    n_nodes: usize,
    total_depth: usize,
}

impl From<Tree> for Forest {
    fn from(tree: Tree) -> Self {
        let (n_nodes, total_depth) = (tree.n_nodes(), tree.depth());
        Self { members: vec![Member { tree: Arc::new(tree), origin: None }], n_nodes, total_depth }
    }
}

impl Forest {
    /// The forest of these trees, in this order.
    pub fn new(members: Vec<Member>) -> Result<Self> {
        ensure!(!members.is_empty(), "a forest needs at least one tree");
        let (first, trees) = (members[0].tree.shape(), || members.iter().map(|member| &member.tree));
        ensure!(
            trees()
                .all(|tree| (tree.shape().n_features, &tree.shape().outputs)
                    == (first.n_features, &first.outputs)),
            "the trees differ in their features, outputs or classes"
        );
        let (n_nodes, total_depth) =
            (trees().map(|tree| tree.n_nodes()).sum(), trees().map(|tree| tree.depth()).sum());
        Ok(Self { members, n_nodes, total_depth })
    }

    /// The forest of all these forests' trees. Neighbours that were drawn by equal plans share one copy.
    pub fn join<'a>(forests: impl IntoIterator<Item = &'a Self>) -> Result<Self> {
        let mut members: Vec<_> = forests.into_iter().flat_map(Self::members).cloned().collect_fallibly();
        let mut plans: Vec<_> =
            members.iter_mut().filter_map(|member| member.origin.as_mut()).collect_fallibly();
        let mut last: Option<Arc<Bagging>> = None;
        for run in plans.chunk_by_mut(|a, b| Arc::ptr_eq(&a.bagging, &b.bagging)) {
            let own = &run[0].bagging;
            let shared = last.filter(|last| Arc::ptr_eq(last, own) || last == own).unwrap_or(Arc::clone(own));
            run.iter_mut().for_each(|origin| origin.bagging = Arc::clone(&shared));
            last = Some(shared);
        }
        Self::new(members)
    }

    /// The trees, in order.
    pub fn members(&self) -> &[Member] {
        &self.members
    }

    /// One tree.
    #[inline]
    pub fn tree(&self, index: usize) -> &Tree {
        &self.members[index].tree
    }

    /// What the trees take and give.
    pub fn shape(&self) -> &Shape {
        self.tree(0).shape()
    }

    /// The number of nodes in all the trees.
    pub fn n_nodes(&self) -> usize {
        self.n_nodes
    }

    /// The most steps that predicting one row can take.
    pub fn total_depth(&self) -> usize {
        self.total_depth
    }

    /// The features that any tree splits.
    pub fn split_features(&self) -> HashSet<usize> {
        // By slot, so that a leaf needs no branch.
        let mut is_split = vec![false; 1 + self.shape().n_features];
        let mut features = HashSet::new();
        for member in &self.members {
            for node in &member.tree.nodes {
                if !std::mem::replace(&mut is_split[node.slot()], true) {
                    features.extend(node.slot().checked_sub(1));
                }
            }
            if features.len() == self.shape().n_features {
                break;
            }
        }
        features
    }

    /// Each feature's share of the fall in impurity, averaged over the trees. All zero if nothing fell.
    pub fn feature_importances(&self, control: Control) -> Result<Vec<f64>> {
        let normalised = |mut values: Vec<f64>| {
            let total: f64 = values.iter().sum();
            values.iter_mut().filter(|_| total > 0.0).for_each(|value| *value /= total);
            values
        };
        let mut sums = zeros(self.shape().n_features);
        for members in self.members.chunks(16 * control.threads()) {
            for shares in control.map(members, |member| Ok(normalised(member.tree.impurity_decreases())))? {
                sums.iter_mut().zip(shares).for_each(|(sum, share)| *sum += share);
            }
        }
        Ok(normalised(sums))
    }
}
