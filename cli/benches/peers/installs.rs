//! One round of measurements with each tool: install, plan, upgrade and destroy the EGS vendor's sample config. The
//! vendor is Avesha, and EGS is its GPU platform.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;
use std::time::Duration;

use serde_json::Value;

use crate::relay::Relay;
use crate::results::{Change, Results, Sample, Tool, Work};
use crate::sample::{self, CONFIG, HUB, SCRIPTS};
use crate::workspace::{KUBECONFIG, Workspace};
use crate::{Bench, Result, helmfile, meter, tofu};

const ROUND_TRIP: Duration = Duration::from_millis(100);
const WORKERS: [&str; 2] = ["east", "west"];

fn install_with_egs<'a>(bench: &'a Bench, results: &mut Results) -> Result<Workspace<'a>> {
    let workspace = sample::workspace(bench, &[])?;
    let install = timed(&workspace, "apply")?;
    sample::check_installed(&workspace, &[])?;
    results.add(Work::Install, Tool::Egs, install);
    Ok(workspace)
}

pub fn against_helmfile(bench: &Bench, results: &mut Results) -> Result {
    let workspace = install_with_egs(bench, results)?;
    let releases = sample::releases(&workspace)?;
    helmfile::against_render(&workspace, &releases, results)?;
    drop(workspace);
    helmfile::install(bench, &releases, results).map(drop)
}

pub fn against_planners(bench: &Bench, results: &mut Results) -> Result {
    let workspace = install_with_egs(bench, results)?;
    let releases = sample::releases(&workspace)?;

    results.repeat(Work::NoChange, Tool::Egs, || plan_without_helm(&workspace))?;
    plan_with_latency(&workspace, results)?;
    helmfile::against_render(&workspace, &releases, results)?;
    Change::ALL.into_iter().try_for_each(|change| plan_a_change(&workspace, change, results))?;
    for (earlier, change) in Change::ALL.into_iter().enumerate() {
        edit_config(&workspace, change)?;
        let upgrade = timed(&workspace, "apply")?;
        sample::check_upgraded(&workspace, earlier + 1)?;
        results.add(Work::Upgrade(change), Tool::Egs, upgrade);
    }
    let by_egs = destroy(&workspace)?;
    // egs keeps the worker's namespace, which the worker itself would delete.
    check_leftovers(&workspace, &["namespace/kubeslice-system".to_owned()])?;
    results.add(Work::Destroy, Tool::Egs, by_egs);
    drop(workspace);

    let workspace = helmfile::install(bench, &releases, results)?;
    let by_helmfile = helmfile::destroy(&workspace)?;
    let mut delete = workspace.command("kubectl", &format!("--context {HUB} delete"));
    let by_kubectl = workspace.time(delete.args(leftovers(&workspace)?))?;
    results.add(Work::DestroyKeeping, Tool::Helmfile, by_helmfile);
    results.add(Work::Destroy, Tool::HelmfileAndKubectl, by_helmfile.followed_by(by_kubectl));
    drop(workspace);

    let workspace = helmfile::install(bench, &releases, results)?;
    helmfile::upgrade(&workspace, &releases, results)?;
    helmfile::destroy(&workspace)?;
    results.add(Work::DestroyKeeping, Tool::Egs, destroy_keeping(&workspace)?);
    drop(workspace);

    tofu::measure(bench, &releases, results)
}

