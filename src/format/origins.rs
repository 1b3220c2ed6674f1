//! Where each tree of a forest got its rows, as bytes: the tree's seed, and the plan by which rows were drawn.
//!
//! A plan may hold a weight for every training row, and the trees of one fit share it. So a plan is written only
//! where it differs from the one before.

use std::sync::Arc;

use super::wire::{ByteReader, ByteWriter, damaged, unknown_code};
use crate::forest::{Bagging, ClassSampling, Origin, SampleSize, Sampling};
use crate::support::error::Result;

/// Writes the origins of the trees in turn.
pub(super) fn write_origins(writer: &mut ByteWriter, origins: &[Option<Origin>]) {
    let mut previous: Option<&Arc<Bagging>> = None;
    for origin in origins {
        writer.optional(origin.as_ref(), |writer, Origin { seed, bagging }| {
            let is_repeated =
                previous.is_some_and(|previous| Arc::ptr_eq(previous, bagging) || previous == bagging);
            writer.integer((*seed).into());
            writer.optional((!is_repeated).then_some(&**bagging), write_bagging);
            previous = Some(bagging);
        });
    }
}

/// Reads the origins of the trees in turn.
#[derive(Default)]
pub(super) struct OriginDecoder {
    previous: Option<Arc<Bagging>>,
}

impl OriginDecoder {
    /// The next tree's origin, if it is known.
    pub fn next(&mut self, reader: &mut ByteReader) -> Result<Option<Origin>> {
        reader.optional(|reader| {
            let seed = reader.integer()?;
            if let Some(bagging) = reader.optional(read_bagging)? {
                self.previous = Some(Arc::new(bagging));
            }
            let bagging = self.previous.clone().ok_or_else(|| damaged("a tree has no plan for its rows"))?;
            Ok(Origin { seed, bagging })
        })
    }
}

fn write_bagging(writer: &mut ByteWriter, bagging: &Bagging) {
    writer.size(bagging.n_rows);
    writer.optional(bagging.weights.as_deref(), |writer, weights| writer.list(weights, ByteWriter::number));
    writer.optional(bagging.labels.as_deref(), ByteWriter::integers);
    writer.optional(bagging.sampling.as_ref(), write_sampling);
}

/// The plan is not checked here, since that would take memory in proportion to a declared number of rows.
/// `Sampler::new` checks it whenever rows are drawn by it.
fn read_bagging(reader: &mut ByteReader) -> Result<Bagging> {
    Ok(Bagging {
        n_rows: reader.integer()?,
        weights: reader.optional(|reader| reader.list(ByteReader::number))?,
        labels: reader.optional(|reader| reader.list(ByteReader::integer))?,
        sampling: reader.optional(read_sampling)?,
    })
}

fn write_sampling(writer: &mut ByteWriter, sampling: &Sampling) {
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
            writer.list(rows, ByteWriter::size);
        }
    }
    writer.optional(sampling.groups.as_deref(), ByteWriter::integers);
    writer.flag(sampling.balance_bags);
}

fn read_sampling(reader: &mut ByteReader) -> Result<Sampling> {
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
            4 => Some(ClassSampling::Rows(reader.list(ByteReader::integer)?)),
            _ => return Err(unknown_code()),
        },
        groups: reader.optional(|reader| reader.list(ByteReader::integer))?,
        balance_bags: reader.flag()?,
    })
}
