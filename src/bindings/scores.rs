//! A booster's raw scores, for any range of its rounds.
//!
//! A round has one tree for each *score*. Scores are the ensemble's channels, but for two classes, which have one
//! score: that of the second class. The first has neither trees nor a bias.

use std::ops::Range;
use std::sync::Arc;

use crate::data::Outputs;
use crate::ensemble::{Ensemble, Head, Link, Member};
use crate::support::error::{Result, ensure, table};
use crate::support::memory::CollectFallibly;
use crate::tree::{LeafKind, Shape, Summary, Tree, TreeBuilder};

/// The channels that hold a booster's scores.
pub(super) fn score_channels(shape: &Shape) -> Range<usize> {
    match &shape.outputs {
        Outputs::Classes(counts) if *counts == [2] => 1..2,
        outputs => 0..outputs.channels(),
    }
}

/// Rows of all the channels, as rows of the scores alone.
pub(super) fn channels_to_scores(channels: Vec<f64>, shape: &Shape) -> Vec<f64> {
    let kept = score_channels(shape);
    if kept.start == 0 {
        return channels;
    }
    channels.into_iter().skip(kept.start).step_by(kept.end).collect_fallibly()
}

/// The predictions, with all the channels of each row, that follow from rows of raw scores.
pub(super) fn predictions_from(scores: &[f64], ensemble: &Ensemble) -> Result<Vec<f64>> {
    let shape = ensemble.shape();
    let filled = score_channels(shape);
    let mut predictions = table(scores.len() / filled.len(), filled.end, 0.0)?;
    for (row, scores) in predictions.chunks_mut(filled.end).zip(scores.chunks(filled.len())) {
        row[filled.clone()].copy_from_slice(scores);
    }
    ensemble.head().link.apply(&mut predictions, &shape.outputs);
    Ok(predictions)
}

/// The ensemble whose raw scores are the sums of the trees of these rounds, without the bias.
pub(super) fn sum_of_rounds(ensemble: &Ensemble, rounds: Range<usize>) -> Result<Ensemble> {
    let n_scores = score_channels(ensemble.shape()).len();
    let n_rounds = ensemble.n_trees() / n_scores;
    ensure!(
        !rounds.is_empty() && rounds.end <= n_rounds,
        Model,
        "the rounds {rounds:?} are not among the model's {n_rounds}"
    );
    let members = &ensemble.members()[rounds.start * n_scores..rounds.end * n_scores];
    let members = members.iter().cloned().collect_fallibly();
    Ensemble::new(Arc::new(ensemble.shape().clone()), members, Head::sum(Vec::new(), Link::Identity))
}

/// Whether the ensemble is a sum of whole rounds, each with one tree for each score, in order.
pub(super) fn has_rounds(ensemble: &Ensemble) -> bool {
    let channels = score_channels(ensemble.shape());
    let is_in_place = |(member, channel): (&Member, usize)| {
        member.first_channel == channel && member.tree.shape().outputs.channels() == 1
    };
    ensemble.shape().leaf_kind == LeafKind::Scores
        && ensemble.n_trees().is_multiple_of(channels.len())
        && ensemble.members().iter().zip(channels.cycle()).all(is_in_place)
}

/// A booster's tree as an ordinary regression tree, with its values multiplied by `scale`.
pub(super) fn as_regression_tree(tree: &Tree, scale: f64) -> Result<Tree> {
    let shape = Shape::of_targets(tree.shape().n_features, tree.shape().outputs.clone());
    let mut builder = TreeBuilder::new(Arc::new(shape), tree.criterion());
    let scaled = |summary: &Summary| Summary {
        values: summary.values.iter().map(|&(channel, value)| (channel, value * scale)).collect(),
        ..*summary
    };
    tree.replay(|rule, summary| match (rule, summary.map(scaled)) {
        (Some(rule), summary) => builder.split(rule, summary.as_ref()),
        (None, Some(summary)) => builder.leaf(&summary),
        (None, None) => {}
    });
    builder.finish(tree.weight_unit())
}
