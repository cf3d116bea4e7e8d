//! Plans the write of one object, with a server-side dry run wherever one is possible.

use std::collections::HashSet;

use egs_engine::provider::ObjectChange;
use egs_engine::{Action, Diagnostic};
use egs_state::Object;
use serde_json::Value as Json;

use super::expansion::VolumeExpansion;
use super::options::SyncOptions;
use super::repair::Repair;
use super::target::{LastApplied, Origin, Presence, Target};
use crate::cluster::{Api, ApiError, ErrorKind, Verb, with_warnings};
use crate::object;
use crate::object::diff::{self, Pattern};
use crate::object::{Fact, GroupKind};

/// The namespace in which an object is dry-run while its own namespace does not exist yet. Every cluster has this one.
const FALLBACK_NAMESPACE: &str = "default";

pub(super) const CLIENT_SIDE: &str = "server-side apply refuses it, so it is written as Helm 3 would";

/// The planned outcome for one object.
pub(super) struct ObjectPlan {
    /// The desired object, and how it is written.
    pub target: Target,
    /// The live object, or null if there is none.
    pub live: Json,
    /// The object as it is expected to be after the write.
    pub after: Json,
    /// The change that the plan shows, or `None` if nothing changes.
    pub change: Option<ObjectChange>,
    /// The fields that the write leaves at their live values.
    pub preserved: Vec<Pattern>,
    /// A merge patch to send first, where server-side apply alone would not give the desired object.
    pub repair: Option<Repair>,
    /// The PVCs to resize when a StatefulSet is replaced.
    pub expansion: VolumeExpansion,
    pub issue: Option<DryRunIssue>,
    /// The warnings with which the server answered the dry runs, without secrets.
    pub server_warnings: Vec<String>,
    /// The warnings about fields that an operator has overwritten with other values than the config's.
    pub contradictions: Vec<String>,
    /// Whether the object is not compared at all, because the config ignores it or it is a Job that its TTL has
    /// deleted.
    pub is_skipped: bool,
}

impl ObjectPlan {
    pub fn new(target: Target, live: Json) -> ObjectPlan {
        ObjectPlan {
            target,
            live,
            after: Json::Null,
            change: None,
            preserved: Vec::new(),
            repair: None,
            expansion: VolumeExpansion::default(),
            issue: None,
            server_warnings: Vec::new(),
            contradictions: Vec::new(),
            is_skipped: false,
        }
    }

    /// Runs `planning`, and adds to its plan the warnings that its dry runs got.
    pub async fn with_server_warnings(
        planning: impl Future<Output = Result<ObjectPlan, Diagnostic>>,
    ) -> Result<ObjectPlan, Diagnostic> {
        let (plan, mut warnings) = with_warnings(planning).await;
        let plan = plan?;
        // The dry run was in another namespace, whose Pod Security level does not apply.
        if matches!(plan.issue, Some(DryRunIssue::Unchecked(Unchecked::NamespaceMissing))) {
            warnings.retain(|warning| !warning.contains("PodSecurity"));
        }
        let secrets = plan.target.secrets(&plan.live);
        let server_warnings = warnings.iter().map(|warning| object::scrubbed(warning, &secrets)).collect();
        Ok(ObjectPlan { server_warnings, ..plan })
    }
}

/// Why the server could not check an object in a dry run.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Unchecked {
    AddressInUse,
    NoDryRun,
    WebhookDown,
    UnknownValues,
    Conflict,
    DependencyMissing,
    CrdChanges,
    KindMissing,
    NamespaceMissing,
    ReadOnly,
}

impl std::fmt::Display for Unchecked {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Unchecked::AddressInUse => "a port or an address is still in use",
            Unchecked::NoDryRun => "a webhook allows no dry run",
            Unchecked::WebhookDown => "a webhook does not answer",
            Unchecked::UnknownValues => "some values are known after apply",
            Unchecked::Conflict => "someone else was writing",
            Unchecked::DependencyMissing => "something needed is not there yet",
            Unchecked::CrdChanges => "the CRD changes first",
            Unchecked::KindMissing => "the kind is not served yet",
            Unchecked::NamespaceMissing => "the namespace is not there yet",
            Unchecked::ReadOnly => "these credentials may not write",
        })
    }
}

/// A problem that was found while planning an object.
pub(super) enum DryRunIssue {
    /// The dry run could not check the object, which may still be valid.
    Unchecked(Unchecked),
    /// The cluster does not serve the object's kind yet.
    KindMissing(Diagnostic),
    /// The object is invalid, whatever earlier steps do.
    Invalid(Diagnostic),
    /// The object violates the schema of its kind, which an earlier step may still change.
    SchemaViolation(Diagnostic),
    /// Admission control, such as a webhook, a policy or a quota, rejects the object.
    Denied(Diagnostic),
    /// The object has drifted and is left as it is, because reverting the drift would lose data.
    UnrepairedDrift(Diagnostic),
}

