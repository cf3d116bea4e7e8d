//! Reads and merges kubeconfig files by kubectl's rules. Entries stay untyped, so that a mistake in an unused one does
//! not matter. No error quotes a kubeconfig, since it holds tokens and keys.

use std::path::{Path, PathBuf};

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use egs_engine::yaml::{self, Duplicates};
use egs_engine::{Diagnostic, Source};
use serde_json::{Map, Value as Json, json};

use crate::object::each;

/// The keys that hold a path, which is relative to the kubeconfig that names it.
const PATHS: [&str; 4] = ["certificate-authority", "client-certificate", "client-key", "tokenFile"];
const SERVICE_ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

/// The merged content of kubeconfig files. Each map holds the entries of one list, by name.
#[derive(Default)]
pub(super) struct Kubeconfig {
    clusters: Map<String, Json>,
    users: Map<String, Json>,
    pub contexts: Map<String, Json>,
    pub extensions: Map<String, Json>,
    pub current_context: Option<String>,
}

/// A map in a kubeconfig, such as a `cluster` or a `user`.
#[derive(Clone)]
pub(super) struct Entry(pub Json);

impl Kubeconfig {
    /// Merges the files, so that the first to define a name wins. With no file, returns [`Kubeconfig::in_cluster`].
    pub fn read(files: &[PathBuf]) -> Result<Kubeconfig, Diagnostic> {
        let mut all = if files.is_empty() { Kubeconfig::in_cluster().unwrap_or_default() } else { Default::default() };
        for file in files {
            // kubectl follows no symbolic link when it resolves a relative path.
            let folder = file.parent().unwrap_or(Path::new("/"));
            documents(file)?.iter().for_each(|document| all.add(document, folder));
        }
        Ok(all)
    }

    /// Returns a kubeconfig for the ServiceAccount of the pod in which egs runs, or `None` outside a pod.
    pub fn in_cluster() -> Option<Kubeconfig> {
        let [host, port] = ["KUBERNETES_SERVICE_HOST", "KUBERNETES_SERVICE_PORT"].map(|name| std::env::var(name).ok());
        Kubeconfig::for_service_account(&host?, &port?, Path::new(SERVICE_ACCOUNT))
    }

    fn for_service_account(host: &str, port: &str, folder: &Path) -> Option<Kubeconfig> {
        let (name, mut kubeconfig) = ("in-cluster", Kubeconfig::default());
        let server =
            if host.contains(':') { format!("https://[{host}]:{port}") } else { format!("https://{host}:{port}") };
        let document = json!({
            "current-context": name,
            "clusters": [{"name": name, "cluster": {"server": server, "certificate-authority": "ca.crt"}}],
            "users": [{"name": name, "user": {"tokenFile": "token"}}],
            "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
        });
        kubeconfig.add(&document, folder);
        folder.join("token").is_file().then_some(kubeconfig)
    }

    fn add(&mut self, document: &Json, folder: &Path) {
        let Kubeconfig { clusters, users, contexts, extensions, current_context } = self;
        for (entries, key) in [(clusters, "cluster"), (users, "user"), (contexts, "context"), (extensions, "extension")]
        {
            for item in each(&document[format!("{key}s")]) {
                let name = text(&item["name"]).unwrap_or_default();
                entries.entry(name).or_insert_with(|| normalised(&item[key], folder));
            }
        }
        *current_context = current_context.take().or_else(|| text(&document["current-context"]));
    }

    /// Returns the cluster and the user of a context. A context without a user is anonymous.
    pub fn entries_of(&self, context: &str) -> Result<(Entry, Entry), Diagnostic> {
        let named = |entries: &Map<String, Json>, key: &str| {
            entries.get(&text(&self.contexts.get(context)?[key]).unwrap_or_default()).cloned().map(Entry)
        };
        let cluster = named(&self.clusters, "cluster").filter(|cluster| cluster.text("server").is_some());
        let cluster = cluster.ok_or_else(|| {
            Diagnostic::error(format!("the context `{context}` names no cluster that has a `server`"))
                .help("correct its entry in the kubeconfig")
        })?;
        Ok((cluster, named(&self.users, "user").unwrap_or(Entry(json!({})))))
    }
}

