//! Implements the engine's `Provider` trait, which dispatches each resource to its type and connects to clusters. This
//! is also the CLI's entry point to the crate.
//!
//! A *pin* is the version and digest that `egs.lock` records for a remote chart or manifest.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Instant;

use async_trait::async_trait;
use egs_engine::provider::{Connection, Description, Facts, Failure, Implied, ResourceConfig, YamlInput};
use egs_engine::schema::TypeSpec;
use egs_engine::yaml::Node;
use egs_engine::{
    Address, Cluster, Config, Diagnostic, Key, LoadOptions, Provider, ResourceView, SecretSource, StaticResource,
    Storage,
};
use egs_state::{Backend, Resource, State};
use futures::Stream;
use tokio::sync::Semaphore;

use crate::avesha::{self, Account, Egs, lint};
use crate::backend;
use crate::backend::stack_record::{self, KeyStore};
use crate::cluster::{Access, Api, cluster_id, first_contact, salt};
use crate::convert::{self, Conversion};
use crate::inspect::{self, Status, images, outdated, preflight, render, troubleshoot};
use crate::lock::Unpacked;
use crate::nvidia::GpuOperator;
use crate::os::Settings;
use crate::resource::{self, Checkout, ClusterContext, PinRefresh, RunContext};
use crate::sync::Extensions;

/// The built-in modules, each as its name and its YAML.
const MODULES: [(&str, &str); 20] = [
    ("controller", include_str!("../modules/controller.yaml")),
    ("ui", include_str!("../modules/ui.yaml")),
    ("project", include_str!("../modules/project.yaml")),
    ("registration", include_str!("../modules/registration.yaml")),
    ("worker", include_str!("../modules/worker.yaml")),
    ("license", include_str!("../modules/license.yaml")),
    ("pricing", include_str!("../modules/pricing.yaml")),
    ("namespaces", include_str!("../modules/namespaces.yaml")),
    ("service_url", include_str!("../modules/service_url.yaml")),
    ("gpu_operator", include_str!("../modules/gpu_operator.yaml")),
    ("prometheus", include_str!("../modules/prometheus.yaml")),
    ("postgres", include_str!("../modules/postgres.yaml")),
    ("cert_manager", include_str!("../modules/cert_manager.yaml")),
    ("gateway", include_str!("../modules/gateway.yaml")),
    ("tpu_webhook", include_str!("../modules/tpu_webhook.yaml")),
    ("arena", include_str!("../modules/arena.yaml")),
    ("nvcf", include_str!("../modules/nvcf.yaml")),
    ("nvcf_control_plane", include_str!("../modules/nvcf_control_plane.yaml")),
    ("nvcf_compute", include_str!("../modules/nvcf_compute.yaml")),
    ("kkp", include_str!("../modules/kkp.yaml")),
];

/// The provider of all resource types.
#[derive(Clone)]
pub struct Kubernetes(Arc<RunContext>);

impl Kubernetes {
    pub fn new(settings: Settings) -> Kubernetes {
        let extensions = Extensions {
            indirect_objects: resource::indirect_objects,
            uninstallers: &avesha::UNINSTALLERS,
            readiness: &avesha::READINESS,
            overwritten: &avesha::OVERWRITTEN,
            node_operator: Some(&GpuOperator),
        };
        Kubernetes(Arc::new(RunContext::new(settings, extensions)))
    }

    /// Compiles a config, and fetches the modules that it takes from git.
    pub async fn compile(&self, root: &Node, dir: &Path, options: &LoadOptions) -> Result<Config, Vec<Diagnostic>> {
        loop {
            let compiled = Config::compile(root, dir, self, options);
            if !self.0.git_modules.fetch_missing(&self.0).await? {
                return compiled
                    .inspect(|config| _ = self.0.shared_values_files.set(resource::shared_values_files(config)));
            }
        }
    }

    /// Tells the provider where the state is stored. The stack's encryption key for resources without a cluster is
    /// stored there too.
    pub fn use_storage(&self, storage: &Storage) {
        self.0.storage.get_or_init(|| storage.clone());
    }

    /// Limits how many changed charts are planned at once, which bounds the memory of a plan.
    pub fn use_parallelism(&self, parallelism: usize) {
        self.0.chart_plans.get_or_init(|| Semaphore::new(parallelism.min(Semaphore::MAX_PERMITS)));
    }

