//! `loomyard queue list`

use loomyard_experiments::metric::{Unit, counted};
use loomyard_server::wire::{Amounts, QueueStanding, Queues, Status};

use crate::show::{count, duration, headed, join, size};

/// A table reads better with its zeros left blank.
fn blank_if_none(amounts: &Amounts) -> String {
    if amounts.0.is_empty() { String::new() } else { size(amounts) }
}

/// A share comes to no amounts until a node has reported.
fn guarantee(own: &QueueStanding) -> String {
    match own.guaranteed.0.is_empty() && own.guaranteed_share > 0.0 {
        true => Unit::Percent.show(100.0 * own.guaranteed_share),
        false => blank_if_none(&own.guaranteed),
    }
}

fn queue(own: &QueueStanding) -> [String; 8] {
    let note = match (own.draining, own.listed) {
        (true, _) => " (draining)",
        (_, false) => " (on demand)",
        _ => "",
    };
    let waiting = format!("{} for {}", count(own.pending), size(&own.pending_size));
    let short_ms = own.under_guarantee_ms;
    [
        format!("{}{note}", own.name),
        count(own.apps),
        blank_if_none(&own.used),
        guarantee(own),
        own.max.as_ref().map(size).unwrap_or_default(),
        blank_if_none(&own.borrowed),
        if own.pending > 0 { waiting } else { String::new() },
        if short_ms > 0 { duration(short_ms as f64) } else { String::new() },
    ]
}

/// A queue that limits its users has a row even while it has none, so that its limits are shown.
fn users(queue: &QueueStanding) -> Vec<[String; 6]> {
    let limits = [
        queue.user_max.as_ref().map(size),
        queue.user_max_apps.map(|most| counted(most.into(), "running app")),
        queue.user_limit.as_ref().map(|share| format!("a share of {}", size(share))),
    ];
    let (name, limits) = (queue.name.to_string(), join(limits.into_iter().flatten()));
    if queue.users.is_empty() && !limits.is_empty() {
        return vec![[name, "(any)".into(), count(0_u32), String::new(), count(0_u32), limits]];
    }
    let shown = queue.users.iter().filter(|own| own.user.is_some() || !limits.is_empty());
    Vec::from_iter(shown.map(|own| {
        let user = own.user.as_deref().unwrap_or("(none, so each app by itself)").into();
        let (used, pending) = (blank_if_none(&own.used), count(own.pending));
        [name.clone(), user, count(own.apps), used, pending, limits.clone()]
    }))
}

pub fn text(Queues { queues, .. }: &Queues, status: &Status) -> String {
    let note = match status.nodes {
        0 => "\n\nThere is no node, so guarantees, and limits that are shares, come to nothing.",
        _ => "",
    };
    tables(queues) + note
}

fn tables(queues: &[QueueStanding]) -> String {
    if queues.is_empty() {
        return "No queue is listed, and none has an app".into();
    }
    let headings = [
        "Queue",
        "Apps",
        "Used",
        "Guaranteed",
        "Maximum",
        "Borrowed",
        "Waiting",
        "Under guarantee",
    ];
    let (tree, users) =
        (headed(headings, queues.iter().map(queue)), Vec::from_iter(queues.iter().flat_map(users)));
    if users.is_empty() {
        return tree;
    }
    let users = headed(["Queue", "User", "Apps", "Used", "Waiting", "Limits"], users.into_iter());
    format!("{tree}\n\n{users}")
}
