//! Writes the generated objects as an egs config, and installs them with egs, with Helm, or as kubectl would.

use serde_json::{Map, json};

use super::config::{Install, Object, Source};
use crate::support::{Cluster, HelmMajor, Outcome, Project};

/// The egs config of one install.
pub struct Stack<'a> {
    pub project: &'a Project,
    pub install: Install,
}

impl Stack<'_> {
    /// Writes a folder with a config that has one resource for each of `sources`.
    pub fn write(&self, objects: &[Object], sources: &[Source]) {
        let (install, mut resources) = (&self.install.name, Map::new());
        for source in sources.iter().filter(|source| objects.iter().any(|object| object.source == **source)) {
            let own = objects.iter().filter(|object| object.source == *source && object.is_present);
            let documents = own.map(|object| serde_yaml::to_string(&object.body(&self.install)).unwrap());
            let (name, file) = (source.name(), format!("{}/templates/objects.yaml", source.name()));
            self.project.write(&format!("{install}/{file}"), &Vec::from_iter(documents).join("---\n"));
            self.project.write(&format!("{install}/{name}/Chart.yaml"), "{apiVersion: v2, name: a, version: 1.0.0}");
            let mut resource = match source.is_chart() {
                true => json!({"type": "chart", "chart": format!("./{name}")}),
                false => json!({"type": "manifest", "file": file}),
            };
            (resource["namespace"], resource["wait"], resource["timeout"]) =
                (json!(install), json!(false), json!("90s"));
            resources.insert(name, resource);
        }
        let config =
            json!({"version": 1, "name": install, "clusters": {"hub": {"context": "hub"}}, "resources": resources});
        self.project.write(&format!("{install}/egs.yaml"), &serde_yaml::to_string(&config).unwrap());
    }

    /// Installs each source with its own tool, and then lets egs adopt the objects that kubectl and Helm created.
    pub fn install_and_adopt(&self, hub: &Cluster, objects: &[Object], helm_of_egs: HelmMajor) {
        self.write(objects, &[Source::Manifest, Source::Chart]);
        self.apply();
        self.write(objects, &Source::ALL);
        for object in objects.iter().filter(|object| object.source == Source::Kubectl) {
            hub.create("kubectl-create", &object.body(&self.install));
        }
        for (source, helm) in [(Source::Helm3, HelmMajor::Three), (Source::Helm4, HelmMajor::Four)] {
            if objects.iter().all(|object| object.source != source) {
                continue;
            }
            let (install, name) = (&self.install.name, source.name());
            self.project.use_helm(helm);
            hub.helm(&format!("install {name} {install}/{name} --namespace {install}")).run().assert_success();
        }
        self.project.use_helm(helm_of_egs);
        self.apply();
    }

    pub fn plan(&self) -> Outcome {
        self.egs("plan --format json")
    }

    pub fn apply(&self) {
        let outcome = self.egs("apply --auto-approve --allow-data-loss");
        assert!(outcome.code == Some(0), "the apply of {} fails:\n{}", self.install.name, outcome.stderr);
    }

    fn egs(&self, arguments: &str) -> Outcome {
        self.project.egs(&format!("{arguments} -f {}/egs.yaml", self.install.name)).run()
    }
}
