//! A cluster as one plan sees it. Planning changes nothing, so each thing is read once, and may be read early.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde_json::Value as Json;
use tokio::task::JoinSet;

use super::discovery::AGGREGATED;
use super::{Api, ApiError, Query, Scan};
use crate::os::once::Once;

/// A larger answer, such as a release's record, has one reader and is not worth its memory.
const LARGEST_KEPT: usize = 64 << 10;

#[derive(Default)]
pub(super) struct ReadCache {
    /// By path and `Accept`.
    answers: Once<(String, String), Result<String, ApiError>>,
    rolls: Once<Query, Result<Arc<MetadataIndex>, ApiError>>,
    /// By namespace.
    pub scans: Once<Option<String>, Result<Arc<Scan>, ApiError>>,
    foreseen_rolls: Mutex<BTreeSet<Query>>,
    reading_ahead: Mutex<JoinSet<()>>,
}

/// The metadata of all objects of one kind and namespace, by name. As text it takes a tenth of the memory.
pub(crate) struct MetadataIndex(HashMap<String, String>);

impl MetadataIndex {
    pub fn get(&self, name: &str) -> Option<Json> {
        serde_json::from_str(self.0.get(name)?).ok()
    }
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl ReadCache {
    pub async fn read(
        &self,
        path: &str,
        accept: &str,
        fetch: impl Future<Output = Result<String, ApiError>>,
    ) -> Result<String, ApiError> {
        let key = (path.to_owned(), accept.to_owned());
        let answer = self.answers.keep(key.clone(), fetch).await;
        if answer.as_ref().is_ok_and(|body| body.len() > LARGEST_KEPT) && accept != AGGREGATED {
            self.answers.forget(&key);
        }
        answer
    }
}

impl Api {
    pub(super) fn view(&self) -> Option<Arc<ReadCache>> {
        locked(&self.view).clone()
    }

    pub fn is_planning(&self) -> bool {
        locked(&self.view).is_some()
    }

    /// `reading` runs in the background, and will ask for `rolls`.
    pub fn begin_planning(&self, rolls: Vec<Query>, reading: impl Future<Output = ()> + Send + 'static) {
        let view = locked(&self.view).get_or_insert_default().clone();
        locked(&view.foreseen_rolls).extend(rolls);
        locked(&view.reading_ahead).spawn(reading);
    }

    /// From now on, every read is fresh.
    pub fn end_planning(&self) {
        if let Some(view) = locked(&self.view).take() {
            locked(&view.reading_ahead).abort_all();
        }
    }

    /// Whether this roll costs nothing more.
    pub fn has_index(&self, query: &Query) -> bool {
        self.view().is_some_and(|view| locked(&view.foreseen_rolls).contains(query))
    }

    pub async fn roll(&self, query: &Query) -> Result<Arc<MetadataIndex>, ApiError> {
        let entry = |live: Json| Some((live["metadata"]["name"].as_str()?.to_owned(), live.to_string()));
        let list = async {
            Ok(Arc::new(MetadataIndex(self.list_metadata(query).await?.into_iter().filter_map(entry).collect())))
        };
        match self.view() {
            Some(view) => view.rolls.keep(query.clone(), list).await,
            None => list.await,
        }
    }
}
