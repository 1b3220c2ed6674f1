//! What surrounds every encoding: a signature, the version and a checksum.

use super::wire::{Reader, intact};
use crate::Result;
use crate::error::ensure;

/// The version of the model file that this crate writes and reads.
pub const FORMAT_VERSION: u32 = 1;

/// Eight bytes that say what follows. The first and the last two reveal a transfer as text.
pub(super) type Signature = [u8; 8];

/// Puts the parts, one after another, in an envelope.
pub(super) fn seal(signature: &Signature, parts: &[&[u8]]) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(16 + parts.iter().map(|part| part.len()).sum::<usize>());
    bytes.extend(signature);
    bytes.extend(FORMAT_VERSION.to_le_bytes());
    parts.iter().for_each(|part| bytes.extend_from_slice(part));
    bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
    bytes
}

/// Checks an envelope, and gives a reader of what it holds.
pub(super) fn open<'a>(signature: &Signature, bytes: &'a [u8]) -> Result<Reader<'a>> {
    ensure!(bytes.starts_with(signature), "this is not a quickwood model file");
    let (checked, checksum) = bytes.split_at(bytes.len() - 4);
    let mut reader = Reader::new(checked);
    reader.take(signature.len())?;
    // The version comes before the checksum, which a later version is free to change.
    let version = u32::from_le_bytes(reader.array()?);
    ensure!(
        version <= FORMAT_VERSION,
        "the model has format version {version}, and this quickwood ({}) reads up to version \
         {FORMAT_VERSION}: upgrade quickwood",
        env!("CARGO_PKG_VERSION")
    );
    intact(crc32fast::hash(checked).to_le_bytes() == checksum, "its checksum does not match")?;
    intact(version == FORMAT_VERSION, "its version is 0")?;
    Ok(reader)
}
