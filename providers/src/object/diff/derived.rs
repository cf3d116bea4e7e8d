//! Updates the defaults that the API server derives from other fields, such as `imagePullPolicy` from the image's tag.
//!
//! The server defaults only unset fields. So a derived default survives a change to its source, and the updated object
//! would differ from a newly created one.

use serde_json::{Value as Json, json};

use super::owners::Owners;
use super::path::Pattern;
use crate::object::{self, PATCH_MANAGER_PREFIX, each};

/// Returns `after`, which is `live` merged with `desired`, with the defaults that a new object would get.
///
/// A value that differs from the old default was chosen by someone, and stays. So do the `preserved` fields and the
/// fields that a `patch` resource has set.
pub(crate) fn with_new_defaults(after: &Json, desired: &Json, live: &Json, preserved: &[Pattern]) -> Json {
    let mut result = after.clone();
    for (pointer, value) in stale_defaults(&Field { pointer: String::new(), live, after, desired }) {
        let Some(updated) = with_value(&result, &pointer, value) else { continue };
        if preserved.iter().all(|it| it.pick(&updated) == it.pick(&result)) && !is_patched(live, after, &pointer) {
            result = updated;
        }
    }
    result
}

/// Whether the update makes a Service headless, or the reverse. A dry run cannot tell: the server silently keeps
/// `None`, and drops the connection if the Service has a health check port.
pub(crate) fn changes_headless(after: &Json, live: &Json) -> bool {
    let is_service = live["apiVersion"] == "v1" && live["kind"] == "Service";
    let (old, new) = (&live["spec"], &after["spec"]);
    let is_external = old["type"] == "ExternalName" || new["type"] == "ExternalName";
    is_service && !is_external && (old["clusterIP"] == "None") != (new["clusterIP"] == "None")
}

/// A JSON pointer and the new value for that field. Null removes the field, so that the server defaults it.
type Replacement = (String, Json);

/// The same field in the live, the merged (`after`) and the desired object.
struct Field<'a> {
    /// The JSON pointer to the field in `after`.
    pointer: String,
    live: &'a Json,
    after: &'a Json,
    desired: &'a Json,
}

impl<'a> Field<'a> {
    fn key(&self, key: &str) -> Field<'a> {
        let pointer = format!("{}/{}", self.pointer, key.replace('~', "~0").replace('/', "~1"));
        Field { pointer, live: &self.live[key], after: &self.after[key], desired: &self.desired[key] }
    }

    /// Returns the items of this list that are in both the live and the desired object, matched by `name`.
    fn items_by_name(&self) -> impl Iterator<Item = Field<'a>> {
        each(self.after).enumerate().filter_map(|(index, after)| {
            let find = |list: &'a Json| each(list).find(|item| item["name"] == after["name"]);
            let pointer = format!("{}/{index}", self.pointer);
            Some(Field { pointer, live: find(self.live)?, after, desired: find(self.desired)? })
        })
    }

    fn set(self, value: Json) -> Replacement {
        (self.pointer, value)
    }

    /// Changes this field from the default `old` to the default `new`, unless it is set explicitly or has another
    /// value.
    fn update_default(self, old: Json, new: Json) -> Option<Replacement> {
        (is_blank(self.desired) && *self.after == old && old != new).then(|| self.set(new))
    }
}

fn is_blank(value: &Json) -> bool {
    value.is_null() || value == "" || *value == json!([]) || *value == json!({})
}

fn stale_defaults(root: &Field) -> Vec<Replacement> {
    let [api_version, kind] = ["apiVersion", "kind"].map(|key| root.desired[key].as_str().unwrap_or_default());
    let (spec, template) = (root.key("spec"), root.key("spec").key("template").key("spec"));
    match (object::group(api_version), kind) {
        ("", "Pod") => pod(&spec),
        ("", "Service") => service(&spec),
        ("", "ReplicationController") | ("apps", "ReplicaSet") => pod(&template),
        ("apps", "Deployment") => pod(&template).into_iter().chain(strategy(&spec.key("strategy"))).collect(),
        ("apps", "DaemonSet") => pod(&template).into_iter().chain(strategy(&spec.key("updateStrategy"))).collect(),
        ("apps", "StatefulSet") => pod(&template).into_iter().chain(partition(&spec.key("updateStrategy"))).collect(),
        ("batch", "Job") => [pod(&template), job(root)].concat(),
        ("batch", "CronJob") => pod(&spec.key("jobTemplate").key("spec").key("template").key("spec")),
        ("networking.k8s.io", "NetworkPolicy") => {
            Vec::from_iter(spec.key("policyTypes").update_default(policy_types(spec.live), policy_types(spec.after)))
        }
        _ => Vec::new(),
    }
}

fn pod(spec: &Field) -> Vec<Replacement> {
    let mut found = service_account(spec);
    for list in ["containers", "initContainers"].map(|key| spec.key(key)) {
        let policy = |it: Field| it.key("imagePullPolicy").update_default(pull_policy(it.live), pull_policy(it.after));
        found.extend(list.items_by_name().filter_map(policy));
    }
    // The server defaults a volume without a source to `emptyDir`.
    for volume in spec.key("volumes").items_by_name() {
        let mut keys = volume.desired.as_object().into_iter().flatten();
        let has_source = keys.any(|(key, value)| key != "name" && !value.is_null());
        let default = volume.key("emptyDir");
        if has_source && default.desired.is_null() && *default.after == json!({}) {
            found.push(default.set(Json::Null));
        }
    }
    found
}

