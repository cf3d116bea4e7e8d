//! Tells whether terminating CRDs and namespaces still depend on anything that a later removal could take away.

use egs_engine::Diagnostic;
use egs_state::Object;

use super::delete::is_kubernetes_own;
use super::recheck::instances;
use crate::cluster::{Api, get_metadata_with_terminating};
use crate::object::{self, Metadata};

/// Whether Kubernetes can finish deleting these CRDs or namespaces by itself. A finalizer needs its operator, a custom
/// resource may need a conversion webhook, and a pod needs network and storage plugins. What cannot be listed may be
/// any of these.
pub(super) async fn needs_only_kubernetes(api: &Api, objects: &[Object]) -> Result<bool, Diagnostic> {
    let live_objects = objects.iter().zip(get_metadata_with_terminating(api, objects).await?);
    let left = Vec::from_iter(live_objects.filter_map(|(object, live)| Some((object, Metadata::of(&live?)))));
    if left.iter().flat_map(|(_, live)| &live.finalizers).any(|name| !is_kubernetes_own(name)) {
        return Ok(false);
    }
    let is_plain = |live: &Metadata| {
        live.finalizers.is_empty() && object::is_built_in(&live.object.api_version) && live.object.kind != "Pod"
    };
    for (namespace, _) in left.iter().filter(|(object, _)| object::is_namespace(object)) {
        let scan = api.scan(Some(&namespace.name)).await.map_err(|error| error.on("list what is in", namespace))?;
        if !scan.unlisted.is_empty() || !scan.objects.iter().all(is_plain) {
            return Ok(false);
        }
    }
    let custom_resources = instances(api, left.iter().map(|(object, _)| *object)).await?;
    Ok(custom_resources.iter().all(|(_, found)| found.as_ref().is_some_and(Vec::is_empty)))
}
