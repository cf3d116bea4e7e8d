//! Checks compatibility with a stack from an earlier egs, which had Helm write its releases. The fixture holds that
//! stack's state and objects.

use kube::api::{Api, DynamicObject, PostParams};
use kube::core::{ApiResource, GroupVersionKind};
use serde_json::{Value, json};

use crate::support::{Cluster, Project, block_on};
use crate::survival::uid;

const NAMESPACE: &str = "earlier";

/// Creates an object as Helm 3 does: by a plain POST, as the field manager `helm`.
fn create(hub: &Cluster, object: &DynamicObject) -> Value {
    let kind = ApiResource::from_gvk(&GroupVersionKind::try_from(object.types.as_ref().unwrap()).unwrap());
    let api: Api<DynamicObject> = match &object.metadata.namespace {
        Some(namespace) => Api::namespaced_with(hub.client(), namespace, &kind),
        None => Api::all_with(hub.client(), &kind),
    };
    let options = PostParams { field_manager: Some("helm".to_owned()), ..PostParams::default() };
    json!(block_on(api.create(&options, object)).unwrap())
}

#[test]
fn a_release_from_an_earlier_egs_has_an_empty_plan_and_can_be_upgraded() {
    let project = Project::on_shared_clusters();
    let hub = project.cluster("hub");
    project.copy_fixture("state/v1-release");
    let objects: Vec<DynamicObject> = serde_json::from_str(&project.read("objects.json")).unwrap();
    let created = Vec::from_iter(objects.iter().map(|object| create(&hub, object)));
    let record = created.iter().find(|object| object["type"] == "helm.sh/release.v1").unwrap();
    let mut state: Value = serde_json::from_str(&project.read("state.json")).unwrap();
    state["clusters"]["hub"]["id"] = uid(&hub.get("v1", "Namespace", None, "kube-system").unwrap()).clone();
    state["resources"]["app"]["details"]["seen"]["uid"] = uid(record).clone();
    project.write(".egs/earlier/state.json", &state.to_string());
    project.plan().assert_empty();

    project.write("values.yaml", "extra: false");
    assert_eq!(
        project.plan().objects("app"),
        ["delete ConfigMap extra", "update ConfigMap hook", "update Deployment web"]
    );
    project.apply();
    project.plan().assert_empty();
    let web = hub.get("apps/v1", "Deployment", Some(NAMESPACE), "web").unwrap();
    assert_eq!(web["spec"]["template"]["spec"]["containers"][0]["env"], Value::Null);
    assert!(hub.get("v1", "ConfigMap", Some(NAMESPACE), "extra").is_none());
    assert_eq!(hub.get("v1", "ConfigMap", Some(NAMESPACE), "hook").unwrap()["data"]["revision"], "2");
}
