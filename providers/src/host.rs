//! What all clusters of a run share: Helm, and whatever was downloaded.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use egs_engine::{Diagnostic, Source};
use tokio::sync::OnceCell;

use crate::Settings;
use crate::helm::{Helm, Package};

pub(crate) struct Host {
    pub settings: Settings,
    helm: OnceCell<Helm>,
    pub pulled: Once<Arc<Package>>,
    pub downloaded: Once<Arc<Source>>,
}

impl Host {
    pub fn new(settings: Settings) -> Host {
        Host { settings, helm: OnceCell::new(), pulled: Once(Mutex::default()), downloaded: Once(Mutex::default()) }
    }

    /// Found at first use, so that a run with no chart to change starts no Helm.
    pub async fn helm(&self) -> Result<&Helm, Diagnostic> {
        self.helm.get_or_try_init(|| Helm::locate(&self.settings.tools)).await
    }
}

/// Fetches each thing once per run, so that apply uses the very bytes that were planned.
pub(crate) struct Once<T>(Mutex<HashMap<String, Arc<OnceCell<T>>>>);

impl<T: Clone> Once<T> {
    pub async fn get<E>(&self, key: String, fetch: impl Future<Output = Result<T, E>>) -> Result<T, E> {
        let cell = self.0.lock().unwrap_or_else(PoisonError::into_inner).entry(key).or_default().clone();
        cell.get_or_try_init(|| fetch).await.cloned()
    }
}
