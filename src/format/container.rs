//! The outside of a model file: an envelope around numbered sections of bytes.

use super::ensemble::EncodedEnsemble;
use super::envelope::{Envelope, Sink};
use super::wire::{ByteReader, ByteWriter};
use crate::support::error::Result;
use crate::support::parallel::Control;

/// The version of the model file that this crate writes. It reads every earlier one too.
pub const FORMAT_VERSION: u32 = 2;

const ENVELOPE: Envelope = Envelope { signature: b"\x89QWMOD\r\n", version: FORMAT_VERSION };

/// A section that is to be written.
pub(crate) enum Section<'a> {
    Bytes(&'a [u8]),
    /// Trees, which are encoded as they are written.
    Ensemble(EncodedEnsemble),
}

impl Section<'_> {
    fn size(&self) -> usize {
        match self {
            Self::Bytes(bytes) => bytes.len(),
            Self::Ensemble(ensemble) => ensemble.size(),
        }
    }

    fn write(&self, sink: Sink, control: Control) -> Result<()> {
        match self {
            Self::Bytes(bytes) => sink(bytes),
            Self::Ensemble(ensemble) => ensemble.write(sink, control),
        }
    }
}

/// A file whose size is known, and which is ready to be written piece by piece.
pub(crate) struct EncodedFile<'a> {
    /// The list of the sections' sizes, with which the file's contents start.
    sizes: Vec<u8>,
    sections: Vec<Section<'a>>,
}

impl<'a> EncodedFile<'a> {
    pub fn new(sections: Vec<Section<'a>>) -> Self {
        let sizes: Vec<_> = sections.iter().map(Section::size).collect();
        let mut writer = ByteWriter::new(sizes.len());
        writer.list(&sizes, ByteWriter::size);
        Self { sizes: writer.bytes, sections }
    }

    /// The number of bytes that [`write`](Self::write) gives.
    pub fn size(&self) -> usize {
        Envelope::SIZE + self.sizes.len() + self.sections.iter().map(Section::size).sum::<usize>()
    }

    /// Gives `sink` the bytes, on the calling thread.
    pub fn write(&self, sink: Sink, control: Control) -> Result<()> {
        ENVELOPE.write(sink, |sink| {
            sink(&self.sizes)?;
            self.sections.iter().try_for_each(|section| section.write(sink, control))
        })
    }
}

/// A file whose signature, version and checksum have been checked.
pub(crate) struct OpenedFile<'a> {
    pub version: u32,
    pub sections: Vec<&'a [u8]>,
}

impl<'a> OpenedFile<'a> {
    pub fn from_bytes(bytes: &'a [u8]) -> Result<Self> {
        let (version, mut reader) = ENVELOPE.open(bytes)?;
        let sizes = reader.list(ByteReader::integer)?;
        let sections = sizes.into_iter().map(|size| reader.take(size)).collect::<Result<_>>()?;
        reader.finish()?;
        Ok(Self { version, sections })
    }
}
