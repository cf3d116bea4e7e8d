//! Creates the test node's credentials, and makes its API server reachable from outside its network namespace.

use std::fs::{self, File};
use std::io::Read;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};
use serde_json::json;
use tokio::net::{TcpListener, UnixStream};

use super::daemons::{API_PORT, API_SOCKET};
use super::isolation::{ADDRESS, Namespaces};
use crate::support::block_on;

/// Writes the credentials on the node, and a kubeconfig for the tests at `kubeconfig`.
pub fn set_up(namespaces: &Namespaces, kubeconfig: &Path) -> Client {
    let serving = rcgen::generate_simple_self_signed([ADDRESS.to_owned(), "127.0.0.1".to_owned()]).unwrap();
    let (certificate, accounts, token) = (serving.cert.pem(), rcgen::KeyPair::generate().unwrap(), token());
    let config_for = |server: String| {
        let cluster =
            json!({"server": format!("https://{server}"), "certificate-authority-data": STANDARD.encode(&certificate)});
        let config = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "hub",
            "clusters": [{"name": "hub", "cluster": cluster}],
            "users": [{"name": "admin", "user": {"token": token}}],
            "contexts": [{"name": "hub", "context": {"cluster": "hub", "user": "admin"}}],
        });
        config.to_string()
    };
    namespaces.write("/run/node/serving.crt", &certificate);
    namespaces.write("/run/node/serving.key", &serving.signing_key.serialize_pem());
    namespaces.write("/run/node/accounts.key", &accounts.serialize_pem());
    namespaces.write("/run/node/accounts.pub", &accounts.public_key_pem());
    namespaces.write("/run/node/tokens.csv", &format!("{token},admin,admin,system:masters\n"));
    namespaces.write("/run/node/kubeconfig", &config_for(format!("{ADDRESS}:{API_PORT}")));

    // The token amounts to root access to the host, so no other user may read it.
    let private = std::os::unix::fs::PermissionsExt::from_mode(0o700);
    fs::set_permissions(kubeconfig.parent().unwrap(), private).unwrap();
    fs::write(kubeconfig, config_for(forward(namespaces.path(API_SOCKET)).to_string())).unwrap();
    block_on(async {
        let (kubeconfig, options) = (Kubeconfig::read_from(kubeconfig).unwrap(), KubeConfigOptions::default());
        let mut config = Config::from_custom_kubeconfig(kubeconfig, &options).await.unwrap();
        config.proxy_url = None;
        Client::try_from(config).unwrap()
    })
}

fn token() -> String {
    let mut bytes = [0; 24];
    File::open("/dev/urandom").and_then(|mut random| random.read_exact(&mut bytes)).unwrap();
    hex::encode(bytes)
}

/// Forwards a loopback port of the host to a Unix socket, so that the node needs no network link to the host.
fn forward(socket: PathBuf) -> SocketAddr {
    block_on(async {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        tokio::spawn(async move {
            while let Ok((mut client, _)) = listener.accept().await {
                let socket = socket.clone();
                tokio::spawn(async move {
                    client.set_nodelay(true)?;
                    tokio::io::copy_bidirectional(&mut client, &mut UnixStream::connect(socket).await?).await
                });
            }
        });
        address
    })
}
