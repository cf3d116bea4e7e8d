//! Plans and applies resources on one fake cluster.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use egs_state::{Object, ProviderData, Status};

use super::cloud::Live;
use super::{Cloud, namespace, object_name, outputs, planned_facts, texts};
use crate::provider::{
    Applied, ClusterHandle, Confirmation, DiffLine, Effect, EffectKind, Failure, FieldChange, ObjectChange, Operation,
    OutputCheck, PlanRequest, PlanResponse, PlannedChange, Progress, ReadResult, Removal, RemovalRequest,
    ResourceConfig, StackRecord, Step,
};
use crate::{Action, Diagnostic, Reason, Value};

#[derive(Clone)]
pub struct FakeHandle {
    pub cloud: Cloud,
    pub context: String,
}

fn object(name: &str) -> Object {
    Object { api_version: "v1".into(), kind: "Fake".into(), namespace: None, name: name.into() }
}

fn change(action: Action, name: &str) -> ObjectChange {
    // A name that ends in `!` is like a chart's CRD: deleting it destroys what requires it, and no other resource can
    // take it over.
    let is_container = name.ends_with('!');
    ObjectChange {
        holds_data: name.ends_with('/'),
        unless_provided: (!is_container).then(|| name.into()),
        contains: is_container.then(|| name.into()),
        ..ObjectChange::new(action, object(name))
    }
}

/// Returns the diff of `value`. Its `Debug` format masks the secret fields.
fn diff(live: Option<&Live>, value: &Value) -> Vec<FieldChange> {
    let old = live.map(|live| DiffLine::Removed(format!("{:?}", live.value)));
    let lines = old.into_iter().chain([DiffLine::Added(format!("{value:?}"))]).collect();
    vec![FieldChange { path: "value".into(), lines, changed_by: None, list: None }]
}

impl FakeHandle {
    fn get(&self, name: &str) -> Option<Live> {
        self.cloud.get(&self.context, name)
    }

    fn set_stack_record(&self, stack_record: Option<StackRecord>) -> Result<(), Diagnostic> {
        self.cloud.tick()?;
        self.cloud.lock().clusters.entry(self.context.clone()).or_default().stack_record = stack_record;
        Ok(())
    }

    async fn begin(&self, verb: &str, name: &str, value: &Value) -> Result<(), Diagnostic> {
        self.cloud.note(format!("{verb} {name}"));
        self.cloud.work_on(name).await?;
        if self.cloud.lock().failing.contains(name) {
            return Err(Diagnostic::error(format!("the server refused {}", value.reveal())));
        }
        self.cloud.tick()
    }

    fn delete_shown(&self, step: &Step<'_>) -> Result<(), Diagnostic> {
        let mut deletions = step.objects.iter().filter(|change| change.action == Action::Delete);
        deletions.try_for_each(|change| self.cloud.delete(&self.context, &change.object.name))
    }
}

#[async_trait]
impl ClusterHandle for FakeHandle {
    async fn write_stack_record(&self, stack_record: &StackRecord) -> Result<(), Diagnostic> {
        self.set_stack_record(Some(stack_record.clone()))
    }

    async fn delete_stack_record(&self) -> Result<(), Diagnostic> {
        self.set_stack_record(None)
    }

