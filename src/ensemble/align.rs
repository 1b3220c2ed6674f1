//! Renumbers an ensemble's levels and classes, so that it can be joined with one that knows others.

use std::collections::HashMap;
use std::sync::Arc;

use super::{Ensemble, Member};
use crate::data::Outputs;
use crate::support::error::{Result, ensure};
use crate::support::memory::with_capacity;
use crate::support::parallel::Control;
use crate::tree::{LeafKind, Levels, Rule, Shape, Summary, Tree, TreeBuilder};

/// How old codes become new ones.
#[derive(Debug, Clone)]
pub struct Alignment {
    /// For each column whose codes change, its levels as `(old, new)` codes. A new code that is not listed
    /// goes the way of a gap. Every split of such a column becomes a split into sets.
    pub levels: HashMap<usize, Vec<(u32, u32)>>,
    /// The new shape of a prediction.
    pub outputs: Outputs,
    /// The new channel of each old one.
    pub channels: Vec<u32>,
}

impl Ensemble {
    /// The ensemble that predicts the same from the new codes.
    pub fn aligned(&self, mut alignment: Alignment, control: Control) -> Result<Self> {
        ensure!(
            alignment.channels.len() == self.shape().outputs.channels(),
            Model,
            "each class needs one new place"
        );
        alignment.levels.values_mut().for_each(|pairs| pairs.sort_unstable());
        let keeps_channels = alignment.outputs == self.shape().outputs
            && alignment.channels.iter().copied().eq(0..alignment.channels.len() as u32);
        ensure!(
            keeps_channels || self.shape().leaf_kind == LeafKind::Shares,
            Model,
            "only class shares can be renumbered"
        );
        if keeps_channels && alignment.levels.is_empty() {
            return Ok(self.clone());
        }
        let members = control.map(self.members(), |member| {
            Ok(Member { tree: Arc::new(alignment.tree(&member.tree)?), first_channel: member.first_channel })
        })?;
        Self::new(Arc::new(alignment.shape(self.shape())), members, self.head().clone())
    }
}

impl Alignment {
    /// The new shape of a tree or an ensemble. Only shares are renumbered, since a class has no natural score.
    fn shape(&self, old: &Shape) -> Shape {
        let outputs = if old.leaf_kind == LeafKind::Shares { &self.outputs } else { &old.outputs };
        Shape { outputs: outputs.clone(), ..old.clone() }
    }

    fn tree(&self, tree: &Tree) -> Result<Tree> {
        let mut summaries = with_capacity(tree.n_nodes());
        tree.replay(|_, summary| summaries.push(summary.map(|summary| self.summary(summary))));
        let shape = self.shape(tree.shape());
        let (mut builder, mut waiting) = (TreeBuilder::new(Arc::new(shape), tree.criterion()), vec![0]);
        while let Some(node) = waiting.pop() {
            let summary = summaries[node].as_ref();
            if let (Some(rule), Some([left, right])) = (tree.rule(node), tree.children(node)) {
                let (rule, is_swapped) = self.rule(rule);
                builder.split(&rule, summary);
                waiting.extend(if is_swapped { [left, right] } else { [right, left] });
            } else if let Some(summary) = summary {
                builder.leaf(summary);
            }
        }
        builder.finish(tree.weight_unit())
    }

    fn summary(&self, old: &Summary) -> Summary {
        let mut new = old.clone();
        new.values.iter_mut().for_each(|(channel, _)| *channel = self.channels[*channel as usize]);
        new.values.sort_unstable_by_key(|&(channel, _)| channel);
        new
    }

    /// The new rule, and whether its sides have changed places: a split into sets sends gaps right.
    fn rule(&self, rule: Rule) -> (Rule, bool) {
        let feature = rule.feature();
        let Some(pairs) = self.levels.get(&feature) else { return (rule, false) };
        let (mut left, is_swapped): (Levels, _) = match rule {
            Rule::Threshold { threshold, missing_left, .. } => {
                let (low, high) =
                    pairs.split_at(pairs.partition_point(|pair| f64::from(pair.0) <= threshold));
                (if missing_left { high } else { low }.iter().map(|pair| pair.1).collect(), missing_left)
            }
            Rule::Levels { left, .. } => {
                let pairs_of = |old: u32| {
                    let from = &pairs[pairs.partition_point(|pair| pair.0 < old)..];
                    from.iter().take_while(move |pair| pair.0 == old)
                };
                (left.into_iter().flat_map(pairs_of).map(|pair| pair.1).collect(), false)
            }
        };
        left.sort_unstable();
        (Rule::Levels { feature, left }, is_swapped)
    }
}
