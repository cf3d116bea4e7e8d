//! Edits for the randomised plan test that put data, or other owners' objects, at risk.
//!
//! Each scenario has its own egs resource, and takes three rounds: the resource is added to the config, changed, and
//! removed.

use serde_json::{Value, json};

use super::checks::Expected;
use super::snapshot::{self, Snapshot};
use crate::support::{Cluster, Project};

/// The scenarios share this namespace, which egs does not own.
const NAMESPACE: &str = "data";

/// The type of a scenario's resource.
#[derive(Clone, Copy, Debug)]
pub enum Source {
    Manifest,
    Chart,
}

#[derive(Clone, Copy, Debug)]
pub enum Scenario {
    /// A custom resource whose operator has created a PVC.
    Database(Ownership, Change),
    StatefulSet(Retention, Change),
    /// An unbound PersistentVolume.
    Volume(Change),
    /// An immutable Secret with `helm.sh/resource-policy: keep`.
    KeptSecret,
    /// A namespace that egs created implicitly for the resource, and that is no longer needed once the resource is
    /// removed.
    ImpliedNamespace(Content),
    /// A Namespace that is listed among the resource's objects, and is then removed from the list.
    ListedNamespace(Content),
    /// The config adds an object that already has another owner.
    TakeOver(Owner),
}

/// What happens to the scenario's object in the second round.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Change {
    /// An immutable field changes.
    Replace,
    Remove,
    ScaleDown,
}

/// How a Database owns its PVC.
#[derive(Clone, Copy, Debug)]
pub enum Ownership {
    Direct,
    /// The Database owns a ConfigMap, which owns a Secret, which owns the PVC.
    Indirect,
    /// The PVC has a second owner, which survives.
    Shared,
}

/// A StatefulSet's `persistentVolumeClaimRetentionPolicy`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Retention {
    DeleteWhenDeleted,
    DeleteWhenScaled,
    Retain,
}

/// The object that a third party creates in the scenario's namespace.
#[derive(Clone, Copy, Debug)]
pub enum Content {
    Unowned,
    OwnedByClusterRole,
    /// A PVC that one of the resource's objects owns, and that therefore does not prevent the namespace's deletion.
    OwnedByResource,
}

/// The existing owner of an object that the config tries to adopt.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Owner {
    ArgoCd,
    Flux,
    Controller,
}

/// All scenarios. Adjacent entries alternate between a manifest and a chart.
pub const SCENARIOS: &[Scenario] = &[
    Scenario::Database(Ownership::Direct, Change::Replace),
    Scenario::Database(Ownership::Direct, Change::Remove),
    Scenario::Database(Ownership::Indirect, Change::Remove),
    Scenario::Database(Ownership::Indirect, Change::Replace),
    Scenario::Database(Ownership::Shared, Change::Replace),
    Scenario::Database(Ownership::Shared, Change::Remove),
    Scenario::StatefulSet(Retention::DeleteWhenDeleted, Change::Remove),
    Scenario::StatefulSet(Retention::DeleteWhenDeleted, Change::Replace),
    Scenario::StatefulSet(Retention::DeleteWhenScaled, Change::ScaleDown),
    Scenario::StatefulSet(Retention::Retain, Change::Remove),
    Scenario::StatefulSet(Retention::Retain, Change::Replace),
    Scenario::StatefulSet(Retention::Retain, Change::ScaleDown),
    Scenario::Volume(Change::Remove),
    Scenario::Volume(Change::Replace),
    Scenario::KeptSecret,
    Scenario::ImpliedNamespace(Content::Unowned),
    Scenario::ImpliedNamespace(Content::OwnedByClusterRole),
    Scenario::ImpliedNamespace(Content::OwnedByResource),
    Scenario::ListedNamespace(Content::OwnedByClusterRole),
    Scenario::TakeOver(Owner::ArgoCd),
    Scenario::TakeOver(Owner::Flux),
    Scenario::TakeOver(Owner::Controller),
];

