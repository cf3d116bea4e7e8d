//! The exact packages that egs downloads, with their checksums. They come from conda-forge, except for Helm on ARM and
//! on macOS, which comes from Helm's own releases.

use std::path::PathBuf;

use rattler_conda_types::{Channel, ChannelConfig, Subdir};
use reqwest::Url;

use super::{HelmMajor, Tool};

/// The archive format of a package, which also says where it comes from.
#[derive(Clone, Copy)]
pub(super) enum Format {
    /// A zip file that holds `pkg-<stem>.tar.zst`.
    Conda,
    TarBz2,
    /// One of Helm's own release archives.
    HelmRelease,
}

/// One pinned build of a package.
#[derive(Clone, Copy)]
pub(super) struct Package {
    /// The name that is shown to users.
    pub title: &'static str,
    /// The package's file name without the extension, which also names its folder in the cache.
    pub stem: &'static str,
    pub format: Format,
    pub sha256: &'static str,
    /// The files to extract. Each lies in a top-level folder of the archive.
    pub programs: &'static [&'static str],
}

const HELM_3: Package = Package {
    title: "helm 3.19.0",
    stem: "kubernetes-helm-3.19.0-h519d9b9_0",
    format: Format::Conda,
    sha256: "fe3c66055645592d83f85603ad03392cb1df5fa205786f6b3dd5e8548009a899",
    programs: &["helm"],
};

const HELM_4: Package = Package {
    title: "helm 4.2.0",
    stem: "kubernetes-helm-4.2.0-h519d9b9_0",
    format: Format::Conda,
    sha256: "3ffe57d53a8e727ac8c896efad0c2cd334bda2aa9d79332a0b63beccbbff693b",
    programs: &["helm"],
};

const KUSTOMIZE: Package = Package {
    title: "kustomize 5.8.1",
    stem: "kustomize-5.8.1-ha8f183a_0",
    format: Format::Conda,
    sha256: "be2209a7226f840c39efa6a794706dbabcea5638fa4c31c658b513a95d3c8856",
    programs: &["kustomize"],
};

const HELMFILE: Package = Package {
    title: "helmfile 1.5.2",
    stem: "helmfile-1.5.2-hfc2019e_0",
    format: Format::Conda,
    sha256: "4af62a6f581b3c221948ad513ac23d125853b5c64799b98239596853d49493ea",
    programs: &["helmfile"],
};

const ETCD: Package = Package {
    title: "etcd 3.4.16",
    stem: "etcd-3.4.16-ha8f183a_0",
    format: Format::TarBz2,
    sha256: "0ecaf7feef2caa0eb0d9f7fb5054c40a54d269167020ec870f8697617361e8a4",
    programs: &["etcd"],
};

const KUBERNETES_SERVER: Package = Package {
    title: "kubernetes-server 1.34.3",
    stem: "kubernetes-server-1.34.3-h6950dcc_0",
    format: Format::Conda,
    sha256: "631a0431adb3dde7c9599b4dc0f8b8b2c53d2c7bb3b1dc558f66adef0024c907",
    programs: &["kube-apiserver", "kube-controller-manager"],
};

/// An operating system and a processor, as `std::env::consts` names them.
pub(super) type System = (&'static str, &'static str);

pub(super) const THIS_SYSTEM: System = (std::env::consts::OS, std::env::consts::ARCH);
/// The system for which the conda-forge packages were built.
pub(super) const CONDA_SYSTEM: System = ("linux", "x86_64");

/// Returns the pinned package that holds `tool`, if the system has one.
pub(super) fn package_of(tool: Tool, system: System) -> Option<Package> {
    match tool {
        Tool::Helm => helm(HelmMajor::Three, system),
        _ if system != CONDA_SYSTEM => None,
        Tool::Kustomize => Some(KUSTOMIZE),
        Tool::Helmfile => Some(HELMFILE),
        Tool::Etcd => Some(ETCD),
        Tool::KubeApiserver | Tool::KubeControllerManager => Some(KUBERNETES_SERVER),
    }
}

pub(super) fn helm(major: HelmMajor, system: System) -> Option<Package> {
    let (stem, sha256) = match (major, system) {
        (HelmMajor::Three, CONDA_SYSTEM) => return Some(HELM_3),
        (HelmMajor::Four, CONDA_SYSTEM) => return Some(HELM_4),
        (HelmMajor::Three, ("linux", "aarch64")) => {
            ("helm-v3.19.0-linux-arm64", "440cf7add0aee27ebc93fada965523c1dc2e0ab340d4348da2215737fc0d76ad")
        }
        (HelmMajor::Three, ("macos", "x86_64")) => {
            ("helm-v3.19.0-darwin-amd64", "09a108c0abda42e45af172be65c49125354bf7cd178dbe10435e94540e49c7b9")
        }
        (HelmMajor::Three, ("macos", "aarch64")) => {
            ("helm-v3.19.0-darwin-arm64", "31513e1193da4eb4ae042eb5f98ef9aca7890cfa136f4707c8d4f70e2115bef6")
        }
        _ => return None,
    };
    Some(Package { stem, sha256, format: Format::HelmRelease, ..HELM_3 })
}

impl Package {
    pub fn url(&self) -> Option<Url> {
        let extension = match self.format {
            Format::Conda => "conda",
            Format::TarBz2 => "tar.bz2",
            Format::HelmRelease => return format!("https://get.helm.sh/{}.tar.gz", self.stem).parse().ok(),
        };
        let channel = Channel::from_name("conda-forge", &ChannelConfig::default_with_root_dir(PathBuf::from("/")));
        channel.platform_url(Subdir::Linux64).join(&format!("{}.{extension}", self.stem)).ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_released_system_has_a_helm_of_its_own() {
        for (system, archive) in [
            (("linux", "aarch64"), "/helm-v3.19.0-linux-arm64.tar.gz"),
            (("macos", "x86_64"), "/helm-v3.19.0-darwin-amd64.tar.gz"),
            (("macos", "aarch64"), "/helm-v3.19.0-darwin-arm64.tar.gz"),
        ] {
            assert_eq!(package_of(Tool::Helm, system).unwrap().url().unwrap().path(), archive);
            assert!(package_of(Tool::Etcd, system).is_none());
        }
        assert!(package_of(Tool::Helm, ("freebsd", "x86_64")).is_none());
    }
}
