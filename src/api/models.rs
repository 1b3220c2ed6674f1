//! Fitted models: their predictions, their explanations and their files.

use std::ops::Deref;
use std::path::Path;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::boost::Losses;
use crate::data::{Float, Matrix};
use crate::ensemble::Ensemble;
use crate::format::SavedEnsemble;
use crate::support::error::{Error, Result, ensure};
use crate::support::parallel::{Control, MIN_SHARED_STEPS, run, usable_cores};

/// What a [`Classifier`] and a [`Regressor`] have in common. Both dereference to it.
#[derive(Debug, Clone, PartialEq)]
pub struct Model {
    saved: SavedEnsemble,
    losses: Option<Losses>,
    threads: usize,
}

impl Model {
    pub(super) fn new(saved: SavedEnsemble, threads: usize) -> Self {
        Self { saved, losses: None, threads }
    }

    pub(super) fn with_losses(self, losses: Losses) -> Self {
        Self { losses: Some(losses), ..self }
    }

    fn load(path: &Path) -> Result<Self> {
        let threads = usable_cores();
        let saved = run(threads, |control| SavedEnsemble::load(path, control))?;
        let n_outputs = saved.ensemble.shape().outputs.count();
        let has_one_target =
            n_outputs == 1 || saved.boosting.as_ref().is_some_and(|fit| fit.quantiles.len() > 1);
        ensure!(has_one_target, Model, "the model has {n_outputs} outputs; load it as a SavedEnsemble");
        Ok(Self::new(saved, threads))
    }

    /// The trees.
    pub fn ensemble(&self) -> &Ensemble {
        &self.saved.ensemble
    }

    /// A booster's training and validation losses, round by round. A forest has none, and nor has a loaded model.
    pub fn losses(&self) -> Option<&Losses> {
        self.losses.as_ref()
    }

    /// The names of the columns, in the order that rows must have them, if they had any.
    pub fn feature_names(&self) -> Option<&[String]> {
        self.saved.names.as_deref()
    }

    /// The cell that stands for a level of a categorical column. It is NaN, a missing value, for an unknown level.
    pub fn code(&self, column: usize, level: impl Into<Value>) -> f64 {
        self.saved.columns.get(&column).map_or(f64::NAN, |column| column.code(level))
    }

    /// Each feature's share of the fall in training impurity, or of a booster's gain. It favours features with many values.
    pub fn feature_importances(&self) -> Result<Vec<f64>> {
        run(self.threads, |control| self.ensemble().feature_importances(control))
    }

    /// For each row in turn, its prediction before a booster's link: one number, or one for each class or quantile.
    ///
    /// Of two classes, a booster gives the first 0 and the second the log-odds. For a forest, this is the prediction.
    pub fn raw_scores<T: Float>(&self, rows: &Matrix<T>) -> Result<Vec<f64>> {
        self.predict_with(rows, |control| self.ensemble().raw_scores(*rows, control))
    }

    /// Exact SHAP values: for each row in turn, and each feature in turn, one number, or one for each class or quantile.
    ///
    /// A row's values and the [`expected_values`](Self::expected_values) add up to its [`raw_scores`](Self::raw_scores).
    pub fn shap_values<T: Float>(&self, rows: &Matrix<T>) -> Result<Vec<f64>> {
        run(self.threads, |control| self.ensemble().shap_values(*rows, control))
    }

    /// The mean of each raw score over the training rows.
    pub fn expected_values(&self) -> Result<Vec<f64>> {
        run(self.threads, |control| self.ensemble().expected_values(control))
    }

    /// Runs a prediction of these rows, on the calling thread alone if it is brief.
    fn predict_with<T: Float, R>(
        &self,
        rows: &Matrix<T>,
        work: impl FnOnce(Control) -> Result<R>,
    ) -> Result<R> {
        let steps = rows.shape()[0].saturating_mul(self.ensemble().total_depth());
        run(if steps < MIN_SHARED_STEPS { 1 } else { self.threads }, work)
    }
}

