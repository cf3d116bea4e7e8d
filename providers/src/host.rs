//! What all clusters of a run share: Helm, the pins, and whatever was fetched, so that apply uses the very bytes
//! that were planned.

use std::sync::Arc;

use egs_engine::{Diagnostic, Source};
use tokio::sync::OnceCell;

use crate::Settings;
use crate::helm::{Helm, Package};
use crate::lock::{Lock, Subject};
use crate::once::Once;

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
            pulled: Once::default(),
            downloaded: Once::default(),
            printed: Once::default(),
        }
    }

    /// Found at first use, so that a run with no chart to change starts no Helm.
    pub async fn helm(&self) -> Result<&Helm, Diagnostic> {
        self.helm.get_or_try_init(|| Helm::locate(&self.settings.tools)).await
    }
}
