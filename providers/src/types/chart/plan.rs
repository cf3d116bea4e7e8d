//! Plans a chart at the cost of what has changed: with the same inputs and the same release, Helm is not started.

use std::collections::HashSet;
use std::time::Duration;

use egs_engine::provider::{Facts, Failure, Intent, Proposal, Request};
use egs_engine::{Action, Diagnostic, Reason};
use egs_state::{Object, Resource};

use super::deploy::Deploy;
use super::wish::{self, Wish};
use super::{Details, Seen, compare, facts, memory, outputs, scrubbed};
use crate::cluster::{Api, Query};
use crate::helm::{Head, Release, Rendered, Rendering, Status};
use crate::object::{self, Definition, Desired, change};
use crate::place::Place;
use crate::types::{Nothing, details, intent, prior_memory, reasons};

pub(super) async fn plan(place: &Place, request: &Request) -> Result<Proposal, Failure> {
    let (api, inputs) = (place.api()?, &request.draft.inputs);
    let release = wish::release(inputs);
    let head = Head::read(api, &release).await?;
    head.iter().try_for_each(|head| check_is_free(head, &release, &place.stack))?;
    let Some(wish) = Wish::of(&request.draft)? else { return blind(request, &release, head.as_ref(), None) };

    let digest_of = |fingerprint: &str| wish.values.is_known().then(|| wish.digest(fingerprint, &request.key));
    if let Some(pinned) = wish.pinned(&place.host)
        && verdict(request, head.as_ref(), digest_of(&pinned).as_deref())?.is_none()
    {
        return Ok(unchanged(request, &release, head.as_ref(), Vec::new()));
    }
    let package = wish.package(&place.host).await?;
    let (digest, warnings) = (digest_of(&wish.fingerprint(&package)), wish.warnings(inputs, &package));
    let Some((action, reasons)) = verdict(request, head.as_ref(), digest.as_deref())? else {
        return Ok(unchanged(request, &release, head.as_ref(), warnings));
    };

    let rendering = Rendering {
        release: &release,
        package: &package,
        values: &wish.values_for_helm(),
        flags: &wish.flags,
        is_upgrade: head.is_some(),
    };
    let mut rendered =
        match place.host.helm().await?.render(Some(api), &rendering).await.map_err(|error| scrubbed(error, &wish)) {
            Ok(rendered) => rendered,
            // A stand-in value, or something that an earlier step has yet to make, may be all that is wrong.
            Err(error)
                if digest.is_none() || (request.after_changes && package.blames_the_cluster(error.message())) =>
            {
                return blind(request, &release, head.as_ref(), Some(error));
            }
            Err(error) => return Err(error.help("correct the values or the chart").into()),
        };
    if !wish.creates_crds {
        rendered.crds.clear();
    }
    let mut record = match &head {
        Some(head) => Some(head.base_record(api, &release).await?),
        None => None,
    };
    let Rendered { crds, objects, hooks } = &mut rendered;
    let definitions: Vec<Definition> = crds.iter().chain(&*objects).filter_map(Definition::of).collect();
    let everything =
        crds.iter_mut().chain(objects).chain(hooks).chain(record.iter_mut().flat_map(|record| &mut record.objects));
    object::rescope(api, &definitions, everything.map(|desired| &mut desired.object).collect()).await?;

    let mut facts = facts(&release, &rendered);
    // A new Service has its address whatever its pods do. In an upgrade, that it exists would prove nothing.
    let is_new_service =
        |object: &&Object| head.is_none() && (&*object.api_version, &*object.kind) == ("v1", "Service");
    let services: Vec<Object> =
        rendered.objects.iter().map(|desired| &desired.object).filter(is_new_service).cloned().collect();
    facts.midway = services.iter().map(object::fact).collect();
    let (mut changes, notes) = compare::compare(&wish, &package, &rendered, record.as_ref());
    let (crd_count, crds) = (rendered.crds.len(), missing(api, rendered.crds).await?);
    changes.splice(0..0, crds.iter().map(|crd| change(Action::Create, &crd.object)));
    let objects: Vec<Object> = rendered.objects.into_iter().map(|desired| desired.object).collect();
    let (deferred, digest, hooks) = (digest.is_none(), digest.unwrap_or_default(), rendered.hooks.len());
    let cost = Duration::from_secs(if wish.wait { 10 } else { 3 } + 2 * hooks as u64);
    let memory = Some(memory(&release, head.as_ref(), &digest, objects.clone(), crd_count));
    let (outputs, timeout) = (outputs(&release, None), wish.flags.timeout.unwrap_or(request.timeout));
    let deploy = Deploy {
        place: place.clone(),
        release,
        head,
        wish,
        package,
        digest,
        objects,
        services,
        hooks,
        timeout,
        crd_count,
        crds: crds.into(),
    };
    let intent = Intent { notes, objects: changes, deferred, cost, ..intent(action, reasons, deploy) };
    Ok(Proposal { intent: Some(intent), outputs, facts, memory, warnings, objections: Vec::new() })
}

