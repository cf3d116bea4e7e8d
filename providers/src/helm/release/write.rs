//! Writes Helm's release records. The JSON stays as Helm printed it, except for `version`, `info`, `apply_method`, and
//! the fields that Helm sets on a hook that has run.

use std::collections::BTreeMap;
use std::io::Write as _;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use egs_engine::Diagnostic;
use egs_state::Object;
use flate2::write::GzEncoder;
use k8s_openapi::jiff::Timestamp;
use serde_json::{Value as Json, json};

use super::{
    LatestRevision, REMOVAL_LABEL, REVISION_LABEL, Record, Release, RevisionStatus, SECRET_TYPE, decode, history,
    label, read_json, secret,
};
use crate::backend::stack_record::STACK_MARK;
use crate::cluster::{Api, ErrorKind, Verb as WriteVerb, Waiter, Write};
use crate::helm::{DeletePolicy, Hook, Package, Verb};
use crate::object::{self, Desired, yaml_safe_json};

/// The API server's size limit for a Secret's data.
const MAX_BYTES: usize = 1 << 20;
/// The room that is reserved for the description and the hook timestamps, which are added to a record later.
const SPARE_BYTES: usize = 2048;
const LONGEST_DESCRIPTION: usize = 500;

/// One complete release record, which is stored or about to be stored.
#[derive(Clone)]
pub(crate) struct Revision {
    release: Release,
    json: Json,
    pub record: Record,
    /// The UID of the record's Secret, once the Secret exists.
    uid: Option<String>,
}

/// A release record in the compressed form of its Secret, in which a plan holds it until the apply.
pub(crate) struct PackedRevision {
    release: Release,
    encoded: String,
}

impl PackedRevision {
    pub fn check_size(&self) -> Result<(), Diagnostic> {
        let size = self.encoded.len() + SPARE_BYTES;
        if size <= MAX_BYTES {
            return Ok(());
        }
        let error =
            format!("its release record would take {size} bytes, and a Secret holds at most 1 MiB ({MAX_BYTES})");
        Err(Diagnostic::error(error)
            .help("list the chart's unused files in .helmignore, or move large objects to a resource of their own"))
    }

    pub fn unpack(&self) -> Result<Revision, Diagnostic> {
        let json = decode(self.encoded.as_bytes()).ok_or_else(|| Diagnostic::error("cannot decompress its record"))?;
        Revision::of(&self.release, json)
    }
}

fn now() -> Json {
    Timestamp::now().to_string().into()
}

fn write(verb: WriteVerb, body: Json) -> Write<'static> {
    Write { verb, manager: "egs", body, is_strict: false }
}

impl Revision {
    pub(in crate::helm) fn of(release: &Release, json: Json) -> Result<Revision, Diagnostic> {
        Ok(Revision { record: Record::of(&json, release)?, release: release.clone(), json, uid: None })
    }

    pub async fn read(api: &Api, release: &Release, number: u64) -> Result<Revision, Diagnostic> {
        let (json, uid) = read_json(api, release, number).await?;
        Ok(Revision { uid, ..Revision::of(release, json)? })
    }

    /// Builds a record with hooks and no objects, for hooks that must run before the rest of the chart can be rendered.
    pub fn of_hooks(release: &Release, package: &Package, hooks: &[Desired]) -> Result<Revision, Diagnostic> {
        let entry = |desired: &Desired| {
            let Hook { events, weight, policies } = Hook::of(desired);
            json!({
                "name": desired.object.name,
                "kind": desired.object.kind,
                "manifest": yaml_safe_json(&desired.body),
                "events": Vec::from_iter(events.iter().map(|event| event.as_str())),
                "weight": weight,
                "delete_policies": Vec::from_iter(policies.iter().map(|policy| policy.as_str())),
            })
        };
        let json = json!({
            "name": release.name,
            "namespace": release.namespace,
            "info": {},
            "chart": {"metadata": {"apiVersion": "v2", "name": package.name, "version": package.version}},
            "hooks": Vec::from_iter(hooks.iter().map(entry)),
        });
        Revision::of(release, json)
    }

    /// Returns the chart as Helm stores it, which is without its subcharts.
    pub fn chart(&self) -> &Json {
        &self.json["chart"]
    }

