//! What makes an answer valid.

use super::{Facts, Fault, FaultKind, OrderKey, ReuseVerdict};
use crate::refusal::require;
use crate::{NodeId, Shape};

fn invalid(message: String) -> Fault {
    Fault::new(FaultKind::InvalidAnswer, message)
}

/// Scores and ranks must be one for each row, and none may be NaN.
pub fn scores(scores: &[f64], rows: usize) -> Result<(), Fault> {
    let count = scores.len();
    require!(count == rows, invalid(format!("it returned {count} numbers for {rows} rows")));
    // Without an early exit, this first look compiles to vector instructions.
    let has_nan = scores.iter().fold(false, |any, score| any | score.is_nan());
    match scores.iter().take_while(|_| has_nan).position(|score| score.is_nan()) {
        Some(row) => Err(invalid(format!("it returned NaN for row {row}"))),
        None => Ok(()),
    }
}

pub fn keys(keys: &[OrderKey], apps: usize) -> Result<(), Fault> {
    scores(&Vec::from_iter(keys.iter().map(|key| key.value)), apps)
}

pub fn device(
    index: u32,
    facts: &dyn Facts,
    shape: &Shape,
    node: NodeId,
    resource: usize,
) -> Result<u32, Fault> {
    let room =
        facts.node_devices(node, resource).and_then(|free| free.get(index as usize).copied());
    let fits = room.is_some_and(|room| u64::from(room) >= shape.resources.get(resource));
    require!(fits, invalid(format!("device {index} has no room")));
    Ok(index)
}

pub fn successor(verdict: ReuseVerdict, count: usize) -> Result<ReuseVerdict, Fault> {
    if let ReuseVerdict::Inherit(index) = verdict {
        require!(
            (index as usize) < count,
            invalid(format!("it named successor {index} of {count}"))
        );
    }
    Ok(verdict)
}
