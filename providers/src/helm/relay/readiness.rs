//! Makes a watch of Helm's wait, which looks every two seconds: a look at a workload is answered when that is ready.
//!
//! Only the time of the answer changes. Helm still judges, and gives up when it would have.

use std::collections::{HashMap, HashSet};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use egs_state::Object;
use http::Method;
use serde_json::Value as Json;
use tokio::time::Instant;

use crate::cluster::{Answer, Api, Call, Patience};
use crate::object::{self, Readiness};

/// As long as Helm would have slept, and a little, so that it looks again at once.
const LONGEST_HOLD: Duration = Duration::from_millis(2200);

pub(super) struct Awaited {
    /// These two go by path.
    workloads: HashMap<String, Object>,
    /// Before its write, a look at a workload is no part of the wait.
    written: Mutex<HashSet<String>>,
    /// Helm's own deadline is later. One that passed during a look would be blamed on the network.
    until: Instant,
}

impl Awaited {
    pub fn new(workloads: HashMap<String, Object>, timeout: Duration) -> Awaited {
        Awaited {
            workloads,
            written: Mutex::default(),
            until: Instant::now() + timeout.saturating_sub(LONGEST_HOLD * 2),
        }
    }

    fn written(&self) -> MutexGuard<'_, HashSet<String>> {
        self.written.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn note(&self, call: &Call, path: &str, answer: &Answer) {
        let is_of_workloads = || self.workloads.keys().any(|workload| workload.starts_with(path));
        if !call.is_write() || call.method == Method::DELETE || !answer.status.is_success() || !is_of_workloads() {
            return;
        }
        let created = (call.method == Method::POST).then(|| object::named(&answer.json()).name);
        self.written().insert(created.map_or_else(|| path.to_owned(), |name| format!("{path}/{name}")));
    }

    pub async fn hold(&self, api: &Api, call: &Call, path: &str) {
        let is_a_look = call.method == Method::GET && Instant::now() < self.until && self.written().contains(path);
        let Some(workload) = self.workloads.get(path).filter(|_| is_a_look) else { return };
        let check = |live: Option<&Json>| match live.map(object::readiness) {
            Some(Readiness::NotYet(reason)) => Err(reason),
            _ => Ok(()),
        };
        let patience = Patience::silent(LONGEST_HOLD);
        // However this ends, Helm's own request follows and tells.
        let _ = tokio::time::timeout(LONGEST_HOLD, api.wait_for(workload, &patience, check)).await;
    }
}
