//! What a booster minimises.
//!
//! To add a loss, write a type in `pointwise.rs`, give it a variant of [`Formula`], and say in [`Objective::new`]
//! which [`Loss`] stands for it.

mod pointwise;
mod quantile;

use pointwise::{Exponential, Gamma, Huber, Logistic, Pinball, Poisson, SquaredError, Tweedie};
pub(super) use pointwise::{Pointwise, Terms};
pub(super) use quantile::{Sample, Tie};

use super::rows::{KeptRows, Sums, n_classes};
use crate::data::Outputs;
use crate::ensemble::Link;
use crate::support::error::{Result, ensure};
use crate::support::memory::CollectFallibly;
use crate::support::real::Real;

/// With a logarithmic link, no leaf moves a raw score by more than this, which is a factor of 148. Newton's method
/// overshoots wildly where the Hessians are tiny, as with a rare class, and the loss would then diverge. Ordinary
/// steps are far smaller.
const MAX_LOG_STEP: f64 = 5.0;

/// If more than this share of the weight has the starting quantile as its target, those rows get no gradient. With
/// the usual one they would look like all the higher rows, and no tree could tell them apart.
const MAX_TIED_SHARE: f64 = 0.05;

/// A class that no row has starts from this probability, so that its score is finite.
const MIN_PROBABILITY: f64 = f64::EPSILON;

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
    fn variance_power(self) -> Option<f64> {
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

/// One of a booster's raw scores.
#[derive(Debug, Clone, Copy)]
pub(super) struct Score {
    pub formula: Formula,
    /// The column of y that it predicts.
    pub output: usize,
    pub bias: f64,
}

/// A loss as it applies to some targets.
#[derive(Debug, Clone)]
pub(super) struct Objective {
    pub scores: Vec<Score>,
    pub link: Link,
    /// The shape of the ensemble's prediction.
    pub outputs: Outputs,
    /// Whether every row's Hessian is 1.
    pub has_unit_hessians: bool,
    pub tie: Tie,
    huber_level: Option<f64>,
}

impl Objective {
    /// The objective for these training rows. Without a `bias`, each score starts from its best constant.
    pub fn new(
        loss: &Loss,
        outputs: &Outputs,
        rows: &KeptRows,
        bias: Option<&[f64]>,
        tie: Tie,
    ) -> Result<Self> {
        let n_classes = n_classes(outputs)?;
        let formulas = formulas(loss, n_classes)?;
        let scores = (0..outputs.count())
            .flat_map(|output| formulas.iter().map(move |&formula| Score { formula, output, bias: 0.0 }))
            .collect_fallibly();
        let has_log_link = formulas[0].variance_power().is_some();
        let mut objective = Self {
            link: match n_classes {
                Some(_) => Link::Softmax,
                None if has_log_link => Link::Exp,
                None => Link::Identity,
            },
            outputs: if n_classes.is_some() { outputs.clone() } else { Outputs::Numbers(scores.len()) },
            has_unit_hessians: n_classes.is_none() && !has_log_link && *loss != Loss::Custom,
            tie,
            huber_level: if let Loss::Huber(level) = *loss { Some(level) } else { None },
            scores,
        };
        objective.check_targets(rows, true)?;
        objective.set_bias(rows, bias)?;
        Ok(objective)
    }

    /// Refuses targets that have no deviance. The messages keep scikit-learn's phrases, which people search for.
    pub fn check_targets(&self, rows: &KeptRows, is_training: bool) -> Result<()> {
        let Some(power) = self.scores[0].formula.variance_power() else { return Ok(()) };
        let lowest = rows.targets.iter().flat_map(|y| &y[..rows.len]).copied().fold(f64::INFINITY, f64::min);
        let rule = match power {
            1.0 => "loss='poisson' requires non-negative y and sum(y) > 0",
            2.0 => "loss='gamma' requires strictly positive y",
            _ => "loss='tweedie' requires non-negative y and sum(y) > 0",
        };
        ensure!(
            lowest > 0.0 || (lowest == 0.0 && power < 2.0),
            Data,
            "{rule}. The lowest value of y is {lowest}."
        );
        let has_positive = rows.targets.iter().all(|y| y.iter().any(|&y| y > 0.0));
        ensure!(has_positive || !is_training, Data, "{rule}. Every value of y is 0.");
        Ok(())
    }

    fn set_bias(&mut self, rows: &KeptRows, given: Option<&[f64]>) -> Result<()> {
        let n_scores = self.scores.len();
        let bias = given.map_or_else(|| self.best_constants(rows), <[f64]>::to_vec);
        ensure!(
            bias.len() == n_scores && bias.iter().all(|bias| bias.is_finite()),
            Parameter("start"),
            "must give each of the {n_scores} scores a finite bias"
        );
        for (score, bias) in self.scores.iter_mut().zip(bias) {
            score.bias = bias;
            if let Formula::Pinball(pinball) = &mut score.formula {
                pinball.rests_at_target = rows.mean(score.output, |y| f64::from(y == bias)) > MAX_TIED_SHARE;
            }
        }
        Ok(())
    }

    fn best_constants(&self, rows: &KeptRows) -> Vec<f64> {
        if let Outputs::Classes(counts) = &self.outputs {
            let mut weights = vec![0.0; counts[0].max(2) as usize];
            (0..rows.len).for_each(|row| weights[rows.targets[0][row] as usize] += rows.weights.of(row));
            let log_share = |weight: &f64| (weight / rows.weights.total).max(MIN_PROBABILITY).portable_ln();
            let logs: Vec<f64> = weights.iter().map(log_share).collect();
            if let [first, second] = logs[..] {
                return vec![second - first];
            }
            let mean = logs.iter().sum::<f64>() / logs.len() as f64;
            return logs.iter().map(|log| log - mean).collect();
        }
        let constant = |score: &Score| {
            let values = &rows.targets[score.output][..rows.len];
            let targets = Sample { values, rows: None, weights: &rows.weights, tie: self.tie };
            match score.formula {
                Formula::Pinball(pinball) => targets.quantile(pinball.level),
                Formula::Huber(_) => targets.quantile(0.5),
                _ if self.link == Link::Exp => rows.mean(score.output, |y| y).portable_ln(),
                _ => rows.mean(score.output, |y| y),
            }
        };
        self.scores.iter().map(constant).collect()
    }

    /// Whether [`adapt`](Self::adapt) changes the loss.
    pub fn is_adaptive(&self) -> bool {
        self.huber_level.is_some()
    }

    /// Sets Huber's delta from the rows' residuals. Without `sums` they are those of the bias alone.
    pub fn adapt(&mut self, rows: &KeptRows, sums: Option<&Sums>) {
        let Some(level) = self.huber_level else { return };
        for (index, score) in self.scores.iter_mut().enumerate() {
            let raw = |row: usize| sums.map_or(0.0, |sums| sums[index][row]) + score.bias;
            let sizes = (0..rows.len)
                .map(|row| (rows.targets[score.output][row] - raw(row)).abs())
                .collect_fallibly();
            let sample = Sample { values: &sizes, rows: None, weights: &rows.weights, tie: self.tie };
            // Where most residuals are zero, so is the quantile, and no row would have a gradient.
            let delta = Some(sample.quantile(level)).filter(|&delta| delta > 0.0);
            score.formula =
                Formula::Huber(Huber { delta: delta.unwrap_or_else(|| sample.mean(|size| size)) });
        }
    }

    /// The usual size of a score's gradients and of its Hessians. They follow the scale of y as the derivatives do.
    pub fn units(&self, score: &Score, rows: &KeptRows) -> [f64; 2] {
        if let Some(power) = score.formula.variance_power() {
            return [((2.0 - power) * score.bias).portable_exp(); 2];
        }
        if !matches!(score.formula, Formula::SquaredError(_) | Formula::Huber(_)) {
            return [1.0; 2];
        }
        let spread = rows.targets[score.output][..rows.len]
            .iter()
            .fold(0.0, |most, y| (y - score.bias).abs().larger(most));
        [if spread.is_normal() { spread } else { 1.0 }, 1.0]
    }

    /// The mean of what the terms leave out of the loss of these rows, summed over the scores.
    pub fn constant(&self, rows: &KeptRows) -> f64 {
        let scores = self.scores.iter().filter(|_| self.link == Link::Exp);
        let mean = |score: &Score| with_pointwise!(score.formula, loss => rows.mean(score.output, |y| loss.constant(y)), 0.0);
        scores.map(mean).sum()
    }

    /// The most that a leaf may move a raw score.
    pub fn max_step(&self) -> f64 {
        if self.link == Link::Identity { f64::INFINITY } else { MAX_LOG_STEP }
    }

    /// The ensemble's channel for the first score. With two classes, the first class has none.
    pub fn first_channel(&self) -> usize {
        self.outputs.channels() - self.scores.len()
    }

    pub fn bias(&self) -> Vec<f64> {
        self.scores.iter().map(|score| score.bias).collect()
    }
}

/// The loss of a row from the sum over its scores. Outputs and quantiles are averaged, but classes share one loss.
pub(super) fn mean_loss(scores: &[Score], sum: f64) -> f64 {
    if matches!(scores[0].formula, Formula::Softmax) { sum } else { sum / scores.len() as f64 }
}

/// The formula of each score of one output.
fn formulas(loss: &Loss, n_classes: Option<usize>) -> Result<Vec<Formula>> {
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
