//! The `pull_secret` resource type, which writes one registry login as an image pull Secret into each of the listed
//! namespaces.

use std::collections::BTreeSet;

use async_trait::async_trait;
use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use egs_engine::Value;
use egs_engine::provider::{
    Description, Failure, PlanRequest, PlanResponse, PrefetchHint, Removal, RemovalRequest, ResourceConfig,
};
use egs_engine::schema::{Field, Shape, TypeSpec};
use serde_json::json;

use super::input::{Name, collect_failures, field_error, non_empty_text, text, texts, with_placeholders};
use super::offline::{OfflineRender, RenderOptions, Role};
use super::owned::{self, Member, OwnedSet, RemovalSettings};
use super::{Managed, ResourceType, namespace};
use crate::object::{self, Desired};
use crate::resource::ClusterContext;
use crate::resource::RunContext;
use crate::resource::prefetch::Prefetch;
use crate::sync::SyncOptions;

pub(super) const SPEC: TypeSpec = TypeSpec {
    identity_may_change: true,
    ..TypeSpec::new(
        "pull_secret",
        &[
            Field::new("name", Shape::Text).identity().defaults_to_key(),
            Field::new("namespaces", Shape::List(&Shape::Text)).required().identity(),
            Field::new("registry", Shape::Text).required().may_be_secret(),
            Field::new("username", Shape::Text).required().may_be_secret(),
            Field::new("password", Shape::Text).required().may_be_secret(),
            Field::new("email", Shape::Text).may_be_secret(),
            SyncOptions::IGNORE,
        ],
    )
};

pub(super) struct PullSecret;

fn namespaces(inputs: &Value) -> BTreeSet<String> {
    texts(inputs.get("namespaces")).into_iter().collect()
}

fn outputs(inputs: &Value) -> Value {
    Value::map([("name", inputs.get("name").clone())])
}

fn members(inputs: &Value) -> Vec<Member> {
    let field = |name| text(inputs, name).unwrap_or_default();
    let (username, password) = (field("username"), field("password"));
    let mut login =
        json!({"username": username, "password": password, "auth": STANDARD.encode(format!("{username}:{password}"))});
    if let Some(email) = non_empty_text(inputs, "email") {
        login["email"] = email.into();
    }
    let config = STANDARD.encode(json!({"auths": {field("registry"): login}}).to_string());
    let data = Value::map([(".dockerconfigjson", if inputs.is_known() { config.into() } else { Value::unknown() })]);
    let member = |namespace: &String| {
        let metadata = json!({"name": field("name"), "namespace": namespace});
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "type": "kubernetes.io/dockerconfigjson"});
        let marked = Value::from(secret).with("data", data.clone());
        Member {
            desired: Desired {
                object: object::core("Secret", Some(namespace), field("name")),
                body: with_placeholders(&marked),
            },
            marked,
        }
    };
    namespaces(inputs).iter().map(member).collect()
}

impl ResourceType for PullSecret {
    fn prefetch(&self, expected: &PrefetchHint<'_>, prefetch: &mut Prefetch) {
        owned::prefetch(expected.prior, prefetch);
    }

    fn describe(&self, config: &ResourceConfig) -> Result<Description, Vec<Failure>> {
        let inputs = &config.inputs;
        let names = inputs.get("namespaces").items().iter().map(|name| Name::Namespace.check("namespaces", name));
        let empty = ["registry", "username", "password"].map(|field| {
            (text(inputs, field) == Some("")).then(|| field_error(field, format!("`{field}` is empty"), "fill it in"))
        });
        collect_failures(
            names.chain(empty).chain([Name::Secret.check("name", inputs.get("name")), SyncOptions::check(inputs)]),
        )?;
        let namespaces = Vec::from_iter(namespaces(inputs));
        Ok(Description {
            identity: Some(format!("{} in {}", text(inputs, "name").unwrap_or_default(), namespaces.join(", "))),
            outputs: outputs(inputs),
            facts: object::facts(members(inputs).iter().map(|member| &member.desired), &[]),
            implied: namespaces.iter().map(|name| namespace::implied(name)).collect(),
        })
    }
}

#[async_trait]
impl Managed for PullSecret {
    async fn plan(&self, cluster: &ClusterContext, request: &PlanRequest) -> Result<PlanResponse, Failure> {
        let inputs = &request.config.inputs;
        let set = OwnedSet { members: members(inputs), wait: false, removal_settings: RemovalSettings::default() };
        owned::plan(cluster, request, set, |_| outputs(inputs)).await
    }

    async fn render_offline(
        &self,
        _: &RunContext,
        config: &ResourceConfig,
        _: RenderOptions,
    ) -> Result<OfflineRender, Failure> {
        Ok(OfflineRender::of(&members(&config.inputs), &config.inputs, Role::Owned))
    }

    async fn plan_removal(&self, cluster: &ClusterContext, request: &RemovalRequest<'_>) -> Result<Removal, Failure> {
        owned::plan_removal(cluster, request).await
    }
}