    async fn plan(&self, request: &PlanRequest) -> Result<PlanResponse, Failure> {
        let (config, prior) = (&request.config, request.prior.as_ref());
        let (live, facts) = (self.get(&object_name(config)), planned_facts(config));
        let value = config.inputs.get("value");
        let provider_data = ProviderData {
            digest: request.key.digest(value),
            objects: facts.provides.iter().map(|name| object(name)).collect(),
            details: Default::default(),
        };
        let is_foreign = request.implied && prior.is_none() && live.is_some();
        let lists = |field: &str, name: &str| texts(config.inputs.get(field)).any(|listed| listed == name);
        let restarts: Vec<&String> = request.changing_facts.iter().filter(|name| lists("watches", name)).collect();
        let need = match (prior, &live) {
            _ if is_foreign => None,
            (None, None) => Some((Action::Create, Reason::New)),
            (None, Some(_)) => Some((Action::Adopt, Reason::Exists)),
            (Some(_), None) => Some((Action::Create, Reason::Drift)),
            (Some(prior), _) if prior.status == Status::Incomplete => Some((Action::Update, Reason::Incomplete)),
            _ if !config.inputs.is_known() => Some((Action::Update, Reason::Unknown)),
            (Some(prior), _) if prior.provider_data != provider_data => Some((Action::Update, Reason::Config)),
            _ if !restarts.is_empty() => Some((Action::Update, Reason::Secret)),
            (_, Some(live)) => (live.value != *value).then_some((Action::Update, Reason::Drift)),
        };
        let held: BTreeSet<&Object> = prior.iter().flat_map(|prior| &prior.provider_data.objects).collect();
        let written = facts.provides.iter().map(|name| {
            let action = match self.get(name) {
                None => Action::Create,
                Some(_) if lists("immutable", name) => Action::Replace,
                Some(_) => Action::Update,
            };
            let plain = change(action, name);
            ObjectChange {
                holds_data: plain.holds_data || lists("volumes", name),
                note: (action == Action::Replace).then(|| format!("it cannot become {}", value.reveal())),
                diff: if *name == object_name(config) { diff(live.as_ref(), value) } else { Vec::new() },
                ..plain
            }
        });
        let restart = |name: &&String| {
            Effect::new(
                EffectKind::Restart,
                object(&object_name(config)),
                format!("for {name}, with {}", value.reveal()),
            )
        };
        let is_missing = |name: &String| self.get(name).is_none() && !request.changing_facts.contains(name);
        let missing_error = |name| {
            Failure::from(Diagnostic::error(format!("{name} is missing for {}", value.reveal()))).field(["expects"])
        };
        let left =
            held.iter().filter(|old| !provider_data.objects.contains(old) && config.inputs.get("parts").is_known());
        let planned_change = need.map(|(action, reason)| PlannedChange {
            read_only: false,
            action,
            reasons: vec![reason],
            version: None,
            notes: Vec::new(),
            objects: written.chain(left.map(|old| change(Action::Delete, &old.name))).collect(),
            deferred: !config.inputs.is_known(),
            cost: Duration::from_secs(1),
            operation: Arc::new(Write {
                handle: self.clone(),
                config: config.clone(),
                provider_data: provider_data.clone(),
            }),
            effects: restarts.iter().map(restart).collect(),
            effective_inputs: None,
        });
        let objects: BTreeSet<&Object> = held.iter().copied().chain(&provider_data.objects).collect();
        Ok(PlanResponse {
            input_warnings: Vec::new(),
            change: planned_change,
            // Like a chart's revision, the outputs after a restart are known only after apply.
            outputs: outputs(config, live.as_ref().filter(|_| restarts.is_empty())).with("value", value.clone()),
            provider_data: (!is_foreign)
                .then(|| ProviderData { objects: ordered(&provider_data, objects), ..provider_data.clone() }),
            facts,
            warnings: Vec::new(),
            errors: texts(config.inputs.get("expects")).filter(is_missing).map(missing_error).collect(),
            dependency_errors: Vec::new(),
            is_unreadable: false,
        })
    }

    async fn plan_removal(&self, &RemovalRequest { record, .. }: &RemovalRequest<'_>) -> Result<Removal, Failure> {
        Ok(Removal {
            uninstalls_dependents: false,
            forget: false,
            remaining_facts: Vec::new(),
            notes: Vec::new(),
            objects: record.provider_data.objects.iter().map(|object| change(Action::Delete, &object.name)).collect(),
            operation: Arc::new(Remove { handle: self.clone(), name: record.provides[0].clone() }),
            effects: vec![Effect::new(EffectKind::Hook, object("delete-hook"), String::new())],
        })
    }

    async fn problems(&self, config: &ResourceConfig, _: &egs_state::Resource) -> Result<Vec<String>, Diagnostic> {
        let (name, mut cloud) = (object_name(config), self.cloud.lock());
        cloud.log.push(format!("checked {name}"));
        let left = cloud.unhealthy.get_mut(&name).filter(|left| **left > 0).map(|left| *left -= 1);
        Ok(Vec::from_iter(left.map(|()| "it is ill".to_owned())))
    }

