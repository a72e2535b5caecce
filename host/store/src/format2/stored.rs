//! Every field and variant of format 2 keeps its number and its meaning.

use loomyard_core::{Name, Notice as BooksNotice, ledger};
use minicbor::{Decode, Encode};
use serde::Serialize;
use serde_json::{Value, json};

use super::*;
use crate::books::encode;

const RECORDS: &str =
    concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/stored/format-2-records.jsonl");

/// Returns what the books make of a row, and what they make of it once they have written it again.
fn read_twice<R: Encode<()> + for<'a> Decode<'a, ()>, B: Serialize>(
    body: &[u8],
    read: impl Fn(R) -> B,
    write: impl Fn(&B) -> R,
) -> [Value; 2] {
    let first = read(minicbor::decode(body).unwrap());
    let second = read(minicbor::decode(&encode(write(&first))).unwrap());
    [json!(first), json!(second)]
}

/// An app whose other rows can be filled in.
fn bare_app() -> ledger::App {
    let row = stored().into_iter().find(|row| row["table"] == "apps").unwrap();
    minicbor::decode::<App>(&body(&row)).unwrap().into_books(0)
}

fn read_row(table: &str, id: u64, body: &[u8]) -> [Value; 2] {
    match table {
        "head" => read_twice(body, |own: Head| own.into_books().unwrap(), |own| own.into()),
        "nodes" => read_twice(body, |own: Node| own.into_books(id), |own| own.into()),
        "users" => read_twice(body, |own: User| own.into_books(id), |own| own.into()),
        "gangs" => read_twice(body, |own: Gang| own.into_books(id), |own| own.into()),
        "asks" => read_twice(body, |own: Ask| own.into_books(id), |own| own.into()),
        "containers" => read_twice(body, |own: Container| own.into_books(id), |own| own.into()),
        "apps" => read_twice(
            body,
            |own: App| ([own.last_notice, own.blacklisted, own.answered], own.into_books(id)),
            |&([last_notice, blacklisted, answered], ref own)| App {
                last_notice,
                blacklisted,
                answered,
                ..own.into()
            },
        ),
        "blacklists" => {
            read_twice(body, Blacklist::into_books::<std::collections::BTreeSet<Name>>, |places| {
                let blacklist = places.iter().cloned().collect();
                (&ledger::App { blacklist, ..bare_app() }).into()
            })
        }
        "answers" => read_twice(body, Answers::into_books, |answers| {
            (&ledger::App { answers: answers.clone(), ..bare_app() }).into()
        }),
        "notices" => read_twice(
            body,
            |own: Notices| {
                (own.first, Vec::from_iter(own.notices.into_iter().map(BooksNotice::from)))
            },
            |(first, own)| Notices { first: *first, notices: own.iter().map(Into::into).collect() },
        ),
        other => panic!("there is no table `{other}`"),
    }
}

/// The books may gain fields, so only those that are expected are compared.
fn covers(found: &Value, expected: &Value) -> bool {
    match (found, expected) {
        (Value::Object(found), Value::Object(fields)) => {
            fields.iter().all(|(key, value)| found.get(key).is_some_and(|own| covers(own, value)))
        }
        (Value::Array(found), Value::Array(items)) => {
            found.len() == items.len() && found.iter().zip(items).all(|(a, b)| covers(a, b))
        }
        _ => found == expected,
    }
}

fn stored() -> Vec<Value> {
    std::fs::read_to_string(RECORDS).unwrap().lines().map(|line| line.parse().unwrap()).collect()
}

fn body(row: &Value) -> Vec<u8> {
    hex::decode(row["cbor"].as_str().unwrap()).unwrap()
}

#[test]
fn every_field_of_every_variant_is_read_and_written_as_it_was() {
    let (rows, mut differences) = (stored(), Vec::new());
    assert!(!rows.is_empty());
    for row in rows {
        let (table, id) = (row["table"].as_str().unwrap(), row["id"].as_u64().unwrap());
        for (when, found) in ["read", "rewritten"].into_iter().zip(read_row(table, id, &body(&row)))
        {
            if !covers(&found, &row["record"]) {
                differences.push(format!("{table}/{id} is {when} as {found}"));
            }
        }
    }
    assert!(differences.is_empty(), "\n{}\n", differences.join("\n"));
}
