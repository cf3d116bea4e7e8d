//! Downloads a chart from a repository, a URL or an OCI registry with `helm pull`, and keeps credentials out of Helm's
//! arguments.

use std::path::{Path, PathBuf};

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use egs_engine::provider::Failure;
use egs_engine::{Diagnostic, Value, scrub};
use serde_json::json;

use super::{Helm, Package, TIMEOUT, stdout};
use crate::lock::{Fetched, Pin, Subject};
use crate::object::yaml_safe_json;
use crate::os::process::RunOptions;
use crate::os::words::listed;

/// The flags that are part of a chart's entry in `egs.lock`. A pin that was made without one is not valid for a chart
/// that sets it.
const PINNED_FLAGS: [&str; 2] = ["--devel", "--verify"];
/// Helm reports a missing chart version with one of these phrases.
const VERSION_NOT_FOUND: [&str; 3] = ["not found", "no chart version found", "could not locate a version"];
/// The files in Helm's temporary folder that hold the credentials for a repository and for a registry.
const REPOSITORIES: &str = "repositories.yaml";
const REGISTRIES: &str = "registry.json";

/// The location of a remote chart, and the options for downloading it.
#[derive(Clone, Default)]
pub(crate) struct Remote {
    /// The chart's name in `repo`, or else its URL.
    pub chart: String,
    pub repo: Option<String>,
    /// Whether the URL is built from a secret.
    pub is_secret: bool,
    pub version: Option<String>,
    /// The username and the password.
    pub login: Option<(String, String)>,
    /// Flags for `helm pull`, with any paths made absolute.
    pub flags: Vec<String>,
}

impl Remote {
    /// Rejects credentials in `chart` and `repo` that cannot be kept out of Helm's arguments. Returns whether the URL
    /// is secret.
    pub fn check_urls(inputs: &Value) -> Result<bool, Failure> {
        for field in ["chart", "repo"] {
            let value = inputs.get(field);
            let (scheme, rest) = value.as_str().and_then(|url| url.split_once("://")).unwrap_or_default();
            let problem = match scheme {
                _ if rest.split('/').next().is_some_and(|authority| authority.contains('@')) => "holds a login",
                "oci" if rest.contains('?') => "holds a query, which a registry does not take",
                "oci" | "" if value.has_secret() => "can be secret only if it is a URL other than oci://",
                _ => continue,
            };
            let error = Diagnostic::error(format!("`{field}` {problem}"));
            return Err(Failure::from(error.help("move the credentials to `username` and `password`")).field([field]));
        }
        Ok(inputs.get("chart").has_secret() || inputs.get("repo").has_secret())
    }

    fn url(&self) -> &str {
        self.repo.as_ref().unwrap_or(&self.chart)
    }

    /// Whether the URL may hold a token, as any query and any secret URL may.
    fn may_hold_a_token(&self) -> bool {
        self.is_secret || self.url().contains(['?', '#'])
    }

    /// Whether the reference names no exact tag or file, so that a later download may get a different version.
    fn is_floating(&self) -> bool {
        let Some(reference) = self.chart.strip_prefix("oci://") else { return self.repo.is_some() };
        let has_tag = reference.rsplit('/').next().is_some_and(|last| last.contains([':', '@']));
        // For a registry, even `1.2` is a tag rather than a range.
        let is_tag = |version: &str| {
            let numbers = version.trim_start_matches('v').split(['-', '+']).next().unwrap_or_default();
            !version.contains([' ', ',', '|']) && numbers.split('.').all(|number| number.parse::<u64>().is_ok())
        };
        !has_tag && !self.version.as_deref().is_some_and(is_tag)
    }

    /// Redacts possible tokens from an error. Helm quotes the URL, and may sort and re-encode its query.
    fn without_tokens(&self, error: Diagnostic) -> Diagnostic {
        let urls = error.message().split([' ', '\n', '"', '[', ']']).filter(|word| word.contains("://"));
        let queries = urls.chain([self.url()]).filter_map(|url| url.split_once(['?', '#']));
        let secret_path = self.url().split(['?', '#']).next().filter(|_| self.is_secret);
        let secrets = Value::list(queries.flat_map(|(_, query)| query.split('&')).chain(secret_path).map(Value::from));
        scrub(error, &secrets.into_secret())
    }
}

impl Remote {
    /// Returns the key under which `egs.lock` pins this chart.
    pub fn subject(&self) -> Subject {
        let is_given = |flag: &&str| self.flags.iter().any(|given| given == flag);
        let flags: Vec<&str> = PINNED_FLAGS.into_iter().filter(is_given).collect();
        let subject = Subject::chart(&self.chart, self.repo.as_deref(), self.version.as_deref(), &flags);
        if self.is_secret { subject.hiding_secret_of(self.url()) } else { subject }
    }