    pub fn has_objects_of_subcharts(&self) -> bool {
        let mut sources = self.json["manifest"]
            .as_str()
            .unwrap_or_default()
            .lines()
            .filter_map(|line| line.strip_prefix("# Source: "));
        sources.any(|path| path.split('/').nth(1) == Some("charts"))
    }

    pub fn number(&self) -> u64 {
        self.record.revision
    }

    fn secret(&self) -> Object {
        secret(&self.release, self.number())
    }

    /// Returns the record as Helm stores it in the Secret: gzipped JSON in base64.
    async fn encoded(&self) -> Result<String, Diagnostic> {
        let text = self.json.to_string();
        let gzipped = tokio::task::spawn_blocking(move || {
            let mut gzip = GzEncoder::new(Vec::new(), flate2::Compression::best());
            gzip.write_all(text.as_bytes()).and_then(|()| gzip.finish())
        });
        let gzipped = gzipped.await.map_err(std::io::Error::other).flatten();
        Ok(STANDARD.encode(gzipped.map_err(|error| Diagnostic::error(format!("cannot compress a record: {error}")))?))
    }

    pub async fn pack(self) -> Result<PackedRevision, Diagnostic> {
        Ok(PackedRevision { encoded: self.encoded().await?, release: self.release })
    }

    /// Turns this record into a new revision. As in Helm, a rollback keeps the hook runs of the revision that it
    /// copies.
    pub fn renumber(&mut self, number: u64, verb: Verb) {
        (self.json["version"], self.record.revision, self.uid) = (number.into(), number, None);
        self.json["info"]["last_deployed"] = now();
        if verb == Verb::Install {
            self.json["info"]["first_deployed"] = self.json["info"]["last_deployed"].clone();
        }
    }

    pub fn forget_hook_runs(&mut self) {
        self.record.ran.fill(false);
        for entry in self.json.get_mut("hooks").and_then(Json::as_array_mut).into_iter().flatten() {
            entry["last_run"] = json!({"phase": ""});
        }
    }

    /// Records the apply method, which Helm 4 then uses for upgrades and rollbacks.
    pub fn set_server_side(&mut self, is_server_side: bool) {
        self.json["apply_method"] = if is_server_side { "ssa" } else { "csa" }.into();
    }

    pub fn record_hook_run(&mut self, hook: &Desired, started: Timestamp, has_succeeded: bool) {
        let Record { hooks, entries, ran, .. } = &mut self.record;
        let Some(position) = hooks.iter().position(|other| other.body == hook.body) else { return };
        ran[position] = has_succeeded;
        let phase = if has_succeeded { "Succeeded" } else { "Failed" };
        let entry = &mut self.json["hooks"][entries[position]];
        entry["last_run"] = json!({"started_at": started.to_string(), "completed_at": now(), "phase": phase});
        // Helm writes the default policy into the record when it runs a hook.
        if entry["delete_policies"].is_null() {
            entry["delete_policies"] = json!([DeletePolicy::BeforeCreation.as_str()]);
        }
    }

    fn set_status(&mut self, status: RevisionStatus, description: Option<&str>) {
        self.json["info"]["status"] = status.as_str().into();
        if let Some(description) = description {
            self.json["info"]["description"] = String::from_iter(description.chars().take(LONGEST_DESCRIPTION)).into();
        }
    }

