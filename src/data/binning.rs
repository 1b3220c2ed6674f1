//! Groups a column's distinct values into bins, when the caller asks for `max_bins`.

use super::rank::Ranker;
use crate::support::memory::{CollectFallibly, GrowFallibly, copied, zeros};

/// Lloyd's iterations settle long before this. The cap only guards against cycling.
const MAX_ITERATIONS: usize = 300;

/// How a numeric column is cut into bins.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Binning {
    /// Bins hold about equally many rows.
    Quantile,
    /// Bins are equally wide.
    Uniform,
    /// Bins are the clusters of one-dimensional k-means, started from the quantile bins.
    KMeans,
}

impl Binning {
    /// The index of the first value of each of at most `bins` bins, given rising values and their row counts.
    pub(crate) fn starts(self, values: &[f64], counts: &[f64], bins: usize) -> Vec<usize> {
        if values.len() <= bins {
            return (0..values.len()).collect();
        }
        match self {
            Self::Quantile => equal_counts(counts, bins),
            Self::Uniform => {
                let (low, high) = finite_range(values);
                let edge = |bin: usize| {
                    let share = bin as f64 / bins as f64;
                    low * (1.0 - share) + high * share
                };
                starts_at(values, (1..bins).map(edge))
            }
            Self::KMeans => k_means(values, counts, equal_counts(counts, bins)),
        }
    }

    /// Turns the ranker's ranks into bins, and its values into each bin's lowest value. Returns each bin's highest
    /// value. `counts` has the number of rows of each rank. Missing values keep a bin of their own.
    pub(super) fn merge_ranks(self, ranker: &mut Ranker, counts: &[f64], max_bins: usize) -> Vec<f64> {
        let first_value = usize::from(ranker.has_missing());
        let counted = ranker.values.iter().zip(counts).skip(first_value).filter(|&(_, &count)| count > 0.0);
        let values = counted.clone().map(|(&value, _)| value).collect_fallibly();
        let counts = counted.map(|(_, &count)| count).collect_fallibly();
        if values.is_empty() {
            return Vec::new();
        }
        let starts = self.starts(&values, &counts, max_bins);
        let ends = starts[1..].iter().copied().chain([values.len()]);
        let missing = ranker.values[..first_value].iter().copied();
        let lowest: Vec<_> = missing.clone().chain(starts.iter().map(|&start| values[start])).collect();
        let highest = missing.chain(ends.map(|end| values[end - 1])).collect();

        let mut bin_of_rank = zeros(ranker.values.len());
        let mut bin = first_value;
        for (bin_of_rank, &value) in bin_of_rank.iter_mut().zip(&ranker.values).skip(first_value) {
            bin += usize::from(lowest.get(bin + 1).is_some_and(|&next| value >= next));
            *bin_of_rank = bin as u32;
        }
        ranker.ranks.iter_mut().for_each(|rank| *rank = bin_of_rank[*rank as usize]);
        ranker.values = lowest;
        highest
    }
}

/// Quantile bins. A *common* value, which has more than a bin's share of the rows, gets a bin to itself. Each
/// other bin takes its share of the other rows that remain.
pub(crate) fn equal_counts(counts: &[f64], bins: usize) -> Vec<usize> {
    let mut descending = copied(counts);
    let larger_first = |a: &f64, b: &f64| b.total_cmp(a);
    // Fewer than `bins` values are common, so only that many need be in order.
    descending.select_nth_unstable_by(bins, larger_first).0.sort_unstable_by(larger_first);
    // These two count what is not yet in a closed bin: common values, and the rows of all other values.
    let mut n_common = 0;
    let mut other_rows = counts.iter().sum::<f64>();
    // Fractional counts may be rounded so that even the last bin seems too small.
    while n_common + 1 < bins && descending[n_common] * (bins - n_common) as f64 > other_rows {
        other_rows -= descending[n_common];
        n_common += 1;
    }
    let max_uncommon_count = descending[n_common];

    let mut starts = vec![0];
    let mut rows_in_bin = 0.0;
    let mut bin_has_common = false;
    for (index, &count) in counts.iter().enumerate() {
        let later_bins = bins - starts.len();
        let is_common = count > max_uncommon_count;
        // The later bins that the common values from here on do not need.
        let spare_bins = later_bins.checked_sub(n_common);
        let is_full = match spare_bins {
            Some(_) if is_common => true,
            Some(spare @ 1..) => {
                bin_has_common || (rows_in_bin + count / 2.0) * (spare + 1) as f64 > other_rows
            }
            _ => false,
        };
        let has_bin_for_each_value = counts.len() - index <= later_bins;
        if index > 0 && later_bins > 0 && (is_full || has_bin_for_each_value) {
            starts.push(index);
            other_rows -= rows_in_bin;
            rows_in_bin = 0.0;
            bin_has_common = false;
        }
        if is_common {
            n_common -= 1;
            bin_has_common = true;
        } else {
            rows_in_bin += count;
        }
    }
    starts
}

/// The lowest and the highest finite value among some rising values.
fn finite_range(values: &[f64]) -> (f64, f64) {
    let finite = || values.iter().copied().filter(|value| value.is_finite());
    (finite().next().unwrap_or(0.0), finite().next_back().unwrap_or(0.0))
}

/// The starts of the bins between these edges. Empty bins are left out.
fn starts_at(values: &[f64], edges: impl Iterator<Item = f64>) -> Vec<usize> {
    let mut starts = vec![0];
    for start in edges.map(|edge| values.partition_point(|&value| value < edge)) {
        if start > starts[starts.len() - 1] && start < values.len() {
            starts.push(start);
        }
    }
    starts
}

/// Lloyd's algorithm: moves each edge to the midpoint of the means on its two sides, until none moves.
fn k_means(values: &[f64], counts: &[f64], mut starts: Vec<usize>) -> Vec<usize> {
    // On a scale from 0 to 1 no sum overflows, and infinities sit at the ends.
    let (low, high) = finite_range(values);
    let range = (high / 2.0 - low / 2.0).max(f64::MIN_POSITIVE);
    let scaled: Vec<_> =
        values.iter().map(|value| ((value / 2.0 - low / 2.0) / range).clamp(0.0, 1.0)).collect_fallibly();
    let mut sum_before = vec![0.0];
    let mut rows_before = vec![0.0];
    for (index, (value, count)) in scaled.iter().zip(counts).enumerate() {
        sum_before.push_fallibly(sum_before[index] + value * count);
        rows_before.push_fallibly(rows_before[index] + count);
    }
    let mean = |start: usize, end: usize| {
        (sum_before[end] - sum_before[start]) / (rows_before[end] - rows_before[start])
    };
    for _ in 0..MAX_ITERATIONS {
        let ends = starts[1..].iter().copied().chain([values.len()]);
        let centres: Vec<f64> = starts.iter().zip(ends).map(|(&start, end)| mean(start, end)).collect();
        let moved = starts_at(&scaled, centres.windows(2).map(|pair| pair[0].midpoint(pair[1])));
        if moved == starts {
            break;
        }
        starts = moved;
    }
    starts
}
