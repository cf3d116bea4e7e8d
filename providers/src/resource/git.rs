//! Charts, manifests and modules in a git repository, written as `git+https://HOST/REPOSITORY//PATH?ref=REF`.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use async_trait::async_trait;
use egs_engine::{Address, Diagnostic};

use super::RunContext;
use super::fetch::{Fetch, pinned_content};
use crate::lock::{Fetched, Pin, Subject};
use crate::os::{git, tree};

const PREFIX: &str = "git+";
const SCHEMES: [&str; 5] = ["https", "ssh", "http", "git", "file"];
const SYNTAX: &str = "write it as in git+https://example.com/charts.git//path?ref=v1.0.0";

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct GitSource {
    pub url: String,
    /// The path within the repository.
    pub path: String,
    /// A tag, a branch or a commit. Without one, the repository's default branch is meant.
    pub reference: Option<String>,
}

impl GitSource {
    /// Returns `None` for text that does not begin like a git source.
    pub fn parse(text: &str) -> Result<Option<GitSource>, Diagnostic> {
        let Some((scheme, rest)) = text.strip_prefix(PREFIX).and_then(|url| url.split_once("://")) else {
            return Ok(None);
        };
        let wrong = |why: &str| Diagnostic::error(format!("this git source {why}")).help(SYNTAX);
        if !SCHEMES.contains(&scheme) {
            return Err(wrong(&format!("needs one of these schemes: {}", SCHEMES.join(", "))));
        }
        let (rest, query) = rest.split_once('?').map_or((rest, None), |(rest, query)| (rest, Some(query)));
        let (repository, path) = rest.split_once("//").unwrap_or((rest, ""));
        let user = repository.split('/').next().and_then(|authority| authority.rsplit_once('@'));
        if user.is_some_and(|(user, _)| scheme != "ssh" || user.contains(':')) {
            let help = "give the login to git's credential helper, or use git+ssh:// with a key";
            return Err(wrong("holds a login").help(help));
        }
        let is_ref = |name: &&str| !name.is_empty() && !name.starts_with('-') && !name.contains(['&', ' ']);
        let reference = query.map(|query| query.strip_prefix("ref=").filter(is_ref));
        if reference == Some(None) {
            return Err(wrong("takes only `ref=` after its `?`, with a tag, a branch or a commit"));
        }
        if !Path::new(path).components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir)) {
            return Err(wrong("has a path that leads out of the repository"));
        }
        let (url, reference) = (format!("{scheme}://{repository}"), reference.flatten().map(str::to_owned));
        Ok(Some(GitSource { url, path: path.to_owned(), reference }))
    }

    /// Returns the folder in the cache that holds the repository at its pinned commit.
    pub async fn checkout(&self, run: &RunContext) -> Result<PathBuf, Diagnostic> {
        let unpack = async {
            let content = pinned_content(run, self).await?;
            let folder = content.path.with_extension("files");
            let unpacking = tokio::task::spawn_blocking(move || tree::unpack(&content.bytes, &folder).map(|()| folder));
            unpacking.await.map_err(std::io::Error::other).flatten().map_err(|error| {
                Diagnostic::error(format!("cannot unpack {}: {error}", self.subject())).help("check EGS_CACHE_DIR")
            })
        };
        run.checkouts.get((self.subject(), run.lock.pin(&self.subject()).map(|pin| pin.digest)), unpack).await
    }

    /// Returns the file or folder that the source names, which must exist.
    pub async fn locate(&self, run: &RunContext) -> Result<PathBuf, Diagnostic> {
        let path = self.checkout(run).await?.join(&self.path);
        if path.exists() { Ok(path) } else { Err(self.lacks_its_path()) }
    }

    pub fn lacks_its_path(&self) -> Diagnostic {
        Diagnostic::error(format!("{} has no `{}`", self.subject(), self.path)).help("correct the path after `//`")
    }
}

#[async_trait]
impl Fetch for GitSource {
    fn subject(&self) -> Subject {
        Subject::git(&self.url, self.reference.as_deref())
    }

    async fn fetch(&self, _: &RunContext, pin: Option<&Pin>) -> Result<Fetched, Diagnostic> {
        let commit = match pin.and_then(|pin| pin.resolved.clone()) {
            Some(pinned) => pinned,
            None => git::resolve(&self.url, self.reference.as_deref().unwrap_or("HEAD")).await?,
        };
        let (commit, bytes) = git::download(&self.url, &commit).await?;
        Ok(Fetched { bytes, version: Some(commit) })
    }
}

/// The modules that a config takes from git. The compiler cannot wait for a download, so it only asks for each one,
/// and compiles again after [`GitModules::fetch_missing`].
#[derive(Default)]
pub(crate) struct GitModules(Mutex<Modules>);

#[derive(Default)]
struct Modules {
    stack: String,
    calls: BTreeMap<Address, GitSource>,
    fetched: BTreeMap<GitSource, Result<PathBuf, Diagnostic>>,
}

impl GitModules {
    fn lock(&self) -> MutexGuard<'_, Modules> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn locate(&self, stack: &str, call: &Address, url: &str) -> Result<PathBuf, Diagnostic> {
        let not_git = || Diagnostic::error("a module's URL must be a git source").help(SYNTAX);
        let (source, mut modules) = (GitSource::parse(url)?.ok_or_else(not_git)?, self.lock());
        modules.stack = stack.to_owned();
        modules.calls.insert(call.clone(), source.clone());
        modules
            .fetched
            .get(&source)
            .cloned()
            .unwrap_or_else(|| Err(Diagnostic::error("this module is not fetched yet")))
    }

    /// Returns each call of such a module, by its address.
    pub fn calls(&self) -> BTreeMap<Address, GitSource> {
        self.lock().calls.clone()
    }

    /// Fetches the modules that the compiler asked for and did not get, and returns whether there were any.
    pub async fn fetch_missing(&self, run: &RunContext) -> Result<bool, Diagnostic> {
        let missing = Vec::from_iter(self.calls().into_values().filter(|it| !self.lock().fetched.contains_key(it)));
        if !missing.is_empty() {
            let stack = self.lock().stack.clone();
            run.lock.read(&stack)?;
            // A bundle may hold these modules, so it is loaded first, and the pins that it adds are read.
            run.lock.load_bundle().await?;
            run.lock.read(&stack)?;
        }
        for source in &missing {
            let path = source.locate(run).await;
            self.lock().fetched.insert(source.clone(), path);
        }
        Ok(!missing.is_empty())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_source_has_a_repository_a_path_and_a_ref() {
        let parsed = |text| GitSource::parse(text).unwrap().map(|it| (it.url, it.path, it.reference));
        let parts = |url: &str, path: &str, name: Option<&str>| Some((url.into(), path.into(), name.map(Into::into)));
        assert_eq!(parsed("git+https://h/a.git//b/c?ref=v1"), parts("https://h/a.git", "b/c", Some("v1")));
        assert_eq!(parsed("git+ssh://git@h/a.git"), parts("ssh://git@h/a.git", "", None));
        assert_eq!(parsed("git+file:///srv/a//b?ref=x/y"), parts("file:///srv/a", "b", Some("x/y")));
        assert_eq!(parsed("./git+chart"), None);
        for wrong in [
            "git+ext://h",
            "git+https://token@h/a",
            "git+https://h/a//../b",
            "git+https://h/a?tag=1",
            "git+https://h/a?ref=--x",
        ] {
            assert!(GitSource::parse(wrong).is_err_and(|error| !error.message().contains("token")), "{wrong}");
        }
    }
}
