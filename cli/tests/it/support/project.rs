//! The test project: a temporary folder to run egs in, with its own home folder, cache and `PATH`.

use std::ffi::{OsStr, OsString};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{env, fs};

use egs_providers::tools::{HelmMajor, Tool};
use tempfile::TempDir;

use super::cluster::Cluster;
use super::machine::{self, SandboxPermit};
use super::plan::Plan;
use super::process::{Invocation, Outcome};

/// The first lines of the config that [`Project::config`] writes.
const CONFIG_HEADER: &str = "version: 1\nname: $NAME\nclusters: {hub: {context: hub}, west: {context: west}}\n";

/// An isolated working folder for one test.
pub struct Project {
    root: TempDir,
    name: String,
    variables: Vec<(String, OsString)>,
    clusters: Clusters,
}

/// The clusters that a project can reach: none, those of a shared kubeconfig, or a private sandbox (local API servers
/// that egs starts).
enum Clusters {
    None,
    Shared(&'static Path),
    Sandbox { _permit: SandboxPermit },
}

impl Project {
    /// Creates a project that can reach no cluster.
    pub fn new() -> Project {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        let root = machine::scratch();
        for folder in ["project", "home", "cache", "bin", "tmp"] {
            fs::create_dir(root.path().join(folder)).unwrap();
        }
        let name = format!("test{}x", COUNT.fetch_add(1, Ordering::Relaxed));
        let project = Project { root, name, variables: Vec::new(), clusters: Clusters::None };
        project.put_on_path(&machine::program(Tool::Helm));
        project
    }

    /// Creates a project whose `KUBECONFIG` has the contexts `hub` and `west`, which egs treats as ordinary clusters.
    /// Other tests use them too, so put [`Project::name`] in every namespace, CRD group or node label that the test
    /// creates.
    pub fn on_shared_clusters() -> Project {
        // The first test that needs the shared sandbox starts it, and it stops when the process ends.
        static SHARED: LazyLock<(Project, PathBuf)> = LazyLock::new(|| {
            let host = Project::with_sandbox_tools();
            host.config("");
            host.egs("sandbox up").run().assert_success();
            let kubeconfig = host.sandbox_kubeconfig();
            (host, kubeconfig)
        });
        Project::on(&SHARED.1)
    }

    /// Creates a project on the clusters of a kubeconfig that other tests also use.
    pub fn on(kubeconfig: &'static Path) -> Project {
        let mut project = Project::new();
        project.clusters = Clusters::Shared(kubeconfig);
        project.set_env("KUBECONFIG", kubeconfig);
        project
    }

    /// Creates a project with a private sandbox, for a test that needs whole clusters to itself. The `plan`, `apply`
    /// and `destroy` methods then pass `--sandbox`, and the sandbox stops when the project is dropped. Blocks while too
    /// many other sandboxes run.
    pub fn with_own_sandbox() -> Project {
        let mut project = Project::with_sandbox_tools();
        project.clusters = Clusters::Sandbox { _permit: SandboxPermit::take() };
        project
    }

    fn with_sandbox_tools() -> Project {
        let project = Project::new();
        for tool in [Tool::Etcd, Tool::KubeApiserver, Tool::KubeControllerManager] {
            project.put_on_path(&machine::program(tool));
        }
        project
    }

    /// Simulates a checkout on another machine. The copy has the same name, environment variables and files, but no
    /// `.egs/`, and its own home folder and cache.
    pub fn checkout_elsewhere(&self) -> Project {
        let mut other = Project::new();
        (other.name, other.variables) = (self.name.clone(), self.variables.clone());
        other.copy_fixture(self.path("").to_str().unwrap());
        other
    }

    /// Returns a name that is valid for a stack or a namespace, and is not a substring of any other project's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Returns the absolute path of a file in the folder that egs runs in.
    pub fn path(&self, relative: &str) -> PathBuf {
        self.root.path().join("project").join(relative)
    }

    /// Writes a file and creates its parent folders. Each `$NAME` in `text` is replaced by the project's name.
    pub fn write(&self, relative: &str, text: &str) {
        let path = self.path(relative);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text.replace("$NAME", &self.name)).unwrap();
    }

