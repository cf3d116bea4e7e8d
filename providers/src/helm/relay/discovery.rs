//! Helm asks for every kind of the cluster again for each object that it reads, and builds a table of them. So it is
//! answered from memory, and once the chart is rendered, with only the groups that its objects are in.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use http::{HeaderValue, Method, header};
use serde_json::Value as Json;
use tokio::time::Instant;

use crate::cluster::{Answer, Api, ApiError, Call};

/// A kind that someone else brings is seen no later than this.
const LIFETIME: Duration = Duration::from_secs(1);
/// Helm 4 looks at the ReplicaSets of what it waits for.
const ALWAYS: &str = "apps";

#[derive(Clone, Default)]
pub(crate) enum Groups {
    #[default]
    All,
    Only(BTreeSet<String>),
    /// The templates must see all.
    AfterRendering(BTreeSet<String>),
}

struct Memory {
    groups: Groups,
    /// By path and `Accept`.
    answers: HashMap<(String, Option<HeaderValue>), (Instant, Answer)>,
}

pub(super) struct Discovery(Mutex<Memory>);

impl Discovery {
    pub fn new(groups: Groups) -> Discovery {
        Discovery(Mutex::new(Memory { groups, answers: HashMap::new() }))
    }

    fn memory(&self) -> MutexGuard<'_, Memory> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn is_asked_by(call: &Call) -> bool {
        call.method == Method::GET && matches!(call.bare_path(), "/api" | "/apis")
    }

    /// A write may bring a kind, and so may the Job that a watch waits for.
    pub fn note(&self, call: &Call) {
        let (memory, may_bring_kinds) = (&mut *self.memory(), call.is_write() || call.has_parameter("watch=true"));
        // Helm validates and writes only what it has rendered.
        if let Groups::AfterRendering(groups) = &mut memory.groups
            && (call.is_write() || call.path.starts_with("/openapi/"))
        {
            memory.groups = Groups::Only(std::mem::take(groups));
            memory.answers.clear();
        }
        if may_bring_kinds {
            memory.answers.clear();
        }
    }

    pub async fn answer(&self, api: &Api, call: &Call) -> Result<Answer, ApiError> {
        let (key, asked) = ((call.path.clone(), call.headers.get(header::ACCEPT).cloned()), Instant::now());
        if let Some((_, answer)) = self.memory().answers.get(&key).filter(|(then, _)| then.elapsed() < LIFETIME) {
            return Ok(answer.clone());
        }
        let mut answer = api.transport.exchange(call).await?;
        if answer.status.is_success() {
            let mut memory = self.memory();
            if let (Groups::Only(groups), "/apis") = (&memory.groups, call.bare_path()) {
                answer.body = narrowed(answer.json(), groups).map_or(answer.body, |it| it.to_string().into());
            }
            memory.answers.insert(key, (asked, answer.clone()));
        }
        Ok(answer)
    }
}

/// Servers before 1.30 give `groups` for `items`.
fn narrowed(mut overview: Json, groups: &BTreeSet<String>) -> Option<Json> {
    let list = if overview["items"].is_array() { "items" } else { "groups" };
    overview.get_mut(list)?.as_array_mut()?.retain(|group| {
        let name = group["metadata"]["name"].as_str().or(group["name"].as_str());
        name.is_none_or(|name| name == ALWAYS || groups.contains(name))
    });
    Some(overview)
}
