//! The `file` resource type, which writes a file or copies a folder on this machine.

mod disk;
mod spec;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Component, Path, PathBuf};

use async_trait::async_trait;
use egs_engine::provider::{
    Description, Failure, ObjectChange, PlanRequest, PlanResponse, PlannedChange, Removal, RemovalRequest,
    ResourceConfig,
};
use egs_engine::schema::{Field, Shape, TypeSpec};
use egs_engine::{Action, Diagnostic, Key, Reason, Value};
use egs_state::ProviderData;
use serde::{Deserialize, Serialize};
use serde_json::json;

use self::disk::{Change, Changes, Disk};
use self::spec::Content;
use super::input::{collect_failures, field_error, text};
use super::offline::{OfflineRender, OnRemoval, RenderOptions};
use super::{
    Managed, ResourceType, create_or_update, description, details, forget, planned_change, preview,
    prior_provider_data, pseudo_object, reasons, removal_running,
};
use crate::object::diff;
use crate::os::paths;
use crate::os::words::listed;
use crate::resource::ClusterContext;
use crate::resource::RunContext;

pub(super) const SPEC: TypeSpec = TypeSpec {
    needs_cluster: false,
    is_local: true,
    ..TypeSpec::new(
        "file",
        &[
            Field::new("path", Shape::Text).required().identity(),
            Field::new("content", Shape::Text).may_be_secret(),
            Field::new("source", Shape::Text),
            Field::new("edits", Shape::List(&Shape::Map(&Shape::Text))),
            Field::new("mode", Shape::Text),
        ],
    )
};

pub(super) struct File;

/// What the state stores for a `file` resource.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Details {
    /// For each file, the digests of the contents that egs may have written there.
    files: BTreeMap<PathBuf, BTreeSet<String>>,
    /// The folders that egs created.
    folders: BTreeSet<PathBuf>,
}

impl Details {
    fn wrote(&self, path: &Path, content: &Content, key: &Key) -> bool {
        let is_among = |digests: &BTreeSet<String>| {
            [false, true].iter().any(|secret| digests.contains(&digest(content, *secret, key)))
        };
        self.files.get(path).is_some_and(is_among)
    }

    /// Returns the deletions of the recorded files that are no longer wanted, and a note on those that stay because
    /// someone has edited them.
    fn deletions_of_unwanted(
        &self,
        is_wanted: impl Fn(&Path) -> bool,
        disk: &Disk,
        key: &Key,
    ) -> Result<(Vec<Change>, Option<String>), Diagnostic> {
        let (mut deletions, mut edited) = (Vec::new(), Vec::new());
        for path in self.files.keys().filter(|path| !is_wanted(path)) {
            match disk.read(path)? {
                Some(old) if self.wrote(path, &old, key) => {
                    deletions.push(Change { path: path.clone(), old: Some(old), new: None })
                }
                Some(_) => edited.push(path.display().to_string()),
                None => {}
            }
        }
        Ok((deletions, listed("stays, since it is not as egs wrote it", edited)))
    }
}

fn digest(content: &Content, is_secret: bool, key: &Key) -> String {
    key.digest(&content.sum().secret_if(is_secret))
}

fn identity(inputs: &Value) -> String {
    let parts = Path::new(text(inputs, "path").unwrap_or_default()).components();
    PathBuf::from_iter(parts.filter(|part| *part != Component::CurDir)).display().to_string()
}

fn outputs(inputs: &Value) -> Value {
    Value::map([("path", inputs.get("path").clone())])
}

fn object_change(action: Action, path: &Path) -> ObjectChange {
    ObjectChange::new(action, pseudo_object("File", &path.display().to_string()))
}

