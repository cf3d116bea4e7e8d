//! The services that shared state is kept in.

mod s3;
mod secrets;

use std::sync::Arc;
use std::time::Duration;

use egs_engine::{Diagnostic, StatePlace, Storage};
use egs_state::{Backend, Error, SharedBackend, Store};

use crate::host::Host;

const CALL_TIMEOUT: Duration = Duration::from_secs(30);

pub(crate) fn backend(host: &Arc<Host>, stack: &str, storage: &Storage) -> Option<Arc<dyn Backend>> {
    let store: Arc<dyn Store> = match &storage.place {
        StatePlace::Local => return None,
        StatePlace::Kubernetes { namespace } => {
            Arc::new(secrets::Secrets::new(host, stack, storage.clusters.first()?, namespace))
        }
        StatePlace::S3(bucket) => Arc::new(s3::S3::new(bucket, stack)),
    };
    Some(Arc::new(SharedBackend::new(store, storage.lock_ttl)))
}

fn unavailable(store: &dyn Store, cause: Diagnostic) -> Error {
    let help = cause.way_out().unwrap_or("check `state` in the config").to_owned();
    Error::Unavailable { place: store.place(), reason: cause.to_string(), help }
}
