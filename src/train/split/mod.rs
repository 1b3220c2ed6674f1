//! Finds a node's best split, and applies it. It knows ranks and gains, and nothing about the order of growth.
//! `docs/split-search.md` explains the method on a worked example.
//!
//! Every kernel finds the same split. It has the highest gain; ties go to the feature with the lowest priority, then
//! to missing values on the right, then to the lowest threshold.
//!
//! Each folder imports only from those that are listed before it:
//!
//! | Folder | Job |
//! |---|---|
//! | `candidate/` | Which splits are allowed, and which of two is better |
//! | `ranks/` | Reads the ranks of a node's rows |
//! | `features/` | Draws the features that a node searches |
//! | `histogram/` | Tables of prefix sums, and the scan that scores them |
//! | `node/` | The options, and the node that is being searched |
//! | `kernel/` | The five kernels for numeric features, and the choice among them |
//! | `category/` | Subsets of a category's levels |
//!
//! On top of those, [`Splitter::find`] returns a [`FoundSplit`](apply::FoundSplit), which can be applied or dropped.

mod apply;
mod candidate;
mod category;
mod features;
mod histogram;
mod kernel;
mod node;
mod ranks;
mod splitter;

pub(crate) use apply::AppliedSplit;
pub(crate) use node::NodeState;
pub(crate) use ranks::RankReader;
pub(crate) use splitter::Splitter;
