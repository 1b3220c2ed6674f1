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
    /// The bin that holds more than half of the weight, if one does. That of missing values comes after the last.
    pub majority: Option<usize>,
    pub merged_runs: Vec<MergedRun>,
}

impl Edges {
    /// The bins of the column that was last ranked, whose cells may have weights.
    pub fn new(ranker: &Ranker, cell_weights: Option<&[f64]>, max_bins: usize) -> Self {
        let weights = match cell_weights {
            None => ranker.counts().into_iter().map(f64::from).collect_fallibly(),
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
        let half = weights.iter().sum::<f64>() / 2.0;
        let (missing_weight, weights) = weights.split_at(ranker.has_missing().into());
        let values = &ranker.values[missing_weight.len()..];

        let starts =
            if values.len() <= max_bins { (0..values.len()).collect() } else { starts(weights, max_bins) };
        let edge = |&start: &usize| threshold_between(values[start - 1], values[start]);
        let edges: Vec<f64> = starts.iter().skip(1).map(edge).collect();
        let majority = match weights.iter().position(|&weight| weight > half) {
            Some(index) => Some(starts.partition_point(|&start| start <= index) - 1),
            None => missing_weight.iter().any(|&weight| weight > half).then_some(edges.len() + 1),
        };
        let steps = ranker.values.windows(2).map(|pair| [pair[0], pair[1]]);
        Self { edges, majority, merged_runs: merged_runs(steps, || ranker.counts()) }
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
