//! `patch`: sets fields on objects that egs does not own, and withdraws them on removal.

mod edit;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use egs_engine::provider::{
    Applied, Description, Draft, Facts, Failure, Intent, Operation, Proposal, Removal, Request, Step,
};
use egs_engine::schema::{Field, Shape, TypeSpec};
use egs_engine::{Action, Diagnostic, Key, Reason, Value};
use egs_state::{Memory, Object, Resource};
use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};
use sha2::{Digest, Sha256};

use self::edit::Edit;
use super::input::{all_clear, guarding_passwords, text};
use super::{
    Managed, ResourceType, create_or_update, details, forget, intent, preview, prior_memory, reasons, recorded_timeout,
    selection,
};
use crate::cluster::{Api, Patience, Query};
use crate::object::change;
use crate::place::Place;

pub(super) const SPEC: TypeSpec = TypeSpec {
    identity_may_change: true,
    ..TypeSpec::new(
        "patch",
        &[
            selection::API_VERSION,
            selection::KIND,
            selection::NAMESPACE,
            selection::NAME,
            selection::SELECTOR,
            Field::new("limit", Shape::Count),
            Field::new("unless", Shape::Any),
            Field::new("fields", Shape::Map(&Shape::Any)).required().may_be_secret(),
        ],
    )
};

pub(super) struct Patch;

#[derive(Default, Serialize, Deserialize)]
struct Details {
    /// Sealed, since the values that were there before may be secret.
    edits: Option<String>,
}

/// `None` if another key sealed them.
fn recorded_edits(record: Option<&Resource>, key: &Key) -> Result<Option<Vec<Edit>>, Diagnostic> {
    Ok(details::<Details>(record)?
        .edits
        .map_or(Some(Vec::new()), |sealed| serde_json::from_str(&key.open(&sealed)?).ok()))
}

fn memory(digest: &str, edits: &[Edit], key: &Key) -> Result<Memory, Diagnostic> {
    let details = Details { edits: Some(key.seal(&json!(edits).to_string())?) };
    Ok(Memory { digest: digest.to_owned(), objects: Vec::new(), details: json!(details) })
}

fn no_outputs() -> Value {
    Value::map::<String>([])
}

/// Which objects and which fields, but not their values.
fn identity(inputs: &Value) -> Option<String> {
    let mut shape = inputs.with("fields", inputs.get("fields").map_leaves(&|_| Value::NULL));
    shape = Some(shape).filter(|shape| shape.is_known() && !inputs.get("fields").is_unknown())?;
    let mut json = shape.reveal();
    json.sort_all_objects();
    Some(format!("{} {}", text(inputs, "kind")?, hex::encode(&Sha256::digest(json.to_string())[..8])))
}

/// Naming its fields puts it after the withdrawal of another patch of them.
fn facts(inputs: &Value) -> Facts {
    let kind = text(inputs, "kind").unwrap_or_default();
    let provides = edit::paths(&inputs.get("fields").reveal())
        .iter()
        .map(|path| format!("{kind} field {}", path.join(".")))
        .collect();
    Facts { provides, ..selection::facts(inputs) }
}

impl ResourceType for Patch {
    fn describe(&self, draft: &Draft) -> Result<Description, Vec<Failure>> {
        let inputs = &draft.inputs;
        all_clear(selection::check(inputs).into_iter().chain([selection::check_selector(inputs, "unless")]))?;
        Ok(Description { identity: identity(inputs), outputs: no_outputs(), facts: facts(inputs), implied: Vec::new() })
    }
}

/// What a patch comes to on the cluster as it is.
struct Survey {
    edits: Vec<Edit>,
    /// `edits`, and all that the earlier ones set.
    while_running: Vec<Edit>,
    patches: Vec<(Object, Json)>,
    /// Others' objects match `unless`.
    is_moot: bool,
}

fn object_of(live: &Json, query: &Query) -> Object {
    let field = |name: &str| live["metadata"][name].as_str().map(str::to_owned);
    Object {
        api_version: query.api_version.clone(),
        kind: query.kind.clone(),
        namespace: field("namespace"),
        name: field("name").unwrap_or_default(),
    }
}

