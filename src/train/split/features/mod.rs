//! Draws the features that a node searches. It knows ranks, and no targets.
//!
//! A node's key defines a random order of all the features, and the node searches the first `max_features` of them
//! that vary among its rows. The draw therefore depends on the key and the rows alone, and is the same for a dense
//! matrix and its sparse form.

mod dense;
mod shuffle;
mod sparse;

pub(super) use dense::{DenseDraw, DrawnFeatures, KnownConstants};
pub(super) use shuffle::priority;
pub(super) use sparse::SparseDraw;
