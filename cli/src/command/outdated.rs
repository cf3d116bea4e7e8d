//! `egs outdated`, which compares each chart's installed and pinned versions with the newest ones.

use egs_engine::Diagnostic;
use egs_providers::inspect::outdated::{ChartVersions, Row};
use serde::Serialize;

use crate::args::{Format, OutdatedArgs};
use crate::environments::{self, Environments};
use crate::exit::{Exit, Outcome};
use crate::layout::Layout;
use crate::render::{self, escape};
use crate::ui::Ui;

#[derive(Serialize)]
struct Entry<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    environment: Option<&'a str>,
    #[serde(flatten)]
    row: Row,
}

pub async fn run(layout: &Layout, args: &OutdatedArgs, ui: &Ui) -> Outcome {
    let environments = Environments::choose(layout, args.offline.all_envs)?;
    let stacks = environments.load(&args.offline.overrides, args.sandbox, ui).await?;
    let selected = environments::select(&stacks, &args.filters.with_targets(&args.addresses))?;
    let (spinner, mut entries, mut found) = (ui.spinner("Checking"), Vec::new(), Vec::new());
    for (stack, resources) in stacks.iter().zip(selected) {
        // The newest versions are of use even where the state is out of reach, as in a pull request.
        let state = stack.state().await;
        let unread = state
            .as_ref()
            .err()
            .map(|error| Diagnostic::warning(format!("the installed versions are unknown: {error}")));
        let (rows, errors) = stack.provider.outdated(resources, state.ok().flatten().as_ref()).await;
        entries.extend(rows.into_iter().map(|row| Entry { environment: environments.name_of(stack), row }));
        found.push(unread.into_iter().chain(errors).collect());
    }
    drop(spinner);
    ui.print(&match args.format {
        Format::Text => table(&entries),
        Format::Json => render::json(&entries)?,
    })?;
    let diagnostics = environments.merged(found);
    ui.report(&diagnostics);
    Ok(if diagnostics.iter().any(Diagnostic::is_error) { Exit::Failure } else { Exit::Success })
}

fn table(entries: &[Entry<'_>]) -> String {
    let line = |Entry { environment, row: Row { address, installed, versions } }: &Entry<'_>| {
        let ChartVersions { chart, dependency, locked, newest_in_range, newest } = versions;
        let address = environment.map_or(address.clone(), |name| format!("{name}/{address}"));
        let chart = format!("{chart}{}", if *dependency { " (dependency)" } else { "" });
        let [a, b, c, d] = [installed, locked, newest_in_range, newest].map(|it| it.as_deref().unwrap_or("-"));
        [&address, &chart, a, b, c, d].map(escape::line)
    };
    let heading = ["ADDRESS", "CHART", "INSTALLED", "LOCKED", "IN RANGE", "NEWEST"].map(String::from);
    render::columns(&Vec::from_iter([heading].into_iter().chain(entries.iter().map(line)))).join("\n") + "\n"
}
