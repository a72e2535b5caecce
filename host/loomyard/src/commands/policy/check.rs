//! `loomyard policy check` and `eval`

use std::path::Path;
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use loomyard_check::{Failure, Report, probe};
use loomyard_core::policy::{Info, Replay};
use loomyard_sandbox::{Loaded, PolicyRef};
use loomyard_sim::printable;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::commands::Common;
use crate::config::read_text;
use crate::show::{self, count, join, labelled, percent};

#[derive(Serialize)]
struct Checked<'a> {
    passed: bool,
    policy: &'a Info,
    bytes: usize,
    /// The time taken to compile the policy, unless it was cached, and to start it.
    load_seconds: f64,
    #[serde(flatten)]
    report: Report,
}

fn load(common: &Common, policy: &str) -> Result<Loaded> {
    Ok(common.config()?.sandbox()?.load(&PolicyRef::parse(policy, Path::new(""))?)?)
}

pub fn check(common: &Common, policy: &str, save: Option<&Path>) -> Result<()> {
    let mut files = common.files().reading_sets([policy]);
    let save = files.optional_output(save)?;
    let start = Instant::now();
    let loaded = load(common, policy)?;
    let (load_seconds, report) = (start.elapsed().as_secs_f64(), loomyard_check::check(&loaded));
    let checked = Checked {
        passed: report.failure.is_none(),
        policy: &loaded.info,
        bytes: loaded.bytes,
        load_seconds,
        report,
    };
    let printed = common.print(&checked, || checked.text());
    let Some(Failure { flaw, input, replays }) = &checked.report.failure else { return printed };
    let name = &loaded.info.name;
    let unsaved = || format!("`{name}` fails: {flaw}\nIts input was not saved");
    // The default path is checked only after a failure, so that a sound policy passes in a
    // read-only folder too.
    let save = save.map_or_else(|| files.output(Path::new("failing-input.json")), Ok);
    let save = save.with_context(unsaved)?;
    let file = save.path().display().to_string();
    save.write(serde_json::to_vec_pretty(input)?).with_context(unsaved)?;
    match replays {
        true => bail!(
            "`{name}` fails: {flaw}\nThe smallest failing input is in {file}. Replay it with:\n  loomyard policy eval {policy} {file}"
        ),
        false => bail!(
            "`{name}` fails: {flaw}\nIts input is in {file}, but it fails only after many earlier calls, so look for state that grows"
        ),
    }
}

impl Checked<'_> {
    fn text(&self) -> String {
        let (Info { name, version, .. }, report) = (self.policy, &self.report);
        let mut rows = vec![(
            "Policy",
            format!(
                "{name} {version}, of {} bytes, loaded in {:.2} s",
                count(self.bytes as u64),
                self.load_seconds
            ),
        )];
        rows.push((
            "Contract",
            format!(
                "its imports, settings and exports are right: {}",
                join(self.policy.hooks.iter().map(ToString::to_string))
            ),
        ));
        rows.extend(report.hooks.iter().map(|(hook, cost)| {
            let time = format!(
                "a median of {:.0} µs, and at most {:.0}",
                cost.median_micros, cost.most_micros
            );
            let fuel = format!(
                "{} of {} ({})",
                count(cost.fuel),
                count(cost.fuel_limit),
                percent(cost.fuel, cost.fuel_limit)
            );
            ("Cost", format!("{hook}: {} questions; {time}; fuel up to {fuel}", cost.questions))
        }));
        let [used, limit] = [report.memory_bytes, report.memory_limit_bytes]
            .map(|bytes| bytes as f64 / f64::from(1 << 20));
        rows.push(("Memory", format!("{used:.1} of {limit:.0} MiB")));
        rows.extend(report.warnings.iter().map(|warning| ("Warning", warning.clone())));
        rows.push((
            "Result",
            if self.passed {
                "passed: no fault, and the same answers however it was asked"
            } else {
                "FAILED"
            }
            .into(),
        ));
        labelled(rows)
    }
}

fn read_replay(path: &Path) -> Result<Replay> {
    /// The version is read first, so that a newer file is not refused for its new keys.
    #[derive(Deserialize)]
    struct Versioned {
        version: u32,
    }
    let (text, path) = (read_text(path)?, path.display());
    let foreign =
        || format!("{path} is not an input that `policy check` or `policy faults --save` wrote");
    let Versioned { version } = serde_json::from_str(&text).with_context(foreign)?;
    ensure!(
        version == Replay::VERSION,
        "{path} has version {version}, and this Loomyard reads version {}. Upgrade it",
        Replay::VERSION
    );
    serde_json::from_str(&text).with_context(foreign)
}

pub fn eval(common: &Common, policy: &str, input: &Path) -> Result<()> {
    let replay = read_replay(input)?;
    let loaded = load(common, policy)?;
    // The question is asked once by itself for its printed output, because the probe asks it
    // several times.
    let _ = replay.ask(&mut *loaded.instantiate());
    let log = loaded.meter.lines();
    let printed = log
        .iter()
        .flat_map(|entry| entry.lines())
        .map(|line| format!("printed: {}\n", printable(line)))
        .collect::<String>();
    match probe(&loaded, &replay) {
        Ok(answer) => common
            .print(&json!({"answer": answer, "log": log}), || printed + &json!(answer).to_string()),
        Err(flaw) if flaw.is_of_input() => bail!("{}: {}", input.display(), flaw.message),
        Err(flaw) => {
            common.print(&json!({"fault": flaw, "log": log}), || {
                printed + &show::fault(&flaw.to_string(), &flaw.backtrace)
            })?;
            bail!("`{}` fails on this input", loaded.info.name)
        }
    }
}
