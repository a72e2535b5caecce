//! Searching, sorting and paging a census.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use alphanumeric_sort::compare_str;
use loomyard_core::{Misfit, PendingReason};

use crate::base::failure::Failure;
use crate::engine::census::{AppRow, Census, cause_name};
use crate::wire::{NodeView, Page, PageRequest, QueueStanding};

const USUAL_LIMIT: usize = 100;
const MOST: usize = 1000;
const SEARCH_WORDS: usize = 16;

type Compare<T> = fn(&T, &T) -> Ordering;

/// What `state` selects a row by. A cause is spelt out once for each page, and not for each row.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum RowState<'a> {
    Named(&'a str),
    Cause(Option<PendingReason>),
}

impl RowState<'_> {
    fn name(self) -> String {
        match self {
            Self::Named(name) => name.into(),
            Self::Cause(cause) => cause_name(cause),
        }
    }
}

/// A row of a list.
pub trait Listed: Sized + 'static {
    /// The fields that it can be sorted by. The first is the default.
    const SORTS: &[(&str, Compare<Self>)];
    /// The states that it can be in.
    const STATES: &[&str];
    /// Whether its cause of waiting is a state too.
    const HAS_CAUSE: bool = false;
    /// The texts that a search looks in.
    fn names(&self) -> impl Iterator<Item = &str>;
    fn states(&self) -> impl Iterator<Item = RowState<'_>>;
    /// Which goes first of two that are equal in the field that they are sorted by.
    fn break_tie(&self, other: &Self) -> Ordering {
        Self::SORTS[0].1(self, other)
    }
    fn queue(&self) -> Option<&str>;
}

impl Listed for NodeView {
    const SORTS: &[(&str, Compare<Self>)] = &[
        ("name", |a, b| compare_str(&a.name, &b.name)),
        ("rack", |a, b| compare_str(&a.rack, &b.rack)),
        ("state", |a, b| a.state.cmp(&b.state)),
        ("share", |a, b| a.share.total_cmp(&b.share)),
        ("containers", |a, b| a.containers.cmp(&b.containers)),
    ];
    const STATES: &[&str] = &["open", "reserved", "overdrawn", "cordoned", "lost"];

    fn names(&self) -> impl Iterator<Item = &str> {
        [&*self.name, &self.rack].into_iter()
    }

    fn states(&self) -> impl Iterator<Item = RowState<'_>> {
        [RowState::Named(&self.state)].into_iter()
    }

    fn queue(&self) -> Option<&str> {
        None
    }
}

impl Listed for AppRow {
    const SORTS: &[(&str, Compare<Self>)] = &[
        ("name", |a, b| compare_str(&a.spec.name, &b.spec.name)),
        ("queue", |a, b| a.spec.queue.cmp(&b.spec.queue)),
        ("user", |a, b| a.spec.user.cmp(&b.spec.user)),
        ("importance", |a, b| a.spec.importance.cmp(&b.spec.importance)),
        ("containers", |a, b| a.containers.cmp(&b.containers)),
        ("share", |a, b| a.share.total_cmp(&b.share)),
        ("pending", |a, b| a.wait.map(|own| own.pending).cmp(&b.wait.map(|own| own.pending))),
        ("waited", |a, b| a.wait.map(|own| own.longest_ms).cmp(&b.wait.map(|own| own.longest_ms))),
        ("arrived", |a, b| a.arrived_ms.cmp(&b.arrived_ms)),
    ];
    const STATES: &[&str] = &[
        "waiting",
        "running",
        "idle",
        Misfit::TooLarge.name(),
        Misfit::NoMatch.name(),
        Misfit::OverLimit.name(),
        Misfit::GangTooLarge.name(),
    ];
    const HAS_CAUSE: bool = true;

    fn names(&self) -> impl Iterator<Item = &str> {
        [&*self.spec.name, &self.spec.queue].into_iter().chain(self.spec.user.as_deref())
    }

    fn states(&self) -> impl Iterator<Item = RowState<'_>> {
        let cause = self.wait.map(|wait| RowState::Cause(wait.cause));
        let misfit = self.misfit.map(|own| RowState::Named(own.name()));
        [RowState::Named(self.state())].into_iter().chain(cause).chain(misfit)
    }

    /// By arrival.
    fn break_tie(&self, other: &Self) -> Ordering {
        self.id.cmp(&other.id)
    }

    fn queue(&self) -> Option<&str> {
        Some(&self.spec.queue)
    }
}

impl Listed for QueueStanding {
    const SORTS: &[(&str, Compare<Self>)] = &[
        ("name", |a, b| a.name.split('.').cmp(b.name.split('.'))),
        ("apps", |a, b| a.apps.cmp(&b.apps)),
        ("share", |a, b| a.share.total_cmp(&b.share)),
        ("guaranteed", |a, b| a.guaranteed_share.total_cmp(&b.guaranteed_share)),
        ("pending", |a, b| a.pending.cmp(&b.pending)),
        ("under-guarantee", |a, b| a.under_guarantee_ms.cmp(&b.under_guarantee_ms)),
    ];
    const STATES: &[&str] = &["waiting", "borrowing", "under-guarantee", "draining"];

