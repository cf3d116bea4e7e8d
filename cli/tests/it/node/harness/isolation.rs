//! The Linux namespaces that isolate the test node from the host.
//!
//! The first process in the namespaces blocks on a pipe that only the test process holds. When the tests end, even by a
//! kill, that process exits and the kernel kills the rest of the PID namespace. The mounts, links and firewall rules
//! disappear with the last process.

use std::fs;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

pub const HOSTNAME: &str = "node";
/// The node's address, on the bridge that its pods join.
pub const ADDRESS: &str = "10.200.0.1";
pub const POD_RANGE: &str = "10.200.0.0/24";
pub const SERVICE_RANGE: &str = "10.201.0.0/24";
pub const BRIDGE: &str = "pods";

const PATH: &str = "/run/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// The script that sets up the namespaces. Its arguments are the programs to put on the node's `PATH`.
const SET_UP: &str = r#"
mount -n -t tmpfs -o mode=755 tmpfs /run
mkdir /run/bin /run/node
for program; do
  touch "/run/bin/${program##*/}"
  mount -n --bind "$program" "/run/bin/${program##*/}"
done
for folder in /tmp /var/lib /var/log; do mount -n -t tmpfs tmpfs $folder; done

# The kubelet would set the kernel's parameters, and runc would leave cgroups. Only those of the network are the node's.
mount -n --bind /proc/sys /proc/sys
mount -n --bind /proc/sys/net /proc/sys/net
for target in / /proc/sys $(findmnt --submounts --raw --noheadings --output TARGET /sys); do
  mount -n -o remount,bind,ro "$target"
done
# The mounts are private by now, so this shares them with the containers and not with the machine.
mount -n --make-rshared /

hostname "$NODE"
ip link set lo up
# Without an address of its own, a bridge takes another one whenever a pod comes or goes.
ip link add "$BRIDGE" address 02:00:00:00:00:01 up type bridge
ip address add "$ADDRESS/24" dev "$BRIDGE"
ip route add "$SERVICE_RANGE" dev "$BRIDGE"

echo ready
# While the shell waits for cat, it also reaps the orphans of the PID namespace.
cat >/dev/null
exit
"#;

pub struct Namespaces {
    unshare: Child,
}

impl Namespaces {
    pub fn create(programs: &[PathBuf]) -> Namespaces {
        assert!(rustix::process::geteuid().is_root(), "the node needs root");
        let mut command = clean_command("unshare");
        command
            .args(["--net", "--mount", "--uts", "--ipc", "--pid", "--fork", "--kill-child", "--mount-proc"])
            .args(["--propagation=private", "sh", "-ec", SET_UP, "sh"])
            .args(programs)
            .envs([("NODE", HOSTNAME), ("ADDRESS", ADDRESS), ("SERVICE_RANGE", SERVICE_RANGE), ("BRIDGE", BRIDGE)]);
        let mut unshare = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let mut output = String::new();
        BufReader::new(unshare.stdout.take().unwrap()).read_line(&mut output).unwrap();
        if output.is_empty() {
            unshare.stderr.take().unwrap().read_to_string(&mut output).unwrap();
        }
        let namespaces = Namespaces { unshare };
        assert_eq!(output, "ready\n", "the node's namespaces could not be set up");
        namespaces
    }

    /// Prepares a command that runs on the node.
    pub fn command(&self, program: &str) -> Command {
        let pid = self.unshare.id();
        // Raise the priority, since a real node does not share its cores with egs. A starved kubelet reports a
        // container's exit too late.
        let mut command = clean_command("nice");
        command.args(["-n", "-15", "nsenter"]);
        command.args([format!("--target={pid}"), format!("--pid=/proc/{pid}/ns/pid_for_children")]);
        command.args(["--net", "--mount", "--uts", "--ipc", "--", program]);
        command
    }

    /// Runs a shell script on the node, which must succeed, and returns its standard output.
    #[track_caller]
    pub fn run(&self, script: &str) -> String {
        let output = self.command("sh").args(["-ec", script]).output().unwrap();
        assert!(output.status.success(), "{script}\nfailed: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    /// Maps an absolute path on the node to the path at which the test process can reach it.
    pub fn path(&self, on_node: &str) -> PathBuf {
        format!("/proc/{}/root{on_node}", self.unshare.id()).into()
    }

    pub fn write(&self, on_node: &str, text: &str) {
        let path = self.path(on_node);
        fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(path, text)).unwrap();
    }
}

impl Drop for Namespaces {
    fn drop(&mut self) {
        // `wait` closes the pipe first, which makes the process exit.
        let _ = self.unshare.wait();
    }
}

/// Returns those of `programs` that are not installed on the host.
pub fn missing<'a>(programs: &[&'a str]) -> Vec<&'a str> {
    let is_installed = |program: &str| PATH.split(':').any(|folder| Path::new(folder).join(program).exists());
    programs.iter().copied().filter(|program| !is_installed(program)).collect()
}

/// Prepares a command without the host's environment, since the node could not reach a proxy that is set there.
fn clean_command(program: &str) -> Command {
    let mut command = Command::new(program);
    command.env_clear().env("PATH", PATH).stdin(Stdio::null());
    command
}

#[test]
#[ignore = "needs root and containerd; .ci/run installs it, and runs it"]
fn the_node_has_no_route_out_and_cannot_change_the_machine() {
    let namespaces = Namespaces::create(&[]);
    let routes = namespaces.run("ip route | cut -d ' ' -f 1-3");
    assert_eq!(routes, format!("{POD_RANGE} dev {BRIDGE}\n{SERVICE_RANGE} dev {BRIDGE}\n"));
    for path in ["/etc", "/proc/sys/kernel/panic", "/sys/fs/cgroup"] {
        assert!(
            namespaces
                .run(&format!("findmnt --noheadings --output VFS-OPTIONS --target {path} | tail -n 1"))
                .starts_with("ro"),
            "{path}"
        );
    }
}

#[test]
#[ignore = "needs root and containerd; .ci/run installs it, and runs it"]
fn the_nodes_processes_end_when_the_pipe_closes() {
    let mut namespaces = Namespaces::create(&[]);
    let mut daemon = namespaces.command("sh").args(["-c", "touch /run/started; exec sleep 3600"]).spawn().unwrap();
    crate::support::eventually("the daemon runs", || namespaces.path("/run/started").exists());
    drop(namespaces.unshare.stdin.take());
    crate::support::eventually("the daemon has ended", || daemon.try_wait().unwrap().is_some());
}
