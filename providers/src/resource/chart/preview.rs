//! Renders a chart as it will be installed: with Helm's dry run where that is possible, and else with `helm template`.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use egs_engine::Diagnostic;
use egs_state::Object;
use futures::future::OptionFuture;

use super::classify::{Classified, Classifier};
use super::crds;
use super::spec::ChartSpec;
use crate::cluster::Api;
use crate::helm::{Helm, Mode, Package, Release, RenderRequest, Rendered, TemplateFeatures};
use crate::object::diff::Masks;
use crate::object::{CrdInfo, Desired, Fact, Patches, is_built_in};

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
    pub(super) fn rendering<'a>(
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
        let classifier = Classifier::new(&renderer, &features);
        let is_coming = missing.iter().any(|name| self.changing_facts.contains(&Fact::Api(name.clone()).id()));
        let template = renderer.render(&values, &features, &missing);
        let (rendered, apis) = match self.api.filter(|_| self.spec.is_known() && !is_coming) {
            Some(api) => {
                let request = self.rendering(&values, &features, &[]);
                let dry_run = async {
                    let exact = self.helm.render_in_mode(Some(api), &request, Mode::DryRun);
                    tokio::join!(biased; exact, classifier.prepare_for_dry_run()).0
                };
                self.dry_run_or_template(api, dry_run, template).await?
            }
            None => template.await?,
        };
        let Classified { masks, names, other_delete_hooks, notes } = classifier.classify(&rendered, &apis).await?;
        Ok(Preview {
            rendered,
            masks,
            names,
            affected_by: missing.iter().map(|name| Fact::Api(name.clone()).id()).collect(),
            looks_up: features.looks_up,
            uses_other_apis: features.uses_other_apis,
            other_delete_hooks,
            notes,
        })
    }

    /// Returns the result of `dry_run`, or that of `template` if a dry run is not possible. Also returns the extra APIs
    /// that the render assumed.
    async fn dry_run_or_template(
        &self,
        api: &Api,
        dry_run: impl Future<Output = Result<Rendered, Diagnostic>>,
        template: impl Future<Output = Result<(Rendered, Vec<String>), Diagnostic>>,
    ) -> Result<(Rendered, Vec<String>), Diagnostic> {
        // Only `helm template` lists the `crds/` folders.
        if !(self.package.has_crds && self.spec.creates_crds) {
            return match dry_run.await {
                Ok(exact) => Ok((exact, Vec::new())),
                Err(error) => template.await.map(|(it, apis)| (Rendered { dry_run_error: Some(error), ..it }, apis)),
            };
        }
        // The plan of a first install often lacks kinds, so there the dry run waits until it is known to be of use.
        let (exact, templated) = if api.is_planning() && !self.is_upgrade {
            let templated = template.await?;
            (OptionFuture::from(allows_dry_run(api, &templated).await?.then_some(dry_run)).await, templated)
        } else {
            let (exact, templated) = tokio::join!(biased; dry_run, template);
            let templated = templated?;
            (allows_dry_run(api, &templated).await?.then_some(exact), templated)
        };
        let (preview, apis) = templated;
        Ok(match exact.transpose() {
            Ok(Some(mut exact)) => {
                exact.patch_outcome.extend(preview.patch_outcome);
                (Rendered { crds: preview.crds, ..exact }, apis)
            }
            other => (Rendered { dry_run_error: other.err(), ..preview }, apis),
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

    async fn template(&self, rendering: &RenderRequest<'_>) -> Result<Rendered, Diagnostic> {
        match self.api {
            Some(api) => self.helm.preview(api, rendering).await,
            None => self.helm.render_in_mode(None, rendering, Mode::ClientOnly).await,
        }
    }
}

/// Whether the cluster already serves all that a render by `helm template` has used or assumed.
async fn allows_dry_run(api: &Api, (preview, apis): &(Rendered, Vec<String>)) -> Result<bool, Diagnostic> {
    Ok(apis.is_empty() && crds::unserved(api, &preview.objects).await?.is_empty())
}
