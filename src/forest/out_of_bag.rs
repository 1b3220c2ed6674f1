//! Predicts each training row from the trees that did not see it: a pass apart from fitting, in tree order.

use std::ops::Range;
use std::sync::Arc;

use crate::data::{Float, Matrix, Targets};
use crate::ensemble::{Voting, walk};
use crate::forest::{Bag, Forest, Origin, Sampler};
use crate::support::error::{Result, ensure, table};
use crate::support::memory::{CollectFallibly, zeros};
use crate::support::parallel::Control;
use crate::tree::{Shape, Tree};

/// The bags of this many trees are held at once, as one bit for each row.
const TREES_AT_ONCE: usize = 128;

/// Running sums of out-of-bag predictions.
#[derive(Debug, Clone)]
pub struct OutOfBag {
    channels: usize,
    voting: Voting,
    sums: Vec<f64>,
    counts: Vec<u32>,
}

impl OutOfBag {
    /// Sums for `n_rows` training rows, of no trees yet.
    pub fn new(n_rows: usize, shape: &Shape, voting: Voting) -> Result<Self> {
        let channels = shape.outputs.channels();
        Ok(Self { channels, voting, sums: table(n_rows, channels, 0.0)?, counts: zeros(n_rows) })
    }

    /// Adds a forest's trees. `matrix` is the one that they were trained on, as prediction takes it.
    pub fn add<T: Float>(&mut self, forest: &Forest, matrix: Matrix<T>, control: Control) -> Result<()> {
        let (channels, voting) = (self.channels, self.voting);
        ensure!(
            matrix.shape()[0] == self.counts.len() && forest.shape().outputs.channels() == channels,
            Data,
            "these are not the rows or outputs that the sums are for"
        );
        let block_rows = forest.ensemble.block_rows(&matrix, channels, control)?;
        let mut blocks: Vec<_> =
            self.sums.chunks_mut(block_rows * channels).zip(self.counts.chunks_mut(block_rows)).collect();
        forest.walk_out_of_bag(
            matrix,
            block_rows,
            &mut blocks,
            control,
            |(sums, counts), tree, rows, leaves| {
                for (&row, &leaf) in rows.iter().zip(leaves) {
                    voting.add(tree, leaf as usize, &mut sums[row * channels..]);
                    counts[row] += 1;
                }
            },
        )
    }

    /// For each row in turn, the mean of each channel: NaN if every tree saw the row.
    pub fn into_means(mut self) -> Vec<f64> {
        for (sums, &count) in self.sums.chunks_mut(self.channels).zip(&self.counts) {
            sums.iter_mut().for_each(|sum| *sum /= f64::from(count));
        }
        self.sums
    }

    /// The weighted mean squared error of the rows that have a prediction, with classes as one-hot targets.
    pub(super) fn squared_error(&self, targets: &Targets, weights: Option<&[f64]>) -> f64 {
        let has_classes = matches!(targets.outputs(), crate::data::Outputs::Classes(_));
        let (mut error, mut total) = (0.0, 0.0);
        for (row, (sums, &count)) in self.sums.chunks(self.channels).zip(&self.counts).enumerate() {
            let (weight, truth) = (weights.map_or(1.0, |weights| weights[row]), targets.row(row));
            let mut classes = truth.iter().peekable();
            let mut target = |channel: usize| match has_classes {
                true => classes.next_if(|&&class| class == channel as f64).is_some().into(),
                false => truth[channel],
            };
            if count > 0 {
                let misses =
                    sums.iter().enumerate().map(|(channel, sum)| sum / f64::from(count) - target(channel));
                error += weight * misses.map(|miss| miss * miss).sum::<f64>();
                total += weight;
            }
        }
        error / total
    }
}

impl Forest {
    /// Gives `visit` each block's state with each tree in order, the block's rows that are out of that
    /// tree's bag, and their leaves. `states` has an item for each `block_rows` training rows.
    pub(crate) fn walk_out_of_bag<T: Float, S: Send>(
        &self,
        matrix: Matrix<T>,
        block_rows: usize,
        states: &mut [S],
        control: Control,
        visit: impl Fn(&mut S, &Tree, &[usize], &[u32]) + Sync,
    ) -> Result<()> {
        let n_rows = matrix.shape()[0];
        for trees in self.ensemble.batches(TREES_AT_ONCE) {
            let absences = self.map_bags(trees.clone(), n_rows, control, |drawn| {
                let word = |start: usize| {
                    (start..n_rows.min(start + 64))
                        .fold(0, |bits, row| bits | u64::from(drawn.is_out(row)) << (row % 64))
                };
                Ok((0..n_rows).step_by(64).map(word).collect_fallibly())
            })?;
            walk::for_each_block(matrix, block_rows, states.iter_mut(), control, |block, range, state| {
                let (mut rows, mut leaves) = (vec![0; range.len() + 1], Vec::new());
                for (tree, absent) in trees.clone().map(|tree| self.tree(tree)).zip(&absences) {
                    let mut len = 0;
                    for row in range.clone() {
                        rows[len] = row - range.start;
                        len += (absent[row / 64] >> (row % 64) & 1) as usize;
                    }
                    leaves.clear();
                    block.walk((1, |_| tree), (len, |index| rows[index]), control, |_, _, found| {
                        leaves.extend_from_slice(found);
                    })?;
                    visit(state, tree, &rows[..len], &leaves);
                }
                Ok(())
            })?;
        }
        Ok(())
    }

    /// Draws these trees' bags again from the `n_rows` training rows, and gives each to `work` in parallel.
    pub(crate) fn map_bags<R: Send>(
        &self,
        trees: Range<usize>,
        n_rows: usize,
        control: Control,
        work: impl Fn(Drawn) -> Result<R> + Sync,
    ) -> Result<Vec<R>> {
        let origins: Option<Vec<_>> = trees
            .map(|index| Some((index, self.origins[index].as_ref()?)))
            .map(|found| found.filter(|(_, origin)| origin.bagging.n_rows == n_rows))
            .collect();
        ensure!(
            origins.is_some(),
            Model,
            "some trees were not grown on these rows, so their bags are not known"
        );
        let mut results = Vec::new();
        for origins in origins.unwrap_or_default().chunk_by(|a, b| Arc::ptr_eq(&a.1.bagging, &b.1.bagging)) {
            let sampler = Sampler::new(&origins[0].1.bagging)?;
            results.extend(control.map_with(origins, Bag::default, |bag, &(index, origin)| {
                sampler.draw(origin.seed, bag);
                work(Drawn { index, origin, sampler: &sampler, bag })
            })?);
        }
        Ok(results)
    }
}

/// One tree's bag.
pub(crate) struct Drawn<'a> {
    /// The tree's place in its forest.
    pub index: usize,
    pub origin: &'a Origin,
    sampler: &'a Sampler<'a>,
    bag: &'a Bag,
}

impl Drawn<'_> {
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
}
