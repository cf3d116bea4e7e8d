//! Stands in for operators, by the rules in `stand-ins/`.
//!
//! One task serves all clusters, since a rule may act on one because of what runs on another.

mod api;
mod ledger;
mod pattern;
mod rule;
mod template;
#[cfg(test)]
mod tests;
mod world;

use std::collections::{BTreeSet, HashMap};
use std::time::{Duration, Instant};

use kube::Client;
use serde_json::json;
use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};
use tokio::task::JoinSet;

use self::ledger::{Ledger, Step};
use self::rule::{Kind, Rule};
use self::world::{Change, World};
use crate::Error;
use crate::cluster::Cluster;
use crate::process::log;

const CALL_TIMEOUT: Duration = Duration::from_secs(10);
const RETRY: Duration = Duration::from_millis(250);

enum Message {
    Attached(Cluster, Client),
    Changed { cluster: String, kind: Kind, change: Change },
}

/// The running stand-ins, which stop when this is dropped.
pub(crate) struct StandIns {
    kinds: BTreeSet<Kind>,
    inbox: UnboundedSender<Message>,
    tasks: JoinSet<()>,
}

impl StandIns {
    pub fn start() -> Result<Self, Error> {
        let rules = rule::built_in()?;
        let (inbox, messages) = mpsc::unbounded_channel();
        let mut stand_ins = Self { kinds: rule::kinds_to_watch(&rules), inbox, tasks: JoinSet::new() };
        stand_ins.tasks.spawn(Operator { rules, ..Operator::default() }.run(messages));
        Ok(stand_ins)
    }

    pub fn attach(&mut self, cluster: &Cluster, client: &Client) {
        // Sending fails only while the tasks are being dropped.
        let _ = self.inbox.send(Message::Attached(cluster.clone(), client.clone()));
        for kind in &self.kinds {
            let (inbox, cluster, kind) = (self.inbox.clone(), cluster.name.clone(), kind.clone());
            self.tasks.spawn(api::watch(client.clone(), kind.clone(), move |change| {
                let _ = inbox.send(Message::Changed { cluster: cluster.clone(), kind: kind.clone(), change });
            }));
        }
    }
}

#[derive(Default)]
struct Operator {
    rules: Vec<Rule>,
    clients: HashMap<String, Client>,
    world: World,
    ledger: Ledger,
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
            batch.drain(..).for_each(|message| self.hear(message));
            wake = self.act().await.unwrap_or_else(|error| {
                log(&error.to_string());
                Some(Instant::now() + RETRY)
            });
        }
    }

    fn hear(&mut self, message: Message) {
        match message {
            Message::Attached(Cluster { name, server, ca, .. }, client) => {
                self.world.clusters.insert(name.clone(), json!({"name": name, "server": server, "ca": ca}));
                self.clients.insert(name, client);
            }
            Message::Changed { cluster, kind, change } => self.world.record(cluster, kind, change),
        }
    }

    /// Does what is due, and says when to look again even if nothing changes.
    async fn act(&mut self) -> Result<Option<Instant>, Error> {
        let agenda = self.ledger.agenda(&self.rules, &self.world, Instant::now())?;
        let mut retry = None;
        for step in agenda.steps {
            if self.perform(&step).await {
                self.ledger.done(step);
            } else {
                retry = Some(Instant::now() + RETRY);
            }
        }
        Ok(agenda.wake.into_iter().chain(retry).min())
    }

    async fn perform(&self, step: &Step) -> bool {
        let Some(client) = self.clients.get(&step.case.cluster) else { return false };
        let reason = match tokio::time::timeout(CALL_TIMEOUT, api::perform(client, step)).await {
            Ok(Ok(took_effect)) => return took_effect,
            Ok(Err(error)) => error.to_string(),
            Err(elapsed) => elapsed.to_string(),
        };
        log(&format!("{}: rule {}: {reason}", step.case.cluster, step.case.rule));
        false
    }
}
