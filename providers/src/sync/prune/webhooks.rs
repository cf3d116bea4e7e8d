//! Finds admission webhook configurations during a removal. A configuration that outlives its pods makes the API server
//! reject requests.

use egs_engine::Diagnostic;
use egs_state::Object;
use serde_json::Value as Json;

use crate::cluster::{Api, ErrorKind, Query};
use crate::object::{self, each};

const KINDS: [&str; 2] = ["MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"];

pub(super) fn is_configuration(object: &Object) -> bool {
    KINDS.contains(&&*object.kind)
}

/// Returns the configurations that have a webhook with this name.
pub(super) async fn having(api: &Api, configurations: &[Object], name: &str) -> Result<Vec<Object>, Diagnostic> {
    let mut found = Vec::new();
    for object in configurations {
        let live = api.get(object).await.map_err(|error| error.on("read", object))?.unwrap_or_default();
        found.extend(each(&live["webhooks"]).any(|webhook| webhook["name"] == name).then(|| object.clone()));
    }
    Ok(found)
}

/// Returns the webhook configurations that call only these Services. Many operators register their own configuration,
/// and never delete it.
pub(super) async fn served_by(api: &Api, services: &[&Object]) -> Result<Vec<Json>, Diagnostic> {
    let is_served = |webhook: &Json| {
        let service = &webhook["clientConfig"]["service"];
        services
            .iter()
            .any(|it| service["name"] == *it.name && service["namespace"].as_str() == it.namespace.as_deref())
    };
    let mut found = Vec::new();
    for kind in KINDS.into_iter().filter(|_| !services.is_empty()) {
        let all = Query {
            api_version: "admissionregistration.k8s.io/v1".into(),
            name: None,
            ..Query::from(&object::core(kind, None, ""))
        };
        match api.list(&all).await {
            // A user who may not list webhook configurations cannot have let an operator create one.
            Err(error) if error.kind() == ErrorKind::Forbidden => {}
            listing => {
                found.extend(listing.map_err(|error| error.on("list", kind))?.into_iter().flat_map(|it| it.items))
            }
        }
    }
    found.retain(|live| live["webhooks"][0].is_object() && each(&live["webhooks"]).all(is_served));
    Ok(found)
}
