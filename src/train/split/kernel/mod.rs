//! The five kernels, which find the best cut of a numeric feature. All give the same cut, at different speeds.
//!
//! | Kernel | For | Method |
//! |---|---|---|
//! | [`compare`] | Up to 24 rows | Compares every row with every other, and scores the sums in registers |
//! | [`network`] | Up to a few hundred rows | Sorts eight features at once, by a fixed list of comparisons |
//! | [`count`] | Few distinct values | Fills a histogram that has a bucket for each rank |
//! | [`bound`] | The rest | Fills a coarse histogram, and sorts only the buckets that could hold the best cut |
//! | [`sweep`] | What the others cannot do | Sorts one feature, and moves its rows across one by one |
//!
//! [`choose`] picks among them, and [`batch`] runs the choice. Two special cases need no search: the [`random`] cuts
//! of extra trees, and a node of [`two_rows`].

mod batch;
mod bound;
mod choose;
mod compare;
mod count;
mod counters;
mod network;
mod random;
mod sorting_network;
mod sweep;
mod two_rows;

pub(super) use batch::Kernels;
pub(super) use counters::count_node;
pub(super) use sweep::{SweepKernel, SweptFeature};
pub(super) use two_rows::split_two_rows;
