//! One feature as the ranks of its values. Growth never reads a float feature again.

use std::ops::Range;

use super::rank::Ranker;
use super::{Binning, Coarsening, Float, MIN_COARSE_ROWS};
use crate::support::error::{Result, ensure};
use crate::support::memory::{CollectFallibly, GrowFallibly, copied, large_zeros, zeros};

/// A category with more levels than this has so many subsets that one of them fits the rows by chance, and is
/// split only where it beats that. Up to this many, chance gains about as much from it as from a number.
pub const MAX_FREE_LEVELS: usize = 8;

/// Ranks in the narrowest type that holds them.
#[derive(Debug, Clone)]
pub(crate) enum Ranks {
    U8(Vec<u8>),
    U16(Vec<u16>),
    U32(Vec<u32>),
}

/// Evaluates an expression on the vector inside [`Ranks`], whatever its width.
macro_rules! with_ranks {
    ($ranks:expr, $name:ident => $body:expr) => {
        match $ranks {
            $crate::data::Ranks::U8($name) => $body,
            $crate::data::Ranks::U16($name) => $body,
            $crate::data::Ranks::U32($name) => $body,
        }
    };
}
pub(crate) use with_ranks;

impl Ranks {
    pub(super) fn zeros(len: usize, n_ranks: usize) -> Self {
        match n_ranks {
            ..=0x100 => Self::U8(large_zeros(len)),
            0x101..=0x1_0000 => Self::U16(large_zeros(len)),
            _ => Self::U32(large_zeros(len)),
        }
    }
}

/// A table of values, at half the size when `f32` holds them all.
#[derive(Debug, Clone)]
enum Values {
    F32(Vec<f32>),
    F64(Vec<f64>),
}

impl Values {
    fn new(values: &[f64]) -> Self {
        let singles: Vec<_> = values.iter().map(|&value| value as f32).collect_fallibly();
        let is_lost = |(&single, &value): (&f32, &f64)| (f64::from(single) != value) & !value.is_nan();
        if singles.iter().zip(values).fold(false, |any, pair| any | is_lost(pair)) {
            Self::F64(copied(values))
        } else {
            Self::F32(singles)
        }
    }
}

/// One feature, as the rank of each row's value or bin. If the column has gaps, they have rank 0.
#[derive(Debug, Clone)]
pub struct Column {
    /// Its index in the matrix.
    pub(crate) feature: u32,
    /// One for each row or, in sparse data, for each of `rows`.
    pub(crate) ranks: Ranks,
    coarse: Vec<u8>,
    /// In sparse data, the rows whose rank is not `zero_rank`.
    pub(crate) rows: Vec<u32>,
    pub(crate) zero_rank: u32,
    values: Values,
    /// The value of every `1 << landmark_shift()`th rank after 0: few enough to stay in cache.
    landmarks: Box<[f64]>,
    /// The highest value in each bin; empty if the column is not binned.
    tops: Vec<f64>,
    n_ranks: u32,
    has_missing: bool,
    levels: Option<u32>,
    /// Whether it is split by sets of levels. For just two, and no gaps, a threshold does the same.
    pub(crate) has_sets: bool,
}

impl Column {
    /// How many ranks there are, counting the one for gaps.
    pub fn n_ranks(&self) -> usize {
        self.n_ranks as usize
    }

    /// Whether rank 0 means a gap.
    #[inline]
    pub fn has_missing(&self) -> bool {
        self.has_missing
    }

    /// For an unordered category, the number of levels that occur.
    #[inline]
    pub fn levels(&self) -> Option<u32> {
        self.levels
    }

    /// Whether it is a category of more than [`MAX_FREE_LEVELS`].
    #[inline]
    pub(crate) fn has_many_levels(&self) -> bool {
        self.levels > Some(MAX_FREE_LEVELS as u32)
    }

    /// The buckets that [`bytes`](Self::bytes) numbers.
    #[inline(always)]
    pub(crate) fn coarsening(&self) -> Coarsening {
        Coarsening::to_bytes(self.n_ranks, self.has_missing)
    }

