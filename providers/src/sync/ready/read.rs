//! Reads the live objects that readiness checks need, in as few requests as possible.

use std::collections::HashMap;

use egs_engine::Diagnostic;
use egs_state::Object;
use futures::stream::{self, StreamExt, TryStreamExt};
use serde_json::Value as Json;

use crate::cluster::{Api, CALLS_AT_ONCE, ErrorKind, Query, by_kind_and_namespace, index_query_for};
use crate::object::{self, Related, Rules};

/// The result of reading a set of objects.
#[derive(Default)]
pub(crate) struct LiveObjects {
    /// The body of each requested object that exists.
    pub live_objects: HashMap<Object, Json>,
    /// The list queries that were sent, each with the resource version from which it can be watched.
    pub lists: Vec<(Query, String)>,
}

pub(crate) async fn read_live(api: &Api, objects: &[Object]) -> Result<LiveObjects, Diagnostic> {
    let reads: Vec<_> = by_kind_and_namespace(objects).map(|same_kind| read_same_kind(api, same_kind)).collect();
    merged(reads).await
}

async fn merged(reads: Vec<impl Future<Output = Result<LiveObjects, Diagnostic>>>) -> Result<LiveObjects, Diagnostic> {
    let mut all = LiveObjects::default();
    for batch in stream::iter(reads).buffered(CALLS_AT_ONCE).try_collect::<Vec<_>>().await? {
        all.live_objects.extend(batch.live_objects);
        all.lists.extend(batch.lists);
    }
    Ok(all)
}

async fn read_same_kind(api: &Api, same_kind: Vec<&Object>) -> Result<LiveObjects, Diagnostic> {
    // CRDs are read one at a time, because the API server decodes every schema to list them.
    if let Some(query) = index_query_for(&same_kind).filter(|_| !same_kind.iter().any(|object| object::is_crd(object)))
        && let Some(batch) = list(api, query, &same_kind).await?
    {
        return Ok(batch);
    }
    merged(same_kind.into_iter().map(|object| read_one(api, object)).collect()).await
}

async fn read_one(api: &Api, object: &Object) -> Result<LiveObjects, Diagnostic> {
    if let Some(batch) = list(api, object.into(), &[object]).await? {
        return Ok(batch);
    }
    let live = api.get(object).await.map_err(|error| error.on("read", object))?;
    Ok(LiveObjects { live_objects: live.map(|live| (object.clone(), live)).into_iter().collect(), lists: Vec::new() })
}

/// Reads the `wanted` objects with one list request. Returns `None` if listing is forbidden, since permission to get an
/// object does not imply permission to list it.
async fn list(api: &Api, query: Query, wanted: &[&Object]) -> Result<Option<LiveObjects>, Diagnostic> {
    let listing = match api.list(&query).await {
        Ok(Some(listing)) => listing,
        Ok(None) => return Ok(Some(LiveObjects::default())),
        Err(error) if error.kind() == ErrorKind::Forbidden => return Ok(None),
        Err(error) => return Err(error.on("list", &query.kind)),
    };
    let mut items: HashMap<_, _> = listing.items.into_iter().map(|live| (object::named(&live).name, live)).collect();
    let live_objects =
        wanted.iter().filter_map(|object| Some(((*object).clone(), items.remove(&object.name)?))).collect();
    Ok(Some(LiveObjects { live_objects, lists: vec![(query, listing.version)] }))
}

/// Reads the other objects that the readiness of `live` depends on: its pods, its storage class, and what its
/// controller must create. `with_pods` also reads the pods whose containers have no readiness probe. The pods are
/// `None` if listing them is forbidden.
pub(crate) async fn related_to(api: &Api, live: &Json, rules: &Rules, with_pods: bool) -> Result<Related, Diagnostic> {
    let mut related = Related::default();
    if object::keeps_old_pods(live) || (with_pods && object::lacks_a_probe(live)) {
        related.pods = pods_of(api, live).await?;
    }
    if let Some(class) = object::storage_class_of(live) {
        match api.get(&class).await {
            Err(error) if error.kind() == ErrorKind::Forbidden => related.is_class_forbidden = true,
            found => related.class = found.map_err(|error| error.on("read", &class))?,
        }
    }
    for made in rules.required_children(live) {
        match api.metadata(&made).await {
            Ok(None) => return Ok(Related { missing: Some(made), ..related }),
            // A forbidden read is ignored, so that `egs status` works without permission to read Secrets.
            Err(error) if error.kind() != ErrorKind::Forbidden => return Err(error.on("read", &made)),
            _ => {}
        }
    }
    Ok(related)
}

async fn pods_of(api: &Api, workload: &Json) -> Result<Option<Vec<Json>>, Diagnostic> {
    let object = object::named(workload);
    if object.kind == "Pod" {
        return Ok(Some(vec![workload.clone()]));
    }
    let pods = object::core("Pod", object.namespace.as_deref(), "");
    match api.list(&Query { name: None, labels: object::pod_selector(workload), ..Query::from(&pods) }).await {
        Ok(listing) => Ok(listing.map(|listing| listing.items)),
        Err(error) if error.kind() == ErrorKind::Forbidden => Ok(None),
        Err(error) => Err(error.on("list the pods of", &object)),
    }
}
