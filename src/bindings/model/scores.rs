//! A booster's raw scores, for any range of its rounds.

use std::ops::Range;
use std::sync::Arc;

use crate::ensemble::{Ensemble, Head, Link};
use crate::format::rounds::score_channels;
use crate::support::error::{Result, ensure, table};
use crate::support::memory::CollectFallibly;
use crate::tree::{LeafKind, Shape, Summary, Tree, TreeBuilder};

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

/// A copy of a tree with this kind of leaf, and its values multiplied by `scale`.
pub(super) fn rescaled(tree: &Tree, scale: f64, leaf_kind: LeafKind) -> Result<Tree> {
    let shape = Shape { leaf_kind, ..Shape::clone(tree.shape()) };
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