    /// Each row's rank, coarsened if need be to a byte. Only dense tables of many rows are sure to have these.
    #[inline(always)]
    pub(crate) fn bytes(&self) -> &[u8] {
        if let Ranks::U8(ranks) = &self.ranks { ranks } else { &self.coarse }
    }

    /// The rank of a row's value.
    #[inline]
    pub fn rank(&self, row: usize) -> u32 {
        let is_dense = self.zero_rank == u32::MAX;
        let index = if is_dense { Ok(row) } else { self.rows.binary_search(&(row as u32)) };
        index.map_or(self.zero_rank, |index| with_ranks!(&self.ranks, ranks => ranks[index] as _))
    }

    /// The value, or a bin's lowest value, that a rank stands for; NaN for a gap.
    #[inline]
    pub fn value(&self, rank: u32) -> f64 {
        match &self.values {
            Values::F32(values) => values[rank as usize].into(),
            Values::F64(values) => values[rank as usize],
        }
    }

    /// A range of ranks that holds the last whose value is at most `limit`, found without reading the values.
    #[inline(always)]
    pub(crate) fn bracket(&self, limit: f64) -> Range<u32> {
        let (passed, shift) =
            (self.landmarks.partition_point(|&value| value <= limit) as u32, landmark_shift(self.n_ranks));
        passed << shift..(passed + 1) << shift
    }

    #[inline(always)]
    pub(crate) fn is_binned(&self) -> bool {
        !self.tops.is_empty()
    }

    /// The highest value that a rank stands for.
    #[inline]
    pub fn top(&self, rank: u32) -> f64 {
        if self.is_binned() { self.tops[rank as usize] } else { self.value(rank) }
    }

    /// The midpoint between two ranks, kept at or above the lower value and below the higher.
    #[inline(always)]
    pub fn threshold(&self, low: u32, high: u32) -> f64 {
        let (low, high) = (self.top(low), self.value(high));
        let middle = low / 2.0 + high / 2.0;
        if low <= middle && middle < high { middle } else { low }
    }

    /// Adds the cells to a checksum.
    pub(super) fn hash(&self, hasher: &mut crc32fast::Hasher) {
        match &self.values {
            Values::F32(values) => hasher.update(bytemuck::cast_slice(values)),
            Values::F64(values) => hasher.update(bytemuck::cast_slice(values)),
        }
        with_ranks!(&self.ranks, ranks => hasher.update(bytemuck::cast_slice(ranks)));
        hasher.update(bytemuck::cast_slice(&self.rows));
    }

    /// Ranks `cells`: a whole column, or the cells of `rows` and then one zero for all the other rows.
    pub(super) fn new<T: Float>(
        ranker: &mut Ranker,
        cells: &[T],
        rows: Option<&[u32]>,
        feature: usize,
        census: &Census,
    ) -> Result<Self> {
        let is_categorical = census.is_categorical.get(feature) == Some(&true);
        ranker.rank(cells);
        let has_missing = ranker.values[0].is_nan();
        let first = usize::from(has_missing);
        let (mut levels, mut tops) = (None, Vec::new());
        if is_categorical {
            let odd = ranker.values[first..].iter().find(|&&code| f64::from(code as u32) != code);
            ensure!(
                odd.is_none(),
                Data,
                "a category's codes must be whole numbers from 0, not {}",
                odd.unwrap_or(&0.0)
            );
            levels = Some(census.count(ranker, rows)[first..].iter().filter(|&&n| n > 0.0).count() as u32);
        } else if let Some(bins) = census.bins {
            tops = merge_into_bins(ranker, &census.count(ranker, rows), bins);
        }
        let (mut zero_rank, mut kept) = (u32::MAX, Vec::new());
        if let Some(rows) = rows {
            zero_rank = ranker.ranks[rows.len()];
            kept.extend_fallibly(
                rows.iter().zip(&ranker.ranks).filter(|entry| *entry.1 != zero_rank).map(|entry| *entry.0),
            );
            ranker.ranks.retain(|&rank| rank != zero_rank);
        }
        let mut ranks = Ranks::zeros(ranker.ranks.len(), ranker.values.len());
        with_ranks!(&mut ranks, ranks => ranks.iter_mut().zip(&ranker.ranks).for_each(|(to, &from)| *to = from as _));
        let (values, n_ranks) = (Values::new(&ranker.values), ranker.values.len() as u32);
        let (coarsening, mut coarse) = (Coarsening::to_bytes(n_ranks, has_missing), Vec::new());
        if coarsening.shift > 0 && rows.is_none() && cells.len() >= MIN_COARSE_ROWS {
            coarse.extend_fallibly(ranker.ranks.iter().map(|&rank| coarsening.bucket(rank) as u8));
        }
        let landmarks = ranker.values.iter().copied().step_by(1 << landmark_shift(n_ranks)).skip(1).collect();
        Ok(Self {
            feature: feature as u32,
            ranks,
            coarse,
            landmarks,
            rows: kept,
            zero_rank,
            values,
            tops,
            n_ranks,
            has_missing,
            levels,
            has_sets: is_categorical && (n_ranks > 2 || has_missing),
        })
    }
}