async fn survey(api: &Api, inputs: &Value, earlier: &[Edit], inputs_changed: bool) -> Result<Survey, Diagnostic> {
    let query = selection::query(inputs);
    let list = async |query: &Query| {
        let items = api
            .list(query)
            .await
            .map_err(|error| error.on("list", &query.kind))?
            .map(|listing| listing.items)
            .unwrap_or_default();
        Ok::<_, Diagnostic>(items.into_iter().map(|live| (object_of(&live, query), live)).collect::<Vec<_>>())
    };
    let earlier_of = |object: &Object| earlier.iter().find(|edit| edit.object == *object);
    let mut is_moot = false;
    if let Some(labels) = selection::labels(inputs.get("unless")) {
        is_moot = list(&Query { name: None, labels: Some(labels), ..query.clone() })
            .await?
            .iter()
            .any(|(object, _)| earlier_of(object).is_none());
    }
    let mut chosen = list(&query).await?;
    let mut unmatched = Vec::new();
    for edit in earlier.iter().filter(|edit| chosen.iter().all(|(object, _)| *object != edit.object)) {
        let live = api.get(&edit.object).await.map_err(|error| error.on("read", &edit.object))?;
        unmatched.extend(live.map(|live| (edit.object.clone(), live)));
    }
    // The patch itself may be why an object no longer matches.
    if !inputs_changed {
        chosen.append(&mut unmatched);
    }
    chosen.retain(|(object, _)| !is_moot || earlier_of(object).is_some());
    chosen.sort_by_cached_key(|(object, _)| (earlier_of(object).is_none(), object.clone()));
    let limit = inputs.get("limit").as_u64().and_then(|limit| usize::try_from(limit).ok()).unwrap_or(usize::MAX);
    unmatched.extend(chosen.split_off(limit.min(chosen.len())));

    let mut survey = Survey { edits: Vec::new(), while_running: Vec::new(), patches: Vec::new(), is_moot };
    let wanted = inputs.get("fields").reveal();
    for (object, live) in chosen {
        let (edit, patch) = Edit::new(object.clone(), &live, &wanted, earlier_of(&object));
        survey.while_running.push(edit.clone().remembering(earlier_of(&object)));
        survey.edits.push(edit);
        survey.patches.extend(patch.map(|patch| (object, patch)));
    }
    for (edit, live) in unmatched.iter().filter_map(|(object, live)| Some((earlier_of(object)?, live))) {
        survey.while_running.push(edit.clone());
        survey.patches.extend(edit.withdrawal(live).map(|patch| (edit.object.clone(), patch)));
    }
    Ok(survey)
}

#[async_trait]
impl Managed for Patch {
    async fn plan(&self, place: &Place, request: &Request) -> Result<Proposal, Failure> {
        let (api, inputs, prior, key) = (place.api()?, &request.draft.inputs, request.prior.as_ref(), &request.key);
        let memory_now = Some(prior_memory(request));
        let mut proposal = Proposal {
            intent: None,
            outputs: no_outputs(),
            facts: facts(inputs),
            memory: memory_now,
            warnings: Vec::new(),
            objections: Vec::new(),
        };
        if !inputs.is_known() {
            return Ok(Proposal { intent: Some(preview(request)), ..proposal });
        }
        let is_secret = text(inputs, "kind") == Some("Secret");
        let digest = key.digest(&guarding_passwords(inputs).secret_if(is_secret));
        let earlier = recorded_edits(prior, key)?.unwrap_or_default();
        let survey = survey(api, inputs, &earlier, prior.is_none_or(|prior| prior.memory.digest != digest)).await?;
        let mut reasons = reasons(prior, Some(&digest));
        let lacks_targets = survey.edits.is_empty() && !survey.is_moot;
        let awaited = selection::single(&selection::query(inputs))
            .filter(|_| lacks_targets && inputs.get("limit").as_u64() != Some(0));
        if awaited.is_none() && survey.patches.is_empty() {
            match prior {
                None if lacks_targets && request.after_changes => {
                    return Ok(Proposal { intent: Some(preview(request)), ..proposal });
                }
                // Its fields may be another patch's, which is about to withdraw them.
                None if !survey.edits.is_empty() => {}
                None => {
                    proposal.warnings.extend(lacks_targets.then(|| "it matches no object".to_owned()));
                    return Ok(Proposal { memory: None, ..proposal });
                }
                Some(_) if reasons.is_empty() => return Ok(proposal),
                Some(_) => {}
            }
        }
        if reasons.is_empty() {
            reasons.push(Reason::Drift);
        }
        proposal.memory = Some(memory(&digest, &survey.while_running, key)?);
        let objects = survey
            .patches
            .iter()
            .map(|(object, _)| object)
            .chain(&awaited)
            .map(|object| change(Action::Update, object))
            .collect();
        let notes = awaited.iter().map(|object| format!("waits for {object}, which does not exist yet")).collect();
        let write = Write {
            api: api.clone(),
            inputs: inputs.clone(),
            earlier,
            survey,
            awaited,
            digest,
            key: key.clone(),
            timeout: request.timeout,
        };
        proposal.intent = Some(Intent { objects, notes, ..intent(create_or_update(prior), reasons, write) });
        Ok(proposal)
    }

