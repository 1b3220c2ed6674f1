//! The out-of-bag predictions of a forest, and their error after each tree, from one pass.
//!
//! As each tree is added to the [out-of-bag sums](OutOfBag), the errors of the rows that it predicted are brought up to
//! date, and all the errors are summed.

use std::hint::select_unpredictable;

use super::out_of_bag::{BlockSums, OutOfBag};
use crate::data::{Float, Matrix, Outputs, Targets};
use crate::ensemble::Voting;
use crate::forest::Forest;
use crate::support::error::{Result, ensure};
use crate::support::lanes::each;
use crate::support::memory::{CollectFallibly, GrowFallibly, zeros};
use crate::support::parallel::Control;
use crate::tree::Tree;

/// Errors are summed in *runs* of at most this many rows. Blocks hold whole runs, so the order of the additions does
/// not depend on the number of threads. Longer runs leave fewer sums to store, and divide the rows less evenly.
const MAX_RUN_ROWS: usize = 256;

/// How a forest does on its training rows, each predicted by the trees that did not see it.
#[derive(Debug, Clone, PartialEq)]
pub struct Assessment {
    /// For each row in turn, the mean of each channel: NaN if every tree saw the row.
    pub means: Vec<f64>,
    /// After each tree, the mean squared error or the share of rows with a wrong class, among the rows that
    /// have a prediction by then. NaN while none has.
    pub curve: Vec<f64>,
}

impl Forest {
    /// Takes the training rows through the trees that did not see them. Rows whose weight is zero are
    /// predicted but not scored. The others count equally.
    pub fn assess<T: Float>(
        &self,
        matrix: Matrix<T>,
        targets: &Targets,
        weights: Option<&[f64]>,
        voting: Voting,
        control: Control,
    ) -> Result<Assessment> {
        self.check_training_data(&matrix, targets)?;
        let n_rows = targets.n_rows();
        ensure!(
            weights.is_none_or(|weights| weights.len() == n_rows),
            Data,
            "y and the weights differ in length"
        );
        let outputs = targets.outputs();
        let row_bytes = outputs.channels() * size_of::<f64>();
        let run_rows = self.ensemble.block_rows(&matrix, row_bytes, control.serial())?.min(MAX_RUN_ROWS);
        let block_rows = self.ensemble.block_rows(&matrix, row_bytes, control)?.next_multiple_of(run_rows);
        let output_of = outputs.spans().enumerate().flat_map(|(output, span)| span.map(move |_| output));
        let scorer = Scorer { targets, weights, output_of: output_of.collect(), run_rows };

        let mut sums = OutOfBag::new(n_rows, self.shape(), voting)?;
        let mut blocks: Vec<_> = (sums.blocks(block_rows).enumerate())
            .map(|(index, sums)| BlockErrors::new(index * block_rows, sums, outputs))
            .collect();
        self.walk_out_of_bag(matrix, block_rows, &mut blocks, control, |block, tree, rows, leaves| {
            scorer.add_tree(block, tree, rows, leaves);
        })?;
        let curve = (0..self.ensemble.n_trees()).map(|tree| scorer.mean_error(&blocks, tree)).collect();
        Ok(Assessment { means: sums.into_means(), curve })
    }
}

/// The running errors of one block of rows.
struct BlockErrors<'a> {
    first_row: usize,
    sums: BlockSums<'a>,
    /// For each row and output, the predicted class: the first channel with the highest sum.
    leaders: Vec<u32>,
    /// Each row's error so far, or zero if it is not scored.
    errors: Vec<f64>,
    n_scored: usize,
    /// `n_scored` after each tree.
    n_scored_by_tree: Vec<usize>,
    /// After each tree in turn, the sum of each run of `errors`.
    run_errors_by_tree: Vec<f64>,
}

impl<'a> BlockErrors<'a> {
    fn new(first_row: usize, sums: BlockSums<'a>, outputs: &Outputs) -> Self {
        let n_rows = sums.counts.len();
        let first_classes: Vec<_> = outputs.spans().map(|span| span.start as u32).collect();
        Self {
            first_row,
            sums,
            leaders: first_classes.iter().copied().cycle().take(n_rows * outputs.count()).collect_fallibly(),
            errors: zeros(n_rows),
            n_scored: 0,
            n_scored_by_tree: Vec::new(),
            run_errors_by_tree: Vec::new(),
        }
    }
}

/// What all the blocks read.
struct Scorer<'a> {
    targets: &'a Targets,
    weights: Option<&'a [f64]>,
    /// The output that each channel belongs to.
    output_of: Vec<usize>,
    run_rows: usize,
}

impl Scorer<'_> {
    /// Adds a tree's predictions for some of a block's rows, and records the block's errors after it.
    fn add_tree(&self, block: &mut BlockErrors, tree: &Tree, rows: &[usize], leaves: &[u32]) {
        let n_outputs = self.targets.outputs().count();
        let has_classes = matches!(self.targets.outputs(), Outputs::Classes(_));
        for (&row, &leaf) in rows.iter().zip(leaves) {
            let truth = self.targets.row(block.first_row + row);
            let error = if has_classes {
                let leaders = &mut block.leaders[row * n_outputs..][..n_outputs];
                // Sums only grow, so only a channel that has just grown can take the lead.
                block.sums.add(row, tree, leaf, |channel, sums| {
                    let leader = &mut leaders[self.output_of[channel]];
                    let own = sums[channel];
                    let best = sums[*leader as usize];
                    let leads = (own > best) | (own == best) & (channel < *leader as usize);
                    *leader = select_unpredictable(leads, channel as u32, *leader);
                });
                let are_wrong = leaders.iter().zip(truth).map(|(&leader, &class)| f64::from(leader) != class);
                are_wrong.fold(false, |any, is_wrong| any | is_wrong).into()
            } else {
                block.sums.add(row, tree, leaf, |_, _| {});
                let errors = block.sums.means(row).zip(truth).map(|(mean, y)| mean - y);
                errors.map(|error| error * error).sum::<f64>() / n_outputs as f64
            };
            if self.weights.is_none_or(|weights| weights[block.first_row + row] > 0.0) {
                block.errors[row] = error;
                block.n_scored += usize::from(block.sums.counts[row] == 1);
            }
        }
        block.n_scored_by_tree.push(block.n_scored);
        block.run_errors_by_tree.extend_fallibly(block.errors.chunks(self.run_rows).map(sum_in_lanes));
    }

    /// The mean error of all the scored rows after this tree.
    fn mean_error(&self, blocks: &[BlockErrors], tree: usize) -> f64 {
        let mut total = 0.0;
        let mut n_scored = 0;
        for block in blocks {
            let n_runs = block.errors.len().div_ceil(self.run_rows);
            block.run_errors_by_tree[tree * n_runs..][..n_runs].iter().for_each(|error| total += error);
            n_scored += block.n_scored_by_tree[tree];
        }
        total / n_scored as f64
    }
}

/// A sum that is kept in eight parts, so that the additions do not wait for each other.
fn sum_in_lanes(values: &[f64]) -> f64 {
    let (chunks, rest) = values.as_chunks::<8>();
    let lanes = chunks.iter().fold([0.0; 8], |sums, values| each(|lane| sums[lane] + values[lane]));
    lanes.iter().chain(rest).sum()
}
