//! The routes and metrics that a release offered are still there.

use serde_json::{Value, json};

use crate::daemon::{Daemon, GIB, eventually};
use crate::offered::{Names, assert_still_offered};
use crate::stored_answers::prepared;

fn fields(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

/// Names keys by their paths and not by their schemas, whose names no client sees. `within` lists
/// the schemas on the way here, since one may contain itself.
fn add_schema(at: &str, schema: &Value, document: &Value, within: &[&str], names: &mut Names) {
    if let Some(link) = schema["$ref"].as_str().filter(|link| !within.contains(link)) {
        let linked = document.pointer(&link[1..]).unwrap();
        add_schema(at, linked, document, &[within, &[link]].concat(), names);
    }
    names.extend(items(&schema["enum"]).map(|value| format!("{at} = {value}")));
    let keys = fields(&schema["properties"]).map(|(key, own)| (format!("{at}.{key}"), own));
    let keys = Vec::from_iter(keys);
    names.extend(keys.iter().map(|(path, _)| path.clone()));
    let choices = ["oneOf", "anyOf", "allOf"].into_iter().flat_map(|kind| items(&schema[kind]));
    let members = [("items", "[]"), ("additionalProperties", ".*")]
        .into_iter()
        .filter_map(|(kind, step)| Some((format!("{at}{step}"), schema.get(kind)?)));
    for (path, part) in keys.into_iter().chain(members).chain(choices.map(|own| (at.into(), own))) {
        add_schema(&path, part, document, within, names);
    }
}

#[test]
fn every_route_parameter_and_key_is_still_described() {
    let document: Value = Daemon::new("").admin().get(&["openapi.json"], &[]).unwrap();
    let mut names = Names::new();
    for (path, methods) in fields(&document["paths"]) {
        for (method, operation) in fields(methods) {
            let route = format!("{path} {}", method.to_uppercase());
            for parameter in items(&operation["parameters"]).filter(|own| own["in"] == "query") {
                let at = format!("{route} ?{}", parameter["name"].as_str().unwrap());
                add_schema(&at, &parameter["schema"], &document, &[], &mut names);
                names.insert(at);
            }
            let answers = fields(&operation["responses"]).map(|(status, own)| (&**status, own));
            for (part, body) in answers.chain(operation.get("requestBody").map(|own| ("body", own)))
            {
                // Every route has the same problem, so it is listed once.
                let at =
                    if part == "default" { "problem".into() } else { format!("{route} {part}") };
                let schema = &body["content"]["application/json"]["schema"];
                add_schema(&format!("{at} "), schema, &document, &[], &mut names);
                names.insert(at);
            }
        }
    }
    assert_still_offered("routes.txt", &names);
}

/// Adds each metric with its type, and each series with the name of each of its labels.
fn add_metrics(daemon: &Daemon, names: &mut Names) {
    // A request is counted once it has been answered.
    daemon.status();
    for line in daemon.raw("GET", "/metrics", Some(&daemon.token()), "").1.lines() {
        if let Some(metric) = line.strip_prefix("# TYPE ") {
            names.insert(metric.into());
        } else if let Some((series, labels)) = line.split_once('{') {
            let labels = labels.split("\",").filter_map(|pair| pair.split_once("=\""));
            names.extend(labels.map(|(label, _)| format!("{series}{{{label}}}")));
        }
    }
}

fn having_preempted(observe_only: bool) -> Daemon {
    let daemon = Daemon::new(&format!(
        "[scheduler.preemption]\nby = ['importance']\nobserve_only = {observe_only}"
    ));
    daemon.node("n", 1);
    daemon.app("victim", "q").ask(1, GIB);
    daemon.app("misfit", "q").ask(1, 2 * GIB);
    let ask = json!({"ask": 1, "count": 1, "size": {"memory": GIB}, "importance": 1});
    daemon.app("taker", "q").send(json!({"ask": ask}));
    let listed = || daemon.json(&["preemptions"])["preemptions"].get(0).cloned();
    eventually("the preemption", listed);
    daemon
}

#[test]
fn every_metric_and_label_is_still_served() {
    let mut names = Names::new();
    for (folder, flag) in [("format-2-host", None), ("format-2-yarn", Some("--yarn".into()))] {
        let mut daemon = prepared(folder);
        daemon.flags.extend(flag);
        daemon.start();
        add_metrics(&daemon, &mut names);
    }
    for observe_only in [false, true] {
        add_metrics(&having_preempted(observe_only), &mut names);
    }
    assert_still_offered("metrics.txt", &names);
}
