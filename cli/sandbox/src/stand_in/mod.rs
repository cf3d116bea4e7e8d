//! The *stand-ins*, which simulate operators in the sandbox, where no real pod runs. Most are YAML rules in
//! `stand-ins/`, and the rest are code. NVCF is NVIDIA Cloud Functions.
//!
//! One task serves all clusters, since a rule may write to one cluster because of an object on another.

mod api;
mod cache;
pub(crate) mod gpu_operator;
mod kubeslice;
mod nvcf;
mod pattern;
mod rule;
mod rule_engine;
mod server;
mod template;
#[cfg(test)]
mod tests;

use std::collections::{BTreeSet, HashMap};
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};
use kube::Client;
use serde_json::json;
use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};
use tokio::task::JoinSet;

use self::cache::{Change, ObjectCache};
use self::kubeslice::KubeSlice;
use self::rule::{Kind, Rule};
use self::rule_engine::{RuleEngine, Step};
use crate::Error;
use crate::cluster::{self, Cluster};
use crate::process::log;

const CALL_TIMEOUT: Duration = Duration::from_secs(10);
const RETRY: Duration = Duration::from_millis(250);

/// An event for the task that runs the rules.
enum Message {
    /// A cluster was added. The fields are its name, its client, and the values that rules read as `${cluster...}`.
    Attached(String, Client, serde_json::Value),
    Changed {
        cluster: String,
        kind: Kind,
        change: Change,
    },
}

/// The running stand-ins, which stop when this value is dropped.
pub(crate) struct StandIns {
    kinds: BTreeSet<Kind>,
    inbox: UnboundedSender<Message>,
    tasks: JoinSet<()>,
    /// The URL of the mock HTTP APIs.
    pub url: String,
}

impl StandIns {
    pub async fn start() -> Result<Self, Error> {
        let rules = rule::built_in()?;
        let (inbox, messages) = mpsc::unbounded_channel();
        let (mut tasks, sender) = (JoinSet::new(), inbox.clone());
        let api = nvcf::Api::new(move |all| {
            let _ = sender.send(Message::Changed {
                cluster: String::new(),
                kind: nvcf::kind(),
                change: Change::Listed(all),
            });
        });
        let url = server::start(api, &mut tasks).await?;
        let mut kinds = rule::kinds_to_watch(&rules);
        kinds.extend(kubeslice::kinds_to_watch());
        let mut stand_ins = Self { kinds, inbox, tasks, url };
        stand_ins.tasks.spawn(Operator { rules, ..Operator::default() }.run(messages));
        Ok(stand_ins)
    }

    pub async fn attach(&mut self, cluster: &Cluster, client: &Client) -> Result<(), Error> {
        let Cluster { name, server, ca, .. } = cluster;
        let keys = api::signing_keys(client).await.map_err(|error| Error::cluster(name, error))?;
        let (label, ca_base64) = (cluster::label(name), BASE64_STANDARD.encode(ca));
        let cluster_info =
            json!({"name": name, "label": label, "server": server, "ca": ca, "ca_base64": ca_base64, "keys": keys});
        // Sending fails only while the tasks are being dropped.
        let _ = self.inbox.send(Message::Attached(name.clone(), client.clone(), cluster_info));
        for kind in &self.kinds {
            let (inbox, cluster, kind) = (self.inbox.clone(), cluster.name.clone(), kind.clone());
            self.tasks.spawn(api::watch(client.clone(), kind.clone(), move |change| {
                let _ = inbox.send(Message::Changed { cluster: cluster.clone(), kind: kind.clone(), change });
            }));
        }
        Ok(())
    }
}

/// The task that runs all the stand-ins.
#[derive(Default)]
struct Operator {
    rules: Vec<Rule>,
    clients: HashMap<String, Client>,
    cache: ObjectCache,
    rule_engine: RuleEngine,
    kubeslice: KubeSlice,
}

impl Operator {
    async fn run(mut self, mut messages: UnboundedReceiver<Message>) {
        let mut wake: Option<Instant> = None;
        let mut batch = Vec::new();
        loop {
            tokio::select! {
                count = messages.recv_many(&mut batch, 1024) => if count == 0 { return },
                () = tokio::time::sleep_until(wake.unwrap_or_else(Instant::now).into()), if wake.is_some() => {}
            }
            let mut has_unhandled_changes = false;
            for message in batch.drain(..) {
                // A hook Job may be created and deleted within one batch, so run the rules before recording a deletion.
                let is_deletion = matches!(message, Message::Changed { change: Change::Deleted(_), .. });
                if is_deletion && has_unhandled_changes {
                    let _ = self.run_rules().await;
                }
                has_unhandled_changes = !is_deletion;
                self.handle(message);
            }
            wake = self.run_rules().await.unwrap_or_else(|error| {
                log(&error.to_string());
                Some(Instant::now() + RETRY)
            });
        }
    }

    fn handle(&mut self, message: Message) {
        match message {
            Message::Attached(name, client, cluster_info) => {
                self.cache.clusters.insert(name.clone(), cluster_info);
                self.clients.insert(name, client);
            }
            Message::Changed { cluster, kind, change } => self.cache.record(cluster, kind, change),
        }
    }

    /// Performs the writes that are due, and returns when to run again even if nothing changes.
    async fn run_rules(&mut self) -> Result<Option<Instant>, Error> {
        let pending = self.rule_engine.pending_steps(&self.rules, &self.cache, Instant::now())?;
        let mut retry = None;
        for step in pending.steps {
            if self.perform(&step).await {
                self.rule_engine.done(step);
            } else {
                retry = Some(Instant::now() + RETRY);
            }
        }
        let next = self.kubeslice.reconcile(&self.cache, &self.clients).await;
        Ok([pending.wake, retry, next].into_iter().flatten().min())
    }

    async fn perform(&self, step: &Step) -> bool {
        let Some(client) = self.clients.get(&step.cluster) else { return false };
        let reason = match tokio::time::timeout(CALL_TIMEOUT, api::perform(client, step)).await {
            Ok(Ok(took_effect)) => return took_effect,
            Ok(Err(error)) => error.to_string(),
            Err(elapsed) => elapsed.to_string(),
        };
        log(&format!("{}: rule {}: {reason}", step.rule_match.cluster, step.rule_match.rule));
        false
    }
}
