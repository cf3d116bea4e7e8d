//! Finds the external programs that egs runs. It looks on the search path, then in the cache, and otherwise downloads a
//! pinned build.

mod error;
mod fetch;
mod pins;
mod unpack;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use error::ToolError;
use pins::{CONDA_SYSTEM, Package, THIS_SYSTEM};

/// An external program that egs runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tool {
    Helm,
    Kustomize,
    Helmfile,
    Etcd,
    KubeApiserver,
    KubeControllerManager,
}

impl Tool {
    fn program(self) -> &'static str {
        match self {
            Self::Helm => "helm",
            Self::Kustomize => "kustomize",
            Self::Helmfile => "helmfile",
            Self::Etcd => "etcd",
            Self::KubeApiserver => "kube-apiserver",
            Self::KubeControllerManager => "kube-controller-manager",
        }
    }

    fn requirement(self) -> &'static str {
        match self {
            Self::Helm => "Helm 3.15 or later",
            Self::Kustomize => "Kustomize 5, as with `brew install kustomize`",
            Self::Helmfile => "Helmfile 1, as with `brew install helmfile`",
            Self::Etcd => "etcd 3.4 or later, as with `brew install etcd` or `apt install etcd-server`",
            Self::KubeApiserver | Self::KubeControllerManager => {
                "the Kubernetes server programs, 1.33 or later, from a Kubernetes release or conda-forge's kubernetes-server"
            }
        }
    }
}

/// The major versions of Helm that have a pinned build.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HelmMajor {
    Three,
    Four,
}

/// Receives the progress of downloads. Every `started` is followed by one `finished`, even if the download fails.
pub trait DownloadProgress: Send + Sync {
    /// `bytes` is the size of the whole package, if the server reports it.
    fn started(&self, package: &str, bytes: Option<u64>);
    /// `bytes` is the number of bytes received since the last call.
    fn advanced(&self, package: &str, bytes: u64);
    fn finished(&self, package: &str);
}

/// Locates external programs, and downloads the missing ones into a cache.
#[derive(Clone)]
pub struct Tools {
    search_path: Option<OsString>,
    store: PathBuf,
    progress: Arc<dyn DownloadProgress>,
}

impl Tools {
    /// `search_path` has the format of `PATH`. Downloaded programs go into the folder `tools` under `cache`.
    pub fn new(search_path: Option<OsString>, cache: PathBuf, progress: Arc<dyn DownloadProgress>) -> Self {
        Self { search_path, store: cache.join("tools"), progress }
    }

    /// Returns the absolute path of `tool`. Downloads it if neither the search path nor the cache has it.
    pub async fn locate(&self, tool: Tool) -> Result<PathBuf, ToolError> {
        match self.on_search_path(tool) {
            Some(path) => absolute(&path),
            None => self.pinned(tool, pins::package_of(tool, THIS_SYSTEM)).await,
        }
    }

    /// Returns the path of the pinned Helm of this major version, ignoring the search path.
    pub async fn pinned_helm(&self, major: HelmMajor) -> Result<PathBuf, ToolError> {
        self.pinned(Tool::Helm, pins::helm(major, THIS_SYSTEM)).await
    }

    /// Returns a folder that holds `programs`, taken from one exact `.conda` package of conda-forge. `stem` is the
    /// package's file name without the extension.
    pub async fn package(
        &self,
        stem: &'static str,
        sha256: &'static str,
        programs: &'static [&'static str],
    ) -> Result<PathBuf, ToolError> {
        let package = Package { title: stem, stem, format: pins::Format::Conda, sha256, programs };
        let url = package
            .url()
            .filter(|_| THIS_SYSTEM == CONDA_SYSTEM)
            .ok_or(ToolError::NoPin { program: programs.first().unwrap_or(&stem), requirement: stem })?;
        absolute(&fetch::ensure(&package, &url, &self.store, self.progress.as_ref()).await?)
    }

    fn on_search_path(&self, tool: Tool) -> Option<PathBuf> {
        let file_name = format!("{}{}", tool.program(), std::env::consts::EXE_SUFFIX);
        std::env::split_paths(self.search_path.as_ref()?)
            // An empty entry means the current directory, which may be an untrusted checkout.
            .filter(|folder| !folder.as_os_str().is_empty())
            .map(|folder| folder.join(&file_name))
            .find(|path| is_executable(path))
    }

    async fn pinned(&self, tool: Tool, package: Option<Package>) -> Result<PathBuf, ToolError> {
        let (url, package) = package
            .and_then(|it| it.url())
            .zip(package)
            .ok_or(ToolError::NoPin { program: tool.program(), requirement: tool.requirement() })?;
        let folder = fetch::ensure(&package, &url, &self.store, self.progress.as_ref()).await?;
        absolute(&folder.join(tool.program()))
    }
}

/// Installs ring as the process's TLS provider, unless one is installed. Building an HTTP client panics without one.
pub fn install_crypto_provider() {
    // The call fails only if a provider is already installed.
    let _ = crypto_provider().install_default();
}

pub(crate) fn crypto_provider() -> rustls::crypto::CryptoProvider {
    // The ring provider is deprecated because it lacks post-quantum key exchange, but the alternative needs a large C
    // build.
    #[allow(deprecated)]
    let mut provider = rustls::crypto::ring::default_provider();
    // Prefer X25519, as Go clients do. The default first choice, P-384, takes ten times as long on both sides.
    provider.kx_groups.sort_by_key(|group| group.name() != rustls::NamedGroup::X25519);
    provider
}

/// Makes a program's path absolute, because programs are run from other working directories.
fn absolute(path: &Path) -> Result<PathBuf, ToolError> {
    std::path::absolute(path).map_err(ToolError::file(path))
}

fn is_executable(path: &Path) -> bool {
    use std::os::unix::fs::PermissionsExt;
    path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    struct NoDownload;

    impl DownloadProgress for NoDownload {
        fn started(&self, package: &str, _: Option<u64>) {
            panic!("{package} was fetched");
        }
        fn advanced(&self, _: &str, _: u64) {}
        fn finished(&self, _: &str) {}
    }

    fn helm_in(folder: &Path, mode: u32) -> PathBuf {
        let path = folder.join("helm");
        fs::create_dir_all(folder).unwrap();
        fs::write(&path, "").unwrap();
        fs::set_permissions(&path, fs::Permissions::from_mode(mode)).unwrap();
        path
    }

    #[tokio::test]
    async fn the_first_executable_on_the_search_path_wins() {
        let root = tempfile::tempdir().unwrap();
        let folders = ["plain", "first", "second"].map(|name| root.path().join(name));
        helm_in(&folders[0], 0o644);
        let first = helm_in(&folders[1], 0o755);
        helm_in(&folders[2], 0o755);
        let tools = Tools::new(std::env::join_paths(folders).ok(), root.path().into(), Arc::new(NoDownload));
        assert_eq!(tools.locate(Tool::Helm).await.unwrap(), first);
    }

    #[cfg(all(target_os = "linux", target_arch = "x86_64"))]
    #[tokio::test]
    async fn a_pinned_helm_comes_from_the_cache_despite_the_search_path() {
        let root = tempfile::tempdir().unwrap();
        helm_in(root.path(), 0o755);
        let cached =
            helm_in(&root.path().join("tools").join(pins::helm(HelmMajor::Four, THIS_SYSTEM).unwrap().stem), 0o755);
        let tools = Tools::new(Some(root.path().into()), root.path().into(), Arc::new(NoDownload));
        assert_eq!(tools.pinned_helm(HelmMajor::Four).await.unwrap(), cached);
    }
}
