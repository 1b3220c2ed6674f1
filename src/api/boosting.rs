//! The options of a booster, set one call at a time. `boosting_fit.rs` carries them out.

use std::marker::PhantomData;

use super::trainer::{Classification, MaxFeatures, Regression};
use crate::boost::{HistogramParams, Interactions, Loss};
use crate::support::parallel::usable_cores;
use crate::train::params::TreeParams;
use crate::tree::Criterion;

/// Gradient boosting on binned columns, as in LightGBM. It is the faster of the two boosters.
#[derive(Debug, Clone)]
pub enum HistGradientBoosting {}

/// Friedman's gradient boosting, with exact CART trees.
#[derive(Debug, Clone)]
pub enum GradientBoosting {}

impl HistGradientBoosting {
    /// Up to 100 rounds of trees with 31 leaves, by log loss. With more than 10,000 rows, it stops early.
    pub fn classifier() -> BoostTrainer<Self, Classification> {
        Self::trainer(Loss::LogLoss)
    }

    /// Up to 100 rounds of trees with 31 leaves, by squared error. With more than 10,000 rows, it stops early.
    pub fn regressor() -> BoostTrainer<Self, Regression> {
        Self::trainer(Loss::SquaredError)
    }

    fn trainer<Task>(loss: Loss) -> BoostTrainer<Self, Task> {
        BoostTrainer::new(Options::new(loss, TreeOptions::Histogram(HistogramParams::default())))
    }
}

impl GradientBoosting {
    /// 100 rounds of trees of depth 3, by log loss.
    pub fn classifier() -> BoostTrainer<Self, Classification> {
        Self::trainer(Loss::LogLoss)
    }

    /// 100 rounds of trees of depth 3, by squared error.
    pub fn regressor() -> BoostTrainer<Self, Regression> {
        Self::trainer(Loss::SquaredError)
    }

    fn trainer<Task>(loss: Loss) -> BoostTrainer<Self, Task> {
        let trees = TreeOptions::Exact(TreeParams::new(Criterion::SquaredError), MaxFeatures::All);
        BoostTrainer::new(Options::new(loss, trees)).max_depth(3).early_stopping(false).tolerance(1e-4)
    }
}

/// The options of a boosted fit. The defaults are scikit-learn's, and `fit` checks them.
#[derive(Debug, Clone)]
pub struct BoostTrainer<Family, Task> {
    pub(super) options: Options,
    kind: PhantomData<(Family, Task)>,
}

/// What a [`BoostTrainer`] holds. The method that sets each field says what it means.
#[derive(Debug, Clone)]
pub(super) struct Options {
    pub n_rounds: usize,
    pub loss: Loss,
    pub learning_rate: f64,
    pub subsample: f64,
    pub trees: TreeOptions,
    /// `None` leaves it to the number of rows.
    pub early_stopping: Option<bool>,
    pub patience: usize,
    pub tolerance: f64,
    pub validation_fraction: f64,
    pub seed: u32,
    pub threads: usize,
}

#[derive(Debug, Clone)]
pub(super) enum TreeOptions {
    Histogram(HistogramParams),
    /// The number of features is kept apart, since it may depend on the data.
    Exact(TreeParams, MaxFeatures),
}

impl Options {
    fn new(loss: Loss, trees: TreeOptions) -> Self {
        Self {
            n_rounds: 100,
            loss,
            learning_rate: 0.1,
            subsample: 1.0,
            trees,
            early_stopping: None,
            patience: 10,
            tolerance: 1e-7,
            validation_fraction: 0.1,
            seed: 0,
            threads: usable_cores(),
        }
    }
}

impl<Family, Task> BoostTrainer<Family, Task> {
    fn new(options: Options) -> Self {
        Self { options, kind: PhantomData }
    }

    /// The most rounds. Each adds one tree, or one for each class if there are more than two, or for each quantile.
    #[must_use]
    pub fn n_rounds(mut self, n_rounds: usize) -> Self {
        self.options.n_rounds = n_rounds;
        self
    }

    /// What is minimised. It must be one that the Python class of the same name offers.
    #[must_use]
    pub fn loss(mut self, loss: Loss) -> Self {
        self.options.loss = loss;
        self
    }

    /// The factor on each tree's values, 0.1 by default.
    #[must_use]
    pub fn learning_rate(mut self, rate: f64) -> Self {
        self.options.learning_rate = rate;
        self
    }

    /// The share of the rows that each round learns from.
    #[must_use]
    pub fn subsample(mut self, share: f64) -> Self {
        self.options.subsample = share;
        self
    }

