//! Implements `egs outdated`, which compares each chart's version with the newest ones.

use egs_engine::{Diagnostic, Provider, StaticResource};
use egs_state::State;
use futures::{StreamExt, stream};
use serde::Serialize;

pub use crate::resource::ChartVersions;
use crate::resource::{self, RunContext};

const CHARTS_AT_ONCE: usize = 4;

#[derive(Serialize)]
pub struct Row {
    pub address: String,
    /// The version that the state records.
    pub installed: Option<String>,
    #[serde(flatten)]
    pub versions: ChartVersions,
}

/// Returns the version of the chart that a state record says is installed.
pub fn installed_version(record: &egs_state::Resource) -> Option<String> {
    resource::chart_version(record)
}

/// Returns a row for each chart and dependency, and an error for each resource whose repository did not answer.
pub(crate) async fn rows(
    run: &RunContext,
    provider: &dyn Provider,
    resources: Vec<StaticResource<'_>>,
    state: Option<&State>,
) -> (Vec<Row>, Vec<Diagnostic>) {
    let charts = resources.into_iter().filter(|resource| resource.config.type_name == "chart");
    let found = stream::iter(charts).map(async |mut resource| {
        resource.read_secrets(&["chart", "repo", "username", "password", "helm_flags"], provider).await?;
        let all = resource::chart_versions(run, &resource.config).await.map_err(|failure| resource.explain(failure))?;
        let address = resource.address().to_string();
        let installed = state.and_then(|state| state.resources.get(&address)).and_then(installed_version);
        let row = |versions: ChartVersions| Row {
            address: address.clone(),
            installed: installed.clone().filter(|_| !versions.dependency),
            versions,
        };
        Ok(Vec::from_iter(all.into_iter().map(row)))
    });
    let (mut rows, mut errors) = (Vec::new(), Vec::new());
    for result in found.buffered(CHARTS_AT_ONCE).collect::<Vec<_>>().await {
        result.map_or_else(|error| errors.push(error), |own| rows.extend(own));
    }
    (rows, errors)
}
