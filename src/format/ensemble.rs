//! An ensemble as bytes: a header, and then each tree. A forest also has its trees' origins in the header.
//!
//! The header gives the size of every tree, so that trees can be decoded in parallel.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::envelope::{Envelope, Sink, gather};
use super::format_1;
use super::origins::{OriginDecoder, write_origins};
use super::tree::{self, TreeDecoder};
use super::wire::{ByteReader, ByteWriter, as_damage, intact};
use crate::data::Outputs;
use crate::ensemble::{Ensemble, Head, Link, Member, Voting};
use crate::forest::{BaggedTree, Forest, Origin};
use crate::support::error::{Error, Result, ensure};
use crate::support::memory::{CollectFallibly, GrowFallibly};
use crate::support::parallel::Control;
use crate::tree::{LeafKind, MAX_FEATURES, Shape};

const ENVELOPE: Envelope = Envelope { signature: b"\x89QWFOR\r\n", version: 2 };

/// The code of each of these is its place in its list.
const LEAF_KINDS: [LeafKind; 3] = [LeafKind::Shares, LeafKind::Means, LeafKind::Scores];
const VOTINGS: [Voting; 2] = [Voting::Soft, Voting::Hard];
const LINKS: [Link; 3] = [Link::Identity, Link::Exp, Link::Softmax];

/// Every tree is encoded once to learn its size. Up to this many of those bytes are kept, and the other trees are
/// encoded again as they are written. Keeping more would save time on large forests, but take more memory.
const MAX_KEPT_BYTES: usize = 32 << 20;
/// Trees that were not kept are encoded this many at a time for each thread. More would even out the threads' work,
/// but hold more bytes at once.
const TREES_PER_THREAD: usize = 4;

impl Ensemble {
    /// The ensemble in a versioned, checksummed encoding that is the same on every platform.
    pub fn to_bytes(&self, control: Control) -> Result<Vec<u8>> {
        EncodedEnsemble::new(self, None, control)?.to_bytes(control)
    }

    /// The ensemble that [`to_bytes`](Self::to_bytes) or [`Forest::to_bytes`] encoded. The bytes need not be trusted.
    pub fn from_bytes(bytes: &[u8], control: Control) -> Result<Self> {
        Ok(DecodedEnsemble::from_bytes(bytes, control)?.ensemble)
    }
}

impl Forest {
    /// The forest in a versioned, checksummed encoding that is the same on every platform.
    ///
    /// This holds the trees alone. [`SavedModel`](super::SavedModel) writes a whole model file, which Python can load.
    pub fn to_bytes(&self, control: Control) -> Result<Vec<u8>> {
        EncodedEnsemble::new(self.ensemble(), Some(self.origins()), control)?.to_bytes(control)
    }

    /// The forest that [`to_bytes`](Self::to_bytes) encoded. The bytes need not be trusted.
    pub fn from_bytes(bytes: &[u8], control: Control) -> Result<Self> {
        DecodedEnsemble::from_bytes(bytes, control)?.into_forest()
    }
}

/// An ensemble whose size is known, and which is ready to be written a few trees at a time.
pub(crate) struct EncodedEnsemble {
    ensemble: Ensemble,
    header: Vec<u8>,
    trees: Vec<EncodedTree>,
}

struct EncodedTree {
    size: usize,
    /// The tree's bytes, if they fitted within [`MAX_KEPT_BYTES`].
    kept: Option<Vec<u8>>,
}

impl EncodedEnsemble {
    /// Measures an ensemble. A forest also gives `origins`, one for each tree.
    pub fn new(ensemble: &Ensemble, origins: Option<&[Option<Origin>]>, control: Control) -> Result<Self> {
        debug_assert!(origins.is_none_or(|origins| origins.len() == ensemble.n_trees()));
        let allocated = AtomicUsize::new(0);
        let trees = control.map(ensemble.members(), |member| {
            let bytes = tree::encode(&member.tree);
            let allocated_so_far = allocated.fetch_add(bytes.capacity(), Relaxed) + bytes.capacity();
            Ok(EncodedTree { size: bytes.len(), kept: (allocated_so_far <= MAX_KEPT_BYTES).then_some(bytes) })
        })?;

        let mut writer = ByteWriter::new(1024);
        write_shape(&mut writer, ensemble.shape());
        write_head(&mut writer, ensemble.head());
        writer.size(trees.len());
        trees.iter().for_each(|tree| writer.size(tree.size));
        write_placements(&mut writer, ensemble);
        writer.optional(origins, write_origins);
        Ok(Self { ensemble: ensemble.clone(), header: writer.bytes, trees })
    }

