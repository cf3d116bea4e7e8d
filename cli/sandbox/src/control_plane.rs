//! Starts etcd, and an API server and a controller manager for each sandbox cluster.
//!
//! All these processes run in the sandbox's folder, and the paths in their arguments are relative to that folder.

use std::net::{Ipv4Addr, TcpListener};
use std::path::Path;

use k8s_openapi::api::core::v1::ServiceAccount;
use kube::core::Request;
use kube::{Api, Client};
use tokio::process::Command;

use crate::cluster::{self, Cluster};
use crate::credentials::{self, Credentials};
use crate::process::{Group, Process};
use crate::{Error, Programs, Settings, audit, folder};

/// etcd listens on Unix sockets, which other users cannot reach because the folder is private. etcd requires the socket
/// names to look like `host:port`.
const ETCD_SOCKET: &str = "etcd-clients:0";
const ETCD_PEER_SOCKET: &str = "etcd-peers:0";
const PORT_ATTEMPTS: usize = 5;
pub(crate) const SERVICE_RANGE: &str = "127.96.0.0/16";

pub(crate) async fn start_etcd(group: &Group, root: &Path, program: &Path) -> Result<Process, Error> {
    let mut command = Command::new(program);
    command.args(["--name=sandbox", "--data-dir=etcd", "--unsafe-no-fsync", "--enable-grpc-gateway=false"]).args([
        format!("--listen-client-urls=unix://{ETCD_SOCKET}"),
        format!("--advertise-client-urls=unix://{ETCD_SOCKET}"),
        format!("--listen-peer-urls=unix://{ETCD_PEER_SOCKET}"),
        format!("--initial-advertise-peer-urls=unix://{ETCD_PEER_SOCKET}"),
        format!("--initial-cluster=sandbox=unix://{ETCD_PEER_SOCKET}"),
    ]);
    let mut etcd = group.start("etcd".to_owned(), command, root.join("etcd.log"))?;
    etcd.wait_until(async || root.join(ETCD_SOCKET).exists()).await?;
    Ok(etcd)
}

pub(crate) struct ControlPlane {
    pub cluster: Cluster,
    pub client: Client,
    pub processes: [Process; 2],
}

/// Starts control planes that share one etcd and the same settings.
pub(crate) struct Launcher<'a> {
    pub group: &'a Group,
    pub root: &'a Path,
    pub programs: &'a Programs,
    pub settings: &'a Settings,
    /// Further flags for the API server.
    pub api_server_flags: &'a [String],
}

