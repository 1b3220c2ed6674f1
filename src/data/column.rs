//! One feature as the ranks of its values. Growth compares ranks, and reads a value only to set a threshold.

use std::ops::Range;

use super::binning::Binning;
use super::coarse::{Coarsening, MIN_COARSE_ROWS};
use super::matrix::Float;
use super::rank::Ranker;
use crate::support::error::Result;
use crate::support::memory::{CollectFallibly, GrowFallibly, copied, large_zeros, zeros};

/// A category with more levels than this has so many subsets that one of them fits the rows by chance, and is
/// split only where it beats that. Up to this many, chance gains about as much from it as from a number.
pub const MAX_FREE_LEVELS: usize = 8;

/// The [`Column::zero_rank`] of a dense column, which stores every row. No column has this many ranks.
const NO_IMPLICIT_ROWS: u32 = u32::MAX;

/// The threshold that separates two values: their midpoint, kept in `low <= threshold < high`.
///
/// Halving first avoids overflow. The midpoint of adjacent floats can round up to `high`, and that of infinite
/// values is not usable, so `low` stands in for those.
#[inline(always)]
pub fn threshold_between(low: f64, high: f64) -> f64 {
    let middle = low / 2.0 + high / 2.0;
    if low <= middle && middle < high { middle } else { low }
}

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
    /// A copy of some ranks, all of which are below `n_ranks`.
    fn narrowed(wide: &[u32], n_ranks: usize) -> Self {
        let mut narrow = match n_ranks {
            ..=0x100 => Self::U8(large_zeros(wide.len())),
            0x101..=0x1_0000 => Self::U16(large_zeros(wide.len())),
            _ => Self::U32(large_zeros(wide.len())),
        };
        with_ranks!(&mut narrow, ranks => ranks.iter_mut().zip(wide).for_each(|(to, &from)| *to = from as _));
        narrow
    }
}

/// The value of each rank, at half the size when `f32` holds them all.
#[derive(Debug, Clone)]
enum Values {
    F32(Vec<f32>),
    F64(Vec<f64>),
}

impl Values {
    fn new(values: &[f64]) -> Self {
        let singles: Vec<_> = values.iter().map(|&value| value as f32).collect_fallibly();
        // Without an early exit, the loop is vectorised.
        let is_any_changed = singles.iter().zip(values).fold(false, |is_any_changed, (&single, &value)| {
            is_any_changed | ((f64::from(single) != value) & !value.is_nan())
        });
        if is_any_changed { Self::F64(copied(values)) } else { Self::F32(singles) }
    }
}

/// One feature, as the rank of each row's value or bin. If the column has missing values, they have rank 0.
#[derive(Debug, Clone)]
pub struct Column {
    /// The column's index in the matrix.
    pub(crate) feature: u32,
    /// One rank for each row or, in sparse data, for each of `rows`.
    pub(crate) ranks: Ranks,
    /// Each row's bucket in [`coarsening`](Self::coarsening), if the ranks do not fit a byte themselves.
    coarse: Vec<u8>,
    /// In sparse data, the rows whose rank is not `zero_rank`, in rising order.
    pub(crate) rows: Vec<u32>,
    /// In sparse data, the rank of all the other rows.
    pub(crate) zero_rank: u32,
    values: Values,
    /// The value of every `1 << landmark_shift()`th rank after 0: an index that is small enough to stay in cache.
    landmarks: Box<[f64]>,
    /// The highest value in each bin. It is empty if the column is not binned.
    tops: Vec<f64>,
    n_ranks: u32,
    has_missing: bool,
    levels: Option<u32>,
    /// Whether it is split by sets of levels. For two levels and no missing values, a threshold does the same.
    pub(crate) has_sets: bool,
}

impl Column {
    /// How many ranks there are, counting the one for missing values.
    pub fn n_ranks(&self) -> usize {
        self.n_ranks as usize
    }

    /// Whether rank 0 means a missing value.
    #[inline]
    pub fn has_missing(&self) -> bool {
        self.has_missing
    }

    /// For an unordered category, the number of levels that occur.
    #[inline]
    pub fn levels(&self) -> Option<u32> {
        self.levels
    }

    /// Whether it is a category of more than [`MAX_FREE_LEVELS`] levels.
    #[inline]
    pub(crate) fn has_many_levels(&self) -> bool {
        self.levels > Some(MAX_FREE_LEVELS as u32)
    }

    /// The buckets that [`bytes`](Self::bytes) numbers.
    #[inline(always)]
    pub(crate) fn coarsening(&self) -> Coarsening {
        Coarsening::to_bytes(self.n_ranks, self.has_missing)
    }

    /// Each row's rank, coarsened to a byte if need be. The table must be dense, with at least
    /// [`MIN_COARSE_ROWS`] rows.
    #[inline(always)]
    pub(crate) fn bytes(&self) -> &[u8] {
        let bytes = if let Ranks::U8(ranks) = &self.ranks { ranks } else { &self.coarse };
        debug_assert!(self.is_dense() && bytes.len() >= MIN_COARSE_ROWS);
        bytes
    }

    #[inline(always)]
    fn is_dense(&self) -> bool {
        self.zero_rank == NO_IMPLICIT_ROWS
    }

    /// The rank of a row's value.
    #[inline]
    pub fn rank(&self, row: usize) -> u32 {
        let index = if self.is_dense() { Ok(row) } else { self.rows.binary_search(&(row as u32)) };
        index.map_or(self.zero_rank, |index| with_ranks!(&self.ranks, ranks => ranks[index] as _))
    }

