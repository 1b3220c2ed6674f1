//! A forest as bytes: its shape, where each tree's rows came from, and the trees.

use std::sync::Arc;

use super::envelope::{Signature, open, seal};
use super::tree::{self, CRITERIA, Decoder};
use super::wire::{Reader, Writer, intact, unknown_code};
use crate::{
    Bagging, ClassSampling, Control, Forest, MOST_FEATURES, Member, Origin, Outputs, Result, SampleSize,
    Sampling, Shape,
};

const SIGNATURE: &Signature = b"\x89QWFOR\r\n";

impl Forest {
    /// The forest in a versioned, checksummed encoding that is the same on every platform.
    pub fn to_bytes(&self, control: Control) -> Result<Vec<u8>> {
        let trees = control.map(self.members(), |member| Ok(tree::encode(&member.tree)))?;
        let (mut writer, mut latest) = (Writer::new(1024), None);
        write_shape(&mut writer, self.shape());
        writer.size(trees.len());
        for (member, tree) in self.members().iter().zip(&trees) {
            writer.size(tree.len());
            writer.optional(member.origin.as_ref(), |writer, Origin { seed, bagging }| {
                let is_known = latest.is_some_and(|latest| Arc::ptr_eq(latest, bagging) || latest == bagging);
                writer.integer((*seed).into());
                writer.optional((!is_known).then_some(&**bagging), write_bagging);
                latest = Some(bagging);
            });
        }
        let parts: Vec<_> = [&writer.bytes].into_iter().chain(&trees).map(Vec::as_slice).collect();
        Ok(seal(SIGNATURE, &parts))
    }

    /// The forest that [`to_bytes`](Self::to_bytes) encoded. The bytes need not be trusted.
    pub fn from_bytes(bytes: &[u8], control: Control) -> Result<Self> {
        let (mut reader, mut latest) = (open(SIGNATURE, bytes)?, None);
        let shapes = read_shapes(&mut reader)?;
        let mut read_origin = |reader: &mut Reader| {
            let seed = reader.integer()?;
            latest = reader.optional(read_bagging)?.map(Arc::new).or(latest.take());
            Ok(Origin { seed, bagging: latest.clone().ok_or_else(unknown_code)? })
        };
        let heads = reader.list(|reader| Ok((reader.integer()?, reader.optional(&mut read_origin)?)))?;
        let trees: Vec<_> =
            heads.into_iter().map(|(len, origin)| Ok((reader.take(len)?, origin))).collect::<Result<_>>()?;
        reader.finish()?;
        Self::new(control.map_with(
            trees,
            || Decoder::new(&shapes),
            |decoder, (bytes, origin)| Ok(Member { tree: Arc::new(decoder.decode(bytes)?), origin }),
        )?)
    }
}

fn write_shape(writer: &mut Writer, shape: &Shape) {
    writer.size(shape.n_features);
    writer.flag(shape.criterion.is_for_classes());
    match &shape.outputs {
        Outputs::Numbers(count) => writer.size(*count),
        Outputs::Classes(classes) => writer.integers(classes),
    }
}

/// The shape under each of the [`CRITERIA`], since a warm start can change the criterion between trees.
fn read_shapes(reader: &mut Reader) -> Result<[Arc<Shape>; CRITERIA.len()]> {
    let n_features = reader.integer()?;
    let outputs = match reader.flag()? {
        false => Outputs::Numbers(reader.integer()?),
        true => Outputs::Classes(reader.list(Reader::integer)?),
    };
    let channels = match &outputs {
        Outputs::Numbers(count) => Some(*count),
        Outputs::Classes(classes) => classes
            .iter()
            .try_fold(0usize, |sum, &count| sum.checked_add(count as usize).filter(|_| count > 0)),
    };
    let is_possible = |count| (1..=MOST_FEATURES).contains(&count);
    intact(
        is_possible(n_features) && channels.is_some_and(is_possible),
        "it has an impossible number of features, outputs or classes",
    )?;
    Ok(CRITERIA.map(|criterion| Arc::new(Shape { n_features, outputs: outputs.clone(), criterion })))
}

fn write_bagging(writer: &mut Writer, bagging: &Bagging) {
    writer.size(bagging.n_rows);
    writer.optional(bagging.weights.as_deref(), |writer, weights| writer.list(weights, Writer::number));
    writer.optional(bagging.labels.as_deref(), Writer::integers);
    writer.optional(bagging.sampling.as_ref(), write_sampling);
}

/// [`Sampler::new`](crate::Sampler::new) checks a plan whenever rows are drawn by it. Doing so here would
/// take memory in proportion to a declared number of rows.
fn read_bagging(reader: &mut Reader) -> Result<Bagging> {
    Ok(Bagging {
        n_rows: reader.integer()?,
        weights: reader.optional(|reader| reader.list(Reader::number))?,
        labels: reader.optional(|reader| reader.list(Reader::integer))?,
        sampling: reader.optional(read_sampling)?,
    })
}

fn write_sampling(writer: &mut Writer, sampling: &Sampling) {
    writer.flag(sampling.replace);
    match sampling.size {
        SampleSize::Usual => writer.integer(0),
        SampleSize::Rows(rows) => {
            writer.integer(1);
            writer.size(rows);
        }
        SampleSize::Share(share) => {
            writer.integer(2);
            writer.number(share);
        }
    }
    match &sampling.classes {
        None => writer.integer(0),
        Some(ClassSampling::Under) => writer.integer(1),
        Some(ClassSampling::Over) => writer.integer(2),
        Some(ClassSampling::Stratified) => writer.integer(3),
        Some(ClassSampling::Rows(rows)) => {
            writer.integer(4);
            writer.list(rows, Writer::size);
        }
    }
    writer.optional(sampling.groups.as_deref(), Writer::integers);
    writer.flag(sampling.balance_bags);
}

fn read_sampling(reader: &mut Reader) -> Result<Sampling> {
    Ok(Sampling {
        replace: reader.flag()?,
        size: match reader.integer::<u64>()? {
            0 => SampleSize::Usual,
            1 => SampleSize::Rows(reader.integer()?),
            2 => SampleSize::Share(reader.number()?),
            _ => return Err(unknown_code()),
        },
        classes: match reader.integer::<u64>()? {
            0 => None,
            1 => Some(ClassSampling::Under),
            2 => Some(ClassSampling::Over),
            3 => Some(ClassSampling::Stratified),
            4 => Some(ClassSampling::Rows(reader.list(Reader::integer)?)),
            _ => return Err(unknown_code()),
        },
        groups: reader.optional(|reader| reader.list(Reader::integer))?,
        balance_bags: reader.flag()?,
    })
}