/// Describes a write for the plan. The diff shows only non-secret text from the config, since any other content may
/// hold secrets.
fn describe_write(Change { path, old, new }: &Change, earlier: &Details, request: &PlanRequest) -> ObjectChange {
    let (content, recorded) = (request.config.inputs.get("content"), earlier.files.get(path));
    let action = match (old, recorded) {
        (None, _) => Action::Create,
        (Some(_), None) => Action::Adopt,
        (Some(_), Some(_)) => Action::Update,
    };
    let drifted = recorded.is_some() && old.as_ref().is_none_or(|old| !earlier.wrote(path, old, &request.key));
    let was_plain =
        old.as_ref().is_none_or(|old| recorded.is_some_and(|it| it.contains(&digest(old, false, &request.key))));
    let is_shown = was_plain && !content.is_null() && !content.has_secret();
    let fields = |side: &Option<Content>| match side {
        Some(Content { bytes, mode }) if is_shown => {
            json!({"content": String::from_utf8_lossy(bytes), "mode": format!("{mode:04o}")})
        }
        _ => json!({}),
    };
    let note = (action == Action::Adopt && old != new).then(|| "it is there already, and is overwritten".to_owned());
    ObjectChange {
        drifted,
        note,
        diff: diff::changes(&fields(old), &fields(new), &Default::default(), ""),
        ..object_change(action, path)
    }
}

impl ResourceType for File {
    fn describe(&self, config: &ResourceConfig) -> Result<Description, Vec<Failure>> {
        let inputs = &config.inputs;
        let is_unclear = inputs.get("content").is_null() == inputs.get("source").is_null();
        collect_failures([
            is_unclear.then(|| field_error("content", "it needs either `content` or `source`", "give exactly one")),
            identity(inputs)
                .is_empty()
                .then(|| field_error("path", "`path` names no file", "write it as in `out/cli.yaml`")),
            spec::mode(inputs).err(),
            spec::edits(inputs).err(),
        ])?;
        Ok(description(Some(identity(inputs)), outputs(inputs)))
    }
}

#[async_trait]
impl Managed for File {
    async fn plan(&self, cluster: &ClusterContext, request: &PlanRequest) -> Result<PlanResponse, Failure> {
        let (inputs, prior, key, disk) =
            (&request.config.inputs, request.prior.as_ref(), &request.key, Disk::of(cluster));
        let mut response = PlanResponse::new(outputs(inputs), Some(prior_provider_data(request)));
        let mut notes =
            Vec::from_iter(disk.root.as_ref().map(|root| format!("the sandbox keeps it under {}", root.display())));
        if !inputs.is_known() {
            let path = PathBuf::from(identity(inputs));
            let is_taken =
                prior.is_none() && disk.folders_for(&path).and_then(|_| disk.read(&path)).map_err(at_path)?.is_some();
            let objects = vec![object_change(if is_taken { Action::Adopt } else { create_or_update(prior) }, &path)];
            return Ok(PlanResponse { change: Some(PlannedChange { notes, objects, ..preview(request) }), ..response });
        }
        spec::check_path_outside_source(&request.config, &cluster.run.settings.dir)?;
        let (earlier, wanted) = (details::<Details>(prior)?, spec::files(&request.config)?);
        response.facts.owns = wanted.keys().map(|path| paths::real(&disk.locate(path)).display().to_string()).collect();
        let shared_folders = recorded_folders(request);
        let (mut files, edited) = earlier.deletions_of_unwanted(|path| wanted.contains_key(path), &disk, key)?;
        let mut objects = Vec::from_iter(files.iter().map(|file| object_change(Action::Delete, &file.path)));
        let (mut details, mut effective_inputs) = (earlier.clone(), Vec::new());
        // A file that is about to be deleted stays in the state until a later plan finds it gone.
        details.files.retain(|path, _| wanted.contains_key(path) || files.iter().any(|file| file.path == *path));
        for (path, new) in wanted {
            let (old, digest) = (disk.read(&path).map_err(at_path)?, digest(&new, inputs.has_secret(), key));
            let sum = new.sum().secret_if(inputs.has_secret());
            effective_inputs.push(Value::list([json!([path.to_string_lossy(), new.mode]).into(), sum]));
            let digests = details.files.entry(path.clone()).or_default();
            if old.as_ref() == Some(&new) && !digests.is_empty() {
                *digests = [digest].into();
                continue;
            }
            digests.insert(digest);
            details.folders.extend(disk.folders_for(&path).map_err(at_path)?);
            details.folders.extend(shared_folders.iter().filter(|folder| path.starts_with(folder)).cloned());
            let change = Change { path, old, new: Some(new) };
            objects.push(describe_write(&change, &earlier, request));
            files.push(change);
        }
        let effective_inputs = Value::list(effective_inputs);
        let provider_data =
            ProviderData { digest: key.digest(&effective_inputs), objects: Vec::new(), details: json!(details) };
        let (mut action, mut reasons) = (create_or_update(prior), reasons(prior, Some(&provider_data.digest)));
        reasons.retain(|reason| *reason != Reason::Config || !objects.is_empty());
        let has_drifted = objects.iter().any(|object| object.drifted) || (reasons.is_empty() && !objects.is_empty());
        reasons.extend(has_drifted.then_some(Reason::Drift));
        if prior.is_none() && !objects.is_empty() && objects.iter().all(|object| object.action == Action::Adopt) {
            (action, reasons) = (Action::Adopt, vec![Reason::Exists]);
        }
        notes.extend(edited);
        let (changes, effective_inputs) =
            (Changes { disk, files, folders: details.folders }, Some(Value::map([("files", effective_inputs)])));
        response.change = (!reasons.is_empty()).then(|| PlannedChange {
            notes,
            objects,
            effective_inputs,
            ..planned_change(action, reasons, changes)
        });
        Ok(PlanResponse { provider_data: Some(provider_data), ..response })
    }