fn pull_policy(container: &Json) -> Json {
    let image = container["image"].as_str().unwrap_or_default();
    let (name, digest) = image.split_once('@').unwrap_or((image, ""));
    let tag = name.rsplit('/').next().and_then(|last| last.split_once(':')).map(|(_, tag)| tag);
    let is_latest = tag.map_or(digest.is_empty(), |tag| tag == "latest");
    json!(if is_latest { "Always" } else { "IfNotPresent" })
}

/// The server copies `serviceAccountName` and the deprecated `serviceAccount` to each other, and `serviceAccountName`
/// wins.
fn service_account(spec: &Field) -> Vec<Replacement> {
    let (name, alias) = (spec.key("serviceAccountName"), spec.key("serviceAccount"));
    if !is_blank(name.desired) || name.after == alias.after || is_blank(name.live) {
        Vec::new()
    } else if is_blank(alias.desired) {
        vec![name.set(Json::Null), alias.set(Json::Null)]
    } else {
        vec![name.set(alias.desired.clone())]
    }
}

/// Removes `rollingUpdate` from a strategy whose type is no longer `RollingUpdate`.
fn strategy(strategy: &Field) -> Option<Replacement> {
    let (sort, parameters) = (&strategy.desired["type"], strategy.key("rollingUpdate"));
    let is_stale = !is_blank(sort) && sort != "RollingUpdate" && parameters.desired.is_null();
    (is_stale && !parameters.after.is_null()).then(|| parameters.set(Json::Null))
}

/// The server defaults a StatefulSet's partition only if its update strategy has no type.
fn partition(field: &Field) -> Option<Replacement> {
    let (parameters, default) = (field.key("rollingUpdate"), json!({"partition": 0}));
    match field.desired["type"].as_str().unwrap_or_default() {
        _ if !parameters.desired.is_null() => None,
        "RollingUpdate" => parameters.update_default(default, Json::Null),
        "" if field.after["type"] == "RollingUpdate" => parameters.update_default(Json::Null, default),
        _ => strategy(field),
    }
}

fn job(root: &Field) -> Vec<Replacement> {
    let (spec, labels, mut found) = (root.key("spec"), root.key("metadata").key("labels"), Vec::new());
    // `completions` defaults to 1 only for a Job that sets no `parallelism`.
    if !spec.desired["parallelism"].is_null() && spec.live["parallelism"] == 1 {
        found.extend(spec.key("completions").update_default(json!(1), Json::Null));
    }
    // The server gives a Job without labels the labels of its pod template.
    let of_pods = spec.live["template"]["metadata"]["labels"].as_object();
    let copied = Vec::from_iter(of_pods.into_iter().flatten());
    if !is_blank(labels.desired) && copied.iter().all(|(key, value)| labels.live[key] == **value) {
        found.extend(
            copied.into_iter().filter_map(|(key, value)| labels.key(key).update_default(value.clone(), Json::Null)),
        );
    }
    found
}

fn service(spec: &Field) -> Vec<Replacement> {
    let policy_for = |spec: &Json| match spec["clusterIP"] == "None" && is_blank(&spec["selector"]) {
        true => json!("RequireDualStack"),
        false => json!("SingleStack"),
    };
    let (policy, new, mut found) = (spec.key("ipFamilyPolicy"), policy_for(spec.after), Vec::new());
    // The server keeps the old policy if an update sets none.
    let is_dropped = is_blank(policy.after) && !is_blank(policy.live) && *policy.live != new;
    if spec.after["type"] != "ExternalName" {
        found.extend(if is_dropped {
            Some(policy.set(new))
        } else {
            policy.update_default(policy_for(spec.live), new)
        });
    }
    let allocates = spec.key("allocateLoadBalancerNodePorts");
    if allocates.desired == false && allocates.live != false {
        let ports = spec.key("ports");
        for (index, port) in each(ports.after).enumerate().filter(|(_, port)| !port["nodePort"].is_null()) {
            let is_named = each(ports.desired).any(|desired| desired["nodePort"] == port["nodePort"]);
            found.extend((!is_named).then(|| (format!("{}/{index}/nodePort", ports.pointer), Json::Null)));
        }
    }
    found
}

fn policy_types(spec: &Json) -> Json {
    if is_blank(&spec["egress"]) { json!(["Ingress"]) } else { json!(["Ingress", "Egress"]) }
}

fn with_value(json: &Json, pointer: &str, value: Json) -> Option<Json> {
    let (mut json, (parent, key)) = (json.clone(), pointer.rsplit_once('/')?);
    let (map, key) = (json.pointer_mut(parent)?.as_object_mut()?, key.replace("~1", "/").replace("~0", "~"));
    if value.is_null() {
        map.shift_remove(&key)
    } else {
        map.insert(key, value)
    };
    Some(json)
}

/// Whether a `patch` resource of egs manages the field at `pointer`.
fn is_patched(live: &Json, after: &Json, pointer: &str) -> bool {
    let (mut owners, mut value) = (Owners::of(live), after);
    for step in pointer.split('/').skip(1).map(|step| step.replace("~1", "/").replace("~0", "~")) {
        (owners, value) = match step.parse::<usize>() {
            Ok(index) if value.is_array() => (owners.item(&value[index]), &value[index]),
            _ => (owners.key(&step), &value[&step]),
        };
    }
    owners.managers().any(|manager| manager.name.starts_with(PATCH_MANAGER_PREFIX))
}

#[cfg(test)]
mod tests;
