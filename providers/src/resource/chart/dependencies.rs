//! Supplies the dependencies that a chart's `charts/` folder lacks. They are pinned like any remote chart, and are
//! added to a temporary copy, so the chart's own folder is never written to.

use std::path::Path;

use egs_engine::Diagnostic;
use futures::future::BoxFuture;

use crate::helm::{Dependency, Package, Remote};
use crate::resource::RunContext;
use crate::resource::fetch::pinned_content;

const MAX_DEPTH: usize = 16;

enum Source {
    Folder(Box<Package>),
    Remote(Box<Remote>),
}

/// Opens the chart at `path`, with all its dependencies.
pub(super) async fn open(run: &RunContext, path: &Path) -> Result<Package, Diagnostic> {
    complete(run, Package::open(path.to_owned(), None).await?, 0).await
}

fn complete(run: &RunContext, chart: Package, depth: usize) -> BoxFuture<'_, Result<Package, Diagnostic>> {
    Box::pin(async move {
        let mut subcharts = Vec::new();
        for dependency in &chart.missing_dependencies {
            let subchart = async {
                match source(&chart, dependency, depth).await? {
                    Source::Folder(subchart) => complete(run, *subchart, depth + 1).await,
                    Source::Remote(remote) => Package::open(pinned_content(run, &*remote).await?.path, None).await,
                }
            };
            subcharts.push(subchart.await.map_err(|error| within(error, dependency, depth))?);
        }
        if subcharts.is_empty() { Ok(chart) } else { chart.with_subcharts(&subcharts).await }
    })
}

/// Returns the remote dependencies of the chart at `path`, and those of its dependencies on this machine.
pub(super) async fn remotes(path: &Path) -> Result<Vec<Remote>, Diagnostic> {
    let (mut charts, mut remotes) = (vec![(Package::open(path.to_owned(), None).await?, 0)], Vec::new());
    while let Some((chart, depth)) = charts.pop() {
        for dependency in &chart.missing_dependencies {
            match source(&chart, dependency, depth).await.map_err(|error| within(error, dependency, 0))? {
                Source::Folder(subchart) => charts.push((*subchart, depth + 1)),
                Source::Remote(remote) => remotes.push(*remote),
            }
        }
    }
    Ok(remotes)
}

/// Names the dependency in an error. Only the outermost one is named, since a cycle would give a long list.
fn within(error: Diagnostic, dependency: &Dependency, depth: usize) -> Diagnostic {
    if depth == 0 { error.within(format!("its dependency {}", dependency.name)) } else { error }
}

async fn source(chart: &Package, dependency: &Dependency, depth: usize) -> Result<Source, Diagnostic> {
    let Dependency { name, version, repository } = dependency.clone();
    let remote = |chart, repo| Ok(Source::Remote(Remote { chart, repo, version, ..Remote::default() }.into()));
    match repository.split_once("://") {
        _ if depth >= MAX_DEPTH => {
            Err(Diagnostic::error("the charts depend on each other in a cycle").help("remove one"))
        }
        Some(("file", folder)) => Ok(Source::Folder(Package::open(chart.path().join(folder), None).await?.into())),
        Some(("oci", _)) => remote(format!("{}/{name}", repository.trim_end_matches('/')), None),
        Some((_, rest)) if !rest.split('/').next().is_some_and(|host| host.contains('@')) => {
            remote(name, Some(repository))
        }
        _ => Err(Diagnostic::error("it is not under charts/, and its `repository` is not a URL without a login")
            .help("write such a URL in Chart.yaml, or run `helm dependency build`")),
    }
}
