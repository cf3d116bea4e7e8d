//! Reads the metadata of many objects with few requests, by listing a kind where that is cheaper than getting each
//! object.

use std::collections::{BTreeMap, HashMap};

use egs_engine::Diagnostic;
use egs_state::Object;
use futures::stream::{self, StreamExt, TryStreamExt};
use serde_json::Value as Json;

use crate::cluster::{Api, CALLS_AT_ONCE, ErrorKind, Query};
use crate::object;

/// Below this number of objects of one kind, getting each is cheaper than listing the kind.
const MIN_OBJECTS_TO_LIST: usize = 3;
/// The same for CRDs, outside a plan. With an old etcd, the server decodes every schema of the cluster to list them.
const MIN_CRDS_TO_LIST: usize = 8;

/// Returns the live metadata of each object, in order. The entry is `None` if the object is missing or terminating.
pub(crate) async fn get_metadata(api: &Api, objects: &[Object]) -> Result<Vec<Option<Json>>, Diagnostic> {
    let live_objects = get_metadata_with_terminating(api, objects).await?;
    Ok(live_objects.into_iter().map(|live| live.filter(|live| !object::is_terminating(live))).collect())
}

pub(crate) async fn get_metadata_with_terminating(
    api: &Api,
    objects: &[Object],
) -> Result<Vec<Option<Json>>, Diagnostic> {
    let reads: Vec<_> = by_kind_and_namespace(objects).map(|same_kind| get_same_kind(api, same_kind)).collect();
    let found: Vec<Vec<_>> = stream::iter(reads).buffer_unordered(CALLS_AT_ONCE).try_collect().await?;
    let found: HashMap<&Object, Json> = found.into_iter().flatten().collect();
    Ok(objects.iter().map(|object| found.get(object).cloned()).collect())
}

pub(crate) fn by_kind_and_namespace<'a>(
    objects: impl IntoIterator<Item = &'a Object>,
) -> impl Iterator<Item = Vec<&'a Object>> {
    let mut kinds: BTreeMap<_, Vec<&Object>> = BTreeMap::new();
    for object in objects {
        kinds.entry((&object.api_version, &object.kind, &object.namespace)).or_default().push(object);
    }
    kinds.into_values()
}

/// Returns the list query that covers these objects of one kind and namespace, if listing is cheaper than getting each.
pub(crate) fn index_query_for(same_kind: &[&Object]) -> Option<Query> {
    same_kind.first().filter(|_| same_kind.len() >= MIN_OBJECTS_TO_LIST).map(|first| list_query(first))
}

fn list_query(object: &Object) -> Query {
    Query { name: None, ..Query::from(object) }
}

async fn get_same_kind<'a>(api: &Api, same_kind: Vec<&'a Object>) -> Result<Vec<(&'a Object, Json)>, Diagnostic> {
    let Some(first) = same_kind.first() else { return Ok(Vec::new()) };
    let first = &api.as_served(first).await.map_err(|error| error.on("read", first))?;
    // While planning, a list is cached and shared.
    let is_costly = object::is_crd(first) && !api.is_planning();
    let should_list = same_kind.len() >= if is_costly { MIN_CRDS_TO_LIST } else { MIN_OBJECTS_TO_LIST };
    if should_list || api.has_index(&list_query(first)) {
        match api.metadata_index(&list_query(first)).await {
            Ok(index) => return Ok(same_kind.into_iter().filter_map(|it| Some((it, index.get(&it.name)?))).collect()),
            Err(error) if error.kind().is_absence() => return Ok(Vec::new()),
            // The user may be allowed to get these objects without being allowed to list them.
            Err(error) if error.kind() == ErrorKind::Forbidden => {}
            Err(error) => return Err(error.on("list", &first.kind)),
        }
    }
    let reads: Vec<_> = same_kind.into_iter().map(|object| get_one(api, object, first)).collect();
    let found: Vec<Option<_>> = stream::iter(reads).buffered(CALLS_AT_ONCE).try_collect().await?;
    Ok(found.into_iter().flatten().collect())
}

/// Gets one object's metadata. `served` is an object of the same kind and namespace, in a version that the cluster
/// serves.
async fn get_one<'a>(api: &Api, object: &'a Object, served: &Object) -> Result<Option<(&'a Object, Json)>, Diagnostic> {
    let live = api.metadata(&Object { name: object.name.clone(), ..served.clone() }).await;
    Ok(live.map_err(|error| error.on("read", object))?.map(|live| (object, live)))
}
