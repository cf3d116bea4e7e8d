//! The daemons of the test node, with their arguments and configuration files.

use std::path::PathBuf;

use egs_providers::tools::Tool;
use serde_json::json;

use super::image::IMAGE;
use super::isolation::{ADDRESS, BRIDGE, Namespaces, POD_RANGE, SERVICE_RANGE};
use crate::support::{package, program};

pub const API_PORT: u16 = 6443;
pub const API_SOCKET: &str = "/run/node/api.sock";
pub const CONTAINERD_SOCKET: &str = "/run/containerd/containerd.sock";
/// The address of a registry on the node's loopback that has no images.
pub const EMPTY_REGISTRY: &str = "127.0.0.1:5000";

/// The folder in which Debian installs the CNI plugins.
const CNI_PLUGINS: &str = "/usr/lib/cni";

/// The kubelet exits unless these kernel parameters have these values or it can set them.
const KERNEL_PARAMETERS: [(&str, u32); 6] = [
    ("vm/overcommit_memory", 1),
    ("vm/panic_on_oom", 0),
    ("kernel/panic", 10),
    ("kernel/panic_on_oops", 1),
    ("kernel/keys/root_maxkeys", 1_000_000),
    ("kernel/keys/root_maxbytes", 25_000_000),
];

/// A program and its whitespace-separated arguments.
pub type Daemon = (&'static str, String);

/// Returns the pinned builds of etcd and Kubernetes, and downloads them if necessary.
pub fn programs() -> Vec<PathBuf> {
    const SERVER: &[&str] = &["kube-apiserver", "kube-controller-manager", "kube-scheduler"];
    const NODE: &[&str] = &["kubelet", "kube-proxy"];
    let builds = [
        (
            "kubernetes-server-1.34.3-h6950dcc_0",
            "631a0431adb3dde7c9599b4dc0f8b8b2c53d2c7bb3b1dc558f66adef0024c907",
            SERVER,
        ),
        ("kubernetes-node-1.34.3-h6950dcc_0", "d1f62e267993e810823d9feecd9937b0295115d285a703e345630a9df4131c16", NODE),
    ];
    let mut paths = vec![program(Tool::Etcd)];
    for (stem, sha256, names) in builds {
        let folder = package(stem, sha256, names);
        paths.extend(names.iter().map(|name| folder.join(name)));
    }
    paths
}

/// Returns the daemons that start first, because they are not clients of the API server.
pub fn first() -> Vec<Daemon> {
    let api_server = format!(
        "--etcd-servers=http://127.0.0.1:2379 --advertise-address={ADDRESS} --secure-port={API_PORT}
         --service-cluster-ip-range={SERVICE_RANGE} --kubelet-preferred-address-types=InternalIP
         --tls-cert-file=/run/node/serving.crt --tls-private-key-file=/run/node/serving.key
         --token-auth-file=/run/node/tokens.csv --anonymous-auth=false --authorization-mode=RBAC
         --service-account-issuer=https://kubernetes.default.svc --service-account-key-file=/run/node/accounts.pub
         --service-account-signing-key-file=/run/node/accounts.key"
    );
    vec![
        ("etcd", "--data-dir=/var/lib/etcd".to_owned()),
        ("kube-apiserver", api_server),
        ("containerd", "--config=/run/node/containerd.toml".to_owned()),
        ("socat", format!("UNIX-LISTEN:{API_SOCKET},fork,backlog=256 TCP:{ADDRESS}:{API_PORT},nodelay")),
        ("busybox", format!("httpd -f -p {EMPTY_REGISTRY} -h /run/node/registry")),
    ]
}

/// Returns the daemons that are clients of the API server.
pub fn clients() -> Vec<Daemon> {
    let access = "--kubeconfig=/run/node/kubeconfig";
    let controller = format!("{access} --leader-elect=false --secure-port=0");
    let controller_manager = format!(
        "{controller} --root-ca-file=/run/node/serving.crt --service-account-private-key-file=/run/node/accounts.key
         --flex-volume-plugin-dir=/var/lib/volume-plugins --kube-api-qps=200 --kube-api-burst=400"
    );
    vec![
        ("kube-controller-manager", controller_manager),
        ("kube-scheduler", controller),
        // The size of the conntrack table belongs to the host, so kube-proxy must not set it.
        ("kube-proxy", format!("{access} --conntrack-max-per-core=0 --oom-score-adj=0")),
        ("kubelet", format!("{access} --node-ip={ADDRESS} --config=/run/node/kubelet.json")),
    ]
}

pub fn configure(namespaces: &Namespaces) {
    assert!(namespaces.path(CNI_PLUGINS).join("bridge").exists(), "the node needs the CNI plugins in {CNI_PLUGINS}");
    let ipam = json!({"type": "host-local", "subnet": POD_RANGE, "routes": [{"dst": SERVICE_RANGE}]});
    let bridge = json!({"type": "bridge", "bridge": BRIDGE, "isGateway": true, "ipam": ipam});
    let network = json!({"cniVersion": "1.0.0", "name": "pods", "plugins": [bridge]});
    namespaces.write("/run/node/cni/pods.conflist", &network.to_string());
    namespaces.write("/run/node/containerd.toml", &containerd());
    namespaces.write("/run/node/kubelet.json", &kubelet());
    for (name, value) in KERNEL_PARAMETERS {
        // A bind-mounted file hides the parameter inside the node, so the host's kernel keeps its value.
        let (file, parameter) = (format!("/run/node/sysctl/{name}"), format!("/proc/sys/{name}"));
        namespaces.write(&file, &format!("{value}\n"));
        namespaces.run(&format!("[ ! -e {parameter} ] || mount -n --bind {file} {parameter}"));
    }
    // runc tolerates cgroups that it cannot create only in rootless mode.
    namespaces.run(
        r#"printf '#!/bin/sh\nexec runc --rootless=true "$@"\n' >/run/node/runc
           chmod +x /run/node/runc
           mkdir /run/node/registry"#,
    );
}

fn containerd() -> String {
    format!(
        r#"version = 2
# The first would write to /opt, and the second would load a kernel module.
disabled_plugins = ["io.containerd.internal.v1.opt", "io.containerd.snapshotter.v1.aufs"]

[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{IMAGE}"
disable_apparmor = true
disable_cgroup = true
restrict_oom_score_adj = true

[plugins."io.containerd.grpc.v1.cri".cni]
bin_dir = "{CNI_PLUGINS}"
conf_dir = "/run/node/cni"

[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
options = {{ BinaryName = "/run/node/runc" }}
"#
    )
}

fn kubelet() -> String {
    let config = json!({
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        // This feature gate lets the kubelet run without access to the kernel log.
        "featureGates": {"KubeletInUserNamespace": true},
        "cgroupsPerQOS": false,
        "enforceNodeAllocatable": [],
        "oomScoreAdj": 0,
        "volumePluginDir": "/var/lib/volume-plugins",
        // Memory or disk pressure on the host must not evict a pod or remove the only image.
        "failSwapOn": false,
        "evictionHard": {"memory.available": "0%"},
        "imageGCHighThresholdPercent": 100,
        "localStorageCapacityIsolation": false,
        // No DNS server runs, but every pod would get a warning if none were named.
        "clusterDNS": [ADDRESS],
        "resolvConf": "",
        // The API server has no client certificate, and nothing outside the node can reach the kubelet.
        "authentication": {"anonymous": {"enabled": true}, "webhook": {"enabled": false}},
        "authorization": {"mode": "AlwaysAllow"},
    });
    config.to_string()
}
