//! Emits the `egs.yaml` resources for an installer config's `license_file`, `custom_pricing_file` and
//! `namespaces_file`.

use super::builder::MapBuilder;
use super::resources::Resources;
use crate::avesha::installer::model::{Extras, Installer, Text};

/// Adds the resources. Call this last, because the namespaces are created on every cluster that the other resources
/// use.
pub(super) fn add(installer: &Installer, resources: &mut Resources) {
    let (Extras { license_file, pricing_file, namespaces_file, .. }, hub) = (&installer.extras, &installer.hub);
    let inputs = |file: &Text| MapBuilder::new(&file.span).set("file", file);
    if let Some(file) = license_file {
        let resource = resources.begin("license", hub.cluster, false, &file.span);
        resources.add("license", resource.set("with", inputs(file).set("namespace", &hub.namespace)));
    }
    if let Some(file) = pricing_file {
        let needs = installer.controller.as_ref().map(|_| vec!["controller"]);
        let resource = resources.begin("pricing", hub.cluster, false, &file.span).set("needs", needs);
        resources.add("pricing", resource.set("with", inputs(file)));
    }
    if let Some(file) = namespaces_file {
        let clusters = Vec::from_iter(installer.clusters.ids().filter(|id| resources.used_clusters.contains(id)));
        for cluster in clusters {
            let resource = resources.begin("namespaces", cluster, false, &file.span).set("with", inputs(file));
            resources.add(&format!("namespaces[{}]", installer.clusters.name(cluster)), resource);
        }
    }
}
