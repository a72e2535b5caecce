//! Components that break the contract are refused at load, each for its own reason.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use loomyard_core::policy::{FaultKind, Hook};
use loomyard_sandbox::{PolicyRef, Problem, Sandbox, SandboxConfig, Source};
use serde_json::{Map, json};

fn sandbox(cache: &Path) -> Sandbox {
    let config = SandboxConfig {
        fuel: Some(1_000_000),
        cache_dir: Some(cache.into()),
        ..Default::default()
    };
    Sandbox::new(config).unwrap()
}

fn load(bytes: &[u8]) -> Result<Vec<Hook>, Problem> {
    let cache = tempfile::tempdir().unwrap();
    Ok(sandbox(cache.path()).load_bytes("test", bytes, &Map::new())?.info.hooks)
}

fn component(body: &str) -> Problem {
    load(&wat::parse_str(format!("(component {body})")).unwrap()).unwrap_err()
}

/// A shipped component, with some text replaced by other text of the same length.
fn patched(name: &str, from: &str, to: &str) -> Vec<u8> {
    let mut bytes = loomyard_shipped::find(name).unwrap().bytes.to_vec();
    let found: Vec<_> =
        (0..bytes.len()).filter(|at| bytes[*at..].starts_with(from.as_bytes())).collect();
    assert!(!found.is_empty());
    found.into_iter().for_each(|at| bytes[at..at + to.len()].copy_from_slice(to.as_bytes()));
    bytes
}

/// A component with no hook, whose name, version and summary are this many bytes long.
fn described_in([name, version, summary]: [usize; 3]) -> Problem {
    component(&format!(
        r#"(core module $m
             (memory (export "memory") 65)
             (func (export "realloc") (param i32 i32 i32 i32) (result i32) (i32.const 64))
             (func (export "configure") (param i32 i32) (result i32) (i32.const 0))
             (func (export "describe") (result i32)
               (memory.fill (i32.const 128) (i32.const 97) (i32.const 2048))
               (i32.store (i32.const 16) (i32.const 128))
               (i32.store (i32.const 20) (i32.const {name}))
               (i32.store (i32.const 24) (i32.const 128))
               (i32.store (i32.const 28) (i32.const {version}))
               (i32.store (i32.const 32) (i32.const 128))
               (i32.store (i32.const 36) (i32.const {summary}))
               (i32.const 16)))
           (core instance $i (instantiate $m))
           (alias core export $i "memory" (core memory $memory))
           (alias core export $i "realloc" (core func $realloc))
           (type $own-scope (enum "shape" "ask"))
           (export $scope "score-scope" (type $own-scope))
           (type $own-info (record
             (field "name" string) (field "version" string) (field "summary" string)
             (field "score-scope" $scope) (field "settings" string)))
           (export $info "info" (type $own-info))
           (func $configure (param "settings" string) (result (result (error string)))
             (canon lift (core func $i "configure") (memory $memory) (realloc $realloc)))
           (func $describe (result $info) (canon lift (core func $i "describe") (memory $memory)))
           (instance $manifest
             (export "configure" (func $configure)) (export "describe" (func $describe)))
           (export "loomyard:policy/manifest@1.0.0" (instance $manifest))"#
    ))
}

#[test]
fn a_manifests_texts_may_reach_their_limits_and_not_pass_them() {
    // Hooks are looked for only once the manifest has passed.
    let problem = described_in([64, 64, 1024]);
    assert!(matches!(problem, Problem::MissingExport("any hook")), "{problem}");
    for lengths in [[65, 64, 1024], [64, 65, 1024], [64, 64, 1025]] {
        let problem = described_in(lengths);
        assert!(matches!(problem, Problem::BadManifest(_)), "{lengths:?}: {problem}");
    }
}

#[test]
fn an_answer_may_have_4_mib() {
    let taken = described_in([0, 0, 4 << 20]);
    assert!(matches!(taken, Problem::BadManifest(_)), "{taken}");
    let over = described_in([1, 0, 4 << 20]);
    assert!(matches!(&over, Problem::Faulted(f) if f.kind == FaultKind::InvalidAnswer), "{over}");
}

#[test]
fn another_major_version_is_refused_and_a_later_minor_one_is_not() {
    let problem = load(&patched("no-delay", "@1.1.0", "@2.0.0")).unwrap_err();
    assert!(
        matches!(&problem, Problem::WrongVersion(name) if name.ends_with("@2.0.0")),
        "{problem}"
    );
    assert_eq!(load(&patched("no-delay", "@1.1.0", "@1.7.0")).unwrap(), [Hook::LocalityDelay]);
}

#[test]
fn a_hook_that_this_host_lacks_is_not_silently_dropped() {
    let problem =
        load(&patched("random", "policy/device-choice", "policy/future-choice")).unwrap_err();
    assert!(matches!(problem, Problem::WrongVersion(_)), "{problem}");
}

