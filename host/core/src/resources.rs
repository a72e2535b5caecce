//! Integer resource vectors.

use std::fmt;

use serde::{Deserialize, Serialize, Serializer};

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
#[derive(Clone, PartialEq, Eq, Hash, Deserialize)]
#[serde(from = "Vec<u64>")]
pub struct Resources(Amounts);

/// Equal amounts always have the same form, so that they compare and hash as equal.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Amounts {
    /// Padded with zeros, so that arithmetic needs neither a loop nor a branch.
    Inline([u64; INLINE]),
    /// There are more than `INLINE` amounts, and the last is not zero.
    Spilled(Box<[u64]>),
}

impl Resources {
    /// Nothing of anything.
    pub const ZERO: Self = Self(Amounts::Inline([0; INLINE]));

    /// CPU and memory alone.
    #[inline]
    pub fn new(millicores: u64, memory_bytes: u64) -> Self {
        Self(Amounts::Inline([millicores, memory_bytes, 0, 0]))
    }

    /// The same, with one amount replaced.
    #[must_use]
    pub fn with(&self, index: usize, amount: u64) -> Self {
        (0..self.slots().len().max(index + 1))
            .map(|i| if i == index { amount } else { self.get(i) })
            .collect()
    }

    /// The amount of one resource.
    #[inline]
    pub fn get(&self, index: usize) -> u64 {
        self.slots().get(index).copied().unwrap_or(0)
    }

    /// The amounts up to the last that is not zero.
    #[inline]
    pub fn amounts(&self) -> &[u64] {
        let slots = self.slots();
        &slots[..slots.iter().rposition(|amount| *amount > 0).map_or(0, |last| last + 1)]
    }

    /// Exactly `width` amounts, as policies see them.
    #[inline]
    pub fn padded(&self, width: usize) -> impl Iterator<Item = u64> + '_ {
        (0..width).map(|index| self.get(index))
    }

    /// Whether every amount is zero.
    #[inline]
    pub fn is_zero(&self) -> bool {
        matches!(self.0, Amounts::Inline([0, 0, 0, 0]))
    }

    /// Whether no amount exceeds the other's.
    #[inline]
    pub fn fits_in(&self, room: &Self) -> bool {
        match (&self.0, &room.0) {
            (Amounts::Inline(need), Amounts::Inline(has)) => {
                need.iter().zip(has).fold(true, |fits, (need, has)| fits & (need <= has))
            }
            _ => self.first_excess(room).is_none(),
        }
    }

    /// The index of the first amount that exceeds the other's.
    pub fn first_excess(&self, room: &Self) -> Option<usize> {
        (0..self.slots().len()).find(|index| self.get(*index) > room.get(*index))
    }

    /// The larger of each amount.
    #[must_use]
    #[inline]
    pub fn max(&self, other: &Self) -> Self {
        self.zip_with(other, u64::max)
    }

    /// The smaller of each amount.
    #[must_use]
    #[inline]
    pub fn min(&self, other: &Self) -> Self {
        self.zip_with(other, u64::min)
    }

    /// By how much each amount exceeds the other's.
    #[must_use]
    #[inline]
    pub fn saturating_sub(&self, other: &Self) -> Self {
        self.zip_with(other, u64::saturating_sub)
    }

    /// The sum, for comparing with a limit: past `u64::MAX` it is over any limit anyway.
    #[must_use]
    #[inline]
    pub fn saturating_add(&self, other: &Self) -> Self {
        self.zip_with(other, u64::saturating_add)
    }

    /// This many of it, for comparing with a limit.
    #[must_use]
    pub fn times(&self, count: u64) -> Self {
        self.zip_with(self, |amount, _| amount.saturating_mul(count))
    }

    /// How many of it fit in this room.
    #[inline]
    pub fn count_in(&self, room: &Self) -> u64 {
        if !self.fits_in(room) {
            return 0;
        }
        let needed = self.slots().iter().enumerate().filter(|(_, amount)| **amount > 0);
        needed.map(|(index, amount)| room.get(index) / amount).min().unwrap_or(u64::MAX)
    }

    /// The largest fraction of `total` that any amount takes. Resources that it lacks are ignored.
    pub fn dominant_share(&self, total: &Self) -> f64 {
        let pairs = self.slots().iter().zip(total.slots()).filter(|(_, total)| **total > 0);
        pairs.map(|(used, total)| *used as f64 / *total as f64).fold(0.0, f64::max)
    }

    /// Adds to a total in the books. Commands are checked first, so an overflow is a bug.
    #[inline]
    pub(crate) fn add(&mut self, other: &Self) {
        *self = self.zip_with(other, |total, amount| {
            total.checked_add(amount).expect("totals are bounded on admission")
        });
    }

    /// Takes back what [`add`](Self::add) added.
    #[inline]
    pub(crate) fn remove(&mut self, other: &Self) {
        *self = self.zip_with(other, |total, amount| {
            total.checked_sub(amount).expect("the books hold what is taken out of them")
        });
    }

    /// The amounts, with any zeros that pad them.
    #[inline]
    fn slots(&self) -> &[u64] {
        match &self.0 {
            Amounts::Inline(amounts) => amounts,
            Amounts::Spilled(amounts) => amounts,
        }
    }

    #[inline]
    fn zip_with(&self, other: &Self, combine: impl Fn(u64, u64) -> u64) -> Self {
        match (&self.0, &other.0) {
            (Amounts::Inline(a), Amounts::Inline(b)) => {
                Self(Amounts::Inline(std::array::from_fn(|i| combine(a[i], b[i]))))
            }
            _ => self.zip_spilled(other, &combine),
        }
    }

    #[cold]
    fn zip_spilled(&self, other: &Self, combine: &dyn Fn(u64, u64) -> u64) -> Self {
        let count = self.slots().len().max(other.slots().len());
        (0..count).map(|i| combine(self.get(i), other.get(i))).collect()
    }
}

impl Default for Resources {
    fn default() -> Self {
        Self::ZERO
    }
}

impl FromIterator<u64> for Resources {
    #[inline]
    fn from_iter<I: IntoIterator<Item = u64>>(amounts: I) -> Self {
        let mut amounts = amounts.into_iter().fuse();
        let first: [u64; INLINE] = std::array::from_fn(|_| amounts.next().unwrap_or(0));
        let rest = Vec::from_iter(amounts);
        Self(match rest.iter().rposition(|amount| *amount > 0) {
            Some(last) => Amounts::Spilled([&first, &rest[..=last]].concat().into()),
            None => Amounts::Inline(first),
        })
    }
}

impl Serialize for Resources {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.amounts().serialize(serializer)
    }
}

impl fmt::Debug for Resources {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Resources").field(&self.amounts()).finish()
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
        let mut extras = self.slots().iter().enumerate().skip(2).filter(|(_, amount)| **amount > 0);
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
    fn sizes_of_many_resources_behave_as_those_of_few() {
        let (few, mut many) = (Resources::new(1, 2), Resources::new(1, 2).with(9, 5));
        assert!(few.fits_in(&many) && !many.fits_in(&few));
        assert_eq!(many.first_excess(&few), Some(9));
        assert_eq!(many.min(&few), few);
        many.remove(&Resources::ZERO.with(9, 5));
        assert_eq!(many, few);
    }

    #[test]
    #[should_panic(expected = "totals are bounded on admission")]
    fn a_total_in_the_books_never_wraps_round() {
        Resources::new(1, u64::MAX).add(&Resources::new(1, 1));
    }
}