/// Times a destroy in which egs uninstalls every release and runs its hooks, as the peers do. A running worker would
/// uninstall itself, which its stand-in does at once, so the worker is stopped first.
fn destroy(workspace: &Workspace) -> Result<Sample> {
    let kubectl = |arguments| workspace.command("kubectl", &format!("--context {HUB} {arguments}"));
    meter::run(&mut kubectl("-n kubeslice-system delete deployment kubeslice-operator --cascade=foreground"))?;
    let patch = "-n kubeslice-avesha patch clusters.controller.kubeslice.io worker-1 --type merge --patch";
    meter::run(kubectl(patch).arg(r#"{"metadata": {"finalizers": null}}"#))?;
    let sample = timed(workspace, "destroy")?;
    sample::check_releases(workspace, HUB, 0).map(|()| sample)
}

/// Installs the sample where Helmfile has left its CRDs and namespaces, and times the destroy. egs keeps them, since it
/// did not create them.
fn destroy_keeping(workspace: &Workspace) -> Result<Sample> {
    let left = leftovers(workspace)?;
    timed(workspace, "apply")?;
    sample::check_installed(workspace, &[])?;
    let sample = destroy(workspace)?;
    check_leftovers(workspace, &left).map(|()| sample)
}

fn check_leftovers(workspace: &Workspace, expected: &[String]) -> Result {
    match leftovers(workspace)? {
        left if left == expected => Ok(()),
        left => Err(format!("egs should leave {expected:?}, and has left {left:?}").into()),
    }
}

/// Lists the CRDs, and the namespaces that a new cluster lacks.
fn leftovers(workspace: &Workspace) -> Result<Vec<String>> {
    let listing = format!("--context {HUB} get customresourcedefinitions,namespaces --output name");
    let (_, names) = meter::run(&mut workspace.command("kubectl", &listing))?;
    let is_built_in = |name: &&str| name.starts_with("namespace/kube-") || *name == "namespace/default";
    Ok(names.lines().filter(|name| !is_built_in(name)).map(str::to_owned).collect())
}

fn edit_config(workspace: &Workspace, change: Change) -> Result {
    let mut config = workspace.read(CONFIG)?;
    change.edit_config(&mut config);
    workspace.write(CONFIG, &config)
}

pub fn against_scripts(bench: &Bench, results: &mut Results) -> Result {
    let mut install = |work, tool, workers: &[&str]| {
        let workspace = sample::workspace(bench, workers)?;
        let sample =
            if tool == Tool::Egs { timed(&workspace, "apply")? } else { workspace.time(&mut scripts(&workspace))? };
        sample::check_installed(&workspace, workers).map(|()| results.add(work, tool, sample))
    };
    install(Work::Install, Tool::Scripts, &[])?;
    install(Work::InstallThreeClusters, Tool::Egs, &WORKERS)?;
    install(Work::InstallThreeClusters, Tool::Scripts, &WORKERS)
}

fn scripts(workspace: &Workspace) -> Command {
    let mut command = workspace.command("bash", "-ec");
    command.arg(SCRIPTS.map(|script| format!("bash {script} --input-yaml {CONFIG}")).join("; "));
    command
}

fn timed(workspace: &Workspace, command: &str) -> Result<Sample> {
    let (sample, events) =
        workspace.measure(workspace.egs(command).args(["--auto-approve", "--timings", "--format=json"]))?;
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
pub fn plan_without_helm(workspace: &Workspace) -> Result<Sample> {
    let stub = workspace.path("bin/helm");
    fs::write(&stub, "#!/bin/sh\n: >\"$0.started\"\nexit 1\n")?;
    fs::set_permissions(&stub, fs::Permissions::from_mode(0o755))?;
    let outcome = workspace.time(&mut workspace.egs("plan --detailed-exitcode"));
    fs::remove_file(stub)?;
    if workspace.path("bin/helm.started").exists() { Err("a plan with no change started Helm".into()) } else { outcome }
}

/// Times plans through a relay that adds [`ROUND_TRIP`] of network latency.
fn plan_with_latency(workspace: &Workspace, results: &mut Results) -> Result {
    let (direct, mut relayed) = (workspace.read(KUBECONFIG)?, workspace.read(KUBECONFIG)?);
    let cluster = &mut relayed["clusters"][0]["cluster"];
    let relay = Relay::to(cluster["server"].as_str().unwrap_or_default(), ROUND_TRIP)?;
    cluster["server"] = relay.url.clone().into();
    // By default, the endpoint that workers use comes from the kubeconfig. Pin it, so that the relay's address does not
    // count as a change.
    let (written, mut config) = (fs::read(workspace.path(CONFIG))?, workspace.read(CONFIG)?);
    let endpoint = &direct["clusters"][0]["cluster"]["server"];
    config["kubeslice_controller_egs"]["inline_values"]["kubeslice"]["controller"]["endpoint"] = endpoint.clone();
    config["kubeslice_worker_egs"][0]["worker_endpoint_override"] = endpoint.clone();
    workspace.write(KUBECONFIG, &relayed).and_then(|()| workspace.write(CONFIG, &config))?;
    results.repeat(Work::NoChangeWithLatency, Tool::Egs, || plan_without_helm(workspace))?;
    workspace.write(KUBECONFIG, &direct)?;
    Ok(fs::write(workspace.path(CONFIG), written)?)
}

fn plan_a_change(workspace: &Workspace, change: Change, results: &mut Results) -> Result {
    let written = fs::read(workspace.path(CONFIG))?;
    edit_config(workspace, change)?;
    results.repeat(Work::Changed(change), Tool::Egs, || {
        let (sample, plan) = workspace.measure(&mut workspace.egs("plan --format json"))?;
        let plan: Value = serde_json::from_str(&plan)?;
        let is_shown = plan["changes"][0]["objects"].to_string().contains(":edited") && plan["changes"][1].is_null();
        if is_shown {
            Ok(sample)
        } else {
            Err(format!("the plan does not show the edit of {}", change.release()).into())
        }
    })?;
    Ok(fs::write(workspace.path(CONFIG), written)?)
}
