//! The options that shape one tree.

use std::time::Duration;

use crate::data::{Features, Outputs, Targets};
use crate::support::cpu::Cpu;
use crate::support::error::{Result, ensure};
use crate::tree::Criterion;

/// A way to search a feature for its best split. All give the same tree, at different speeds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kernel {
    /// A histogram with one bucket for each rank in the node's range.
    Count,
    /// Compares every row with every other: for tiny nodes.
    Compare,
    /// Sorts several features at once by a sorting network: for small nodes.
    Network,
    /// A coarse histogram, then a sweep of only the buckets that could hold the best split.
    Bound,
    /// Sorts the rows and moves them across one by one.
    Sweep,
}

/// How to grow a tree. Row counts are of distinct rows, however often each was drawn.
#[derive(Debug, Clone, PartialEq)]
pub struct TreeParams {
    /// What a split should reduce.
    pub criterion: Criterion,
    /// Try one random threshold or category set for each feature, as extra trees do.
    pub random_splits: bool,
    /// The most splits on a path from the root.
    pub max_depth: usize,
    /// The fewest rows in a node that may be split.
    pub min_samples_split: usize,
    /// The fewest rows in a leaf.
    pub min_samples_leaf: usize,
    /// The least share of the tree's weight in a leaf.
    pub min_weight_fraction_leaf: f64,
    /// How many of the features that vary in a node are searched.
    pub max_features: usize,
    /// Grow the best splits first, up to this many leaves.
    pub max_leaf_nodes: Option<usize>,
    /// The least fall in the tree's weighted impurity that is worth a split.
    pub min_impurity_decrease: f64,
    /// Prune subtrees that lower the weighted impurity by at most this much for each leaf they add.
    pub ccp_alpha: f64,
    /// For each feature 1, -1 or 0: the prediction may only rise with it, only fall, or do either.
    /// Empty for no constraints.
    pub monotonic: Vec<i8>,
    /// Stop growing after this long, and keep what is grown.
    pub max_time: Option<Duration>,
    /// Use this kernel wherever it applies. For tests and benchmarks.
    pub kernel: Option<Kernel>,
    /// The instruction set to use.
    pub cpu: Cpu,
}

impl TreeParams {
    /// A fully grown tree that searches every feature.
    pub fn new(criterion: Criterion) -> Self {
        Self {
            criterion,
            random_splits: false,
            max_depth: usize::MAX,
            min_samples_split: 2,
            min_samples_leaf: 1,
            min_weight_fraction_leaf: 0.0,
            max_features: usize::MAX,
            max_leaf_nodes: None,
            min_impurity_decrease: 0.0,
            ccp_alpha: 0.0,
            monotonic: Vec::new(),
            max_time: None,
            kernel: None,
            cpu: Cpu::default(),
        }
    }

    /// Refuses options that are out of range, or that do not suit the data.
    pub(crate) fn check(&self, features: &Features, targets: &Targets) -> Result<()> {
        let criterion = self.criterion;
        let has_classes = matches!(targets.outputs(), Outputs::Classes(_));
        ensure!(
            criterion.is_for_classes() == has_classes,
            Parameter("criterion"),
            "{criterion:?} does not suit these targets"
        );
        ensure!(self.min_samples_split >= 2, Parameter("min_samples_split"), "must be at least 2");
        ensure!(self.min_samples_leaf >= 1, Parameter("min_samples_leaf"), "must be at least 1");
        ensure!(self.max_features >= 1, Parameter("max_features"), "must be at least 1");
        ensure!(
            (0.0..=0.5).contains(&self.min_weight_fraction_leaf),
            Parameter("min_weight_fraction_leaf"),
            "must be in [0, 0.5]"
        );
        ensure!(
            self.min_impurity_decrease >= 0.0,
            Parameter("min_impurity_decrease"),
            "must not be negative"
        );
        ensure!(self.ccp_alpha >= 0.0, Parameter("ccp_alpha"), "must not be negative");
        if criterion == Criterion::Poisson {
            check_counts(targets)?;
        }
        if !self.monotonic.is_empty() {
            check_one_prediction(targets.outputs())?;
            let is_categorical = |feature| features.column(feature).levels().is_some();
            check_directions(&self.monotonic, features.n_features(), is_categorical)?;
        }
        Ok(())
    }
}

// These messages keep scikit-learn's phrases, which people search for and their tests match.

/// Refuses targets that have no Poisson deviance.
fn check_counts(targets: &Targets) -> Result<()> {
    let values = || (0..targets.n_rows()).flat_map(|row| targets.row(row));
    ensure!(
        values().all(|&y| y >= 0.0),
        Data,
        "Some value(s) of y are negative which is not allowed for Poisson regression."
    );
    ensure!(
        values().any(|&y| y > 0.0),
        Data,
        "Sum of y is not strictly positive which is necessary for Poisson regression: \
         y is not positive in any row. Use a criterion other than Poisson."
    );
    Ok(())
}

/// Refuses monotonic constraints that do not have one prediction to hold.
fn check_one_prediction(outputs: &Outputs) -> Result<()> {
    ensure!(
        outputs.count() == 1,
        Parameter("monotonic"),
        "cannot be used here. Monotonicity constraints are not supported with multiple outputs."
    );
    ensure!(
        outputs.channels() <= 2,
        Parameter("monotonic"),
        "cannot be used here. Monotonicity constraints are not supported with multiclass classification"
    );
    Ok(())
}

/// Refuses monotonic constraints that do not have one direction for each feature, and none for a category.
pub(crate) fn check_directions(
    directions: &[i8],
    n_features: usize,
    is_categorical: impl Fn(usize) -> bool,
) -> Result<()> {
    ensure!(
        directions.len() == n_features,
        Parameter("monotonic"),
        "has shape {} but the input data X has {n_features} features.",
        directions.len()
    );
    ensure!(
        directions.iter().all(|sign| (-1..=1).contains(sign)),
        Parameter("monotonic"),
        "must hold -1, 0 or 1"
    );
    ensure!(
        (0..n_features).all(|feature| directions[feature] == 0 || !is_categorical(feature)),
        Parameter("monotonic"),
        "cannot be used here. Categorical features cannot have monotonic constraints: their levels have no order."
    );
    Ok(())
}
