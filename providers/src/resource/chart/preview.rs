//! Renders a chart as it will be installed. Further renders with altered values then reveal which fields are secret,
//! which are generated, and which are known only after apply.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use egs_engine::{Diagnostic, mark_secrets};
use egs_state::Object;
use serde_json::Value as Json;

use super::crds;
use super::spec::ChartSpec;
use crate::cluster::Api;
use crate::helm::{Helm, Mode, Package, Release, RenderRequest, Rendered, TemplateFeatures};
use crate::object::diff::{Masks, Pattern, differing, secret_texts, with_dummy_secrets};
use crate::object::{self, CrdInfo, Desired, Fact, ObjectKey, Patches, is_built_in, yaml_safe_json};
use crate::resource::input::{with_other_placeholders, with_placeholders};

/// A chart's render, with what the further renders have revealed about it.
pub(super) struct Preview {
    pub rendered: Rendered,
    /// The fields to hide in diffs: one entry for each of `rendered.objects`, followed by one for each hook.
    pub masks: Vec<Masks>,
    /// The display names, such as `job-*`, of the objects whose names change with each render.
    pub names: HashMap<Object, String>,
    /// The APIs that the chart checks for and the cluster lacks. Each is a fact: a string by which the engine finds the
    /// step that adds the API, and runs that step first.
    pub affected_by: Vec<String>,
    /// Whether the templates call `lookup`.
    pub looks_up: bool,
    /// Whether the chart also checks for APIs whose names cannot be read from its templates.
    pub uses_other_apis: bool,
    /// The delete hooks from the second render, if there was one.
    pub other_delete_hooks: Option<Vec<Desired>>,
    pub notes: Vec<String>,
}

/// Renders one chart for one release.
pub(super) struct Renderer<'a> {
    pub helm: &'a Helm,
    /// The cluster. Without one, `.Capabilities` holds only the APIs that Helm was built with.
    pub api: Option<&'a Arc<Api>>,
    /// The facts that earlier steps will make true, such as a new API.
    pub changing_facts: &'a [String],
    /// Whether the plan will show the objects' fields, and not only their names.
    pub is_shown: bool,
    pub release: &'a Release,
    pub package: &'a Package,
    pub spec: &'a ChartSpec,
    /// The spec's patches, or a copy of them whose images are in the mirror.
    pub patches: &'a Patches,
    pub is_upgrade: bool,
}

/// The inputs that all renders of the chart share.
struct RenderInputs {
    values: String,
    features: TemplateFeatures,
    /// The APIs that the chart checks for and the cluster lacks.
    missing: BTreeSet<String>,
    /// A copy of the chart whose checks fail for the built-in APIs that the cluster lacks. Helm would otherwise report
    /// those as available.
    copy: Option<Package>,
}

