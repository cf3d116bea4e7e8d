//! The remote charts and manifests that resources download, and that `egs.lock` pins to a version and a digest.

use async_trait::async_trait;
use egs_engine::provider::{Failure, ResourceConfig};
use egs_engine::{Diagnostic, Provider, StaticResource};
use futures::future::join_all;

use super::RunContext;
use super::git::GitSource;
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
    /// The resource reads these git repositories. The string is the input that names them.
    Git(Vec<GitSource>, &'static str),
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

/// Reads the secrets without which the resource's chart or manifest cannot be had. A cached chart needs no login.
pub(crate) async fn read_source_secrets(
    run: &RunContext,
    provider: &dyn Provider,
    resource: &mut StaticResource<'_>,
) -> Result<(), Diagnostic> {
    let source = |resource: &StaticResource| super::named(resource.config.type_name)?.remote_source(&resource.config);
    if let Ok(RemoteSource::Unknown(_, fields)) = source(resource) {
        resource.read_secrets(fields, provider).await?;
    }
    match source(resource) {
        Ok(RemoteSource::Login(subject, fields)) if !run.lock.is_cached(&subject).await => {
            resource.read_secrets(fields, provider).await
        }
        _ => Ok(()),
    }
}

/// Whether the resource's chart or manifest is at hand without a download.
pub(crate) async fn is_cached(run: &RunContext, config: &ResourceConfig) -> Result<bool, Failure> {
    let are_cached = async |subjects: Vec<Subject>| {
        join_all(subjects.iter().map(|it| run.lock.is_cached(it))).await.iter().all(|it| *it)
    };
    let kind = super::named(config.type_name)?;
    let subjects = match kind.remote_source(config)? {
        RemoteSource::Nothing => Vec::new(),
        RemoteSource::Unknown(..) => return Ok(false),
        RemoteSource::Login(subject, _) => vec![subject],
        RemoteSource::Ready(remote, _) => vec![remote.subject()],
        RemoteSource::Git(sources, _) => sources.iter().map(GitSource::subject).collect(),
    };
    Ok(are_cached(subjects).await
        && are_cached(kind.dependencies(run, config).await?.iter().map(|it| it.subject()).collect()).await)
}