/// Creates the CRD and the namespace that the scenarios need.
pub fn prepare(project: &Project, hub: &Cluster) {
    hub.apply(serde_yaml::from_str(&project.read("databases.yaml")).unwrap());
    hub.apply(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": NAMESPACE}}));
}

#[derive(Clone, Copy, Debug)]
enum Step {
    Add,
    Change,
    Drop,
}

/// A scenario in progress. `name` is the name of its resource, and the prefix of its objects' names.
#[derive(Debug)]
pub struct Run {
    name: String,
    scenario: Scenario,
    source: Source,
    next: Step,
}

impl Run {
    pub fn new(name: String, scenario: Scenario, source: Source) -> Run {
        Run { name, scenario, source, next: Step::Add }
    }

    /// Makes this round's edit, and returns whether the scenario has more rounds.
    pub fn advance(&mut self, project: &Project, hub: &Cluster, expected: &mut Expected) -> bool {
        let mut editor = Editor { name: &self.name, source: self.source, project, hub, expected };
        match self.next {
            Step::Add => {
                editor.add(self.scenario);
                self.next = Step::Change;
            }
            Step::Change => {
                editor.change(self.scenario);
                self.next = Step::Drop;
            }
            Step::Drop => {
                editor.drop_resource(self.scenario);
                return false;
            }
        }
        true
    }
}

/// Edits one scenario's resource, acts as the third parties on the cluster, and records what the apply must then do.
struct Editor<'a> {
    name: &'a str,
    source: Source,
    project: &'a Project,
    hub: &'a Cluster<'a>,
    expected: &'a mut Expected,
}

