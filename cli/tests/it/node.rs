//! Tests that run real containers on a single-node cluster. They need root and system packages, so they run only with
//! `--ignored`.

/// Generates two tests from each function that takes an [`App`]: one with a chart, and one with a manifest.
macro_rules! as_chart_and_manifest {
    ($($name:ident),* $(,)?) => {$(
        mod $name {
            use crate::node::{App, Type};

            #[test]
            #[ignore = "needs root and containerd; .ci/run installs it, and runs it"]
            fn chart() {
                super::$name(App::new(Type::Chart));
            }

            #[test]
            #[ignore = "needs root and containerd; .ci/run installs it, and runs it"]
            fn manifest() {
                super::$name(App::new(Type::Manifest));
            }
        }
    )*};
}

mod harness;
mod hooks;
mod readiness;
mod rotation;
mod webhook;

use serde_json::{Value, json};

use crate::support::{Outcome, Project, block_on};
use harness::IMAGE;

/// The end of a script that keeps its container running. The trap is needed because PID 1 ignores signals that it does
/// not handle.
const STAY_UP: &str = "trap exit TERM; sleep 3600 & wait";

/// The egs resource type that installs the objects.
#[derive(Clone, Copy)]
enum Type {
    Chart,
    Manifest,
}

/// A stack with one resource, `app`, in its own namespace on the node.
struct App {
    project: Project,
    resource_type: Type,
}

impl App {
    fn new(resource_type: Type) -> App {
        App { project: Project::on(harness::kubeconfig()), resource_type }
    }

    /// Writes the chart's templates, or the manifest's file.
    fn objects(&self, documents: &[&str]) {
        match self.resource_type {
            Type::Chart => crate::truth::chart(&self.project, documents),
            Type::Manifest => self.project.write("objects.yaml", &documents.join("\n---\n")),
        }
    }

    /// Writes the config. `top` is inserted before `resources`, and `keys` are added to the resource.
    fn config(&self, top: &str, keys: &str) {
        let source = match self.resource_type {
            Type::Chart => "type: chart, chart: ./chart",
            Type::Manifest => "type: manifest, file: objects.yaml",
        };
        let head = "version: 1\nname: $NAME\nclusters: {hub: {context: hub}}";
        let resources = format!("resources: {{app: {{{source}, namespace: $NAME, {keys}}}}}");
        self.project.write("egs.yaml", &format!("{head}\n{top}\n{resources}\n"));
    }

    /// Applies, and asserts that the apply fails and that the next plan still has the change.
    #[track_caller]
    fn fail(&self) -> Outcome {
        let outcome = crate::survival::run_failing(&self.project, "apply");
        let plan = self.project.plan();
        assert!(["create", "update"].contains(&plan.change("app")["action"].as_str().unwrap()), "{:#}", plan.json);
        outcome
    }

    /// Returns an object's name as egs prints it, such as `Job test1x/migrate`.
    fn display_name(&self, kind: &str, name: &str) -> String {
        format!("{kind} {}/{name}", self.project.name())
    }

    /// Returns the workload's only pod, ignoring terminating ones.
    #[track_caller]
    fn pod(&self, workload: &str) -> Value {
        let mut pods = self.project.cluster("hub").list("v1", "Pod", Some(self.project.name()));
        pods.retain(|pod| pod["metadata"]["labels"]["app"] == workload);
        pods.retain(|pod| pod["metadata"]["deletionTimestamp"].is_null());
        assert_eq!(pods.len(), 1, "{workload} should have one pod: {pods:#?}");
        pods.remove(0)
    }

    /// Returns the log of the workload's container.
    #[track_caller]
    fn log(&self, workload: &str) -> String {
        let (namespace, pod) = (self.project.name(), self.pod(workload));
        let path = format!("/api/v1/namespaces/{namespace}/pods/{}/log", pod["metadata"]["name"].as_str().unwrap());
        let request = http::Request::get(path).body(Vec::new()).unwrap();
        block_on(self.project.cluster("hub").client().request_text(request)).unwrap()
    }
}

/// A workload whose one container runs a shell script.
struct Workload(Value);

impl Workload {
    fn new(kind: &str, name: &str, script: &str) -> Workload {
        let container = json!({"name": "main", "image": IMAGE, "command": ["sh", "-c", script]});
        let template = json!({"metadata": {"labels": {"app": name}}, "spec": {"containers": [container]}});
        let workload = Workload(
            json!({"apiVersion": "", "kind": kind, "metadata": {"name": name}, "spec": {"template": template}}),
        );
        if kind == "Job" {
            let job = workload.set("", "apiVersion", json!("batch/v1"));
            job.spec("backoffLimit", json!(0)).pod("restartPolicy", json!("Never"))
        } else {
            workload.set("", "apiVersion", json!("apps/v1")).spec("selector", json!({"matchLabels": {"app": name}}))
        }
    }

    fn annotations(self, annotations: Value) -> Workload {
        self.set("/metadata", "annotations", annotations)
    }

    fn spec(self, key: &str, value: Value) -> Workload {
        self.set("/spec", key, value)
    }

    fn pod(self, key: &str, value: Value) -> Workload {
        self.set("/spec/template/spec", key, value)
    }

    fn container(self, key: &str, value: Value) -> Workload {
        self.set("/spec/template/spec/containers/0", key, value)
    }

    fn set(mut self, pointer: &str, key: &str, value: Value) -> Workload {
        self.0.pointer_mut(pointer).unwrap()[key] = value;
        self
    }

    fn yaml(&self) -> String {
        serde_yaml::to_string(&self.0).unwrap()
    }
}
