//! Renders the plan as one self-contained HTML page. The page's content security policy allows only its own script and
//! style, and no network requests.

mod drawing;

use std::collections::BTreeSet;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use egs_engine::provider::ObjectChange;
use egs_engine::{Action, Change, Uncompared};
use sha2::{Digest, Sha256};

use super::diff_lines::{self, Detail, object_counts};
use super::escape::html;
use super::verdict;
use super::version_labels::Folded;
use super::words::{DISRUPTION_HEADINGS, EFFECT_HEADINGS, action_style, count, disruption};
use crate::review::groups::{Group, groups};
use crate::review::{Review, SavedDiagnostic, Tier, highlights};

const MAX_NAMES_IN_TITLE: usize = 3;
const STYLE: &str = include_str!("page.css");
const SCRIPT: &str = include_str!("page.js");

pub fn render(review: &Review, verbose: bool) -> String {
    let (groups, title) = (groups(&review.changes), html(&review.title()));
    let verdict = match verdict::summary(review, MAX_NAMES_IN_TITLE, html) {
        Some(summary) => format!("{} {title}: {summary}", verdict::heading(review)),
        None => verdict::no_changes(review, &title, html),
    };
    let notes = [
        review.base.as_ref().map(|base| verdict::offline(base, code)),
        (review.tier() == Tier::Read).then(|| verdict::READ_ONLY.to_owned()),
    ];
    let diagnostics = |all: &[SavedDiagnostic]| {
        all.iter().map(|diagnostic| format!("<li>{}</li>\n", html(&diagnostic.with_location()))).collect()
    };
    let notes = notes.into_iter().flatten().chain(verdict::limits(review, usize::MAX, str::to_owned, code));
    let mut body: String = notes.map(|note| format!("<p class=\"box\">{note}</p>\n")).collect();
    body += &boxed("delete", verdict::UNREACHABLE, diagnostics(&review.unreachable));
    body += &boxed("delete", "Destructive changes", groups.iter().enumerate().filter_map(destructive_change).collect());
    body += &disruptions(&review.changes);
    let uncompared =
        |it: &Uncompared| format!("<li>{}: {}</li>\n", code(it.address.as_str()), verdict::why_uncompared(it.reason));
    body += &boxed("delete", verdict::UNCOMPARED, review.uncompared.iter().map(uncompared).collect());
    body += &effects(&review.changes);
    body += &boxed("update", "Warnings", diagnostics(&review.warnings));
    if !groups.is_empty() {
        let clusters = Vec::from_iter(BTreeSet::from_iter(groups.iter().flat_map(Group::touched_clusters)));
        body += &format!("<h2>Order</h2>\n{}", drawing::draw(&groups, &review.order));
        body += &format!("<h2>Changes</h2>\n{}", filters(&clusters, &review.changes));
        body.extend(groups.iter().enumerate().map(|(id, group)| details(id, group, &clusters, verbose)));
    }
    let [style, script] = [STYLE, SCRIPT].map(|text| STANDARD.encode(Sha256::digest(text)));
    format!(
        r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'sha256-{style}'; script-src 'sha256-{script}'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{verdict}</title>
<style>{STYLE}</style>
<header><h1>{verdict}</h1><button id="theme" hidden>Light / dark</button></header>
<main>
{body}</main>
<script>{SCRIPT}</script>
</html>
"#
    )
}

fn code(text: &str) -> String {
    format!("<code>{}</code>", html(text))
}

fn on(clusters: &[&str]) -> String {
    if clusters.is_empty() { String::new() } else { format!(" on {}", html(&clusters.join(", "))) }
}

fn boxed(tone: &str, heading: &str, items: String) -> String {
    if items.is_empty() {
        items
    } else {
        format!("<section class=\"box {tone}\"><h2>{heading}</h2><ul>\n{items}</ul></section>\n")
    }
}

fn destructive_change((id, group): (usize, &Group)) -> Option<String> {
    let (action, destroyed) = (group.first.action, group.destroyed());
    let line = |object: &&ObjectChange| {
        let loss = if object.loses_data() { ", <span class=\"loss\">with all that it holds</span>" } else { "" };
        format!("<li>{} is {}{loss}</li>", code(&object.object.to_string()), action_style(object.action).done)
    };
    let named: String =
        destroyed.iter().filter(|object| object.loses_data() || action != Action::Delete).map(line).collect();
    let what =
        if destroyed.is_empty() { String::new() } else { format!(" removes {}", count(destroyed.len(), "object")) };
    let (action, label, on) = (action.as_str(), code(&group.label()), on(&group.clusters()));
    let from = group.first.from_cluster.as_ref().map(|old| format!(", leaving {},", html(old))).unwrap_or_default();
    let item =
        format!("<li><b>{action}</b> <a href=\"#change-{id}\">{label}</a>{on}{from}{what}<ul>{named}</ul></li>\n");
    group.is_destructive().then_some(item)
}

