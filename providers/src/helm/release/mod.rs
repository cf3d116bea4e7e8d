//! Reads Helm's release records directly from their Secrets, without running Helm.

mod status;
mod write;

use std::collections::BTreeMap;
use std::io::Read;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use egs_engine::Diagnostic;
use egs_state::Object;
use k8s_openapi::jiff::Timestamp;
use serde_json::Value as Json;

pub(crate) use self::status::RevisionStatus;
pub(crate) use self::write::{PackedRevision, Revision};
use super::{Release, manifest};
use crate::backend::stack_record::STACK_MARK;
use crate::cluster::{Api, Query};
use crate::object::{self, Desired};

const SECRET_TYPE: &str = "helm.sh/release.v1";
const MAX_RECORD_BYTES: u64 = 256 << 20;
/// The label that marks a revision as started by egs. It holds the revision's number, because Helm copies labels to
/// later revisions.
const REVISION_LABEL: &str = "egs/revision";
/// The label that marks a revision whose uninstall egs started. It also holds the revision's number.
const REMOVAL_LABEL: &str = "egs/removal";
const SYSTEM_LABELS: [&str; 9] =
    ["owner", "name", "status", "version", "createdAt", "modifiedAt", STACK_MARK, REVISION_LABEL, REMOVAL_LABEL];

/// The state of a release, according to its latest revision.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Status {
    Deployed,
    Failed,
    /// egs started an operation on the release, and has not finished it.
    Interrupted(RevisionStatus),
    /// Another Helm client is working on the release, or was interrupted.
    Busy(RevisionStatus),
}

/// A release's latest revision and a summary of its history, read from the metadata of its Secrets.
#[derive(Clone, PartialEq)]
pub(crate) struct LatestRevision {
    pub revision: u64,
    pub status: Status,
    /// The UID of the Secret, which distinguishes this revision from one with the same number after a reinstall.
    pub uid: String,
    /// The egs stack that manages the release, if any.
    pub stack: Option<String>,
    /// The revision that an upgrade starts from: the newest deployed one, or else the latest.
    base: u64,
    /// The numbers of all stored revisions, oldest first.
    revisions: Vec<u64>,
    pub was_ever_deployed: bool,
    pub is_by_egs: bool,
    /// When the oldest stored revision was created, by the server's clock.
    pub began: Option<Timestamp>,
    /// When the latest revision was created, by the server's clock.
    pub last_created: Option<Timestamp>,
    /// The labels that users have set on the release, which each revision inherits.
    pub labels: BTreeMap<String, String>,
}

/// The parsed content of one revision's release record.
#[derive(Clone)]
pub(crate) struct Record {
    pub revision: u64,
    pub chart_version: String,
    /// The chart's default values.
    pub chart_defaults: Json,
    pub values: Json,
    pub objects: Vec<Desired>,
    /// The earlier copies of objects that appear more than once in the manifest.
    pub(super) duplicates: Vec<Desired>,
    /// The hooks for all events.
    pub hooks: Vec<Desired>,
    /// For each hook, whether this revision ran it successfully.
    ran: Vec<bool>,
    /// For each hook, the index of its entry in the record's JSON. One entry may hold a list of objects.
    entries: Vec<usize>,
    pub is_rollback: bool,
}

fn secret(release: &Release, revision: u64) -> Object {
    object::core("Secret", Some(&release.namespace), &format!("sh.helm.release.v1.{}.v{revision}", release.name))
}

fn users_labels(record: &Json) -> BTreeMap<String, String> {
    let names = record["metadata"]["labels"].as_object().into_iter().flat_map(|labels| labels.keys());
    let names = names.filter(|name| !SYSTEM_LABELS.contains(&name.as_str()));
    names.map(|name| (name.clone(), label(record, name).to_owned())).collect()
}

fn label<'a>(record: &'a Json, name: &str) -> &'a str {
    record["metadata"]["labels"][name].as_str().unwrap_or_default()
}

fn status_of(record: &Json) -> RevisionStatus {
    RevisionStatus::parse(label(record, "status"))
}

/// Returns the number and the Secret's metadata of each revision, oldest first.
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

impl LatestRevision {
    /// Returns `None` if the release does not exist, or was uninstalled with `--keep-history`.
    pub async fn read(api: &Api, release: &Release) -> Result<Option<LatestRevision>, Diagnostic> {
        Ok(LatestRevision::of(&history(api, release).await?))
    }

    /// Like [`LatestRevision::read`], but also returns the next revision's number, which continues after a kept
    /// history.
    pub async fn read_with_next(api: &Api, release: &Release) -> Result<(Option<LatestRevision>, u64), Diagnostic> {
        let records = history(api, release).await?;
        Ok((LatestRevision::of(&records), records.last().map_or(0, |(revision, _)| *revision) + 1))
    }

