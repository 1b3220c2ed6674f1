//! What a tree, or an ensemble of trees, takes and gives.

use crate::data::Outputs;

/// What a tree, or an ensemble of trees, takes and gives.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Shape {
    /// The number of columns in a row.
    pub n_features: usize,
    /// The shape of a prediction.
    pub outputs: Outputs,
    /// What the leaves hold.
    pub leaf_kind: LeafKind,
}

/// What the values in a tree's leaves are.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LeafKind {
    /// Each class's share of the leaf's training weight.
    Shares,
    /// The mean or median of the leaf's training targets.
    Means,
    /// Any numbers, such as a booster's penalised steps. A split's value does not follow from its leaves' values, so
    /// the tree keeps one for each split.
    ///
    /// A *tree* of scores always has [`Outputs::Numbers`]. An *ensemble* of scores may have classes, and then each
    /// tree adds its numbers to some of the classes' channels.
    Scores,
}

impl Shape {
    /// The shape of a CART tree, whose leaves describe their training targets.
    pub fn of_targets(n_features: usize, outputs: Outputs) -> Self {
        let leaf_kind = match outputs {
            Outputs::Classes(_) => LeafKind::Shares,
            Outputs::Numbers(_) => LeafKind::Means,
        };
        Self { n_features, outputs, leaf_kind }
    }

    /// Whether a prediction has a channel for each class.
    #[inline]
    pub fn has_classes(&self) -> bool {
        matches!(self.outputs, Outputs::Classes(_))
    }
}
