//! One binary tree as bytes: its criterion, and then its nodes, depth first.
//!
//! No node names its children. A split is followed by its left subtree and then its right, so the order is enough.

use std::sync::Arc;

use super::wire::{ByteReader, ByteWriter, as_damage, intact, narrow, unknown_code};
use crate::support::error::Result;
use crate::tree::{Criterion, Levels, Rule, Shape, Summary, Tree, TreeBuilder};

/// A criterion's code is its place here, so a new one goes at the end.
const CRITERIA: [Criterion; 6] = [
    Criterion::Gini,
    Criterion::Entropy,
    Criterion::GainRatio,
    Criterion::SquaredError,
    Criterion::AbsoluteError,
    Criterion::Poisson,
];

/// A node starts with one integer. The low bits are one of the kinds below, and the rest are its *detail*: a split's
/// feature, a pure class leaf's channel, or any other leaf's number of rows.
const KIND_BITS: u32 = 3;
/// A threshold that sends missing values right.
const MISSING_RIGHT: u64 = 0;
/// A threshold that sends missing values left.
const MISSING_LEFT: u64 = 1;
/// A category split whose left levels fit in a mask of 64 bits.
const LEVEL_MASK: u64 = 2;
/// Any category split. Each left level is written as its step up from the one before.
const LEVEL_LIST: u64 = 3;
/// A pure leaf with the value 1 in one channel.
const CLASS_LEAF: u64 = 4;
/// A pure leaf with any value in channel 0.
const NUMBER_LEAF: u64 = 5;
/// Any leaf.
const MIXED_LEAF: u64 = 6;

pub(super) fn encode(tree: &Tree) -> Vec<u8> {
    let mut writer = ByteWriter::new(tree.n_nodes());
    writer.choice(&CRITERIA, tree.criterion());
    writer.number(tree.weight_unit());
    writer.flag(tree.keeps_split_stats());
    tree.replay(|rule, summary| match (rule, summary) {
        (Some(rule), _) => write_split(&mut writer, rule, summary),
        (None, Some(summary)) => write_leaf(&mut writer, summary),
        (None, None) => {}
    });
    writer.bytes
}

#[inline]
fn write_split(writer: &mut ByteWriter, rule: &Rule, summary: Option<&Summary>) {
    let detail = (rule.feature() as u64) << KIND_BITS;
    match rule {
        Rule::Threshold { threshold, missing_left, .. } => {
            writer.integer(detail | if *missing_left { MISSING_LEFT } else { MISSING_RIGHT });
            writer.number(*threshold);
        }
        Rule::Levels { left, .. } if left.last().is_none_or(|&highest| highest < u64::BITS) => {
            writer.integer(detail | LEVEL_MASK);
            writer.integer(left.iter().fold(0, |mask, level| mask | 1 << level));
        }
        Rule::Levels { left, .. } => {
            writer.integer(detail | LEVEL_LIST);
            writer.size(left.len());
            let mut previous = 0;
            for &level in left {
                writer.integer((level - previous).into());
                previous = level;
            }
        }
    }
    if let Some(summary) = summary {
        writer.number(summary.impurity);
        summary.values.iter().for_each(|&(_, value)| writer.number(value));
    }
}

#[inline]
fn write_leaf(writer: &mut ByteWriter, summary: &Summary) {
    let is_pure = summary.impurity.to_bits() == 0;
    match *summary.values.as_slice() {
        [(channel, 1.0)] if is_pure => {
            writer.integer(u64::from(channel) << KIND_BITS | CLASS_LEAF);
            writer.integer(summary.rows.into());
        }
        [(0, value)] if is_pure => {
            writer.integer(u64::from(summary.rows) << KIND_BITS | NUMBER_LEAF);
            writer.number(value);
        }
        _ => {
            writer.integer(u64::from(summary.rows) << KIND_BITS | MIXED_LEAF);
            writer.number(summary.impurity);
            writer.list(&summary.values, |writer, (channel, value)| {
                writer.integer(channel.into());
                writer.number(value);
            });
        }
    }
    writer.number(summary.weight);
}

