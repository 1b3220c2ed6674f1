//! Training data: borrowed matrices, the ranked columns made from them, and targets.

mod binning;
mod coarse;
mod column;
mod features;
mod layout;
mod matrix;
mod rank;
mod targets;

pub use binning::Binning;
pub(crate) use coarse::{Coarsening, MIN_COARSE_ROWS};
pub use column::{Column, MAX_FREE_LEVELS};
pub(crate) use column::{Ranks, with_ranks};
pub use features::{FeatureOptions, Features};
pub(crate) use layout::{Field, Layout, PackedRows, SparseRows};
pub use matrix::{Compressed, Dense, Float, Matrix};
pub use targets::{Outputs, Targets};
