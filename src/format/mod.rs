//! The model file, which Rust and Python both read and write. `docs/file-format.md` describes every byte.
//!
//! A file is a `container` of sections. The first is the `description`, in JSON, and another holds the trees: an
//! `ensemble` of binary trees, or one `multiway` tree. The trees are written with the integers and numbers
//! of `wire`, and both they and the file are wrapped in an `envelope` that has a version and a checksum.
//! [`SavedEnsemble`] is the whole file as a Rust program uses it.
//!
//! The bytes are never trusted. Nothing is compressed and every item takes at least one byte, so a reader allocates
//! in proportion to the bytes that it was given, whatever counts they declare.

mod column;
pub(crate) mod container;
pub(crate) mod description;
mod ensemble;
mod envelope;
mod format_1;
mod multiway;
mod origins;
pub(crate) mod rounds;
mod saved;
mod saved_ensemble;
mod storage;
mod tree;
mod wire;

pub use column::SavedColumn;
pub use container::FORMAT_VERSION;
pub use description::Boosting;
pub use saved::SavedModel;
pub use saved_ensemble::SavedEnsemble;
#[cfg(feature = "python")]
pub(crate) use {
    ensemble::{DecodedEnsemble, EncodedEnsemble, check_levels},
    envelope::Sink,
};