fn check_is_free(head: &Head, release: &Release, stack: &str) -> Result<(), Diagnostic> {
    if let Some(other) = head.stack.as_ref().filter(|other| *other != stack) {
        return Err(Diagnostic::error(format!("the release {release} belongs to the stack `{other}`"))
            .help("remove it from one of the two stacks"));
    }
    let Status::Busy(status) = &head.status else { return Ok(()) };
    let verb = if head.revision > 1 && status != "uninstalling" { "rollback" } else { "uninstall" };
    let help = format!(
        "wait for whoever is changing it; if nobody is, run `helm {verb} {} -n {}`",
        release.name, release.namespace
    );
    Err(Diagnostic::error(format!("the release {release} is {status}")).help(help))
}

/// What to do and why; `None` for nothing. `digest` is `None` while some inputs are unknown.
fn verdict(
    request: &Request,
    head: Option<&Head>,
    digest: Option<&str>,
) -> Result<Option<(Action, Vec<Reason>)>, Diagnostic> {
    let prior = request.prior.as_ref();
    let (mut reasons, seen) = (reasons(prior, digest), details::<Details>(prior)?.seen);
    let is_ours = prior.is_some() && head.is_none_or(|head| head.stack.is_some() || seen == Some(Seen::from(head)));
    let has_moved = head.is_none_or(|head| head.status != Status::Deployed || seen != Some(Seen::from(head)));
    if is_ours && has_moved && !reasons.contains(&Reason::Incomplete) {
        reasons.push(Reason::Drift);
    }
    Ok(match head {
        None => Some((Action::Create, reasons)),
        Some(_) if !is_ours => Some((Action::Adopt, vec![Reason::Exists])),
        Some(_) => (!reasons.is_empty()).then_some((Action::Update, reasons)),
    })
}

fn unchanged(request: &Request, release: &Release, head: Option<&Head>, warnings: Vec<String>) -> Proposal {
    let recorded = |prior: &Resource| Facts {
        provides: prior.provides.clone(),
        requires: prior.requires.clone(),
        ..Facts::default()
    };
    let (facts, outputs) =
        (request.prior.as_ref().map(recorded).unwrap_or_default(), outputs(release, head.map(|head| head.revision)));
    Proposal { intent: None, outputs, facts, memory: Some(prior_memory(request)), warnings, objections: Vec::new() }
}

/// A preview that shows no objects.
fn blind(
    request: &Request,
    release: &Release,
    head: Option<&Head>,
    cause: Option<Diagnostic>,
) -> Result<Proposal, Failure> {
    let (action, reasons) = verdict(request, head, None)?.unwrap_or((Action::Update, vec![Reason::Unknown]));
    let notes = vec!["its objects are known only during apply".to_owned()];
    let intent = Intent { deferred: true, notes, cost: Duration::from_secs(10), ..intent(action, reasons, Nothing) };
    let memory =
        request.prior.as_ref().map_or_else(|| memory(release, head, "", Vec::new(), 0), |prior| prior.memory.clone());
    let warnings = cause
        .map(|cause| format!("it does not render yet, and is tried again during apply: {cause}"))
        .into_iter()
        .collect();
    Ok(Proposal {
        intent: Some(intent),
        outputs: outputs(release, None),
        facts: facts(release, &Rendered::default()),
        memory: Some(memory),
        warnings,
        objections: Vec::new(),
    })
}

/// As in Helm, what exists of `crds/` is left as it is.
async fn missing(api: &Api, mut wanted: Vec<Desired>) -> Result<Vec<Desired>, Diagnostic> {
    let mut present = HashSet::new();
    if let Some(crd) = wanted.iter().find(|desired| object::is_definition(&desired.object)) {
        let all = api
            .list_metadata(&Query { name: None, ..Query::from(&crd.object) })
            .await
            .map_err(|error| error.on("list", "CRDs"))?;
        present.extend(all.iter().filter_map(|live| {
            Some(Object { name: live["metadata"]["name"].as_str()?.to_owned(), ..crd.object.clone() })
        }));
    }
    for other in wanted.iter().map(|desired| &desired.object).filter(|object| !object::is_definition(object)) {
        present.extend(api.metadata(other).await.map_err(|error| error.on("read", other))?.map(|_| other.clone()));
    }
    wanted.retain(|desired| present.insert(desired.object.clone()));
    Ok(wanted)
}
