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
pub struct Refreshed {
    /// The pins that changed. Empty if the lock file is unchanged.
    pub moved: Vec<Moved>,
    /// The number of pins that the lock file now has for the stack.
    pub pins: usize,
}

/// A pin that was added, changed or removed, formatted for display.
pub struct Moved {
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
    unsure: BTreeSet<Kind>,
    downloads: BTreeMap<Subject, Download<'a>>,
}

/// A source to download, with the resource and the input field at which to report an error.
struct Download<'a> {
    remote: Box<dyn Fetch>,
    field: &'static str,
    sketch: StaticResource<'a>,
}

/// Updates the lock file. Nothing is written unless every download succeeds.
pub(crate) async fn refresh(
    run: &RunContext,
    config: &Config,
    provider: &dyn Provider,
    upgrade: bool,
) -> Result<Refreshed, Vec<Diagnostic>> {
    let lock = &run.lock;
    let (kept, unsure, downloads) = Default::default();
    let mut census = PinScan { run, provider, upgrade, kept, unsure, downloads };
    for sketch in config.static_resources() {
        census.count(sketch).await?;
    }

    let before = lock.entries().clone();
    let mut after = before.clone();
    after.retain(|subject, _| census.kept.contains(subject) || census.unsure.contains(&subject.kind));
    let fetches = stream::iter(&census.downloads).map(async |(subject, Download { remote, field, sketch })| {
        let pin = before.get(subject).filter(|_| !upgrade);
        match remote.fetch(run, pin).await.and_then(|fetched| lock.store(subject, fetched, pin)) {
            Ok((pin, _)) => Ok((subject.clone(), pin)),
            Err(error) => Err(sketch.explain(Failure::from(error).field([field]))),
        }
    });
    let mut errors = Vec::new();
    for fetched in fetches.buffered(DOWNLOADS_AT_ONCE).collect::<Vec<_>>().await {
        after.extend(fetched.map_err(|error| errors.push(error)).ok());
    }
    if !errors.is_empty() {
        return Err(errors);
    }

    let refreshed = Refreshed { moved: moved(&before, &after), pins: after.len() };
    if refreshed.moved.is_empty() || lock.replace(config.name(), after, upgrade).await? {
        return Ok(refreshed);
    }
    Ok(Refreshed { moved: Vec::new(), pins: before.len() })
}

impl<'a> PinScan<'a> {
    async fn count(&mut self, mut sketch: StaticResource<'a>) -> Result<(), Diagnostic> {
        if sketch.is_skipped() {
            // A skipped resource keeps its pin for later runs, and errors in its inputs are ignored.
            match need(&sketch) {
                Ok(RemoteSource::Ready(remote, _)) => _ = self.kept.insert(remote.subject()),
                Ok(RemoteSource::Login(subject, _)) => _ = self.kept.insert(subject),
                Ok(RemoteSource::Unknown(kind, _)) => _ = self.unsure.insert(kind),
                Ok(RemoteSource::Nothing) | Err(_) => {}
            }
            return Ok(());
        }
        if let RemoteSource::Unknown(_, fields) = need(&sketch)? {
            sketch.read_secrets(fields, self.provider).await?;
        }
        if let RemoteSource::Login(subject, fields) = need(&sketch)? {
            if self.is_settled(&subject).await {
                return Ok(());
            }
            sketch.read_secrets(fields, self.provider).await?;
        }
        match need(&sketch)? {
            RemoteSource::Nothing => {}
            RemoteSource::Ready(remote, field) => {
                if !self.is_settled(&remote.subject()).await {
                    self.downloads.insert(remote.subject(), Download { remote, field, sketch });
                }
            }
            // `--upgrade` drops such a pin, since that is the only way to update it.
            RemoteSource::Login(subject, _) => {
                self.kept.extend((!self.upgrade).then_some(subject));
                self.leave_to_a_plan(&sketch, "its login");
            }
            RemoteSource::Unknown(kind, _) => {
                self.unsure.extend((!self.upgrade).then_some(kind));
                self.leave_to_a_plan(&sketch, "what it fetches");
            }
        }
        Ok(())
    }

    /// Whether the subject is already queued for download, or is cached. A cached subject's pin is marked as kept.
    async fn is_settled(&mut self, subject: &Subject) -> bool {
        let lock = &self.run.lock;
        if self.downloads.contains_key(subject) {
            return true;
        }
        let is_cached = !self.upgrade && lock.is_cached(subject).await;
        self.kept.extend(is_cached.then(|| subject.clone()));
        is_cached
    }

    fn leave_to_a_plan(&self, sketch: &StaticResource, what: &str) {
        let warning = Diagnostic::warning(format!("{what} is known only with the clusters, so it was not fetched"));
        let warning = warning.help("`egs plan` fetches it, and pins it if it has no pin");
        self.run.settings.notifier.warn(sketch.explain(warning.into()));
    }
}

fn need(sketch: &StaticResource) -> Result<RemoteSource, Diagnostic> {
    let need = super::named(sketch.config.type_name).and_then(|kind| kind.need(&sketch.config));
    need.map_err(|failure| sketch.explain(failure))
}

fn moved(before: &Entries, after: &Entries) -> Vec<Moved> {
    let subjects: BTreeSet<&Subject> = before.keys().chain(after.keys()).collect();
    let changed = subjects.into_iter().filter(|subject| before.get(subject) != after.get(subject));
    let describe = |subject: &Subject| Moved {
        subject: subject.to_string(),
        from: before.get(subject).map(Pin::to_string),
        to: after.get(subject).map(Pin::to_string),
    };
    changed.map(describe).collect()
}
