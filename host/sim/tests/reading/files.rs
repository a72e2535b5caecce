//! What all formats share: compression, encodings, and files of the wrong kind.

use std::io::Write;
use std::path::Path;

use flate2::{Compression, write::GzEncoder};
use loomyard_sim::trace::{self, Problem};

use crate::openb::{NODES, PODS};
use crate::rumen::{TOPOLOGY, TRACE};
use crate::{assert_refused, load, load_with_nodes, own_format};

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

fn zstd(text: &str) -> Vec<u8> {
    zstd::encode_all(text.as_bytes(), 1).unwrap()
}

#[test]
fn compression_and_encoding_change_nothing() {
    for text in [TRACE, PODS, own_format::EVERYTHING] {
        let (start, end) = text.split_at(text.len() / 2);
        let marked = format!("\u{feff}{text}");
        let utf16 = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let joined = [gzip(start), gzip(end)].concat();
        for saved in [gzip(text), joined, zstd(text), gzip(&marked), utf16] {
            assert_eq!(load(saved).unwrap(), load(text).unwrap());
        }
    }
}

#[test]
fn a_compressed_file_cut_anywhere_is_refused() {
    for whole in [gzip(PODS), zstd(PODS)] {
        for length in 4..whole.len() {
            let error = load(&whole[..length]).unwrap_err();
            assert!(matches!(error.problem, Problem::CutOff), "{length}: {error}");
        }
    }
}

#[test]
fn a_cut_past_the_part_that_is_sniffed_is_found_too() {
    for text in [TRACE, PODS] {
        let whole = gzip(&text.repeat(4_000));
        let error = load(&whole[..whole.len() - 100]).unwrap_err();
        assert!(matches!(error.problem, Problem::CutOff), "{error}");
        assert!(error.line.unwrap() > 10_000, "{error}");
    }
}

#[test]
fn a_wrong_checksum_is_damage() {
    let mut bytes = gzip(TRACE);
    let checksum = bytes.len() - 8;
    bytes[checksum] ^= 1;
    assert!(matches!(load(bytes).unwrap_err().problem, Problem::Damaged(_)));
}

#[test]
fn files_that_are_no_trace_say_what_they_hold() {
    assert_refused(load(" \n"), None, "empty");
    assert_refused(load("hello\n"), None, "it starts with `hello`");
    assert_refused(load(b"PK\x03\x04\0\0"), None, "it is not text");
    assert_refused(load(r#"{"kind": "Pod"}"#), None, r#"has the keys ["kind"]"#);
    assert_refused(load(r#"[{"jobID": "j"}]"#), None, "jq -c");
    assert_refused(trace::load(Path::new("absent.json"), None), None, "Check that the path");
    assert_refused(trace::load(Path::new("."), None), None, "Check that the path");
}

#[test]
fn swapped_files_say_where_they_belong() {
    for nodes in [TOPOLOGY, NODES, own_format::NODES] {
        assert_refused(load(nodes), None, "Give it with --nodes");
    }
    for trace in [TRACE, PODS] {
        assert_refused(load_with_nodes(trace, trace), None, "Give it as the trace");
    }
    assert_refused(load_with_nodes(PODS, "sn,cpu_milli,memory_mib,gpu\n"), None, "no nodes");
}

#[test]
fn messages_are_short_and_hold_no_control_characters() {
    let key = format!("\\u001b[2J{}", "x".repeat(100_000));
    let trace = format!("{{\"loomyard\":{{\"version\":1}}}}\n{{\"node\":{{\"{key}\":1}}}}");
    let message = load(trace).unwrap_err().to_string();
    assert!(message.contains("\\u{1b}[2J") && !message.contains('\x1b'), "{message}");
    assert!(message.len() < 1_000 && message.ends_with("Correct that record"), "{message}");
}
