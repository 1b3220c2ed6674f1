//! The outside of a model file: sections of bytes, of which the first describes the rest in JSON.

use super::envelope::{Signature, open};
use super::wire::Reader;
use crate::Result;

const SIGNATURE: &Signature = b"\x89QWMOD\r\n";

/// The file that holds these sections. Only the Python package writes descriptions.
#[cfg(feature = "python")]
pub(crate) fn pack(sections: &[&[u8]]) -> Vec<u8> {
    let mut writer = super::wire::Writer::new(sections.len());
    writer.list(sections, |writer, section| writer.size(section.len()));
    super::envelope::seal(SIGNATURE, &[&[writer.bytes.as_slice()], sections].concat())
}

/// The sections of a file.
pub(crate) fn unpack(bytes: &[u8]) -> Result<Vec<&[u8]>> {
    let mut reader = open(SIGNATURE, bytes)?;
    let lengths = reader.list(Reader::integer)?;
    let sections = lengths.into_iter().map(|len| reader.take(len)).collect::<Result<_>>()?;
    reader.finish().map(|()| sections)
}
