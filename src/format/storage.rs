//! Reads and writes model files on disk. A write is all or nothing.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::support::error::{Error, Result, ensure};

/// The error for a failed read or write of `what`.
pub(super) fn io_error(action: &str, what: impl std::fmt::Display, error: &io::Error) -> Error {
    Error::File(format!("cannot {action} {what}: {error}"))
}

pub(super) fn read(path: &Path) -> Result<Vec<u8>> {
    fs::read(path).map_err(|error| io_error("read", path.display(), &error))
}

/// Fills a new file with `write`, and then renames it to `path`. So whatever fails, and whenever, the path holds either
/// what it held before or the whole new file.
pub(super) fn replace(path: &Path, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    let failed = |error: io::Error| io_error("write", path.display(), &error);
    // A link is followed, so that it goes on pointing at the model.
    let target = fs::canonicalize(path).unwrap_or_else(|_| path.into());
    let earlier = fs::metadata(&target).ok();
    if let Some(earlier) = &earlier {
        ensure!(earlier.is_file(), File, "cannot write {}: it is a folder or a device", path.display());
        ensure!(!earlier.permissions().readonly(), File, "cannot write {}: it is read-only", path.display());
    }

    let draft = target.with_file_name(draft_name());
    let file = File::create_new(&draft).map_err(failed)?;
    let finish = || {
        if let Some(earlier) = earlier {
            file.set_permissions(earlier.permissions()).map_err(failed)?;
        }
        let mut buffered = BufWriter::new(file);
        write(&mut buffered)?;
        let file = buffered.into_inner().map_err(|error| failed(error.into_error()))?;
        file.sync_all().map_err(failed)?;
        // Windows cannot rename a file that is open.
        drop(file);
        fs::rename(&draft, &target).map_err(failed)
    };
    // If the draft cannot be removed either, the first error is the one to report.
    finish().inspect_err(|_| drop(fs::remove_file(&draft)))
}

/// A name that no other thread or process is using, and that no crashed one has left behind.
fn draft_name() -> String {
    static DRAFTS: AtomicU64 = AtomicU64::new(0);
    let nanoseconds = std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
    format!(".quickwood-{}-{}-{nanoseconds}.tmp", std::process::id(), DRAFTS.fetch_add(1, Relaxed))
}
