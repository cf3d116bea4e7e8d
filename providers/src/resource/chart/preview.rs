//! Renders a chart as it will install, and again with other inputs to learn which fields are secret or generated.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use egs_engine::{Diagnostic, mark_secrets};
use egs_state::Object;
use serde_json::Value as Json;

use super::crds;
use super::spec::ChartSpec;
use crate::cluster::Api;
use crate::helm::{Helm, Mode, Package, Release, Rendered, Rendering, TemplateFeatures};
use crate::object::diff::{Masks, Pattern, differing, secret_texts, stand_ins};
use crate::object::{self, CrdInfo, Desired, Fact, ObjectKey, is_built_in, yaml_safe_json};
use crate::resource::input::{with_other_placeholders, with_placeholders};

pub(super) struct Preview {
    pub rendered: Rendered,
    /// The masks of `rendered.objects`, and then of its hooks.
    pub masks: Vec<Masks>,
    /// What to call the objects whose names are generated at each render.
    pub names: HashMap<Object, String>,
    /// The APIs that the chart asks for and does not find.
    pub probes: Vec<String>,
    pub looks_up: bool,
    /// The chart asks for APIs that `probes` cannot name.
    pub asks_for_other_apis: bool,
    /// The delete hooks as a second render gave them, if there was one.
    pub other_delete_hooks: Option<Vec<Desired>>,
    pub notes: Vec<String>,
}

pub(super) struct Renderer<'a> {
    pub helm: &'a Helm,
    /// Without one, the chart finds only what Helm was built with.
    pub api: Option<&'a Arc<Api>>,
    /// The facts that earlier steps bring.
    pub coming: &'a [String],
    /// Fields will be shown, and not just the objects' names.
    pub is_shown: bool,
    pub release: &'a Release,
    pub package: &'a Package,
    pub spec: &'a ChartSpec,
    pub is_upgrade: bool,
}

struct Setting {
    values: String,
    features: TemplateFeatures,
    /// The APIs that the chart asks for and the cluster lacks.
    missing: BTreeSet<String>,
    /// A copy of the chart that does not find the missing APIs which Helm claims.
    copy: Option<Package>,
}

