//! How the sum of an ensemble's leaves becomes its prediction: `link(bias + sum / divisor)`.

use crate::data::Outputs;
use crate::support::error::{Result, ensure};
use crate::tree::{LeafKind, Shape, Tree};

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
            ensure!(*self == mean, Model, "only scores can be combined by other than their mean");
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

    /// Scales sums over the trees, such as those of SHAP values, which take no bias.
    pub(crate) fn divide(&self, sums: &mut [f64]) {
        sums.iter_mut().for_each(|sum| *sum /= self.divisor);
    }

    /// Turns sums over the trees into raw scores. They hold all the channels of each row in turn.
    pub(crate) fn to_raw_scores(&self, sums: &mut [f64]) {
        self.divide(sums);
        sums.iter_mut().zip(self.bias.iter().cycle()).for_each(|(score, bias)| *score += bias);
    }
}

impl Link {
    /// Turns raw scores into predictions. They hold all the channels of each row in turn.
    pub(crate) fn apply(self, scores: &mut [f64], outputs: &Outputs) {
        match self {
            Self::Identity => {}
            Self::Exp => scores.iter_mut().for_each(|score| *score = libm::exp(*score)),
            Self::Softmax => {
                for row in scores.chunks_mut(outputs.channels()) {
                    outputs.spans().for_each(|classes| softmax(&mut row[classes]));
                }
            }
        }
    }
}

/// Uses `libm`, whose results are the same on every platform.
fn softmax(scores: &mut [f64]) {
    // Measured from the highest score, no exponential overflows.
    let highest = scores[first_highest(scores)];
    scores.iter_mut().for_each(|score| *score = libm::exp(*score - highest));
    let total: f64 = scores.iter().sum();
    scores.iter_mut().for_each(|score| *score /= total);
}

/// How trees' class predictions are combined.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Voting {
    /// Average the leaves' class shares.
    #[default]
    Soft,
    /// Each tree casts one vote, for its leaf's commonest class.
    Hard,
}

impl Voting {
    /// Adds a leaf's prediction to the sum of each channel.
    #[inline(always)]
    pub(crate) fn add(self, tree: &Tree, leaf: usize, sums: &mut [f64]) {
        self.cast(tree, leaf, |channel, value| sums[channel] += value);
    }

    /// Gives `visit` a leaf's prediction as `(channel, value)` pairs. Other channels are zero.
    #[inline(always)]
    pub(crate) fn cast(self, tree: &Tree, leaf: usize, mut visit: impl FnMut(usize, f64)) {
        if self == Self::Soft || tree.shape().leaf_kind != LeafKind::Shares {
            return tree.leaf_values(leaf, visit);
        }
        // A leaf's channels rise, so one pass meets each output's in turn.
        let mut spans = tree.shape().outputs.spans();
        let Some(mut span) = spans.next() else { return };
        let mut best = (0, 0.0);
        tree.leaf_values(leaf, |channel, share| {
            while channel >= span.end
                && let Some(next) = spans.next()
            {
                visit(best.0, 1.0);
                best = (next.start, 0.0);
                span = next;
            }
            if share > best.1 {
                best = (channel, share);
            }
        });
        visit(best.0, 1.0);
        spans.for_each(|span| visit(span.start, 1.0));
    }
}

/// The index of the first of the highest values.
pub(crate) fn first_highest(values: &[f64]) -> usize {
    (0..values.len()).fold(0, |best, index| if values[index] > values[best] { index } else { best })
}
