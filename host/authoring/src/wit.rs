//! A project's WIT: bindings from it, and components to it.
//!
//! It is always the copy in the project's `sdk/`, and never the one embedded here, because the SDK
//! beside it is written for that version alone.

use std::path::PathBuf;

use loomyard_core::policy::Export;
use wasi_preview1_component_adapter_provider::{
    WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME, WASI_SNAPSHOT_PREVIEW1_REACTOR_ADAPTER,
};
use wit_bindgen_core::wit_parser::{PackageId, Resolve, SourceMap, WorldId};
use wit_bindgen_core::{Files, WorldGenerator};
use wit_component::{ComponentEncoder, StringEncoding, embed_component_metadata};

use crate::project::MANIFEST;
use crate::{Error, Project, read, write};

/// The world with just the project's hooks.
pub const OWN_WORLD: &str = "own-policy";
/// Bindings are made for every hook of the project's WIT, so that an SDK is one piece of code
/// whichever are exported. The WIT has no such world, since a released world cannot gain a hook.
pub const FULL_WORLD: &str = "every-hook";
const WORLDS_FILE: &str = "own.wit";

/// The WIT package that a project carries.
pub struct Package {
    resolve: Resolve,
    id: PackageId,
}

impl Package {
    /// An interface's full name, with the version, or `None` if this version lacks it.
    pub fn interface(&self, name: &str) -> Option<String> {
        self.resolve.id_of(*self.resolve.packages[self.id].interfaces.get(name)?)
    }
}

fn unreadable(cause: impl Into<anyhow::Error>) -> Error {
    Error::Component("read sdk/wit", cause.into())
}

impl Project {
    pub(crate) fn package(&self) -> Result<Package, Error> {
        let mut resolve = Resolve::default();
        let (id, _) = resolve.push_dir(self.path("sdk/wit")).map_err(unreadable)?;
        Ok(Package { resolve, id })
    }

    /// The source of [`OWN_WORLD`] and [`FULL_WORLD`].
    fn worlds(&self) -> Result<String, Error> {
        let package = self.package()?;
        let known = |hook: &&str| package.interface(hook).is_some();
        let own = Vec::from_iter(self.hooks.iter().map(String::as_str));
        if let Some(hook) = own.iter().find(|hook| !known(hook)) {
            let cause = format!(
                "`{hook}` is newer than this project's sdk/, which has {}. \
                 Make a new project, and copy its sdk/ over this one",
                package.resolve.packages[package.id].name
            );
            return Err(Error::Manifest(self.path(MANIFEST), cause));
        }
        let world = |name: &str, hooks: Vec<&str>| {
            let exports: String = hooks.iter().map(|hook| format!(" export {hook};")).collect();
            format!("world {name} {{ include base;{exports} }}\n")
        };
        let every = Export::NAMES.iter().copied().filter(known).collect();
        Ok(world(OWN_WORLD, own) + &world(FULL_WORLD, every))
    }

    /// A copy of the package with the two worlds added, for tools that read a folder.
    pub(crate) fn own_wit(&self) -> Result<PathBuf, Error> {
        let (from, to) = (self.path("sdk/wit"), self.path("build/wit"));
        for entry in from.read_dir().map_err(Error::io(&from))? {
            let entry = entry.map_err(Error::io(&from))?;
            write(&to.join(entry.file_name()), read(&entry.path())?)?;
        }
        write(&to.join(WORLDS_FILE), self.worlds()?)?;
        Ok(to)
    }

    pub(crate) fn world(&self, name: &str) -> Result<(Resolve, WorldId), Error> {
        let (mut sources, mut resolve) = (SourceMap::new(), Resolve::default());
        sources.push_str(WORLDS_FILE, self.worlds()?);
        sources.push_dir(&self.path("sdk/wit")).map_err(unreadable)?;
        let parsed = sources.parse().map_err(|(_, cause)| unreadable(cause))?;
        let package = resolve.push_group(parsed).map_err(unreadable)?;
        let world = resolve.select_world(&[package], Some(name)).map_err(unreadable)?;
        Ok((resolve, world))
    }

    /// Each file's name and text.
    pub(crate) fn bindings(
        &self,
        mut generator: Box<dyn WorldGenerator>,
    ) -> Result<Vec<(String, String)>, Error> {
        let ((mut resolve, world), mut files) = (self.world(FULL_WORLD)?, Files::default());
        generator
            .generate(&mut resolve, world, &mut files)
            .map_err(|cause| Error::Component("generate bindings", cause))?;
        Ok(files
            .iter()
            .map(|(name, text)| (name.into(), String::from_utf8_lossy(text).into()))
            .collect())
    }

    /// Makes a component of a module that exports every hook. Only the project's own are kept.
    pub(crate) fn componentize(&self, mut module: Vec<u8>) -> Result<Vec<u8>, Error> {
        let (resolve, world) = self.world(OWN_WORLD)?;
        embed_component_metadata(&mut module, &resolve, world, StringEncoding::UTF8, false)
            .map_err(|cause| Error::Component("describe the module", cause))?;
        encode(&module)
    }
}

/// Makes a component of a module that describes its own world.
pub fn encode(module: &[u8]) -> Result<Vec<u8>, Error> {
    let encoded = ComponentEncoder::default().validate(true).module(module).and_then(|encoder| {
        encoder
            .adapter(WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME, WASI_SNAPSHOT_PREVIEW1_REACTOR_ADAPTER)?
            .encode()
    });
    encoded.map_err(|cause| Error::Component("make a component of the module", cause))
}
