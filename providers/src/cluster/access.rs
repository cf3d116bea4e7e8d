//! Resolves a cluster in the egs config to a kubeconfig context, and builds a client for that context.

use std::path::{Path, PathBuf};
use std::time::Duration;

use egs_engine::{Cluster, Context, Diagnostic, suggestion};
use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};

use super::{ApiError, root_cause};
use crate::os::{Settings, paths};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// This timeout is long because a credential plugin may send the user to a browser.
const LOGIN_TIMEOUT: Duration = Duration::from_secs(180);

/// A kubeconfig context, with the files that it was read from.
pub(crate) struct Access {
    files: Vec<PathBuf>,
    pub context: String,
    /// A kubeconfig that holds only `context`, its cluster and its user.
    kubeconfig: Kubeconfig,
}

impl Access {
    pub fn resolve(cluster: &Cluster, settings: &Settings) -> Result<Access, Diagnostic> {
        let (file, context) = match &settings.sandbox_kubeconfig {
            Some(file) => (Some(file.clone()), &Context::Named(cluster.name.clone())),
            None => (cluster.kubeconfig.as_ref().map(|file| paths::resolve(&settings.dir, file)), &cluster.context),
        };
        let files = file.clone().map_or_else(|| default_files(settings), |file| Ok(vec![file]))?;
        let all = merged(&files)?;
        let names: Vec<&str> = all.contexts.iter().map(|context| context.name.as_str()).collect();
        let file_names = files.iter().map(|file| file.display().to_string()).collect::<Vec<_>>().join(", ");
        let context = match (context, &names[..]) {
            (Context::Named(name), _) => name.clone(),
            (Context::Current, _) => all.current_context.clone().ok_or_else(|| {
                Diagnostic::error(format!("{file_names} has no current context")).help("name one in the config")
            })?,
            (Context::Unstated, [only]) if file.is_some() => (*only).to_owned(),
            (Context::Unstated, _) => cluster.name.clone(),
        };
        if !names.contains(&context.as_str()) {
            let help = format!("name the context in the config or with --context; {}", suggestion(&context, names));
            return Err(Diagnostic::error(format!("there is no context `{context}` in {file_names}")).help(help));
        }
        Ok(Access { files, kubeconfig: minified(all, &context), context })
    }

    pub fn contexts(settings: &Settings) -> Result<Vec<String>, Diagnostic> {
        Ok(merged(&default_files(settings)?)?.contexts.into_iter().map(|context| context.name).collect())
    }

    /// Reads the kubeconfig again, to pick up new credentials. Returns `None` if that fails or the server has changed.
    pub(super) fn read_again(&self) -> Option<Access> {
        let kubeconfig = minified(merged(&self.files).ok()?, &self.context);
        let again = Access { files: self.files.clone(), context: self.context.clone(), kubeconfig };
        (again.server() == self.server()).then_some(again)
    }

    pub fn server(&self) -> String {
        self.kubeconfig.clusters.first().and_then(|named| named.cluster.as_ref()?.server.clone()).unwrap_or_default()
    }

    /// Returns the URL at which a sandbox (`--sandbox`) serves mocks of external HTTP APIs, or `None` for a real
    /// cluster.
    pub fn mock_api_url(&self) -> Option<String> {
        let named = self.kubeconfig.extensions.iter().flatten().find(|named| named.name == "egs-stand-ins")?;
        named.extension["url"].as_str().map(str::to_owned)
    }

    /// Returns the text of a kubeconfig for this cluster only. The text holds credentials.
    pub fn standalone_kubeconfig(&self) -> Result<String, Diagnostic> {
        serde_json::to_string(&self.kubeconfig).map_err(|_| Diagnostic::error("cannot write out the kubeconfig"))
    }

