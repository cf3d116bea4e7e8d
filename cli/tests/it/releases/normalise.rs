//! Removes what must differ between two clusters. A chart's random values and the names of volumes are
//! not removed, but given names of their own by the comparison.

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
    // Random values are looked for in the plain text.
    for value in secret.get_mut("data").and_then(Value::as_object_mut).into_iter().flat_map(|data| data.values_mut()) {
        let bytes = BASE64_STANDARD.decode(value.as_str().unwrap()).ok();
        if let Some(text) = bytes.and_then(|bytes| String::from_utf8(bytes).ok()) {
            *value = text.into();
        }
    }
}

/// The node is allocated, and so is the name of the volume with the ServiceAccount's token.
fn pod(pod: &mut Value) {
    mask(pod, "/spec/nodeName");
    let names = items(pod, "/spec/volumes").map(|volume| volume["name"].as_str().unwrap().to_owned());
    for name in Vec::from_iter(names.filter(|name| name.starts_with("kube-api-access-"))) {
        *pod = serde_json::from_str(&pod.to_string().replace(&name, "kube-api-access")).unwrap();
    }
}

/// Gives the Secret of a record, with its release unpacked.
pub fn record(mut secret: Value) -> Value {
    let mut release = record::unpack(&secret);
    remove(&mut secret, "/data", &["release"]);
    remove(&mut secret, "/metadata/labels", &["egs/stack", "egs/revision"]);
    // Helm drops the first of these times when it sets the second, depending on how it has read the record.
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
    // Helm 3 does not write this key, and ignores it.
    if release["apply_method"] == "ssa" {
        remove(&mut release, "", &["apply_method"]);
    }
    // Each program words the cause of a failure in its own way.
    if let Some((beginning, _)) = release["info"]["description"].as_str().unwrap().split_once(" failed: ") {
        release["info"]["description"] = format!("{beginning} failed").into();
    }
    json!({"secret": object(secret), "release": release})
}

/// Removes the counters that only go up, so that an object can be compared with its earlier self.
pub fn without_counters(mut object: Value) -> Value {
    remove(&mut object, "/metadata", &["generation"]);
    let counters = ["deployment.kubernetes.io/revision", "deprecated.daemonset.template.generation"];
    remove(&mut object, "/metadata/annotations", &counters);
    object
}

/// A value that is absent or empty stays so, and differs from one that is set.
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
