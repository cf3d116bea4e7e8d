//! Finds out which objects are cluster-scoped.

use std::collections::HashMap;

use egs_state::Object;

use super::{Api, ApiError};
use crate::object::CrdInfo;

/// Removes the namespace from each object whose kind is cluster-scoped. Discovery decides the scope, and `definitions`
/// decide it for kinds that are not served yet.
pub(crate) async fn rescope(api: &Api, definitions: &[CrdInfo], objects: Vec<&mut Object>) -> Result<(), ApiError> {
    let mut kinds: Vec<_> = objects
        .iter()
        .filter(|object| object.namespace.is_some())
        .map(|object| (object.api_version.clone(), object.kind.clone()))
        .collect();
    kinds.sort();
    kinds.dedup();
    let served =
        futures::future::try_join_all(kinds.iter().map(|(api_version, kind)| api.kind(api_version, kind))).await?;
    let served: HashMap<_, _> = kinds.into_iter().zip(served).collect();
    for object in objects {
        let live = served
            .get(&(object.api_version.clone(), object.kind.clone()))
            .and_then(|served| Some(served.as_ref()?.namespaced));
        let defined =
            || definitions.iter().find(|definition| definition.defines(object)).map(|definition| definition.namespaced);
        if live.or_else(defined) == Some(false) {
            object.namespace = None;
        }
    }
    Ok(())
}
