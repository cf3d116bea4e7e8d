//! Whether a resource may take an object that exists, and what taking it from another owner involves.

use egs_engine::Diagnostic;
use egs_state::Object;
use serde_json::Value as Json;

use super::care::Care;
use super::target::Presence;
use crate::cluster::{Api, ApiError, Verb, Write};
use crate::object::{self, Owner};

pub(crate) const TAKE_OWNERSHIP: &str = "set `take_ownership: true`";

/// Decides for an object that is not the resource's yet. `owner` is outside the stack.
pub(crate) fn adopt(object: &Object, owner: Option<&Owner>, care: &Care) -> Result<Presence, Diagnostic> {
    let refusal = |owner: &Owner| Diagnostic::error(format!("{object} belongs to {owner}"));
    match owner {
        None | Some(Owner::Manager(_)) => Ok(Presence::Adopted),
        // A controller would undo every write, and delete the object with its own.
        Some(owner @ Owner::Controller(_)) => {
            Err(refusal(owner).help("change it with a `patch`, or give yours another name"))
        }
        Some(_) if care.takes_ownership => Ok(Presence::Taken),
        Some(owner) => Err(refusal(owner)
            .help(format!("give yours another name; or have that owner stop managing it, and {TAKE_OWNERSHIP}"))),
    }
}

/// Adoption may not change a CRD that someone else has installed, since that can downgrade it for all who use it.
pub(super) fn check_crd_is_unchanged(
    object: &Object,
    live: &Json,
    after: &Json,
    care: &Care,
) -> Result<(), Diagnostic> {
    match object::owner_of(live) {
        Some(owner @ Owner::Manager(_))
            if object::is_definition(object) && !care.takes_ownership && changes_versions(live, after) =>
        {
            Err(Diagnostic::error(format!("{object} belongs to {owner}, and yours differs from it"))
                .help(format!("leave it out of this resource, or {TAKE_OWNERSHIP} to overwrite it")))
        }
        _ => Ok(()),
    }
}

fn changes_versions(live: &Json, after: &Json) -> bool {
    live["spec"]["versions"] != after["spec"]["versions"]
}

/// Removes the other owner's marks, so that neither it nor egs takes the object for that owner's any more.
pub(super) async fn take_over(api: &Api, object: &Object, wanted: &Json) -> Result<(), ApiError> {
    let Some(live) = api.metadata(object).await? else { return Ok(()) };
    let mut body = object::without_owner_marks(&live, wanted);
    body["metadata"]["managedFields"] = object::without_owner_managers(&live, |manager| manager != api.field_manager);
    let write = Write { verb: Verb::Patch, manager: "egs", body, is_strict: false };
    api.write(object, &write.at_version_of(&live)).await.map(drop)
}
