//! Resolves references to outputs, secrets and API server addresses during one plan and its apply. A "node" is the
//! index of a resource in the graph.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, OnceLock, PoisonError, RwLock};

use super::connections::ConnectedCluster;
use super::upstream::Purpose;
use super::{Connections, PlanOptions, select};
use crate::config::Meta;
use crate::expr::{self, Bindings, Read, Reference, truthy};
use crate::graph::Graph;
use crate::provider::{Failure, PlanRequest, Progress, ReadResult};
use crate::redact::KnownSecrets;
use crate::{Config, Diagnostic, Provider, Span, Value, redact};

/// The graph, the connected clusters, and the values that expressions can read so far.
pub(crate) struct EvalContext {
    pub graph: Graph,
    pub connections: Connections,
    pub(super) purposes: Vec<Purpose>,
    secrets: HashMap<String, Value>,
    /// The config's secrets, and the inputs derived from them. They are gathered on first use.
    config_secrets: OnceLock<KnownSecrets>,
    /// For each node, the outputs that active resources read from it.
    readers: Vec<Vec<Read>>,
    outputs: RwLock<Vec<Value>>,
    /// The state records, by cluster id.
    records: HashMap<String, Arc<[egs_state::Resource]>>,
    options: PlanOptions,
}

impl EvalContext {
    /// Creates the context, reading only the secrets that the active resources and `outputs` use.
    pub(super) async fn new(
        graph: Graph,
        connections: Connections,
        active: &[bool],
        outputs: &[(String, Value)],
        config: &Config,
        provider: &dyn Provider,
    ) -> Result<EvalContext, Vec<Diagnostic>> {
        let resources =
            graph.nodes.iter().zip(active).filter(|(_, active)| **active).flat_map(|(resource, _)| resource.reads());
        let (mut readers, mut names) = (vec![Vec::new(); active.len()], BTreeSet::new());
        for read in resources.chain(outputs.iter().flat_map(|(_, value)| expr::reads(value))) {
            match &read.reference {
                Reference::Secret(name) => _ = names.insert(name.clone()),
                Reference::Outputs(address) => {
                    graph.position(address).into_iter().for_each(|node| readers[node].push(read.clone()))
                }
                _ => {}
            }
        }
        let (mut secrets, mut errors) = (HashMap::new(), Vec::new());
        for (name, (source, span)) in config.secrets.iter().filter(|(name, _)| names.contains(*name)) {
            match provider.secret(source).await {
                Ok(text) => _ = secrets.insert(name.clone(), Value::from(text).into_secret()),
                Err(error) => errors.push(error.at(span).within(format!("secret {name}"))),
            }
        }
        let outputs = RwLock::new(graph.nodes.iter().map(|resource| resource.description.outputs.clone()).collect());
        let purposes = select::purposes(&graph, active);
        let (config_secrets, records, options) = Default::default();
        let eval =
            EvalContext { graph, connections, purposes, secrets, config_secrets, readers, outputs, records, options };
        if errors.is_empty() { Ok(eval) } else { Err(errors) }
    }

    pub(super) fn remember(&mut self, state: &egs_state::State, options: &PlanOptions) {
        self.options = options.clone();
        let mut records: HashMap<&str, Vec<_>> = HashMap::new();
        for record in state.resources.values() {
            records.entry(super::recorded_cluster_id(state, record)).or_default().push(record.clone());
        }
        self.records =
            records.into_iter().map(|(cluster_id, records)| (cluster_id.to_owned(), records.into())).collect();
    }

    pub fn outputs(&self, node: usize) -> Value {
        self.outputs.read().unwrap_or_else(PoisonError::into_inner)[node].clone()
    }

    pub fn set_outputs(&self, node: usize, outputs: Value) {
        self.outputs.write().unwrap_or_else(PoisonError::into_inner)[node] = outputs;
    }

    pub fn bindings(&self) -> impl Bindings {
        |reference: &Reference, _: &Span| {
            Ok(match reference {
                Reference::Outputs(address) => self.graph.position(address).map(|node| self.outputs(node)),
                Reference::Secret(name) => self.secrets.get(name).cloned(),
                Reference::Server(name) => {
                    self.connections.get(&Some(name.clone())).map(|connected| connected.server.as_str().into())
                }
                _ => None,
            })
        }
    }

    /// Returns the node's cluster, or `None` if that cluster or one whose `server` the node reads is unreachable.
    pub fn cluster(&self, node: usize) -> Option<&Arc<ConnectedCluster>> {
        let resource = &self.graph.nodes[node];
        let lacks = |read: &Read| match &read.reference {
            Reference::Server(name) => self.connections.get(&Some(name.clone())).is_none(),
            _ => false,
        };
        self.connections.get(&resource.meta.cluster).filter(|_| !resource.reads().iter().any(lacks))
    }