    /// The most splits on a path from the root.
    #[must_use]
    pub fn max_depth(mut self, depth: usize) -> Self {
        match &mut self.options.trees {
            TreeOptions::Histogram(params) => params.max_depth = depth,
            TreeOptions::Exact(params, _) => params.max_depth = depth,
        }
        self
    }

    /// Grows the best splits first, up to this many leaves.
    #[must_use]
    pub fn max_leaf_nodes(mut self, n_leaves: usize) -> Self {
        match &mut self.options.trees {
            TreeOptions::Histogram(params) => params.max_leaf_nodes = n_leaves,
            TreeOptions::Exact(params, _) => params.max_leaf_nodes = Some(n_leaves),
        }
        self
    }

    /// The fewest rows in a leaf.
    #[must_use]
    pub fn min_samples_leaf(mut self, n_rows: usize) -> Self {
        match &mut self.options.trees {
            TreeOptions::Histogram(params) => params.min_samples_leaf = n_rows,
            TreeOptions::Exact(params, _) => params.min_samples_leaf = n_rows,
        }
        self
    }

    /// Whether to hold out some rows, and stop once their loss has stopped falling.
    #[must_use]
    pub fn early_stopping(mut self, is_on: bool) -> Self {
        self.options.early_stopping = Some(is_on);
        self
    }

    /// How many rounds without an improvement stop the fit early, 10 by default. It is Python's `n_iter_no_change`.
    #[must_use]
    pub fn patience(mut self, n_rounds: usize) -> Self {
        self.options.patience = n_rounds;
        self
    }

    /// The least fall in the loss that is an improvement, as a share of the first loss. It is Python's `tol`.
    #[must_use]
    pub fn tolerance(mut self, share: f64) -> Self {
        self.options.tolerance = share;
        self
    }

    /// The share of the rows that early stopping holds out, 0.1 by default.
    #[must_use]
    pub fn validation_fraction(mut self, share: f64) -> Self {
        self.options.validation_fraction = share;
        self
    }

    /// The source of all randomness, 0 by default. It is Python's `random_state`.
    #[must_use]
    pub fn seed(mut self, seed: u32) -> Self {
        self.options.seed = seed;
        self
    }

    /// The number of threads for the fit and for the fitted model. No result depends on it.
    #[must_use]
    pub fn threads(mut self, threads: usize) -> Self {
        self.options.threads = threads;
        self
    }
}

impl<Task> BoostTrainer<HistGradientBoosting, Task> {
    fn with(mut self, change: impl FnOnce(&mut HistogramParams)) -> Self {
        if let TreeOptions::Histogram(params) = &mut self.options.trees {
            change(params);
        }
        self
    }

    /// Added to each leaf's sum of Hessians, which shrinks its value.
    #[must_use]
    pub fn l2_regularization(self, penalty: f64) -> Self {
        self.with(|params| params.l2_regularization = penalty)
    }

    /// The share of the features that each node searches.
    #[must_use]
    pub fn max_features(self, share: f64) -> Self {
        self.with(|params| params.max_features = share)
    }

    /// The most bins for a numeric column's values, from 2 to the default of 255.
    #[must_use]
    pub fn max_bins(self, n_bins: usize) -> Self {
        self.with(|params| params.max_bins = n_bins)
    }

    /// Whether to try one random split for each feature, and not all.
    #[must_use]
    pub fn random_splits(self, are_random: bool) -> Self {
        self.with(|params| params.random_splits = are_random)
    }

    /// For each feature, 1 if the prediction may only rise with it, -1 if it may only fall, and otherwise 0.
    #[must_use]
    pub fn monotonic(self, directions: impl Into<Vec<i8>>) -> Self {
        self.with(|params| params.monotonic = directions.into())
    }

    /// Which features may be split on one path from the root.
    #[must_use]
    pub fn interactions(self, interactions: Interactions) -> Self {
        self.with(|params| params.interactions = interactions)
    }
}

impl<Task> BoostTrainer<GradientBoosting, Task> {
    fn with(mut self, change: impl FnOnce(&mut TreeParams, &mut MaxFeatures)) -> Self {
        if let TreeOptions::Exact(params, max_features) = &mut self.options.trees {
            change(params, max_features);
        }
        self
    }

    /// How many features each node searches.
    #[must_use]
    pub fn max_features(self, max_features: MaxFeatures) -> Self {
        self.with(|_, own| *own = max_features)
    }

    /// The fewest rows in a node that may be split.
    #[must_use]
    pub fn min_samples_split(self, n_rows: usize) -> Self {
        self.with(|params, _| params.min_samples_split = n_rows)
    }

    /// Prunes the subtrees that lower the weighted impurity by at most this much for each leaf that they add.
    #[must_use]
    pub fn ccp_alpha(self, alpha: f64) -> Self {
        self.with(|params, _| params.ccp_alpha = alpha)
    }
}
