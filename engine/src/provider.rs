//! The interface between the engine and the code that talks to clusters.
//!
//! A [`Provider`] knows the resource types, and a [`ClusterHandle`] plans resources on one connected cluster. Planning
//! yields an [`Operation`], which the apply runs as one step. A "state record" is a resource's entry in the state. The
//! order of the steps is inferred from [`Facts`].

mod view;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use egs_state::ProviderData;

pub(crate) use self::view::Declaration;
pub use self::view::ResourceView;
pub use crate::failure::Failure;
pub use crate::outcome::{
    Blocker, DiffLine, Effect, EffectKind, EvictedPod, FieldChange, ListChange, ObjectChange, VersionChange,
    drop_surviving_dependents,
};
pub use crate::removal::{RemovalOptions, RemovalReason, RemovalRequest};
use crate::schema::TypeSpec;
use crate::{Action, Address, Cluster, Diagnostic, Key, Reason, SecretSource, Value};

/// The resource types, and the means to reach clusters and read secrets.
#[async_trait]
pub trait Provider: Send + Sync {
    fn types(&self) -> &'static [TypeSpec];

    /// Returns the name and the YAML of each built-in module.
    fn modules(&self) -> &'static [(&'static str, &'static str)];

    /// Returns the folder that `~` stands for in a module's path.
    fn home(&self) -> Option<PathBuf> {
        None
    }

    /// Returns the path of a local copy of the module at `url`, which the resource `call` of the stack uses.
    fn remote_module(&self, _stack: &str, _call: &Address, _url: &str) -> Result<PathBuf, Diagnostic> {
        Err(Diagnostic::error("this module cannot be fetched").help("name a file"))
    }

    /// Validates and describes a resource from the config and local files alone. Secrets and live values are still
    /// unknown.
    fn describe(&self, config: &ResourceConfig) -> Result<Description, Vec<Failure>>;

    /// Returns the YAML that a resource will read besides its values files. The inputs have not been validated yet.
    fn yaml_inputs(&self, _config: &ResourceConfig) -> Vec<YamlInput> {
        Vec::new()
    }

    /// Returns the resource that egs adds when `fact` is in some resource's [`Facts::missing`] and nothing provides it.
    fn implied_by(&self, _fact: &str) -> Option<Implied> {
        None
    }

    /// Returns the [`Facts::affected_by`] of a resource in the state, if another resource's step can undo its work.
    fn undone_by(&self, _record: &egs_state::Resource, _key: &Key) -> Vec<String> {
        Vec::new()
    }

    /// Returns errors and warnings for mistakes that show only across several resources.
    fn lint(&self, _views: &[ResourceView<'_>]) -> Vec<Diagnostic> {
        Vec::new()
    }

    /// Returns the facts that need no cluster but are expensive to find, for example by rendering a chart.
    async fn discover_facts(&self, config: &ResourceConfig) -> Result<Option<Facts>, Failure>;

    async fn secret(&self, source: &SecretSource) -> Result<String, Diagnostic>;

    /// Connects to a cluster, or to the local machine for resources that have no cluster. Connecting changes nothing.
    async fn connect(&self, stack: &str, cluster: Option<&Cluster>) -> Result<Connection, Diagnostic>;
}

/// One connected cluster, or the local machine.
#[async_trait]
pub trait ClusterHandle: Send + Sync {
    /// Records on the cluster that the stack is installed there.
    async fn write_stack_record(&self, stack_record: &StackRecord) -> Result<(), Diagnostic>;

    async fn delete_stack_record(&self) -> Result<(), Diagnostic>;

    /// Whether another stack, with this name, is installed on the cluster.
    async fn has_stack(&self, _name: &str) -> Result<bool, Diagnostic> {
        Ok(false)
    }

