//! Writes a `.tar.gz` file atomically, with permissions that let only its owner read it.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use egs_engine::Diagnostic;
use flate2::write::GzEncoder;
use tempfile::NamedTempFile;

/// The magic number at the start of a gzip file.
const GZIP: [u8; 2] = [0x1f, 0x8b];

/// An archive that is built in a temporary file, and moved to `path` by [`Archive::finish`].
pub(crate) struct Archive {
    path: PathBuf,
    builder: tar::Builder<GzEncoder<NamedTempFile>>,
}

impl Archive {
    /// Starts an archive. An existing file at `path` may be overwritten only if it is empty or a gzip file.
    pub fn create(path: &Path) -> Result<Archive, Diagnostic> {
        if path.exists() && !path.is_file() {
            return Err(unwritable(path, io::Error::other("it is not a regular file")));
        }
        let mut start = Vec::new();
        if File::open(path).and_then(|old| old.take(2).read_to_end(&mut start)).is_ok_and(|n| n > 0) && start != GZIP {
            return Err(unwritable(path, io::Error::other("it exists and is not an archive")));
        }
        let folder = path.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."));
        let temp_file =
            NamedTempFile::with_prefix_in(".egs-", folder).map_err(|error| unwritable(path, error.kind().into()))?;
        Ok(Archive { path: path.to_owned(), builder: tar::Builder::new(GzEncoder::new(temp_file, Default::default())) })
    }

    pub fn add(&mut self, name: &str, bytes: &[u8]) -> Result<(), Diagnostic> {
        let mut header = tar::Header::new_gnu();
        header.set_size(bytes.len() as u64);
        header.set_mode(0o600);
        header.set_mtime(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs());
        self.builder.append_data(&mut header, name, bytes).map_err(|error| unwritable(&self.path, error))
    }

    pub fn finish(self) -> Result<(), Diagnostic> {
        let Archive { path, builder } = self;
        let store = || builder.into_inner()?.finish()?.persist(&path)?.sync_all();
        store().map_err(|error| unwritable(&path, error))
    }
}

fn unwritable(path: &Path, error: io::Error) -> Diagnostic {
    Diagnostic::error(format!("cannot write {}: {error}", path.display())).help("give --out another file")
}
