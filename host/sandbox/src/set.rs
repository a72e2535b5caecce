//! How policies are written: `best-fit+timed-delay:node-ms=500`, `mine.wasm:@settings.json` or
//! `0.7*best-fit+0.3*spread`.

use std::borrow::Cow;
use std::fmt;
use std::fs::File;
use std::io::Read;
use std::mem::replace;
use std::path::{Path, PathBuf};

use bytesize::ByteSize;
use serde_json::{Map, Value};

use crate::{LoadError, Problem, limits};

const NATIVE: &str = "native";

/// Where a policy's code comes from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Source {
    /// The host's own fallback.
    Native,
    /// A shipped policy.
    Shipped(&'static str),
    /// A component file.
    File(PathBuf),
}

/// A policy, with its settings.
#[derive(Clone, Debug, PartialEq)]
pub struct PolicyRef {
    /// Its code.
    pub source: Source,
    /// What is passed to its `configure`.
    pub settings: Map<String, Value>,
    /// Its weight, if it is a member of its set's blend.
    pub weight: Option<f64>,
}

impl PolicyRef {
    /// A component file, with any file of settings.
    pub fn from_files(component: &Path, settings: Option<&Path>) -> Result<Self, LoadError> {
        let source = Source::File(component.into());
        let settings = settings.map(settings_file).transpose().map_err(|p| p.of(&source))?;
        Ok(Self { source, settings: settings.unwrap_or_default(), weight: None })
    }

    /// Reads policies joined by `+`. Each may have a weight and `*` before it.
    pub fn parse_set(text: &str, folder: &Path) -> Result<Vec<Self>, LoadError> {
        let member = |text| {
            let (weight, policy) = weight_and_policy(text);
            let number = |text: &str| text.parse().map_err(|_| Problem::BadWeight(text.into()));
            let weight = weight.map(number).transpose().map_err(|problem| problem.of(text))?;
            Ok(Self { weight, ..Self::parse(policy, folder)? })
        };
        Self::members(text).map(member).collect()
    }

    /// The text of each member of a set. The `+` of an exponent, as in `1e+6`, parts none.
    pub fn members(set: &str) -> impl Iterator<Item = &str> {
        let is_in_number = |at: usize| {
            let before = set[..at].rsplit(['+', '=']).next().unwrap_or_default().trim_start();
            before.ends_with(['e', 'E'])
                && set[at + 1..].starts_with(|next: char| next.is_ascii_digit())
                && format!("{before}0").parse::<f64>().is_ok()
        };
        let ends = set.match_indices('+').map(|(at, _)| at).filter(move |at| !is_in_number(*at));
        let mut start = 0;
        ends.chain([set.len()]).map(move |end| &set[replace(&mut start, end + 1)..end])
    }

    /// The paths of the components and settings files that a set names. None is opened.
    pub fn paths_in(set: &str) -> impl Iterator<Item = &str> {
        Self::members(set).map(|member| code_and_settings(weight_and_policy(member).1)).flat_map(
            |(code, settings)| {
                is_path(code).then_some(code).into_iter().chain(settings.strip_prefix('@'))
            },
        )
    }

    /// Reads one policy, and its settings file if it names one. Paths start from `folder`.
    pub fn parse(text: &str, folder: &Path) -> Result<Self, LoadError> {
        let (code, settings) = code_and_settings(text);
        let read = || {
            let source = source(code, folder)?;
            let settings = match settings.strip_prefix('@') {
                Some(path) => settings_file(&folder.join(path))?,
                None => inline_settings(settings)?,
            };
            Ok(Self { source, settings, weight: None })
        };
        read().map_err(|problem: Problem| problem.of(code))
    }
}

impl Source {
    /// `native` or a shipped policy, and never a file.
    pub fn named(name: &str) -> Result<Self, LoadError> {
        by_name(name).map_err(|problem| problem.of(name))
    }