    /// Writes an executable shell script.
    pub fn write_script(&self, relative: &str, body: &str) {
        let source = format!("{relative}.draft");
        self.write(&source, &format!("#!/bin/sh\n{body}\n"));
        // `install` creates the executable in another process. A file that this process opened for writing could be
        // inherited by another test's forked child, and running it would then fail with `ETXTBSY`.
        let (source, script) = (self.path(&source), self.path(relative));
        assert!(Command::new("install").args(["-m", "755"]).args([&source, &script]).status().unwrap().success());
        fs::remove_file(source).unwrap();
    }

    pub fn read(&self, relative: &str) -> String {
        fs::read_to_string(self.path(relative)).unwrap()
    }

    /// Writes `egs.yaml`: three lines with the version, the name and the clusters `hub` and `west`, then `body`.
    pub fn config(&self, body: &str) {
        self.write("egs.yaml", &format!("{CONFIG_HEADER}{body}\n"));
    }

    /// Parses a YAML file, lets `change` modify it, and writes it back.
    pub fn edit(&self, relative: &str, change: impl FnOnce(&mut serde_json::Value)) {
        let mut document = serde_yaml::from_str(&self.read(relative)).unwrap();
        change(&mut document);
        self.write(relative, &serde_yaml::to_string(&document).unwrap());
    }

    /// Copies the contents of a folder of `fixtures/` into the project.
    pub fn copy_fixture(&self, fixture: &str) {
        self.copy_fixture_to(fixture, "");
    }

    pub fn copy_fixture_to(&self, fixture: &str, folder: &str) {
        let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("../fixtures").join(fixture);
        for file in files(&source) {
            let relative = file.strip_prefix(&source).unwrap();
            // Trying a fixture by hand leaves state in its `.egs/`.
            if !relative.starts_with(".egs") {
                let copy = self.path(folder).join(relative);
                fs::create_dir_all(copy.parent().unwrap()).and_then(|()| fs::copy(&file, copy)).unwrap();
            }
        }
    }

    /// Returns the text of every file in `.egs/`, so that a test can search it for secrets.
    pub fn stored_text(&self) -> String {
        files(&self.path(".egs")).iter().map(|file| fs::read_to_string(file).unwrap()).collect()
    }

    /// Sets an environment variable for all later commands.
    pub fn set_env(&mut self, name: &str, value: impl AsRef<OsStr>) {
        self.variables.push((name.to_owned(), value.as_ref().to_owned()));
    }

    /// Chooses the Helm that egs and [`Cluster::helm`] find. The default is Helm 3.
    pub fn use_helm(&self, major: HelmMajor) {
        self.use_helm_at(&machine::helm(major));
    }

    pub fn use_helm_at(&self, program: &Path) {
        fs::remove_file(self.bin().join("helm")).unwrap();
        self.put_on_path(program);
    }

    /// Replaces Helm with a wrapper script that appends its arguments to `log` and then runs Helm.
    pub fn log_helm_arguments(&self, log: &Path) {
        let helm = fs::read_link(self.bin().join("helm")).unwrap();
        fs::remove_file(self.bin().join("helm")).unwrap();
        let [log, helm] = [log, &helm].map(|path| shell_words::quote(path.to_str().unwrap()).into_owned());
        self.write_script("../bin/helm", &format!("printf '%s\\n' \"$*\" >> {log}\nexec {helm} \"$@\""));
    }

    /// Prepares a run of egs with exactly these arguments. They are split as a shell would split them, and each `$NAME`
    /// is replaced by the project's name.
    pub fn egs(&self, arguments: &str) -> Invocation {
        self.invoke(Path::new(env!("CARGO_BIN_EXE_egs")), arguments)
    }

    pub(super) fn helm(&self, arguments: &str) -> Invocation {
        self.invoke(&self.bin().join("helm"), arguments)
    }

    /// Prepares a run of another program, with the same folder and environment as egs.
    pub fn program(&self, program: impl AsRef<Path>, arguments: &str) -> Invocation {
        self.invoke(program.as_ref(), arguments)
    }

    /// Runs `egs plan`, which must succeed.
    #[track_caller]
    pub fn plan(&self) -> Plan {
        self.plan_with("")
    }

    #[track_caller]
    pub fn plan_with(&self, flags: &str) -> Plan {
        Plan { json: self.run_successfully(&format!("plan --format json {flags}")).json() }
    }

    /// Runs `egs apply --auto-approve`, which must succeed.
    #[track_caller]
    pub fn apply(&self) -> Outcome {
        self.apply_with("")
    }

    #[track_caller]
    pub fn apply_with(&self, flags: &str) -> Outcome {
        self.run_successfully(&format!("apply --auto-approve {flags}"))
    }

