//! A project's WIT: bindings from it, and components to it.

use std::path::PathBuf;

use wasi_preview1_component_adapter_provider::{
    WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME, WASI_SNAPSHOT_PREVIEW1_REACTOR_ADAPTER,
};
use wit_bindgen_core::wit_parser::{Resolve, WorldId};
use wit_bindgen_core::{Files, WorldGenerator};
use wit_component::{ComponentEncoder, StringEncoding, embed_component_metadata};

use crate::{Error, Project, read, write};

/// The world with just the project's hooks.
pub const OWN_WORLD: &str = "own-policy";
/// Bindings are made for every hook, so that an SDK is one piece of code whichever are exported.
pub const FULL_WORLD: &str = "full-policy";

impl Project {
    /// A copy of the package, with the project's own world added.
    pub(crate) fn own_wit(&self) -> Result<PathBuf, Error> {
        let (from, to) = (self.path("sdk/wit"), self.path("build/wit"));
        for entry in from.read_dir().map_err(Error::io(&from))? {
            let entry = entry.map_err(Error::io(&from))?;
            write(&to.join(entry.file_name()), read(&entry.path())?)?;
        }
        let exports: String = self.hooks.iter().map(|hook| format!(" export {hook};")).collect();
        write(&to.join("own.wit"), format!("world {OWN_WORLD} {{ include base;{exports} }}\n"))?;
        Ok(to)
    }

    pub(crate) fn world(&self, name: &str) -> Result<(Resolve, WorldId), Error> {
        let folder = if name == OWN_WORLD { self.own_wit()? } else { self.path("sdk/wit") };
        let mut resolve = Resolve::default();
        let world = resolve
            .push_dir(folder)
            .and_then(|(package, _)| resolve.select_world(&[package], Some(name)));
        Ok((resolve, world.map_err(|cause| Error::Component("read sdk/wit", cause))?))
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
