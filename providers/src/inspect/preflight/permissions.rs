//! The preflight check for RBAC. It sends a SelfSubjectAccessReview for each permission that the plan needs.

use std::collections::{BTreeMap, BTreeSet};

use egs_engine::Diagnostic;
use egs_state::Object;
use futures::{StreamExt, TryStreamExt, stream};
use serde::Serialize;
use serde_json::json;

use super::{Check, Requirements};
use crate::cluster::{Api, ApiRequest, CALLS_AT_ONCE};
use crate::object::{self, CrdInfo};
use crate::os::words::join_limited;

const NAME: &str = "permissions";
const RBAC: &str = "rbac.authorization.k8s.io";
const MAX_NAMED: usize = 20;

/// An RBAC permission that the plan needs, and whether the credentials have it.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Permission {
    pub group: String,
    /// The API resource, with its subresource if any, as in `services/proxy`.
    pub resource: String,
    /// The namespace, or `None` for the whole cluster.
    pub namespace: Option<String>,
    pub verb: &'static str,
    pub allowed: bool,
}

impl Permission {
    fn new(verb: &'static str, group: &str, resource: &str) -> Permission {
        Permission { group: group.into(), resource: resource.into(), namespace: None, verb, allowed: true }
    }

    async fn is_allowed(&self, api: &Api) -> Result<bool, Diagnostic> {
        let (resource, subresource) = self.resource.split_once('/').unwrap_or((&self.resource, ""));
        let asked = json!({
            "group": self.group, "resource": resource, "subresource": subresource, "namespace": self.namespace, "verb": self.verb,
        });
        let review = json!({
            "apiVersion": "authorization.k8s.io/v1", "kind": "SelfSubjectAccessReview", "spec": {"resourceAttributes": asked},
        });
        let mut request = ApiRequest::get("/apis/authorization.k8s.io/v1/selfsubjectaccessreviews".into());
        (request.method, request.body) = (http::Method::POST, review.to_string().into());
        request.headers.insert(http::header::CONTENT_TYPE, http::HeaderValue::from_static("application/json"));
        let response = api.transport.exchange(&request).await?;
        response.error().map_or_else(|| Ok(response.json()["status"]["allowed"] == true), |error| Err(error.into()))
    }
}

pub(super) async fn check(
    api: &Api,
    requirements: &Requirements<'_>,
) -> Result<(Vec<Check>, Vec<Permission>), Diagnostic> {
    let is_admin = Permission::new("*", "*", "*").is_allowed(api).await?;
    if requirements.views.is_none() {
        let fix = "check with the config, which gives the exact rights";
        let partial = Check::warn(NAME, "these credentials may not do everything", fix);
        return Ok((
            vec![if is_admin { Check::pass(NAME, "these credentials may do everything") } else { partial }],
            Vec::new(),
        ));
    }
    let (definitions, mut needed) =
        (Vec::from_iter(requirements.objects.iter().filter_map(CrdInfo::of)), BTreeSet::new());
    for (verb, object) in &requirements.requests {
        needed.insert(permission(api, verb, object, &definitions).await?);
    }
    let ask =
        async |it: Permission| Ok::<_, Diagnostic>(Permission { allowed: is_admin || it.is_allowed(api).await?, ..it });
    let all: Vec<Permission> = stream::iter(needed).map(ask).buffered(CALLS_AT_ONCE).try_collect().await?;
    let mut checks = vec![match lacking(&all) {
        lacking if lacking.is_empty() => Check::pass(NAME, format!("all {} that the plan needs", all.len())),
        lacking => Check::fail(
            NAME,
            format!("these credentials may not {}", join_limited(lacking, MAX_NAMED)),
            "grant these, or use other credentials; --format json lists every right that the plan needs",
        ),
    }];
    if !is_admin && all.iter().any(|it| it.group == RBAC && it.verb == "patch") {
        let [escalate, bind] = ["escalate", "bind"].map(|verb| Permission::new(verb, RBAC, "clusterroles"));
        if !escalate.is_allowed(api).await? || !bind.is_allowed(api).await? {
            let detail = "the plan writes roles, which requires every permission that they grant";
            checks.push(Check::warn(
                NAME,
                detail,
                "grant those permissions, or `escalate` and `bind` on roles and clusterroles",
            ));
        }
    }
    Ok((checks, all))
}

async fn permission(
    api: &Api,
    verb: &'static str,
    object: &Object,
    definitions: &[CrdInfo],
) -> Result<Permission, Diagnostic> {
    let (kind, subresource) = object.kind.split_at(object.kind.find('/').unwrap_or(object.kind.len()));
    let served = api.kind(&object.api_version, kind).await?.map(|it| (it.plural, it.namespaced));
    let defined = || definitions.iter().find(|it| it.defines(object)).map(|it| (it.plural.clone(), it.namespaced));
    // If neither the cluster nor the plan defines the kind, its plural is guessed.
    let guessed = || (super::quotas::usual_plural(kind), true);
    let (plural, is_namespaced) = served.or_else(defined).unwrap_or_else(guessed);
    let namespace = object.namespace.clone().filter(|_| is_namespaced || object::is_namespace(object));
    Ok(Permission { namespace, ..Permission::new(verb, object::group(&object.api_version), &(plural + subresource)) })
}

/// Describes the missing permissions, as in `create/patch deployments.apps in web`.
fn lacking(all: &[Permission]) -> Vec<String> {
    let mut verbs: BTreeMap<String, Vec<&str>> = BTreeMap::new();
    for Permission { group, resource, namespace, verb, .. } in all.iter().filter(|it| !it.allowed) {
        let scope = namespace.as_ref().map(|namespace| format!(" in {namespace}")).unwrap_or_default();
        verbs.entry(format!("{}{scope}", format!("{resource}.{group}").trim_end_matches('.'))).or_default().push(verb);
    }
    verbs.into_iter().map(|(what, verbs)| format!("{} {what}", verbs.join("/"))).collect()
}
