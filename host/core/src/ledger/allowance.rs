//! A quota as the books keep it, and the amounts that it comes to on a cluster of some size.

use crate::refusal::require;
use crate::{BadSize, MEMORY, Quota, ResourceNames, Resources, WHOLE_DEVICE};

/// Shares are applied in whole millionths, so that a limit does not depend on rounding.
const MILLION: u128 = 1_000_000;

/// A [`Quota`], with indexes in place of the names of resources.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Allowance {
    Share(f64),
    /// A resource that it does not name has no amount, as has one past the end.
    Amounts(Vec<Option<u64>>),
}

impl Allowance {
    pub fn new(quota: &Quota, names: &mut ResourceNames) -> Result<Self, BadSize> {
        match quota {
            Quota::Share(share) => {
                let remedy = "Give a share from 0 to 1, such as 0.25, or amounts";
                require!((0.0..=1.0).contains(share), BadSize(format!("it is {share}. {remedy}")));
                Ok(Self::Share(*share))
            }
            Quota::Indexed(amounts) => Ok(Self::Amounts(amounts.clone())),
            Quota::Amounts(size) => {
                let amounts = names.amounts(size)?;
                let named = |(index, name)| size.has(name).then(|| amounts.get(index));
                let amounts = Vec::from_iter(names.names().enumerate().map(named));
                let names_any = amounts.iter().any(Option::is_some);
                require!(
                    names_any,
                    BadSize("it names no resource. Name one, or leave it out".into())
                );
                Ok(Self::Amounts(amounts))
            }
        }
    }

    pub fn amount(&self, resource: usize) -> Option<u64> {
        match self {
            Self::Share(_) => None,
            Self::Amounts(amounts) => *amounts.get(resource)?,
        }
    }

    /// The most of one resource that it allows, where a share is of `whole`.
    #[inline]
    pub fn limit(&self, resource: usize, whole: u64, units: &Units) -> u64 {
        let Self::Share(share) = *self else { return self.amount(resource).unwrap_or(u64::MAX) };
        let millionths = (share * MILLION as f64).round() as u128;
        let amount = (u128::from(whole) * millionths / MILLION) as u64;
        units.keep_one(resource, share, amount, whole)
    }
}

/// For each resource, the least of it that is of any use: one device, or one of what is counted.
#[derive(Clone, Debug, Default)]
pub(crate) struct Units(Vec<u64>);

impl Units {
    pub fn new(names: &ResourceNames) -> Self {
        let unit = |resource| match resource {
            ..=MEMORY => 0,
            _ if names.is_device(resource) => WHOLE_DEVICE,
            _ => 1,
        };
        Self((0..names.width()).map(unit).collect())
    }

    /// The index of every resource.
    pub fn resources(&self) -> std::ops::Range<usize> {
        0..self.0.len()
    }

    /// A share that is not zero comes to at least one unit, so 0.9 of the only FPGA is that FPGA.
    #[inline]
    pub fn keep_one(&self, resource: usize, share: f64, amount: u64, whole: u64) -> u64 {
        if share > 0.0 { amount.max(self.0[resource].min(whole)) } else { amount }
    }
}

/// What a queue is guaranteed on the cluster as it now is.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Guarantee {
    /// It is zero for a resource that does not count.
    pub amounts: Resources,
    /// The most that is within it. Of a resource that it leaves out, that is what no other queue is
    /// stated to have.
    pub(crate) most: Resources,
    /// A bit for each resource that counts: the cluster has it, and the quota does not leave it out.
    pub(super) counted: u16,
}

impl Guarantee {
    fn resources(&self) -> impl Iterator<Item = usize> {
        let bits = self.counted;
        (0..(u16::BITS - bits.leading_zeros()) as usize).filter(move |bit| bits >> bit & 1 == 1)
    }

    /// The same, but that a use which passes it by no more than this share is still within it.
    pub(super) fn widened(self, excess: f64) -> Self {
        let widen = |most: &u64| most.saturating_add((*most as f64 * excess) as u64);
        Self { most: self.most.amounts().iter().map(widen).collect(), ..self }
    }

    /// Whether this use passes it in any resource.
    pub fn is_exceeded_by(&self, used: &Resources) -> bool {
        !used.fits_in(&self.most)
    }

    /// By how much this use passes it, in each resource.
    pub fn excess(&self, used: &Resources) -> Resources {
        used.saturating_sub(&self.most)
    }

    /// Whether this use leaves some of every resource that is guaranteed.
    pub fn is_unmet_by(&self, used: &Resources) -> bool {
        let is_short = |resource| used.get(resource) < self.amounts.get(resource).max(1);
        !self.amounts.is_zero() && self.resources().all(is_short)
    }

    /// Whether it says anything of a container of this size. A guarantee of GPUs alone says nothing
    /// of a container that has none.
    pub fn applies_to(&self, size: &Resources) -> bool {
        self.resources().any(|resource| size.get(resource) > 0)
    }

    /// Whether a container of this size, which is part of this use, runs on borrowed room.
    pub fn is_borrowed(&self, size: &Resources, used: &Resources) -> bool {
        !self.applies_to(size) || !size.min(&self.excess(used)).is_zero()
    }
}
