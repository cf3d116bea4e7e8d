//! Renders the plan as Markdown, for a comment on a pull request. Each part is built as a block with several lengths,
//! and [`budget`] chooses the lengths that fit.

mod budget;
#[cfg(test)]
mod tests;
mod text;

use egs_engine::provider::{EffectKind, ObjectChange};
use egs_engine::{Action, Change, Uncompared};

use self::budget::{Block, Partial, Section};
use self::text::{code, fenced, html_code, untruncated_code};
use super::diff_lines::{self, Detail, object_counts};
use super::graph::mermaid_text;
use super::version_labels::Folded;
use super::words::{DISRUPTION_HEADINGS, EFFECT_HEADINGS, action_style, count, disruption, list_names};
use super::{escape, verdict};
use crate::review::groups::{Group, groups};
use crate::review::{Review, SavedDiagnostic, Tier, change_order, highlights};

/// How many items a shortened list shows.
const SHORT_LIST: usize = 3;
/// The most nodes that the Mermaid graph may have.
const MAX_GRAPH_NODES: usize = 40;

pub fn render(review: &Review, verbose: bool, max_size: usize) -> String {
    let groups = groups(&review.changes);
    let mut by_cluster = Vec::from_iter(&groups);
    by_cluster.sort_by_cached_key(|group| group.clusters());
    let mut destructive = Vec::from_iter(groups.iter().filter(|group| group.is_destructive()));
    destructive.sort_by_key(|group| !group.first.loses_data());
    let mut removals_last = by_cluster.clone();
    removals_last.sort_by_key(|group| group.first.is_removal());

    let mut blocks = Vec::from_iter(review.unreachable.iter().map(|error| diagnostic(Section::Unreachable, error)));
    blocks.extend(review.uncompared.iter().map(uncompared));
    blocks.extend(destructive.into_iter().map(destructive_change));
    blocks.extend(disruptions(&review.changes));
    blocks.extend(by_cluster.into_iter().map(row));
    blocks.extend(effects(&review.changes));
    blocks.extend(review.warnings.iter().map(|warning| diagnostic(Section::Warnings, warning)));
    blocks.extend(graph(&groups, &review.order));
    let diffs = Vec::from_iter(removals_last.into_iter().filter_map(|group| details(group, verbose)));
    let mut blocks = Vec::from_iter([blocks, diffs].into_iter().flatten());
    budget::fit(&header(review), &mut blocks, max_size)
}

/// Returns the heading and the notes under it. They are never left out, so every part has a bounded length.
fn header(review: &Review) -> String {
    let brief = |text: &str| {
        let text = escape::line(text);
        let end = text.floor_char_boundary(if text.contains(['|', '`']) { 8 } else { 63 });
        untruncated_code(&format!("{}{}", &text[..end], if end < text.len() { "…" } else { "" }))
    };
    let title = brief(&review.stack) + if review.sandbox { " in the sandbox" } else { "" };
    let plan = verdict::heading(review);
    let mut text = match verdict::summary(review, 1, brief) {
        Some(summary) => format!("### {plan} {title}: {summary}\n"),
        None if review.selection.is_all() => {
            format!("### {}\n", verdict::no_changes(review, &title, brief))
        }
        None => format!("### {plan} {title}. {}\n", verdict::no_changes(review, &title, brief)),
    };
    // A long name is shown only alone, so that the smallest `--max-size` always has room.
    let is_short = review.selection.is_all() && review.environments.iter().all(|name| name.len() <= 16);
    let limits = verdict::limits(review, if is_short { 6 } else { 1 }, untruncated_code, brief);
    let notes = [
        review.base.as_ref().map(|base| verdict::offline(base, brief)),
        (review.tier() == Tier::Read).then(|| verdict::READ_ONLY.to_owned()),
    ];
    text.extend(notes.into_iter().flatten().chain(limits).map(|note| format!("\n{note}\n")));
    text
}

fn diagnostic(section: Section, saved: &SavedDiagnostic) -> Block<'static> {
    let text = escape::line(&saved.with_location().replace('\n', " "));
    Block::new(section, vec![format!("- {}\n", untruncated_code(&text))], 0)
}

