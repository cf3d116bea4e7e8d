//! Writes a config for Avesha's EGS platform, from the YAML templates beside this file.

use egs_engine::Diagnostic;
use egs_engine::yaml::quote;

use super::interview::{Clusters, Prompter};

/// The default EGS version, which is the one that the built-in modules are tested with.
const VERSION: &str = "1.17.2";

/// Each chart's folder name in Avesha's repository, and the config keys that fetch the chart when no local folder is
/// given.
const CHARTS: [(&str, &str); 6] = [
    ("kubeslice-controller-egs", "version: ${{ vars.version }}"),
    ("kubeslice-ui-egs", "version: ${{ vars.version }}"),
    ("kubeslice-worker-egs", "version: ${{ vars.version }}"),
    ("gpu-operator", "chart: gpu-operator\n    repo: https://helm.ngc.nvidia.com/nvidia\n    version: v25.3.4"),
    (
        "kube-prometheus-stack",
        "chart: kube-prometheus-stack\n    repo: https://prometheus-community.github.io/helm-charts\n    version: 68.3.2",
    ),
    ("gateway-helm", "chart: oci://docker.io/envoyproxy/gateway-helm\n    version: v1.6.2"),
];

/// Returns the config's text below its name. `joins` means that the workers join a controller that this stack does not
/// own.
pub async fn body(interview: &mut Prompter<'_>, clusters: &Clusters, joins: bool) -> Result<String, Diagnostic> {
    let folder = interview.given("charts");
    let vars = match &folder {
        Some(_) => String::new(),
        None => {
            format!("vars:\n  version: {}\n\n", quote(&interview.answer("version", "of EGS", Some(VERSION)).await?))
        }
    };
    let project = quote(&interview.answer("project", "its name in EGS", Some("avesha")).await?);
    let hub = if joins { include_str!("joined.yaml") } else { include_str!("hub.yaml") };
    let template = format!("{hub}{}", include_str!("workers.yaml"));
    // The `@NAME@` placeholders are filled in one pass, so an `@` in the user's text is never mistaken for one.
    let filled = template.split('@').enumerate().map(|(position, part)| match (position % 2, part, &folder) {
        (0, text, _) => text.to_owned(),
        (_, "project", _) => project.clone(),
        (_, chart, Some(folder)) => format!("chart: {}", quote(&format!("{}/{chart}", folder.trim_end_matches('/')))),
        (_, chart, None) => CHARTS.iter().filter(|(name, _)| *name == chart).map(|(_, keys)| *keys).collect(),
    });
    let resources = String::from_iter(filled);
    Ok(format!("{vars}# Another line with `role: worker` is another worker.\n{}\n{resources}", clusters.section(true)))
}
