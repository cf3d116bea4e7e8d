//! Lints for common mistakes in an EGS install, which no chart rejects and which would show only at run time. EGS is
//! Avesha's GPU platform.

mod endpoints;
mod names;
mod placeholders;
mod projects;
mod settings;

use egs_engine::provider::Failure;
use egs_engine::{Diagnostic, ResourceView, Value};

use crate::resource;

/// A resource of the config, with the data that the lints read.
pub(crate) struct LintedResource<'a> {
    pub view: &'a ResourceView<'a>,
    /// A chart's merged values, or a manifest's first object.
    pub data: Value,
}

/// All resources of a stack, including skipped ones, with its charts, projects and worker registrations picked out.
pub(crate) struct Stack<'a> {
    pub views: &'a [ResourceView<'a>],
    pub charts: Vec<LintedResource<'a>>,
    pub projects: Vec<LintedResource<'a>>,
    pub registrations: Vec<LintedResource<'a>>,
}

pub(crate) fn review(views: &[ResourceView<'_>]) -> Vec<Diagnostic> {
    let stack = &Stack::of(views);
    [endpoints::review, names::review, placeholders::review, projects::review, settings::review]
        .iter()
        .flat_map(|review| review(stack))
        .collect()
}

impl<'a> Stack<'a> {
    pub fn of(views: &'a [ResourceView<'a>]) -> Stack<'a> {
        let charts = views.iter().filter(|view| view.config.type_name == "chart");
        let first_object = |view: &'a ResourceView<'a>| {
            Some(LintedResource { view, data: view.config.inputs.get("objects").items().first()?.clone() })
        };
        Stack {
            views,
            charts: charts.map(|view| LintedResource { view, data: resource::values_of(&view.config) }).collect(),
            projects: views.iter().filter(|it| it.is("project", "manifest")).filter_map(first_object).collect(),
            registrations: views
                .iter()
                .filter(|it| it.is("registration", "manifest"))
                .filter_map(first_object)
                .collect(),
        }
    }

    /// Returns the charts that come from the built-in module with this name.
    pub fn releases(&self, module: &str) -> impl Iterator<Item = &LintedResource<'a>> {
        self.charts.iter().filter(move |chart| chart.view.is(module, "chart"))
    }

    fn registration_of(&self, worker: &LintedResource<'_>) -> Option<&LintedResource<'a>> {
        self.registrations.iter().find(|it| worker.view.remove_after.contains(it.view.address))
    }
}

impl LintedResource<'_> {
    /// Returns the value at a dotted path. The result is unknown if a parent is known only after apply.
    fn at(&self, path: &str) -> &Value {
        path.split('.').fold(&self.data, |value, key| if value.is_unknown() { value } else { value.get(key) })
    }

    /// Points `finding` at `input`, if the user wrote that input. Returns `None` for a resource that this run skips.
    fn report<'k>(&self, input: impl IntoIterator<Item = &'k str>, finding: Diagnostic) -> Option<Diagnostic> {
        self.view.is_active.then(|| self.view.explain(Failure::from(finding).field(input)))
    }

    fn report_value(&self, path: &str, finding: Diagnostic) -> Option<Diagnostic> {
        self.report(["values"].into_iter().chain(path.split('.')), finding)
    }
}

/// Calls `visit` with `value` and every value nested in it, each with its path.
fn walk<'a>(value: &'a Value, path: &mut Vec<String>, visit: &mut impl FnMut(&[String], &'a Value)) {
    visit(path, value);
    let items = value.items().iter().enumerate().map(|(at, item)| (at.to_string(), item));
    for (step, child) in items.chain(value.entries().map(|(key, child)| (key.to_owned(), child))) {
        path.push(step);
        walk(child, path, visit);
        path.pop();
    }
}
