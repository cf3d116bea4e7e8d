//! The commands that inspect a stack without changing it: `status`, `preflight`, `troubleshoot`, `images`, `render`,
//! `values` and `outdated`.

mod health;
pub mod images;
pub mod outdated;
mod platform;
pub mod preflight;
pub mod render;
pub mod troubleshoot;
pub mod values;

use egs_engine::{Cluster, Diagnostic};
use serde_json::Value as Json;

pub(crate) use self::health::status;
pub use self::health::{Condition, GpuNode, Health, Status};
pub(crate) use self::platform::{Platform, RecordedObject};
use crate::cluster::{Access, Api, ApiError, Query, first_contact};
use crate::resource::RunContext;

/// Connects to a cluster, and checks that its API server answers. The check needs no RBAC permissions.
pub(crate) async fn connect(run: &RunContext, cluster: &Cluster) -> Result<Api, Diagnostic> {
    let api = Api::connect(Access::resolve(cluster, &run.settings)?, "inspect").await?;
    first_contact(&api, async { Ok(api.get_raw("/api").await?) }).await?;
    Ok(api)
}

pub(crate) fn query(api_version: &str, kind: &str, namespace: Option<&str>) -> Query {
    Query { namespace: namespace.map(str::to_owned), ..Query::all(api_version, kind) }
}

pub(crate) async fn list(
    api: &Api,
    api_version: &str,
    kind: &str,
    namespace: Option<&str>,
) -> Result<Vec<Json>, ApiError> {
    Ok(api.list(&query(api_version, kind, namespace)).await?.map(|listing| listing.items).unwrap_or_default())
}

pub(crate) fn name(object: &Json) -> &str {
    object["metadata"]["name"].as_str().unwrap_or_default()
}
