//! One output, which is written whole or not at all.

use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, BufWriter, ErrorKind, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tempfile::{NamedTempFile, TempPath};

use super::FileId;
use super::streams::IgnoreClosed;

/// A path that has been checked, and not yet touched.
pub struct Output {
    path: PathBuf,
    destination: Destination,
}

enum Destination {
    /// A regular file, with every link followed. A finished copy is renamed over it.
    File(PathBuf),
    /// A device, or a descriptor that the caller opened, such as standard output.
    Stream(File),
    /// A named pipe. Opening one waits for its reader, so that is put off until there is something
    /// to write.
    Pipe,
}

/// An output that is being written. Dropping it leaves the file as it was.
pub struct Writer {
    path: PathBuf,
    sink: BufWriter<IgnoreClosed<File>>,
    /// The copy, and the file that it will replace.
    pending: Option<(TempPath, PathBuf)>,
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}

impl Output {
    /// Checks that a path can be written. It also returns the file's identity, if writing could
    /// destroy what is there.
    pub(super) fn check(path: &Path) -> Result<(Self, Option<FileId>)> {
        let (destination, id) = Destination::find(path).with_context(|| cannot_write(path))?;
        Ok((Self { path: path.into(), destination }, id))
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn open(self) -> Result<Writer> {
        let Self { path, destination } = self;
        let opened = match destination {
            Destination::File(target) => new_copy(&target).map(|copy| {
                let (file, copy) = copy.into_parts();
                (file, Some((copy, target)))
            }),
            Destination::Stream(file) => Ok((file, None)),
            Destination::Pipe => File::options().write(true).open(&path).map(|file| (file, None)),
        };
        let (file, pending) = opened.with_context(|| cannot_write(&path))?;
        Ok(Writer { path, sink: BufWriter::new(IgnoreClosed(file)), pending })
    }

    pub fn write(self, content: impl AsRef<[u8]>) -> Result<()> {
        let mut writer = self.open()?;
        let written = writer.write_all(content.as_ref());
        writer.finish(written)
    }
}

impl Destination {
    fn find(path: &Path) -> io::Result<(Self, Option<FileId>)> {
        let existing = match fs::metadata(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            found => Some(found?),
        };
        let spelt_as_folder =
            [&b"/"[..], b"/."].iter().any(|end| path.as_os_str().as_encoded_bytes().ends_with(end));
        if spelt_as_folder || existing.as_ref().is_some_and(Metadata::is_dir) {
            return Err(io::Error::other("it is a folder. Give the name of a file"));
        }
        let Some(existing) = existing else {
            let target = future_path(path)?;
            return Ok((Self::file(target.clone())?, Some(FileId::New(target))));
        };
        let destination = if let Some(stream) = standard_stream(&existing) {
            Self::Stream(stream)
        } else if existing.file_type().is_fifo() {
            Self::Pipe
        } else {
            // A rename would replace even a file that its owner has made read-only.
            let file = File::options().append(true).open(path)?;
            let is_descriptor = path.starts_with("/dev/fd") || path.starts_with("/proc");
            if existing.is_file() && !is_descriptor {
                Self::file(path.canonicalize()?)?
            } else {
                Self::Stream(file)
            }
        };
        Ok((destination, existing.is_file().then(|| FileId::of(&existing))))
    }

    /// The temporary file that proves the folder writable is removed at once, so that an
    /// interrupted command leaves nothing behind.
    fn file(target: PathBuf) -> io::Result<Self> {
        new_copy(&target).map(|_| Self::File(target))
    }
}

/// Returns standard output or standard error if it is this file, because opening the file again
/// would lose its position.
fn standard_stream(file: &Metadata) -> Option<File> {
    let streams = [io::stdout().as_fd(), io::stderr().as_fd()].map(|fd| fd.try_clone_to_owned());
    let mut streams = streams.into_iter().flatten().map(File::from);
    streams.find(|stream| stream.metadata().is_ok_and(|own| FileId::of(&own) == FileId::of(file)))
}

/// Where a file that does not exist would be made. It may be at the end of a link.
fn future_path(path: &Path) -> io::Result<PathBuf> {
    let path = std::path::absolute(path)?;
    let (folder, name) = path.parent().zip(path.file_name()).ok_or(ErrorKind::NotFound)?;
    if let Ok(target) = fs::read_link(&path) {
        return future_path(&folder.join(target));
    }
    let missing =
        |_| io::Error::other(format!("there is no folder {}. Make it first", folder.display()));
    Ok(folder.canonicalize().map_err(missing)?.join(name))
}

/// An empty file beside the target, with the target's mode and owner if it exists.
fn new_copy(target: &Path) -> io::Result<NamedTempFile> {
    let folder = target.parent().unwrap_or(target);
    let mut builder = tempfile::Builder::new();
    builder.prefix(".loomyard-").permissions(Permissions::from_mode(0o666));
    let copy = builder.tempfile_in(folder).map_err(|error| {
        io::Error::other(format!("no file can be made in {}: {}", folder.display(), error.kind()))
    })?;
    if let Ok(old) = fs::metadata(target) {
        // Only root may change a file's owner. For anyone else this fails, and they become the
        // owner.
        let _ = fchown(&copy, Some(old.uid()), Some(old.gid()));
        copy.as_file().set_permissions(old.permissions())?;
    }
    Ok(copy)
}

impl Writer {
    /// Puts the file in place, unless `written` says that a write failed.
    pub fn finish(self, written: io::Result<()>) -> Result<()> {
        let Self { path, mut sink, pending } = self;
        let finished = written.and_then(|()| sink.flush()).and_then(|()| {
            let Some((copy, target)) = pending else { return Ok(()) };
            sink.get_ref().0.sync_all()?;
            Ok(copy.persist(target)?)
        });
        finished.with_context(|| cannot_write(&path))
    }
}

impl Write for Writer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.sink.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.sink.flush()
    }
}
