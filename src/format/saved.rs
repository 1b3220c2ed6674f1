//! A file that the Python package saved, as Rust programs use it.

use std::collections::BTreeMap;

use serde_json::Value;

use super::container::unpack;
use super::wire::{damaged, intact};
use crate::data::Outputs;
use crate::ensemble::{Ensemble, Voting};
use crate::forest::Forest;
use crate::support::error::{Result, ensure};
use crate::support::parallel::Control;

/// A CART tree or a forest from a model file, with what its columns and classes mean.
///
/// Labels and levels are JSON values: text, a number, a boolean, or an object such as `{"date": "2024-03-01"}`.
///
/// ```
/// use quickwood::{Control, Matrix, SavedModel};
///
/// let bytes = std::fs::read("tests/models/v1/forest_classifier.qw")?;
/// let model = SavedModel::from_bytes(&bytes, Control::SERIAL)?;
/// assert_eq!(model.names.as_deref().unwrap(), ["size", "colour", "day"]);
///
/// // A level is given by its code, a time in seconds since 1970, and a gap as NaN.
/// let row = [9.5, model.columns[&1].code("red"), f64::NAN];
/// let classes = model.forest.predict_classes(Matrix::from_rows(&row, 3)?, model.voting, Control::SERIAL)?;
/// assert_eq!(model.labels[0][classes[0] as usize], "high");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug, Clone, PartialEq)]
pub struct SavedModel {
    /// The name of the Python class.
    pub estimator: String,
    /// The trees.
    pub forest: Forest,
    /// How the estimator combines them.
    pub voting: Voting,
    /// The columns' names, if they had any.
    pub names: Option<Vec<String>>,
    /// The columns that are not plain numbers, by index.
    pub columns: BTreeMap<usize, SavedColumn>,
    /// The label of each class, by output. Empty if the model predicts numbers.
    pub labels: Vec<Vec<Value>>,
}

/// What a column was at fit.
#[derive(Debug, Clone, PartialEq)]
pub struct SavedColumn {
    /// `number`, `boolean`, `ordered`, `category`, `datetime`, `date` or `duration`.
    pub kind: String,
    /// The levels of an `ordered` or `category` column, in the order of their codes.
    pub levels: Vec<Value>,
    /// What to subtract from a number, or from a time in seconds, before it goes in a row. Usually zero.
    pub origin: f64,
    /// The code to give for a missing value, if training spelt those as a level such as `"None"`.
    pub missing_code: Option<usize>,
}

impl SavedColumn {
    /// The cell that stands for a level: its code, or NaN if the fit did not see it.
    ///
    /// Text that differs only in case from exactly one level is that level.
    pub fn code(&self, level: impl Into<Value>) -> f64 {
        let level = level.into();
        let exact = self.levels.iter().position(|known| *known == level);
        exact.or_else(|| self.code_in_any_case(level.as_str()?)).map_or(f64::NAN, |code| code as f64)
    }

    fn code_in_any_case(&self, text: &str) -> Option<usize> {
        let lower = text.to_lowercase();
        let is_match =
            |code: &usize| self.levels[*code].as_str().is_some_and(|it| it.to_lowercase() == lower);
        let mut matches = (0..self.levels.len()).filter(is_match);
        matches.next().filter(|_| matches.next().is_none())
    }

    fn read(entry: &Value) -> Option<(usize, Self)> {
        let levels = list(&entry["levels"], |level| Some(level.clone()))?;
        let column = Self {
            kind: entry["kind"].as_str()?.into(),
            origin: entry.get("origin").map_or(Some(0.0), |origin| origin.as_str()?.parse().ok())?,
            missing_code: entry.get("missing_level").and_then(|word| levels.iter().position(|it| it == word)),
            levels,
        };
        Some((index(&entry["index"])?, column))
    }
}

impl SavedModel {
    /// The model in the bytes of a file, which need not be trusted.
    pub fn from_bytes(bytes: &[u8], control: Control) -> Result<Self> {
        let (sections, invalid) = (unpack(bytes)?, || damaged("its description is not valid"));
        let about: Value =
            serde_json::from_slice(sections.first().ok_or_else(invalid)?).map_err(|_| invalid())?;
        let (estimator, schema) = (about["estimator"].as_str().ok_or_else(invalid)?, &about["schema"]);
        let trees = &about["state"]["_model"]["Model"];
        ensure!(
            !trees.is_null(),
            File,
            "the file holds a {estimator}; only CART trees and forests load in Rust"
        );
        let section = index(trees).and_then(|index| sections.get(index)).ok_or_else(invalid)?;
        let names = list(&schema["names"], |name| name.as_str().map(String::from)).ok_or_else(invalid)?;
        let model = Self {
            estimator: estimator.into(),
            forest: Forest::from_bytes(section, control)?,
            voting: if about["params"]["voting"] == "hard" { Voting::Hard } else { Voting::Soft },
            names: (!names.is_empty()).then_some(names),
            columns: list(&schema["columns"], SavedColumn::read).ok_or_else(invalid)?.into_iter().collect(),
            labels: list(&about["labels"], |output| output["values"].as_array().cloned())
                .ok_or_else(invalid)?,
        };
        model.check(control).map(|()| model)
    }

    fn check(&self, control: Control) -> Result<()> {
        let shape = self.forest.shape();
        let classes = if let Outputs::Classes(classes) = &shape.outputs { classes.as_slice() } else { &[] };
        intact(
            self.names.as_ref().is_none_or(|names| names.len() == shape.n_features)
                && self.columns.keys().all(|&index| index < shape.n_features)
                && self.labels.iter().map(Vec::len).eq(classes.iter().map(|&count| count as usize)),
            "its trees do not match its columns and classes",
        )?;
        let counts = self.columns.iter().map(|(&index, column)| (index, column.levels.len()));
        self.forest.ensemble().check_levels(&counts.collect(), control)
    }
}

impl Ensemble {
    /// Fails if a split names a level that its column lacks. `counts` has each column's number of levels.
    pub(crate) fn check_levels(&self, counts: &BTreeMap<usize, usize>, control: Control) -> Result<()> {
        let trees = self.members().iter().map(|member| &member.tree).filter(|tree| tree.has_category_splits);
        let checked = control.map(trees, |tree| {
            let mut splits =
                tree.nodes.iter().filter_map(|node| Some((node.level_end(&tree.sets)?, node.slot() - 1)));
            let are_known =
                splits.all(|(end, feature)| counts.get(&feature).is_some_and(|&count| end <= count));
            intact(are_known, "a split names a level that its column lacks")
        });
        checked.map(drop)
    }
}

fn index(value: &Value) -> Option<usize> {
    value.as_u64()?.try_into().ok()
}

/// The items of a JSON list; none for null.
fn list<T>(value: &Value, read: impl Fn(&Value) -> Option<T>) -> Option<Vec<T>> {
    if value.is_null() { Some(Vec::new()) } else { value.as_array()?.iter().map(read).collect() }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::SavedColumn;

    #[test]
    fn levels_match_as_they_do_in_python() {
        let levels = ["AA", "Aa", "None", "Yes"];
        let entry = json!({"index": 0, "kind": "category", "levels": levels, "missing_level": "None"});
        let (_, column) = SavedColumn::read(&entry).unwrap();
        assert_eq!([column.code("YES"), column.code("Aa")], [3.0, 1.0]);
        assert!(column.code("aa").is_nan());
        assert_eq!(column.missing_code, Some(2));
    }
}
