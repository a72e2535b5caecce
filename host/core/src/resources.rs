//! Integer resource vectors.

use std::fmt;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

/// The index of CPU, in millicores.
pub const CPU: usize = 0;
/// The index of memory, in bytes.
pub const MEMORY: usize = 1;
/// One whole device, in the thousandths that device resources count in.
pub const WHOLE_DEVICE: u64 = 1000;
/// Up to this many amounts need no allocation.
const INLINE: usize = 4;

/// Amounts by resource index. An index past the end is zero.
///
/// There is no `Ord`: one size can be both larger and smaller than another, so say
/// [`fits_in`](Self::fits_in).
#[derive(Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(from = "Vec<u64>")]
// Trailing zeros are trimmed, so that equal amounts compare and hash as equal.
pub struct Resources(SmallVec<[u64; INLINE]>);

impl Resources {
    /// Nothing of anything.
    pub const ZERO: Self = Self(SmallVec::new_const());

    /// CPU and memory alone.
    pub fn new(millicores: u64, memory_bytes: u64) -> Self {
        Self::from_fn(2, |index| if index == CPU { millicores } else { memory_bytes })
    }

    /// The same, with one amount replaced.
    #[must_use]
    pub fn with(&self, index: usize, amount: u64) -> Self {
        (0..self.0.len().max(index + 1))
            .map(|i| if i == index { amount } else { self.get(i) })
            .collect()
    }

    /// The amount of one resource.
    #[inline]
    pub fn get(&self, index: usize) -> u64 {
        self.0.get(index).copied().unwrap_or(0)
    }

    /// The amounts up to the last that is not zero.
    #[inline]
    pub fn amounts(&self) -> &[u64] {
        &self.0
    }

    /// Exactly `width` amounts, as policies see them.
    #[inline]
    pub fn padded(&self, width: usize) -> impl Iterator<Item = u64> + '_ {
        (0..width).map(|index| self.get(index))
    }

    /// Whether every amount is zero.
    #[inline]
    pub fn is_zero(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether no amount exceeds the other's.
    #[inline]
    pub fn fits_in(&self, room: &Self) -> bool {
        self.0.len() <= room.0.len() && self.0.iter().zip(&room.0).all(|(need, has)| need <= has)
    }

    /// The larger of each amount.
    #[must_use]
    pub fn max(&self, other: &Self) -> Self {
        self.zip_with(other, u64::max)
    }

    /// The smaller of each amount.
    #[must_use]
    pub fn min(&self, other: &Self) -> Self {
        self.zip_with(other, u64::min)
    }

    /// By how much each amount exceeds the other's.
    #[must_use]
    pub fn saturating_sub(&self, other: &Self) -> Self {
        self.zip_with(other, u64::saturating_sub)
    }

    /// The sum, for comparing with a limit: past `u64::MAX` it is over any limit anyway.
    #[must_use]
    pub fn saturating_add(&self, other: &Self) -> Self {
        self.zip_with(other, u64::saturating_add)
    }

    /// The sum, unless an amount overflows.
    pub fn checked_add(&self, other: &Self) -> Option<Self> {
        (0..self.0.len().max(other.0.len()))
            .map(|i| self.get(i).checked_add(other.get(i)))
            .collect()
    }

    /// The largest fraction of `total` that any amount takes. Resources that it lacks are ignored.
    pub fn dominant_share(&self, total: &Self) -> f64 {
        let pairs = self.0.iter().zip(&total.0).filter(|(_, total)| **total > 0);
        pairs.map(|(used, total)| *used as f64 / *total as f64).fold(0.0, f64::max)
    }

    /// Adds to a total in the books. Commands are checked first, so an overflow is a bug.
    pub(crate) fn add(&mut self, other: &Self) {
        if self.0.len() < other.0.len() {
            self.0.resize(other.0.len(), 0);
        }
        for (total, amount) in self.0.iter_mut().zip(&other.0) {
            *total = total.checked_add(*amount).expect("totals are bounded on admission");
        }
    }

    /// Takes back what [`add`](Self::add) added.
    pub(crate) fn remove(&mut self, other: &Self) {
        assert!(other.fits_in(self), "the books hold what is taken out of them");
        for (total, amount) in self.0.iter_mut().zip(&other.0) {
            *total -= amount;
        }
        self.trim();
    }

    fn zip_with(&self, other: &Self, combine: impl Fn(u64, u64) -> u64) -> Self {
        Self::from_fn(self.0.len().max(other.0.len()), |i| combine(self.get(i), other.get(i)))
    }

    /// `collect` checks for a spill at every amount, which shows in a profile of the books.
    #[inline]
    fn from_fn(count: usize, amount: impl Fn(usize) -> u64) -> Self {
        if count > INLINE {
            return (0..count).map(amount).collect();
        }
        let amounts = std::array::from_fn(|index| if index < count { amount(index) } else { 0 });
        let count = amounts.iter().rposition(|amount| *amount > 0).map_or(0, |last| last + 1);
        Self(SmallVec::from_buf_and_len(amounts, count))
    }

    fn trim(&mut self) {
        while self.0.last() == Some(&0) {
            self.0.pop();
        }
    }
}

impl Clone for Resources {
    #[inline]
    fn clone(&self) -> Self {
        Self::from_fn(self.0.len(), |index| self.get(index))
    }
}

impl FromIterator<u64> for Resources {
    fn from_iter<I: IntoIterator<Item = u64>>(amounts: I) -> Self {
        let mut resources = Self(amounts.into_iter().collect());
        resources.trim();
        resources
    }
}

impl From<Vec<u64>> for Resources {
    fn from(amounts: Vec<u64>) -> Self {
        amounts.into_iter().collect()
    }
}

impl<'a> std::iter::Sum<&'a Resources> for Resources {
    fn sum<I: Iterator<Item = &'a Self>>(sizes: I) -> Self {
        sizes.fold(Self::ZERO, |total, size| total.saturating_add(size))
    }
}

impl fmt::Display for Resources {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let cores = self.get(CPU) as f64 / 1000.0;
        write!(f, "{cores} CPU, {}", bytesize::ByteSize(self.get(MEMORY)))?;
        let mut extras = self.0.iter().enumerate().skip(2).filter(|(_, amount)| **amount > 0);
        extras.try_for_each(|(index, amount)| write!(f, ", {amount} of resource {index}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn trailing_zeros_do_not_make_a_different_size() {
        assert_eq!(Resources::from(vec![1, 2, 0, 0]), Resources::new(1, 2));
        assert_eq!(Resources::new(1, 2).with(3, 5).with(3, 0), Resources::new(1, 2));
        assert!(Resources::new(1, 2).saturating_sub(&Resources::new(3, 3)).is_zero());
    }

    #[test]
    fn fitting_is_judged_for_each_resource() {
        let (wide, tall) = (Resources::new(4, 1), Resources::new(1, 4));
        assert!(!wide.fits_in(&tall) && !tall.fits_in(&wide));
        assert_eq!(wide.max(&tall), Resources::new(4, 4));
        assert!(!wide.with(2, 1).fits_in(&Resources::new(9, 9)));
    }

    #[test]
    fn overflow_is_reported() {
        assert_eq!(Resources::new(1, u64::MAX).checked_add(&Resources::new(1, 1)), None);
    }
}
