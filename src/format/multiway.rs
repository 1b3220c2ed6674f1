//! A tree of the classic families as bytes: its shape, the inputs of its equations, and its nodes, depth first.
//!
//! These trees have no builder, so the reader here checks all that prediction and the exports rely on.

use std::collections::BTreeMap;

use super::envelope::{Envelope, gather};
use super::wire::{ByteReader, ByteWriter, intact};
use crate::classic::{
    Branches, Equation, Input, MAX_CLASSES, MissingRule, Node, SignificanceTest, Split, Tree,
};
use crate::support::error::Result;

const ENVELOPE: Envelope = Envelope { signature: b"\x89QWMUL\r\n", version: 1 };

/// What a split does with missing values. A larger code is `FIRST_FOLLOW_CODE` plus the branch that they follow.
const STAY_CODE: u32 = 0;
const SPREAD_CODE: u32 = 1;
const FIRST_FOLLOW_CODE: u32 = 2;

/// A guess at the items in a node, which only sizes the writer's buffers.
const USUAL_ITEMS_PER_NODE: usize = 8;
/// How far a node's weight may be from the sum of its parts, as a share of it. The two were added up in different
/// orders, and each of up to 2^32 additions may be out by 2^-53, which comes to under 5e-7.
const WEIGHT_TOLERANCE: f64 = 1e-6;

impl Tree {
    /// The tree in a versioned, checksummed encoding that is the same on every platform.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let mut writer = ByteWriter::new(USUAL_ITEMS_PER_NODE * self.nodes.len());
        writer.size(self.n_classes);
        writer.list(&self.importances, ByteWriter::number);
        writer.size(self.inputs.len());
        self.inputs.iter().for_each(|input| write_input(&mut writer, input));
        self.nodes.iter().for_each(|node| write_node(&mut writer, node, self.n_classes));
        gather(Envelope::SIZE + writer.bytes.len(), |sink| ENVELOPE.write(sink, |sink| sink(&writer.bytes)))
    }

    /// The tree that [`to_bytes`](Self::to_bytes) encoded. The bytes need not be trusted.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let (_, mut reader) = ENVELOPE.open(bytes)?;
        let n_classes = reader.integer()?;
        intact(n_classes <= MAX_CLASSES, "it has too many classes")?;
        let importances = reader.list(read_finite)?;
        intact(!importances.is_empty(), "it has no features")?;
        let inputs = reader.list(|reader| read_input(reader, importances.len()))?;
        let mut tree = Self { nodes: Vec::new(), n_classes, importances, inputs };
        tree.nodes = read_nodes(&mut reader, &tree)?;
        reader.finish()?;
        Ok(tree)
    }

    /// Fails if a split or an equation names a level that its column lacks. `counts` has the number of levels of each
    /// column that has any.
    pub fn check_levels(&self, counts: &BTreeMap<usize, usize>) -> Result<()> {
        let check = |feature: usize, highest_level: Option<u32>| {
            let is_known = counts
                .get(&feature)
                .zip(highest_level)
                .is_some_and(|(&count, level)| (level as usize) < count);
            intact(is_known, "it names a level that its column lacks")
        };
        for split in self.nodes.iter().filter_map(|node| node.split.as_ref()) {
            if let Branches::Levels(levels) = &split.branches {
                check(split.feature, levels.last().map(|&(level, _)| level))?;
            }
        }
        for input in self.used_inputs() {
            if let Input::Indicator { feature, levels } = input {
                check(*feature, levels.last().copied())?;
            }
        }
        Ok(())
    }
}

/// Reads the nodes of a tree whose other fields are known, and links each to its parent.
fn read_nodes(reader: &mut ByteReader, tree: &Tree) -> Result<Vec<Node>> {
    /// A split that still lacks some of its children.
    struct OpenSplit {
        node: usize,
        n_branches: usize,
    }

    let mut nodes: Vec<Node> = Vec::new();
    let mut open: Vec<OpenSplit> = Vec::new();
    while nodes.is_empty() || !open.is_empty() {
        let index = nodes.len();
        let node = read_node(reader, tree)?;
        if let Some(parent) = open.last() {
            let siblings = &mut nodes[parent.node].children;
            siblings.push(index);
            if siblings.len() == parent.n_branches {
                open.pop();
            }
        }
        if let Some(split) = &node.split {
            open.push(OpenSplit { node: index, n_branches: split.n_branches() });
        }
        nodes.push(node);
    }
    for node in nodes.iter().filter(|node| node.split.is_some()) {
        check_sum(node.children.iter().map(|&child| nodes[child].weight), node.weight)?;
    }
    Ok(nodes)
}

fn write_node(writer: &mut ByteWriter, node: &Node, n_classes: usize) {
    writer.number(node.weight);
    writer.number(node.impurity);
    match n_classes {
        0 => writer.number(node.mean),
        _ => writer.list(&node.classes, write_entry),
    }
    writer.optional(node.equation.as_ref(), |writer, equation| {
        writer.number(equation.intercept);
        writer.list(&equation.terms, write_entry);
    });
    writer.optional(node.split.as_ref(), write_split);
}

