//! Implements `egs lock`, which updates a stack's pins in `egs.lock` to match its config, without contacting a cluster.
//!
//! A *pin* is the version and digest of a remote chart or manifest. A [`Subject`] names what is pinned.

use std::collections::{BTreeMap, BTreeSet};

use egs_engine::provider::Failure;
use egs_engine::{Config, Diagnostic, Provider, StaticResource};
use futures::stream::{self, StreamExt};

use super::RunContext;
use super::fetch::{Fetch, RemoteSource};
use crate::lock::format::Entries;
use crate::lock::{Kind, Pin, Subject};

const DOWNLOADS_AT_ONCE: usize = 4;

/// The result of `egs lock`.
pub struct PinRefresh {
    /// The pins that changed. Empty if the lock file is unchanged.
    pub changes: Vec<PinChange>,
    /// The number of pins that the lock file now has for the stack.
    pub pins: usize,
}

/// A pin that was added, changed or removed, formatted for display.
pub struct PinChange {
    pub subject: String,
    pub from: Option<String>,
    pub to: Option<String>,
}

/// Scans the resources to decide which pins to keep and what to download.
struct PinScan<'a> {
    run: &'a RunContext,
    provider: &'a dyn Provider,
    upgrade: bool,
    /// The pins that stay unchanged.
    kept: BTreeSet<Subject>,
    /// The kinds of source for which some resource's source is still unknown. Every pin of such a kind is kept, since
    /// it may be in use.
    unknown_kinds: BTreeSet<Kind>,
    downloads: BTreeMap<Subject, Download<'a>>,
}

/// A source to download, with the resource and the input field at which to report an error.
struct Download<'a> {
    remote: Box<dyn Fetch>,
    field: &'static str,
    resource: StaticResource<'a>,
}

/// Updates the lock file. Nothing is written unless every download succeeds.
pub(crate) async fn refresh(
    run: &RunContext,
    config: &Config,
    provider: &dyn Provider,
    upgrade: bool,
) -> Result<PinRefresh, Vec<Diagnostic>> {
    let lock = &run.lock;
    let (kept, unknown_kinds, downloads) = Default::default();
    let mut scan = PinScan { run, provider, upgrade, kept, unknown_kinds, downloads };
    for resource in config.static_resources() {
        scan.scan_resource(resource).await?;
    }

    let before = lock.entries().clone();
    let mut after = before.clone();
    after.retain(|subject, _| scan.kept.contains(subject) || scan.unknown_kinds.contains(&subject.kind));
    let fetches = stream::iter(&scan.downloads).map(async |(subject, Download { remote, field, resource })| {
        let pin = before.get(subject).filter(|_| !upgrade);
        match remote.fetch(run, pin).await.and_then(|fetched| lock.store(subject, fetched, pin)) {
            Ok((pin, _)) => Ok((subject.clone(), pin)),
            Err(error) => Err(resource.explain(Failure::from(error).field([field]))),
        }
    });
    let mut errors = Vec::new();
    for fetched in fetches.buffered(DOWNLOADS_AT_ONCE).collect::<Vec<_>>().await {
        after.extend(fetched.map_err(|error| errors.push(error)).ok());
    }
    if !errors.is_empty() {
        return Err(errors);
    }

    let refreshed = PinRefresh { changes: changes(&before, &after), pins: after.len() };
    if refreshed.changes.is_empty() || lock.replace(config.name(), after, upgrade).await? {
        return Ok(refreshed);
    }
    Ok(PinRefresh { changes: Vec::new(), pins: before.len() })
}

impl<'a> PinScan<'a> {
    async fn scan_resource(&mut self, mut resource: StaticResource<'a>) -> Result<(), Diagnostic> {
        if resource.is_skipped() {
            // A skipped resource keeps its pin for later runs, and errors in its inputs are ignored.
            match remote_source(&resource) {
                Ok(RemoteSource::Ready(remote, _)) => _ = self.kept.insert(remote.subject()),
                Ok(RemoteSource::Login(subject, _)) => _ = self.kept.insert(subject),
                Ok(RemoteSource::Unknown(kind, _)) => _ = self.unknown_kinds.insert(kind),
                Ok(RemoteSource::Nothing) | Err(_) => {}
            }
            return Ok(());
        }
        if let RemoteSource::Unknown(_, fields) = remote_source(&resource)? {
            resource.read_secrets(fields, self.provider).await?;
        }
        if let RemoteSource::Login(subject, fields) = remote_source(&resource)? {
            if self.is_cached_or_queued(&subject).await {
                return Ok(());
            }
            resource.read_secrets(fields, self.provider).await?;
        }
        match remote_source(&resource)? {
            RemoteSource::Nothing => {}
            RemoteSource::Ready(remote, field) => {
                if !self.is_cached_or_queued(&remote.subject()).await {
                    self.downloads.insert(remote.subject(), Download { remote, field, resource });
                }
            }
            // `--upgrade` drops such a pin, since that is the only way to update it.
            RemoteSource::Login(subject, _) => {
                self.kept.extend((!self.upgrade).then_some(subject));
                self.warn_not_fetched(&resource, "its login");
            }
            RemoteSource::Unknown(kind, _) => {
                self.unknown_kinds.extend((!self.upgrade).then_some(kind));
                self.warn_not_fetched(&resource, "what it fetches");
            }
        }
        Ok(())
    }

    /// Whether the subject is already queued for download, or is cached. A cached subject's pin is marked as kept.
    async fn is_cached_or_queued(&mut self, subject: &Subject) -> bool {
        let lock = &self.run.lock;
        if self.downloads.contains_key(subject) {
            return true;
        }
        let is_cached = !self.upgrade && lock.is_cached(subject).await;
        self.kept.extend(is_cached.then(|| subject.clone()));
        is_cached
    }

    fn warn_not_fetched(&self, resource: &StaticResource, what: &str) {
        let warning =
            Diagnostic::warning(format!("{what} depends on a value from the clusters, so it was not fetched"));
        let warning = warning.help("`egs plan` fetches it, and pins it if it has no pin");
        self.run.settings.notifier.warn(resource.explain(warning.into()));
    }
}

fn remote_source(resource: &StaticResource) -> Result<RemoteSource, Diagnostic> {
    let remote_source = super::named(resource.config.type_name).and_then(|kind| kind.remote_source(&resource.config));
    remote_source.map_err(|failure| resource.explain(failure))
}

fn changes(before: &Entries, after: &Entries) -> Vec<PinChange> {
    let subjects: BTreeSet<&Subject> = before.keys().chain(after.keys()).collect();
    let changed = subjects.into_iter().filter(|subject| before.get(subject) != after.get(subject));
    let describe = |subject: &Subject| PinChange {
        subject: subject.to_string(),
        from: before.get(subject).map(Pin::to_string),
        to: after.get(subject).map(Pin::to_string),
    };
    changed.map(describe).collect()
}