    /// Announces that planning begins or resumes, and which resources it is likely to ask about. Reads may be cached
    /// until [`ClusterHandle::end_planning`].
    fn begin_planning(&self, _expected: &[PrefetchHint<'_>]) {}

    fn end_planning(&self) {}

    /// Compares a resource's config with its state record and with what is live. Planning changes nothing.
    async fn plan(&self, request: &PlanRequest) -> Result<PlanResponse, Failure>;

    /// Plans the removal of a resource that is in the state. Planning changes nothing.
    async fn plan_removal(&self, request: &RemovalRequest<'_>) -> Result<Removal, Failure>;

    /// Removes the stack's ownership marks from the objects in a state record, and deletes nothing.
    async fn disown(&self, _record: &egs_state::Resource) -> Result<(), Diagnostic> {
        Ok(())
    }

    /// Returns a line for each thing that is wrong with a resource that has been applied.
    async fn problems(
        &self,
        _config: &ResourceConfig,
        _record: &egs_state::Resource,
    ) -> Result<Vec<String>, Diagnostic> {
        Ok(Vec::new())
    }

    /// Reads a resource of a read-only type, such as a lookup. With `progress`, it waits up to the timeout until
    /// `accept` passes the outputs.
    async fn read(
        &self,
        request: &PlanRequest,
        accept: &OutputCheck<'_>,
        progress: Option<&dyn Progress>,
    ) -> Result<ReadResult, Failure>;
}

/// A resource that is about to be planned, with the inputs that are known from the config alone.
pub struct PrefetchHint<'a> {
    pub config: ResourceConfig,
    pub prior: Option<&'a egs_state::Resource>,
}

/// Checks the outputs of a read. The error says why they are not acceptable yet.
pub type OutputCheck<'a> = dyn Fn(&Value) -> Result<(), String> + Send + Sync + 'a;

/// The result of [`ClusterHandle::read`]: the outputs, or the reason why there are none yet.
pub enum ReadResult {
    Found(Value),
    /// The object is optional and does not exist. The value holds the outputs for that case.
    Absent(Value),
    NotYet(String),
}

/// The result of [`Provider::connect`].
pub struct Connection {
    /// The cluster's unique id, which does not depend on its name in the config.
    pub id: String,
    pub server: String,
    pub context: String,
    pub stack_record: Option<StackRecord>,
    /// A stable value that is hard to guess, and is never stored or shown. It keys a saved plan's digests while the
    /// cluster has no stack record. It is set even if there is a stack record, since a plan may have been saved before
    /// that existed.
    pub salt: Option<String>,
    pub handle: Arc<dyn ClusterHandle>,
}

/// What a stack stores on each of its clusters: the id of its state (the lineage), and its key for digests and
/// encryption.
#[derive(Clone)]
pub struct StackRecord {
    pub lineage: String,
    pub key: Key,
}

/// A resource as the config declares it. The inputs match the fields of its type, and may be partly unknown.
#[derive(Clone)]
pub struct ResourceConfig {
    pub type_name: &'static str,
    pub inputs: Value,
    /// The folder against which relative paths in the inputs are resolved.
    pub dir: PathBuf,
}

/// YAML that a resource reads, which counts towards the config's size limit.
pub enum YamlInput {
    /// The path of a file that is also checked for unevaluated expressions, as a plain values file is.
    ValuesFile(String),
    File(String),
    Text(String),
}

/// What is known about a resource without a cluster.
pub struct Description {
    /// The name that identifies the resource within its cluster and type, such as a release's namespace and name.
    pub identity: Option<String>,
    /// All of the outputs. Each is unknown unless it follows from the inputs.
    pub outputs: Value,
    pub facts: Facts,
    pub implied: Vec<Implied>,
}

/// A resource that another one needs, such as its namespace. egs adds it unless the config already provides `fact`.
pub struct Implied {
    pub type_name: &'static str,
    pub name: String,
    pub inputs: Value,
    pub fact: String,
}

/// What a resource provides and requires. A fact is an opaque string about one cluster, such as "this kind is served".
/// The resource that provides a fact is applied before those that require it.
///
/// Only `provides` and `requires` are stored in the state.
#[derive(Clone, Debug, Default)]
pub struct Facts {
    pub provides: Vec<String>,
    /// The provided facts that hold as soon as [`Operation::early_phase`] is done.
    pub provided_early: Vec<String>,
    /// The provided facts that a lookup can read as soon as the operation calls [`Progress::mark_written`].
    pub provided_on_write: Vec<String>,
    pub requires: Vec<String>,
    /// The required facts that the plan found not to hold yet.
    pub missing: Vec<String>,
    /// The missing objects that the step waits for. The plan warns about each one that no resource provides.
    pub missing_objects: Vec<MissingObject>,
    /// The things that the resource owns. Two resources must not own the same thing.
    pub owns: Vec<String>,
    /// The owned things that the resource takes over from another resource, which must give them up in this run.
    pub takes_over: Vec<String>,
    /// The facts that the resource's step will change. They are matched against other resources' `affected_by`.
    pub affects: Vec<String>,
    /// The facts on which this resource's plan depends. If another resource `affects` one, that resource goes first,
    /// and this one is planned again with [`PlanRequest::changing_facts`].
    pub affected_by: Vec<String>,
}

/// An object that a resource names and that does not exist, perhaps because the name is misspelt.
#[derive(Clone, Debug)]
pub struct MissingObject {
    /// The fact that the object exists. It ends with `name`, so facts for objects of the same kind differ only there.
    pub fact: String,
    /// The object's description in messages.
    pub label: String,
    pub name: String,
    /// The names of the existing objects of the same kind, for suggestions.
    pub existing_names: Vec<String>,
}

/// Everything that a provider needs to plan or read one resource.
#[derive(Clone)]
pub struct PlanRequest {
    pub config: ResourceConfig,
    /// The resource's state record, if it has one.
    pub prior: Option<egs_state::Resource>,
    /// The state record of the resource that is removed to make way for this one.
    pub replaces: Option<egs_state::Resource>,
    /// The options for that removal, and for pruning objects that leave this resource.
    pub removal: RemovalOptions,
    /// All of the stack's state records on this cluster, for the history of an object that moves between resources.
    pub records: Arc<[egs_state::Resource]>,
    pub implied: bool,
    /// Whether the resource may take over objects that have another owner.
    pub take_ownership: bool,
    /// Whether an earlier step deletes the live resource, so that this step creates it again.
    pub is_recreated: bool,
    /// Whether an earlier step has changes to apply, so that what is missing now may exist by then.
    pub has_upstream_changes: bool,
    /// The facts in [`Facts::affected_by`] that an earlier step changes.
    pub changing_facts: Vec<String>,
    /// Whether to include the object bodies of a first install, which takes more work.
    pub detailed: bool,
    /// The objects to plan without a dry run, as if the credentials could not write them.
    pub unverified: Vec<egs_state::Object>,
    /// The names of the outputs that an expression reads.
    pub outputs_read: Vec<String>,
    pub timeout: Duration,
    pub key: Key,
}

/// A provider's plan for one resource.
pub struct PlanResponse {
    /// The change to make, or `None` if the resource is in sync.
    pub change: Option<PlannedChange>,
    pub outputs: Value,
    pub facts: Facts,
    /// The data for the state record: while the operation runs, or from now on if there is no change. It is `None` for
    /// a resource that egs does not own.
    pub provider_data: Option<ProviderData>,
    pub warnings: Vec<String>,
    /// Warnings about single inputs. One about an input that a built-in module wrote is not shown.
    pub input_warnings: Vec<Failure>,
    /// Errors that fail the plan, unless they disappear when the resource is planned again with
    /// [`PlanRequest::changing_facts`].
    pub errors: Vec<Failure>,
    /// Errors and warnings about what the resource needs and the cluster lacks. They are dropped if another step of the
    /// plan may supply it.
    pub dependency_errors: Vec<Failure>,
    /// Whether the live resource could not be read, so that drift may go unnoticed.
    pub is_unreadable: bool,
}

impl PlanResponse {
    /// Returns a response with no change and no facts.
    pub fn new(outputs: Value, provider_data: Option<ProviderData>) -> PlanResponse {
        let (change, facts, warnings, input_warnings, errors, dependency_errors, is_unreadable) = Default::default();
        PlanResponse {
            change,
            outputs,
            facts,
            provider_data,
            warnings,
            input_warnings,
            errors,
            dependency_errors,
            is_unreadable,
        }
    }
}

/// The change to one resource, and the operation that makes it.
pub struct PlannedChange {
    pub action: Action,
    pub reasons: Vec<Reason>,
    /// The old and new version of the resource's package, such as a chart, if they differ.
    pub version: Option<VersionChange>,
    /// Lines to show to the user. They must hold no secrets.
    pub notes: Vec<String>,
    pub objects: Vec<ObjectChange>,
    pub effects: Vec<Effect>,
    /// Everything that determines what the step writes, with secrets marked, for a saved plan's fingerprint. `None`
    /// stands for the resource's inputs.
    pub effective_inputs: Option<Value>,
    /// Whether this is only a preview, which is planned again once the resource's prerequisites are applied.
    pub deferred: bool,
    /// Whether the credentials were not allowed to do a dry run.
    pub read_only: bool,
    /// An estimate of the duration, used only to start the longest chain of steps first.
    pub cost: Duration,
    pub operation: Arc<dyn Operation>,
}

/// A provider's plan for removing one resource.
pub struct Removal {
    /// Whether only the state record is removed, and no object is deleted.
    pub forget: bool,
    /// Whether an operator reacts to this removal by uninstalling each resource that has this one in `remove_after`.
    pub uninstalls_dependents: bool,
    /// The resource's provided facts that still hold after the removal.
    pub remaining_facts: Vec<String>,
    pub notes: Vec<String>,
    pub objects: Vec<ObjectChange>,
    pub effects: Vec<Effect>,
    pub operation: Arc<dyn Operation>,
}

/// The work of one step. The apply calls `early_phase`, `prepare`, `run` and `confirm` in that order, as far as they
/// apply.
#[async_trait]
pub trait Operation: Send + Sync {
    fn has_early_phase(&self) -> bool {
        false
    }

    /// Returns an estimate of the early phase's duration, like [`PlannedChange::cost`].
    fn early_phase_cost(&self) -> Duration {
        Duration::ZERO
    }

    /// Returns the facts that the early phase waits for. [`Facts::requires`] holds back only the rest of the step.
    fn early_phase_requires(&self) -> Vec<String> {
        Vec::new()
    }

    /// Does the work that needs none of the unknown inputs, ahead of the rest of the step. The early phase of a removal
    /// runs before the resource's dependents are removed.
    async fn early_phase(&self, _step: &Step<'_>) -> Result<(), Failure> {
        Ok(())
    }

    /// Whether the change is still a preview when its turn comes, and needs [`Operation::prepare`] before it can be
    /// planned exactly.
    fn must_prepare(&self) -> bool {
        false
    }

    /// Does the part of the work that an exact plan needs. The resource is then planned once more.
    async fn prepare(&self, _step: &Step<'_>) -> Result<(), Failure> {
        Ok(())
    }

    /// Makes the change. A removal returns `None`.
    async fn run(&self, step: &Step<'_>) -> Result<Option<Applied>, Failure>;

    /// Checks that what `run` applied stays healthy. As soon as this reports a wait through [`Progress::set_status`],
    /// the dependents start, but removals and a rollout's next batch still wait. An error fails the resource, which is
    /// then recorded as incomplete with the provider data from `run`.
    async fn confirm(&self, _step: &Step<'_>) -> Result<Confirmation, Failure> {
        Ok(Confirmation::Done)
    }
}

/// The result of [`Operation::confirm`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Confirmation {
    Done,
    /// The answer depends on [`Progress::created_later`], so `confirm` is called again once those steps have run.
    Postponed,
}

/// What an operation is given while it runs.
pub struct Step<'a> {
    /// The object changes that the plan showed. An operation must delete nothing else.
    pub objects: &'a [ObjectChange],
    /// The effects that the approved plan showed.
    pub effects: &'a [Effect],
    /// Whether the step may have pods evicted, including those that have started since the plan.
    pub allows_evictions: bool,
    pub progress: &'a dyn Progress,
    /// Whether other steps may start once this one calls [`Progress::mark_written`].
    pub has_followers: bool,
    /// An estimate of how long this step and the longest chain of steps after it take.
    pub remaining_path: Duration,
}

/// The result of a step that succeeded.
pub struct Applied {
    pub outputs: Value,
    pub provider_data: ProviderData,
}

/// The channel from a running operation to the engine.
pub trait Progress: Send + Sync {
    /// Reports what the step is doing or waiting for now.
    fn set_status(&self, what: &str);

    fn warn(&self, warning: &str);

    /// Reports that the step's [`Facts::provided_on_write`] hold, although the step continues. A removal reports
    /// that only Kubernetes' own clean-up remains, so that the next removals may start.
    fn mark_written(&self);

    /// Returns the objects that steps waiting for this one will create on this cluster. The list is empty once those
    /// steps have run.
    fn created_later(&self) -> Vec<egs_state::Object>;
}
