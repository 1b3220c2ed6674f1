//! A run of small trees in the form that sets of rows go through, and the sum of their leaves.

use std::ops::Range;

use super::answers::Answers;
use super::conditions::Conditions;
use super::leaves::{LeafFinder, Leaves, MAX_LEAVES, Split, splits};
use super::row_set::TILE_ROWS;
use crate::data::{Float, Matrix};
use crate::ensemble::{Member, Voting};
use crate::support::cpu::{Cpu, vectorised};
use crate::support::error::Result;
use crate::support::lanes::each_of;
use crate::support::memory::{CollectFallibly, GrowFallibly, with_capacity};
use crate::support::parallel::Control;

/// A row's sum stays in a register while it adds this many trees. The addresses of more would not fit in the others.
const GROUP_TREES: usize = 8;
/// The values of a tree that only fills up a group. A sum that starts at 0.0 is never -0.0, so they change no bit.
static ZEROS: [f64; MAX_LEAVES] = [0.0; _];

/// Some consecutive members of an ensemble, all with the same number of channels.
#[derive(Debug)]
pub(in crate::ensemble) struct SmallTrees {
    /// Their indices in the ensemble.
    pub members: Range<usize>,
    conditions: Conditions,
    /// Those of each channel are in the ensemble's order.
    trees: Vec<SmallTree>,
    splits: Vec<Split>,
    /// By tree, channel and leaf. Padding at the end lets any byte be looked up from any start.
    values: Vec<f64>,
    /// The number of channels that each tree adds to.
    width: usize,
}

#[derive(Debug)]
struct SmallTree {
    /// The index in the ensemble.
    member: usize,
    first_channel: usize,
    splits: Range<usize>,
    first_value: usize,
}

impl SmallTrees {
    /// The form of `members[run]`.
    pub fn new(members: &[Member], run: Range<usize>, voting: Voting) -> Self {
        let width = members[run.start].tree.shape().outputs.channels();
        let mut order = run.clone().collect_fallibly();
        if width == 1 {
            // A booster's classes take turns. Each has a sum of its own, so its trees can be brought together.
            order.sort_unstable_by_key(|&member| (members[member].first_channel, member));
        }
        let in_order = order.iter().map(|&member| &*members[member].tree);
        let rules = in_order.flat_map(|tree| (0..tree.n_nodes()).filter_map(|node| tree.rule(node)));
        let (conditions, numbers) = Conditions::of(rules);
        let mut small = Self {
            members: run,
            conditions,
            trees: with_capacity(order.len()),
            splits: with_capacity(numbers.len()),
            values: with_capacity((numbers.len() + order.len()) * width + MAX_LEAVES),
            width,
        };
        for member in order {
            let Member { tree, first_channel } = &members[member];
            let first_split = small.splits.len();
            let first_value = small.values.len();
            small.splits.extend_fallibly(splits(tree, &numbers[first_split..]));
            small.values.resize_fallibly(first_value + width * tree.n_leaves(), 0.0);
            for (index, leaf) in tree.leaves().enumerate() {
                let values = &mut small.values[first_value + index..];
                voting.cast(tree, leaf, |channel, value| values[channel * tree.n_leaves()] = value);
            }
            let splits = first_split..small.splits.len();
            small.trees.push(SmallTree { member, first_channel: *first_channel, splits, first_value });
        }
        small.values.extend_fallibly(ZEROS);
        small
    }

    /// The values in one of a tree's channels, by leaf.
    #[inline(always)]
    fn values(&self, tree: &SmallTree, channel: usize) -> &[f64; MAX_LEAVES] {
        let start = tree.first_value + channel * (tree.splits.len() + 1);
        self.values[start..].first_chunk().expect("the values are padded")
    }
}

/// One thread's means of taking the rows of a matrix through some [`SmallTrees`].
pub(in crate::ensemble) struct Reader<'a, T> {
    pub small: &'a SmallTrees,
    matrix: Matrix<'a, T>,
    cpu: Cpu,
    answers: Answers<'a, T>,
    finder: Box<LeafFinder>,
}

