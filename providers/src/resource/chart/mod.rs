//! The `chart` resource type, which manages a Helm release.
//!
//! A *fact* is a string, such as "this kind is served", that one resource provides and another requires. The engine
//! infers the order of the steps from facts.

mod adopt;
mod apply;
mod baseline;
mod classify;
mod context;
mod crds;
mod dependencies;
mod deploy;
mod early;
mod history;
mod hooks;
mod members;
mod mirror;
mod offline;
mod origins;
mod plan;
mod prepare;
mod preview;
mod recovery;
mod removal;
mod repair;
mod rollback;
mod spec;
mod summary;
mod targets;
mod tracked;
mod uninstall;
mod unused;
mod upgrade;
mod versions;

use async_trait::async_trait;
use egs_engine::provider::{
    Description, Facts, Failure, PlanRequest, PlanResponse, PrefetchHint, Removal, RemovalRequest, ResourceConfig,
    YamlInput,
};
use egs_engine::schema::{Field, Shape, TypeSpec};
use egs_engine::{Diagnostic, Value};
use egs_state::{Object, ProviderData, Resource};
use serde::{Deserialize, Serialize};
use serde_json::json;

pub(crate) use self::early::EarlyPhaseResults;
pub(crate) use self::origins::{ValueOrigins, shared_values_files};
use self::spec::ChartSpec;
pub(super) use self::summary::{hook_effects, kept_note};
use self::tracked::Tracked;
pub use self::versions::ChartVersions;
pub(crate) use self::versions::chart_versions;
use super::fetch::Fetch;
use super::input::{Name, collect_failures, field_error, known_part, texts};
use super::offline::{ManifestOptions, Manifests, OfflineRender, RenderOptions};
use super::{Managed, ResourceType, namespace};
use crate::cluster::Api;
use crate::helm::{LatestRevision, Mode, Release, Rendered};
use crate::object::{self, CrdInfo, Desired, Fact, Patches};
use crate::resource::ClusterContext;
use crate::resource::RemoteSource;
use crate::resource::RunContext;
use crate::resource::prefetch::{Prefetch, Read};
use crate::sync::SyncOptions;
use crate::sync::prune::IndirectObjects;

pub(super) const SPEC: TypeSpec = TypeSpec::new(
    "chart",
    &[
        Field::new("chart", Shape::Text).required().may_be_secret(),
        Field::new("repo", Shape::Text).may_be_secret(),
        Field::new("username", Shape::Text).may_be_secret(),
        Field::new("password", Shape::Text).may_be_secret(),
        Field::new("version", Shape::Text),
        Field::new("release", Shape::Text).identity().defaults_to_key(),
        Field::new("namespace", Shape::Text).identity(),
        Field::new("values_files", Shape::ValuesFiles).may_be_secret(),
        Field::new("values", Shape::Map(&Shape::Any)).may_be_secret(),
        Patches::FIELD,
        Field::new("wait", Shape::Bool),
        Field::new("on_failure", Shape::OneOf(&["keep", "rollback"])),
        Field::new("crds", Shape::OneOf(&["upgrade", "create", "skip"])),
        Field::new("skip_crds", Shape::List(&Shape::Text)),
        Field::new("keep_crds", Shape::Bool),
        Field::new("runtime_secrets", Shape::List(&Shape::Text)).identity(),
        Field::new("uses_kinds", Shape::List(&Shape::Text)).identity(),
        Field::new("early_hooks", Shape::Bool),
        Field::new("helm_flags", Shape::Any).may_be_secret(),
        Field::MIRROR,
        SyncOptions::IGNORE,
        SyncOptions::DRY_RUN,
        SyncOptions::RESTART,
        SyncOptions::READINESS,
    ],
);

pub(super) struct Chart;

/// What the state record (the resource's entry in the state) stores about a release.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Details {
    release: String,
    namespace: String,
    /// The revision that egs last saw. `None` until a first install has finished.
    seen: Option<RevisionId>,
    /// The chart's version in that revision. `None` in a state record from an older egs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    version: Option<String>,
    /// The number of CRDs in the chart's `crds/` folders.
    crds: usize,
    /// The data for detecting drift and for cleaning up. `None` in a state record from an older egs.
    #[serde(default)]
    tracked: Option<Tracked>,
    /// Whether the step in progress only repairs drift, and so creates no new revision.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    repairing: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    keeps_crds: bool,
    /// The Secrets that the chart's pods and Jobs create or fill at run time.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    runtime_secrets: Vec<Object>,
    /// What the last step rolled back, and why.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    rollback: Option<String>,
}

/// Identifies a revision. The UID of its release record tells it from a revision with the same number after a
/// reinstall.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct RevisionId {
    revision: u64,
    uid: String,
}

impl From<&LatestRevision> for RevisionId {
    fn from(latest: &LatestRevision) -> RevisionId {
        RevisionId { revision: latest.revision, uid: latest.uid.clone() }
    }
}

