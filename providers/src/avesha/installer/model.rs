//! The parsed form of an `egs-installer-config.yaml`, the config of Avesha's Bash installer, with its defaults, paths
//! and precedence rules resolved.

use egs_engine::yaml::Node;
use egs_engine::{Span, Value};

use super::clusters::{ClusterId, Clusters};

/// A value and its location in the config. A default value has the location of the block that omitted it.
#[derive(Clone)]
pub(super) struct Spanned<T> {
    pub value: T,
    pub span: Span,
}

pub(super) type Text = Spanned<String>;

impl<T> Spanned<T> {
    pub fn new(value: impl Into<T>, span: &Span) -> Spanned<T> {
        Spanned { value: value.into(), span: span.clone() }
    }
}

/// A whole installer config.
pub(super) struct Installer {
    pub span: Span,
    /// The name of the stack.
    pub name: Text,
    /// The `state` block, which is passed to `egs.yaml` unchanged.
    pub state: Option<Node>,
    pub extras: Extras,
    /// The names of the clusters that no longer exist.
    pub gone: Vec<Text>,
    pub clusters: Clusters,
    /// Where the EGS controller runs, whether or not this config installs it.
    pub hub: Hub,
    pub controller: Option<Release>,
    pub ui: Option<Release>,
    pub projects: Vec<Project>,
    pub registrations: Vec<Registration>,
    pub workers: Vec<Worker>,
    pub apps: Vec<App>,
    pub manifests: Vec<Manifest>,
    pub commands: Vec<Commands>,
}

/// Keys that egs adds to the format, mostly for tasks that Avesha's other scripts do.
pub(super) struct Extras {
    pub mirror: Option<Text>,
    pub license_file: Option<Text>,
    pub pricing_file: Option<Text>,
    pub namespaces_file: Option<Text>,
}

/// The cluster and the namespace of the EGS controller.
pub(super) struct Hub {
    pub cluster: ClusterId,
    pub namespace: Text,
}

/// The settings that releases, manifests and commands have in common.
pub(super) struct Step {
    pub span: Span,
    pub cluster: ClusterId,
    pub skip: bool,
    pub namespace: Text,
    pub verify: Option<Verify>,
}

/// The `verify_install` settings: how long to wait for the pods in the namespace, and whether a timeout is only a
/// warning.
pub(super) struct Verify {
    pub span: Span,
    pub seconds: u64,
    pub only_warn: bool,
}

/// A Helm release.
pub(super) struct Release {
    pub step: Step,
    pub name: Text,
    pub chart: Chart,
    pub login: Option<RegistryLogin>,
    pub values: Spanned<Value>,
    /// The `inline_values` as written, which give the source locations of `values`.
    pub inline_values: Option<Node>,
    pub helm_flags: Option<Spanned<Value>>,
}

pub(super) struct Chart {
    /// A local folder, an `oci://` reference, or a chart name in `repo`.
    pub reference: Text,
    pub repo: Option<Text>,
    pub version: Option<Text>,
    pub username: Option<Text>,
    pub password: Option<Text>,
}

/// The credentials for an image pull secret.
pub(super) struct RegistryLogin {
    pub registry: Text,
    pub username: Text,
    pub password: Text,
    pub email: Option<Text>,
}

/// An entry of `projects`: a KubeSlice project and its user.
pub(super) struct Project {
    pub name: Text,
    pub username: Text,
    pub skip: bool,
}

/// An entry of `cluster_registration`, which registers a worker cluster in a project.
pub(super) struct Registration {
    pub name: Text,
    pub project: Text,
    pub skip: bool,
    pub telemetry_enabled: Option<Spanned<bool>>,
    pub telemetry_endpoint: Option<Text>,
    pub telemetry_provider: Option<Text>,
    pub cloud_provider: Option<Text>,
    pub cloud_region: Option<Text>,
}

/// An entry of `kubeslice_worker_egs`: the EGS worker on one cluster.
pub(super) struct Worker {
    pub name: Text,
    /// The worker's release. Values that egs generates or looks up are removed from it, so that they are not
    /// overridden.
    pub release: Release,
    /// The worker's `worker_endpoint_override`: the address of its API server.
    pub endpoint: Option<Text>,
    pub monitoring: Option<Monitoring>,
    pub agent: Option<Agent>,
    pub gateway_nodes: GatewayNodes,
}

/// The Services from which a worker's monitoring URLs are looked up.
pub(super) struct Monitoring {
    pub prometheus: Service,
    pub grafana: Service,
}

pub(super) struct Service {
    pub namespace: Text,
    pub name: Text,
    pub service_type: Option<Text>,
}

/// The settings of a worker whose EGS agent gets its endpoint and key by lookup.
pub(super) struct Agent {
    /// The endpoint in the config, which is used if there is no UI.
    pub written_endpoint: Text,
}

/// Whether egs labels a worker's KubeSlice gateway nodes, only checks that one exists, or does neither.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum GatewayNodes {
    Label,
    Require,
    Ignore,
}

/// An entry of `additional_apps`.
pub(super) struct App {
    pub name: Text,
    pub release: Release,
}

/// An entry of `manifests`.
pub(super) struct Manifest {
    pub name: Text,
    pub step: Step,
    pub source: ManifestSource,
    /// The documents of `inline_yaml` and `overrides_yaml` that are merged over the source.
    pub overlays: Vec<Spanned<Value>>,
}

pub(super) enum ManifestSource {
    Url(Text),
    File(Text),
    Objects(Spanned<Value>),
}

/// An entry of `commands`.
pub(super) struct Commands {
    pub step: Step,
    /// Shell commands, ready to be evaluated.
    pub lines: Vec<Text>,
}

impl Installer {
    pub fn is_gone(&self, cluster: ClusterId) -> bool {
        self.gone.iter().any(|name| name.value == self.clusters.name(cluster))
    }
}
