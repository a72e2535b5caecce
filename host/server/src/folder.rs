//! The data folder: its lock, its secrets, and policies' components by digest.

use std::collections::BTreeSet;
use std::fs::{self, DirBuilder, File, OpenOptions, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use crate::StoreError;
use crate::crypto::sha256_hex;

const COMPONENTS: &str = "policies";

/// It is locked for as long as this lives.
pub struct Folder {
    path: PathBuf,
    lock: File,
}

fn private() -> OpenOptions {
    let mut options = File::options();
    options.read(true).write(true).create(true).mode(0o600);
    options
}

impl Folder {
    pub fn open(path: &Path) -> Result<Self, StoreError> {
        let failed = StoreError::io(path);
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(path.join(COMPONENTS))
            .map_err(failed)?;
        let lock = private().open(path.join("lock")).map_err(failed)?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => StoreError::Locked(path.into()),
            TryLockError::Error(error) => failed(error),
        })?;
        Ok(Self { path: path.into(), lock })
    }

    /// Makes the file if need be, so that only its owner can ever have read it.
    pub fn private_file(&self, name: &str) -> Result<PathBuf, StoreError> {
        let path = self.path.join(name);
        private().open(&path).map_err(StoreError::io(&path))?;
        Ok(path)
    }

    pub fn has(&self, name: &str) -> bool {
        self.path.join(name).exists()
    }

    /// Replaces a file in one durable step.
    pub fn write(&self, name: &str, content: &[u8]) -> Result<(), StoreError> {
        let path = self.path.join(name);
        let (draft, parent) = (path.with_extension("draft"), path.parent().unwrap_or(&self.path));
        let write = || -> io::Result<()> {
            let mut file = private().truncate(true).open(&draft)?;
            file.write_all(content)?;
            file.sync_all()?;
            fs::rename(&draft, &path)?;
            File::open(parent)?.sync_all()
        };
        write().inspect_err(|_| _ = fs::remove_file(&draft)).map_err(StoreError::io(&path))
    }

    /// The number of a commit that is known to have been durable.
    ///
    /// SQLite takes a damaged log for one that was cut short by a crash, and drops its tail without
    /// a word. This number, kept elsewhere, shows when that has lost something acknowledged.
    pub fn high_water(&self) -> u64 {
        let mut bytes = [0; 8];
        self.lock.read_exact_at(&mut bytes, 0).map_or(0, |()| u64::from_le_bytes(bytes))
    }

    /// It is not synced, since being behind does no harm.
    pub fn set_high_water(&self, commit: u64) -> Result<(), StoreError> {
        self.lock.write_all_at(&commit.to_le_bytes(), 0).map_err(StoreError::io(&self.path))
    }

    pub fn keep_component(&self, digest: &str, bytes: &[u8]) -> Result<(), StoreError> {
        match self.component(digest) {
            Ok(_) => Ok(()),
            Err(_) => self.write(&format!("{COMPONENTS}/{digest}.wasm"), bytes),
        }
    }

    pub fn component(&self, digest: &str) -> Result<Vec<u8>, StoreError> {
        let path = self.path.join(format!("{COMPONENTS}/{digest}.wasm"));
        let bytes = fs::read(&path).map_err(StoreError::io(&path))?;
        if sha256_hex(&bytes) != digest {
            return Err(StoreError::Damaged(path, "its content is not what its name says".into()));
        }
        Ok(bytes)
    }

    pub fn drop_components_except(&self, kept: &BTreeSet<String>) -> io::Result<()> {
        for entry in fs::read_dir(self.path.join(COMPONENTS))? {
            let path = entry?.path();
            if !path.file_stem().is_some_and(|stem| kept.contains(&*stem.to_string_lossy())) {
                fs::remove_file(path)?;
            }
        }
        Ok(())
    }
}