/// Plans the objects of one resource.
pub(super) struct ObjectPlanner<'a> {
    pub api: &'a Api,
    pub options: &'a SyncOptions,
    /// The kinds whose CRDs are about to change, as ids of [`Fact::kind`]. A dry run would check them against an old
    /// schema.
    pub changing_kinds: HashSet<String>,
    /// The changing kinds whose CRDs keep every validation rule, so that their immutable fields stay immutable.
    pub kinds_with_same_rules: HashSet<GroupKind>,
    pub missing_namespaces: HashSet<String>,
    /// Whether the diff of a created object shows its whole body.
    pub shows_bodies: bool,
    /// The objects that are planned without a dry run, as if the credentials could not write them.
    pub unverified: &'a [Object],
}

impl ObjectPlanner<'_> {
    /// Runs `dry_run`, or fails with `Forbidden` if the target is one of the `unverified` objects.
    pub async fn dry_run<T>(
        &self,
        target: &Target,
        dry_run: impl Future<Output = Result<T, ApiError>>,
    ) -> Result<T, ApiError> {
        if self.unverified.contains(&target.desired.object) {
            return Err(ApiError::new(ErrorKind::Forbidden, Unchecked::ReadOnly.to_string()));
        }
        dry_run.await
    }

    pub async fn plan(&self, target: Target) -> Result<ObjectPlan, Diagnostic> {
        let object = target.desired.object.clone();
        let live = match target.presence {
            Presence::Absent | Presence::Transient => None,
            _ => {
                let read = async { self.api.get_uncached(&self.api.as_served(&object).await?).await };
                read.await.map_err(|error| error.on("read", &object))?
            }
        };
        let mut plan = ObjectPlan::new(target, live.unwrap_or_default());
        let may_be_skipped =
            plan.target.origin != Origin::Hook && matches!(plan.target.last_applied, LastApplied::Same);
        let may_be_absent = plan.live.is_null() && object::expires(&plan.target.desired);
        if plan.target.presence == Presence::Transient {
            plan.issue = self.try_creation(&plan.target, true).await?;
        } else if may_be_skipped && (self.options.ignores_all_of(&object) || may_be_absent) {
            (plan.after, plan.is_skipped) = (plan.live.clone(), true);
        } else if plan.live.is_null() {
            self.creation(&mut plan).await?;
        } else {
            self.update(&mut plan).await?;
        }
        Ok(plan)
    }

    async fn creation(&self, plan: &mut ObjectPlan) -> Result<(), Diagnostic> {
        let target = &plan.target;
        let (object, body) = (&target.desired.object, &target.desired.body);
        let was_there = !matches!(target.last_applied, LastApplied::Nothing) && !object::expires(&target.desired);
        let diff = if self.shows_bodies && !was_there { diff::body(body, &target.masks) } else { Vec::new() };
        let mut change = ObjectChange { drifted: was_there, diff, ..object::change(Action::Create, object) };
        (plan.after, plan.issue) = (body.clone(), self.try_creation(target, false).await?);
        if let (Some(DryRunIssue::SchemaViolation(_)), Some(target)) = (&plan.issue, target.client_side()) {
            (plan.issue, change.note) = (self.try_creation(&target, false).await?, Some(CLIENT_SIDE.into()));
            plan.target = target;
        }
        plan.change = Some(change);
        Ok(())
    }

    /// Dry-runs the creation of the object. The check works even if `name_is_taken`, because the API server validates
    /// an object before it checks the name.
    pub async fn try_creation(&self, target: &Target, name_is_taken: bool) -> Result<Option<DryRunIssue>, Diagnostic> {
        if let Some(issue) = self.check_before_dry_run(target).await? {
            return Ok(Some(issue));
        }
        let (mut object, mut write) = (target.desired.object.clone(), target.creation());
        let lacks_namespace = object.namespace.as_ref().is_some_and(|name| self.missing_namespaces.contains(name));
        if lacks_namespace {
            object.namespace = Some(FALLBACK_NAMESPACE.into());
            write.body["metadata"]["namespace"] = FALLBACK_NAMESPACE.into();
        }
        if name_is_taken {
            write.verb = Verb::Create;
        } else if write.verb == Verb::Apply {
            // No live object has this resource version, so the apply cannot turn into an update.
            write.body["metadata"]["resourceVersion"] = "1".into();
        }
        let namespace_issue = lacks_namespace.then_some(DryRunIssue::Unchecked(Unchecked::NamespaceMissing));
        match self.dry_run(target, self.api.dry_run_creation(&object, &write)).await {
            Ok(()) => Ok(namespace_issue),
            Err(error) if matches!(error.kind(), ErrorKind::AlreadyExists | ErrorKind::Conflict) => Ok(namespace_issue),
            // The existing object uses the quota that its replacement needs, and is deleted first.
            Err(error) if name_is_taken && error.kind() == ErrorKind::QuotaExceeded => Ok(None),
            Err(error) => match self.classify_error(target, &Json::Null, error)? {
                DryRunIssue::Denied(_) if lacks_namespace => Ok(namespace_issue),
                issue => Ok(Some(issue)),
            },
        }
    }

    /// Returns the issue that makes a dry run pointless, if any: invalid Secret data, a changing CRD or a kind that is
    /// not served.
    pub async fn check_before_dry_run(&self, target: &Target) -> Result<Option<DryRunIssue>, Diagnostic> {
        let Object { api_version, kind, .. } = &target.desired.object;
        if let Err(error) = object::check_secret_data(&target.desired) {
            return Ok(Some(DryRunIssue::Invalid(error)));
        }
        if self.changing_kinds.contains(&Fact::kind(api_version, kind).id()) {
            return Ok(Some(DryRunIssue::Unchecked(Unchecked::CrdChanges)));
        }
        if self.api.kind(api_version, kind).await?.is_some() {
            return Ok(None);
        }
        let error =
            Diagnostic::error(format!("{}: the cluster does not serve {kind} in {api_version}", target.desired.object));
        Ok(Some(match (self.api.other_version(api_version, kind).await?, object::is_built_in(api_version)) {
            (Some(other), true) => DryRunIssue::Invalid(error.help(format!("use {other}"))),
            (Some(other), false) => {
                DryRunIssue::SchemaViolation(error.help(format!("use {other}, or upgrade its CRD")))
            }
            (None, true) => {
                DryRunIssue::Invalid(error.help("check the spelling; if Kubernetes has removed the kind, leave it out"))
            }
            (None, false) if self.api.serves_any_kind(api_version).await? => DryRunIssue::KindMissing(error.help(
                "check the spelling, or install its CRD; to wait for a CRD from elsewhere, write `dry_run: warn`",
            )),
            // Another stack may be installing the whole API group right now.
            (None, false) => DryRunIssue::KindMissing(
                Diagnostic::warning(format!("{error}, and nothing in this plan installs it"))
                    .help("apply waits for its CRD until `timeout`"),
            ),
        }))
    }

    /// Turns the error of a dry run into an issue, with secrets redacted. An outage or a failed login is returned as an
    /// error.
    pub fn classify_error(&self, target: &Target, live: &Json, error: ApiError) -> Result<DryRunIssue, Diagnostic> {
        let object = &target.desired.object;
        let hidden = target.secrets(live);
        let scrubbed = |error: Diagnostic| egs_engine::scrub(error, &hidden);
        let invalid =
            if error.is_about_a_quantity() { diff::invalid_quantities(&target.desired.body) } else { Vec::new() };
        let invalid = Vec::from_iter(invalid.iter().map(|(path, value)| format!("{path}: {value} is not a quantity")));
        let cause = if invalid.is_empty() {
            Diagnostic::error(error.to_string())
        } else {
            Diagnostic::error(invalid.join("; ")).help("write a number with an optional suffix, as in 200m, 2 or 512Mi")
        };
        let refused = scrubbed(cause).within(format!("the server would refuse {object}"));
        Ok(match error.kind() {
            kind if let Some(why) = why_unchecked(kind) => DryRunIssue::Unchecked(why),
            ErrorKind::Unauthorized | ErrorKind::Unavailable | ErrorKind::Unreachable | ErrorKind::Other => {
                return Err(scrubbed(error.on("try", object)));
            }
            ErrorKind::ManagedNamespace => {
                DryRunIssue::Invalid(refused.help("the platform manages that namespace, so choose another one"))
            }
            _ if !target.masks.unknown.is_empty() => DryRunIssue::Unchecked(Unchecked::UnknownValues),
            ErrorKind::Invalid | ErrorKind::Immutable => DryRunIssue::SchemaViolation(refused),
            _ => DryRunIssue::Denied(refused),
        })
    }
}

/// Returns why a failed dry run does not prove the object wrong. Returns `None` if the server rejected the object, or
/// if the request itself failed.
pub(super) fn why_unchecked(kind: ErrorKind) -> Option<Unchecked> {
    use ErrorKind::*;
    match kind {
        Forbidden => Some(Unchecked::ReadOnly),
        WebhookDown => Some(Unchecked::WebhookDown),
        NoDryRun => Some(Unchecked::NoDryRun),
        NotFound | NamespaceNotFound | KindNotServed | ReferenceNotFound | Terminating => {
            Some(Unchecked::DependencyMissing)
        }
        AlreadyAllocated => Some(Unchecked::AddressInUse),
        AlreadyExists | Conflict | UidMismatch => Some(Unchecked::Conflict),
        _ => None,
    }
}
