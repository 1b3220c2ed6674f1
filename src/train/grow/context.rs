//! What stays the same throughout a fit, and throughout one tree.

use std::sync::Arc;

use crate::support::parallel::Control;
use crate::train::params::TreeParams;
use crate::train::split::RankReader;
use crate::tree::Shape;

/// What all the trees of a fit are grown from.
#[derive(Debug, Clone, Copy)]
pub(crate) struct FitContext<'a> {
    pub reader: &'a RankReader<'a>,
    pub shape: &'a Arc<Shape>,
    pub params: &'a TreeParams,
    /// Whether the trees draw their rows or their cuts at random, and so are meant to be averaged.
    pub is_randomised: bool,
}

/// What all the nodes of one tree share.
#[derive(Debug, Clone, Copy)]
pub(crate) struct TreeContext<'a> {
    /// The weight of the root, in the tree's units.
    pub weight: f64,
    /// The caller's weight for each of those units.
    pub weight_unit: f64,
    pub control: Control<'a>,
}