    fn names(&self) -> impl Iterator<Item = &str> {
        [&*self.name].into_iter().chain(self.users.iter().filter_map(|own| own.user.as_deref()))
    }

    fn states(&self) -> impl Iterator<Item = RowState<'_>> {
        let states = [
            ("waiting", self.pending > 0),
            ("borrowing", !self.borrowed.0.is_empty() && self.guaranteed_share > 0.0),
            ("under-guarantee", self.under_guarantee_since_ms.is_some()),
            ("draining", self.draining),
        ];
        states.into_iter().filter(|(_, is)| *is).map(|(state, _)| RowState::Named(state))
    }

    fn queue(&self) -> Option<&str> {
        Some(&self.name)
    }
}

/// A request's limit, or the usual one.
pub fn limit_of(limit: Option<usize>) -> Result<usize, Failure> {
    let limit = Some(limit.unwrap_or(USUAL_LIMIT)).filter(|limit| *limit <= MOST);
    limit.ok_or_else(|| {
        Failure::invalid(format!("`limit` may be at most {MOST}; ask for one page after another"))
    })
}

fn order<T: Listed>(sort: Option<&str>) -> Result<impl Fn(&&T, &&T) -> Ordering + use<T>, Failure> {
    let sort = sort.unwrap_or(T::SORTS[0].0);
    let (field, is_descending) =
        sort.strip_prefix('-').map_or((sort, false), |field| (field, true));
    let &(_, compare) = T::SORTS.iter().find(|(name, _)| *name == field).ok_or_else(|| {
        let fields = Vec::from_iter(T::SORTS.iter().map(|(name, _)| *name)).join(", ");
        Failure::invalid(format!("this list cannot be sorted by `{field}`. Give one of {fields}"))
    })?;
    Ok(move |a: &&T, b: &&T| {
        if is_descending { compare(b, a) } else { compare(a, b) }.then_with(|| a.break_tie(b))
    })
}

fn state_named<T: Listed>(name: &str) -> Result<RowState<'_>, Failure> {
    let cause = serde_json::from_value(name.into()).ok();
    if T::HAS_CAUSE && cause_name(cause) == name {
        return Ok(RowState::Cause(cause));
    }
    T::STATES.contains(&name).then_some(RowState::Named(name)).ok_or_else(|| {
        let (states, causes) =
            (T::STATES.join(", "), if T::HAS_CAUSE { ", or a cause" } else { "" });
        Failure::invalid(format!("this list has no state `{name}`. Give one of {states}{causes}"))
    })
}

fn is_under(queue: &str, above: &str) -> bool {
    queue.strip_prefix(above).is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '@']))
}

/// The page that a request asks for. It takes time in proportion to the census.
pub fn page<T: Listed, U>(
    census: &Census<T>,
    request: &PageRequest,
    view: impl Fn(&T) -> U,
) -> Result<Page<U>, Failure> {
    let PageRequest { search, state, queue, sort, offset, limit } = request;
    let (order, end) = (order(sort.as_deref())?, offset.saturating_add(limit_of(*limit)?));
    let state = state.as_deref().map(state_named::<T>).transpose()?;
    let search = search.as_deref().unwrap_or_default().to_lowercase();
    let words = Vec::from_iter(search.split_whitespace());
    if words.len() > SEARCH_WORDS {
        return Err(Failure::invalid(format!("a search may have at most {SEARCH_WORDS} words")));
    }
    let matches = |row: &&T| {
        let has = |word: &&str| row.names().any(|name| name.to_lowercase().contains(word));
        let is_in = |above: &String| row.queue().is_some_and(|own| is_under(own, above));
        queue.as_ref().is_none_or(is_in) && words.iter().all(has)
    };
    let (mut states, mut rows) = (BTreeMap::new(), Vec::new());
    for row in census.rows.iter().filter(matches) {
        let mut is_wanted = state.is_none();
        for own in row.states() {
            *states.entry(own).or_default() += 1;
            is_wanted |= state == Some(own);
        }
        rows.extend(is_wanted.then_some(row));
    }
    let total = rows.len();
    if total > end {
        rows.select_nth_unstable_by(end, &order);
        rows.truncate(end);
    }
    if *offset < rows.len() {
        rows.select_nth_unstable_by(*offset, &order);
    }
    let mut rows = rows.split_off(rows.len().min(*offset));
    rows.sort_unstable_by(order);
    Ok(Page {
        as_of_ms: census.at_ms,
        total,
        offset: *offset,
        states: states.into_iter().map(|(own, count)| (own.name(), count)).collect(),
        items: rows.into_iter().map(view).collect(),
    })
}
