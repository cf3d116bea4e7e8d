//! The remote charts and manifests that resources download.

use async_trait::async_trait;
use egs_engine::Diagnostic;

use super::RunContext;
use crate::helm::Remote;
use crate::lock::{Content, Fetched, Kind, Pin, Subject};

/// Something that is fetched from elsewhere.
#[async_trait]
pub(crate) trait Fetch: Send + Sync {
    fn subject(&self) -> Subject;

    /// With a pin, it asks for the version that was resolved then. It gives only what is fit to be pinned.
    async fn fetch(&self, run: &RunContext, pin: Option<&Pin>) -> Result<Fetched, Diagnostic>;
}

/// What a resource takes from elsewhere, as far as its inputs are known.
pub(crate) enum RemoteSource {
    Nothing,
    /// These inputs have yet to say which.
    Unknown(Kind, &'static [&'static str]),
    /// These inputs have yet to give the login.
    Login(Subject, &'static [&'static str]),
    /// With the input that names it.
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

/// The content that `egs.lock` pins for `remote`.
pub(super) async fn pinned_content(run: &RunContext, remote: &dyn Fetch) -> Result<Content, Diagnostic> {
    run.lock.content(remote.subject(), |pin| async move { remote.fetch(run, pin.as_ref()).await }).await
}