    /// Returns the backend for shared state, or `None` for local state. No connection is made until the backend is
    /// used.
    pub fn shared_backend(&self, stack: &str, storage: &Storage) -> Option<Arc<dyn Backend>> {
        backend::shared(&self.0.settings, stack, storage)
    }

    /// Copies the stack's key for resources without a cluster, when the state moves to another backend.
    pub async fn copy_key(&self, stack: &str, from: &Storage, to: &Storage) -> Result<(), Diagnostic> {
        let Some(stack_record) = KeyStore::of(&self.0.settings, stack, from).await?.read().await? else {
            return Ok(());
        };
        KeyStore::of(&self.0.settings, stack, to).await?.write(stack, &stack_record).await
    }

    /// Loads this stack's pins from `egs.lock`. Remote charts and manifests must match them from then on.
    pub fn read_pins(&self, stack: &str) -> Result<(), Diagnostic> {
        self.0.lock.read(stack)
    }

    /// Makes each download that had no pin save one to `egs.lock`, instead of pinning only for this run.
    pub async fn save_new_pins(&self) -> Result<(), Diagnostic> {
        self.0.lock.save_new_pins().await
    }

    /// Pins and caches everything that the config downloads, and drops unused pins. The pins of the addresses that
    /// match `upgraded` are resolved again.
    pub async fn refresh_pins(&self, config: &Config, upgraded: &[String]) -> Result<PinRefresh, Vec<Diagnostic>> {
        resource::refresh(&self.0, config, self, upgraded).await
    }

    /// Writes the stack's pins and their content, which must be in the cache, to one bundle file. Returns the number of
    /// pins.
    pub async fn pack(&self, out: &Path) -> Result<usize, Diagnostic> {
        self.0.lock.pack(out).await
    }

    /// Fills the cache from a bundle that [`Kubernetes::pack`] wrote.
    pub async fn load_bundle(&self) -> Result<Option<Unpacked>, Diagnostic> {
        self.0.lock.load_bundle().await
    }

    /// Returns the contexts of the default kubeconfig.
    pub fn contexts(&self) -> Result<Vec<String>, Diagnostic> {
        Access::contexts(&self.0.settings)
    }

    /// Returns one side of an offline comparison between two Git revisions: this provider's config, in the repository
    /// at `root`.
    pub fn checkout<'a>(&'a self, root: &'a Path) -> Checkout<'a> {
        Checkout { root, run: &self.0 }
    }

    /// Checks whether the resources in the state exist and are healthy.
    pub async fn status(&self, config: &Config, state: &State) -> Status {
        inspect::status(&self.0, &Egs, config, state).await
    }

    /// Checks whether the clusters can run what the plan would install.
    pub async fn preflight(
        &self,
        clusters: &[Cluster],
        config_and_plan: Option<preflight::ConfigAndPlan<'_>>,
        options: &preflight::Options,
    ) -> preflight::Report {
        preflight::run(&self.0, &Egs, clusters, config_and_plan, options).await
    }

    /// Writes the troubleshooting archive to `out`.
    pub async fn troubleshoot(
        &self,
        clusters: &[Cluster],
        stack: Option<(&Config, &dyn Backend)>,
        options: &troubleshoot::Options,
        out: &Path,
    ) -> Result<troubleshoot::Outcome, Diagnostic> {
        troubleshoot::run(&self.0, &Egs, clusters, stack, options, out).await
    }

    /// Returns the container images that the config uses, without connecting to a cluster.
    pub async fn images(&self, config: &Config) -> images::Inventory {
        images::inventory(&self.0, self, config).await
    }

