//! Renders a chart with Helm. An exact render uses a dry run of `helm install` or `helm upgrade`, and a preview uses
//! `helm template`.
//!
//! Helm reaches the cluster only through a [`Relay`], a read-only local proxy.

use std::collections::BTreeSet;
use std::sync::Arc;

use egs_engine::Diagnostic;
use egs_state::Object;
use futures::future::BoxFuture;

use super::kube_version::{self, is_incompatible};
use super::{
    Flags, Helm, Hook, Package, Relay, Release, Revision, TIMEOUT, TemplateFeatures, Verb, is_hook, manifest, stdout,
    zone,
};
use crate::cluster::Api;
use crate::object::{Desired, PatchOutcome, Patches, is_built_in};
use crate::os::process::RunOptions;

/// The inputs of one render.
#[derive(Clone, Copy)]
pub(crate) struct RenderRequest<'a> {
    pub release: &'a Release,
    pub package: &'a Package,
    pub values: &'a str,
    pub patches: &'a Patches,
    pub flags: &'a Flags,
    pub is_upgrade: bool,
    pub features: &'a TemplateFeatures,
    /// Extra APIs for `.Capabilities`, which the cluster does not serve yet but will once earlier steps have run.
    pub apis: &'a [String],
    /// Whether to run Helm in a different time zone, so that a rendered timestamp changes even if it has only minutes
    /// or days.
    pub shifts_time_zone: bool,
    /// Whether to include `crds/`. These CRDs can be most of the output, and never depend on the values.
    pub lists_crds: bool,
}

impl<'a> RenderRequest<'a> {
    pub fn new(
        release: &'a Release,
        package: &'a Package,
        values: &'a str,
        patches: &'a Patches,
        flags: &'a Flags,
    ) -> RenderRequest<'a> {
        let features = &package.features;
        RenderRequest {
            release,
            package,
            values,
            patches,
            flags,
            is_upgrade: false,
            features,
            apis: &[],
            shifts_time_zone: false,
            lists_crds: true,
        }
    }

    async fn run(&self, mut command: tokio::process::Command, relay: Option<&Relay>) -> Result<String, Diagnostic> {
        let zone = self.shifts_time_zone.then(zone::with_other_date).transpose();
        let zone = zone.map_err(|error| Diagnostic::error(format!("cannot write a temporary file: {error}")))?;
        command.envs(zone.iter().map(|file| ("TZ", file.path())));
        let options =
            RunOptions { stdin: self.values, temp_file: relay.map(Relay::temp_file), ..RunOptions::within(TIMEOUT) };
        stdout(super::run(command, options).await?)
    }
}

/// The objects and hooks that a render produced.
#[derive(Default)]
pub(crate) struct Rendered {
    /// The objects from `crds/` folders, which are not part of the release.
    pub crds: Vec<Desired>,
    pub objects: Vec<Desired>,
    /// The hooks that this install or upgrade runs.
    pub hooks: Vec<Desired>,
    /// The hooks that an uninstall would run.
    pub delete_hooks: Vec<Desired>,
    /// The hooks that a rollback to this revision would run.
    pub rollback_hooks: Vec<Desired>,
    /// In an upgrade, the hooks that only an install runs.
    pub install_hooks: Vec<Desired>,
    /// All hooks that are not in `hooks`, except tests.
    pub other_hooks: Vec<Desired>,
    /// The objects that the chart renders more than once, with different content.
    pub repeated: Vec<Object>,
    /// How the patches went. A render in which one failed must never be applied.
    pub patch_outcome: PatchOutcome,
    pub mode: Mode,
    /// The release record, which only a dry run produces. A render without one must never be applied.
    pub revision: Option<Revision>,
    /// The error of the dry run, if it failed and this preview was made instead.
    pub dry_run_error: Option<Diagnostic>,
}

impl Rendered {
    fn of(all: Vec<Desired>, verb: Verb, runs_hooks: bool) -> Rendered {
        let (hooks, mut objects): (Vec<_>, Vec<_>) = all.into_iter().partition(|desired| is_hook(&desired.body));
        let repeated = manifest::drop_duplicates(&mut objects).into_iter().map(|desired| desired.object).collect();
        let select = |wanted: &dyn Fn(Hook) -> bool| {
            Vec::from_iter(hooks.iter().filter(|hook| runs_hooks && wanted(Hook::of(hook))).cloned())
        };
        Rendered {
            hooks: select(&|hook| hook.is_for(verb)),
            delete_hooks: select(&|hook| hook.is_for(Verb::Delete)),
            rollback_hooks: select(&|hook| hook.is_for(Verb::Rollback)),
            install_hooks: select(&|hook| hook.is_for(Verb::Install) && !hook.is_for(verb)),
            other_hooks: select(&|hook| !hook.is_for(verb) && hook.events.iter().any(|event| event.verb().is_some())),
            objects,
            repeated,
            ..Rendered::default()
        }
    }

    /// Returns the objects, followed by the hooks.
    pub fn all(&self) -> impl Iterator<Item = &Desired> {
        self.objects.iter().chain(&self.hooks)
    }
}

