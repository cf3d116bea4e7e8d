//! Parses container image names, and maps them to a mirror registry.

use std::fmt;

use oci_client::Reference;

/// A fully qualified image name, as a container runtime resolves it: `nginx` is `docker.io/library/nginx:latest`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Image {
    registry: String,
    repository: String,
    tag: Option<String>,
    digest: Option<String>,
}

impl Image {
    pub fn parse(text: &str) -> Option<Image> {
        let reference: Reference = text.parse().ok()?;
        Some(Image {
            registry: reference.registry().to_owned(),
            repository: reference.repository().to_owned(),
            tag: reference.tag().map(str::to_owned),
            digest: reference.digest().map(str::to_owned),
        })
    }

    pub fn registry(&self) -> &str {
        &self.registry
    }

    pub(crate) fn repository(&self) -> &str {
        &self.repository
    }

    pub fn is_in(&self, mirror: &str) -> bool {
        format!("{}/{}", self.registry, self.repository).strip_prefix(mirror).is_some_and(|rest| rest.starts_with('/'))
    }

    /// Returns the image's name in `mirror`, which is a host with an optional path. The mirror replaces the registry,
    /// and the repository path stays.
    pub fn in_mirror(&self, mirror: &str) -> Image {
        match mirror.split_once('/') {
            _ if self.is_in(mirror) => self.clone(),
            Some((host, path)) => {
                Image { registry: host.to_owned(), repository: format!("{path}/{}", self.repository), ..self.clone() }
            }
            None => Image { registry: mirror.to_owned(), ..self.clone() },
        }
    }

    /// Returns the reference to pull: the digest if there is one, and otherwise the tag.
    pub(crate) fn reference(&self) -> Reference {
        self.digest.as_deref().map_or_else(|| self.tagged().unwrap_or_else(|| self.at("latest")), |it| self.by(it))
    }

    pub(crate) fn tagged(&self) -> Option<Reference> {
        self.tag.as_deref().map(|tag| self.at(tag))
    }

    fn at(&self, tag: &str) -> Reference {
        Reference::with_tag(self.registry.clone(), self.repository.clone(), tag.to_owned())
    }

    /// Returns a reference to the manifest with this digest in the same repository.
    pub(crate) fn by(&self, digest: &str) -> Reference {
        Reference::with_digest(self.registry.clone(), self.repository.clone(), digest.to_owned())
    }
}

impl fmt::Display for Image {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.registry, self.repository)?;
        self.tag.iter().try_for_each(|tag| write!(f, ":{tag}"))?;
        self.digest.iter().try_for_each(|digest| write!(f, "@{digest}"))
    }
}

/// Splits a name into its registry host, if it is written with one, and the rest.
pub(crate) fn split_host(name: &str) -> (Option<&str>, &str) {
    match name.split_once('/') {
        Some((host, rest)) if host.contains(['.', ':']) || host == "localhost" => (Some(host), rest),
        _ => (None, name),
    }
}

/// Whether the name has a tag or a digest.
pub(crate) fn has_version(name: &str) -> bool {
    name.rsplit('/').next().is_some_and(|last| last.contains([':', '@']))
}
