//! The model file. `docs/model-file.md` describes every byte.
//!
//! Nothing is compressed and every item takes at least a byte, so what a reader allocates is bounded by
//! the bytes that it was given, whatever counts they declare.

mod classic;
pub(crate) mod container;
mod envelope;
mod forest;
mod saved;
mod tree;
mod wire;

pub use container::FORMAT_VERSION;
pub use saved::{SavedColumn, SavedModel};
#[cfg(feature = "python")]
pub(crate) use {envelope::Sink, forest::EncodedForest};
