//! The wording and symbols that plans, progress reports and summaries share.

use std::collections::BTreeMap;
use std::time::Duration;

use console::Style;
use egs_engine::provider::{Effect, EffectKind};
use egs_engine::{Action, Work};

/// The effects that are shown next to data loss.
pub const DISRUPTION_HEADINGS: [(EffectKind, &str); 2] = [
    (EffectKind::Eviction, "Evictions: these pods stop"),
    (EffectKind::BlockedNode, "Blocked nodes: the change sticks or fails there"),
];

pub const EFFECT_HEADINGS: [(EffectKind, &str); 5] = [
    (EffectKind::Access, "Access that widens"),
    (EffectKind::Rotation, "Generated values that rotate"),
    (EffectKind::Image, "Images that change"),
    (EffectKind::Restart, "Pods that restart"),
    (EffectKind::Hook, "Hooks that run"),
];

/// How an action is shown: its symbol, its colour, and its verb while it runs and when it is done.
pub struct ActionStyle {
    pub sign: char,
    pub style: Style,
    pub doing: &'static str,
    pub done: &'static str,
}

pub fn action_style(action: Action) -> ActionStyle {
    let (sign, style, doing, done) = match action {
        Action::Create => ('+', Style::new().green(), "creating", "created"),
        Action::Update => ('~', Style::new().yellow(), "updating", "updated"),
        Action::Replace => ('±', Style::new().magenta(), "replacing", "replaced"),
        Action::Delete => ('-', Style::new().red(), "deleting", "deleted"),
        Action::Adopt => ('=', Style::new().cyan(), "adopting", "adopted"),
        Action::Move => ('>', Style::new().cyan(), "moving", "moved"),
        Action::Forget => ('.', Style::new().cyan(), "forgetting", "forgotten"),
    };
    ActionStyle { sign, style, doing, done }
}

pub fn work(work: Work) -> &'static str {
    match work {
        Work::Prepare => "prepare",
        Work::Read => "read",
        Work::Soak => "soak",
        Work::Change(action) => action.as_str(),
    }
}

/// Counts how often each item occurs.
pub fn count_each<T: Ord>(items: impl IntoIterator<Item = T>) -> BTreeMap<T, usize> {
    let mut counts = BTreeMap::new();
    items.into_iter().for_each(|item| *counts.entry(item).or_default() += 1);
    counts
}

/// Returns a number with its noun, as in `1 object` or `2 objects`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

pub fn duration(duration: Duration) -> String {
    match duration.as_secs() {
        0..10 => format!("{}.{}s", duration.as_secs(), duration.subsec_millis() / 100),
        seconds @ 10..60 => format!("{seconds}s"),
        seconds => format!("{}m{:02}s", seconds / 60, seconds % 60),
    }
}

/// Returns a long time in its two largest units, as in `3d4h`.
pub fn age(seconds: u64) -> String {
    let (days, hours, minutes) = (seconds / 86_400, seconds / 3600 % 24, seconds / 60 % 60);
    let units = [(days, 'd'), (hours, 'h'), (minutes, 'm'), (seconds % 60, 's')];
    let shown = units.iter().skip_while(|(number, _)| *number == 0).take(2).filter(|(number, _)| *number > 0);
    Some(String::from_iter(shown.map(|(number, unit)| format!("{number}{unit}"))))
        .filter(|it| !it.is_empty())
        .unwrap_or("0s".into())
}

/// Returns what is said of an eviction or a blocked node, after its name.
pub fn disruption(effect: &Effect) -> String {
    let facts = effect.pod.iter().map(|pod| {
        let gpus = (pod.gpus > 0).then(|| count(usize::try_from(pod.gpus).unwrap_or(usize::MAX), "GPU"));
        let running =
            pod.running_seconds.map_or("not started".into(), |seconds| format!("running for {}", age(seconds)));
        let parts = [pod.job.clone(), Some(format!("on {}", pod.node)), gpus, Some(running)];
        Vec::from_iter(parts.into_iter().flatten()).join(", ")
    });
    Vec::from_iter(facts.chain((!effect.detail.is_empty()).then(|| effect.detail.clone()))).join("; ")
}

/// Lists the first `limit` names and counts the rest, as in `a, b and 3 more`.
pub fn list_names(names: &[&str], limit: usize, quote: fn(&str) -> String) -> String {
    let named = Vec::from_iter(names.iter().take(limit).map(|name| quote(name))).join(", ");
    if names.len() > limit { format!("{named} and {} more", names.len() - limit) } else { named }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_longer_duration_is_less_exact() {
        let shown = [40, 9_990, 59_999, 61_000].map(|millis| duration(Duration::from_millis(millis)));
        assert_eq!(shown, ["0.0s", "9.9s", "59s", "1m01s"]);
    }
}
