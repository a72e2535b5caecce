//! What a daemon reads when it starts. The first line of an input names its kind:
//!
//! - `config` is a configuration file, which `queue apply` takes too.
//! - `config-map` is the text of Kubernetes' ConfigMap of queues.
//! - `store` has a row of the books on each line, as `TABLE ID BODY`. A body that is JSON is stored
//!   as CBOR, and any other as it is. The checksums are right, so that every row is decoded.

use std::sync::LazyLock;

use loomyard_core::{Config, Epoch, Ledger, ResourceNames};
use loomyard_sandbox::SandboxConfig;
use loomyard_server::ServerConfig;
use loomyard_sim::workload::Workload;
use loomyard_sim::{Setup, SimConfig, trace};
use loomyard_store::{Change, Store, Table};
use minicbor::encode::{Encode, Encoder, Error, Write};
use serde::Deserialize;
use serde_json::Value;

use crate::api::declared;
use crate::{scenarios, traces};

/// Settings that are accepted are put to work on this, since a bad number may do no harm until then.
const SCENARIO: &str = "scenario two queues contend
node n1 4cpu+4GiB+2gpu
node n2 4cpu+4GiB
app a queue=prod.web user=ann
ask a work 1cpu+1GiB count=8 estimate=1s
app b queue=batch user=bo importance=1
ask b work 2cpu+1GiB+1gpu count=2 gang
signal n1 price=1
wait 20ms
report n1 n2
restart
expect cluster apps=2";

static WORKLOAD: LazyLock<Workload> = LazyLock::new(|| {
    let jobs = traces::file(include_bytes!("../seeds/json-traces/loomyard"));
    trace::load(jobs.path(), None).expect("a seed is accepted")
});

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct ConfigFile {
    scheduler: Config,
    simulator: SimConfig,
    server: ServerConfig,
    #[serde(rename = "sandbox")]
    _sandbox: SandboxConfig,
}

pub fn read(input: &[u8]) -> bool {
    let mut lines = input.split(|byte| *byte == b'\n').filter(|line| !line.is_empty());
    match String::from_utf8_lossy(input).split_once('\n') {
        Some(("config", text)) => config(text),
        Some(("config-map", text)) => config_map(text),
        Some(("store", _)) => lines.next().and_then(|_| store(lines)),
        _ => None,
    }
    .is_some()
}

fn config(text: &str) -> Option<()> {
    let ConfigFile { scheduler, simulator, server, .. } =
        toml::from_str(text).map_err(|error| error.to_string()).ok()?;
    let simulates = Setup::new(&WORKLOAD, scheduler.clone(), simulator).is_ok();
    schedule(&scheduler, declared(&server.resources, &server.devices)?).filter(|()| simulates)
}

fn config_map(text: &str) -> Option<()> {
    let request = loomyard_kube::parse_queues(text).ok()?;
    let names = declared(&request.resources, &request.devices)?;
    schedule(&Config { queues: request.queues, ..Config::default() }, names)
}

fn schedule(config: &Config, names: ResourceNames) -> Option<()> {
    Ledger::new(config.clone(), names, Epoch(0)).ok()?;
    scenarios::run_with(SCENARIO, config).then_some(())
}

fn store<'a>(lines: impl Iterator<Item = &'a [u8]>) -> Option<()> {
    let rows: Vec<_> = lines.map(row).collect::<Option<_>>()?;
    let mut store = Store::in_memory().expect("there is memory");
    store.commit(rows).ok()?;
    store.load_books(Config::default(), &ResourceNames::default()).ok()?.ok().map(drop)
}

fn row(line: &[u8]) -> Option<Change> {
    let mut parts = line.splitn(3, |byte| *byte == b' ');
    let (table, id, body) = (parts.next()?, parts.next()?, parts.next()?);
    let id = str::from_utf8(id).ok()?.parse().ok()?;
    let body = match serde_json::from_slice(body) {
        Ok(value) => minicbor::to_vec(Cbor(&value)).ok()?,
        Err(_) => body.into(),
    };
    let table = match table {
        b"head" => Table::Head,
        b"nodes" => Table::Nodes,
        b"users" => Table::Users,
        b"apps" => Table::Apps,
        b"blacklists" => Table::Blacklists,
        b"answers" => Table::Answers,
        b"gangs" => Table::Gangs,
        b"asks" => Table::Asks,
        b"containers" => Table::Containers,
        b"ended" => Table::Ended,
        b"notices" => return Some(Change::notices(id, 0, body)),
        _ => return None,
    };
    Some(Change::bytes(table, id, body))
}

/// JSON as CBOR. A key that is a number is stored as one, as the keys of a record's fields are.
struct Cbor<'a>(&'a Value);

impl Encode<()> for Cbor<'_> {
    fn encode<W: Write>(&self, to: &mut Encoder<W>, (): &mut ()) -> Result<(), Error<W::Error>> {
        match self.0 {
            Value::Null => to.null(),
            Value::Bool(flag) => to.bool(*flag),
            Value::Number(number) => match (number.as_u64(), number.as_i64()) {
                (Some(whole), _) => to.u64(whole),
                (_, Some(negative)) => to.i64(negative),
                _ => to.encode(number.as_f64()),
            },
            Value::String(text) => to.str(text),
            Value::Array(items) => to.encode(Vec::from_iter(items.iter().map(Cbor))),
            Value::Object(fields) => {
                fields.iter().try_fold(to.map(fields.len() as u64)?, |to, (key, value)| {
                    let key = key.parse::<u64>().map_or_else(|_| key.as_str().into(), Value::from);
                    to.encode(Cbor(&key))?.encode(Cbor(value))
                })
            }
        }?
        .ok()
    }
}
