//! A folder to run egs in, with a home, a cache and a `PATH` of its own.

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
use super::machine::{self, Slot};
use super::plan::Plan;
use super::process::{Invocation, Outcome};

/// What [`Project::config`] begins with.
const HEAD: &str = "version: 1\nname: $NAME\nclusters: {hub: {context: hub}, west: {context: west}}\n";

pub struct Project {
    root: TempDir,
    name: String,
    variables: Vec<(String, OsString)>,
    clusters: Clusters,
}

enum Clusters {
    None,
    Shared(&'static Path),
    Sandbox { _slot: Slot },
}

impl Project {
    /// With no cluster in reach.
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

    /// With the contexts `hub` and `west` in `KUBECONFIG`: ordinary clusters, as far as egs can tell. Other tests are
    /// using them too, so put [`Project::name`] in every namespace, CRD group or node label that the test makes.
    pub fn on_shared_clusters() -> Project {
        // Started by the first test that asks, and stopped by the end of the process.
        static SHARED: LazyLock<(Project, PathBuf)> = LazyLock::new(|| {
            let host = Project::able_to_run_sandboxes();
            host.config("");
            host.egs("sandbox up").run().assert_success();
            let kubeconfig = host.sandbox_kubeconfig();
            (host, kubeconfig)
        });
        Project::on(&SHARED.1)
    }

    /// With the clusters of a kubeconfig that other tests are using too.
    pub fn on(kubeconfig: &'static Path) -> Project {
        let mut project = Project::new();
        project.clusters = Clusters::Shared(kubeconfig);
        project.set_env("KUBECONFIG", kubeconfig);
        project
    }

    /// For a test that needs whole clusters to itself. `plan`, `apply` and `destroy` pass `--sandbox`, and the
    /// sandbox goes with the project. This waits while too many others run.
    pub fn with_own_sandbox() -> Project {
        let mut project = Project::able_to_run_sandboxes();
        project.clusters = Clusters::Sandbox { _slot: Slot::take() };
        project
    }

    fn able_to_run_sandboxes() -> Project {
        let project = Project::new();
        for tool in [Tool::Etcd, Tool::KubeApiserver, Tool::KubeControllerManager] {
            project.put_on_path(&machine::program(tool));
        }
        project
    }

    /// The same files but for `.egs/`, on a machine that shares nothing else but the variables.
    pub fn checkout_elsewhere(&self) -> Project {
        let mut other = Project::new();
        (other.name, other.variables) = (self.name.clone(), self.variables.clone());
        other.copy_fixture(self.path("").to_str().unwrap());
        other
    }

    /// Good for a stack or a namespace. No other project's name contains it.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// An absolute path in the folder that egs runs in.
    pub fn path(&self, relative: &str) -> PathBuf {
        self.root.path().join("project").join(relative)
    }

    /// Writes a file and its folders, with the project's name for each `$NAME`.
    pub fn write(&self, relative: &str, text: &str) {
        let path = self.path(relative);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text.replace("$NAME", &self.name)).unwrap();
    }

    /// Writes a shell script that can be run.
    pub fn write_script(&self, relative: &str, body: &str) {
        let draft = format!("{relative}.draft");
        self.write(&draft, &format!("#!/bin/sh\n{body}\n"));
        // A file that we wrote ourselves may be open in another test's half-started child, and then cannot be run.
        let (draft, script) = (self.path(&draft), self.path(relative));
        assert!(Command::new("install").args(["-m", "755"]).args([&draft, &script]).status().unwrap().success());
        fs::remove_file(draft).unwrap();
    }

    pub fn read(&self, relative: &str) -> String {
        fs::read_to_string(self.path(relative)).unwrap()
    }

    /// Writes `egs.yaml`: three lines with the version, the name and the clusters `hub` and `west`, then `body`.
    pub fn config(&self, body: &str) {
        self.write("egs.yaml", &format!("{HEAD}{body}\n"));
    }

    /// Rewrites a YAML file.
    pub fn edit(&self, relative: &str, change: impl FnOnce(&mut serde_json::Value)) {
        let mut document = serde_yaml::from_str(&self.read(relative)).unwrap();
        change(&mut document);
        self.write(relative, &serde_yaml::to_string(&document).unwrap());
    }

    /// Copies what is in a folder of `fixtures/` into the project.
    pub fn copy_fixture(&self, fixture: &str) {
        self.copy_fixture_to(fixture, "");
    }

    pub fn copy_fixture_to(&self, fixture: &str, folder: &str) {
        let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("../fixtures").join(fixture);
        for file in files(&source) {
            let relative = file.strip_prefix(&source).unwrap();
            // State is left there by whoever tries the fixture by hand.
            if !relative.starts_with(".egs") {
                let copy = self.path(folder).join(relative);
                fs::create_dir_all(copy.parent().unwrap()).and_then(|()| fs::copy(&file, copy)).unwrap();
            }
        }
    }