impl Renderer<'_> {
    fn rendering<'a>(&'a self, values: &'a str, features: &'a TemplateFeatures, apis: &'a [String]) -> Rendering<'a> {
        let Renderer { release, package, is_upgrade, .. } = *self;
        Rendering {
            release,
            package,
            values,
            flags: &self.spec.flags,
            is_upgrade,
            features,
            apis,
            shifts_the_clock: false,
            lists_crds: true,
        }
    }

    pub async fn preview(&self) -> Result<Preview, Diagnostic> {
        let Setting { values, features, missing, copy } = self.setting().await?;
        let renderer = Renderer { package: copy.as_ref().unwrap_or(self.package), ..*self };
        let is_coming = missing.iter().any(|name| self.coming.contains(&Fact::Api(name.clone()).id()));
        let (rendered, apis) = match self.api.filter(|_| self.spec.values.is_known() && !is_coming) {
            Some(api) => self.exactly(api, &renderer, &values, &features, &missing).await?,
            None => renderer.render(&values, &features, &missing).await?,
        };
        renderer.examine(rendered, &features, &apis, &missing).await
    }

    /// Helm's dry run of the chart as it was written, or else the preview of `previewer`, with the APIs that it assumed.
    async fn exactly(
        &self,
        api: &Arc<Api>,
        previewer: &Renderer<'_>,
        values: &str,
        features: &TemplateFeatures,
        missing: &BTreeSet<String>,
    ) -> Result<(Rendered, Vec<String>), Diagnostic> {
        // Only a preview lists the `crds/` folders.
        let mut preview = None;
        if self.package.has_crds && self.spec.creates_crds {
            let (rendered, apis) = previewer.render(values, features, missing).await?;
            if !apis.is_empty() || !crds::unserved(api, &rendered.objects).await?.is_empty() {
                return Ok((rendered, apis));
            }
            preview = Some(rendered);
        }
        let exact = self.helm.again(Some(api), &self.rendering(values, features, &[]), Mode::DryRun).await;
        let (rendered, apis) = match (&exact, preview) {
            (Err(_), None) => previewer.render(values, features, missing).await?,
            (_, preview) => (preview.unwrap_or_default(), Vec::new()),
        };
        Ok(match exact {
            Ok(exact) => (Rendered { crds: rendered.crds, ..exact }, apis),
            Err(error) => (Rendered { dry_run_error: Some(error), ..rendered }, apis),
        })
    }

    /// The objects of [`Renderer::preview`], at less cost.
    pub async fn first_render(&self) -> Result<Rendered, Diagnostic> {
        let Setting { values, features, missing, copy } = self.setting().await?;
        let renderer = Renderer { package: copy.as_ref().unwrap_or(self.package), ..*self };
        Ok(renderer.render(&values, &features, &missing).await?.0)
    }

    async fn setting(&self) -> Result<Setting, Diagnostic> {
        let (values, mut features) = (self.spec.values_for_helm(), self.package.features.clone());
        features.note(&values.replace("\\\"", "\""));
        let mut missing = if self.api.is_some() { features.apis.clone() } else { BTreeSet::new() };
        if let Some(api) = self.api.filter(|_| !missing.is_empty()) {
            api.capabilities().await?.api_versions.iter().for_each(|served| _ = missing.remove(served));
        }
        let is_removed =
            |name: &&String| name.matches('/').count() == 1 && !name.starts_with("v1/") && is_built_in(name);
        let removed: Vec<String> = missing.iter().filter(is_removed).cloned().collect();
        let copy = if removed.is_empty() { None } else { Some(self.package.denying(removed).await?) };
        Ok(Setting { values, features, missing, copy })
    }

    /// Gives a preview, and the APIs that Helm was told of.
    async fn render(
        &self,
        values: &str,
        features: &TemplateFeatures,
        missing: &BTreeSet<String>,
    ) -> Result<(Rendered, Vec<String>), Diagnostic> {
        let mut apis: Vec<String> =
            missing.iter().filter(|&name| self.coming.contains(&Fact::Api(name.clone()).id())).cloned().collect();
        let mut rendered = self.template(&self.rendering(values, features, &apis)).await?;

        // Its own CRDs are there by the time that Helm renders it.
        let definitions = rendered.crds.iter().filter(|_| self.spec.creates_crds).filter_map(CrdInfo::of);
        let own: Vec<String> = definitions.flat_map(|definition| Vec::from_iter(definition.apis())).collect();
        let lacking = if self.api.is_some() { missing } else { &features.apis };
        if own.iter().any(|name| lacking.contains(name)) {
            apis.extend(own);
            rendered = self.template(&self.rendering(values, features, &apis)).await?;
        }
        Ok((rendered, apis))
    }

    async fn examine(
        &self,
        rendered: Rendered,
        features: &TemplateFeatures,
        apis: &[String],
        missing: &BTreeSet<String>,
    ) -> Result<Preview, Diagnostic> {
        let mode = match self.api {
            Some(api) => self.helm.mode_like(api, features, rendered.mode).await?,
            None => rendered.mode,
        };
        let (twin, stand_in) =
            tokio::join!(self.twin(&rendered, mode, features, apis), self.stand_in(&rendered, mode, features, apis));
        let mut preview = Preview {
            masks: Vec::new(),
            names: HashMap::new(),
            probes: missing.iter().map(|name| Fact::Api(name.clone()).id()).collect(),
            looks_up: features.looks_up,
            asks_for_other_apis: features.asks_for_other_apis,
            other_delete_hooks: if let Second::Made(twin) = &twin { Some(twin.delete_hooks.clone()) } else { None },
            notes: Vec::new(),
            rendered,
        };
        preview.compare(self.spec, twin, stand_in);
        Ok(preview)
    }

    async fn template(&self, rendering: &Rendering<'_>) -> Result<Rendered, Diagnostic> {
        match self.api {
            Some(api) => self.helm.preview(api, rendering).await,
            None => self.helm.again(None, rendering, Mode::ClientOnly).await,
        }
    }

    /// Renders again, with other placeholders. A first install shows no fields, but must remember the random ones.
    async fn twin(&self, first: &Rendered, mode: Mode, features: &TemplateFeatures, apis: &[String]) -> Second {
        let is_shown = self.is_shown;
        let installs_random = first.mode == Mode::DryRun && features.draws_at_random;
        if !(features.draws_names || installs_random || (is_shown && features.varies()) || !self.spec.values.is_known())
        {
            return Second::Needless;
        }
        if features.reads_the_clock && (is_shown || features.draws_names) {
            // A timestamp may count whole seconds.
            let now = SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
            tokio::time::sleep(Duration::from_secs(1) - Duration::from_nanos(now.subsec_nanos().into())).await;
        }
        let values = yaml_safe_json(&with_other_placeholders(&self.spec.values));
        let rendering = Rendering {
            shifts_the_clock: features.reads_the_clock,
            lists_crds: false,
            ..self.rendering(&values, features, apis)
        };
        self.helm.again(self.api, &rendering, mode).await.ok().into()
    }

    /// Renders with other secrets, and with none of those that the chart looks up.
    async fn stand_in(&self, first: &Rendered, mode: Mode, features: &TemplateFeatures, apis: &[String]) -> Second {
        let guarded = mark_secrets(&self.spec.values);
        let (real, other) = (with_placeholders(&guarded), with_placeholders(&stand_ins(&guarded)));
        let values = yaml_safe_json(&other);
        let rendering = Rendering { lists_crds: false, ..self.rendering(&values, features, apis) };
        if features.looks_up_secrets && first.mode != Mode::ClientOnly {
            return self.helm.again(self.api, &rendering, Mode::ClientOnly).await.ok().into();
        }
        if real == other {
            return Second::Needless;
        }
        self.helm.again(self.api, &rendering, mode).await.ok().into()
    }
}

