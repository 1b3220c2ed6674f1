//! The fitted tree that every family produces, and prediction with it.

mod equation;
mod predict;
mod split;
mod tree;

pub use equation::{Equation, Input};
pub use split::{Branches, MissingRule, Split};
pub use tree::{Node, Tree};
pub(super) use tree::{feature_importances, parents};
