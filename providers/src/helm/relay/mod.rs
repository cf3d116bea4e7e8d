//! The relay: a read-only proxy to the API server, which listens on loopback for one run of Helm.
//!
//! Helm therefore cannot write to a cluster, and never gets the user's credentials. Its reads are retried in the same
//! way as those of egs.

mod forward;
mod identity;

use std::io::{self, Write};
use std::net::Ipv4Addr;
use std::path::Path;
use std::sync::Arc;

use egs_engine::Diagnostic;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tempfile::NamedTempFile;
use tokio::net::TcpListener;
use tokio::process::Command;
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;

use self::forward::Forwarder;
pub(super) use self::identity::Identity;
use crate::cluster::{Api, RetryBudget};

/// A running relay, with the token and the certificate file that Helm needs to connect to it.
pub(super) struct Relay {
    port: u16,
    token: String,
    certificate: NamedTempFile,
    /// The server task. Dropping it closes every connection.
    _serving: JoinSet<()>,
}

impl Relay {
    pub(super) async fn open(identity: &Identity, api: &Arc<Api>) -> Result<Relay, Diagnostic> {
        let cannot = |error: io::Error| {
            Diagnostic::error(format!("cannot start the local proxy through which Helm reads the cluster: {error}"))
                .help("check TMPDIR and its free space, and that programs may listen on 127.0.0.1")
        };
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.map_err(cannot)?;
        let (port, token) = (listener.local_addr().map_err(cannot)?.port(), identity::token().map_err(cannot)?);
        let mut certificate = NamedTempFile::with_prefix("egs-").map_err(cannot)?;
        certificate.write_all(identity.certificate.as_bytes()).map_err(cannot)?;
        let (forwarder, mut serving) = (Arc::new(Forwarder::new(api, &token)), JoinSet::new());
        serving.spawn(serve(listener, identity.acceptor.clone(), forwarder, RetryBudget::current()));
        Ok(Relay { port, token, certificate, _serving: serving })
    }

    /// Points a Helm command at this relay.
    pub(super) fn configure(&self, command: &mut Command) {
        command
            .env("HELM_KUBEAPISERVER", format!("https://{}:{}", Ipv4Addr::LOCALHOST, self.port))
            .env("HELM_KUBETOKEN", &self.token)
            .env("HELM_KUBECAFILE", self.certificate.path())
            // The discovery cache is keyed by port, so it would only grow. Helm works without a cache that it cannot
            // create.
            .env("KUBECACHEDIR", "/dev/null/none");
    }

    pub(super) fn temp_file(&self) -> &Path {
        self.certificate.path()
    }
}

async fn serve(listener: TcpListener, acceptor: TlsAcceptor, forwarder: Arc<Forwarder>, budget: RetryBudget) {
    let mut connections = JoinSet::new();
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            // The process has most likely run out of file descriptors.
            tokio::time::sleep(std::time::Duration::from_millis(50)).await;
            continue;
        };
        let (acceptor, forwarder) = (acceptor.clone(), forwarder.clone());
        while connections.try_join_next().is_some() {}
        connections.spawn(budget.clone().scope(async move {
            stream.set_nodelay(true).ok()?;
            let stream = TokioIo::new(acceptor.accept(stream).await.ok()?);
            let service = service_fn(|request| forwarder.clone().answer(request));
            http1::Builder::new().serve_connection(stream, service).await.ok()
        }));
    }
}
