//! The order hook of the policy that is written in every language.

use std::fs;
use std::path::Path;

use serde_json::json;

use crate::harness::{flawless, json};
use crate::{everything, text};

/// Far more work than its three nodes can run, so that order decides. Every fact of `apps` differs
/// among its apps, and each optional one is sometimes absent.
fn backlog(folder: &Path) -> String {
    let node = |index| json!({"node": {"name": format!("n{index}"), "capacity": {"cpu": 4, "memory": "16GiB"}}});
    let app = |index: usize| {
        let duration_ms = 2000 + index * 1700 % 7000;
        let mut stage = json!({
            "name": "work",
            "size": {"cpu": 1 + index % 2, "memory": format!("{}GiB", 1 + index % 3)},
            "tasks": [{"duration_ms": duration_ms, "count": 2 + index % 5}],
        });
        if index % 4 != 1 {
            stage["estimate_ms"] = json!(duration_ms * 2);
        }
        if index.is_multiple_of(3) {
            stage["gang"] = json!({"min": 2});
        }
        if index % 5 < 2 {
            stage["tags"] = json!({"tier": format!("tier-{index}"), "zone": "west"});
        }
        let user = ["ada", "ben", "cleo"].get(index % 7 / 2);
        json!({"app": {"name": format!("app-{index}"), "user": user, "submit_ms": index * 900, "stages": [stage]}})
    };
    let header = json!({"loomyard": {"version": 1, "synthetic": true}});
    let records = [header].into_iter().chain((0..3).map(node)).chain((0..30).map(app));
    let path = folder.join("backlog.jsonl");
    fs::write(&path, String::from_iter(records.map(|record| format!("{record}\n")))).unwrap();
    text(&path).into()
}

#[test]
fn one_order_policy_gives_one_digest_in_every_language() {
    let folder = tempfile::tempdir().unwrap();
    let (trace, config) = (backlog(folder.path()), folder.path().join("config.toml"));
    // It is short, so that plain and decayed service are far apart.
    fs::write(&config, "[scheduler]\nservice_half_life_ms = 10000\n").unwrap();
    let digest = |policy: &str, settings: &str| {
        let policy = format!("{policy}:{settings}");
        let args = ["simulate", &trace, "--config", text(&config), "--policy", &policy];
        flawless(&args)["decision_digest"].as_str().unwrap().to_owned()
    };
    let mut seen = Vec::new();
    for settings in ["shuffle=false", "shuffle=true", "shuffle=true,again-ms=1500"] {
        let digests = everything().each_ref().map(|policy| digest(policy, settings));
        assert!(digests.iter().all(|digest| *digest == digests[0]), "{settings}: {digests:?}");
        assert!(!seen.contains(&digests[0]), "{settings} must matter");
        seen.push(digests[0].clone());
    }
    for policy in everything() {
        let checked = json(&["policy", "check", &format!("{policy}:shuffle=true")]);
        assert_eq!(checked["warnings"], json!([]), "{policy}");
    }
}
