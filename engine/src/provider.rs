//! What the engine asks of the world. A provider knows the resource types; a site is one connected cluster.

mod view;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use egs_state::ProviderData;

pub(crate) use self::view::Declaration;
pub use self::view::ResourceView;
pub use crate::failure::Failure;
pub use crate::outcome::{Blocker, DiffLine, Effect, EffectKind, FieldChange, ObjectChange, retain_certain};
pub use crate::removal::{RemovalOptions, RemovalReason, RemovalRequest};
use crate::schema::TypeSpec;
use crate::{Action, Cluster, Diagnostic, Key, Reason, SecretSource, Value};

#[async_trait]
pub trait Provider: Send + Sync {
    fn types(&self) -> &'static [TypeSpec];

    /// The built-in modules, as name and YAML.
    fn modules(&self) -> &'static [(&'static str, &'static str)];

    /// The folder that `~` stands for in a module's path.
    fn home(&self) -> Option<PathBuf> {
        None
    }

    /// What can be said from the config and local files alone. Secrets and live values are unknown here.
    fn describe(&self, draft: &ResourceConfig) -> Result<Description, Vec<Failure>>;

    /// The YAML that a resource will read besides its values files. The inputs have not been checked yet.
    fn yaml_inputs(&self, _draft: &ResourceConfig) -> Vec<YamlInput> {
        Vec::new()
    }

    /// The resource that egs adds when `fact` is among some resource's [`Facts::missing`] and nothing provides it.
    fn implied_by(&self, _fact: &str) -> Option<Implied> {
        None
    }

    /// The [`Facts::probes`] of a recorded resource whose work another resource's step can undo.
    fn undone_by(&self, _record: &egs_state::Resource, _key: &Key) -> Vec<String> {
        Vec::new()
    }

    /// The mistakes that show only across resources, as errors and warnings.
    fn review(&self, _views: &[ResourceView<'_>]) -> Vec<Diagnostic> {
        Vec::new()
    }

    /// The facts that take work to find, such as a render, but no cluster.
    async fn discover_facts(&self, draft: &ResourceConfig) -> Result<Option<Facts>, Failure>;

    async fn secret(&self, source: &SecretSource) -> Result<String, Diagnostic>;

    /// Reaches a cluster, or this machine for resources that have none. Changes nothing.
    async fn connect(&self, stack: &str, cluster: Option<&Cluster>) -> Result<Connection, Diagnostic>;
}

#[async_trait]
pub trait ClusterHandle: Send + Sync {
    /// Records that the stack lives here.
    async fn claim(&self, claim: &StackRecord) -> Result<(), Diagnostic>;

    async fn release(&self) -> Result<(), Diagnostic>;

