//! A forest as bytes: its shape, where each tree's rows came from, and the trees.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::envelope::{Envelope, Sink, gather};
use super::tree::{self, Decoder};
use super::wire::{Reader, Writer, intact, unknown_code};
use crate::data::Outputs;
use crate::forest::{BaggedTree, Bagging, ClassSampling, Forest, Origin, SampleSize, Sampling};
use crate::support::error::Result;
use crate::support::parallel::Control;
use crate::tree::{MAX_FEATURES, Shape};

const ENVELOPE: Envelope = Envelope { signature: b"\x89QWFOR\r\n", version: 1 };
/// Trees are encoded once to learn their lengths. Up to this many bytes are kept, and the rest are encoded again
/// as they are written: more would save time on large forests, and take more memory.
const MAX_KEPT_BYTES: usize = 32 << 20;

/// A forest whose length is known, ready to be written a few trees at a time.
pub(crate) struct EncodedForest<'a> {
    forest: &'a Forest,
    /// All that comes before the trees.
    head: Vec<u8>,
    /// Each tree's length, and perhaps its bytes.
    trees: Vec<(usize, Option<Vec<u8>>)>,
}

impl<'a> EncodedForest<'a> {
    pub fn new(forest: &'a Forest, control: Control) -> Result<Self> {
        let encoded_bytes = AtomicUsize::new(0);
        let trees = control.map(forest.ensemble().members(), |member| {
            let bytes = tree::encode(&member.tree);
            let is_kept =
                encoded_bytes.fetch_add(bytes.capacity(), Relaxed) + bytes.capacity() <= MAX_KEPT_BYTES;
            Ok((bytes.len(), is_kept.then_some(bytes)))
        })?;
        let mut writer = Writer::new(1024);
        let mut latest = None;
        write_shape(&mut writer, forest.shape());
        writer.size(trees.len());
        for (origin, &(len, _)) in forest.origins().iter().zip(&trees) {
            writer.size(len);
            writer.optional(origin.as_ref(), |writer, Origin { seed, bagging }| {
                let is_known = latest.is_some_and(|latest| Arc::ptr_eq(latest, bagging) || latest == bagging);
                writer.integer((*seed).into());
                writer.optional((!is_known).then_some(&**bagging), write_bagging);
                latest = Some(bagging);
            });
        }
        Ok(Self { forest, head: writer.bytes, trees })
    }

    /// The number of bytes that [`write`](Self::write) gives.
    pub fn size(&self) -> usize {
        Envelope::SIZE + self.head.len() + self.trees.iter().map(|tree| tree.0).sum::<usize>()
    }

    /// Gives `sink` the bytes, on the calling thread.
    pub fn write(&self, sink: Sink, control: Control) -> Result<()> {
        ENVELOPE.write(sink, |sink| {
            sink(&self.head)?;
            for trees in self.forest.ensemble().batches(4 * control.threads()) {
                let unkept: Vec<_> = trees.clone().filter(|&index| self.trees[index].1.is_none()).collect();
                let mut fresh =
                    control.map(unkept, |index| Ok(tree::encode(self.forest.tree(index))))?.into_iter();
                for (_, kept) in &self.trees[trees] {
                    match kept {
                        Some(bytes) => sink(bytes)?,
                        None => sink(&fresh.next().unwrap_or_default())?,
                    }
                }
            }
            Ok(())
        })
    }
}

impl Forest {
    /// The forest in a versioned, checksummed encoding that is the same on every platform.
    pub fn to_bytes(&self, control: Control) -> Result<Vec<u8>> {
        let encoded = EncodedForest::new(self, control)?;
        gather(encoded.size(), |sink| encoded.write(sink, control))
    }

    /// The forest that [`to_bytes`](Self::to_bytes) encoded. The bytes need not be trusted.
    pub fn from_bytes(bytes: &[u8], control: Control) -> Result<Self> {
        let (mut reader, mut latest) = (ENVELOPE.open(bytes)?, None);
        let shape = read_shape(&mut reader)?;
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
            || Decoder::new(&shape),
            |decoder, (bytes, origin)| Ok(BaggedTree { tree: Arc::new(decoder.decode(bytes)?), origin }),
        )?)
    }
}

fn write_shape(writer: &mut Writer, shape: &Shape) {
    writer.size(shape.n_features);
    writer.flag(shape.has_classes());
    match &shape.outputs {
        Outputs::Numbers(count) => writer.size(*count),
        Outputs::Classes(classes) => writer.integers(classes),
    }
}

fn read_shape(reader: &mut Reader) -> Result<Arc<Shape>> {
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
    let is_possible = |count| (1..=MAX_FEATURES).contains(&count);
    intact(
        is_possible(n_features) && channels.is_some_and(is_possible),
        "it has an impossible number of features, outputs or classes",
    )?;
    Ok(Arc::new(Shape::of_targets(n_features, outputs)))
}

fn write_bagging(writer: &mut Writer, bagging: &Bagging) {
    writer.size(bagging.n_rows);
    writer.optional(bagging.weights.as_deref(), |writer, weights| writer.list(weights, Writer::number));
    writer.optional(bagging.labels.as_deref(), Writer::integers);
    writer.optional(bagging.sampling.as_ref(), write_sampling);
}

/// [`Sampler::new`](crate::forest::Sampler::new) checks a plan whenever rows are drawn by it. Doing so here would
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
