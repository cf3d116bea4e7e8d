//! A StatefulSet replaces no pod until all are ready, so one that a bad template has broken waits for good, even once
//! the template is mended.

use std::collections::HashSet;
use std::convert::Infallible;
use std::time::Duration;

use egs_state::Object;
use serde_json::Value as Json;

use crate::cluster::{Api, Patience};
use crate::{diagnosis, object};

const POLL: Duration = Duration::from_secs(2);

/// Deletes, once each, the pods that are both out of date and broken. What it cannot do, the wait beside it reports.
pub(crate) async fn revive(api: &Api, objects: &[Object], patience: &Patience<'_>) -> Infallible {
    let mut deleted = HashSet::new();
    loop {
        tokio::time::sleep(POLL).await;
        for set in objects.iter().filter(|object| (&*object.api_version, &*object.kind) == ("apps/v1", "StatefulSet")) {
            let Some(live) = api.get(set).await.ok().flatten().filter(is_rolling) else { continue };
            for pod in diagnosis::pods_of(api, &live).await {
                let is_its_own = object::controller(&pod) == Some(format!("the StatefulSet {}", set.name));
                let is_old = pod["metadata"]["labels"]["controller-revision-hash"] != live["status"]["updateRevision"];
                let Some(trouble) = diagnosis::trouble_of(&pod).filter(|_| is_its_own && is_old) else { continue };
                let pod = object::named(&pod);
                if deleted.insert(pod.clone()) && api.delete(&pod).await.is_ok() {
                    patience.warn(&format!("deleted {pod} ({trouble}), which {set} would never have replaced"));
                }
            }
        }
    }
}

/// Whether it is to bring every pod up to date, and knows to what.
fn is_rolling(set: &Json) -> bool {
    let strategy = &set["spec"]["updateStrategy"];
    strategy["type"] == "RollingUpdate"
        && strategy["rollingUpdate"]["partition"].as_u64().unwrap_or(0) == 0
        && set["status"]["observedGeneration"] == set["metadata"]["generation"]
}
