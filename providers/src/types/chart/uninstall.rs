//! Uninstalls a release. Helm runs the hooks and deletes the plain objects; egs does what comes before and after.

use std::collections::BTreeSet;
use std::time::Duration;

use async_trait::async_trait;
use egs_engine::provider::{Applied, Failure, ObjectChange, Operation, Step};
use egs_engine::{Action, Diagnostic};
use egs_state::Object;
use serde_json::Value as Json;

use super::supervise::{Errand, Mishap, Supervisor, groups_of};
use super::{members, recovery};
use crate::cluster::{Api, Patience};
use crate::helm::{Groups, Head, Order, Release, Status};
use crate::object::{self, Desired};
use crate::place::Place;
use crate::process::Pace;
use crate::sync::glance;
use crate::sync::prune::{Rank, Teardown};

/// How long someone else's uninstall has to end by itself.
const OTHERS_TURN: Duration = Duration::from_secs(60);

pub(super) struct Uninstall {
    pub place: Place,
    pub release: Release,
    /// As the plan saw it.
    pub head: Option<Head>,
    /// The objects that Helm would delete.
    pub stored: Vec<Object>,
    pub values: Json,
    /// `None` if hooks are turned off.
    pub hooks: Option<Vec<Desired>>,
    pub teardown: Teardown,
}

#[async_trait]
impl Operation for Uninstall {
    fn has_prelude(&self) -> bool {
        self.teardown.has_prelude()
    }

    async fn prelude(&self, step: &Step<'_>) -> Result<(), Failure> {
        self.current(self.place.api()?).await?;
        self.teardown.prelude(step).await
    }

    async fn run(&self, step: &Step<'_>) -> Result<Option<Applied>, Failure> {
        let api = self.place.api()?;
        self.let_others_finish(api, step).await?;
        let is_uninstalled = self.head.is_some() && self.current(api).await?.is_none();
        let (mut own, others): (Vec<_>, Vec<_>) =
            self.teardown.recheck(step).await?.into_iter().partition(|change| self.stored.contains(&change.object));
        members::drop_handed_on(api, &self.release, &mut own).await?;
        let doomed = [own, others].concat();

        self.teardown.custom_resources(&doomed, step).await?;
        if let Some(head) = self.current(api).await? {
            self.uninstall(api, &head, &doomed, step).await?;
        }
        let leftovers = self.delete_hooks_left(api).await?;
        let rest = leftovers
            .iter()
            .chain(doomed.into_iter().filter(|it| leftovers.iter().all(|hook| hook.object != it.object)));
        self.teardown.rest(&Vec::from_iter(rest), step).await?;
        self.teardown.follow_uninstaller(is_uninstalled, step).await?;
        Ok(None)
    }
}

impl Uninstall {
    /// The deletions of the objects that the delete hooks have just made.
    async fn delete_hooks_left(&self, api: &Api) -> Result<Vec<ObjectChange>, Diagnostic> {
        let hooks = self
            .hooks
            .iter()
            .flatten()
            .filter(|hook| !object::holds_data(&hook.object) && !object::is_kept(&hook.body));
        let hooks: Vec<Object> = hooks.map(|hook| hook.object.clone()).collect();
        let deletion = |(hook, live): (&Object, Option<Json>)| {
            Some(ObjectChange {
                uid: object::uid(&live.filter(members::was_a_hook)?),
                ..object::change(Action::Delete, hook)
            })
        };
        Ok(hooks.iter().zip(glance(api, &hooks).await?).filter_map(deletion).collect())
    }

    /// `None` if it has gone since the plan.
    async fn current(&self, api: &Api) -> Result<Option<Head>, Diagnostic> {
        let (head, release) = (Head::read(api, &self.release).await?, &self.release);
        if head.as_ref().is_some_and(|head| self.head.as_ref().is_none_or(|planned| planned.uid != head.uid)) {
            let error = Diagnostic::error(format!("the release {release} has changed since the plan"));
            return Err(error.help("it was not touched; plan again"));
        }
        Ok(head)
    }

