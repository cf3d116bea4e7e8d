//! The remote charts and manifests that resources download, and that `egs.lock` pins to a version and a digest.

use async_trait::async_trait;
use egs_engine::Diagnostic;

use super::RunContext;
use crate::helm::Remote;
use crate::lock::{Content, Fetched, Kind, Pin, Subject};

/// A remote chart or manifest.
#[async_trait]
pub(crate) trait Fetch: Send + Sync {
    /// Returns the key of this source in `egs.lock`.
    fn subject(&self) -> Subject;

    /// Downloads the source, at the pinned version if there is a pin. Content that is not a valid chart or manifest is
    /// an error, so that it is never pinned.
    async fn fetch(&self, run: &RunContext, pin: Option<&Pin>) -> Result<Fetched, Diagnostic>;
}

/// What a resource downloads, as far as its inputs are known.
pub(crate) enum RemoteSource {
    Nothing,
    /// The source is of this kind, but the listed inputs that identify it are still unknown.
    Unknown(Kind, &'static [&'static str]),
    /// The source is identified, but the listed inputs that hold its login are still unknown.
    Login(Subject, &'static [&'static str]),
    /// The source can be downloaded. The string is the input that names it.
    Ready(Box<dyn Fetch>, &'static str),
}

#[async_trait]
impl Fetch for Remote {
    fn subject(&self) -> Subject {
        Remote::subject(self)
    }

    async fn fetch(&self, run: &RunContext, pin: Option<&Pin>) -> Result<Fetched, Diagnostic> {
        self.download(run.helm().await?, pin).await
    }
}

/// Returns the content that `egs.lock` pins for `remote`.
pub(super) async fn pinned_content(run: &RunContext, remote: &dyn Fetch) -> Result<Content, Diagnostic> {
    run.lock.content(remote.subject(), |pin| async move { remote.fetch(run, pin.as_ref()).await }).await
}
