//! Reads what differs in format 1, and gives it in the shape of the current format.
//!
//! Files of format 1 must open for ever, so nothing here may change with the rest of the crate. `tests/models/v1`
//! holds samples. Python needs more of the description than Rust does, and converts it in `_file/format_1.py`.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;

use super::description::{Column, Description, Labels, Notes, Schema, TreesSection, parse};
use super::ensemble::{Header, read_features_and_outputs};
use super::origins::OriginDecoder;
use super::wire::{ByteReader, as_damage};
use crate::ensemble::Head;
use crate::support::error::Result;

/// Version 1 of the encoding of trees held only forests, and gave each tree's origin beside its size.
pub(super) fn read_forest_header(reader: &mut ByteReader) -> Result<Header> {
    let shape = Arc::new(read_features_and_outputs(reader)?);
    let mut decoder = OriginDecoder::default();
    let trees: Vec<(usize, _)> = reader.list(|reader| Ok((reader.integer()?, decoder.next(reader)?)))?;
    let head = Head::mean_of(trees.len());
    let (sizes, origins) = trees.into_iter().unzip();
    Ok(Header { shape, head, sizes, placements: None, origins: Some(origins) })
}

#[derive(Deserialize)]
struct OldDescription {
    estimator: String,
    quickwood: String,
    params: BTreeMap<String, Value>,
    schema: OldSchema,
    n_outputs: usize,
    labels: Option<Vec<Labels>>,
    state: OldState,
}

#[derive(Deserialize)]
struct OldSchema {
    n_features: usize,
    names: Option<Vec<String>>,
    columns: Vec<Column>,
    #[serde(default)]
    gappy: Vec<usize>,
    #[serde(default)]
    precision: OldPrecision,
}

#[derive(Default, Deserialize)]
struct OldPrecision {
    float32: bool,
    merged: Vec<(usize, f64)>,
}

/// The Python estimator's attributes, by the names that they had.
#[derive(Deserialize)]
struct OldState {
    #[serde(rename = "_model")]
    trees: OldTrees,
}

#[derive(Deserialize)]
enum OldTrees {
    Model(usize),
    Multiway(usize),
}

/// The parts of a description that [`SavedModel`](super::SavedModel) keeps.
pub(super) fn read_description(json: &[u8]) -> Result<Description> {
    let old: OldDescription = parse(json)?;
    let notes = Notes {
        missing: old.schema.gappy,
        float32: old.schema.precision.float32,
        merged_in_float32: old.schema.precision.merged,
        rarities: Vec::new(),
    };
    let description = Description {
        estimator: old.estimator,
        quickwood: old.quickwood,
        parameters: old.params,
        schema: Schema {
            n_features: old.schema.n_features,
            names: old.schema.names,
            columns: old.schema.columns,
            notes,
        },
        n_outputs: old.n_outputs,
        labels: old.labels,
        trees: match old.state.trees {
            OldTrees::Model(section) => TreesSection::Ensemble(section),
            OldTrees::Multiway(section) => TreesSection::Multiway(section),
        },
        from_forest: false,
        warm_start: None,
        quantiles: None,
        boosting: None,
        attributes: BTreeMap::new(),
    };
    description.check().map_err(as_damage)?;
    Ok(description)
}

/// Format 1 kept a forest's voting among its parameters alone, and not with its trees.
pub(super) fn votes_hard(description: &Description) -> bool {
    description.parameters.get("voting").is_some_and(|voting| voting == "hard")
}
