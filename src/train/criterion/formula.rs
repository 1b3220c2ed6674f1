//! What a criterion must provide to the kernels.
//!
//! Formulas are generic over [`Real`], so the same code scores one split, or one in each lane of a vector, and
//! gives the same bits either way.

use super::cursor::SeekableCursor;
use super::node_sums::NodeSums;
use crate::support::real::Real;

/// An impurity that follows from sums over rows.
pub(crate) trait Formula: Sized {
    /// Scores splits one row at a time. It must give the same bits as [`score`](Self::score).
    type Cursor<'a>: SeekableCursor<'a>;

    /// Scores the split that has these sums on its left. Swapping the sides must not change a bit of the gain,
    /// because a sparse column is swept from both ends.
    fn score<R: Real>(node: &NodeSums, left: impl Sums<R>) -> Score<R>;

    /// No cut inside the bucket gains more than this plus [`NodeSums::tolerance`], in whatever order its rows lie.
    /// It may be NaN if the bucket is empty.
    fn bound<R: Real>(node: &NodeSums, bucket: Bucket<R, impl Sums<R>>) -> R;
}

/// The worth of a candidate split.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Score<R> {
    /// The weight on the left, in the node's units.
    pub left_weight: R,
    /// The fall in impurity, in the node's units. It means nothing, and is usually NaN, if a side is empty.
    pub gain: R,
}

/// The rows between two cuts of one feature, which are the bucket's *edges*.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Bucket<R, T> {
    /// The weight on the left of the first edge.
    pub start: R,
    /// The weight on the left of the second edge.
    pub end: R,
    /// The higher of the two edges' gains, and at least zero.
    pub edge_gain: R,
    /// The sums on the left of the first edge.
    pub before: T,
    /// The sums of the bucket's own rows.
    pub inside: T,
    /// With numeric targets, at least the sum of those rows' [spreads](NodeSums::for_each_spread).
    pub spread: R,
}

/// Some rows' sums in each of a node's channels, however they are stored.
pub(crate) trait Sums<R>: Copy {
    fn n_channels(&self) -> usize;
    fn get(&self, channel: usize) -> R;
}

impl Sums<f64> for &[f64] {
    #[inline(always)]
    fn n_channels(&self) -> usize {
        self.len()
    }

    #[inline(always)]
    fn get(&self, channel: usize) -> f64 {
        self[channel]
    }
}

impl<R: Copy> Sums<R> for [R; 2] {
    #[inline(always)]
    fn n_channels(&self) -> usize {
        2
    }

    #[inline(always)]
    fn get(&self, channel: usize) -> R {
        self[channel]
    }
}
