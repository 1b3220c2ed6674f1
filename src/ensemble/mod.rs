//! Trees that predict together: as a mean, a vote, or a sum with a bias and a link.
//!
//! An [`Ensemble`] is all that prediction, SHAP values, partial dependence, proximity and the exports read. It
//! knows nothing of how its trees were grown.
//!
//! A prediction has one number for each *channel*: each output of a regression, or each class of each output. Every
//! [`Member`] adds the values in the row's leaf to some of the channels, and the [`Head`] then computes
//! `link(bias + sum / divisor)`. The value before the link is the *raw score*.
//!
//! | Model | Leaves | A tree adds to | Head |
//! |---|---|---|---|
//! | Forest | Shares or means | Every channel | [`Head::mean_of`], with soft or hard [`Voting`] |
//! | Boosted regression | Scores | The one channel | [`Head::sum`], with [`Link::Identity`] or [`Link::Exp`] |
//! | Boosted, two classes | Scores | The second class | [`Head::sum`], with [`Link::Softmax`] |
//! | Boosted, more classes | Scores | One class | [`Head::sum`], with [`Link::Softmax`] |
//!
//! `tests/ensemble.rs` builds each kind of sum by hand.

mod align;
mod bitwise;
mod by_leaf;
mod dependence;
mod head;
pub mod onnx;
mod predict;
mod proximity;
mod reading;
mod shap;
mod voting;
pub(crate) mod walk;

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use bytemuck::Zeroable;

pub use align::Alignment;
use bitwise::Runs;
pub(crate) use by_leaf::ByLeaf;
pub use head::{Head, Link};
pub use proximity::Neighbours;
pub use voting::Voting;
use voting::first_highest;

use crate::support::error::{Result, ensure};
use crate::support::memory::{CollectFallibly, catch_exhaustion, large_zeros, zeros};
use crate::support::parallel::Control;
use crate::tree::{LeafKind, Shape, Tree};

/// Each tree in progress has a number for every feature. More at once share the work more evenly, and take more memory.
const IMPORTANCE_TREES_PER_THREAD: usize = 16;

/// A tree of an ensemble.
#[derive(Debug, Clone, PartialEq)]
pub struct Member {
    /// The tree, which other ensembles may share.
    pub tree: Arc<Tree>,
    /// The ensemble's channel to which the tree's first channel is added. It is zero in a forest. A booster has one
    /// tree for each class, which adds to that class's channel alone.
    pub first_channel: usize,
}

impl Member {
    /// Refuses a tree that cannot be part of an ensemble of this shape.
    fn check(&self, shape: &Shape) -> Result<()> {
        let own = &**self.tree.shape();
        let fits = match shape.leaf_kind {
            LeafKind::Scores => own.n_features == shape.n_features,
            LeafKind::Shares | LeafKind::Means => own == shape,
        };
        ensure!(fits, Model, "the trees differ in their features, outputs or classes");
        let end = self.first_channel.saturating_add(own.outputs.channels());
        let channels = shape.outputs.channels();
        ensure!(
            end <= channels,
            Model,
            "a tree adds to the channels {}..{end}, but the ensemble has {channels}",
            self.first_channel
        );
        Ok(())
    }
}

/// One or more trees, and the [`Head`] that turns the sum of their leaves into a prediction. Cloning is cheap.
#[derive(Debug, Clone, PartialEq)]
pub struct Ensemble {
    shape: Arc<Shape>,
    members: Arc<Vec<Member>>,
    head: Head,
    n_nodes: usize,
    total_depth: usize,
    runs: Runs,
}

impl Ensemble {
    /// The ensemble that adds up these trees in this order.
    ///
    /// Unless the shape's leaves are [scores](LeafKind::Scores), every tree must have that same shape, and the head
    /// must take their mean. So a prediction of shares is always a probability.
    pub fn new(shape: Arc<Shape>, members: Vec<Member>, head: Head) -> Result<Self> {
        ensure!(!members.is_empty(), Model, "an ensemble needs at least one tree");
        ensure!(
            shape.outputs.spans().all(|span| !span.is_empty()),
            Model,
            "each output needs at least one class"
        );
        head.check(&shape, members.len())?;
        members.iter().try_for_each(|member| member.check(&shape))?;
        let n_nodes = members.iter().map(|member| member.tree.n_nodes()).sum();
        let total_depth = members.iter().map(|member| member.tree.depth()).sum();
        let runs = Runs::new(&shape);
        Ok(Self { shape, members: Arc::new(members), head, n_nodes, total_depth, runs })
    }

