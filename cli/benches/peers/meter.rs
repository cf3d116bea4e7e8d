//! Measures the wall time, CPU time, memory and disk writes of one command, using Linux's `/proc`.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::io::{Read, Seek};
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use crate::Result;
use crate::results::Sample;

/// The unit of times in `/proc`, which is the same on every Linux.
const TICKS_PER_SECOND: f64 = 100.0;
const LINES_QUOTED: usize = 15;

/// Runs the command, and returns its measurements and standard output. A failed command is an error, never a sample.
pub fn run(command: &mut Command) -> Result<(Sample, String)> {
    let (mut stdout, mut stderr) = (tempfile::tempfile()?, tempfile::tempfile()?);
    command.stdin(Stdio::null()).stdout(stdout.try_clone()?).stderr(stderr.try_clone()?);
    let (preexisting, cpu, disk, began) = (processes().collect(), children_cpu(), disk_bytes(), Instant::now());
    let mut child = command.spawn().map_err(|error| format!("cannot run {:?}: {error}", command.get_program()))?;
    let (root, (running, ended)) = (child.id(), mpsc::channel());
    let watcher = thread::spawn(move || peak_memory(root, preexisting, &ended));
    let (status, seconds) = (child.wait()?, began.elapsed().as_secs_f64());
    drop(running);
    let memory_bytes = watcher.join().map_err(|_| "cannot watch the memory")?;
    let sample = Sample {
        seconds,
        cpu_seconds: children_cpu() - cpu,
        memory_bytes,
        disk_bytes: disk_bytes() - disk,
        ..Sample::default()
    };
    let stdout = text(&mut stdout)?;
    if !status.success() {
        let log = stdout + &text(&mut stderr)?;
        let lines: Vec<&str> = log.lines().collect();
        let tail = lines[lines.len().saturating_sub(LINES_QUOTED)..].join("\n");
        return Err(format!("{:?} failed ({status}):\n{tail}", command.get_program()).into());
    }
    Ok((sample, stdout))
}

/// Returns the CPU time of all processes whose working directory is inside `folder`.
pub fn cpu_within(folder: &Path) -> f64 {
    let is_within = |id: &u32| fs::read_link(format!("/proc/{id}/cwd")).is_ok_and(|cwd| cwd.starts_with(folder));
    processes().filter(is_within).map(|id| cpu(&id.to_string(), 11)).sum()
}

fn text(file: &mut fs::File) -> Result<String> {
    let mut bytes = Vec::new();
    file.rewind().and_then(|()| file.read_to_end(&mut bytes))?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

fn processes() -> impl Iterator<Item = u32> {
    fs::read_dir("/proc").into_iter().flatten().filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
}

/// Returns the CPU time of the child processes that have been waited for, including their descendants.
fn children_cpu() -> f64 {
    cpu("self", 13)
}

/// Returns the sum of user and system time. They are adjacent fields of `/proc/PID/stat`, starting `position` fields
/// after the program's name.
fn cpu(process: &str, position: usize) -> f64 {
    let stat = fs::read_to_string(format!("/proc/{process}/stat")).unwrap_or_default();
    let fields = stat.rsplit(')').next().unwrap_or_default().split_whitespace();
    fields.skip(position).take(2).filter_map(|ticks| ticks.parse::<f64>().ok()).sum::<f64>() / TICKS_PER_SECOND
}

/// Returns the bytes written to disk by this process and by the children that it has waited for.
fn disk_bytes() -> f64 {
    field(&fs::read_to_string("/proc/self/io").unwrap_or_default(), "write_bytes:")
}

pub fn field(table: &str, name: &str) -> f64 {
    let number = |line: &str| line.strip_prefix(name)?.split_whitespace().next()?.parse().ok();
    table.lines().find_map(number).unwrap_or_default()
}

/// Polls until `ended` closes, and returns the peak total resident memory of `root` and its descendants.
fn peak_memory(root: u32, preexisting: HashSet<u32>, ended: &Receiver<()>) -> f64 {
    let (began, mut peak) = (Instant::now(), 0.0_f64);
    loop {
        let status = |id: u32| Some((id, fs::read_to_string(format!("/proc/{id}/status")).ok()?));
        let fresh: HashMap<u32, String> =
            processes().filter(|id| !preexisting.contains(id)).filter_map(status).collect();
        let parent = |id: &u32| fresh.get(id).map(|status| field(status, "PPid:") as u32);
        let is_in_tree = |id: u32| std::iter::successors(Some(id), parent).take(fresh.len()).any(|id| id == root);
        let tree = || fresh.iter().filter(|(id, _)| is_in_tree(**id)).map(|(_, status)| status);
        // The kernel's high-water mark for each process catches a peak between two polls.
        let high_water_marks = tree().map(|status| field(status, "VmHWM:"));
        peak = high_water_marks.fold(peak.max(tree().map(|status| field(status, "VmRSS:")).sum()), f64::max);
        // Polling uses CPU too, so a long command is polled less often.
        let pause = (began.elapsed() / 20).clamp(Duration::from_millis(10), Duration::from_millis(100));
        if ended.recv_timeout(pause) != Err(RecvTimeoutError::Timeout) {
            return peak * 1024.0;
        }
    }
}
