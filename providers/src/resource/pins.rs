//! Implements `egs lock`, which updates a stack's pins in `egs.lock` to match its config, without contacting a cluster.
//!
//! A *pin* is the version and digest of a remote chart or manifest. A [`Subject`] names what is pinned.

use std::collections::{BTreeMap, BTreeSet};

use egs_engine::provider::Failure;
use egs_engine::{Address, Config, Diagnostic, Provider, StaticResource};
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
    /// Whether the pin of a module changed. The module may then name other downloads than the config was compiled with.
    pub moves_a_module: bool,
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
    /// The patterns of the addresses whose pins are resolved again.
    upgraded: &'a [String],
    /// The pins that are in use.
    kept: BTreeSet<Subject>,
    /// The kinds of source for which some resource's source is still unknown. Every pin of such a kind is kept, since
    /// it may be in use.
    unknown_kinds: BTreeSet<Kind>,
    downloads: BTreeMap<Subject, Download<'a>>,
}

struct Download<'a> {
    remote: Box<dyn Fetch>,
    is_upgrade: bool,
    /// The resource and the input at which to report an error. A module has none.
    user: Option<(StaticResource<'a>, &'static str)>,
}

/// Updates the lock file. The pins of the resources and modules that match `upgraded` are resolved again. Nothing is
/// written unless every download succeeds.
pub(crate) async fn refresh(
    run: &RunContext,
    config: &Config,
    provider: &dyn Provider,
    upgraded: &[String],
) -> Result<PinRefresh, Vec<Diagnostic>> {
    let (kept, unknown_kinds, downloads) = Default::default();
    let mut scan = PinScan { run, provider, upgraded, kept, unknown_kinds, downloads };
    let modules = run.git_modules.calls();
    for (call, source) in &modules {
        scan.want(Download { remote: Box::new(source.clone()), is_upgrade: scan.upgrades(call), user: None }).await;
    }
    for resource in config.static_resources() {
        scan.scan_resource(resource).await?;
    }
    scan.download().await?;
    // A chart from git names its dependencies only once it is fetched.
    for resource in config.static_resources() {
        scan.scan_dependencies(resource).await?;
    }
    scan.download().await?;

    let lock = &run.lock;
    let before = lock.entries().clone();
    let mut after = Entries::from_iter(before.clone().into_iter().chain(lock.unsaved().clone()));
    after.retain(|subject, _| scan.kept.contains(subject) || scan.unknown_kinds.contains(&subject.kind));
    let has_moved = |subject: Subject| before.get(&subject) != after.get(&subject);
    let moves_a_module = modules.values().map(Fetch::subject).any(has_moved);
    let refreshed = PinRefresh { changes: changes(&before, &after), pins: after.len(), moves_a_module };
    if refreshed.changes.is_empty() || lock.replace(config.name(), after, !upgraded.is_empty()).await? {
        return Ok(refreshed);
    }
    Ok(PinRefresh { changes: Vec::new(), pins: before.len(), moves_a_module: false })
}

impl<'a> PinScan<'a> {
    fn upgrades(&self, address: &Address) -> bool {
        self.upgraded.iter().any(|pattern| address.matches(pattern))
    }

