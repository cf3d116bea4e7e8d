//! Simulates a cloud's load balancer controller.

use std::sync::Arc;

use k8s_openapi::api::core::v1::Service;
use kube::ResourceExt;
use kube::runtime::controller::Action;
use serde_json::json;

use super::Simulator;

/// Gives a LoadBalancer Service without an address a host name under `.invalid`, which can never resolve.
pub(super) async fn reconcile(service: Arc<Service>, simulator: Arc<Simulator>) -> kube::Result<Action> {
    let is_load_balancer = service.spec.as_ref().is_some_and(|spec| spec.type_.as_deref() == Some("LoadBalancer"));
    let ingress = service.status.as_ref().and_then(|status| status.load_balancer.as_ref()?.ingress.as_ref());
    if is_load_balancer && ingress.is_none_or(Vec::is_empty) {
        let namespace = service.namespace().unwrap_or_default();
        let hostname = format!("{}.{namespace}.{}.invalid", service.name_any(), simulator.label);
        simulator.set_status(&*service, json!({"loadBalancer": {"ingress": [{"hostname": hostname}]}})).await?;
    }
    Ok(Action::await_change())
}
