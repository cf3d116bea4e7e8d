//! Imitates `helm uninstall --no-hooks`, using the release record (Helm's Secret), for the simulated KubeSlice
//! operator.

use std::collections::HashMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::read::GzDecoder;
use kube::api::{DeleteParams, DynamicObject};
use kube::core::GroupVersion;
use kube::discovery::{ApiGroup, Scope};
use kube::{Api, Client};
use serde::Deserialize;
use serde_json::Value;

use super::client::{SECRET, found};
use super::object::{self, text};

#[derive(Debug, thiserror::Error)]
pub(super) enum UninstallError {
    #[error("the release has no record that can be read")]
    NoRecord,
    #[error(transparent)]
    Api(#[from] kube::Error),
}

pub(super) async fn uninstall(client: &Client, namespace: &str, release: &str) -> Result<(), UninstallError> {
    let (secrets, selector) = (SECRET.within(client, namespace), format!("owner=helm,name={release}"));
    let revision = |record: &Value| text(&record["metadata"]["labels"]["version"]).parse::<u64>().ok();
    let latest = secrets.list(&selector).await?.into_iter().max_by_key(revision);
    let objects = latest.as_ref().and_then(manifest).ok_or(UninstallError::NoRecord)?;

    let mut groups: HashMap<&str, Option<ApiGroup>> = HashMap::new();
    for object in objects.iter().rev().filter(|object| !is_kept(object)) {
        let api_version = text(&object["apiVersion"]);
        let Ok(version) = api_version.parse::<GroupVersion>() else { continue };
        if !groups.contains_key(api_version) {
            groups.insert(api_version, found(kube::discovery::pinned_group(client, &version).await)?);
        }
        let group = groups.get(api_version).and_then(Option::as_ref);
        let Some((resource, capabilities)) = group.and_then(|it| it.recommended_kind(text(&object["kind"]))) else {
            continue;
        };
        let api: Api<DynamicObject> = match (capabilities.scope, object::namespace(object)) {
            (Scope::Cluster, _) => Api::all_with(client.clone(), &resource),
            (Scope::Namespaced, "") => Api::namespaced_with(client.clone(), namespace, &resource),
            (Scope::Namespaced, own) => Api::namespaced_with(client.clone(), own, &resource),
        };
        found(api.delete(object::name(object), &DeleteParams::background()).await)?;
    }
    Ok(secrets.delete_all(&selector).await?)
}

/// Returns the objects in a release record. The record is gzipped JSON, encoded in base64 once by Helm and once by the
/// Secret.
fn manifest(record: &Value) -> Option<Vec<Value>> {
    let encoded = BASE64_STANDARD.decode(text(&record["data"]["release"])).ok()?;
    let json = std::io::read_to_string(GzDecoder::new(&*BASE64_STANDARD.decode(encoded).ok()?)).ok()?;
    let release: Value = serde_json::from_str(&json).ok()?;
    let documents = serde_yaml::Deserializer::from_str(text(&release["manifest"]));
    let objects = documents.map(Value::deserialize).collect::<Result<Vec<_>, _>>().ok()?;
    Some(objects.into_iter().filter(Value::is_object).collect())
}

fn is_kept(object: &Value) -> bool {
    text(&object["metadata"]["annotations"]["helm.sh/resource-policy"]).trim().eq_ignore_ascii_case("keep")
}
