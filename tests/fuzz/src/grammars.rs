//! The small grammars. An input is the name of one, a space, and its text.

// It is part of the command-line program, which no crate can depend on.
#[path = "../../../host/loomyard/src/commands/tune/request.rs"]
#[expect(dead_code, reason = "the program reads the other fields")]
mod search;

use std::path::Path;

use loomyard_core::{ResourceNames, Size};
use loomyard_experiments::{ExperimentKind, Plan};
use loomyard_pods::Quantity;
use loomyard_sandbox::{PolicyRef, Source};
use loomyard_server::wire::{decode_token, encode_token};

pub fn read(input: &[u8]) -> bool {
    let input = String::from_utf8_lossy(input);
    match input.trim_end_matches('\n').split_once(' ') {
        // With `@`, it would open whatever file the fuzzer named.
        Some(("set", text)) if !text.contains('@') => set(text).is_some(),
        Some(("search", text)) => range(text).is_some(),
        Some(("size", text)) => size(text).is_some(),
        Some(("quantity", text)) => text.parse::<Quantity>().is_ok(),
        Some(("guardrail", text)) => guardrail(text).is_some(),
        Some(("metric", text)) => plan().focus(text).is_ok(),
        Some(("duration", text)) => humantime::parse_duration(text).is_ok(),
        Some(("token", text)) => token(text).is_some(),
        _ => false,
    }
}

fn set(text: &str) -> Option<()> {
    let paths = PolicyRef::paths_in(text).count();
    let set = PolicyRef::parse_set(text, Path::new("")).map_err(|error| error.to_string()).ok()?;
    assert_eq!(set.iter().filter(|own| matches!(own.source, Source::File(_))).count(), paths);
    Some(())
}

fn range(text: &str) -> Option<()> {
    let search::Request { low, high, .. } = text.parse().ok()?;
    assert!(low < high && (high - low).is_finite());
    Some(())
}

fn size(text: &str) -> Option<()> {
    let (size, mut names) = (serde_json::from_str::<Size>(text).ok()?, ResourceNames::default());
    names.declare("licences", false).expect("it is a new name");
    let read = names.amounts(&size).ok()?;
    let written = names.write(&read);
    assert_eq!(names.amounts(&written), Ok(read));
    names.task_size(&size).and(names.capacity(&size)).ok().map(drop)
}

fn plan() -> Plan {
    Plan::new(ExperimentKind::Switchback, &ResourceNames::default())
}

fn guardrail(text: &str) -> Option<()> {
    let mut plan = plan();
    plan.guard(text).ok()?;
    let shown = plan.guardrails[0].to_string();
    assert_eq!(plan.guard(&shown), Ok(()));
    assert_eq!(plan.guardrails[1].to_string(), shown);
    Some(())
}

fn token(text: &str) -> Option<()> {
    let token = decode_token(text)?;
    assert_eq!(
        decode_token(&encode_token((token.permit.signed_bytes(), token.signature))),
        Some(token)
    );
    Some(())
}
