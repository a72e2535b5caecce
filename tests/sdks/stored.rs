//! Components and projects as releases made them. `tests/stored/README.md` says what they are.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::json;

use crate::harness::{assert_mentions, json, loomyard, root};
use crate::pins::{assert_compiled_policies_hold, assert_pins_hold, pins};
use crate::{LANGUAGES, assert_unit_test_passes, build, edit, text};

/// Rust and C compile quickly, and are in `tests/cli`.
#[test]
fn policies_compiled_from_js_go_and_python_decide_as_they_are_pinned() {
    assert_compiled_policies_hold("1.0", &["js", "go", "python"]);
}

#[test]
fn so_do_those_compiled_for_1_1() {
    assert_compiled_policies_hold("1.1", &["js", "go", "python"]);
}

/// The projects that `policy new` wrote for one version of the WIT, which all have one hook.
struct Projects {
    version: &'static str,
    hook: &'static str,
}

const OF_1_0: Projects = Projects { version: "1.0", hook: "placement" };
const OF_1_1: Projects = Projects { version: "1.1", hook: "order" };

impl Projects {
    /// The folder is not among the suite's other projects, which are linted.
    fn unpack(&self, language: &str, scratch: &Path) -> PathBuf {
        let archive = format!("tests/stored/projects-{}/{language}.tar.gz", self.version);
        let mut unpack = Command::new("tar");
        unpack.arg("-xzf").arg(root().join(archive)).current_dir(scratch);
        assert_cmd::Command::from(unpack).assert().success();
        // Rust's projects share a target folder, so each version has a name of its own.
        let name = if self.version == "1.0" { "stored" } else { self.hook };
        scratch.join(format!("{name}-{language}"))
    }

    fn assert_builds_and_decides_as_pinned(&self, project: &Path, test: &str) {
        build(project).success();
        assert_unit_test_passes(project, test);
        let checked = json(&["policy", "check", text(&project.join("policy.wasm"))]);
        assert_eq!(checked["policy"]["hooks"], json!([self.hook]), "{project:?}");
        let scenario = json(&["scenario", text(&project.join("policy.scenario"))]);
        assert_eq!(scenario["passed"], 1, "{project:?}");
        assert_pins_hold(&pins(&format!("decisions/projects-{}.txt", self.version)), |policy| {
            format!("{}/{policy}", text(project))
        });
    }
}

/// The upgrade is the one that the manual describes.
fn copy_newest_sdk(language: &str, project: &Path, scratch: &Path) {
    let fresh = scratch.join(language);
    loomyard(&["policy", "new", text(&fresh), "--lang", language]).assert().success();
    let mut copy = Command::new("cp");
    copy.arg("-R").arg(fresh.join("sdk")).arg(project);
    assert_cmd::Command::from(copy).assert().success();
}

#[test]
fn projects_of_release_1_still_build_pass_their_checks_and_decide_as_they_are_pinned() {
    let scratch = tempfile::tempdir().unwrap();
    for (language, _, test) in LANGUAGES {
        OF_1_0.assert_builds_and_decides_as_pinned(&OF_1_0.unpack(language, scratch.path()), test);
    }
}

#[test]
fn their_source_decides_the_same_with_the_newest_sdk_copied_over_their_own() {
    let scratch = tempfile::tempdir().unwrap();
    for (language, _, test) in LANGUAGES {
        let project = OF_1_0.unpack(language, scratch.path());
        copy_newest_sdk(language, &project, scratch.path());
        OF_1_0.assert_builds_and_decides_as_pinned(&project, test);
    }
}

/// A project is built a second time only once the newest SDK differs from its own.
#[test]
fn projects_for_1_1_decide_as_they_are_pinned_with_their_own_sdk_and_with_the_newest() {
    for (language, _, test) in LANGUAGES {
        let scratch = [(); 2].map(|()| tempfile::tempdir().unwrap());
        let [own, upgraded] = scratch.each_ref().map(|at| OF_1_1.unpack(language, at.path()));
        copy_newest_sdk(language, &upgraded, scratch[1].path());
        let compared = Command::new("diff").arg("-r").args([&own, &upgraded]).output().unwrap();
        for project in [own].into_iter().chain((!compared.status.success()).then_some(upgraded)) {
            OF_1_1.assert_builds_and_decides_as_pinned(&project, test);
        }
    }
}

#[test]
fn a_hook_that_is_newer_than_a_projects_sdk_is_refused_with_the_way_to_upgrade() {
    let scratch = tempfile::tempdir().unwrap();
    for language in ["go", "python", "js", "c"] {
        let project = OF_1_0.unpack(language, scratch.path());
        let manifest = fs::read_to_string(project.join("policy.toml")).unwrap();
        fs::write(project.join("policy.toml"), manifest.replace("\"placement\"", "\"order\""))
            .unwrap();
        assert_mentions(
            &String::from_utf8_lossy(&build(&project).code(1).get_output().stderr),
            &["policy.toml: `order` is newer", "loomyard:policy@1.0.0", "copy its sdk/"],
        );
    }
}

#[test]
fn data_that_a_projects_sdk_cannot_read_is_refused_with_the_way_to_upgrade() {
    let scratch = tempfile::tempdir().unwrap();
    for language in ["python", "js", "c"] {
        let project = OF_1_0.unpack(language, scratch.path());
        edit(&project.join("policy.toml"), "hooks =", "data = ['README.md']\nhooks =");
        assert_mentions(
            &String::from_utf8_lossy(&build(&project).code(1).get_output().stderr),
            &["policy.toml: `data` is newer", "copy its sdk/"],
        );
    }
}
