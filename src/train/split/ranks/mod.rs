//! Reads the ranks of a node's rows, by row or by column, whichever touches less memory. It knows no targets.
//!
//! Throughout `split`, a *feature* is an index into [`RankReader::columns`], which leaves out ignored columns and
//! the empty columns of a sparse matrix.

mod batch;
mod lane_fields;
mod reader;
mod short_rows;

pub(super) use batch::{
    BatchRanks, FeatureBatch, RankSource, StoredRanks, fill_spare_lanes, prefetch_next_tile,
};
pub(crate) use reader::RankReader;
pub(super) use short_rows::{SHORT_ROW, ShortRows, differing_bits};

/// The features that are searched at once, one in each lane of a vector.
pub(super) const LANES: usize = 8;

/// The rows that are taken through one step before the next step starts. With more, what passes between the steps
/// would leave the first cache; with fewer, setting up each loop would cost more than running it.
pub(super) const TILE: usize = 256;
