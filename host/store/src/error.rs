//! Why the data folder cannot be used.

use std::io;
use std::path::{Path, PathBuf};

use rusqlite::ErrorCode;

use crate::FORMAT_VERSION;

/// Why the data folder cannot be used. Each message ends with what to do.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "each message says it")]
pub enum StoreError {
    #[error("{} is in use by another daemon. Stop that, or give another --data", .0.display())]
    Locked(PathBuf),
    #[error("cannot use {}: {}. Check its permissions, and that the disk has room", .0.display(), .1)]
    Io(PathBuf, String),
    #[error(
        "{} is damaged: {}. Move the data folder away, and start again to rebuild the books \
         from the nodes", .0.display(), .1
    )]
    Damaged(PathBuf, String),
    #[error(
        "{}: record {record} is intact, but this Loomyard cannot decode it: {cause}. Keep the data \
         folder, and start the version that wrote it or a later one", path.display()
    )]
    Undecodable { path: PathBuf, record: String, cause: String },
    #[error(
        "{} has format version {}, and this Loomyard reads up to version {FORMAT_VERSION}. Upgrade it",
        .0.display(), .1
    )]
    Newer(PathBuf, u32),
}

impl StoreError {
    pub(crate) fn io(path: &Path) -> impl Fn(io::Error) -> Self + Copy {
        move |error| Self::Io(path.into(), error.to_string())
    }

    pub(crate) fn sql(path: &Path) -> impl Fn(rusqlite::Error) -> Self + Copy {
        move |error| match error.sqlite_error_code() {
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase | ErrorCode::Unknown)
            | None => Self::Damaged(path.into(), error.to_string()),
            Some(_) => Self::Io(path.into(), error.to_string()),
        }
    }
}
