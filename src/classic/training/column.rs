//! One feature of the training data, stored as ranks.
//!
//! Rank 0 always means a missing value, even in a column that has none. The distinct known values have ranks
//! 1, 2 and so on, in ascending order. The cells `[7.5, NaN, 2.0, 7.5]` thus have ranks `[2, 0, 1, 2]`, and
//! the values by rank are `[NaN, 2.0, 7.5]`. The value of a level of an unordered feature is its code.

use super::case::Case;
use crate::classic::model::Branches;
use crate::data::Binning;
use crate::support::memory::{CollectFallibly, GrowFallibly, zeros};

/// The rank of a missing value.
pub const MISSING_RANK: u32 = 0;

/// An unordered column is taken for an identifier, and ignored, if it has more levels than this and fewer
/// than [`MIN_ROWS_PER_LEVEL`]. Without this floor, real categories would be lost in tiny tables, where any
/// column has few rows for each level.
const MAX_SPARSE_LEVELS: usize = 32;
/// Below this mean number of rows for each level, some levels must belong to a single row.
const MIN_ROWS_PER_LEVEL: f64 = 2.0;

/// One feature.
#[derive(Debug, Clone)]
pub struct Column {
    /// Each row's rank.
    pub ranks: Vec<u32>,
    /// The value of each rank. In a binned column it is the highest value in the bin.
    pub values: Vec<f64>,
    /// The total weight of the rows of each rank.
    pub weights: Vec<f64>,
    /// The value of each rank on [`scale`](Self::scale).
    pub scaled: Vec<f64>,
    pub scale: Scale,
    /// True for a categorical feature whose levels have no order.
    pub is_unordered: bool,
}

/// The map `(value - centre) / unit`, which brings a column's finite values to about -1 to 1.
///
/// Means and variances are computed on this scale. There they cannot overflow, and a small spread around a
/// large value, as in timestamps, is not lost.
#[derive(Debug, Clone, Copy)]
pub struct Scale {
    pub centre: f64,
    /// A power of two, so that dividing by it is exact.
    pub unit: f64,
}

impl Scale {
    /// The scaled value of infinity. It is beyond the finite values, but near enough to take part in a mean.
    pub const INFINITY: f64 = 2.0;

    /// The scale for a column that has these values by rank.
    fn new(values: &[f64]) -> Self {
        let finite = || values.iter().copied().filter(|value| value.is_finite());
        let middle = values[values.len() / 2];
        let centre = if middle.is_finite() { middle } else { finite().next().unwrap_or(0.0) };
        let max_distance = finite().map(|value| (value - centre).abs()).fold(0.0, f64::max);
        // The exponent is kept within the range of normal floats.
        let exponent =
            if max_distance > 0.0 { max_distance.log2().ceil().clamp(-1022.0, 1023.0) } else { 0.0 };
        Self { centre, unit: exponent.exp2() }
    }

    fn apply(self, value: f64) -> f64 {
        if value.is_infinite() {
            return Self::INFINITY * value.signum();
        }
        // Dividing first keeps the difference from overflowing.
        value / self.unit - self.centre / self.unit
    }

    /// The finite value that a scaled value stands for.
    pub fn invert(self, scaled: f64) -> f64 {
        ((scaled + self.centre / self.unit) * self.unit).clamp(f64::MIN, f64::MAX)
    }

    /// The scaled value of zero.
    pub fn zero(self) -> f64 {
        -self.centre / self.unit
    }
}

/// A change of a column's ranks, which may merge or reorder them.
#[derive(Debug, Clone)]
pub struct Reranking {
    /// The new rank of each old rank.
    pub new_ranks: Vec<u32>,
    /// The value of each new rank, starting with NaN.
    pub values: Vec<f64>,
}

impl Reranking {
    /// Groups the known values of a column, which have these weights, into at most `max_bins` bins. Missing
    /// values stay apart.
    pub fn binned(known_values: &[f64], weights: &[f64], max_bins: usize, binning: Binning) -> Self {
        let starts = binning.starts(known_values, weights, max_bins);
        let ends = starts[1..].iter().copied().chain([known_values.len()]);
        let mut new_ranks = vec![MISSING_RANK];
        let mut values = vec![f64::NAN];
        for end in ends {
            // The bin's last value is `known_values[end - 1]`, whose old rank is `end`.
            new_ranks.resize_fallibly(end + 1, values.len() as u32);
            values.push(known_values[end - 1]);
        }
        Self { new_ranks, values }
    }
}

impl Column {
    /// The column in which each row has one of these `ranks`, and each rank one of these `values`.
    pub fn new(ranks: Vec<u32>, values: Vec<f64>, cases: &[Case], is_unordered: bool) -> Self {
        debug_assert!(values[MISSING_RANK as usize].is_nan() && values[1..].is_sorted());
        let weights = weights_by_rank(&ranks, values.len(), cases);
        let scale = Scale::new(&values);
        let scaled = values.iter().map(|&value| scale.apply(value)).collect_fallibly();
        Self { ranks, values, weights, scaled, scale, is_unordered }
    }

