//! Groups neighbouring ranks into the buckets of a histogram.

/// A table with fewer rows has no node large enough to repay a bucket for every value of a byte.
pub(crate) const MIN_COARSE_ROWS: usize = 2048;

/// Gaps have the first bucket. The lowest rank, which is often most of a column, has the next to itself,
/// and each further bucket has `1 << shift` ranks.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Coarsening {
    /// The lowest rank that is not a gap.
    pub low: u32,
    /// 1 if there are gaps, and otherwise 0.
    pub gaps: u32,
    pub shift: u32,
}

impl Coarsening {
    /// The finest buckets for a whole column that a byte can number.
    #[inline(always)]
    pub fn to_bytes(n_ranks: u32, has_missing: bool) -> Self {
        let shift = if n_ranks <= 256 { 0 } else { ((n_ranks - 1) / 253 + 1).next_power_of_two().ilog2() };
        Self { low: has_missing.into(), gaps: has_missing.into(), shift }
    }

    #[inline(always)]
    pub fn bucket(self, rank: u32) -> u32 {
        if rank < self.low {
            0
        } else {
            self.gaps + ((rank - self.low + (1 << self.shift) - 1) >> self.shift)
        }
    }
}