/// How much access to the cluster Helm has while it renders.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Mode {
    /// `helm template` without a connection. Helm is given the cluster's APIs in addition to its built-in ones, and
    /// `lookup` finds nothing.
    #[default]
    ClientOnly,
    /// Like `ClientOnly`, but `lookup` reads the cluster. Only Helm 3 supports this.
    WithLookups,
    /// `helm template` with discovery and `lookup` against the cluster. The revision is always 1, and a kind that is
    /// not served yet is an error.
    ServerSide,
    /// A dry run of the install or upgrade. It omits `crds/`, and fails wherever Helm would refuse to start the real
    /// operation.
    DryRun,
}

impl Helm {
    /// Renders a preview, in the most accurate mode that the cluster allows and the chart needs.
    pub async fn preview(&self, api: &Arc<Api>, request: &RenderRequest<'_>) -> Result<Rendered, Diagnostic> {
        let render = |mode| self.render_in_mode(Some(api), request, mode);
        // `--kube-version` drops a vendor's suffix, which can be the very reason why the chart refuses the cluster.
        if request.package.kube_version.is_some()
            && api.version().await?.contains('-')
            && let Err(error) = render(Mode::ServerSide).await
            && is_incompatible(&error)
        {
            return Err(error);
        }
        if !request.apis.is_empty() {
            return render(Mode::WithLookups).await;
        }
        // The plan of an upgrade shows field diffs, so use the server wherever that could change a field.
        if request.is_upgrade && self.needs_server_side(api, request.features).await? {
            let Ok(server_side) = render(Mode::ServerSide).await else { return render(Mode::WithLookups).await };
            return Ok(server_side);
        }
        // A server-side render is slow, and kinds are often missing before a first install, so it is used only where it
        // matters.
        let client_side = match render(Mode::WithLookups).await {
            Ok(client_side) => client_side,
            Err(error) => return render(Mode::ServerSide).await.map_err(|_| error),
        };
        let features = request.features;
        let mut may_be_wrong =
            loses_version_suffix(api, features).await? || (client_side.mode == Mode::ClientOnly && features.looks_up);
        let kinds: BTreeSet<_> =
            client_side.objects.iter().map(|it| (it.object.api_version.clone(), it.object.kind.clone())).collect();
        for (api_version, kind) in &kinds {
            match (api.kind(api_version, kind).await?, is_built_in(api_version)) {
                (Some(_), _) => {}
                (None, true) => may_be_wrong = true,
                (None, false) => return Ok(client_side),
            }
        }
        Ok(if may_be_wrong { render(Mode::ServerSide).await.unwrap_or(client_side) } else { client_side })
    }

    async fn needs_server_side(&self, api: &Api, features: &TemplateFeatures) -> Result<bool, Diagnostic> {
        Ok(features.uses_other_capabilities
            || (features.looks_up && self.is_four)
            || loses_version_suffix(api, features).await?)
    }

    /// Returns the cheapest mode in which the chart renders the same as it did in the mode `first`.
    pub async fn cheapest_equivalent_mode(
        &self,
        api: &Api,
        features: &TemplateFeatures,
        first: Mode,
    ) -> Result<Mode, Diagnostic> {
        let is_cheaper = first == Mode::DryRun && !features.uses_revision;
        Ok(if is_cheaper && !self.needs_server_side(api, features).await? { Mode::WithLookups } else { first })
    }

