//! `helm template`, and its output sorted into CRDs, hooks and the release's own objects.

use std::collections::BTreeSet;
use std::sync::Arc;

use egs_engine::yaml::{self, Duplicates};
use egs_engine::{Diagnostic, Source};
use futures::future::BoxFuture;
use serde_json::Value as Json;

use super::{Flags, Habits, Helm, Package, Relay, Release, Rules, WORK_TIMEOUT, stdout, zone};
use crate::cluster::Api;
use crate::object::{Desired, is_built_in};
use crate::process::{self, Terms};

/// Helm puts this before each file's output.
pub(super) const SOURCE: &str = "\n---\n# Source: ";

#[derive(Clone, Copy)]
pub(crate) struct Rendering<'a> {
    pub release: &'a Release,
    pub package: &'a Package,
    pub values: &'a str,
    pub flags: &'a Flags,
    pub is_upgrade: bool,
    pub habits: &'a Habits,
    /// For `.Capabilities`: what the cluster will serve by then, and does not yet.
    pub apis: &'a [String],
    /// Into another time zone, so that a timestamp differs even if it counts only minutes or days.
    pub shifts_the_clock: bool,
    /// Those of `crds/` can be most of the output, and are the same whatever the secrets.
    pub lists_crds: bool,
}

impl<'a> Rendering<'a> {
    pub fn new(release: &'a Release, package: &'a Package, values: &'a str, flags: &'a Flags) -> Rendering<'a> {
        let habits = &package.habits;
        Rendering {
            release,
            package,
            values,
            flags,
            is_upgrade: false,
            habits,
            apis: &[],
            shifts_the_clock: false,
            lists_crds: true,
        }
    }

    async fn run(&self, mut command: tokio::process::Command, relay: Option<&Relay>) -> Result<String, Diagnostic> {
        let zone = self.shifts_the_clock.then(zone::far_away).transpose();
        let zone = zone.map_err(|error| Diagnostic::error(format!("cannot write a temporary file: {error}")))?;
        command.envs(zone.iter().map(|file| ("TZ", file.path())));
        let terms = Terms { stdin: self.values, litter: relay.map(Relay::litter), ..Terms::within(WORK_TIMEOUT) };
        stdout(process::run(command, terms).await?)
    }
}

#[derive(Default)]
pub(crate) struct Rendered {
    /// From the `crds/` folders, which are no part of the release.
    pub crds: Vec<Desired>,
    pub objects: Vec<Desired>,
    /// Those that this install or upgrade runs.
    pub hooks: Vec<Desired>,
    /// Those that an uninstall would run.
    pub delete_hooks: Vec<Desired>,
    pub mode: Mode,
}

impl Rendered {
    /// Its objects, and then its hooks.
    pub fn all(&self) -> impl Iterator<Item = &Desired> {
        self.objects.iter().chain(&self.hooks)
    }
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Mode {
    /// Told the cluster's APIs, on top of all that Helm was built with. Its lookups find nothing.
    #[default]
    Blind,
    /// The same with lookups, which only Helm 3 can do.
    Unchecked,
    /// Exact, but fails if the chart uses a kind that is still to come.
    Checked,
    /// As `Checked`, by a dry run of the upgrade: `helm template` takes every revision for the first. Gives no CRDs.
    Rehearsed,
}

impl Helm {
    /// As exactly as the cluster allows.
    pub async fn render(&self, api: &Arc<Api>, rendering: &Rendering<'_>) -> Result<Rendered, Diagnostic> {
        let once = |mode| self.again(Some(api), rendering, mode);
        if !rendering.apis.is_empty() {
            return once(Mode::Unchecked).await;
        }
        let habits = rendering.habits;
        // `--kube-version` loses a vendor's suffix, as in `v1.30.4-eks-a737599`.
        let misreads_the_version = habits.reads_the_version && api.capabilities().await?.version.contains(['-', '+']);
        // An upgrade shows fields, so it is checked wherever that could change one.
        if rendering.is_upgrade
            && (misreads_the_version
                || habits.asks_obliquely
                || habits.reads_its_revision
                || (habits.looks_up && self.is_four))
        {
            let Ok(checked) = once(Mode::Checked).await else { return once(Mode::Unchecked).await };
            let rehearsed = if habits.reads_its_revision { once(Mode::Rehearsed).await.ok() } else { None };
            return Ok(match rehearsed {
                Some(rehearsed) => Rendered { crds: checked.crds, ..rehearsed },
                None => checked,
            });
        }
        // The check is slow, and before a first install kinds are often missing, so it is made only where it matters.
        let rough = match once(Mode::Unchecked).await {
            Ok(rough) => rough,
            Err(error) => return once(Mode::Checked).await.map_err(|_| error),
        };
        let mut is_doubtful = misreads_the_version || (rough.mode == Mode::Blind && habits.looks_up);
        let kinds: BTreeSet<_> =
            rough.objects.iter().map(|it| (it.object.api_version.clone(), it.object.kind.clone())).collect();
        for (api_version, kind) in &kinds {
            match (api.kind(api_version, kind).await?, is_built_in(api_version)) {
                (Some(_), _) => {}
                (None, true) => is_doubtful = true,
                (None, false) => return Ok(rough),
            }
        }
        Ok(if is_doubtful { once(Mode::Checked).await.unwrap_or(rough) } else { rough })
    }

