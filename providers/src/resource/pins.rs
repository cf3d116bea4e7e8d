//! `egs lock`: brings a stack's pins in line with its config, without clusters.

use std::collections::{BTreeMap, BTreeSet};

use egs_engine::provider::Failure;
use egs_engine::{Config, Diagnostic, Provider, StaticResource};
use futures::stream::{self, StreamExt};

use super::RunContext;
use super::fetch::{Fetch, RemoteSource};
use crate::lock::format::Entries;
use crate::lock::{Kind, Pin, Subject};

const DOWNLOADS_AT_ONCE: usize = 4;

pub struct Refreshed {
    /// Empty if the file is as it was.
    pub moved: Vec<Moved>,
    /// How many pins the file now has for the stack.
    pub pins: usize,
}

/// A pin that was added, changed or dropped, in words.
pub struct Moved {
    pub subject: String,
    pub from: Option<String>,
    pub to: Option<String>,
}

/// Goes through the resources, and sorts what they need.
struct PinScan<'a> {
    run: &'a RunContext,
    provider: &'a dyn Provider,
    upgrade: bool,
    /// Those that stay as they are.
    kept: BTreeSet<Subject>,
    /// Any entry of these kinds may be in use.
    unsure: BTreeSet<Kind>,
    downloads: BTreeMap<Subject, Download<'a>>,
}

struct Download<'a> {
    remote: Box<dyn Fetch>,
    field: &'static str,
    sketch: StaticResource<'a>,
}

/// Writes nothing unless everything could be fetched.
pub(crate) async fn refresh(
    run: &RunContext,
    config: &Config,
    provider: &dyn Provider,
    upgrade: bool,
) -> Result<Refreshed, Vec<Diagnostic>> {
    let lock = &run.lock;
    let (kept, unsure, downloads) = Default::default();
    let mut census = PinScan { run, provider, upgrade, kept, unsure, downloads };
    for sketch in config.sketches() {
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
            // It keeps its pin for later, and need not be in working order.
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
            // An upgrade drops such a pin, which is the only way for it to move.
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

    /// Whether it needs no further download. A pin that needs none at all is kept.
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
        self.run.settings.audience.warn(sketch.explain(warning.into()));
    }
}

fn need(sketch: &StaticResource) -> Result<RemoteSource, Diagnostic> {
    let need = super::named(sketch.draft.type_name).and_then(|kind| kind.need(&sketch.draft));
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
