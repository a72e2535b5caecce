//! An ordered set for the indexes that every grant passes through.
//!
//! Those are nearly always tiny, and there a `BTreeSet` costs several times as much as a sorted
//! vector. They can also hold millions, so this is a sorted vector of sorted runs.

/// A run is split when it grows past this.
const RUN: usize = 128;

/// Bits that sort as the float does, and are never 0. Adding zero makes the two zeros one.
#[inline]
pub(crate) fn sortable(number: f64) -> u64 {
    let bits = (number + 0.0).to_bits();
    if bits >> 63 == 1 { !bits } else { bits | 1 << 63 }
}

#[derive(Clone, Debug)]
pub(crate) struct SortedSet<T> {
    /// In order. No run is empty, unless it is the only one.
    runs: Vec<Vec<T>>,
    len: usize,
}

impl<T> Default for SortedSet<T> {
    fn default() -> Self {
        Self { runs: Vec::new(), len: 0 }
    }
}

impl<T: Copy + Ord> PartialEq for SortedSet<T> {
    fn eq(&self, other: &Self) -> bool {
        self.iter().eq(other.iter())
    }
}

impl<T: Copy + Ord> SortedSet<T> {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    #[inline]
    pub fn first(&self) -> Option<T> {
        self.runs.first()?.first().copied()
    }

    #[inline]
    pub fn last(&self) -> Option<T> {
        self.runs.last()?.last().copied()
    }

    pub fn iter(&self) -> impl Iterator<Item = T> {
        self.runs.iter().flatten().copied()
    }

    /// The run and the place in it of the first member that is not `before`. If all are, it is the
    /// place after the end of the last run.
    #[inline]
    fn find(&self, before: impl Fn(&T) -> bool) -> (usize, usize) {
        let but_last = &self.runs[..self.runs.len().saturating_sub(1)];
        let run = but_last.partition_point(|run| run.last().is_some_and(&before));
        (run, self.runs.get(run).map_or(0, |run| run.partition_point(before)))
    }

    #[inline]
    fn get(&self, (run, place): (usize, usize)) -> Option<T> {
        self.runs.get(run)?.get(place).copied()
    }

    #[inline]
    pub fn at_or_after(&self, least: T) -> Option<T> {
        self.get(self.find(|member| *member < least))
    }

    #[inline]
    pub fn after(&self, below: T) -> Option<T> {
        self.get(self.find(|member| *member <= below))
    }

    /// The members from this one on.
    pub fn from(&self, least: T) -> impl Iterator<Item = T> {
        let (run, place) = self.find(|member| *member < least);
        self.runs[run..].iter().flatten().skip(place).copied()
    }

    pub fn contains(&self, member: T) -> bool {
        self.at_or_after(member) == Some(member)
    }

    #[inline]
    pub fn insert(&mut self, member: T) {
        let (index, place) = self.find(|other| *other < member);
        if self.runs.is_empty() {
            self.runs.push(Vec::new());
        }
        let run = &mut self.runs[index];
        if run.get(place) != Some(&member) {
            run.insert(place, member);
            self.len += 1;
        }
        if run.len() > RUN {
            let upper = run.split_off(RUN / 2);
            run.shrink_to_fit();
            self.runs.insert(index + 1, upper);
        }
    }

    #[inline]
    pub fn remove(&mut self, member: T) {
        let (index, place) = self.find(|other| *other < member);
        if self.get((index, place)) == Some(member) {
            let run = &mut self.runs[index];
            // Taking the last one needs no call to move memory.
            if place + 1 == run.len() {
                run.truncate(place)
            } else {
                _ = run.remove(place)
            }
            self.len -= 1;
            if run.is_empty() && self.len > 0 {
                self.runs.remove(index);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn it_answers_as_a_tree_does_while_it_fills_and_empties() {
        let (mut set, mut tree) = (SortedSet::default(), BTreeSet::new());
        for step in 0..12_000u64 {
            let (member, probe) = (step * 7919 % 1000, step * 104_729 % 1003);
            if step / 1500 % 2 == 0 {
                set.insert(member);
                tree.insert(member);
            } else {
                set.remove(member);
                tree.remove(&member);
            }
            let ends = (tree.len(), tree.first().copied(), tree.last().copied());
            assert_eq!((set.len(), set.first(), set.last()), ends);
            assert_eq!(set.at_or_after(probe), tree.range(probe..).next().copied());
            assert_eq!(set.after(probe), tree.range(probe + 1..).next().copied());
            assert!(set.from(probe).take(200).eq(tree.range(probe..).take(200).copied()));
        }
    }
}
