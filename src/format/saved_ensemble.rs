//! A whole model file as Rust programs use it: a tree, forest or booster, and what its columns and classes mean.

use std::collections::{BTreeMap, HashSet};
use std::io::Write;
use std::path::Path;

use serde_json::{Map, Value, json};

use super::column::{SavedColumn, is_label, label_key};
use super::container::{EncodedFile, OpenedFile, Section};
use super::description::{Boosting, Description, Labels, Notes, Schema, TreesSection};
use super::ensemble::{DecodedEnsemble, EncodedEnsemble, check_levels, is_mean};
use super::envelope::gather;
use super::rounds::has_rounds;
use super::wire::{as_damage, damaged, intact};
use super::{format_1, storage};
use crate::data::{Float, Matrix, Outputs};
use crate::ensemble::{Ensemble, Voting};
use crate::forest::{Forest, Origin};
use crate::support::error::{Error, Result, ensure};
use crate::support::parallel::Control;

/// The names of Python's estimators, without their ending of `Classifier` or `Regressor`.
const FOREST_FAMILIES: [&str; 2] = ["RandomForest", "ExtraTrees"];
const TREE_FAMILIES: [&str; 2] = ["DecisionTree", "ExtraTree"];
const BOOSTER_FAMILIES: [&str; 2] = ["HistGradientBoosting", "GradientBoosting"];
/// This crate writes the description and then the trees.
const TREES_SECTION: usize = 1;

/// A CART tree, a forest or a booster, with what its columns and classes mean. It reads and writes the files of
/// Python's `save` and `quickwood.load`.
///
/// Labels and levels are JSON values: text, a number, a boolean, or an object such as `{"date": "2024-03-01"}`.
///
/// ```
/// use quickwood::{Control, Matrix, SavedEnsemble};
///
/// let model = SavedEnsemble::load("tests/models/current/python_booster.qw", Control::SERIAL)?;
/// assert_eq!(model.boosting.as_ref().unwrap().quantiles, [0.1, 0.5, 0.9]);
///
/// // A level is given by its code, a time in seconds since 1970, and a missing value as NaN.
/// let row = [15.0, model.columns[&1].code("basic")];
/// let quantiles = model.predict(Matrix::from_rows(&row, 2)?, Control::SERIAL)?;
/// assert!(quantiles[0] < quantiles[2]);
/// # Ok::<(), quickwood::Error>(())
/// ```
///
/// Of a file that Python saved, it keeps all that `predict` needs, and the parameters. It does not keep the other
/// fitted attributes, such as reports, loss curves and a forest's tables for quantiles.
#[derive(Debug, Clone, PartialEq)]
pub struct SavedEnsemble {
    /// The name of the Python class: `RandomForest`, `ExtraTrees`, `DecisionTree`, `ExtraTree`, `HistGradientBoosting`
    /// or `GradientBoosting`, and then `Classifier` or `Regressor`.
    pub estimator: String,
    /// The trees, with a forest's voting.
    pub ensemble: Ensemble,
    /// How a booster was fitted. It is `None` for a tree or a forest.
    pub boosting: Option<Boosting>,
    /// The columns' names, if they have any.
    pub names: Option<Vec<String>>,
    /// The columns that are not plain numbers, by index. Every column with category splits must be here.
    pub columns: BTreeMap<usize, SavedColumn>,
    /// The label of each class, by output. It is empty if the model predicts numbers. Python warns of labels that
    /// are not sorted, since scikit-learn's metrics assume that they are.
    pub labels: Vec<Vec<Value>>,
    /// The options of the fit, by their Python names. Python gives its default to any that is absent, and uses them
    /// if the model is fitted again. Saving fills in `voting`, and `categorical_features` if that is absent.
    pub parameters: Map<String, Value>,
    /// Where each tree's rows came from. It is `None` for a booster.
    pub(super) origins: Option<Vec<Option<Origin>>>,
    pub(super) loaded: Loaded,
}

