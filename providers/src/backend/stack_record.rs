//! Reads and writes the stack record, a Secret on each cluster that a stack (an egs config and its state) manages.
//!
//! The record holds the lineage, which is the unique ID of the state that owns the stack on that cluster. It also holds
//! the key with which egs digests secret values for the state.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use egs_engine::provider::StackRecord;
use egs_engine::{Cluster, Diagnostic, Key, StateLocation, Storage};
use egs_state::Object;
use serde_json::{Value as Json, json};
use sha2::{Digest, Sha256};

use crate::cluster::{Access, Api, ErrorKind};
use crate::object;
use crate::os::{Settings, paths};

/// The label or annotation that holds the stack's name on a Namespace, a Helm release record or a stack record.
pub(crate) const STACK_MARK: &str = "egs/stack";

/// Returns the two Secrets that may hold the record. The one in `default` is for clusters that forbid writes to
/// `kube-system`, as GKE Autopilot does.
fn locations(stack: &str) -> [Object; 2] {
    ["kube-system", "default"].map(|namespace| object::core("Secret", Some(namespace), &format!("egs-stack-{stack}")))
}

pub(crate) async fn find(api: &Api, stack: &str) -> Result<Option<(Object, StackRecord)>, Diagnostic> {
    let [first, second] = locations(stack);
    if let Some(record) = read(api, &first).await? {
        return Ok(Some((first, record)));
    }
    match api.get(&second).await {
        // Credentials that cannot read this namespace cannot have written the record there.
        Err(error) if error.kind() == ErrorKind::Forbidden => Ok(None),
        Ok(None) => Ok(None),
        Ok(Some(live)) => decode(&live["data"], &second).map(|record| Some((second, record))),
        Err(error) => Err(error.on("read", &second)),
    }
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

async fn read(api: &Api, secret: &Object) -> Result<Option<StackRecord>, Diagnostic> {
    let live = api.get(secret).await.map_err(|error| error.on("read", secret))?;
    live.map(|live| decode(&live["data"], secret)).transpose()
}

fn body(secret: &Object, stack: &str, record: &StackRecord) -> Json {
    let metadata = json!({"name": secret.name, "labels": {STACK_MARK: stack}});
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": encode(record)})
}

pub(crate) async fn write(api: &Api, stack: &str, record: &StackRecord) -> Result<(), Diagnostic> {
    let [mut secret, second] = locations(stack);
    let body = body(&secret, stack, record);
    let mut created = api.create(&secret, &body).await;
    if created.as_ref().is_err_and(|error| error.kind() == ErrorKind::ManagedNamespace) {
        secret = second;
        created = api.create(&secret, &body).await;
    }
    if created.map_err(|error| error.on("create", &secret))? {
        return Ok(());
    }
    // A run that adopts a stack keeps the key that it found, so a different key means that another run wrote the record
    // first.
    if read(api, &secret).await?.is_some_and(|found| found.key.as_bytes() != record.key.as_bytes()) {
        return Err(Diagnostic::error("another run claimed this stack since the plan").help("plan again"));
    }
    api.apply(&secret, &body).await.map(drop).map_err(|error| error.on("write", &secret))
}

pub(crate) async fn remove(api: &Api, stack: &str) -> Result<(), Diagnostic> {
    let Some((secret, _)) = find(api, stack).await? else { return Ok(()) };
    api.delete(&secret).await.map_err(|error| error.on("delete", &secret))
}

/// The location of the stack record for resources that have no cluster. The record is kept apart from the state, which
/// its key protects, but where everyone who uses that state can read it.
pub(crate) enum KeyStore {
    /// A file in the user's cache, if the state's storage names no cluster.
    Cache(LocalRecord),
    /// A Secret on one of the clusters that the state's storage names.
    Cluster(Box<Api>, Object),
}

impl KeyStore {
    pub async fn of(settings: &Settings, stack: &str, storage: &Storage) -> Result<KeyStore, Diagnostic> {
        let namespace = match &storage.location {
            StateLocation::Kubernetes { namespace } => namespace,
            _ => "kube-system",
        };
        let secret = &object::core("Secret", Some(namespace), &format!("egs-key-{stack}"));
        let ask = async |cluster: &Cluster| {
            let api = Api::connect(Access::resolve(cluster, settings)?, stack).await?;
            let has_it = read(&api, secret).await?.is_some();
            Ok::<_, Diagnostic>((KeyStore::Cluster(Box::new(api), secret.clone()), has_it))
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
            KeyStore::Cluster(api, secret) => read(api, secret).await,
        }
    }

    pub async fn write(&self, stack: &str, record: &StackRecord) -> Result<(), Diagnostic> {
        match self {
            KeyStore::Cache(file) => file.write(record),
            KeyStore::Cluster(api, secret) => api
                .apply(secret, &body(secret, stack, record))
                .await
                .map(drop)
                .map_err(|error| error.on("write", secret)),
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
        let folder = self.0.parent().unwrap_or(Path::new("."));
        let write = || {
            std::fs::create_dir_all(folder)?;
            let mut file = tempfile::NamedTempFile::new_in(folder)?;
            file.write_all(encode(record).to_string().as_bytes())?;
            // The key is written only once, so a file that a crash has left empty would never be repaired.
            file.as_file().sync_all()?;
            file.persist(&self.0).map(drop).map_err(std::io::Error::from)
        };
        write().map_err(|error| self.unusable(error))
    }

    fn unusable(&self, error: io::Error) -> Diagnostic {
        Diagnostic::error(format!("cannot use {}: {error}", self.0.display()))
            .help("set EGS_CACHE_DIR to a folder that you can write")
    }
}
