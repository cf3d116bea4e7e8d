//! Watches over one run of Helm: says what it waits for, ends it when that is hopeless, and explains a failure.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::time::Duration;

use egs_engine::provider::Progress;
use egs_engine::{Diagnostic, Value};
use egs_state::Object;

use super::members;
use crate::cluster::{Api, ErrorKind, Patience};
use crate::diagnosis;
use crate::diff::is_workload;
use crate::helm::{Deployment, Groups, Order, Record, Rules};
use crate::object::{self, Desired};
use crate::place::Place;
use crate::sync::{StuckPod, delete_stuck_pods};

const NARRATION_INTERVAL: Duration = Duration::from_secs(5);
const LONGEST_WEBHOOK_WAIT: Duration = Duration::from_secs(60);
const WAIT_FAILED: [&str; 5] = ["deadline", "timed out", "not ready", "cannot help", "Failed"];

#[derive(Clone, Copy)]
pub(super) enum Errand<'a> {
    Deploy(Deployment<'a>),
    RollBack(&'a Record),
    Uninstall,
}

pub(super) struct Supervisor<'a> {
    pub place: &'a Place,
    pub order: Order<'a>,
    pub progress: &'a dyn Progress,
    /// Those that may run. `None` turns hooks off.
    pub hooks: Option<&'a [Desired]>,
    /// The objects that Helm waits for.
    pub awaited: &'a [Object],
    pub spared: Vec<Object>,
    pub filled: Vec<Object>,
    /// Those of a revision that is on record. Nothing says any more which of them are secret.
    pub stored_values: &'a serde_json::Value,
    pub stuck_pods: Vec<StuckPod>,
    pub groups: Groups,
}

pub(super) struct Mishap {
    pub error: Diagnostic,
    pub may_pass: bool,
}

impl From<Diagnostic> for Mishap {
    fn from(error: Diagnostic) -> Mishap {
        Mishap { error, may_pass: false }
    }
}

impl Supervisor<'_> {
    /// Gives what Helm printed.
    pub async fn run(&self, errand: Errand<'_>) -> Result<String, Mishap> {
        let (api, helm, order) = (self.place.api()?, self.place.host.helm().await?, self.order);
        let hooks = self.hooks.into_iter().flatten().filter(|hook| members::runs(hook));
        let hooks: Vec<Object> = hooks.map(|hook| hook.object.clone()).collect();
        // Helm does not wait for a Job that is no hook.
        let awaited = self.awaited.iter().filter(|object| diagnosis::may_hold_up(object) && object.kind != "Job");
        let suspects: Vec<Object> = hooks.iter().chain(awaited).cloned().collect();
        let webhook_wait = LONGEST_WEBHOOK_WAIT.min(order.timeout / 4);
        let rules = Rules {
            spared: self.spared.clone(),
            filled: self.filled.clone(),
            unrecorded: matches!(errand, Errand::Deploy(it) if !it.is_recorded).then(|| order.release.clone()),
            hooks: hooks.clone(),
            webhook_wait,
            awaited: self.awaited.iter().filter(|it| is_workload(it)).cloned().collect(),
            timeout: order.timeout,
            groups: self.groups.clone(),
            ..Rules::default()
        };
        let relay = helm.relay(api, rules).await?;
        let patience = Patience::new(order.timeout, self.progress);
        let running = async {
            match errand {
                Errand::Deploy(deployment) => helm.deploy(&relay, order, deployment).await,
                Errand::RollBack(to) => helm.roll_back(&relay, order, to, self.hooks.is_some()).await,
                Errand::Uninstall => helm.uninstall(&relay, order, self.hooks.is_some()).await,
            }
        };
        let outcome = tokio::select! {
            outcome = diagnosis::unless_hopeless(api, &suspects, &patience, running) => outcome,
            never = narrate(api, &suspects, &patience) => match never {},
            never = delete_stuck_pods(api, &self.stuck_pods, &patience) => match never {},
        };
        let error = match outcome {
            Ok(output) => return Ok(output),
            Err(error) => error,
        };
        let says = |phrases: &[&str]| phrases.iter().any(|words| error.message().contains(words));
        let kind = ErrorKind::of_text(error.message());
        let may_pass = kind.is_retryable() || relay.was_cut_off();
        let has_waited = says(&WAIT_FAILED) || kind == ErrorKind::WebhookDown;
        let jobs = self.awaited.iter().filter(|object| object.kind == "Job" && error.message().contains(&object.name));
        let report = diagnosis::report(api, if has_waited { &suspects } else { &hooks }.iter().chain(jobs)).await;
        let help = if says(&WAIT_FAILED[..3]) { "fix the cause or raise `timeout`" } else { "fix the cause" };
        let stored = Value::from(self.stored_values);
        let error =
            diagnosis::added_to(error, diagnosis::hide_in_logs([relay.post_mortems(), report].concat(), &stored));
        let error = egs_engine::scrub(error, &egs_engine::mark_secrets(&stored));
        Err(Mishap { error: error.help(format!("{help}, then run egs again")), may_pass })
    }
}

pub(super) fn groups_of<'a>(objects: impl IntoIterator<Item = &'a Object>) -> BTreeSet<String> {
    objects.into_iter().map(|object| object::group(&object.api_version).to_owned()).collect()
}

/// Says how far Helm has come, since Helm does not.
async fn narrate(api: &Api, suspects: &[Object], patience: &Patience<'_>) -> Infallible {
    loop {
        tokio::time::sleep(NARRATION_INTERVAL).await;
        if let Some(headline) = diagnosis::headline(api, suspects).await {
            patience.waits(&headline);
        }
    }
}
