//! Components and projects as release 1 made them. `tests/stored/README.md` says what they are.

use std::process::Command;

use serde_json::json;

use crate::harness::{json, root};
use crate::pins::{assert_compiled_policies_hold, assert_pins_hold, pins};
use crate::{LANGUAGES, build, text};

/// Rust and C compile quickly, and are in `tests/cli`.
#[test]
fn policies_compiled_from_js_go_and_python_decide_as_they_are_pinned() {
    assert_compiled_policies_hold(&["js", "go", "python"]);
}

#[test]
fn projects_of_release_1_still_build_pass_their_checks_and_decide_as_they_are_pinned() {
    // Not among the suite's other projects, which are linted.
    let scratch = tempfile::tempdir().unwrap();
    for (language, ..) in LANGUAGES {
        let archive = root().join(format!("tests/stored/projects-1.0/{language}.tar.gz"));
        let mut unpack = Command::new("tar");
        unpack.arg("-xzf").arg(archive).current_dir(&scratch);
        assert_cmd::Command::from(unpack).assert().success();
        let project = scratch.path().join(format!("stored-{language}"));

        build(&project).success();
        let component = project.join("policy.wasm");
        let checked = json(&["policy", "check", text(&component)]);
        assert_eq!(checked["policy"]["hooks"], json!(["placement"]), "{language}");
        let scenario = json(&["scenario", text(&project.join("policy.scenario"))]);
        assert_eq!(scenario["passed"], 1, "{language}");
        assert_pins_hold(&pins("decisions/projects.txt"), |policy| {
            format!("{}/{policy}", text(&project))
        });
    }
}
