//! The options of a tree or a forest, set one call at a time.

use std::marker::PhantomData;
use std::sync::Arc;

use serde_json::{Value, json};

use super::dataset::Dataset;
use super::models::{Classifier, Model, Regressor};
use crate::data::{Float, Targets};
use crate::forest::{Bagging, Forest, Sampling};
use crate::format::SavedEnsemble;
use crate::support::error::{Result, ensure};
use crate::support::parallel::{Control, run, usable_cores};
use crate::train::params::TreeParams;
use crate::tree::{Criterion, Tree};

/// Breiman's random forest: each tree is grown on a bootstrap sample of the rows.
#[derive(Debug)]
pub enum RandomForest {}

/// Extremely randomised trees: each tree sees every row, and tries one random split for each feature.
#[derive(Debug)]
pub enum ExtraTrees {}

/// One CART tree.
#[derive(Debug)]
pub enum DecisionTree {}

/// Marks a trainer whose targets are class labels.
#[derive(Debug, Clone)]
pub enum Classification {}

/// Marks a trainer whose targets are numbers.
#[derive(Debug, Clone)]
pub enum Regression {}

impl RandomForest {
    /// 100 fully grown trees, which search the square root of the number of features by Gini impurity.
    pub fn classifier() -> Trainer<Classification> {
        Trainer::new(Family::RandomForest, Criterion::Gini).max_features(MaxFeatures::Sqrt)
    }

    /// 100 fully grown trees, which search every feature by squared error.
    pub fn regressor() -> Trainer<Regression> {
        Trainer::new(Family::RandomForest, Criterion::SquaredError)
    }
}

impl ExtraTrees {
    /// 100 fully grown trees, which try the square root of the number of features by Gini impurity.
    pub fn classifier() -> Trainer<Classification> {
        Trainer::new(Family::ExtraTrees, Criterion::Gini).max_features(MaxFeatures::Sqrt)
    }

    /// 100 fully grown trees, which try every feature by squared error.
    pub fn regressor() -> Trainer<Regression> {
        Trainer::new(Family::ExtraTrees, Criterion::SquaredError)
    }
}

impl DecisionTree {
    /// A fully grown tree, which searches every feature by Gini impurity.
    pub fn classifier() -> Trainer<Classification> {
        Trainer::new(Family::DecisionTree, Criterion::Gini).n_trees(1)
    }

    /// A fully grown tree, which searches every feature by squared error.
    pub fn regressor() -> Trainer<Regression> {
        Trainer::new(Family::DecisionTree, Criterion::SquaredError).n_trees(1)
    }
}

/// Each is named as the Python classes are.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Family {
    RandomForest,
    ExtraTrees,
    DecisionTree,
}

/// How many features each node searches.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum MaxFeatures {
    /// Every one.
    All,
    /// The square root of their number, rounded down.
    Sqrt,
    /// This many.
    Count(usize),
}

impl MaxFeatures {
    pub(super) fn among(self, n_features: usize) -> usize {
        match self {
            Self::All => n_features,
            Self::Sqrt => n_features.isqrt(),
            Self::Count(count) => count,
        }
    }
}

/// The options of a tree or a forest. The defaults are scikit-learn's, and `fit` checks them.
#[derive(Debug, Clone)]
pub struct Trainer<Task> {
    family: Family,
    n_trees: usize,
    /// All but its `max_features`, which may depend on the data.
    params: TreeParams,
    max_features: MaxFeatures,
    max_bins: Option<usize>,
    seed: u32,
    threads: usize,
    task: PhantomData<Task>,
}

impl<Task> Trainer<Task> {
    fn new(family: Family, criterion: Criterion) -> Self {
        Self {
            family,
            n_trees: 100,
            params: TreeParams { random_splits: family == Family::ExtraTrees, ..TreeParams::new(criterion) },
            max_features: MaxFeatures::All,
            max_bins: None,
            seed: 0,
            threads: usable_cores(),
            task: PhantomData,
        }
    }

    /// The number of trees in a forest.
    #[must_use]
    pub fn n_trees(mut self, n_trees: usize) -> Self {
        self.n_trees = n_trees;
        self
    }

    /// What a split should reduce.
    #[must_use]
    pub fn criterion(mut self, criterion: Criterion) -> Self {
        self.params.criterion = criterion;
        self
    }

    /// The most splits on a path from the root.
    #[must_use]
    pub fn max_depth(mut self, depth: usize) -> Self {
        self.params.max_depth = depth;
        self
    }

    /// Grows the best splits first, up to this many leaves.
    #[must_use]
    pub fn max_leaf_nodes(mut self, n_leaves: usize) -> Self {
        self.params.max_leaf_nodes = Some(n_leaves);
        self
    }

    /// The fewest rows in a node that may be split.
    #[must_use]
    pub fn min_samples_split(mut self, n_rows: usize) -> Self {
        self.params.min_samples_split = n_rows;
        self
    }

    /// The fewest rows in a leaf.
    #[must_use]
    pub fn min_samples_leaf(mut self, n_rows: usize) -> Self {
        self.params.min_samples_leaf = n_rows;
        self
    }

    /// How many features each node searches.
    #[must_use]
    pub fn max_features(mut self, max_features: MaxFeatures) -> Self {
        self.max_features = max_features;
        self
    }

