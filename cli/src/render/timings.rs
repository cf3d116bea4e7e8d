//! Renders `apply --timings`: each step as a bar on a shared time axis.

use std::time::Duration;

use console::{Style, measure_text_width, style};

use super::words::{duration, work};
use super::{escape, pad};
use crate::timeline::{StepTiming, Timings};

/// The width of the time axis, in characters.
const AXIS_WIDTH: usize = 40;

pub fn render(timings: &Timings) -> String {
    let Timings { planning, critical_path, spans } = timings;
    let total = spans.iter().map(|span| span.end).max().unwrap_or_default();
    let labels: Vec<String> = spans.iter().map(label).collect();
    let width = labels.iter().map(|label| measure_text_width(label)).max().unwrap_or(0);
    let mut text = format!("{}\n", style("Timings").bold());
    for (span, label) in spans.iter().zip(labels) {
        let (mark, block) = if span.is_critical { ('*', "█") } else { (' ', "░") };
        let (from, to) = cells(span, total);
        let colour = if span.has_failed { Style::new().red() } else { Style::new().cyan() };
        let bar =
            format!("{}{}{}", " ".repeat(from), colour.apply_to(block.repeat(to - from)), " ".repeat(AXIS_WIDTH - to));
        let (took, suffix) =
            (duration(span.end.saturating_sub(span.start)), if span.has_failed { " failed" } else { "" });
        text += &format!("{mark} {} │{bar}│ {took:>5}{suffix}\n", pad(&label, width));
    }
    let [planning, total, path] = [*planning, total, *critical_path].map(duration);
    text + &format!("  Planning took {planning} and the steps {total}. The critical path (*) is {path}.\n")
}

fn label(StepTiming { task, .. }: &StepTiming) -> String {
    let cluster = task.cluster.as_ref().map(|cluster| format!(" on {cluster}")).unwrap_or_default();
    escape::line(&format!("{} {}{cluster}", work(task.work), task.address))
}

/// Returns the columns at which a step's bar starts and ends. Even the shortest step gets one column.
fn cells(span: &StepTiming, total: Duration) -> (usize, usize) {
    let cell =
        |time: Duration| (time.as_micros() * AXIS_WIDTH as u128).checked_div(total.as_micros()).unwrap_or(0) as usize;
    let from = cell(span.start).min(AXIS_WIDTH - 1);
    (from, cell(span.end).clamp(from + 1, AXIS_WIDTH))
}
