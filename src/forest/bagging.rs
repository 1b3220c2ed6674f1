//! The plan by which each tree's rows are drawn: plain data, kept with the model.

use crate::data::{Outputs, Targets};
use crate::forest::Sampler;
use crate::support::error::{Result, ensure};
use crate::support::memory::{CollectFallibly, copied};

/// How many draws make a tree's bag.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum SampleSize {
    /// As many as there are rows; without replacement, 63.2% of that.
    #[default]
    Usual,
    /// This many.
    Rows(usize),
    /// This share of the rows.
    Share(f64),
}

/// How many rows each tree draws from each class.
#[derive(Debug, Clone, PartialEq)]
pub enum ClassSampling {
    /// As many as the rarest class has.
    Under,
    /// As many as the commonest class has.
    Over,
    /// As many as the class has.
    Stratified,
    /// This many, by class.
    Rows(Vec<usize>),
}

/// How a tree's rows are drawn. The default is the bootstrap.
#[derive(Debug, Clone, PartialEq)]
pub struct Sampling {
    /// Whether a row can be drawn again.
    pub replace: bool,
    /// The number of draws. With `classes`, it scales each class's.
    pub size: SampleSize,
    /// Draw from each class separately.
    pub classes: Option<ClassSampling>,
    /// Each row's group, numbered from 0. Groups are drawn whole.
    pub groups: Option<Vec<u32>>,
    /// Weigh the rows drawn so that each class in the bag weighs the same.
    pub balance_bags: bool,
}

impl Default for Sampling {
    fn default() -> Self {
        Self { replace: true, size: SampleSize::Usual, classes: None, groups: None, balance_bags: false }
    }
}

/// A [`Sampling`], with what it needs to know of the training rows.
#[derive(Debug, Clone, PartialEq)]
pub struct Bagging {
    /// The number of training rows.
    pub n_rows: usize,
    /// The rows' weights. They are chances of being drawn or weights in the tree: see
    /// [`draws_by_weight`](Self::draws_by_weight).
    pub weights: Option<Vec<f64>>,
    /// Each row's class, if classes are drawn separately.
    pub labels: Option<Vec<u32>>,
    /// `None` gives every tree every row.
    pub sampling: Option<Sampling>,
}

impl Bagging {
    /// The plan for rows with these targets and weights.
    pub fn new(targets: &Targets, weights: Option<&[f64]>, sampling: Option<Sampling>) -> Result<Self> {
        let n_rows = targets.n_rows();
        let outputs = targets.outputs();
        let is_by_class = sampling.as_ref().is_some_and(|sampling| sampling.classes.is_some());
        let is_balanced = sampling.as_ref().is_some_and(|sampling| sampling.balance_bags);
        ensure!(
            matches!(outputs, Outputs::Classes(_)) || !(is_by_class || is_balanced),
            Data,
            "only classes can be drawn apart or balanced"
        );
        ensure!(
            !is_by_class || outputs.count() == 1,
            Parameter("class_sampling"),
            "needs one output: a row has no single class here"
        );
        let labels =
            is_by_class.then(|| (0..n_rows).map(|row| targets.row(row)[0] as u32).collect_fallibly());
        let bagging = Self { n_rows, weights: weights.map(copied), labels, sampling };
        // Preparing a sampler is what checks a plan.
        Sampler::new(&bagging)?;
        Ok(bagging)
    }

    /// Whether the plan holds anything for each row.
    pub fn holds_rows(&self) -> bool {
        let has_groups = self.sampling.as_ref().is_some_and(|sampling| sampling.groups.is_some());
        self.weights.is_some() || self.labels.is_some() || has_groups
    }

    /// Whether weights are chances of being drawn, rather than weights in the tree. They are if rows are drawn one by
    /// one, and not if a tree gets every row or whole groups.
    pub fn draws_by_weight(&self) -> bool {
        self.sampling.as_ref().is_some_and(|sampling| sampling.groups.is_none() || sampling.classes.is_some())
    }
}
