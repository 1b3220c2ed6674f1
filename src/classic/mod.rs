//! The tree families other than CART: ID3, C4.5, CHAID, QUEST, CRUISE and M5.
//!
//! Their splits can have more than two branches, so they have a [`Tree`] type of their own. They also share
//! one growth loop. A family supplies a function that chooses the split of one node, and then prunes the
//! result in its own way. To add a family, start from `id3.rs`, which is the smallest.
//!
//! A row's weight is read as a number of rows, because significance tests and size limits depend on how many
//! rows there are.
//!
//! The first three parts below are layers, each of which uses only those above it. The families use all
//! three.
//!
//! | Part | Job |
//! |---|---|
//! | `stats/` | Entropy, moments and significance tests. It knows nothing of trees |
//! | `model/` | The fitted tree, and prediction. It knows nothing of training |
//! | `training/` | The training data, the table that a split search reads, and the growth loop |
//! | `id3.rs`, `c45/`, `chaid/`, `m5/` | One family each |
//! | `discriminant/` | QUEST and CRUISE, which have most of their steps in common |

mod c45;
mod chaid;
mod discriminant;
mod id3;
mod m5;
mod model;
mod stats;
mod training;

pub use c45::C45;
pub use chaid::Chaid;
pub use discriminant::{Cruise, Pruned, Quest, Sizing};
pub use id3::Id3;
pub use m5::M5;
pub use model::{Branches, Equation, Input, MissingRule, Node, Split, Tree};
pub use stats::SignificanceTest;
pub use training::{Data, Limits, MAX_CLASSES};