/// What is kept of a file only so that it can be written again.
#[derive(Debug, Clone, Default, PartialEq)]
pub(super) struct Loaded {
    /// What the file noted about the training data.
    notes: Notes,
    /// The labels as the file had them, so that they keep their NumPy types while they are unchanged.
    labels: Vec<Labels>,
}

impl SavedEnsemble {
    /// A forest with soft voting, unnamed columns of numbers, the labels 0, 1, 2 and so on, and no parameters. Set the
    /// public fields to say more.
    pub fn of_forest(estimator: impl Into<String>, forest: &Forest) -> Self {
        Self { origins: Some(forest.origins().to_vec()), ..Self::new(estimator, forest.ensemble().clone()) }
    }

    /// A booster, with the same defaults as [`of_forest`](Self::of_forest).
    pub fn of_booster(estimator: impl Into<String>, ensemble: Ensemble, boosting: Boosting) -> Self {
        Self { boosting: Some(boosting), ..Self::new(estimator, ensemble) }
    }

    fn new(estimator: impl Into<String>, ensemble: Ensemble) -> Self {
        Self {
            estimator: estimator.into(),
            labels: numbered_labels(&ensemble),
            ensemble,
            boosting: None,
            names: None,
            columns: BTreeMap::new(),
            parameters: Map::new(),
            origins: None,
            loaded: Loaded::default(),
        }
    }

    /// For each row in turn, what Python's `predict` gives for numbers, or its `predict_proba` for classes.
    ///
    /// It differs from [`Ensemble::predict`] only in sorting a row's quantiles, so that they never cross.
    pub fn predict<T: Float>(&self, matrix: Matrix<T>, control: Control) -> Result<Vec<f64>> {
        let mut predictions = self.ensemble.predict(matrix, control)?;
        let n_quantiles = self.boosting.as_ref().map_or(0, |boosting| boosting.quantiles.len());
        if n_quantiles > 1 {
            predictions.chunks_mut(n_quantiles).for_each(|row| row.sort_by(f64::total_cmp));
        }
        Ok(predictions)
    }

    /// The model in the file at `path`, which need not be trusted.
    pub fn load(path: impl AsRef<Path>, control: Control) -> Result<Self> {
        Self::from_bytes(&storage::read(path.as_ref())?, control)
    }

    /// The model in the bytes of a file, which need not be trusted.
    pub fn from_bytes(bytes: &[u8], control: Control) -> Result<Self> {
        let file = OpenedFile::from_bytes(bytes)?;
        let section = |index: usize| file.sections.get(index).ok_or_else(|| damaged("a section is missing"));
        let description = match file.version {
            1 => format_1::read_description(section(0)?)?,
            _ => Description::from_json(section(0)?)?,
        };
        let TreesSection::Ensemble(index) = description.trees else {
            let estimator = description.estimator;
            return Err(Error::File(format!(
                "the file holds a {estimator}; only CART trees, forests and boosters load in Rust"
            )));
        };
        let mut trees = DecodedEnsemble::from_bytes(section(index)?, control)?;
        if file.version == 1 && format_1::votes_hard(&description) {
            trees.ensemble = trees.ensemble.with_voting(Voting::Hard);
        }
        Self::from_description(description, trees, control)
    }

    fn from_description(description: Description, trees: DecodedEnsemble, control: Control) -> Result<Self> {
        let Description { estimator, parameters, schema, n_outputs, labels, boosting, .. } = description;
        let shape = trees.ensemble.shape();
        intact(
            schema.n_features == shape.n_features && n_outputs == shape.outputs.count(),
            "its trees do not match its columns and outputs",
        )?;
        let columns = schema
            .columns
            .into_iter()
            .map(|column| Ok((column.index, SavedColumn::from_description(column)?)));
        let loaded_labels = labels.unwrap_or_default();
        let model = Self {
            estimator,
            ensemble: trees.ensemble,
            boosting,
            names: schema.names,
            columns: columns.collect::<Result<_>>()?,
            labels: loaded_labels.iter().map(|output| output.values.clone()).collect(),
            parameters: parameters.into_iter().map(|(name, value)| (name, without_sections(value))).collect(),
            origins: trees.origins,
            loaded: Loaded { notes: schema.notes, labels: loaded_labels },
        };
        model.check_trees(control).map_err(as_damage)?;
        Ok(model)
    }

