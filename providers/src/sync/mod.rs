//! Brings live objects in line with wanted ones, for charts and manifests alike: first on paper, and then for real.

mod adoption;
mod care;
mod causes;
pub(crate) mod diagnosis;
mod expansion;
mod extensions;
mod forecast;
mod migrate;
mod patching;
pub(crate) mod prune;
mod ready;
mod repair;
mod restart;
mod revive;
mod rightful;
mod survey;
mod target;
mod update;
mod watch;
mod work;
mod write;

pub(crate) use adoption::{TAKE_OWNERSHIP, adopt, drops_fields};
pub(crate) use care::Care;
pub(crate) use extensions::Extensions;
pub(crate) use migrate::has_update_entry;
pub(crate) use patching::{Patching, survey_patches};
pub(crate) use ready::{confirm_running, look_at, related_to, wait_until_completed, wait_until_ready};
pub(crate) use restart::{Reader, Restarts, secrets_read_by};
pub(crate) use revive::{StuckPod, approved_pods, delete_stuck_pods, stuck_pods};
pub(crate) use rightful::is_a_person;
pub(crate) use survey::{Deletions, Survey, survey};
pub(crate) use target::{History, Method, Origin, Presence, Target};
pub(crate) use watch::Watch;
pub(crate) use work::Work;
pub(crate) use write::create;