#[test]
fn a_mistyped_or_incomplete_hook_is_refused() {
    let problem = load(&patched("no-delay", "waited-ms", "waited-us")).unwrap_err();
    assert!(matches!(&problem, Problem::Mistyped(text) if text.contains("decide")), "{problem}");
    let problem = load(&patched("no-delay", "decide", "divide")).unwrap_err();
    assert!(matches!(&problem, Problem::Mistyped(text) if text.contains("lacks")), "{problem}");
}

#[test]
fn only_the_contract_and_wasi_may_be_imported() {
    for name in ["acme:shell/run@1.0.0", "wasi:http/outgoing-handler@0.2.0", "wasi:cli/exit@0.3.0"]
    {
        let problem = component(&format!(r#"(import "{name}" (instance (export "run" (func))))"#));
        assert!(matches!(&problem, Problem::UnknownImport(found) if found == name), "{problem}");
    }
    let newer = r#"(import "loomyard:policy/cluster@1.1.0" (instance (export "weather" (func))))"#;
    assert!(matches!(component(newer), Problem::Mistyped(text) if text.contains("weather")));
}

#[test]
fn a_component_needs_a_manifest_and_a_hook() {
    assert!(matches!(component(""), Problem::MissingExport("`manifest`")));
    let hookless = patched("no-delay", "loomyard:policy/locality", "elsewise:policy/locality");
    assert!(matches!(load(&hookless), Err(Problem::MissingExport("any hook"))));
}

#[test]
fn a_cut_off_component_is_refused() {
    let whole = loomyard_shipped::find("no-delay").unwrap().bytes;
    assert!(matches!(load(&whole[..whole.len() / 2]), Err(Problem::Invalid(_))));
}

#[test]
fn starting_is_metered_and_capped_too() {
    let kind = |module: &str| match component(&format!(
        "(core module $m {module}) (core instance (instantiate $m))"
    )) {
        Problem::Faulted(fault) => fault.kind,
        other => panic!("{other}"),
    };
    assert_eq!(kind("(func $spin (loop br 0)) (start $spin)"), FaultKind::OutOfFuel);
    assert_eq!(kind("(memory 60000)"), FaultKind::OutOfMemory);
    assert_eq!(kind("(memory 1500) (memory 1500)"), FaultKind::OutOfMemory);
    assert_eq!(kind("(table 9000000 funcref)"), FaultKind::OutOfMemory);

    let cache = tempfile::tempdir().unwrap();
    let built = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/misbehaving/built");
    let endless =
        sandbox(cache.path()).load_set("misbehaving.wasm:fault=endless-configure", &built);
    assert!(
        matches!(endless.err().unwrap().problem, Problem::Faulted(f) if f.kind == FaultKind::OutOfFuel)
    );
}

#[test]
fn compiled_components_are_kept_on_disk_and_used_again() {
    let cache = tempfile::tempdir().unwrap();
    let files_after_loading = || {
        sandbox(cache.path()).load_set("no-delay", Path::new("")).unwrap();
        let entries = cache.path().join("modules/loomyard").read_dir().unwrap();
        Vec::from_iter(entries.map(|entry| entry.unwrap().metadata().unwrap().ino()))
    };
    let first = files_after_loading();
    assert_eq!(first.len(), 1);
    // Compiling again would rename a new file over the entry, which would change its inode.
    assert_eq!(files_after_loading(), first);
}

#[test]
fn a_damaged_entry_of_the_cache_is_compiled_again_and_never_run() {
    let cache = tempfile::tempdir().unwrap();
    let load = || sandbox(cache.path()).load_set("no-delay", Path::new("")).map(drop).unwrap();
    load();
    let entry = cache.path().join("modules/loomyard").read_dir().unwrap().next().unwrap().unwrap();
    let whole = std::fs::read(entry.path()).unwrap();
    let flipped = |at: usize| [&whole[..at], &[whole[at] ^ 1], &whole[at + 1..]].concat();
    for damaged in
        [flipped(0), flipped(whole.len() / 3), whole[..whole.len() / 2].to_vec(), Vec::new()]
    {
        std::fs::write(entry.path(), damaged).unwrap();
        load();
        assert!(std::fs::read(entry.path()).unwrap() == whole);
    }
}

#[test]
fn settings_are_typed_by_how_they_read() {
    let policy =
        PolicyRef::parse(" Spread : label = zone, n=2,on=true, text=\"7\" ", Path::new(""))
            .unwrap();
    assert_eq!(policy.source, Source::Shipped("spread"));
    assert_eq!(json!(policy.settings), json!({"label": "zone", "n": 2, "on": true, "text": "7"}));
    let file = PolicyRef::parse("a:b/mine.wasm:url=x:y", Path::new("base")).unwrap();
    assert_eq!(
        (file.source, json!(file.settings)),
        (Source::File("base/a:b/mine.wasm".into()), json!({"url": "x:y"}))
    );
}