    /// Writes a model file to `path`. If that fails, an earlier file there is left whole.
    pub fn save(&self, path: impl AsRef<Path>, control: Control) -> Result<()> {
        storage::replace(path.as_ref(), |file| self.write(file, control))
    }

    /// Writes a model file to `destination`, a few trees at a time.
    pub fn write(&self, mut destination: impl Write, control: Control) -> Result<()> {
        let failed = |error| storage::io_error("write", "the model", &error);
        self.encode(control, |file| {
            file.write(&mut |bytes| destination.write_all(bytes).map_err(failed), control)
        })?;
        destination.flush().map_err(failed)
    }

    /// The bytes of a model file. It fails with [`Error::Model`] if the fields do not fit together.
    pub fn to_bytes(&self, control: Control) -> Result<Vec<u8>> {
        self.encode(control, |file| gather(file.size(), |sink| file.write(sink, control)))
    }

    fn encode<T>(&self, control: Control, write: impl FnOnce(EncodedFile) -> Result<T>) -> Result<T> {
        self.check_estimator()?;
        self.check_trees(control)?;
        let description = self.to_description()?;
        description.check()?;
        let json = serde_json::to_vec(&description).expect("every key is text, so the description is JSON");
        let trees = EncodedEnsemble::new(&self.ensemble, self.origins.as_deref(), control)?;
        write(EncodedFile::new(vec![Section::Bytes(&json), Section::Ensemble(trees)]))
    }

    fn to_description(&self) -> Result<Description> {
        let shape = self.ensemble.shape();
        let columns = self.columns.iter().map(|(&index, column)| column.to_description(index));
        let mut notes = self.loaded.notes.clone();
        notes.rarities.retain(|(index, ..)| self.columns.contains_key(index));
        let labels: Vec<_> =
            (0..self.labels.len()).map(|output| self.describe_labels(output)).collect::<Result<_>>()?;
        Ok(Description {
            estimator: self.estimator.clone(),
            quickwood: env!("CARGO_PKG_VERSION").into(),
            parameters: self.describe_parameters(),
            schema: Schema {
                n_features: shape.n_features,
                names: self.names.clone(),
                columns: columns.collect::<Result<_>>()?,
                notes,
            },
            n_outputs: shape.outputs.count(),
            labels: shape.has_classes().then_some(labels),
            trees: TreesSection::Ensemble(TREES_SECTION),
            from_forest: false,
            warm_start: None,
            quantiles: None,
            boosting: self.boosting.clone(),
            attributes: BTreeMap::new(),
        })
    }

    fn describe_parameters(&self) -> BTreeMap<String, Value> {
        let mut parameters: BTreeMap<_, _> = self.parameters.clone().into_iter().collect();
        match self.ensemble.head().voting {
            Voting::Hard => parameters.insert("voting".into(), json!("hard")),
            Voting::Soft => parameters.remove("voting"),
        };
        let categories = self.columns.iter().filter(|(_, column)| column.kind == "category");
        let indices: Vec<_> = categories.map(|(&index, _)| index).collect();
        if !indices.is_empty() {
            parameters.entry("categorical_features".into()).or_insert(json!(indices));
        }
        parameters
    }

    fn describe_labels(&self, output: usize) -> Result<Labels> {
        let values = &self.labels[output];
        if let Some(loaded) = self.loaded.labels.get(output).filter(|loaded| loaded.values == *values) {
            return Ok(loaded.clone());
        }
        let mut seen = HashSet::new();
        for label in values {
            ensure!(
                is_label(label),
                Model,
                "a class label must be text, a number or a boolean, but one is {label}"
            );
            ensure!(seen.insert(label_key(label)), Model, "two classes have the label {label}");
        }
        let all = |test: fn(&Value) -> bool| values.iter().all(test);
        let dtype = if all(Value::is_boolean) {
            "bool"
        } else if all(Value::is_i64) {
            "int64"
        } else if all(Value::is_f64) {
            "float64"
        } else {
            "object"
        };
        Ok(Labels { dtype: dtype.into(), width: None, values: values.clone() })
    }