impl Details {
    fn of(request: &PlanRequest, latest: Option<&LatestRevision>, tracked: Tracked) -> Details {
        let inputs = &request.config.inputs;
        let Release { name: release, namespace } = spec::release(inputs);
        let (keeps_crds, runtime_secrets) =
            (inputs.get("keep_crds").as_bool() == Some(true), spec::runtime_secrets(inputs));
        let (seen, crds) = (latest.map(RevisionId::from), tracked.crds.len());
        Details {
            release,
            namespace,
            seen,
            version: request.prior.as_ref().and_then(chart_version),
            crds,
            tracked: Some(tracked),
            repairing: false,
            keeps_crds,
            runtime_secrets,
            rollback: None,
        }
    }

    fn provider_data(&self, digest: &str, objects: Vec<Object>) -> ProviderData {
        ProviderData { digest: digest.to_owned(), objects, details: json!(self) }
    }
}

fn outputs(release: &Release, revision: Option<u64>) -> Value {
    let known = Value::from(json!({"release": release.name, "namespace": release.namespace}));
    known.with("revision", revision.map_or_else(Value::unknown, |revision| json!(revision).into()))
}

fn facts(release: &Release, rendered: &Rendered) -> Facts {
    let mut facts = object::facts(rendered.crds.iter().chain(&rendered.objects), &rendered.hooks);
    let home = Fact::namespace(&release.namespace).id();
    if !facts.requires.contains(&home) {
        facts.requires.push(home);
    }
    // A kind is usable as soon as the early phase has written its CRD, unless a webhook of the chart must admit its
    // objects.
    let is_guarded = |definition: &CrdInfo| {
        rendered.objects.iter().chain(&rendered.hooks).any(|desired| definition.is_matched_by_webhook(desired))
    };
    facts.provided_early = rendered
        .crds
        .iter()
        .filter_map(CrdInfo::of)
        .filter(|definition| !is_guarded(definition))
        .map(|definition| definition.fact().id())
        .collect();
    facts
}

/// Adds the kinds in `uses_kinds` to the required facts. The chart's pods use these kinds, so no render shows them.
fn with_used_kinds(mut facts: Facts, inputs: &Value) -> Result<Facts, Failure> {
    for name in texts(inputs.get("uses_kinds")) {
        let (api_version, kind) =
            name.rsplit_once('/').filter(|(api, kind)| api.contains('/') && !kind.is_empty()).ok_or_else(|| {
                field_error(
                    "uses_kinds",
                    format!("`{name}` names no kind"),
                    "write it as in `cert-manager.io/v1/Certificate`",
                )
            })?;
        let fact = Fact::kind(api_version, kind).id();
        if !facts.requires.contains(&fact) {
            facts.requires.push(fact);
        }
    }
    Ok(facts)
}

/// Returns a chart's values, merged from all the sources that are known. Returns null for any other resource type.
pub(crate) fn values_of(config: &ResourceConfig) -> Value {
    let spec = (config.type_name == SPEC.name).then(|| ChartSpec::of(&known_part(&offline::without_login(config))));
    spec.and_then(Result::ok).flatten().map_or_else(|| config.inputs.get("values").clone(), |spec| spec.values)
}

/// Returns the version of the chart that the state says is installed.
pub(crate) fn chart_version(record: &Resource) -> Option<String> {
    record.provider_data.details["version"].as_str().filter(|_| record.type_name == SPEC.name).map(str::to_owned)
}

/// Returns the version of the chart in the release's latest revision, which someone may have made with Helm.
pub(crate) async fn live_chart_version(api: &Api, record: &Resource) -> Option<String> {
    let Details { release: name, namespace, seen, version, .. } =
        super::details(Some(record)).ok().filter(|_| record.type_name == SPEC.name)?;
    let release = Release { name, namespace };
    let latest = LatestRevision::read(api, &release).await.ok()??;
    match version.filter(|_| seen == Some(RevisionId::from(&latest))) {
        Some(version) => Some(version),
        None => Some(latest.record(api, &release).await.ok()?.chart_version),
    }
}

/// Returns what the resource's last step rolled back, and why.
pub(crate) fn last_rollback(record: &Resource) -> Option<String> {
    super::details::<Details>(Some(record).filter(|record| record.type_name == SPEC.name)).ok()?.rollback
}

/// Removes the secrets in the merged values from an error. The engine hides only the secrets in the inputs, and does
/// not see values files or flags.
fn scrubbed(error: Diagnostic, spec: &ChartSpec) -> Diagnostic {
    egs_engine::scrub(error, &spec.secrets())
}

#[async_trait]
impl ResourceType for Chart {
    fn describe(&self, config: &ResourceConfig) -> Result<Description, Vec<Failure>> {
        let inputs = &config.inputs;
        collect_failures([
            Name::Release.check("release", inputs.get("release")),
            Name::Namespace.check("namespace", inputs.get("namespace")),
            ChartSpec::of(config).err(),
            SyncOptions::check(inputs),
        ])?;
        collect_failures(
            spec::runtime_secrets(inputs)
                .iter()
                .map(|it| Name::Secret.check("runtime_secrets", &it.name.as_str().into())),
        )?;
        let release = spec::release(inputs);
        Ok(Description {
            identity: Some(release.to_string()),
            outputs: outputs(&release, None),
            facts: with_used_kinds(facts(&release, &Rendered::default()), inputs)?,
            implied: vec![namespace::implied(&release.namespace)],
        })
    }

