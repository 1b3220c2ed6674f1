//! What a saved model says of a column that is not plain numbers, and how a level becomes a cell of a row.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::description::{Column, ColumnKind, Notation, Withheld};
use super::wire::damaged;
use crate::support::error::{Error, Result, ensure};

/// What a column was at fit.
#[derive(Debug, Clone, PartialEq)]
pub struct SavedColumn {
    /// `number`, `boolean`, `ordered`, `category`, `datetime`, `date` or `duration`.
    pub kind: String,
    /// The levels of an `ordered` or `category` column, in the order of their codes.
    pub levels: Vec<Value>,
    /// The integer to subtract from a number, or from a time in seconds, before it goes in a row. It is usually zero.
    pub origin: f64,
    /// The code to give for a missing value, if the training data spelt those as a level such as `"None"`.
    pub missing_code: Option<usize>,
    // Only Python reads these. They are kept so that a model which Rust saves again reads tables as it did.
    withheld: Option<Withheld>,
    zone: Option<String>,
    notation: Option<Notation>,
}

impl SavedColumn {
    /// A column of unordered levels, given in the order of their codes.
    pub fn category(levels: impl IntoIterator<Item = impl Into<Value>>) -> Self {
        Self {
            kind: "category".into(),
            levels: levels.into_iter().map(Into::into).collect(),
            origin: 0.0,
            missing_code: None,
            withheld: None,
            zone: None,
            notation: None,
        }
    }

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
            |code: &usize| self.levels[*code].as_str().is_some_and(|level| level.to_lowercase() == lower);
        let mut matches = (0..self.levels.len()).filter(is_match);
        let first = matches.next();
        if matches.next().is_none() { first } else { None }
    }

    pub(super) fn from_description(column: Column) -> Result<Self> {
        let levels = column.levels.unwrap_or_default();
        let origin = column.origin.map_or(Ok(0.0), |digits| digits.parse());
        Ok(Self {
            kind: json!(column.kind).as_str().unwrap_or_default().into(),
            origin: origin.map_err(|_| damaged("a column's origin is not a number"))?,
            missing_code: column
                .missing_level
                .and_then(|word| levels.iter().position(|level| *level == word)),
            levels,
            withheld: column.withheld,
            zone: column.zone,
            notation: column.notation,
        })
    }

    pub(super) fn to_description(&self, index: usize) -> Result<Column> {
        let kind: ColumnKind = serde_json::from_value(json!(self.kind))
            .map_err(|error| Error::Model(format!("the kind of column {index} is not valid: {error}")))?;
        let has_levels =
            matches!(kind, ColumnKind::Ordered | ColumnKind::Category) || !self.levels.is_empty();
        self.check_levels(index)?;
        ensure!(self.origin.fract() == 0.0, Model, "the origin of column {index} must be an integer");
        let missing_level = self.missing_code.and_then(|code| self.levels.get(code)?.as_str());
        ensure!(
            missing_level.is_some() == self.missing_code.is_some(),
            Model,
            "the missing_code of column {index} must be the code of a level that is text"
        );
        Ok(Column {
            index,
            kind,
            levels: has_levels.then(|| self.levels.clone()),
            missing_level: missing_level.map(String::from),
            withheld: self.withheld.filter(|_| self.levels.is_empty()),
            origin: (self.origin != 0.0).then(|| format!("{:.0}", self.origin)),
            zone: self.zone.clone(),
            notation: self.notation.clone(),
        })
    }

    /// Refuses levels that Python could not match with the cells of a table. It strips text, reads empty text as a
    /// missing value, and takes `1`, `1.0`, `"1"` and `true` for one level.
    fn check_levels(&self, index: usize) -> Result<()> {
        let mut seen = HashSet::new();
        for level in &self.levels {
            let key = match level {
                Value::String(text) => text.replace('\u{a0}', " "),
                other => label_key(other),
            };
            ensure!(
                is_label(level) && !key.is_empty() && key.trim() == key,
                Model,
                "column {index} has the level {level}, but a level must be a number, a boolean, or text that is not \
                 empty and has no space at either end"
            );
            ensure!(seen.insert(key), Model, "column {index} has the level {level} twice");
        }
        Ok(())
    }
}

/// Whether a value can be a level or a class label. An object such as `{"date": "2024-03-01"}` names a Python type.
pub(super) fn is_label(value: &Value) -> bool {
    match value {
        Value::Null | Value::Array(_) => false,
        Value::Object(tagged) => tagged.len() == 1 && tagged.values().all(Value::is_string),
        Value::Bool(_) | Value::Number(_) | Value::String(_) => true,
    }
}

/// Text that is equal for the labels that are equal in Python, such as `1`, `1.0` and `true`.
pub(super) fn label_key(label: &Value) -> String {
    match label {
        Value::Bool(truth) => u8::from(*truth).to_string(),
        // Adding zero turns -0.0 into 0.0.
        Value::Number(number) if number.is_f64() => (number.as_f64().unwrap_or_default() + 0.0).to_string(),
        other => other.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::SavedColumn;

    #[test]
    fn levels_match_as_they_do_in_python() {
        let levels = ["AA", "Aa", "None", "Yes"];
        let entry = json!({"index": 0, "kind": "category", "levels": levels, "missing_level": "None"});
        let column = SavedColumn::from_description(serde_json::from_value(entry).unwrap()).unwrap();
        assert_eq!([column.code("YES"), column.code("Aa")], [3.0, 1.0]);
        assert!(column.code("aa").is_nan());
        assert_eq!(column.missing_code, Some(2));
    }
}
