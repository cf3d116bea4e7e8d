//! Resizes a StatefulSet's existing PVCs when its `volumeClaimTemplates` grow, which Kubernetes does not do itself.

use egs_engine::provider::ObjectChange;
use egs_engine::{Action, Diagnostic};
use egs_state::Object;
use serde_json::{Value as Json, json};

use super::object_plan::{ObjectPlan, ObjectPlanner, why_unchecked};
use super::prune::has_pvc_prefix;
use crate::cluster::{Query, Verb, Write};
use crate::object::diff::{self, Masks, nanos};
use crate::object::{self, each};
use crate::os::words::join_limited;

const CLAIM: &str = "PersistentVolumeClaim";
const STORAGE: &str = "/spec/resources/requests/storage";
/// The fields of a StatefulSet that cannot be updated in place.
const IMMUTABLE: [&str; 4] =
    ["spec.volumeClaimTemplates", "spec.selector", "spec.serviceName", "spec.podManagementPolicy"];

/// What replacing a StatefulSet means for its existing PVCs and pods.
#[derive(Default)]
pub(super) struct VolumeExpansion {
    /// The change to each PVC that grows, with its new size.
    pub claims: Vec<(ObjectChange, Json)>,
    /// Whether only sizes change, so that the pods and PVCs can be kept while the StatefulSet is replaced.
    pub keeps_pods: bool,
    /// A warning that names the existing PVCs which cannot follow the new templates.
    pub warning: Option<String>,
}

pub(super) fn resize_patch(size: &Json) -> Write<'static> {
    let body = json!({"spec": {"resources": {"requests": {"storage": size}}}});
    Write { verb: Verb::Patch, manager: "egs", body, is_strict: false }
}

fn templates(set: &Json) -> impl Iterator<Item = &Json> {
    each(&set["spec"]["volumeClaimTemplates"])
}

fn size(claim: &Json) -> Option<i128> {
    nanos(claim.pointer(STORAGE)?)
}

/// Returns the StatefulSet `after` with the template sizes that `live` has.
fn with_old_sizes(live: &Json, after: &Json) -> Json {
    let mut after = after.clone();
    let new = after["spec"]["volumeClaimTemplates"].as_array_mut().into_iter().flatten();
    for (new, old) in new.zip(templates(live)) {
        if let Some((new, old)) = new.pointer_mut(STORAGE).zip(old.pointer(STORAGE)) {
            new.clone_from(old);
        }
    }
    after
}

impl ObjectPlanner<'_> {
    /// Plans the PVC resizes for an object that is replaced. The result is empty unless the object is a StatefulSet.
    pub(super) async fn expansion(&self, plan: &ObjectPlan) -> Result<VolumeExpansion, Diagnostic> {
        let ObjectPlan { target, live, after, .. } = plan;
        let (set, mut expansion) = (&target.desired.object, VolumeExpansion::default());
        if set.kind != "StatefulSet" || templates(after).next().is_none() {
            return Ok(expansion);
        }
        let others = diff::changes(live, &with_old_sizes(live, after), &Masks::default(), "");
        expansion.keeps_pods = !others.iter().any(|field| IMMUTABLE.iter().any(|path| field.overlaps(path)))
            && templates(after).zip(templates(live)).any(|(new, old)| size(new) > size(old));
        if object::deletes_its_pvcs(live) && !expansion.keeps_pods {
            return Ok(expansion);
        }
        let query = Query { name: None, ..Query::from(&object::core(CLAIM, set.namespace.as_deref(), "")) };
        let claims = self.api.list(&query).await.map_err(|error| error.on("list", CLAIM))?;
        let mut unchanged = Vec::new();
        for template in templates(after) {
            let name = template["metadata"]["name"].as_str().unwrap_or_default();
            let Some(old) = templates(live).find(|old| old["metadata"]["name"] == name) else { continue };
            let prefix = object::core(CLAIM, set.namespace.as_deref(), &format!("{name}-{}", set.name));
            let differs = |key: &str| template["spec"].get(key).is_some_and(|value| *value != old["spec"][key]);
            let is_immutable = size(template) < size(old)
                || ["storageClassName", "accessModes", "volumeMode"].map(differs).contains(&true);
            for live in
                claims.iter().flat_map(|it| &it.items).filter(|live| has_pvc_prefix(&object::named(live), &prefix))
            {
                let (claim, desired_size) =
                    (object::named(live), template.pointer(STORAGE).cloned().unwrap_or_default());
                let mut why = is_immutable.then(|| "it cannot shrink, or change its class or modes".to_owned());
                if size(template) > size(live) {
                    match self.api.dry_run(&claim, &resize_patch(&desired_size), false).await {
                        Err(error) if error.kind().is_outage() => return Err(error.on("try", &claim)),
                        Err(error) if why_unchecked(error.kind()).is_none() => why = Some(error.to_string()),
                        _ => expansion.claims.push((resize_change(&claim, live, &desired_size), desired_size)),
                    }
                }
                unchanged.extend(why.map(|why| format!("{} ({why})", claim.name)));
            }
        }
        expansion.warning = (!unchanged.is_empty()).then(|| {
            format!(
                "the new volumeClaimTemplates of {set} reach only new claims, and not {}",
                join_limited(unchanged, 3)
            )
        });
        Ok(expansion)
    }
}

fn resize_change(claim: &Object, live: &Json, size: &Json) -> ObjectChange {
    let mut after = live.clone();
    json_patch::merge(&mut after, &resize_patch(size).body);
    let mut diff = diff::changes(live, &after, &Masks::default(), "");
    diff.iter_mut().for_each(|field| field.changed_by = None);
    ObjectChange {
        diff,
        note: Some("it grows with its claim template".into()),
        ..object::change(Action::Update, claim)
    }
}
