//! Uninstalls a release.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use egs_engine::Diagnostic;
use egs_engine::provider::{Applied, Failure, Operation, Removal, Step};
use egs_state::{Object, Resource};

use super::compare::{hook_effects, removed};
use super::{Details, Seen};
use crate::helm::{Head, Release};
use crate::object;
use crate::place::Place;
use crate::sync::glance;
use crate::types::{details, forget, recorded_timeout};
use crate::words::listed;

pub(super) async fn plan(place: &Place, record: &Resource) -> Result<Removal, Failure> {
    let (api, Details { release: name, namespace, seen, crds, .. }) = (place.api()?, details(Some(record))?);
    let release = Release { name, namespace };
    let Some(head) = Head::read(api, &release).await? else { return Ok(forget("its release is gone already")) };
    let is_ours = head.stack.as_ref().map_or(seen == Some(Seen::from(&head)), |stack| *stack == place.stack);
    if !is_ours {
        return Ok(forget(format!("the release {release} stays: someone else has installed it since")));
    }
    let mut stored = head.record(api, &release).await?;
    object::rescope(
        api,
        &[],
        stored.objects.iter_mut().chain(&mut stored.hooks).map(|desired| &mut desired.object).collect(),
    )
    .await?;
    let (mut objects, kept) = removed(stored.objects.iter().map(|desired| (desired, &desired.body)));
    let deleted: HashSet<String> = objects
        .iter()
        .flat_map(|change| change.contains.clone().into_iter().chain([object::fact(&change.object)]))
        .collect();
    let stays = record.provides.iter().filter(|fact| !deleted.contains(*fact)).cloned().collect();
    let mut lives = glance(api, &Vec::from_iter(objects.iter().map(|change| change.object.clone()))).await?.into_iter();
    objects.retain(|_| lives.next().flatten().is_some());
    let effects = hook_effects(&stored.hooks, "delete");
    let hooks = effects.len();
    let crds = (crds > 0).then(|| format!("the CRDs of its crds/ folders stay, as with Helm: {crds}"));
    let notes = [kept, crds].into_iter().flatten().collect();
    // Found now, so that a missing Helm stops the run before anything is removed.
    place.host.helm().await?;
    let uninstall = Uninstall { place: place.clone(), release, head, hooks, timeout: recorded_timeout(record) };
    Ok(Removal { forget: false, stays, notes, objects, operation: Arc::new(uninstall), effects })
}

struct Uninstall {
    place: Place,
    release: Release,
    head: Head,
    hooks: usize,
    timeout: Duration,
}

#[async_trait]
impl Operation for Uninstall {
    async fn run(&self, step: &Step<'_>) -> Result<Option<Applied>, Failure> {
        let (api, release) = (self.place.api()?, &self.release);
        // An operator may uninstall its own release once its registration has gone.
        match Head::read(api, release).await? {
            None => return Ok(None),
            Some(head) if head.uid == self.head.uid => {}
            Some(_) => {
                return Err(Diagnostic::error(format!("the release {release} has changed since the plan"))
                    .help("it was not touched; plan again")
                    .into());
            }
        }
        let Err(error) = self.place.host.helm().await?.uninstall(&api.access, release, self.timeout, self.hooks).await
        else {
            return Ok(None);
        };
        let mut left = Vec::new();
        for object in step.objects.iter().map(|change| &change.object) {
            left.extend(self.why_left(object).await);
        }
        if left.is_empty() && Head::read(api, release).await?.is_none() {
            step.progress.warn(&format!("its release and objects are gone, despite this: {error}"));
            return Ok(None);
        }
        let message =
            [Some(error.to_string()), listed("left", left)].into_iter().flatten().collect::<Vec<_>>().join("\n");
        Err(Diagnostic::error(message).help("mend the cause, then run egs again").into())
    }
}

impl Uninstall {
    async fn why_left(&self, object: &Object) -> Option<String> {
        match self.place.api().ok()?.metadata(object).await {
            Ok(live) => live.map(|live| format!("{object} {}", object::why_still_there(&live))),
            Err(error) => Some(format!("{object} cannot be read: {error}")),
        }
    }
}