    pub(super) async fn client(&self) -> Result<kube::Client, Diagnostic> {
        crate::os::tools::install_crypto_provider();
        let config = kube::Config::from_custom_kubeconfig(self.kubeconfig.clone(), &KubeConfigOptions::default()).await;
        let mut config = config.map_err(|error| {
            let error =
                Diagnostic::error(format!("cannot use context `{}`: {error}: {}", self.context, root_cause(&error)));
            error.help("correct its entry in the kubeconfig")
        })?;
        (config.connect_timeout, config.default_retry) = (Some(CONNECT_TIMEOUT), false);
        // As in kubectl, the kubeconfig's proxy always applies, and the environment's proxy never applies to loopback.
        match self
            .kubeconfig
            .clusters
            .first()
            .and_then(|named| named.cluster.as_ref()?.proxy_url.as_ref()?.parse().ok())
        {
            Some(own) => config.proxy_url = Some(own),
            None if config.cluster_url.host().is_some_and(is_loopback) => config.proxy_url = None,
            None => {}
        }
        // Building a client runs the credential plugin, and blocks until the plugin exits.
        let building = tokio::task::spawn_blocking(|| kube::Client::try_from(config).map_err(ApiError::from));
        match tokio::time::timeout(LOGIN_TIMEOUT, building).await {
            Ok(Ok(client)) => Ok(client?),
            _ => Err(Diagnostic::error(format!("the credential plugin of context `{}` did not end", self.context))
                .help("log in, and try again")),
        }
    }
}

/// Finds the kubeconfig files as kubectl does: `--kubeconfig`, else the existing files in `KUBECONFIG`, else
/// `~/.kube/config`.
fn default_files(settings: &Settings) -> Result<Vec<PathBuf>, Diagnostic> {
    if let Some(file) = &settings.kubeconfig {
        return Ok(vec![paths::resolve(Path::new("."), file)]);
    }
    let named: Vec<PathBuf> = match std::env::var_os("KUBECONFIG").filter(|list| !list.is_empty()) {
        Some(list) => std::env::split_paths(&list).filter(|path| !path.as_os_str().is_empty()).collect(),
        None => vec!["~/.kube/config".into()],
    };
    let found: Vec<PathBuf> =
        named.iter().map(|path| paths::resolve(Path::new("."), path)).filter(|path| path.exists()).collect();
    if found.is_empty() {
        let places: Vec<_> = named.iter().map(|path| path.display().to_string()).collect();
        let error = Diagnostic::error(format!("there is no kubeconfig at {}", places.join(" or ")));
        return Err(error.help("set KUBECONFIG, give the cluster a `kubeconfig`, or try the config with --sandbox"));
    }
    Ok(found)
}

fn merged(files: &[PathBuf]) -> Result<Kubeconfig, Diagnostic> {
    files.iter().try_fold(Kubeconfig::default(), |all, file| {
        // kubectl writes an empty `current-context` when there is none, which must not hide the one in a later file.
        let named =
            |next: Kubeconfig| Kubeconfig { current_context: next.current_context.filter(|it| !it.is_empty()), ..next };
        Kubeconfig::read_from(file).and_then(|next| all.merge(named(next))).map_err(|error| unusable(file, &error))
    })
}

pub(crate) fn is_loopback(host: &str) -> bool {
    host == "localhost"
        || host.trim_matches(['[', ']']).parse().is_ok_and(|address: std::net::IpAddr| address.is_loopback())
}

fn unusable(file: &Path, error: &KubeconfigError) -> Diagnostic {
    match error {
        KubeconfigError::ReadConfig(cause, _) => Diagnostic::error(format!("cannot read {}: {cause}", file.display()))
            .help("check the path; a relative one in a config starts at its folder"),
        // The parser's error is not shown, because it would quote the file, including tokens.
        _ => Diagnostic::error(format!("{} is not a valid kubeconfig", file.display()))
            .help("`kubectl config view --kubeconfig FILE` says what is wrong"),
    }
}

/// Reduces a kubeconfig to one context, as `kubectl config view --minify` does.
fn minified(mut all: Kubeconfig, name: &str) -> Kubeconfig {
    all.contexts.retain(|context| context.name == name);
    let context = all.contexts.first().and_then(|named| named.context.clone()).unwrap_or_default();
    all.clusters.retain(|cluster| cluster.name == context.cluster);
    all.auth_infos.retain(|user| Some(&user.name) == context.user.as_ref());
    Kubeconfig {
        current_context: Some(name.to_owned()),
        api_version: Some("v1".into()),
        kind: Some("Config".into()),
        ..all
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_current_context_that_is_not_empty_wins() {
        let dir = tempfile::tempdir().unwrap();
        let files = ["''", "second", "third"].map(|name| {
            let file = dir.path().join(name);
            std::fs::write(&file, format!("current-context: {name}")).map(|()| file).unwrap()
        });
        assert_eq!(merged(&files).unwrap().current_context.as_deref(), Some("second"));
    }
}
