//! Mending the end of a log after a crash. Bad bytes are set aside and reported, never deleted.

use std::{
    fs,
    io::{self, Read as _, Seek as _, SeekFrom, Write as _},
    path::{Path, PathBuf},
};

use consent_ledger::{files, now};
use consent_proof::audit::Flaw;

use super::{Folder, Reader, scan::HEADER, segments::Writer};

/// Where a log's good records end, and what follows them.
pub(super) struct Tail {
    /// The segment of the last good record, and the offset after it.
    pub(super) end: (PathBuf, u64),
    /// The segments that may hold more.
    pub(super) rest: Vec<PathBuf>,
    pub(super) flaw: Option<Flaw>,
}

impl Tail {
    /// Leaves `log` whole, durable from the index `vouched` on too, and ready for more. A crash here
    /// only repeats it.
    pub(super) fn mend(&self, folder: &Folder, log: &Reader, vouched: u64) -> io::Result<Writer> {
        self.rest
            .iter()
            .try_for_each(|path| self.set_aside(folder, path))?;
        // After a failed sync the kernel may show bytes that it will never write.
        for (path, start) in log.places_from(vouched) {
            let tail = read_from(&path, start)?;
            let mut file = files::options().open(path)?;
            file.seek(SeekFrom::Start(start))?;
            file.write_all(&tail)?;
            file.sync_data()?;
        }
        Writer::resume(
            &folder.log(),
            &self.end.0,
            log.clone(),
            folder.segment_bytes,
        )
    }

    /// Moves what a segment holds after the last good record out of the log.
    fn set_aside(&self, folder: &Folder, path: &Path) -> io::Result<()> {
        let keep = if path == self.end.0 { self.end.1 } else { 0 };
        let tail = read_from(path, keep)?;
        if !tail.is_empty() && tail != HEADER {
            let name = path.file_stem().unwrap_or_default().display();
            let copy = folder
                .root()
                .join(format!("set-aside/{name}-{keep}-{}", now().millis()));
            files::replace_durably(&copy, &tail)?;
            files::sync_dir(folder.root())?;
            let why = self
                .flaw
                .as_ref()
                .map_or("no accepted head covers it".into(), Flaw::to_string);
            tracing::warn!(
                "the log ends in a bad record ({why}): {} bytes are set aside in {}",
                tail.len(),
                copy.display()
            );
        }
        match keep {
            0 => fs::remove_file(path),
            _ if tail.is_empty() => Ok(()),
            _ => files::options().open(path)?.set_len(keep),
        }
    }
}

fn read_from(path: &Path, start: u64) -> io::Result<Vec<u8>> {
    let (mut file, mut bytes) = (fs::File::open(path)?, Vec::new());
    file.seek(SeekFrom::Start(start))?;
    file.read_to_end(&mut bytes)?;
    Ok(bytes)
}
