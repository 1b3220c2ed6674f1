//! Pruning: turning splits back into leaves, so that a tree does not overfit.
//!
//! The algorithms here see a tree only as a list of each node's parent and a number for each node, so they
//! serve both CART's binary trees and the multiway trees of `classic`. In such a list the root is node 0 and
//! is its own parent, and every other node comes after its parent. A loop from the last node to the first
//! therefore visits children before parents, without recursion.
//!
//! | File | Job |
//! |---|---|
//! | `weakest_link.rs` | Cost-complexity pruning: the best subtree for every value of alpha |
//! | `losses.rs` | Each node's loss on a set of rows |
//! | `cross_validation.rs` | Chooses alpha by cross-validation |
//! | `reduced_error.rs` | Prunes against a validation set |
//! | `binary.rs` | Applies all of these to a CART tree |

mod binary;
mod cross_validation;
mod losses;
mod reduced_error;
mod weakest_link;

pub use cross_validation::{Fold, PruningRow, PruningTable};
pub use losses::Losses;
pub use weakest_link::{Stage, WeakestLinks};
