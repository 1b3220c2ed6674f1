//! Groups a column's distinct values into bins.

use crate::support::memory::{CollectFallibly, GrowFallibly, copied};

/// Lloyd's iterations settle long before this; the cap only guards against cycling.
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
                let edge =
                    |bin: usize| low * (1.0 - bin as f64 / bins as f64) + high * (bin as f64 / bins as f64);
                starts_at(values, (1..bins).map(edge))
            }
            Self::KMeans => k_means(values, counts, equal_counts(counts, bins)),
        }
    }
}

/// A *common* value, which has more than a bin's share of the rows, gets a bin to itself. Each other bin takes its
/// share of the other rows that are left.
fn equal_counts(counts: &[f64], bins: usize) -> Vec<usize> {
    let (mut falling, mut left, mut common) = (copied(counts), counts.iter().sum::<f64>(), 0);
    falling.sort_unstable_by(|a, b| b.total_cmp(a));
    while falling[common] * (bins - common) as f64 > left {
        (left, common) = (left - falling[common], common + 1);
    }
    let (most_usual, mut starts, mut held, mut holds_common) = (falling[common], vec![0], 0.0, false);
    for (index, &count) in counts.iter().enumerate() {
        let (later, is_common) = (bins - starts.len(), count > most_usual);
        // The later bins that the common values from here on do not need.
        let is_full = match later.checked_sub(common) {
            Some(_) if is_common => true,
            Some(spare @ 1..) => holds_common || held + count / 2.0 > left / (spare + 1) as f64,
            _ => false,
        };
        if index > 0 && later > 0 && (is_full || counts.len() - index <= later) {
            starts.push(index);
            (left, held, holds_common) = (left - held, 0.0, false);
        }
        match is_common {
            true => (common, holds_common) = (common - 1, true),
            false => held += count,
        }
    }
    starts
}

fn finite_range(values: &[f64]) -> (f64, f64) {
    let finite = || values.iter().copied().filter(|value| value.is_finite());
    (finite().next().unwrap_or(0.0), finite().next_back().unwrap_or(0.0))
}

fn starts_at(values: &[f64], edges: impl Iterator<Item = f64>) -> Vec<usize> {
    let mut starts = vec![0];
    for start in edges.map(|edge| values.partition_point(|&value| value < edge)) {
        if start > starts[starts.len() - 1] && start < values.len() {
            starts.push(start);
        }
    }
    starts
}

fn k_means(values: &[f64], counts: &[f64], mut starts: Vec<usize>) -> Vec<usize> {
    // On a scale from 0 to 1 no sum overflows, and infinities sit at the ends.
    let (low, high) = finite_range(values);
    let range = (high / 2.0 - low / 2.0).max(f64::MIN_POSITIVE);
    let scaled: Vec<_> =
        values.iter().map(|value| ((value / 2.0 - low / 2.0) / range).clamp(0.0, 1.0)).collect_fallibly();
    let mut sums = vec![(0.0, 0.0)];
    for (index, (value, count)) in scaled.iter().zip(counts).enumerate() {
        sums.push_fallibly((sums[index].0 + value * count, sums[index].1 + count));
    }
    for _ in 0..MAX_ITERATIONS {
        let ends = starts[1..].iter().copied().chain([values.len()]);
        let mean =
            |(&start, end): (&usize, usize)| (sums[end].0 - sums[start].0) / (sums[end].1 - sums[start].1);
        let centres: Vec<_> = starts.iter().zip(ends).map(mean).collect();
        let moved = starts_at(&scaled, centres.windows(2).map(|pair| pair[0].midpoint(pair[1])));
        if std::mem::replace(&mut starts, moved) == starts {
            break;
        }
    }
    starts
}
