//! Tables of the sums on the left of each candidate cut, for eight features at once, and the scan that scores them.
//!
//! The Count, Bound and Network kernels differ in how they build a [`PrefixSums`] table. All then hand it to a
//! [`CutScanner`].

mod buckets;
mod fill;
mod packing;
mod prefix_sums;
mod scan;

pub(super) use buckets::Buckets;
pub(super) use fill::{ColumnBytes, Tile};
pub(super) use packing::{LaneWords, Packing, add_unless};
pub(super) use prefix_sums::{MAX_CELLS, PrefixSums, TableRows};
pub(super) use scan::{CutScanner, Edge, LaneCuts, NodeContext};
