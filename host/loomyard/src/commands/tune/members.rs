//! The policies whose numbers can be searched, and how each is written with other numbers.

use std::path::Path;

use anyhow::{Result, ensure};
use loomyard_sandbox::{Loaded, PolicyRef, Sandbox};
use serde_json::{Map, Value};

/// A policy of the set, or a default policy for a hook that the set leaves open.
#[derive(Clone)]
pub struct Member {
    /// What its keys start with.
    pub name: String,
    pub weight: Option<f64>,
    /// The settings that it is given, without its defaults.
    pub given: Map<String, Value>,
    pub loaded: Loaded,
    /// Whether it is written in the set. A default policy is not, until it is given a setting.
    pub is_in_set: bool,
    code: String,
    /// How it is written, without its weight.
    text: String,
}

impl Member {
    /// The set's policies, and then those of `defaults` that still decide something.
    pub fn all(sandbox: &Sandbox, set: &str, defaults: &[Loaded]) -> Result<Vec<Self>> {
        let mut members = Vec::new();
        for (policy, text) in
            PolicyRef::parse_set(set, Path::new(""))?.iter().zip(PolicyRef::members(set))
        {
            let weight = policy.weight;
            let text = text.split_once('*').filter(|_| weight.is_some()).map_or(text, |cut| cut.1);
            members.push(Self {
                name: policy.source.short_name(),
                weight,
                given: policy.settings.clone(),
                loaded: sandbox.load(policy)?,
                is_in_set: true,
                code: policy.source.to_string(),
                text: text.trim().into(),
            });
        }
        let filled = Vec::from_iter(members.iter().flat_map(|own| own.loaded.info.hooks.clone()));
        let is_open = |own: &&Loaded| !own.info.hooks.iter().any(|hook| filled.contains(hook));
        members.extend(defaults.iter().filter(is_open).map(Self::of_default));
        number_namesakes(&mut members);
        Ok(members)
    }

    fn of_default(loaded: &Loaded) -> Self {
        let name = &loaded.info.name;
        Self {
            name: name.clone(),
            weight: None,
            given: Map::new(),
            loaded: loaded.clone(),
            is_in_set: false,
            code: name.clone(),
            text: name.clone(),
        }
    }

    /// Starts the policy again with what is now in `given`, and writes those settings inline.
    pub fn reconfigure(&mut self) -> Result<()> {
        self.loaded =
            self.loaded.with_settings(&self.given).map_err(|cause| cause.of(&self.code))?;
        let settings = self.given.iter().map(|(key, value)| format!("{key}={}", inline(value)));
        self.text = format!("{}:{}", self.code, Vec::from_iter(settings).join(","));
        self.is_in_set = true;
        let read_back = PolicyRef::parse_set(&self.text, Path::new(""));
        ensure!(
            read_back.is_ok_and(|set| matches!(&set[..], [only] if only.settings == self.given)),
            "the settings of `{}` cannot be written as `key=value,...`, because one of them holds a \
             list or a table. Make that its default, and leave it out of the file",
            self.code
        );
        Ok(())
    }

    pub fn written(&self) -> String {
        self.weight.map_or_else(|| self.text.clone(), |weight| format!("{weight}*{}", self.text))
    }
}

/// A blend may have one policy twice, as `spread#1` and `spread#2`.
fn number_namesakes(members: &mut [Member]) {
    let names = Vec::from_iter(members.iter().map(|member| member.name.clone()));
    for (index, member) in members.iter_mut().enumerate() {
        let count = |names: &[String]| names.iter().filter(|name| **name == member.name).count();
        if count(&names) > 1 {
            member.name = format!("{}#{}", member.name, count(&names[..=index]));
        }
    }
}

/// Writes a value so that no part of it reads as the end of a setting or of a policy.
fn inline(value: &Value) -> String {
    let is_word = |text: &str| {
        text.chars().all(|letter| letter.is_alphanumeric() || "-_./".contains(letter))
            && !text.ends_with(".wasm")
            && serde_json::from_str::<Value>(text).is_err()
    };
    match value {
        Value::String(text) if is_word(text) => text.clone(),
        Value::String(_) => value.to_string().replace(',', r"\u002c").replace('+', r"\u002b"),
        _ => value.to_string(),
    }
}
