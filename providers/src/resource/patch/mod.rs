//! The `patch` resource type, which sets fields on objects that egs does not own, and reverts them when it is removed.

mod edit;
mod plan;
mod steps;

use std::collections::BTreeSet;
use std::sync::Arc;

use async_trait::async_trait;
use egs_engine::provider::{
    Description, Facts, Failure, MissingObject, ObjectChange, PlanRequest, PlanResponse, PrefetchHint, Removal,
    RemovalRequest, ResourceConfig,
};
use egs_engine::schema::{Field, Shape, TypeSpec};
use egs_engine::{Action, Diagnostic, Key, Reason, Value};
use egs_state::{Object, ProviderData, Resource};
use serde::{Deserialize, Serialize};
use serde_json::json;
use sha2::{Digest, Sha256};

use self::edit::Edit;
use self::plan::{plan_edits, revert_patch, sibling_names};
use self::steps::{Revert, Write};
use super::input::{collect_failures, text, with_placeholders};
use super::offline::{OfflineRender, OnRemoval, RenderOptions, Role};
use super::owned::Member;

use super::{
    Managed, ResourceType, create_or_update, details, forget, planned_change, preview, prior_provider_data, reasons,
    recorded_timeout, selection,
};
use crate::object::diff::{Masks, Pattern};
use crate::object::{Desired, Fact, change};
use crate::resource::ClusterContext;
use crate::resource::RunContext;
use crate::resource::prefetch::{Prefetch, Read};
use crate::sync::{SyncOptions, effects_of, plan_patches};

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
            Field::new("wait", Shape::Bool),
            SyncOptions::DRY_RUN,
            SyncOptions::READINESS,
        ],
    )
};

pub(super) struct Patch;

/// What the state stores for a patch.
#[derive(Default, Serialize, Deserialize)]
struct Details {
    /// The [`Edit`]s as JSON. They are encrypted, since the original values may be secret.
    edits: Option<String>,
    /// Whether none of the patched fields has ever been secret, so that diffs may show them.
    #[serde(default)]
    is_plain: bool,
    /// The patched objects whose health `egs status` checks.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    rolled_out: Vec<Object>,
}

fn masks(is_plain: bool) -> Masks {
    Masks { secret: (!is_plain).then(Pattern::every_value).into_iter().collect(), ..Masks::default() }
}

/// Decrypts the stored edits. Returns `None` if they were encrypted with a different key.
fn recorded_edits(record: Option<&Resource>, key: &Key) -> Result<Option<Vec<Edit>>, Diagnostic> {
    Ok(details::<Details>(record)?
        .edits
        .map_or(Some(Vec::new()), |sealed| serde_json::from_str(&key.open(&sealed)?).ok()))
}

fn provider_data(
    digest: &str,
    edits: &[Edit],
    is_plain: bool,
    rolled_out: Vec<Object>,
    key: &Key,
) -> Result<ProviderData, Diagnostic> {
    let details = Details { edits: Some(key.seal(&json!(edits).to_string())?), is_plain, rolled_out };
    Ok(ProviderData { digest: digest.to_owned(), objects: Vec::new(), details: json!(details) })
}

/// Returns the objects on which the patch causes a rollout. Only a change to `spec` does, and a label or an annotation
/// does not.
fn rolled_out<'a>(inputs: &Value, objects: impl Iterator<Item = &'a Object>) -> Vec<Object> {
    let sets_the_spec = !inputs.get("fields").get("spec").is_null();
    BTreeSet::from_iter(objects.filter(|_| sets_the_spec)).into_iter().cloned().collect()
}

/// Returns the objects whose health counts towards a patch's status, although they belong to someone else.
pub(crate) fn patched_objects(record: &Resource) -> Vec<Object> {
    details::<Details>(Some(record)).map(|details| details.rolled_out).unwrap_or_default()
}

fn no_outputs() -> Value {
    Value::map::<String>([])
}

/// Returns the inputs that determine what is patched, without those that control waiting or checking.
fn content_inputs(inputs: &Value) -> Value {
    let entries = inputs
        .entries()
        .filter(|(key, _)| !["wait", SyncOptions::DRY_RUN.name, SyncOptions::READINESS.name].contains(key));
    Value::map(entries.map(|(key, value)| (key, value.clone())))
}

