//! Reads and writes the stack record, a Secret on each cluster that a stack (an egs config and its state) manages.
//!
//! The record holds the lineage, which is the unique ID of the state that owns the stack on that cluster. It also holds
//! the key with which egs digests secret values for the state.

use std::io;
use std::path::PathBuf;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use egs_engine::provider::StackRecord;
use egs_engine::{Cluster, Diagnostic, Key, StateLocation, Storage};
use egs_state::Object;
use serde_json::{Value as Json, json};
use sha2::{Digest, Sha256};

use crate::cluster::{Access, Api, ErrorKind, Query, Verb, Write, missing_right};
use crate::object;
use crate::os::{Settings, paths};

/// The label or annotation that holds the stack's name on a Namespace, a Helm release record or a stack record.
pub(crate) const STACK_MARK: &str = "egs/stack";

const PURPOSE: &str = "which records the stack and its key";

/// Returns the Secrets named `name` that may hold a record, in order of preference. The one in `default` is for clusters
/// that forbid writes to `kube-system`, as GKE Autopilot does.
fn locations(api: &Api, name: &str) -> Vec<Object> {
    let home = api.access().home_namespace.clone();
    let namespaces = home.as_deref().map_or(vec!["kube-system", "default"], |home| vec![home]);
    namespaces.into_iter().map(|namespace| object::core("Secret", Some(namespace), name)).collect()
}

fn stack_locations(api: &Api, stack: &str) -> Vec<Object> {
    locations(api, &format!("egs-stack-{stack}"))
}

/// Returns the stack's record. If it is not in its place, any other namespace that can be read is searched: a changed
/// `home_namespace` may also move the state, and the stack would then be taken for a new one.
pub(crate) async fn find(api: &Api, stack: &str) -> Result<Option<StackRecord>, Diagnostic> {
    let locations = stack_locations(api, stack);
    if let Some((_, record)) = find_in(api, &locations).await? {
        return Ok(Some(record));
    }
    // Release records have the stack's label too, and also `owner`.
    let (usual, labels) = (&locations[0], Some(format!("{STACK_MARK}={stack},!owner")));
    let listed = match api.list_metadata(&Query { namespace: None, name: None, labels, ..Query::from(usual) }).await {
        Err(error) if error.kind() == ErrorKind::Forbidden => Vec::new(),
        listed => listed.map_err(|error| error.on("look for", &usual.name))?,
    };
    let records = listed.iter().map(|live| &live["metadata"]).filter(|metadata| metadata["name"] == usual.name);
    let elsewhere = records.map(|metadata| object::core("Secret", metadata["namespace"].as_str(), &usual.name));
    Ok(find_in(api, &Vec::from_iter(elsewhere)).await?.map(|(_, record)| record))
}

async fn find_in(api: &Api, locations: &[Object]) -> Result<Option<(Object, StackRecord)>, Diagnostic> {
    for (position, secret) in locations.iter().enumerate() {
        match api.get(secret).await {
            Ok(None) => {}
            Ok(Some(live)) => return Ok(Some((secret.clone(), decode(&live["data"], secret)?))),
            // Credentials that cannot read the fallback's namespace cannot have written the record there.
            Err(error) if error.kind() == ErrorKind::Forbidden && position > 0 => {}
            Err(error) if error.kind() == ErrorKind::Forbidden => {
                return Err(missing_right(api, "get", secret, PURPOSE));
            }
            Err(error) => return Err(error.on("read", secret)),
        }
    }
    Ok(None)
}

/// Creates the record in the first location that the platform allows. Returns that location if it has a record already.
async fn create_in<'a>(
    api: &Api,
    locations: &'a [Object],
    stack: &str,
    record: &StackRecord,
) -> Result<Option<&'a Object>, Diagnostic> {
    for secret in locations {
        match api.create(secret, &body(secret, stack, record)).await {
            Ok(is_created) => return Ok((!is_created).then_some(secret)),
            Err(error) if error.kind() == ErrorKind::ManagedNamespace && Some(secret) != locations.last() => {}
            Err(error) if error.kind() == ErrorKind::Forbidden => {
                return Err(missing_right(api, "create", secret, PURPOSE));
            }
            Err(error) => return Err(error.on("create", secret)),
        }
    }
    Ok(None)
}

async fn overwrite(api: &Api, secret: &Object, stack: &str, record: &StackRecord) -> Result<(), Diagnostic> {
    api.apply(secret, &body(secret, stack, record)).await.map(drop).map_err(|error| error.on("write", secret))
}

fn encode(record: &StackRecord) -> Json {
    json!({"lineage": STANDARD.encode(&record.lineage), "key": STANDARD.encode(record.key.as_bytes())})
}

fn decode(data: &Json, place: impl std::fmt::Display) -> Result<StackRecord, Diagnostic> {
    let bytes = |name: &str| STANDARD.decode(data[name].as_str()?).ok();
    let record = || {
        Some(StackRecord { lineage: String::from_utf8(bytes("lineage")?).ok()?, key: Key::from_bytes(&bytes("key")?)? })
    };
    record().ok_or_else(|| {
        Diagnostic::error(format!("the stack record in {place} is damaged"))
            .help("delete it; the next apply writes a new one, and updates whatever holds a secret")
    })
}

fn body(secret: &Object, stack: &str, record: &StackRecord) -> Json {
    let metadata = json!({"name": secret.name, "labels": {STACK_MARK: stack}});
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": encode(record)})
}

