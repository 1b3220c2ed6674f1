//! How the sum of an ensemble's leaves becomes its prediction: `link(bias + sum / divisor)`.

use fearless_simd::f64x8;
use fearless_simd::prelude::*;

use super::Voting;
use crate::data::Outputs;
use crate::support::cpu::{Cpu, vectorised};
use crate::support::error::{Result, ensure};
use crate::support::real::Real;
use crate::tree::{LeafKind, Shape};

/// The last step of a prediction. Any weights of the trees are folded into their leaves.
#[derive(Debug, Clone, PartialEq)]
pub struct Head {
    /// What each leaf adds to the sum.
    pub voting: Voting,
    /// Added to each channel. Empty for none.
    pub bias: Vec<f64>,
    /// The number of trees in a forest, and 1 in a booster.
    pub divisor: f64,
    /// Turns the raw scores into the prediction.
    pub link: Link,
}

/// The function from raw scores to predictions. Statisticians would call it the inverse link.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Link {
    /// The raw scores are the prediction.
    #[default]
    Identity,
    /// The exponential of each, as for counts.
    Exp,
    /// The softmax of each output's classes. With two classes and nothing added to the first, it is the logistic
    /// function of the second.
    Softmax,
}

impl Head {
    /// The head of a forest of this many trees.
    pub fn mean_of(n_trees: usize) -> Self {
        Self { voting: Voting::Soft, bias: Vec::new(), divisor: n_trees as f64, link: Link::Identity }
    }

    /// The head of a booster.
    pub fn sum(bias: Vec<f64>, link: Link) -> Self {
        Self { voting: Voting::Soft, bias, divisor: 1.0, link }
    }

    /// Refuses a head that does not suit this many trees of this shape.
    pub(super) fn check(&self, shape: &Shape, n_trees: usize) -> Result<()> {
        ensure!(
            self.voting == Voting::Soft || shape.leaf_kind == LeafKind::Shares,
            Model,
            "only class shares can vote"
        );
        if shape.leaf_kind != LeafKind::Scores {
            let mean = Self { voting: self.voting, ..Self::mean_of(n_trees) };
            ensure!(
                *self == mean,
                Model,
                "shares and means can only be averaged: a sum needs a shape of scores"
            );
        }
        ensure!(
            self.divisor.is_finite() && self.divisor > 0.0,
            Model,
            "the divisor must be positive and finite"
        );
        ensure!(
            [0, shape.outputs.channels()].contains(&self.bias.len())
                && self.bias.iter().all(|bias| bias.is_finite()),
            Model,
            "the bias must be empty, or have a finite number for each channel"
        );
        ensure!(self.link != Link::Softmax || shape.has_classes(), Model, "the softmax link needs classes");
        ensure!(self.link != Link::Exp || !shape.has_classes(), Model, "the exponential link needs numbers");
        Ok(())
    }

    /// Divides sums over the trees. SHAP values are differences, so they take this step but no bias.
    pub(crate) fn divide(&self, sums: &mut [f64]) {
        if self.divisor != 1.0 {
            sums.iter_mut().for_each(|sum| *sum /= self.divisor);
        }
    }

    /// Turns sums over the trees into raw scores. They hold all the channels of each row in turn.
    pub(crate) fn to_raw_scores(&self, sums: &mut [f64]) {
        debug_assert!(self.bias.is_empty() || sums.len().is_multiple_of(self.bias.len()));
        self.divide(sums);
        for (channel, bias) in self.bias.iter().enumerate() {
            sums.iter_mut().skip(channel).step_by(self.bias.len()).for_each(|score| *score += bias);
        }
    }
}

impl Link {
    /// Turns raw scores into predictions. They hold all the channels of each row in turn.
    pub(crate) fn apply(self, scores: &mut [f64], outputs: &Outputs) {
        match self {
            Self::Identity => {}
            Self::Exp => exponentiate(scores),
            Self::Softmax => softmax(scores, outputs),
        }
    }
}

fn exponentiate(scores: &mut [f64]) {
    let (vectors, rest) = scores.as_chunks_mut();
    vectorised!(Cpu::default(), simd => for vector in vectors {
        *vector = f64x8::load_array(simd, *vector).portable_exp().to_array();
    });
    rest.iter_mut().for_each(|score| *score = score.portable_exp());
}

fn softmax(scores: &mut [f64], outputs: &Outputs) {
    // Measured from the highest score, no exponential overflows.
    for_each_output(scores, outputs, |scores| {
        let highest = scores.iter().fold(f64::NEG_INFINITY, |highest, score| score.larger(highest));
        scores.iter_mut().for_each(|score| *score -= highest);
    });
    exponentiate(scores);
    for_each_output(scores, outputs, |scores| {
        let total: f64 = scores.iter().sum();
        scores.iter_mut().for_each(|score| *score /= total);
    });
}

/// Gives `visit` the scores of the classes of each output of each row.
#[inline(always)]
fn for_each_output(scores: &mut [f64], outputs: &Outputs, visit: impl Fn(&mut [f64])) {
    let channels = outputs.channels();
    for classes in outputs.spans() {
        let rows = scores.chunks_exact_mut(channels);
        match classes.len() {
            // The commonest case is compiled without loops over the classes.
            2 => rows.for_each(|row| visit(&mut row[classes.start..][..2])),
            _ => rows.for_each(|row| visit(&mut row[classes.clone()])),
        }
    }
}
