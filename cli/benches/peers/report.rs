//! Formats the results of a benchmark run as a Markdown report.

use std::fmt::Write;
use std::process::Command;
use std::{fs, thread};

use crate::results::{Results, Tool, format_number, median, range};
use crate::targets::{self, Target};
use crate::{Bench, Result, meter};

pub fn markdown(bench: &Bench, results: &Results) -> Result<String> {
    let mut text = "| Work | Measure | Target | Result | |\n|---|---|--:|--:|---|\n".to_owned();
    let versions = versions(bench);
    for Target { work, measure, max, value } in targets::of(results, versions.contains("etcd 3.4.")) {
        let verdict = if value <= max { "met" } else { "**missed**" };
        writeln!(text, "| {work} | {measure} | {max} | {} | {verdict} |", format_number(value))?;
    }

    text += "\n| Work | Tool | Runs | Median s | Range s | Own CPU s | Servers' CPU s | Peak MB | Requests |\n";
    text += "|---|---|--:|--:|--:|--:|--:|--:|--:|\n";
    for ((work, tool), samples) in &results.0 {
        let (min, max) = range(samples, |it| it.seconds);
        let cells = [
            samples.len().to_string(),
            format_number(median(samples, |it| it.seconds)),
            format!("{}–{}", format_number(min), format_number(max)),
            format_number(median(samples, |it| it.cpu_seconds)),
            format_number(median(samples, |it| it.server_cpu_seconds)),
            format!("{:.0}", range(samples, |it| it.memory_bytes).1 / 1e6),
            format!("{:.0}", median(samples, |it| it.requests)),
        ];
        writeln!(text, "| {work} | {tool} | {} |", cells.join(" | "))?;
    }

    text += "\n| Work | Planning s | Critical path s |\n|---|--:|--:|\n";
    for ((work, _), samples) in results.0.iter().filter(|((_, tool), _)| *tool == Tool::Egs) {
        let (planning, path) =
            (median(samples, |it| it.planning_seconds), median(samples, |it| it.critical_path_seconds));
        if path > 0.0 {
            writeln!(text, "| {work} | {} | {} |", format_number(planning), format_number(path))?;
        }
    }
    writeln!(text, "\n{}\n{versions}", machine()?)?;
    Ok(text)
}

fn machine() -> Result<String> {
    let (cpus, memory) = (fs::read_to_string("/proc/cpuinfo")?, fs::read_to_string("/proc/meminfo")?);
    let model = cpus.lines().find_map(|line| Some(line.strip_prefix("model name")?.split_once(": ")?.1));
    let (cores, gigabytes) = (thread::available_parallelism()?, meter::field(&memory, "MemTotal:") * 1024.0 / 1e9);
    Ok(format!("Machine: {cores} cores of {}, {gigabytes:.0} GB", model.unwrap_or("an unknown processor")))
}

fn versions(bench: &Bench) -> String {
    let asked = [("helm", "version --short"), ("helmfile", "--version"), ("tofu", "version"), ("etcd", "--version")];
    let version = |(program, arguments): (&str, &str)| {
        let path = if program == "etcd" { bench.etcd.clone() } else { bench.tools.join("bin").join(program) };
        let (_, output) = meter::run(Command::new(path).args(arguments.split(' '))).ok()?;
        let word = output.split_whitespace().find(|word| word.contains('.'))?.split('+').next()?;
        Some(format!("{program} {}", word.trim_start_matches('v')))
    };
    format!(
        "Programs: {}",
        Vec::from_iter(asked.into_iter().chain([("kube-apiserver", "--version")]).filter_map(version)).join(", ")
    )
}
