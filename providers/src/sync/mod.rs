//! Brings live objects in line with wanted ones, for charts and manifests alike: first on paper, and then for real.

mod care;
mod causes;
mod forecast;
mod patching;
mod refusal;
mod restart;
mod rightful;
mod survey;
mod target;
mod update;
mod volumes;
mod watch;
mod write;

pub(crate) use care::Care;
pub(crate) use patching::{Patching, survey_patches};
pub(crate) use restart::Restarts;
pub(crate) use survey::{Survey, survey};
pub(crate) use target::{Author, History, Method, Presence, Target};
pub(crate) use watch::{Watch, glance, glance_of_age};
pub(crate) use write::{Work, delete_all, wait_until_ready};
