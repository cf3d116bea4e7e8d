//! Runs a release's hooks as Helm does: one at a time, in Helm's order, and following their deletion policies.

use std::collections::HashSet;

use egs_engine::provider::{ObjectChange, Step};
use egs_engine::{Action, Diagnostic, Value};
use egs_state::Object;
use k8s_openapi::jiff::Timestamp;
use serde_json::Value as Json;

use super::members::{self, MANAGER};
use crate::cluster::{Api, Waiter};
use crate::helm::{self, DeletePolicy, Event, Hook, Revision};
use crate::object::diff::Masks;
use crate::object::{self, Desired};
use crate::sync::prune::delete_all;
use crate::sync::{self, Method, Origin, Target, diagnosis, wait_until_completed};

pub(super) struct HookRunner<'a> {
    pub api: &'a Api,
    pub step: &'a Step<'a>,
    /// Supplies the timeout, which restarts for each hook.
    pub waiter: &'a Waiter<'a>,
    /// The hooks that have already run. Such a hook counts as succeeded, unless its object should still exist and is
    /// gone.
    pub done: &'a [(Event, Object)],
    /// The Secrets that the chart creates empty, for a Job or a pod to fill.
    pub runtime_secrets: &'a [Object],
    /// The values of a stored revision, which errors must not show. The release record does not say which of them are
    /// secret.
    pub stored_values: &'a Json,
    /// Whether the API server should reject unknown fields.
    pub is_strict: bool,
}

impl HookRunner<'_> {
    /// Runs the hooks for `event` and records each run in the revision. Stores the revision once all have succeeded.
    pub async fn run(&self, revision: &mut Revision, event: Event) -> Result<(), Diagnostic> {
        let due = Vec::from_iter(helm::in_order(&revision.record.hooks, event).into_iter().cloned());
        let (mut succeeded, mut fresh) = (Vec::new(), HashSet::new());
        for hook in &due {
            let (started, mut object) = (Timestamp::now(), hook.object.clone());
            let is_done = self.done.contains(&(event, object.clone()));
            if is_done && (!members::persists(hook) || self.read(&object).await?.is_some()) {
                revision.record_hook_run(hook, started, true);
                continue;
            }
            let outcome = self.run_one(hook, &mut object, &mut fresh).await;
            revision.record_hook_run(hook, started, outcome.is_ok());
            if let Err(error) = outcome {
                // Cleanup errors are ignored, so that the hook's own error is reported.
                let _ = self.delete_by_policy(hook, &object, DeletePolicy::Failed, &fresh).await;
                let _ = self.delete_succeeded(&succeeded, &fresh).await;
                return Err(hide_stored(error, self.stored_values).within(format!("a {} hook", event.as_str())));
            }
            succeeded.push((hook, object));
            // After a crash, the release record must show that an install-only hook has already run.
            if members::is_install_only(hook) {
                revision.store(self.api).await?;
            }
        }
        if due.is_empty() {
            return Ok(());
        }
        succeeded.reverse();
        revision.store(self.api).await?;
        self.delete_succeeded(&succeeded, &fresh).await
    }

    /// Runs one hook. Updates `object` with the name that the server generated, if any, and adds it to `fresh` if it
    /// was newly created.
    async fn run_one(
        &self,
        hook: &Desired,
        object: &mut Object,
        fresh: &mut HashSet<Object>,
    ) -> Result<(), Diagnostic> {
        let (api, waiter, has_name) = (self.api, self.waiter.restarted(), !members::has_generated_name(hook));
        let exists = has_name
            && self.read(object).await?.is_some()
            && !self.delete_by_policy(hook, object, DeletePolicy::BeforeCreation, fresh).await?;
        if exists && self.runtime_secrets.contains(object) {
            return Ok(());
        }
        // A new object is created with a plain create request, which needs no permission to patch and supports
        // `generateName`.
        let method = if exists { Method::Apply } else { Method::Patch };
        let target = Target::new(hook.clone(), method, MANAGER, Masks::default());
        let live = sync::create(api, Target { origin: Origin::Hook, is_strict: self.is_strict, ..target }, &waiter);
        object.name = object::named(&live.await?).name;
        fresh.extend((!exists).then(|| object.clone()));
        wait_until_completed(api, object, &waiter).await
    }

    async fn read(&self, object: &Object) -> Result<Option<Json>, Diagnostic> {
        self.api.metadata(object).await.map_err(|error| error.on("read", object))
    }

    async fn delete_succeeded(&self, hooks: &[(&Desired, Object)], fresh: &HashSet<Object>) -> Result<(), Diagnostic> {
        for (hook, object) in hooks {
            self.delete_by_policy(hook, object, DeletePolicy::Succeeded, fresh).await?;
        }
        Ok(())
    }

    /// Deletes the hook's object if the hook has this deletion policy, and returns whether it did. A pre-existing
    /// object that holds data is deleted only if the plan showed that.
    async fn delete_by_policy(
        &self,
        hook: &Desired,
        object: &Object,
        policy: DeletePolicy,
        fresh: &HashSet<Object>,
    ) -> Result<bool, Diagnostic> {
        let is_shown = self.step.objects.iter().any(|change| change.object == *object && change.is_destructive());
        let keeps_data = object::holds_data(object) && !fresh.contains(object) && !is_shown;
        if keeps_data || !Hook::of(hook).policies.contains(&policy) || object.name.ends_with('*') {
            return Ok(false);
        }
        let deletion: ObjectChange = object::change(Action::Delete, object);
        delete_all(self.api, vec![&deletion], &self.waiter.restarted()).await.map(|()| true)
    }
}

/// Removes a stored revision's values from an error, and from the logs that the error quotes.
pub(super) fn hide_stored(error: Diagnostic, values: &Json) -> Diagnostic {
    let values = Value::from(values);
    let lines = diagnosis::hide_in_logs(error.message().lines().map(str::to_owned).collect(), &values);
    let hidden = error.help_text().into_iter().fold(Diagnostic::error(lines.join("\n")), Diagnostic::help);
    egs_engine::scrub(hidden, &egs_engine::mark_secrets(&values))
}
