//! One round of measurements with each tool: install, plan and destroy the EGS vendor's sample config.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;
use std::time::Duration;

use serde_json::Value;

use crate::line::Line;
use crate::results::{Change, Results, Sample, Tool, Work};
use crate::sample::{self, CONFIG, HUB, SCRIPTS};
use crate::site::{KUBECONFIG, Site};
use crate::{Bench, Result, helmfile, tofu};

const ROUND_TRIP: Duration = Duration::from_millis(100);
const WORKERS: [&str; 2] = ["east", "west"];

fn install_with_egs<'a>(bench: &'a Bench, results: &mut Results) -> Result<Site<'a>> {
    let site = sample::site(bench, &[])?;
    let install = timed(&site, "apply")?;
    sample::check_installed(&site, &[])?;
    results.add(Work::Install, Tool::Egs, install);
    Ok(site)
}

pub fn against_helmfile(bench: &Bench, results: &mut Results) -> Result {
    let releases = sample::releases(&install_with_egs(bench, results)?)?;
    helmfile::install(bench, &releases, results).map(drop)
}

pub fn against_planners(bench: &Bench, results: &mut Results) -> Result {
    let site = install_with_egs(bench, results)?;
    let releases = sample::releases(&site)?;

    results.repeat(Work::NoChange, Tool::Egs, || plan_without_helm(&site))?;
    plan_from_afar(&site, results)?;
    Change::ALL.into_iter().try_for_each(|change| plan_a_change(&site, change, results))?;
    let destroy = timed(&site, "destroy")?;
    sample::check_releases(&site, HUB, 0)?;
    results.add(Work::Destroy, Tool::Egs, destroy);
    drop(site);

    helmfile::measure(bench, &releases, results)?;
    tofu::measure(bench, &releases, results)
}

pub fn against_scripts(bench: &Bench, results: &mut Results) -> Result {
    let mut install = |work, tool, workers: &[&str]| {
        let site = sample::site(bench, workers)?;
        let sample = if tool == Tool::Egs { timed(&site, "apply")? } else { site.time(&mut scripts(&site))? };
        sample::check_installed(&site, workers).map(|()| results.add(work, tool, sample))
    };
    install(Work::Install, Tool::Scripts, &[])?;
    install(Work::InstallThree, Tool::Egs, &WORKERS)?;
    install(Work::InstallThree, Tool::Scripts, &WORKERS)
}

fn scripts(site: &Site) -> Command {
    let mut command = site.command("bash", "-ec");
    command.arg(SCRIPTS.map(|script| format!("bash {script} --input-yaml {CONFIG}")).join("; "));
    command
}

fn timed(site: &Site, command: &str) -> Result<Sample> {
    let (sample, events) = site.measure(site.egs(command).args(["--auto-approve", "--timings", "--format=json"]))?;
    let mut events = events.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    let timings = events.find(|event| event["event"] == "timings").unwrap_or_default();
    let seconds = |key: &str| timings[key].as_f64().ok_or(format!("egs {command} gave no `{key}`"));
    Ok(Sample {
        planning_seconds: seconds("planning_seconds")?,
        critical_path_seconds: seconds("critical_path_seconds")?,
        ..sample
    })
}

/// Times a plan. Fails if the plan has changes, or if egs starts Helm.
pub fn plan_without_helm(site: &Site) -> Result<Sample> {
    let trap = site.path("bin/helm");
    fs::write(&trap, "#!/bin/sh\n: >\"$0.started\"\nexit 1\n")?;
    fs::set_permissions(&trap, fs::Permissions::from_mode(0o755))?;
    let outcome = site.time(&mut site.egs("plan --detailed-exitcode"));
    fs::remove_file(trap)?;
    if site.path("bin/helm.started").exists() { Err("a plan with no change started Helm".into()) } else { outcome }
}

/// Times plans through a relay that adds [`ROUND_TRIP`] of network latency.
fn plan_from_afar(site: &Site, results: &mut Results) -> Result {
    let (near, mut afar) = (site.read(KUBECONFIG)?, site.read(KUBECONFIG)?);
    let cluster = &mut afar["clusters"][0]["cluster"];
    let line = Line::to(cluster["server"].as_str().unwrap_or_default(), ROUND_TRIP)?;
    cluster["server"] = line.url.clone().into();
    // By default, the endpoint that workers use comes from the kubeconfig. Pin it, so that the relay's address does not
    // count as a change.
    let (written, mut config) = (fs::read(site.path(CONFIG))?, site.read(CONFIG)?);
    let endpoint = &near["clusters"][0]["cluster"]["server"];
    config["kubeslice_controller_egs"]["inline_values"]["kubeslice"]["controller"]["endpoint"] = endpoint.clone();
    config["kubeslice_worker_egs"][0]["worker_endpoint_override"] = endpoint.clone();
    site.write(KUBECONFIG, &afar).and_then(|()| site.write(CONFIG, &config))?;
    results.repeat(Work::NoChangeAfar, Tool::Egs, || plan_without_helm(site))?;
    site.write(KUBECONFIG, &near)?;
    Ok(fs::write(site.path(CONFIG), written)?)
}

fn plan_a_change(site: &Site, change: Change, results: &mut Results) -> Result {
    let (written, mut config) = (fs::read(site.path(CONFIG))?, site.read(CONFIG)?);
    change.edit_config(&mut config);
    site.write(CONFIG, &config)?;
    results.repeat(Work::Changed(change), Tool::Egs, || {
        let (sample, plan) = site.measure(&mut site.egs("plan --format json"))?;
        let plan: Value = serde_json::from_str(&plan)?;
        let is_shown = plan["changes"][0]["objects"].to_string().contains(":edited") && plan["changes"][1].is_null();
        if is_shown {
            Ok(sample)
        } else {
            Err(format!("the plan does not show the edit of {}", change.release()).into())
        }
    })?;
    Ok(fs::write(site.path(CONFIG), written)?)
}
