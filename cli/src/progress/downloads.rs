//! Shows a progress bar for each tool, such as Helm, that egs downloads.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use egs_providers::tools::DownloadProgress;
use indicatif::{DecimalBytes, ProgressBar};

use crate::ui::Ui;

pub struct Downloads {
    ui: Ui,
    bars: Mutex<HashMap<String, ProgressBar>>,
}

impl Downloads {
    pub fn new(ui: Ui) -> Downloads {
        Downloads { ui, bars: Mutex::default() }
    }

    fn bars(&self) -> MutexGuard<'_, HashMap<String, ProgressBar>> {
        self.bars.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl DownloadProgress for Downloads {
    fn started(&self, package: &str, bytes: Option<u64>) {
        let size = bytes.map(|bytes| format!(" ({})", DecimalBytes(bytes))).unwrap_or_default();
        self.ui.note(&format!("Fetching {package}{size} into the cache."));
        let bar = self.ui.bar(bytes, "  {msg:26} {bar:24.cyan/dim} {decimal_bytes} {elapsed:.dim}");
        self.bars().insert(package.to_owned(), bar.with_message(package.to_owned()));
    }

    fn advanced(&self, package: &str, bytes: u64) {
        if let Some(bar) = self.bars().get(package) {
            bar.inc(bytes);
        }
    }

    fn finished(&self, package: &str) {
        self.bars().remove(package);
    }
}
