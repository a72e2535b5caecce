//! Outputs replace no input, are checked first and written whole, and survive closed streams.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::Command;

use crate::errors::assert_fails;
use crate::harness::{BINARY, command};
use crate::{Files, assert_mentions, stdout};

const MISBEHAVING: &str = "tests/misbehaving/built/misbehaving.wasm";

fn read(path: &str) -> String {
    fs::read_to_string(path).unwrap()
}

#[test]
fn no_spelling_of_an_input_is_replaced() {
    let files = Files::new();
    let trace = files.generate("--apps 2");
    let before = read(&trace);
    symlink(&trace, files.path("soft")).unwrap();
    fs::hard_link(&trace, files.path("hard")).unwrap();
    fs::create_dir(files.path("sub")).unwrap();
    for name in ["made.jsonl", "soft", "hard", "sub/../made.jsonl"] {
        let args = ["simulate", &trace, "--report", &files.path(name)];
        assert_fails(&args, 1, &[name, "also the input"]);
    }
    assert_eq!(read(&trace), before);
}

#[test]
fn no_kind_of_input_is_replaced_by_any_command() {
    let files = Files::new();
    let trace = files.generate("--apps 2");
    let (kept, project) = (files.write("kept.1", "{}"), files.path("project"));
    let with_settings = format!("best-fit+timed-delay:@{kept}");
    for args in [
        &["simulate", &trace, "--nodes", &kept, "--report", &kept][..],
        &["simulate", &trace, "--config", &kept, "--report", &kept],
        &["simulate", &trace, "--policy", &kept, "--report", &kept],
        &["simulate", &trace, "--shadow", &with_settings, "--report", &kept],
        &["compare", &trace, "native", &with_settings, "--report", &kept],
        &["demo", "--config", &kept, "--report", &kept],
        &["generate", "--config", &kept, "--output", &kept],
        &["export", &kept, "--token-file", &kept],
        &["export", &kept, "--ca-file", &kept],
        &["policy", "check", &kept, "--save", &kept],
    ] {
        assert_fails(args, 1, &["kept.1", "also the input"]);
        assert_eq!(read(&kept), "{}");
    }
    stdout(&["policy", "new", &project, "--lang", "rust"]);
    for source in ["policy.toml", "src/lib.rs"] {
        let args = ["policy", "build", &project, "--output", &format!("{project}/{source}")];
        assert_fails(&args, 1, &[source, "a file of the project"]);
    }
}

#[test]
fn an_output_is_checked_before_any_input_is_read() {
    let files = Files::new();
    let file = files.write("file", "");
    for (path, cause) in [
        (files.path("absent/r.html"), "there is no folder"),
        (files.path(""), "it is a folder"),
        (files.path("new/"), "it is a folder"),
        (format!("{file}/r.html"), "Not a directory"),
    ] {
        assert_fails(&["simulate", "absent.jsonl", "--report", &path], 1, &[&path, cause]);
        assert_fails(&["policy", "check", "absent.wasm", "--save", &path], 1, &[&path, cause]);
    }
    assert_fails(&["manual", &file], 1, &["cannot make the folder"]);
}

#[test]
fn a_write_that_fails_leaves_the_old_file_and_nothing_else() {
    let files = Files::new();
    let old = files.write("old.jsonl", "old");
    // With the signal ignored, a write past the limit on a file's size is an error.
    let script = r#"trap '' XFSZ; ulimit -f 4; exec "$0" generate --output "$1""#;
    let output = command("sh").args(["-c", script, BINARY, &old]).output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert_mentions(&String::from_utf8_lossy(&output.stderr), &["cannot write", "old.jsonl"]);
    assert_eq!(read(&old), "old");
    assert_eq!(fs::read_dir(files.0.path()).unwrap().count(), 1);
}

#[test]
fn links_modes_devices_and_pipes_are_kept() {
    let files = Files::new();
    let trace = stdout(&["generate", "--apps", "2"]);
    let generate = |path: &str| stdout(&["generate", "--apps", "2", "--output", path]);
    let old = files.write("old", "");
    fs::set_permissions(&old, Permissions::from_mode(0o640)).unwrap();
    for (link, target) in [("to-old", "old"), ("to-new", "new")] {
        symlink(target, files.path(link)).unwrap();
        generate(&files.path(link));
        assert!(fs::symlink_metadata(files.path(link)).unwrap().is_symlink());
        assert_eq!(read(&files.path(target)), trace);
    }
    assert_eq!(fs::metadata(&old).unwrap().permissions().mode() & 0o777, 0o640);
    assert!(
        generate("/dev/null").starts_with("Wrote") && generate("/dev/stdout").starts_with(&trace)
    );

    let log = files.write("log", "earlier\n");
    let mut appending = command(BINARY);
    appending.args(["generate", "--apps", "2", "--output", "/dev/stdout"]);
    appending.stdout(File::options().append(true).open(&log).unwrap());
    assert!(appending.status().unwrap().success());
    assert!(read(&log).starts_with(&format!("earlier\n{trace}")));

    let pipe = files.path("pipe");
    assert!(Command::new("mkfifo").arg(&pipe).status().unwrap().success());
    let reader = std::thread::spawn(move || read(&pipe));
    generate(&files.path("pipe"));
    assert_eq!(reader.join().unwrap(), trace);
}

/// The exit status, when nobody reads standard output or standard error.
fn status_unread(command: &mut Command) -> Option<i32> {
    let closed = || std::io::pipe().unwrap().1;
    command.stdout(closed()).stderr(closed()).status().unwrap().code()
}

#[test]
fn closed_streams_change_no_status_and_skip_no_output() {
    let files = Files::new();
    let (trace, made) = (files.generate("--apps 2"), files.path("made"));
    for (args, status) in [
        (&["simulate", &trace, "--report", &made][..], 0),
        (&["compare", &trace, "native", "random", "--seeds", "2", "--report", &made], 0),
        (&["generate", "--output", &made], 0),
        (&["policy", "check", MISBEHAVING, "--save", &made], 1),
    ] {
        assert_eq!(status_unread(command(BINARY).args(args)), Some(status), "{args:?}");
        assert!(!read(&made).is_empty());
        fs::remove_file(&made).unwrap();
    }
    let failing = files.write("s.scenario", "scenario x\nnode n 1GiB\nexpect node n free=2GiB");
    for (args, status) in [
        (&["generate"][..], 0),
        (&["completions", "bash"], 0),
        (&["simulate", "absent.jsonl"], 1),
        (&["scenario", &failing], 1),
        (&["simulate"], 2),
    ] {
        assert_eq!(status_unread(command(BINARY).args(args)), Some(status), "{args:?}");
    }
}

#[test]
fn a_toolchain_does_not_fail_on_a_closed_stream() {
    let files = Files::new();
    let project = files.path("project");
    stdout(&["policy", "new", &project, "--lang", "go"]);
    // It stands in for the compiler: it prints, and then leaves a mark.
    let go = files.write("go", "#!/bin/sh\necho compiling && echo warning >&2 && : >finished\n");
    fs::set_permissions(go, Permissions::from_mode(0o755)).unwrap();
    status_unread(command(BINARY).args(["policy", "build", &project]).env("PATH", files.path("")));
    assert!(fs::exists(files.path("project/finished")).unwrap());
}

#[test]
fn the_manual_has_a_page_for_each_command() {
    let files = Files::new();
    stdout(&["manual", &files.path("man/man1")]);
    for page in ["loomyard", "loomyard-simulate", "loomyard-policy-check"] {
        assert_mentions(&read(&files.path(&format!("man/man1/{page}.1"))), &[".TH"]);
    }
}