    /// The value, or a bin's lowest value, that a rank stands for. It is NaN for missing values.
    #[inline]
    pub fn value(&self, rank: u32) -> f64 {
        match &self.values {
            Values::F32(values) => values[rank as usize].into(),
            Values::F64(values) => values[rank as usize],
        }
    }

    /// A range of ranks that holds the last one whose value is at most `limit`. Only the landmarks are read.
    #[inline(always)]
    pub(crate) fn bracket(&self, limit: f64) -> Range<u32> {
        let n_passed = self.landmarks.partition_point(|&value| value <= limit) as u32;
        let shift = landmark_shift(self.n_ranks);
        n_passed << shift..(n_passed + 1) << shift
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

    /// The [threshold between](threshold_between) the values of two ranks.
    #[inline(always)]
    pub fn threshold(&self, low: u32, high: u32) -> f64 {
        threshold_between(self.top(low), self.value(high))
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

    /// Ranks a column. Without `sparse_rows`, `cells` has every row's value. With them, it has the values of those
    /// rows, and then one zero that stands for all the other rows.
    pub(super) fn new<T: Float>(
        ranker: &mut Ranker,
        cells: &[T],
        sparse_rows: Option<&[u32]>,
        feature: usize,
        options: &ColumnOptions,
    ) -> Result<Self> {
        debug_assert!(sparse_rows.is_none_or(|rows| cells.len() == rows.len() + 1));
        ranker.rank(cells);
        let has_missing = ranker.has_missing();
        let is_categorical = options.is_categorical.get(feature) == Some(&true);
        let mut levels = None;
        let mut tops = Vec::new();
        if is_categorical {
            levels = Some(options.count_levels(ranker, sparse_rows)?);
        } else if let Some((max_bins, binning)) = options.bins {
            let counts = options.rows_by_rank(ranker, sparse_rows);
            tops = binning.merge_ranks(ranker, &counts, max_bins);
        }

        // A stored cell has the rank of zero if it is an explicit zero, or shares zero's bin. It need not be kept.
        let mut zero_rank = NO_IMPLICIT_ROWS;
        let mut rows = Vec::new();
        if let Some(stored) = sparse_rows {
            zero_rank = ranker.ranks[stored.len()];
            let kept = stored.iter().zip(&ranker.ranks).filter(|&(_, &rank)| rank != zero_rank);
            rows.extend_fallibly(kept.map(|(&row, _)| row));
            ranker.ranks.retain(|&rank| rank != zero_rank);
        }

        let n_ranks = ranker.values.len() as u32;
        let ranks = Ranks::narrowed(&ranker.ranks, ranker.values.len());
        let values = Values::new(&ranker.values);
        let coarsening = Coarsening::to_bytes(n_ranks, has_missing);
        let mut coarse = Vec::new();
        if coarsening.shift > 0 && sparse_rows.is_none() && cells.len() >= MIN_COARSE_ROWS {
            coarse.extend_fallibly(ranker.ranks.iter().map(|&rank| coarsening.bucket(rank) as u8));
        }
        let landmarks = ranker.values.iter().copied().step_by(1 << landmark_shift(n_ranks)).skip(1).collect();
        Ok(Self {
            feature: feature as u32,
            ranks,
            coarse,
            landmarks,
            rows,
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

/// A column has at most 256 landmarks, at least 32 ranks apart. More would shorten the search among the values,
/// but would not stay in cache themselves.
#[inline(always)]
fn landmark_shift(n_ranks: u32) -> u32 {
    n_ranks.ilog2().saturating_sub(7).max(5)
}

/// How columns are ranked, and which rows count towards their bins and their numbers of levels.
pub(super) struct ColumnOptions<'a> {
    /// Whether each column is categorical, up to the last one that is.
    pub is_categorical: Vec<bool>,
    /// The most bins in a numeric column, and how they are chosen.
    pub bins: Option<(usize, Binning)>,
    /// Rows of weight zero are not counted.
    pub weights: Option<&'a [f64]>,
    /// The number of rows that are counted.
    pub n_counted_rows: usize,
}

impl ColumnOptions<'_> {
    /// The number of counted rows that have each rank.
    fn rows_by_rank(&self, ranker: &Ranker, sparse_rows: Option<&[u32]>) -> Vec<f64> {
        let mut counts = zeros(ranker.values.len());
        let n_stored = sparse_rows.map_or(ranker.ranks.len(), <[u32]>::len);
        for (index, &rank) in ranker.ranks[..n_stored].iter().enumerate() {
            let row = sparse_rows.map_or(index, |rows| rows[index] as usize);
            counts[rank as usize] += f64::from(self.weights.is_none_or(|weights| weights[row] > 0.0));
        }
        if let Some(&zero_rank) = ranker.ranks.get(n_stored) {
            counts[zero_rank as usize] += self.n_counted_rows as f64 - counts.iter().sum::<f64>();
        }
        counts
    }

    /// Checks that the ranked values are the codes of a category, and returns how many the counted rows have.
    fn count_levels(&self, ranker: &Ranker, sparse_rows: Option<&[u32]>) -> Result<u32> {
        let first_level = usize::from(ranker.has_missing());
        ranker.check_codes()?;
        let counts = self.rows_by_rank(ranker, sparse_rows);
        Ok(counts[first_level..].iter().filter(|&&count| count > 0.0).count() as u32)
    }
}
