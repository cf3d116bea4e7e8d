//! Connects to the clusters of a run, and checks that each is the cluster that the state recorded. A "stack record" is
//! what the stack stores on a cluster: the id of its state (the lineage), and its key.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use egs_state::State;
use futures::future::join_all;
use indexmap::IndexMap;

use crate::provider::{ClusterHandle, Connection, StackRecord};
use crate::{Cluster, Config, Context, Diagnostic, Key, Provider};

/// A cluster's name in the config. `None` is the local machine, which holds the resources that have no cluster.
pub(crate) type ClusterName = Option<String>;

pub(crate) struct ConnectedCluster {
    pub handle: Arc<dyn ClusterHandle>,
    pub server: String,
    pub stack_record: StackRecord,
    /// Whether the cluster already holds `stack_record`.
    pub has_stack_record: bool,
    /// The keys that a later run will find too, in order of preference. A newly generated key is not among them.
    pub stable_keys: Vec<Key>,
    /// The cluster's entry for the state.
    pub record: egs_state::Cluster,
}

/// The clusters that a run has tried to connect to.
pub(crate) struct Connections {
    stack: String,
    lineage: String,
    adopt: bool,
    configured: IndexMap<String, Cluster>,
    recorded: BTreeMap<String, egs_state::Cluster>,
    /// The result of each attempt, which is `None` for an unreachable cluster.
    tried: HashMap<ClusterName, Option<Arc<ConnectedCluster>>>,
    pub unreachable: Vec<Diagnostic>,
}

/// Returns the id of the cluster that a resource in the state is on. The local machine's id is empty.
pub(crate) fn recorded_cluster_id<'a>(state: &'a State, record: &'a egs_state::Resource) -> &'a str {
    record.cluster.as_ref().map_or("", |name| state.clusters.get(name).map_or(name, |cluster| &cluster.id))
}

impl Connections {
    pub fn new(config: &Config, state: &State, adopt: bool) -> Connections {
        Connections {
            stack: config.name().to_owned(),
            lineage: state.lineage.clone(),
            adopt,
            configured: config.clusters.clone(),
            recorded: state.clusters.clone(),
            tried: HashMap::new(),
            unreachable: Vec::new(),
        }
    }

    pub fn get(&self, cluster: &ClusterName) -> Option<&Arc<ConnectedCluster>> {
        self.tried.get(cluster)?.as_ref()
    }

    /// Returns the connected clusters with their names. The local machine's name is empty.
    pub fn connected(&self) -> impl Iterator<Item = (&str, &ConnectedCluster)> {
        self.tried
            .iter()
            .filter_map(|(name, connected)| Some((name.as_deref().unwrap_or_default(), connected.as_deref()?)))
    }

    pub fn is_gone(&self, cluster: &ClusterName) -> bool {
        cluster.as_ref().and_then(|name| self.configured.get(name)).is_some_and(|cluster| cluster.gone)
    }