enum Second {
    Needless,
    Made(Box<Rendered>),
    Failed,
}

impl From<Option<Rendered>> for Second {
    fn from(rendered: Option<Rendered>) -> Second {
        rendered.map(Box::new).map_or(Second::Failed, Second::Made)
    }
}

impl Second {
    /// For each object of `first`: its counterpart's name, and the fields in which the two differ.
    fn against(&self, first: &Rendered) -> Vec<(Option<&str>, BTreeSet<Pattern>)> {
        let Second::Made(second) = self else {
            let fields = BTreeSet::from_iter(matches!(self, Second::Failed).then(Pattern::every_value));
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
            let plain = |desired: &Desired| object::with_plain_data(&desired.object, desired.body.clone());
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
    fn compare(&mut self, spec: &ChartSpec, twin: Second, stand_in: Second) {
        if matches!(stand_in, Second::Failed) {
            self.notes.push("no value is shown: the chart refuses stand-ins, so its secrets cannot be traced".into());
        }
        let texts = Arc::new(secret_texts(&mark_secrets(&spec.values)));
        let differences = twin.against(&self.rendered).into_iter().zip(stand_in.against(&self.rendered));
        for (Desired { object, .. }, ((name, varying), (_, secret))) in self.rendered.all().zip(differences) {
            if let Some(other) = name.filter(|name| *name != object.name) {
                let parts = object.name.split_inclusive('-').zip(other.split_inclusive('-'));
                let shared: String = parts.take_while(|(a, b)| a == b).map(|(part, _)| part).collect();
                self.names.insert(object.clone(), format!("{shared}*"));
            }
            let mut masks = Masks { secret, texts: texts.clone(), ..Masks::default() };
            *if spec.values.is_known() { &mut masks.generated } else { &mut masks.unknown } = varying;
            self.masks.push(masks);
        }
    }
}