impl Launcher<'_> {
    pub async fn start(&self, name: &str) -> Result<ControlPlane, Error> {
        let mut attempt = 1;
        loop {
            match self.start_on(name, free_port()?).await {
                // Another process may have taken the port before the API server could bind it.
                Err(Error::Exited { log, .. }) if log.contains("address already in use") && attempt < PORT_ATTEMPTS => {
                    attempt += 1;
                }
                outcome => return outcome,
            }
        }
    }

    async fn start_on(&self, name: &str, port: u16) -> Result<ControlPlane, Error> {
        let label = cluster::label(name);
        let home = self.root.join(&label);
        let (cluster, own_access) = write_credentials(&home, name, port)?;
        let client = own_access.client()?;
        let start = |program: &str, command| {
            self.group.start(format!("{program} of cluster {name}"), command, home.join(format!("{program}.log")))
        };

        let mut command = self.api_server(&label, port);
        if let Some(logs) = &self.settings.audit_folder {
            command.args(audit::prepare(&home, logs, &label)?);
        }
        let mut api_server = start("kube-apiserver", command)?;
        api_server.wait_until(async || is_ready(&client).await).await?;

        let mut controller_manager = start("kube-controller-manager", self.controller_manager(&label))?;
        // No pod is admitted until the controller manager has created its namespace's `default` ServiceAccount.
        let accounts = Api::<ServiceAccount>::namespaced(client.clone(), "default");
        controller_manager.wait_until(async || accounts.get_metadata("default").await.is_ok()).await?;

        Ok(ControlPlane { cluster, client, processes: [controller_manager, api_server] })
    }

    fn api_server(&self, label: &str, port: u16) -> Command {
        let mut command = Command::new(&self.programs.kube_apiserver);
        command.args([
            format!("--secure-port={port}"),
            format!("--etcd-servers=unix://{ETCD_SOCKET}"),
            format!("--service-cluster-ip-range={SERVICE_RANGE}"),
            format!("--etcd-prefix=/{label}"),
            format!("--tls-cert-file={label}/serving.crt"),
            format!("--tls-private-key-file={label}/serving.key"),
            format!("--token-auth-file={label}/tokens.csv"),
            format!("--service-account-key-file={label}/service-account.pub"),
            format!("--service-account-signing-key-file={label}/service-account.key"),
        ]);
        command.args([
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            // Any other reconciler refuses to advertise a loopback address.
            "--endpoint-reconciler-type=none",
            "--service-account-issuer=https://kubernetes.default.svc.cluster.local",
            "--authorization-mode=RBAC",
            "--anonymous-auth=false",
            "--allow-privileged",
            "--profiling=false",
            // With this flag, the API server's calls to a Service fail immediately, since no Service has endpoints.
            "--enable-aggregator-routing",
            // This flag avoids a DNS lookup of the node's name. The node's address is on loopback, so a request for
            // logs fails immediately.
            "--kubelet-preferred-address-types=InternalIP",
        ]);
        // With this plugin, new nodes would keep the not-ready taint, since the controller that removes it is disabled.
        let mut disabled = "--disable-admission-plugins=TaintNodesByCondition".to_owned();
        if !self.settings.admission_webhooks {
            disabled.push_str(",MutatingAdmissionWebhook,ValidatingAdmissionWebhook");
        }
        command.arg(disabled).args(self.api_server_flags);
        command
    }

    fn controller_manager(&self, label: &str) -> Command {
        let mut command = Command::new(&self.programs.kube_controller_manager);
        command.args([
            format!("--kubeconfig={label}/kubeconfig"),
            format!("--root-ca-file={label}/ca.crt"),
            format!("--service-account-private-key-file={label}/service-account.key"),
        ]);
        command.args([
            "--leader-elect=false",
            "--secure-port=0",
            // The controller manager would otherwise create this folder under /usr, and recreate it whenever it is
            // deleted.
            "--flex-volume-plugin-dir=/dev/null/none",
            // No kubelet sends heartbeats, so the node lifecycle controller would evict every pod.
            "--controllers=*,-nodelifecycle",
            "--kube-api-qps=200",
            "--kube-api-burst=400",
        ]);
        command
    }
}

/// Writes a new cluster's credentials. Returns the access for its users, and the access for the sandbox's own
/// controllers.
fn write_credentials(home: &Path, name: &str, port: u16) -> Result<(Cluster, Cluster), Error> {
    let credentials = Credentials::generate()?;
    let server = format!("https://127.0.0.1:{port}");
    let cluster = Cluster { name: name.to_owned(), server, ca: credentials.ca, token: credentials.admin_token };
    let own_access = Cluster { token: credentials::token()?, ..cluster.clone() };
    let login = |token: &str, user: &str| format!("{token},{user},{user},system:masters\n");
    folder::create_private_folder(home)?;
    for (file, content) in [
        ("ca.crt", &cluster.ca),
        ("serving.crt", &credentials.serving_certificate),
        ("serving.key", &credentials.serving_key),
        ("service-account.key", &credentials.service_account_key),
        ("service-account.pub", &credentials.service_account_public_key),
        ("tokens.csv", &(login(&cluster.token, "admin") + &login(&own_access.token, audit::OWN_USER))),
        ("kubeconfig", &cluster::kubeconfig([&own_access]).to_string()),
    ] {
        folder::write(&home.join(file), content)?;
    }
    Ok((cluster, own_access))
}

fn free_port() -> Result<u16, Error> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).map_err(Error::Port)?;
    Ok(listener.local_addr().map_err(Error::Port)?.port())
}

async fn is_ready(client: &Client) -> bool {
    match Request::new("").get("readyz", &Default::default()) {
        Ok(request) => client.request_text(request).await.is_ok(),
        Err(_) => false,
    }
}
