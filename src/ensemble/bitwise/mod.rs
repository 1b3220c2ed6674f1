//! Takes many rows through small trees, such as a booster's, with one bit for each row.
//!
//! Walking a row down a tree takes a step for each level. Here every split is applied to every row instead, but to a
//! *tile* of 512 rows at once, as a set that fills one vector. A split then costs a few instructions for the whole tile,
//! and what is left for each row is to look up its leaf's value.
//!
//! | File | Job |
//! |---|---|
//! | `conditions.rs` | Lists the distinct conditions, such as `age <= 30`. The trees of a booster repeat them often |
//! | `answers.rs` | Finds the set of the rows that meet each condition. Nothing else looks at their values |
//! | `window.rs` | Reads a dense matrix by column for that |
//! | `leaves.rs` | Combines those sets into the number of each row's leaf in one tree |
//! | `trees.rs` | Holds the trees in that form, and adds up their leaves |
//! | `runs.rs` | Chooses the trees for which all this beats walking, and keeps their form for later calls |
//!
//! The leaves are those that a walk finds, and each sum adds them in the same order. So the choice changes no bit.

mod answers;
mod conditions;
mod leaves;
mod row_set;
mod runs;
#[cfg(test)]
mod tests;
mod trees;
mod window;

pub(super) use row_set::{TILE_ROWS, WORD_ROWS};
pub(super) use runs::Runs;
pub(super) use trees::Reader;
