//! Finds the best subset of a category's levels, by putting the levels in an order and cutting that.
//!
//! With one number or two classes, ordering by mean target is exact. Otherwise every subset of a few levels is
//! tried, and more levels are ordered along their first principal component. That is in `subsets.rs` and `order.rs`.
//!
//! A column with many levels could sort the rows by their own targets, so `search.rs` holds it back by two rules:
//!
//! - Its gain is reduced by a *penalty*: what levels unrelated to the targets would gain (`chance.rs`). If nothing
//!   is left, it is not split, unless its levels are large and it may interact with another such column.
//! - Levels that have one row in the node move together in a *pool*, with the missing values. Left out of training,
//!   each of those rows would have had an unseen level, so they show where the rows of unseen levels belong. If the
//!   levels that repeat show that one row is a reliable guide to its level, only a sample of them is pooled.

mod anova;
mod chance;
mod counting;
mod levels;
mod order;
mod search;
mod subsets;

pub(super) use levels::POOL;
pub(super) use search::CategorySearch;
