//! The stack record: a Secret on each cluster that names the state which owns the stack there, and holds its key.

use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use egs_engine::provider::Claim;
use egs_engine::{Diagnostic, Key};
use egs_state::Object;
use serde_json::{Value as Json, json};
use sha2::{Digest, Sha256};

use crate::cluster::Api;
use crate::{Settings, object, paths};

/// Marks a Namespace, a release or a stack record with its stack's name.
pub(crate) const STACK_MARK: &str = "egs/stack";

fn record(stack: &str) -> Object {
    object::core("Secret", Some("kube-system"), &format!("egs-stack-{stack}"))
}

fn encode(claim: &Claim) -> Json {
    json!({"lineage": STANDARD.encode(&claim.lineage), "key": STANDARD.encode(claim.key.as_bytes())})
}

fn decode(data: &Json, place: impl std::fmt::Display) -> Result<Claim, Diagnostic> {
    let bytes = |name: &str| STANDARD.decode(data[name].as_str()?).ok();
    let claim =
        || Some(Claim { lineage: String::from_utf8(bytes("lineage")?).ok()?, key: Key::from_bytes(&bytes("key")?)? });
    claim().ok_or_else(|| {
        Diagnostic::error(format!("the stack record in {place} is damaged"))
            .help("delete it; the next apply writes a new one, and updates whatever holds a secret")
    })
}

pub(crate) async fn read(api: &Api, stack: &str) -> Result<Option<Claim>, Diagnostic> {
    let record = record(stack);
    let live = api.get(&record).await.map_err(|error| error.on("read", &record))?;
    live.map(|live| decode(&live["data"], &record)).transpose()
}

pub(crate) async fn write(api: &Api, stack: &str, claim: &Claim) -> Result<(), Diagnostic> {
    let record = record(stack);
    let body = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": record.name, "labels": {STACK_MARK: stack}}, "data": encode(claim)});
    if api.create(&record, &body).await.map_err(|error| error.on("create", &record))? {
        return Ok(());
    }
    // An adoption keeps the key that it found, so another key means that another run came first.
    if read(api, stack).await?.is_some_and(|found| found.key.as_bytes() != claim.key.as_bytes()) {
        return Err(Diagnostic::error("another run claimed this stack since the plan").help("plan again"));
    }
    api.apply(&record, &body).await.map(drop).map_err(|error| error.on("write", &record))
}

pub(crate) async fn remove(api: &Api, stack: &str) -> Result<(), Diagnostic> {
    let record = record(stack);
    api.delete(&record).await.map_err(|error| error.on("delete", &record))
}

/// The record for resources that have no cluster. It is kept apart from the state, which its key protects.
pub(crate) struct LocalRecord(PathBuf);

impl LocalRecord {
    pub fn of(settings: &Settings, stack: &str) -> LocalRecord {
        let dir = paths::resolve(&settings.dir, ".");
        let folder = Sha256::digest(dir.canonicalize().unwrap_or(dir).as_os_str().as_encoded_bytes());
        LocalRecord(settings.cache.join("keys").join(format!("{stack}-{}.json", hex::encode(&folder[..8]))))
    }

    pub fn read(&self) -> Result<Option<Claim>, Diagnostic> {
        match std::fs::read(&self.0) {
            Ok(bytes) => decode(&serde_json::from_slice(&bytes).unwrap_or_default(), self.0.display()).map(Some),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(self.unusable(error)),
        }
    }

    pub fn write(&self, claim: &Claim) -> Result<(), Diagnostic> {
        let folder = self.0.parent().unwrap_or(Path::new("."));
        let write = || {
            std::fs::create_dir_all(folder)?;
            let mut file = tempfile::NamedTempFile::new_in(folder)?;
            file.write_all(encode(claim).to_string().as_bytes())?;
            file.persist(&self.0)?.sync_all()
        };
        write().map_err(|error| self.unusable(error))
    }

    fn unusable(&self, error: std::io::Error) -> Diagnostic {
        Diagnostic::error(format!("cannot use {}: {error}", self.0.display()))
            .help("set EGS_CACHE_DIR to a folder that you can write")
    }
}