/// Reads trees in turn, and keeps its buffers from one to the next while their shape stays the same.
#[derive(Default)]
pub(super) struct TreeDecoder {
    shape: Option<Arc<Shape>>,
    /// The number of channels in that shape.
    channels: usize,
    /// A builder of that shape for each of the [`CRITERIA`].
    builders: Vec<TreeBuilder>,
}

impl TreeDecoder {
    /// The tree in these bytes, which need not be trusted: the builder checks all that prediction relies on.
    pub fn decode(&mut self, bytes: &[u8], shape: &Arc<Shape>) -> Result<Tree> {
        self.prepare_for(shape);
        let mut reader = ByteReader::new(bytes);
        let builder = self.builders.get_mut(reader.integer::<usize>()?).ok_or_else(unknown_code)?;
        let weight_unit = read_weight(&mut reader)?;
        let keeps_split_stats = reader.flag()?;

        builder.clear();
        let mut summary = Summary::default();
        let mut subtrees_to_read = 1usize;
        while subtrees_to_read > 0 {
            let start: u64 = reader.integer()?;
            let kind = start & ((1 << KIND_BITS) - 1);
            let detail = start >> KIND_BITS;
            summary.values.clear();
            if kind < CLASS_LEAF {
                let rule = read_rule(&mut reader, kind, narrow(detail)?)?;
                if keeps_split_stats {
                    summary.impurity = reader.number()?;
                    for channel in 0..self.channels as u32 {
                        summary.values.push((channel, reader.number()?));
                    }
                }
                builder.split(&rule, keeps_split_stats.then_some(&summary));
                subtrees_to_read += 1;
            } else {
                read_leaf(&mut reader, kind, narrow(detail)?, &mut summary)?;
                builder.leaf(&summary);
                subtrees_to_read -= 1;
            }
        }
        reader.finish()?;
        builder.finish(weight_unit).map_err(as_damage)
    }

    fn prepare_for(&mut self, shape: &Arc<Shape>) {
        if !self.shape.as_ref().is_some_and(|current| Arc::ptr_eq(current, shape)) {
            self.shape = Some(Arc::clone(shape));
            self.channels = shape.outputs.channels();
            self.builders = CRITERIA.map(|criterion| TreeBuilder::new(Arc::clone(shape), criterion)).into();
        }
    }
}

#[inline]
fn read_rule(reader: &mut ByteReader, kind: u64, feature: usize) -> Result<Rule> {
    Ok(match kind {
        LEVEL_MASK => {
            let mut mask: u64 = reader.integer()?;
            let mut left = Levels::with_capacity(mask.count_ones() as usize);
            while mask != 0 {
                left.push(mask.trailing_zeros());
                mask &= mask - 1;
            }
            Rule::Levels { feature, left }
        }
        LEVEL_LIST => {
            let mut level = 0u32;
            let left = reader.list(|reader| {
                let step: u32 = reader.integer()?;
                level = narrow(u64::from(level) + u64::from(step))?;
                Ok(level)
            })?;
            Rule::Levels { feature, left }
        }
        _ => Rule::Threshold { feature, threshold: reader.number()?, missing_left: kind == MISSING_LEFT },
    })
}

#[inline]
fn read_leaf(reader: &mut ByteReader, kind: u64, detail: u32, summary: &mut Summary) -> Result<()> {
    summary.impurity = 0.0;
    match kind {
        CLASS_LEAF => {
            summary.rows = reader.integer()?;
            summary.values.push((detail, 1.0));
        }
        NUMBER_LEAF => {
            summary.rows = detail;
            summary.values.push((0, reader.number()?));
        }
        MIXED_LEAF => {
            summary.rows = detail;
            summary.impurity = reader.number()?;
            for _ in 0..reader.integer::<usize>()? {
                summary.values.push((reader.integer()?, reader.number()?));
            }
        }
        _ => return Err(unknown_code()),
    }
    summary.weight = read_weight(reader)?;
    Ok(())
}

#[inline]
fn read_weight(reader: &mut ByteReader) -> Result<f64> {
    let weight = reader.number()?;
    intact(weight > 0.0 && weight.is_finite(), "a weight is not a positive number")?;
    Ok(weight)
}
