//! The description of a model: the JSON in a file's first section.
//!
//! These types define format 2. Every description passes through them, whether Rust or Python writes or reads it, and
//! they accept no other keys. So a new key starts here, and once a format is released it needs a new version.
//!
//! Levels, labels and parameters are free-form JSON, of the type `Json`. That is [`Value`] where they are used, and
//! [`IgnoredAny`], which allocates nothing, where a description is only checked.

use std::collections::{BTreeMap, HashSet};

use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::wire::{as_damage, damaged};
use crate::support::error::{Result, ensure};
use crate::tree::MAX_FEATURES;

/// All that a file holds but for its trees and arrays, which it names by the numbers of their sections.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields, bound(deserialize = "Json: Deserialize<'de>"))]
pub(crate) struct Description<Json = Value> {
    /// The name of the Python class, such as `RandomForestClassifier`.
    pub estimator: String,
    /// The version of the package or crate that wrote the file.
    pub quickwood: String,
    /// The estimator's parameters, by their Python names. One that is absent takes its default.
    #[serde(default)]
    pub parameters: BTreeMap<String, Json>,
    pub schema: Schema<Json>,
    pub n_outputs: usize,
    /// A classifier's labels, for each output.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub labels: Option<Vec<Labels<Json>>>,
    pub trees: TreesSection,
    /// True for a tree that was taken from a forest, which takes arrays without column names as the forest gives them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub from_forest: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub warm_start: Option<WarmStart>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub quantiles: Option<QuantileTables>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub boosting: Option<Boosting>,
    /// Python's documented fitted attributes, such as `oob_score_`, and the user's own. Rust has no use for them.
    #[serde(default, skip_serializing)]
    #[expect(dead_code, reason = "it is parsed only so that its type is checked")]
    pub attributes: BTreeMap<String, IgnoredAny>,
}

/// The section that holds the trees, and which encoding they are in.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum TreesSection {
    Ensemble(usize),
    Multiway(usize),
}

/// The columns that the model was fitted on.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields, bound(deserialize = "Json: Deserialize<'de>"))]
pub(crate) struct Schema<Json = Value> {
    pub n_features: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub names: Option<Vec<String>>,
    /// The columns that are not plain numbers, by rising index.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub columns: Vec<Column<Json>>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub notes: Notes,
}

/// A column that is not plain numbers.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Column<Json = Value> {
    pub index: usize,
    pub kind: ColumnKind,
    /// The levels of an ordered or category column, in the order of their codes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub levels: Option<Vec<Json>>,
    /// The level, such as `"None"`, that a missing value stands for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub missing_level: Option<String>,
    /// If the levels were left out because no tree splits the column, what they were.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub withheld: Option<Withheld>,
    /// The integer that is subtracted from each value. It is text, since it may not fit in 64 bits.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub origin: Option<String>,
    /// The time zone of a datetime column.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub zone: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub notation: Option<Notation>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ColumnKind {
    Number,
    Boolean,
    Ordered,
    Category,
    Datetime,
    Date,
    Duration,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Withheld {
    Text,
    Numbers,
}

/// How a column's numbers or dates were spelt, if they were given as text.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Notation {
    /// The decimal marks (`.`, `,`) or the orders of day and month (`dmy`, `mdy`) that fit the training data.
    pub readings: Vec<String>,
    /// The symbol or word beside the numbers.
    pub unit: String,
    /// Whether other text is an unseen level, and not an error.
    pub may_be_labels: bool,
}

/// What the fit noted about the training data. It shapes wording and warnings, but never a prediction.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Notes {
    /// The columns that had missing values.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub missing: Vec<usize>,
    /// Whether the data was given in float32.
    #[serde(skip_serializing_if = "is_default")]
    pub float32: bool,
    /// Each column that is split between values that float32 would merge, and the share of the rows that hold them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub merged_in_float32: Vec<(usize, f64)>,
    /// Each column with levels, the number of rows that had a level, and the number whose level occurred only once.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub rarities: Vec<(usize, u64, u64)>,
}

/// The class labels of one output.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Labels<Json = Value> {
    /// The NumPy type of `classes_`, such as `int64`, `str` or `object`.
    pub dtype: String,
    /// The number of characters in each label of the types `str` and `bytes`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub width: Option<u32>,
    pub values: Vec<Json>,
}

