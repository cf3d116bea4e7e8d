//! The same care for a namespace or a CRD that leaves a resource which stays.

use egs_engine::Diagnostic;
use egs_engine::provider::{ObjectChange, Request};
use egs_state::Object;

use super::census::{Census, Verdict};
use super::household::Household;
use super::plan::loss;
use super::{Rank, instances};
use crate::cluster::Api;
use crate::object;
use crate::words::listed;

/// Takes out of `deletions` what must stay, and adds what goes along. Gives notes.
pub(crate) async fn vet(
    api: &Api,
    request: &Request,
    deletions: &mut Vec<ObjectChange>,
) -> Result<Vec<String>, Diagnostic> {
    let (data, rest): (Vec<_>, Vec<_>) = deletions.drain(..).partition(|change| Rank::of(&change.object).holds_data());
    *deletions = rest;
    if data.is_empty() || request.removal.keep_data {
        return Ok(Vec::from_iter(listed(
            "kept for their data",
            data.iter().map(|it| it.object.to_string()).collect(),
        )));
    }
    let (household, mut notes) = (Household::unchanged(request.records.iter()), Vec::new());
    let definitions: Vec<&Object> =
        data.iter().map(|change| &change.object).filter(|it| object::is_definition(it)).collect();
    let found = instances::of(api, &definitions).await?;
    for change in &data {
        let lives = found.iter().filter(|it| it.definition == change.object).flat_map(|it| it.objects.iter().flatten());
        let mut lost: Vec<Object> = lives.filter(|live| !household.has(live)).map(object::named).collect();
        if object::is_namespace(&change.object) {
            match (Census { household: &household, options: request.removal, shown: None })
                .judge(api, &change.object)
                .await?
            {
                Verdict::Goes(inside) => lost = inside,
                Verdict::Stays(why) => {
                    notes.push(why);
                    continue;
                }
            }
        }
        let along = |object| ObjectChange { unless_provided: change.unless_provided.clone(), ..loss(object) };
        deletions.extend(lost.iter().map(along).chain([change.clone()]));
    }
    Ok(notes)
}
