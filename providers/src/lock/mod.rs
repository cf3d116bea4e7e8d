//! Remote charts and manifests, pinned by digest in `egs.lock` and cached by content.

mod bundle;
mod cache;
mod file;
pub(crate) mod format;
mod pin;
mod refresh;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use async_trait::async_trait;
use egs_engine::Diagnostic;

pub use self::bundle::Unpacked;
use self::cache::{Cache, Content};
use self::file::{LockFile, Written};
use self::format::Entries;
pub(crate) use self::pin::{Digest, Kind, Pin, Subject};
pub(crate) use self::refresh::refresh;
pub use self::refresh::{Moved, Refreshed};
use crate::host::Host;
use crate::{Audience, Settings};

/// Something that is fetched from elsewhere.
#[async_trait]
pub(crate) trait Fetch: Send + Sync {
    fn subject(&self) -> Subject;

    /// With a pin, it asks for the version that was resolved then. It gives only what is fit to be pinned.
    async fn fetch(&self, host: &Host, pin: Option<&Pin>) -> Result<Fetched, Diagnostic>;
}

pub(crate) struct Fetched {
    pub bytes: Vec<u8>,
    /// A chart's own.
    pub version: Option<String>,
}

/// What a resource takes from elsewhere, as far as its inputs are known.
pub(crate) enum Need {
    Nothing,
    /// These inputs have yet to say which.
    Unknown(Kind, &'static [&'static str]),
    /// These inputs have yet to give the login.
    Login(Subject, &'static [&'static str]),
    /// With the input that names it.
    Ready(Box<dyn Fetch>, &'static str),
}

/// One stack's pins, for one run.
pub(crate) struct Lock {
    file: LockFile,
    cache: Cache,
    audience: Arc<dyn Audience>,
    stack: OnceLock<String>,
    entries: Mutex<Entries>,
    saves: AtomicBool,
}

impl Lock {
    pub fn new(settings: &Settings) -> Lock {
        Lock {
            file: LockFile::in_folder(&settings.dir),
            cache: Cache::new(settings),
            audience: settings.audience.clone(),
            stack: OnceLock::new(),
            entries: Mutex::default(),
            saves: AtomicBool::new(false),
        }
    }

    pub fn read(&self, stack: &str) -> Result<(), Diagnostic> {
        *self.entries() = self.file.read()?.remove(self.stack.get_or_init(|| stack.to_owned())).unwrap_or_default();
        Ok(())
    }

    pub fn save_new_pins(&self) {
        self.saves.store(true, Ordering::Relaxed);
    }

    pub fn pin(&self, subject: &Subject) -> Option<Pin> {
        self.entries().get(subject).cloned()
    }

    pub async fn is_cached(&self, subject: &Subject) -> bool {
        let Some(pin) = self.pin(subject) else { return false };
        self.cache.get(&pin.digest).await.is_some()
    }

    /// The pinned content, from the cache if it is there. What has no pin is fetched, and gets one.
    pub async fn content(&self, host: &Host, remote: &dyn Fetch) -> Result<Content, Diagnostic> {
        let subject = remote.subject();
        let Some(pin) = self.pin(&subject) else {
            let (pin, content) = self.download(host, remote, None).await?;
            self.add(subject, pin).await?;
            return Ok(content);
        };
        match self.cache.get(&pin.digest).await {
            Some(content) => Ok(content),
            None => Ok(self.download(host, remote, Some(&pin)).await?.1),
        }
    }

    /// Into the cache. With a pin, nothing else will do.
    async fn download(&self, host: &Host, remote: &dyn Fetch, pin: Option<&Pin>) -> Result<(Pin, Content), Diagnostic> {
        let Fetched { bytes, version } = remote.fetch(host, pin).await?;
        let digest = Digest::of(&bytes);
        if let Some(pin) = pin.filter(|pin| pin.digest != digest) {
            let (subject, pinned) = (remote.subject(), &pin.digest);
            let error =
                format!("{subject} has changed since it was pinned\negs.lock has {pinned}\nit is now    {digest}");
            let help = "find out why; to take it, run `egs lock --upgrade`, or delete only its entry from egs.lock";
            return Err(Diagnostic::error(error).help(help));
        }
        let content = self.cache.put(&digest, bytes)?;
        Ok((Pin { resolved: version, digest }, content))
    }

    async fn add(&self, subject: Subject, pin: Pin) -> Result<(), Diagnostic> {
        if let Some(stack) = self.stack.get().filter(|_| self.saves.load(Ordering::Relaxed)) {
            let insert = |entries: &mut Entries| {
                let stored = entries.entry(subject.clone()).or_insert_with(|| pin.clone());
                if *stored == pin { Ok(()) } else { Err(overtaken()) }
            };
            match self.file.update(stack, insert).await? {
                Written::Yes => self.audience.note(&format!("Pinned {subject} to {pin}. Commit egs.lock.")),
                // One warning speaks for all that follow.
                Written::No(why) if self.saves.swap(false, Ordering::Relaxed) => self.audience.warn(unpinned(&why)),
                Written::No(_) => {}
            }
        }
        self.entries().insert(subject, pin);
        Ok(())
    }

    fn entries(&self) -> MutexGuard<'_, Entries> {
        self.entries.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn overtaken() -> Diagnostic {
    Diagnostic::error("something else changed egs.lock during this run").help("run the command again")
}

fn unpinned(why: &str) -> Diagnostic {
    Diagnostic::warning(format!("{why}; what has no pin may differ in the next run"))
        .help("run `egs lock` where the folder can be written, and commit egs.lock")
}
