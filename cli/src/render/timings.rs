//! Renders `apply --timings`: each step as a bar on a shared time axis.

use std::time::Duration;

use console::{Style, measure_text_width, style};

use super::words::{duration, work};
use super::{escape, pad};
use crate::progress::{Span, Timings};

/// The width of the time axis, in characters.
const AXIS: usize = 40;

pub fn render(timings: &Timings) -> String {
    let Timings { planning, critical_path, spans } = timings;
    let whole = spans.iter().map(|span| span.end).max().unwrap_or_default();
    let labels: Vec<String> = spans.iter().map(label).collect();
    let width = labels.iter().map(|label| measure_text_width(label)).max().unwrap_or(0);
    let mut text = format!("{}\n", style("Timings").bold());
    for (span, label) in spans.iter().zip(labels) {
        let (mark, block) = if span.is_critical { ('*', "█") } else { (' ', "░") };
        let (from, to) = cells(span, whole);
        let colour = if span.has_failed { Style::new().red() } else { Style::new().cyan() };
        let bar = format!("{}{}{}", " ".repeat(from), colour.apply_to(block.repeat(to - from)), " ".repeat(AXIS - to));
        let (took, fate) =
            (duration(span.end.saturating_sub(span.start)), if span.has_failed { " failed" } else { "" });
        text += &format!("{mark} {} │{bar}│ {took:>5}{fate}\n", pad(&label, width));
    }
    let [planning, whole, path] = [*planning, whole, *critical_path].map(duration);
    text + &format!("  Planning took {planning} and the steps {whole}. The critical path (*) is {path}.\n")
}

fn label(Span { task, .. }: &Span) -> String {
    let cluster = task.cluster.as_ref().map(|cluster| format!(" on {cluster}")).unwrap_or_default();
    escape::line(&format!("{} {}{cluster}", work(task.work), task.address))
}

/// Returns the columns at which a step's bar starts and ends. Even the shortest step gets one column.
fn cells(span: &Span, whole: Duration) -> (usize, usize) {
    let cell = |time: Duration| (time.as_micros() * AXIS as u128).checked_div(whole.as_micros()).unwrap_or(0) as usize;
    let from = cell(span.start).min(AXIS - 1);
    (from, cell(span.end).clamp(from + 1, AXIS))
}
