//! C4.5 (Quinlan, 1993), in the variant that Weka calls J48.
//!
//! C4.5 extends ID3 in four ways. It chooses splits by gain ratio, which does not favour features with many
//! values as the plain gain does. It splits a numeric feature at a threshold. It sends a row with a missing
//! value down every branch, as fractions. And it prunes the tree by a pessimistic estimate of its errors.
//!
//! The constants in this folder are J48's, and are kept so that the trees are the same as J48's.

mod error_estimate;
mod gain_ratio;
mod prune;
mod raising;

use super::model::Tree;
use super::training::{Data, Limits, TargetKind, grow};
use crate::support::error::Result;
use crate::support::memory::copied;
use crate::support::parallel::Control;

/// The options of C4.5.
#[derive(Debug, Clone, Copy)]
pub struct C45 {
    /// The weight that at least two branches of a split must have.
    pub min_leaf: f64,
    /// The confidence factor of pruning, which is at most 0.5. A lower one prunes more. `None` does not
    /// prune.
    pub confidence: Option<f64>,
    /// Whether pruning may replace a node by the subtree of its heaviest child.
    pub raises_subtrees: bool,
}

impl C45 {
    /// Grows a classification tree and prunes it.
    pub fn fit(self, data: &Data, limits: Limits, control: Control) -> Result<Tree> {
        data.check(TargetKind::Classes)?;
        // A lighter node cannot have two branches of `min_leaf`, so it need not be searched.
        let limits = Limits { min_split: limits.min_split.max(2.0 * self.min_leaf), ..limits };
        let mut nodes = grow(data, copied(&data.cases), limits, control, |sample, table| {
            gain_ratio::choose_split(sample, table, self.min_leaf)
        })?;
        prune::collapse_useless_subtrees(&mut nodes);
        if let Some(confidence) = self.confidence {
            nodes = prune::prune(data, nodes, confidence, self.raises_subtrees, control)?;
        }
        Ok(Tree::new(nodes, data.n_features(), data.n_classes))
    }
}
