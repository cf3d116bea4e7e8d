//! Finds EGS workers, registrations and projects whose names do not match each other. EGS is Avesha's GPU platform.

use std::collections::HashMap;

use egs_engine::{Diagnostic, suggestion};

use super::Stack;

pub(super) fn review(stack: &Stack<'_>) -> Vec<Diagnostic> {
    [workers(stack), projects(stack)].concat()
}

/// Finds workers that have no registration, have another name than their registration, or share one.
fn workers(stack: &Stack<'_>) -> Vec<Diagnostic> {
    let (mut first, mut found) = (HashMap::new(), Vec::new());
    for worker in stack.releases("worker") {
        let (Some(name), registration) = (worker.at("cluster.name").as_str(), stack.registration_of(worker)) else {
            continue;
        };
        match registration.map(|it| it.at("metadata.name").as_str()) {
            None => {
                let warning = Diagnostic::warning(format!("nothing in this config registers the worker `{name}`"));
                found.extend(worker.report(["registration"], warning.help("give it the outputs of a `registration`")));
            }
            Some(Some(registered)) if registered != name => {
                let error =
                    Diagnostic::error(format!("the worker is named `{name}`, and its registration `{registered}`"));
                found.extend(worker.report_value("cluster.name", error.help("remove `cluster.name` from its values")));
            }
            Some(_) => {}
        }
        let project = registration.map(|it| (&it.view.cluster_id, it.at("metadata.namespace").as_str()));
        let other = first.entry((project, name)).or_insert(worker.view);
        if other.address != worker.view.address && other.is_active && !other.is_conditional {
            let error = Diagnostic::error(format!("`{}` is the worker `{name}` too", other.address));
            found.extend(worker.report(["registration"], error.help("give each worker a registration of its own")));
        }
    }
    found
}

/// Finds registrations in a project that the config does not define. The check is skipped if another stack installs the
/// controller, since that stack has the projects too.
fn projects(stack: &Stack<'_>) -> Vec<Diagnostic> {
    let finding = |registration: &super::LintedResource<'_>| {
        let (cluster_id, namespace) = (&registration.view.cluster_id, registration.at("metadata.namespace").as_str()?);
        stack.releases("controller").find(|it| it.view.cluster_id == *cluster_id && it.view.is_active)?;
        let logins = stack.views.iter().filter(|view| view.is("project", "lookup") && view.cluster_id == *cluster_id);
        let known = Vec::from_iter(
            logins.filter_map(|it| it.config.inputs.get("namespace").as_str()?.strip_prefix("kubeslice-")),
        );
        let name = namespace.strip_prefix("kubeslice-").filter(|name| !known.contains(name))?;
        let warning =
            Diagnostic::warning(format!("this config has no project `{name}`, so apply waits for someone to make it"));
        let help = if known.is_empty() { "add that project".into() } else { suggestion(name, known) };
        registration.report(["project"], warning.help(help))
    };
    stack.registrations.iter().filter_map(finding).collect()
}
