//! Renders a chart again with altered values, to reveal which fields are secret, which are generated, and which are
//! known only after apply.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use egs_engine::{Diagnostic, mark_secrets};
use egs_state::Object;
use futures::future::OptionFuture;
use serde_json::Value as Json;

use super::preview::Renderer;
use crate::cluster::get_metadata;
use crate::helm::{Mode, RenderRequest, Rendered, TemplateFeatures};
use crate::object::diff::{Masks, Pattern, differing, secret_texts, with_dummy_secrets};
use crate::object::{self, Desired, ObjectKey, yaml_safe_json};
use crate::os::once::OnceMap;
use crate::resource::input::{with_other_placeholders, with_placeholders};

/// What the further renders reveal. [`super::preview::Preview`] describes the fields.
#[derive(Default)]
pub(super) struct Classified {
    pub masks: Vec<Masks>,
    pub names: HashMap<Object, String>,
    pub other_delete_hooks: Option<Vec<Desired>>,
    pub notes: Vec<String>,
}

/// Makes the further renders of one chart.
pub(super) struct Classifier<'a> {
    renderer: &'a Renderer<'a>,
    features: &'a TemplateFeatures,
    /// The renders by mode and extra APIs. They can thus run beside the first render, before its mode is certain.
    dummy_renders: OnceMap<(Mode, Vec<String>), Arc<ComparisonRender>>,
    repeat_renders: OnceMap<(Mode, Vec<String>), Arc<ComparisonRender>>,
}