fn uncompared(Uncompared { address, reason }: &Uncompared) -> Block<'static> {
    let name = code(address.as_str());
    let variants = vec![format!("- {name}\n"), format!("- {name}: {}\n", verdict::why_uncompared(*reason))];
    Block::new(Section::Uncompared, variants, 1)
}

fn on(clusters: &[&str], limit: usize, quote: fn(&str) -> String) -> String {
    if clusters.is_empty() { String::new() } else { format!(" on {}", list_names(clusters, limit, quote)) }
}

fn destructive_change(group: &Group) -> Block<'static> {
    let (change, destroyed) = (group.first, group.destroyed());
    let lost = destroyed.iter().filter(|object| object.loses_data()).count();
    let describe = |object: &ObjectChange| {
        let loss = if object.loses_data() { ", **with all that it holds**" } else { "" };
        format!("{} is {}{loss}", code(&object.object.to_string()), action_style(object.action).done)
    };
    let (what, named) = match (&destroyed[..], lost) {
        ([], _) => (String::new(), 0),
        ([only], _) => (format!(": {}", describe(only)), 0),
        (all, _) => {
            let loss = if lost > 0 { format!(", **{lost} with data loss**") } else { String::new() };
            // A deleted resource obviously deletes its objects, and its diff lists them. Name only those that lose
            // data.
            let named = if change.action == Action::Delete { lost } else { all.len() };
            (format!(" removes {}{loss}", count(all.len(), "object")), named)
        }
    };
    let variant = |(clusters, limit): (usize, usize)| {
        let (label, on) = (code(&group.label()), on(&group.clusters(), clusters, code));
        let lines =
            if limit > 0 { sublist(destroyed[..named].iter().map(|it| describe(it)), limit) } else { String::new() };
        let from = change.from_cluster.as_ref().map(|old| format!(", leaving {}", code(old))).unwrap_or_default();
        format!("- **{}** {label}{on}{from}{what}\n{lines}", change.action.as_str())
    };
    let variants = [(SHORT_LIST, 0), (usize::MAX, 10), (usize::MAX, usize::MAX)].map(variant).into();
    Block::new(Section::Destructive, variants, group.members.len())
}

fn disruptions(changes: &[Change]) -> Vec<Block<'static>> {
    let mut blocks = Vec::new();
    for (kind, heading) in DISRUPTION_HEADINGS {
        for highlight in highlights::disruptions(changes, kind, disruption) {
            let line = |(object, text): &(&egs_state::Object, String)| {
                format!("{}: {}", code(&object.to_string()), untruncated_code(&escape::line(text)))
            };
            let variant = |(clusters, limit): (usize, usize)| {
                let subject = code(&highlight.address()) + &on(&highlight.clusters(), clusters, code);
                format!("- **{heading}**, for {subject}\n{}", sublist(highlight.items.iter().map(line), limit))
            };
            let variants = [(SHORT_LIST, 0), (usize::MAX, 10), (usize::MAX, usize::MAX)].map(variant).into();
            blocks.push(Block::new(Section::Destructive, variants, highlight.changes.len()));
        }
    }
    blocks
}

fn sublist(items: impl ExactSizeIterator<Item = String>, limit: usize) -> String {
    let more = (items.len() > limit).then(|| format!("and {} more", items.len() - limit));
    items.take(limit).chain(more).map(|item| format!("  - {item}\n")).collect()
}

fn row(group: &Group) -> Block<'static> {
    let (change, addresses) = (group.first, group.addresses());
    let action = change.action.as_str();
    let action = if group.is_destructive() { format!("**{action}**") } else { action.to_owned() };
    let variant = |clusters: usize, names: String| {
        let (clusters, why) = (list_names(&group.clusters(), clusters, code), verdict::reasons(change, code));
        format!("| {clusters} | {names} | {action} | {} | {why} |\n", object_counts(change))
    };
    let names =
        if addresses.len() <= SHORT_LIST { list_names(&addresses, SHORT_LIST, code) } else { code(&group.label()) };
    let variants = vec![variant(SHORT_LIST, code(&group.label())), variant(usize::MAX, names)];
    Block::new(Section::Table, variants, addresses.len())
}

