//! The resource types that a config can use (`chart`, `manifest`, `patch` and so on), the traits that they implement,
//! and the helpers that they share.
//!
//! A *state record* ([`Resource`]) is a resource's entry in the state. A *fact* is a string, such as "this kind is
//! served", that one resource provides and another requires. The engine infers the order of the steps from facts.

mod chart;
mod cluster_context;
mod command;
mod compare;
mod disown;
mod fetch;
mod file;
mod git;
mod health;
mod http;
mod input;
mod lookup;
mod manifest;
mod namespace;
mod notice;
mod offline;
mod owned;
mod patch;
mod pins;
mod prefetch;
mod probe;
mod program;
mod pull_secret;
mod run_context;
#[cfg(test)]
mod sample;
mod selection;

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use egs_engine::provider::{
    Applied, Description, Facts, Failure, Implied, ObjectChange, Operation, OutputCheck, PlanRequest, PlanResponse,
    PlannedChange, PrefetchHint, Progress, ReadResult, Removal, RemovalRequest, ResourceConfig, Step, YamlInput,
};
use egs_engine::schema::TypeSpec;
use egs_engine::{Action, Diagnostic, Key, Reason, Value};
use egs_state::{Resource, Status};
use serde::de::DeserializeOwned;

pub use self::chart::ChartVersions;
pub(crate) use self::chart::{
    EarlyPhaseResults, ValueOrigins, chart_version, chart_versions, last_rollback, live_chart_version,
    shared_values_files, values_of,
};
pub(crate) use self::cluster_context::ClusterContext;
pub use self::compare::{Checkout, Checkouts};
pub(crate) use self::disown::disown;
use self::fetch::Fetch;
pub(crate) use self::fetch::{RemoteSource, is_cached, read_source_secrets};
pub(crate) use self::health::{ResourceHealth, health};
pub use self::offline::ManifestOptions;
pub(crate) use self::offline::{Manifests, SECRET_PLACEHOLDER};
use self::offline::{OfflineRender, RenderOptions};
pub(crate) use self::patch::patched_objects;
pub(crate) use self::pins::refresh;
pub use self::pins::{PinChange, PinRefresh};
use self::prefetch::Prefetch;
pub(crate) use self::run_context::RunContext;
use crate::object::{Desired, Fact, GroupKind, ObjectKey, PLACEHOLDER};
use crate::sync::prune::{IndirectObjects, RemovalPlan, recorded_timeout};

/// The input schema of each resource type.
pub(crate) static SPECS: [TypeSpec; 11] = [
    namespace::SPEC,
    pull_secret::SPEC,
    chart::SPEC,
    manifest::SPEC,
    lookup::SPEC,
    patch::SPEC,
    command::SPEC,
    http::SPEC,
    file::SPEC,
    probe::SPEC,
    notice::SPEC,
];

/// What every resource type can do without a cluster.
#[async_trait]
pub(crate) trait ResourceType: Sync {
    /// Validates the inputs, and returns the identity, outputs and facts that follow from the config alone.
    fn describe(&self, config: &ResourceConfig) -> Result<Description, Vec<Failure>>;

    /// See [`egs_engine::Provider::yaml_inputs`].
    fn yaml_inputs(&self, _config: &ResourceConfig) -> Vec<YamlInput> {
        Vec::new()
    }

    /// Returns the remote chart or manifest that the resource downloads, which `egs.lock` pins.
    fn remote_source(&self, _config: &ResourceConfig) -> Result<RemoteSource, Failure> {
        Ok(RemoteSource::Nothing)
    }

    /// Returns the further downloads that only the resource's files name, such as a local chart's dependencies.
    async fn dependencies(&self, _run: &RunContext, _config: &ResourceConfig) -> Result<Vec<Box<dyn Fetch>>, Failure> {
        Ok(Vec::new())
    }

    /// Adds the reads that planning this resource will make if nothing has changed.
    fn prefetch(&self, _expected: &PrefetchHint<'_>, _prefetch: &mut Prefetch) {}

    /// Whether the resource's objects can refer to container images.
    fn may_run_images(&self) -> bool {
        false
    }

    /// Returns every object that the resource may write, including hooks, without contacting a cluster. Returns `None`
    /// if too many inputs are unknown.
    async fn objects(&self, _run: &RunContext, _config: &ResourceConfig) -> Result<Option<Vec<Desired>>, Failure> {
        Ok(Some(Vec::new()))
    }

    /// Returns the facts that take a render or a download to find, but no cluster.
    async fn discover_facts(&self, _run: &RunContext, _config: &ResourceConfig) -> Result<Option<Facts>, Failure> {
        Ok(None)
    }
}

/// A resource type that only reads, like a Terraform data source.
#[async_trait]
pub(crate) trait Reader: ResourceType {
    async fn read(
        &self,
        cluster: &ClusterContext,
        request: &PlanRequest,
        accept: &OutputCheck<'_>,
        progress: Option<&dyn Progress>,
    ) -> Result<ReadResult, Failure>;
}

/// A resource type that creates, updates and deletes something, like a Terraform managed resource.
#[async_trait]
pub(crate) trait Managed: ResourceType {
    async fn plan(&self, cluster: &ClusterContext, request: &PlanRequest) -> Result<PlanResponse, Failure>;