    /// Stores the revision as pending. As in Helm, creating the record acts as the lock on the release.
    pub async fn create(
        &mut self,
        api: &Api,
        verb: Verb,
        stack: &str,
        labels: &BTreeMap<String, String>,
        waiter: &Waiter<'_>,
    ) -> Result<(), Diagnostic> {
        self.set_status(RevisionStatus::Pending(verb), Some("Begun by egs"));
        let (secret, number, mut labels) = (self.secret(), self.number().to_string(), json!(labels));
        let own = json!({
            "owner": "helm",
            "name": self.release.name,
            "status": self.json["info"]["status"],
            "version": number,
            "createdAt": Timestamp::now().as_second().to_string(),
            STACK_MARK: stack,
            REVISION_LABEL: number,
        });
        json_patch::merge(&mut labels, &own);
        let body = json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "type": SECRET_TYPE,
            "metadata": {"name": secret.name, "labels": labels},
            "data": {"release": STANDARD.encode(self.encoded().await?)},
        });
        let write = write(WriteVerb::Create, body);
        let create = || async {
            match api.write(&secret, &write).await {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(None),
                created => created.map(Some),
            }
        };
        let taken = || {
            Diagnostic::error(format!("the release {} has changed since the plan", self.release))
                .help("it was not touched; plan and apply again")
        };
        self.uid = object::uid(&waiter.retry("create", &secret, create).await?.ok_or_else(taken)?);
        Ok(())
    }

    /// Makes the next [`Revision::store`] overwrite the stored record that has this UID.
    pub fn set_uid(&mut self, uid: &str) {
        self.uid = Some(uid.to_owned());
    }

    pub fn uid(&self) -> &str {
        self.uid.as_deref().unwrap_or_default()
    }

    pub async fn store(&self, api: &Api) -> Result<(), Diagnostic> {
        let labels =
            json!({"status": self.json["info"]["status"], "modifiedAt": Timestamp::now().as_second().to_string()});
        let data = json!({"release": STANDARD.encode(self.encoded().await?)});
        patch(api, &self.secret(), json!({"metadata": {"uid": self.uid, "labels": labels}, "data": data})).await
    }

    /// Stores the record with a new status. If `description` is `None`, the previous description stays.
    pub async fn store_as(
        &mut self,
        api: &Api,
        status: RevisionStatus,
        description: Option<&str>,
    ) -> Result<(), Diagnostic> {
        self.set_status(status, description);
        self.store(api).await
    }

    /// Marks the revision as deployed and then supersedes earlier ones, so that the release always has a deployed
    /// revision.
    pub async fn deploy(&mut self, api: &Api, description: &str) -> Result<(), Diagnostic> {
        self.store_as(api, RevisionStatus::Deployed, Some(description)).await?;
        for (number, live) in history(api, &self.release).await? {
            if number < self.number() && label(&live, "status") == RevisionStatus::Deployed.as_str() {
                let mut earlier = Revision::read(api, &self.release, number).await?;
                earlier.store_as(api, RevisionStatus::Superseded, None).await?;
            }
        }
        Ok(())
    }

    /// Deletes the oldest records until `most` are left. The deployed revision and this one are never deleted.
    pub async fn trim_history(&self, api: &Api, most: usize) -> Result<(), Diagnostic> {
        let records = history(api, &self.release).await?;
        let is_deployed = |live: &Json| label(live, "status") == RevisionStatus::Deployed.as_str();
        let old = records.iter().filter(|(number, live)| *number < self.number() && !is_deployed(live));
        for (number, _) in old.take(records.len().saturating_sub(most)) {
            delete(api, &secret(&self.release, *number)).await?;
        }
        Ok(())
    }
}

async fn patch(api: &Api, secret: &Object, body: Json) -> Result<(), Diagnostic> {
    api.write(secret, &write(WriteVerb::Patch, body)).await.map(drop).map_err(|error| error.on("write", secret))
}

async fn delete(api: &Api, secret: &Object) -> Result<(), Diagnostic> {
    api.delete(secret).await.map_err(|error| error.on("delete", secret))
}

impl LatestRevision {
    /// Labels the release as managed by the stack, without creating a revision.
    pub async fn claim(&self, api: &Api, release: &Release, stack: &str) -> Result<(), Diagnostic> {
        patch(api, &secret(release, self.revision), json!({"metadata": {"labels": {STACK_MARK: stack}}})).await
    }

    /// Removes the stack's label from every revision, without creating a revision.
    pub async fn disown(api: &Api, release: &Release, stack: &str) -> Result<(), Diagnostic> {
        for (revision, _) in history(api, release).await?.iter().filter(|(_, live)| label(live, STACK_MARK) == stack) {
            patch(api, &secret(release, *revision), json!({"metadata": {"labels": {STACK_MARK: null}}})).await?;
        }
        Ok(())
    }

    /// Labels the release before an uninstall, so that the next run can tell that egs started the uninstall.
    pub async fn mark_uninstall(&self, api: &Api, release: &Release, stack: &str) -> Result<(), Diagnostic> {
        let labels = json!({STACK_MARK: stack, REMOVAL_LABEL: self.revision.to_string()});
        patch(api, &secret(release, self.revision), json!({"metadata": {"labels": labels}})).await
    }

    /// Deletes every record, the newest last.
    pub async fn purge(api: &Api, release: &Release) -> Result<(), Diagnostic> {
        for (revision, _) in history(api, release).await? {
            delete(api, &secret(release, revision)).await?;
        }
        Ok(())
    }
}
