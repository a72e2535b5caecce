//! What a leader kept in a cluster is inherited whole. `tests/stored/README.md` says what it is.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use kube::{Client, Config};
use serde_json::{Value, json};

use super::Kept;

fn stored(file: &str) -> Value {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/stored/kubernetes-2");
    std::fs::read_to_string(format!("{folder}/{file}")).unwrap().parse().unwrap()
}

/// A client of a stand-in for the API server, which has only these objects.
fn client_of(objects: Vec<Value>) -> Client {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().map(Result::unwrap) {
            let lines = BufReader::new(&stream).lines().map(Result::unwrap);
            let request = Vec::from_iter(lines.take_while(|line| !line.is_empty()));
            let path = request[0].split([' ', '?']).nth(1).unwrap();
            let is_wanted = |object: &&Value| {
                let kind = object["kind"].as_str().unwrap().to_lowercase();
                path.ends_with(&format!(
                    "/{kind}s/{}",
                    object["metadata"]["name"].as_str().unwrap()
                ))
            };
            let missing = json!({"status": "Failure", "reason": "NotFound", "code": 404});
            let (status, body) =
                objects.iter().find(is_wanted).map_or((404, &missing), |own| (200, own));
            let answer = format!("HTTP/1.1 {status} \r\nConnection: close\r\n\r\n{body}");
            stream.write_all(answer.as_bytes()).unwrap();
        }
    });
    loomyard_server::install_crypto();
    Client::try_from(Config::new(url.parse().unwrap())).unwrap()
}

/// The records may gain fields, so only those that are expected are compared.
fn assert_covers(at: &str, found: &Value, expected: &Value) {
    match expected {
        Value::Object(fields) => fields
            .iter()
            .for_each(|(key, value)| assert_covers(&format!("{at}.{key}"), &found[key], value)),
        Value::Array(items) => {
            assert_eq!(found.as_array().map(Vec::len), Some(items.len()), "the length of {at}");
            for (index, item) in items.iter().enumerate() {
                assert_covers(&format!("{at}[{index}]"), &found[index], item);
            }
        }
        _ => assert_eq!(found, expected, "{at}"),
    }
}

#[tokio::test]
async fn the_handover_the_tokens_and_every_component_are_inherited() {
    let objects = serde_json::from_value(stored("objects.json")["items"].take()).unwrap();
    let mut kept = Kept::new(&client_of(objects), "loomyard");
    let inheritance = kept.inherit().await.unwrap();
    let (handover, tokens) = (inheritance.handover.unwrap(), inheritance.tokens.unwrap());
    let mut component_bytes = json!({});
    for digest in handover.components() {
        component_bytes[digest] = json!(kept.fetch_component(digest).await.unwrap().unwrap().len());
    }
    let found = json!({
        "handover": handover,
        "tokens": tokens,
        "admin_token": tokens.admin,
        "components_in_use": Vec::from_iter(inheritance.components.keys()),
        "component_bytes": component_bytes,
    });
    assert_covers("inheritance", &found, &stored("inheritance.json"));
}
