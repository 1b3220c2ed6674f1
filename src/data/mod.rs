//! Training data: borrowed matrices, the ranked columns made from them, and targets. It knows no trees.
//!
//! A split depends only on the order of a feature's values, so [`Features`] replaces each value by its *rank*:
//! its index among the column's sorted distinct values. The column `[2.5, NaN, 0.1, 2.5]` becomes `[2, 0, 1, 2]`,
//! since missing values take rank 0 in a column that has any. The ranks are then kept in three forms:
//!
//! | Form | File | Read by |
//! |---|---|---|
//! | By column, in the narrowest integer type | `column.rs` | Large nodes |
//! | By column, coarsened to one byte | `coarse.rs` | The histograms of the largest nodes |
//! | By row, packed into bits | `layout.rs` | Small nodes, whose rows stay in cache |

mod binning;
mod coarse;
mod column;
mod features;
mod layout;
mod matrix;
mod rank;
mod targets;

pub use binning::Binning;
pub(crate) use binning::equal_counts;
pub(crate) use coarse::{Coarsening, MIN_COARSE_ROWS};
pub use column::{Column, MAX_FREE_LEVELS, threshold_between};
pub(crate) use column::{Ranks, with_ranks};
pub use features::{FeatureOptions, Features, MAX_FEATURES};
pub(crate) use layout::{Field, Layout, PackedRows, RowView, SparseRows};
pub use matrix::{Compressed, Dense, Float, Matrix};
pub(crate) use rank::Ranker;
pub use targets::{Outputs, Targets};
