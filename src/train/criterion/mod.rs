//! Impurities. A criterion sees a node's targets and weights, and knows nothing of features.
//!
//! The [`NodeSums`] turns a node's rows into amounts on a fixed grid, so that every sum of them is exact and
//! no kernel's order of addition shows in a score.

mod classes;
mod cursor;
mod median;
mod node_sums;
mod numbers;
mod summary;

pub(crate) use classes::{Entropy, Gini};
pub(crate) use cursor::{Cursor, Seek};
pub(crate) use median::Medians;
pub(crate) use node_sums::{NodeSums, Weights};
pub(crate) use numbers::{Poisson, Squared};
pub(crate) use summary::Summariser;

use crate::support::real::Real;

/// The worth of a candidate split, or of one in each lane.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Score<R> {
    /// The weight on the left.
    pub weight: R,
    /// The fall in impurity, in the ledger's units. It means nothing if a side is empty.
    pub gain: R,
}

/// Some rows' sums in each of the ledger's channels, however they are stored.
pub(crate) trait Sums<R>: Copy {
    fn len(&self) -> usize;
    fn get(&self, channel: usize) -> R;
}

impl Sums<f64> for &[f64] {
    #[inline(always)]
    fn len(&self) -> usize {
        <[f64]>::len(self)
    }

    #[inline(always)]
    fn get(&self, channel: usize) -> f64 {
        self[channel]
    }
}

impl<R: Copy> Sums<R> for [R; 2] {
    #[inline(always)]
    fn len(&self) -> usize {
        2
    }

    #[inline(always)]
    fn get(&self, channel: usize) -> R {
        self[channel]
    }
}

/// The rows between two splits of one feature.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Span<R, T> {
    /// The weight on the left of the first split, and of the second.
    pub start: R,
    pub end: R,
    /// The better of their gains.
    pub edge: R,
    /// The sums on the left of the first split, and between the two.
    pub before: T,
    pub inside: T,
    /// With numbers, at least the sum of the spreads between the two.
    pub spread: R,
}

/// An impurity that follows from sums over rows. Swapping the sides must not change a bit of a gain.
pub(crate) trait Formula: Sized {
    /// Scores splits one row at a time.
    type Cursor<'a>: Seek<'a>;

    /// Scores the split that has these sums on the left.
    fn score<R: Real>(ledger: &NodeSums, left: impl Sums<R>) -> Score<R>;

    /// No split inside the span gains more than this. It may be NaN if the span is empty.
    fn bound<R: Real>(ledger: &NodeSums, span: Span<R, impl Sums<R>>) -> R;
}

/// Evaluates `$additive` with `$formula` naming the criterion's [`Formula`], or `$other` if it has none.
macro_rules! with_formula {
    ($criterion:expr, $formula:ident => $additive:expr, _ => $other:expr) => {{
        use $crate::train::criterion;
        use $crate::tree::Criterion;
        match $criterion {
            Criterion::Gini => {
                type $formula = criterion::Gini;
                $additive
            }
            Criterion::Entropy | Criterion::GainRatio => {
                type $formula = criterion::Entropy;
                $additive
            }
            Criterion::SquaredError => {
                type $formula = criterion::Squared;
                $additive
            }
            Criterion::Poisson => {
                type $formula = criterion::Poisson;
                $additive
            }
            Criterion::AbsoluteError => $other,
        }
    }};
}
pub(crate) use with_formula;