    pub fn is_enabled(&self, node: usize) -> Result<bool, Diagnostic> {
        let resource = &self.graph.nodes[node];
        for (condition, span) in &resource.meta.when {
            let undecided = || {
                let error = Diagnostic::error("`when` reads something that is known only after apply").at(span);
                error.help(
                    "read only lookups of what exists now, and give `optional: true` to one that may find nothing",
                )
            };
            let holds = expr::evaluate(condition, &self.bindings())
                .and_then(|condition| Meta::holds(&condition, span)?.ok_or_else(undecided));
            if !holds.map_err(|error| resource.explain(error.into()))? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Builds the request that both plan and apply use. The plan then fills in the fields about upstream changes.
    pub fn request(
        &self,
        node: usize,
        connected: &ConnectedCluster,
        prior: Option<egs_state::Resource>,
    ) -> Result<PlanRequest, Diagnostic> {
        let resource = &self.graph.nodes[node];
        let all = || resource.description.outputs.entries().map(|(name, _)| name.to_owned()).collect();
        let read =
            self.readers[node].iter().flat_map(|read| read.path.first().map_or_else(all, |name| vec![name.clone()]));
        let inputs = resource.evaluate(&self.bindings())?;
        Ok(PlanRequest {
            config: resource.to_config(inputs),
            prior,
            replaces: None,
            removal: self.options.removal,
            records: self.records.get(&self.graph.cluster_ids[node]).cloned().unwrap_or_default(),
            implied: resource.implied,
            take_ownership: resource.meta.take_ownership,
            is_recreated: false,
            has_upstream_changes: false,
            changing_facts: Vec::new(),
            detailed: self.options.detailed,
            unverified: Vec::new(),
            outputs_read: read.collect::<BTreeSet<_>>().into_iter().collect(),
            timeout: resource.timeout(),
            key: connected.stack_record.key.clone(),
        })
    }

    /// Fails if some input is unknown. It is called for a node that has nothing left to wait for.
    pub fn require_known(&self, node: usize, request: &PlanRequest) -> Result<(), Diagnostic> {
        if request.config.inputs.is_known() {
            return Ok(());
        }
        let error = Diagnostic::error("it reads an output that nothing in this run will give");
        let help = "apply the skipped resource that it reads, or stop reading that output";
        Err(self.graph.nodes[node].explain(error.help(help).into()))
    }

    /// Returns `inputs` together with the values that they were built from, since a program may print only part of an
    /// input.
    pub fn secrets_of(&self, node: usize, inputs: &Value) -> Value {
        let bindings = self.bindings();
        let source = |read: Read| {
            let whole = bindings(&read.reference, &read.span).ok()??;
            Some(
                read.path
                    .iter()
                    .fold(&whole, |value, step| if value.is_map() { value.get(step) } else { value })
                    .clone(),
            )
        };
        Value::list(self.graph.nodes[node].reads().into_iter().filter_map(source).chain([inputs.clone()]))
    }

    /// Marks known secrets in outputs that come from a cluster, a program or an API.
    pub fn mark_outputs(&self, node: usize, outputs: Value) -> Value {
        let spec = &self.graph.nodes[node].spec;
        if !(spec.reads_only || spec.has_external_outputs) || outputs.children().all(Value::is_unknown) {
            return outputs;
        }
        let mut known = self.config_secrets.get_or_init(|| self.gather_config_secrets()).clone();
        // Only this node and its prerequisites count, so that the marks do not depend on which other task finishes
        // first.
        let (mut seen, mut pending) = (BTreeSet::from([node]), vec![node]);
        while let Some(node) = pending.pop() {
            let inputs = self.graph.nodes[node].evaluate(&self.bindings()).unwrap_or(Value::NULL);
            known.add(&self.secrets_of(node, &inputs));
            pending.extend(self.graph.dag.prerequisites(node).filter(|before| seen.insert(*before)));
        }
        known.mark(&outputs)
    }

    fn gather_config_secrets(&self) -> KnownSecrets {
        let only_secrets = |reference: &Reference, _: &Span| match reference {
            Reference::Secret(name) => Ok(self.secrets.get(name).cloned()),
            _ => Ok(None),
        };
        let inputs = self.graph.nodes.iter().filter_map(|resource| resource.evaluate(&only_secrets).ok());
        let mut known = KnownSecrets::default();
        inputs.chain(self.secrets.values().cloned()).for_each(|value| known.add(&value));
        known
    }

    /// Turns a provider's failure into a diagnostic that points into the config and hides the resource's secrets.
    pub fn explain(&self, node: usize, inputs: &Value, failure: Failure) -> Diagnostic {
        let diagnostic = redact::scrub(failure.diagnostic, &redact::mark_passwords(&self.secrets_of(node, inputs)));
        self.graph.nodes[node].explain(Failure { diagnostic, ..failure })
    }

    /// Reads a read-only resource. The result is accepted only if it has every key that others read and meets its
    /// `until`.
    pub async fn read(
        &self,
        node: usize,
        connected: &ConnectedCluster,
        request: &PlanRequest,
        progress: Option<&dyn Progress>,
    ) -> Result<ReadResult, Diagnostic> {
        let accept = |outputs: &Value| {
            let at = |read: &Read| {
                read.path.iter().try_fold(outputs, |value, step| match step.parse::<isize>() {
                    Ok(position) if value.is_list() => value.items().get(usize::try_from(position).unwrap_or(0)),
                    _ => Some(value.get(step)),
                })
            };
            if let Some(read) =
                self.readers[node].iter().find(|read| read.required && at(read).is_none_or(Value::is_null))
            {
                return Err(format!("it has no `{}` yet", read.path.join(".")));
            }
            let until = &self.graph.nodes[node].until;
            let bindings = self.bindings();
            let with_own = |reference: &Reference, span: &Span| match reference {
                Reference::Own => Ok(Some(outputs.clone())),
                other => bindings(other, span),
            };
            match expr::evaluate(until, &with_own) {
                Ok(holds) if until.is_null() || truthy(&holds) => Ok(()),
                Ok(_) => Err("its `until` does not hold yet".into()),
                Err(error) => Err(format!("its `until` cannot be evaluated yet: {error}")),
            }
        };
        let reading = connected.handle.read(request, &accept, progress).await;
        Ok(match reading.map_err(|failure| self.explain(node, &request.config.inputs, failure))? {
            ReadResult::Found(outputs) => ReadResult::Found(self.mark_outputs(node, outputs)),
            other => other,
        })
    }
}
