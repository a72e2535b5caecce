//! What the codes in an explanation mean, for the command line and the console alike.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use serde::Deserialize;

/// [`WORDS`], as a module of the console.
pub(crate) const WORDS_JS: &str = concat!(
    "export const { CAUSES, FINAL_CAUSES, MISFITS, OBSTACLES, RULES } = ",
    include_str!("words.json")
);

/// What `words.json` says.
pub static WORDS: LazyLock<Words> = LazyLock::new(|| {
    serde_json::from_str(include_str!("words.json")).expect("the file has these tables")
});

/// A sentence for each code.
#[derive(Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub struct Words {
    /// Why an ask waits.
    pub causes: BTreeMap<String, String>,
    /// The causes that would stand even if the cluster were empty.
    pub final_causes: BTreeSet<String>,
    /// Why it cannot start.
    pub misfits: BTreeMap<String, String>,
    /// Why it does not preempt.
    pub obstacles: BTreeMap<String, String>,
}
