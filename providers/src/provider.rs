//! The engine's provider: it hands each resource to its type, and connects to clusters.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use egs_engine::provider::{Connection, Description, Draft, Facts, Failure, Implied, YamlInput};
use egs_engine::schema::TypeSpec;
use egs_engine::{Cluster, Config, Diagnostic, Key, Provider, SecretSource, Storage, View};
use egs_state::{Backend, Resource};

use crate::claim::{self, Keeper};
use crate::cluster::{Access, Api, ApiError};
use crate::host::Host;
use crate::lock::{self, Refreshed, Unpacked};
use crate::place::Place;
use crate::tools::Tools;
use crate::{Audience, lint, object, secret, store, types};

const FIRST_ANSWER_TIMEOUT: Duration = Duration::from_secs(20);

const MODULES: [(&str, &str); 17] = [
    ("controller", include_str!("../modules/controller.yaml")),
    ("ui", include_str!("../modules/ui.yaml")),
    ("project", include_str!("../modules/project.yaml")),
    ("registration", include_str!("../modules/registration.yaml")),
    ("worker", include_str!("../modules/worker.yaml")),
    ("license", include_str!("../modules/license.yaml")),
    ("pricing", include_str!("../modules/pricing.yaml")),
    ("namespaces", include_str!("../modules/namespaces.yaml")),
    ("service_url", include_str!("../modules/service_url.yaml")),
    ("cert_manager", include_str!("../modules/cert_manager.yaml")),
    ("gateway", include_str!("../modules/gateway.yaml")),
    ("tpu_webhook", include_str!("../modules/tpu_webhook.yaml")),
    ("arena", include_str!("../modules/arena.yaml")),
    ("nvcf", include_str!("../modules/nvcf.yaml")),
    ("nvcf_control_plane", include_str!("../modules/nvcf_control_plane.yaml")),
    ("nvcf_compute", include_str!("../modules/nvcf_compute.yaml")),
    ("kkp", include_str!("../modules/kkp.yaml")),
];

/// Where a run takes place.
pub struct Settings {
    /// The config's folder.
    pub dir: PathBuf,
    pub tools: Tools,
    pub cache: PathBuf,
    /// For the clusters that name none, in the place of `KUBECONFIG`.
    pub kubeconfig: Option<PathBuf>,
    /// If set, each cluster is the context of its own name in this file, and commands are skipped.
    pub sandbox_kubeconfig: Option<PathBuf>,
    pub audience: Arc<dyn Audience>,
}

/// The resource types, on Kubernetes and Helm.
#[derive(Clone)]
pub struct Kubernetes(pub(crate) Arc<Host>);

impl Kubernetes {
    pub fn new(settings: Settings) -> Kubernetes {
        Kubernetes(Arc::new(Host::new(settings)))
    }

    /// Says where the state is, and so where the key of resources that have no cluster is.
    pub fn use_storage(&self, storage: &Storage) {
        self.0.storage.get_or_init(|| storage.clone());
    }

    /// `None` for local state. Nothing is reached until the backend is used.
    pub fn shared_backend(&self, stack: &str, storage: &Storage) -> Option<Arc<dyn Backend>> {
        store::backend(&self.0, stack, storage)
    }

    /// For a state that moves: takes along the key of resources that have no cluster.
    pub async fn copy_key(&self, stack: &str, from: &Storage, to: &Storage) -> Result<(), Diagnostic> {
        let Some(claim) = Keeper::of(&self.0.settings, stack, from).await?.read().await? else { return Ok(()) };
        Keeper::of(&self.0.settings, stack, to).await?.write(stack, &claim).await
    }

    /// Holds remote charts and manifests to what `egs.lock` has for this stack.
    pub fn read_pins(&self, stack: &str) -> Result<(), Diagnostic> {
        self.0.lock.read(stack)
    }

    /// From now on, what is fetched without a pin gets one in `egs.lock`, and not just for this run.
    pub fn save_new_pins(&self) {
        self.0.lock.save_new_pins();
    }

    /// Pins and caches all that the config fetches, and drops the pins that it does not use. `upgrade` moves them too.
    pub async fn refresh_pins(&self, config: &Config, upgrade: bool) -> Result<Refreshed, Vec<Diagnostic>> {
        lock::refresh(&self.0, config, self, upgrade).await
    }