fn documents(file: &Path) -> Result<Vec<Json>, Diagnostic> {
    let invalid = |detail: String| Diagnostic::error(format!("{} is not a valid kubeconfig: {detail}", file.display()));
    let documents = yaml::documents(&Source::read(file)?, Duplicates::LastWins).map_err(|error| {
        let line = error.span().map_or(1, |span| span.line());
        invalid(format!("line {line} is not valid YAML")).help(error.help_text().unwrap_or("correct that line"))
    })?;
    let documents = Vec::from_iter(documents.iter().map(|document| document.to_value().reveal()));
    let has_lists = |document: &Json| {
        ["clusters", "users", "contexts"].iter().all(|key| matches!(document[key], Json::Null | Json::Array(_)))
    };
    match documents.iter().all(|document| document.is_null() || (document.is_object() && has_lists(document))) {
        true => Ok(documents),
        false => Err(invalid("it must be a map with the lists `clusters`, `users` and `contexts`".into())
            .help("if it is in base64, as CI secrets often are, decode it first")),
    }
}

/// Drops the empty values of an entry, which kubectl treats as unset, and makes its paths absolute.
fn normalised(entry: &Json, folder: &Path) -> Json {
    let fields = entry.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null() && *value != "");
    let mut entry = Json::Object(fields.map(|(key, value)| (key.clone(), value.clone())).collect());
    let resolve = |path: &mut Json| *path = folder.join(text(path).unwrap_or_default()).to_string_lossy().into();
    PATHS.iter().for_each(|key| entry.get_mut(key).into_iter().for_each(resolve));
    // A command without a slash is looked up on `PATH`.
    let command = entry.pointer_mut("/exec/command");
    command.filter(|command| command.as_str().is_some_and(|it| it.contains('/'))).into_iter().for_each(resolve);
    entry
}

/// Returns a scalar as text, or `None` if it is missing or empty.
pub(super) fn text(value: &Json) -> Option<String> {
    match value {
        Json::String(text) => Some(text.clone()).filter(|text| !text.is_empty()),
        Json::Number(_) | Json::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}

impl Entry {
    pub fn text(&self, key: &str) -> Option<String> {
        text(&self.0[key])
    }

    pub fn is_true(&self, key: &str) -> bool {
        self.0[key] == true
    }

    pub fn has_pem(&self, key: &str) -> bool {
        self.text(key).or_else(|| self.text(&format!("{key}-data"))).is_some()
    }

    /// Returns the certificate or private key that is in base64 under `KEY-data`, or else in the file under `KEY`.
    pub fn pem(&self, key: &str) -> Result<Option<Vec<u8>>, Diagnostic> {
        if let Some(data) = self.text(&format!("{key}-data")) {
            let decoded = STANDARD.decode(String::from_iter(data.split_whitespace()));
            return decoded.map(Some).map_err(|_| Diagnostic::error(format!("its `{key}-data` is not base64")));
        }
        let read = |path: String| {
            std::fs::read(&path).map_err(|error| Diagnostic::error(format!("cannot read its `{key}` {path}: {error}")))
        };
        self.text(key).map(read).transpose()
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
        assert_eq!(Kubeconfig::read(&files).unwrap().current_context.as_deref(), Some("second"));
    }

    #[test]
    fn a_pod_uses_its_service_account_only_if_it_has_a_token() {
        let dir = tempfile::tempdir().unwrap();
        assert!(Kubeconfig::for_service_account("fd00::1", "443", dir.path()).is_none());
        std::fs::write(dir.path().join("token"), "t").unwrap();
        let kubeconfig = Kubeconfig::for_service_account("fd00::1", "443", dir.path()).unwrap();
        let (cluster, user) = kubeconfig.entries_of(kubeconfig.current_context.as_ref().unwrap()).unwrap();
        assert_eq!(cluster.text("server").unwrap(), "https://[fd00::1]:443");
        assert_eq!(Path::new(&user.text("tokenFile").unwrap()), dir.path().join("token"));
    }
}
