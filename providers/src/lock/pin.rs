//! The entries of `egs.lock`: a requested chart or manifest ([`Subject`]), and the content that it is pinned to
//! ([`Pin`]).

use std::fmt;
use std::path::Path;

use egs_engine::mask_urls;
use sha2::{Digest as _, Sha256};

const ALGORITHM: &str = "sha256:";

/// The SHA-256 digest of a file. The text is always plain hex, so it is safe as a file name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Digest(String);

impl Digest {
    pub fn of(bytes: &[u8]) -> Digest {
        Digest(hex::encode(Sha256::digest(bytes)))
    }

    pub fn parse(text: &str) -> Option<Digest> {
        Digest::from_hex(text.strip_prefix(ALGORITHM)?)
    }

    /// Returns the digest that names a file in the cache.
    pub fn from_file_name(path: &Path) -> Option<Digest> {
        Digest::from_hex(path.file_name()?.to_str()?)
    }

    fn from_hex(hex: &str) -> Option<Digest> {
        (hex.len() == 64 && hex.bytes().all(|digit| matches!(digit, b'0'..=b'9' | b'a'..=b'f')))
            .then(|| Digest(hex.to_owned()))
    }

    pub(super) fn file_name(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{ALGORITHM}{}", self.0)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Kind {
    Chart,
    Manifest,
    Git,
}

impl Kind {
    pub(super) fn name(self) -> &'static str {
        match self {
            Kind::Chart => "chart",
            Kind::Manifest => "manifest",
            Kind::Git => "git",
        }
    }
}

/// A chart, manifest or git repository as the config requests it, without credentials, so that it is safe to commit.
/// Resources that make the same request share one pin.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Subject {
    pub kind: Kind,
    /// A URL, or the chart's name in `repo`.
    pub(super) name: String,
    pub(super) repo: Option<String>,
    /// The digest of the URL's query. The query may select the content, but it may also hold a token.
    pub(super) query: Option<Digest>,
    /// The requested version, which may be a range or a git ref.
    pub(super) version: Option<String>,
    /// The Helm flags that affect which chart is fetched.
    pub(super) flags: Option<String>,
}

impl Subject {
    pub fn manifest(url: &str) -> Subject {
        let (name, query) = split(url);
        Subject { kind: Kind::Manifest, name, repo: None, query, version: None, flags: None }
    }

    pub fn git(url: &str, reference: Option<&str>) -> Subject {
        Subject { kind: Kind::Git, version: reference.map(str::to_owned), ..Subject::manifest(url) }
    }

    pub fn chart(chart: &str, repo: Option<&str>, version: Option<&str>, flags: &[&str]) -> Subject {
        let (url, query) = split(repo.unwrap_or(chart));
        let (name, repo) = match repo {
            Some(_) => (chart.to_owned(), Some(url.trim_end_matches('/').to_owned())),
            None => (url, None),
        };
        let flags = (!flags.is_empty()).then(|| flags.join(" "));
        Subject { kind: Kind::Chart, name, repo, query, version: version.map(str::to_owned), flags }
    }

    /// Hides a `url` that was built from a secret. Unless the URL has a login or a token, the secret may be in the
    /// path, so only the host stays readable.
    pub fn hiding_secret_of(mut self, url: &str) -> Subject {
        if mask_urls(url) == url {
            let shown = self.repo.as_mut().unwrap_or(&mut self.name);
            *shown = shown.split('/').take(3).chain(["(secret)"]).collect::<Vec<_>>().join("/");
            self.query = Some(Digest::of(url.as_bytes()));
        }
        self
    }
}

/// Returns the URL without its login, query and fragment, and the digest of the query.
fn split(url: &str) -> (String, Option<Digest>) {
    let url = url.split_once('#').map_or(url, |(url, _)| url);
    let (url, query) = url.split_once('?').unwrap_or((url, ""));
    let query = (!query.is_empty()).then(|| Digest::of(query.as_bytes()));
    let Some((scheme, rest)) = url.split_once("://") else { return (url.to_owned(), query) };
    let authority = rest.split_once('/').map_or(rest, |(authority, _)| authority);
    (format!("{scheme}://{}", &rest[authority.rfind('@').map_or(0, |at| at + 1)..]), query)
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind.name(), self.name)?;
        self.version.iter().try_for_each(|version| write!(f, " {version}"))?;
        self.repo.iter().try_for_each(|repo| write!(f, " from {repo}"))
    }
}

/// The exact content that a [`Subject`] resolved to.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Pin {
    /// The version in a chart's `Chart.yaml`, or a repository's commit. A manifest has none.
    pub resolved: Option<String>,
    pub digest: Digest,
}

impl fmt::Display for Pin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let short = &self.digest.0[..12];
        match &self.resolved {
            Some(version) => write!(f, "{version} ({ALGORITHM}{short})"),
            None => write!(f, "{ALGORITHM}{short}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_login_is_dropped_and_the_query_is_digested() {
        let subject = Subject::manifest("https://me:p@ss@example.com/a@1/b.yaml?token=x#top");
        assert_eq!((&*subject.name, &subject.query), ("https://example.com/a@1/b.yaml", &Some(Digest::of(b"token=x"))));
        assert_eq!(subject, Subject::manifest("https://example.com/a@1/b.yaml?token=x"));
        assert_ne!(subject, Subject::manifest("https://example.com/a@1/b.yaml?token=y"));
    }

    #[test]
    fn a_secret_url_keeps_its_path_only_if_it_has_a_login_or_token() {
        let secret = |url| Subject::manifest(url).hiding_secret_of(url);
        assert_eq!(secret("https://example.com/x/a.yaml").name, "https://example.com/(secret)");
        assert_ne!(secret("https://example.com/x/a.yaml"), secret("https://example.com/x/b.yaml"));
        let with_token = "https://example.com/a.yaml?token=x";
        assert_eq!(secret(with_token), Subject::manifest(with_token));
    }

    #[test]
    fn a_repository_is_the_same_with_a_final_slash() {
        let chart = |repo| Subject::chart("db", Some(repo), None, &[]);
        assert_eq!(chart("https://example.com/charts/"), chart("https://example.com/charts"));
    }

    #[test]
    fn a_digest_cannot_be_a_path() {
        assert_eq!(Digest::parse(&format!("sha256:../{}", "a".repeat(61))), None);
        assert_eq!(Digest::parse(&Digest::of(b"x").to_string()), Some(Digest::of(b"x")));
    }
}
