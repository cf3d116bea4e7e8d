//! Pins remote charts, manifests and git repositories by digest in `egs.lock`, and caches their content.
//!
//! A [`Subject`] is a chart or manifest as the config requests it, and a [`Pin`] is the exact content that it resolved
//! to.

mod bundle;
mod cache;
mod file;
pub(crate) mod format;
mod pin;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use egs_engine::Diagnostic;

pub use self::bundle::Unpacked;
use self::cache::Cache;
pub(crate) use self::cache::Content;
use self::file::{LockFile, Written};
use self::format::Entries;
pub(crate) use self::pin::{Digest, Kind, Pin, Subject};
use crate::os::{Notifier, Settings};

/// A downloaded chart or manifest.
pub(crate) struct Fetched {
    pub bytes: Vec<u8>,
    /// See [`Pin::resolved`].
    pub version: Option<String>,
}

/// The pins of one stack and the content cache, for the duration of one run.
pub(crate) struct Lock {
    file: LockFile,
    cache: Cache,
    notifier: Arc<dyn Notifier>,
    stack: OnceLock<String>,
    entries: Mutex<Entries>,
    /// The pins that hold for this run, and that `egs.lock` does not have.
    unsaved: Mutex<Entries>,
    /// Whether new pins are written to `egs.lock`, rather than only kept in memory.
    saves: AtomicBool,
    /// The bundle that this run loads, and the result once it has been loaded.
    bundle: Option<std::path::PathBuf>,
    unpacked: tokio::sync::OnceCell<bundle::Unpacked>,
}

impl Lock {
    pub fn new(settings: &Settings) -> Lock {
        Lock {
            file: LockFile::in_folder(&settings.dir),
            cache: Cache::new(settings),
            notifier: settings.notifier.clone(),
            stack: OnceLock::new(),
            entries: Mutex::default(),
            unsaved: Mutex::default(),
            saves: AtomicBool::new(false),
            bundle: settings.bundle.clone(),
            unpacked: tokio::sync::OnceCell::new(),
        }
    }

    pub fn read(&self, stack: &str) -> Result<(), Diagnostic> {
        *self.entries() = self.file.read()?.remove(self.stack.get_or_init(|| stack.to_owned())).unwrap_or_default();
        Ok(())
    }

    pub async fn save_new_pins(&self) -> Result<(), Diagnostic> {
        self.saves.store(true, Ordering::Relaxed);
        let earlier = self.unsaved().clone();
        for (subject, pin) in earlier {
            self.add(subject, pin).await?;
        }
        Ok(())
    }

    pub fn pin(&self, subject: &Subject) -> Option<Pin> {
        let unsaved = self.unsaved().get(subject).cloned();
        unsaved.or_else(|| self.entries().get(subject).cloned())
    }

    pub async fn is_cached(&self, subject: &Subject) -> bool {
        let Some(pin) = self.pin(subject) else { return false };
        self.cache.get(&pin.digest).await.is_some()
    }

    /// Returns the pinned content from the cache, or else calls `fetch`. A subject that has no pin is pinned to the
    /// download.
    pub async fn content<F: Future<Output = Result<Fetched, Diagnostic>>>(
        &self,
        subject: Subject,
        fetch: impl FnOnce(Option<Pin>) -> F,
    ) -> Result<Content, Diagnostic> {
        let Some(pin) = self.pin(&subject) else {
            let (pin, content) = self.store(&subject, fetch(None).await?, None)?;
            self.add(subject, pin).await?;
            return Ok(content);
        };
        match self.cache.get(&pin.digest).await {
            Some(content) => Ok(content),
            None => Ok(self.store(&subject, fetch(Some(pin.clone())).await?, Some(&pin))?.1),
        }
    }

    /// Puts a download in the cache. Fails if it does not match `pin`.
    pub fn store(&self, subject: &Subject, fetched: Fetched, pin: Option<&Pin>) -> Result<(Pin, Content), Diagnostic> {
        let Fetched { bytes, version } = fetched;
        let digest = Digest::of(&bytes);
        if let Some(pin) = pin.filter(|pin| pin.digest != digest) {
            let pinned = &pin.digest;
            let error =
                format!("{subject} has changed since it was pinned\negs.lock has {pinned}\nit is now    {digest}");
            let help = "find out why; to accept it, run `egs lock --upgrade`, or delete only its entry from egs.lock";
            return Err(Diagnostic::error(error).help(help));
        }
        let content = self.cache.put(&digest, bytes)?;
        Ok((Pin { resolved: version, digest }, content))
    }

    async fn add(&self, subject: Subject, pin: Pin) -> Result<(), Diagnostic> {
        if let Some(stack) = self.stack.get().filter(|_| self.saves.load(Ordering::Relaxed)) {
            let insert = |entries: &mut Entries| {
                let stored = entries.entry(subject.clone()).or_insert_with(|| pin.clone());
                if *stored == pin { Ok(()) } else { Err(concurrent_change()) }
            };
            match self.file.update(stack, insert).await? {
                Written::Yes => {
                    self.notifier.note(&format!("Pinned {subject} to {pin}. Commit egs.lock."));
                    self.entries().insert(subject.clone(), pin);
                    self.unsaved().remove(&subject);
                    return Ok(());
                }
                // Warn once, and stop trying to save pins.
                Written::No(why) if self.saves.swap(false, Ordering::Relaxed) => self.notifier.warn(unpinned(&why)),
                Written::No(_) => {}
            }
        }
        self.unsaved().insert(subject, pin);
        Ok(())
    }

    /// Replaces all of the stack's pins, unless another process has changed them. If the file cannot be written, an
    /// upgrade fails, and any other call warns and returns `false`.
    pub async fn replace(&self, stack: &str, after: Entries, is_upgrade: bool) -> Result<bool, Diagnostic> {
        let before = self.entries().clone();
        let replace = |entries: &mut Entries| {
            if *entries != before && *entries != after {
                return Err(concurrent_change());
            }
            *entries = after;
            Ok(())
        };
        match self.file.update(stack, replace).await? {
            Written::Yes => Ok(true),
            Written::No(why) if is_upgrade => {
                Err(Diagnostic::error(why).help("run it where the folder can be written"))
            }
            Written::No(why) => {
                self.notifier.warn(unpinned(&why));
                Ok(false)
            }
        }
    }

    pub fn unsaved(&self) -> MutexGuard<'_, Entries> {
        self.unsaved.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn entries(&self) -> MutexGuard<'_, Entries> {
        self.entries.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn concurrent_change() -> Diagnostic {
    Diagnostic::error("something else changed egs.lock during this run").help("run the command again")
}

fn unpinned(why: &str) -> Diagnostic {
    Diagnostic::warning(format!("{why}; unpinned charts and manifests may differ in the next run"))
        .help("run `egs lock` where the folder can be written, and commit egs.lock")
}
