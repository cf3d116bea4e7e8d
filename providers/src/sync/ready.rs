//! Waits for an object that egs has written.

use egs_engine::Diagnostic;
use egs_state::Object;
use serde_json::Value as Json;

use crate::cluster::{Api, Patience};
use crate::diagnosis;
use crate::object::{self, Readiness};

pub(crate) async fn wait_until_ready(api: &Api, object: &Object, patience: &Patience<'_>) -> Result<(), Diagnostic> {
    if !object::has_readiness(object) {
        return Ok(());
    }
    // What has gone since it was written, as a Job with a short life does, is not waited for.
    let check =
        |items: Option<&[Json]>| match items.and_then(<[Json]>::first).map_or(Readiness::Ready, object::readiness) {
            Readiness::Ready => Ok(Ok(())),
            Readiness::Failed(reason) => Ok(Err(
                Diagnostic::error(format!("{object} {reason}")).help("fix the cause, delete it, and apply again")
            )),
            Readiness::NotYet(reason) => Err(format!("{object} {reason}")),
        };
    let wait = async {
        let outcome = api.watch(&object.into(), patience, check).await.map_err(|error| error.on("read", object))?;
        outcome.map_err(|reason| patience.exhausted(&reason))?
    };
    match diagnosis::unless_hopeless(api, std::slice::from_ref(object), patience, wait).await {
        Ok(()) => Ok(()),
        Err(error) => Err(diagnosis::added_to(error, diagnosis::report(api, [object]).await)),
    }
}