/// Lists the effects of updates, such as restarts. A new resource's effects would bury these, so they are listed with
/// its objects.
fn effects(changes: &[Change]) -> Vec<Block<'static>> {
    let changes = Vec::from_iter(changes.iter().filter(|change| change.action != Action::Create).cloned());
    let mut blocks = Vec::new();
    for (kind, heading) in EFFECT_HEADINGS {
        for highlight in highlights::effects(&changes, kind) {
            let line = |(object, detail): &(&egs_state::Object, &str)| {
                let detail = if detail.is_empty() {
                    String::new()
                } else {
                    format!(": {}", untruncated_code(&escape::line(detail)))
                };
                code(&object.to_string()) + &detail
            };
            // Jobs and Pods are the hooks that run. The other hooks are only their service accounts, roles and scripts.
            let runs = highlight.items.iter().filter(|(object, _)| matches!(&*object.kind, "Job" | "Pod")).count();
            let whole = if kind == EffectKind::Hook { runs.max(SHORT_LIST) } else { usize::MAX };
            let variant = |(clusters, limit): (usize, usize)| {
                let subject = code(&highlight.address()) + &on(&highlight.clusters(), clusters, code);
                format!("- **{heading}** in {subject}\n{}", sublist(highlight.items.iter().map(line), limit))
            };
            let variants = [(SHORT_LIST, SHORT_LIST), (usize::MAX, whole)].map(variant).into();
            blocks.push(Block::new(Section::Effects, variants, highlight.changes.len()));
        }
    }
    blocks
}

/// Returns a group's diff as a collapsed block, or `None` if it would add nothing to the table.
fn details<'a>(group: &Group<'a>, verbose: bool) -> Option<Block<'a>> {
    let (change, addresses) = (group.first, group.addresses());
    let members =
        (addresses.len() > SHORT_LIST).then(|| format!("# the same in {}", escape::line(&addresses.join(", "))));
    let is_plain = |object: &ObjectChange| object.object.kind == "Namespace" && object.action != Action::Update;
    let adds_nothing = change.objects.iter().all(is_plain) && change.notes.is_empty();
    if adds_nothing && members.is_none() && !verbose {
        return None;
    }
    let (action, label) = (change.action.as_str(), html_code(&group.label()));
    let summary = format!("{action} {label}{}", on(&group.clusters(), SHORT_LIST, html_code));
    let levels = [
        Detail::Kinds,
        Detail::Names,
        Detail::Lines(15),
        if verbose { Detail::Everything } else { Detail::Lines(120) },
    ];
    let write = move |variant: usize, leading: usize| {
        let (detail, next) = (levels[variant], *levels.get(variant + 1).unwrap_or(&levels[variant]));
        // Even the shortest variant names a few objects.
        let leading = if detail == Detail::Kinds { leading.max(SHORT_LIST) } else { leading };
        let objects = Folded::new(change, detail == Detail::Everything);
        let lines = members.clone().into_iter().chain(diff_lines::lines(change, &objects, (leading, next), detail));
        format!("\n<details><summary>{summary}</summary>\n\n{}\n</details>\n", fenced("diff", &Vec::from_iter(lines)))
    };
    let section = if change.action == Action::Create { Section::Contents } else { Section::Diffs };
    let variants = (0..levels.len()).map(|variant| write(variant, 0)).collect();
    let partial = Some(Partial { objects: change.objects.len(), write: Box::new(write) });
    Some(Block { section, variants, resources: addresses.len(), partial })
}

fn graph(groups: &[Group], order: &[(usize, usize)]) -> Option<Block<'static>> {
    let text = match groups.len() {
        0 => return None,
        1..=MAX_GRAPH_NODES => {
            let mut lines = vec!["flowchart LR".to_owned()];
            for (id, group) in groups.iter().enumerate() {
                let label = format!("{} {}", group.first.action.as_str(), group.label());
                let clusters = list_names(&group.clusters(), SHORT_LIST, mermaid_text);
                let class = if group.is_destructive() { ":::destructive" } else { "" };
                lines.push(format!("  n{id}[\"{}<br>{clusters}\"]{class}", mermaid_text(&label)));
            }
            lines.extend(
                change_order::edges(groups, order).iter().map(|(first, then)| format!("  n{first} --> n{then}")),
            );
            lines.push("  classDef destructive stroke:#d1242f,stroke-width:2px".into());
            fenced("mermaid", &lines)
        }
        many => format!("{many} different changes are too many to draw here.\n"),
    };
    Some(Block::new(Section::Graph, vec![text], 0))
}
