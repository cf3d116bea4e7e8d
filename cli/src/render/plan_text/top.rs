//! Renders the sections at the top of the text plan: data loss, evictions, and then effects such as wider access or
//! restarted pods.

use console::style;
use egs_engine::Change;
use egs_engine::provider::EffectKind;
use egs_state::Object;

use super::INDENT;
use super::objects::sign;
use crate::render::escape;
use crate::render::excerpt::{clip, omission};
use crate::render::words::{DISRUPTION_HEADINGS, EFFECT_HEADINGS, disruption};
use crate::review::highlights::{self, Highlight};

/// The most effects of one kind that are listed for a new resource. All of its roles and images are new, and would bury
/// the rest of the plan.
const MAX_EFFECTS_OF_NEW_RESOURCE: usize = 3;
const MAX_CLUSTERS: usize = 6;

/// Lists every object that loses data. This list is never shortened.
pub fn data_loss(changes: &[Change]) -> Vec<String> {
    let mut lines = Vec::new();
    for loss in highlights::losses(changes) {
        lines.push(format!("  {} {}", style('!').red().bold(), subject(&loss, true)));
        let line = |(action, object): &(_, &Object)| format!("{} {}", sign(*action), escape::line(&object.to_string()));
        lines.extend(loss.items.iter().map(|item| format!("{INDENT}{}", line(item))));
    }
    section(style("Data loss: these objects go, with all that they hold").red().bold().to_string(), lines)
}

/// Lists every evicted pod and blocked node. This list is never shortened either.
pub fn disruptions(changes: &[Change]) -> Vec<String> {
    let of_kind = |(kind, heading): (EffectKind, &str)| {
        let mut lines = Vec::new();
        for highlight in highlights::disruptions(changes, kind, disruption) {
            lines.push(format!("  {} {}", style('!').red().bold(), subject(&highlight, true)));
            let items = highlight.items.iter().map(|(object, text)| escape::line(&format!("{object}: {text}")));
            lines.extend(items.map(|item| format!("{INDENT}{item}")));
        }
        section(style(heading).red().bold().to_string(), lines)
    };
    DISRUPTION_HEADINGS.into_iter().flat_map(of_kind).collect()
}

pub fn effects(changes: &[Change], verbose: bool) -> Vec<String> {
    let of_kind = |(kind, heading): (EffectKind, &str)| {
        let mut lines = Vec::new();
        for highlight in highlights::effects(changes, kind) {
            lines.push(format!("  {}", subject(&highlight, verbose)));
            let all = highlight.items.len();
            let is_cut = !verbose && highlight.is_first_install();
            // Hook Jobs and Pods are always listed. The other hooks are only their service accounts, roles and scripts.
            let runs = |object: &Object| kind == EffectKind::Hook && matches!(&*object.kind, "Job" | "Pod");
            let running = highlight.items.iter().rposition(|(object, _)| runs(object)).map_or(0, |last| last + 1);
            let limit = running.max(MAX_EFFECTS_OF_NEW_RESOURCE);
            let shown = if is_cut && all > limit + 1 { limit } else { all };
            for (object, detail) in &highlight.items[..shown] {
                let text = if detail.is_empty() { object.to_string() } else { format!("{object}: {detail}") };
                // An update's line is never truncated, because the permission or image that changes may be at its very
                // end.
                lines.push(format!("{INDENT}{}", if is_cut { clip(&text, 0) } else { escape::line(&text) }));
            }
            if shown < all {
                lines.push(format!("{INDENT}{}", style(format!("… {}", omission(all - shown, "other"))).dim()));
            }
        }
        section(style(heading).yellow().bold().to_string(), lines)
    };
    EFFECT_HEADINGS.into_iter().flat_map(of_kind).collect()
}

fn section(heading: String, lines: Vec<String>) -> Vec<String> {
    if lines.is_empty() { lines } else { [vec![heading, String::new()], lines, vec![String::new()]].concat() }
}

fn subject<T>(highlight: &Highlight<'_, T>, in_full: bool) -> String {
    let (address, clusters) = (highlight.address(), highlight.clusters());
    escape::line(&match clusters.len() {
        0 => address,
        all if all > MAX_CLUSTERS && !in_full => {
            format!("{address} on {all} clusters: {}, …", clusters[..MAX_CLUSTERS].join(", "))
        }
        _ => format!("{address} on {}", clusters.join(", ")),
    })
}