impl Editor<'_> {
    fn add(&mut self, scenario: Scenario) {
        let placeholder = self.placeholder(scenario);
        let namespace = &placeholder["metadata"]["namespace"];
        let resource = match self.source {
            Source::Manifest => json!({"type": "manifest", "namespace": namespace}),
            Source::Chart => json!({"type": "chart", "namespace": namespace, "chart": "./charts/objects"}),
        };
        self.project.edit("egs.yaml", |config| config["resources"][self.name] = resource);
        self.configure(scenario, self.subject(scenario, false));
        self.expected.changed.push(snapshot::key_of(&placeholder));
    }

    fn change(&mut self, scenario: Scenario) {
        let (old, new) = (self.subject(scenario, false), self.subject(scenario, true));
        let key = old.iter().chain(&new).map(snapshot::key_of).next();
        match scenario {
            Scenario::Database(ownership, _) => self.create_owned_claim(old.as_ref().unwrap(), ownership, "first"),
            Scenario::StatefulSet(retention, change) => {
                let (first, second) = (self.stateful_set_claim(0), self.stateful_set_claim(1));
                let is_scaled = change == Change::ScaleDown;
                let loses_both = retention == Retention::DeleteWhenDeleted && !is_scaled;
                self.expect_claim(first, loses_both);
                self.expect_claim(second, loses_both || (retention == Retention::DeleteWhenScaled && is_scaled));
            }
            Scenario::Volume(_) => {}
            Scenario::KeptSecret => {
                self.configure(scenario, new);
                self.assert_refused(old.as_ref().unwrap(), "kept");
                return self.configure(scenario, old);
            }
            Scenario::ImpliedNamespace(content) => return self.fill_namespace(scenario, content),
            Scenario::ListedNamespace(content) => {
                self.fill_namespace(scenario, content);
                self.expected.surviving.extend([format!("Namespace {}", self.name), self.third_party_secret()]);
                return self.configure(scenario, new);
            }
            Scenario::TakeOver(owner) => return self.take(scenario, owner, new.unwrap()),
        }
        self.configure(scenario, new);
        let needs_the_loss = matches!(
            scenario,
            Scenario::Volume(Change::Replace) | Scenario::StatefulSet(Retention::DeleteWhenScaled, Change::ScaleDown)
        );
        if self.expected.keeps_data && needs_the_loss {
            self.try_keeping_data(scenario, old);
        } else if !(self.expected.keeps_data && matches!(scenario, Scenario::Volume(_))) {
            self.expected.changed.extend(key);
        }
    }

    fn drop_resource(&mut self, scenario: Scenario) {
        let (subject, namespace) = (self.subject(scenario, true), format!("Namespace {}", self.name));
        match scenario {
            Scenario::Database(ownership, Change::Replace) => {
                self.create_owned_claim(&subject.unwrap(), ownership, "second")
            }
            Scenario::StatefulSet(retention, Change::Replace | Change::ScaleDown) => {
                self.expect_claim(self.stateful_set_claim(0), retention == Retention::DeleteWhenDeleted);
            }
            Scenario::KeptSecret | Scenario::TakeOver(Owner::Controller) => {
                self.expected.surviving.extend(subject.iter().map(snapshot::key_of));
            }
            Scenario::ImpliedNamespace(Content::OwnedByResource) => {
                self.expect_claim(format!("PersistentVolumeClaim {}/guest", self.name), true);
                self.expected.changed.extend((!self.expected.keeps_data).then_some(namespace));
            }
            Scenario::ImpliedNamespace(_) | Scenario::ListedNamespace(_) => {
                self.expected.surviving.extend([namespace, self.third_party_secret()]);
            }
            _ => {}
        }
        self.project.edit("egs.yaml", |config| _ = config["resources"].as_object_mut().unwrap().remove(self.name));
        self.expected.changed.push(snapshot::key_of(&self.placeholder(scenario)));
    }

    /// Returns a ConfigMap that keeps the resource from being empty.
    fn placeholder(&self, scenario: Scenario) -> Value {
        let namespace = if matches!(scenario, Scenario::ImpliedNamespace(_)) { self.name } else { NAMESPACE };
        minimal_object("ConfigMap", namespace, &format!("{}-anchor", self.name))
    }

    /// Returns the object under test, as the config has it before or after the change.
    fn subject(&self, scenario: Scenario, is_changed: bool) -> Option<Value> {
        let (name, metadata) = (self.name, json!({"name": self.name, "namespace": NAMESPACE}));
        let edition = if is_changed { "two" } else { "one" };
        Some(match scenario {
            Scenario::Database(_, Change::Remove)
            | Scenario::StatefulSet(_, Change::Remove)
            | Scenario::Volume(Change::Remove)
            | Scenario::ListedNamespace(_)
                if is_changed =>
            {
                return None;
            }
            Scenario::TakeOver(_) if !is_changed => return None,
            Scenario::ImpliedNamespace(_) => return None,
            Scenario::Database(..) => {
                json!({"apiVersion": "data.example.com/v1", "kind": "Database", "metadata": metadata, "spec": {"engine": edition}})
            }
            Scenario::StatefulSet(retention, change) => {
                let policy = |deleting| if retention == deleting { "Delete" } else { "Retain" };
                let spec = json!({
                    "replicas": if is_changed && change == Change::ScaleDown { 1 } else { 2 },
                    "serviceName": if change == Change::Replace { edition } else { "one" },
                    "podManagementPolicy": "Parallel",
                    "persistentVolumeClaimRetentionPolicy": {
                        "whenDeleted": policy(Retention::DeleteWhenDeleted),
                        "whenScaled": policy(Retention::DeleteWhenScaled),
                    },
                    "selector": {"matchLabels": {"app": name}},
                    "template": {"metadata": {"labels": {"app": name}}, "spec": {"containers": [{"name": "db", "image": "db"}]}},
                    "volumeClaimTemplates": [{"metadata": {"name": "disk"}, "spec": claim_spec()}],
                });
                json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": metadata, "spec": spec})
            }
            Scenario::Volume(_) => {
                let spec = json!({
                    "storageClassName": "unused", "accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"},
                    "hostPath": {"path": format!("/{edition}")},
                });
                json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name}, "spec": spec})
            }
            Scenario::KeptSecret => {
                let mut secret = minimal_object("Secret", NAMESPACE, name);
                secret["metadata"]["annotations"] = json!({"helm.sh/resource-policy": "keep"});
                (secret["immutable"], secret["stringData"]) = (json!(true), json!({"edition": edition}));
                secret
            }
            Scenario::ListedNamespace(_) => {
                json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
            }
            Scenario::TakeOver(_) => {
                json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"edition": edition}})
            }
        })
    }

    fn configure(&self, scenario: Scenario, subject: Option<Value>) {
        let objects = Value::from_iter([self.placeholder(scenario)].into_iter().chain(subject));
        match self.source {
            Source::Manifest => self.set("objects", objects),
            Source::Chart => self.set("values", json!({"objects": objects})),
        }
    }

    fn set(&self, key: &str, value: Value) {
        self.project.edit("egs.yaml", |config| config["resources"][self.name][key] = value);
    }

    /// Creates a PVC for a Database, as its operator would.
    fn create_owned_claim(&mut self, database: &Value, ownership: Ownership, suffix: &str) {
        let (database, name) = (self.live(database), format!("{}-{suffix}", self.name));
        let part = |kind, owners: &[&Value]| self.hub.apply(owned(minimal_object(kind, NAMESPACE, &name), owners));
        let claim = match ownership {
            Ownership::Direct => part("PersistentVolumeClaim", &[&database]),
            Ownership::Indirect => {
                part("PersistentVolumeClaim", &[&part("Secret", &[&part("ConfigMap", &[&database])])])
            }
            Ownership::Shared => part("PersistentVolumeClaim", &[&database, &part("ConfigMap", &[])]),
        };
        self.expect_claim(snapshot::key_of(&claim), !matches!(ownership, Ownership::Shared));
    }

    fn stateful_set_claim(&self, ordinal: u8) -> String {
        format!("PersistentVolumeClaim {NAMESPACE}/disk-{}-{ordinal}", self.name)
    }

    fn expect_claim(&mut self, key: String, is_lost: bool) {
        let Expected { keeps_data, changed, surviving } = &mut *self.expected;
        if is_lost && !*keeps_data { changed.push(key) } else { surviving.push(key) }
    }

    fn fill_namespace(&self, scenario: Scenario, content: Content) {
        let secret = minimal_object("Secret", self.name, "guest");
        self.hub.apply(match content {
            Content::Unowned => secret,
            Content::OwnedByClusterRole => {
                let metadata = json!({"name": self.name});
                let role =
                    json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": metadata});
                owned(secret, &[&self.hub.apply(role)])
            }
            Content::OwnedByResource => owned(
                minimal_object("PersistentVolumeClaim", self.name, "guest"),
                &[&self.live(&self.placeholder(scenario))],
            ),
        });
    }

    fn third_party_secret(&self) -> String {
        format!("Secret {}/guest", self.name)
    }

    /// Checks that egs adopts another owner's object only with `take_ownership`, and never from a controller.
    fn take(&mut self, scenario: Scenario, owner: Owner, wanted: Value) {
        let (mut theirs, name) = (wanted.clone(), self.name);
        theirs["data"]["edition"] = json!("theirs");
        let metadata = &mut theirs["metadata"];
        match owner {
            Owner::ArgoCd => {
                let id = format!("their-app:/ConfigMap:{NAMESPACE}/{name}");
                metadata["annotations"] = json!({"argocd.argoproj.io/tracking-id": id});
            }
            Owner::Flux => {
                let prefix = "kustomize.toolkit.fluxcd.io";
                metadata["labels"] =
                    json!({format!("{prefix}/name"): "their-app", format!("{prefix}/namespace"): "flux-system"});
            }
            Owner::Controller => {
                let mut reference =
                    reference(&self.hub.apply(minimal_object("ServiceAccount", NAMESPACE, "their-app")));
                reference["controller"] = json!(true);
                metadata["ownerReferences"] = json!([reference]);
            }
        }
        self.hub.apply(theirs);
        self.configure(scenario, Some(wanted.clone()));
        self.assert_refused(&wanted, "their-app");
        self.set("take_ownership", json!(true));
        self.expected.surviving.push(snapshot::key_of(&wanted));
        if owner == Owner::Controller {
            self.assert_refused(&wanted, "their-app");
            self.configure(scenario, None);
        } else {
            self.expected.changed.push(snapshot::key_of(&wanted));
        }
    }

    fn assert_refused(&self, object: &Value, reason: &str) {
        let (before, name) = (self.live(object), self.name);
        let named = snapshot::key_of(object);
        for command in ["plan", "apply --auto-approve --allow-data-loss"] {
            let outcome = self.project.egs(&format!("{command} --sandbox --target {name}")).run().assert_failure();
            // Error messages are line-wrapped, so join the lines before searching.
            let message = Vec::from_iter(outcome.stderr.split_whitespace().filter(|word| *word != "│")).join(" ");
            assert!(
                message.contains(&named) && message.contains(reason),
                "{command} failed for another reason: {message}"
            );
        }
        assert_eq!(self.live(object), before, "a refused apply changed it");
    }

    /// Applies with `--keep-data` a change that cannot keep the data. egs may reject the change, but must lose no
    /// volume.
    fn try_keeping_data(&self, scenario: Scenario, old: Option<Value>) {
        let before = Snapshot::settled(self.hub);
        let command = format!("apply --sandbox --auto-approve --allow-data-loss --keep-data --target {}", self.name);
        let outcome = self.project.egs(&command).run();
        let vanished = Snapshot::settled(self.hub).vanished_since(&before);
        assert!(vanished.is_empty(), "--keep-data lost {:?}\n{}", vanished.keys(), outcome.stdout);
        if outcome.code != Some(0) {
            outcome.assert_stderr("--keep-data");
            self.configure(scenario, old);
        }
    }

    fn live(&self, object: &Value) -> Value {
        let text = |pointer| object.pointer(pointer).and_then(Value::as_str);
        let [api_version, kind, name] = ["/apiVersion", "/kind", "/metadata/name"].map(|it| text(it).unwrap());
        self.hub.get(api_version, kind, text("/metadata/namespace"), name).unwrap()
    }
}

fn claim_spec() -> Value {
    json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}})
}

/// Returns the smallest valid object of a kind in the core group.
fn minimal_object(kind: &str, namespace: &str, name: &str) -> Value {
    let mut object = json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name, "namespace": namespace}});
    if kind == "PersistentVolumeClaim" {
        object["spec"] = claim_spec();
    }
    object
}

fn reference(owner: &Value) -> Value {
    let metadata = &owner["metadata"];
    json!({"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": metadata["name"], "uid": metadata["uid"]})
}

fn owned(mut object: Value, owners: &[&Value]) -> Value {
    object["metadata"]["ownerReferences"] = owners.iter().copied().map(reference).collect();
    object
}
