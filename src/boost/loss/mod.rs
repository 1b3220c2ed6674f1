//! What a booster minimises.
//!
//! To add a loss, write a type in `pointwise.rs`, give it a variant of [`Formula`], and say in `formulas`
//! which [`Loss`] stands for it.

mod pointwise;
mod quantile;

use pointwise::{Exponential, Gamma, Logistic, Pinball, Poisson, SquaredError, Tweedie};
pub(super) use pointwise::{Huber, Pointwise, Terms};
pub(super) use quantile::{Sample, Tie};

use crate::support::error::{Result, ensure};

/// What a booster minimises.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum Loss {
    /// Half the squared error, for means.
    SquaredError,
    /// The absolute error, for medians.
    AbsoluteError,
    /// The pinball loss, with one score for each of these levels from 0 to 1.
    Quantiles(Vec<f64>),
    /// Huber's loss. In each round, it is squared up to this quantile of the absolute residuals.
    Huber(f64),
    /// Half the Poisson deviance, for counts.
    Poisson,
    /// Half the gamma deviance, for positive amounts.
    Gamma,
    /// Half the Tweedie deviance with this power from 1 to 2, for amounts that are often zero.
    Tweedie(f64),
    /// The log loss, for classes.
    LogLoss,
    /// AdaBoost's loss, for two classes.
    Exponential,
    /// The caller [sets the derivatives](super::Booster::set_derivatives) before each round. The losses that are
    /// reported are the log loss or half the squared error.
    Custom,
}

/// The loss of one score.
#[derive(Debug, Clone, Copy)]
pub(super) enum Formula {
    SquaredError(SquaredError),
    Pinball(Pinball),
    Huber(Huber),
    Poisson(Poisson),
    Gamma(Gamma),
    Tweedie(Tweedie),
    Logistic(Logistic),
    Exponential(Exponential),
    /// The log loss of more than two classes, which depends on all of a row's scores.
    Softmax,
}

/// Evaluates an expression with the [`Pointwise`] loss inside a [`Formula`], or else the last one.
macro_rules! with_pointwise {
    ($formula:expr, $loss:ident => $body:expr, $softmax:expr) => {{
        use $crate::boost::loss::Formula;
        match $formula {
            Formula::SquaredError($loss) => $body,
            Formula::Pinball($loss) => $body,
            Formula::Huber($loss) => $body,
            Formula::Poisson($loss) => $body,
            Formula::Gamma($loss) => $body,
            Formula::Tweedie($loss) => $body,
            Formula::Logistic($loss) => $body,
            Formula::Exponential($loss) => $body,
            Formula::Softmax => $softmax,
        }
    }};
}
pub(super) use with_pointwise;

impl Formula {
    /// The power of the mean that the variance grows with, for the losses whose link is the logarithm.
    pub fn variance_power(self) -> Option<f64> {
        match self {
            Self::Poisson(_) => Some(1.0),
            Self::Gamma(_) => Some(2.0),
            Self::Tweedie(Tweedie { power }) => Some(power),
            _ => None,
        }
    }

    /// Whether a leaf's value comes from [`Pointwise::refit`].
    pub fn refits_leaves(self) -> bool {
        matches!(self, Self::Pinball(_) | Self::Huber(_))
    }
}

/// The formula of each score of one output.
pub(super) fn formulas(loss: &Loss, n_classes: Option<usize>) -> Result<Vec<Formula>> {
    let pinball = |level, factor| Formula::Pinball(Pinball { level, factor, rests_at_target: false });
    let is_for_classes = matches!(loss, Loss::LogLoss | Loss::Exponential);
    ensure!(
        *loss == Loss::Custom || is_for_classes == n_classes.is_some(),
        Parameter("loss"),
        "{loss:?} does not suit these targets"
    );
    Ok(match (loss, n_classes) {
        (Loss::Exponential, Some(n_classes)) => {
            ensure!(
                n_classes <= 2,
                Parameter("loss"),
                "'exponential' is for two classes, but y has {n_classes}"
            );
            vec![Formula::Exponential(Exponential)]
        }
        (_, Some(..=2)) => vec![Formula::Logistic(Logistic)],
        (_, Some(n_classes)) => vec![Formula::Softmax; n_classes],
        (Loss::AbsoluteError, _) => vec![pinball(0.5, 2.0)],
        (Loss::Quantiles(levels), _) => {
            let are_valid = !levels.is_empty() && levels.iter().all(|level| (0.0..=1.0).contains(level));
            ensure!(are_valid, Parameter("quantile"), "must hold one or more levels from 0 to 1");
            levels.iter().map(|&level| pinball(level, 1.0)).collect()
        }
        (Loss::Huber(level), _) => {
            ensure!((0.0..=1.0).contains(level), Parameter("quantile"), "must be from 0 to 1");
            vec![Formula::Huber(Huber { delta: 0.0 })]
        }
        (Loss::Poisson | Loss::Tweedie(1.0), _) => vec![Formula::Poisson(Poisson)],
        (Loss::Gamma | Loss::Tweedie(2.0), _) => vec![Formula::Gamma(Gamma)],
        (&Loss::Tweedie(power), _) => {
            ensure!((1.0..=2.0).contains(&power), Parameter("power"), "must be from 1 to 2");
            vec![Formula::Tweedie(Tweedie { power })]
        }
        _ => vec![Formula::SquaredError(SquaredError)],
    })
}
