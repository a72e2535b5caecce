//! YAML documents one after another, each parsed straight into its type.

use serde::de::DeserializeOwned;
use serde_saphyr::{budget, options};

use super::{Failure, Input, Problem};
use crate::workload::Invalid;

/// Hands each document to `take`.
pub(super) fn for_each_within<T: DeserializeOwned>(
    file_bytes: u64,
    input: Input,
    mut take: impl FnMut(T) -> Result<(), Invalid>,
) -> Result<(), Failure> {
    let (mut text, _) = input.metered(file_bytes);
    // The parser's default size limits suit a file of settings, so they are lifted. Its limits on
    // depth and aliases stay.
    let budget = budget! {
        max_reader_input_bytes: None,
        max_events: usize::MAX,
        max_nodes: usize::MAX,
        max_total_scalar_bytes: usize::MAX,
    };
    let options = options! { budget: budget, strict_booleans: true, with_snippet: false };
    let mut documents = serde_saphyr::read_with_options(&mut text, options);
    documents.try_for_each(|document| Ok(take(document.map_err(failure)?)?))
}

fn failure(error: serde_saphyr::Error) -> Failure {
    if let serde_saphyr::Error::IOError { cause } = error {
        return Problem::reading(cause).into();
    }
    let message = error.to_string();
    let cause = message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause);
    let invalid =
        Invalid(format!("{cause}. Give the whole list as `kubectl get -o yaml` prints it"));
    match error.location() {
        Some(place) => invalid.at(place.line()),
        None => invalid.into(),
    }
}
