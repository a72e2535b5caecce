//! `loomyard policy new` and `build`

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use loomyard_authoring::{Language, Project};
use loomyard_core::policy::Hook;
use loomyard_sandbox::COMPONENT_BYTES;
use serde_json::{Map, json};

use crate::commands::{Common, one_of};
use crate::show::{count, join};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Start a policy: a small working one, with a test, a scenario and the SDK
    New {
        /// A new or empty folder, which also names the policy
        #[arg(value_name = "DIR")]
        folder: PathBuf,
        #[arg(long, value_parser = one_of::<Language>(&["rust", "go", "python", "js", "c"]))]
        lang: Language,
        #[arg(long, default_value = "placement", value_parser = one_of::<Hook>(Hook::NAMES))]
        hook: Hook,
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

impl Command {
    pub fn run(self, common: &Common) -> Result<()> {
        match self {
            Self::New { folder, lang, hook } => {
                Project::create(&folder, lang, hook)?;
                let shown = folder.display();
                common.print(&json!({"folder": shown.to_string(), "language": lang, "hook": hook}), || {
                    format!("{shown} has a policy for {hook}. Next:\n\n  loomyard policy build {shown}\n  loomyard policy check {}", folder.join("policy.wasm").display())
                })
            }
            Self::Build { folder, output } => {
                build(common, &folder, &output.unwrap_or_else(|| folder.join("policy.wasm")))
            }
        }
    }
}

/// A toolchain may read any file in a project, so only an earlier build may be replaced there.
fn is_source_of(project: &Path, file: &Path) -> bool {
    let (Ok(project), Ok(file)) = (project.canonicalize(), file.canonicalize()) else {
        return false;
    };
    file.starts_with(project)
        && file.is_file()
        && file.extension().is_none_or(|extension| extension != "wasm")
        && std::fs::read(file).is_ok_and(|bytes| !bytes.starts_with(b"\0asm"))
}

fn build(common: &Common, folder: &Path, output: &Path) -> Result<()> {
    let project = Project::open(folder)?;
    ensure!(
        !is_source_of(folder, output),
        "cannot write {}: it is also an input, as a file of the project. Give another path",
        output.display()
    );
    let destination = common.files().reading(project.inputs()).output(output)?;
    let (sandbox, component) = (common.config()?.sandbox()?, project.build()?);
    ensure!(
        component.len() as u64 <= COMPONENT_BYTES,
        "the component has {} bytes, which is over the limit of 64 MiB. Embed less data in it",
        count(component.len() as u64)
    );
    // Loading the component finds mistakes that a compiler cannot, and caches its code for later
    // commands.
    let label = output.file_stem().unwrap_or_default().to_string_lossy();
    let loaded = sandbox.load_bytes(&label, &component, &Map::new());
    destination.write(&component)?;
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
