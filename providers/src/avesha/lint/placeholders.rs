//! Finds placeholders from sample configs, such as `<your-password>`, that were never replaced with real values.

use std::collections::HashSet;

use egs_engine::provider::Failure;
use egs_engine::{Diagnostic, ResourceView, Value};

use super::{Stack, walk};

/// A placeholder in these keys is only a warning. Only the graphs need them, and Avesha's own samples leave them
/// unfilled.
const OPTIONAL_KEYS: [&str; 3] =
    ["egs.grafanaDashboardBaseUrl", "egs.prometheusEndpoint", "spec.clusterProperty.telemetry.endpoint"];

pub(super) fn review(stack: &Stack<'_>) -> Vec<Diagnostic> {
    let charts = stack.charts.iter().map(|it| (it.view, it.view.config.inputs.with("values", it.data.clone())));
    let others = stack.views.iter().filter(|view| view.config.type_name != "chart");
    let all = charts.chain(others.map(|view| (view, view.config.inputs.clone())));
    let mut found = Vec::from_iter(all.filter(|(view, _)| view.is_active).flat_map(|(view, it)| within(view, &it)));
    // One set of credentials is passed to many releases, but is reported only once.
    let mut seen = HashSet::new();
    found.sort_by_key(|finding| !finding.is_fatal);
    found.retain(|it| seen.insert((it.report.span().map(|at| (at.file().to_owned(), at.line())), it.text.clone())));
    found.into_iter().map(|finding| finding.report).collect()
}

/// A string (`text`) that contains a placeholder, and the diagnostic for it.
struct Finding {
    text: String,
    is_fatal: bool,
    report: Diagnostic,
}

fn within(view: &ResourceView<'_>, inputs: &Value) -> Vec<Finding> {
    // A placeholder is an error only in EGS resources, since another chart may expect such a string literally.
    let is_egs =
        view.is("registration", "manifest") || ["controller", "ui", "worker"].iter().any(|it| view.is(it, "chart"));
    let mut found = Vec::new();
    walk(inputs, &mut Vec::new(), &mut |path, value| {
        let Some(text) = value.as_str().filter(|text| has_placeholder(text, value.has_secret())) else { return };
        let key = match path {
            [first, rest @ ..] if first == "values" => rest.join("."),
            [first, _, rest @ ..] if first == "objects" => rest.join("."),
            _ => path.join("."),
        };
        let (is_fatal, message) =
            (is_egs && !OPTIONAL_KEYS.contains(&&*key), format!("`{key}` still holds a <placeholder>"));
        let mut report = if is_fatal { Diagnostic::error(message) } else { Diagnostic::warning(message) };
        if let Some(span) = view.span_of(text) {
            report = report.at(span);
        }
        let failure = Failure::from(report.help("write the real value, or remove the key"));
        let report = view.explain(failure.field(path.iter().map(String::as_str)));
        found.push(Finding { text: text.to_owned(), is_fatal, report });
    });
    found
}

/// Whether `text` has a placeholder such as `<your-password>` or `http://<grafana-lb>/d`. Markup, templates and named
/// groups in regular expressions do not count.
fn has_placeholder(text: &str, is_secret: bool) -> bool {
    let Some((before, (name, after))) =
        text.split_once('<').and_then(|(before, rest)| Some((before, rest.split_once('>')?)))
    else {
        return false;
    };
    let is_name = (name.len() > 2 || before.ends_with("://") || after.starts_with(':'))
        && name.starts_with(|first: char| first.is_ascii_alphabetic())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_. ".contains(c));
    let is_address = |part: &str| part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.:/@<>?=&%#".contains(c));
    let is_in_an_address = !is_secret && is_address(before) && is_address(after) && !after.contains("</");
    is_name && ((before, after) == ("", "") || is_in_an_address)
}

#[cfg(test)]
mod tests {
    use super::has_placeholder;

    #[test]
    fn markup_and_patterns_are_not_placeholders() {
        for text in ["<grafana-lb>", "http://<lb>/d/x?orgId=1", "<your password>", "<host>:<port>", "<ip>:6443"] {
            assert!(has_placeholder(text, false), "{text}");
        }
        for text in ["<bold>a</bold>", "(?P<name>.*)", "<<.Series>>", "a < b or c > d", "Ops <ops@example.com>", "<br>"]
        {
            assert!(!has_placeholder(text, false), "{text}");
        }
        assert!(has_placeholder("<password>", true) && !has_placeholder("x<abc>1", true));
    }
}
