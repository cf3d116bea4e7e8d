//! Fetches a chart from a repository or an OCI registry.

use std::path::Path;

use async_trait::async_trait;
use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use egs_engine::{Diagnostic, Value, scrub};
use serde_json::json;

use super::{Helm, Package, WORK_TIMEOUT, run};
use crate::host::Host;
use crate::lock::{Fetch, Fetched, Pin, Subject};
use crate::object::yaml_safe_json;

/// A pin that was made without one of these does not stand for a chart that asks for it.
const DECISIVE_FLAGS: [&str; 2] = ["--devel", "--verify"];

pub(crate) struct Remote {
    /// A name in `repo`, or else a URL.
    pub chart: String,
    pub repo: Option<String>,
    pub version: Option<String>,
    /// Username and password.
    pub login: Option<(String, String)>,
    /// With absolute paths.
    pub flags: Vec<String>,
}

impl Remote {
    /// Whether it says only where to look, so that another day may bring another version.
    fn floats(&self) -> bool {
        let Some(reference) = self.chart.strip_prefix("oci://") else { return self.repo.is_some() };
        let has_tag = reference.rsplit('/').next().is_some_and(|last| last.contains([':', '@']));
        // To a registry, even `1.2` is a tag and no range.
        let is_tag = |version: &str| {
            let numbers = version.trim_start_matches('v').split(['-', '+']).next().unwrap_or_default();
            !version.contains([' ', ',', '|']) && numbers.split('.').all(|number| number.parse::<u64>().is_ok())
        };
        !has_tag && !self.version.as_deref().is_some_and(is_tag)
    }

    /// Helm quotes the URL, whose query may be a token.
    fn without_query(&self, error: Diagnostic) -> Diagnostic {
        let query = self.repo.as_ref().unwrap_or(&self.chart).split_once('?').map_or("", |(_, query)| query);
        scrub(error, &Value::list(query.split('&').map(Value::from)).into_secret())
    }
}

#[async_trait]
impl Fetch for Remote {
    fn subject(&self) -> Subject {
        let is_given = |flag: &&str| self.flags.iter().any(|given| given == flag);
        let flags: Vec<&str> = DECISIVE_FLAGS.into_iter().filter(is_given).collect();
        Subject::chart(&self.chart, self.repo.as_deref(), self.version.as_deref(), &flags)
    }

    async fn fetch(&self, host: &Host, pin: Option<&Pin>) -> Result<Fetched, Diagnostic> {
        let resolved = pin.and_then(|pin| pin.resolved.as_deref()).filter(|_| self.floats());
        let pulled = host.helm().await?.pull(self, resolved.or(self.version.as_deref())).await;
        let package =
            pulled.map_err(|error| self.without_query(error)).map_err(|error| match (resolved, error.way_out()) {
                (Some(version), Some(help)) if self.version.as_deref() != resolved => {
                    let help = format!("{help}; egs.lock holds it at {version}, and `egs lock --upgrade` moves that");
                    error.help(help)
                }
                _ => error,
            })?;
        let bytes = tokio::fs::read(package.path()).await.map_err(cannot)?;
        Ok(Fetched { bytes, version: Some(package.version.clone()) })
    }
}