    /// The text of every file in `.egs/`, to look for secrets in.
    pub fn stored_text(&self) -> String {
        files(&self.path(".egs")).iter().map(|file| fs::read_to_string(file).unwrap()).collect()
    }

    /// For every later command.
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

    /// Puts a script in the place of Helm, which appends its arguments to `log` and then runs Helm.
    pub fn log_helm_arguments(&self, log: &Path) {
        let helm = fs::read_link(self.bin().join("helm")).unwrap();
        fs::remove_file(self.bin().join("helm")).unwrap();
        let [log, helm] = [log, &helm].map(|path| shell_words::quote(path.to_str().unwrap()).into_owned());
        self.write_script("../bin/helm", &format!("printf '%s\\n' \"$*\" >> {log}\nexec {helm} \"$@\""));
    }

    /// `arguments` are split as a shell would split them, with the project's name for each `$NAME`. Nothing is added.
    pub fn egs(&self, arguments: &str) -> Invocation {
        self.invoke(Path::new(env!("CARGO_BIN_EXE_egs")), arguments)
    }

    pub(super) fn helm(&self, arguments: &str) -> Invocation {
        self.invoke(&self.bin().join("helm"), arguments)
    }

    /// Another program, where and as egs would run.
    pub fn program(&self, program: impl AsRef<Path>, arguments: &str) -> Invocation {
        self.invoke(program.as_ref(), arguments)
    }

    /// Plans, which must succeed.
    #[track_caller]
    pub fn plan(&self) -> Plan {
        self.plan_with("")
    }

    #[track_caller]
    pub fn plan_with(&self, flags: &str) -> Plan {
        Plan { json: self.succeed(&format!("plan --format json {flags}")).json() }
    }

    /// Applies without asking, which must succeed.
    #[track_caller]
    pub fn apply(&self) -> Outcome {
        self.apply_with("")
    }

    #[track_caller]
    pub fn apply_with(&self, flags: &str) -> Outcome {
        self.succeed(&format!("apply --auto-approve {flags}"))
    }

    /// Applies until standard error holds `text`. On a busy machine a short wait can run out before its cause shows.
    #[track_caller]
    pub fn apply_until_it_says(&self, text: &str) -> Outcome {
        let attempts = (0..10).map(|_| self.egs("apply --auto-approve").run()).enumerate();
        let mut telling = attempts.filter(|(attempt, outcome)| *attempt == 9 || outcome.stderr.contains(text));
        telling.next().unwrap().1.assert_stderr(text)
    }

    /// Destroys without asking, which must succeed.
    #[track_caller]
    pub fn destroy(&self) -> Outcome {
        self.succeed("destroy --auto-approve")
    }

    /// One of the shared clusters, or of the project's sandbox, which must be running.
    pub fn cluster(&self, name: &str) -> Cluster<'_> {
        let kubeconfig = match self.clusters {
            Clusters::Shared(kubeconfig) => kubeconfig.to_owned(),
            Clusters::Sandbox { .. } => self.sandbox_kubeconfig(),
            Clusters::None => panic!("this project has no clusters"),
        };
        Cluster::connect(self, kubeconfig, name)
    }

    /// What `egs sandbox env` gives for the project's default config.
    pub fn sandbox_kubeconfig(&self) -> PathBuf {
        let words = shell_words::split(&self.egs("sandbox env").run().assert_success().stdout).unwrap();
        words[1].strip_prefix("KUBECONFIG=").unwrap().into()
    }

    #[track_caller]
    fn succeed(&self, arguments: &str) -> Outcome {
        let sandbox = if matches!(self.clusters, Clusters::Sandbox { .. }) { " --sandbox" } else { "" };
        self.egs(&format!("{arguments}{sandbox}")).run().assert_success()
    }

    /// Of the machine's environment only `PATH` is passed on, so that its kubeconfig and Helm settings stay unseen.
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
            // Helm and the servers spend a third of their time collecting garbage otherwise.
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
    /// Waits for the sandboxes to end, so that the next test has their memory.
    fn drop(&mut self) {
        for entry in fs::read_dir(self.root.path().join("cache/sandboxes")).into_iter().flatten().flatten() {
            // If this fails, the removal of the folder still stops it.
            let _ = machine::block_on(egs_sandbox::Sandbox::at(entry.path()).down());
        }
    }
}

/// Every file in a folder, at any depth.
pub fn files(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files(&path) } else { vec![path] }).collect()
}