    async fn plan_removal(&self, place: &Place, record: &Resource, key: &Key) -> Result<Removal, Failure> {
        let api = place.api()?;
        let Some(recorded) = recorded_edits(Some(record), key)? else {
            return Ok(forget("its fields stay: the key to what they were before went with the stack record"));
        };
        let mut edits = Vec::new();
        for edit in recorded {
            edits.extend(withdrawal(api, &edit).await?.map(|_| edit));
        }
        if edits.is_empty() {
            return Ok(forget("none of its fields is still set"));
        }
        let objects = edits.iter().map(|edit| change(Action::Update, &edit.object)).collect();
        let operation = Arc::new(Withdraw { api: api.clone(), edits, timeout: recorded_timeout(record) });
        Ok(Removal {
            forget: false,
            stays: Vec::new(),
            notes: vec!["withdraws its fields; the objects stay".into()],
            objects,
            operation,
            effects: Vec::new(),
        })
    }
}

async fn withdrawal(api: &Api, edit: &Edit) -> Result<Option<Json>, Diagnostic> {
    let live = api.get(&edit.object).await.map_err(|error| error.on("read", &edit.object))?;
    Ok(live.and_then(|live| edit.withdrawal(&live)))
}

struct Write {
    api: Arc<Api>,
    inputs: Value,
    earlier: Vec<Edit>,
    survey: Survey,
    awaited: Option<Object>,
    digest: String,
    key: Key,
    timeout: Duration,
}

#[async_trait]
impl Operation for Write {
    async fn run(&self, step: &Step<'_>) -> Result<Option<Applied>, Failure> {
        let (api, patience) = (&self.api, Patience::new(self.timeout, step.progress));
        let mut later = None;
        if let Some(object) = &self.awaited {
            api.wait_for(object, &patience, |live| live.map(drop).ok_or_else(|| "does not exist yet".into())).await?;
            later = Some(survey(api, &self.inputs, &self.earlier, true).await?);
        }
        let survey = later.as_ref().unwrap_or(&self.survey);
        let kept = |object: &Object| survey.edits.iter().any(|edit| edit.object == *object);
        for (object, withdrawal) in survey.patches.iter().filter(|(object, _)| !kept(object)) {
            patience.retry("patch", object, || api.merge(object, withdrawal)).await?;
        }
        // The objects are those of the plan, but their fields are read again: an earlier step may have changed them.
        let (wanted, mut edits) = (self.inputs.get("fields").reveal(), Vec::new());
        for Edit { object, .. } in &survey.edits {
            let Some(live) = api.get(object).await.map_err(|error| error.on("read", object))? else { continue };
            let (edit, patch) =
                Edit::new(object.clone(), &live, &wanted, self.earlier.iter().find(|edit| edit.object == *object));
            if let Some(patch) = &patch {
                patience.retry("patch", object, || api.merge(object, patch)).await?;
            }
            edits.push(edit);
        }
        Ok(Some(Applied { outputs: no_outputs(), memory: memory(&self.digest, &edits, &self.key)? }))
    }
}

struct Withdraw {
    api: Arc<Api>,
    edits: Vec<Edit>,
    timeout: Duration,
}

#[async_trait]
impl Operation for Withdraw {
    async fn run(&self, step: &Step<'_>) -> Result<Option<Applied>, Failure> {
        let patience = Patience::new(self.timeout, step.progress);
        for edit in &self.edits {
            if let Some(patch) = withdrawal(&self.api, edit).await? {
                patience.retry("patch", &edit.object, || self.api.merge(&edit.object, &patch)).await?;
            }
        }
        Ok(None)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::types::sample;

    #[test]
    fn a_released_record_is_read() {
        let (record, key) = sample::record("worker[west]/gateway-nodes");
        let edits = recorded_edits(Some(&record), &key).unwrap().unwrap();
        assert_eq!(Vec::from_iter(edits.iter().map(|edit| &edit.object.name)), ["node-1", "node-2"]);
    }
}
