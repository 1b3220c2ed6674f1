//! How a booster's trees are arranged. A file must hold them in this way, and Python relies on it.
//!
//! A round has one tree for each *score*. Scores are the ensemble's channels, but for two classes, which have one
//! score: that of the second class. The first has neither trees nor a bias.

use std::ops::Range;

use crate::data::Outputs;
use crate::ensemble::{Ensemble, Member};
use crate::tree::{LeafKind, Shape};

/// The channels that hold a booster's scores.
pub(crate) fn score_channels(shape: &Shape) -> Range<usize> {
    match &shape.outputs {
        Outputs::Classes(counts) if *counts == [2] => 1..2,
        outputs => 0..outputs.channels(),
    }
}

/// Whether the ensemble is a sum of whole rounds, each with one tree for each score, in order.
pub(crate) fn has_rounds(ensemble: &Ensemble) -> bool {
    let channels = score_channels(ensemble.shape());
    let is_in_place = |(member, channel): (&Member, usize)| {
        member.first_channel == channel && member.tree.shape().outputs.channels() == 1
    };
    ensemble.shape().leaf_kind == LeafKind::Scores
        && ensemble.head().divisor == 1.0
        && ensemble.n_trees().is_multiple_of(channels.len())
        && ensemble.members().iter().zip(channels.cycle()).all(is_in_place)
}