/// Returns a string that identifies the patch by its objects and field paths, but not by the fields' values.
fn identity(inputs: &Value) -> Option<String> {
    let mut shape = content_inputs(inputs).with("fields", inputs.get("fields").map_leaves(&|_| Value::NULL));
    shape = Some(shape).filter(|shape| shape.is_known() && !inputs.get("fields").is_unknown())?;
    let mut json = shape.reveal();
    json.sort_all_objects();
    Some(format!("{} {}", text(inputs, "kind")?, hex::encode(&Sha256::digest(json.to_string())[..8])))
}

/// Returns the patch's facts, which are the strings from which the engine infers the order of the steps. Providing a
/// fact for each field orders this patch after the removal of another patch of the same field.
fn facts(inputs: &Value) -> Facts {
    let kind = text(inputs, "kind").unwrap_or_default();
    let provides = edit::paths(&inputs.get("fields").reveal())
        .iter()
        .map(|path| Fact::PatchedField { kind: kind.into(), path: path.clone() }.id())
        .collect();
    Facts { provides, ..selection::facts(inputs) }
}

impl ResourceType for Patch {
    fn prefetch(&self, PrefetchHint { config, .. }: &PrefetchHint<'_>, prefetch: &mut Prefetch) {
        let queries = plan::unless_query(&config.inputs).into_iter().chain([selection::query(&config.inputs)]);
        prefetch.reads.extend(queries.filter(|_| config.inputs.is_known()).map(Read::List));
    }

    fn describe(&self, config: &ResourceConfig) -> Result<Description, Vec<Failure>> {
        let inputs = &config.inputs;
        collect_failures(
            selection::check(inputs)
                .into_iter()
                .chain([selection::check_selector(inputs, "unless"), SyncOptions::check(inputs)]),
        )?;
        Ok(Description { identity: identity(inputs), outputs: no_outputs(), facts: facts(inputs), implied: Vec::new() })
    }
}

#[async_trait]
impl Managed for Patch {
    async fn plan(&self, cluster: &ClusterContext, request: &PlanRequest) -> Result<PlanResponse, Failure> {
        let (api, inputs, prior, key) = (cluster.api()?, &request.config.inputs, request.prior.as_ref(), &request.key);
        let mut response = PlanResponse {
            facts: facts(inputs),
            ..PlanResponse::new(no_outputs(), Some(prior_provider_data(request)))
        };
        if !inputs.is_known() {
            return Ok(PlanResponse { change: Some(preview(request)), ..response });
        }
        let digest = key.digest(&content_inputs(inputs).into_secret());
        let earlier = recorded_edits(prior, key)?.unwrap_or_default();
        let patch_plan =
            plan_edits(api, inputs, &earlier, prior.is_none_or(|prior| prior.provider_data.digest != digest)).await?;
        response.facts.affected_by = patch_plan.edits.iter().map(|edit| Fact::unpatched(&edit.object).id()).collect();
        let patched = patch_plan.edits.iter().map(|edit| &edit.object);
        let undone: Vec<&Object> =
            patched.filter(|object| request.changing_facts.contains(&Fact::unpatched(object).id())).collect();
        let mut reasons = reasons(prior, Some(&digest));
        let lacks_targets = patch_plan.edits.is_empty() && !patch_plan.is_unless_met;
        let awaited = selection::single(&selection::query(inputs))
            .filter(|_| lacks_targets && inputs.get("limit").as_u64() != Some(0));
        response.facts.missing.extend(awaited.iter().map(Fact::object).map(Fact::id));
        if awaited.is_none() && patch_plan.patches.is_empty() && undone.is_empty() {
            match prior {
                None if lacks_targets && request.has_upstream_changes => {
                    return Ok(PlanResponse { change: Some(preview(request)), ..response });
                }
                // The fields already match, but the step is still needed: another patch may have set them, and be about
                // to revert them.
                None if !patch_plan.edits.is_empty() => {}
                None => {
                    response.warnings.extend(lacks_targets.then(|| "it matches no object".to_owned()));
                    return Ok(PlanResponse { provider_data: None, ..response });
                }
                Some(_) if reasons.is_empty() => return Ok(response),
                Some(_) => {}
            }
        }
        if reasons.is_empty() {
            let has_drifted = awaited.is_some() || !patch_plan.patches.is_empty();
            reasons.push(if has_drifted { Reason::Drift } else { Reason::Dependency });
        }
        let was_plain = prior.is_none() || details::<Details>(prior)?.is_plain;
        let is_plain = was_plain && !inputs.get("fields").has_secret();
        let affected = rolled_out(inputs, patch_plan.while_running.iter().map(|edit| &edit.object));
        response.provider_data = Some(provider_data(&digest, &patch_plan.while_running, is_plain, affected, key)?);
        let options = SyncOptions::of(inputs, cluster.run.extensions)?;
        let mut sync_plan = plan_patches(api, request, &options, &patch_plan.patches, &masks(is_plain)).await?;
        for object in undone {
            let note = Some("its fields are set again after an earlier step has reset them".to_owned());
            match sync_plan.changes.iter_mut().find(|change| change.object == *object) {
                Some(change) => change.note = note,
                None => sync_plan.changes.push(ObjectChange { note, ..change(Action::Update, object) }),
            }
        }
        sync_plan.changes.extend(awaited.iter().map(|object| change(Action::Update, object)));
        sync_plan.notes.extend(awaited.iter().map(|object| format!("waits for {object}, which does not exist yet")));
        if let Some(object) = &awaited {
            let (label, name, existing_names) =
                (object.to_string(), object.name.clone(), sibling_names(api, object).await);
            response.facts.missing_objects.push(MissingObject {
                fact: Fact::object(object).id(),
                label,
                name,
                existing_names,
            });
        }
        let (api, inputs, key, timeout) = (api.clone(), inputs.clone(), key.clone(), request.timeout);
        let write =
            Write { api, inputs, earlier, patch_plan, missing: awaited, digest, is_plain, key, options, timeout };
        response.change = Some(planned_change(create_or_update(prior), reasons, write));
        Ok(sync_plan.report(response))
    }

