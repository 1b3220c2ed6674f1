//! A run of small trees, as lists of conditions, splits and leaves.

use std::ops::Range;

use super::conditions::Conditions;
use super::leaves::{MAX_LEAVES, Split, splits};
use crate::ensemble::{Member, Voting};
use crate::support::memory::{CollectFallibly, GrowFallibly, with_capacity, zeros};

/// Sums stay in registers while they add a *group* of at most this many trees. A word for each tree fills a vector.
pub(super) const GROUP_TREES: usize = 8;

/// Some consecutive members of an ensemble, all with the same number of channels.
#[derive(Debug)]
pub(in crate::ensemble) struct SmallTrees {
    /// Their indices in the ensemble.
    pub members: Range<usize>,
    pub(super) conditions: Conditions,
    /// The number of channels that each tree adds to.
    pub(super) width: usize,
    /// Those of each channel are in the ensemble's order.
    trees: Vec<SmallTree>,
    /// Ranges of `trees` that add to the same channels.
    groups: Vec<Range<usize>>,
    splits: Vec<Split>,
    /// By tree and leaf, its node's number.
    nodes: Vec<u16>,
    /// By channel, tree and leaf. Padding at the end lets any byte be looked up from any tree's start.
    values: Vec<f64>,
}

/// One of some [`SmallTrees`].
#[derive(Debug)]
pub(super) struct SmallTree {
    /// The index in the ensemble.
    pub member: usize,
    pub first_channel: usize,
    splits: Range<usize>,
    /// The number of leaves in the trees before.
    first_leaf: usize,
}

impl SmallTrees {
    /// The form of `members[run]`.
    pub(super) fn new(members: &[Member], run: Range<usize>, voting: Voting) -> Self {
        let width = members[run.start].tree.shape().outputs.channels();
        let mut order = run.clone().collect_fallibly();
        if width == 1 {
            // A booster's classes take turns. Each has a sum of its own, so its trees can be brought together.
            order.sort_unstable_by_key(|&member| (members[member].first_channel, member));
        }
        let in_order = order.iter().map(|&member| &*members[member].tree);
        let rules = in_order.flat_map(|tree| (0..tree.n_nodes()).filter_map(|node| tree.rule(node)));
        let (conditions, numbers) = Conditions::of(rules);
        let n_leaves = numbers.len() + order.len();
        let mut small = Self {
            members: run,
            conditions,
            width,
            trees: with_capacity(order.len()),
            groups: Vec::new(),
            splits: with_capacity(numbers.len()),
            nodes: with_capacity(n_leaves),
            values: zeros(width * n_leaves + MAX_LEAVES),
        };
        for member in order {
            let Member { tree, first_channel } = &members[member];
            let first_split = small.splits.len();
            small.splits.extend_fallibly(splits(tree, &numbers[first_split..]));
            let splits = first_split..small.splits.len();
            small.push(SmallTree {
                member,
                first_channel: *first_channel,
                splits,
                first_leaf: small.nodes.len(),
            });
            for leaf in tree.leaves() {
                let values = &mut small.values[small.nodes.len()..];
                voting.cast(tree, leaf, |channel, value| values[channel * n_leaves] = value);
                small.nodes.push(leaf as u16);
            }
        }
        small
    }

    /// Adds a tree to the last group, or starts another.
    fn push(&mut self, tree: SmallTree) {
        match self.groups.last_mut() {
            Some(group)
                if group.len() < GROUP_TREES
                    && self.trees[group.start].first_channel == tree.first_channel =>
            {
                group.end += 1;
            }
            _ => self.groups.push_fallibly(self.trees.len()..self.trees.len() + 1),
        }
        self.trees.push(tree);
    }

    #[inline(always)]
    pub(super) fn groups(&self) -> impl ExactSizeIterator<Item = &[SmallTree]> {
        self.groups.iter().map(|group| &self.trees[group.clone()])
    }

    #[inline(always)]
    pub(super) fn splits(&self, tree: &SmallTree) -> &[Split] {
        &self.splits[tree.splits.clone()]
    }

    /// The node number of one of a tree's leaves.
    #[inline(always)]
    pub(super) fn node(&self, tree: &SmallTree, leaf: usize) -> u32 {
        self.nodes[tree.first_leaf + leaf].into()
    }

    /// The values in one of a tree's channels, by leaf.
    #[inline(always)]
    pub(super) fn values(&self, tree: &SmallTree, channel: usize) -> &[f64; MAX_LEAVES] {
        self.values[channel * self.nodes.len() + tree.first_leaf..]
            .first_chunk()
            .expect("the values are padded")
    }
}
