//! Training rows, with their targets and what their columns mean.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use serde_json::Value;

use crate::boost::Columns;
use crate::data::{Binning, FeatureOptions, Features, Float, Matrix, Targets};
use crate::format::{SavedColumn, SavedEnsemble};
use crate::support::error::{Result, ensure};
use crate::support::memory::CollectFallibly;
use crate::support::parallel::Control;

/// Rows to learn from, and a target for each: a class label of any type, or an `f64`. Nothing is copied.
///
/// ```
/// use quickwood::{Dataset, Matrix};
///
/// // NaN is a missing value, and a level of a category is given by its position in the list of levels.
/// let cells = [54.0, 0.0, f64::NAN, 2.0, 31.0, 1.0];
/// let data = Dataset::new(Matrix::from_rows(&cells, 2)?, &["stayed", "left", "stayed"])
///     .feature_names(["age", "plan"])
///     .categorical(1, ["basic", "plus", "premium"]);
/// # Ok::<(), quickwood::Error>(())
/// ```
#[derive(Debug, Clone)]
pub struct Dataset<'a, T, Y> {
    pub(super) rows: Matrix<'a, T>,
    pub(super) targets: &'a [Y],
    pub(super) weights: Option<&'a [f64]>,
    feature_names: Option<Vec<String>>,
    /// The levels of each categorical column.
    levels: BTreeMap<usize, Vec<String>>,
}

impl<'a, T: Float, Y> Dataset<'a, T, Y> {
    /// Rows of numbers. A sparse matrix must be compressed by column.
    pub fn new(rows: Matrix<'a, T>, targets: &'a [Y]) -> Self {
        Self { rows, targets, weights: None, feature_names: None, levels: BTreeMap::new() }
    }

    /// Gives each row a weight.
    #[must_use]
    pub fn weights(self, weights: &'a [f64]) -> Self {
        Self { weights: Some(weights), ..self }
    }

    /// Names the columns. In Python, a saved model then matches a data frame's columns by name.
    #[must_use]
    pub fn feature_names(self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { feature_names: Some(names.into_iter().map(Into::into).collect()), ..self }
    }

    /// Declares that a column holds an unordered category. Each of its cells is a position in `levels`, or NaN.
    #[must_use]
    pub fn categorical(mut self, column: usize, levels: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.levels.insert(column, levels.into_iter().map(Into::into).collect());
        self
    }

    /// Checks the columns, and ranks them.
    pub(super) fn rank(&self, max_bins: Option<usize>, control: Control) -> Result<Features> {
        self.check()?;
        self.with_columns(|columns| {
            let options = FeatureOptions {
                categorical: columns.categorical,
                n_levels: columns.n_levels,
                bins: max_bins.map(|count| (count, Binning::Quantile)),
                weights: self.weights,
                ..FeatureOptions::default()
            };
            Features::new(self.rows, &options, control)
        })
    }

    /// Gives `work` the categorical columns.
    pub(super) fn with_columns<R>(&self, work: impl FnOnce(&Columns) -> R) -> R {
        let categorical: Vec<_> = self.levels.keys().copied().collect();
        let n_levels: Vec<_> = self.levels.values().map(Vec::len).collect();
        work(&Columns { categorical: &categorical, n_levels: &n_levels, ignored: &[] })
    }

    /// The number of rows whose weight is not zero.
    pub(super) fn n_counted(&self) -> usize {
        self.weights
            .map_or(self.targets.len(), |weights| weights.iter().filter(|&&weight| weight > 0.0).count())
    }

    /// The distinct labels in rising order, and each row's position among them.
    pub(super) fn encode_labels(&self) -> Result<(Vec<Y>, Targets)>
    where
        Y: Ord + Clone,
    {
        let classes: Vec<_> = self.targets.iter().collect::<BTreeSet<_>>().into_iter().cloned().collect();
        let code = |label: &Y| classes.partition_point(|class| class < label) as u32;
        let codes = self.targets.iter().map(code).collect_fallibly();
        let targets = Targets::classes(&codes, &[classes.len() as u32])?;
        Ok((classes, targets))
    }

    /// Gives a model of these rows the names and levels of their columns, and its parameters by their Python names.
    pub(super) fn describe(&self, saved: &mut SavedEnsemble, parameters: Vec<(&str, Value)>) {
        let columns =
            self.levels.iter().map(|(&column, levels)| (column, SavedColumn::category(levels.clone())));
        saved.names.clone_from(&self.feature_names);
        saved.columns = columns.collect();
        saved.parameters = parameters.into_iter().map(|(name, value)| (name.to_owned(), value)).collect();
    }

    /// Checks the columns' descriptions against the cells.
    pub(super) fn check(&self) -> Result<()> {
        let [n_rows, n_columns] = self.rows.shape();
        let n_targets = self.targets.len();
        ensure!(n_targets == n_rows, Data, "there are {n_rows} rows, but {n_targets} targets");
        if let Some(names) = &self.feature_names {
            let n_names = names.len();
            ensure!(n_names == n_columns, Data, "there are {n_columns} columns, but {n_names} names");
            ensure!(are_distinct(names), Data, "two columns have the same name");
        }
        for (&column, levels) in &self.levels {
            ensure!(column < n_columns, Data, "the categorical column {column} is beyond the last column");
            ensure!(are_distinct(levels), Data, "column {column} lists a level twice");
            let n_levels = levels.len();
            for code in (0..n_rows).map(|row| self.rows.get(row, column)) {
                ensure!(
                    code.is_nan() || code < n_levels as f64,
                    Data,
                    "column {column} holds the code {code}, but has only {n_levels} levels"
                );
            }
        }
        Ok(())
    }
}

fn are_distinct(names: &[String]) -> bool {
    names.iter().collect::<HashSet<_>>().len() == names.len()
}
