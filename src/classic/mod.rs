//! The tree families other than CART: ID3, C4.5, CHAID, QUEST, CRUISE and M5.
//!
//! They share one multiway [`Tree`] and one growth loop. Each family's file says how it chooses a split and
//! how it prunes. A row's weight is a count of rows, since the tests and the size limits depend on how many
//! there are.

mod c45;
mod chaid;
mod cruise;
mod data;
mod discriminant;
mod grow;
mod id3;
mod least_squares;
mod m5;
mod pessimist;
mod predict;
mod quest;
mod significance;
mod sizing;
mod tally;
mod tree;

pub use c45::C45;
pub use chaid::Chaid;
pub use cruise::Cruise;
pub use data::{Data, MAX_CLASSES};
pub use grow::Limits;
pub use id3::Id3;
pub use m5::M5;
pub use quest::Quest;
pub use significance::Test;
pub use sizing::{Pruned, Sizing};
pub use tree::{Branches, Equation, Gaps, Input, Node, Split, Tree};
