//! `loomyard policy list` and `inspect`

use anyhow::Result;
use loomyard_core::policy::{Hook, Info};
use loomyard_sandbox::{Loaded, PolicyRef, Sandbox};
use rayon::prelude::*;
use serde::Serialize;
use serde_json::{Map, Value};

use crate::commands::Common;
use crate::show::{count, join, table};

#[derive(Serialize)]
struct Description {
    #[serde(flatten)]
    info: Info,
    default: bool,
    settings: Map<String, Value>,
    digest: Option<String>,
    bytes: usize,
}

#[derive(Serialize)]
struct Listing {
    policies: Vec<Description>,
}

pub fn inspect(common: &Common, policy: &str) -> Result<()> {
    let description = Description::load(&common.config()?.sandbox()?, policy)?;
    common.print(&description, || description.text())
}

pub fn list(common: &Common) -> Result<()> {
    let sandbox = common.config()?.sandbox()?;
    let shipped = loomyard_shipped::ALL.par_iter().map(|shipped| shipped.name);
    let policies = shipped.chain(["native"]).map(|name| Description::load(&sandbox, name));
    let listing = Listing { policies: policies.collect::<Result<_>>()? };
    common.print(&listing, || table(listing.policies.iter().map(Description::row)))
}

impl Description {
    fn load(sandbox: &Sandbox, text: &str) -> Result<Self> {
        let policy = PolicyRef::parse(text, "".as_ref())?;
        let Loaded { info, settings, digest, bytes, .. } = sandbox.load(&policy)?;
        let default = loomyard_shipped::DEFAULTS.contains(&policy.source.to_string().as_str());
        Ok(Self { info, default, settings, digest, bytes })
    }

    fn hooks(&self) -> String {
        join(self.info.hooks.iter().map(Hook::to_string))
    }

    fn row(&self) -> [String; 3] {
        let hooks = if self.info.hooks == Hook::ALL { "every hook".into() } else { self.hooks() };
        let default = if self.default { " (default)" } else { "" };
        [hooks, format!("{}{default}", self.info.name), self.info.summary.clone()]
    }

    fn text(&self) -> String {
        let Info { name, version, summary, score_scope, chooses_devices, .. } = &self.info;
        let devices = if *chooses_devices { ", device-choice" } else { "" };
        let mut rows = vec![
            ["Policy".into(), format!("{name} {version}")],
            ["Summary".into(), summary.clone()],
            ["Hooks".into(), self.hooks() + devices],
        ];
        if self.info.hooks.contains(&Hook::Placement) {
            rows.push(["Score scope".into(), format!("{score_scope:?}").to_lowercase()]);
        }
        let settings = self.settings.iter().map(|(key, value)| format!("{key}={value}"));
        let settings = settings.reduce(|all, next| format!("{all},{next}"));
        rows.push(["Settings".into(), settings.unwrap_or_else(|| "none".into())]);
        if let Some(digest) = &self.digest {
            rows.push(["Size".into(), format!("{} bytes", count(self.bytes as u64))]);
            rows.push(["SHA-256".into(), digest.clone()]);
        }
        table(rows)
    }
}
