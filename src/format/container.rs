//! The outside of a model file: sections of bytes, of which the first describes the rest in JSON.

use super::envelope::Envelope;
use super::wire::Reader;
use crate::support::error::Result;

/// The version of the model file that this crate writes. It reads every earlier one too.
pub const FORMAT_VERSION: u32 = 2;

const ENVELOPE: Envelope = Envelope { signature: b"\x89QWMOD\r\n", version: FORMAT_VERSION };

/// Gives `sink` the file of sections of these lengths, which `sections` writes one after another. Only the
/// Python package writes descriptions.
#[cfg(feature = "python")]
pub(crate) fn pack(
    lengths: &[usize],
    sections: impl FnOnce(super::Sink) -> Result<()>,
    sink: super::Sink,
) -> Result<()> {
    let mut writer = super::wire::Writer::new(lengths.len());
    writer.list(lengths, super::wire::Writer::size);
    ENVELOPE.write(sink, |sink| {
        sink(&writer.bytes)?;
        sections(sink)
    })
}

/// The sections of a file.
pub(crate) fn unpack(bytes: &[u8]) -> Result<Vec<&[u8]>> {
    let mut reader = ENVELOPE.open(bytes)?;
    let lengths = reader.list(Reader::integer)?;
    let sections = lengths.into_iter().map(|len| reader.take(len)).collect::<Result<_>>()?;
    reader.finish().map(|()| sections)
}
