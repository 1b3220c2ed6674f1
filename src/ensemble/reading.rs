//! Takes a block of rows through all the trees in order: runs of small trees by `bitwise/`, the rest by `walk/`.

use std::ops::Range;

use super::bitwise::Reader;
use super::walk::Block;
use super::{Ensemble, Member, Voting};
use crate::data::Float;
use crate::support::error::Result;
use crate::support::parallel::Control;

/// A block of rows that is about to go through an ensemble.
pub(super) struct Reading<'a, 'r, T> {
    pub ensemble: &'a Ensemble,
    /// The rows' indices in the matrix.
    pub rows: Range<usize>,
    /// A copy of the rows, unless the readers cover every tree.
    pub block: Option<&'a Block<T>>,
    /// One for each run of small trees that is not walked, in order.
    pub readers: &'a mut [Reader<'r, T>],
    pub control: Control<'a>,
}

impl<T: Float> Reading<'_, '_, T> {
    /// Fills `sums`, which start at zero, with the rows' raw scores.
    pub fn score(self, sums: &mut [f64]) -> Result<()> {
        let Ensemble { members, head, shape, .. } = self.ensemble;
        let channels = shape.outputs.channels();
        debug_assert_eq!(sums.len(), self.rows.len() * channels);
        for stage in 0..=self.readers.len() {
            self.walk_before(
                stage,
                #[inline(always)]
                |index, start, leaves| {
                    let Member { tree, first_channel } = &members[index];
                    let sums = &mut sums[start * channels + first_channel..];
                    match head.voting {
                        Voting::Soft => tree.add_leaf_values(leaves, sums, channels),
                        Voting::Hard => leaves
                            .iter()
                            .zip(sums.chunks_mut(channels))
                            .for_each(|(&leaf, sums)| Voting::Hard.add(tree, leaf as usize, sums)),
                    }
                },
            )?;
            if let Some(reader) = self.readers.get_mut(stage) {
                reader.add_values(self.rows.clone(), sums, channels, self.control)?;
            }
        }
        head.to_raw_scores(sums);
        Ok(())
    }

    /// Calls `visit(index, start, leaves)` with the leaves in the tree `index` of the block's rows from `start` on.
    pub fn visit_leaves(self, mut visit: impl FnMut(usize, usize, &[u32])) -> Result<()> {
        for stage in 0..=self.readers.len() {
            self.walk_before(stage, &mut visit)?;
            if let Some(reader) = self.readers.get_mut(stage) {
                reader.visit_leaves(self.rows.clone(), self.control, &mut visit)?;
            }
        }
        Ok(())
    }

    /// Walks the trees between the run of `readers[stage]` and the run before. The last stage has the trees after all
    /// the runs. `visit` is as for [`visit_leaves`](Self::visit_leaves).
    #[inline]
    fn walk_before(&self, stage: usize, mut visit: impl FnMut(usize, usize, &[u32])) -> Result<()> {
        let Some(block) = self.block else { return Ok(()) };
        let first = self.readers[..stage].last().map_or(0, |reader| reader.members.end);
        let end = self.readers.get(stage).map_or(self.ensemble.n_trees(), |reader| reader.members.start);
        let members = &self.ensemble.members()[first..end];
        block.walk(
            members.len(),
            |index| &*members[index].tree,
            block.n_rows(),
            |row| row,
            self.control,
            #[inline(always)]
            |index, start, leaves| visit(first + index, start, leaves),
        )
    }
}
