//! Remote content under the user's cache, each file named by its digest.

use std::fs::{self, DirBuilder};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use egs_engine::Diagnostic;
use tempfile::{NamedTempFile, TempDir};

use super::pin::Digest;
use crate::os::{Audience, Settings};

pub(super) struct Cache {
    folder: PathBuf,
    /// Serves for the run where the cache cannot be written.
    spare: OnceLock<io::Result<TempDir>>,
    audience: Arc<dyn Audience>,
}

/// Bytes that were checked against their digest, and a file that holds them.
pub(crate) struct Content {
    pub path: PathBuf,
    pub bytes: Vec<u8>,
}

impl Cache {
    pub fn new(settings: &Settings) -> Cache {
        Cache { folder: settings.cache.join("content"), spare: OnceLock::new(), audience: settings.audience.clone() }
    }

    /// A damaged file counts as absent.
    pub async fn get(&self, digest: &Digest) -> Option<Content> {
        let path = self.folder.join(digest.file_name());
        let bytes = tokio::fs::read(&path).await.ok()?;
        (Digest::of(&bytes) == *digest).then_some(Content { path, bytes })
    }

    pub fn put(&self, digest: &Digest, bytes: Vec<u8>) -> Result<Content, Diagnostic> {
        let path = store(&self.folder, digest, &bytes).or_else(|error| {
            let complaint = format!("cannot write the cache {}: {}", self.folder.display(), error.kind());
            let help = "set EGS_CACHE_DIR to a folder that can be written";
            let spare = self.spare.get_or_init(|| {
                let warning = format!("{complaint}, so the next run downloads again");
                self.audience.warn(Diagnostic::warning(warning).help(help));
                TempDir::with_prefix("egs-")
            });
            let stored = spare.as_ref().ok().and_then(|spare| store(spare.path(), digest, &bytes).ok());
            stored.ok_or_else(|| Diagnostic::error(complaint).help(help))
        })?;
        Ok(Content { path, bytes })
    }
}

/// For the user alone, since what took a login to fetch is private. A torn file fails its digest, so nothing is synced.
fn store(folder: &Path, digest: &Digest, bytes: &[u8]) -> io::Result<PathBuf> {
    folder.parent().map_or(Ok(()), fs::create_dir_all)?;
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    let (mut draft, path) = (NamedTempFile::new_in(folder)?, folder.join(digest.file_name()));
    draft.write_all(bytes)?;
    draft.persist(&path)?;
    Ok(path)
}
