//! Making a failing input small enough to read.

use loomyard_core::policy::Replay;
use loomyard_sandbox::Loaded;

use crate::{Failure, Flaw, probe};

/// How many smaller inputs are tried. Each can use up a call's fuel.
const TRIES: u32 = 60;

struct Search<'a> {
    loaded: &'a Loaded,
    flaw: Flaw,
    input: Replay,
    tries: u32,
}

/// Drops earlier questions, then rows, and then facts, for as long as the same kind of flaw shows.
pub fn smallest(loaded: &Loaded, flaw: Flaw, input: Replay) -> Failure {
    let mut search = Search { loaded, flaw, input: input.clone(), tries: 0 };
    let replays =
        search.attempt(Replay { earlier: Vec::new(), ..input.clone() }) || search.attempt(input);
    if replays {
        let with_earlier = |input: &Replay, kept: &[usize]| Replay {
            earlier: kept.iter().map(|index| input.earlier[*index].clone()).collect(),
            ..input.clone()
        };
        search.halve(|input| input.earlier.len(), with_earlier);
        search.halve(|input| input.question.rows(), Replay::with_rows);
        let first_rows = search
            .input
            .earlier
            .iter()
            .map(|input| input.with_rows(&[0][..input.question.rows().min(1)]));
        search.attempt(Replay { earlier: first_rows.collect(), ..search.input.clone() });
        let earlier = search.input.earlier.iter().map(Replay::pruned).collect();
        search.attempt(Replay { earlier, ..search.input.pruned() });
    }
    Failure { flaw: search.flaw, input: search.input, replays }
}

impl Search<'_> {
    fn attempt(&mut self, input: Replay) -> bool {
        self.tries += 1;
        let flaw = probe(self.loaded, &input).err().filter(|flaw| flaw.kind == self.flaw.kind);
        flaw.map(|flaw| (self.flaw, self.input) = (flaw, input)).is_some()
    }

    /// Removes ever smaller runs of a list while the flaw still shows, and never the whole list.
    fn halve(&mut self, length: fn(&Replay) -> usize, keep: impl Fn(&Replay, &[usize]) -> Replay) {
        let (mut run, mut start, limit) = (length(&self.input) / 2, 0, self.tries + TRIES);
        while run > 0 && self.tries < limit {
            let count = length(&self.input);
            let kept =
                Vec::from_iter((0..count).filter(|index| !(start..start + run).contains(index)));
            if start >= count {
                (run, start) = (run / 2, 0);
            } else if self.attempt(keep(&self.input, &kept)) {
                (run, start) = (run.min(kept.len() / 2), 0);
            } else {
                start += run;
            }
        }
    }
}
