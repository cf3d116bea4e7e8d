//! Finds the newest versions of a chart, for `egs outdated`. Nothing is pinned or cached.

use egs_engine::provider::{Failure, ResourceConfig};
use egs_engine::{Diagnostic, mask_urls};
use nodejs_semver::Version;
use serde::Serialize;

use super::spec::{ChartSpec, Origin};
use super::{SPEC, dependencies};
use crate::helm::{Package, Remote};
use crate::os::{git, tree};
use crate::resource::RunContext;
use crate::resource::fetch::Fetch;
use crate::resource::git::GitSource;
use crate::resource::input::known_part;

/// The versions of one chart.
#[derive(Serialize)]
pub struct ChartVersions {
    pub chart: String,
    /// Whether the chart is a dependency of the resource's own.
    pub dependency: bool,
    /// The version that a plan uses now, if `egs.lock` pins one.
    pub locked: Option<String>,
    /// The version that `egs lock --upgrade` would take.
    pub newest_in_range: Option<String>,
    pub newest: Option<String>,
}

/// Returns the versions of the resource's chart, followed by those of its dependencies.
pub(crate) async fn chart_versions(run: &RunContext, config: &ResourceConfig) -> Result<Vec<ChartVersions>, Failure> {
    if config.type_name != SPEC.name {
        return Ok(Vec::new());
    }
    let is_named =
        ["chart", "repo", "version", "username", "password"].iter().all(|it| config.inputs.get(it).is_known());
    let unknown =
        || Diagnostic::error("its chart depends on a value from the clusters").help("leave it out with --exclude");
    let spec = is_named.then(|| ChartSpec::of(&known_part(config))).transpose()?.flatten().ok_or_else(unknown)?;
    let at_chart = |error| Failure::from(error).field(["chart"]);
    if let Origin::Remote(remote) = &spec.origin {
        return Ok(vec![of_remote(run, remote, false).await.map_err(at_chart)?]);
    }
    let path = spec.origin.path(run).await?;
    let Package { name: chart, version, .. } = Package::open(path.clone(), None).await.map_err(at_chart)?;
    let (newest_in_range, newest) = match &spec.origin {
        Origin::Git(source) => in_git(run, source).await.map_err(at_chart)?,
        _ => (None, None),
    };
    let mut all = vec![ChartVersions { chart, dependency: false, locked: Some(version), newest_in_range, newest }];
    for remote in dependencies::remotes(&path).await.map_err(at_chart)? {
        all.push(of_remote(run, &remote, true).await.map_err(at_chart)?);
    }
    Ok(all)
}

async fn of_remote(run: &RunContext, remote: &Remote, dependency: bool) -> Result<ChartVersions, Diagnostic> {
    let newest_in_range = remote.fetch(run, None).await?.version;
    let newest = match remote.newest() {
        Some(newest) if newest.subject() == remote.subject() => newest_in_range.clone(),
        Some(newest) => newest.fetch(run, None).await?.version,
        None => None,
    };
    let name = if remote.is_secret && remote.repo.is_none() { "(secret)" } else { &remote.chart };
    let locked = run.lock.pin(&remote.subject()).and_then(|pin| pin.resolved);
    Ok(ChartVersions { chart: mask_urls(name), dependency, locked, newest_in_range, newest })
}

/// Returns the chart's version at the head of its ref, and at the highest tag that is named like a version.
async fn in_git(run: &RunContext, source: &GitSource) -> Result<(Option<String>, Option<String>), Diagnostic> {
    let version_at = async |reference| {
        let bytes = GitSource { reference, ..source.clone() }.fetch(run, None).await?.bytes;
        let failed = |error| Diagnostic::error(format!("cannot use a temporary folder: {error}"));
        let scratch = tempfile::tempdir().map_err(failed)?;
        let folder = scratch.path().join("files");
        tree::unpack(&bytes, &folder).map_err(failed)?;
        // The chart may be elsewhere at another commit.
        Ok::<_, Diagnostic>(Package::open(folder.join(&source.path), None).await.ok().map(|chart| chart.version))
    };
    // A repository of several charts tags each one's releases with its name, as in `web-1.2.0`.
    let own = source.reference.as_deref().unwrap_or_default();
    let starts = own.match_indices(|it: char| it.is_ascii_digit()).map(|(at, _)| own.split_at(at));
    let prefix = starts.into_iter().find(|(_, rest)| Version::parse(rest).is_ok()).map_or("", |(prefix, _)| prefix);
    let refs = git::refs(&source.url).await?;
    let tags = refs.keys().filter_map(|name| name.strip_prefix("refs/tags/"));
    let versions = tags.filter_map(|tag| Some((Version::parse(tag.strip_prefix(prefix)?).ok()?, tag)));
    let in_range = version_at(source.reference.clone()).await?;
    match versions.filter(|(version, _)| !version.is_prerelease()).max() {
        Some((_, tag)) if tag != own => Ok((in_range, version_at(Some(tag.to_owned())).await?)),
        _ => Ok((in_range.clone(), in_range)),
    }
}
