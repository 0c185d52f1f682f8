//! Files that only their owner can read, and that are never seen half written.

use std::{
    fs::{self, File, OpenOptions},
    io::{self, Read as _, Write as _},
    path::Path,
};

const MAX_TEXT: u64 = 4 << 20;

/// Creates a folder and its parents.
pub fn create_dir(path: &Path) -> io::Result<()> {
    let mut builder = fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(path)
}

/// Options that read, write and create.
pub fn options() -> OpenOptions {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.read(true).write(true).create(true);
    options
}

/// Reads a file that need not exist.
pub fn read(path: &Path) -> io::Result<Option<Vec<u8>>> {
    match fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

/// Reads a small text file as an editor or a shell on any platform may have saved it.
pub fn read_text(path: &Path) -> io::Result<String> {
    let mut bytes = zeroize::Zeroizing::new(Vec::new());
    File::open(path)?
        .take(MAX_TEXT + 1)
        .read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_TEXT {
        return Err(io::Error::other("it is over the limit of 4 MiB"));
    }
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}

/// Replaces the file at `path` in one step, creating its folder if need be.
pub fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    put_in_place(stage(path, bytes)?, path)
}

/// [`replace`], in a way that survives a power cut.
pub fn replace_durably(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let staged = stage(path, bytes)?;
    staged.as_file().sync_all()?;
    put_in_place(staged, path)?;
    sync_dir(folder_of(path))
}

fn stage(path: &Path, bytes: &[u8]) -> io::Result<tempfile::NamedTempFile> {
    create_dir(folder_of(path))?;
    let mut staged = tempfile::NamedTempFile::new_in(folder_of(path))?;
    staged.write_all(bytes)?;
    Ok(staged)
}

/// On Unix this goes through the C library, where the fault tests can see it.
fn put_in_place(mut staged: tempfile::NamedTempFile, path: &Path) -> io::Result<()> {
    if cfg!(unix) {
        fs::rename(staged.path(), path).map(|()| staged.disable_cleanup(true))
    } else {
        Ok(staged.persist(path).map(drop)?)
    }
}

fn folder_of(path: &Path) -> &Path {
    path.parent()
        .filter(|parent| !parent.as_os_str().is_empty())
        .unwrap_or(Path::new("."))
}

/// Makes a folder's names durable. Windows cannot open a folder for that.
pub fn sync_dir(path: &Path) -> io::Result<()> {
    if cfg!(unix) {
        File::open(path)?.sync_all()
    } else {
        Ok(())
    }
}

/// Fills `buffer` from `offset`, without moving a position that other readers share.
pub fn read_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<()> {
    #[cfg(unix)]
    return std::os::unix::fs::FileExt::read_exact_at(file, buffer, offset);
    #[cfg(windows)]
    match std::os::windows::fs::FileExt::seek_read(file, buffer, offset)? {
        count if count == buffer.len() => Ok(()),
        _ => Err(io::ErrorKind::UnexpectedEof.into()),
    }
}
