//! What differs by language.

mod c;
mod go;
mod js;
mod python;
mod rust;
mod typescript;

use crate::{Error, Language, Project};

/// The file to edit, and the line of the README that runs its test.
pub fn source_and_test(language: Language) -> (&'static str, &'static str) {
    match language {
        Language::Rust => ("src/lib.rs", "cargo test"),
        Language::Go => ("policy.go", "go test ."),
        Language::Python => ("policy.py", "python3 -m pytest"),
        Language::Js => ("policy.js", "node --test"),
        Language::C => ("policy.c", "make test"),
    }
}

/// Generates the bindings that need no other program. Rust's come from a macro, and Python's from
/// its toolchain.
pub fn generate_bindings(project: &Project) -> Result<(), Error> {
    match project.language {
        Language::Rust | Language::Python => Ok(()),
        Language::Go => go::generate_bindings(project),
        Language::Js => js::generate_bindings(project),
        Language::C => c::generate_bindings(project),
    }
}

pub fn compile(project: &Project) -> Result<Vec<u8>, Error> {
    match project.language {
        Language::Rust => rust::compile(project),
        Language::Go => go::compile(project),
        Language::Python => python::compile(project),
        Language::Js => js::compile(project),
        Language::C => c::compile(project),
    }
}
