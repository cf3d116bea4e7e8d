//! Renders the plan as Markdown, for a comment on a pull request. Each part is built as a block with several lengths,
//! and [`budget`] chooses the lengths that fit.

mod budget;
#[cfg(test)]
mod tests;
mod text;

use egs_engine::provider::{EffectKind, ObjectChange};
use egs_engine::{Action, Change, Uncompared};

use self::budget::{Piece, Section};
use self::text::{code, fenced, html_code, whole_code};
use super::graph::mermaid_text;
use super::patch::{self, Depth, object_counts};
use super::words::{EFFECT_HEADINGS, count, look, some};
use super::{escape, verdict};
use crate::review::groups::{Group, groups};
use crate::review::{Remark, Review, Tier, flow, highlights};

/// The smallest `--max-size`, which leaves room for the summary and for a notice of what is left out.
pub const LEAST_SIZE: usize = 1000;
/// How many items a shortened list shows.
const FEW: usize = 3;
/// The most nodes that the Mermaid graph may have.
const MOST_DRAWN: usize = 40;

pub fn render(review: &Review, verbose: bool, max_size: usize) -> String {
    let groups = groups(&review.changes);
    let mut by_cluster = Vec::from_iter(&groups);
    by_cluster.sort_by_cached_key(|group| group.clusters());
    let mut by_harm = Vec::from_iter(groups.iter().filter(|group| group.is_destructive()));
    by_harm.sort_by_key(|group| !group.first.loses_data());
    let mut by_interest = by_cluster.clone();
    by_interest.sort_by_key(|group| group.first.is_removal());

    let mut pieces = Vec::from_iter(review.unreachable.iter().map(|error| remark(Section::Unreachable, error)));
    pieces.extend(review.uncompared.iter().map(uncompared));
    pieces.extend(by_harm.into_iter().map(destruction));
    pieces.extend(by_cluster.into_iter().map(row));
    pieces.extend(effects(&review.changes));
    pieces.extend(review.warnings.iter().map(|warning| remark(Section::Warnings, warning)));
    pieces.extend(by_interest.into_iter().filter_map(|group| details(group, verbose)));
    pieces.extend(graph(&groups, &review.order));
    budget::fit(&head(review), &pieces, max_size)
}

/// Returns the heading and the notes under it. They are never left out, so every part has a bounded length.
fn head(review: &Review) -> String {
    let brief = |text: &str| {
        let text = escape::line(text);
        let end = text.floor_char_boundary(if text.contains(['|', '`']) { 8 } else { 63 });
        whole_code(&format!("{}{}", &text[..end], if end < text.len() { "…" } else { "" }))
    };
    let title = brief(&review.stack) + if review.sandbox { " in the sandbox" } else { "" };
    let plan = verdict::heading(review);
    let mut text = match verdict::summary(review, 1, brief) {
        Some(summary) => format!("### {plan} {title}: {summary}\n"),
        None if review.targets.is_empty() => {
            format!("### {}\n", verdict::nothing(review, &title, brief))
        }
        None => format!("### {plan} {title}. {}\n", verdict::nothing(review, &title, brief)),
    };
    let targets = Vec::from_iter(review.targets.iter().map(String::as_str));
    let notes = [
        review.base.as_ref().map(|base| verdict::offline(base, brief)),
        (review.tier() == Tier::Read).then(|| verdict::READ_ONLY.to_owned()),
        (!targets.is_empty()).then(|| format!("Limited by `--target` to {}.", some(&targets, 1, brief))),
    ];
    text.extend(notes.into_iter().flatten().map(|note| format!("\n{note}\n")));
    text
}

fn remark(section: Section, remark: &Remark) -> Piece {
    let text = escape::line(&remark.placed().replace('\n', " "));
    Piece { section, forms: vec![format!("- {}\n", whole_code(&text))], resources: 0 }
}

fn uncompared(Uncompared { address, reason }: &Uncompared) -> Piece {
    let name = code(address.as_str());
    let forms = vec![format!("- {name}\n"), format!("- {name}: {}\n", verdict::why_uncompared(*reason))];
    Piece { section: Section::Uncompared, forms, resources: 1 }
}

fn on(clusters: &[&str], most: usize, quote: fn(&str) -> String) -> String {
    if clusters.is_empty() { String::new() } else { format!(" on {}", some(clusters, most, quote)) }
}

fn destruction(group: &Group) -> Piece {
    let (change, destroyed) = (group.first, group.destroyed());
    let lost = destroyed.iter().filter(|object| object.loses_data()).count();
    let fate = |object: &ObjectChange| {
        let loss = if object.loses_data() { ", **with all that it holds**" } else { "" };
        format!("{} is {}{loss}", code(&object.object.to_string()), look(object.action).done)
    };
    let (what, named) = match (&destroyed[..], lost) {
        ([], _) => (String::new(), 0),
        ([only], _) => (format!(": {}", fate(only)), 0),
        (all, _) => {
            let loss = if lost > 0 { format!(", **{lost} with data loss**") } else { String::new() };
            // A deleted resource obviously deletes its objects, and its diff lists them. Name only those that lose
            // data.
            let named = if change.action == Action::Delete { lost } else { all.len() };
            (format!(" removes {}{loss}", count(all.len(), "object")), named)
        }
    };
    let form = |(clusters, most): (usize, usize)| {
        let (label, on) = (code(&group.label()), on(&group.clusters(), clusters, code));
        let lines = if most > 0 { sublist(destroyed[..named].iter().map(|it| fate(it)), most) } else { String::new() };
        let from = change.from_cluster.as_ref().map(|old| format!(", leaving {}", code(old))).unwrap_or_default();
        format!("- **{}** {label}{on}{from}{what}\n{lines}", change.action.as_str())
    };
    let forms = [(FEW, 0), (usize::MAX, 10), (usize::MAX, usize::MAX)].map(form).into();
    Piece { section: Section::Destructive, forms, resources: group.members.len() }
}

