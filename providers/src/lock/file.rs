//! Reads and updates the file `egs.lock`, which pins remote charts and manifests. Other tasks and processes may update
//! it concurrently.

use std::fs::{self, File, Permissions, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use egs_engine::{Diagnostic, Source};

use super::format::{self, Entries, Stacks};

const NAME: &str = "egs.lock";
const LOCK_TIMEOUT: Duration = Duration::from_secs(30);
const LOCK_POLL: Duration = Duration::from_millis(10);

pub(super) struct LockFile {
    path: PathBuf,
}

/// Whether an update could be written to disk.
pub(super) enum Written {
    Yes,
    /// The file could not be written, for this reason.
    No(String),
}

impl LockFile {
    pub fn in_folder(dir: &Path) -> LockFile {
        let path = dir.join(NAME);
        // Follow a symlink, because the atomic rename would replace the link and leave its target unchanged.
        LockFile { path: fs::read_link(&path).map_or(path, |target| dir.join(target)) }
    }

    pub fn read(&self) -> Result<Stacks, Diagnostic> {
        if matches!(self.path.try_exists(), Ok(false)) {
            return Ok(Stacks::new());
        }
        format::parse(&self.path.display().to_string(), &Source::read(&self.path)?)
    }

    /// Applies `change` to one stack's entries as they are on disk now. The file is removed if no entries remain.
    pub async fn update(
        &self,
        stack: &str,
        change: impl FnOnce(&mut Entries) -> Result<(), Diagnostic>,
    ) -> Result<Written, Diagnostic> {
        let unwritten = |error: io::Error| Written::No(format!("cannot write {}: {error}", self.path.display()));
        let _guard = match self.lock_folder().await {
            Ok(guard) => guard,
            Err(error) => return Ok(unwritten(error)),
        };
        let mut stacks = self.read()?;
        change(stacks.entry(stack.to_owned()).or_default())?;
        stacks.retain(|_, entries| !entries.is_empty());
        let stored = if stacks.is_empty() { fs::remove_file(&self.path) } else { self.write(&format::render(&stacks)) };
        Ok(stored.map_or_else(unwritten, |()| Written::Yes))
    }

    fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(Path::new("."))
    }

    /// Locks the folder. The file itself is replaced on each write, and a separate lock file would clutter the
    /// checkout.
    async fn lock_folder(&self) -> io::Result<File> {
        let (folder, began) = (File::open(self.folder())?, Instant::now());
        // Other errors are ignored: on a file system without locks, the write is still atomic.
        while let Err(TryLockError::WouldBlock) = folder.try_lock() {
            if began.elapsed() > LOCK_TIMEOUT {
                return Err(io::Error::other(format!("another process kept its folder locked for {LOCK_TIMEOUT:?}")));
            }
            tokio::time::sleep(LOCK_POLL).await;
        }
        Ok(folder)
    }

    fn write(&self, text: &str) -> io::Result<()> {
        let mut temp_file = tempfile::Builder::new()
            .prefix(".egs.lock.")
            .permissions(Permissions::from_mode(0o666))
            .tempfile_in(self.folder())
            // Keep only the error's kind, because its text names a temporary file that means nothing to the user.
            .map_err(|error| error.kind())?;
        if let Ok(old) = fs::metadata(&self.path) {
            temp_file.as_file().set_permissions(old.permissions())?;
        }
        temp_file.write_all(text.as_bytes())?;
        temp_file.as_file().sync_all()?;
        temp_file.persist(&self.path)?;
        Ok(())
    }
}
