//! Measures Helmfile on the releases of the EGS vendor's sample config. The vendor is Avesha, and EGS is its GPU
//! platform.

use std::process::Command;

use serde_json::json;

use crate::results::{Change, QUICK_REPEATS, Results, Sample, Tool, Work};
use crate::sample::{self, HUB, Release};
use crate::workspace::Workspace;
use crate::{Bench, Result};

/// The releases that are installed in the same wave as the worker, which mostly waits. Helmfile installs in waves, and
/// each wave waits for the whole previous one, so these releases, which nothing needs, would delay the first wave.
const DEFERRED: [&str; 2] = ["gpu-operator", "kt-postgresql"];
const DEFERRED_UNTIL: [&str; 1] = ["egs-controller"];

fn time(workspace: &Workspace, arguments: &str) -> Result<Sample> {
    workspace.time(&mut command(workspace, arguments))
}

fn command(workspace: &Workspace, arguments: &str) -> Command {
    let mut command = workspace.command("helmfile", arguments);
    command.env("HELMFILE_UPGRADE_NOTICE_DISABLED", "1");
    command
}

pub fn install<'a>(bench: &'a Bench, releases: &[Release], results: &mut Results) -> Result<Workspace<'a>> {
    let workspace = sample::workspace(bench, &[])?;
    write(&workspace, releases)?;
    let install = time(&workspace, "sync --skip-deps")?;
    sample::check_installed(&workspace, &[])?;
    results.add(Work::Install, Tool::Helmfile, install);
    Ok(workspace)
}

/// Times `egs render` and `helmfile template` in turns, in the workspace in which egs has installed the sample.
pub fn against_render(workspace: &Workspace, releases: &[Release], results: &mut Results) -> Result {
    write(workspace, releases)?;
    let kinds = |yaml: &str| yaml.lines().filter(|line| line.starts_with("kind: ")).count();
    for _ in 0..QUICK_REPEATS {
        let (ours, rendered) = workspace.measure(&mut workspace.egs("render"))?;
        let (theirs, templated) =
            workspace.measure(&mut command(workspace, "template --skip-deps --include-crds --skip-tests"))?;
        if kinds(&rendered) < kinds(&templated) {
            return Err(format!("egs rendered {} objects, and Helmfile {}", kinds(&rendered), kinds(&templated)).into());
        }
        results.add(Work::Render, Tool::Egs, ours);
        results.add(Work::Render, Tool::HelmfileTemplate, theirs);
    }
    Ok(())
}

/// Measures the previews and the upgrade of each [`Change`], in a workspace in which Helmfile has installed the sample.
pub fn upgrade(workspace: &Workspace, releases: &[Release], results: &mut Results) -> Result {
    let helmfile = |arguments: &str| time(workspace, arguments);
    for (earlier, change) in Change::ALL.into_iter().enumerate() {
        let release = releases.iter().find(|release| release.name == change.release()).ok_or("a release is missing")?;
        let (Release { name, namespace, chart, .. }, mut values) = (release, release.values.clone());
        change.set_tag(&mut values, "other");
        workspace.write(&values_file(release), &values)?;
        results.repeat(Work::Changed(change), Tool::HelmfileTemplate, || helmfile("template --skip-deps"))?;
        let dry_run = format!("upgrade {name} {chart} --namespace {namespace} --kube-context {HUB} --dry-run=server");
        results.repeat(Work::Changed(change), Tool::HelmDryRun, || {
            workspace.time(workspace.command("helm", &dry_run).args(["--values", &values_file(release)]))
        })?;
        let alone = helmfile(&format!("sync --skip-deps --selector name={name}"))?;
        results.add(Work::Upgrade(change), Tool::HelmfileOneRelease, alone);

        change.edit_values(&mut values);
        workspace.write(&values_file(release), &values)?;
        let upgrade = helmfile("sync --skip-deps")?;
        sample::check_upgraded(workspace, earlier + 1)?;
        results.add(Work::Upgrade(change), Tool::Helmfile, upgrade);
    }
    Ok(())
}

pub fn destroy(workspace: &Workspace) -> Result<Sample> {
    let sample = time(workspace, "destroy --skip-charts")?;
    sample::check_releases(workspace, HUB, 0).map(|()| sample)
}

/// Times `helmfile template` of the releases, and checks that it prints the new image `expected` times.
pub fn template(workspace: &Workspace, releases: &[Release], expected: usize) -> Result<Sample> {
    write(workspace, releases)?;
    let (sample, yaml) = workspace.measure(&mut command(workspace, "template --skip-deps"))?;
    match yaml.matches(":edited").count() {
        found if found == expected => Ok(sample),
        found => Err(format!("Helmfile rendered the new image {found} times, not {expected}").into()),
    }
}

fn values_file(release: &Release) -> String {
    format!("{}-{}.yaml", release.cluster, release.name)
}

fn write(workspace: &Workspace, releases: &[Release]) -> Result {
    let mut entries = Vec::new();
    for release in releases {
        workspace.write(&values_file(release), &release.values)?;
        let needs = if DEFERRED.contains(&&*release.name) { &DEFERRED_UNTIL } else { release.needs };
        let needed = releases.iter().filter(|other| needs.contains(&&*other.name));
        entries.push(json!({
            "name": release.name,
            "kubeContext": release.cluster,
            "namespace": release.namespace,
            "chart": release.chart,
            "wait": release.waits,
            "values": [values_file(release)],
            "needs": Vec::from_iter(needed.map(|other| format!("{}/{}", other.namespace, other.name))),
        }));
    }
    let file = json!({"helmDefaults": {"createNamespace": true}, "releases": entries});
    Ok(std::fs::write(workspace.path("helmfile.yaml"), serde_yaml::to_string(&file)?)?)
}