pub(crate) async fn write(api: &Api, stack: &str, record: &StackRecord) -> Result<(), Diagnostic> {
    let locations = stack_locations(api, stack);
    let Some(secret) = create_in(api, &locations, stack, record).await? else { return Ok(()) };
    // A run that adopts a stack keeps the key that it found, so a different key means that another run wrote the record
    // first.
    if find_in(api, &locations).await?.is_some_and(|(_, found)| found.key.as_bytes() != record.key.as_bytes()) {
        return Err(Diagnostic::error("another run claimed this stack since the plan").help("plan again"));
    }
    overwrite(api, secret, stack, record).await
}

/// Returns the requests that finding and creating the record take, each as a verb and a Secret. A dry run shows whether
/// the platform forbids the first location.
pub(crate) async fn needed_rights(api: &Api, stack: &str) -> Vec<(&'static str, Object)> {
    let mut rights = Vec::new();
    for secret in stack_locations(api, stack) {
        let body = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": secret.name}});
        let write = Write { verb: Verb::Create, manager: &api.field_manager, body, is_strict: true };
        rights.push(("get", secret.clone()));
        if !api.dry_run(&secret, &write, false).await.is_err_and(|error| error.kind() == ErrorKind::ManagedNamespace) {
            rights.push(("create", secret));
            break;
        }
    }
    rights
}

pub(crate) async fn remove(api: &Api, stack: &str) -> Result<(), Diagnostic> {
    let Some((secret, _)) = find_in(api, &stack_locations(api, stack)).await? else { return Ok(()) };
    api.delete(&secret).await.map_err(|error| error.on("delete", &secret))
}

/// The location of the stack record for resources that have no cluster. The record is kept apart from the state, which
/// its key protects, but where everyone who uses that state can read it.
pub(crate) enum KeyStore {
    /// A file in the user's cache, if the state's storage names no cluster.
    Cache(LocalRecord),
    /// The first usable one of these Secrets, on one of the clusters that the state's storage names.
    Cluster(Box<Api>, Vec<Object>),
}

impl KeyStore {
    pub async fn of(settings: &Settings, stack: &str, storage: &Storage) -> Result<KeyStore, Diagnostic> {
        let name = &format!("egs-key-{stack}");
        let ask = async |cluster: &Cluster| {
            let api = Api::connect(Access::resolve(cluster, settings)?, stack).await?;
            let secrets = match &storage.location {
                StateLocation::Kubernetes { namespace } => vec![object::core("Secret", Some(namespace), name)],
                _ => locations(&api, name),
            };
            let has_it = find_in(&api, &secrets).await?.is_some();
            Ok::<_, Diagnostic>((KeyStore::Cluster(Box::new(api), secrets), has_it))
        };
        // Use whichever cluster has the record, so that their order does not matter. If none has it, an unreachable
        // cluster is an error, because the record may be there.
        let (mut first, mut first_error) = (None, None);
        for cluster in &storage.clusters {
            match ask(cluster).await {
                Ok((store, true)) => return Ok(store),
                Ok((store, false)) => first = first.or(Some(store)),
                Err(error) => {
                    first_error = first_error.or(Some(error.within(format!("its key may be on {}", cluster.name))))
                }
            }
        }
        first_error.map_or_else(|| Ok(first.unwrap_or_else(|| KeyStore::Cache(LocalRecord::of(settings, stack)))), Err)
    }

    pub async fn read(&self) -> Result<Option<StackRecord>, Diagnostic> {
        match self {
            KeyStore::Cache(file) => file.read(),
            KeyStore::Cluster(api, secrets) => Ok(find_in(api, secrets).await?.map(|(_, record)| record)),
        }
    }

    pub async fn write(&self, stack: &str, record: &StackRecord) -> Result<(), Diagnostic> {
        match self {
            KeyStore::Cache(file) => file.write(record),
            KeyStore::Cluster(api, secrets) => match create_in(api, secrets, stack, record).await? {
                Some(existing) => overwrite(api, existing, stack, record).await,
                None => Ok(()),
            },
        }
    }
}

/// The path of a stack record in the user's cache. The file name depends on the stack and on the config's folder.
pub(crate) struct LocalRecord(PathBuf);

impl LocalRecord {
    fn of(settings: &Settings, stack: &str) -> LocalRecord {
        let dir = paths::resolve(&settings.dir, ".");
        let folder = Sha256::digest(dir.canonicalize().unwrap_or(dir).as_os_str().as_encoded_bytes());
        LocalRecord(settings.cache.join("keys").join(format!("{stack}-{}.json", hex::encode(&folder[..8]))))
    }

    fn read(&self) -> Result<Option<StackRecord>, Diagnostic> {
        match std::fs::read(&self.0) {
            Ok(bytes) => decode(&serde_json::from_slice(&bytes).unwrap_or_default(), self.0.display()).map(Some),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(error) => Err(self.unusable(error)),
        }
    }

    fn write(&self, record: &StackRecord) -> Result<(), Diagnostic> {
        paths::write_private(&self.0, encode(record).to_string().as_bytes()).map_err(|error| self.unusable(error))
    }

    fn unusable(&self, error: io::Error) -> Diagnostic {
        Diagnostic::error(format!("cannot use {}: {error}", self.0.display()))
            .help("set EGS_CACHE_DIR to a folder that you can write")
    }
}
