//! Installs the same chart with egs on the cluster `hub` and with plain Helm on the cluster `west`, and compares the
//! results.

use std::time::Duration;

use serde_json::{Value, json};

use super::difference::assert_same;
use super::random::{Placeholders, RandomLines};
use super::side::{Side, Snapshot};
use super::{Helm, record};
use crate::support::{Outcome, Project, block_on};

/// Creates a project with two private clusters that keep audit logs.
pub fn two_clusters() -> Project {
    let mut project = Project::with_own_sandbox();
    project.config("");
    project.egs("sandbox up").env("EGS_SANDBOX_AUDIT_DIR", project.path("audit")).run().assert_success();
    project.set_env("KUBECONFIG", project.sandbox_kubeconfig());
    project
}

/// One release on both clusters. `ours` is the cluster that egs writes to, and `theirs` is Helm's.
pub struct Comparison<'a> {
    project: &'a Project,
    /// The name of the stack, the release, its namespace, and the project's folder that holds `chart/`.
    name: &'a str,
    /// The Helm to compare with. egs also renders the chart with it.
    helm: Helm,
    pub ours: Side<'a>,
    pub theirs: Side<'a>,
    /// Each side's hooks from every revision so far, since an uninstall leaves no release record to read them from.
    hooks: [Vec<Value>; 2],
}

/// The settings that both egs and Helm get.
#[derive(Clone, Default)]
pub struct Settings {
    /// The values files, relative to the comparison's folder.
    pub values_files: Vec<&'static str>,
    pub flags: &'static str,
    /// Entries for egs's `readiness` key. Helm does not wait for custom resources, so it needs no equivalent.
    pub readiness: Vec<Value>,
}

/// The result of one command on one cluster: its objects and release records, and the order of its writes.
pub struct RunResult {
    pub snapshot: Snapshot,
    pub order: Vec<String>,
}

impl<'a> Comparison<'a> {
    pub fn new(project: &'a Project, name: &'a str, helm: Helm) -> Comparison<'a> {
        project.use_helm_at(&helm.path());
        let [ours, theirs] = ["hub", "west"].map(|cluster| Side::new(project, cluster, name));
        Comparison { project, name, helm, ours, theirs, hooks: Default::default() }
    }

    /// Installs or upgrades with both tools, and asserts that both exit with `code` and give the same result.
    #[track_caller]
    pub fn deploy(&mut self, settings: &Settings, code: i32) -> RunResult {
        let Settings { values_files, flags, readiness } = settings;
        let (name, wait) = (self.name, self.helm.wait_flag());
        let chart = json!({
            "type": "chart", "chart": "./chart", "release": name, "namespace": name,
            "values_files": values_files, "helm_flags": flags, "readiness": readiness,
        });
        let config =
            json!({"version": 1, "name": name, "clusters": {"hub": {"context": "hub"}}, "resources": {"app": chart}});
        self.project.write(&format!("{name}/egs.yaml"), &config.to_string());
        let values: String = values_files.iter().map(|file| format!(" -f {name}/{file}")).collect();
        let source = format!("{name} {name}/chart -n {name}{values}");

        let helm = self.theirs.cluster.helm(&format!("upgrade --install {source} {wait} {flags}")).spawn();
        let egs = self.egs("apply --auto-approve");
        helm.finish().assert_code(code);
        egs.assert_code(code);

        let snapshots = [self.ours.snapshot(), self.theirs.snapshot()];
        self.mask_volume_names(&snapshots);
        self.mask_random_values(&snapshots, &source);
        let is_install = snapshots[1].releases().len() == 1;
        let [mut ours, mut theirs] = self.with_orders(snapshots, is_install);
        let whole = |side: &Side, RunResult { snapshot, order }: &mut RunResult| {
            side.random.replace_in(&mut snapshot.objects);
            side.random.replace_in(&mut snapshot.records);
            json!({"order": order, "objects": snapshot.objects, "records": snapshot.records})
        };
        assert_same("egs against Helm", &whole(&self.ours, &mut ours), &whole(&self.theirs, &mut theirs));
        ours
    }

    /// Uninstalls with both tools, and returns egs's result and then Helm's.
    #[track_caller]
    pub fn uninstall(&mut self) -> [RunResult; 2] {
        let helm = self.theirs.cluster.helm(&format!("uninstall {0} -n {0}", self.name)).spawn();
        self.egs("destroy --auto-approve").assert_success();
        helm.finish().assert_success();
        let snapshots = [self.ours.snapshot(), self.theirs.snapshot()];
        self.with_orders(snapshots, false)
    }

    pub fn egs(&self, arguments: &str) -> Outcome {
        self.project.egs(&format!("{arguments} -f {}/egs.yaml", self.name)).run()
    }

    /// Runs Helm on the release that egs wrote, and asserts that it succeeds.
    #[track_caller]
    pub fn run_helm_on_ours(&mut self, helm: Helm, arguments: &str) -> Snapshot {
        self.ours.cluster.helm_at(&helm.path(), &format!("{arguments} -n {}", self.name)).run().assert_success();
        let mut snapshot = self.ours.snapshot();
        self.ours.random.replace_in(&mut snapshot.objects);
        snapshot
    }

    fn with_orders(&mut self, snapshots: [Snapshot; 2], is_install: bool) -> [RunResult; 2] {
        let mut known = self.hooks.iter_mut();
        snapshots.map(|snapshot| {
            let hooks = known.next().unwrap();
            hooks.extend(snapshot.releases().into_iter().flat_map(record::hooks).cloned());
            RunResult { order: snapshot.order(hooks, is_install, self.helm), snapshot }
        })
    }

    /// Gives the two sides' provisioned volumes the same placeholder. A chart may look up its PVC's volume, which puts
    /// the allocated name into the release record.
    fn mask_volume_names(&mut self, [ours, theirs]: &[Snapshot; 2]) {
        for (path, object) in ours.objects.as_object().unwrap() {
            let volumes = [object, &theirs.objects[path]].map(|claim| claim["spec"]["volumeName"].as_str());
            if let [Some(our_volume), Some(their_volume)] = volumes
                && volumes.iter().flatten().all(|name| name.starts_with("pvc-"))
            {
                Placeholders::pair([(our_volume, &mut self.ours.random), (their_volume, &mut self.theirs.random)]);
            }
        }
    }

    fn mask_random_values(&mut self, snapshots: &[Snapshot; 2], source: &str) {
        let [ours, theirs] = snapshots
            .each_ref()
            .map(|snapshot| snapshot.releases().into_iter().map(record::rendered).collect::<String>());
        if ours == theirs {
            return;
        }
        let version = block_on(self.theirs.cluster.client().apiserver_version()).unwrap().git_version;
        let template = format!("template {source} --kube-version {version}");
        let render = || self.theirs.cluster.helm(&template).run().assert_success().stdout;
        let first = render();
        // Wait a second, so that a timestamp in the chart differs between the two renders.
        std::thread::sleep(Duration::from_secs(1));
        let lines = RandomLines::between(&first, &render());
        lines.name([(&ours, &mut self.ours.random), (&theirs, &mut self.theirs.random)]);
    }
}
