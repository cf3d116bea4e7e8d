//! The name, address and credentials of a sandbox cluster.

use base64::prelude::{BASE64_STANDARD, Engine};
use kube::{Client, Config};
use ring::digest::{SHA256, digest};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde_json::{Value, json};

use crate::Error;

#[derive(Clone)]
pub(crate) struct Cluster {
    pub name: String,
    pub server: String,
    /// The CA certificate, in PEM format.
    pub ca: String,
    pub token: String,
}

impl Cluster {
    /// Reads a cluster back from the result of [`kubeconfig`].
    pub fn find(kubeconfig: &Value, name: &str) -> Option<Cluster> {
        let field = |key: &str, field: &str| {
            let entry = kubeconfig[format!("{key}s")].as_array()?.iter().find(|entry| entry["name"] == name)?;
            entry[key][field].as_str().map(str::to_owned)
        };
        let ca =
            String::from_utf8(BASE64_STANDARD.decode(field("cluster", "certificate-authority-data")?).ok()?).ok()?;
        Some(Cluster { name: name.to_owned(), server: field("cluster", "server")?, ca, token: field("user", "token")? })
    }

    /// Returns a client that ignores the environment's proxy settings.
    pub fn client(&self) -> Result<Client, Error> {
        self.client_with(true)
    }

    /// Returns a client that does not retry a 429, which is also how the API server refuses an eviction.
    pub fn client_without_retries(&self) -> Result<Client, Error> {
        self.client_with(false)
    }

    fn client_with(&self, retries: bool) -> Result<Client, Error> {
        let failed = |error: &dyn std::error::Error| Error::cluster(&self.name, error);
        let mut config = Config::new(self.server.parse().map_err(|error| failed(&error))?);
        let ca = CertificateDer::from_pem_slice(self.ca.as_bytes()).map_err(|error| failed(&error))?;
        (config.root_cert, config.auth_info.token) = (Some(vec![ca.to_vec()]), Some(self.token.as_str().into()));
        config.default_retry = retries;
        Client::try_from(config).map_err(|error| failed(&error))
    }
}

/// Returns a kubeconfig for the clusters, with the first one as the current context.
pub(crate) fn kubeconfig<'a>(clusters: impl IntoIterator<Item = &'a Cluster>) -> Value {
    let clusters: Vec<_> = clusters.into_iter().collect();
    let section = |key: &str, body: fn(&Cluster) -> Value| -> Value {
        clusters.iter().map(|cluster| json!({"name": cluster.name, key: body(cluster)})).collect()
    };
    json!({
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": clusters.first().map_or("", |cluster| &cluster.name),
        "clusters": section("cluster", |cluster| {
            json!({"server": cluster.server, "certificate-authority-data": BASE64_STANDARD.encode(&cluster.ca)})
        }),
        "users": section("user", |cluster| json!({"token": cluster.token})),
        "contexts": section("context", |cluster| json!({"cluster": cluster.name, "user": cluster.name})),
    })
}

/// Turns a cluster's name, which may be any text, into a unique DNS label for use in paths and host names.
pub(crate) fn label(name: &str) -> String {
    let plain = |letter: char| if letter.is_ascii_alphanumeric() { letter.to_ascii_lowercase() } else { '-' };
    let readable: String = name.chars().take(32).map(plain).collect();
    let unique = hex::encode(&digest(&SHA256, name.as_bytes()).as_ref()[..4]);
    format!("{}-{unique}", readable.trim_end_matches('-')).trim_start_matches('-').to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_name_gets_a_dns_label_of_its_own() {
        let names = ["hub", "HUB", "", "../..", "arn:aws:eks:us-east-1:1234567890:cluster/a", "集群"];
        let labels: std::collections::HashSet<_> = names.into_iter().map(label).collect();
        assert_eq!(labels.len(), names.len());
        for label in labels {
            assert!(label.len() <= 63 && !label.starts_with('-'), "{label}");
            assert!(label.chars().all(|letter| matches!(letter, 'a'..='z' | '0'..='9' | '-')), "{label}");
        }
    }
}
