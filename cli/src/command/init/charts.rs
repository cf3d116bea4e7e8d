//! Writes a config for the user's own charts: those under the config's folder, or else one from a repository.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use egs_engine::yaml::{self, Duplicates, quote};
use egs_engine::{Diagnostic, Source, matching_paths};
use egs_providers::convert::label;

use super::interview::{Clusters, Prompter};

const HINTS: &str = "    # values_files: [values/common.yaml]\n    # values: {replicaCount: 2}\n";

pub async fn body(interview: &mut Prompter<'_>, clusters: &Clusters, dir: &Path) -> Result<String, Diagnostic> {
    let mut charts = local_charts(dir);
    if charts.is_empty() || interview.given("chart").is_some() {
        let chart = interview.answer("chart", "its name in a repository, or an oci:// URL", None).await?;
        let mut keys = format!("    chart: {}\n", quote(&chart));
        if !chart.contains("://") && !chart.starts_with(['.', '/']) {
            keys += &format!("    repo: {}\n", quote(&interview.answer("repo", "the repository's URL", None).await?));
        }
        keys.extend(interview.given("version").map(|version| format!("    version: {}\n", quote(&version))));
        charts = vec![(label(chart.rsplit('/').next().unwrap_or_default()), keys)];
    }
    let namespace = interview.given("namespace");
    let resource = |(key, keys): &(String, String)| {
        format!(
            "  {}:\n    type: chart\n    namespace: {}\n{keys}{HINTS}",
            quote(key),
            quote(namespace.as_ref().unwrap_or(key))
        )
    };
    Ok(format!("{}\nresources:\n{}", clusters.section(false), Vec::from_iter(charts.iter().map(resource)).join("\n")))
}

/// Returns the key and the `chart` line of each chart that can be installed on its own.
fn local_charts(dir: &Path) -> Vec<(String, String)> {
    let (files, mut taken) = (matching_paths(dir, "**/Chart.yaml").unwrap_or_default(), HashSet::new());
    let chart = |file: &PathBuf| {
        let folder = file.parent()?;
        let description = yaml::single(&Source::read(file).ok()?, Duplicates::LastWins).ok()?.to_value();
        let is_subchart = folder.ancestors().skip(1).any(|outer| files.contains(&outer.join("Chart.yaml")));
        let path = folder
            .strip_prefix(dir)
            .ok()?
            .to_str()
            .filter(|_| !is_subchart && description.get("type").as_str() != Some("library"))?;
        let key =
            [description.get("name").as_str()?, path].map(label).into_iter().find(|key| taken.insert(key.clone()))?;
        Some((key, format!("    chart: {}\n", quote(&format!("./{path}")))))
    };
    files.iter().filter_map(chart).collect()
}