fn sublist(items: impl ExactSizeIterator<Item = String>, most: usize) -> String {
    let more = (items.len() > most).then(|| format!("and {} more", items.len() - most));
    items.take(most).chain(more).map(|item| format!("  - {item}\n")).collect()
}

fn row(group: &Group) -> Piece {
    let (change, addresses) = (group.first, group.addresses());
    let action = change.action.as_str();
    let action = if group.is_destructive() { format!("**{action}**") } else { action.to_owned() };
    let form = |clusters: usize, names: String| {
        let (clusters, why) = (some(&group.clusters(), clusters, code), verdict::reasons(change, code));
        format!("| {clusters} | {names} | {action} | {} | {why} |\n", object_counts(change))
    };
    let names = if addresses.len() <= FEW { some(&addresses, FEW, code) } else { code(&group.label()) };
    let forms = vec![form(FEW, code(&group.label())), form(usize::MAX, names)];
    Piece { section: Section::Table, forms, resources: addresses.len() }
}

/// Lists the effects of updates, such as restarts. A new resource's effects would bury these, so they are listed with
/// its objects.
fn effects(changes: &[Change]) -> Vec<Piece> {
    let changes = Vec::from_iter(changes.iter().filter(|change| change.action != Action::Create).cloned());
    let mut pieces = Vec::new();
    for (kind, heading) in EFFECT_HEADINGS {
        for highlight in highlights::effects(&changes, kind) {
            let line = |(object, detail): &(&egs_state::Object, &str)| {
                let detail =
                    if detail.is_empty() { String::new() } else { format!(": {}", whole_code(&escape::line(detail))) };
                code(&object.to_string()) + &detail
            };
            // Jobs and Pods are the hooks that run. The other hooks are only their service accounts, roles and scripts.
            let runs = highlight.items.iter().filter(|(object, _)| matches!(&*object.kind, "Job" | "Pod")).count();
            let whole = if kind == EffectKind::Hook { runs.max(FEW) } else { usize::MAX };
            let form = |(clusters, most): (usize, usize)| {
                let whose = code(&highlight.address()) + &on(&highlight.clusters(), clusters, code);
                format!("- **{heading}** in {whose}\n{}", sublist(highlight.items.iter().map(line), most))
            };
            let forms = [(FEW, FEW), (usize::MAX, whole)].map(form).into();
            pieces.push(Piece { section: Section::Effects, forms, resources: highlight.changes.len() });
        }
    }
    pieces
}

/// Returns a group's diff as a collapsed block, or `None` if it would add nothing to the table.
fn details(group: &Group, verbose: bool) -> Option<Piece> {
    let (change, addresses) = (group.first, group.addresses());
    let members = (addresses.len() > FEW).then(|| format!("# the same in {}", escape::line(&addresses.join(", "))));
    let is_plain = |object: &ObjectChange| object.object.kind == "Namespace" && object.action != Action::Update;
    let says_nothing = change.objects.iter().all(is_plain) && change.notes.is_empty();
    if says_nothing && members.is_none() && !verbose {
        return None;
    }
    let summary =
        format!("{} {}{}", change.action.as_str(), html_code(&group.label()), on(&group.clusters(), FEW, html_code));
    let form = |depth| {
        let lines = Vec::from_iter(members.clone().into_iter().chain(patch::lines(change, depth)));
        format!("\n<details><summary>{summary}</summary>\n\n{}\n</details>\n", fenced("diff", &lines))
    };
    let depths =
        [Depth::Kinds, Depth::Names, Depth::Lines(15), if verbose { Depth::Everything } else { Depth::Lines(120) }];
    let section = if change.action == Action::Create { Section::Contents } else { Section::Diffs };
    Some(Piece { section, forms: depths.map(form).into(), resources: addresses.len() })
}

fn graph(groups: &[Group], order: &[(usize, usize)]) -> Option<Piece> {
    let text = match groups.len() {
        0 => return None,
        1..=MOST_DRAWN => {
            let mut lines = vec!["flowchart LR".to_owned()];
            for (id, group) in groups.iter().enumerate() {
                let label = format!("{} {}", group.first.action.as_str(), group.label());
                let clusters = some(&group.clusters(), FEW, mermaid_text);
                let class = if group.is_destructive() { ":::destructive" } else { "" };
                lines.push(format!("  n{id}[\"{}<br>{clusters}\"]{class}", mermaid_text(&label)));
            }
            lines.extend(flow::edges(groups, order).iter().map(|(first, then)| format!("  n{first} --> n{then}")));
            lines.push("  classDef destructive stroke:#d1242f,stroke-width:2px".into());
            fenced("mermaid", &lines)
        }
        many => format!("{many} different changes are too many to draw here.\n"),
    };
    Some(Piece { section: Section::Graph, forms: vec![text], resources: 0 })
}
