//! A cluster as the config names it.

use std::path::PathBuf;

use crate::Span;

#[derive(Clone, Debug)]
pub struct Cluster {
    pub name: String,
    pub context: Context,
    /// The path as written, which is relative to the config's folder.
    pub kubeconfig: Option<PathBuf>,
    pub(crate) gone: bool,
    pub(crate) span: Option<Span>,
}

impl Cluster {
    /// Creates a cluster that is not in the config.
    pub fn new(name: &str, context: Context, kubeconfig: Option<PathBuf>) -> Cluster {
        Cluster { name: name.to_owned(), context, kubeconfig, gone: false, span: None }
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
