//! Removes the fields that necessarily differ between two clusters, so that their objects can be compared. A chart's
//! random values and volume names stay, and the comparison replaces them with placeholders.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::record;

pub fn object(mut object: Value) -> Value {
    // A Job's selector and labels hold its UID.
    if object["kind"] == "Job" {
        let uid = object["metadata"]["uid"].as_str().unwrap();
        object = serde_json::from_str(&object.to_string().replace(uid, "<uid>")).unwrap();
    }
    remove(&mut object, "", &["status"]);
    remove(&mut object, "/metadata", &["uid", "resourceVersion", "creationTimestamp", "managedFields"]);
    match object["kind"].as_str().unwrap() {
        "Service" => service(&mut object),
        "Secret" => secret(&mut object),
        "Pod" => pod(&mut object),
        _ => {}
    }
    object
}

fn service(service: &mut Value) {
    if service["spec"]["clusterIP"] != "None" {
        mask(service, "/spec/clusterIP");
        mask(service, "/spec/clusterIPs/0");
    }
    mask(service, "/spec/healthCheckNodePort");
    items(service, "/spec/ports").for_each(|port| mask(port, "/nodePort"));
}

fn secret(secret: &mut Value) {
    if secret["type"] == "kubernetes.io/service-account-token" {
        for pointer in ["/data/token", "/data/ca.crt", "/metadata/annotations/kubernetes.io~1service-account.uid"] {
            mask(secret, pointer);
        }
    }
    // Decode the data, because the comparison searches the plain text for random values.
    for value in secret.get_mut("data").and_then(Value::as_object_mut).into_iter().flat_map(|data| data.values_mut()) {
        let bytes = BASE64_STANDARD.decode(value.as_str().unwrap()).ok();
        if let Some(text) = bytes.and_then(|bytes| String::from_utf8(bytes).ok()) {
            *value = text.into();
        }
    }
}

/// Masks the assigned node, and the generated name of the ServiceAccount token volume.
fn pod(pod: &mut Value) {
    mask(pod, "/spec/nodeName");
    let names = items(pod, "/spec/volumes").map(|volume| volume["name"].as_str().unwrap().to_owned());
    for name in Vec::from_iter(names.filter(|name| name.starts_with("kube-api-access-"))) {
        *pod = serde_json::from_str(&pod.to_string().replace(&name, "kube-api-access")).unwrap();
    }
}

/// Normalises a Helm release record, and returns its Secret and its decoded release.
pub fn record(mut secret: Value) -> Value {
    let mut release = record::unpack(&secret);
    remove(&mut secret, "/data", &["release"]);
    remove(&mut secret, "/metadata/labels", &["egs/stack", "egs/revision"]);
    // Helm may drop `createdAt` when it sets `modifiedAt`, depending on how it read the record.
    remove(&mut secret, "/metadata/labels", &["createdAt", "modifiedAt"]);
    for time in ["first_deployed", "last_deployed"] {
        mask(&mut release, &format!("/info/{time}"));
    }
    for hook in items(&mut release, "/hooks") {
        mask(hook, "/last_run/started_at");
        mask(hook, "/last_run/completed_at");
    }
    // Helm 4 records when each of the chart's files was modified.
    for list in ["/chart/templates", "/chart/files"] {
        items(&mut release, list).for_each(|file| mask(file, "/modtime"));
    }
    mask(&mut release, "/chart/modtime");
    mask(&mut release, "/chart/schemamodtime");
    // Helm 3 neither writes nor reads this key.
    if release["apply_method"] == "ssa" {
        remove(&mut release, "", &["apply_method"]);
    }
    // egs and Helm word the cause of a failure differently.
    if let Some((beginning, _)) = release["info"]["description"].as_str().unwrap().split_once(" failed: ") {
        release["info"]["description"] = format!("{beginning} failed").into();
    }
    json!({"secret": object(secret), "release": release})
}

/// Removes the counters that only increase, so that an object can be compared with an earlier version of itself.
pub fn without_counters(mut object: Value) -> Value {
    remove(&mut object, "/metadata", &["generation"]);
    let counters = ["deployment.kubernetes.io/revision", "deprecated.daemonset.template.generation"];
    remove(&mut object, "/metadata/annotations", &counters);
    object
}

/// Replaces a value with `<set>`. An absent or empty value is left as it is, so that it still differs from a set one.
fn mask(value: &mut Value, pointer: &str) {
    if let Some(found) = value.pointer_mut(pointer).filter(|found| **found != "") {
        *found = "<set>".into();
    }
}

fn remove(value: &mut Value, pointer: &str, keys: &[&str]) {
    if let Some(Value::Object(entries)) = value.pointer_mut(pointer) {
        entries.retain(|key, _| !keys.contains(&key.as_str()));
    }
}

fn items<'a>(value: &'a mut Value, pointer: &str) -> impl Iterator<Item = &'a mut Value> + use<'a> {
    value.pointer_mut(pointer).and_then(Value::as_array_mut).into_iter().flatten()
}
