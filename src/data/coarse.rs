//! Groups neighbouring ranks into the buckets of a histogram.

use std::ops::{Add, Shl, Shr, Sub};

/// The fewest rows for which columns are also stored as bytes. A smaller node does not repay clearing and scanning
/// 256 buckets, so in a smaller table the bytes would only take memory.
pub(crate) const MIN_COARSE_ROWS: usize = 2048;

/// A map from ranks to buckets. `T` is `u32` for one feature, or a vector with a feature in each lane.
///
/// Missing values have the first bucket, if there are any. The lowest rank has the next to itself, because it is
/// often most of a column (the zeros of a count). Each further bucket has `1 << shift` ranks. With missing values,
/// `low = 1` and `shift = 1`:
///
/// ```text
/// rank    0 (missing)   1   2 3   4 5
/// bucket  0             1    2     3
/// ```
#[derive(Debug, Clone, Copy)]
pub(crate) struct Coarsening<T = u32> {
    /// The lowest rank that is not a missing value.
    pub low: T,
    /// 1 if there are missing values, and otherwise 0.
    pub has_missing: T,
    /// The base-2 logarithm of the number of ranks in a bucket.
    pub shift: T,
}

impl<T> Coarsening<T>
where
    T: Copy + Add<T, Output = T> + Sub<T, Output = T> + Shl<T, Output = T> + Shr<T, Output = T>,
    T: Add<u32, Output = T> + Sub<u32, Output = T>,
{
    /// The bucket of a rank that is at least `low`: `has_missing + ceil((rank - low) / 2^shift)`.
    #[inline(always)]
    pub fn bucket_of_value(self, rank: T) -> T {
        let rounding = ((self.has_missing + 1u32) << self.shift) - 1u32;
        (rank + rounding - self.low) >> self.shift
    }
}

impl Coarsening {
    /// The finest buckets for a whole column that one byte can number.
    #[inline(always)]
    pub fn to_bytes(n_ranks: u32, has_missing: bool) -> Self {
        /// The 256 values of a byte, less those for missing values, the lowest rank and a last, partial bucket.
        const FULL_BUCKETS: u32 = 253;
        let shift =
            if n_ranks <= 256 { 0 } else { ((n_ranks - 1) / FULL_BUCKETS + 1).next_power_of_two().ilog2() };
        Self { low: has_missing.into(), has_missing: has_missing.into(), shift }
    }

    /// The bucket of any rank, including that of missing values.
    #[inline(always)]
    pub fn bucket(self, rank: u32) -> u32 {
        if rank < self.low { 0 } else { self.bucket_of_value(rank) }
    }
}