/// A column has at most 256 landmarks, at least 32 ranks apart.
#[inline(always)]
fn landmark_shift(n_ranks: u32) -> u32 {
    n_ranks.ilog2().saturating_sub(7).max(5)
}

/// How columns are ranked, and which rows have a say in their bins and their counts of levels.
pub(super) struct Census<'a> {
    /// By column, up to the last that is.
    pub is_categorical: Vec<bool>,
    pub bins: Option<(usize, Binning)>,
    pub weights: Option<&'a [f64]>,
    /// The number of rows with any weight.
    pub total: usize,
}

impl Census<'_> {
    fn count(&self, ranker: &Ranker, rows: Option<&[u32]>) -> Vec<f64> {
        let mut counts = zeros(ranker.values.len());
        let stored = rows.map_or(ranker.ranks.len(), <[u32]>::len);
        for (index, &rank) in ranker.ranks[..stored].iter().enumerate() {
            let row = rows.map_or(index, |rows| rows[index] as usize);
            counts[rank as usize] += f64::from(self.weights.is_none_or(|weights| weights[row] > 0.0));
        }
        if let Some(&zero_rank) = ranker.ranks.get(stored) {
            counts[zero_rank as usize] += self.total as f64 - counts.iter().sum::<f64>();
        }
        counts
    }
}

/// Turns the ranker's ranks into bins and its values into their lowest values. Returns their highest.
fn merge_into_bins(ranker: &mut Ranker, counts: &[f64], (bins, binning): (usize, Binning)) -> Vec<f64> {
    let first = usize::from(ranker.values[0].is_nan());
    let present = ranker.values.iter().zip(counts).skip(first).filter(|entry| *entry.1 > 0.0);
    let values = present.clone().map(|(&value, _)| value).collect_fallibly();
    let counts = present.map(|(_, &count)| count).collect_fallibly();
    if values.is_empty() {
        return Vec::new();
    }
    let starts = binning.starts(&values, &counts, bins);
    let gap = ranker.values[..first].iter().copied();
    let lows: Vec<_> = gap.clone().chain(starts.iter().map(|&start| values[start])).collect();
    let tops = gap.chain(starts[1..].iter().chain([&values.len()]).map(|&end| values[end - 1])).collect();
    let (mut bin_of, mut bin) = (zeros(ranker.values.len()), first);
    for (bin_of, &value) in bin_of.iter_mut().zip(&ranker.values).skip(first) {
        bin += usize::from(lows.get(bin + 1).is_some_and(|&next| value >= next));
        *bin_of = bin as u32;
    }
    ranker.ranks.iter_mut().for_each(|rank| *rank = bin_of[*rank as usize]);
    ranker.values = lows;
    tops
}
