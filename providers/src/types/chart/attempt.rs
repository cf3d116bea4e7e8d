//! Helm's part of an install or upgrade: tried again while that may help, and undone if it fails and the config says so.

use std::time::Duration;

use egs_engine::provider::{ObjectChange, Step};
use egs_engine::{Action, Diagnostic, Value};
use egs_state::Object;
use serde_json::Value as Json;

use super::deploy::Deploy;
use super::plan::Case;
use super::supervise::{Errand, Mishap, Supervisor, groups_of};
use super::{members, recovery, scrubbed};
use crate::cluster::{Api, Patience};
use crate::helm::{Deployment, Groups, Head, Order, Status};
use crate::object::{self, Desired, fact};
use crate::process::Pace;
use crate::sync::prune::keep_data_of;
use crate::sync::{approved_pods, stuck_pods};

const LONGEST_PAUSE: Duration = Duration::from_secs(20);

impl Deploy {
    /// Gives the reports on hooks that Helm skipped, because they had run ahead.
    pub(super) async fn run_helm(
        &self,
        api: &Api,
        doomed: &[&ObjectChange],
        step: &Step<'_>,
    ) -> Result<Option<Json>, Diagnostic> {
        let mut error = match self.persist(api, doomed, step).await {
            Ok(reports) => return Ok(reports),
            Err(error) => error,
        };
        if self.case.wish.rolls_back {
            match self.roll_back(api, step).await {
                Ok(outcome) => outcome.iter().for_each(|outcome| step.progress.warn(outcome)),
                Err(second) => error = error.followed_by(&format!("and it could not be rolled back: {second}")),
            }
        }
        for object in self.work.put_back(api).await {
            step.progress.warn(&format!("{object} was deleted to be replaced, and is back as it was"));
        }
        Err(self.hidden(error))
    }

