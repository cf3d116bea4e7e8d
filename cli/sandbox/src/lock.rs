//! Advisory file locks. The kernel releases them when their process ends, so they cannot go stale as a PID file can.

use std::fs::{File, TryLockError};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use crate::Error;

const POLL: Duration = Duration::from_millis(20);

pub(crate) struct Lock {
    file: File,
    path: PathBuf,
}

impl Lock {
    /// Locks an existing file or folder. `holder` names the likely current holder, for the timeout error.
    pub async fn acquire(path: &Path, timeout: Duration, holder: &str) -> Result<Self, Error> {
        let file = File::open(path).map_err(Error::file(path))?;
        let deadline = Instant::now() + timeout;
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(Self { file, path: path.to_owned() }),
                Err(TryLockError::Error(reason)) => return Err(Error::file(path)(reason)),
                Err(TryLockError::WouldBlock) if Instant::now() < deadline => tokio::time::sleep(POLL).await,
                Err(TryLockError::WouldBlock) => {
                    let awaited = format!("{holder} to let go of {}", path.display());
                    return Err(Error::Timeout { awaited, waited: timeout });
                }
            }
        }
    }

    /// Whether the locked file still exists at its path, and has not been deleted or replaced.
    pub fn is_in_place(&self) -> bool {
        match (self.file.metadata(), self.path.metadata()) {
            (Ok(ours), Ok(named)) => (ours.dev(), ours.ino()) == (named.dev(), named.ino()),
            _ => false,
        }
    }

    pub fn is_held(path: &Path) -> bool {
        File::open(path).is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_lock_excludes_others_and_notices_that_its_file_was_replaced() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("lock");
        File::create(&path).unwrap();
        assert!(!Lock::is_held(&path));

        let lock = Lock::acquire(&path, Duration::from_secs(5), "nobody").await.unwrap();
        assert!(Lock::is_held(&path) && lock.is_in_place());
        assert!(matches!(Lock::acquire(&path, POLL, "the test").await, Err(Error::Timeout { .. })));

        std::fs::remove_file(&path).unwrap();
        File::create(&path).unwrap();
        assert!(!lock.is_in_place());
    }
}
