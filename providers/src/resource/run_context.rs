//! The data that all clusters share during one run of egs: Helm, the lock file, and everything that was downloaded.
//!
//! Downloads are cached so that apply uses exactly the bytes that were planned.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::atomic::AtomicUsize;
use std::sync::{Arc, OnceLock};

use crate::backend::secret::{self, CommandOutputs};
use crate::sync::Extensions;
use egs_engine::{Diagnostic, SecretSource, Source, Storage};
use futures::future::BoxFuture;
use tokio::sync::{OnceCell, Semaphore};

use super::git::GitModules;
use crate::backend::stack_record::KeyStore;
use crate::helm::{Helm, Package};
use crate::lock::{Digest, Lock, Subject};
use crate::os::Settings;
use crate::os::once::OnceMap;

pub(crate) struct RunContext {
    pub settings: Arc<Settings>,
    /// The rules that are specific to a product, such as how its operator uninstalls a release.
    pub extensions: Extensions,
    helm: OnceCell<Helm>,
    /// The `egs.lock` file, which pins remote charts and manifests.
    pub lock: Lock,
    /// Where the state is stored. If unset, the state is local.
    pub storage: OnceLock<Storage>,
    /// Limits how many changed charts are planned at once, since each holds its renders meanwhile. If unset, there is
    /// no limit.
    pub chart_plans: OnceLock<Semaphore>,
    /// The number of clusters that this run has connected to.
    pub clusters_reached: AtomicUsize,
    /// The local charts that were opened, by path.
    pub local_charts: OnceMap<PathBuf, Arc<Package>>,
    /// The remote charts that were pulled.
    pub remote_charts: OnceMap<Subject, Arc<Package>>,
    /// The manifests that were downloaded from URLs.
    pub manifests: OnceMap<Subject, Arc<Source>>,
    /// The folder that holds each git repository, by the digest that it was pinned to when it was asked for.
    pub checkouts: OnceMap<(Subject, Option<Digest>), PathBuf>,
    pub git_modules: GitModules,
    /// What Kustomize built from each folder.
    pub kustomizations: OnceMap<PathBuf, Arc<Source>>,
    /// The values files that are given to different charts, and so hold keys that some of those lack.
    pub shared_values_files: OnceLock<BTreeSet<PathBuf>>,
    /// The output of each command that supplies a secret, so that the command runs only once.
    command_outputs: CommandOutputs,
}

impl RunContext {
    pub fn new(settings: Settings, extensions: Extensions) -> RunContext {
        RunContext {
            lock: Lock::new(&settings),
            settings: Arc::new(settings),
            extensions,
            helm: OnceCell::new(),
            storage: OnceLock::new(),
            chart_plans: OnceLock::new(),
            clusters_reached: AtomicUsize::new(0),
            local_charts: OnceMap::default(),
            remote_charts: OnceMap::default(),
            manifests: OnceMap::default(),
            checkouts: OnceMap::default(),
            git_modules: GitModules::default(),
            kustomizations: OnceMap::default(),
            shared_values_files: OnceLock::new(),
            command_outputs: OnceMap::default(),
        }
    }

    pub async fn key_store(&self, stack: &str) -> Result<KeyStore, Diagnostic> {
        KeyStore::of(&self.settings, stack, self.storage.get().unwrap_or(&Storage::LOCAL)).await
    }

    pub async fn secret(&self, source: &SecretSource) -> Result<String, Diagnostic> {
        secret::read(source, &self.settings, &self.command_outputs).await
    }

    /// Returns Helm, which is located on first use so that a run with no chart to change never starts it.
    pub fn helm(&self) -> BoxFuture<'_, Result<&Helm, Diagnostic>> {
        Box::pin(async move { self.helm.get_or_try_init(|| Helm::locate(&self.settings.tools)).await })
    }
}