impl Renderer<'_> {
    fn rendering<'a>(
        &'a self,
        values: &'a str,
        features: &'a TemplateFeatures,
        apis: &'a [String],
    ) -> RenderRequest<'a> {
        let Renderer { release, package, is_upgrade, .. } = *self;
        RenderRequest {
            release,
            package,
            values,
            patches: self.patches,
            flags: &self.spec.flags,
            is_upgrade,
            features,
            apis,
            shifts_time_zone: false,
            lists_crds: true,
        }
    }

    pub async fn preview(&self) -> Result<Preview, Diagnostic> {
        let RenderInputs { values, features, missing, copy } = self.render_inputs().await?;
        let renderer = Renderer { package: copy.as_ref().unwrap_or(self.package), ..*self };
        let is_coming = missing.iter().any(|name| self.changing_facts.contains(&Fact::Api(name.clone()).id()));
        let (rendered, apis) = match self.api.filter(|_| self.spec.is_known() && !is_coming) {
            Some(api) => self.dry_run_or_template(api, &renderer, &values, &features, &missing).await?,
            None => renderer.render(&values, &features, &missing).await?,
        };
        renderer.classify_fields(rendered, &features, &apis, &missing).await
    }

    /// Renders the unmodified chart with Helm's dry run. If that is not possible, falls back to `helm template` through
    /// `previewer`. Also returns the extra APIs that the render assumed.
    async fn dry_run_or_template(
        &self,
        api: &Arc<Api>,
        previewer: &Renderer<'_>,
        values: &str,
        features: &TemplateFeatures,
        missing: &BTreeSet<String>,
    ) -> Result<(Rendered, Vec<String>), Diagnostic> {
        // Only `helm template` lists the `crds/` folders.
        let mut preview = None;
        if self.package.has_crds && self.spec.creates_crds {
            let (rendered, apis) = previewer.render(values, features, missing).await?;
            if !apis.is_empty() || !crds::unserved(api, &rendered.objects).await?.is_empty() {
                return Ok((rendered, apis));
            }
            preview = Some(rendered);
        }
        let exact = self.helm.render_in_mode(Some(api), &self.rendering(values, features, &[]), Mode::DryRun).await;
        let (rendered, apis) = match (&exact, preview) {
            (Err(_), None) => previewer.render(values, features, missing).await?,
            (_, preview) => (preview.unwrap_or_default(), Vec::new()),
        };
        Ok(match exact {
            Ok(mut exact) => {
                exact.patch_outcome.extend(rendered.patch_outcome);
                (Rendered { crds: rendered.crds, ..exact }, apis)
            }
            Err(error) => (Rendered { dry_run_error: Some(error), ..rendered }, apis),
        })
    }

    /// Returns the same objects as [`Renderer::preview`], but skips the further renders.
    pub async fn first_render(&self) -> Result<Rendered, Diagnostic> {
        let RenderInputs { values, features, missing, copy } = self.render_inputs().await?;
        let renderer = Renderer { package: copy.as_ref().unwrap_or(self.package), ..*self };
        Ok(renderer.render(&values, &features, &missing).await?.0)
    }

    async fn render_inputs(&self) -> Result<RenderInputs, Diagnostic> {
        let (values, mut features) = (self.spec.values_for_helm(), self.package.features.clone());
        features.scan(&values.replace("\\\"", "\""));
        let mut missing = if self.api.is_some() { features.apis.clone() } else { BTreeSet::new() };
        if let Some(api) = self.api.filter(|_| !missing.is_empty()) {
            api.capabilities().await?.api_versions.iter().for_each(|served| _ = missing.remove(served));
        }
        let is_removed =
            |name: &&String| name.matches('/').count() == 1 && !name.starts_with("v1/") && is_built_in(name);
        let removed: Vec<String> = missing.iter().filter(is_removed).cloned().collect();
        let copy = if removed.is_empty() { None } else { Some(self.package.without_apis(removed).await?) };
        Ok(RenderInputs { values, features, missing, copy })
    }

    /// Renders with `helm template`. Also returns the extra APIs that Helm was told to assume.
    async fn render(
        &self,
        values: &str,
        features: &TemplateFeatures,
        missing: &BTreeSet<String>,
    ) -> Result<(Rendered, Vec<String>), Diagnostic> {
        let mut apis: Vec<String> = missing
            .iter()
            .filter(|&name| self.changing_facts.contains(&Fact::Api(name.clone()).id()))
            .cloned()
            .collect();
        let mut rendered = self.template(&self.rendering(values, features, &apis)).await?;

        // The chart's own CRDs will exist by the time that Helm renders it for the install.
        let definitions = rendered.crds.iter().filter(|_| self.spec.creates_crds).filter_map(CrdInfo::of);
        let own: Vec<String> = definitions.flat_map(|definition| Vec::from_iter(definition.apis())).collect();
        let lacking = if self.api.is_some() { missing } else { &features.apis };
        if own.iter().any(|name| lacking.contains(name)) {
            apis.extend(own);
            rendered = self.template(&self.rendering(values, features, &apis)).await?;
        }
        Ok((rendered, apis))
    }

    async fn classify_fields(
        &self,
        rendered: Rendered,
        features: &TemplateFeatures,
        apis: &[String],
        missing: &BTreeSet<String>,
    ) -> Result<Preview, Diagnostic> {
        let mode = match self.api {
            Some(api) => self.helm.cheapest_equivalent_mode(api, features, rendered.mode).await?,
            None => rendered.mode,
        };
        let (repeat_render, dummy_render) = tokio::join!(
            self.repeat_render(&rendered, mode, features, apis),
            self.dummy_render(&rendered, mode, features, apis)
        );
        let mut preview = Preview {
            masks: Vec::new(),
            names: HashMap::new(),
            affected_by: missing.iter().map(|name| Fact::Api(name.clone()).id()).collect(),
            looks_up: features.looks_up,
            uses_other_apis: features.uses_other_apis,
            other_delete_hooks: if let ComparisonRender::Succeeded(repeat_render) = &repeat_render {
                Some(repeat_render.delete_hooks.clone())
            } else {
                None
            },
            notes: Vec::new(),
            rendered,
        };
        preview.compare(self.spec, repeat_render, dummy_render);
        Ok(preview)
    }

    async fn template(&self, rendering: &RenderRequest<'_>) -> Result<Rendered, Diagnostic> {
        match self.api {
            Some(api) => self.helm.preview(api, rendering).await,
            None => self.helm.render_in_mode(None, rendering, Mode::ClientOnly).await,
        }
    }

    /// Renders again with different placeholders and a different clock, to find the fields that vary. A first install
    /// shows no fields, but the state must still record which are random.
    async fn repeat_render(
        &self,
        first: &Rendered,
        mode: Mode,
        features: &TemplateFeatures,
        apis: &[String],
    ) -> ComparisonRender {
        let is_shown = self.is_shown;
        let installs_random = first.mode == Mode::DryRun && features.uses_random;
        if !(features.has_varying_names || installs_random || (is_shown && features.varies()) || !self.spec.is_known())
        {
            return ComparisonRender::Skipped;
        }
        if features.uses_clock && (is_shown || features.has_varying_names) {
            // Wait for the next second, since a timestamp may only have a resolution of seconds.
            let now = SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
            tokio::time::sleep(Duration::from_secs(1) - Duration::from_nanos(now.subsec_nanos().into())).await;
        }
        let values = yaml_safe_json(&with_other_placeholders(&self.spec.values));
        let rendering = RenderRequest {
            patches: &self.patches.map(|value| with_other_placeholders(value).into()),
            shifts_time_zone: features.uses_clock,
            lists_crds: false,
            ..self.rendering(&values, features, apis)
        };
        self.helm.render_in_mode(self.api, &rendering, mode).await.ok().into()
    }

    /// Renders again with dummy secret values and with `lookup` finding no Secrets, to find the fields that depend on
    /// secrets.
    async fn dummy_render(
        &self,
        first: &Rendered,
        mode: Mode,
        features: &TemplateFeatures,
        apis: &[String],
    ) -> ComparisonRender {
        let guarded = mark_secrets(&self.spec.values);
        let (real, other) = (with_placeholders(&guarded), with_placeholders(&with_dummy_secrets(&guarded)));
        let values = yaml_safe_json(&other);
        let rendering = RenderRequest {
            patches: &self.patches.map(with_dummy_secrets),
            lists_crds: false,
            ..self.rendering(&values, features, apis)
        };
        if features.looks_up_secrets && first.mode != Mode::ClientOnly {
            return self.helm.render_in_mode(self.api, &rendering, Mode::ClientOnly).await.ok().into();
        }
        if real == other && !self.patches.value().has_secret() {
            return ComparisonRender::Skipped;
        }
        self.helm.render_in_mode(self.api, &rendering, mode).await.ok().into()
    }
}

