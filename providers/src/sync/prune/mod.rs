//! Deletes objects with all that goes along: custom resources while their operator runs, then the operator, then
//! volumes, CRDs and namespaces.

mod blockers;
mod cascade;
mod census;
mod erase;
mod inventory;
mod listing;
mod owned_data;
mod plan;
mod pruner;
mod recheck;
mod run;
mod uninstaller;
mod volumes;
mod webhooks;

use egs_state::Object;
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

pub(crate) use self::erase::delete_all;
pub(crate) use self::inventory::{Holdings, is_kept_with_data};
pub(crate) use self::owned_data::{hooks_with_data, keep_data_of};
pub(crate) use self::plan::{Estate, Outline, plan, recorded_timeout};
pub(crate) use self::pruner::Pruner;
pub(crate) use self::run::Teardown;
pub(crate) use self::uninstaller::Uninstaller;
pub(crate) use self::volumes::{claim_stems, claims_lost_in_scaling, claims_released, is_from};
use crate::object;

/// A kind whose objects must leave an operated namespace before anything else does. State holds it.
#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct First {
    pub api_version: String,
    pub kind: String,
    /// Merged into each before it is deleted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub patch: Option<serde_json::Map<String, Json>>,
}

/// In the order of deletion.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Rank {
    Custom,
    /// It has the API server call a pod, which must not go first.
    Gate,
    Plain,
    Volume,
    Definition,
    Namespace,
}

impl Rank {
    pub fn of(object: &Object) -> Rank {
        match object::group(&object.api_version) {
            _ if !object::is_built_in(&object.api_version) => Rank::Custom,
            "admissionregistration.k8s.io" | "apiregistration.k8s.io" => Rank::Gate,
            _ if object::is_volume(object) => Rank::Volume,
            _ if object::is_definition(object) => Rank::Definition,
            _ if object::is_namespace(object) => Rank::Namespace,
            _ => Rank::Plain,
        }
    }
}
