//! The criteria: how much a split lowers a node's impurity. They see targets and weights, and never a feature.
//!
//! [`NodeSums`] turns a node's rows into integer amounts, so that every sum of them is exact and no kernel's order
//! of addition shows in a gain. A [`Formula`] then scores a split from the sums on its left, and a [`Cursor`] does
//! the same while rows move across one at a time. Absolute error does not follow from sums, so it has only a cursor.
//!
//! To add a criterion, implement [`Formula`], add it to [`with_formula!`], and set its units and tolerance where
//! the node is opened. `docs/split-search.md` goes through the steps.

mod classes;
mod cursor;
mod formula;
mod median;
mod node_sums;
mod numbers;
mod open_classes;
mod open_numbers;
mod summary;
mod weights;

pub(crate) use classes::{Entropy, Gini};
pub(crate) use cursor::{Cursor, SeekableCursor};
pub(crate) use formula::{Bucket, Formula, Score, Sums};
pub(crate) use median::Medians;
pub(crate) use node_sums::NodeSums;
pub(crate) use numbers::{Poisson, SquaredError};
pub(crate) use summary::Summariser;
pub(crate) use weights::{GridWeights, MAX_EXACT_COUNT};

/// Evaluates `$additive` with `$formula` naming the criterion's [`Formula`], or `$other` if it has none. The
/// criterion is thus chosen once, outside the loops, which are compiled for each formula.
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
                type $formula = criterion::SquaredError;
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
