//! Compiled components on disk.
//!
//! An entry is native code, so it is used only if its checksum holds. Only files that are named as
//! entries are ever removed, and only from a folder of Loomyard's own.

use std::fs::{self, DirBuilder, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Read, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;
use wasmtime::Engine;
use xxhash_rust::xxh3::{xxh3_64, xxh3_128_with_seed};

const SUBFOLDER: &str = "modules/loomyard";
/// Past this, the entries that were used longest ago are removed.
const CACHE_BYTES: u64 = 1 << 30;
const NAME_DIGITS: usize = 64;

/// Where the code for one component, as one engine compiles it, is kept.
pub struct Entry {
    folder: PathBuf,
    name: String,
}

impl Entry {
    pub fn new(cache_dir: &Path, engine: &Engine, digest: &str) -> Self {
        let mut compiler = DefaultHasher::new();
        engine.precompile_compatibility_hash().hash(&mut compiler);
        let name = hex::encode(Sha256::digest(format!("{} {digest}", compiler.finish())));
        Self { folder: cache_dir.join(SUBFOLDER), name }
    }

    /// It covers the name, so that one entry cannot stand in for another.
    fn checksum(&self, code: &[u8]) -> [u8; 16] {
        xxh3_128_with_seed(code, xxh3_64(self.name.as_bytes())).to_le_bytes()
    }

    pub fn read(&self) -> Option<Vec<u8>> {
        let path = self.folder.join(&self.name);
        let (mut file, mut sum, mut code) = (File::open(&path).ok()?, [0; 16], Vec::new());
        let read = file.read_exact(&mut sum).and_then(|()| file.read_to_end(&mut code));
        if read.is_err() || sum != self.checksum(&code) {
            tracing::warn!("{} is damaged, so its policy is compiled again", path.display());
            return None;
        }
        // A cache that cannot be written is never trimmed either.
        let _ = file.set_modified(SystemTime::now());
        Some(code)
    }

    pub fn write(&self, code: &[u8]) -> io::Result<()> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.folder)?;
        let mut draft = NamedTempFile::new_in(&self.folder)?;
        draft.write_all(&self.checksum(code))?;
        draft.write_all(code)?;
        draft.persist(self.folder.join(&self.name))?;
        trim(&self.folder, CACHE_BYTES)
    }
}

fn trim(folder: &Path, most_bytes: u64) -> io::Result<()> {
    let files = fs::read_dir(folder)?.filter_map(|file| {
        let (file, metadata) = file.and_then(|file| file.metadata().map(|m| (file, m))).ok()?;
        let name = file.file_name().into_encoded_bytes();
        let is_entry = name.len() == NAME_DIGITS && name.iter().all(u8::is_ascii_hexdigit);
        is_entry.then_some((metadata.modified().ok()?, metadata.len(), file.path()))
    });
    let mut entries = Vec::from_iter(files);
    entries.sort();
    let mut kept = 0;
    for (_, bytes, path) in entries.into_iter().rev() {
        kept += bytes;
        if kept > most_bytes {
            // Another process may be trimming too.
            let _ = fs::remove_file(path);
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn trimming_removes_the_oldest_entries_and_nothing_else() {
        let folder = tempfile::tempdir().unwrap();
        let names = ["notes.txt".into(), "a".repeat(64), "b".repeat(64), "c".repeat(64)];
        let paths = names.map(|name| folder.path().join(name));
        for (path, age) in paths.iter().zip([9, 2, 3, 1]) {
            fs::write(path, [0; 10]).unwrap();
            let used = SystemTime::now() - Duration::from_secs(age);
            File::open(path).unwrap().set_modified(used).unwrap();
        }
        trim(folder.path(), 20).unwrap();
        assert_eq!(paths.map(|path| path.exists()), [true, true, false, true]);
    }
}
