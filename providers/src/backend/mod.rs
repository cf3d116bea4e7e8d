//! Storage outside a stack's config: the remote state backends, the stack record (a Secret that ties a cluster to a
//! state) and the sources of secrets.

mod kubernetes;
mod s3;
pub(crate) mod secret;
pub(crate) mod stack_record;

use std::sync::Arc;
use std::time::Duration;

use egs_engine::{Diagnostic, StateLocation, Storage};
use egs_state::{Backend, Error, SharedBackend, Store};

use crate::os::Settings;

const CALL_TIMEOUT: Duration = Duration::from_secs(30);

/// Returns the remote state backend that `storage` configures, or `None` if the state is local.
pub(crate) fn shared(settings: &Arc<Settings>, stack: &str, storage: &Storage) -> Option<Arc<dyn Backend>> {
    let store: Arc<dyn Store> = match &storage.location {
        StateLocation::Local => return None,
        StateLocation::Kubernetes { namespace } => {
            Arc::new(kubernetes::Secrets::new(settings, stack, storage.clusters.first()?, namespace))
        }
        StateLocation::S3(bucket) => Arc::new(s3::S3::new(bucket, stack)),
    };
    Some(Arc::new(SharedBackend::new(store, storage.lock_ttl)))
}

fn unavailable(store: &dyn Store, cause: Diagnostic) -> Error {
    let help = cause.help_text().unwrap_or("check `state` in the config").to_owned();
    Error::Unavailable { location: store.location(), reason: cause.to_string(), help }
}
