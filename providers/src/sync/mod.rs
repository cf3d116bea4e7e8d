//! Brings live objects in line with wanted ones, for charts and manifests alike: first on paper, and then for real.

mod adoption;
mod causes;
pub(crate) mod diagnosis;
mod drift;
mod expansion;
mod extensions;
mod externally_managed;
mod migrate;
mod object_plan;
mod options;
mod patching;
mod plan;
pub(crate) mod prune;
mod ready;
mod repair;
mod restart;
mod stuck_pods;
mod target;
mod update;
mod write;
mod write_set;

pub(crate) use adoption::{TAKE_OWNERSHIP, adopt, drops_fields};
pub(crate) use drift::DriftState;
pub(crate) use extensions::Extensions;
pub(crate) use externally_managed::is_a_person;
pub(crate) use migrate::has_update_entry;
pub(crate) use options::SyncOptions;
pub(crate) use patching::{Patching, plan_patches};
pub(crate) use plan::{Deletions, SyncPlan, survey};
pub(crate) use ready::{confirm_running, look_at, related_to, wait_until_completed, wait_until_ready};
pub(crate) use restart::{Reader, Restarts, secrets_read_by};
pub(crate) use stuck_pods::{StuckPod, approved_pods, delete_stuck_pods, stuck_pods};
pub(crate) use target::{LastApplied, Method, Origin, Presence, Target};
pub(crate) use write::create;
pub(crate) use write_set::WriteSet;
