//! Compares egs with Helm on a folder of third-party charts. The test runs only with `--ignored`.
//! `docs/reference/modules.md` describes the folder and the environment variables.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::time::Instant;
use std::{env, fs};

use serde_json::Value;

use super::comparison::{Comparison, Settings, two_clusters};
use super::difference::assert_same;
use super::side::Snapshot;
use super::{Helm, normalise, record};
use crate::support::Project;

#[test]
#[ignore = "needs EGS_CHARTS"]
#[expect(clippy::print_stderr, reason = "each chart's outcome is the result")]
fn each_chart_matches_helm_and_helm_can_roll_it_back_and_uninstall_it() {
    let folder = PathBuf::from(env::var_os("EGS_CHARTS").expect("EGS_CHARTS names no folder of charts"));
    let helm = match env::var("EGS_CHARTS_HELM").as_deref() {
        Ok("3.15") => Helm::Oldest,
        Ok("3") | Err(_) => Helm::Three,
        Ok("4") => Helm::Four,
        Ok(other) => panic!("EGS_CHARTS_HELM is {other}, and not 3.15, 3 or 4"),
    };
    let (mut clusters, mut failed) = (None, Vec::new());
    for name in chosen_charts(&folder) {
        let project = clusters.get_or_insert_with(two_clusters);
        let (start, mut stage) = (Instant::now(), "copy");
        let outcome = catch_unwind(AssertUnwindSafe(|| check(project, &folder, &name, helm, &mut stage)));
        let seconds = start.elapsed().as_secs();
        match outcome {
            Ok(summary) => eprintln!("{name}: passed in {seconds} s, with {summary}"),
            Err(_) => {
                eprintln!("{name}: FAILED after {seconds} s, at: {stage}");
                failed.push(format!("{name}: {stage}"));
                // Start new clusters, because this chart's leftovers could fail the next chart.
                clusters = None;
            }
        }
    }
    assert_eq!(failed, [""; 0]);
}

fn chosen_charts(folder: &Path) -> Vec<String> {
    if let Ok(names) = env::var("EGS_CHARTS_ONLY") {
        return names.split(',').map(str::to_owned).collect();
    }
    let entries = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap());
    let charts = entries.filter(|entry| entry.path().join("Chart.yaml").exists());
    let mut names = Vec::from_iter(charts.map(|entry| entry.file_name().into_string().unwrap()));
    assert!(!names.is_empty(), "{} holds no chart", folder.display());
    names.sort();
    names
}

fn check(project: &Project, folder: &Path, name: &str, helm: Helm, stage: &mut &str) -> String {
    project.copy_fixture_to(folder.join(name).canonicalize().unwrap().to_str().unwrap(), &format!("{name}/chart"));
    let beside = |file: &'static str| {
        let (source, copy) = (folder.join(format!("{name}.{file}")), project.path(name).join(file));
        source.exists().then(|| fs::copy(source, copy).map(|_| file).unwrap())
    };
    let values_files = Vec::from_iter(beside("values.yaml"));
    let entries = |file| serde_yaml::from_str(&project.read(&format!("{name}/{file}"))).unwrap();
    let readiness = beside("readiness.yaml").map(entries).unwrap_or_default();
    let mut settings = Settings { values_files, flags: "--timeout 3m", readiness };
    let mut comparison = Comparison::new(project, name, helm);

    *stage = "install";
    let installed = comparison.deploy(&settings, 0);

    *stage = "upgrade";
    project.edit(&format!("{name}/chart/Chart.yaml"), |chart| chart["version"] = next_patch(&chart["version"]).into());
    settings.values_files.extend(beside("upgrade.yaml"));
    let upgraded = comparison.deploy(&settings, 0);
    let (first, second) = (release_objects(&installed.snapshot), release_objects(&upgraded.snapshot));
    assert!(first != second, "the upgrade changes no object, so the chart needs {name}.upgrade.yaml");

    *stage = "plan";
    comparison.egs("plan --detailed-exitcode").assert_success();

    *stage = "rollback by Helm 4";
    assert_same(
        "revision 1",
        &release_objects(&comparison.run_helm_on_ours(Helm::Four, &format!("rollback {name} 1"))),
        &first,
    );
    *stage = "rollback by Helm 3";
    assert_same(
        "revision 2",
        &release_objects(&comparison.run_helm_on_ours(Helm::Three, &format!("rollback {name} 2"))),
        &second,
    );

    *stage = "uninstall by Helm 3";
    assert_uninstalled(&comparison.run_helm_on_ours(Helm::Three, &format!("uninstall {name}")));
    *stage = "second install";
    comparison.egs("apply --auto-approve").assert_success();
    *stage = "uninstall by Helm 4";
    assert_uninstalled(&comparison.run_helm_on_ours(Helm::Four, &format!("uninstall {name}")));

    *stage = "clearing the clusters";
    comparison.ours.clear();
    comparison.theirs.clear();
    let objects = installed.snapshot.objects.as_object().unwrap().len();
    format!("{objects} objects and {} hooks", record::hooks(installed.snapshot.releases()[0]).len())
}

/// Increments the patch version. Most charts put their version into labels, so this changes their objects and restarts
/// their pods.
fn next_patch(version: &Value) -> String {
    let (line, patch) = version.as_str().unwrap().split(['-', '+']).next().unwrap().rsplit_once('.').unwrap();
    format!("{line}.{}", patch.parse::<u32>().unwrap() + 1)
}

/// Returns the objects that belong to the release, which excludes its hooks and the CRDs of a `crds/` folder.
fn release_objects(snapshot: &Snapshot) -> Value {
    let objects = snapshot.objects.as_object().unwrap().iter();
    let marked =
        objects.filter(|(_, object)| object["metadata"]["annotations"]["meta.helm.sh/release-name"].is_string());
    marked.map(|(path, object)| (path.clone(), normalise::without_counters(object.clone()))).collect()
}

#[track_caller]
fn assert_uninstalled(snapshot: &Snapshot) {
    let release_objects = release_objects(snapshot);
    let is_kept = |object: &Value| object["metadata"]["annotations"]["helm.sh/resource-policy"] == "keep";
    let left = release_objects.as_object().unwrap().iter().filter(|(_, object)| !is_kept(object));
    let left = Vec::from_iter(left.chain(snapshot.records.as_object().unwrap()).map(|(path, _)| path));
    assert!(left.is_empty(), "the uninstall has left {left:#?}");
}
