//! Grows and prunes one tree. It knows nothing of how rows were sampled, or of how trees are combined.

pub(crate) mod criterion;
pub(crate) mod grow;
pub mod params;
pub mod prune;
pub(crate) mod rows;
pub(crate) mod split;

pub use grow::LeafRows;