    /// Renders in the given mode. If `api` is `None`, Helm gets no information from a cluster.
    pub fn render_in_mode<'a>(
        &'a self,
        api: Option<&'a Arc<Api>>,
        request: &'a RenderRequest<'a>,
        mode: Mode,
    ) -> BoxFuture<'a, Result<Rendered, Diagnostic>> {
        Box::pin(async move {
            let mode = if mode == Mode::WithLookups && self.is_four { Mode::ClientOnly } else { mode };
            let _guard = self.renders.acquire().await;
            let output = match api.filter(|_| mode == Mode::DryRun) {
                Some(api) => self.dry_run(api, request).await?,
                None if api.is_none() => self.template_offline(request).await?,
                None => self.template(api, request, mode, None).await?,
            };
            let verb = if request.is_upgrade { Verb::Upgrade } else { Verb::Install };
            let (release, markers) = (request.release.clone(), request.package.crds_with_markers.clone());
            let (runs_hooks, patches) = (!request.flags.no_hooks, request.patches.clone());
            let read = move || {
                let (namespace, mut patch_outcome) = (&release.namespace, PatchOutcome::default());
                if mode != Mode::DryRun {
                    let (all, crds) = manifest::objects(&output, &markers, namespace)?;
                    let all = manifest::patched(all, &patches, namespace, &mut patch_outcome)?;
                    let crds = manifest::patched(crds, &patches, namespace, &mut patch_outcome)?;
                    return Ok(Rendered { crds, mode, patch_outcome, ..Rendered::of(all, verb, runs_hooks) });
                }
                let mut json =
                    serde_json::from_str(&output).map_err(|_| Diagnostic::error("Helm's dry run gave no JSON"))?;
                manifest::patch_record(&mut json, &patches, namespace, &mut patch_outcome)?;
                let revision = Revision::of(&release, json)?;
                let record = &revision.record;
                let all = [&record.duplicates[..], &record.objects, &record.hooks].concat();
                Ok(Rendered { revision: Some(revision), mode, patch_outcome, ..Rendered::of(all, verb, runs_hooks) })
            };
            let reading = tokio::task::spawn_blocking(read).await;
            reading.map_err(|error| Diagnostic::error(format!("reading the render ended abnormally: {error}")))?
        })
    }

    /// Without a cluster, Helm assumes the Kubernetes version that it was built with. If the chart excludes that one, a
    /// version that the chart allows is used.
    async fn template_offline(&self, request: &RenderRequest<'_>) -> Result<String, Diagnostic> {
        let mut output = self.template(None, request, Mode::ClientOnly, None).await;
        for version in kube_version::candidates(request.package.kube_version.as_deref().unwrap_or_default()) {
            if output.as_ref().is_err_and(is_incompatible) {
                output = self.template(None, request, Mode::ClientOnly, Some(&version)).await;
            }
        }
        output
    }

    async fn template(
        &self,
        api: Option<&Arc<Api>>,
        request: &RenderRequest<'_>,
        mode: Mode,
        offline_version: Option<&str>,
    ) -> Result<String, Diagnostic> {
        let relay = match api.filter(|_| mode != Mode::ClientOnly) {
            Some(api) => Some(Relay::open(&self.identity, api).await?),
            None => None,
        };
        let mut command = self.on_release("template", request.release, relay.as_ref());
        command
            .arg(request.package.path())
            .args(["--values=-", "--skip-tests"])
            .args(request.lists_crds.then_some("--include-crds"))
            .args(request.flags.render.iter().chain(&request.flags.client))
            .args(offline_version.map(|version| format!("--kube-version={version}")))
            .args(request.is_upgrade.then_some("--is-upgrade"));
        match (api, mode) {
            (None, _) => _ = command.args(request.apis.iter().map(|version| format!("--api-versions={version}"))),
            (Some(_), Mode::ServerSide | Mode::DryRun) => {
                _ = command
                    .args(["--dry-run=server", "--disable-openapi-validation"])
                    .args((!self.is_four).then_some("--validate"))
            }
            (Some(api), Mode::WithLookups | Mode::ClientOnly) => {
                let capabilities = api.capabilities().await?;
                let apis = capabilities.api_versions.iter().chain(request.apis);
                command
                    .arg(format!("--kube-version={}", capabilities.version))
                    .args((mode == Mode::WithLookups).then_some("--dry-run=server"));
                command.args(apis.map(|version| format!("--api-versions={version}")));
            }
        }
        request.run(command, relay.as_ref()).await
    }

    /// Returns the release record as JSON. Validation is off, because egs validates the objects later with server-side
    /// dry runs.
    async fn dry_run(&self, api: &Arc<Api>, request: &RenderRequest<'_>) -> Result<String, Diagnostic> {
        let relay = Relay::open(&self.identity, api).await?;
        let verb = if request.is_upgrade { "upgrade" } else { "install" };
        let mut command = self.on_release(verb, request.release, Some(&relay));
        command
            .arg(request.package.path())
            .args(["--values=-", "--dry-run=server", "--output=json", "--disable-openapi-validation", "--skip-crds"])
            // Without this flag, Helm would reuse the last revision's values if the new values are empty.
            .args(request.is_upgrade.then_some("--reset-values"))
            // egs makes its own checks of which existing objects the release may take over.
            .args(self.can_take_ownership.then_some("--take-ownership"))
            .args(request.flags.render.iter().chain(&request.flags.client));
        request.run(command, Some(&relay)).await
    }
}

/// Whether the chart would see a wrong version through `--kube-version`, which drops a vendor suffix as in
/// `v1.30.4-eks-a737599`.
async fn loses_version_suffix(api: &Api, features: &TemplateFeatures) -> Result<bool, Diagnostic> {
    Ok(features.uses_kube_version && api.version().await?.contains(['-', '+']))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn output_is_sorted_by_source_and_hook() {
        let file = |path: &str, name: &str, more: &str| {
            format!("---\n# Source: {path}\napiVersion: v1\nkind: A\nmetadata: {{name: {name}{more}}}\n")
        };
        let output = [
            file("c/charts/crds/crds/a.yaml", "crd", ""),
            file("c/charts/crds/templates/crds/a.yaml", "templated", "") + "data: |\n  ---\n  x: 1\n",
            file("c/templates/a.yaml", "hook", ", annotations: {helm.sh/hook: 'pre-delete, post-install'}"),
            file("c/templates/a.yaml", "other", ", annotations: {helm.sh/hook: pre-upgrade}"),
        ];
        let (all, crds) = manifest::objects(&output.concat(), &[], "n").unwrap();
        let Rendered { objects, hooks, .. } = Rendered::of(all, Verb::Install, true);
        let names =
            [crds, objects, hooks].map(|all| all.into_iter().map(|desired| desired.object.name).collect::<Vec<_>>());
        assert_eq!(names, [["crd"], ["templated"], ["hook"]]);
    }
}