    async fn plan_removal(&self, cluster: &ClusterContext, request: &RemovalRequest<'_>) -> Result<Removal, Failure>;

    /// Returns what belongs to the resource although it does not apply it directly, such as hook objects and the PVCs
    /// of its StatefulSets.
    fn indirect_objects(&self, _record: &Resource) -> IndirectObjects {
        IndirectObjects::default()
    }

    /// See [`egs_engine::Provider::undone_by`].
    fn undone_by(&self, _record: &Resource, _key: &Key) -> Vec<String> {
        Vec::new()
    }

    /// Returns everything that determines what the resource writes, including the contents of its files. If two configs
    /// give the same value, an offline comparison need not render them.
    async fn render_inputs(&self, _run: &RunContext, config: &ResourceConfig) -> Result<Value, Failure> {
        Ok(offline::content_inputs(&config.inputs))
    }

    /// Renders what the resource writes, without contacting a cluster.
    async fn render_offline(
        &self,
        run: &RunContext,
        config: &ResourceConfig,
        render_options: RenderOptions,
    ) -> Result<OfflineRender, Failure>;

    /// Returns the objects that a first install creates, without contacting a cluster.
    async fn manifests(
        &self,
        run: &RunContext,
        config: &ResourceConfig,
        _: &ManifestOptions,
    ) -> Result<Manifests, Failure> {
        let offline = self.render_offline(run, config, RenderOptions { is_update: false, is_shown: false }).await?;
        Ok(Manifests::of(offline, self.may_run_images()))
    }
}

pub(crate) fn named(name: &str) -> Result<&'static dyn ResourceType, Failure> {
    if let Some(reader) = reader(name) { Ok(reader) } else { Ok(managed(name)?) }
}

pub(crate) fn reader(name: &str) -> Option<&'static dyn Reader> {
    let all: [(_, &dyn Reader); 2] = [(lookup::SPEC.name, &lookup::Lookup), (probe::SPEC.name, &probe::Probe)];
    all.into_iter().find(|(known, _)| *known == name).map(|(_, reader)| reader)
}

pub(crate) fn managed(name: &str) -> Result<&'static dyn Managed, Failure> {
    let all: [(_, &dyn Managed); 9] = [
        (namespace::SPEC.name, &namespace::Namespace),
        (pull_secret::SPEC.name, &pull_secret::PullSecret),
        (chart::SPEC.name, &chart::Chart),
        (manifest::SPEC.name, &manifest::Manifest),
        (patch::SPEC.name, &patch::Patch),
        (command::SPEC.name, &command::Command),
        (http::SPEC.name, &http::Http),
        (file::SPEC.name, &file::File),
        (notice::SPEC.name, &notice::Notice),
    ];
    let found = all.into_iter().find(|(known, _)| *known == name).map(|(_, managed)| managed);
    found.ok_or_else(|| {
        Diagnostic::error(format!("this egs has no type `{name}`"))
            .help("use the egs that wrote this state, or a later one")
            .into()
    })
}

/// Returns the resource that egs adds to provide a missing fact. A namespace is the only thing that egs creates
/// implicitly.
pub(crate) fn implied_by(fact: &str) -> Option<Implied> {
    let key: ObjectKey = fact.parse().ok()?;
    let is_namespace = key.kind == GroupKind::new("v1", "Namespace");
    (is_namespace && !key.name.contains(PLACEHOLDER)).then(|| namespace::implied(&key.name))
}

pub(crate) fn indirect_objects(record: &Resource) -> IndirectObjects {
    managed(&record.type_name).map(|managed| managed.indirect_objects(record)).unwrap_or_default()
}