    /// In one mode. Without a cluster it is told nothing.
    pub fn again<'a>(
        &'a self,
        api: Option<&'a Arc<Api>>,
        rendering: &'a Rendering<'a>,
        mode: Mode,
    ) -> BoxFuture<'a, Result<Rendered, Diagnostic>> {
        Box::pin(async move {
            let mode = if mode == Mode::Unchecked && self.is_four { Mode::Blind } else { mode };
            let _turn = self.renders.acquire().await;
            let quick = rendering.package.for_previews().await;
            let package = quick.unwrap_or(rendering.package);
            let output = match self.output(api, &Rendering { package, ..*rendering }, mode).await {
                // Only the chart itself gives the true place of a template's error.
                Err(error) if quick.is_some() && error.message().contains("templates/") => {
                    self.output(api, rendering, mode).await?
                }
                output => output?,
            };
            let (namespace, event) =
                (rendering.release.namespace.clone(), if rendering.is_upgrade { "upgrade" } else { "install" });
            let crds = rendering.package.crds_with_markers.clone();
            let sorting = tokio::task::spawn_blocking(move || sort(&output, &crds, &namespace, event));
            let sorted = sorting
                .await
                .map_err(|error| Diagnostic::error(format!("reading the render ended abnormally: {error}")))??;
            Ok(Rendered { mode, ..sorted })
        })
    }

    async fn output(
        &self,
        api: Option<&Arc<Api>>,
        rendering: &Rendering<'_>,
        mode: Mode,
    ) -> Result<String, Diagnostic> {
        match api.filter(|_| mode == Mode::Rehearsed) {
            Some(api) => self.rehearse(api, rendering).await,
            None => self.template(api, rendering, mode).await,
        }
    }

    async fn template(
        &self,
        api: Option<&Arc<Api>>,
        rendering: &Rendering<'_>,
        mode: Mode,
    ) -> Result<String, Diagnostic> {
        let relay = match api.filter(|_| mode != Mode::Blind) {
            Some(api) => Some(self.relay(api, Rules::default()).await?),
            None => None,
        };
        let mut command = self.on_release("template", rendering.release, relay.as_ref());
        command
            .arg(rendering.package.path())
            .args(["--values=-", "--skip-tests"])
            .args(rendering.lists_crds.then_some("--include-crds"))
            .args(&rendering.flags.render);
        command
            .args(rendering.is_upgrade.then_some("--is-upgrade"))
            .args(rendering.flags.no_hooks.then_some("--no-hooks"));
        match (api, mode) {
            (None, _) => _ = command.args(rendering.apis.iter().map(|version| format!("--api-versions={version}"))),
            (Some(_), Mode::Checked | Mode::Rehearsed) => {
                _ = command.arg("--dry-run=server").args((!self.is_four).then_some("--validate"))
            }
            (Some(api), Mode::Unchecked | Mode::Blind) => {
                let capabilities = api.capabilities().await?;
                let apis = capabilities.api_versions.iter().chain(rendering.apis);
                command
                    .arg(format!("--kube-version={}", capabilities.version))
                    .args((mode == Mode::Unchecked).then_some("--dry-run=server"));
                command.args(apis.map(|version| format!("--api-versions={version}")));
            }
        }
        rendering.run(command, relay.as_ref()).await
    }

    /// In the form that `helm template` gives.
    async fn rehearse(&self, api: &Arc<Api>, rendering: &Rendering<'_>) -> Result<String, Diagnostic> {
        let relay = self.relay(api, Rules::default()).await?;
        let mut command = self.on_release("upgrade", rendering.release, Some(&relay));
        command.arg(rendering.package.path()).args([
            "--values=-",
            "--reset-values",
            "--dry-run=server",
            "--output=json",
        ]);
        command.args(&rendering.flags.render);
        let output = rendering.run(command, Some(&relay)).await?;
        let release: Json =
            serde_json::from_str(&output).map_err(|_| Diagnostic::error("Helm's dry run gave no JSON"))?;
        let hooks = release["hooks"].as_array().into_iter().flatten().filter(|_| !rendering.flags.no_hooks);
        let manifests = [&release].into_iter().chain(hooks).filter_map(|part| part["manifest"].as_str());
        Ok(manifests.collect::<Vec<_>>().join(&format!("{SOURCE}hook\n")))
    }
}

