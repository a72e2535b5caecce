//! The commands, flags and keys of results that a release offered are still there.

use serde_json::Value;

use crate::harness::json;
use crate::offered::{Names, assert_still_offered};
use crate::stdout;

/// Returns the entries under a heading of the help, each joined into one line.
fn entries(help: &str, heading: &str) -> Vec<String> {
    let mut entries: Vec<String> = Vec::new();
    let lines = help.lines().skip_while(|line| *line != heading).skip(1);
    for line in lines.take_while(|line| !line.is_empty()) {
        // A flag with no short form is indented by six spaces, and a description by more.
        match entries.last_mut().filter(|_| line.starts_with(&" ".repeat(7))) {
            Some(last) => last.extend([" ", line.trim()]),
            None => entries.push(line.trim().into()),
        }
    }
    entries
}

fn add_command(words: &[&str], names: &mut Names) {
    let help = stdout(&[words, &["-h"]].concat());
    let command = [&["loomyard"], words].concat().join(" ");
    let headings = help.lines().filter(|line| line.ends_with(':') && !line.starts_with(' '));
    for heading in headings.filter(|heading| *heading != "Commands:") {
        for (index, entry) in entries(&help, heading).iter().enumerate() {
            let flags = entry.split([' ', ',']).filter(|word| !word.is_empty());
            let mut own = Vec::from_iter(flags.take_while(|word| word.starts_with('-')));
            // The name of a positional argument is for people, so it goes by its place.
            let place = format!("<{}>", index + 1);
            own.extend(own.is_empty().then_some(&*place));
            names.extend(own.iter().map(|flag| format!("{command} {flag}")));
            if let Some((_, values)) = entry.split_once("[possible values: ") {
                let (flag, values) = (own[own.len() - 1], values.split(']').next().unwrap());
                names.extend(values.split(", ").map(|value| format!("{command} {flag} {value}")));
            }
        }
    }
    names.insert(command);
    for entry in entries(&help, "Commands:") {
        match entry.split(' ').next().unwrap() {
            "help" => {}
            word => add_command(&[words, &[word]].concat(), names),
        }
    }
}

#[test]
fn every_command_and_flag_is_still_offered() {
    let mut names = Names::new();
    add_command(&[], &mut names);
    assert_still_offered("commands.txt", &names);
}

fn add_keys(at: &str, value: &Value, names: &mut Names) {
    match value {
        Value::Object(fields) => {
            for (key, value) in fields {
                names.insert(format!("{at}.{key}"));
                add_keys(&format!("{at}.{key}"), value, names);
            }
        }
        Value::Array(items) => {
            items.iter().for_each(|own| add_keys(&format!("{at}[]"), own, names))
        }
        _ => {}
    }
}

/// Each is a command, a workload of `tests/stored/decisions`, and further arguments. Together they
/// fill every part of a result that can be empty.
const RUNS: [&str; 7] = [
    "simulate everything --policy shortest-job --shadow best-fit",
    "simulate lifecycle",
    "simulate gpus --fill 1.3 --policy tests/misbehaving/built/misbehaving.wasm:fault=nan",
    "compare everything least-allocated best-fit cheapest --seeds 3",
    "compare gpus best-fit spread --fill 1.3 --seeds 2",
    "tune locality timed-delay --search node-ms=0..10s --runs 4 --seeds 2 --copies 20 --hold-out time",
    "tune signals 0.5*best-fit+0.5*cheapest --search best-fit.weight=0..1 --runs 3 --seeds 2 \
     --search reserve_after=1..64 --jitter 0.1 --guardrail app_wait_ms.max>+20%",
];

#[test]
fn every_key_of_simulate_compare_and_tune_is_still_given() {
    let mut names = Names::new();
    for run in RUNS {
        let words = Vec::from_iter(run.split(' '));
        let [trace, config] =
            ["jsonl", "toml"].map(|ending| format!("tests/stored/decisions/{}.{ending}", words[1]));
        let result = json(&[&[words[0], &trace, "--config", &config], &words[2..]].concat());
        add_keys(&format!("{} ", words[0]), &result, &mut names);
    }
    assert_still_offered("results.txt", &names);
}
