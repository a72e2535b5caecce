//! `loomyard policy new` and `build`

use std::path::{Path, PathBuf};

use anyhow::Result;
use loomyard_authoring::{Export, Language, Project};
use serde_json::{Map, json};

use crate::show::{count, join};
use crate::verbs::{Common, one_of, write_file};

#[derive(clap::Subcommand)]
pub enum Verb {
    /// Start a policy: a small working one, with a test, a scenario and the SDK
    New {
        /// A new or empty folder, which also names the policy
        #[arg(value_name = "DIR")]
        folder: PathBuf,
        #[arg(long, value_parser = one_of::<Language>(&["rust", "go", "python", "js", "c"]))]
        lang: Language,
        #[arg(long, default_value = "placement", value_parser = one_of::<Export>(&["placement", "locality-delay", "reuse", "promotion"]))]
        hook: Export,
    },
    /// Compile a policy's folder to a component
    Build {
        #[arg(value_name = "DIR", default_value = ".")]
        folder: PathBuf,
        /// Write here, and not to policy.wasm in the folder
        #[arg(long, short, value_name = "FILE")]
        output: Option<PathBuf>,
    },
}

impl Verb {
    pub fn run(self, common: &Common) -> Result<()> {
        match self {
            Self::New { folder, lang, hook } => {
                Project::create(&folder, lang, hook)?;
                let shown = folder.display();
                common.print(&json!({"folder": shown.to_string(), "language": lang, "hook": hook}), || {
                    format!("{shown} has a {hook} policy. Next:\n\n  loomyard policy build {shown}\n  loomyard policy check {}", folder.join("policy.wasm").display())
                })
            }
            Self::Build { folder, output } => {
                build(common, &folder, &output.unwrap_or_else(|| folder.join("policy.wasm")))
            }
        }
    }
}

fn build(common: &Common, folder: &Path, output: &Path) -> Result<()> {
    let (sandbox, component) = (common.config()?.sandbox()?, Project::open(folder)?.build()?);
    // Loading it shows what a compiler cannot, and leaves it compiled for the commands to come.
    let label = output.file_stem().unwrap_or_default().to_string_lossy();
    let loaded = sandbox.load_bytes(&label, &component, &Map::new());
    write_file(output, &component)?;
    let info = loaded.map_err(|problem| problem.of(output.display()))?.info;
    let (file, bytes) = (output.display().to_string(), component.len());
    common.print(
        &json!({"file": file, "bytes": bytes, "name": info.name, "hooks": info.hooks}),
        || {
            let hooks = join(info.hooks.iter().map(ToString::to_string));
            format!("Wrote {file}: `{}`, for {hooks}, in {} bytes", info.name, count(bytes as u64))
        },
    )
}
