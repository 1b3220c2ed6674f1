//! The options of a booster.

use super::{Loss, Stopping};
use crate::ensemble::Ensemble;
use crate::support::cpu::Cpu;
use crate::support::error::{Result, ensure};
use crate::train::params::TreeParams;

/// How to boost.
#[derive(Debug, Clone, PartialEq)]
pub struct BoostParams {
    /// What is minimised.
    pub loss: Loss,
    /// The share of each tree's step that is taken.
    pub learning_rate: f64,
    /// The share of the rows that each round's trees learn from.
    pub subsample: f64,
    /// How a tree is grown.
    pub growth: Growth,
    /// What the first round adds to.
    pub start: Start,
    /// When to stop early, if at all.
    pub stopping: Option<Stopping>,
    /// The source of every random choice.
    pub seed: u64,
    /// The instruction set to use.
    pub cpu: Cpu,
}

impl BoostParams {
    /// The defaults of scikit-learn's `HistGradientBoosting*`, without early stopping.
    pub fn new(loss: Loss) -> Self {
        Self {
            loss,
            learning_rate: 0.1,
            subsample: 1.0,
            growth: Growth::Histogram(HistogramParams::default()),
            start: Start::BestConstant,
            stopping: None,
            seed: 0,
            cpu: Cpu::default(),
        }
    }

    pub(super) fn is_exact(&self) -> bool {
        matches!(self.growth, Growth::Exact(_))
    }

    /// Refuses options that are out of range.
    pub(super) fn check(&self) -> Result<()> {
        let rate = self.learning_rate;
        ensure!(
            rate >= 0.0 && rate.is_finite(),
            Parameter("learning_rate"),
            "must be finite and not negative"
        );
        ensure!(self.subsample > 0.0 && self.subsample <= 1.0, Parameter("subsample"), "must be in (0, 1]");
        self.stopping.as_ref().map_or(Ok(()), Stopping::check)
    }
}

/// The two ways to grow a booster's tree.
#[derive(Debug, Clone, PartialEq)]
pub enum Growth {
    /// Newton's method on binned columns, best split first, as in LightGBM and `HistGradientBoosting*`.
    Histogram(HistogramParams),
    /// A CART tree of squared error on the gradients, as in Friedman's paper and `GradientBoosting*`.
    Exact(TreeParams),
}

/// The raw scores before the first round.
#[derive(Debug, Clone, PartialEq)]
pub enum Start {
    /// The constant with the lowest loss.
    BestConstant,
    /// This constant for each score.
    Constant(Vec<f64>),
    /// The bias of an earlier booster, whose trees are kept. The rows' [offsets](super::Rows::offsets) must hold what
    /// those trees add.
    Earlier(Ensemble),
}

/// Which columns are not plain numbers.
#[derive(Debug, Clone, Copy, Default)]
pub struct Columns<'a> {
    /// The columns that hold the codes of unordered categories.
    pub categorical: &'a [usize],
    /// How many levels each of those has, if later rows may hold levels that these do not.
    pub n_levels: &'a [usize],
    /// Columns that no tree may split, such as identifiers.
    pub ignored: &'a [usize],
}

/// How to grow a tree on binned columns.
#[derive(Debug, Clone, PartialEq)]
pub struct HistogramParams {
    /// The most leaves in a tree.
    pub max_leaf_nodes: usize,
    /// The most splits on a path from the root.
    pub max_depth: usize,
    /// The fewest rows in a leaf.
    pub min_samples_leaf: usize,
    /// Added to each leaf's sum of Hessians, which shrinks its value.
    pub l2_regularization: f64,
    /// The share of the features that each node searches.
    pub max_features: f64,
    /// The most bins for a numeric column's values, up to 255. Missing values have one more.
    pub max_bins: usize,
    /// Try one random threshold or category set for each feature.
    pub random_splits: bool,
    /// For each feature 1, -1 or 0: the prediction may only rise with it, only fall, or do either. Empty for none.
    pub monotonic: Vec<i8>,
    /// Which features may be split on one path.
    pub interactions: Interactions,
}

/// Which features may be split on one path from the root to a leaf.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum Interactions {
    /// Any.
    #[default]
    Any,
    /// At most this many different features.
    AtMost(usize),
    /// Those of one group. The features that no group lists form one more.
    Groups(Vec<Vec<usize>>),
}

impl Default for HistogramParams {
    fn default() -> Self {
        Self {
            max_leaf_nodes: 31,
            max_depth: usize::MAX,
            min_samples_leaf: 20,
            l2_regularization: 0.0,
            max_features: 1.0,
            max_bins: 255,
            random_splits: false,
            monotonic: Vec::new(),
            interactions: Interactions::Any,
        }
    }
}

impl HistogramParams {
    /// Refuses options that are out of range, or that name features which the table lacks.
    pub(super) fn check(&self, n_features: usize, columns: &Columns) -> Result<()> {
        let l2 = self.l2_regularization;
        ensure!(self.max_leaf_nodes >= 2, Parameter("max_leaf_nodes"), "must be at least 2");
        ensure!(self.max_depth >= 1, Parameter("max_depth"), "must be at least 1");
        ensure!(self.min_samples_leaf >= 1, Parameter("min_samples_leaf"), "must be at least 1");
        ensure!(
            l2 >= 0.0 && l2.is_finite(),
            Parameter("l2_regularization"),
            "must be finite and not negative"
        );
        ensure!(
            self.max_features > 0.0 && self.max_features <= 1.0,
            Parameter("max_features"),
            "must be in (0, 1]"
        );
        ensure!((2..=255).contains(&self.max_bins), Parameter("max_bins"), "must be from 2 to 255");
        if !self.monotonic.is_empty() {
            let is_categorical = |feature| columns.categorical.contains(&feature);
            crate::train::params::check_directions(&self.monotonic, n_features, is_categorical)?;
        }
        if let Interactions::Groups(groups) = &self.interactions {
            for &feature in groups.iter().flatten() {
                ensure!(
                    feature < n_features,
                    Parameter("interactions"),
                    "names feature {feature}, but X has {n_features} columns"
                );
            }
        }
        Ok(())
    }
}