    /// Reads a column as CART ranked it. Values that only rows of zero weight have are left out, so that
    /// those rows cannot move a threshold.
    pub fn read(source: &crate::data::Column, n_rows: usize, cases: &[Case]) -> Self {
        let mut ranks: Vec<u32> = (0..n_rows).map(|row| source.rank(row)).collect_fallibly();
        let weights = weights_by_rank(&ranks, source.n_ranks(), cases);
        let known_ranks = usize::from(source.has_missing())..source.n_ranks();
        let mut kept_ranks: Vec<usize> = known_ranks.filter(|&rank| weights[rank] > 0.0).collect_fallibly();

        // A split on an identifier fits the training rows perfectly and says nothing about new rows. Such a
        // column is read as if all its values were missing.
        let is_unordered = source.levels().is_some();
        let known_weight: f64 = kept_ranks.iter().map(|&rank| weights[rank]).sum();
        let n_levels = kept_ranks.len();
        if is_unordered && n_levels > MAX_SPARSE_LEVELS && known_weight < MIN_ROWS_PER_LEVEL * n_levels as f64
        {
            kept_ranks.clear();
        }

        // The ranks that are not kept become zero, which is the missing rank.
        let mut new_ranks = zeros::<u32>(source.n_ranks());
        let mut values = vec![f64::NAN];
        for rank in kept_ranks {
            new_ranks[rank] = values.len() as u32;
            values.push_fallibly(source.value(rank as u32));
        }
        for rank in &mut ranks {
            *rank = new_ranks[*rank as usize];
        }
        Self::new(ranks, values, cases, is_unordered)
    }

    /// An ordered column of the same rows, in which each old rank is replaced by `new_ranks[rank]`.
    pub fn reranked(&self, new_ranks: &[u32], values: Vec<f64>, cases: &[Case]) -> Self {
        debug_assert_eq!(new_ranks.len(), self.n_ranks());
        let ranks = self.ranks.iter().map(|&rank| new_ranks[rank as usize]).collect_fallibly();
        Self::new(ranks, values, cases, false)
    }

    /// The number of ranks, including the missing rank.
    pub fn n_ranks(&self) -> usize {
        self.values.len()
    }

    /// The distinct values that are not missing, in ascending order. The one at index `i` has rank `i + 1`.
    pub fn known_values(&self) -> &[f64] {
        &self.values[1..]
    }

    /// The weight of each of the [`known_values`](Self::known_values).
    pub fn known_weights(&self) -> &[f64] {
        &self.weights[1..]
    }

    #[inline]
    pub fn rank(&self, case: &Case) -> u32 {
        self.ranks[case.row as usize]
    }

    #[inline]
    pub fn value(&self, case: &Case) -> f64 {
        self.values[self.rank(case) as usize]
    }

    /// A threshold halfway between the values of two ranks, such that `low <= threshold < high`.
    ///
    /// CART's [`threshold_between`](crate::data::threshold_between) halves each value before adding them.
    /// That rounds differently for values under about 5e-308, so using it here would move such thresholds.
    pub fn midpoint(&self, low_rank: u32, high_rank: u32) -> f64 {
        let low = self.values[low_rank as usize];
        let high = self.values[high_rank as usize];
        let middle = low.midpoint(high);
        // The middle of two neighbouring floats can round up to the higher, and that of two infinities is
        // NaN.
        if low <= middle && middle < high { middle } else { low }
    }

    /// The branches of a split that sends each `(rank, branch)` pair's rank down its branch.
    ///
    /// The ranks must be ascending, and must not include the missing rank. In an ordered column the branches
    /// must be ascending too, and the threshold after each branch is its highest value.
    pub fn branches(&self, assignments: impl IntoIterator<Item = (u32, u32)>) -> Branches {
        let assignments: Vec<(u32, u32)> = assignments.into_iter().collect();
        debug_assert!(assignments.iter().all(|&(rank, _)| rank != MISSING_RANK));
        debug_assert!(assignments.is_sorted_by_key(|&(rank, _)| rank));
        let value = |rank: u32| self.values[rank as usize];
        if self.is_unordered {
            let levels = assignments.into_iter().map(|(rank, branch)| (value(rank) as u32, branch));
            return Branches::Levels(levels.collect());
        }
        debug_assert!(assignments.is_sorted_by_key(|&(_, branch)| branch));
        let mut cuts = Vec::new();
        for (&(rank, branch), &(_, next_branch)) in assignments.iter().zip(assignments.iter().skip(1)) {
            if next_branch != branch {
                cuts.push(value(rank));
            }
        }
        Branches::Thresholds(cuts)
    }

    /// The branches of a split that gives each of these ascending ranks a branch of its own.
    pub fn branch_per_rank(&self, ranks: &[u32]) -> Branches {
        self.branches(ranks.iter().copied().zip(0..))
    }
}

fn weights_by_rank(ranks: &[u32], n_ranks: usize, cases: &[Case]) -> Vec<f64> {
    let mut weights = zeros(n_ranks);
    for case in cases {
        weights[ranks[case.row as usize] as usize] += case.weight;
    }
    weights
}
