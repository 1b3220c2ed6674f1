//! Takes rows through small trees, such as a booster's, with operations on bits instead of walks.
//!
//! Walking a row down a tree takes a step for each level, and each step waits for the one before. Both methods here
//! apply *every* split instead, but many at a time:
//!
//! - **Many rows** go by *tiles* of 512, with a bit for each row, so that a set of rows fills one vector. A split then
//!   costs a few instructions for the whole tile, and what is left for each row is to look up its leaf's value.
//! - **Few rows** go one at a time, with a bit for each leaf. *Tables* say which leaves each value of a column rules
//!   out.
//!
//! | File | Job |
//! |---|---|
//! | `conditions.rs` | Lists the distinct conditions, such as `age <= 30`. The trees of a booster repeat them often |
//! | `trees.rs` | Lists the trees' splits and leaves in those terms |
//! | `row_set.rs`, `window.rs`, `answers.rs` | Find the set of a tile's rows that meet each condition |
//! | `leaves.rs`, `sums.rs`, `tiles.rs` | Combine those sets into each row's leaf, and add up the leaves |
//! | `tables.rs` | The method for few rows |
//! | `reader.rs` | One interface to both methods |
//! | `costs.rs`, `runs.rs` | Choose a method for each run of small trees, and keep what was made for later calls |
//!
//! The leaves are those that a walk finds, and each sum adds them in the same order. So the choice changes no bit.

mod answers;
mod conditions;
mod costs;
mod leaves;
mod reader;
mod row_set;
mod runs;
mod sums;
mod tables;
#[cfg(test)]
mod tests;
mod tiles;
mod trees;
mod window;

pub(super) use reader::Reader;
pub(super) use row_set::{TILE_ROWS, WORD_ROWS};
pub(super) use runs::Runs;