    /// Runs `egs apply --auto-approve`, which must fail.
    #[track_caller]
    pub fn failing_apply(&self) -> Outcome {
        self.egs("apply --auto-approve").run().assert_failure()
    }

    /// Waits until an object of a core `kind` in the project's namespace on the hub contains `text`. On a busy machine,
    /// a short timeout in egs can expire before the cause of a failure shows there.
    #[track_caller]
    pub fn await_text_in(&self, kind: &str, text: &str) {
        let objects = || self.cluster("hub").list("v1", kind, Some(self.name()));
        super::eventually(&format!("a {kind} has {text}"), || objects().iter().any(|it| it.to_string().contains(text)));
    }

    /// Changes every timeout in the local state. A destroy goes by these, and not by those in the config.
    pub fn set_recorded_timeouts(&self, seconds: u64) {
        let mut state = self.egs("state pull").run().assert_success().json();
        for record in state["resources"].as_object_mut().unwrap().values_mut() {
            record["timeout_seconds"] = seconds.into();
        }
        self.write("edited-state.json", &state.to_string());
        self.egs("state push edited-state.json --force").run().assert_success();
    }

    /// Runs `egs destroy --auto-approve`, which must succeed.
    #[track_caller]
    pub fn destroy(&self) -> Outcome {
        self.run_successfully("destroy --auto-approve")
    }

    /// Connects to a shared cluster, or to a cluster of the project's sandbox, which must be running.
    pub fn cluster(&self, name: &str) -> Cluster<'_> {
        let kubeconfig = match self.clusters {
            Clusters::Shared(kubeconfig) => kubeconfig.to_owned(),
            Clusters::Sandbox { .. } => self.sandbox_kubeconfig(),
            Clusters::None => panic!("this project has no clusters"),
        };
        Cluster::connect(self, kubeconfig, name)
    }

    /// Returns the kubeconfig that `egs sandbox env` prints for the project's default config.
    pub fn sandbox_kubeconfig(&self) -> PathBuf {
        let words = shell_words::split(&self.egs("sandbox env").run().assert_success().stdout).unwrap();
        words[1].strip_prefix("KUBECONFIG=").unwrap().into()
    }

    #[track_caller]
    fn run_successfully(&self, arguments: &str) -> Outcome {
        let sandbox = if matches!(self.clusters, Clusters::Sandbox { .. }) { " --sandbox" } else { "" };
        self.egs(&format!("{arguments}{sandbox}")).run().assert_success()
    }

    /// Prepares a command that inherits only `PATH`, so that it cannot see the machine's kubeconfig or Helm settings.
    fn invoke(&self, program: &Path, arguments: &str) -> Invocation {
        let (root, inherited) = (self.root.path(), env::var_os("PATH").unwrap_or_default());
        let mut command = Command::new(program);
        command
            .args(shell_words::split(&arguments.replace("$NAME", &self.name)).unwrap())
            .current_dir(self.path(""))
            .env_clear()
            .env("PATH", env::join_paths([self.bin()].into_iter().chain(env::split_paths(&inherited))).unwrap())
            .env("HOME", root.join("home"))
            .env("TMPDIR", root.join("tmp"))
            .env("EGS_CACHE_DIR", root.join("cache"))
            .env("EGS_SANDBOX_POD_DELAY", "50ms")
            // With Go's defaults, Helm and the servers spend a third of their time collecting garbage.
            .envs([("GOGC", "400"), ("GOMEMLIMIT", "1536MiB")])
            .envs(self.variables.iter().map(|(name, value)| (name, value)));
        Invocation::new(command)
    }

    fn bin(&self) -> PathBuf {
        self.root.path().join("bin")
    }

    pub fn put_on_path(&self, program: &Path) {
        symlink(program, self.bin().join(program.file_name().unwrap())).unwrap();
    }
}

impl Drop for Project {
    /// Waits for the project's sandboxes to stop, so that their memory is free for the next test.
    fn drop(&mut self) {
        for entry in fs::read_dir(self.root.path().join("cache/sandboxes")).into_iter().flatten().flatten() {
            // If this fails, the sandbox still stops when its folder is removed.
            let _ = machine::block_on(egs_sandbox::Sandbox::at(entry.path()).down());
        }
    }
}

/// Lists the files in a folder, recursively.
pub fn files(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files(&path) } else { vec![path] }).collect()
}
