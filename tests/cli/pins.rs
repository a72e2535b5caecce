//! Tables of pinned decision digests. `tests/stored/README.md` describes them.

use std::fs;
use std::io::Read;

use rayon::prelude::*;
use serde_json::Value;

use super::harness::{json, loomyard, root};

pub struct Pin {
    pub digest: String,
    pub workload: String,
    pub policy: String,
    pub flags: Vec<String>,
}

/// Reads a table under `tests/stored`.
pub fn pins(table: &str) -> Vec<Pin> {
    let text = fs::read_to_string(root().join("tests/stored").join(table)).unwrap();
    let rows = text.lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
    let pin = |row: &str| {
        let mut words = row.split_whitespace().map(String::from);
        let mut next = || words.next().unwrap_or_else(|| panic!("a short row in {table}: {row}"));
        Pin { digest: next(), workload: next(), policy: next(), flags: words.collect() }
    };
    rows.map(pin).collect()
}

fn unpack(version: &str, language: &str) -> Vec<u8> {
    // A later component is packed as its difference from release 1's, which shares its runtime.
    let earlier = if version == "1.0" { Vec::new() } else { unpack("1.0", language) };
    let packed = root().join(format!("tests/stored/languages-{version}/{language}.wasm.zst"));
    let (packed, mut component) = (fs::read(packed).unwrap(), Vec::new());
    let mut decoder = zstd::Decoder::with_ref_prefix(&packed[..], &earlier).unwrap();
    decoder.read_to_end(&mut component).unwrap();
    component
}

/// Replays the rows of these languages with the components that were compiled against a version
/// of the WIT.
pub fn assert_compiled_policies_hold(version: &str, languages: &[&str]) {
    let folder = tempfile::tempdir().unwrap();
    let locate = |policy: &str| format!("{}/{policy}", folder.path().display());
    for language in languages {
        let file = format!("{language}.wasm");
        fs::write(locate(&file), unpack(version, language)).unwrap();
        let mut pins = pins(&format!("decisions/languages-{version}.txt"));
        pins.retain(|pin| pin.policy.starts_with(&file));
        // Compiled first, or each row would compile it at once.
        loomyard(&["policy", "inspect", &locate(&file)]).assert().success();
        assert_pins_hold(&pins, locate);
        if version != "1.0" {
            assert_answers_hold("every-language", &locate(&file));
        }
    }
}

/// Puts to a component the stored inputs of `policy eval` that have an answer under this name.
pub fn assert_answers_hold(name: &str, component: &str) {
    let answers = fs::read(root().join("tests/stored/inputs-2/answers.json")).unwrap();
    let answers: Value = serde_json::from_slice(&answers).unwrap();
    for (input, answer) in answers[name].as_object().unwrap() {
        let found = json(&["policy", "eval", component, &format!("tests/stored/inputs-2/{input}")]);
        assert_eq!(found["answer"], *answer, "{component} on {input}");
    }
}

impl Pin {
    /// The digest, or why there is none to trust.
    fn replay(&self, policy: &str) -> Result<String, String> {
        let file = |ending| format!("tests/stored/decisions/{}.{ending}", self.workload);
        let mut command = loomyard(&["simulate", &file("jsonl"), "--config", &file("toml")]);
        let output = command.args(["--policy", policy, "--json"]).args(&self.flags).output();
        let output = output.unwrap();
        if !output.status.success() {
            return Err(format!("{}: {}", output.status, String::from_utf8_lossy(&output.stderr)));
        }
        let result: Value = serde_json::from_slice(&output.stdout).unwrap();
        // After a fault the fallback decides, and the pin would no longer be the policy's.
        if result["policy_faults"] != 0 {
            return Err(result["faults"].to_string());
        }
        Ok(result["decision_digest"].as_str().unwrap().into())
    }
}

/// Replays every row, and lists all that differ. `locate` turns a row's policy into `--policy`.
pub fn assert_pins_hold(pins: &[Pin], locate: impl Fn(&str) -> String + Sync) {
    assert!(!pins.is_empty());
    let difference = |pin: &Pin| {
        let found = pin.replay(&locate(&pin.policy)).unwrap_or_else(|cause| cause);
        let Pin { digest, workload, policy, flags } = pin;
        let row = format!("{digest} {workload} {policy} {}", flags.join(" "));
        (found != *digest).then(|| format!("{} is now {found}", row.trim_end()))
    };
    let differences: Vec<_> = pins.par_iter().filter_map(difference).collect();
    assert!(
        differences.is_empty(),
        "{} of {} pins differ. A pin changes only in a commit that says why.\n{}",
        differences.len(),
        pins.len(),
        differences.join("\n")
    );
}