    async fn plan_removal(&self, cluster: &ClusterContext, request: &RemovalRequest<'_>) -> Result<Removal, Failure> {
        let (earlier, disk) = (details::<Details>(Some(request.record))?, Disk::of(cluster));
        let (files, edited) = earlier.deletions_of_unwanted(|_| false, &disk, request.key)?;
        if files.is_empty() {
            return Ok(forget(edited.unwrap_or_else(|| "it is not on this machine".into())));
        }
        let objects = files.iter().map(|file| object_change(Action::Delete, &file.path)).collect();
        Ok(removal_running(objects, Vec::from_iter(edited), Changes { disk, files, folders: earlier.folders }))
    }

    async fn render_inputs(&self, _: &RunContext, config: &ResourceConfig) -> Result<Value, Failure> {
        let is_copy = config.inputs.is_known() && !config.inputs.get("source").is_null();
        // An unreadable source is not an error here, since it may be kept out of the Git repository.
        let Some(Ok(files)) = is_copy.then(|| spec::files(config)) else { return Ok(config.inputs.clone()) };
        let sums = files.iter().map(|(path, content)| (path.display().to_string(), content.sum()));
        Ok(config.inputs.with("source", Value::map(sums)))
    }

    async fn render_offline(
        &self,
        _: &RunContext,
        config: &ResourceConfig,
        _: RenderOptions,
    ) -> Result<OfflineRender, Failure> {
        let path = identity(&config.inputs);
        let (title, on_removal) =
            (Some(format!("writes {path}")), OnRemoval::DeletesWithNote(format!("deletes {path}")));
        Ok(OfflineRender { title, rendered_objects: Some(Vec::new()), on_removal, ..OfflineRender::default() })
    }
}

/// Returns the folders that any `file` resource has created. Resources share such a folder, and the last one to leave
/// removes it.
fn recorded_folders(request: &PlanRequest) -> Vec<PathBuf> {
    let records = request.records.iter().filter(|record| record.type_name == SPEC.name);
    records.filter_map(|record| details::<Details>(Some(record)).ok()).flat_map(|details| details.folders).collect()
}

fn at_path(error: Diagnostic) -> Failure {
    Failure::from(error).field(["path"])
}

#[cfg(test)]
mod tests {
    use crate::resource::sample::assert_local_fixture_round_trips;

    #[test]
    fn state_records_from_a_released_version_are_read() {
        assert_local_fixture_round_trips::<super::Details>("settings");
        assert_local_fixture_round_trips::<super::Details>("copy");
    }
}
