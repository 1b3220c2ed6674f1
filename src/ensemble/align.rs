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
    /// goes the way of a missing value. Every split of such a column becomes a split into sets.
    pub levels: HashMap<usize, Vec<(u32, u32)>>,
    /// The new shape of a prediction.
    pub outputs: Outputs,
    /// The new channel of each old one.
    pub channels: Vec<u32>,
}

impl Ensemble {
    /// The ensemble that predicts the same from the new codes.
    ///
    /// Any ensemble's levels can be renumbered, but only classes whose leaves are shares. A class that is new to a
    /// forest has the share zero, but there is no such natural score for it in a booster.
    pub fn aligned(&self, mut alignment: Alignment, control: Control) -> Result<Self> {
        let n_channels = self.shape.outputs.channels();
        ensure!(alignment.channels.len() == n_channels, Model, "each class needs one new place");
        let keeps_channels = alignment.outputs == self.shape.outputs
            && alignment.channels.iter().copied().eq(0..n_channels as u32);
        ensure!(
            keeps_channels || self.shape.leaf_kind == LeafKind::Shares,
            Model,
            "only class shares can be renumbered"
        );
        if keeps_channels && alignment.levels.is_empty() {
            return Ok(self.clone());
        }
        alignment.levels.values_mut().for_each(|pairs| pairs.sort_unstable());
        let shape = Arc::new(Shape { outputs: alignment.outputs.clone(), ..self.shape().clone() });
        let members = control.map(self.members(), |Member { tree, first_channel }| {
            // In a sum of scores, each tree has a shape of its own.
            let tree_shape = if keeps_channels { tree.shape() } else { &shape };
            let tree = alignment.tree(tree, Arc::clone(tree_shape))?;
            Ok(Member { tree: Arc::new(tree), first_channel: *first_channel })
        })?;
        Self::new(shape, members, self.head.clone())
    }
}

impl Alignment {
    /// Builds the tree again, since a split whose sides change places changes the order of the nodes.
    fn tree(&self, old: &Tree, shape: Arc<Shape>) -> Result<Tree> {
        let mut summaries = with_capacity(old.n_nodes());
        old.replay(|_, summary| summaries.push(summary.map(|summary| self.summary(summary))));
        let mut builder = TreeBuilder::new(shape, old.criterion());
        let mut waiting = vec![0];
        while let Some(node) = waiting.pop() {
            let summary = summaries[node].as_ref();
            if let (Some(rule), Some([left, right])) = (old.rule(node), old.children(node)) {
                let (rule, swaps_sides) = self.rule(rule);
                builder.split(&rule, summary);
                // The child that is pushed last is built first, and so becomes the left one.
                waiting.extend(if swaps_sides { [left, right] } else { [right, left] });
            } else if let Some(summary) = summary {
                builder.leaf(summary);
            }
        }
        builder.finish(old.weight_unit())
    }

    fn summary(&self, old: &Summary) -> Summary {
        let mut new = old.clone();
        new.values.iter_mut().for_each(|(channel, _)| *channel = self.channels[*channel as usize]);
        new.values.sort_unstable_by_key(|&(channel, _)| channel);
        new
    }

    /// The new rule, and whether its sides have changed places. They do if the old rule sent missing values left,
    /// because a split into sets always sends them right. The pairs of codes must be sorted.
    fn rule(&self, old: Rule) -> (Rule, bool) {
        let feature = old.feature();
        let Some(pairs) = self.levels.get(&feature) else { return (old, false) };
        debug_assert!(pairs.is_sorted());
        let new_code = |&(_, new): &(u32, u32)| new;
        let swaps_sides = matches!(old, Rule::Threshold { missing_left: true, .. });
        let mut left: Levels = match old {
            Rule::Threshold { threshold, .. } => {
                let (low, high) =
                    pairs.split_at(pairs.partition_point(|&(old, _)| f64::from(old) <= threshold));
                if swaps_sides { high } else { low }.iter().map(new_code).collect()
            }
            Rule::Levels { left, .. } => {
                // One old level may have become several new ones.
                let pairs_of = |level: u32| {
                    let from_level = &pairs[pairs.partition_point(|&(old, _)| old < level)..];
                    from_level.iter().take_while(move |&&(old, _)| old == level)
                };
                left.into_iter().flat_map(pairs_of).map(new_code).collect()
            }
        };
        left.sort_unstable();
        (Rule::Levels { feature, left }, swaps_sides)
    }
}
