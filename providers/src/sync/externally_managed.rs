//! Finds the fields that the config sets but that other controllers legitimately change, such as autoscaled replicas
//! and injected CA bundles. Changes to these fields are not drift, and egs does not revert them.

use egs_state::Object;
use serde_json::Value as Json;

use super::extensions::OverwrittenField;
use super::target::{LastApplied, Target};
use crate::cluster::{Api, Query};
use crate::object::diff::{self, Manager, Owners, Pattern};
use crate::object::{PATCH_MANAGER_PREFIX, group, scrubbed};

/// Parts of the field manager names of autoscalers.
const SCALERS: [&str; 3] = ["kube-controller-manager", "autoscaler", "keda"];
/// Parts of the field manager names of CA bundle injectors.
const INJECTORS: [&str; 3] = ["cainjector", "cert-manager", "service-ca"];

/// Whether a HorizontalPodAutoscaler targets the object. The result is false if listing autoscalers is forbidden, and
/// then [`fields`] relies on the field manager of `spec.replicas`.
pub(super) async fn is_autoscaled(api: &Api, object: &Object) -> bool {
    let query = Query {
        api_version: "autoscaling/v1".into(),
        kind: "HorizontalPodAutoscaler".into(),
        name: None,
        ..Query::from(object)
    };
    let scalers = api.list(&query).await.ok().flatten().map(|listing| listing.items).unwrap_or_default();
    let mut targets = scalers.iter().map(|scaler| &scaler["spec"]["scaleTargetRef"]);
    targets.any(|target| target["kind"] == *object.kind && target["name"] == *object.name)
}

/// Returns the externally managed fields in which `live` differs from the desired object.
pub(super) fn fields(target: &Target, live: &Json, is_autoscaled: bool) -> Vec<Pattern> {
    let (object, body) = (&target.desired.object, &target.desired.body);
    let replicas_unchanged = match &target.last_applied {
        LastApplied::Was(old) => old["spec"]["replicas"] == body["spec"]["replicas"],
        other => matches!(other, LastApplied::Same),
    };
    let is_externally_managed = |keys: &[&str], desired: &Json, owners: &Owners| {
        let by = |test: &dyn Fn(Manager) -> bool| owners.managers().any(test);
        let is_one_of = |names: &[&str], manager: Manager| names.iter().any(|name| manager.name.contains(name));
        // A controller may fill in a field that the chart left empty. An edit by a person is still drift.
        let is_filled_in = desired == "" && by(&|manager| manager.name != target.manager && !is_a_person(manager));
        by(&|manager| manager.name.starts_with(PATCH_MANAGER_PREFIX))
            || match keys {
                ["spec", "replicas"] => {
                    let scales = |manager: Manager| manager.subresource == "scale" && !is_a_person(manager);
                    is_autoscaled
                        || (replicas_unchanged && by(&|manager| scales(manager) || is_one_of(&SCALERS, manager)))
                }
                // `Cg==`, a newline in base64, is the customary placeholder.
                [.., "caBundle"] => desired == "" || desired == "Cg==" || by(&|manager| is_one_of(&INJECTORS, manager)),
                ["rules"] => !body["aggregationRule"].is_null(),
                // A PVC can be expanded but never shrunk, so an expansion cannot be reverted.
                ["spec", "resources", "requests", "storage"] => {
                    object.kind == "PersistentVolumeClaim" && matches!(target.last_applied, LastApplied::Same)
                }
                _ => is_filled_in,
            }
    };
    diff::conflicting_fields(body, live, &is_externally_managed)
}

/// Returns those of `candidates` in which an operator has replaced the desired value. Each comes with a warning, unless
/// the two values differ only in case.
pub(super) fn overwritten(
    target: &Target,
    live: &Json,
    candidates: &[OverwrittenField],
) -> Vec<(Pattern, Option<String>)> {
    let object = &target.desired.object;
    let found = |OverwrittenField { path, .. }: &OverwrittenField| {
        let field = Pattern::keys(path.iter().copied());
        let [desired, actual] = [&target.desired.body, live].map(|body| field.pick(body).first()?.as_str());
        let (desired, actual) = desired.zip(actual).filter(|(desired, actual)| desired != actual)?;
        let owners = path.iter().fold(Owners::of(live), |owners, key| owners.key(key));
        owners.managers().find(|manager| manager.name != target.manager && !is_a_person(*manager))?;
        let warning =
            format!("the operator of {object} has set {field} to `{actual}`, and would replace `{desired}` again");
        Some((field, (!desired.eq_ignore_ascii_case(actual)).then(|| scrubbed(&warning, &target.secrets(live)))))
    };
    let applies = |it: &&OverwrittenField| it.kind == object.kind && it.group == group(&object.api_version);
    candidates.iter().filter(applies).filter_map(found).collect()
}

/// Whether the field manager is an interactive tool, such as kubectl or a web console.
pub(crate) fn is_a_person(manager: Manager) -> bool {
    ["kubectl", "k9s", "oc", "Mozilla", "dashboard", "node-fetch"]
        .iter()
        .any(|tool| manager.name.strip_prefix(tool).is_some_and(|rest| rest.is_empty() || rest.starts_with(['-', '.'])))
}
