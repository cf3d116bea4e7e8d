//! Builds the YAML tree of an `egs.yaml` from an [`Installer`], the parsed form of an `egs-installer-config.yaml`. That
//! file is the config of Avesha's Bash installer ("the scripts") for EGS, its GPU platform.

mod builder;
mod extras;
mod platform;
mod prerequisites;
mod resources;

use egs_engine::Value;
use egs_engine::yaml::Node;

use super::diagnostics::Diagnostics;
use super::model::Installer;
use builder::{Expression, MapBuilder};
use platform::Platform;
use resources::Resources;

pub(super) fn config(installer: &Installer, diagnostics: &Diagnostics) -> Node {
    let mut resources = Resources::new(&installer.span, &installer.clusters, diagnostics);
    let prerequisites = prerequisites::add(installer, &mut resources);
    Platform { installer, prerequisites: &prerequisites, resources: &mut resources }.add();
    extras::add(installer, &mut resources);
    MapBuilder::new(&installer.span)
        .set("version", Value::from(serde_json::json!(1)))
        .set("name", &installer.name)
        .set("state", installer.state.clone())
        .set("mirror", installer.extras.mirror.as_ref())
        .set("clusters", clusters(installer, &resources))
        .set("resources", resources.tree)
        .set("outputs", outputs(installer))
        .into_node()
}

fn clusters(installer: &Installer, resources: &Resources) -> MapBuilder {
    let mut tree = MapBuilder::new(&installer.span);
    for id in installer.clusters.ids().filter(|id| resources.used_clusters.contains(id) && !installer.is_gone(*id)) {
        let access = installer.clusters.access(id);
        let span = access.context.as_ref().map_or(&installer.span, |context| &context.span);
        let cluster =
            MapBuilder::new(span).set("context", access.context.as_ref()).set("kubeconfig", access.kubeconfig.as_ref());
        tree.insert(&installer.clusters.name(id), cluster);
    }
    for name in &installer.gone {
        tree.insert(&name.value, MapBuilder::new(&name.span).set("gone", true));
    }
    tree
}

/// Returns the outputs that match what the Bash installer prints at the end: the UI's URL and the project tokens.
/// Skipped resources are left out, since they may not exist.
fn outputs(installer: &Installer) -> MapBuilder {
    let ui = installer.ui.as_ref().filter(|ui| !ui.step.skip && !installer.is_gone(ui.step.cluster));
    let mut outputs = MapBuilder::new(&installer.span).set("ui", ui.map(|_| Expression::output("ui", ".url")));
    for project in
        installer.projects.iter().filter(|project| !project.skip && !installer.is_gone(installer.hub.cluster))
    {
        let name = &project.name.value;
        outputs.insert(&format!("{name}_token"), Expression::output(&format!("project[{name}]"), ".token"));
    }
    outputs
}