    /// Returns the same chart without a version, which gives its newest. A URL of one archive has no other version.
    pub fn newest(&self) -> Option<Remote> {
        let chart = match self.chart.rsplit_once('/').filter(|_| self.chart.starts_with("oci://")) {
            Some((registry, last)) => format!("{registry}/{}", last.split([':', '@']).next().unwrap_or(last)),
            None => self.repo.as_ref().map(|_| self.chart.clone())?,
        };
        Some(Remote { chart, version: None, ..self.clone() })
    }

    pub async fn download(&self, helm: &Helm, pin: Option<&Pin>) -> Result<Fetched, Diagnostic> {
        let resolved = pin.and_then(|pin| pin.resolved.as_deref()).filter(|_| self.is_floating());
        let pulled = helm.pull(self, resolved.or(self.version.as_deref())).await;
        let package = pulled.map_err(|error| self.without_tokens(error)).map_err(|error| {
            match (resolved, error.help_text()) {
                (Some(version), Some(help)) if self.version.as_deref() != resolved => {
                    let help =
                        format!("{help}; egs.lock pins it to {version}, and `egs lock --upgrade` updates the pin");
                    error.help(help)
                }
                _ => error,
            }
        })?;
        let bytes = tokio::fs::read(package.path()).await.map_err(temp_folder_error)?;
        Ok(Fetched { bytes, version: Some(package.version.clone()) })
    }
}

impl Helm {
    /// Runs `helm pull`. A login or a token is written to a private temporary folder, because Helm would otherwise need
    /// it as an argument.
    async fn pull(&self, remote: &Remote, mut version: Option<&str>) -> Result<Package, Diagnostic> {
        let (scratch, target) =
            (private_folder().map_err(temp_folder_error)?, private_folder().map_err(temp_folder_error)?);
        let mut command = self.in_folder(scratch.path(), &["pull"]);
        command.arg("--destination").arg(target.path()).args(&remote.flags);
        let mut credentials = scratch.path().join(REPOSITORIES);
        let chart = match (&remote.repo, &remote.login) {
            (Some(repo), login) if login.is_some() || remote.may_hold_a_token() => {
                write_repository(repo, remote, scratch.path())?;
                self.update_repository(scratch.path()).await?;
                format!("source/{}", remote.chart)
            }
            (None, Some((username, password))) => {
                let host = remote.chart.trim_start_matches("oci://").split('/').next().unwrap_or_default();
                let entry = json!({"auth": STANDARD.encode(format!("{username}:{password}"))});
                let mut auths = json!({host: entry});
                if host.ends_with("docker.io") {
                    auths["https://index.docker.io/v1/"] = entry;
                }
                credentials = scratch.path().join(REGISTRIES);
                std::fs::write(&credentials, json!({"auths": auths}).to_string()).map_err(temp_folder_error)?;
                command.arg(format!("--registry-config={REGISTRIES}"));
                remote.chart.clone()
            }
            (None, None) if remote.may_hold_a_token() => {
                let origin = remote.chart.split(['/', '?', '#']).take(3).collect::<Vec<_>>().join("/");
                write_repository(&origin, remote, scratch.path())?;
                credentials = write_index_of(&remote.chart, scratch.path()).map_err(temp_folder_error)?;
                // Helm also ignores the version when the chart is given as a URL.
                version = None;
                "source/archive".to_owned()
            }
            (repo, _) => {
                command.args(repo.iter().map(|repo| format!("--repo={repo}")));
                remote.chart.clone()
            }
        };
        command.args(version.map(|version| format!("--version={version}"))).args(["--", &chart]);
        let options = RunOptions { temp_file: Some(&credentials), ..RunOptions::within(TIMEOUT) };
        let pulled = super::run(command, options).await.and_then(stdout);
        if let Err(error) = pulled {
            let is_missing = version.is_some() && VERSION_NOT_FOUND.iter().any(|it| error.message().contains(it));
            let available = if is_missing { self.available_versions(remote).await } else { None };
            return Err(error.help(available.unwrap_or("check `chart`, `repo`, `version` and the login".into())));
        }
        let mut files =
            std::fs::read_dir(target.path()).map_err(temp_folder_error)?.flatten().map(|entry| entry.path());
        let archive = files.find(|path| path.extension().is_none_or(|extension| extension != "prov"));
        Package::open(archive.ok_or_else(|| Diagnostic::error("Helm pulled no file"))?, Some(target)).await
    }