    /// Returns the cluster's id, which is the same for all of its names. A cluster whose id is unknown goes by its
    /// name.
    pub fn cluster_id(&self, cluster: Option<&str>) -> String {
        let Some(name) = cluster else { return String::new() };
        let record = self.get(&Some(name.to_owned())).map(|connected| &connected.record).or(self.recorded.get(name));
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
            // A name that is only in the state may be the former name of a configured cluster.
            let dropped = name.as_ref().filter(|name| !self.configured.contains_key(*name));
            match dropped.and_then(|name| self.by_id(&self.recorded.get(name)?.id)) {
                Some(connected) => _ = self.tried.insert(name, Some(connected)),
                None => attempts.push((name.as_deref().map(|name| self.settings_of(name)), name)),
            }
        }
        let results =
            join_all(attempts.iter().map(|(cluster, _)| provider.connect(&self.stack, cluster.as_ref()))).await;
        let mut errors = Vec::new();
        for ((cluster, name), connection) in attempts.into_iter().zip(results) {
            let locate = |error: Diagnostic| {
                let error = error.within(name.as_ref().map_or("this machine".into(), |name| format!("cluster {name}")));
                cluster.as_ref().and_then(|cluster| cluster.span.as_ref()).into_iter().fold(error, Diagnostic::or_at)
            };
            let connected = match connection {
                Ok(connection) => {
                    let verified = async {
                        check_environment(cluster.as_ref(), &connection).await?;
                        self.verify(cluster.as_ref(), connection)
                    };
                    verified.await.map_err(|error| errors.push(locate(error))).ok()
                }
                Err(error) => {
                    self.unreachable.push(locate(error));
                    None
                }
            };
            self.tried.insert(name, connected.map(Arc::new));
        }
        if errors.is_empty() { Ok(()) } else { Err(errors) }
    }

    pub fn by_id(&self, id: &str) -> Option<Arc<ConnectedCluster>> {
        self.tried.values().flatten().find(|connected| connected.record.id == id).cloned()
    }

    /// Returns the connection settings of a cluster from the config, or else from the state.
    fn settings_of(&self, name: &str) -> Cluster {
        self.configured.get(name).cloned().unwrap_or_else(|| {
            let unknown = || Cluster::new(name, Context::Unstated, None);
            self.recorded.get(name).map_or_else(unknown, |record| Cluster::recorded(name, record))
        })
    }

    fn verify(&self, cluster: Option<&Cluster>, connection: Connection) -> Result<ConnectedCluster, Diagnostic> {
        let Connection { id, server, context, stack_record, salt, handle } = connection;
        let home_namespace = cluster.and_then(|cluster| cluster.home_namespace.clone());
        if let Some(recorded) =
            cluster.and_then(|cluster| self.recorded.get(&cluster.name)).filter(|recorded| recorded.id != id)
        {
            if recorded.home_namespace != home_namespace {
                let old = recorded.home_namespace.as_deref().unwrap_or("unset");
                return Err(Diagnostic::error(format!("`home_namespace` was {old} when this stack was applied"))
                    .help("put it back; to move the stack, apply it with an empty state and --adopt"));
            }
            return Err(Diagnostic::error(format!(
                "context `{context}` leads to another cluster ({id}) than the state's ({})",
                recorded.id
            ))
            .help("point it at the right cluster; if that one no longer exists, give it `gone: true` under `clusters` and apply"));
        }
        // The two would get different ids, so a resource that moves between them would be deleted and created again.
        let is_alias = |it: &ConnectedCluster| it.server == server && it.record.home_namespace != home_namespace;
        if let Some((other, _)) =
            self.connected().find(|(name, it)| !name.is_empty() && cluster.is_some() && is_alias(it))
        {
            let error = format!("it has the same server as the cluster {other}, but another `home_namespace`");
            return Err(
                Diagnostic::error(error).help("give both the same one, which an existing state must already have")
            );
        }
        let has_stack_record = stack_record.as_ref().is_some_and(|stack_record| stack_record.lineage == self.lineage);
        // All checkouts share the local machine, so a stack record of another state is no conflict there.
        if stack_record.is_some() && !has_stack_record && !self.adopt && cluster.is_some() {
            let error = format!("it holds a stack named `{}` that this state does not know", self.stack);
            let help = "use the state that installed it, or give this stack another `name`; \
                        if that state is lost, pass --adopt";
            return Err(Diagnostic::error(error).help(help));
        }
        let stored_key = stack_record.as_ref().map(|stack_record| stack_record.key.clone());
        let stable_keys = stored_key.into_iter().chain(salt.as_deref().map(Key::from_salt)).collect();
        let key = match stack_record.or_else(|| self.by_id(&id).map(|alias| alias.stack_record.clone())) {
            Some(stack_record) => stack_record.key,
            None => Key::generate()?,
        };
        let record = egs_state::Cluster {
            id,
            context,
            kubeconfig: cluster.and_then(|cluster| cluster.kubeconfig.clone()),
            home_namespace,
        };
        Ok(ConnectedCluster {
            handle,
            server,
            stack_record: StackRecord { lineage: self.lineage.clone(), key },
            has_stack_record,
            stable_keys,
            record,
        })
    }
}

/// Fails before a first apply to a cluster that belongs to another environment of the config. After that apply, the
/// cluster's id in the state is the guard.
async fn check_environment(cluster: Option<&Cluster>, connection: &Connection) -> Result<(), Diagnostic> {
    for other in cluster.filter(|_| connection.stack_record.is_none()).into_iter().flat_map(|it| &it.foreign_stacks) {
        if connection.handle.has_stack(other).await? {
            let error =
                format!("context `{}` leads to a cluster of another environment, `{other}`", connection.context);
            let help = "point it at the right cluster; to share one, write the same `context` for both environments";
            return Err(Diagnostic::error(error).help(help));
        }
    }
    Ok(())
}