fn read_node(reader: &mut ByteReader, tree: &Tree) -> Result<Node> {
    let mut node = Node { weight: read_finite(reader)?, impurity: read_finite(reader)?, ..Node::default() };
    if tree.n_classes == 0 {
        node.mean = read_finite(reader)?;
    } else {
        node.classes = read_entries(reader, tree.n_classes)?;
        check_sum(node.classes.iter().map(|&(_, weight)| weight), node.weight)?;
    }
    let has_positive_weights = node.weight > 0.0 && node.classes.iter().all(|&(_, weight)| weight > 0.0);
    intact(has_positive_weights && node.impurity >= 0.0, "a weight or impurity is out of range")?;
    node.equation = reader.optional(|reader| {
        intact(tree.n_classes == 0, "a tree of classes has an equation")?;
        Ok(Equation { intercept: read_finite(reader)?, terms: read_entries(reader, tree.inputs.len())? })
    })?;
    node.split = reader.optional(|reader| read_split(reader, tree.n_features()))?;
    Ok(node)
}

fn write_split(writer: &mut ByteWriter, split: &Split) {
    writer.size(split.feature);
    writer.flag(matches!(split.branches, Branches::Levels(_)));
    match &split.branches {
        Branches::Thresholds(cuts) => writer.list(cuts, ByteWriter::number),
        Branches::Levels(levels) => writer.list(levels, |writer, (level, branch)| {
            writer.integer(level.into());
            writer.integer(branch.into());
        }),
    }
    writer.integer(match split.missing_rule {
        MissingRule::Stay => STAY_CODE.into(),
        MissingRule::Spread => SPREAD_CODE.into(),
        MissingRule::Follow(branch) => u64::from(FIRST_FOLLOW_CODE) + u64::from(branch),
    });
    writer.optional(split.test, |writer, test| {
        writer.number(test.statistic);
        test.degrees_of_freedom.into_iter().for_each(|degrees| writer.number(degrees));
        writer.number(test.ln_p);
    });
}

fn read_split(reader: &mut ByteReader, n_features: usize) -> Result<Split> {
    let feature = read_index(reader, n_features)?;
    let is_by_level = reader.flag()?;
    let branches = if is_by_level {
        let levels = reader.list(|reader| Ok((reader.integer()?, reader.integer()?)))?;
        check_rising(levels.iter().map(|&(level, _)| level))?;
        Branches::Levels(levels)
    } else {
        let cuts = reader.list(ByteReader::number)?;
        check_rising(cuts.iter())?;
        Branches::Thresholds(cuts)
    };
    let missing_rule = match reader.integer()? {
        STAY_CODE => MissingRule::Stay,
        SPREAD_CODE => MissingRule::Spread,
        code => MissingRule::Follow(code - FIRST_FOLLOW_CODE),
    };
    let split = Split { feature, branches, missing_rule, test: reader.optional(read_test)? };
    intact(split.n_branches() >= 2, "a split has fewer than two branches")?;
    Ok(split)
}

fn read_test(reader: &mut ByteReader) -> Result<SignificanceTest> {
    let statistic = reader.number()?;
    let degrees_of_freedom = [read_finite(reader)?, read_finite(reader)?];
    let ln_p = read_finite(reader)?;
    intact(ln_p <= 0.0, "a p-value is above 1")?;
    Ok(SignificanceTest { statistic, degrees_of_freedom, ln_p })
}

fn write_input(writer: &mut ByteWriter, input: &Input) {
    writer.size(input.feature());
    writer.flag(matches!(input, Input::Indicator { .. }));
    match input {
        Input::Number { stand_ins, .. } => stand_ins.iter().for_each(|&number| writer.number(number)),
        Input::Indicator { levels, .. } => writer.integers(levels),
    }
}

fn read_input(reader: &mut ByteReader, n_features: usize) -> Result<Input> {
    let feature = read_index(reader, n_features)?;
    let is_set_of_levels = reader.flag()?;
    if is_set_of_levels {
        let levels = reader.list(ByteReader::integer)?;
        check_rising(levels.iter())?;
        Ok(Input::Indicator { feature, levels })
    } else {
        let stand_ins = [read_finite(reader)?, read_finite(reader)?, read_finite(reader)?];
        Ok(Input::Number { feature, stand_ins })
    }
}

/// An entry is a class with its weight, or an input with its coefficient.
fn write_entry(writer: &mut ByteWriter, entry: (u32, f64)) {
    let (index, number) = entry;
    writer.integer(index.into());
    writer.number(number);
}

/// Reads a list of entries, whose indices must rise and stay below `end`.
fn read_entries(reader: &mut ByteReader, end: usize) -> Result<Vec<(u32, f64)>> {
    let entries = reader.list(|reader| Ok((read_index(reader, end)? as u32, read_finite(reader)?)))?;
    check_rising(entries.iter().map(|&(index, _)| index))?;
    Ok(entries)
}

fn read_finite(reader: &mut ByteReader) -> Result<f64> {
    let number = reader.number()?;
    intact(number.is_finite(), "a number is infinite")?;
    Ok(number)
}

/// Reads an integer that must be below `end`.
fn read_index(reader: &mut ByteReader, end: usize) -> Result<usize> {
    let index = reader.integer()?;
    intact(index < end, "an index is out of range")?;
    Ok(index)
}

fn check_sum(parts: impl Iterator<Item = f64>, whole: f64) -> Result<()> {
    intact((parts.sum::<f64>() / whole - 1.0).abs() < WEIGHT_TOLERANCE, "its weights do not add up")
}

fn check_rising<T: PartialOrd>(items: impl Iterator<Item = T>) -> Result<()> {
    intact(items.is_sorted_by(|a, b| a < b), "a list is out of order")
}
