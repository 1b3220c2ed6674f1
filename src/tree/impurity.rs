//! The measures by which a tree was grown, and in which it reports its nodes' impurities.

use crate::support::real::Real;

/// What a split should reduce.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Criterion {
    /// Gini impurity, for classes.
    Gini,
    /// Entropy in bits, for classes.
    Entropy,
    /// Each feature's best split by entropy competes by its gain over its split information, if that gain
    /// is at least the average of the features searched.
    GainRatio,
    /// Squared error about the mean.
    SquaredError,
    /// Absolute error about the median.
    AbsoluteError,
    /// Half the Poisson deviance, for counts.
    Poisson,
}

impl Criterion {
    /// The value of Python's `criterion` parameter that stands for it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Gini => "gini",
            Self::Entropy => "entropy",
            Self::GainRatio => "gain_ratio",
            Self::SquaredError => "squared_error",
            Self::AbsoluteError => "absolute_error",
            Self::Poisson => "poisson",
        }
    }

    /// Whether the targets are classes rather than numbers.
    pub fn is_for_classes(self) -> bool {
        matches!(self, Self::Gini | Self::Entropy | Self::GainRatio)
    }

    /// The cost of predicting `predicted` for `target`: this criterion's for numbers, and 0 or 1 for classes.
    #[inline]
    pub fn loss(self, target: f64, predicted: f64) -> f64 {
        match self {
            _ if target == predicted => 0.0,
            Self::SquaredError => (target - predicted) * (target - predicted),
            Self::AbsoluteError => (target - predicted).abs(),
            Self::Poisson => (target * (target / predicted).portable_ln() - target + predicted).max(0.0),
            Self::Gini | Self::Entropy | Self::GainRatio => 1.0,
        }
    }
}
