//! The out-of-bag predictions of a forest, and their error after each tree, from one pass.

use crate::data::{Float, Matrix, Outputs, Targets};
use crate::ensemble::Voting;
use crate::forest::Forest;
use crate::support::error::{Result, ensure, table};
use crate::support::lanes::each;
use crate::support::memory::{CollectFallibly, GrowFallibly, zeros};
use crate::support::parallel::Control;
use crate::tree::Tree;

/// Errors are summed in runs of at most this many rows. Blocks hold whole runs, so the order of the
/// additions does not depend on the number of threads.
const LONGEST_RUN: usize = 256;

/// How a forest does on its training rows, each predicted by the trees that did not see it.
#[derive(Debug, Clone, PartialEq)]
pub struct Assessment {
    /// For each row in turn, the mean of each channel: NaN if every tree saw the row.
    pub means: Vec<f64>,
    /// After each tree, the mean squared error or the share of rows with a wrong class, among the rows that
    /// have a prediction by then. NaN while none has.
    pub curve: Vec<f64>,
}

/// What all the blocks read.
struct Judge<'a> {
    targets: &'a Targets,
    weights: Option<&'a [f64]>,
    voting: Voting,
    channels: usize,
    /// The output that each channel belongs to.
    owners: Vec<usize>,
    run: usize,
}

/// The running totals of one block of rows.
struct Tally<'a> {
    first_row: usize,
    sums: &'a mut [f64],
    counts: Vec<u32>,
    /// For each row and output, the first channel with the highest sum.
    leaders: Vec<u32>,
    errors: Vec<f64>,
    n_scored: usize,
    /// After each tree: `n_scored`, and the sum of each run of `errors`.
    scored_by_tree: Vec<usize>,
    runs_by_tree: Vec<f64>,
}

impl Judge<'_> {
    fn add(&self, tally: &mut Tally, tree: &Tree, rows: &[usize], leaves: &[u32]) {
        let n_outputs = self.targets.outputs().count();
        let has_classes = matches!(self.targets.outputs(), Outputs::Classes(_));
        for (&row, &leaf) in rows.iter().zip(leaves) {
            let sums = &mut tally.sums[row * self.channels..][..self.channels];
            let truth = self.targets.row(tally.first_row + row);
            tally.counts[row] += 1;
            let error = if has_classes {
                let leaders = &mut tally.leaders[row * n_outputs..][..n_outputs];
                // Sums only rise, so only a channel that is voted for can take the lead.
                self.voting.cast(tree, leaf as usize, |channel, share| {
                    sums[channel] += share;
                    let leader = &mut leaders[self.owners[channel]];
                    let (own, best) = (sums[channel], sums[*leader as usize]);
                    let leads = (own > best) | (own == best) & (channel < *leader as usize);
                    *leader = std::hint::select_unpredictable(leads, channel as u32, *leader);
                });
                let pairs = leaders.iter().zip(truth);
                pairs
                    .fold(false, |is_wrong, (&leader, &class)| is_wrong | (f64::from(leader) != class))
                    .into()
            } else {
                self.voting.add(tree, leaf as usize, sums);
                let misses = sums.iter().zip(truth).map(|(sum, y)| sum / f64::from(tally.counts[row]) - y);
                misses.map(|miss| miss * miss).sum::<f64>() / n_outputs as f64
            };
            if self.weights.is_none_or(|weights| weights[tally.first_row + row] > 0.0) {
                tally.errors[row] = error;
                tally.n_scored += usize::from(tally.counts[row] == 1);
            }
        }
        tally.scored_by_tree.push(tally.n_scored);
        tally.runs_by_tree.extend_fallibly(tally.errors.chunks(self.run).map(sum));
    }
}

/// A sum in eight strands, which do not wait for each other.
fn sum(values: &[f64]) -> f64 {
    let (whole, rest) = values.as_chunks::<8>();
    let strands = whole.iter().fold([0.0; 8], |sums, values| each(|lane| sums[lane] + values[lane]));
    strands.iter().chain(rest).sum()
}

impl Forest {
    /// Takes the training rows through the trees that did not see them. Rows whose weight is zero are
    /// predicted but not scored; the others count equally.
    pub fn assess<T: Float>(
        &self,
        matrix: Matrix<T>,
        targets: &Targets,
        weights: Option<&[f64]>,
        voting: Voting,
        control: Control,
    ) -> Result<Assessment> {
        super::check_training(self, &matrix, targets)?;
        let (n_rows, outputs, channels) = (targets.n_rows(), targets.outputs(), targets.outputs().channels());
        ensure!(weights.is_none_or(|w| w.len() == n_rows), Data, "y and the weights differ in length");
        let run = self.ensemble.block_rows(&matrix, channels, control.serial())?.min(LONGEST_RUN);
        let block_rows = self.ensemble.block_rows(&matrix, channels, control)?.next_multiple_of(run);
        let owners =
            outputs.spans().enumerate().flat_map(|(output, span)| span.map(move |_| output)).collect();
        let judge = Judge { targets, weights, voting, channels, owners, run };

        let mut means = table(n_rows, channels, 0.0)?;
        let firsts: Vec<_> = outputs.spans().map(|span| span.start as u32).collect();
        let mut tallies: Vec<_> = (means.chunks_mut(block_rows * channels).enumerate())
            .map(|(block, sums)| Tally {
                first_row: block * block_rows,
                counts: zeros(sums.len() / channels),
                leaders: firsts
                    .iter()
                    .copied()
                    .cycle()
                    .take(sums.len() / channels * firsts.len())
                    .collect_fallibly(),
                errors: zeros(sums.len() / channels),
                sums,
                n_scored: 0,
                scored_by_tree: Vec::new(),
                runs_by_tree: Vec::new(),
            })
            .collect();
        self.walk_out_of_bag(matrix, block_rows, &mut tallies, control, |tally, tree, rows, leaves| {
            judge.add(tally, tree, rows, leaves);
        })?;

        let mut totals = vec![(0.0, 0); self.ensemble.n_trees()];
        for tally in tallies {
            let runs = tally.runs_by_tree.chunks(tally.counts.len().div_ceil(run));
            for ((error, rows), (runs, scored)) in totals.iter_mut().zip(runs.zip(tally.scored_by_tree)) {
                runs.iter().for_each(|run| *error += run);
                *rows += scored;
            }
            for (sums, count) in tally.sums.chunks_mut(channels).zip(tally.counts) {
                sums.iter_mut().for_each(|sum| *sum /= f64::from(count));
            }
        }
        Ok(Assessment { means, curve: totals.iter().map(|&(error, rows)| error / rows as f64).collect() })
    }
}