    /// Renders the resources' objects as YAML, without connecting to a cluster.
    pub fn render<'a>(
        &'a self,
        resources: Vec<StaticResource<'a>>,
        options: &'a render::ManifestOptions,
    ) -> impl Stream<Item = render::Rendered<'a>> {
        render::render(&self.0, self, resources, options)
    }

    /// Renders what needs no download, secret or cluster, to find its mistakes.
    pub async fn validate(&self, resources: Vec<StaticResource<'_>>) -> render::Validation {
        render::validate(&self.0, resources).await
    }

    /// Asks the repositories of the resources' charts for their newest versions.
    pub async fn outdated(
        &self,
        resources: Vec<StaticResource<'_>>,
        state: Option<&State>,
    ) -> (Vec<outdated::Row>, Vec<Diagnostic>) {
        outdated::rows(&self.0, self, resources, state).await
    }

    /// Converts a Helmfile to a config named `stack`, in the same folder. `environment` limits it to one.
    pub async fn convert_helmfile(
        &self,
        file: &Path,
        stack: &str,
        environment: Option<&str>,
    ) -> Result<Conversion, Diagnostic> {
        convert::helmfile::convert(&self.0, file, stack, environment).await
    }

    /// Writes a config named `stack` for the Helm releases of a context. `kubeconfig` is the path to write for it.
    pub async fn convert_releases(
        &self,
        context: &str,
        kubeconfig: Option<&str>,
        stack: &str,
    ) -> Result<Conversion, Diagnostic> {
        convert::releases::convert(&self.0, context, kubeconfig, stack).await
    }

    /// Returns the tokens of a project's accounts on Avesha's EGS platform, in the order of `accounts`. `hub` is the
    /// cluster of the EGS controller.
    pub async fn tokens(
        &self,
        hub: &Cluster,
        project: &str,
        accounts: &[Account<'_>],
    ) -> Result<Vec<String>, Diagnostic> {
        avesha::token(&self.0, hub, project, accounts).await
    }
}

#[async_trait]
impl Provider for Kubernetes {
    fn types(&self) -> &'static [TypeSpec] {
        &resource::SPECS
    }

    fn modules(&self) -> &'static [(&'static str, &'static str)] {
        &MODULES
    }

    fn home(&self) -> Option<PathBuf> {
        std::env::home_dir()
    }

    fn remote_module(&self, stack: &str, call: &Address, url: &str) -> Result<PathBuf, Diagnostic> {
        self.0.git_modules.locate(stack, call, url)
    }

    fn describe(&self, config: &ResourceConfig) -> Result<Description, Vec<Failure>> {
        resource::named(config.type_name)?.describe(config)
    }

    fn yaml_inputs(&self, config: &ResourceConfig) -> Vec<YamlInput> {
        resource::named(config.type_name).map(|kind| kind.yaml_inputs(config)).unwrap_or_default()
    }

    fn implied_by(&self, fact: &str) -> Option<Implied> {
        resource::implied_by(fact)
    }

    fn undone_by(&self, record: &Resource, key: &Key) -> Vec<String> {
        resource::managed(&record.type_name).map(|kind| kind.undone_by(record, key)).unwrap_or_default()
    }

    fn lint(&self, views: &[ResourceView<'_>]) -> Vec<Diagnostic> {
        lint::review(views)
    }

    async fn discover_facts(&self, config: &ResourceConfig) -> Result<Option<Facts>, Failure> {
        resource::named(config.type_name)?.discover_facts(&self.0, config).await
    }

    async fn secret(&self, source: &SecretSource) -> Result<String, Diagnostic> {
        self.0.secret(source).await
    }

    async fn connect(&self, stack: &str, cluster: Option<&Cluster>) -> Result<Connection, Diagnostic> {
        let Some(cluster) = cluster else {
            let stack_record = self.0.key_store(stack).await?.read().await?;
            let handle = Arc::new(ClusterContext::new(&self.0, stack, None));
            return Ok(Connection {
                id: String::new(),
                server: String::new(),
                context: String::new(),
                stack_record,
                salt: None,
                handle,
            });
        };
        let api = Arc::new(Api::connect(Access::resolve(cluster, &self.0.settings)?, stack).await?);
        let began = Instant::now();
        api.start_discovery();
        let (server, context) = (api.access().server(), api.access().context.clone());
        // The calls do not cancel each other, so that the same error comes first in every run.
        let first_calls = async {
            let (id, stack_record, salt) = tokio::join!(cluster_id(&api), stack_record::find(&api, stack), salt(&api));
            Ok((id?, stack_record?, salt))
        };
        let (id, stack_record, salt) = first_contact(&api, first_calls).await?;

        self.0.clusters_reached.fetch_add(1, Ordering::Relaxed);
        let handle =
            Arc::new(ClusterContext { latency: began.elapsed(), ..ClusterContext::new(&self.0, stack, Some(api)) });
        Ok(Connection { id, server, context, stack_record, salt, handle })
    }
}
