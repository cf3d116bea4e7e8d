//! Searches the chart repositories that the user has added to Helm. Only Helm's own copies of their indexes are read.

use std::collections::BTreeSet;

use serde_json::Value as Json;

use super::{Helm, TIMEOUT, run, stdout};
use crate::object::each;
use crate::os::process::RunOptions;

impl Helm {
    /// Returns the URLs of the repositories that have the chart whose `Chart.yaml` is `metadata`.
    pub async fn repositories_with(&self, metadata: &Json) -> BTreeSet<String> {
        // Helm fails if no repository is added, which is the same as finding nothing.
        let json = async |arguments: &[&str]| {
            let output = run(self.command(arguments.iter().copied()), RunOptions::within(TIMEOUT)).await;
            output.and_then(stdout).ok().and_then(|text| serde_json::from_str::<Json>(&text).ok()).unwrap_or_default()
        };
        let name = metadata["name"].as_str().unwrap_or_default();
        let (search, list) = (
            ["search", "repo", "--versions", "--devel", "--output=json", "--", name],
            ["repo", "list", "--output=json"],
        );
        let (charts, repositories) = tokio::join!(json(&search), json(&list));
        let has_it = |repository: &&Json| {
            let full_name = format!("{}/{name}", repository["name"].as_str().unwrap_or_default());
            each(&charts).any(|chart| {
                chart["name"] == full_name
                    && chart["version"] == metadata["version"]
                    && chart["app_version"] == metadata["appVersion"].as_str().unwrap_or_default()
            })
        };
        each(&repositories).filter(has_it).filter_map(|it| Some(it["url"].as_str()?.to_owned())).collect()
    }
}
