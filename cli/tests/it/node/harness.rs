//! A single-node cluster with a real kubelet and containerd. The first test that needs it starts it, and it stops when
//! the test process ends.

mod access;
mod daemons;
mod image;
mod isolation;

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Child;
use std::sync::LazyLock;
use std::time::Instant;

use kube::Client;
use serde_json::Value;
use tempfile::TempDir;

use crate::support::{block_on, eventually, scratch};
pub use daemons::EMPTY_REGISTRY;
pub use image::IMAGE;
use isolation::Namespaces;

/// Returns a kubeconfig whose context `hub` is the node's cluster.
pub fn kubeconfig() -> &'static Path {
    static NODE: LazyLock<Node> = LazyLock::new(Node::start);
    &NODE.kubeconfig
}

struct Node {
    namespaces: Namespaces,
    daemons: Vec<(&'static str, Child)>,
    /// The host folder that holds the daemons' logs and the kubeconfig.
    folder: TempDir,
    kubeconfig: PathBuf,
}

impl Node {
    fn start() -> Node {
        let missing = isolation::missing(&["busybox", "containerd", "ctr", "ip", "iptables", "runc", "socat"]);
        assert!(missing.is_empty(), "the node needs {missing:?}: CONTRIBUTING.md names the packages");
        let (namespaces, folder) = (Namespaces::create(&daemons::programs()), scratch());
        let kubeconfig = folder.path().join("kubeconfig");
        let client = access::set_up(&namespaces, &kubeconfig);
        daemons::configure(&namespaces);
        let mut node = Node { namespaces, daemons: Vec::new(), folder, kubeconfig };

        node.spawn(daemons::first());
        node.wait_until("containerd listens", |node| node.namespaces.path(daemons::CONTAINERD_SOCKET).exists());
        image::import(&node.namespaces);
        node.wait_until("the API server is ready", |_| get(&client, "/readyz").is_some());
        node.spawn(daemons::clients());
        node.wait_until("the node takes pods", |_| is_schedulable(&client));
        node
    }

    fn spawn(&mut self, daemons: Vec<daemons::Daemon>) {
        for (program, arguments) in daemons {
            let log = File::create(self.log(program)).unwrap();
            let mut command = self.namespaces.command(program);
            command.args(arguments.split_whitespace()).stdout(log.try_clone().unwrap()).stderr(log);
            self.daemons.push((program, command.spawn().unwrap()));
        }
    }

    /// Waits for `condition`. Panics with the daemons' logs if one of them exits, or after far longer than a busy
    /// machine needs.
    fn wait_until(&mut self, what: &str, condition: impl Fn(&Node) -> bool) {
        let start = Instant::now();
        eventually(what, || {
            let mut daemons = self.daemons.iter_mut();
            if let Some(program) = daemons.find_map(|(program, child)| child.try_wait().unwrap().map(|_| *program)) {
                panic!("{program} ended before {what}\n{}", self.last_lines(program));
            }
            if start.elapsed().as_secs() > 180 {
                let logs: String = self.daemons.iter().map(|(program, _)| self.last_lines(program)).collect();
                panic!("gave up waiting until {what}\n{logs}");
            }
            condition(self)
        });
    }

    fn log(&self, program: &str) -> PathBuf {
        self.folder.path().join(format!("{program}.log"))
    }

    fn last_lines(&self, program: &str) -> String {
        let log = fs::read_to_string(self.log(program)).unwrap();
        let lines: Vec<&str> = log.lines().collect();
        format!("--- {program}\n{}\n", lines[lines.len().saturating_sub(20)..].join("\n"))
    }
}

fn get(client: &Client, path: &str) -> Option<String> {
    block_on(client.request_text(http::Request::get(path).body(Vec::new()).unwrap())).ok()
}

/// Whether pods can be scheduled. A new node is tainted until its kubelet is ready and the controller manager has seen
/// that.
fn is_schedulable(client: &Client) -> bool {
    let node = get(client, &format!("/api/v1/nodes/{}", isolation::HOSTNAME));
    node.is_some_and(|node| serde_json::from_str::<Value>(&node).unwrap()["spec"]["taints"].is_null())
}