impl<'a> Classifier<'a> {
    pub fn new(renderer: &'a Renderer<'a>, features: &'a TemplateFeatures) -> Classifier<'a> {
        Classifier { renderer, features, dummy_renders: OnceMap::default(), repeat_renders: OnceMap::default() }
    }

    /// Makes the renders that a dry run will be compared with, as far as they need not wait for it. Any error comes up
    /// again in [`Classifier::classify`].
    pub async fn prepare_for_dry_run(&self) {
        let is_ready = self.repeats_regardless() && !self.waits_for_the_clock();
        let repeat = OptionFuture::from(is_ready.then(|| self.repeat_render(Mode::DryRun, &[])));
        let _ = tokio::join!(biased; self.dummy_render(Mode::DryRun, &[]), repeat);
    }

    /// Classifies the fields of `first`, which was rendered with the extra `apis`.
    pub async fn classify(&self, first: &Rendered, apis: &[String]) -> Result<Classified, Diagnostic> {
        let spec = self.renderer.spec;
        let (dummy, repeat) = if self.repeats_regardless() {
            tokio::try_join!(self.dummy_render(first.mode, apis), self.repeat_render(first.mode, apis))?
        } else {
            let dummy = self.dummy_render(first.mode, apis).await?;
            let is_enough = !self.may_vary(first.mode) || self.is_covered_by(&dummy, first).await;
            (
                dummy,
                if is_enough {
                    Arc::new(ComparisonRender::Skipped)
                } else {
                    self.repeat_render(first.mode, apis).await?
                },
            )
        };

        let mut found = Classified::default();
        if matches!(*dummy, ComparisonRender::Failed) {
            let why = "the chart does not render with dummy secrets, so egs cannot tell which fields are secret";
            found.notes.push(format!("no value is shown: {why}"));
        }
        let texts = Arc::new(secret_texts(&spec.secrets()));
        let differences = repeat.against(first).into_iter().zip(dummy.against(first));
        for (Desired { object, .. }, ((name, varying), (_, secret))) in first.all().zip(differences) {
            if let Some(other) = name.filter(|name| *name != object.name) {
                let parts = object.name.split_inclusive('-').zip(other.split_inclusive('-'));
                let shared: String = parts.take_while(|(a, b)| a == b).map(|(part, _)| part).collect();
                found.names.insert(object.clone(), format!("{shared}*"));
            }
            let mut masks = Masks { secret, texts: texts.clone(), ..Masks::default() };
            *if spec.is_known() { &mut masks.generated } else { &mut masks.unknown } = varying;
            found.masks.push(masks);
        }
        if let ComparisonRender::Succeeded(repeat) = &*repeat {
            found.other_delete_hooks = Some(repeat.delete_hooks.clone());
        }
        Ok(found)
    }

    /// Whether the varying fields must be known on their own, whatever the render with dummy secrets finds.
    fn repeats_regardless(&self) -> bool {
        self.renderer.is_shown
            || !self.renderer.spec.is_known()
            || self.waits_for_the_clock()
            || self.features.has_timed_names
    }

    /// Whether the second render must start in a later second, since a timestamp may have no finer resolution.
    fn waits_for_the_clock(&self) -> bool {
        self.features.uses_absolute_time && (self.renderer.is_shown || self.features.has_varying_names())
    }

    /// Whether the render with dummy secrets has found all that a first install needs. Generated fields differ in that
    /// render too, and so are masked. Only a varying name, or a diff with a live object, must tell them from secrets.
    async fn is_covered_by(&self, dummy: &ComparisonRender, first: &Rendered) -> bool {
        let mut masked = Vec::new();
        for (Desired { object, .. }, (name, fields)) in first.all().zip(dummy.against(first)) {
            if name != Some(&object.name) {
                return false;
            }
            masked.extend((!fields.is_empty()).then(|| object.clone()));
        }
        let Some(api) = self.renderer.api else { return false };
        get_metadata(api, &masked).await.is_ok_and(|live_objects| live_objects.iter().all(Option::is_none))
    }

    /// Whether a second render could differ in a way that matters. A first install shows no fields, but the state must
    /// still record which are random.
    fn may_vary(&self, first: Mode) -> bool {
        let (features, &Renderer { spec, is_shown, .. }) = (self.features, self.renderer);
        let installs_random = first == Mode::DryRun && features.uses_random;
        features.has_varying_names() || installs_random || (is_shown && features.varies()) || !spec.is_known()
    }

    /// Returns the cheapest mode whose result can be compared with that of the mode `first`.
    async fn mode_after(&self, first: Mode) -> Result<Mode, Diagnostic> {
        match self.renderer.api {
            Some(api) => self.renderer.helm.cheapest_equivalent_mode(api, self.features, first).await,
            None => Ok(first),
        }
    }

    /// Renders again with different placeholders and a different clock, to find the fields that vary.
    async fn repeat_render(&self, first: Mode, apis: &[String]) -> Result<Arc<ComparisonRender>, Diagnostic> {
        let Renderer { helm, api, spec, patches, .. } = *self.renderer;
        if !self.may_vary(first) {
            return Ok(Arc::new(ComparisonRender::Skipped));
        }
        if self.waits_for_the_clock() {
            let now = SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
            tokio::time::sleep(Duration::from_secs(1) - Duration::from_nanos(now.subsec_nanos().into())).await;
        }
        let (values, mode) = (yaml_safe_json(&with_other_placeholders(&spec.values)), self.mode_after(first).await?);
        let rendering = RenderRequest {
            patches: &patches.map(|value| with_other_placeholders(value).into()),
            shifts_time_zone: self.features.uses_clock,
            lists_crds: false,
            ..self.renderer.rendering(&values, self.features, apis)
        };
        let render = async { Arc::new(helm.render_in_mode(api, &rendering, mode).await.ok().into()) };
        Ok(self.repeat_renders.keep((mode, apis.to_vec()), render).await)
    }

    /// Renders again with dummy secret values and with `lookup` finding no Secrets, to find the fields that depend on
    /// secrets. `first` is the mode of the render to compare with.
    async fn dummy_render(&self, first: Mode, apis: &[String]) -> Result<Arc<ComparisonRender>, Diagnostic> {
        let Renderer { helm, api, spec, patches, .. } = *self.renderer;
        let guarded = mark_secrets(&spec.values);
        let (real, other) = (with_placeholders(&guarded), with_placeholders(&with_dummy_secrets(&guarded)));
        let mode = match () {
            () if self.features.looks_up_secrets && first != Mode::ClientOnly => Mode::ClientOnly,
            () if real == other && !patches.value().has_secret() => return Ok(Arc::new(ComparisonRender::Skipped)),
            () => self.mode_after(first).await?,
        };
        let values = yaml_safe_json(&other);
        let rendering = RenderRequest {
            patches: &patches.map(with_dummy_secrets),
            // Where this render may stand in for the repeated one, it must reveal the timestamps too.
            shifts_time_zone: self.features.uses_clock && self.may_vary(Mode::DryRun) && !self.repeats_regardless(),
            lists_crds: false,
            ..self.renderer.rendering(&values, self.features, apis)
        };
        let render = async { Arc::new(helm.render_in_mode(api, &rendering, mode).await.ok().into()) };
        Ok(self.dummy_renders.keep((mode, apis.to_vec()), render).await)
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
