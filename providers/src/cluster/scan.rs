//! Lists every object in a namespace or in the cluster. egs needs this to find an object's dependents, for which
//! Kubernetes has no query.

use std::collections::HashMap;
use std::sync::Arc;

use futures::future::BoxFuture;
use futures::stream::{self, StreamExt, TryStreamExt};

use super::{Api, ApiError, CALLS_AT_ONCE, ErrorKind, JSON, Kind, METADATA_LIST, Query};
use crate::object::Metadata;

const PAGE_SIZE: usize = 2000;
/// The kinds that a scan skips, as `plural.group`. Their objects mirror other objects, own nothing, and are useless
/// once their writer is gone.
const SKIPPED: [&str; 5] =
    ["events.", "events.events.k8s.io", "endpoints.", "endpointslices.discovery.k8s.io", "leases.coordination.k8s.io"];

/// The metadata of all objects in a namespace or in the cluster.
#[derive(Default)]
pub(crate) struct Scan {
    pub objects: Vec<Metadata>,
    /// The kinds that the server failed or refused to list.
    pub unlisted: Vec<Kind>,
    /// Every kind that was requested, keyed by `plural.group`.
    pub kinds: HashMap<String, Kind>,
}

impl Api {
    /// Scans a namespace, or the whole cluster if `namespace` is `None`. The result is cached while egs is planning.
    pub fn scan<'a>(&'a self, namespace: Option<&'a str>) -> BoxFuture<'a, Result<Arc<Scan>, ApiError>> {
        Box::pin(async move {
            match self.cache() {
                Some(cache) => cache.scans.keep(namespace.map(str::to_owned), self.scan_uncached(namespace)).await,
                None => self.scan_uncached(namespace).await,
            }
        })
    }

    async fn scan_uncached(&self, namespace: Option<&str>) -> Result<Arc<Scan>, ApiError> {
        let mut kinds = self.all_kinds().await?;
        kinds.retain(|kind| (kind.served.namespaced || namespace.is_none()) && !SKIPPED.contains(&&*kind.crd_name()));
        let lists: Vec<_> = kinds.iter().map(|kind| self.list_all(kind.query(namespace))).collect();
        let lists: Vec<_> = stream::iter(lists).buffered(CALLS_AT_ONCE).try_collect().await?;
        let mut scan = Scan::default();
        for (kind, list) in kinds.into_iter().zip(lists) {
            list.map_or_else(|| scan.unlisted.push(kind.clone()), |objects| scan.objects.extend(objects));
            scan.kinds.insert(kind.crd_name(), kind);
        }
        Ok(Arc::new(scan))
    }

    /// Lists one kind page by page. Returns `None` if permission is missing, or if a conversion webhook or an
    /// aggregated API is down.
    pub async fn list_all(&self, query: Query) -> Result<Option<Vec<Metadata>>, ApiError> {
        // These kinds are read in full, because their PVC retention policy and reclaim policy are in the spec.
        let is_read_whole =
            matches!((&*query.api_version, &*query.kind), ("apps/v1", "StatefulSet") | ("v1", "PersistentVolume"));
        let (accept, mut objects, mut next) = (if is_read_whole { JSON } else { METADATA_LIST }, Vec::new(), None);
        loop {
            let parameters = Vec::from_iter([("limit", PAGE_SIZE.to_string())].into_iter().chain(next));
            let page = match self.listing(&query, &parameters, accept).await {
                Ok(page) => page,
                Err(error) if error.kind().is_absence() => return Ok(Some(objects)),
                Err(error) if matches!(error.kind(), ErrorKind::Unreachable | ErrorKind::Unauthorized) => {
                    return Err(error);
                }
                Err(_) => return Ok(None),
            };
            objects.extend(page.items.iter().map(Metadata::of));
            let Some(token) = page.next else { return Ok(Some(objects)) };
            next = Some(("continue", token));
        }
    }
}
