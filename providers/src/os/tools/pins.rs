//! The exact conda-forge packages that egs downloads, with their checksums.

use std::path::PathBuf;

use rattler_conda_types::{Channel, ChannelConfig, Subdir};
use reqwest::Url;

/// The archive format of a conda package.
#[derive(Clone, Copy)]
pub(super) enum Format {
    /// A zip file that holds `pkg-<stem>.tar.zst`.
    Conda,
    TarBz2,
}

/// One pinned build of a conda package.
#[derive(Clone, Copy)]
pub(super) struct Package {
    /// The name that is shown to users.
    pub title: &'static str,
    /// The package's file name without the extension, which also names its folder in the cache.
    pub stem: &'static str,
    pub format: Format,
    pub sha256: &'static str,
    /// The files to extract from the package's `bin/` folder.
    pub programs: &'static [&'static str],
}

pub(super) const HELM_3: Package = Package {
    title: "helm 3.19.0",
    stem: "kubernetes-helm-3.19.0-h519d9b9_0",
    format: Format::Conda,
    sha256: "fe3c66055645592d83f85603ad03392cb1df5fa205786f6b3dd5e8548009a899",
    programs: &["helm"],
};

pub(super) const HELM_4: Package = Package {
    title: "helm 4.2.0",
    stem: "kubernetes-helm-4.2.0-h519d9b9_0",
    format: Format::Conda,
    sha256: "3ffe57d53a8e727ac8c896efad0c2cd334bda2aa9d79332a0b63beccbbff693b",
    programs: &["helm"],
};

pub(super) const ETCD: Package = Package {
    title: "etcd 3.4.16",
    stem: "etcd-3.4.16-ha8f183a_0",
    format: Format::TarBz2,
    sha256: "0ecaf7feef2caa0eb0d9f7fb5054c40a54d269167020ec870f8697617361e8a4",
    programs: &["etcd"],
};

pub(super) const KUBERNETES_SERVER: Package = Package {
    title: "kubernetes-server 1.34.3",
    stem: "kubernetes-server-1.34.3-h6950dcc_0",
    format: Format::Conda,
    sha256: "631a0431adb3dde7c9599b4dc0f8b8b2c53d2c7bb3b1dc558f66adef0024c907",
    programs: &["kube-apiserver", "kube-controller-manager"],
};

impl Package {
    /// Returns the download URL, or `None` on a platform other than x86-64 Linux, for which the packages were built.
    pub fn url(&self) -> Option<Url> {
        if !cfg!(all(target_os = "linux", target_arch = "x86_64")) {
            return None;
        }
        let extension = match self.format {
            Format::Conda => "conda",
            Format::TarBz2 => "tar.bz2",
        };
        let channel = Channel::from_name("conda-forge", &ChannelConfig::default_with_root_dir(PathBuf::from("/")));
        channel.platform_url(Subdir::Linux64).join(&format!("{}.{extension}", self.stem)).ok()
    }
}
