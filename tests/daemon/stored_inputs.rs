//! A configuration and a queue file as a release read them. `tests/stored/README.md` has more.

use std::fs;

use serde_json::Value;

use crate::daemon::{Daemon, root};
use crate::stored_answers::differences;

fn read(file: &str) -> String {
    fs::read_to_string(root().join("tests/stored").join(file)).unwrap()
}

fn assert_is_as_stored(file: &str, found: &Value) {
    let all = differences(file, found, &read(file).parse().unwrap());
    assert!(all.is_empty(), "{}", all.join("\n"));
}

#[test]
fn every_key_of_a_configuration_and_of_a_queue_file_means_what_it_did() {
    let daemon = Daemon::new(&read("decisions/everything.toml"));
    assert_is_as_stored("inputs-2/settings.json", &daemon.admin().get(&["settings"], &[]).unwrap());
    let applied = daemon.json(&["queue", "apply", "tests/stored/inputs-2/queues.toml"]);
    assert_is_as_stored("inputs-2/queues-applied.json", &applied);
}
