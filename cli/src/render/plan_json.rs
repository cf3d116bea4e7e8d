//! The JSON that `plan --format json` prints. Users' scripts depend on these types, so keys may be added but never
//! changed. The doc comments appear in `egs schema plan`.

use egs_engine::provider::{DiffLine, Effect, EffectKind, EvictedPod, ObjectChange, VersionChange};
use egs_engine::{Action, Address, Batch, Change, Reason, Uncompared, UncomparedReason};
use egs_state::Object;
use schemars::JsonSchema;
use serde::Serialize;

use super::excerpt::{Excerpt, Row, drift_managers, excerpts, is_body, omission, sign_and_text};
use super::{escape, verdict};
use crate::review::{Base, Review, SavedDiagnostic, Tier};

const FORMAT_VERSION: u32 = 1;

#[derive(Serialize, JsonSchema)]
#[schemars(title = "egs plan")]
pub struct PlanJson<'a> {
    format_version: u32,
    stack: &'a str,
    /// False if a cluster could not be reached, or a resource could not be compared.
    complete: bool,
    tier: Tier,
    /// The commit that `plan --base` compared with. Null for a live plan.
    base: Option<&'a Base>,
    /// The resources that change. Read-only lookups are not listed.
    changes: Vec<ChangeJson<'a>>,
    /// The resources that may change in ways that `changes` does not show.
    uncompared: Vec<UncomparedJson<'a>>,
    warnings: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Uncompared")]
struct UncomparedJson<'a> {
    #[serde(flatten)]
    address: AddressJson<'a>,
    reason: UncomparedReason,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Change")]
struct ChangeJson<'a> {
    #[serde(flatten)]
    address: AddressJson<'a>,
    #[serde(rename = "type")]
    type_name: &'a str,
    cluster: Option<&'a str>,
    action: Action,
    reasons: &'a [Reason],
    /// Whether the diff is only a preview, because some inputs are known only after apply, or only to a live plan.
    deferred: bool,
    data_loss: bool,
    moved_from: Option<&'a str>,
    /// The old cluster, if a replacement moves the resource to another one.
    from_cluster: Option<&'a str>,
    /// The chart's old and new version, if the change moves it to another one.
    version: Option<&'a VersionChange>,
    /// The resource's batch in its `rollout`.
    batch: Option<Batch>,
    notes: &'a [String],
    objects: Vec<ObjectJson<'a>>,
    effects: Vec<EffectJson<'a>>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Object")]
struct ObjectJson<'a> {
    action: Action,
    #[serde(flatten)]
    name: NameJson<'a>,
    /// For each changed field, a line with its path, and then lines that begin with `- `, `+ ` or two spaces.
    diff: String,
    /// Whether the object had no dry run, because the user may not write it.
    unverified: bool,
    /// Whether deleting or replacing the object loses data.
    data_loss: bool,
    /// Whether Kubernetes or an operator deletes the object, as a result of what egs does.
    indirect: bool,
    drift: bool,
    /// The field managers that caused the drift.
    changed_by: Vec<&'a str>,
    note: Option<&'a str>,
}

/// A consequence of a change that a reviewer should see, such as wider access or restarted pods.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Effect")]
struct EffectJson<'a> {
    effect: EffectKind,
    #[serde(flatten)]
    name: NameJson<'a>,
    detail: &'a str,
    /// Whether it is not certain to happen. `detail` then says on what it depends.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    may: bool,
    #[serde(flatten)]
    pod: Option<&'a EvictedPod>,
}

#[derive(Serialize, JsonSchema)]
struct AddressJson<'a> {
    address: &'a str,
    /// The resource's environment. Only a plan with --all-envs has this key.
    #[serde(skip_serializing_if = "Option::is_none")]
    environment: Option<&'a str>,
}

#[derive(Serialize, JsonSchema)]
struct NameJson<'a> {
    api_version: &'a str,
    kind: &'a str,
    namespace: Option<&'a str>,
    name: &'a str,
}

pub fn of(review: &Review, verbose: bool) -> PlanJson<'_> {
    // An unreachable cluster already has one warning, which covers all of its resources.
    let offline = review.uncompared.iter().filter(|it| it.reason != UncomparedReason::Unreachable);
    let offline =
        offline.map(|it| format!("{} could not be compared: {}", it.address, verdict::why_uncompared(it.reason)));
    PlanJson {
        format_version: FORMAT_VERSION,
        stack: &review.stack,
        complete: review.is_complete(),
        tier: review.tier(),
        base: review.base.as_ref(),
        changes: review.changes.iter().map(|one| change(review, one, verbose)).collect(),
        uncompared: review.uncompared.iter().map(|one| uncompared(review, one)).collect(),
        warnings: review
            .warnings
            .iter()
            .chain(&review.unreachable)
            .map(SavedDiagnostic::with_location)
            .chain(offline)
            .collect(),
    }
}

fn address<'a>(review: &Review, address: &'a Address) -> AddressJson<'a> {
    let (environment, address) = review.split(address);
    AddressJson { address, environment }
}