    /// Prunes the subtrees that lower the weighted impurity by at most this much for each leaf that they add.
    #[must_use]
    pub fn ccp_alpha(mut self, alpha: f64) -> Self {
        self.params.ccp_alpha = alpha;
        self
    }

    /// For each feature, 1 if the prediction may only rise with it, -1 if it may only fall, and otherwise 0.
    #[must_use]
    pub fn monotonic(mut self, directions: impl Into<Vec<i8>>) -> Self {
        self.params.monotonic = directions.into();
        self
    }

    /// Cuts each numeric column into at most this many bins of about equal size. By default, splits are exact.
    #[must_use]
    pub fn max_bins(mut self, n_bins: usize) -> Self {
        self.max_bins = Some(n_bins);
        self
    }

    /// The source of all randomness, 0 by default. It is Python's `random_state`.
    #[must_use]
    pub fn seed(mut self, seed: u32) -> Self {
        self.seed = seed;
        self
    }

    /// The number of threads for the fit and for the fitted model. No result depends on it.
    #[must_use]
    pub fn threads(mut self, threads: usize) -> Self {
        self.threads = threads;
        self
    }

    /// Fits the trees. `task` ends the name of the Python class.
    fn fit_model<T: Float, Y>(
        &self,
        data: &Dataset<T, Y>,
        targets: &Targets,
        task: &str,
        control: Control,
    ) -> Result<Model> {
        ensure!(self.n_trees >= 1, Parameter("n_trees"), "must be at least 1");
        check_limits(&self.params)?;
        let features = data.rank(self.max_bins, control)?;
        let max_features = self.max_features.among(features.n_features());
        let params = TreeParams { max_features, ..self.params.clone() };
        let forest = if self.family == Family::DecisionTree {
            ensure!(self.n_trees == 1, Parameter("n_trees"), "must be 1 for a decision tree");
            Tree::fit((&features, targets), data.weights, &params, self.seed, control)?.into()
        } else {
            let sampling = (self.family == Family::RandomForest).then(Sampling::default);
            let bagging = Arc::new(Bagging::new(targets, data.weights, sampling)?);
            Forest::fit((&features, targets), &bagging, &params, self.seed.into(), 0..self.n_trees, control)?
        };
        let mut saved = SavedEnsemble::of_forest(format!("{:?}{task}", self.family), &forest);
        data.describe(&mut saved, self.python_parameters());
        Ok(Model::new(saved, self.threads))
    }

    /// The options as a model file holds them, so that Python can show them and refit with them.
    fn python_parameters(&self) -> Vec<(&'static str, Value)> {
        let params = &self.params;
        let mut parameters = growth_parameters(params, self.max_features);
        parameters.extend([
            ("criterion", json!(params.criterion.name())),
            ("monotonic_cst", json!((!params.monotonic.is_empty()).then_some(&params.monotonic))),
            ("max_bins", json!(self.max_bins)),
            ("random_state", json!(self.seed)),
        ]);
        if self.family != Family::DecisionTree {
            parameters.push(("n_estimators", json!(self.n_trees)));
        }
        parameters
    }
}

/// Refuses limits that leave no room for a split. The core would grow one leaf, but Python refuses them.
pub(super) fn check_limits(params: &TreeParams) -> Result<()> {
    ensure!(params.max_depth >= 1, Parameter("max_depth"), "must be at least 1");
    let has_two_leaves = params.max_leaf_nodes.is_none_or(|n_leaves| n_leaves >= 2);
    ensure!(has_two_leaves, Parameter("max_leaf_nodes"), "must be at least 2");
    Ok(())
}

/// The options that all CART trees have, by their Python names.
pub(super) fn growth_parameters(
    params: &TreeParams,
    max_features: MaxFeatures,
) -> Vec<(&'static str, Value)> {
    let max_features = match max_features {
        MaxFeatures::All => Value::Null,
        MaxFeatures::Sqrt => json!("sqrt"),
        MaxFeatures::Count(count) => json!(count),
    };
    vec![
        ("max_depth", json!((params.max_depth < usize::MAX).then_some(params.max_depth))),
        ("max_leaf_nodes", json!(params.max_leaf_nodes)),
        ("min_samples_split", json!(params.min_samples_split)),
        ("min_samples_leaf", json!(params.min_samples_leaf)),
        ("max_features", max_features),
        ("ccp_alpha", json!(params.ccp_alpha)),
    ]
}

impl Trainer<Classification> {
    /// Fits a model that predicts the labels of `data`.
    pub fn fit<T: Float, Label: Ord + Clone>(&self, data: &Dataset<T, Label>) -> Result<Classifier<Label>> {
        run(self.threads, |control| {
            let (classes, targets) = data.encode_labels()?;
            Ok(Classifier::new(self.fit_model(data, &targets, "Classifier", control)?, classes))
        })
    }
}

impl Trainer<Regression> {
    /// Fits a model that predicts the numbers of `data`.
    pub fn fit<T: Float>(&self, data: &Dataset<T, f64>) -> Result<Regressor> {
        run(self.threads, |control| {
            let targets = Targets::numbers(data.targets, 1)?;
            self.fit_model(data, &targets, "Regressor", control).map(Regressor::new)
        })
    }
}
