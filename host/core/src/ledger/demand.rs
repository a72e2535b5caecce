//! The totals of what an app, and each of its gangs, waits for.

use std::collections::BTreeMap;

use smallvec::SmallVec;

use super::{Ask, Ledger};
use crate::policy::AppReads;
use crate::{AppId, AskId, GangId, Millis, Resources};

/// What one ask adds to those totals. The default is that of no ask.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct AskDemand {
    count: u32,
    size: Resources,
    estimate_ms: Option<Millis>,
    gang: Option<GangId>,
}

impl AskDemand {
    #[inline]
    pub fn of(ask: &Ask) -> Self {
        let estimate_ms = ask.spec.estimate_ms.filter(|_| ask.pending > 0);
        Self { count: ask.pending, size: ask.spec.size.clone(), estimate_ms, gang: ask.books.gang }
    }
}

/// What an app waits for.
#[derive(Clone, Debug, Default)]
pub(super) struct AppDemand {
    pub count: u64,
    /// An app may ask for far more than any cluster has, which a `u64` might not hold.
    amounts: SmallVec<[u128; 2]>,
    /// How many waiting asks have each estimate.
    estimates: BTreeMap<Millis, u32>,
}

impl AppDemand {
    pub fn size(&self) -> Resources {
        self.amounts.iter().map(|amount| u64::try_from(*amount).unwrap_or(u64::MAX)).collect()
    }

    pub fn longest_estimate(&self) -> Option<Millis> {
        self.estimates.last_key_value().map(|(estimate, _)| *estimate)
    }

    #[inline]
    pub fn replace(&mut self, before: &AskDemand, after: &AskDemand) {
        self.count = self.count + u64::from(after.count) - u64::from(before.count);
        self.amounts.resize(self.amounts.len().max(after.size.amounts().len()), 0);
        for (index, amount) in self.amounts.iter_mut().enumerate() {
            let of = |ask: &AskDemand| u128::from(ask.size.get(index)) * u128::from(ask.count);
            *amount = *amount + of(after) - of(before);
        }
        if before.estimate_ms != after.estimate_ms {
            if let Some(estimate) = after.estimate_ms {
                *self.estimates.entry(estimate).or_default() += 1;
            }
            if let Some(estimate) = before.estimate_ms
                && *self.estimates.entry(estimate).and_modify(|asks| *asks -= 1).or_default() == 0
            {
                self.estimates.remove(&estimate);
            }
        }
    }
}

impl Ledger {
    #[inline]
    pub(super) fn post_demand(
        &mut self,
        app: AppId,
        id: AskId,
        before: &AskDemand,
        after: &AskDemand,
    ) {
        self.app_books(app).demand.replace(before, after);
        self.note_app_changed(app, AppReads::PENDING);
        let joined = after.gang.filter(|_| after.gang != before.gang);
        for gang in before.gang.into_iter().chain(joined) {
            let [was, is] =
                [before, after].map(|ask| (ask.gang == Some(gang)).then_some(ask.count));
            self.edit_gang(gang, |gang| {
                let books = &mut gang.books;
                super::accounting::shift(&mut books.asks, was.is_some(), is.is_some());
                let [was, is] = [was, is].map(Option::unwrap_or_default);
                books.pending = books.pending + u64::from(is) - u64::from(was);
                super::posting::set_member(&mut books.waiting, id, was > 0, is > 0);
            });
        }
    }
}
