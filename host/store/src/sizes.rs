//! The sizes in stored records. The books sum them unchecked, so they are checked as they are loaded.

use loomyard_core::limits;
use minicbor::decode::Error;

use crate::format2::{Amounts, Ask, Container, Node, Wish};

pub trait HasSizes {
    fn sizes(&self) -> impl Iterator<Item = &Amounts>;

    /// Refuses a size that books with this many resources could not have had.
    fn check_sizes(&self, resources: usize) -> Result<(), Error> {
        // A size at the limit may have been rounded up to a step that is nearly as large.
        let most = |index| if index < resources { 2 * limits::amount(index) } else { 0 };
        let fits = |size: &Amounts| size.iter().zip(0..).all(|(own, index)| *own <= most(index));
        match self.sizes().find(|size| !fits(size)) {
            Some(size) => Err(Error::message(format!("the size {size:?} is past the limits"))),
            None => Ok(()),
        }
    }
}

impl HasSizes for Node {
    fn sizes(&self) -> impl Iterator<Item = &Amounts> {
        [&self.capacity].into_iter()
    }
}

impl HasSizes for Ask {
    fn sizes(&self) -> impl Iterator<Item = &Amounts> {
        [&self.size].into_iter()
    }
}

impl HasSizes for Container {
    fn sizes(&self) -> impl Iterator<Item = &Amounts> {
        let wished = match &self.wish {
            Some(Wish::Increase { size }) => Some(size),
            _ => None,
        };
        let held = self.hold.as_ref().map(|hold| &hold.size);
        let ceiling = self.update.as_ref().and_then(|update| update.ceiling.as_ref());
        [Some(&self.status.size), wished, held, ceiling].into_iter().flatten()
    }
}

#[cfg(test)]
mod tests {
    use loomyard_core::*;

    use crate::{Change, Store, StoreError, Table, format2};

    #[test]
    fn a_size_that_was_rounded_past_the_limit_is_loaded_and_a_larger_one_is_named() {
        let size_step = serde_json::from_str(r#"{"memory": "15TiB"}"#).unwrap();
        let (config, names) = (Config { size_step, ..Config::default() }, ResourceNames::default());
        let mut ledger = Ledger::new(config.clone(), names.clone(), Epoch(0)).unwrap();
        ledger.keep_journal();
        let app = ledger.register_app(AppSpec::new("a", "q")).unwrap();
        let spec = AskSpec::of(Resources::new(1, limits::AMOUNT));
        ledger.request(app, 0, Request::Ask(AskKey(0), spec, Demand::anywhere(1))).unwrap();
        let (mut store, mut changes) = (Store::in_memory().unwrap(), Vec::new());
        Change::of_books(&mut ledger, &mut changes);
        store.commit(changes).unwrap();
        store.load_books(config.clone(), &names).unwrap().unwrap();

        let stored = store.load_bytes(Table::Asks, 1..=1).unwrap().remove(0);
        for size in [vec![1, u64::MAX], vec![1, 1, 1]] {
            let ask = format2::Ask { size, ..minicbor::decode(&stored).unwrap() };
            store.commit([Change::bytes(Table::Asks, 1, crate::books::encode(ask))]).unwrap();
            let error = store.load_books(config.clone(), &names).unwrap_err();
            assert!(matches!(error, StoreError::Undecodable { record, .. } if record == "asks/1"));
        }
    }
}
