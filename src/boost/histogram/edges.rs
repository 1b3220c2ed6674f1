//! Places the edges between a numeric column's bins.

use crate::data::{Ranker, equal_counts, threshold_between};
use crate::forest::{MergedRun, merged_runs};
use crate::support::memory::{CollectFallibly, zeros};

/// The share of the bins that are placed to resolve the tails. The others have equal weights. Extreme values often
/// matter most, and equal weights would put them all in one bin. A larger share coarsens the middle.
const TAIL_SHARE: f64 = 0.5;
/// Edges are chosen among about this many places. The outermost bins are as narrow as one of the steps between them.
const MAX_RUNS: usize = 4096;

/// A numeric column's bins, as learnt from a sample of its rows.
pub(super) struct Edges {
    /// A value is in bin `b` if it is above `edges[b - 1]` and at most `edges[b]`.
    pub edges: Vec<f64>,
    /// The bin of the value that most of the rows have, if any. That of missing values comes after the last.
    pub majority: Option<usize>,
    pub merged_runs: Vec<MergedRun>,
}

impl Edges {
    /// The bins of the column that was last ranked, whose cells may have weights. If it has fewer cells than `n_rows`,
    /// the last stands for all the other rows.
    pub fn new(ranker: &Ranker, cell_weights: Option<&[f64]>, n_rows: usize, max_bins: usize) -> Self {
        let mut counts = ranker.counts();
        counts[ranker.ranks[ranker.ranks.len() - 1] as usize] += (n_rows - ranker.ranks.len()) as u32;
        let weights = match cell_weights {
            None => counts.iter().copied().map(f64::from).collect_fallibly(),
            Some(cell_weights) => {
                let mut weights = zeros(ranker.values.len());
                ranker
                    .ranks
                    .iter()
                    .zip(cell_weights)
                    .for_each(|(&rank, weight)| weights[rank as usize] += weight);
                weights
            }
        };
        let first_value = usize::from(ranker.has_missing());
        let weights = &weights[first_value..];
        let values = &ranker.values[first_value..];

        let starts =
            if values.len() <= max_bins { (0..values.len()).collect() } else { starts(weights, max_bins) };
        let edge = |&start: &usize| threshold_between(values[start - 1], values[start]);
        let edges: Vec<f64> = starts.iter().skip(1).map(edge).collect();
        let bin_of_rank = |rank: usize| match rank.checked_sub(first_value) {
            Some(index) => starts.partition_point(|&start| start <= index) - 1,
            None => edges.len() + 1,
        };
        let majority = counts.iter().position(|&count| count as usize > n_rows / 2).map(bin_of_rank);
        let steps = ranker.values.windows(2).map(|pair| [pair[0], pair[1]]);
        Self { edges, majority, merged_runs: merged_runs(steps, || counts) }
    }
}

/// The index of the first value in each bin, from the weights of the rising values.
fn starts(weights: &[f64], max_bins: usize) -> Vec<usize> {
    if weights.len() <= MAX_RUNS {
        return equal_counts(&stretch_tails(weights), max_bins);
    }
    // Light neighbours are first merged into runs, each a small part of a bin.
    let run_weight = weights.iter().sum::<f64>() / MAX_RUNS as f64;
    let mut run_starts = Vec::new();
    let mut run_weights = Vec::new();
    let mut index = 0;
    while index < weights.len() {
        run_starts.push(index);
        let mut sum = weights[index];
        index += 1;
        while weights.get(index).is_some_and(|weight| sum + weight < run_weight) {
            sum += weights[index];
            index += 1;
        }
        run_weights.push(sum);
    }
    if run_starts.len() <= max_bins {
        return run_starts;
    }
    let bin_starts = equal_counts(&stretch_tails(&run_weights), max_bins);
    bin_starts.into_iter().map(|run| run_starts[run]).collect()
}

/// Gives the rising values of a column new weights, which are larger towards both ends. They depend on ranks alone, so
/// an outlier has no more effect than any other extreme value.
fn stretch_tails(weights: &[f64]) -> Vec<f64> {
    let scale = weights.iter().sum::<f64>().recip();
    let mut weight_so_far = 0.0;
    let share_so_far = |weight: &f64| {
        weight_so_far += weight;
        weight_so_far * scale
    };
    let mut shares = [0.0].iter().chain(weights).map(share_so_far).collect_fallibly();
    for share in &mut shares {
        // This rises by 1 in all, and most steeply at the ends.
        let stretched = (share.sqrt() - (1.0 - *share).abs().sqrt()) / 2.0;
        *share = TAIL_SHARE * stretched + (1.0 - TAIL_SHARE) * *share;
    }
    shares.windows(2).map(|pair| (pair[1] - pair[0]).max(0.0)).collect_fallibly()
}
