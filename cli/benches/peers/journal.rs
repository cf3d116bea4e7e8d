//! Measures the cost of writing the state for each apply step, in a small stack and in one ten times as large.

use std::time::Duration;

use serde_json::{Map, Value, json};

use crate::bucket::{self, Bucket};
use crate::relay::Relay;
use crate::results::{Backend, Results, Sample, Tool, Work};
use crate::workspace::{KUBECONFIG, Workspace};
use crate::{Bench, Result};

pub const SIZES: [usize; 2] = [200, 2000];
/// The size of an unmeasured first apply. Cold servers would make the larger stack look better, above all SeaweedFS,
/// which delays its first write for many seconds.
const WARM_UP: usize = 300;
/// A second context for the hub, through its own relay, so that only the state's traffic is counted.
const STATE_CLUSTER: &str = "state";

pub fn measure(bench: &Bench, results: &mut Results) -> Result {
    for backend in Backend::ALL {
        let mut workspace = Workspace::new(bench)?;
        workspace
            .write("egs.yaml", &json!({"version": 1, "name": "empty", "clusters": {"hub": {"context": "hub"}}}))?;
        workspace.start()?;
        let bucket = (backend == Backend::S3).then(|| Bucket::start(&workspace)).transpose()?;
        let relay = match &bucket {
            Some(bucket) => Relay::to(&bucket.endpoint, Duration::ZERO)?,
            None => add_state_context(&workspace)?,
        };
        workspace.write("egs.yaml", &config(backend, &relay, WARM_UP))?;
        workspace.time(workspace.egs("apply --auto-approve").envs(bucket::LOGIN))?;
        for size in SIZES {
            workspace.write("egs.yaml", &config(backend, &relay, size))?;
            let before = relay.sent_bytes();
            let (sample, shown) = workspace.measure(workspace.egs("apply --auto-approve").envs(bucket::LOGIN))?;
            // egs also creates the namespace.
            if !shown.contains(&format!("{} created", size + 1)) {
                return Err(format!("egs did not create {size} manifests").into());
            }
            if backend == Backend::Local && sample.disk_bytes == 0.0 {
                return Err("the temporary folder counts no written bytes; set TMPDIR to one on a disk".into());
            }
            let sample = Sample { sent_bytes: relay.sent_bytes() - before, ..sample };
            results.add(Work::Manifests(backend, size), Tool::Egs, sample);
        }
    }
    Ok(())
}

fn add_state_context(workspace: &Workspace) -> Result<Relay> {
    let mut kubeconfig = workspace.read(KUBECONFIG)?;
    let (mut cluster, mut context) = (kubeconfig["clusters"][0].clone(), kubeconfig["contexts"][0].clone());
    let relay = Relay::to(cluster["cluster"]["server"].as_str().unwrap_or_default(), Duration::ZERO)?;
    (cluster["name"], cluster["cluster"]["server"]) = (STATE_CLUSTER.into(), relay.url.clone().into());
    (context["name"], context["context"]["cluster"]) = (STATE_CLUSTER.into(), STATE_CLUSTER.into());
    for (list, entry) in [("clusters", cluster), ("contexts", context)] {
        kubeconfig[list].as_array_mut().ok_or("the kubeconfig is damaged")?.push(entry);
    }
    workspace.write(KUBECONFIG, &kubeconfig).map(|()| relay)
}

fn config(backend: Backend, relay: &Relay, size: usize) -> Value {
    let (name, mut clusters) = (format!("stack-{size}"), json!({"hub": {"context": "hub"}}));
    let mut state = json!({"backend": backend.name()});
    match backend {
        Backend::Local => {}
        Backend::Kubernetes => {
            (clusters[STATE_CLUSTER], state["cluster"]) = (json!({"context": STATE_CLUSTER}), STATE_CLUSTER.into());
        }
        Backend::S3 => {
            (state["url"], state["region"]) = ("s3://states/bench".into(), "us-east-1".into());
            state["endpoint"] = relay.url.clone().into();
        }
    }
    let manifest = |number: usize| {
        let key = format!("settings-{number:04}");
        let object = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": key}, "data": {"key": key}});
        (key, json!({"type": "manifest", "cluster": "hub", "namespace": name, "objects": [object]}))
    };
    let resources = Map::from_iter((0..size).map(manifest));
    json!({"version": 1, "name": name, "state": state, "clusters": clusters, "resources": resources})
}
