//! What the file system says differently on Unix and elsewhere.

#[cfg(unix)]
use std::os::unix::fs::{DirBuilderExt as _, MetadataExt as _, fchown};
use std::{
    fs::{DirBuilder, File, Metadata},
    io,
    time::SystemTime,
};

/// What changes whenever a file's content does: its size, two times, and its inode.
pub(super) type Stamp = [u64; 4];

pub(super) fn nanoseconds(time: SystemTime) -> u64 {
    let since = time
        .duration_since(SystemTime::UNIX_EPOCH)
        .unwrap_or_default();
    since.as_nanos().try_into().unwrap_or(u64::MAX)
}

pub(super) fn stamp(meta: &Metadata) -> Stamp {
    let modified = meta.modified().map_or(u64::MAX, nanoseconds);
    #[cfg(unix)]
    let (changed, inode) = {
        let seconds = meta.ctime().saturating_mul(1_000_000_000);
        (
            seconds.saturating_add(meta.ctime_nsec()).unsigned_abs(),
            meta.ino(),
        )
    };
    // With no time that a writer cannot set, the file never counts as settled, and is always read.
    #[cfg(not(unix))]
    let (changed, inode) = (u64::MAX, 0);
    [meta.len(), modified, changed, inode]
}

pub(super) fn is_program(meta: &Metadata) -> bool {
    #[cfg(unix)]
    return meta.is_file() && meta.mode() & 0o111 != 0;
    #[cfg(not(unix))]
    meta.is_file()
}

pub(super) fn private_folders() -> DirBuilder {
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    builder.mode(0o700);
    builder.recursive(true);
    builder
}

/// Gives `file` the owner and permissions in `meta`.
pub(crate) fn copy_access(meta: &Metadata, file: &File) -> io::Result<()> {
    // Only root can give a file away, and anyone else already owns what they may replace.
    #[cfg(unix)]
    let _ = fchown(file, Some(meta.uid()), Some(meta.gid()));
    file.set_permissions(meta.permissions())
}