    async fn read(
        &self,
        request: &PlanRequest,
        accept: &OutputCheck<'_>,
        progress: Option<&dyn Progress>,
    ) -> Result<ReadResult, Failure> {
        let config = &request.config;
        let mut reason = String::from("it does not exist");
        for _ in 0..if progress.is_some() { 200 } else { 1 } {
            match self.get(&object_name(config)).map(|live| outputs(config, Some(&live))) {
                Some(outputs) => match accept(&outputs) {
                    Ok(()) => return Ok(ReadResult::Found(outputs)),
                    Err(why) => reason = why,
                },
                None if config.inputs.get("optional").as_bool() == Some(true) => {
                    return Ok(ReadResult::Absent(
                        outputs(config, None).map_leaves(&|_| Value::NULL).with("found", false.into()),
                    ));
                }
                None => {}
            }
            tokio::task::yield_now().await;
        }
        Ok(ReadResult::NotYet(reason))
    }
}

/// Returns the desired objects, followed by those that are still to be deleted.
fn ordered(wanted: &ProviderData, all: BTreeSet<&Object>) -> Vec<Object> {
    wanted.objects.iter().chain(all.into_iter().filter(|object| !wanted.objects.contains(object))).cloned().collect()
}

struct Write {
    handle: FakeHandle,
    config: ResourceConfig,
    provider_data: ProviderData,
}

#[async_trait]
impl Operation for Write {
    fn has_early_phase(&self) -> bool {
        self.config.inputs.get("early").is_list()
    }

    async fn early_phase(&self, _step: &Step<'_>) -> Result<(), Failure> {
        let FakeHandle { cloud, context } = &self.handle;
        cloud.tick()?;
        texts(self.config.inputs.get("early")).for_each(|name| _ = cloud.put(context, &name, Value::NULL));
        cloud.note(format!("prepared {}", object_name(&self.config)));
        Ok(())
    }

    async fn run(&self, step: &Step<'_>) -> Result<Option<Applied>, Failure> {
        let (FakeHandle { cloud, context }, config) = (&self.handle, &self.config);
        let (name, value) = (object_name(config), config.inputs.get("value"));
        assert!(value.is_known() && value.as_str() != Some("panic"), "{name} cannot be written");
        step.progress.set_status(&format!("writing {}", value.reveal()));
        texts(config.inputs.get("written_first")).for_each(|part| _ = cloud.put(context, &part, Value::NULL));
        step.progress.mark_written();
        self.handle.begin("writing", &name, value).await?;
        let mut required = texts(config.inputs.get("requires")).chain(namespace(config));
        if let Some(missing) = required.find(|name| self.handle.get(name).is_none()) {
            return Err(Diagnostic::error(format!("{missing} does not exist")).into());
        }
        let live = cloud.put(context, &name, value.clone());
        texts(config.inputs.get("parts")).for_each(|part| _ = cloud.put(context, &part, Value::NULL));
        self.handle.delete_shown(step)?;
        cloud.tick()?;
        cloud.note(format!("wrote {name}"));
        Ok(Some(Applied { outputs: outputs(config, Some(&live)), provider_data: self.provider_data.clone() }))
    }

    async fn confirm(&self, step: &Step<'_>) -> Result<Confirmation, Failure> {
        let Some(awaited) = self.config.inputs.get("confirms").as_str() else { return Ok(Confirmation::Done) };
        if step.progress.created_later().iter().any(|object| object.name == awaited) {
            return Ok(Confirmation::Postponed);
        }
        let name = object_name(&self.config);
        step.progress.set_status("confirming");
        self.handle.cloud.work_on(&format!("confirming {name}")).await?;
        tokio::task::yield_now().await;
        self.handle.get(awaited).ok_or_else(|| Diagnostic::error(format!("{awaited} does not run")))?;
        self.handle.cloud.note(format!("confirmed {name}"));
        Ok(Confirmation::Done)
    }
}

struct Remove {
    handle: FakeHandle,
    name: String,
}

#[async_trait]
impl Operation for Remove {
    fn has_early_phase(&self) -> bool {
        self.handle.cloud.lock().has_pre_removals && self.name.bytes().last().is_some_and(|last| last % 2 == 0)
    }

    async fn early_phase(&self, _step: &Step<'_>) -> Result<(), Failure> {
        self.handle.begin("pre-removing", &self.name, &Value::NULL).await?;
        self.handle.cloud.note(format!("pre-removed {}", self.name));
        Ok(())
    }

    async fn run(&self, step: &Step<'_>) -> Result<Option<Applied>, Failure> {
        self.handle.begin("removing", &self.name, &Value::NULL).await?;
        self.handle.delete_shown(step)?;
        self.handle.cloud.tick()?;
        self.handle.cloud.note(format!("removed {}", self.name));
        Ok(None)
    }
}
