//! Data folders with every stored variant, against what the release that wrote them answered.

use std::fs;

use serde::Deserialize;
use serde_json::Value;

use crate::daemon::{Daemon, root};
use crate::stored::copy_folder;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Call {
    /// The method and the path.
    call: String,
    /// Without one, the admin's.
    token: Option<String>,
    body: Option<Value>,
    status: u16,
    answer: Value,
}

/// Answers may gain fields, so only those that are expected are compared.
pub fn differences(at: &str, found: &Value, expected: &Value) -> Vec<String> {
    match (found, expected) {
        (_, Value::Object(fields)) => fields
            .iter()
            .flat_map(|(key, value)| differences(&format!("{at}.{key}"), &found[key], value))
            .collect(),
        (Value::Array(found), Value::Array(items)) if found.len() == items.len() => (0..)
            .zip(found.iter().zip(items))
            .flat_map(|(index, (found, item))| differences(&format!("{at}[{index}]"), found, item))
            .collect(),
        _ if found == expected || nearly_equal(found, expected) => Vec::new(),
        _ => vec![format!("{at} is {found}, and should be {expected}")],
    }
}

/// The last digits of an interval depend on the system's maths library.
fn nearly_equal(found: &Value, expected: &Value) -> bool {
    let pair = found.as_f64().zip(expected.as_f64()).filter(|_| expected.is_f64());
    pair.is_some_and(|(found, expected)| (found - expected).abs() <= expected.abs() * 1e-9)
}

/// The order of nodes is no part of what is stored.
fn sort_nodes(answer: &mut Value) {
    for list in ["/nodes", "/cluster/nodes"] {
        if let Some(Value::Array(nodes)) = answer.pointer_mut(list) {
            nodes.sort_by(|a, b| a["name"].as_str().cmp(&b["name"].as_str()));
        }
    }
}

fn fixture(name: &str, file: &str) -> std::path::PathBuf {
    root().join("tests/stored").join(name).join(file)
}

/// Not yet started, and on a copy.
pub fn prepared(name: &str) -> Daemon {
    let daemon = Daemon::prepare(&fs::read_to_string(fixture(name, "config.toml")).unwrap());
    copy_folder(&fixture(name, "data"), daemon.path("data").as_ref());
    daemon
}

fn assert_answers_as_it_did(name: &str, flags: &[&str], restarts: usize) {
    let mut daemon = prepared(name);
    daemon.flags = flags.iter().map(ToString::to_string).collect();
    daemon.start();
    for _ in 0..restarts {
        daemon.kill();
        daemon.start();
    }
    assert_answers(&daemon, name);
}

fn assert_answers(daemon: &Daemon, name: &str) {
    let calls: Vec<Call> =
        serde_json::from_slice(&fs::read(fixture(name, "answers.json")).unwrap()).unwrap();
    assert!(!calls.is_empty());
    let mut all = Vec::new();
    for (index, Call { call, token, body, status, answer }) in calls.into_iter().enumerate() {
        let (method, path) = call.split_once(' ').unwrap();
        let token = token.unwrap_or_else(|| daemon.token());
        let body = body.map(|body| body.to_string()).unwrap_or_default();
        let (found_status, text) = daemon.raw(method, path, Some(&token), &body);
        let at = format!("call {index}, {call}: answer");
        if found_status == status {
            let mut found = if text.is_empty() { Value::Null } else { text.parse().unwrap() };
            sort_nodes(&mut found);
            all.extend(differences(&at, &found, &answer));
        } else {
            all.push(format!("{at} has status {found_status}, and should have {status}: {text}"));
        }
    }
    assert!(all.is_empty(), "{name}:\n{}", all.join("\n"));
}

#[test]
fn a_folder_in_the_hosts_custody_answers_as_it_did() {
    assert_answers_as_it_did("format-1-host", &[], 0);
}

#[test]
fn a_folder_in_yarns_custody_answers_as_it_did() {
    assert_answers_as_it_did("format-1-yarn", &["--yarn"], 0);
}

/// The second start reads what the first wrote, which need not be in the folder's own format.
#[test]
fn both_answer_alike_after_a_crash() {
    assert_answers_as_it_did("format-1-host", &[], 1);
    assert_answers_as_it_did("format-1-yarn", &["--yarn"], 1);
}

#[test]
fn folders_of_format_2_answer_as_they_did_at_once_and_after_a_crash() {
    for restarts in [0, 1] {
        assert_answers_as_it_did("format-2-host", &[], restarts);
        assert_answers_as_it_did("format-2-yarn", &["--yarn"], restarts);
    }
}

/// A limit on the size of files kills the process in the middle of a write, as `kill -9` might.
/// Each start gets a little further: through the copy of the old store, and then the transaction.
#[test]
fn a_migration_that_is_killed_at_any_point_is_done_again() {
    let mut daemon = prepared("format-1-host");
    let (copy, mut deaths) = (daemon.path("data/books.format-1.sqlite"), [0, 0]);
    for blocks in (1..).map(|round| round * 48) {
        daemon.prelude = format!("ulimit -c 0; ulimit -f {blocks};");
        let log = fs::File::create(daemon.path("log")).unwrap();
        if daemon.try_start(log) {
            daemon.kill();
            break;
        }
        assert_eq!(daemon.wait().code(), None, "{}", daemon.log());
        deaths[usize::from(fs::exists(&copy).unwrap())] += 1;
    }
    assert!(deaths.iter().all(|count| *count > 0), "{deaths:?}");
    daemon.prelude.clear();
    daemon.start();
    assert_answers(&daemon, "format-1-host");

    // The copy is a whole store of format 1, so it can be migrated in its turn.
    let again = prepared("format-1-host");
    fs::copy(copy, again.path("data/books.sqlite")).unwrap();
    again.start();
    assert!(fs::exists(again.path("data/books.format-1.sqlite")).unwrap());
    assert_answers(&again, "format-1-host");
}

#[test]
fn a_start_that_is_refused_leaves_the_old_format() {
    let (mut daemon, missing) = (prepared("format-1-host"), "no-such.pem".to_owned());
    let tls = ["--tls-cert".into(), missing.clone(), "--tls-key".into(), missing];
    for flags in [vec!["--yarn".into()], tls.into()] {
        daemon.flags = flags;
        daemon.refusal_to_start();
        // The last byte of SQLite's `user_version`.
        assert_eq!(fs::read(daemon.path("data/books.sqlite")).unwrap()[63], 1);
        assert!(!fs::exists(daemon.path("data/books.sqlite-wal")).unwrap());
    }
}
