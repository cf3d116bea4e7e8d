//! Measures the first apply of one large manifest, with egs and with kubectl.

use std::fs;

use serde_json::json;

use crate::results::{Results, Tool, Work};
use crate::workspace::Workspace;
use crate::{Bench, Result, meter};

const OBJECTS: usize = 5000;
const NAMESPACE: &str = "large";
const LABEL: &str = "measured";

pub fn measure(bench: &Bench, results: &mut Results) -> Result {
    for tool in [Tool::Egs, Tool::KubectlApply] {
        let workspace = prepare(bench)?;
        let kubectl = |arguments| workspace.command("kubectl", &format!("--context hub -n {NAMESPACE} {arguments}"));
        meter::run(&mut kubectl(format!("create namespace {NAMESPACE}")))?;
        let sample = workspace.time(&mut match tool {
            Tool::Egs => workspace.egs("apply --auto-approve"),
            _ => kubectl("apply --server-side --filename objects.yaml".to_owned()),
        })?;
        let (_, names) = meter::run(&mut kubectl(format!("get configmaps --selector {LABEL} --output name")))?;
        if names.lines().count() != OBJECTS {
            return Err(format!("{tool} created {} of {OBJECTS} objects", names.lines().count()).into());
        }
        results.add(Work::LargeManifest, tool, sample);
    }
    Ok(())
}

fn prepare(bench: &Bench) -> Result<Workspace<'_>> {
    let mut workspace = Workspace::new(bench)?;
    let document = |number| {
        let metadata = json!({"name": format!("settings-{number:04}"), "labels": {LABEL: "true"}});
        serde_yaml::to_string(
            &json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"key": "value"}}),
        )
    };
    let documents = (0..OBJECTS).map(document).collect::<std::result::Result<Vec<_>, _>>()?;
    fs::write(workspace.path("objects.yaml"), documents.join("---\n"))?;
    let resources = json!({"objects": {"type": "manifest", "namespace": NAMESPACE, "file": "objects.yaml"}});
    let clusters = json!({"hub": {"context": "hub"}});
    workspace
        .write("egs.yaml", &json!({"version": 1, "name": "large", "clusters": clusters, "resources": resources}))?;
    workspace.start().map(|()| workspace)
}
