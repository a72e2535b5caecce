//! A bounded log of what has changed, from which a cache catches up.

use std::collections::VecDeque;

/// Each reader keeps its own position. One that falls too far behind has to start afresh, and the
/// bound is chosen so that doing so costs no more than reading the dropped entries would have.
#[derive(Clone, Debug)]
pub(crate) struct ChangeLog<T> {
    entries: VecDeque<T>,
    /// The position of the first entry.
    start: u64,
}

impl<T> Default for ChangeLog<T> {
    /// It starts at 1, so that a new reader, at 0, starts afresh.
    fn default() -> Self {
        Self { entries: VecDeque::new(), start: 1 }
    }
}

impl<T: Copy> ChangeLog<T> {
    /// `population` is how many things a reader looks at when it starts afresh.
    #[inline]
    pub fn push(&mut self, entry: T, population: usize) {
        self.entries.push_back(entry);
        while self.entries.len() > 2 * population + 64 {
            self.entries.pop_front();
            self.start += 1;
        }
    }

    /// Makes every reader start afresh.
    pub fn invalidate(&mut self) {
        self.start = self.end() + 1;
        self.entries.clear();
    }

    /// The position that the next entry will have.
    #[inline]
    pub fn end(&self) -> u64 {
        self.start + self.entries.len() as u64
    }

    /// The entries from a position on, unless some of them have been dropped.
    #[inline]
    pub fn since(&self, position: u64) -> Option<impl Iterator<Item = T>> {
        Some(self.entries.range(position.checked_sub(self.start)? as usize..).copied())
    }
}
