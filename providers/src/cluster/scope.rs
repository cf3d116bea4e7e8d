//! Finds out which objects are cluster-scoped.

use std::collections::HashMap;

use egs_state::Object;

use super::{Api, ApiError};
use crate::object::CrdInfo;

/// Drops the namespace of each object whose kind has none, by the cluster's word or else by `definitions`.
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
