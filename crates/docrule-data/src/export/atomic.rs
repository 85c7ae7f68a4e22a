//! Writes output files atomically, through a temporary file and a rename.

use std::{
    collections::BTreeSet,
    fs::{self, File},
    io::{self, BufWriter, Write},
    path::{Path, PathBuf},
    sync::{Mutex, MutexGuard, PoisonError},
};

use flate2::{Compression, write::GzEncoder};
use tempfile::TempPath;

use crate::{Error, file_path::is_gzip};

/// The temporary files that are being written.
static PARTIAL_FILES: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());

/// Removes the temporary file of every unfinished write, and then calls `terminate`, which should
/// end the process. Until it returns, other threads block before they start or finish a write.
pub fn remove_partial_files(terminate: impl FnOnce()) {
    let paths = lock_partial_files();
    for path in paths.iter() {
        _ = fs::remove_file(path);
    }
    terminate();
}

fn lock_partial_files() -> MutexGuard<'static, BTreeSet<PathBuf>> {
    PARTIAL_FILES.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A temporary file that will replace `target`.
struct PendingRename {
    temporary: TempPath,
    target: PathBuf,
    _registration: Registration,
}

/// An entry of [`PARTIAL_FILES`], which is removed on drop.
struct Registration(PathBuf);

impl Drop for Registration {
    fn drop(&mut self) {
        lock_partial_files().remove(&self.0);
    }
}

/// Calls `write` on a temporary file in the directory of `path`, and then renames that file to
/// `path`. A failure or a crash therefore leaves any existing file intact.
///
/// Missing directories are created, and a path that ends in `.gz` is compressed.
///
/// # Errors
///
/// Returns [`Error::Write`] if `write` fails, or the file cannot be created, flushed or renamed.
pub fn write_atomically(
    path: &Path,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> Result<(), Error> {
    let mut file = AtomicFile::create(path)?;
    file.write_with(write)?;
    file.finish()
}

/// A file that is being written. Dropping it without [`finish`](Self::finish) discards it.
pub(crate) struct AtomicFile {
    path: PathBuf,
    sink: Sink,
    /// `None` for a device or a pipe, which is written in place.
    rename: Option<PendingRename>,
}

enum Sink {
    Uncompressed(BufWriter<File>),
    Gzip(BufWriter<GzEncoder<File>>),
}

impl AtomicFile {
    pub(crate) fn create(path: &Path) -> Result<Self, Error> {
        let (file, rename) = open_output(path).map_err(|cause| Error::write(path, cause))?;
        let sink = if is_gzip(path) {
            Sink::Gzip(BufWriter::new(GzEncoder::new(file, Compression::default())))
        } else {
            Sink::Uncompressed(BufWriter::with_capacity(1 << 16, file))
        };
        Ok(Self {
            path: path.to_owned(),
            sink,
            rename,
        })
    }

    pub(crate) fn write_with(
        &mut self,
        write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> Result<(), Error> {
        let result = match &mut self.sink {
            Sink::Uncompressed(writer) => write(writer),
            Sink::Gzip(writer) => write(writer),
        };
        result.map_err(|cause| Error::write(&self.path, cause))
    }

    pub(crate) fn finish(self) -> Result<(), Error> {
        commit_output(self.sink, self.rename).map_err(|cause| Error::write(&self.path, cause))
    }
}

/// Opens the file to write to: a temporary file, or `path` itself if that is not a regular file.
fn open_output(path: &Path) -> io::Result<(File, Option<PendingRename>)> {
    let existing_metadata = fs::metadata(path).ok();
    // These names may lead to a file that a shell has opened, and is perhaps appending to.
    let is_stream = ["/dev/stdout", "/dev/stderr", "/dev/fd"]
        .iter()
        .any(|name| path.starts_with(name));
    if is_stream
        || existing_metadata
            .as_ref()
            .is_some_and(|metadata| !metadata.is_file())
    {
        return Ok((File::options().append(true).open(path)?, None));
    }
    // Replace the file that a link points to, not the link.
    let target = if existing_metadata.is_some() {
        path.canonicalize()?
    } else {
        std::path::absolute(path)?
    };
    let directory = target.parent().unwrap_or(&target);
    fs::create_dir_all(directory)?;
    let mut partial_files = lock_partial_files();
    // `File::create_new` obeys the umask, whereas tempfile's default files are private.
    let (file, temporary) = tempfile::Builder::new()
        .prefix(".docrule-")
        .make_in(directory, |name| File::create_new(name))?
        .into_parts();
    partial_files.insert(temporary.to_path_buf());
    drop(partial_files);
    let registration = Registration(temporary.to_path_buf());
    if let Some(metadata) = existing_metadata {
        file.set_permissions(metadata.permissions())?;
    }
    let rename = PendingRename {
        temporary,
        target,
        _registration: registration,
    };
    Ok((file, Some(rename)))
}

/// Flushes `sink`, and renames the temporary file if there is one.
fn commit_output(sink: Sink, rename: Option<PendingRename>) -> io::Result<()> {
    let file = match sink {
        Sink::Uncompressed(writer) => writer.into_inner()?,
        Sink::Gzip(writer) => writer.into_inner()?.finish()?,
    };
    if let Some(rename) = rename {
        file.sync_all()?;
        rename.temporary.persist(rename.target)?;
    }
    Ok(())
}
