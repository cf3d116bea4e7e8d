//! Lists every object of a namespace or of the cluster. Kubernetes has no way to ask for an object's dependents.

use std::collections::HashMap;
use std::sync::Arc;

use futures::future::BoxFuture;
use futures::stream::{self, StreamExt, TryStreamExt};

use super::{Api, ApiError, CALLS_AT_ONCE, ErrorKind, JSON, Kind, METADATA_LIST, Query};
use crate::object::Metadata;

const PAGE_SIZE: usize = 2000;
/// These kinds mirror other objects, own nothing, and mean nothing once their writer has gone.
const SKIPPED: [&str; 5] =
    ["events.", "events.events.k8s.io", "endpoints.", "endpointslices.discovery.k8s.io", "leases.coordination.k8s.io"];

#[derive(Default)]
pub(crate) struct Scan {
    pub objects: Vec<Metadata>,
    /// The kinds that the server would not list.
    pub unlisted: Vec<Kind>,
    /// Each kind that was asked for, by the name that its CRD would have.
    pub kinds: HashMap<String, Kind>,
}

impl Api {
    /// Without a namespace, it scans the whole cluster. A plan makes each scan once.
    pub fn scan<'a>(&'a self, namespace: Option<&'a str>) -> BoxFuture<'a, Result<Arc<Scan>, ApiError>> {
        Box::pin(async move {
            match self.view() {
                Some(view) => view.scans.keep(namespace.map(str::to_owned), self.scan_afresh(namespace)).await,
                None => self.scan_afresh(namespace).await,
            }
        })
    }

    async fn scan_afresh(&self, namespace: Option<&str>) -> Result<Arc<Scan>, ApiError> {
        let mut kinds = self.all_kinds().await?;
        kinds.retain(|kind| (kind.served.namespaced || namespace.is_none()) && !SKIPPED.contains(&&*kind.definition()));
        let lists: Vec<_> = kinds.iter().map(|kind| self.list_all(kind.query(namespace))).collect();
        let lists: Vec<_> = stream::iter(lists).buffered(CALLS_AT_ONCE).try_collect().await?;
        let mut scan = Scan::default();
        for (kind, list) in kinds.into_iter().zip(lists) {
            list.map_or_else(|| scan.unlisted.push(kind.clone()), |objects| scan.objects.extend(objects));
            scan.kinds.insert(kind.definition(), kind);
        }
        Ok(Arc::new(scan))
    }

    /// Lists one kind in pages. `None` if a right is missing, or a conversion webhook or an aggregated API is down.
    pub async fn list_all(&self, query: Query) -> Result<Option<Vec<Metadata>>, ApiError> {
        // The retention and reclaim policies are in the spec.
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