fn sort(output: &str, crds_with_markers: &[String], namespace: &str, event: &str) -> Result<Rendered, Diagnostic> {
    let mut rendered = Rendered::default();
    for (path, text) in files(output, crds_with_markers) {
        for desired in documents(&text, namespace).map_err(|error| error.within(&path))? {
            let desired = desired.map_err(|error| error.within(&path))?;
            let events = desired.body["metadata"]["annotations"]["helm.sh/hook"].as_str();
            if events.is_some_and(|events| events.contains("delete")) {
                rendered.delete_hooks.push(desired.clone());
            }
            match events {
                _ if is_in_crds(&path) => rendered.crds.push(desired),
                Some(events) if events.split(',').any(|name| name.trim().ends_with(event)) => {
                    rendered.hooks.push(desired)
                }
                Some(_) => {}
                None => rendered.objects.push(desired),
            }
        }
    }
    Ok(rendered)
}

/// The objects of a release's manifest.
pub(super) fn objects(manifest: &str, namespace: &str) -> Result<Vec<Desired>, Diagnostic> {
    let each: Result<Vec<_>, _> = files(manifest, &[]).iter().map(|(_, text)| documents(text, namespace)).collect();
    Ok(each?.into_iter().flatten().flatten().collect())
}

/// Gives each file's path and text. Text before the first marker has no path.
///
/// Helm prints the files under `crds/` unchanged, so a marker within one of `crds_with_markers` is only a comment.
fn files(output: &str, crds_with_markers: &[String]) -> Vec<(String, String)> {
    let output = format!("\n{}", output.strip_suffix('\n').unwrap_or(output));
    let (mut files, mut path, mut rest) = (Vec::new(), "", output.as_str());
    loop {
        let printed = crds_with_markers.iter().filter(|text| is_in_crds(path) && rest.starts_with(*text));
        let known = printed.map(String::len).max().unwrap_or(0);
        let end = rest[known..].find(SOURCE).map_or(rest.len(), |at| known + at);
        files.push((path.to_owned(), format!("{}\n", &rest[..end])));
        let Some(next) = rest[end..].strip_prefix(SOURCE) else { return files };
        (path, rest) = next.split_once('\n').unwrap_or((next, ""));
    }
}

/// `CHART/crds/…`, or the same in a subchart.
fn is_in_crds(path: &str) -> bool {
    path.split('/').skip(1).step_by(2).find(|folder| *folder != "charts") == Some("crds")
}

fn documents(text: &str, namespace: &str) -> Result<Vec<Result<Desired, Diagnostic>>, Diagnostic> {
    // Without its place, which would quote a rendered line.
    let nodes = yaml::documents(&Source::new("", text), Duplicates::LastWins)
        .map_err(|error| Diagnostic::error(error.message()))?;
    let unpacked = |body: Json| match body["items"].as_array() {
        Some(items) if body["kind"].as_str().is_some_and(|kind| kind.ends_with("List")) => items.clone(),
        _ => vec![body],
    };
    let bodies = nodes.iter().flat_map(|node| unpacked(node.to_json_with_typed_keys()));
    // What has no kind, such as a document of comments, is Helm's to judge.
    let objects = bodies.filter(|body| body["kind"].is_string() && body["apiVersion"].is_string());
    Ok(objects.filter(|body| !is_an_empty_list(body)).map(|body| named(body, namespace)).collect())
}

fn is_an_empty_list(body: &Json) -> bool {
    body["kind"].as_str().is_some_and(|kind| kind.ends_with("List")) && body["metadata"]["name"].is_null()
}

/// One with only a `generateName` goes by that and a star.
fn named(body: Json, namespace: &str) -> Result<Desired, Diagnostic> {
    let Some(prefix) = body["metadata"]["generateName"].as_str().filter(|_| body["metadata"]["name"].is_null()) else {
        return Desired::new(body, namespace);
    };
    let mut starred = body.clone();
    starred["metadata"]["name"] = format!("{prefix}*").into();
    Ok(Desired { body, ..Desired::new(starred, namespace)? })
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
        let Rendered { crds, objects, hooks, .. } = sort(&output.concat(), &[], "n", "install").unwrap();
        let names =
            [crds, objects, hooks].map(|all| all.into_iter().map(|desired| desired.object.name).collect::<Vec<_>>());
        assert_eq!(names, [["crd"], ["templated"], ["hook"]]);
    }

    #[test]
    fn a_comment_in_a_file_under_crds_starts_no_other_file() {
        let file = |path: &str, name: &str| {
            format!("---\n# Source: {path}\napiVersion: v1\nkind: A\nmetadata: {{name: {name}}}\n")
        };
        let (first, second) = (file("c/templates/a.yaml", "first"), file("c/templates/b.yaml", "second"));
        let saved = format!("{first}{second}");
        let output = format!("---\n# Source: c/crds/a.yaml\n{saved}\n{}", file("c/templates/a.yaml", "own"));
        let crd_files = [first, saved].map(|text| text.trim_end().to_owned());
        let Rendered { crds, objects, .. } = sort(&output, &crd_files, "n", "install").unwrap();
        let names = [crds, objects].map(|all| Vec::from_iter(all.into_iter().map(|desired| desired.object.name)));
        assert_eq!(names, [vec!["first", "second"], vec!["own"]]);
    }
}