    fn yaml_inputs(&self, config: &ResourceConfig) -> Vec<YamlInput> {
        spec::files_in_flags(&config.inputs).into_iter().map(YamlInput::ValuesFile).collect()
    }

    fn remote_source(&self, config: &ResourceConfig) -> Result<RemoteSource, Failure> {
        spec::remote_source(config)
    }

    async fn dependencies(&self, run: &RunContext, config: &ResourceConfig) -> Result<Vec<Box<dyn Fetch>>, Failure> {
        let Some(origin) = spec::folder_origin(config)? else { return Ok(Vec::new()) };
        let remotes = dependencies::remotes(&origin.path(run).await?).await;
        let remotes = remotes.map_err(|error| Failure::from(error).field(["chart"]))?;
        Ok(remotes.into_iter().map(|remote| Box::new(remote) as _).collect())
    }

    fn prefetch(&self, PrefetchHint { config, prior, .. }: &PrefetchHint<'_>, prefetch: &mut Prefetch) {
        let tracked = super::details::<Details>(*prior).unwrap_or_default().tracked.unwrap_or_default();
        prefetch.reads.insert(Read::Release(spec::release(&config.inputs)));
        prefetch.reads.extend(tracked.drift.secrets().map(Read::FullObject));
        prefetch
            .metadata_of
            .extend(prior.iter().flat_map(|it| &it.provider_data.objects).chain(tracked.crds_and_hooks()).cloned());
    }

    fn may_run_images(&self) -> bool {
        true
    }

    async fn objects(&self, run: &RunContext, config: &ResourceConfig) -> Result<Option<Vec<Desired>>, Failure> {
        offline::objects(run, config).await
    }

    async fn discover_facts(&self, run: &RunContext, config: &ResourceConfig) -> Result<Option<Facts>, Failure> {
        let Some(spec) = offline::spec(run, config).await? else { return Ok(None) };
        let (release, package) = (spec::release(&config.inputs), spec.package(run).await?);
        let values = spec.values_for_helm();
        let rendering = spec.rendering(&release, &package, &values);
        let rendered = run.helm().await?.render_in_mode(None, &rendering, Mode::ClientOnly).await;
        let mut rendered = rendered.map_err(|error| scrubbed(error, &spec))?;
        rendered.crds.retain(|crd| !spec.skips(crd));
        with_used_kinds(facts(&release, &rendered), &config.inputs).map(Some)
    }
}

#[async_trait]
impl Managed for Chart {
    async fn plan(&self, cluster: &ClusterContext, request: &PlanRequest) -> Result<PlanResponse, Failure> {
        let response = plan::plan(cluster, request).await?;
        Ok(PlanResponse { facts: with_used_kinds(response.facts, &request.config.inputs)?, ..response })
    }

    async fn plan_removal(&self, cluster: &ClusterContext, request: &RemovalRequest<'_>) -> Result<Removal, Failure> {
        removal::plan(cluster, request).await
    }

    fn indirect_objects(&self, record: &Resource) -> IndirectObjects {
        let Details { release: name, namespace, tracked, keeps_crds, runtime_secrets, .. } =
            super::details(Some(record)).unwrap_or_default();
        let Tracked { hooks, hook_leftovers, pvc_prefixes, crds, .. } = tracked.unwrap_or_default();
        let definitions = crds.into_iter().filter(|crd| crd.is_own && !keeps_crds).map(|crd| crd.object.name).collect();
        IndirectObjects {
            release: Some(Release { name, namespace }),
            hooks: [hooks, hook_leftovers, runtime_secrets].concat(),
            pvc_prefixes,
            definitions,
            ..IndirectObjects::default()
        }
    }

    async fn render_inputs(&self, run: &RunContext, config: &ResourceConfig) -> Result<Value, Failure> {
        offline::render_inputs(run, config).await
    }

    async fn render_offline(
        &self,
        run: &RunContext,
        config: &ResourceConfig,
        render_options: RenderOptions,
    ) -> Result<OfflineRender, Failure> {
        offline::render_offline(run, config, render_options).await
    }

    async fn manifests(
        &self,
        run: &RunContext,
        config: &ResourceConfig,
        options: &ManifestOptions,
    ) -> Result<Manifests, Failure> {
        offline::manifests(run, config, options).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::resource::sample;

    #[test]
    fn a_state_record_from_a_released_version_is_read() {
        let (record, _) = sample::record("monitoring[west]");
        let Details { release, namespace, seen, crds, .. } = crate::resource::details(Some(&record)).unwrap();
        assert_eq!((&*release, &*namespace, seen.unwrap().revision, crds), ("monitoring", "egs-monitoring", 1, 2));
        ["app", "operator"].into_iter().for_each(sample::assert_drift_fixture_round_trips::<Details>);
    }
}
