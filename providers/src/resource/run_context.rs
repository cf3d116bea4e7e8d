//! What all clusters of a run share: Helm, the pins, and whatever was fetched, so that apply uses the very bytes
//! that were planned.

use std::path::PathBuf;
use std::sync::atomic::AtomicUsize;
use std::sync::{Arc, OnceLock};

use crate::backend::secret::{self, CommandOutputs};
use crate::sync::Extensions;
use egs_engine::{Diagnostic, SecretSource, Source, Storage};
use futures::future::BoxFuture;
use tokio::sync::OnceCell;

use crate::backend::stack_record::KeyStore;
use crate::helm::{Helm, Package};
use crate::lock::{Lock, Subject};
use crate::os::Settings;
use crate::os::once::Once;

pub(crate) struct RunContext {
    pub settings: Arc<Settings>,
    pub extensions: Extensions,
    helm: OnceCell<Helm>,
    pub lock: Lock,
    /// Local unless it is set.
    pub storage: OnceLock<Storage>,
    pub clusters_reached: AtomicUsize,
    /// Local charts, by path.
    pub opened: Once<PathBuf, Arc<Package>>,
    pub pulled: Once<Subject, Arc<Package>>,
    pub downloaded: Once<Subject, Arc<Source>>,
    printed: CommandOutputs,
}

impl RunContext {
    pub fn new(settings: Settings, extensions: Extensions) -> RunContext {
        RunContext {
            lock: Lock::new(&settings),
            settings: Arc::new(settings),
            extensions,
            helm: OnceCell::new(),
            storage: OnceLock::new(),
            clusters_reached: AtomicUsize::new(0),
            opened: Once::default(),
            pulled: Once::default(),
            downloaded: Once::default(),
            printed: Once::default(),
        }
    }

    pub async fn keeper(&self, stack: &str) -> Result<KeyStore, Diagnostic> {
        KeyStore::of(&self.settings, stack, self.storage.get().unwrap_or(&Storage::LOCAL)).await
    }

    pub async fn secret(&self, source: &SecretSource) -> Result<String, Diagnostic> {
        secret::read(source, &self.settings, &self.printed).await
    }

    /// Found at first use, so that a run with no chart to change starts no Helm.
    pub fn helm(&self) -> BoxFuture<'_, Result<&Helm, Diagnostic>> {
        Box::pin(async move { self.helm.get_or_try_init(|| Helm::locate(&self.settings.tools)).await })
    }
}