impl<'a, T: Float> Reader<'a, T> {
    pub fn new(small: &'a SmallTrees, matrix: Matrix<'a, T>, cpu: Cpu) -> Self {
        let answers = Answers::new(&small.conditions, &matrix);
        Self { small, matrix, cpu, answers, finder: Box::new(LeafFinder::new()) }
    }

    /// Adds the trees' values to `sums`, which has `channels` for each of these rows in turn.
    pub fn add_values(
        &mut self,
        rows: Range<usize>,
        sums: &mut [f64],
        channels: usize,
        control: Control,
    ) -> Result<()> {
        let small = self.small;
        self.for_each_group(rows, control, |tile, group, leaves| {
            for channel in 0..small.width {
                let values = |index| group.get(index).map_or(&ZEROS, |tree| small.values(tree, channel));
                let first_sum = tile.start * channels + group[0].first_channel + channel;
                add_group(
                    leaves,
                    each_of(&ZEROS, values),
                    &mut sums[first_sum..tile.end * channels],
                    channels,
                );
            }
        })
    }

    /// Calls `visit(member, start, leaves)` with the node numbers of the leaves of some rows, the first of which is
    /// `start` after the first of `rows`. The trees must have been made from `members`.
    pub fn visit_leaves(
        &mut self,
        rows: Range<usize>,
        members: &[Member],
        control: Control,
        mut visit: impl FnMut(usize, usize, &[u32]),
    ) -> Result<()> {
        let mut nodes = [0; MAX_LEAVES];
        let mut found = [0; TILE_ROWS];
        self.for_each_group(rows, control, |tile, group, leaves| {
            for (tree, leaves) in group.iter().zip(leaves) {
                let own_leaves = members[tree.member].tree.leaves();
                nodes.iter_mut().zip(own_leaves).for_each(|(node, leaf)| *node = leaf as u32);
                let found = &mut found[..tile.len()];
                found.iter_mut().enumerate().for_each(|(row, node)| *node = nodes[leaves.get(row)]);
                visit(tree.member, tile.start, found);
            }
        })
    }

    /// Gives `visit` the leaves of each tile in each group of trees that add to the same channels. A tile's range
    /// counts from the first of `rows`.
    fn for_each_group(
        &mut self,
        rows: Range<usize>,
        control: Control,
        mut visit: impl FnMut(Range<usize>, &[SmallTree], &[Leaves; GROUP_TREES]),
    ) -> Result<()> {
        let mut leaves = [Leaves::ZEROS; GROUP_TREES];
        for start in (0..rows.len()).step_by(TILE_ROWS) {
            let tile = start..rows.len().min(start + TILE_ROWS);
            self.answers.load(self.cpu, self.matrix, rows.start + tile.start..rows.start + tile.end);
            let by_channel = self.small.trees.chunk_by(|a, b| a.first_channel == b.first_channel);
            for group in by_channel.flat_map(|trees| trees.chunks(GROUP_TREES)) {
                control.check()?;
                self.find_leaves(group, &mut leaves);
                visit(tile.clone(), group, &leaves);
            }
        }
        Ok(())
    }

    fn find_leaves(&mut self, group: &[SmallTree], leaves: &mut [Leaves; GROUP_TREES]) {
        vectorised!(self.cpu, simd => for (tree, leaves) in group.iter().zip(leaves) {
            self.finder.find(simd, &self.small.splits[tree.splits.clone()], &self.answers.left, leaves);
        });
    }
}

/// Adds the value of each tree's leaf, in order, to every `stride`th of `sums`.
#[inline(never)]
fn add_group(
    leaves: &[Leaves; GROUP_TREES],
    values: [&[f64; MAX_LEAVES]; GROUP_TREES],
    sums: &mut [f64],
    stride: usize,
) {
    let mut row = 0;
    while let Some(sum) = sums.get_mut(row * stride) {
        for tree in 0..GROUP_TREES {
            *sum += values[tree][leaves[tree].get(row)];
        }
        row += 1;
    }
}
