//! What an installer config asks for, with its defaults, paths and precedence settled.

use egs_engine::yaml::Node;
use egs_engine::{Span, Value};

use super::clusters::{ClusterId, Clusters};

/// A value, and where it was written or else the block that left it to default.
#[derive(Clone)]
pub(super) struct Given<T> {
    pub value: T,
    pub span: Span,
}

pub(super) type Text = Given<String>;

impl<T> Given<T> {
    pub fn new(value: impl Into<T>, span: &Span) -> Given<T> {
        Given { value: value.into(), span: span.clone() }
    }
}

pub(super) struct Installer {
    pub span: Span,
    pub name: Text,
    pub state: Option<Node>,
    pub companions: Companions,
    /// The names of the clusters that no longer exist.
    pub gone: Vec<Text>,
    pub clusters: Clusters,
    /// Where the controller is, whether or not this config installs it.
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

/// egs's own keys, for what the vendor's other scripts do.
pub(super) struct Companions {
    pub mirror: Option<Text>,
    pub license_file: Option<Text>,
    pub pricing_file: Option<Text>,
    pub namespaces_file: Option<Text>,
}

pub(super) struct Hub {
    pub cluster: ClusterId,
    pub namespace: Text,
}

/// What releases, manifests and commands have in common.
pub(super) struct Step {
    pub span: Span,
    pub cluster: ClusterId,
    pub skip: bool,
    pub namespace: Text,
    pub verify: Option<Verify>,
}

pub(super) struct Verify {
    pub span: Span,
    pub seconds: u64,
    pub only_warn: bool,
}

pub(super) struct Release {
    pub step: Step,
    pub name: Text,
    pub chart: Chart,
    pub login: Option<RegistryLogin>,
    pub values: Given<Value>,
    /// For the lines of the values.
    pub inline_values: Option<Node>,
    pub helm_flags: Option<Given<Value>>,
}

pub(super) struct Chart {
    /// A folder, an `oci://` reference, or a name in `repo`.
    pub reference: Text,
    pub repo: Option<Text>,
    pub version: Option<Text>,
    pub username: Option<Text>,
    pub password: Option<Text>,
}

pub(super) struct RegistryLogin {
    pub registry: Text,
    pub username: Text,
    pub password: Text,
    pub email: Option<Text>,
}

pub(super) struct Project {
    pub name: Text,
    pub username: Text,
    pub skip: bool,
}

pub(super) struct Registration {
    pub name: Text,
    pub project: Text,
    pub skip: bool,
    pub telemetry_enabled: Option<Given<bool>>,
    pub telemetry_endpoint: Option<Text>,
    pub telemetry_provider: Option<Text>,
    pub cloud_provider: Option<Text>,
    pub cloud_region: Option<Text>,
}

pub(super) struct Worker {
    pub name: Text,
    /// Its values lack whatever is generated or fetched, so that those can stand.
    pub release: Release,
    pub endpoint: Option<Text>,
    pub monitoring: Option<Monitoring>,
    pub agent: Option<Agent>,
    pub gateway_nodes: GatewayNodes,
}

pub(super) struct Monitoring {
    pub prometheus: Service,
    pub grafana: Service,
}

pub(super) struct Service {
    pub namespace: Text,
    pub name: Text,
    pub service_type: Option<Text>,
}

/// The agent's endpoint and key are to be fetched.
pub(super) struct Agent {
    /// What the config says, which stands if there is no UI.
    pub written_endpoint: Text,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum GatewayNodes {
    Label,
    Require,
    Ignore,
}

pub(super) struct App {
    pub name: Text,
    pub release: Release,
}

pub(super) struct Manifest {
    pub name: Text,
    pub step: Step,
    pub source: ManifestSource,
    pub overlays: Vec<Given<Value>>,
}

pub(super) enum ManifestSource {
    Url(Text),
    File(Text),
    Objects(Given<Value>),
}

pub(super) struct Commands {
    pub step: Step,
    /// Shell text, ready to evaluate.
    pub lines: Vec<Text>,
}

impl Installer {
    pub fn is_gone(&self, cluster: ClusterId) -> bool {
        self.gone.iter().any(|name| name.value == self.clusters.name(cluster))
    }
}