    /// The number of bytes that [`write`](Self::write) gives.
    pub fn size(&self) -> usize {
        Envelope::SIZE + self.header.len() + self.trees.iter().map(|tree| tree.size).sum::<usize>()
    }

    /// Gives `sink` the bytes, on the calling thread.
    pub fn write(&self, sink: Sink, control: Control) -> Result<()> {
        ENVELOPE.write(sink, |sink| {
            sink(&self.header)?;
            for batch in self.ensemble.batches(TREES_PER_THREAD * control.threads()) {
                let unkept: Vec<_> =
                    batch.clone().filter(|&index| self.trees[index].kept.is_none()).collect();
                let encoded = control.map(unkept, |index| Ok(tree::encode(self.ensemble.tree(index))))?;
                let mut encoded = encoded.iter();
                for tree in &self.trees[batch] {
                    let bytes = tree.kept.as_ref().or_else(|| encoded.next());
                    sink(bytes.expect("each tree was either kept or encoded again"))?;
                }
            }
            Ok(())
        })
    }

    fn to_bytes(&self, control: Control) -> Result<Vec<u8>> {
        gather(self.size(), |sink| self.write(sink, control))
    }
}

/// All that comes before the trees.
pub(super) struct Header {
    pub shape: Arc<Shape>,
    pub head: Head,
    /// The number of bytes in each tree.
    pub sizes: Vec<usize>,
    /// One for each tree, or `None` if every tree has the ensemble's shape.
    pub placements: Option<Vec<Placement>>,
    /// One for each tree, or `None` if the ensemble is not a forest.
    pub origins: Option<Vec<Option<Origin>>>,
}

/// Which of the ensemble's channels a tree predicts.
pub(super) struct Placement {
    first_channel: usize,
    shape: Arc<Shape>,
}

/// An ensemble that was read, with its trees' origins if it was written as a forest.
pub(crate) struct DecodedEnsemble {
    pub ensemble: Ensemble,
    pub origins: Option<Vec<Option<Origin>>>,
}

impl DecodedEnsemble {
    /// Reads any version of the encoding. The bytes need not be trusted.
    pub fn from_bytes(bytes: &[u8], control: Control) -> Result<Self> {
        let (version, mut reader) = ENVELOPE.open(bytes)?;
        let header = match version {
            1 => format_1::read_forest_header(&mut reader)?,
            _ => read_header(&mut reader)?,
        };
        let mut trees = Vec::new();
        for &size in &header.sizes {
            trees.push_fallibly(reader.take(size)?);
        }
        reader.finish()?;

        let whole = Placement { first_channel: 0, shape: Arc::clone(&header.shape) };
        let members = control.map_with(0..trees.len(), TreeDecoder::default, |decoder, index| {
            let placement = header.placements.as_ref().map_or(&whole, |placements| &placements[index]);
            let tree = decoder.decode(trees[index], &placement.shape)?;
            Ok(Member { tree: Arc::new(tree), first_channel: placement.first_channel })
        })?;
        let ensemble = Ensemble::new(header.shape, members, header.head).map_err(as_damage)?;
        Ok(Self { ensemble, origins: header.origins })
    }

    /// The forest of these trees. A forest does not keep its voting, so read that from the head first.
    pub fn into_forest(self) -> Result<Forest> {
        let Some(origins) = self.origins.filter(|_| is_mean(&self.ensemble)) else {
            return Err(Error::File(
                "these trees were not saved as a forest: load them as an Ensemble".into(),
            ));
        };
        let pairs = self.ensemble.members().iter().zip(origins);
        let trees = pairs.map(|(member, origin)| BaggedTree { tree: Arc::clone(&member.tree), origin });
        Forest::new(trees.collect_fallibly())
    }
}

/// Fails if a split names a level that its column lacks. `counts` has the number of levels of each column that has any.
pub(crate) fn check_levels(
    ensemble: &Ensemble,
    counts: &BTreeMap<usize, usize>,
    control: Control,
) -> Result<()> {
    let trees = ensemble.members().iter().map(|member| &member.tree).filter(|tree| tree.has_category_splits);
    control.map(trees, |tree| {
        for (index, node) in tree.nodes.iter().enumerate() {
            if let (Some(levels_needed), Some(feature)) = (node.level_end(&tree.sets), tree.feature(index)) {
                let has_levels = counts.get(&feature).is_some_and(|&count| levels_needed <= count);
                ensure!(
                    has_levels,
                    Model,
                    "a split names a level that its column lacks, in column {feature}"
                );
            }
        }
        Ok(())
    })?;
    Ok(())
}

