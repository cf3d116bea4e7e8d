//! Helm's release records, straight in their Secrets.

mod amend;

use std::io::Read;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use egs_engine::Diagnostic;
use egs_state::Object;
use k8s_openapi::jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value as Json;

use super::Release;
use super::render::objects;
use crate::claim::STACK_MARK;
use crate::cluster::{Api, Query};
use crate::object::{self, Desired};

const MAX_RECORD_BYTES: u64 = 256 << 20;
/// Holds the number of the revision that egs began. Helm hands labels down, so it counts only on that revision.
const REVISION_MARK: &str = "egs/revision";
/// The same, for the revision that egs began to uninstall.
const REMOVAL_MARK: &str = "egs/removal";
const UNINSTALLING: &str = "uninstalling";

/// For Helm's `--labels`.
pub(super) fn labels(stack: &str, revision: u64) -> String {
    format!("{STACK_MARK}={stack},{REVISION_MARK}={revision}")
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Status {
    Deployed,
    Failed,
    /// egs began to change it, and did not see that end. This and the next hold Helm's word for it.
    Interrupted(String),
    /// Someone else's Helm is at work on it, or was cut short.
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
    /// All that are still on record, oldest first.
    revisions: Vec<u64>,
    pub was_ever_deployed: bool,
    pub is_by_egs: bool,
    /// When its oldest and its newest revision were recorded, by the server's clock.
    pub began: Option<Timestamp>,
    pub last_began: Option<Timestamp>,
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

/// The name of each of its records, up to the revision.
pub(super) fn record_stem(release: &Release) -> String {
    format!("sh.helm.release.v1.{}.v", release.name)
}

fn secret(release: &Release, revision: u64) -> Object {
    object::core("Secret", Some(&release.namespace), &format!("{}{revision}", record_stem(release)))
}

fn label<'a>(record: &'a Json, name: &str) -> &'a str {
    record["metadata"]["labels"][name].as_str().unwrap_or_default()
}

/// The metadata of each revision, oldest first.
async fn history(api: &Api, release: &Release) -> Result<Vec<(u64, Json)>, Diagnostic> {
    if std::env::var("HELM_DRIVER").is_ok_and(|driver| !matches!(&*driver, "" | "secret" | "secrets")) {
        return Err(Diagnostic::error("HELM_DRIVER is set, and egs reads only releases that are stored in Secrets")
            .help("unset it"));
    }
    let labels = Some(format!("owner=helm,name={}", release.name));
    let query = Query { name: None, labels, ..Query::from(&secret(release, 0)) };
    let records = api.list_metadata(&query).await.map_err(|error| error.on("read the release", release))?;
    let numbered = |record: Json| Some((label(&record, "version").parse().ok()?, record));
    let mut records: Vec<(u64, Json)> = records.into_iter().filter_map(numbered).collect();
    records.sort_by_key(|(revision, _)| *revision);
    Ok(records)
}

impl Head {
    /// `None` if the release does not exist, or was uninstalled with its history kept.
    pub async fn read(api: &Api, release: &Release) -> Result<Option<Head>, Diagnostic> {
        Ok(Head::of(&history(api, release).await?))
    }

    /// Also gives the number of the next revision, for which a history that was kept counts.
    pub async fn read_with_next(api: &Api, release: &Release) -> Result<(Option<Head>, u64), Diagnostic> {
        let records = history(api, release).await?;
        Ok((Head::of(&records), records.last().map_or(0, |(revision, _)| *revision) + 1))
    }

    fn of(records: &[(u64, Json)]) -> Option<Head> {
        // What came before an uninstall is another release's past.
        let records = records.rsplit(|(_, record)| label(record, "status") == "uninstalled").next()?;
        let (revision, newest) = records.last()?;
        let is_marked = |mark| label(newest, mark) == revision.to_string();
        let status = match label(newest, "status") {
            "deployed" => Status::Deployed,
            "failed" | "superseded" => Status::Failed,
            word if is_marked(if word == UNINSTALLING { REMOVAL_MARK } else { REVISION_MARK }) => {
                Status::Interrupted(word.into())
            }
            word => Status::Busy(word.into()),
        };
        let newest_that_is = |status| records.iter().rev().find(|(_, record)| label(record, "status") == status);
        // A rollback takes an older revision's labels, which may be from before the adoption.
        let stack = records.iter().rev().map(|(_, record)| label(record, STACK_MARK)).find(|stack| !stack.is_empty());
        Some(Head {
            revision: *revision,
            status,
            uid: newest["metadata"]["uid"].as_str().unwrap_or_default().to_owned(),
            stack: stack.map(str::to_owned),
            base: newest_that_is("deployed").map_or(*revision, |(revision, _)| *revision),
            is_by_egs: is_marked(REVISION_MARK),
            began: object::created(&records.first()?.1),
            last_began: object::created(newest),
            revisions: records.iter().map(|(revision, _)| *revision).collect(),
            // An uninstall overwrites the status that it finds.
            was_ever_deployed: ["deployed", "superseded", UNINSTALLING]
                .into_iter()
                .any(|status| newest_that_is(status).is_some())
                || records.iter().any(|(_, record)| !label(record, REMOVAL_MARK).is_empty()),
        })
    }

    pub fn is_uninstalling(&self) -> bool {
        matches!(&self.status, Status::Interrupted(word) | Status::Busy(word) if word == UNINSTALLING)
    }

    /// What an upgrade is compared with.
    pub async fn base_record(&self, api: &Api, release: &Release) -> Result<Record, Diagnostic> {
        Record::read(api, release, self.base).await
    }

    /// The revisions that failed, which Helm knows nothing of when it goes on: those since the base for an upgrade,
    /// and all for an install.
    pub async fn failures(&self, api: &Api, release: &Release, is_upgrade: bool) -> Result<Vec<Record>, Diagnostic> {
        let has_failed = |revision: &&u64| match (is_upgrade, self.was_ever_deployed) {
            (false, _) => true,
            (true, false) => **revision != self.base,
            (true, true) => **revision > self.base,
        };
        let mut records = Vec::new();
        for revision in self.revisions.iter().filter(has_failed) {
            records.push(Record::read(api, release, *revision).await?);
        }
        Ok(records)
    }

    /// What an uninstall deletes.
    pub async fn record(&self, api: &Api, release: &Release) -> Result<Record, Diagnostic> {
        Record::read(api, release, self.revision).await
    }
}

impl Record {
    async fn read(api: &Api, release: &Release, revision: u64) -> Result<Record, Diagnostic> {
        let secret = secret(release, revision);
        let live = api.get(&secret).await.map_err(|error| error.on("read", &secret))?.unwrap_or_default();
        let namespace = release.namespace.clone();
        let reading =
            tokio::task::spawn_blocking(move || Record::of(decode(&live["data"]["release"])?, &namespace, revision));
        reading.await.ok().flatten().ok_or_else(|| damaged(&secret))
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

fn damaged(secret: &Object) -> Diagnostic {
    Diagnostic::error(format!("Helm's record in {secret} cannot be read"))
        .help("`helm history` shows whether Helm itself can read it")
}

/// JSON, gzipped, in Helm's base64 and then the Secret's.
fn decode<T: serde::de::DeserializeOwned>(data: &Json) -> Option<T> {
    let gzipped = STANDARD.decode(STANDARD.decode(data.as_str()?).ok()?).ok()?;
    let mut json = Vec::new();
    flate2::read::GzDecoder::new(&gzipped[..]).take(MAX_RECORD_BYTES).read_to_end(&mut json).ok()?;
    serde_json::from_slice(&json).ok()
}
