//! Takes many rows through some small trees, a tile at a time.

use std::ops::Range;

use super::answers::Answers;
use super::leaves::{LeafFinder, Leaves, MAX_LEAVES};
use super::row_set::TILE_ROWS;
use super::trees::{GROUP_TREES, SmallTree, SmallTrees};
use crate::data::{Float, Matrix};
use crate::support::cpu::{Cpu, vectorised};
use crate::support::error::Result;
use crate::support::lanes::each_of;
use crate::support::parallel::Control;

/// The values of a tree that only fills up a group. A sum that starts at 0.0 is never -0.0, so they change no bit.
static ZEROS: [f64; MAX_LEAVES] = [0.0; _];

/// One thread's space for the tiles of a matrix.
pub(super) struct Tiles<'a, T> {
    small: &'a SmallTrees,
    matrix: Matrix<'a, T>,
    cpu: Cpu,
    answers: Answers<'a, T>,
    finder: LeafFinder,
}

impl<'a, T: Float> Tiles<'a, T> {
    pub fn new(small: &'a SmallTrees, matrix: Matrix<'a, T>, cpu: Cpu) -> Self {
        let answers = Answers::new(&small.conditions, &matrix);
        Self { small, matrix, cpu, answers, finder: LeafFinder::new() }
    }

    /// See [`Reader::add_values`](super::Reader::add_values).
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

    /// See [`Reader::visit_leaves`](super::Reader::visit_leaves).
    pub fn visit_leaves(
        &mut self,
        rows: Range<usize>,
        control: Control,
        mut visit: impl FnMut(usize, usize, &[u32]),
    ) -> Result<()> {
        let small = self.small;
        let mut nodes = [0; TILE_ROWS];
        self.for_each_group(rows, control, |tile, group, leaves| {
            for (tree, leaves) in group.iter().zip(leaves) {
                let nodes = &mut nodes[..tile.len()];
                nodes
                    .iter_mut()
                    .enumerate()
                    .for_each(|(row, node)| *node = small.node(tree, leaves.get(row)));
                visit(tree.member, tile.start, nodes);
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
            for group in self.small.groups() {
                control.check()?;
                self.find_leaves(group, &mut leaves);
                visit(tile.clone(), group, &leaves);
            }
        }
        Ok(())
    }

    fn find_leaves(&mut self, group: &[SmallTree], leaves: &mut [Leaves; GROUP_TREES]) {
        vectorised!(self.cpu, simd => for (tree, leaves) in group.iter().zip(leaves) {
            self.finder.find(simd, self.small.splits(tree), &self.answers.left, leaves);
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