    /// An operator may uninstall its own release once its registration has gone.
    async fn let_others_finish(&self, api: &Api, step: &Step<'_>) -> Result<(), Diagnostic> {
        let patience = Patience::new(OTHERS_TURN.min(self.teardown.timeout), step.progress);
        let is_busy = |head: Head| matches!(head.status, Status::Busy(_));
        while self.current(api).await?.is_some_and(is_busy) && patience.waits("someone else is uninstalling it") {
            patience.pause().await;
        }
        Ok(())
    }

    async fn uninstall(
        &self,
        api: &Api,
        head: &Head,
        doomed: &[&ObjectChange],
        step: &Step<'_>,
    ) -> Result<(), Diagnostic> {
        let (Uninstall { place, release, .. }, timeout) = (self, self.teardown.timeout);
        let (hooks, patience) = (self.hooks.as_deref(), Patience::new(timeout, step.progress));
        head.announce_removal(api, release, &place.stack).await?;
        if let Some(why) = self.why_helm_cannot(api).await? {
            step.progress.warn(&format!("removed without Helm, and so without hooks, since {why}"));
            let plain = doomed.iter().copied().filter(|change| !object::holds_data(&change.object));
            self.teardown.rest(&Vec::from_iter(plain), step).await?;
            return Head::purge(api, release).await;
        }
        if let Some(hooks) = hooks.filter(|_| head.status != Status::Deployed) {
            recovery::resume_uninstall(api, release, head, hooks, &patience).await?;
        }
        let is_helms = |object: &Object| {
            doomed.iter().any(|change| change.object == *object) && Rank::of(object) < Rank::Definition
        };
        let spared = self.stored.iter().filter(|object| !is_helms(object)).cloned().collect();
        let order = Order { release, timeout, hooks: hooks.map_or(0, <[_]>::len), pace: Pace::Normal };
        let supervisor = Supervisor {
            place,
            order,
            progress: step.progress,
            hooks,
            awaited: &[],
            spared,
            filled: Vec::new(),
            stored_values: &self.values,
            stuck_pods: Vec::new(),
            groups: Groups::Only(groups_of(self.stored.iter().chain(hooks.into_iter().flatten().map(|it| &it.object)))),
        };
        let Err(Mishap { error, .. }) = supervisor.run(Errand::Uninstall).await else { return Ok(()) };
        // Helm forgets the release even if a hook fails after the deletions, so that hook cannot be tried again.
        if Head::read(api, release).await?.is_none() {
            step.progress.warn(&format!("its release is gone, despite this: {error}"));
            return Ok(());
        }
        Err(match hooks {
            Some([_, ..]) => {
                error.help("fix the cause and run egs again; if a hook cannot be fixed, pass --skip-delete-hooks")
            }
            _ => error,
        })
    }

    async fn why_helm_cannot(&self, api: &Api) -> Result<Option<String>, Diagnostic> {
        let hooks = self.hooks.iter().flatten().map(|hook| &hook.object);
        for (api_version, kind) in
            BTreeSet::from_iter(self.stored.iter().chain(hooks).map(|it| (&it.api_version, &it.kind)))
        {
            let is_served = match object::is_built_in(api_version) {
                true => api.kind(api_version, kind).await?.is_some(),
                false => api.serves(api_version, kind).await?,
            };
            if !is_served {
                return Ok(Some(format!("the cluster no longer serves {kind} in {api_version}")));
            }
        }
        let home = object::core("Namespace", None, &self.release.namespace);
        // Without the right to look, Helm itself will tell.
        let is_going = api.metadata(&home).await.ok().flatten().is_some_and(|live| object::is_terminating(&live));
        Ok(is_going.then(|| format!("{home} is being deleted")))
    }
}
