//! Gives the same chart to egs on `hub` and to plain Helm on `west`, and compares what they do.

use std::time::Duration;

use serde_json::{Value, json};

use super::difference::assert_same;
use super::random::{Names, RandomLines};
use super::side::{Side, Snapshot};
use super::{Helm, record};
use crate::support::{Outcome, Project, block_on};

/// A project whose two clusters are its own, and keep audit logs.
pub fn two_clusters() -> Project {
    let mut project = Project::with_own_sandbox();
    project.config("");
    project.egs("sandbox up").env("EGS_SANDBOX_AUDIT_DIR", project.path("audit")).run().assert_success();
    project.set_env("KUBECONFIG", project.sandbox_kubeconfig());
    project
}

pub struct Comparison<'a> {
    project: &'a Project,
    /// The name of the stack, the release, its namespace, and the project's folder that holds `chart/`.
    name: &'a str,
    /// egs renders with the Helm that it is compared with.
    helm: Helm,
    pub ours: Side<'a>,
    pub theirs: Side<'a>,
    /// The hooks of every revision so far, since an uninstall leaves no record to read them from.
    hooks: [Vec<Value>; 2],
}

/// What both programs are asked for.
#[derive(Clone, Default)]
pub struct Settings {
    /// Relative to the comparison's folder.
    pub values_files: Vec<&'static str>,
    pub flags: &'static str,
    /// Entries for the key of that name. Helm waits for no custom resource, so it needs none.
    pub readiness: Vec<Value>,
}

/// What egs did, which is what Helm did.
pub struct Agreed {
    pub snapshot: Snapshot,
    pub order: Vec<String>,
}

impl<'a> Comparison<'a> {
    pub fn new(project: &'a Project, name: &'a str, helm: Helm) -> Comparison<'a> {
        project.use_helm_at(&helm.path());
        let [ours, theirs] = ["hub", "west"].map(|cluster| Side::new(project, cluster, name));
        Comparison { project, name, helm, ours, theirs, hooks: Default::default() }
    }

    /// Installs or upgrades with both programs, which must end with `code`.
    #[track_caller]
    pub fn deploy(&mut self, settings: &Settings, code: i32) -> Agreed {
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
        self.name_volumes(&snapshots);
        self.name_random_values(&snapshots, &source);
        let is_install = snapshots[1].releases().len() == 1;
        let [mut ours, mut theirs] = self.with_orders(snapshots, is_install);
        let whole = |side: &Side, Agreed { snapshot, order }: &mut Agreed| {
            side.random.put_into(&mut snapshot.objects);
            side.random.put_into(&mut snapshot.records);
            json!({"order": order, "objects": snapshot.objects, "records": snapshot.records})
        };
        assert_same("egs against Helm", &whole(&self.ours, &mut ours), &whole(&self.theirs, &mut theirs));
        ours
    }

    /// Gives what egs did, and what Helm did.
    #[track_caller]
    pub fn uninstall(&mut self) -> [Agreed; 2] {
        let helm = self.theirs.cluster.helm(&format!("uninstall {0} -n {0}", self.name)).spawn();
        self.egs("destroy --auto-approve").assert_success();
        helm.finish().assert_success();
        let snapshots = [self.ours.snapshot(), self.theirs.snapshot()];
        self.with_orders(snapshots, false)
    }

    pub fn egs(&self, arguments: &str) -> Outcome {
        self.project.egs(&format!("{arguments} -f {}/egs.yaml", self.name)).run()
    }

    /// Runs Helm on the release that egs wrote, which must succeed.
    #[track_caller]
    pub fn hand_to(&mut self, helm: Helm, arguments: &str) -> Snapshot {
        self.ours.cluster.helm_at(&helm.path(), &format!("{arguments} -n {}", self.name)).run().assert_success();
        let mut snapshot = self.ours.snapshot();
        self.ours.random.put_into(&mut snapshot.objects);
        snapshot
    }

    fn with_orders(&mut self, snapshots: [Snapshot; 2], is_install: bool) -> [Agreed; 2] {
        let mut known = self.hooks.iter_mut();
        snapshots.map(|snapshot| {
            let hooks = known.next().unwrap();
            hooks.extend(snapshot.releases().into_iter().flat_map(record::hooks).cloned());
            Agreed { order: snapshot.order(hooks, is_install, self.helm), snapshot }
        })
    }

    /// A chart may look up its claim's volume, and so put that allocated name into the record.
    fn name_volumes(&mut self, [ours, theirs]: &[Snapshot; 2]) {
        for (path, object) in ours.objects.as_object().unwrap() {
            let volumes = [object, &theirs.objects[path]].map(|claim| claim["spec"]["volumeName"].as_str());
            if let [Some(our_volume), Some(their_volume)] = volumes
                && volumes.iter().flatten().all(|name| name.starts_with("pvc-"))
            {
                Names::pair([(our_volume, &mut self.ours.random), (their_volume, &mut self.theirs.random)]);
            }
        }
    }

    fn name_random_values(&mut self, snapshots: &[Snapshot; 2], source: &str) {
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
        // A chart may print the time to the second.
        std::thread::sleep(Duration::from_secs(1));
        let lines = RandomLines::between(&first, &render());
        lines.name([(&ours, &mut self.ours.random), (&theirs, &mut self.theirs.random)]);
    }
}
