//! The clusters that a run has reached, and the checks that each is the one that the state remembers.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use egs_state::State;
use futures::future::join_all;
use indexmap::IndexMap;

use crate::provider::{ClusterHandle, Connection, StackRecord};
use crate::{Cluster, Config, Context, Diagnostic, Key, Provider};

/// `None` is this machine, where resources without a cluster live.
pub(crate) type ClusterName = Option<String>;

pub(crate) struct Reached {
    pub site: Arc<dyn ClusterHandle>,
    pub server: String,
    pub claim: StackRecord,
    /// Whether the cluster holds `claim` already.
    pub claimed: bool,
    /// Those that another run will find too, the best first. A new claim's key is not among them.
    pub lasting_keys: Vec<Key>,
    pub record: egs_state::Cluster,
}

pub(crate) struct Sites {
    stack: String,
    lineage: String,
    adopt: bool,
    configured: IndexMap<String, Cluster>,
    recorded: BTreeMap<String, egs_state::Cluster>,
    /// `None` for a cluster that was tried and is out of reach.
    tried: HashMap<ClusterName, Option<Arc<Reached>>>,
    pub unreachable: Vec<Diagnostic>,
}

pub(crate) fn recorded_place<'a>(state: &'a State, record: &'a egs_state::Resource) -> &'a str {
    record.cluster.as_ref().map_or("", |name| state.clusters.get(name).map_or(name, |cluster| &cluster.id))
}

impl Sites {
    pub fn new(config: &Config, state: &State, adopt: bool) -> Sites {
        Sites {
            stack: config.name().to_owned(),
            lineage: state.lineage.clone(),
            adopt,
            configured: config.clusters.clone(),
            recorded: state.clusters.clone(),
            tried: HashMap::new(),
            unreachable: Vec::new(),
        }
    }

    pub fn get(&self, cluster: &ClusterName) -> Option<&Arc<Reached>> {
        self.tried.get(cluster)?.as_ref()
    }

    /// By name, which is empty for this machine.
    pub fn reached(&self) -> impl Iterator<Item = (&str, &Reached)> {
        self.tried.iter().filter_map(|(name, reached)| Some((name.as_deref().unwrap_or_default(), reached.as_deref()?)))
    }

    pub fn is_gone(&self, cluster: &ClusterName) -> bool {
        cluster.as_ref().and_then(|name| self.configured.get(name)).is_some_and(|cluster| cluster.gone)
    }

    /// The same for every name of one cluster.
    pub fn place(&self, cluster: Option<&str>) -> String {
        let Some(name) = cluster else { return String::new() };
        let record = self.get(&Some(name.to_owned())).map(|reached| &reached.record).or(self.recorded.get(name));
        record.map_or(name, |record| &record.id).to_owned()
    }

    pub async fn connect(
        &mut self,
        names: BTreeSet<ClusterName>,
        provider: &dyn Provider,
    ) -> Result<(), Vec<Diagnostic>> {
        let mut attempts = Vec::new();
        for name in names {
            if self.tried.contains_key(&name) || self.is_gone(&name) {
                continue;
            }
            // A name that only the state has may be a configured cluster's old one.
            let dropped = name.as_ref().filter(|name| !self.configured.contains_key(*name));
            match dropped.and_then(|name| self.by_id(&self.recorded.get(name)?.id)) {
                Some(reached) => _ = self.tried.insert(name, Some(reached)),
                None => attempts.push((name.as_deref().map(|name| self.access(name)), name)),
            }
        }
        let connections =
            join_all(attempts.iter().map(|(cluster, _)| provider.connect(&self.stack, cluster.as_ref()))).await;
        let mut errors = Vec::new();
        for ((cluster, name), connection) in attempts.into_iter().zip(connections) {
            let locate = |error: Diagnostic| {
                let error = error.within(name.as_ref().map_or("this machine".into(), |name| format!("cluster {name}")));
                cluster.as_ref().and_then(|cluster| cluster.span.as_ref()).into_iter().fold(error, Diagnostic::or_at)
            };
            let reached = match connection {
                Ok(connection) => {
                    self.admit(cluster.as_ref(), connection).map_err(|error| errors.push(locate(error))).ok()
                }
                Err(error) => {
                    self.unreachable.push(locate(error));
                    None
                }
            };
            self.tried.insert(name, reached.map(Arc::new));
        }
        if errors.is_empty() { Ok(()) } else { Err(errors) }
    }

    pub fn by_id(&self, id: &str) -> Option<Arc<Reached>> {
        self.tried.values().flatten().find(|reached| reached.record.id == id).cloned()
    }

    /// How to reach a cluster: as the config says, or else as the state remembers.
    fn access(&self, name: &str) -> Cluster {
        self.configured.get(name).cloned().unwrap_or_else(|| {
            let record = self.recorded.get(name);
            let context = record.map_or(Context::Unstated, |record| Context::Named(record.context.clone()));
            Cluster::new(name, context, record.and_then(|record| record.kubeconfig.clone()))
        })
    }

    fn admit(&self, cluster: Option<&Cluster>, connection: Connection) -> Result<Reached, Diagnostic> {
        let Connection { id, server, context, claim, salt, site } = connection;
        if let Some(recorded) =
            cluster.and_then(|cluster| self.recorded.get(&cluster.name)).filter(|recorded| recorded.id != id)
        {
            return Err(Diagnostic::error(format!(
                "context `{context}` leads to another cluster ({id}) than the state's ({})",
                recorded.id
            ))
            .help("point it at the right cluster; if that one no longer exists, give it `gone: true` under `clusters` and apply"));
        }
        let claimed = claim.as_ref().is_some_and(|claim| claim.lineage == self.lineage);
        // This machine serves every checkout, so another state there says nothing.
        if claim.is_some() && !claimed && !self.adopt && cluster.is_some() {
            let error = format!("it holds a stack named `{}` that this state does not know", self.stack);
            let help = "use the state that installed it, or give this stack another `name`; \
                        if that state is lost, pass --adopt";
            return Err(Diagnostic::error(error).help(help));
        }
        let claim_key = claim.as_ref().map(|claim| claim.key.clone());
        let lasting_keys = claim_key.into_iter().chain(salt.as_deref().map(Key::from_salt)).collect();
        let key = match claim.or_else(|| self.by_id(&id).map(|alias| alias.claim.clone())) {
            Some(claim) => claim.key,
            None => Key::generate()?,
        };
        let record =
            egs_state::Cluster { id, context, kubeconfig: cluster.and_then(|cluster| cluster.kubeconfig.clone()) };
        Ok(Reached {
            site,
            server,
            claim: StackRecord { lineage: self.lineage.clone(), key },
            claimed,
            lasting_keys,
            record,
        })
    }
}