impl Helm {
    /// A login rests in a private folder for the length of the call, since Helm's other way is an argument.
    async fn pull(&self, remote: &Remote, version: Option<&str>) -> Result<Package, Diagnostic> {
        let (scratch, target) = (private_folder().map_err(cannot)?, private_folder().map_err(cannot)?);
        // In an empty folder, where no local chart can shadow the remote one.
        let mut command = self.command(["pull", "--repository-config=repositories.yaml", "--repository-cache=cache"]);
        command.current_dir(scratch.path()).arg("--destination").arg(target.path()).args(&remote.flags);
        command.args(version.map(|version| format!("--version={version}")));
        let chart = match (&remote.repo, &remote.login) {
            (Some(repo), Some(login)) => {
                self.add_repository(repo, login, remote, scratch.path()).await?;
                format!("source/{}", remote.chart)
            }
            (None, Some((username, password))) => {
                let host = remote.chart.trim_start_matches("oci://").split('/').next().unwrap_or_default();
                let entry = json!({"auth": STANDARD.encode(format!("{username}:{password}"))});
                let mut auths = json!({host: entry});
                if host.ends_with("docker.io") {
                    auths["https://index.docker.io/v1/"] = entry;
                }
                std::fs::write(scratch.path().join("registry.json"), json!({"auths": auths}).to_string())
                    .map_err(cannot)?;
                command.arg("--registry-config=registry.json");
                remote.chart.clone()
            }
            (repo, None) => {
                command.args(repo.iter().map(|repo| format!("--repo={repo}")));
                remote.chart.clone()
            }
        };
        command.args(["--", &chart]);
        run(command, "", WORK_TIMEOUT)
            .await
            .map_err(|error| error.help("check `chart`, `repo`, `version` and the login"))?;
        let mut files = std::fs::read_dir(target.path()).map_err(cannot)?.flatten().map(|entry| entry.path());
        let archive = files.find(|path| path.extension().is_none_or(|extension| extension != "prov"));
        Package::open(archive.ok_or_else(|| Diagnostic::error("Helm pulled no file"))?, Some(target)).await
    }

    /// Written here and not by `helm repo add`, which takes the username as an argument.
    async fn add_repository(
        &self,
        repo: &str,
        (username, password): &(String, String),
        remote: &Remote,
        scratch: &Path,
    ) -> Result<(), Diagnostic> {
        let has = |name: &str| remote.flags.iter().any(|flag| flag == name);
        let value = |name: &str| remote.flags.iter().find_map(|flag| flag.strip_prefix(name)).unwrap_or_default();
        let entry = json!({
            "name": "source", "url": repo, "username": username, "password": password,
            "caFile": value("--ca-file="), "certFile": value("--cert-file="), "keyFile": value("--key-file="),
            "insecure_skip_tls_verify": has("--insecure-skip-tls-verify"), "pass_credentials_all": has("--pass-credentials"),
        });
        std::fs::write(scratch.join("repositories.yaml"), yaml_safe_json(&json!({"repositories": [entry]})))
            .map_err(cannot)?;
        let mut command =
            self.command(["repo", "update", "--repository-config=repositories.yaml", "--repository-cache=cache"]);
        // Helm 4 always fails, and has dropped the flag.
        command.current_dir(scratch).args((!self.is_four).then_some("--fail-on-repo-update-fail"));
        run(command, "", WORK_TIMEOUT)
            .await
            .map(drop)
            .map_err(|error| error.help("check `repo`, `username` and `password`"))
    }
}

fn cannot(error: std::io::Error) -> Diagnostic {
    Diagnostic::error(format!("cannot use a temporary folder: {error}")).help("check TMPDIR")
}

fn private_folder() -> std::io::Result<tempfile::TempDir> {
    use std::os::unix::fs::PermissionsExt;
    tempfile::Builder::new().prefix("egs-").permissions(std::fs::Permissions::from_mode(0o700)).tempdir()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_names_no_tag_or_file_floats() {
        let floats = |chart: &str, version: Option<&str>| {
            let version = version.map(str::to_owned);
            Remote { chart: chart.to_owned(), repo: None, version, login: None, flags: Vec::new() }.floats()
        };
        for version in [None, Some("1.x"), Some("^1.2.0"), Some("1.0.0 - 2.0.0")] {
            assert!(floats("oci://host:5000/db", version), "{version:?}");
        }
        for version in ["1.2", "v1.2.0", "1.2.0-rc.1+b"] {
            assert!(!floats("oci://host:5000/db", Some(version)), "{version}");
        }
        for chart in ["oci://host/db:1.2.0", "oci://host/db@sha256:12", "https://host/db.tgz"] {
            assert!(!floats(chart, None), "{chart}");
        }
    }
}
