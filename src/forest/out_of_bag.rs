//! Predicts each training row from the trees that did not see it.
//!
//! This is a pass apart from fitting. Each tree's bag is drawn again from its seed, and each row adds its trees in
//! order. So the result is the same on any number of threads, and for a forest that was merged or loaded.

use std::ops::Range;
use std::sync::Arc;

use crate::data::{Float, Matrix, Outputs, Targets};
use crate::ensemble::{Voting, walk};
use crate::forest::{Bag, Forest, Origin, Sampler};
use crate::support::error::{Error, Result, ensure, table};
use crate::support::memory::{CollectFallibly, zeros};
use crate::support::parallel::Control;
use crate::tree::{Shape, Tree};

/// The bags of this many trees are held at once, as one bit for each row. More would copy the rows into blocks less
/// often, and take more memory.
const TREES_AT_ONCE: usize = 128;

/// Running sums of out-of-bag predictions.
#[derive(Debug, Clone)]
pub struct OutOfBag {
    channels: usize,
    voting: Voting,
    /// For each row in turn, the sum of each channel.
    sums: Vec<f64>,
    /// For each row, the number of trees that have predicted it.
    counts: Vec<u32>,
}

/// The part of an [`OutOfBag`] that belongs to one block of rows. Rows are numbered from the block's first.
pub(super) struct BlockSums<'a> {
    channels: usize,
    voting: Voting,
    sums: &'a mut [f64],
    pub counts: &'a mut [u32],
}

impl BlockSums<'_> {
    /// Adds a leaf's prediction to a row. `on_change` gets each channel that has just grown, and all the row's sums.
    #[inline(always)]
    pub fn add(&mut self, row: usize, tree: &Tree, leaf: u32, mut on_change: impl FnMut(usize, &[f64])) {
        let sums = &mut self.sums[row * self.channels..];
        self.counts[row] += 1;
        self.voting.cast(tree, leaf as usize, |channel, value| {
            sums[channel] += value;
            on_change(channel, sums);
        });
    }

    /// A row's prediction so far, channel by channel.
    #[inline(always)]
    pub fn means(&self, row: usize) -> impl Iterator<Item = f64> {
        let count = f64::from(self.counts[row]);
        self.sums[row * self.channels..][..self.channels].iter().map(move |sum| sum / count)
    }
}

impl OutOfBag {
    /// Sums for `n_rows` training rows, of no trees yet.
    pub fn new(n_rows: usize, shape: &Shape, voting: Voting) -> Result<Self> {
        let channels = shape.outputs.channels();
        Ok(Self { channels, voting, sums: table(n_rows, channels, 0.0)?, counts: zeros(n_rows) })
    }

    /// Adds a forest's trees. `matrix` is the one that they were trained on, as prediction takes it.
    pub fn add<T: Float>(&mut self, forest: &Forest, matrix: Matrix<T>, control: Control) -> Result<()> {
        ensure!(
            matrix.shape()[0] == self.counts.len() && forest.shape().outputs.channels() == self.channels,
            Data,
            "these are not the rows or outputs that the sums are for"
        );
        let block_rows = forest.ensemble.block_rows(&matrix, self.channels * size_of::<f64>(), control)?;
        let mut blocks: Vec<_> = self.blocks(block_rows).collect();
        forest.walk_out_of_bag(matrix, block_rows, &mut blocks, control, |block, tree, rows, leaves| {
            rows.iter().zip(leaves).for_each(|(&row, &leaf)| block.add(row, tree, leaf, |_, _| {}));
        })
    }

    /// The sums, divided among blocks of rows so that threads can add to them.
    pub(super) fn blocks(&mut self, block_rows: usize) -> impl Iterator<Item = BlockSums<'_>> {
        let Self { channels, voting, .. } = *self;
        let parts = self.sums.chunks_mut(block_rows * channels).zip(self.counts.chunks_mut(block_rows));
        parts.map(move |(sums, counts)| BlockSums { channels, voting, sums, counts })
    }

    /// For each row in turn, the mean of each channel: NaN if every tree saw the row.
    pub fn into_means(mut self) -> Vec<f64> {
        for (sums, &count) in self.sums.chunks_mut(self.channels).zip(&self.counts) {
            sums.iter_mut().for_each(|sum| *sum /= f64::from(count));
        }
        self.sums
    }

    /// The weighted mean squared error of the rows that have a prediction, with classes as one-hot targets. It is NaN
    /// if no row has one.
    pub(super) fn squared_error(&self, targets: &Targets, weights: Option<&[f64]>) -> f64 {
        let has_classes = matches!(targets.outputs(), Outputs::Classes(_));
        let mut total_error = 0.0;
        let mut total_weight = 0.0;
        for (row, (sums, &count)) in self.sums.chunks(self.channels).zip(&self.counts).enumerate() {
            if count == 0 {
                continue;
            }
            let truth = targets.row(row);
            // A row's classes are given as channels, in increasing order.
            let mut classes = truth.iter().peekable();
            let mut target = |channel: usize| {
                if has_classes {
                    classes.next_if(|&&class| class == channel as f64).is_some().into()
                } else {
                    truth[channel]
                }
            };
            let errors =
                sums.iter().enumerate().map(|(channel, sum)| sum / f64::from(count) - target(channel));
            let weight = weights.map_or(1.0, |weights| weights[row]);
            total_error += weight * errors.map(|error| error * error).sum::<f64>();
            total_weight += weight;
        }
        total_error / total_weight
    }
}