/// What a forest needs in order to go on growing the trees that a longer fit would have grown.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct WarmStart {
    /// The seed from which each tree's own seed is derived.
    pub seed: u32,
    /// The number of the next tree in that seed's sequence.
    pub next_tree: u64,
    /// A checksum of the training data, if all the trees are known to share it.
    pub data_checksum: Option<u32>,
}

/// How a booster was fitted. Its parameters do not say, since they can be changed after a fit.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Boosting {
    /// The seed from which each round's randomness is derived.
    pub seed: u32,
    /// Python's name for the loss, such as `log_loss`, or `custom` for a function.
    pub loss: String,
    /// Under the loss `quantile`: the quantile of every output, or one for each. With several, the outputs estimate one
    /// target, and each row's predictions are sorted.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub quantiles: Vec<f64>,
    /// The learning rate of the last fit. The trees' values already include it.
    pub learning_rate: f64,
    /// Rust has no use for these, and does not write them again.
    #[serde(default, skip_serializing)]
    losses: LossCurves,
}

/// The loss before the first round, and after each.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
struct LossCurves {
    training: Option<Array>,
    validation: Option<Array>,
}

impl Boosting {
    const LOSSES: [&str; 10] = [
        "squared_error",
        "absolute_error",
        "quantile",
        "huber",
        "poisson",
        "gamma",
        "tweedie",
        "log_loss",
        "exponential",
        "custom",
    ];

    /// The record of a fit with no quantiles.
    pub fn new(loss: impl Into<String>, learning_rate: f64, seed: u32) -> Self {
        Self { seed, loss: loss.into(), quantiles: Vec::new(), learning_rate, losses: LossCurves::default() }
    }

    fn check(&self, n_outputs: usize, has_classes: bool) -> Result<()> {
        let loss = self.loss.as_str();
        ensure!(Self::LOSSES.contains(&loss), Model, "there is no loss called {loss:?}");
        let is_for_classes = matches!(loss, "log_loss" | "exponential");
        ensure!(loss == "custom" || is_for_classes == has_classes, Model, "{loss} does not suit the outputs");
        ensure!(!has_classes || n_outputs == 1, Model, "a booster of classes has one output");
        let counts: &[usize] = if loss == "quantile" { &[1, n_outputs] } else { &[0] };
        ensure!(
            counts.contains(&self.quantiles.len())
                && self.quantiles.iter().all(|level| (0.0..=1.0).contains(level)),
            Model,
            "the quantiles do not suit the loss and the outputs"
        );
        ensure!((0.0..f64::INFINITY).contains(&self.learning_rate), Model, "the learning rate is impossible");
        Ok(())
    }
}

/// The training targets in the leaves of a quantile forest. Each tree's nodes are numbered on from the last tree's.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct QuantileTables {
    /// The distinct targets, rising.
    pub targets: Array,
    /// Where each node's entries start, and then where the last node's end.
    pub node_starts: Array,
    /// Pairs of a place in `targets` and the leaf's weight up to that target, out of 2^31.
    pub entries: Array,
    /// Where each calibration row's leaves start, and then where the last row's end.
    pub calibration_starts: Array,
    /// The leaves that those rows reach in the trees that did not draw them.
    pub calibration_leaves: Array,
    pub calibration_targets: Array,
    pub calibration_weights: Array,
}

/// An array whose cells are in a section of their own, in row-major order.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Array {
    /// The type of a cell in NumPy's notation, such as `<f8`.
    pub dtype: String,
    pub shape: Vec<u64>,
    pub section: usize,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

impl<Json: DeserializeOwned> Description<Json> {
    /// Reads and checks a description, which need not be trusted.
    pub fn from_json(json: &[u8]) -> Result<Self> {
        let description: Self = parse(json)?;
        description.check().map_err(as_damage)?;
        Ok(description)
    }
}

impl<Json> Description<Json> {
    /// Fails if the parts contradict each other.
    pub fn check(&self) -> Result<()> {
        ensure!((1..=MAX_FEATURES).contains(&self.n_outputs), Model, "the number of outputs is impossible");
        ensure!(
            self.labels.as_ref().is_none_or(|labels| labels.len() == self.n_outputs),
            Model,
            "there must be one list of labels for each of the {} outputs",
            self.n_outputs
        );
        if let Some(boosting) = &self.boosting {
            boosting.check(self.n_outputs, self.labels.is_some())?;
        }
        self.schema.check()
    }
}

