//! Caches reads from a cluster while egs is planning. Planning changes nothing, so each response is fetched once and
//! can be prefetched.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde_json::Value as Json;
use tokio::task::JoinSet;

use super::discovery::AGGREGATED;
use super::{Api, ApiError, Listing, METADATA_LIST, Query, Scan};
use crate::object::Packed;
use crate::os::once::OnceMap;

/// A larger response, such as a Helm release record, has only one reader, so caching it would waste memory.
const MAX_CACHED_BYTES: usize = 64 << 10;

#[derive(Default)]
pub(super) struct ReadCache {
    /// Response bodies, keyed by path and `Accept` header.
    responses: OnceMap<(String, String), Result<String, ApiError>>,
    /// The metadata lists that have been fetched.
    indexes: OnceMap<Query, Result<Arc<MetadataIndex>, ApiError>>,
    /// Listings of all objects, keyed by namespace. `None` is the whole cluster.
    pub scans: OnceMap<Option<String>, Result<Arc<Scan>, ApiError>>,
    /// The metadata lists that the prefetch tasks will fetch.
    prefetched_indexes: Mutex<BTreeSet<Query>>,
    prefetch_tasks: Mutex<JoinSet<()>>,
}

/// The metadata of all objects of one kind and namespace, by name.
pub(crate) struct MetadataIndex(HashMap<String, Packed<Json>>);

impl MetadataIndex {
    pub fn get(&self, name: &str) -> Option<Json> {
        self.0.get(name).map(Packed::unpack)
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
        let response = self.responses.keep(key.clone(), fetch).await;
        if response.as_ref().is_ok_and(|body| body.len() > MAX_CACHED_BYTES) && accept != AGGREGATED {
            self.responses.forget(&key);
        }
        response
    }
}

impl Api {
    pub(super) fn cache(&self) -> Option<Arc<ReadCache>> {
        locked(&self.cache).clone()
    }

    pub fn is_planning(&self) -> bool {
        locked(&self.cache).is_some()
    }

    /// Turns the cache on and runs `prefetch` in the background. `indexes` are the metadata lists that it will fetch.
    pub fn begin_planning(&self, indexes: Vec<Query>, prefetch: impl Future<Output = ()> + Send + 'static) {
        let cache = locked(&self.cache).get_or_insert_default().clone();
        locked(&cache.prefetched_indexes).extend(indexes);
        locked(&cache.prefetch_tasks).spawn(prefetch);
    }

    /// Turns the cache off and stops prefetching, so that every later read goes to the server.
    pub fn end_planning(&self) {
        if let Some(cache) = locked(&self.cache).take() {
            locked(&cache.prefetch_tasks).abort_all();
        }
    }

    /// Whether the metadata list for `query` is prefetched, so that using it costs no extra request.
    pub fn has_index(&self, query: &Query) -> bool {
        self.cache().is_some_and(|cache| locked(&cache.prefetched_indexes).contains(query))
    }

    pub async fn metadata_index(&self, query: &Query) -> Result<Arc<MetadataIndex>, ApiError> {
        let entry = |live: Json| Some((live["metadata"]["name"].as_str()?.to_owned(), Packed::new(&live)));
        let list = async {
            let list = self.read_uncached(self.path(query, None, &query.parameters()).await?, METADATA_LIST).await?;
            Ok(Arc::new(MetadataIndex(Listing::of(list, query).items.into_iter().filter_map(entry).collect())))
        };
        match self.cache() {
            Some(cache) => cache.indexes.keep(query.clone(), list).await,
            None => list.await,
        }
    }
}
