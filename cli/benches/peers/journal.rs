//! Measures the cost of writing the state for each apply step, in a small stack and in one ten times as large.

use std::time::Duration;

use serde_json::{Map, Value, json};

use crate::bucket::{self, Bucket};
use crate::line::Line;
use crate::results::{Backend, Results, Sample, Tool, Work};
use crate::site::{KUBECONFIG, Site};
use crate::{Bench, Result};

pub const SIZES: [usize; 2] = [200, 2000];
/// The size of an unmeasured first apply. Cold servers would make the larger stack look better, above all SeaweedFS,
/// which delays its first write for many seconds.
const WARM_UP: usize = 300;
/// A second context for the hub, through its own relay, so that only the state's traffic is counted.
const STATE_CLUSTER: &str = "state";

pub fn measure(bench: &Bench, results: &mut Results) -> Result {
    for backend in Backend::ALL {
        let mut site = Site::new(bench)?;
        site.write("egs.yaml", &json!({"version": 1, "name": "empty", "clusters": {"hub": {"context": "hub"}}}))?;
        site.start()?;
        let bucket = (backend == Backend::S3).then(|| Bucket::start(&site)).transpose()?;
        let line = match &bucket {
            Some(bucket) => Line::to(&bucket.endpoint, Duration::ZERO)?,
            None => add_state_context(&site)?,
        };
        site.write("egs.yaml", &config(backend, &line, WARM_UP))?;
        site.time(site.egs("apply --auto-approve").envs(bucket::LOGIN))?;
        for size in SIZES {
            site.write("egs.yaml", &config(backend, &line, size))?;
            let before = line.sent_bytes();
            let (sample, shown) = site.measure(site.egs("apply --auto-approve").envs(bucket::LOGIN))?;
            // egs also creates the namespace.
            if !shown.contains(&format!("{} created", size + 1)) {
                return Err(format!("egs did not create {size} manifests").into());
            }
            if backend == Backend::Local && sample.disk_bytes == 0.0 {
                return Err("the temporary folder counts no written bytes; set TMPDIR to one on a disk".into());
            }
            let sample = Sample { sent_bytes: line.sent_bytes() - before, ..sample };
            results.add(Work::Manifests(backend, size), Tool::Egs, sample);
        }
    }
    Ok(())
}

fn add_state_context(site: &Site) -> Result<Line> {
    let mut kubeconfig = site.read(KUBECONFIG)?;
    let (mut cluster, mut context) = (kubeconfig["clusters"][0].clone(), kubeconfig["contexts"][0].clone());
    let line = Line::to(cluster["cluster"]["server"].as_str().unwrap_or_default(), Duration::ZERO)?;
    (cluster["name"], cluster["cluster"]["server"]) = (STATE_CLUSTER.into(), line.url.clone().into());
    (context["name"], context["context"]["cluster"]) = (STATE_CLUSTER.into(), STATE_CLUSTER.into());
    for (list, entry) in [("clusters", cluster), ("contexts", context)] {
        kubeconfig[list].as_array_mut().ok_or("the kubeconfig is damaged")?.push(entry);
    }
    site.write(KUBECONFIG, &kubeconfig).map(|()| line)
}

fn config(backend: Backend, line: &Line, size: usize) -> Value {
    let (name, mut clusters) = (format!("stack-{size}"), json!({"hub": {"context": "hub"}}));
    let mut state = json!({"backend": backend.name()});
    match backend {
        Backend::Local => {}
        Backend::Kubernetes => {
            (clusters[STATE_CLUSTER], state["cluster"]) = (json!({"context": STATE_CLUSTER}), STATE_CLUSTER.into());
        }
        Backend::S3 => {
            (state["url"], state["region"]) = ("s3://states/bench".into(), "us-east-1".into());
            state["endpoint"] = line.url.clone().into();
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
