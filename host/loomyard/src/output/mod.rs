//! Everything that a command writes: its files, and the standard streams.

mod file;
mod streams;

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
pub use file::{Output, Writer};
use loomyard_sandbox::PolicyRef;
pub use streams::{note, stdout};

/// Identifies a file, whichever path leads to it.
#[derive(PartialEq, Eq)]
enum FileId {
    Existing {
        device: u64,
        inode: u64,
    },
    /// Where it will be made, with every link followed.
    New(PathBuf),
}

impl FileId {
    fn of(metadata: &fs::Metadata) -> Self {
        Self::Existing { device: metadata.dev(), inode: metadata.ino() }
    }
}

/// The files of one command. It hands out an output only if that replaces none of the others.
#[derive(Default)]
pub struct Files {
    /// The command's files so far, each with the words that name it in an error.
    in_use: Vec<(FileId, String)>,
}

impl Files {
    /// Adds inputs. One that is missing is left for its reader to report.
    pub fn reading(mut self, paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Self {
        self.in_use.extend(paths.into_iter().filter_map(|path| {
            let id = FileId::of(&fs::metadata(&path).ok()?);
            Some((id, format!("the input {}", path.as_ref().display())))
        }));
        self
    }

    /// Adds the components and settings files of policy sets.
    pub fn reading_sets(self, sets: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        sets.into_iter().fold(self, |files, set| files.reading(PolicyRef::paths_in(set.as_ref())))
    }

    /// Checks that a file can be written. Call it before the work starts.
    pub fn output(&mut self, path: &Path) -> Result<Output> {
        let (output, id) = Output::check(path)?;
        if let Some((_, other)) = self.in_use.iter().find(|(other, _)| Some(other) == id.as_ref()) {
            bail!("cannot write {}: it is also {other}. Give another path", path.display());
        }
        self.in_use.extend(id.map(|id| (id, format!("the output {}", path.display()))));
        Ok(output)
    }

    /// Works as [`output`](Self::output) does, for a flag that may be absent.
    pub fn optional_output(&mut self, path: Option<&Path>) -> Result<Option<Output>> {
        path.map(|path| self.output(path)).transpose()
    }
}

/// Makes a folder for outputs, unless it exists.
pub fn make_folder(folder: &Path) -> Result<()> {
    fs::create_dir_all(folder)
        .with_context(|| format!("cannot make the folder {}", folder.display()))
}
