//! Training data: borrowed matrices, the ranked columns made from them, and targets.

mod binning;
mod coarse;
mod features;
mod layout;
mod matrix;
mod rank;
mod targets;

pub use binning::Binning;
pub(crate) use coarse::{Coarsening, FEWEST_COARSE_ROWS};
pub use features::{Column, FeatureOptions, Features};
pub(crate) use features::{Ranks, with_ranks};
pub(crate) use layout::{Field, Layout, PackedRows, SparseRows};
pub use matrix::{Compressed, Dense, Float, Matrix};
pub use targets::{Outputs, Targets};
