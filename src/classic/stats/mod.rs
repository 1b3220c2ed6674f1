//! The statistics that the families compute from sums of weights and targets.

mod entropy;
mod moments;
mod significance;
mod slices;

pub(super) use entropy::{total_entropy, x_log_x};
pub(super) use moments::{CentredMoments, Moments};
pub use significance::SignificanceTest;
pub(super) use significance::{ChiSquare, LN_P_TOLERANCE, normal_score};
pub(super) use slices::{add_to, argmax, sum};
