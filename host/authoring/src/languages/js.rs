//! JavaScript, by componentize-qjs, which puts QuickJS in the component.

use super::typescript;
use crate::tool::Tool;
use crate::wit::{FULL_WORLD, OWN_WORLD};
use crate::{Error, Project, read, write};

const NPX: Tool = Tool {
    program: "npx",
    install: "conda install -c conda-forge nodejs    # or Node 20 or later from https://nodejs.org",
};

pub fn generate_bindings(project: &Project) -> Result<(), Error> {
    write(
        &project.path("sdk/generated/wit.d.ts"),
        typescript::declarations(&project.world(FULL_WORLD)?.0),
    )?;
    write(&project.path("sdk/generated/hooks.js"), format!("export default {:?};\n", project.hooks))
}

pub fn compile(project: &Project) -> Result<Vec<u8>, Error> {
    let mut command = NPX.command(project);
    command
        .args([
            "--yes",
            "--prefer-offline",
            "componentize-qjs@0.5.0",
            "--sync",
            "--world",
            OWN_WORLD,
            "--wit",
        ])
        .arg(project.own_wit()?);
    NPX.run(command.args([
        "--js",
        "sdk/component.js",
        "--module-root",
        ".",
        "--output",
        "build/component.wasm",
    ]))?;
    read(&project.path("build/component.wasm"))
}
