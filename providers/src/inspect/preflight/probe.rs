//! The preflight checks that create test objects: a namespace, a PVC and a Service of each type. The objects are
//! deleted afterwards.

use egs_engine::Diagnostic;
use egs_state::Object;
use futures::future::join_all;
use serde_json::{Value as Json, json};

use super::{Check, Probe};
use crate::cluster::{Api, Waiter};
use crate::inspect::{list, name};
use crate::object;

/// The name of each Service check, and the Service type that it creates.
const SERVICES: [(&str, &str); 3] =
    [("probe-cluster-ip", "ClusterIP"), ("probe-node-port", "NodePort"), ("probe-load-balancer", "LoadBalancer")];

pub(super) async fn run(api: &Api, probe: &Probe, class: Option<&str>) -> Vec<Check> {
    let random_name = || format!("egs-probe-{:08x}", fastrand::u32(..));
    let name = &probe.namespace.clone().unwrap_or_else(random_name);
    let namespace = &object::core("Namespace", None, name);
    if let Err(error) = create(api, namespace, json!({})).await {
        return vec![Check::of_error("probe-namespace", &error)];
    }
    let waiter = &Waiter::silent(probe.timeout);
    let services = join_all(SERVICES.map(|(check, service_type)| service(api, name, check, service_type, waiter)));
    let (volume, services) = tokio::join!(volume(api, name, class, waiter), services);
    let removal = async {
        api.delete(namespace).await.map_err(|error| error.on("delete", namespace))?;
        api.wait_until_gone(namespace, &waiter.restarted()).await
    };
    let removed = match removal.await {
        Ok(()) => Check::pass("probe-namespace", format!("{name} was created and removed")),
        Err(error) => Check::fail(
            "probe-namespace",
            error.to_string(),
            format!("find out what blocks the deletion of {name}, and delete it"),
        ),
    };
    let volume = volume.unwrap_or_else(|error| Check::of_error("probe-volume", &error));
    [removed, volume].into_iter().chain(services).collect()
}

/// Creates a test object. Fails if the object exists, since egs must not use or delete what it did not create.
async fn create(api: &Api, object: &Object, spec: Json) -> Result<(), Diagnostic> {
    let metadata = json!({"name": object.name, "labels": {"egs/probe": "true"}});
    let body = json!({"apiVersion": "v1", "kind": object.kind, "metadata": metadata, "spec": spec});
    let taken = || Diagnostic::error(format!("{object} exists already")).help("give --test-namespace another name");
    api.create(object, &body).await.map_err(|error| error.on("create", object))?.then_some(()).ok_or_else(taken)
}

async fn volume(api: &Api, namespace: &str, class: Option<&str>, waiter: &Waiter<'_>) -> Result<Check, Diagnostic> {
    let claim = &object::core("PersistentVolumeClaim", Some(namespace), "probe");
    let spec = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}, "storageClassName": class});
    create(api, claim, spec).await?;
    let live = api.get(claim).await?.unwrap_or_default();
    let classes = list(api, "storage.k8s.io/v1", "StorageClass", None).await.unwrap_or_default();
    let class = classes.iter().find(|it| live["spec"]["storageClassName"] == name(it));
    if let Some(class) = class.filter(|it| it["volumeBindingMode"] == "WaitForFirstConsumer") {
        return Ok(Check::pass(
            "probe-volume",
            format!("a claim was accepted; {} makes a volume only for a pod", name(class)),
        ));
    }
    let is_bound =
        |live: Option<&Json>| live.filter(|it| it["status"]["phase"] == "Bound").map(drop).ok_or("is not bound".into());
    api.wait_for(claim, waiter, is_bound)
        .await
        .map_err(|error| error.help("check the storage class and its provisioner"))?;
    Ok(Check::pass("probe-volume", "a claim of 1Gi was bound"))
}

async fn service(api: &Api, namespace: &str, check: &'static str, service_type: &str, waiter: &Waiter<'_>) -> Check {
    let service = &object::core("Service", Some(namespace), check);
    if let Err(error) = create(api, service, json!({"type": service_type, "ports": [{"port": 80}]})).await {
        return Check::of_error(check, &error);
    }
    let has_address = |live: Option<&Json>| {
        let is_there =
            |it: &&Json| service_type != "LoadBalancer" || it["status"]["loadBalancer"]["ingress"][0].is_object();
        live.filter(is_there).map(drop).ok_or("has no address".into())
    };
    match api.wait_for(service, waiter, has_address).await {
        Ok(()) => Check::pass(check, format!("a {service_type} Service got its address")),
        Err(error) => Check::warn(check, error.to_string(), "install a load balancer, or use NodePort Services"),
    }
}