impl Forest {
    /// Takes each block of `block_rows` training rows through the trees in order. `states` has an item for each block.
    ///
    /// `visit(state, tree, rows, leaves)` gets the block's rows that are out of that tree's bag, numbered from the
    /// block's first, and their leaves.
    pub(super) fn walk_out_of_bag<T: Float, S: Send>(
        &self,
        matrix: Matrix<T>,
        block_rows: usize,
        states: &mut [S],
        control: Control,
        visit: impl Fn(&mut S, &Tree, &[usize], &[u32]) + Sync,
    ) -> Result<()> {
        let n_rows = matrix.shape()[0];
        debug_assert_eq!(states.len(), n_rows.div_ceil(block_rows));
        for trees in self.ensemble.batches(TREES_AT_ONCE) {
            let bitmaps = self.map_bags(trees.clone(), n_rows, control, |bag| Ok(bag.out_of_bag_bitmap()))?;
            walk::for_each_block(matrix, block_rows, states.iter_mut(), control, |block, range, state| {
                let mut rows = vec![0; range.len() + 1];
                let mut leaves = Vec::new();
                for (tree, is_out) in trees.clone().map(|index| self.tree(index)).zip(&bitmaps) {
                    // Every row is written, and only those that are out are kept: a branch could not be predicted.
                    let mut len = 0;
                    for row in range.clone() {
                        rows[len] = row - range.start;
                        len += (is_out[row / 64] >> (row % 64) & 1) as usize;
                    }
                    leaves.clear();
                    let record = |_, _, found: &[u32]| leaves.extend_from_slice(found);
                    block.walk(1, |_| tree, len, |index| rows[index], control, record)?;
                    visit(state, tree, &rows[..len], &leaves);
                }
                Ok(())
            })?;
        }
        Ok(())
    }

    /// Draws these trees' bags again from the `n_rows` training rows, and gives each to `work` in parallel.
    pub(super) fn map_bags<R: Send>(
        &self,
        trees: Range<usize>,
        n_rows: usize,
        control: Control,
        work: impl Fn(RedrawnBag) -> Result<R> + Sync,
    ) -> Result<Vec<R>> {
        let with_origin = |tree_index: usize| match &self.origins[tree_index] {
            Some(origin) if origin.bagging.n_rows == n_rows => Ok((tree_index, origin)),
            _ => Err(Error::Model(
                "some trees were not grown on these rows, so their bags are not known".into(),
            )),
        };
        let origins = trees.map(with_origin).collect::<Result<Vec<_>>>()?;
        let mut results = Vec::new();
        // Trees that were fitted together share a plan, and so a sampler.
        for origins in origins.chunk_by(|(_, a), (_, b)| Arc::ptr_eq(&a.bagging, &b.bagging)) {
            let (_, first) = origins[0];
            let sampler = Sampler::new(&first.bagging)?;
            results.extend(control.map_with(origins, Bag::default, |bag, &(tree_index, origin)| {
                sampler.draw(origin.seed, bag);
                work(RedrawnBag { tree_index, origin, sampler: &sampler, bag })
            })?);
        }
        Ok(results)
    }
}

/// One tree's bag, drawn again from its origin.
pub(super) struct RedrawnBag<'a> {
    pub tree_index: usize,
    pub origin: &'a Origin,
    sampler: &'a Sampler<'a>,
    bag: &'a Bag,
}

impl RedrawnBag<'_> {
    /// Whether the tree saw neither this row nor any of its group.
    #[inline]
    pub fn is_out(&self, row: usize) -> bool {
        self.sampler.is_out(self.bag, row)
    }

    /// The weight that a row was given for the fit.
    #[inline]
    pub fn weight(&self, row: usize) -> f64 {
        self.origin.bagging.weights.as_ref().map_or(1.0, |weights| weights[row])
    }

    /// How often a row was drawn.
    #[inline]
    pub fn count(&self, row: usize) -> u32 {
        self.bag.counts[row]
    }

    /// [`is_out`](Self::is_out) for every row, 64 to a word.
    fn out_of_bag_bitmap(&self) -> Vec<u64> {
        let n_rows = self.origin.bagging.n_rows;
        let word = |start: usize| {
            let rows = start..n_rows.min(start + 64);
            rows.fold(0, |bits, row| bits | u64::from(self.is_out(row)) << (row % 64))
        };
        (0..n_rows).step_by(64).map(word).collect_fallibly()
    }
}