    /// Writes the stack's pins and their content, which must be in the cache, into one file. Gives their number.
    pub async fn pack(&self, out: &Path) -> Result<usize, Diagnostic> {
        self.0.lock.pack(out).await
    }

    /// Fills the cache from such a file.
    pub async fn unpack(&self, bundle: &Path) -> Result<Unpacked, Diagnostic> {
        self.0.lock.unpack(bundle).await
    }

    /// The contexts of the default kubeconfig.
    pub fn contexts(&self) -> Result<Vec<String>, Diagnostic> {
        Access::contexts(&self.0.settings)
    }
}

#[async_trait]
impl Provider for Kubernetes {
    fn types(&self) -> &'static [TypeSpec] {
        &types::SPECS
    }

    fn modules(&self) -> &'static [(&'static str, &'static str)] {
        &MODULES
    }

    fn home(&self) -> Option<PathBuf> {
        std::env::home_dir()
    }

    fn describe(&self, draft: &Draft) -> Result<Description, Vec<Failure>> {
        types::named(draft.type_name)?.describe(draft)
    }

    fn yaml_inputs(&self, draft: &Draft) -> Vec<YamlInput> {
        types::named(draft.type_name).map(|kind| kind.yaml_inputs(draft)).unwrap_or_default()
    }

    fn implied_by(&self, fact: &str) -> Option<Implied> {
        types::implied_by(fact)
    }

    fn undone_by(&self, record: &Resource, key: &Key) -> Vec<String> {
        types::managed(&record.type_name).map(|kind| kind.undone_by(record, key)).unwrap_or_default()
    }

    fn review(&self, views: &[View<'_>]) -> Vec<Diagnostic> {
        lint::review(views)
    }

    async fn survey(&self, draft: &Draft) -> Result<Option<Facts>, Failure> {
        types::named(draft.type_name)?.survey(&self.0, draft).await
    }

    async fn secret(&self, source: &SecretSource) -> Result<String, Diagnostic> {
        secret::read(source, &self.0).await
    }

    async fn connect(&self, stack: &str, cluster: Option<&Cluster>) -> Result<Connection, Diagnostic> {
        let Some(cluster) = cluster else {
            let claim = self.0.keeper(stack).await?.read().await?;
            let site = Arc::new(Place::new(&self.0, stack, None));
            return Ok(Connection {
                id: String::new(),
                server: String::new(),
                context: String::new(),
                claim,
                salt: None,
                site,
            });
        };
        let api = Arc::new(Api::connect(Access::resolve(cluster, &self.0.settings)?, stack).await?);
        let began = Instant::now();
        api.survey_kinds();
        let (server, context) = (api.access().server(), api.access().context.clone());
        let salt = async { Ok(uid_of(&api, "default").await.ok()) };
        let first_calls =
            async { tokio::try_join!(biased; uid_of(&api, "kube-system"), claim::find(&api, stack), salt) };
        let (id, claim, salt) = first_answer(&api, first_calls).await?;

        let claim = claim.map(|(_, claim)| claim);
        self.0.clusters_reached.fetch_add(1, Ordering::Relaxed);
        let site = Arc::new(Place { distance: began.elapsed(), ..Place::new(&self.0, stack, Some(api)) });
        Ok(Connection { id, server, context, claim, salt, site })
    }
}

/// A server that has never answered is not waited for long.
pub(crate) async fn first_answer<T>(
    api: &Api,
    calls: impl Future<Output = Result<T, Diagnostic>>,
) -> Result<T, Diagnostic> {
    let silence = || ApiError::unreachable(format!("no answer in {FIRST_ANSWER_TIMEOUT:?}")).into();
    let answer = tokio::time::timeout(FIRST_ANSWER_TIMEOUT, calls).await.unwrap_or_else(|_| Err(silence()));
    answer.map_err(|error| error.within(format!("context `{}`", api.access().context)))
}

/// For a namespace that cannot be deleted, this lasts as long as the cluster.
pub(crate) async fn uid_of(api: &Api, namespace: &str) -> Result<String, Diagnostic> {
    let live = api.metadata(&object::core("Namespace", None, namespace)).await?.unwrap_or_default();
    let uid = live["metadata"]["uid"].as_str().map(str::to_owned);
    uid.ok_or_else(|| {
        Diagnostic::error(format!("its server has no namespace {namespace}"))
            .help("check that it is a Kubernetes API server")
    })
}