fn disruptions(changes: &[Change]) -> String {
    let of_kind = |(kind, heading)| {
        let items = highlights::disruptions(changes, kind, disruption).into_iter().map(|highlight| {
            let lines =
                highlight.items.iter().map(|(it, text)| format!("<li>{} {}</li>", code(&it.to_string()), html(text)));
            format!(
                "<li>{}{}<ul>{}</ul></li>\n",
                code(&highlight.address()),
                on(&highlight.clusters()),
                String::from_iter(lines)
            )
        });
        boxed("delete", heading, items.collect())
    };
    DISRUPTION_HEADINGS.into_iter().map(of_kind).collect()
}

/// Lists the effects of updates, such as restarts. A new resource's effects would bury these, so they are listed with
/// its objects.
fn effects(changes: &[Change]) -> String {
    let (changes, mut items) =
        (Vec::from_iter(changes.iter().filter(|it| it.action != Action::Create).cloned()), String::new());
    for (kind, heading) in EFFECT_HEADINGS {
        for highlight in highlights::effects(&changes, kind) {
            let lines = highlight
                .items
                .iter()
                .map(|(object, detail)| format!("<li>{} {}</li>", code(&object.to_string()), html(detail)));
            let subject = code(&highlight.address()) + &on(&highlight.clusters());
            items += &format!("<li><b>{heading}</b> in {subject}<ul>{}</ul></li>\n", lines.collect::<String>());
        }
    }
    boxed("update", "Effects", items)
}

/// Returns the search and filter controls. Clusters are identified by index, so the script never handles a name from
/// the config.
fn filters(clusters: &[&str], changes: &[Change]) -> String {
    let clusters: String =
        clusters.iter().enumerate().map(|(at, name)| format!("<option value=\"{at}\">{}", html(name))).collect();
    let actions = BTreeSet::from_iter(changes.iter().map(|change| change.action));
    let actions: String = actions.iter().map(|action| format!("<option>{}", action.as_str())).collect();
    format!(
        r#"<div id="filters" hidden>
<input id="search" type="search" placeholder="Search resources, objects and diffs" aria-label="Search">
<select id="cluster" aria-label="Cluster"><option value="">All clusters{clusters}</select>
<select id="action" aria-label="Action"><option value="">All actions{actions}</select>
<button id="fold">Open / close all</button> <span id="shown" class="dim" role="status"></span>
</div>
"#
    )
}

fn details(id: usize, group: &Group, all_clusters: &[&str], verbose: bool) -> String {
    let (change, clusters, addresses) = (group.first, group.clusters(), group.addresses());
    let positions = Vec::from_iter(
        group.touched_clusters().iter().filter_map(|it| Some(all_clusters.binary_search(it).ok()?.to_string())),
    );
    // The page shows everything, except that the YAML of a new resource's objects needs --verbose.
    let detail =
        if verbose || change.action != Action::Create { Detail::Everything } else { Detail::Lines(usize::MAX) };
    let members = (addresses.len() > 1).then(|| format!("# the same in {}", addresses.join(", ")));
    let line = |line: String| {
        let class = match line.chars().next() {
            Some('+') => " class=\"added\"",
            Some('-') => " class=\"removed\"",
            Some('!') => " class=\"edited\"",
            Some('#') => " class=\"dim\"",
            _ => "",
        };
        format!("<span{class}>{}</span>", html(&line))
    };
    let folded = Folded::new(change, verbose);
    // The folded objects get a collapsed block of their own, so the page still has every diff.
    let relabelled = folded.summary().map_or_else(String::new, |summary| {
        let lines = diff_lines::object_lines(&folded.relabelled, change.action, detail);
        let lines: String = lines.into_iter().map(line).collect();
        format!("<details class=\"relabelled\"><summary>{summary}</summary> <pre>{lines}</pre></details>")
    });
    let listed = Folded { relabelled: Vec::new(), ..folded };
    let listed = diff_lines::lines(change, &listed, (0, detail), detail);
    let lines: String = members.into_iter().chain(listed).map(line).collect();
    let (action, loss) =
        (change.action.as_str(), if change.loses_data() { " <span class=\"loss\">data loss</span>" } else { "" });
    let why = [object_counts(change), verdict::reasons(change, html)];
    format!(
        "<details class=\"change {action}\" id=\"change-{id}\" data-clusters=\"{}\"{}><summary>\
         <span class=\"badge\">{action}</span> <b>{}</b> <span class=\"dim\">{}{}</span>{loss} \
         <span class=\"why dim\">{}</span></summary> <pre>{lines}</pre>{relabelled}</details>\n",
        positions.join(" "),
        if matches!(change.action, Action::Update | Action::Replace) { " open" } else { "" },
        code(&group.label()),
        html(&change.type_name),
        on(&clusters),
        Vec::from_iter(why.into_iter().filter(|part| !part.is_empty())).join(" · "),
    )
}
