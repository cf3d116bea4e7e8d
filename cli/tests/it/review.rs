//! Tests of reviewing a change in a pull request: the plan as a comment and as an HTML page, and the CI jobs that plan
//! and apply.

mod action;
mod base;
mod blind_spots;
mod browser;
mod comment;
mod forge;
mod gitlab;
pub mod read_only;
mod runner;
mod uncompared;
mod version_bump;

use std::path::{Path, PathBuf};

use crate::support::Project;

pub fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap().join(path)
}

/// Commits the demo, and then, on a branch, changes the controller's image and removes the worker `west`.
fn change_the_demo(project: &Project) {
    project.branch_off();
    project.replace("egs.yaml", "  west: {context: west, labels: {role: worker}}\n", "");
    project.replace(
        "egs.yaml",
        "chart: ./charts/controller}",
        "chart: ./charts/controller, values: {kubeslice: {controller: {tag: 1.18.0}}}}",
    );
    project.commit();
}

/// A config with one ConfigMap, whose `size` is 1.
const SMALL: &str = "resources:
  conf:
    type: manifest
    cluster: hub
    namespace: $NAME
    objects: [{apiVersion: v1, kind: ConfigMap, metadata: {name: conf}, data: {size: '1'}}]";

fn size_on_the_cluster(project: &Project) -> String {
    let live = project.cluster("hub").get("v1", "ConfigMap", Some(project.name()), "conf").unwrap();
    live["data"]["size"].as_str().unwrap().to_owned()
}
