//! Plans and runs deletions, including the objects that Kubernetes deletes with them. Custom resources are deleted
//! first, while their operator still runs. The operator follows, and then volumes, CRDs and namespaces.

mod blockers;
mod cascade;
mod delete;
mod inventory;
mod listing;
mod namespace_scan;
mod owned_data;
mod plan;
mod pruner;
mod recheck;
mod run;
mod terminating;
mod uninstaller;
mod volumes;
mod webhooks;

use egs_state::Object;
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

pub(crate) use self::delete::delete_all;
pub(crate) use self::inventory::{IndirectObjects, is_kept_with_data};
pub(crate) use self::owned_data::{hooks_with_data, keep_data_of};
pub(crate) use self::plan::{Inventory, RemovalPlan, plan, recorded_timeout};
pub(crate) use self::pruner::Pruner;
pub(crate) use self::run::Teardown;
pub(crate) use self::uninstaller::Uninstaller;
pub(crate) use self::volumes::{claims_lost_in_scaling, claims_released, has_pvc_prefix, pvc_prefixes};
use crate::object;

/// An entry of a manifest's `remove_first`: a kind whose objects must be deleted before anything else in a namespace
/// that an operator manages. The state stores this type.
#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct RemoveFirst {
    pub api_version: String,
    pub kind: String,
    /// A merge patch that is applied to each object before it is deleted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub patch: Option<serde_json::Map<String, Json>>,
}

/// The groups in which objects are deleted, in order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum DeletePhase {
    CustomResource,
    /// Webhook configurations, admission policies and APIServices. These can make the API server call a pod, so they
    /// are deleted before the pods.
    Webhook,
    /// All built-in kinds that have no phase of their own.
    BuiltIn,
    Volume,
    Crd,
    Namespace,
}

impl DeletePhase {
    pub fn of(object: &Object) -> DeletePhase {
        match object::group(&object.api_version) {
            _ if !object::is_built_in(&object.api_version) => DeletePhase::CustomResource,
            "admissionregistration.k8s.io" | "apiregistration.k8s.io" => DeletePhase::Webhook,
            _ if object::is_volume(object) => DeletePhase::Volume,
            _ if object::is_crd(object) => DeletePhase::Crd,
            _ if object::is_namespace(object) => DeletePhase::Namespace,
            _ => DeletePhase::BuiltIn,
        }
    }
}
