//! Brings live objects in sync with desired objects, for both charts and manifests.
//!
//! [`plan_sync`] plans the changes with server-side dry runs, and the [`WriteSet`] of that plan applies them. `ready`
//! waits for the written objects, `diagnosis` explains failures, and `prune` plans and runs deletions.

mod adoption;
mod causes;
pub(crate) mod diagnosis;
mod drift;
mod expansion;
mod extensions;
mod externally_managed;
mod migrate;
mod node_operator;
mod node_step;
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
pub(crate) use extensions::{Extensions, OverwrittenField};
pub(crate) use externally_managed::is_a_person;
pub(crate) use migrate::has_update_entry;
pub(crate) use node_operator::{NodeHealth, NodeOperator, NodesHealth, Prediction, StatusUse, Transition};
pub(crate) use node_step::{deletion_effects, effects_of};
pub(crate) use options::SyncOptions;
pub(crate) use patching::{ObjectPatch, plan_patches};
pub(crate) use plan::{Deletions, SyncPlan, plan_sync};
pub(crate) use ready::{confirm_running, read_live, related_to, wait_until_completed, wait_until_ready};
pub(crate) use restart::{Restarts, SecretReader, secrets_read_by};
pub(crate) use stuck_pods::{StuckPod, approved_pods, delete_stuck_pods, stuck_pods};
pub(crate) use target::{LastApplied, Method, Origin, Presence, Target};
pub(crate) use write::create;
pub(crate) use write_set::WriteSet;