    /// Planning begins, or goes on, and is likely to ask about these. Until it ends, one reading may serve many.
    fn begin_planning(&self, _expected: &[PrefetchHint<'_>]) {}

    fn end_planning(&self) {}

    /// Compares a resource with its record and with what exists. Changes nothing.
    async fn plan(&self, request: &PlanRequest) -> Result<PlanResponse, Failure>;

    /// Says what removing a recorded resource would do. Changes nothing.
    async fn plan_removal(&self, leaving: &RemovalRequest<'_>) -> Result<Removal, Failure>;

    /// Takes the stack's marks off what a record names, and deletes nothing.
    async fn disown(&self, _record: &egs_state::Resource) -> Result<(), Diagnostic> {
        Ok(())
    }

    /// Reads for a type that only reads. With `progress` it waits, up to the timeout, for `accept` to agree.
    async fn read(
        &self,
        request: &PlanRequest,
        accept: &Accept<'_>,
        progress: Option<&dyn Progress>,
    ) -> Result<ReadResult, Failure>;
}

/// A resource that is yet to be planned, with the inputs that the config alone gives.
#[non_exhaustive]
pub struct PrefetchHint<'a> {
    pub draft: ResourceConfig,
    pub prior: Option<&'a egs_state::Resource>,
}

/// Says why outputs will not do yet.
pub type Accept<'a> = dyn Fn(&Value) -> Result<(), String> + Send + Sync + 'a;

pub enum ReadResult {
    Found(Value),
    /// The outputs of something optional that is not there.
    Absent(Value),
    NotYet(String),
}

pub struct Connection {
    /// Tells this cluster from every other, whatever it is called.
    pub id: String,
    pub server: String,
    pub context: String,
    pub claim: Option<StackRecord>,
    /// Lasting, hard to guess, and never stored or shown: it keys a saved plan's digests while there is no claim.
    /// It is given with a claim too, since a plan may have been saved before that.
    pub salt: Option<String>,
    pub site: Arc<dyn ClusterHandle>,
}

#[derive(Clone)]
pub struct StackRecord {
    pub lineage: String,
    pub key: Key,
}

/// A resource as the config asks for it. Its inputs fit its type's fields, and may be partly unknown.
#[derive(Clone)]
pub struct ResourceConfig {
    pub type_name: &'static str,
    pub inputs: Value,
    /// Where its relative paths start.
    pub dir: PathBuf,
}

/// YAML that counts towards the size of the config.
pub enum YamlInput {
    /// The path of a file that is also checked as a plain values file is.
    ValuesFile(String),
    File(String),
    Text(String),
}

pub struct Description {
    /// What it is within its cluster and type, where that can be said.
    pub identity: Option<String>,
    /// Every output, unknown unless the inputs give it.
    pub outputs: Value,
    pub facts: Facts,
    pub implied: Vec<Implied>,
}

/// A resource that must exist for another's sake, and is added unless the config already provides `fact`.
pub struct Implied {
    pub type_name: &'static str,
    pub name: String,
    pub inputs: Value,
    pub fact: String,
}

/// Opaque names of things within one cluster. Whoever provides one comes before whoever requires it.
#[derive(Clone, Debug, Default)]
pub struct Facts {
    pub provides: Vec<String>,
    /// Those of `provides` that hold once the operation's prelude is done.
    pub early: Vec<String>,
    /// Those of `provides` that can be read once the operation calls [`Progress::midway`].
    pub midway: Vec<String>,
    pub requires: Vec<String>,
    /// Those of `requires` that the plan has found not to hold yet. Not stored.
    pub missing: Vec<String>,
    /// Those of `missing` that its step waits for. The plan warns of each that no resource provides. Not stored.
    pub absent: Vec<Absent>,
    /// What no other resource may own too. Not stored.
    pub owns: Vec<String>,
    /// Those of `owns` that it takes over from another resource, which must let go of them in this run. Not stored.
    pub takes: Vec<String>,
    /// What its step will change, for the sake of others' `probes`. Not stored.
    pub brings: Vec<String>,
    /// If another resource brings one of these, that one goes first, and this one is planned again with
    /// [`PlanRequest::coming`]. Not stored.
    pub probes: Vec<String>,
}

/// Something that a resource names and that does not exist, perhaps because its name is misspelt.
#[derive(Clone, Debug)]
pub struct Absent {
    /// It ends with `name`, so the facts of other things of its sort differ only there.
    pub fact: String,
    /// What a message calls it.
    pub label: String,
    pub name: String,
    /// The names of the things of its sort that exist.
    pub alike: Vec<String>,
}

#[derive(Clone)]
pub struct PlanRequest {
    pub draft: ResourceConfig,
    pub prior: Option<egs_state::Resource>,
    /// The record that is removed to make way for it.
    pub displaced: Option<egs_state::Resource>,
    /// For that removal, and for the objects that leave the resource.
    pub removal: RemovalOptions,
    /// All of the stack's on this cluster, for what is remembered of an object that changes hands.
    pub records: Arc<[egs_state::Resource]>,
    pub implied: bool,
    /// It may take what it names from another owner.
    pub take_ownership: bool,
    /// An earlier step deletes what stands in its name now.
    pub is_recreated: bool,
    /// Something before it has yet to be applied, so what is missing now may exist by then.
    pub after_changes: bool,
    /// Those of its [`Facts::probes`] that an earlier step brings.
    pub coming: Vec<String>,
    /// The bodies of a first install's objects are wanted, which takes more work.
    pub detailed: bool,
    /// Objects to plan as if the credentials could not write them.
    pub unverified: Vec<egs_state::Object>,
    /// Names of the outputs that something reads.
    pub outputs_read: Vec<String>,
    pub timeout: Duration,
    pub key: Key,
}

pub struct PlanResponse {
    /// `None` if there is nothing to do.
    pub intent: Option<PlannedChange>,
    pub outputs: Value,
    pub facts: Facts,
    /// What to record: while the operation runs, or from now on if there is none. `None` for what egs does not own.
    pub memory: Option<ProviderData>,
    pub warnings: Vec<String>,
    /// Errors, unless planning again with what is coming withdraws them.
    pub objections: Vec<Failure>,
    /// What it needs and the cluster lacks. These errors and warnings count unless another step of the plan may bring it.
    pub unmet: Vec<Failure>,
    /// What exists could not be read, so it may differ unseen.
    pub is_unread: bool,
}

impl PlanResponse {
    /// With nothing to do, and nothing that others wait for.
    pub fn new(outputs: Value, memory: Option<ProviderData>) -> PlanResponse {
        let (intent, facts, warnings, objections, unmet, is_unread) = Default::default();
        PlanResponse { intent, outputs, facts, memory, warnings, objections, unmet, is_unread }
    }
}

pub struct PlannedChange {
    pub action: Action,
    pub reasons: Vec<Reason>,
    /// Lines for people, free of secrets.
    pub notes: Vec<String>,
    pub objects: Vec<ObjectChange>,
    pub effects: Vec<Effect>,
    /// All that shapes what it writes, secrets marked, for a saved plan's fingerprint. `None` means its inputs.
    pub basis: Option<Value>,
    /// It is a preview, to be planned again when its prerequisites are done.
    pub deferred: bool,
    /// A dry run was forbidden.
    pub read_only: bool,
    /// A guess, used only to start the longest chain first.
    pub cost: Duration,
    pub operation: Arc<dyn Operation>,
}

pub struct Removal {
    /// The record goes and nothing else does.
    pub forget: bool,
    /// An operator answers it by uninstalling each resource that has this one in `remove_after`.
    pub uninstalls_dependents: bool,
    /// Those of its facts that outlast it.
    pub stays: Vec<String>,
    pub notes: Vec<String>,
    pub objects: Vec<ObjectChange>,
    pub effects: Vec<Effect>,
    pub operation: Arc<dyn Operation>,
}

#[async_trait]
pub trait Operation: Send + Sync {
    fn has_early_phase(&self) -> bool {
        false
    }

    /// A guess, as [`PlannedChange::cost`] is.
    fn early_phase_cost(&self) -> Duration {
        Duration::ZERO
    }

    /// The facts whose providers go before the prelude. Those of [`Facts::requires`] go only before the rest.
    fn early_phase_requires(&self) -> Vec<String> {
        Vec::new()
    }

    /// Work that needs none of the unknown inputs, and so runs ahead of the rest. A removal's runs before whatever
    /// depends on the resource is removed.
    async fn early_phase(&self, _step: &Step<'_>) -> Result<(), Failure> {
        Ok(())
    }

    /// Whether it is still a preview when its turn comes, and needs [`Operation::prepare`] before it can be planned
    /// exactly.
    fn must_prepare(&self) -> bool {
        false
    }

    /// Does the part of the work that an exact plan needs. The resource is then planned once more.
    async fn prepare(&self, _step: &Step<'_>) -> Result<(), Failure> {
        Ok(())
    }

    /// `None` for a removal.
    async fn run(&self, step: &Step<'_>) -> Result<Option<Applied>, Failure>;

    /// Checks that what `run` has applied lasts. Once it reports a wait through [`Progress::doing`], the dependents
    /// go on, but removals and a rollout's next batch wait. An error fails the resource, which is recorded as incomplete
    /// with the memory that `run` gave.
    async fn confirm(&self, _step: &Step<'_>) -> Result<Confirmation, Failure> {
        Ok(Confirmation::Done)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Confirmation {
    Done,
    /// The answer depends on [`Progress::created_later`], so `confirm` is called again once those steps have run.
    Postponed,
}

pub struct Step<'a> {
    /// As the plan showed them. An operation deletes nothing else.
    pub objects: &'a [ObjectChange],
    /// As the approved plan showed them.
    pub effects: &'a [Effect],
    pub progress: &'a dyn Progress,
    /// A guess at how long this step and the longest chain after it take.
    pub remaining_path: Duration,
}

pub struct Applied {
    pub outputs: Value,
    pub memory: ProviderData,
}

pub trait Progress: Send + Sync {
    /// What the step is doing or waiting for now.
    fn doing(&self, what: &str);

    fn warn(&self, warning: &str);

    /// The step goes on, but its [`Facts::midway`] hold.
    fn midway(&self);

    /// The objects that are created on this cluster by steps that wait for this one. Once those have run, none.
    fn created_later(&self) -> Vec<egs_state::Object>;
}
