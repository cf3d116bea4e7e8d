//! Helm's release records, read straight from their Secrets.

use std::io::Read;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use egs_engine::Diagnostic;
use serde::Deserialize;
use serde_json::Value as Json;

use super::Release;
use super::render::objects;
use crate::claim::STACK_MARK;
use crate::cluster::{Api, Query};
use crate::object::{self, Desired};

const MAX_RECORD_BYTES: u64 = 256 << 20;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Status {
    Deployed,
    Failed,
    /// A Helm is at work on it, or was cut short. Holds Helm's word for it.
    Busy(String),
}

/// A release's newest revision, as its labels tell it.
#[derive(Clone, PartialEq)]
pub(crate) struct Head {
    pub revision: u64,
    pub status: Status,
    /// Tells this revision from one of the same number after a reinstall.
    pub uid: String,
    pub stack: Option<String>,
    /// The revision that an upgrade starts from.
    base: u64,
    /// Those after it that are still on record.
    failures: Vec<u64>,
    pub was_ever_deployed: bool,
}

/// What a revision holds.
pub(crate) struct Record {
    pub revision: u64,
    pub chart_version: String,
    pub values: Json,
    pub objects: Vec<Desired>,
    /// For every event.
    pub hooks: Vec<Desired>,
    /// For each hook, whether this revision ran it.
    ran: Vec<bool>,
    pub is_server_side: bool,
    pub is_rollback: bool,
}

#[derive(Deserialize)]
struct Stored {
    #[serde(default)]
    chart: StoredChart,
    #[serde(default)]
    config: Json,
    #[serde(default)]
    manifest: String,
    #[serde(default)]
    hooks: Vec<Json>,
    #[serde(default)]
    info: Json,
    #[serde(default)]
    apply_method: String,
}

#[derive(Default, Deserialize)]
struct StoredChart {
    #[serde(default)]
    metadata: Json,
}

impl Head {
    /// `None` if the release does not exist, or was uninstalled with its history kept.
    pub async fn read(api: &Api, release: &Release) -> Result<Option<Head>, Diagnostic> {
        if std::env::var("HELM_DRIVER").is_ok_and(|driver| !matches!(&*driver, "" | "secret" | "secrets")) {
            return Err(Diagnostic::error(
                "HELM_DRIVER is set, and egs reads only releases that are stored in Secrets",
            )
            .help("unset it"));
        }
        let labels = Some(format!("owner=helm,name={}", release.name));
        let query = Query {
            api_version: "v1".into(),
            kind: "Secret".into(),
            namespace: Some(release.namespace.clone()),
            name: None,
            labels,
        };
        let records = api.list_metadata(&query).await.map_err(|error| error.on("read the release", release))?;
        let label = |record: &Json, name: &str| record["metadata"]["labels"][name].as_str().map(str::to_owned);
        let revision = |record: &&Json| label(record, "version").and_then(|version| version.parse::<u64>().ok());
        let Some(newest) = records.iter().max_by_key(revision) else { return Ok(None) };
        let status = match label(newest, "status").unwrap_or_default().as_str() {
            "uninstalled" => return Ok(None),
            "deployed" => Status::Deployed,
            "failed" | "superseded" => Status::Failed,
            other => Status::Busy(other.to_owned()),
        };
        let deployed = records
            .iter()
            .filter(|record| label(record, "status").as_deref() == Some("deployed"))
            .filter_map(|record| revision(&record));
        // A rollback takes an older revision's labels, which may be from before the adoption.
        let marked = records.iter().filter(|record| label(record, STACK_MARK).is_some()).max_by_key(revision);
        let stack = marked.and_then(|record| label(record, STACK_MARK));
        let was_ever_deployed = records.iter().any(|record| label(record, "status").as_deref() == Some("deployed"));
        let base = deployed.max().or(revision(&newest)).unwrap_or_default();
        let failures = records.iter().filter_map(|record| revision(&record)).filter(|number| *number > base).collect();
        let revision = revision(&newest).unwrap_or_default();
        let uid = newest["metadata"]["uid"].as_str().unwrap_or_default().to_owned();
        Ok(Some(Head { revision, status, uid, stack, base, failures, was_ever_deployed }))
    }

    /// What an upgrade is compared with.
    pub async fn base_record(&self, api: &Api, release: &Release) -> Result<Record, Diagnostic> {
        Record::read(api, release, self.base).await
    }

    /// The objects of upgrades that failed since, which Helm's next upgrade knows nothing of.
    pub async fn strays(&self, api: &Api, release: &Release) -> Result<Vec<Desired>, Diagnostic> {
        let mut objects = Vec::new();
        for revision in &self.failures {
            objects.extend(Record::read(api, release, *revision).await?.objects);
        }
        Ok(objects)
    }

    /// What an uninstall deletes.
    pub async fn record(&self, api: &Api, release: &Release) -> Result<Record, Diagnostic> {
        Record::read(api, release, self.revision).await
    }
}

impl Record {
    async fn read(api: &Api, release: &Release, revision: u64) -> Result<Record, Diagnostic> {
        let secret = object::core(
            "Secret",
            Some(&release.namespace),
            &format!("sh.helm.release.v1.{}.v{revision}", release.name),
        );
        let live = api.get(&secret).await.map_err(|error| error.on("read", &secret))?.unwrap_or_default();
        let damaged = || {
            Diagnostic::error(format!("Helm's record in {secret} cannot be read"))
                .help("`helm history` shows whether Helm itself can read it")
        };
        let namespace = release.namespace.clone();
        let reading =
            tokio::task::spawn_blocking(move || Record::of(decode(&live["data"]["release"])?, &namespace, revision));
        reading.await.ok().flatten().ok_or_else(damaged)
    }

    fn of(stored: Stored, namespace: &str, revision: u64) -> Option<Record> {
        let (mut hooks, mut ran) = (Vec::new(), Vec::new());
        for hook in &stored.hooks {
            hooks.extend(objects(hook["manifest"].as_str().unwrap_or_default(), namespace).ok()?);
            ran.resize(hooks.len(), hook["last_run"]["phase"] == "Succeeded");
        }
        Some(Record {
            revision,
            chart_version: stored.chart.metadata["version"].as_str().unwrap_or_default().to_owned(),
            objects: objects(&stored.manifest, namespace).ok()?,
            hooks,
            ran,
            is_server_side: stored.apply_method == "ssa",
            is_rollback: stored.info["description"].as_str().is_some_and(|text| text.starts_with("Rollback")),
            values: stored.config,
        })
    }

    pub fn hooks_run(&self) -> impl Iterator<Item = &Desired> {
        self.hooks.iter().zip(&self.ran).filter(|(_, ran)| **ran).map(|(hook, _)| hook)
    }
}

/// JSON, gzipped, in Helm's base64 and then the Secret's.
fn decode(data: &Json) -> Option<Stored> {
    let gzipped = STANDARD.decode(STANDARD.decode(data.as_str()?).ok()?).ok()?;
    let mut json = Vec::new();
    flate2::read::GzDecoder::new(&gzipped[..]).take(MAX_RECORD_BYTES).read_to_end(&mut json).ok()?;
    serde_json::from_slice(&json).ok()
}
