//! A loss as it applies to one fit: its scores, their bias, and the link.

use super::loss::{Formula, Huber, Loss, Pointwise, Sample, Tie, formulas, with_pointwise};
use super::params::BoostParams;
use super::rows::{KeptRows, TreeSums, n_classes};
use super::sampling::{Bag, MAX_UNSAMPLED_ROWS, Stream};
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

/// With histograms on a large table, Huber's delta comes from about this many rows, which places it to a fraction of a percentile. Using
/// all of a large table's would take half as long as the tree.
const DELTA_ROWS: usize = 10_000;

/// A class that no row has starts from this probability, so that its score is finite.
const MIN_PROBABILITY: f64 = f64::EPSILON;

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
    /// For Huber's loss, the quantile of the absolute residuals that is delta, and the rows that it is taken of.
    huber: Option<(f64, Vec<u32>)>,
}

impl Objective {
    /// The objective for these training rows. Without a `bias`, each score starts from its best constant.
    pub fn new(
        params: &BoostParams,
        outputs: &Outputs,
        rows: &KeptRows,
        bias: Option<&[f64]>,
    ) -> Result<Self> {
        let loss = &params.loss;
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
            tie: if params.is_exact() { Tie::Lower } else { Tie::Midpoint },
            huber: if let Loss::Huber(level) = *loss {
                Some((level, delta_rows(rows.len, params)))
            } else {
                None
            },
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
            "{rule}. The lowest value of {} is {lowest}.",
            if is_training { "y" } else { "y_val" }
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
            (0..rows.len).for_each(|row| weights[usize::from(rows.classes[row])] += rows.weights.of(row));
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
        self.huber.is_some()
    }

    /// Sets Huber's delta from the rows' residuals. Without `sums` they are those of the bias alone.
    pub fn adapt(&mut self, rows: &KeptRows, sums: Option<&TreeSums>) {
        let Some((level, judged)) = &self.huber else { return };
        for (index, score) in self.scores.iter_mut().enumerate() {
            let raw = |row: usize| sums.map_or(0.0, |sums| sums[index][row]) + score.bias;
            let sizes = judged
                .iter()
                .map(|&row| (rows.targets[score.output][row as usize] - raw(row as usize)).abs());
            let sizes = sizes.collect_fallibly();
            let sample = Sample { values: &sizes, rows: Some(judged), weights: &rows.weights, tie: self.tie };
            // Where most residuals are zero, so is the quantile, and no row would have a gradient.
            let delta = Some(sample.quantile(*level)).filter(|&delta| delta > 0.0);
            score.formula =
                Formula::Huber(Huber { delta: delta.unwrap_or_else(|| sample.mean(|size| size)) });
        }
    }

    /// The usual size of a score's gradients and of its Hessians. They follow the scale of y as the derivatives do.
    pub fn units(&self, score: &Score, rows: &KeptRows) -> [f64; 2] {
        if let Some(power) = score.formula.variance_power() {
            return [((2.0 - power) * score.bias).portable_exp(); 2];
        }
        let spread = match score.formula {
            Formula::SquaredError(_) => {
                let targets = &rows.targets[score.output][..rows.len];
                targets.iter().map(|y| (y - score.bias).abs()).fold(0.0, Real::larger)
            }
            Formula::Huber(Huber { delta }) => delta,
            _ => 1.0,
        };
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

/// The rows whose residuals set Huber's delta.
fn delta_rows(n_rows: usize, params: &BoostParams) -> Vec<u32> {
    let mut rows = (0..n_rows as u32).collect_fallibly();
    if n_rows > MAX_UNSAMPLED_ROWS && !params.is_exact() {
        let share = DELTA_ROWS as f64 / n_rows as f64;
        Bag::draw(n_rows, share, false, Stream::Delta.key(params.seed), params.cpu).filter(&mut rows);
    }
    rows
}

/// The loss of a row from the sum over its scores. Outputs and quantiles are averaged, but classes share one loss.
pub(super) fn mean_loss(scores: &[Score], sum: f64) -> f64 {
    if matches!(scores[0].formula, Formula::Softmax) { sum } else { sum / scores.len() as f64 }
}