/// Returns the reasons for a change that follow from the state record alone. `digest` is the digest of the inputs, or
/// `None` while some are unknown.
fn reasons(prior: Option<&Resource>, digest: Option<&str>) -> Vec<Reason> {
    match (prior, digest) {
        (None, _) => vec![Reason::New],
        (Some(prior), _) if prior.status == Status::Incomplete => vec![Reason::Incomplete],
        (Some(_), None) => vec![Reason::Unknown],
        (Some(prior), Some(digest)) if prior.provider_data.digest != digest => vec![Reason::Config],
        _ => Vec::new(),
    }
}

fn create_or_update(prior: Option<&Resource>) -> Action {
    if prior.is_some() { Action::Update } else { Action::Create }
}

/// Returns a planned change with a short estimated duration, and no notes or object changes.
fn planned_change(action: Action, reasons: Vec<Reason>, operation: impl Operation + 'static) -> PlannedChange {
    PlannedChange {
        action,
        reasons,
        version: None,
        notes: Vec::new(),
        objects: Vec::new(),
        deferred: false,
        read_only: false,
        cost: Duration::from_secs(1),
        operation: Arc::new(operation),
        effects: Vec::new(),
        effective_inputs: None,
    }
}

/// Returns a placeholder for a change that can only be planned once its inputs are known.
fn preview(request: &PlanRequest) -> PlannedChange {
    let prior = request.prior.as_ref();
    PlannedChange { deferred: true, ..planned_change(create_or_update(prior), reasons(prior, None), Nothing) }
}

fn prior_provider_data(request: &PlanRequest) -> egs_state::ProviderData {
    request.prior.as_ref().map(|prior| prior.provider_data.clone()).unwrap_or_default()
}

fn description(identity: Option<String>, outputs: Value) -> Description {
    Description { identity, outputs, facts: Facts::default(), implied: Vec::new() }
}

/// The API version of a pseudo-object.
const PSEUDO_API: &str = "egs";

/// Returns a pseudo-object, by which a plan can name something outside Kubernetes, such as a file.
fn pseudo_object(kind: &str, name: &str) -> egs_state::Object {
    egs_state::Object { api_version: PSEUDO_API.into(), kind: kind.into(), namespace: None, name: name.into() }
}

/// Returns a removal that runs `operation`.
fn removal_running(objects: Vec<ObjectChange>, notes: Vec<String>, operation: impl Operation + 'static) -> Removal {
    Removal {
        forget: false,
        uninstalls_dependents: false,
        remaining_facts: Vec::new(),
        notes,
        objects,
        effects: Vec::new(),
        operation: Arc::new(operation),
    }
}

/// Returns a removal that drops the state record and deletes nothing.
fn forget(note: impl Into<String>) -> Removal {
    Removal {
        forget: true,
        uninstalls_dependents: false,
        remaining_facts: Vec::new(),
        notes: vec![note.into()],
        objects: Vec::new(),
        operation: Arc::new(Nothing),
        effects: Vec::new(),
    }
}

/// Turns a deletion plan into a removal. If there is nothing to delete, only the state record is dropped.
fn removal(RemovalPlan { objects, notes, teardown }: RemovalPlan, record: &Resource) -> Removal {
    let remaining_facts = surviving_facts(record, &objects);
    Removal {
        forget: objects.is_empty() && !notes.is_empty(),
        uninstalls_dependents: false,
        remaining_facts,
        notes,
        objects,
        effects: Vec::new(),
        operation: Arc::new(teardown),
    }
}

/// Returns the facts of a state record that still hold after these deletions.
fn surviving_facts(record: &Resource, deletions: &[ObjectChange]) -> Vec<String> {
    let ended = |change: &ObjectChange| {
        change
            .contains
            .clone()
            .into_iter()
            .chain([Fact::object(&change.object).id(), Fact::handover(&change.object).id()])
    };
    let ended: HashSet<String> = deletions.iter().flat_map(ended).collect();
    record.provides.iter().filter(|fact| !ended.contains(*fact)).cloned().collect()
}

/// Parses the type-specific part of a state record. Returns the default if there is none.
fn details<T: DeserializeOwned + Default>(record: Option<&Resource>) -> Result<T, Diagnostic> {
    let Some(details) = record.map(|record| &record.provider_data.details).filter(|details| !details.is_null()) else {
        return Ok(T::default());
    };
    T::deserialize(details).map_err(|error| {
        Diagnostic::error(format!("its record in the state is damaged: {error}"))
            .help("find a good version with `egs state history`, and bring it back with `egs state pull` and `push`")
    })
}

/// An operation that does nothing.
struct Nothing;

#[async_trait]
impl Operation for Nothing {
    async fn run(&self, _: &Step<'_>) -> Result<Option<Applied>, Failure> {
        Ok(None)
    }
}