impl<Json> Schema<Json> {
    pub fn check(&self) -> Result<()> {
        let n_features = self.n_features;
        ensure!((1..=MAX_FEATURES).contains(&n_features), Model, "the number of columns is impossible");
        if let Some(names) = &self.names {
            ensure!(
                names.len() == n_features && names.iter().collect::<HashSet<_>>().len() == n_features,
                Model,
                "each of the {n_features} columns must have a name of its own"
            );
        }
        let columns = self.columns.iter().map(|column| column.index);
        ensure!(columns.clone().is_sorted_by(|a, b| a < b), Model, "the columns are out of order");
        let noted = self.notes.missing.iter().copied();
        let noted = noted.chain(self.notes.merged_in_float32.iter().map(|&(index, _)| index));
        for index in columns.chain(noted) {
            ensure!(index < n_features, Model, "there is no column {index} among {n_features} columns");
        }
        for &(index, rows, single_rows) in &self.notes.rarities {
            let is_listed = self.columns.binary_search_by_key(&index, |column| column.index).is_ok();
            ensure!(
                is_listed && single_rows <= rows && i64::try_from(rows).is_ok(),
                Model,
                "the counts of the levels in column {index} are impossible"
            );
        }
        self.columns.iter().try_for_each(Column::check)
    }
}

impl<Json> Column<Json> {
    /// Fails if the column has a field that does not belong to its kind.
    fn check(&self) -> Result<()> {
        use ColumnKind::{Boolean, Category, Date, Datetime, Number, Ordered};

        let has_levels = matches!(self.kind, Ordered | Category);
        let readings: &[&str] = match self.kind {
            Number => &[".", ","],
            Date | Datetime => &["dmy", "mdy"],
            _ => &[],
        };
        let is_known = |notation: &Notation| {
            !notation.readings.is_empty()
                && notation.readings.iter().all(|one| readings.contains(&one.as_str()))
        };
        let fields_that_fit = [
            ("levels", self.levels.is_some() == has_levels),
            ("missing_level", self.missing_level.is_none() || has_levels),
            ("withheld", self.withheld.is_none() || self.levels.as_ref().is_some_and(Vec::is_empty)),
            ("origin", self.origin.is_none() || !(has_levels || self.kind == Boolean)),
            ("zone", self.zone.is_none() || self.kind == Datetime),
            ("notation", self.notation.as_ref().is_none_or(is_known)),
        ];
        for (field, fits) in fields_that_fit {
            ensure!(fits, Model, "`{field}` does not suit the kind of column {}", self.index);
        }
        Ok(())
    }
}

/// Parses JSON that Python may have written.
pub(super) fn parse<T: DeserializeOwned>(json: &[u8]) -> Result<T> {
    serde_json::from_slice(json)
        .or_else(|_| serde_json::from_slice(&without_lone_surrogates(json)))
        .map_err(|error| damaged(&format!("its description is not valid ({error})")))
}

/// Python's text can hold half of a UTF-16 pair, as in a file name that is not valid UTF-8, but Rust's cannot. Such an
/// escape is moved into Unicode's private use area, `\udc80` to `\uec80`, so that distinct names stay distinct.
fn without_lone_surrogates(json: &[u8]) -> Vec<u8> {
    /// The length of an escape such as `\udc80`.
    const ESCAPE: usize = 6;
    let code_unit = |at: usize| {
        let digits = json.get(at..at + ESCAPE)?.strip_prefix(b"\\u")?;
        u16::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
    };
    let mut mended = json.to_vec();
    let mut at = 0;
    while at < json.len() {
        at += match code_unit(at) {
            Some(0xd800..=0xdbff) if matches!(code_unit(at + ESCAPE), Some(0xdc00..=0xdfff)) => 2 * ESCAPE,
            Some(0xd800..=0xdfff) => {
                mended[at + 2] = b'e';
                ESCAPE
            }
            // The character after a backslash never starts an escape of its own.
            _ if json[at] == b'\\' => 2,
            _ => 1,
        };
    }
    mended
}

#[cfg(test)]
mod tests {
    use super::parse;

    #[test]
    fn only_lone_surrogates_are_moved() {
        let names: Vec<String> = parse(br#"["a\udc80", "\ud83c\udf33", "\\udc80", "\ud83c"]"#).unwrap();
        assert_eq!(names, ["a\u{ec80}", "\u{1f333}", "\\udc80", "\u{e83c}"]);
    }
}