    fn undone_by(&self, record: &Resource, key: &Key) -> Vec<String> {
        let edits = recorded_edits(Some(record), key).ok().flatten().unwrap_or_default();
        edits.iter().map(|edit| Fact::unpatched(&edit.object).id()).collect()
    }

    async fn render_offline(
        &self,
        _: &RunContext,
        config: &ResourceConfig,
        _: RenderOptions,
    ) -> Result<OfflineRender, Failure> {
        let (inputs, marked) = (&config.inputs, config.inputs.get("fields").clone());
        let named = |field| text(inputs, field).map(str::to_owned);
        let (Some(api_version), Some(kind), true) = (named("api_version"), named("kind"), marked.is_map()) else {
            return Ok(OfflineRender::default());
        };
        let name = named("name").unwrap_or_else(|| "(chosen live)".into());
        let object = Object { api_version, kind, namespace: named("namespace"), name };
        let is_plain = !marked.has_secret() && !crate::object::is_secret(&object.api_version, &object.kind);
        let member = Member { desired: Desired { object, body: with_placeholders(&marked) }, marked };
        let mut offline = OfflineRender::of(&[member], inputs, Role::Patched);
        offline
            .rendered_objects
            .iter_mut()
            .flatten()
            .for_each(|rendered_object| rendered_object.masks.secret.extend(masks(is_plain).secret));
        Ok(OfflineRender { on_removal: OnRemoval::DeletesWithNote("its fields are withdrawn".into()), ..offline })
    }

    async fn plan_removal(
        &self,
        cluster: &ClusterContext,
        &RemovalRequest { record, key, .. }: &RemovalRequest<'_>,
    ) -> Result<Removal, Failure> {
        let api = cluster.api()?;
        let Some(recorded) = recorded_edits(Some(record), key)? else {
            return Ok(forget(
                "its fields stay: their original values cannot be decrypted, since the stack record with the key is gone",
            ));
        };
        let (masks, mut edits, mut objects) =
            (masks(details::<Details>(Some(record))?.is_plain), Vec::new(), Vec::new());
        let mut transitions = Vec::new();
        for edit in recorded {
            if let Some(patching) = revert_patch(api, &edit).await? {
                objects.push(patching.change(api, &masks));
                transitions.push(patching.transition());
                edits.push(edit);
            }
        }
        if edits.is_empty() {
            return Ok(forget("none of its fields is still set"));
        }

        let operation = Arc::new(Revert { api: api.clone(), edits, timeout: recorded_timeout(record) });
        Ok(Removal {
            forget: false,
            uninstalls_dependents: false,
            remaining_facts: Vec::new(),
            notes: vec!["withdraws its fields; the objects stay".into()],
            objects,
            operation,
            effects: effects_of(api, transitions, cluster.run.extensions).await?,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::resource::sample;

    #[test]
    fn a_state_record_from_a_released_version_is_read() {
        let (record, key) = sample::record("worker[west]/gateway-nodes");
        let edits = recorded_edits(Some(&record), &key).unwrap().unwrap();
        assert_eq!(Vec::from_iter(edits.iter().map(|edit| &edit.object.name)), ["node-1", "node-2"]);
    }
}
