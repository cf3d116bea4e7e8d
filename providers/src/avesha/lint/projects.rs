//! Finds the projects of EGS, Avesha's GPU platform, that its controller would refuse or that egs could not find again.

use egs_engine::{Diagnostic, Value};

use super::{LintedResource, Stack};

const MAX_PROJECT_NAME: usize = 30;
/// The controller chart's values that set the names of a project's namespace and Secrets, with their defaults.
const PREFIXES: [(&str, &str); 2] = [
    ("kubeslice.controller.projectnsPrefix", "kubeslice"),
    ("kubeslice.controller.rbacResourcePrefix", "kubeslice-rbac"),
];

pub(super) fn review(stack: &Stack<'_>) -> Vec<Diagnostic> {
    stack.projects.iter().flat_map(names).chain(prefixes(stack)).collect()
}

/// Applies the rules of the controller's webhook, which does not exist yet when a first install is planned.
fn names(project: &LintedResource<'_>) -> Vec<Diagnostic> {
    let mut found = Vec::new();
    if let Some(name) =
        project.at("metadata.name").as_str().filter(|it| it.len() > MAX_PROJECT_NAME || it.contains('.'))
    {
        let error = Diagnostic::error(format!("the controller refuses the project name `{name}`"));
        found.extend(
            project.report(["name"], error.help(format!("use at most {MAX_PROJECT_NAME} characters, and no dot"))),
        );
    }
    let is_valid = |name: &str| {
        (2..=64).contains(&name.len()) && name.chars().all(|it| it.is_ascii_alphanumeric() || "-.".contains(it))
    };
    let users =
        ["readWrite", "readOnly"].into_iter().flat_map(|key| project.at("spec.serviceAccount").get(key).items());
    for name in users.filter_map(Value::as_str).filter(|name| !is_valid(name)) {
        let error = Diagnostic::error(format!("the controller refuses the user name `{name}`"));
        found.extend(project.report(["username"], error.help("use 2 to 64 letters, digits, `-` or `.`")));
    }
    found
}

/// Finds changed prefixes. The `project` and `registration` modules would wait for Secrets under the usual names.
fn prefixes(stack: &Stack<'_>) -> Vec<Diagnostic> {
    let mut found = Vec::new();
    for controller in stack.releases("controller") {
        let mut readers = stack.views.iter().filter(|it| it.is("project", "lookup") || it.is("registration", "lookup"));
        if !readers.any(|it| it.is_active && it.cluster_id == controller.view.cluster_id) {
            continue;
        }
        for (path, usual) in
            PREFIXES.into_iter().filter(|(path, usual)| controller.at(path).as_str().is_some_and(|it| it != *usual))
        {
            let error =
                Diagnostic::error(format!("`{path}` must be `{usual}`, under which egs finds a project's Secrets"));
            found.extend(controller.report_value(path, error.help("remove it from the controller's values")));
        }
    }
    found
}