fn read_header(reader: &mut ByteReader) -> Result<Header> {
    let shape = read_shape(reader)?;
    let head = read_head(reader)?;
    let sizes = reader.list(ByteReader::integer)?;
    let placements = reader.optional(|reader| read_placements(reader, &shape, sizes.len()))?;
    let origins = reader.optional(|reader| {
        let mut decoder = OriginDecoder::default();
        reader.items(sizes.len(), |reader| decoder.next(reader))
    })?;
    Ok(Header { shape, head, sizes, placements, origins })
}

fn write_shape(writer: &mut ByteWriter, shape: &Shape) {
    writer.size(shape.n_features);
    writer.flag(shape.has_classes());
    match &shape.outputs {
        Outputs::Numbers(count) => writer.size(*count),
        Outputs::Classes(classes) => writer.integers(classes),
    }
    writer.choice(&LEAF_KINDS, shape.leaf_kind);
}

fn read_shape(reader: &mut ByteReader) -> Result<Arc<Shape>> {
    let shape = read_features_and_outputs(reader)?;
    Ok(Arc::new(Shape { leaf_kind: reader.choice(&LEAF_KINDS)?, ..shape }))
}

/// Reads a shape up to its kind of leaf, and gives it the kind that a CART tree would have.
pub(super) fn read_features_and_outputs(reader: &mut ByteReader) -> Result<Shape> {
    let n_features = reader.integer()?;
    let has_classes = reader.flag()?;
    let outputs = match has_classes {
        false => Outputs::Numbers(reader.integer()?),
        true => Outputs::Classes(reader.list(ByteReader::integer)?),
    };
    // `Outputs::channels` would overflow on some of these counts.
    let channels = match &outputs {
        Outputs::Numbers(count) => *count,
        Outputs::Classes(classes) if classes.contains(&0) => 0,
        Outputs::Classes(classes) => {
            classes.iter().fold(0usize, |sum, &count| sum.saturating_add(count as usize))
        }
    };
    let is_possible = |count| (1..=MAX_FEATURES).contains(&count);
    intact(
        is_possible(n_features) && is_possible(channels),
        "it has an impossible number of features, outputs or classes",
    )?;
    Ok(Shape::of_targets(n_features, outputs))
}

fn write_head(writer: &mut ByteWriter, head: &Head) {
    writer.choice(&VOTINGS, head.voting);
    writer.list(&head.bias, ByteWriter::number);
    writer.number(head.divisor);
    writer.choice(&LINKS, head.link);
}

fn read_head(reader: &mut ByteReader) -> Result<Head> {
    Ok(Head {
        voting: reader.choice(&VOTINGS)?,
        bias: reader.list(ByteReader::number)?,
        divisor: reader.number()?,
        link: reader.choice(&LINKS)?,
    })
}

/// Whether an ensemble is the plain mean, or the vote, of trees that all have its shape.
pub(super) fn is_mean(ensemble: &Ensemble) -> bool {
    let head = ensemble.head();
    *head == Head { voting: head.voting, ..Head::mean_of(ensemble.n_trees()) }
        && ensemble.members().iter().all(|member| is_whole(member, ensemble))
}

/// Whether a tree predicts all of the ensemble's channels.
fn is_whole(member: &Member, ensemble: &Ensemble) -> bool {
    member.first_channel == 0 && **member.tree.shape() == *ensemble.shape()
}

/// Writes each tree's first channel, and its shape where that differs from the one before. For the first tree, the
/// one before is the ensemble's. A forest needs neither, and pays one byte for them.
fn write_placements(writer: &mut ByteWriter, ensemble: &Ensemble) {
    let are_needed = !ensemble.members().iter().all(|member| is_whole(member, ensemble));
    writer.optional(are_needed.then_some(ensemble.members()), |writer, members| {
        let mut previous = ensemble.shape();
        for member in members {
            let shape: &Shape = member.tree.shape();
            writer.size(member.first_channel);
            writer.optional((shape != previous).then_some(shape), write_shape);
            previous = shape;
        }
    });
}

fn read_placements(
    reader: &mut ByteReader,
    ensemble_shape: &Arc<Shape>,
    n_trees: usize,
) -> Result<Vec<Placement>> {
    let mut shape = Arc::clone(ensemble_shape);
    reader.items(n_trees, |reader| {
        let first_channel = reader.integer()?;
        if let Some(own) = reader.optional(read_shape)? {
            shape = own;
        }
        Ok(Placement { first_channel, shape: Arc::clone(&shape) })
    })
}