    async fn scan_resource(&mut self, mut resource: StaticResource<'a>) -> Result<(), Diagnostic> {
        let is_upgrade = self.upgrades(resource.address());
        if resource.is_skipped() {
            // A skipped resource keeps its pin for later runs, and errors in its inputs are ignored.
            match remote_source(&resource) {
                Ok(RemoteSource::Ready(remote, _)) => _ = self.kept.insert(remote.subject()),
                Ok(RemoteSource::Git(sources, _)) => self.kept.extend(sources.iter().map(Fetch::subject)),
                Ok(RemoteSource::Login(subject, _)) => _ = self.kept.insert(subject),
                Ok(RemoteSource::Unknown(kind, _)) => self.unknown_kinds.extend([kind, Kind::Git]),
                Ok(RemoteSource::Nothing) | Err(_) => {}
            }
            return Ok(());
        }
        if let RemoteSource::Unknown(_, fields) = remote_source(&resource)? {
            resource.read_secrets(fields, self.provider).await?;
        }
        if let RemoteSource::Login(subject, fields) = remote_source(&resource)? {
            if !is_upgrade && self.is_cached_or_queued(&subject).await {
                return Ok(());
            }
            resource.read_secrets(fields, self.provider).await?;
        }
        let download = |remote, field| Download { remote, is_upgrade, user: Some((resource.clone(), field)) };
        match remote_source(&resource)? {
            RemoteSource::Nothing => {}
            RemoteSource::Ready(remote, field) => self.want(download(remote, field)).await,
            RemoteSource::Git(sources, field) => {
                for source in sources {
                    self.want(download(Box::new(source), field)).await;
                }
            }
            // `--upgrade` drops such a pin, since that is the only way to update it.
            RemoteSource::Login(subject, _) => {
                self.kept.extend((!is_upgrade).then_some(subject));
                self.warn_not_fetched(&resource, "its login");
            }
            RemoteSource::Unknown(kind, _) => {
                self.unknown_kinds.extend([kind, Kind::Git].into_iter().filter(|_| !is_upgrade));
                self.warn_not_fetched(&resource, "what it fetches");
            }
        }
        Ok(())
    }

    async fn scan_dependencies(&mut self, resource: StaticResource<'a>) -> Result<(), Diagnostic> {
        let dependencies =
            async { super::named(resource.config.type_name)?.dependencies(self.run, &resource.config).await };
        if resource.is_skipped() {
            // A skipped chart's repository is not fetched, so its dependencies may be any chart.
            let is_in_git = matches!(remote_source(&resource), Ok(RemoteSource::Git(_, "chart")));
            let found = if is_in_git { Vec::new() } else { dependencies.await.unwrap_or_default() };
            self.kept.extend(found.iter().map(|remote| remote.subject()));
            self.unknown_kinds.extend(is_in_git.then_some(Kind::Chart));
            return Ok(());
        }
        for remote in dependencies.await.map_err(|failure| resource.explain(failure))? {
            let is_upgrade = self.upgrades(resource.address());
            self.want(Download { remote, is_upgrade, user: Some((resource.clone(), "chart")) }).await;
        }
        Ok(())
    }

    async fn want(&mut self, download: Download<'a>) {
        let subject = download.remote.subject();
        if download.is_upgrade || !self.is_cached_or_queued(&subject).await {
            self.downloads.insert(subject, download);
        }
    }

    /// Whether the subject is already queued for download, or is cached. A cached subject's pin is marked as kept.
    async fn is_cached_or_queued(&mut self, subject: &Subject) -> bool {
        let is_cached = self.run.lock.is_cached(subject).await;
        self.kept.extend(is_cached.then(|| subject.clone()));
        is_cached || self.downloads.contains_key(subject)
    }

    /// Runs the queued downloads, and pins them for this run.
    async fn download(&mut self) -> Result<(), Vec<Diagnostic>> {
        let (run, downloads) = (self.run, std::mem::take(&mut self.downloads));
        let fetches = stream::iter(&downloads).map(async |(subject, Download { remote, is_upgrade, user })| {
            let pin = run.lock.pin(subject).filter(|_| !is_upgrade);
            let fetched = remote.fetch(run, pin.as_ref()).await;
            match (fetched.and_then(|fetched| run.lock.store(subject, fetched, pin.as_ref())), user) {
                (Ok((pin, _)), _) => {
                    run.lock.unsaved().insert(subject.clone(), pin);
                    None
                }
                (Err(error), Some((resource, field))) => Some(resource.explain(Failure::from(error).field([field]))),
                (Err(error), None) => Some(error.within(subject)),
            }
        });
        let errors =
            Vec::from_iter(fetches.buffered(DOWNLOADS_AT_ONCE).collect::<Vec<_>>().await.into_iter().flatten());
        self.kept.extend(downloads.into_keys());
        if errors.is_empty() { Ok(()) } else { Err(errors) }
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
