//! A tree of the other families as bytes: its shape, the inputs of its equations, and its nodes, depth first.

use std::collections::BTreeMap;

use super::envelope::{Envelope, gather};
use super::wire::{ByteReader, ByteWriter, intact};
use crate::classic::{Branches, Equation, Gaps, Input, MAX_CLASSES, Node, Split, Test, Tree};
use crate::support::error::Result;

const ENVELOPE: Envelope = Envelope { signature: b"\x89QWMUL\r\n", version: 1 };

impl Tree {
    /// The tree in a versioned, checksummed encoding that is the same on every platform.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let mut writer = ByteWriter::new(8 * self.nodes.len());
        writer.size(self.n_classes);
        writer.list(&self.importances, ByteWriter::number);
        writer.size(self.inputs.len());
        self.inputs.iter().for_each(|input| write_input(&mut writer, input));
        for node in &self.nodes {
            [node.weight, node.impurity].into_iter().for_each(|number| writer.number(number));
            match self.n_classes {
                0 => writer.number(node.mean),
                _ => writer.list(&node.classes, write_entry),
            }
            writer.optional(node.equation.as_ref(), |writer, equation| {
                writer.number(equation.intercept);
                writer.list(&equation.terms, write_entry);
            });
            writer.optional(node.split.as_ref(), write_split);
        }
        gather(Envelope::SIZE + writer.bytes.len(), |sink| ENVELOPE.write(sink, |sink| sink(&writer.bytes)))
    }

    /// The tree that [`to_bytes`](Self::to_bytes) encoded. The bytes need not be trusted.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let (_, mut reader) = ENVELOPE.open(bytes)?;
        let (n_classes, importances) = (reader.integer()?, reader.list(finite)?);
        intact(n_classes <= MAX_CLASSES, "it has too many classes")?;
        intact(!importances.is_empty(), "it has no features")?;
        let inputs = reader.list(|reader| read_input(reader, importances.len()))?;
        let mut tree = Self { nodes: Vec::new(), n_classes, importances, inputs };
        // The splits that still lack children, each with the number that it needs.
        let mut open = Vec::<(usize, usize)>::new();
        while tree.nodes.is_empty() || !open.is_empty() {
            let (index, node) = (tree.nodes.len(), read_node(&mut reader, &tree)?);
            if let Some(&(parent, needed)) = open.last() {
                tree.nodes[parent].children.push(index);
                open.pop_if(|_| tree.nodes[parent].children.len() == needed);
            }
            open.extend(node.split.as_ref().map(|split| (index, split.n_branches())));
            tree.nodes.push(node);
        }
        for node in tree.nodes.iter().filter(|node| node.split.is_some()) {
            check_sum(node.children.iter().map(|&child| tree.nodes[child].weight), node.weight)?;
        }
        reader.finish().map(|()| tree)
    }

    /// Fails if a split or an equation names a level beyond these counts, which are by column.
    pub fn check_levels(&self, counts: &BTreeMap<usize, usize>) -> Result<()> {
        let check = |feature: &usize, highest: Option<u32>| {
            let is_known = counts
                .get(feature)
                .is_some_and(|&count| highest.is_some_and(|level| (level as usize) < count));
            intact(is_known, "it names a level that its column lacks")
        };
        for split in self.nodes.iter().filter_map(|node| node.split.as_ref()) {
            if let Branches::Levels(levels) = &split.branches {
                check(&split.feature, levels.last().map(|level| level.0))?;
            }
        }
        self.used_inputs().try_for_each(|input| match input {
            Input::Among { feature, levels } => check(feature, levels.last().copied()),
            Input::Number { .. } => Ok(()),
        })
    }
}

fn check_sum(parts: impl Iterator<Item = f64>, whole: f64) -> Result<()> {
    intact((parts.sum::<f64>() / whole - 1.0).abs() < 1e-6, "its weights do not add up")
}

fn finite(reader: &mut ByteReader) -> Result<f64> {
    let number = reader.number()?;
    intact(number.is_finite(), "a number is infinite").map(|()| number)
}

fn below(reader: &mut ByteReader, end: usize) -> Result<usize> {
    let index = reader.integer()?;
    intact(index < end, "an index is out of range").map(|()| index)
}

