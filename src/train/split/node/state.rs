//! What a node inherits from its ancestors.

use crate::support::rng::derive;
use crate::train::split::features::KnownConstants;

/// What the search must know about a node, besides its rows.
#[derive(Debug, Clone, Copy)]
pub(crate) struct NodeState {
    /// The source of all the node's randomness. Streams 0 and 1 are its children's keys, and the rest its features'.
    pub(in crate::train::split) key: u64,
    /// The lowest and highest prediction that monotonic constraints let it make.
    pub bounds: [f64; 2],
    pub(in crate::train::split) constants: KnownConstants,
    /// The source of the random choices that must agree throughout the tree.
    pub(in crate::train::split) tree_key: u32,
    /// The categories that an ancestor split while trusting their single rows, as a bit for each feature modulo 32.
    /// Sharing a bit only makes a category pool fewer of its levels.
    trusted_categories: u32,
}

impl NodeState {
    /// The root of the tree that has this key.
    pub fn root(key: u64) -> Self {
        Self {
            key,
            bounds: [f64::NEG_INFINITY, f64::INFINITY],
            constants: KnownConstants::default(),
            tree_key: key as u32,
            trusted_categories: 0,
        }
    }

    /// The states of the left and the right child.
    #[inline(always)]
    pub fn children(&self) -> [Self; 2] {
        [Self { key: derive(self.key, 0), ..*self }, Self { key: derive(self.key, 1), ..*self }]
    }

    /// Must be called before the node is searched out of depth-first order, or by another splitter.
    #[inline(always)]
    pub fn forget_constants(&mut self) {
        self.constants = KnownConstants::default();
    }

    #[inline(always)]
    pub(in crate::train::split) fn trust_single_rows(&mut self, feature: u32) {
        self.trusted_categories |= 1 << (feature % u32::BITS);
    }

    #[inline(always)]
    pub(in crate::train::split) fn trusts_single_rows(&self, feature: u32) -> bool {
        self.trusted_categories >> (feature % u32::BITS) & 1 == 1
    }
}
