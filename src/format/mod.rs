//! The model file. `docs/model-file.md` describes every byte.
//!
//! Nothing is compressed and every item takes at least a byte, so what a reader allocates is bounded by
//! the bytes that it was given, whatever counts they declare.

mod envelope;
mod forest;
mod tree;
mod wire;

pub use envelope::FORMAT_VERSION;