fn check_rising<T: PartialOrd>(items: impl Iterator<Item = T>) -> Result<()> {
    intact(items.is_sorted_by(|a, b| a < b), "a list is out of order")
}

fn write_entry(writer: &mut ByteWriter, (index, number): (u32, f64)) {
    writer.integer(index.into());
    writer.number(number);
}

/// Rising indices below `end`, each with a number.
fn read_entries(reader: &mut ByteReader, end: usize) -> Result<Vec<(u32, f64)>> {
    let entries = reader.list(|reader| Ok((below(reader, end)? as u32, finite(reader)?)))?;
    check_rising(entries.iter().map(|entry| entry.0)).map(|()| entries)
}

fn write_input(writer: &mut ByteWriter, input: &Input) {
    writer.size(input.feature());
    writer.flag(matches!(input, Input::Among { .. }));
    match input {
        Input::Number { stand_ins, .. } => stand_ins.iter().for_each(|&number| writer.number(number)),
        Input::Among { levels, .. } => writer.integers(levels),
    }
}

fn read_input(reader: &mut ByteReader, n_features: usize) -> Result<Input> {
    let feature = below(reader, n_features)?;
    if !reader.flag()? {
        return Ok(Input::Number { feature, stand_ins: [finite(reader)?, finite(reader)?, finite(reader)?] });
    }
    let levels = reader.list(ByteReader::integer)?;
    check_rising(levels.iter()).map(|()| Input::Among { feature, levels })
}

fn read_node(reader: &mut ByteReader, tree: &Tree) -> Result<Node> {
    let mut node = Node { weight: finite(reader)?, impurity: finite(reader)?, ..Node::default() };
    if tree.n_classes == 0 {
        node.mean = finite(reader)?;
    } else {
        node.classes = read_entries(reader, tree.n_classes)?;
        check_sum(node.classes.iter().map(|class| class.1), node.weight)?;
    }
    let is_positive = node.weight > 0.0 && node.classes.iter().all(|class| class.1 > 0.0);
    intact(is_positive && node.impurity >= 0.0, "a weight or impurity is out of range")?;
    node.equation = reader.optional(|reader| {
        intact(tree.n_classes == 0, "a tree of classes has an equation")?;
        Ok(Equation { intercept: finite(reader)?, terms: read_entries(reader, tree.inputs.len())? })
    })?;
    node.split = reader.optional(|reader| read_split(reader, tree.n_features()))?;
    Ok(node)
}

fn write_split(writer: &mut ByteWriter, split: &Split) {
    writer.size(split.feature);
    writer.flag(matches!(split.branches, Branches::Levels(_)));
    match &split.branches {
        Branches::Cuts(cuts) => writer.list(cuts, ByteWriter::number),
        Branches::Levels(levels) => writer.list(levels, |writer, (level, branch)| {
            writer.integer(level.into());
            writer.integer(branch.into());
        }),
    }
    writer.integer(match split.gaps {
        Gaps::Stay => 0,
        Gaps::Spread => 1,
        Gaps::Follow(branch) => 2 + u64::from(branch),
    });
    writer.optional(split.test, |writer, Test { statistic, freedom: [first, second], ln_p }| {
        [statistic, first, second, ln_p].into_iter().for_each(|number| writer.number(number));
    });
}

fn read_split(reader: &mut ByteReader, n_features: usize) -> Result<Split> {
    let feature = below(reader, n_features)?;
    let branches = if reader.flag()? {
        let levels = reader.list(|reader| Ok((reader.integer()?, reader.integer()?)))?;
        check_rising(levels.iter().map(|level| level.0))?;
        Branches::Levels(levels)
    } else {
        let cuts = reader.list(ByteReader::number)?;
        check_rising(cuts.iter())?;
        Branches::Cuts(cuts)
    };
    let gaps = match reader.integer::<u32>()? {
        0 => Gaps::Stay,
        1 => Gaps::Spread,
        code => Gaps::Follow(code - 2),
    };
    let test = reader.optional(|reader| {
        let test = Test {
            statistic: reader.number()?,
            freedom: [finite(reader)?, finite(reader)?],
            ln_p: finite(reader)?,
        };
        intact(test.ln_p <= 0.0, "a p-value is above 1").map(|()| test)
    })?;
    let split = Split { feature, branches, gaps, test };
    intact(split.n_branches() >= 2, "a split has fewer than two branches").map(|()| split)
}
