//! Deploying by writing files: every `NAME.wasm` in a folder, with any `NAME.json` as its settings.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};
use std::{fs, io};

use loomyard_sandbox::PolicyRef;

use crate::crypto::sha256_hex;
use crate::problem::Failure;
use crate::routes::Api;
use crate::store::{Change, Kind};
use crate::wire::{Push, Pushed, Terms};

/// Polled, since change notifications miss network mounts and swapped symbolic links.
const PERIOD: Duration = Duration::from_millis(250);

type Listing = Vec<(PathBuf, u64, SystemTime)>;

/// `deployed` is the digest of what it last deployed, so that a restart does not undo a later push.
pub async fn watch(api: Arc<Api>, folder: PathBuf, mut deployed: Option<String>) {
    let (mut previous, mut handled) = (None, None);
    loop {
        tokio::time::sleep(PERIOD).await;
        let listing = Some(list(&folder).map_err(|error| format!("cannot read it: {error}")));
        // A file that is still being written looks different each time.
        if std::mem::replace(&mut previous, listing.clone()) != listing || handled == listing {
            continue;
        }
        let (deployer, files, last) = (api.clone(), listing.clone(), deployed.clone());
        let outcome = tokio::task::spawn_blocking(move || {
            deploy(&deployer, &files.unwrap_or(Ok(Vec::new())).map_err(Failure::invalid)?, last)
        });
        let failure = match outcome.await {
            Ok(Ok(digest)) => {
                deployed = digest;
                None
            }
            Ok(Err(failure)) if failure.problem.code == "overloaded" => continue,
            Ok(Err(failure)) => {
                Some(format!("the watched folder was not deployed: {}", failure.problem))
            }
            Err(_) => return,
        };
        failure.iter().for_each(|reason| tracing::warn!(reason, "a deployment failed"));
        let change = Change::put(Kind::Watched, 0, &deployed);
        let noted = api.engine.apply(|state| {
            state.watch_failure = failure;
            state.changes.push(change);
        });
        handled = noted.await.ok().and(listing);
    }
}

fn list(folder: &Path) -> io::Result<Listing> {
    let mut listing = Vec::new();
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        let hidden = path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
        if !hidden && path.extension().is_some_and(|kind| kind == "wasm" || kind == "json") {
            let metadata = fs::metadata(&path)?;
            listing.push((path, metadata.len(), metadata.modified()?));
        }
    }
    listing.sort();
    Ok(listing)
}

/// Returns the digest of what is now deployed. An empty folder leaves what is running.
fn deploy(api: &Api, files: &Listing, last: Option<String>) -> Result<Option<String>, Failure> {
    let components = files
        .iter()
        .map(|(path, ..)| path)
        .filter(|path| path.extension() == Some("wasm".as_ref()));
    let policies = components.map(|path| {
        let settings = Some(path.with_extension("json")).filter(|settings| settings.exists());
        Pushed::of(PolicyRef::from_files(path, settings.as_deref())?)
    });
    let policies = policies.collect::<Result<Vec<_>, _>>()?;
    let digest = sha256_hex(serde_json::to_vec(&policies).map_err(Failure::invalid)?);
    if !policies.is_empty() && last.as_ref() != Some(&digest) {
        api.deployer.push(
            &api.engine,
            Push { policies, terms: Terms::default() },
            "watched folder",
        )?;
    }
    Ok(Some(digest))
}
