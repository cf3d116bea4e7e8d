//! An async cache that fetches each key once, even if several tasks ask for it at the same time.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::{Arc, Mutex, PoisonError};

use tokio::sync::OnceCell;

pub(crate) struct OnceMap<K, T>(Mutex<BTreeMap<K, Arc<OnceCell<T>>>>);

impl<K, T> Default for OnceMap<K, T> {
    fn default() -> Self {
        OnceMap(Mutex::default())
    }
}

impl<K: Ord, T: Clone> OnceMap<K, T> {
    /// Returns the cached value, or runs `fetch`. An error is not cached, so the next caller tries again.
    pub async fn get<E>(&self, key: K, fetch: impl Future<Output = Result<T, E>>) -> Result<T, E> {
        let cell = self.0.lock().unwrap_or_else(PoisonError::into_inner).entry(key).or_default().clone();
        cell.get_or_try_init(|| fetch).await.cloned()
    }

    /// Like [`OnceMap::get`], but always caches the result. If `T` is a `Result`, errors are cached too.
    pub async fn keep(&self, key: K, fetch: impl Future<Output = T>) -> T {
        let Ok(kept) = self.get(key, async { Ok::<_, Infallible>(fetch.await) }).await;
        kept
    }

    pub fn forget(&self, key: &K) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).remove(key);
    }
}
