//! One tree as bytes: its nodes, depth first.

use std::sync::Arc;

use super::wire::{Reader, Writer, damaged, intact, narrow, unknown_code};
use crate::support::error::Result;
use crate::tree::{Criterion, Levels, Rule, Shape, Summary, Tree, TreeBuilder};

/// A criterion's code is its place here.
pub(super) const CRITERIA: [Criterion; 6] = [
    Criterion::Gini,
    Criterion::Entropy,
    Criterion::GainRatio,
    Criterion::SquaredError,
    Criterion::AbsoluteError,
    Criterion::Poisson,
];

/// A node opens with one integer: its kind in the low bits, under a feature, a class or a count.
const KIND_BITS: u32 = 3;
const GAPS_RIGHT: u64 = 0;
const GAPS_LEFT: u64 = 1;
const LEVEL_MASK: u64 = 2;
const LEVEL_LIST: u64 = 3;
const CLASS_LEAF: u64 = 4;
const NUMBER_LEAF: u64 = 5;
const MIXED_LEAF: u64 = 6;

pub(super) fn encode(tree: &Tree) -> Vec<u8> {
    let mut writer = Writer::new(tree.n_nodes());
    writer.size(CRITERIA.iter().take_while(|&&criterion| criterion != tree.criterion()).count());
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
fn write_split(writer: &mut Writer, rule: &Rule, summary: Option<&Summary>) {
    let feature = (rule.feature() as u64) << KIND_BITS;
    match rule {
        Rule::Threshold { threshold, missing_left, .. } => {
            writer.integer(feature | if *missing_left { GAPS_LEFT } else { GAPS_RIGHT });
            writer.number(*threshold);
        }
        Rule::Levels { left, .. } if left.last() < Some(&64) => {
            writer.integer(feature | LEVEL_MASK);
            writer.integer(left.iter().fold(0, |mask, level| mask | 1 << level));
        }
        Rule::Levels { left, .. } => {
            writer.integer(feature | LEVEL_LIST);
            writer.size(left.len());
            let mut previous = 0;
            left.iter()
                .for_each(|&level| writer.integer((level - std::mem::replace(&mut previous, level)).into()));
        }
    }
    if let Some(summary) = summary {
        writer.number(summary.impurity);
        summary.values.iter().for_each(|&(_, value)| writer.number(value));
    }
}

#[inline]
fn write_leaf(writer: &mut Writer, summary: &Summary) {
    match (summary.impurity.to_bits(), summary.values.as_slice()) {
        (0, &[(channel, 1.0)]) => {
            writer.integer(u64::from(channel) << KIND_BITS | CLASS_LEAF);
            writer.integer(summary.rows.into());
        }
        (0, &[(0, value)]) => {
            writer.integer(u64::from(summary.rows) << KIND_BITS | NUMBER_LEAF);
            writer.number(value);
        }
        (_, values) => {
            writer.integer(u64::from(summary.rows) << KIND_BITS | MIXED_LEAF);
            writer.number(summary.impurity);
            writer.list(values, |writer, (channel, value)| {
                writer.integer(channel.into());
                writer.number(value);
            });
        }
    }
    writer.number(summary.weight);
}

/// Reads trees in turn, keeping its buffers from one to the next.
pub(super) struct Decoder {
    /// A builder for each of the [`CRITERIA`].
    builders: Vec<TreeBuilder>,
    channels: usize,
}

impl Decoder {
    pub fn new(shape: &Arc<Shape>) -> Self {
        let builders =
            CRITERIA.iter().map(|&criterion| TreeBuilder::new(Arc::clone(shape), criterion)).collect();
        Self { builders, channels: shape.outputs.channels() }
    }

    pub fn decode(&mut self, bytes: &[u8]) -> Result<Tree> {
        let (mut reader, mut summary) = (Reader::new(bytes), Summary::default());
        let builder = self.builders.get_mut(reader.integer::<usize>()?).ok_or_else(unknown_code)?;
        let (weight_unit, keeps_split_stats) = (read_weight(&mut reader)?, reader.flag()?);
        builder.clear();
        let mut lacking = 1usize;
        while lacking > 0 {
            let head: u64 = reader.integer()?;
            let (kind, detail) = (head & ((1 << KIND_BITS) - 1), head >> KIND_BITS);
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
                lacking += 1;
            } else {
                read_leaf(&mut reader, kind, narrow(detail)?, &mut summary)?;
                builder.leaf(&summary);
                lacking -= 1;
            }
        }
        reader.finish()?;
        builder.finish(weight_unit).map_err(|error| damaged(&error.to_string()))
    }
}

#[inline]
fn read_rule(reader: &mut Reader, kind: u64, feature: usize) -> Result<Rule> {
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
                level = narrow(u64::from(level) + u64::from(reader.integer::<u32>()?))?;
                Ok(level)
            })?;
            Rule::Levels { feature, left }
        }
        _ => Rule::Threshold { feature, threshold: reader.number()?, missing_left: kind == GAPS_LEFT },
    })
}

#[inline]
fn read_leaf(reader: &mut Reader, kind: u64, detail: u32, summary: &mut Summary) -> Result<()> {
    (summary.rows, summary.impurity) = (detail, 0.0);
    match kind {
        CLASS_LEAF => {
            summary.rows = reader.integer()?;
            summary.values.push((detail, 1.0));
        }
        NUMBER_LEAF => summary.values.push((0, reader.number()?)),
        MIXED_LEAF => {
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
fn read_weight(reader: &mut Reader) -> Result<f64> {
    let weight = reader.number()?;
    intact(weight > 0.0 && weight.is_finite(), "a weight is not a positive number")?;
    Ok(weight)
}
