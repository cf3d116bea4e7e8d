//! `helm template`, and its output sorted into CRDs, hooks and the release's own objects.

use egs_engine::yaml::{self, Duplicates};
use egs_engine::{Diagnostic, Source};
use serde_json::Value as Json;

use super::{Flags, Helm, Package, Release, WORK_TIMEOUT, run};
use crate::cluster::Api;
use crate::object::Desired;

/// Helm puts this before each file's output.
const SOURCE: &str = "\n---\n# Source: ";

pub(crate) struct Rendering<'a> {
    pub release: &'a Release,
    pub package: &'a Package,
    pub values: &'a str,
    pub flags: &'a Flags,
    pub is_upgrade: bool,
}

#[derive(Default)]
pub(crate) struct Rendered {
    /// From the `crds/` folders, which are no part of the release.
    pub crds: Vec<Desired>,
    pub objects: Vec<Desired>,
    /// Those that this install or upgrade runs.
    pub hooks: Vec<Desired>,
}

#[derive(Clone, Copy)]
enum Mode {
    /// Exact, but fails if the chart uses a kind that is still to come.
    Checked,
    /// Told the cluster's capabilities. Helm 3 can also `lookup` in this mode.
    Unchecked,
}

impl Helm {
    pub async fn render(&self, api: Option<&Api>, rendering: &Rendering<'_>) -> Result<Rendered, Diagnostic> {
        let _turn = self.renders.acquire().await;
        // Before a first install kinds are often missing, and there is little to look up.
        let output = if rendering.is_upgrade {
            match self.template(api, rendering, Mode::Checked).await {
                Err(_) => self.template(api, rendering, Mode::Unchecked).await,
                output => output,
            }
        } else {
            match self.template(api, rendering, Mode::Unchecked).await {
                Err(error) if api.is_some() && self.is_four => {
                    self.template(api, rendering, Mode::Checked).await.map_err(|_| error)
                }
                output => output,
            }
        }?;
        let (namespace, event) =
            (rendering.release.namespace.clone(), if rendering.is_upgrade { "upgrade" } else { "install" });
        let sorting = tokio::task::spawn_blocking(move || sort(&output, &namespace, event));
        sorting.await.map_err(|error| Diagnostic::error(format!("reading the render ended abnormally: {error}")))?
    }

    async fn template(&self, api: Option<&Api>, rendering: &Rendering<'_>, mode: Mode) -> Result<String, Diagnostic> {
        let mut command = self.on_release("template", rendering.release, api.map(|api| &api.access));
        command
            .arg(rendering.package.path())
            .args(["--values=-", "--include-crds", "--skip-tests"])
            .args(&rendering.flags.render);
        command
            .args(rendering.is_upgrade.then_some("--is-upgrade"))
            .args(rendering.flags.no_hooks.then_some("--no-hooks"));
        match (api, mode) {
            (None, _) => {}
            (Some(_), Mode::Checked) => {
                _ = command.arg("--dry-run=server").args((!self.is_four).then_some("--validate"))
            }
            (Some(api), Mode::Unchecked) => {
                let capabilities = api.capabilities().await?;
                command
                    .arg(format!("--kube-version={}", capabilities.version))
                    .args((!self.is_four).then_some("--dry-run=server"));
                command.args(capabilities.api_versions.iter().map(|version| format!("--api-versions={version}")));
            }
        }
        run(command, rendering.values, WORK_TIMEOUT).await
    }
}

fn sort(output: &str, namespace: &str, event: &str) -> Result<Rendered, Diagnostic> {
    let mut rendered = Rendered::default();
    for (path, text) in files(output) {
        for desired in documents(&text, namespace).map_err(|error| error.within(&path))? {
            match desired.body["metadata"]["annotations"]["helm.sh/hook"].as_str() {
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
    let each: Result<Vec<_>, _> = files(manifest).iter().map(|(_, text)| documents(text, namespace)).collect();
    Ok(each?.concat())
}

/// Path and text. Text before the first marker has no path.
fn files(output: &str) -> Vec<(String, String)> {
    let output = format!("\n{output}");
    let mut parts = output.split(SOURCE);
    let unmarked = parts.next().map(|text| ("", text));
    let marked = parts.map(|part| part.split_once('\n').unwrap_or((part, "")));
    unmarked.into_iter().chain(marked).map(|(path, text)| (path.to_owned(), format!("{text}\n"))).collect()
}

/// `CHART/crds/…`, or the same in a subchart.
fn is_in_crds(path: &str) -> bool {
    path.split('/').skip(1).step_by(2).find(|folder| *folder != "charts") == Some("crds")
}

fn documents(text: &str, namespace: &str) -> Result<Vec<Desired>, Diagnostic> {
    // Without its place, which would quote a rendered line.
    let nodes = yaml::documents(&Source::new("", text), Duplicates::LastWins)
        .map_err(|error| Diagnostic::error(error.message()))?;
    let unpacked = |body: Json| match body["items"].as_array() {
        Some(items) if body["kind"].as_str().is_some_and(|kind| kind.ends_with("List")) => items.clone(),
        _ => vec![body],
    };
    let bodies = nodes.iter().flat_map(|node| unpacked(node.to_value().reveal()));
    // What has no name of its own, such as a hook with `generateName`, cannot be followed. Helm judges it.
    Ok(bodies.filter_map(|body| Desired::new(body, namespace).ok()).collect())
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
        let Rendered { crds, objects, hooks } = sort(&output.concat(), "n", "install").unwrap();
        let names =
            [crds, objects, hooks].map(|all| all.into_iter().map(|desired| desired.object.name).collect::<Vec<_>>());
        assert_eq!(names, [["crd"], ["templated"], ["hook"]]);
    }
}
