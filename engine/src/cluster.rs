//! A cluster as the config names it.

use std::path::PathBuf;

use crate::Span;

#[derive(Clone, Debug)]
pub struct Cluster {
    pub name: String,
    pub context: Context,
    /// As written, so relative to the config's folder.
    pub kubeconfig: Option<PathBuf>,
    pub(crate) gone: bool,
    pub(crate) span: Option<Span>,
}

impl Cluster {
    /// One that no config names.
    pub fn new(name: &str, context: Context, kubeconfig: Option<PathBuf>) -> Cluster {
        Cluster { name: name.to_owned(), context, kubeconfig, gone: false, span: None }
    }

    /// A context that is not stated goes by the cluster's name, and so says nothing of another name.
    pub(crate) fn is_reached_as(&self, other: &Cluster) -> bool {
        self.context != Context::Unstated && (&self.context, &self.kubeconfig) == (&other.context, &other.kubeconfig)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Context {
    Named(String),
    /// The config asks for the kubeconfig's current context.
    Current,
    Unstated,
}
