//! What all clusters of a run share: Helm, the pins, and whatever was fetched.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use egs_engine::{Diagnostic, Source};
use tokio::sync::OnceCell;

use crate::Settings;
use crate::helm::{Helm, Package};
use crate::lock::{Lock, Subject};

pub(crate) struct Host {
    pub settings: Settings,
    helm: OnceCell<Helm>,
    pub lock: Lock,
    pub pulled: Once<Subject, Arc<Package>>,
    pub downloaded: Once<Subject, Arc<Source>>,
    /// What secrets' commands gave, by program and arguments.
    pub printed: Once<(String, Vec<String>), Result<String, Diagnostic>>,
}

impl Host {
    pub fn new(settings: Settings) -> Host {
        Host {
            lock: Lock::new(&settings),
            settings,
            helm: OnceCell::new(),
            pulled: Once(Mutex::default()),
            downloaded: Once(Mutex::default()),
            printed: Once(Mutex::default()),
        }
    }

    /// Found at first use, so that a run with no chart to change starts no Helm.
    pub async fn helm(&self) -> Result<&Helm, Diagnostic> {
        self.helm.get_or_try_init(|| Helm::locate(&self.settings.tools)).await
    }
}

/// Fetches each thing once per run, so that apply uses the very bytes that were planned.
pub(crate) struct Once<K, T>(Mutex<BTreeMap<K, Arc<OnceCell<T>>>>);

impl<K: Ord, T: Clone> Once<K, T> {
    pub async fn get<E>(&self, key: K, fetch: impl Future<Output = Result<T, E>>) -> Result<T, E> {
        let cell = self.0.lock().unwrap_or_else(PoisonError::into_inner).entry(key).or_default().clone();
        cell.get_or_try_init(|| fetch).await.cloned()
    }
}
