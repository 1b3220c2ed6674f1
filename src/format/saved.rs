//! A model file that holds a tree or a forest, with the trees as a [`Forest`].

use std::collections::BTreeMap;
use std::io::Write;
use std::path::Path;

use serde_json::{Map, Value};

use super::column::SavedColumn;
use super::ensemble::DecodedEnsemble;
use super::saved_ensemble::{Loaded, SavedEnsemble};
use crate::ensemble::Voting;
use crate::forest::Forest;
use crate::support::error::{Error, Result, ensure};
use crate::support::parallel::Control;

/// A [`SavedEnsemble`] that is a CART tree or a forest. Its trees are a [`Forest`], which knows the rows that each drew.
///
/// ```
/// use quickwood::{Control, Matrix, SavedModel};
///
/// let bytes = std::fs::read("tests/models/v1/forest_classifier.qw")?;
/// let model = SavedModel::from_bytes(&bytes, Control::SERIAL)?;
/// assert_eq!(model.names.as_deref().unwrap(), ["size", "colour", "day"]);
///
/// // A level is given by its code, a time in seconds since 1970, and a missing value as NaN.
/// let row = [9.5, model.columns[&1].code("red"), f64::NAN];
/// let classes = model.forest.predict_classes(Matrix::from_rows(&row, 3)?, model.voting, Control::SERIAL)?;
/// assert_eq!(model.labels[0][classes[0] as usize], "high");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug, Clone, PartialEq)]
pub struct SavedModel {
    /// The name of the Python class: `RandomForest`, `ExtraTrees`, `DecisionTree` or `ExtraTree`, and then
    /// `Classifier` or `Regressor`.
    pub estimator: String,
    /// The trees. A single tree is a forest of one.
    pub forest: Forest,
    /// How a forest of classifiers combines its trees.
    pub voting: Voting,
    /// As [`SavedEnsemble::names`].
    pub names: Option<Vec<String>>,
    /// As [`SavedEnsemble::columns`].
    pub columns: BTreeMap<usize, SavedColumn>,
    /// As [`SavedEnsemble::labels`].
    pub labels: Vec<Vec<Value>>,
    /// As [`SavedEnsemble::parameters`].
    pub parameters: Map<String, Value>,
    loaded: Loaded,
}

impl SavedModel {
    /// A forest with soft voting, unnamed columns of numbers, the labels 0, 1, 2 and so on, and no parameters. Set the
    /// public fields to say more.
    pub fn new(estimator: impl Into<String>, forest: Forest) -> Self {
        Self::from_parts(SavedEnsemble::of_forest(estimator, &forest), forest)
    }

    fn from_parts(saved: SavedEnsemble, forest: Forest) -> Self {
        let SavedEnsemble { estimator, ensemble, names, columns, labels, parameters, loaded, .. } = saved;
        Self { estimator, forest, voting: ensemble.head().voting, names, columns, labels, parameters, loaded }
    }

    /// The model in the file at `path`, which need not be trusted.
    pub fn load(path: impl AsRef<Path>, control: Control) -> Result<Self> {
        SavedEnsemble::load(path, control)?.try_into()
    }

    /// The model in the bytes of a file, which need not be trusted.
    pub fn from_bytes(bytes: &[u8], control: Control) -> Result<Self> {
        SavedEnsemble::from_bytes(bytes, control)?.try_into()
    }

    /// Writes a model file to `path`. If that fails, an earlier file there is left whole.
    pub fn save(&self, path: impl AsRef<Path>, control: Control) -> Result<()> {
        SavedEnsemble::from(self.clone()).save(path, control)
    }

    /// Writes a model file to `destination`, a few trees at a time.
    pub fn write(&self, destination: impl Write, control: Control) -> Result<()> {
        SavedEnsemble::from(self.clone()).write(destination, control)
    }

    /// The bytes of a model file. It fails with [`Error::Model`] if the fields do not fit together.
    pub fn to_bytes(&self, control: Control) -> Result<Vec<u8>> {
        SavedEnsemble::from(self.clone()).to_bytes(control)
    }
}

impl From<SavedModel> for SavedEnsemble {
    fn from(model: SavedModel) -> Self {
        let SavedModel { estimator, forest, voting, names, columns, labels, parameters, loaded } = model;
        let ensemble = forest.ensemble().with_voting(voting);
        let origins = Some(forest.origins().to_vec());
        Self { estimator, ensemble, boosting: None, names, columns, labels, parameters, origins, loaded }
    }
}

impl TryFrom<SavedEnsemble> for SavedModel {
    type Error = Error;

    fn try_from(mut saved: SavedEnsemble) -> Result<Self> {
        let estimator = &saved.estimator;
        ensure!(saved.boosting.is_none(), File, "the file holds a {estimator}: load it as a SavedEnsemble");
        let trees = DecodedEnsemble { ensemble: saved.ensemble.clone(), origins: saved.origins.take() };
        Ok(Self::from_parts(saved, trees.into_forest()?))
    }
}
