//! What surrounds every encoding: a signature, a version and a checksum.

use super::wire::{ByteReader, intact};
use crate::support::error::{Result, ensure};
use crate::support::memory::with_capacity;

/// Takes bytes as they are made, so that a large encoding need never be in memory whole.
pub(crate) type Sink<'a> = &'a mut dyn FnMut(&[u8]) -> Result<()>;

/// One kind of encoding.
pub(super) struct Envelope {
    /// Eight bytes that say what follows. As in PNG, the first is not ASCII and the last two are a line ending, so
    /// that a file which was transferred as text no longer matches.
    pub signature: &'static [u8; 8],
    /// The version that is written. It and all earlier ones are read.
    pub version: u32,
}

impl Envelope {
    /// The bytes that an envelope adds to its contents: 8 of signature, 4 of version and 4 of checksum.
    pub const SIZE: usize = 16;

    /// Gives `sink` an envelope around whatever `contents` writes.
    pub fn write(&self, sink: Sink, contents: impl FnOnce(Sink) -> Result<()>) -> Result<()> {
        let mut hasher = crc32fast::Hasher::new();
        let mut checked = |bytes: &[u8]| {
            hasher.update(bytes);
            sink(bytes)
        };
        checked(self.signature)?;
        checked(&self.version.to_le_bytes())?;
        contents(&mut checked)?;
        sink(&hasher.finalize().to_le_bytes())
    }

    /// Checks an envelope, and gives its version and a reader of its contents.
    pub fn open<'a>(&self, bytes: &'a [u8]) -> Result<(u32, ByteReader<'a>)> {
        ensure!(bytes.starts_with(self.signature), File, "this is not a quickwood model file");
        let (checked, checksum) = bytes.split_at(bytes.len() - 4);
        let mut reader = ByteReader::new(checked);
        reader.take(self.signature.len())?;
        // The version comes before the checksum, which a later version is free to change.
        let version = u32::from_le_bytes(reader.array()?);
        ensure!(
            version <= self.version,
            File,
            "the model has format version {version}, and this quickwood ({}) reads up to version {}: \
             upgrade quickwood",
            env!("CARGO_PKG_VERSION"),
            self.version
        );
        intact(crc32fast::hash(checked).to_le_bytes() == checksum, "its checksum does not match")?;
        intact(version > 0, "its version is 0")?;
        Ok((version, reader))
    }
}

/// Collects all that `write` gives its sink, which is `size` bytes.
pub(super) fn gather(size: usize, write: impl FnOnce(Sink) -> Result<()>) -> Result<Vec<u8>> {
    let mut bytes = with_capacity(size);
    write(&mut |part| {
        bytes.extend_from_slice(part);
        Ok(())
    })?;
    Ok(bytes)
}
