//! Writes a config for Avesha's EGS platform, from the YAML templates beside this file.

use egs_engine::Diagnostic;
use egs_engine::yaml::quote;

use super::interview::{Clusters, Prompter};

/// The default EGS version, which is the one that the built-in modules are tested with.
const VERSION: &str = "1.17.2";

/// Each chart's folder name in Avesha's repository, and the config keys that fetch the chart when no local folder is
/// given.
const CHARTS: [(&str, &str); 7] = [
    ("kubeslice-controller-egs", "version: ${{ vars.version }}"),
    ("kubeslice-ui-egs", "version: ${{ vars.version }}"),
    ("kubeslice-worker-egs", "version: ${{ vars.version }}"),
    ("gpu-operator", "version: v25.3.4"),
    ("kube-prometheus-stack", "version: 68.3.2"),
    // Bitnami has withdrawn the image of this chart version, so this takes the one in Avesha's copy of the chart.
    (
        "postgresql",
        "version: 16.7.27\n      image: {registry: harbor.saas1.smart-scaler.io/smartscaler, repository: postgresql, tag: 17.6.0}",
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
    let usual_platform = if clusters.has_only_gke_workers() { "gke" } else { "generic" };
    let platform =
        quote(&interview.answer("platform", "of the workers: generic, gke or aks", Some(usual_platform)).await?);
    let meaning = "the version of NVIDIA's driver to install, or `preinstalled` if the nodes have one";
    let driver = match &*interview.answer("driver", meaning, Some("preinstalled")).await? {
        "preinstalled" => {
            "{enabled: false} # the nodes bring their own; or {enabled: true, version: VERSION}".to_owned()
        }
        version if version.starts_with(|first: char| first.is_ascii_digit()) => {
            format!("{{enabled: true, version: {}}}", quote(version))
        }
        other => {
            return Err(Diagnostic::error(format!("`{other}` is not a driver's version"))
                .help("write one such as 580.82.07, or `preinstalled`"));
        }
    };
    let hub = if joins { include_str!("joined.yaml") } else { include_str!("hub.yaml") };
    let template = format!("{hub}{}", include_str!("workers.yaml"));
    // The `@NAME@` placeholders are filled in one pass, so an `@` in the user's text is never mistaken for one.
    let filled = template.split('@').enumerate().map(|(position, part)| match (position % 2, part, &folder) {
        (0, text, _) => text.to_owned(),
        (_, "project", _) => project.clone(),
        (_, "platform", _) => platform.clone(),
        (_, "driver", _) => driver.clone(),
        (_, chart, Some(folder)) => format!("chart: {}", quote(&format!("{}/{chart}", folder.trim_end_matches('/')))),
        (_, chart, None) => CHARTS.iter().filter(|(name, _)| *name == chart).map(|(_, keys)| *keys).collect(),
    });
    let resources = String::from_iter(filled);
    Ok(format!("{vars}# Another line with `role: worker` is another worker.\n{}\n{resources}", clusters.section(true)))
}
