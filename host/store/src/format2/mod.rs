//! The records of format 2, in CBOR. A record's id is its row's, and is not repeated in it.
//!
//! Each field and variant is stored under its number, so names are free to change. To let the format
//! grow with no migration:
//!
//! - Never change or reuse a number.
//! - Make a new field an `Option`, or mark it `#[cbor(default)]`, so that older records still decode.
//! - Raise the format's version if an older release would do harm by ignoring what is new.

mod decode;
mod encode;
// The formatter skips this module, so that each number stays on the line of its field.
#[rustfmt::skip]
mod records;
#[cfg(test)]
mod stored;

pub use records::*;

#[cfg(test)]
mod tests {
    use minicbor::{Decode, Encode};

    use super::*;

    #[derive(Debug, Encode, Decode)]
    #[cbor(map)]
    struct LaterHold {
        #[n(0)]
        size: Amounts,
        #[n(1)]
        token: Option<u32>,
        #[n(2)]
        note: Option<String>,
        #[n(3)]
        #[cbor(default)]
        rank: u32,
    }

    #[test]
    fn a_record_may_gain_fields() {
        let today = minicbor::to_vec(Hold { size: vec![1, 2], token: Some(3) }).unwrap();
        let later: LaterHold = minicbor::decode(&today).unwrap();
        assert_eq!(
            (&later.size[..], later.token, &later.note, later.rank),
            (&[1, 2][..], Some(3), &None, 0)
        );

        let later =
            minicbor::to_vec(LaterHold { note: Some("new".into()), rank: 7, ..later }).unwrap();
        assert_eq!(minicbor::to_vec(minicbor::decode::<Hold>(&later).unwrap()).unwrap(), today);
    }
}
