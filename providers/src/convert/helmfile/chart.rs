//! Converts a Helmfile release's `chart`, which may name a folder, a repository's chart, a URL or a git repository.

use egs_engine::Value;
use nodejs_semver::{Range, Version};

use super::release::{Converter, is_set};
use super::values::read;
use crate::convert::secrets::Origin;

/// A repository's settings that become a flag in `helm_flags`.
const FLAGS: [(&str, &str); 4] = [
    ("passCredentials", "--pass-credentials"),
    ("skipTLSVerify", "--insecure-skip-tls-verify"),
    ("plainHttp", "--plain-http"),
    ("verify", "--verify"),
];
const FILE_FLAGS: [(&str, &str); 4] =
    [("caFile", "--ca-file"), ("certFile", "--cert-file"), ("keyFile", "--key-file"), ("keyring", "--keyring")];

impl Converter<'_> {
    /// Returns the fields that say where the resource's objects come from.
    pub fn source(&mut self) -> Value {
        let (state, content) = (self.release.state, self.release.content);
        let chart = content.get("chart").as_str().or(content.get("directory").as_str()).unwrap_or_default();
        let (alias, name) = chart.split_once('/').unwrap_or_default();
        let repository =
            state.content.get("repositories").items().iter().find(|it| it.get("name").as_str() == Some(alias));
        let (path, version) = (state.resolve(chart), content.get("version").clone());
        let local = state.in_config(&path);
        let local = Value::from(if local.starts_with(['/', '.']) { local } else { format!("./{local}") });
        let fields = match repository {
            Some(repository) => return self.in_repository(repository, name),
            None if let Some(url) = chart.strip_prefix("git::") => vec![("chart", git_source(url, "").into())],
            None if chart.contains("://") => vec![("chart", chart.into()), ("version", version)],
            None if path.is_dir() && !path.join("Chart.yaml").exists() => {
                let help = "after the first apply, delete that release's record Secrets; do not uninstall it";
                self.note("Helmfile made a Helm release of this folder, and a manifest takes its objects over", help);
                let has_kustomization =
                    ["yaml", "yml"].iter().any(|end| path.join("kustomization").with_extension(end).exists());
                let source = if has_kustomization { ("kustomize", local) } else { ("files", Value::list([local])) };
                vec![source, ("take_ownership", true.into())]
            }
            None if path.exists() || chart.starts_with(['.', '/']) => vec![("chart", local)],
            None => {
                self.skip(&format!("`repositories` has no `{alias}`"), "set its `repo`");
                vec![("chart", name.into()), ("version", version)]
            }
        };
        self.all_written(fields)
    }

    fn all_written(&mut self, fields: Vec<(&str, Value)>) -> Value {
        Value::map(fields.into_iter().map(|(name, value)| (name, self.written(name, &value))))
    }

    fn in_repository(&mut self, repository: &Value, name: &str) -> Value {
        let (state, url) = (self.release.state, repository.get("url").as_str().unwrap_or_default());
        if let Some(url) = url.strip_prefix("git+") {
            return self.all_written(vec![("chart", git_source(url, name).into())]);
        }
        FLAGS.iter().for_each(|(key, flag)| self.add_flag(flag, repository.get(key)));
        for (key, flag) in FILE_FLAGS {
            repository
                .get(key)
                .as_str()
                .inspect(|path| self.add_flag(flag, &state.in_config(&state.resolve(path)).into()));
        }
        let registry = url.strip_prefix("oci://").or(is_set(repository.get("oci")).then_some(url));
        let mut fields = match registry {
            Some(registry) => vec![("chart", format!("oci://{}/{name}", registry.trim_end_matches('/')).into())],
            None => vec![("chart", name.into()), ("repo", url.into())],
        };
        if registry.is_none() && !url.starts_with("http") {
            self.skip("its repository needs a Helm plugin", "serve the chart over HTTP, from a registry or from git");
        }
        fields.push(("version", self.locked_version(url, name).unwrap_or(self.release.content.get("version").clone())));
        let mut written = self.all_written(fields);
        for key in ["username", "password"] {
            // Helmfile takes a missing login from variables that are named after the repository.
            let variable = format!("{}_{key}", repository.get("name").to_text().unwrap_or_default())
                .to_uppercase()
                .replace('-', "_");
            let value = match repository.get(key) {
                given if is_set(given) => self.written(key, given),
                _ if std::env::var_os(&variable).is_some() => {
                    self.secrets.reference(&variable, Origin::Variable(variable.clone()), &[]).into()
                }
                _ => continue,
            };
            written = written.with(key, value);
        }
        written
    }

    /// Returns the version that the state's lock file has for the chart, if it is in the release's range.
    fn locked_version(&self, url: &str, name: &str) -> Option<Value> {
        let state = self.release.state;
        let own = format!("{}.lock", state.file.file_name()?.to_str()?.trim_end_matches(".gotmpl").rsplit_once('.')?.0);
        let lock = read(&state.resolve(state.content.get("lockFilePath").as_str().unwrap_or(&own))).ok()?;
        let range = Range::parse(self.release.content.get("version").as_str().unwrap_or("*").replace(',', " ")).ok()?;
        let is_it = |entry: &&Value| {
            let repository = entry.get("repository").as_str().unwrap_or_default();
            entry.get("name").as_str() == Some(name)
                && repository.trim_start_matches("oci://") == url.trim_start_matches("oci://")
        };
        let versions =
            lock.get("dependencies").items().iter().filter(is_it).filter_map(|entry| entry.get("version").to_text());
        versions
            .into_iter()
            .find(|it| Version::parse(it).is_ok_and(|version| version.satisfies(&range)))
            .map(Value::from)
    }
}

/// Rewrites `SCHEME://HOST/REPOSITORY@PATH?ref=REF`, the form of Helmfile and of the helm-git plugin. `name` is a
/// folder under `PATH`, or is empty.
fn git_source(url: &str, name: &str) -> String {
    let (url, query) = url.split_once('?').unwrap_or((url, ""));
    // An `@` before the first slash follows a user's name.
    let after_host = url.match_indices('/').nth(2).map_or(url.len(), |(at, _)| at);
    let (repository, path) = url[after_host..].split_once('@').unwrap_or((&url[after_host..], ""));
    let path = Vec::from_iter(path.split('/').chain([name]).filter(|part| !part.is_empty())).join("/");
    let reference = query.split('&').find(|it| it.starts_with("ref=")).map(|it| format!("?{it}")).unwrap_or_default();
    format!("git+{}{repository}{}{path}{reference}", &url[..after_host], if path.is_empty() { "" } else { "//" })
}

#[cfg(test)]
mod tests {
    use super::git_source;

    #[test]
    fn a_git_url_keeps_its_path_and_its_ref() {
        assert_eq!(git_source("https://h/a.git@b/c?ref=v1&sparse=0", ""), "git+https://h/a.git//b/c?ref=v1");
        assert_eq!(git_source("ssh://git@h/a@charts?ref=v1", "web"), "git+ssh://git@h/a//charts/web?ref=v1");
        assert_eq!(git_source("https://h/a", ""), "git+https://h/a");
    }
}
