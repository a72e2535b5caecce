//! The command line, end to end.

mod blends;
mod check;
mod commands;
mod compare;
mod delay;
mod errors;
mod gangs;
mod harness;
mod hooks;
mod known_optimum;
mod misbehaving;
mod offered;
mod opportunistic;
mod outputs;
mod pins;
mod preemption;
mod quotas;
mod report;
mod results;
mod reuse;
mod signals;
mod simulate;
mod stored;
mod stored_names;
mod tune;
mod verdicts;
mod victims;

use harness::{assert_mentions, loomyard};

/// A scratch folder for traces and settings.
struct Files(tempfile::TempDir);

impl Files {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn path(&self, name: &str) -> String {
        self.0.path().join(name).to_str().unwrap().into()
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) -> String {
        std::fs::write(self.path(name), content).unwrap();
        self.path(name)
    }

    fn trace(&self, records: &str) -> String {
        self.write("trace.jsonl", format!("{{\"loomyard\": {{\"version\": 1}}}}\n{records}"))
    }

    fn generate(&self, options: &str) -> String {
        let mut command = loomyard(&["generate"]);
        self.write(
            "made.jsonl",
            &command.args(options.split(' ')).assert().success().get_output().stdout,
        )
    }
}

fn stdout(args: &[&str]) -> String {
    String::from_utf8(loomyard(args).assert().success().get_output().stdout.clone()).unwrap()
}
