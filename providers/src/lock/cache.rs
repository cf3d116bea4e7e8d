//! The cache of downloaded charts and manifests. Each file is named by the digest of its content.

use std::fs::{self, DirBuilder};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use egs_engine::Diagnostic;
use tempfile::{NamedTempFile, TempDir};

use super::pin::Digest;
use crate::os::{Notifier, Settings};

pub(super) struct Cache {
    folder: PathBuf,
    /// A temporary folder that is used for this run if the cache cannot be written.
    fallback: OnceLock<io::Result<TempDir>>,
    notifier: Arc<dyn Notifier>,
}

/// Content whose digest has been verified, and the file that holds it.
pub(crate) struct Content {
    pub path: PathBuf,
    pub bytes: Vec<u8>,
}

impl Cache {
    pub fn new(settings: &Settings) -> Cache {
        Cache { folder: settings.cache.join("content"), fallback: OnceLock::new(), notifier: settings.notifier.clone() }
    }

    /// Returns the content with this digest. A corrupt file counts as missing.
    pub async fn get(&self, digest: &Digest) -> Option<Content> {
        let path = self.folder.join(digest.file_name());
        let bytes = tokio::fs::read(&path).await.ok()?;
        (Digest::of(&bytes) == *digest).then_some(Content { path, bytes })
    }

    pub fn put(&self, digest: &Digest, bytes: Vec<u8>) -> Result<Content, Diagnostic> {
        let path = store(&self.folder, digest, &bytes).or_else(|error| {
            let error_text = format!("cannot write the cache {}: {}", self.folder.display(), error.kind());
            let help = "set EGS_CACHE_DIR to a folder that can be written";
            let fallback = self.fallback.get_or_init(|| {
                let warning = format!("{error_text}, so the next run downloads again");
                self.notifier.warn(Diagnostic::warning(warning).help(help));
                TempDir::with_prefix("egs-")
            });
            let stored = fallback.as_ref().ok().and_then(|fallback| store(fallback.path(), digest, &bytes).ok());
            stored.ok_or_else(|| Diagnostic::error(error_text).help(help))
        })?;
        Ok(Content { path, bytes })
    }
}

/// Writes a file that only the user can read, because the download may have needed a login. There is no fsync, since a
/// partly written file fails its digest check.
fn store(folder: &Path, digest: &Digest, bytes: &[u8]) -> io::Result<PathBuf> {
    folder.parent().map_or(Ok(()), fs::create_dir_all)?;
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    let (mut temp_file, path) = (NamedTempFile::new_in(folder)?, folder.join(digest.file_name()));
    temp_file.write_all(bytes)?;
    temp_file.persist(&path)?;
    Ok(path)
}