    /// The ensemble that predicts the mean of these trees, which must all have one shape.
    pub fn mean_of(trees: impl IntoIterator<Item = Arc<Tree>>) -> Result<Self> {
        let members = trees.into_iter().map(|tree| Member { tree, first_channel: 0 }).collect_fallibly();
        ensure!(!members.is_empty(), Model, "a forest needs at least one tree");
        let shape = Arc::clone(members[0].tree.shape());
        let head = Head::mean_of(members.len());
        Self::new(shape, members, head)
    }

    /// The same trees, voting in this way. Only leaves of class shares can vote, so other ensembles stay as they are.
    pub fn with_voting(&self, voting: Voting) -> Self {
        let mut ensemble = self.clone();
        if self.shape.leaf_kind == LeafKind::Shares {
            ensemble.head.voting = voting;
        }
        ensemble
    }

    /// The trees, in order.
    pub fn members(&self) -> &[Member] {
        &self.members
    }

    /// The number of trees.
    pub fn n_trees(&self) -> usize {
        self.members.len()
    }

    /// One tree.
    #[inline]
    pub fn tree(&self, index: usize) -> &Tree {
        &self.members[index].tree
    }

    /// What the ensemble takes and gives.
    pub fn shape(&self) -> &Shape {
        &self.shape
    }

    /// How the sum of the trees becomes a prediction.
    pub fn head(&self) -> &Head {
        &self.head
    }

    /// The number of nodes in all the trees.
    pub fn n_nodes(&self) -> usize {
        self.n_nodes
    }

    /// The most steps that predicting one row can take.
    pub fn total_depth(&self) -> usize {
        self.total_depth
    }

    /// The trees' indices, at most `size` at a time.
    pub(crate) fn batches(&self, size: usize) -> impl Iterator<Item = Range<usize>> + use<> {
        let n_trees = self.n_trees();
        (0..n_trees).step_by(size).map(move |start| start..n_trees.min(start + size))
    }

    /// The features that any tree splits.
    pub fn split_features(&self) -> HashSet<usize> {
        // Indexed by slot, which is 0 at a leaf and otherwise one more than the feature, so that a leaf needs no branch.
        let mut is_split = vec![false; 1 + self.shape().n_features];
        let mut features = HashSet::new();
        for member in self.members() {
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

    /// Each feature's share of the decrease in impurity. All are zero if no split decreased it.
    ///
    /// The trees of a forest count equally. In a sum of scores they count by their decreases, since a booster's late
    /// trees fit residuals that are far smaller than the first tree's.
    pub fn feature_importances(&self, control: Control) -> Result<Vec<f64>> {
        let importances_in = |member: &Member| {
            let decreases = member.tree.impurity_decreases();
            Ok(if self.shape.leaf_kind == LeafKind::Scores { decreases } else { as_shares(decreases) })
        };
        let mut sums = zeros(self.shape.n_features);
        for members in self.members.chunks(IMPORTANCE_TREES_PER_THREAD * control.threads()) {
            for importances in control.map(members, importances_in)? {
                sums.iter_mut().zip(importances).for_each(|(sum, importance)| *sum += importance);
            }
        }
        Ok(as_shares(sums))
    }
}

/// A table of results that start at zero. Its pages are first touched by the threads that fill it, not by this one.
///
/// Each should start by writing zeros. A page that is first read is mapped twice, which interrupts the other threads.
fn zero_table<T: Zeroable>(n_rows: usize, width: usize) -> Result<Vec<T>> {
    catch_exhaustion(|| Ok(large_zeros(n_rows.saturating_mul(width))))
}

/// Scales values that are not negative to sum to one, unless they are all zero.
fn as_shares(mut values: Vec<f64>) -> Vec<f64> {
    let total: f64 = values.iter().sum();
    if total > 0.0 {
        values.iter_mut().for_each(|value| *value /= total);
    }
    values
}
