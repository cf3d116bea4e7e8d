//! Resolves a cluster in the egs config to a kubeconfig context, and connects to that context as kubectl would.

mod client;
mod credential;
mod exec;
mod kubeconfig;
mod oidc;
mod proxy;
mod tls;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use egs_engine::{Cluster, Context, Diagnostic, suggestion};
use serde_json::{Value as Json, json};

pub(super) use self::client::{Client, SendError, loggable};
use self::kubeconfig::{Entry, Kubeconfig};
use self::oidc::Oidc;
use crate::os::{Notifier, Settings, paths};

/// A kubeconfig context, with the files that it was read from.
#[derive(Clone)]
pub(crate) struct Access {
    /// The kubeconfig's files. The list is empty if egs uses the ServiceAccount of the pod that it runs in.
    files: Vec<PathBuf>,
    pub context: String,
    /// The cluster's `home_namespace` in the egs config.
    pub home_namespace: Option<String>,
    /// The context's default namespace.
    namespace: Option<String>,
    cluster: Entry,
    user: Entry,
    /// The kubeconfig's top-level `extensions`, by name.
    extensions: Json,
    cache: PathBuf,
    notifier: Arc<dyn Notifier>,
}

impl Access {
    pub fn resolve(cluster: &Cluster, settings: &Settings) -> Result<Access, Diagnostic> {
        let (file, context) = match &settings.sandbox_kubeconfig {
            Some(file) => (Some(file.clone()), &Context::Named(cluster.name.clone())),
            None => (cluster.kubeconfig.as_ref().map(|file| paths::resolve(&settings.dir, file)), &cluster.context),
        };
        let files = match file.clone().map_or_else(|| default_files(settings), |file| Ok(vec![file])) {
            Err(_) if *context == Context::Current && Kubeconfig::in_cluster().is_some() => Vec::new(),
            files => files?,
        };
        let all = Kubeconfig::read(&files)?;
        let names = Vec::from_iter(all.contexts.keys().map(String::as_str));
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
        let (entry, user) = all.entries_of(&context)?;
        Ok(Access {
            files,
            home_namespace: cluster.home_namespace.clone(),
            namespace: all.contexts[&context]["namespace"].as_str().map(str::to_owned),
            context,
            cluster: entry,
            user,
            extensions: all.extensions.into(),
            cache: settings.cache.clone(),
            notifier: settings.notifier.clone(),
        })
    }

    pub fn contexts(settings: &Settings) -> Result<Vec<String>, Diagnostic> {
        Ok(Kubeconfig::read(&default_files(settings)?)?.contexts.keys().cloned().collect())
    }

    /// Reads the kubeconfig again, to pick up new credentials. Returns `None` if that fails or the server has changed.
    pub(super) fn read_again(&self) -> Option<Access> {
        let (cluster, user) = Kubeconfig::read(&self.files).ok()?.entries_of(&self.context).ok()?;
        Some(Access { cluster, user, ..self.clone() }).filter(|again| again.server() == self.server())
    }

    /// Returns the API server's URL. One without a scheme uses TLS only if the kubeconfig has settings for TLS.
    pub fn server(&self) -> String {
        let server = self.cluster.text("server").unwrap_or_default();
        let has_tls = self.cluster.has_pem("certificate-authority")
            || self.cluster.is_true("insecure-skip-tls-verify")
            || self.user.has_pem("client-certificate");
        match (server.contains("://"), has_tls) {
            (true, _) => server,
            (false, true) => format!("https://{server}"),
            (false, false) => format!("http://{server}"),
        }
    }

    /// Returns the URL at which a sandbox (`--sandbox`) serves mocks of external HTTP APIs, or `None` for a real
    /// cluster.
    pub fn mock_api_url(&self) -> Option<String> {
        self.extensions["egs-stand-ins"]["url"].as_str().map(str::to_owned)
    }

    /// Returns the text of a kubeconfig for this cluster only, as `kubectl config view --minify --raw` does. The text
    /// holds credentials.
    pub fn standalone_kubeconfig(&self) -> String {
        let (name, mut cluster, mut user) = (&self.context, self.cluster.0.clone(), self.user.0.clone());
        cluster["server"] = self.server().into();
        if let Some(oidc) = Oidc::of(&self.user, &self.cache) {
            user["auth-provider"]["config"] = oidc.latest().0;
        }
        let kubeconfig = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": name,
            "clusters": [{"name": name, "cluster": cluster}],
            "users": [{"name": name, "user": user}],
            "contexts": [{"name": name, "context": {"cluster": name, "user": name, "namespace": self.namespace}}],
        });
        kubeconfig.to_string()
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
