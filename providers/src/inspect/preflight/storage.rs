//! The preflight check for storage: whether the PVCs that the plan creates have a storage class.

use std::collections::BTreeMap;

use egs_engine::Diagnostic;
use serde_json::Value as Json;

use super::{Check, Requirements};
use crate::cluster::Api;
use crate::inspect::{list, name};
use crate::object::{Desired, PLACEHOLDER, each};
use crate::os::words::join_limited;

/// Returns the spec of a PVC, or the specs of a StatefulSet's `volumeClaimTemplates`.
pub(super) fn claims(desired: &Desired) -> Vec<&Json> {
    match &*desired.object.kind {
        "PersistentVolumeClaim" => vec![&desired.body["spec"]],
        "StatefulSet" => each(&desired.body["spec"]["volumeClaimTemplates"]).map(|it| &it["spec"]).collect(),
        _ => Vec::new(),
    }
}

pub(super) async fn check(
    api: &Api,
    requirements: &Requirements<'_>,
    asked: Option<&str>,
) -> Result<Vec<Check>, Diagnostic> {
    let mut classes = list(api, "storage.k8s.io/v1", "StorageClass", None).await?;
    classes.extend(requirements.objects.iter().filter(|it| it.object.kind == "StorageClass").map(|it| it.body.clone()));
    let is_default =
        |it: &&Json| it["metadata"]["annotations"]["storageclass.kubernetes.io/is-default-class"] == "true";
    let (default, names) = (classes.iter().find(is_default).map(name), Vec::from_iter(classes.iter().map(name)));
    let mut wanted: BTreeMap<Option<&str>, Vec<String>> =
        asked.map(|it| (Some(it), vec!["--storage-class".into()])).into_iter().collect();
    for desired in requirements.objects.iter().filter(|it| requirements.created.contains(&it.object)) {
        // A PVC with an empty class or a `volumeName` binds to an existing volume, and needs no provisioner.
        let provisioned =
            claims(desired).into_iter().filter(|it| it["storageClassName"] != "" && it["volumeName"].is_null());
        provisioned
            .for_each(|it| wanted.entry(it["storageClassName"].as_str()).or_default().push(desired.object.to_string()));
    }
    // A class needs no StorageClass object if its volumes are provisioned statically.
    let mut volumes = list(api, "v1", "PersistentVolume", None).await.unwrap_or_default();
    volumes.retain(|it| it["status"]["phase"] == "Available");
    volumes.extend(
        requirements.objects.iter().filter(|it| it.object.kind == "PersistentVolume").map(|it| it.body.clone()),
    );
    wanted.retain(|class, _| volumes.iter().all(|it| it["spec"]["storageClassName"].as_str() != *class));
    let make_one = "mark one with the annotation storageclass.kubernetes.io/is-default-class=true";
    let failure = |(class, users): (Option<&str>, Vec<String>)| match class {
        None if default.is_none() => Some(Check::fail(
            "storage",
            format!("there is no default storage class for {}", join_limited(users, 4)),
            make_one,
        )),
        Some(class) if !names.contains(&class) && !class.contains(PLACEHOLDER) => {
            let detail = format!("there is no storage class {class} for {}", join_limited(users, 4));
            Some(Check::fail(
                "storage",
                detail,
                format!("create it, or name another; {}", egs_engine::suggestion(class, names.clone())),
            ))
        }
        _ => None,
    };
    let failures = Vec::from_iter(wanted.into_iter().filter_map(failure));
    Ok(match default {
        _ if !failures.is_empty() => failures,
        Some(default) => vec![Check::pass("storage", format!("the default storage class is {default}"))],
        None if requirements.views.is_some() || asked.is_some() => {
            vec![Check::pass("storage", "nothing needs a default storage class")]
        }
        None => vec![Check::warn("storage", "there is no default storage class, which PostgreSQL needs", make_one)],
    })
}