/// The result of a further render, to compare with the first.
enum ComparisonRender {
    Skipped,
    Succeeded(Box<Rendered>),
    Failed,
}

impl From<Option<Rendered>> for ComparisonRender {
    fn from(rendered: Option<Rendered>) -> ComparisonRender {
        rendered.map(Box::new).map_or(ComparisonRender::Failed, ComparisonRender::Succeeded)
    }
}

impl ComparisonRender {
    /// Returns, for each object of `first`, the name of its counterpart in this render and the fields in which the two
    /// differ.
    fn against(&self, first: &Rendered) -> Vec<(Option<&str>, BTreeSet<Pattern>)> {
        let ComparisonRender::Succeeded(second) = self else {
            let fields = BTreeSet::from_iter(matches!(self, ComparisonRender::Failed).then(Pattern::every_value));
            return first.all().map(|_| (None, fields.clone())).collect();
        };
        let key = |desired: &Desired| ObjectKey::of(&desired.object);
        let named: HashMap<ObjectKey, &Desired> = second.all().map(|desired| (key(desired), desired)).collect();
        let known: BTreeSet<ObjectKey> = first.all().map(key).collect();
        let mut renamed: Vec<&Desired> = second.all().filter(|desired| !known.contains(&key(desired))).collect();
        let compare = |desired: &Desired| {
            let other = named.get(&key(desired)).copied().or_else(|| {
                Some(renamed.remove(renamed.iter().position(|other| other.object.kind == desired.object.kind)?))
            });
            let plain = |desired: &Desired| object::with_string_data_merged(&desired.object, desired.body.clone());
            let fields = match other {
                Some(other) if other.body == desired.body => BTreeSet::new(),
                _ => differing(&plain(desired), &other.map_or(Json::Null, plain)),
            };
            (other.map(|other| other.object.name.as_str()), fields)
        };
        first.all().map(compare).collect()
    }
}

impl Preview {
    fn compare(&mut self, spec: &ChartSpec, repeat_render: ComparisonRender, dummy_render: ComparisonRender) {
        if matches!(dummy_render, ComparisonRender::Failed) {
            self.notes.push("no value is shown: the chart does not render with dummy secrets, so egs cannot tell which fields are secret".into());
        }
        let texts = Arc::new(secret_texts(&spec.secrets()));
        let differences = repeat_render.against(&self.rendered).into_iter().zip(dummy_render.against(&self.rendered));
        for (Desired { object, .. }, ((name, varying), (_, secret))) in self.rendered.all().zip(differences) {
            if let Some(other) = name.filter(|name| *name != object.name) {
                let parts = object.name.split_inclusive('-').zip(other.split_inclusive('-'));
                let shared: String = parts.take_while(|(a, b)| a == b).map(|(part, _)| part).collect();
                self.names.insert(object.clone(), format!("{shared}*"));
            }
            let mut masks = Masks { secret, texts: texts.clone(), ..Masks::default() };
            *if spec.is_known() { &mut masks.generated } else { &mut masks.unknown } = varying;
            self.masks.push(masks);
        }
    }
}
