//! Candidate splits: which are allowed, and which of two is better. Every kernel uses these same rules.

mod best;
mod cut;
mod limits;

pub(super) use best::{BestSplit, Candidate, LevelOrder};
pub(super) use cut::Cut;
pub(super) use limits::SplitLimits;
