//! Builds the merge patch that is sent before a server-side apply, when the apply alone would not give the desired
//! object. An example is a field that was removed from the config but that another manager still owns.

use serde_json::Value as Json;

use super::object_plan::{ObjectPlan, ObjectPlanner};
use super::target::{Method, Origin, Target};
use crate::cluster::{ApiError, ErrorKind, Verb, Write};
use crate::object;
use crate::object::diff::{self, Extent, MergeMode, Pattern};

/// The settings from which the patch is computed. The patch makes the whole change in one write, so that pods restart
/// only once.
#[derive(Clone)]
pub(super) struct Repair {
    /// How much is removed along with a field that the config has dropped.
    extent: Extent,
    /// The lists and maps that are replaced whole, because their other entries conflict with the desired object.
    overwritten: Vec<Pattern>,
}

impl Repair {
    const PLAIN: Repair = Repair { extent: Extent::OwnFields, overwritten: Vec::new() };
    const WHOLE: Repair = Repair { extent: Extent::WholeStructs, overwritten: Vec::new() };

    /// Returns a repair if the normal write would not be enough. `merged` is `live` with the desired object merged in.
    pub fn if_needed(target: &Target, live: &Json, merged: &Json, preserved: &[Pattern]) -> Option<Repair> {
        let is_needed = match target.method {
            // The wider extent also finds a dropped `{}`, in which this manager owns no field.
            Method::Apply => {
                Repair::WHOLE.applied_to(target, live, merged, preserved) != *merged
                    || target.hides_dropped_fields(live, merged)
                    || (target.may_drop_fields() && diff::empties_a_map(&target.desired.body, live))
            }
            Method::Patch => {
                target.origin != Origin::Hook && Repair::PLAIN.applied_to(target, live, merged, preserved) != *merged
            }
            Method::Replace => false,
        };
        is_needed.then_some(Repair::PLAIN)
    }

    /// Returns `merged` without the fields that the config has dropped, and with the defaults that a new object would
    /// get.
    pub fn applied_to(&self, target: &Target, live: &Json, merged: &Json, preserved: &[Pattern]) -> Json {
        let (body, mut after) = (&target.desired.body, merged.clone());
        // An unchanged release object drops no fields, even though Helm 3's managed fields also list the server's
        // defaults.
        let may_drop = target.origin == Origin::Manifest || target.may_drop_fields();
        if may_drop && target.method == Method::Apply {
            after = diff::without_dropped(&after, body, live, &target.manager, self.extent);
            if !object::is_built_in(&target.desired.object.api_version) {
                after = diff::without_unowned_empty_lists(&after, body, live);
            }
        }
        if target.may_drop_fields() {
            after = diff::with_new_defaults(&after, body, live, preserved);
        }
        diff::overwritten(&after, body, &self.overwritten)
    }

    pub fn patch<'a>(&self, target: &'a Target, live: &Json, preserved: &[Pattern]) -> Write<'a> {
        let after = self.applied_to(target, live, &target.applied_to(live, preserved, MergeMode::Exact), preserved);
        target.write(Verb::Patch, diff::merge_patch(live, &after))
    }
}

impl ObjectPlanner<'_> {
    /// Dry-runs the update, and widens the plan's repair as far as the server's responses require. Returns the object
    /// as the server would store it.
    pub(super) async fn dry_run_update(&self, plan: &mut ObjectPlan) -> Result<Json, ApiError> {
        let ObjectPlan { target, live, after, preserved, repair, .. } = plan;
        let (target, live, preserved) = (&*target, &*live, &*preserved);
        let object = &target.desired.object;
        let dry_run = async |repair: Option<&Repair>| {
            let write = repair.map_or_else(|| target.update(live, preserved), |it| it.patch(target, live, preserved));
            self.dry_run(target, self.api.dry_run(object, &write, true)).await
        };
        let is_invalid = |error: &ApiError| error.kind() == ErrorKind::Invalid;
        // A merge patch accepts duplicate list keys, which the apply after it would reject, so the apply is dry-run
        // too. CRDs are skipped, because they are too large to dry-run twice.
        if repair.is_some()
            && target.method == Method::Apply
            && !object::is_crd(object)
            && let Err(error) = dry_run(None).await
            && is_invalid(&error)
            && error.fields().is_empty()
        {
            return Err(error);
        }
        // Overwrites the lists and maps that made a dry run invalid. Returns `None` if that does not help.
        let force = async |repair: Option<&Repair>, answer: &Result<Json, ApiError>| {
            let error = answer.as_ref().err().filter(|error| is_invalid(error))?;
            let mut forced = repair.cloned().unwrap_or(Repair::PLAIN);
            let merged = forced.applied_to(target, live, after, preserved);
            forced.overwritten = diff::conflicts(error.fields(), &merged, &target.desired.body);
            if forced.overwritten.is_empty() {
                return None;
            }
            Some((Ok(dry_run(Some(&forced)).await.ok()?), Some(forced)))
        };
        let mut answer = dry_run(repair.as_ref()).await;

        // An earlier field manager owns the defaults inside a struct, so they would remain after the config's own
        // fields are removed. If only defaults are left, the whole struct is removed.
        let (whole, emptied) = (Repair::WHOLE, Repair { extent: Extent::StructContents, ..Repair::PLAIN });
        let patch = |repair: &Repair| repair.patch(target, live, preserved).body;
        if repair.as_ref().is_some_and(|plain| patch(plain) != patch(&whole)) {
            let are_defaults = match &answer {
                Ok(kept) => dry_run(Some(&emptied)).await.is_ok_and(|it| diff::content(&it) == diff::content(kept)),
                Err(error) => is_invalid(error),
            };
            if are_defaults {
                let without = dry_run(Some(&whole)).await;
                // An error that remains has another cause, so what others have put in the struct may be able to stay.
                let keeping = if without.is_err() { force(repair.as_ref(), &answer).await } else { None };
                (answer, *repair) = keeping.unwrap_or((without, Some(whole)));
            }
        }
        if let Some(forced) = force(repair.as_ref(), &answer).await {
            (answer, *repair) = forced;
        }
        answer
    }
}