/// A fitted model that predicts labels of the type `Label`.
#[derive(Debug, Clone, PartialEq)]
pub struct Classifier<Label> {
    model: Model,
    classes: Vec<Label>,
}

impl<Label> Classifier<Label> {
    pub(super) fn new(model: Model, classes: Vec<Label>) -> Self {
        Self { model, classes }
    }

    /// The same model, working on this many threads.
    #[must_use]
    pub fn threads(mut self, threads: usize) -> Self {
        self.model.threads = threads;
        self
    }

    /// The labels, in the order of their probabilities.
    pub fn classes(&self) -> &[Label] {
        &self.classes
    }

    /// The most probable label of each row. A sparse matrix must be compressed by row.
    pub fn predict<T: Float>(&self, rows: &Matrix<T>) -> Result<Vec<Label>>
    where
        Label: Clone,
    {
        let codes = self.predict_with(rows, |control| self.ensemble().predict_classes(*rows, control))?;
        Ok(codes.into_iter().map(|code| self.classes[code as usize].clone()).collect())
    }

    /// For each row in turn, the probability of each of the [`classes`](Self::classes).
    pub fn predict_proba<T: Float>(&self, rows: &Matrix<T>) -> Result<Vec<f64>> {
        self.predict_with(rows, |control| self.ensemble().predict(*rows, control))
    }

    /// Writes a file that [`load`](Self::load) and Python's `quickwood.load` open. The labels must serialise as
    /// text, integers or booleans. If it fails, an earlier file at the path stays whole.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()>
    where
        Label: Serialize,
    {
        let labels = self.classes.iter().map(serde_json::to_value).collect::<serde_json::Result<_>>();
        let mut saved = self.saved.clone();
        saved.labels =
            vec![labels.map_err(|error| Error::Model(format!("a label cannot be saved: {error}")))?];
        run(self.model.threads, |control| saved.save(path.as_ref(), control))
    }

    /// Reads a classifier that Rust or Python saved.
    pub fn load(path: impl AsRef<Path>) -> Result<Self>
    where
        Label: DeserializeOwned,
    {
        let model = Model::load(path.as_ref())?;
        ensure!(model.ensemble().shape().has_classes(), Model, "the file holds a regressor");
        let classes = model.saved.labels[0].iter().map(Label::deserialize).collect::<serde_json::Result<_>>();
        let classes =
            classes.map_err(|error| Error::Model(format!("the labels are of another type: {error}")))?;
        Ok(Self { model, classes })
    }
}

/// A fitted model that predicts numbers.
#[derive(Debug, Clone, PartialEq)]
pub struct Regressor {
    model: Model,
}

impl Regressor {
    pub(super) fn new(model: Model) -> Self {
        Self { model }
    }

    /// The same model, working on this many threads.
    #[must_use]
    pub fn threads(mut self, threads: usize) -> Self {
        self.model.threads = threads;
        self
    }

    /// The prediction for each row, or its quantiles in rising order. A sparse matrix must be compressed by row.
    pub fn predict<T: Float>(&self, rows: &Matrix<T>) -> Result<Vec<f64>> {
        self.predict_with(rows, |control| self.saved.predict(*rows, control))
    }

    /// Writes a file that [`load`](Self::load) and Python's `quickwood.load` open. If it fails, an earlier file at
    /// the path stays whole.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        run(self.model.threads, |control| self.saved.save(path.as_ref(), control))
    }

    /// Reads a regressor that Rust or Python saved.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let model = Model::load(path.as_ref())?;
        ensure!(!model.ensemble().shape().has_classes(), Model, "the file holds a classifier");
        Ok(Self { model })
    }
}

impl<Label> Deref for Classifier<Label> {
    type Target = Model;

    fn deref(&self) -> &Model {
        &self.model
    }
}

impl Deref for Regressor {
    type Target = Model;

    fn deref(&self) -> &Model {
        &self.model
    }
}
