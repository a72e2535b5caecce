//! The daemon's data folder and its formats. **Internal**: use `loomyard serve` instead.
//!
//! [`Change::of_books`] turns what the ledger has journalled into rows, [`Store::commit`] makes
//! rows durable, and [`Store::load_books`] rebuilds the ledger from them.

mod books;
mod change;
mod ended;
mod error;
mod folder;
mod format1;
mod format2;
mod migrate;
mod sizes;
mod store;

pub use change::{Change, Table};
pub use error::StoreError;
pub use folder::Folder;
pub use store::Store;

/// The version of the schema and of every record in it.
const FORMAT_VERSION: u32 = 2;

/// Implements `From` between two enums that have the same variants, none with fields.
macro_rules! same_variants {
    ($from:ty => $to:ty: $($variant:ident),+) => {
        impl From<$from> for $to {
            fn from(value: $from) -> Self {
                match value {
                    $(<$from>::$variant => Self::$variant,)+
                }
            }
        }
    };
}
use same_variants;