    /// Its component, unless it is `native`.
    pub fn read(&self) -> Result<Option<Cow<'static, [u8]>>, LoadError> {
        Ok(match self {
            Self::Native => None,
            Self::Shipped(name) => loomyard_shipped::find(name).map(|shipped| shipped.bytes.into()),
            Self::File(path) => {
                Some(read_file(path, limits::COMPONENT_BYTES).map_err(|p| p.of(self))?.into())
            }
        })
    }

    /// The key of its limits in the configuration.
    pub fn short_name(&self) -> String {
        match self {
            Self::File(path) => path.file_stem().unwrap_or_default().to_string_lossy().into(),
            named => named.to_string(),
        }
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Native => f.write_str(NATIVE),
            Self::Shipped(name) => f.write_str(name),
            Self::File(path) => path.display().fmt(f),
        }
    }
}

fn weight_and_policy(member: &str) -> (Option<&str>, &str) {
    // A `*` after a colon is in a setting.
    match member.split_once('*').filter(|(before, _)| !before.contains(':')) {
        Some((weight, policy)) => (Some(weight.trim()), policy.trim()),
        None => (None, member),
    }
}

fn code_and_settings(text: &str) -> (&str, &str) {
    let text = text.trim();
    // A path may itself hold a colon.
    let code_end = text.find(".wasm:").map(|at| at + ".wasm".len());
    let code_end = code_end.or_else(|| text.find(':').filter(|_| !text.ends_with(".wasm")));
    let (code, settings) = text.split_at(code_end.unwrap_or(text.len()));
    (code.trim_end(), settings.get(1..).unwrap_or_default().trim())
}

fn is_path(code: &str) -> bool {
    code.contains(['.', '/', '\\'])
}

fn source(code: &str, folder: &Path) -> Result<Source, Problem> {
    if code.is_empty() {
        return Err(Problem::Syntax("a policy in the set has no name".into()));
    }
    if code.contains('*') {
        return Err(Problem::Syntax(
            "only a member of a set may have a weight, and only one".into(),
        ));
    }
    if is_path(code) { Ok(Source::File(folder.join(code))) } else { by_name(code) }
}

fn by_name(name: &str) -> Result<Source, Problem> {
    let name = name.to_lowercase();
    if name == NATIVE {
        return Ok(Source::Native);
    }
    if let Some(shipped) = loomyard_shipped::find(&name) {
        return Ok(Source::Shipped(shipped.name));
    }
    let names = loomyard_shipped::ALL.iter().map(|shipped| shipped.name).chain([NATIVE]);
    let nearest = names.map(|known| (strsim::damerau_levenshtein(known, &name), known)).min();
    Err(Problem::NotShipped(match nearest.filter(|(distance, _)| *distance <= 3) {
        Some((_, known)) => format!("Did you mean `{known}`? If not, see"),
        None => "See".into(),
    }))
}

/// A value that reads as JSON is that, and any other is text.
fn inline_settings(text: &str) -> Result<Map<String, Value>, Problem> {
    let mut settings = Map::new();
    for setting in text.split(',').map(str::trim).filter(|setting| !setting.is_empty()) {
        let (key, value) = (setting.split_once('='))
            .ok_or_else(|| Problem::Syntax(format!("the setting `{setting}` has no value")))?;
        let (key, value) = (key.trim(), value.trim());
        let value = serde_json::from_str(value).unwrap_or_else(|_| value.into());
        if settings.insert(key.into(), value).is_some() {
            return Err(Problem::Syntax(format!("`{key}` is set twice")));
        }
    }
    Ok(settings)
}

fn settings_file(path: &Path) -> Result<Map<String, Value>, Problem> {
    let bytes = read_file(path, limits::SETTINGS_BYTES)?;
    serde_json::from_reader(encoding_rs_io::DecodeReaderBytes::new(&bytes[..]))
        .map_err(|cause| Problem::SettingsFile { path: path.into(), cause })
}

fn read_file(path: &Path, limit: u64) -> Result<Vec<u8>, Problem> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(limit + 1).read_to_end(&mut bytes))
        .map_err(|cause| Problem::Unreadable { path: path.into(), cause })?;
    if bytes.len() as u64 > limit {
        return Err(Problem::TooLarge { path: path.into(), limit: ByteSize(limit) });
    }
    Ok(bytes)
}
