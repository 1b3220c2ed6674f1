//! Takes many rows through some small trees, a tile at a time.

use std::ops::Range;

use super::answers::Answers;
use super::leaves::{IN_STEP, LeafSets, Leaves, find_sets};
use super::row_set::TILE_ROWS;
use super::sums::Sums;
use super::trees::{GROUP_TREES, SmallTree, SmallTrees};
use crate::data::{Float, Matrix};
use crate::support::cpu::{Cpu, vectorised};
use crate::support::error::Result;
use crate::support::lanes::{each, each_of};
use crate::support::memory::zeros;
use crate::support::parallel::Control;

/// One thread's space for the tiles of a matrix.
pub(super) struct Tiles<'a, T> {
    small: &'a SmallTrees,
    matrix: Matrix<'a, T>,
    cpu: Cpu,
    answers: Answers<'a, T>,
    sets: Vec<LeafSets>,
    /// For each tree of the current group.
    leaves: Vec<Leaves>,
    /// For each channel of the current trees.
    sums: Vec<Sums>,
}

impl<'a, T: Float> Tiles<'a, T> {
    pub fn new(small: &'a SmallTrees, matrix: Matrix<'a, T>, cpu: Cpu) -> Self {
        let answers = Answers::new(&small.conditions);
        Self {
            small,
            matrix,
            cpu,
            answers,
            sets: vec![LeafSets::NEW; IN_STEP],
            leaves: zeros(GROUP_TREES),
            sums: zeros(small.width),
        }
    }

    /// See [`Reader::add_values`](super::Reader::add_values).
    pub fn add_values(
        &mut self,
        rows: Range<usize>,
        sums: &mut [f64],
        channels: usize,
        control: Control,
    ) -> Result<()> {
        for (tile, sums) in tiles(rows).zip(sums.chunks_mut(TILE_ROWS * channels)) {
            self.answers.load(self.cpu, self.matrix, tile.clone());
            let mut groups = self.small.groups().peekable();
            while let Some(first_channel) = groups.peek().map(|group| group[0].first_channel) {
                self.swap_sums(&mut sums[first_channel..], channels);
                while let Some(group) = groups.next_if(|group| group[0].first_channel == first_channel) {
                    control.check()?;
                    self.find_leaves(group);
                    self.add_leaves(group, tile.len());
                }
                self.swap_sums(&mut sums[first_channel..], channels);
            }
        }
        Ok(())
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
        for tile in tiles(rows.clone()) {
            self.answers.load(self.cpu, self.matrix, tile.clone());
            let nodes = &mut nodes[..tile.len()];
            for group in small.groups() {
                control.check()?;
                self.find_leaves(group);
                for (tree, leaves) in group.iter().zip(&self.leaves) {
                    nodes
                        .iter_mut()
                        .enumerate()
                        .for_each(|(row, node)| *node = small.node(tree, leaves.get(row)));
                    visit(tree.member, tile.start - rows.start, nodes);
                }
            }
        }
        Ok(())
    }

    /// Takes the tile's sums from a table that has `channels` for each row, or puts them back.
    fn swap_sums(&mut self, table: &mut [f64], channels: usize) {
        for (channel, sums) in self.sums.iter_mut().enumerate() {
            sums.swap(&mut table[channel..], channels);
        }
    }

    fn find_leaves(&mut self, group: &[SmallTree]) {
        let sets = self.sets.first_chunk_mut().expect("there is one for each tree in step");
        vectorised!(self.cpu, simd => for (trees, leaves) in group.chunks(IN_STEP).zip(self.leaves.chunks_mut(IN_STEP)) {
            let splits = each(|index| trees.get(index).map_or(&[][..], |tree| self.small.splits(tree)));
            find_sets(splits, &self.answers.left, sets);
            for index in 0..trees.len() {
                sets[index].number(simd, splits[index].len() + 1, &mut leaves[index]);
            }
        });
    }

    fn add_leaves(&mut self, group: &[SmallTree], n_rows: usize) {
        let max_leaves = group.iter().map(|tree| self.small.splits(tree).len() + 1).fold(0, usize::max);
        for (channel, sums) in self.sums.iter_mut().enumerate() {
            let of_tree = |index: usize| self.small.values(&group[index.min(group.len() - 1)], channel);
            let values: [_; GROUP_TREES] = each_of(of_tree(0), of_tree);
            sums.add(self.cpu, &self.leaves, &values[..group.len()], max_leaves, n_rows);
        }
    }
}

fn tiles(rows: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    rows.clone().step_by(TILE_ROWS).map(move |start| start..rows.end.min(start + TILE_ROWS))
}
