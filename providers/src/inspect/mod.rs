//! What looks at clusters without a plan's purpose: health, tokens, preflight checks and the troubleshooting archive.

mod health;
pub mod preflight;
mod token;
pub mod troubleshoot;

use egs_engine::{Cluster, Diagnostic};
use serde_json::Value as Json;

pub use self::health::{Condition, Health, Status, status};
pub use self::token::{Account, Project, projects, token};
use crate::Kubernetes;
use crate::cluster::{Access, Api, ApiError, Query};
use crate::provider::first_answer;

/// The cluster, once it has answered. That takes no right.
async fn reach(provider: &Kubernetes, cluster: &Cluster) -> Result<Api, Diagnostic> {
    let api = Api::connect(Access::resolve(cluster, &provider.0.settings)?, "inspect").await?;
    first_answer(&api, async { Ok(api.get_raw("/api").await?) }).await?;
    Ok(api)
}

fn query(api_version: &str, kind: &str, namespace: Option<&str>) -> Query {
    let namespace = namespace.map(str::to_owned);
    Query { api_version: api_version.into(), kind: kind.into(), namespace, name: None, labels: None }
}

async fn list(api: &Api, api_version: &str, kind: &str, namespace: Option<&str>) -> Result<Vec<Json>, ApiError> {
    Ok(api.list(&query(api_version, kind, namespace)).await?.map(|listing| listing.items).unwrap_or_default())
}

fn name(object: &Json) -> &str {
    object["metadata"]["name"].as_str().unwrap_or_default()
}