    pub(super) fn supervisor<'a>(
        &'a self,
        step: &Step<'a>,
        hooks: &'a [Desired],
        spared: Vec<Object>,
    ) -> Supervisor<'a> {
        let Case { place, release, wish, .. } = &self.case;
        let pace = if step.has_slack { Pace::Yielding } else { Pace::Normal };
        Supervisor {
            place,
            order: Order { release, timeout: self.timeout, hooks: hooks.len(), pace },
            progress: step.progress,
            hooks: (!wish.flags.no_hooks).then_some(hooks),
            awaited: if wish.wait { &self.objects } else { &[] },
            spared,
            filled: hooks.iter().filter(|hook| self.case.is_filled(hook)).map(|hook| hook.object.clone()).collect(),
            stored_values: self.past.record.as_ref().map_or(&Json::Null, |record| &record.values),
            stuck_pods: approved_pods(&self.stuck_pods, step),
            groups: Groups::All,
        }
    }

    pub(super) fn deployment<'a>(&'a self, values: &'a str) -> Deployment<'a> {
        let Case { place, wish, next_revision, is_upgrade, .. } = &self.case;
        Deployment {
            package: &self.package,
            values,
            flags: &wish.flags,
            stack: &place.stack,
            revision: *next_revision,
            is_upgrade: *is_upgrade,
            is_server_side: self.is_server_side,
            wait: wish.wait,
            skips_hooks: false,
            is_recorded: true,
        }
    }

    /// Of all that Helm will read, if it renders what the plan did.
    pub(super) fn groups(&self) -> Groups {
        let others = self.hooks.iter().chain(self.past.objects()).chain(&self.past.strays).map(|it| &it.object);
        Groups::AfterRendering(groups_of(self.objects.iter().chain(others)))
    }

    async fn persist(&self, api: &Api, doomed: &[&ObjectChange], step: &Step<'_>) -> Result<Option<Json>, Diagnostic> {
        let (release, values, hooks_done) =
            (&self.case.release, self.case.wish.values_for_helm(), self.hooks_done(step));
        let supervisor = self.supervisor(step, &self.hooks, self.spared(doomed));
        let mut supervisor = Supervisor { groups: self.groups(), ..supervisor };
        let (patience, mut pause) = (Patience::new(self.timeout, step.progress), Duration::from_secs(1));
        let mut deployment = Deployment { skips_hooks: hooks_done.is_some(), ..self.deployment(&values) };
        loop {
            let Err(Mishap { error, may_pass }) = supervisor.run(Errand::Deploy(deployment)).await else {
                return Ok(hooks_done.filter(|_| deployment.skips_hooks));
            };
            // Another try takes no short cuts.
            (supervisor.groups, deployment.skips_hooks) = (Groups::All, false);
            // Whatever fails from here on, the next run repairs; the first error is the one to tell.
            let Ok((head, next)) = Head::read_with_next(api, release).await else { return Err(error) };
            if let Some(head) = &head
                && (head.close(api, release, false).await.is_err() || matches!(head.status, Status::Busy(_)))
            {
                return Err(error);
            }
            let is_ours = next == deployment.revision || head.as_ref().is_some_and(|head| head.is_by_egs);
            let cause = self.hidden(error.clone()).message().lines().next().unwrap_or_default().to_owned();
            if !may_pass || !is_ours || patience.elapsed() + pause >= self.timeout || !patience.waits(&cause) {
                return Err(error);
            }
            tokio::time::sleep(pause).await;
            pause = LONGEST_PAUSE.min(pause * 2);
            if let Some(head) = head.as_ref().filter(|_| next != deployment.revision) {
                recovery::resume(api, release, head, &self.hooks_to_clear(), &patience).await?;
                deployment.is_upgrade =
                    deployment.is_upgrade || recovery::goes_on_as_upgrade(api, release, Some(head)).await?;
                deployment.revision = next;
            }
        }
    }

    pub(super) fn hidden(&self, error: Diagnostic) -> Diagnostic {
        let hidden = self.work.targets().map(|target| target.masks.hidden(&target.desired.body));
        egs_engine::scrub(scrubbed(error, &self.case.wish), &Value::list(hidden))
    }

    /// Helm deletes whatever has left the chart, also what the plan has left to another owner.
    fn spared(&self, doomed: &[&ObjectChange]) -> Vec<Object> {
        let wanted = Vec::from_iter(self.objects.iter().map(fact));
        let is_doomed = |object: &Object| doomed.iter().any(|change| change.object == *object);
        let leaving =
            self.past.objects().iter().map(|old| &old.object).filter(|object| !wanted.contains(&fact(object)));
        let is_a_hook_now = |object: &Object| self.hooks.iter().any(|hook| hook.object == *object);
        leaving.filter(|object| !is_doomed(object) && !is_a_hook_now(object)).cloned().collect()
    }

    /// Gives what was done, or `None` if Helm had written no revision.
    async fn roll_back(&self, api: &Api, step: &Step<'_>) -> Result<Option<String>, Diagnostic> {
        let Case { place, release, head: before, next_revision, .. } = &self.case;
        let is_ours = |head: &Head| head.is_by_egs && head.status == Status::Failed && head.revision >= *next_revision;
        let Some(head) = Head::read(api, release).await?.filter(is_ours) else { return Ok(None) };
        let (failed, patience) =
            (self.case.scoped(head.record(api, release).await?).await?, Patience::new(self.timeout, step.progress));
        // Only what this step has created may be deleted with its data, and nothing that it found.
        let did = |action, object: &Object| step.objects.iter().any(|it| it.action == action && it.object == *object);
        let stays = |it: &&Object| did(Action::Adopt, it) || (object::holds_data(it) && !did(Action::Create, it));
        let spared = failed.objects.iter().map(|desired| &desired.object).filter(stays).cloned().collect();
        step.progress.doing("rolling back");
        let is_new = |it: &&Object| !stays(it) && self.past.objects().iter().all(|old| old.object != **it);
        let deleted = failed.objects.iter().map(|desired| &desired.object).filter(is_new).chain(self.work.restorable());
        keep_data_of(api, deleted.collect(), &patience).await?;
        let Some(base) =
            self.past.record.as_ref().filter(|_| before.as_ref().is_some_and(|head| head.was_ever_deployed))
        else {
            if before.is_some() {
                return Ok(Some(
                    "it stays as it is: it was there before, and has no good revision to go back to".into(),
                ));
            }
            let hooks = members::hooks_for(&failed, "delete");
            head.announce_removal(api, release, &place.stack).await?;
            let supervisor = Supervisor { awaited: &[], ..self.supervisor(step, &hooks, spared) };
            supervisor.run(Errand::Uninstall).await.map_err(|mishap| mishap.error)?;
            return Ok(Some("the install has failed, and was uninstalled".into()));
        };
        // These and the pods below are this step's own work, so no plan could have named them.
        let successors =
            Vec::from_iter(self.work.restorable().into_iter().map(|it| object::change(Action::Delete, it)));
        self.work.pruner.prune(api, successors.iter().collect(), &patience).await?;
        head.announce_rollback(api, release, base.revision).await?;
        let (hooks, awaited) =
            (members::hooks_for(base, "rollback"), Vec::from_iter(base.objects.iter().map(|it| it.object.clone())));
        let stuck_pods = stuck_pods(api, &awaited, |set| did(Action::Update, set)).await;
        let supervisor = Supervisor { awaited: &awaited, stuck_pods, ..self.supervisor(step, &hooks, spared) };
        supervisor.run(Errand::RollBack(base)).await.map_err(|mishap| mishap.error)?;
        Ok(Some(format!("the upgrade has failed, and was rolled back to revision {}", base.revision)))
    }
}
