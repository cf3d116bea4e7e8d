//! Copies the EGS vendor's checkout into a test project with a sandbox, and runs the vendor's scripts there. The vendor
//! is Avesha, and EGS is its GPU platform.

use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::{env, fs};

use serde_json::Value;

use crate::support::Project;

pub const CONFIG: &str = "egs-installer-config.yaml";
const SCRIPTS: [&str; 2] = ["egs-install-prerequisites.sh", "egs-installer.sh"];

pub struct Checkout {
    pub path: PathBuf,
    /// A lock that runs these tests one at a time, since each one fills a small machine.
    _lock: MutexGuard<'static, ()>,
}

impl Checkout {
    pub fn take() -> Checkout {
        static LOCK: Mutex<()> = Mutex::new(());
        let path = env::var_os("EGS_UPSTREAM").expect("EGS_UPSTREAM names no checkout").into();
        Checkout { path, _lock: LOCK.lock().unwrap_or_else(PoisonError::into_inner) }
    }

    pub fn copy_into(&self, project: Project) -> Project {
        let sources =
            ["charts", CONFIG, "egs-only-config.yaml"].iter().chain(&SCRIPTS).map(|name| self.path.join(name));
        assert!(Command::new("cp").arg("-R").args(sources).arg(project.path("")).status().unwrap().success());
        project
    }

    /// Creates a project with the sample config, changed by `edit`. Starts its clusters, and writes their `kubeconfig`
    /// beside the config.
    pub fn project(&self, edit: Option<&dyn Fn(&mut Value)>) -> Project {
        let project = self.copy_into(Project::with_own_sandbox());
        let mut text = without_remote_manifest(&project.read(CONFIG))
            .replace("global_kubeconfig: \"\"", "global_kubeconfig: kubeconfig")
            .replace("global_kubecontext: \"\"", "global_kubecontext: hub");
        if let Some(edit) = edit {
            let mut config = serde_yaml::from_str(&text).unwrap();
            edit(&mut config);
            text = serde_yaml::to_string(&config).unwrap();
        }
        fs::write(project.path(CONFIG), text).unwrap();
        project.egs("sandbox up --pod-delay 2s").run().assert_success();
        fs::copy(project.sandbox_kubeconfig(), project.path("kubeconfig")).unwrap();
        project
    }
}

fn without_remote_manifest(config: &str) -> String {
    let (before, entry) = config.split_once("  - appname: nvidia-driver-installer").unwrap();
    let after =
        entry.split_inclusive('\n').skip(1).skip_while(|line| line.starts_with("    ") || line.trim().is_empty());
    before.to_owned() + &after.collect::<String>()
}

pub fn run_scripts(project: &Project) {
    for script in SCRIPTS {
        let output = Command::new("bash")
            .args([script, "--input-yaml", CONFIG])
            .current_dir(project.path(""))
            .env_clear()
            .env("PATH", env::var_os("PATH").unwrap())
            .env("HOME", project.path("home"))
            .stdin(Stdio::null())
            .output()
            .unwrap();
        let log = String::from_utf8_lossy(&output.stdout) + String::from_utf8_lossy(&output.stderr);
        let lines: Vec<&str> = log.lines().collect();
        assert!(output.status.success(), "{script} failed:\n{}", lines[lines.len().saturating_sub(40)..].join("\n"));
    }
}
