//! Renders the results of `egs status` and `egs preflight` as text.

use console::{Style, style};
use egs_providers::inspect::preflight::{Check, Report, Verdict};
use egs_providers::inspect::{Condition, GpuNode, Health, Status};

use super::words::count;
use super::{columns, escape};

const MAX_PROBLEMS: usize = 10;

fn mark(verdict: Verdict) -> (char, Style) {
    match verdict {
        Verdict::Pass => ('✓', Style::new().green()),
        Verdict::Warn => ('!', Style::new().yellow()),
        Verdict::Fail => ('✗', Style::new().red()),
    }
}

pub fn status(status: &Status, title: &str) -> String {
    let row = |it: &Health| {
        let (word, verdict) = match it.health {
            Condition::Healthy => ("healthy", Verdict::Pass),
            Condition::Applied => ("applied", Verdict::Pass),
            Condition::Unhealthy => ("unhealthy", Verdict::Fail),
            Condition::Absent => ("absent", Verdict::Fail),
            Condition::Unknown => ("unknown", Verdict::Fail),
        };
        let (sign, colour) = mark(verdict);
        let [address, type_name, cluster] =
            [&it.address, &it.type_name, it.cluster.as_deref().unwrap_or("-")].map(escape::line);
        [
            colour.apply_to(format!("{sign} {word}")).to_string(),
            cluster,
            type_name,
            address,
            escape::line(it.version.as_deref().unwrap_or_default()),
        ]
    };
    let mut resources = Vec::from_iter(&status.resources);
    resources.sort_by_key(|it| &it.cluster);
    let mut text = String::new();
    for (line, it) in columns(&Vec::from_iter(resources.iter().map(|it| row(it)))).iter().zip(&resources) {
        text += &format!("{line}\n");
        text.extend(it.problems.iter().take(MAX_PROBLEMS).map(|problem| format!("      {}\n", escape::line(problem))));
        text.extend(it.rollback.iter().map(|rollback| format!("      {}\n", escape::line(rollback))));
        let more = it.problems.len().saturating_sub(MAX_PROBLEMS);
        text.extend((more > 0).then(|| format!("      and {more} more\n")));
    }
    text += "\n";
    text += &gpu_nodes(status);
    text.extend(status.ui.iter().map(|url| format!("UI: {}\n", escape::line(url))));
    text.extend(status.license.map(|is_there| match is_there {
        true => "Licence: present\n",
        false => "Licence: missing. `egs preflight` prints the fingerprint that it is issued for\n",
    }));
    let unhealthy = resources.iter().filter(|it| !matches!(it.health, Condition::Healthy | Condition::Applied)).count();
    let all = count(resources.len(), "resource");
    let verdict = match status.healthy {
        true => style(format!("{title} is healthy: {all}.")).green(),
        false => style(format!("{title} is not healthy: {unhealthy} of {all}.")).red(),
    };
    format!("{text}{}\n", verdict.bold())
}

fn gpu_nodes(status: &Status) -> String {
    let row = |node: &GpuNode| {
        let gpus = count(usize::try_from(node.gpus).unwrap_or(usize::MAX), "GPU");
        let driver = node.driver.as_ref().map_or("no driver".into(), |version| format!("driver {version}"));
        [&node.cluster, &node.name, &gpus, &driver, &node.state].map(|cell| escape::line(cell))
    };
    let rows = String::from_iter(
        columns(&Vec::from_iter(status.gpu_nodes.iter().map(row))).iter().map(|it| format!("  {it}\n")),
    );
    if rows.is_empty() { rows } else { format!("GPU nodes:\n{rows}\n") }
}

pub fn preflight(report: &Report) -> String {
    let mut text = checks(&report.checks);
    for cluster in &report.clusters {
        text += &format!("\n{}\n{}", style(escape::line(&cluster.name)).bold(), checks(&cluster.checks));
        text.extend(
            cluster.fingerprint.iter().map(|it| format!("    Fingerprint for a licence: {}\n", escape::line(it))),
        );
    }
    let all = || report.clusters.iter().flat_map(|cluster| &cluster.checks).chain(&report.checks);
    let [passed, warned, failed] =
        [Verdict::Pass, Verdict::Warn, Verdict::Fail].map(|it| all().filter(|check| check.result == it).count());
    let verdict = style(format!("{passed} passed, {}, {failed} failed.", count(warned, "warning"))).bold();
    format!("{text}\n{}\n", if report.passed { verdict.green() } else { verdict.red() })
}

fn checks(checks: &[Check]) -> String {
    let row = |check: &Check| {
        let (sign, colour) = mark(check.result);
        [format!("  {} {}", colour.apply_to(sign), check.check), escape::lines(&check.detail).replace('\n', "\n      ")]
    };
    let lines = columns(&Vec::from_iter(checks.iter().map(row))).into_iter().zip(checks);
    let fix = |check: &Check| check.fix.as_ref().map(|fix| format!("      fix: {}\n", escape::line(fix)));
    lines.map(|(line, check)| format!("{line}\n{}", fix(check).unwrap_or_default())).collect()
}