    fn of(records: &[(u64, Json)]) -> Option<LatestRevision> {
        // Revisions up to an uninstall belong to an earlier release of the same name.
        let records = records.rsplit(|(_, record)| status_of(record) == RevisionStatus::Uninstalled).next()?;
        let (revision, newest) = records.last()?;
        let is_marked = |mark| label(newest, mark) == revision.to_string();
        let status = match status_of(newest) {
            RevisionStatus::Deployed => Status::Deployed,
            RevisionStatus::Failed | RevisionStatus::Superseded => Status::Failed,
            pending
                if is_marked(if pending == RevisionStatus::UNINSTALLING { REMOVAL_LABEL } else { REVISION_LABEL }) =>
            {
                Status::Interrupted(pending)
            }
            pending => Status::Busy(pending),
        };
        let newest_that_is = |status| records.iter().rev().find(|(_, record)| status_of(record) == status);
        // Search older revisions too, because a rollback copies the labels of a revision that may predate the stack's
        // adoption of the release.
        let stack = records.iter().rev().map(|(_, record)| label(record, STACK_MARK)).find(|stack| !stack.is_empty());
        Some(LatestRevision {
            revision: *revision,
            status,
            uid: newest["metadata"]["uid"].as_str().unwrap_or_default().to_owned(),
            stack: stack.map(str::to_owned),
            base: newest_that_is(RevisionStatus::Deployed).map_or(*revision, |(revision, _)| *revision),
            is_by_egs: is_marked(REVISION_LABEL),
            began: object::created(&records.first()?.1),
            last_created: object::created(newest),
            labels: users_labels(newest),
            revisions: records.iter().map(|(revision, _)| *revision).collect(),
            // An uninstall overwrites the revision's status, so that revision may have been deployed.
            was_ever_deployed: [RevisionStatus::Deployed, RevisionStatus::Superseded, RevisionStatus::UNINSTALLING]
                .into_iter()
                .any(|status| newest_that_is(status).is_some())
                || records.iter().any(|(_, record)| !label(record, REMOVAL_LABEL).is_empty()),
        })
    }

    pub fn is_uninstalling(&self) -> bool {
        matches!(
            self.status,
            Status::Interrupted(RevisionStatus::UNINSTALLING) | Status::Busy(RevisionStatus::UNINSTALLING)
        )
    }

    /// Reads the record that an upgrade is compared with.
    pub async fn base_record(&self, api: &Api, release: &Release) -> Result<Record, Diagnostic> {
        Record::read(api, release, self.base).await
    }

    /// Reads the failed revisions: for an upgrade those since the base revision, and for an install all of them.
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

    /// Reads the latest record, whose objects an uninstall deletes.
    pub async fn record(&self, api: &Api, release: &Release) -> Result<Record, Diagnostic> {
        Record::read(api, release, self.revision).await
    }
}

impl Record {
    async fn read(api: &Api, release: &Release, revision: u64) -> Result<Record, Diagnostic> {
        let ((json, _), release) = (read_json(api, release, revision).await?, release.clone());
        let reading = tokio::task::spawn_blocking(move || Record::of(&json, &release)).await;
        reading.map_err(|error| Diagnostic::error(format!("reading a record ended abnormally: {error}")))?
    }

    fn of(json: &Json, release: &Release) -> Result<Record, Diagnostic> {
        let method = json["apply_method"].as_str().unwrap_or_default();
        let has_entries = object::each(&json["hooks"]).all(Json::is_object);
        if json["name"] != *release.name
            || !json["info"].is_object()
            || !has_entries
            || !["", "csa", "ssa"].contains(&method)
        {
            let error =
                Diagnostic::error(format!("a record of the release {release} has a format that egs does not know"));
            return Err(error.help("use Helm 3 or 4, or upgrade egs"));
        }
        let objects_in = |part: &Json| {
            let found = manifest::objects(part["manifest"].as_str().unwrap_or_default(), &[], &release.namespace);
            found.map(|(objects, _)| objects)
        };
        let (mut hooks, mut ran, mut entries) = (Vec::new(), Vec::new(), Vec::new());
        for (position, entry) in object::each(&json["hooks"]).enumerate() {
            hooks.extend(objects_in(entry)?);
            ran.resize(hooks.len(), entry["last_run"]["phase"] == "Succeeded");
            entries.resize(hooks.len(), position);
        }
        let mut objects = objects_in(json)?;
        Ok(Record {
            revision: json["version"].as_u64().unwrap_or_default(),
            chart_version: json["chart"]["metadata"]["version"].as_str().unwrap_or_default().to_owned(),
            duplicates: manifest::drop_duplicates(&mut objects),
            objects,
            hooks,
            ran,
            entries,
            is_rollback: json["info"]["description"].as_str().is_some_and(|text| text.starts_with("Rollback")),
            chart_defaults: json["chart"]["values"].clone(),
            values: json["config"].clone(),
        })
    }

    pub fn all_mut(&mut self) -> impl Iterator<Item = &mut Desired> {
        self.objects.iter_mut().chain(&mut self.hooks)
    }

    pub fn has_run(&self, hook: &Desired) -> bool {
        self.hooks_run().any(|run| run.body == hook.body)
    }

    pub fn hooks_run(&self) -> impl Iterator<Item = &Desired> {
        self.hooks.iter().zip(&self.ran).filter(|(_, ran)| **ran).map(|(hook, _)| hook)
    }
}

/// Returns the JSON of a stored record, and the UID of its Secret.
async fn read_json(api: &Api, release: &Release, revision: u64) -> Result<(Json, Option<String>), Diagnostic> {
    let secret = secret(release, revision);
    let live = api.get(&secret).await.map_err(|error| error.on("read", &secret))?.unwrap_or_default();
    let reading = tokio::task::spawn_blocking(move || Some((record_in(&live)?, object::uid(&live))));
    reading.await.ok().flatten().ok_or_else(|| {
        Diagnostic::error(format!("Helm's record in {secret} cannot be read"))
            .help("`helm history` shows whether Helm itself can read it")
    })
}

/// Returns the record in a release Secret, whose data is in base64 once more.
fn record_in(secret: &Json) -> Option<Json> {
    decode(&STANDARD.decode(secret["data"]["release"].as_str().filter(|_| secret["type"] == SECRET_TYPE)?).ok()?)
}

/// Decodes a record, which is gzipped JSON in base64.
fn decode(encoded: &[u8]) -> Option<Json> {
    let gzipped = STANDARD.decode(encoded).ok()?;
    let mut json = Vec::new();
    flate2::read::GzDecoder::new(&gzipped[..]).take(MAX_RECORD_BYTES).read_to_end(&mut json).ok()?;
    serde_json::from_slice(&json).ok()
}
