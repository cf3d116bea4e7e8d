//! Removes a stack's ownership metadata from a resource's objects, so that another stack can adopt them. Nothing is
//! deleted.

use egs_engine::Diagnostic;
use egs_state::{Object, Resource};
use serde_json::{Value as Json, json};

use super::{indirect_objects, namespace};
use crate::backend::stack_record::STACK_MARK;
use crate::cluster::{Api, ApiError, Verb, Waiter, Write};
use crate::helm::LatestRevision;
use crate::object;

pub(crate) async fn disown(api: &Api, stack: &str, record: &Resource) -> Result<(), Diagnostic> {
    if let Some(release) = indirect_objects(record).release {
        return LatestRevision::disown(api, &release, stack).await;
    }
    let waiter = Waiter::silent(std::time::Duration::from_secs(10));
    for object in &record.provider_data.objects {
        waiter.retry("update", object, || unmark(api, stack, object)).await?;
    }
    Ok(())
}

async fn unmark(api: &Api, stack: &str, object: &Object) -> Result<(), ApiError> {
    let Some(live) = api.metadata(object).await?.filter(|live| object::is_applied_by(live, stack)) else {
        return Ok(());
    };
    let managers = object::without_owner_managers(&live, |manager| manager == api.field_manager);
    let mut body = json!({"metadata": {"managedFields": managers}});
    if namespace::was_created_by(&live, stack) {
        body["metadata"]["annotations"][STACK_MARK] = Json::Null;
    }
    let write = Write { verb: Verb::Patch, manager: "egs", body, is_strict: false };
    api.write(object, &write.at_version_of(&live)).await.map(drop)
}