    /// Fails unless Python has an estimator of this name that can hold these trees.
    fn check_estimator(&self) -> Result<()> {
        let estimator = &self.estimator;
        let has_classes = self.ensemble.shape().has_classes();
        let ending = if has_classes { "Classifier" } else { "Regressor" };
        let family = estimator.strip_suffix(ending).unwrap_or_default();
        if self.boosting.is_some() {
            ensure!(
                BOOSTER_FAMILIES.contains(&family),
                Model,
                "a booster cannot be saved as a {estimator:?}: use HistGradientBoosting{ending} or \
                 GradientBoosting{ending}"
            );
            return Ok(());
        }
        if FOREST_FAMILIES.contains(&family) {
            return Ok(());
        }
        ensure!(
            TREE_FAMILIES.contains(&family),
            Model,
            "these trees cannot be saved as a {estimator:?}: use RandomForest{ending}, ExtraTrees{ending}, \
             DecisionTree{ending} or ExtraTree{ending}"
        );
        let n_trees = self.ensemble.n_trees();
        ensure!(n_trees == 1, Model, "a {estimator} holds one tree, but there are {n_trees}");
        ensure!(
            self.ensemble.head().voting == Voting::Soft,
            Model,
            "a {estimator} is one tree, so it cannot vote"
        );
        Ok(())
    }

    /// Fails if the trees are not of the model's kind, or name a class that has no label, or a level that its column
    /// lacks.
    fn check_trees(&self, control: Control) -> Result<()> {
        match (&self.boosting, &self.origins) {
            (Some(_), None) => {
                ensure!(has_rounds(&self.ensemble), Model, "a booster needs whole rounds of trees of scores");
            }
            (None, Some(origins)) => {
                let is_forest = is_mean(&self.ensemble) && origins.len() == self.ensemble.n_trees();
                ensure!(
                    is_forest,
                    Model,
                    "these are not the trees of the forest: use SavedEnsemble::of_forest"
                );
            }
            _ => return Err(Error::Model("a booster needs `boosting`, and a forest cannot have it".into())),
        }
        let classes = class_counts(&self.ensemble);
        ensure!(
            self.labels.iter().map(Vec::len).eq(classes.iter().map(|&count| count as usize)),
            Model,
            "there must be one label for each class, and the trees' outputs have {classes:?} classes"
        );
        let counts = self.columns.iter().map(|(&index, column)| (index, column.levels.len()));
        check_levels(&self.ensemble, &counts.collect(), control)
    }
}

/// The labels 0, 1, 2 and so on for each output.
fn numbered_labels(ensemble: &Ensemble) -> Vec<Vec<Value>> {
    class_counts(ensemble).iter().map(|&count| (0..count).map(Value::from).collect()).collect()
}

/// The number of classes in each output, or nothing if the ensemble predicts numbers.
fn class_counts(ensemble: &Ensemble) -> &[u32] {
    match &ensemble.shape().outputs {
        Outputs::Classes(counts) => counts,
        Outputs::Numbers(_) => &[],
    }
}

/// A parameter that Python gave as an array has its cells in a section, which is not kept. It becomes the marker that
/// asks for it to be given again before the next fit.
fn without_sections(parameter: Value) -> Value {
    fn names_a_section(value: &Value) -> bool {
        match value {
            Value::Array(items) => items.iter().any(names_a_section),
            Value::Object(entries) => {
                entries.contains_key("section") || entries.values().any(names_a_section)
            }
            _ => false,
        }
    }
    if names_a_section(&parameter) { json!({"unsaved": "an array"}) } else { parameter }
}