    /// Returns a hint with the versions of the chart that exist. Helm can ask an OCI registry only for the newest.
    async fn available_versions(&self, remote: &Remote) -> Option<String> {
        let Some(repo) = &remote.repo else {
            return Some(format!("the newest version is {}", Box::pin(self.pull(remote, None)).await.ok()?.version));
        };
        let scratch = private_folder().ok()?;
        write_repository(repo, remote, scratch.path()).ok()?;
        self.update_repository(scratch.path()).await.ok()?;
        let mut search = self.in_folder(scratch.path(), &["search", "repo", "--versions", "--output=json"]);
        let name = format!("source/{}", remote.chart);
        search.args(["--", &name]);
        let credentials = scratch.path().join(REPOSITORIES);
        let options = RunOptions { temp_file: Some(&credentials), ..RunOptions::within(TIMEOUT) };
        let found: Vec<serde_json::Value> =
            serde_json::from_str(&super::run(search, options).await.and_then(stdout).ok()?).ok()?;
        let versions = found.iter().filter(|chart| chart["name"] == name).filter_map(|chart| chart["version"].as_str());
        listed("the repository has these versions", versions.map(str::to_owned).collect())
    }

    /// Builds a Helm command that runs in `scratch`, so that no local chart can shadow the remote one.
    fn in_folder(&self, scratch: &Path, verb: &[&str]) -> tokio::process::Command {
        let mut command = self.command(verb.iter().copied());
        command.current_dir(scratch).arg(format!("--repository-config={REPOSITORIES}")).arg("--repository-cache=cache");
        command
    }

    async fn update_repository(&self, scratch: &Path) -> Result<(), Diagnostic> {
        let mut command = self.in_folder(scratch, &["repo", "update"]);
        // Helm 4 has dropped this flag, and always fails if the update does.
        command.args((!self.is_four).then_some("--fail-on-repo-update-fail"));
        let credentials = scratch.join(REPOSITORIES);
        let mut output =
            super::run(command, RunOptions { temp_file: Some(&credentials), ..RunOptions::within(TIMEOUT) }).await?;
        // Helm prints the reason for a failure only on stdout, in an indented line.
        output.stderr.extend(output.stdout.lines().filter_map(|line| line.strip_prefix('\t')));
        stdout(output).map(drop).map_err(|error| error.help("check `repo`, `username` and `password`"))
    }
}

/// Writes a repository config with one repository, `source`. `helm repo add` would need the URL and the username as
/// arguments.
fn write_repository(url: &str, remote: &Remote, scratch: &Path) -> Result<(), Diagnostic> {
    let has = |name: &str| remote.flags.iter().any(|flag| flag == name);
    let value = |name: &str| remote.flags.iter().find_map(|flag| flag.strip_prefix(name)).unwrap_or_default();
    let (username, password) = remote.login.clone().unwrap_or_default();
    let entry = json!({
        "name": "source", "url": url, "username": username, "password": password,
        "caFile": value("--ca-file="), "certFile": value("--cert-file="), "keyFile": value("--key-file="),
        "insecure_skip_tls_verify": has("--insecure-skip-tls-verify"), "pass_credentials_all": has("--pass-credentials"),
    });
    std::fs::write(scratch.join(REPOSITORIES), yaml_safe_json(&json!({"repositories": [entry]})))
        .map_err(temp_folder_error)
}

/// Writes a cached index for the repository `source`, with one chart, `archive`, at `url`. Helm then fetches the URL as
/// if it were an argument, with the same flags.
fn write_index_of(url: &str, scratch: &Path) -> std::io::Result<PathBuf> {
    let entry = json!({"apiVersion": "v2", "name": "archive", "version": "1.0.0", "urls": [url]});
    let path = scratch.join("cache/source-index.yaml");
    std::fs::create_dir(scratch.join("cache"))?;
    std::fs::write(&path, yaml_safe_json(&json!({"apiVersion": "v1", "entries": {"archive": [entry]}})))?;
    Ok(path)
}

fn temp_folder_error(error: std::io::Error) -> Diagnostic {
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
    fn only_a_reference_without_a_tag_or_file_is_floating() {
        let is_floating = |chart: &str, version: Option<&str>| {
            let version = version.map(str::to_owned);
            Remote { chart: chart.to_owned(), repo: None, is_secret: false, version, login: None, flags: Vec::new() }
                .is_floating()
        };
        for version in [None, Some("1.x"), Some("^1.2.0"), Some("1.0.0 - 2.0.0")] {
            assert!(is_floating("oci://host:5000/db", version), "{version:?}");
        }
        for version in ["1.2", "v1.2.0", "1.2.0-rc.1+b"] {
            assert!(!is_floating("oci://host:5000/db", Some(version)), "{version}");
        }
        for chart in ["oci://host/db:1.2.0", "oci://host/db@sha256:12", "https://host/db.tgz"] {
            assert!(!is_floating(chart, None), "{chart}");
        }
    }
}
