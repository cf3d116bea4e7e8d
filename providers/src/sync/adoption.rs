//! Decides whether a resource may adopt an existing object, and takes objects over from their previous owners.

use egs_engine::Diagnostic;
use egs_state::Object;
use serde_json::Value as Json;

use super::options::SyncOptions;
use super::target::Presence;
use crate::cluster::{Api, ApiError, Verb, Write};
use crate::helm::LatestRevision;
use crate::object::{self, Owner, each};

pub(crate) const TAKE_OWNERSHIP: &str = "set `take_ownership: true`";

/// Decides whether the resource may adopt `object`, which exists and does not belong to the resource yet. The inner
/// error is a refusal to adopt, and the outer error is a failed API call.
pub(crate) async fn adopt(
    api: &Api,
    stack: &str,
    object: &Object,
    owner: Option<Owner>,
    options: &SyncOptions,
) -> Result<Result<Presence, Diagnostic>, Diagnostic> {
    let refusal = |owner: &Owner| Diagnostic::error(format!("{object} belongs to {owner}"));
    Ok(match owner {
        None | Some(Owner::Manager(_) | Owner::HelmInstall) => Ok(Presence::Adopted),
        // Either another resource of this stack hands the object over, or the engine reports that both own it.
        Some(Owner::Stack(other)) if other == stack => Ok(Presence::Adopted),
        Some(Owner::CrdsOf(release))
            if LatestRevision::read(api, &release)
                .await?
                .is_none_or(|latest| latest.stack.as_deref() == Some(stack)) =>
        {
            Ok(Presence::Adopted)
        }
        Some(Owner::Release(release)) if LatestRevision::read(api, &release).await?.is_none() => Ok(Presence::Taken),
        // A controller would revert every write, and the object would be garbage-collected with its owner.
        Some(owner @ Owner::Controller(_)) => {
            Err(refusal(&owner).help("change it with a `patch`, or give yours another name"))
        }
        Some(_) if options.takes_ownership => Ok(Presence::Taken),
        Some(owner) => Err(refusal(&owner)
            .help(format!("give yours another name; or have that owner stop managing it, and {TAKE_OWNERSHIP}"))),
    })
}

/// Refuses an adoption that would change a CRD which someone else installed, since that can downgrade the CRD for all
/// its users. A CRD from a chart's `crds/` folder may gain fields, as happens when a chart moves it to its templates.
pub(super) fn check_crd_is_not_downgraded(
    object: &Object,
    live: &Json,
    after: &Json,
    options: &SyncOptions,
) -> Result<(), Diagnostic> {
    let Some(owner) = object::owner_of(live).filter(|_| object::is_crd(object) && !options.takes_ownership) else {
        return Ok(());
    };
    let how = match owner {
        Owner::Manager(_) if live["spec"]["versions"] != after["spec"]["versions"] => "differs from it",
        Owner::HelmInstall | Owner::CrdsOf(_) if drops_fields(live, after) => "lacks some of its versions or fields",
        _ => return Ok(()),
    };
    Err(Diagnostic::error(format!("{object} belongs to {owner}, and yours {how}"))
        .help(format!("leave it out of this resource, or {TAKE_OWNERSHIP} to overwrite it")))
}

/// Whether the CRD `ours` lacks a version or a field that the CRD `live` has.
pub(crate) fn drops_fields(live: &Json, ours: &Json) -> bool {
    let is_covered = |theirs: &Json| {
        let mut same = each(&ours["spec"]["versions"]).filter(|version| version["name"] == theirs["name"]);
        same.any(|version| covers(&version["schema"]["openAPIV3Schema"], &theirs["schema"]["openAPIV3Schema"]))
    };
    !each(&live["spec"]["versions"]).all(is_covered)
}

/// Whether the schema `ours` has every field of the schema `theirs`, at any depth.
fn covers(ours: &Json, theirs: &Json) -> bool {
    let mut fields = theirs["properties"].as_object().into_iter().flatten();
    fields.all(|(name, field)| ours["properties"].get(name).is_some_and(|ours| covers(ours, field)))
        && ["items", "additionalProperties"]
            .iter()
            .all(|key| !theirs[key].is_object() || covers(&ours[key], &theirs[key]))
}

/// Removes the previous owner's labels, annotations and managed fields, so that neither that owner nor egs treats the
/// object as the previous owner's any more.
pub(super) async fn take_over(api: &Api, object: &Object, desired: &Json) -> Result<(), ApiError> {
    let Some(live) = api.metadata(object).await? else { return Ok(()) };
    let mut body = object::without_owner_markers(&live, desired);
    body["metadata"]["managedFields"] = object::without_owner_managers(&live, |manager| manager != api.field_manager);
    let write = Write { verb: Verb::Patch, manager: "egs", body, is_strict: false };
    api.write(object, &write.at_version_of(&live)).await.map(drop)
}
