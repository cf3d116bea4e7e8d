//! A cluster as the config names it.

use std::path::PathBuf;

use crate::Span;

#[derive(Clone, Debug)]
pub struct Cluster {
    pub name: String,
    pub context: Context,
    /// The path as written, which is relative to the config's folder.
    pub kubeconfig: Option<PathBuf>,
    /// The namespace that holds the stack record and identifies the cluster, in place of `kube-system`.
    pub home_namespace: Option<String>,
    pub(crate) gone: bool,
    /// The stacks of the config's other environments that are not meant to be on this cluster.
    pub(crate) foreign_stacks: Vec<String>,
    pub(crate) span: Option<Span>,
}

impl Cluster {
    /// Creates a cluster that is not in the config.
    pub fn new(name: &str, context: Context, kubeconfig: Option<PathBuf>) -> Cluster {
        Cluster {
            name: name.to_owned(),
            context,
            kubeconfig,
            home_namespace: None,
            gone: false,
            foreign_stacks: Vec::new(),
            span: None,
        }
    }

    /// Creates a cluster that only the state still names.
    pub fn recorded(name: &str, record: &egs_state::Cluster) -> Cluster {
        let cluster = Cluster::new(name, Context::Named(record.context.clone()), record.kubeconfig.clone());
        Cluster { home_namespace: record.home_namespace.clone(), ..cluster }
    }

    /// Whether the config names one context for both. The current context may be another one in each run.
    pub(crate) fn has_same_context(&self, other: &Cluster) -> bool {
        let context = |cluster: &Cluster| match &cluster.context {
            Context::Named(name) => Some(name.clone()),
            Context::Unstated => Some(cluster.name.clone()),
            Context::Current => None,
        };
        context(self).is_some() && (context(self), &self.kubeconfig) == (context(other), &other.kubeconfig)
    }

    /// Whether both clusters have the same context and kubeconfig. An unstated context defaults to the cluster's name,
    /// so it never matches another cluster's.
    pub(crate) fn is_reached_as(&self, other: &Cluster) -> bool {
        self.context != Context::Unstated && (&self.context, &self.kubeconfig) == (&other.context, &other.kubeconfig)
    }
}

/// The kubeconfig context of a cluster.
#[derive(Clone, Debug, PartialEq)]
pub enum Context {
    Named(String),
    /// The config asks for the kubeconfig's current context.
    Current,
    Unstated,
}