fn uncompared<'a>(review: &Review, resource: &'a Uncompared) -> UncomparedJson<'a> {
    UncomparedJson { address: address(review, &resource.address), reason: resource.reason }
}

fn change<'a>(review: &Review, change: &'a Change, verbose: bool) -> ChangeJson<'a> {
    ChangeJson {
        address: address(review, &change.address),
        type_name: &change.type_name,
        cluster: change.cluster.as_deref(),
        action: change.action,
        reasons: &change.reasons,
        deferred: change.deferred,
        data_loss: change.loses_data(),
        moved_from: change.moved_from.as_ref().map(Address::as_str),
        from_cluster: change.from_cluster.as_deref(),
        version: change.version.as_ref(),
        batch: change.batch,
        notes: &change.notes,
        objects: change.objects.iter().map(|one| object(one, change.action, verbose)).collect(),
        effects: change.effects.iter().map(effect).collect(),
    }
}

fn object(change: &ObjectChange, resource_action: Action, verbose: bool) -> ObjectJson<'_> {
    ObjectJson {
        action: change.action,
        name: name(&change.object),
        diff: excerpts(change, resource_action, verbose).iter().map(diff).collect(),
        unverified: change.unverified,
        data_loss: change.loses_data(),
        indirect: change.indirect,
        drift: change.drifted,
        changed_by: drift_managers(change),
        note: change.note.as_deref(),
    }
}

fn effect(effect: &Effect) -> EffectJson<'_> {
    EffectJson {
        effect: effect.kind,
        name: name(&effect.object),
        detail: &effect.detail,
        may: effect.is_uncertain,
        pod: effect.pod.as_ref(),
    }
}

fn name(object: &Object) -> NameJson<'_> {
    let Object { api_version, kind, namespace, name } = object;
    NameJson { api_version, kind, namespace: namespace.as_deref(), name }
}

/// Returns one field's diff. Every line of a value starts with a sign or a space, so that it cannot be mistaken for a
/// path.
fn diff(excerpt: &Excerpt<'_>) -> String {
    let mut text = if is_body(excerpt.field) { String::new() } else { escape::line(&excerpt.field.path) + "\n" };
    for row in excerpt.rows() {
        match row {
            Row::Line(_, DiffLine::Gap) => text += "@@\n",
            Row::Line(_, line) => {
                let (sign, value) = sign_and_text(line);
                text.extend(value.split('\n').map(|value| format!("{sign} {value}\n")));
            }
            Row::Omitted(number) => text += &format!("@@ {}\n", omission(number, "line")),
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use egs_engine::provider::FieldChange;
    use serde_json::{Value, json};

    use super::*;
    use crate::review::sample::{self, created, field, review};

    fn rendered(change: Change, verbose: bool) -> Value {
        json!(of(&review([change]), verbose))["changes"][0].take()
    }

    #[test]
    fn an_object_has_its_diff_and_its_drift_and_a_change_its_effects() {
        let image = FieldChange { changed_by: Some("ops".into()), ..field("image", &["-a", "+b\nc"]) };
        let edited = sample::object(Action::Update, "Pod", "p", vec![image, field("conf", &[" x", "@", "+y"])]);
        let mut change = sample::change(Action::Update, "db", "hub", vec![ObjectChange { drifted: true, ..edited }]);
        change.effects.push(sample::effect(EffectKind::Image, "Pod", "p", "a -> b"));
        let change = rendered(change, false);
        let object = json!({
            "action": "update", "api_version": "v1", "kind": "Pod", "namespace": null, "name": "p",
            "diff": "image\n- a\n+ b\n+ c\nconf\n  x\n@@\n+ y\n", "drift": true, "changed_by": ["ops"],
            "unverified": false, "data_loss": false, "indirect": false,
            "note": null,
        });
        let effect = json!({
            "effect": "image", "api_version": "v1", "kind": "Pod", "namespace": null, "name": "p", "detail": "a -> b",
        });
        assert_eq!((&change["objects"], &change["effects"]), (&json!([object]), &json!([effect])));
    }

    #[test]
    fn a_body_is_left_out_of_a_first_install_and_cut_in_an_update() {
        let body = |action, kind, length, verbose| {
            let change = rendered(sample::change(action, "db", "hub", vec![created(kind, "o", length)]), verbose);
            change["objects"][0]["diff"].as_str().unwrap().to_owned()
        };
        assert_eq!(body(Action::Create, "Service", 1, false), "");
        assert_eq!(body(Action::Create, "CustomResourceDefinition", 90, true).lines().count(), 90);
        assert_eq!(body(Action::Update, "Service", 1, false), "+ line0: x\n");
        assert!(body(Action::Update, "Service", 90, false).ends_with("39: x\n@@ 50 lines not shown; see --verbose\n"));
        assert_eq!(body(Action::Update, "CustomResourceDefinition", 9, false), "@@ 9 lines not shown; see --verbose\n");
    }
}
